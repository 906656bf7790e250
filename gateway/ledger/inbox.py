"""What other systems have sent. A message is on disk here before its sender is answered.

The table `cues` has processors' webhooks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.payments import ProcessorAccount
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import movements
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row, Transaction


@dataclass(frozen=True, slots=True)
class QueuedEvent:
    account: ProcessorAccount
    event_id: str
    refund_id: str
    received_at: datetime


def add(tx: Transaction, event: QueuedEvent) -> bool:
    """False if this event has come before."""
    at = to_millis(event.received_at)
    statement = (
        "INSERT INTO cues (processor_id, event_id, refund_id, account, received_at, due_at)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    )
    return bool(tx.execute(statement, [*_key(event), event.account.connected_id, at, at]))


def reschedule(tx: Transaction, event: QueuedEvent, due_at: datetime | None) -> None:
    """With `None`, it is done."""
    tx.execute(
        "UPDATE cues SET due_at = ? WHERE processor_id = ? AND event_id = ? AND refund_id = ?",
        [sql.millis_or_null(due_at), *_key(event)],
    )


def forget(tx: Transaction, received_before: datetime) -> None:
    statement = "DELETE FROM cues WHERE due_at IS NULL AND received_at < ?"
    tx.execute(statement, [to_millis(received_before)])


def due(
    now: datetime, latest: datetime, but_for: Sequence[str], limit: int
) -> Query[list[QueuedEvent]]:
    """Only a wrong clock can have put one after `latest`. `but_for` has processors to leave out."""
    return Query(
        f"""SELECT * FROM cues WHERE (due_at <= ? OR due_at > ?) AND {movements.not_at(but_for)}
            ORDER BY due_at LIMIT ?""",
        [to_millis(now), to_millis(latest), *but_for, limit],
        sql.each(_queued),
    )


def _key(event: QueuedEvent) -> tuple[str, str, str]:
    return event.account.processor_id, event.event_id, event.refund_id


def _queued(row: Row) -> QueuedEvent:
    account = ProcessorAccount(row["processor_id"], row["account"])
    return QueuedEvent(account, row["event_id"], row["refund_id"], from_millis(row["received_at"]))


def use_decision_message(tx: Transaction, approver: str, message_id: str, now: datetime) -> bool:
    """False if it has been used before."""
    statement = (
        "INSERT INTO decision_messages (approver, message_id, received_at) VALUES (?, ?, ?)"
        " ON CONFLICT DO NOTHING"
    )
    return bool(tx.execute(statement, [approver, message_id, to_millis(now)]))
