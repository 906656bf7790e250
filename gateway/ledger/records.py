"""Requests, read whole: each with its movements, its latest decision and its approval."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from gateway.domain.decisions import Decision, Verdict
from gateway.domain.records import Judgement, Record
from gateway.domain.states import LIVE, State
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import approvals, formats, movements, sql
from gateway.ledger.sql import Params, Query, Row, Transaction

_SELECT = f"""
    SELECT m.*, r.parameters, r.awaited_return, {approvals.COLUMNS},
           d.number, d.decided_at, d.verdict, d.policy_digest, d.matches, d.facts, d.payments
    FROM requests AS r
    JOIN movements AS m ON m.request_id = r.id
    JOIN decisions AS d ON d.request_id = r.id
     AND d.number = (SELECT MAX(number) FROM decisions WHERE request_id = r.id)
    LEFT JOIN approvals AS a ON a.request_id = r.id
"""


def insert(tx: Transaction, record: Record) -> None:
    request = record.request
    request_row: dict[str, str | int | None] = {
        "id": record.id,
        "kind": request.kind,
        "agent_id": request.agent_id,
        "created_at": to_millis(record.movement.created_at),
        "parameters": formats.REQUEST.dump(request),
        "overrides": request.override.request_id if request.override else None,
        "awaited_return": record.awaited_return,
    }
    sql.insert(tx, "requests", request_row)
    for leg, movement in enumerate(record.movements):
        movements.insert(tx, movement, leg)
    add_judgement(tx, record.id, record.judgement)


def add_judgement(tx: Transaction, request_id: str, judgement: Judgement) -> None:
    decision = judgement.decision
    row: dict[str, str | int] = {
        "request_id": request_id,
        "number": judgement.number,
        "decided_at": to_millis(judgement.decided_at),
        "verdict": decision.verdict,
        "policy_digest": decision.policy_digest,
        "matches": formats.MATCHES.dump(decision.matches),
        "facts": formats.FACTS.dump(decision.facts),
        "payments": formats.PAYMENTS.dump(judgement.payments),
    }
    sql.insert(tx, "decisions", row)


def set_awaited_return(tx: Transaction, request_id: str, return_id: str | None) -> None:
    tx.execute("UPDATE requests SET awaited_return = ? WHERE id = ?", [return_id, request_id])


def among(ids: str, params: Params, order: str = "r.id DESC") -> Query[list[Record]]:
    """`ids` is a SELECT of request ids, with any LIMIT. Ids lead with the time of the request."""
    return Query(f"{_SELECT} WHERE r.id IN ({ids}) ORDER BY {order}, m.leg", params, _records)


def get(request_id: str) -> Query[Record]:
    """For an id that came from the ledger; `find` is for one that came from a person."""
    statement = f"{_SELECT} WHERE r.id = ? ORDER BY m.leg"
    return Query(statement, [request_id], _record)


def find(any_id: str) -> Query[Record | None]:
    """By the request's id, a leg's, its approval's, or the processor's id for its refund."""
    query = among(
        """SELECT request_id FROM movements WHERE id = ?
           UNION ALL SELECT request_id FROM approvals WHERE id = ?
           UNION ALL SELECT request_id FROM movements WHERE processor_refund_id = ?""",
        [any_id] * 3,
    )
    return Query(query.sql, query.params, lambda rows: next(iter(_records(rows)), None))


def newest(limit: int, *, state: State | None, agent_id: str | None) -> Query[list[Record]]:
    """A split is listed under the state of each of its legs."""
    filters = {"request_id IS NOT NULL": None, "state = ?": state, "agent_id = ?": agent_id}
    given = [condition for condition, value in filters.items() if value or "?" not in condition]
    return among(
        f"""SELECT DISTINCT request_id FROM movements WHERE {" AND ".join(given)}
            ORDER BY request_id DESC LIMIT ?""",
        [*filter(None, filters.values()), limit],
    )


def awaiting_approval(
    limit: int, *, skip: int = 0, agent_id: str | None = None, expiring_by: datetime | None = None
) -> Query[list[Record]]:
    """Soonest to expire first."""
    filters = {
        "AND (SELECT agent_id FROM requests WHERE id = request_id) = ?": agent_id,
        "AND expires_at <= ?": sql.millis_or_null(expiring_by),
    }
    given = {condition: value for condition, value in filters.items() if value}
    return among(
        f"""SELECT request_id FROM approvals WHERE status = 'pending' {" ".join(given)}
            ORDER BY expires_at, request_id LIMIT ? OFFSET ?""",
        (*given.values(), limit, skip),
        order="a.expires_at, r.id",
    )


def due_for_nudge(now: datetime, limit: int) -> Query[list[Record]]:
    """Those whose escalation or reminder is due."""
    return among(
        """SELECT request_id FROM approvals
           WHERE status = 'pending' AND (escalate_at <= ? OR remind_at <= ?) LIMIT ?""",
        [to_millis(now), to_millis(now), limit],
    )


def due_for_release(limit: int) -> Query[list[Record]]:
    """Those that are held, and wait for neither a return nor a person."""
    return among(
        """SELECT held.id FROM movements AS held JOIN requests AS asked ON asked.id = held.id
           WHERE held.state = 'held' AND asked.awaited_return IS NULL AND NOT EXISTS (
               SELECT 1 FROM approvals WHERE request_id = held.id AND status <> 'approved'
           ) LIMIT ?""",
        [limit],
    )


def overriding(request_id: str) -> Query[list[Record]]:
    """The live requests that an approver made in place of this denied one."""
    return among(
        f"""SELECT later.id FROM requests AS later
            JOIN movements AS legs ON legs.request_id = later.id
            WHERE later.overrides = ? AND legs.state IN {sql.literals(LIVE)}""",
        [request_id],
    )


def is_erased(request_id: str) -> Query[bool]:
    statement = "SELECT 1 FROM requests WHERE id = ? AND erased_at IS NOT NULL"
    return Query(statement, [request_id], bool)


def judgements(request_id: str) -> Query[list[Judgement]]:
    return Query(
        "SELECT * FROM decisions WHERE request_id = ? ORDER BY number",
        [request_id],
        sql.each(_judgement),
    )


def _records(rows: Sequence[Row]) -> list[Record]:
    return [_record(list(legs)) for _, legs in groupby(rows, lambda row: row["request_id"])]


def _record(legs: Sequence[Row]) -> Record:
    row = legs[0]
    return Record(
        id=row["request_id"],
        request=formats.REQUEST.load(row["parameters"]),
        movements=tuple(map(movements.from_row, legs)),
        judgement=_judgement(row),
        approval=approvals.from_row(row) if row["approval_id"] else None,
        awaited_return=row["awaited_return"],
    )


def _judgement(row: Row) -> Judgement:
    decision = Decision(
        Verdict(row["verdict"]),
        formats.MATCHES.load(row["matches"]),
        formats.FACTS.load(row["facts"]),
        row["policy_digest"],
    )
    return Judgement(
        number=row["number"],
        decided_at=from_millis(row["decided_at"]),
        decision=decision,
        payments=formats.PAYMENTS.load(row["payments"]),
    )
