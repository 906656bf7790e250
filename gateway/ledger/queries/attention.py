"""What waits for a person: open alerts, refunds with no outcome, lapsed holds and the backlog."""

from dataclasses import dataclass
from datetime import datetime

from gateway.domain.events import EventType
from gateway.domain.money import Money
from gateway.domain.returns import Return
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import returns, set_aside
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Params, Query, Row
from gateway.ledger.queries.lookup import UNPAID
from gateway.ledger.set_aside import SetAside

_COLUMNS = """
    m.id, m.request_id, m.agent_id, m.payment_id, m.processor_refund_id, m.amount, m.currency,
    m.failure, m.verb
"""
_UNKNOWN = f"""
    SELECT {_COLUMNS}, COALESCE(a.kind, '{EventType.REFUND_UNKNOWN}') AS concern, m.sent_at AS at
    FROM movements AS m
    LEFT JOIN alerts AS a ON a.subject = m.id AND a.kind = '{EventType.REFUND_UNRESOLVED}'
    WHERE state = 'unknown' AND {UNPAID} ORDER BY m.created_at LIMIT ?
"""
_ALERTED = f"""
    SELECT {_COLUMNS}, a.kind AS concern, a.raised_at AS at
    FROM alerts AS a JOIN movements AS m ON m.id = a.subject
    WHERE a.closed_at IS NULL AND a.kind = ? ORDER BY a.raised_at DESC LIMIT ?
"""
_OPEN_SUBJECTS = """
    SELECT subject FROM alerts WHERE closed_at IS NULL AND kind = ? ORDER BY raised_at DESC LIMIT ?
"""
_EXPIRED = f"""
    SELECT {_COLUMNS}, '{EventType.REFUND_EXPIRED}' AS concern, m.resolved_at AS at
    FROM movements AS m
    WHERE state = 'expired' AND {UNPAID} AND m.created_at >= ? AND m.leg = 0 AND NOT EXISTS (
        SELECT 1 FROM alerts WHERE subject = m.id AND kind = '{EventType.REFUND_EXPIRED}'
    )
    ORDER BY m.created_at DESC LIMIT ?
"""
# One that waits for something has said why.
_STILL_PENDING = f"""
    SELECT {_COLUMNS}, '{EventType.REFUND_PROCESSING}' AS concern, m.sent_at AS at
    FROM movements AS m
    WHERE state = 'pending' AND {UNPAID} AND m.created_at <= ? AND m.sent_at <= ?
      AND m.request_id IS NOT NULL AND m.pending_reason IS NULL AND NOT EXISTS (
        SELECT 1 FROM alerts WHERE subject = m.id AND kind = '{EventType.REFUND_PROCESSING}'
    )
    ORDER BY m.created_at LIMIT ?
"""
# An unresolved refund is counted for as long as it is unknown, so its alert is left out.
_OPEN_ALERTS = f"""
    SELECT 1 AS one FROM alerts
    WHERE closed_at IS NULL AND kind <> '{EventType.REFUND_UNRESOLVED}' LIMIT ?
"""
_PENDING = "SELECT 1 AS one FROM approvals WHERE status = 'pending' LIMIT ?"

_BACKLOG = """
    SELECT 'requests' AS sort, 'held' AS name, COUNT(*) AS count FROM movements
    WHERE state = 'held' AND leg = 0
    UNION ALL SELECT 'requests', state, COUNT(*) FROM movements
    WHERE check_at IS NOT NULL GROUP BY state
    UNION ALL SELECT 'alerts', kind, COUNT(*) FROM alerts WHERE closed_at IS NULL GROUP BY kind
    UNION ALL SELECT 'deliveries', 'pending', COUNT(*) FROM deliveries WHERE due_at IS NOT NULL
    UNION ALL SELECT 'deliveries', 'dead', COUNT(*) FROM deliveries
    WHERE last_error IS NOT NULL AND status = 'dead'
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    kind: EventType
    at: datetime
    movement_id: str
    # `None`, like the agent, for a refund that was made outside the gateway.
    request_id: str | None
    agent_id: str | None
    payment_id: str
    processor_refund_id: str | None
    amount: Money
    failure: str | None
    is_action: bool


def unknown(limit: int) -> Query[list[Item]]:
    """Oldest first. The kind is `refund.unresolved` once the gateway has run out of ways to ask."""
    return Query(_UNKNOWN, [limit], sql.each(_item))


def alerted(kind: EventType, limit: int) -> Query[list[Item]]:
    return Query(_ALERTED, [kind, limit], sql.each(_item))


def alerted_returns(kind: EventType, limit: int) -> Query[list[Return]]:
    return returns.among(_OPEN_SUBJECTS, [kind, limit])


def unreadable(limit: int) -> Query[list[SetAside]]:
    return Query(
        f"SELECT * FROM set_aside WHERE object_id IN ({_OPEN_SUBJECTS}) ORDER BY found_at DESC",
        [EventType.REFUND_UNREADABLE, limit],
        sql.each(set_aside.from_row),
    )


def expired(asked_since: datetime, limit: int) -> Query[list[Item]]:
    return Query(_EXPIRED, [to_millis(asked_since), limit], sql.each(_item))


def pending(sent_by: datetime, limit: int) -> Query[list[Item]]:
    """Oldest first."""
    return Query(_STILL_PENDING, [*[to_millis(sent_by)] * 2, limit], sql.each(_item))


def count(expired_since: datetime, pending_by: datetime, limit: int) -> Query[int]:
    """Of all four together. Each is counted only as far as `limit`."""
    params = [limit, limit, to_millis(expired_since), limit, *pending(pending_by, limit).params]
    return _count([_UNKNOWN, _OPEN_ALERTS, _EXPIRED, _STILL_PENDING], params)


def count_awaiting_approval(limit: int) -> Query[int]:
    return _count([_PENDING], [limit])


def _count(selects: list[str], params: Params) -> Query[int]:
    counts = " + ".join(f"(SELECT COUNT(*) FROM ({select}) AS listed)" for select in selects)
    return Query(f"SELECT {counts} AS total", params, lambda rows: int(rows[0]["total"]))


def _item(row: Row) -> Item:
    return Item(
        kind=EventType(row["concern"]),
        at=from_millis(row["at"]),
        movement_id=row["id"],
        request_id=row["request_id"],
        agent_id=row["agent_id"],
        payment_id=row["payment_id"],
        processor_refund_id=row["processor_refund_id"],
        amount=Money(row["amount"], row["currency"]),
        failure=row["failure"],
        is_action=row["verb"] is not None,
    )


def backlog() -> Query[dict[tuple[str, str], int]]:
    return Query(_BACKLOG, (), lambda rows: {(r["sort"], r["name"]): int(r["count"]) for r in rows})
