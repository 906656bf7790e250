"""The public halves of the keys that have signed here, so that a key can be replaced.

Each key signs an endorsement, which lists the keys that came before it. Whoever has today's key
can then check every older checkpoint, and nobody can add to the list by writing to the database.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from gateway.ledger import journal
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row, Snapshot, Transaction
from gateway.support.signing import PublicKey, Signer

_PURPOSE = "key-endorsement/1"
# Each is followed by a public key, to make a name in `ledger_values`.
_ENDORSEMENT = "endorsement:"
_RETIRED = "retired:"
_VALUE = "SELECT value FROM ledger_values WHERE name = ?"


def register(tx: Transaction, signer: Signer, now: datetime, replaced: Signer | None) -> None:
    """Put `signer` on record as it comes into use. The key that it has `replaced` is retired."""
    own = signer.public_key
    found = tx.read(_endorsed(signer))
    earlier = {*signer.previous_keys, *(found or ())}
    if replaced:
        earlier |= {replaced.public_key, *(tx.read(_endorsed(replaced)) or ())}
        retire(tx, replaced.public_key, own, now)
    elif found is None:
        # It was changed while the gateway was stopped, so there is only the ledger's word.
        earlier |= tx.read(_on_record())
    if earlier != found:
        keys = " ".join(sorted(map(str, earlier)))
        tx.execute(
            "INSERT INTO ledger_values (name, value) VALUES (?, ?)"
            " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            [f"{_ENDORSEMENT}{own}", json.dumps([keys, signer.sign(_PURPOSE, keys)])],
        )


def is_retired(signer: Signer) -> Query[bool]:
    """Whether any process has replaced this key on a reload. That is for good."""
    return Query(_VALUE, [f"{_RETIRED}{signer.public_key}"], bool, is_quick=True)


def endorsed_by(signer: Signer, snapshot: Snapshot) -> set[PublicKey]:
    query = _endorsed(signer)
    return query.read_rows(list(snapshot.rows(query.sql, query.params))) or set()


def retired_in(snapshot: Snapshot) -> dict[PublicKey, PublicKey]:
    """Each key that has been retired, with its successor."""
    rows = snapshot.rows(
        "SELECT name, value FROM ledger_values WHERE name LIKE ?", [f"{_RETIRED}%"]
    )
    parse = PublicKey.parse
    return {parse(row["name"].removeprefix(_RETIRED)): parse(row["value"]) for row in rows}


def retire(tx: Transaction, key: PublicKey, successor: PublicKey, now: datetime) -> None:
    statement = "INSERT INTO ledger_values (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING"
    if tx.execute(statement, [f"{_RETIRED}{key}", str(successor)]):
        detail = {"retired": str(key), "successor": str(successor)}
        journal.append(tx, journal.Entry(now, "key_rotated", journal.OPERATOR, None, detail))


def _endorsed(signer: Signer) -> Query[set[PublicKey] | None]:
    """`None` if it has made no endorsement. A false one endorses nothing."""

    def read(row: Row) -> set[PublicKey]:
        with suppress(TypeError, ValueError):
            keys, signature = map(str, json.loads(row["value"]))
            if signer.verifies(_PURPOSE, keys, signature):
                return set(map(PublicKey.parse, keys.split()))
        return set()

    return Query(_VALUE, [f"{_ENDORSEMENT}{signer.public_key}"], sql.first(read))


def _on_record() -> Query[set[PublicKey]]:
    def read(rows: Sequence[Row]) -> set[PublicKey]:
        keys = set()
        for row in rows:
            with suppress(ValueError):
                keys.add(PublicKey.parse(row["name"].removeprefix(_ENDORSEMENT)))
        return keys

    return Query("SELECT name FROM ledger_values WHERE name LIKE ?", [f"{_ENDORSEMENT}%"], read)
