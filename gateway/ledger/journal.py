"""What happened, in order, and who did it. Entries never hold a secret or a customer's data."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from gateway.domain.attribution import Attributed
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import formats
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Change, Query, Row, Transaction
from gateway.ledger.formats import JOURNAL_ORIGIN

GATEWAY = "gateway"
OPERATOR = "operator"

# Writes are serialised, so the sequence has no gaps and is the order of the commits.
_APPEND = f"""
    INSERT INTO journal (sequence, at, kind, actor, request_id, detail, hash)
    VALUES (
        (SELECT COALESCE(MAX(sequence), 0) + 1 FROM journal), ?, ?, ?, ?, ?,
        chain_hash(
            COALESCE((SELECT hash FROM journal ORDER BY sequence DESC LIMIT 1), '{JOURNAL_ORIGIN}'),
            ?
        )
    )
"""
_LAST_POLICY = Query(
    "SELECT detail FROM journal WHERE kind = 'policy_changed' ORDER BY sequence DESC LIMIT 1",
    (),
    sql.first(lambda row: json.loads(row["detail"])),
)
_to_json = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class Entry:
    at: datetime
    kind: str
    actor: str
    request_id: str | None
    detail: dict[str, Any]
    # Its place in the journal, once it has one.
    sequence: int = field(default=0, compare=False)


def agent(name: str) -> str:
    """The name of one that came with an access token says so, and passes that on."""
    return Attributed(f"agent:{name}", name.provenance if isinstance(name, Attributed) else None)


def approver(name: str) -> str:
    return f"approver:{name}"


def append(tx: Transaction, entry: Entry) -> None:
    """An entry that changes movements lists them, as they now are, in `detail["movements"]`."""
    actor, detail = entry.actor, entry.detail
    if isinstance(actor, Attributed) and actor.provenance:
        detail = {**detail, "provenance": actor.provenance.as_detail()}
    stored = (to_millis(entry.at), entry.kind, actor, entry.request_id, _to_json(detail))
    tx.post(_APPEND, (*stored, formats.entry_digest(*stored)), Change([entry.request_id]))


def note_policy(tx: Transaction, digests_by_agent: Mapping[str, str], now: datetime) -> bool:
    """Record the policies in force, if they are not the ones last recorded."""
    detail = {"policies": dict(sorted(digests_by_agent.items()))}
    if tx.read(_LAST_POLICY) == detail:
        return False
    append(tx, Entry(now, "policy_changed", OPERATOR, None, detail))
    return True


def of_request(request_id: str) -> Query[list[Entry]]:
    return Query(
        "SELECT * FROM journal WHERE request_id = ? ORDER BY sequence",
        [request_id],
        sql.each(from_row),
    )


def requests_written_since(request_id: str, payment_id: str) -> Query[set[str]]:
    """Those on the payment that have an entry later than this request's first, by no clock."""
    # Without `+ 0`, PostgreSQL may walk the whole journal in order.
    return Query(
        """SELECT m.request_id FROM movements AS m JOIN journal AS j ON j.request_id = m.request_id
           WHERE m.payment_id = ?
             AND j.sequence + 0 > (SELECT MIN(sequence + 0) FROM journal WHERE request_id = ?)""",
        [payment_id, request_id],
        lambda rows: {row["request_id"] for row in rows},
    )


def involves(request_id: str, actor: str) -> Query[bool]:
    return Query(
        "SELECT 1 FROM journal WHERE request_id = ? AND actor = ? LIMIT 1",
        [request_id, actor],
        bool,
    )


def from_row(row: Row) -> Entry:
    at, detail = from_millis(row["at"]), json.loads(row["detail"])
    return Entry(at, row["kind"], row["actor"], row["request_id"], detail, row["sequence"])
