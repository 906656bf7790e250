"""The messages that asked for an approval, by the mail's or Slack's own id. Never their text."""

from dataclasses import dataclass
from datetime import datetime

from gateway.domain.time import from_millis, to_millis
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Transaction


@dataclass(frozen=True, slots=True)
class Sent:
    handle: str
    at: datetime


def add(tx: Transaction, request_id: str, endpoint: str, sent: Sent) -> None:
    tx.execute(
        "INSERT INTO notices (request_id, endpoint, handle, sent_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        [request_id, endpoint, sent.handle, to_millis(sent.at)],
    )


def sent_to(endpoint: str, request_id: str) -> Query[list[Sent]]:
    """Oldest first."""
    return Query(
        "SELECT * FROM notices WHERE request_id = ? AND endpoint = ? ORDER BY sent_at, handle",
        [request_id, endpoint],
        sql.each(lambda row: Sent(row["handle"], from_millis(row["sent_at"]))),
    )


def spent(decided_before: datetime, limit: int) -> Query[list[str]]:
    return Query(
        """SELECT DISTINCT n.request_id FROM notices AS n
           JOIN approvals AS a ON a.request_id = n.request_id WHERE a.decided_at < ? LIMIT ?""",
        [to_millis(decided_before), limit],
        sql.each(lambda row: str(row["request_id"])),
    )


def forget(tx: Transaction, request_ids: list[str]) -> None:
    marks = ", ".join("?" * len(request_ids))
    tx.execute(f"DELETE FROM notices WHERE request_id IN ({marks})", request_ids)
