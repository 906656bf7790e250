"""Finds movements for a person, newest first, in a time that does not grow with the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.records import ExternalRefund, RequestRecord
from gateway.domain.states import State
from gateway.domain.time import to_millis
from gateway.ledger import movements, records
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Params, Query, Row

# The condition of the index `movements_unpaid`, which a query has to repeat to be served by it.
UNPAID = "state <> 'sending' AND state <> 'succeeded'"

# Keeps the planner off `movements_by_agent`, which is not in order of `created_at`.
_AGENT = "agent_id || ''"
_BY_TERM = """id IN (
    SELECT id FROM movements WHERE id = ?
    UNION ALL SELECT id FROM movements WHERE processor_refund_id = ?
    UNION ALL SELECT id FROM movements WHERE payment_id = ?
    UNION ALL SELECT id FROM movements WHERE payment_alias = ?
    UNION ALL SELECT request_id FROM approvals WHERE id = ?
    UNION ALL SELECT id FROM movements WHERE payer_key = ?
    UNION ALL SELECT id FROM movements WHERE email_key = ?
)"""
_NOT_WITHDRAWN = "(request_id IS NOT NULL OR processor_refund_id IS NOT NULL)"

_Conditions = list[tuple[str, Params]]


@dataclass(frozen=True, slots=True)
class Position:
    """A place in the order of the results. With no id, it is after all those of its moment."""

    created_at: int
    id: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    # Any id, and the same text as a payer's key.
    term: tuple[str, str] | None = None
    agent_id: str | None = None
    only_external: bool = False
    # A split is found under the state of each of its legs.
    state: State | None = None
    since: datetime | None = None
    until: datetime | None = None
    after: Position | None = None

    @property
    def needs_scan(self) -> bool:
        """The agent and the usual state are looked for while walking back through time."""
        return not self.term and bool(self.agent_id or self.state is State.SUCCEEDED)


@dataclass(frozen=True, slots=True)
class Hit:
    position: Position
    # A request's id, or a refund that has none.
    found: str | ExternalRefund


def horizon(search: Search, rows: int) -> Query[int | None]:
    """How far back a scan of so many rows reaches. `None` if it reaches the end."""
    where, params = _joined(_indexed(search))
    return Query(
        f"SELECT created_at FROM movements WHERE {where} ORDER BY created_at DESC LIMIT 1 OFFSET ?",
        [*params, rows],
        sql.first(lambda row: int(row["created_at"])),
    )


def hits(search: Search, limit: int, back_to: int | None) -> Query[list[Hit]]:
    conditions = [*_indexed(search, back_to), (_NOT_WITHDRAWN, ())]
    if search.agent_id:
        conditions.append((f"{_AGENT} = ?", [search.agent_id]))
    if search.state:
        conditions.append((f"state IN {sql.literals([search.state])}", ()))
    if after := search.after:
        conditions.append(("(created_at < ? OR id < ?)", [after.created_at, after.id]))
    where, params = _joined(conditions)
    return Query(
        f"SELECT * FROM movements WHERE {where} ORDER BY created_at DESC, id DESC LIMIT ?",
        [*params, limit],
        sql.each(_hit),
    )


def requests(ids: Sequence[str]) -> Query[list[RequestRecord]]:
    return records.among(", ".join("?" * len(ids)) or "NULL", ids)


def _indexed(search: Search, back_to: int | None = None) -> _Conditions:
    # One bound at each end, because SQLite gives an index only the first that it finds.
    starts = [back_to or 0, to_millis(search.since) if search.since else 0]
    conditions: _Conditions = [("created_at >= ?", [max(starts)])]
    ends = [to_millis(search.until) - 1] if search.until else []
    if after := search.after:
        ends.append(after.created_at if after.id else after.created_at - 1)
    if ends:
        conditions.append(("created_at <= ?", [min(ends)]))
    if search.only_external:
        conditions.append((f"{_AGENT} IS NULL", ()))
    if search.term:
        any_id, payer_key = search.term
        conditions.append((_BY_TERM, [*[any_id] * 5, payer_key, payer_key]))
    elif search.state is State.SENDING:
        conditions.append(("id IN (SELECT id FROM movements WHERE check_at IS NOT NULL)", ()))
    elif search.state and search.state is not State.SUCCEEDED:
        conditions.append((f"state IN {sql.literals([search.state])} AND {UNPAID}", ()))
    return conditions


def _joined(conditions: _Conditions) -> tuple[str, Params]:
    params = [param for _, own in conditions for param in own]
    return " AND ".join(text for text, _ in conditions), params


def _hit(row: Row) -> Hit:
    return Hit(
        Position(row["created_at"], row["id"]), row["request_id"] or movements._external(row)
    )
