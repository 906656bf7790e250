"""What people are shown and what they set: freezes, risk marks, alerts and notes.

They are in the ledger so that each reaches every process, and outlives a restart.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from gateway.domain.events import EventType
from gateway.domain.payments import Payment
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import journal, outbox
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Transaction
from gateway.ledger.movements import ALL_AGENTS
from gateway.ledger.outbox import Delivery


def freeze(tx: Transaction, agent_id: str, actor: str, now: datetime) -> None:
    """`agent_id` may be `ALL_AGENTS`, which is a freeze of its own, beside any one agent's."""
    statement = "INSERT INTO freezes (agent_id, frozen_at) VALUES (?, ?) ON CONFLICT DO NOTHING"
    if tx.execute(statement, [agent_id, to_millis(now)]):
        journal.append(tx, journal.Entry(now, "frozen", actor, None, {"agent": agent_id}))


def unfreeze(tx: Transaction, agent_id: str, actor: str, now: datetime) -> None:
    if tx.execute("DELETE FROM freezes WHERE agent_id = ?", [agent_id]):
        journal.append(tx, journal.Entry(now, "unfrozen", actor, None, {"agent": agent_id}))


def is_frozen(agent_id: str) -> Query[bool]:
    return Query("SELECT 1 FROM freezes WHERE agent_id IN (?, ?)", [agent_id, ALL_AGENTS], bool)


def frozen() -> Query[list[str]]:
    statement = "SELECT agent_id FROM freezes ORDER BY agent_id"
    return Query(statement, (), sql.each(lambda row: str(row["agent_id"])))


@dataclass(frozen=True, slots=True)
class RiskMark:
    kind: Literal["flag", "dispute"]
    payment_id: str


def add_risk_mark(
    tx: Transaction, payer_key: str, mark: RiskMark, actor: str, now: datetime, reason: str | None
) -> bool:
    """False if it was there already, so that flagging again cannot push a score up."""
    statement = (
        "INSERT INTO risk_marks (payer_key, kind, payment_id, marked_at, actor, reason)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    )
    params = (payer_key, mark.kind, mark.payment_id, to_millis(now), actor, reason)
    return bool(tx.execute(statement, params))


def risk_marks_of(payer_key: str) -> Query[list[RiskMark]]:
    return Query(
        "SELECT kind, payment_id FROM risk_marks WHERE payer_key = ?",
        [payer_key],
        sql.each(lambda row: RiskMark(row["kind"], row["payment_id"])),
    )


def risk_marks_on(payment: Payment, payer_key: str) -> Query[list[RiskMark]]:
    """Its payer's. A hashed one's main key changes with what has been told, so any will do."""
    if (hashed := payment.payer.hashed) is None:
        return risk_marks_of(payer_key)
    return Query(
        """SELECT DISTINCT kind, payment_id FROM risk_marks
           WHERE payer_key IN (?, ?, ?) OR payment_id = ?""",
        [hashed.customer, hashed.email, hashed.card, payment.id],
        sql.each(lambda row: RiskMark(row["kind"], row["payment_id"])),
    )


def raise_alert(
    tx: Transaction, kind: EventType, subject: str, now: datetime, *, again: bool = False
) -> bool:
    """`subject` is the id of what it is about. False if it had been raised before.

    With `again`, one that the gateway itself has closed is raised anew.
    """
    if again:
        statement = "DELETE FROM alerts WHERE subject = ? AND kind = ? AND closed_by = ?"
        tx.execute(statement, [subject, kind, journal.GATEWAY])
    statement = (
        "INSERT INTO alerts (kind, subject, raised_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    )
    return bool(tx.execute(statement, [kind, subject, to_millis(now)]))


def close_alert(tx: Transaction, kind: EventType, subject: str, actor: str, now: datetime) -> bool:
    statement = (
        "UPDATE alerts SET closed_at = ?, closed_by = ?"
        " WHERE subject = ? AND kind = ? AND closed_at IS NULL"
    )
    return bool(tx.execute(statement, [to_millis(now), actor, subject, kind]))


def alert_closer(kind: EventType, subject: str) -> Query[str | None]:
    statement = "SELECT closed_by FROM alerts WHERE subject = ? AND kind = ?"
    return Query(statement, [subject, kind], sql.first(lambda row: row["closed_by"]))


def resend(tx: Transaction, deliveries: Iterable[Delivery], actor: str, now: datetime) -> None:
    for delivery in deliveries:
        outbox.start_again(tx, delivery)
        event = delivery.event
        detail = {"event": event.id, "type": event.type, "endpoint": delivery.endpoint}
        journal.append(tx, journal.Entry(now, "delivery_resent", actor, event.request_id, detail))


@dataclass(frozen=True, slots=True)
class Note:
    at: datetime
    actor: str
    text: str


def add_note(tx: Transaction, request_id: str, actor: str, text: str, now: datetime) -> None:
    statement = "INSERT INTO notes (request_id, written_at, actor, note) VALUES (?, ?, ?, ?)"
    tx.execute(statement, [request_id, to_millis(now), actor, text])


def notes_on(request_id: str) -> Query[list[Note]]:
    return Query(
        "SELECT * FROM notes WHERE request_id = ? ORDER BY written_at",
        [request_id],
        sql.each(lambda row: Note(from_millis(row["written_at"]), row["actor"], row["note"])),
    )


def mark_alert_seen(
    tx: Transaction, kind: EventType, subject: str, actor: str, now: datetime
) -> bool:
    """False if there was nothing to mark. An expiry or a long wait has no alert until then."""
    statement = "SELECT request_id, state FROM movements WHERE id = ?"
    movement = tx.read(Query(statement, [subject], sql.first(lambda row: row)))
    by_state = {"expired": EventType.REFUND_EXPIRED, "pending": EventType.REFUND_PROCESSING}
    if movement and kind is by_state.get(movement["state"]):
        raise_alert(tx, kind, subject, now)
    if not close_alert(tx, kind, subject, actor, now):
        return False
    detail = {"alert": kind, "movement" if movement else "subject": subject}
    request_id = movement["request_id"] if movement else None
    journal.append(tx, journal.Entry(now, "alert_seen", actor, request_id, detail))
    return True
