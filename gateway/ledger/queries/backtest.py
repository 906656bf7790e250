"""The ledger as a backtest reads it: every movement, with what was known when it was asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.actions import Gift
from gateway.domain.decisions import Verdict
from gateway.domain.history import MovementSummary
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.requests import RefundRequest
from gateway.domain.states import State
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import formats
from gateway.ledger.controls import RiskMark
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row

_PAGE = """
    SELECT m.id, m.request_id, m.leg, m.kind, m.agent_id, m.processor_id, m.account, m.payment_id,
           m.payer_key, m.email_key, m.content_digest, m.asked_amount, m.amount, m.currency,
           m.created_at, m.state, m.sent_at, m.resolved_at, m.processor_refund_id, m.gives,
           r.parameters, d.verdict, d.payments
    FROM movements AS m
    LEFT JOIN requests AS r ON r.id = m.request_id AND r.created_at >= ?
    LEFT JOIN decisions AS d ON d.request_id = r.id AND d.number = 1
    WHERE m.created_at >= ? AND m.created_at <= ? AND (m.created_at < ? OR m.id < ?)
    ORDER BY m.created_at DESC, m.id DESC LIMIT ?
"""


@dataclass(frozen=True, slots=True)
class Arrival:
    request: RefundRequest
    # This movement's, as it was read then.
    payment: Payment
    verdict: Verdict


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    movement: MovementSummary
    leg: int
    agent_id: str | None
    payer_key: str
    email_key: str | None
    created_at: datetime
    was_sent: bool
    # `None` if no request made it, or it is older than was asked for.
    arrival: Arrival | None


def page(
    *, since: datetime, arrivals_since: datetime, before: tuple[datetime, str], limit: int
) -> Query[list[Entry]]:
    """Newest first. `before` is the time and the id of the previous page's last entry."""
    last_time, last_id = to_millis(before[0]), before[1]
    params = (to_millis(arrivals_since), to_millis(since), last_time, last_time, last_id, limit)
    return Query(_PAGE, params, sql.each(_entry))


def marks() -> Query[dict[str, list[tuple[datetime, RiskMark]]]]:
    """Every risk mark and when it was made, by payer."""
    return Query("SELECT payer_key, kind, payment_id, marked_at FROM risk_marks", (), _marks)


def _marks(rows: Sequence[Row]) -> dict[str, list[tuple[datetime, RiskMark]]]:
    by_payer: dict[str, list[tuple[datetime, RiskMark]]] = {}
    for row in rows:
        mark = RiskMark(row["kind"], row["payment_id"])
        by_payer.setdefault(row["payer_key"], []).append((from_millis(row["marked_at"]), mark))
    return by_payer


def _entry(row: Row) -> Entry:
    created_at, arrival = from_millis(row["created_at"]), None
    if row["verdict"]:
        payment = formats.PAYMENTS.load(row["payments"])[row["leg"]]
        arrival = Arrival(formats.REQUEST.load(row["parameters"]), payment, Verdict(row["verdict"]))
    movement = MovementSummary(
        id=row["id"],
        kind=Kind(row["kind"]),
        request_id=row["request_id"],
        content_digest=row["content_digest"],
        payment=(row["processor_id"], row["account"], row["payment_id"]),
        asked=Money(row["asked_amount"], row["currency"]),
        amount=Money(row["amount"], row["currency"]),
        state=State(row["state"]),
        at=sql.time_or_none(row["sent_at"]) or created_at,
        resolved_at=sql.time_or_none(row["resolved_at"]),
        processor_refund_id=row["processor_refund_id"],
        gives=Gift(row["gives"]) if row["gives"] else None,
    )
    return Entry(
        movement=movement,
        leg=row["leg"],
        agent_id=row["agent_id"],
        payer_key=row["payer_key"],
        email_key=row["email_key"],
        created_at=created_at,
        was_sent=row["sent_at"] is not None,
        arrival=arrival,
    )
