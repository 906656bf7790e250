"""Scoped keys, by their hashes, and what each has tried to reach that is not its customer's."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from gateway.domain.scopes import CustomerScope
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import journal
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row, Transaction

# The journal is never trimmed. Beyond this many, a key's attempts are only counted.
JOURNALLED_ATTEMPTS = 20

# No key lasts this long, unless a clock that was wrong made it.
_TOO_LONG = timedelta(days=2)


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopedKey:
    scope: CustomerScope
    agent_id: str
    # The hash of the agent's key that made it.
    made_by: str
    created_at: datetime
    expires_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """A scoped key named something that exists, and is not its customer's."""

    at: datetime
    agent_id: str
    key_id: str
    # What it named, such as `charge` or `return`.
    kind: str
    # `None` where the id would be a person's.
    object_id: str | None


def add(tx: Transaction, key: ScopedKey, key_hash: str, owner_key: str) -> None:
    row: dict[str, str | int | None] = {
        "id": key.scope.key_id,
        "key_hash": key_hash,
        "agent_id": key.agent_id,
        "made_by": key.made_by,
        "owner_key": owner_key,
        "customer": key.scope.customer,
        "processor_id": key.scope.processor_id,
        "email": key.scope.email,
        "reference": key.scope.reference,
        "created_at": to_millis(key.created_at),
        "expires_at": to_millis(key.expires_at),
    }
    sql.insert(tx, "scoped_keys", row)


def by_hash(key_hash: str) -> Query[ScopedKey | None]:
    """`None` once it has been ended."""
    statement = "SELECT * FROM scoped_keys WHERE key_hash = ?"
    return Query(statement, [key_hash], sql.first(_key), is_quick=True)


def find(key_id: str) -> Query[ScopedKey | None]:
    return Query("SELECT * FROM scoped_keys WHERE id = ?", [key_id], sql.first(_key), is_quick=True)


def end(tx: Transaction, key_id: str) -> None:
    tx.execute("UPDATE scoped_keys SET key_hash = NULL WHERE id = ?", [key_id])


def end_all(tx: Transaction) -> None:
    tx.execute("UPDATE scoped_keys SET key_hash = NULL")


def count_of(owner_key: str) -> Query[int]:
    statement = "SELECT COUNT(*) AS made FROM scoped_keys WHERE owner_key = ?"
    return Query(statement, [owner_key], lambda rows: int(rows[0]["made"]))


def erase(tx: Transaction, owner_key: str) -> None:
    tx.execute("DELETE FROM scoped_keys WHERE owner_key = ?", [owner_key])


def stale(now: datetime, suspects_by: datetime, limit: int) -> Query[list[str]]:
    """Those that have expired; or, if they made an attempt, that had by `suspects_by`."""
    return Query(
        """SELECT id FROM scoped_keys
           WHERE (expires_at <= ? AND (attempts = 0 OR expires_at <= ?)) OR expires_at > ?
           LIMIT ?""",
        [to_millis(now), to_millis(suspects_by), to_millis(now + _TOO_LONG), limit],
        sql.each(lambda row: str(row["id"])),
    )


def remove(tx: Transaction, key_id: str) -> None:
    tx.execute("DELETE FROM scoped_keys WHERE id = ?", [key_id])


def add_attempt(tx: Transaction, attempt: Attempt) -> None:
    tx.execute("UPDATE scoped_keys SET attempts = attempts + 1 WHERE id = ?", [attempt.key_id])
    statement = "SELECT 1 FROM scoped_keys WHERE id = ? AND attempts > ?"
    if not tx.read(Query(statement, [attempt.key_id, JOURNALLED_ATTEMPTS], bool)):
        detail = {"key": attempt.key_id, "object": attempt.kind, "id": attempt.object_id}
        actor = journal.agent(attempt.agent_id)
        journal.append(tx, journal.Entry(attempt.at, "out_of_scope", actor, None, detail))


def attempts(limit: int, offset: int) -> Query[list[Attempt]]:
    """Newest first."""
    return Query(
        "SELECT * FROM journal WHERE kind = 'out_of_scope' ORDER BY sequence DESC LIMIT ? OFFSET ?",
        [limit, offset],
        sql.each(_attempt),
    )


def _key(row: Row) -> ScopedKey:
    return ScopedKey(
        scope=CustomerScope(
            key_id=row["id"],
            customer=row["customer"],
            processor_id=row["processor_id"],
            email=row["email"],
            reference=row["reference"],
            owner_key=row["owner_key"],
        ),
        agent_id=row["agent_id"],
        made_by=row["made_by"],
        created_at=from_millis(row["created_at"]),
        expires_at=from_millis(row["expires_at"]),
    )


def _attempt(row: Row) -> Attempt:
    detail = json.loads(row["detail"])
    return Attempt(
        at=from_millis(row["at"]),
        agent_id=row["actor"].partition(":")[2],
        key_id=detail["key"],
        kind=detail["object"],
        object_id=detail["id"],
    )
