"""Reads what counts against the caps, from running totals that `postings` keeps.

Totals are kept by quarter hour and by day, both in UTC, so that checking a cap does not sum the
ledger. Every time zone's midnight falls on a quarter hour, so any calendar period is a run of whole
days with quarter hours at its ends, and changing `server.timezone` needs no rebuild.

A rolling period may begin at any moment. The rows give the part of a quarter hour at its start, so
its cost is that of fifteen minutes' requests at most, however large the ledger or long the period.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gateway.domain.money import Money, Totals
from gateway.domain.states import RESERVED, State
from gateway.domain.time import Period, to_millis
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Change, Query, Row
from gateway.ledger.movements import ALL_AGENTS, DAY, QUARTER_HOUR

_MINUTE = 60 * 1000
# `at` is set only in a row that may be from before the period.
_BUCKETS = """
    SELECT currency, SUM(amount) AS amount, SUM(movements) AS movements, CAST(NULL AS BIGINT) AS at
    FROM usage_buckets WHERE scope = ? AND span = ? AND starts_at >= ? AND starts_at < ?
    GROUP BY currency
"""
# Between them, these find every movement by when it was sent, and each has an index.
_SENT_BETWEEN = (
    "sent_at = created_at AND created_at >= ? AND created_at < ?",
    "sent_at <> created_at AND sent_at >= ? AND sent_at < ?",
)
# `|| ''` keeps the planner off the index by agent, which would go through all of an agent's rows.
# An external refund has no agent, and so never counts.
_ROWS = f"""
    SELECT currency, SUM(amount) AS amount, COUNT(*) AS movements,
           CASE WHEN sent_at < ? THEN sent_at END AS at
    FROM movements
    WHERE {{sent}} AND state IN {sql.literals(RESERVED)} AND agent_id || '' {{is_whose}} ?
    GROUP BY currency, 4
"""


def totals(scope: str, period: Period) -> Query[Totals]:
    """`scope` is an agent's name or `ALL_AGENTS`. The period must end on a quarter hour."""
    start, end = to_millis(period.start), to_millis(period.end)
    # A rolling period's statement is the same for a whole minute, so that it can be read ahead.
    minute = start - start % _MINUTE
    statement, params = _statement(scope, minute, end, is_rolling=start % QUARTER_HOUR > 0)

    def follow(rows: Sequence[Row], change: Change) -> Sequence[Row]:
        own = (row for row in change.added if scope in (row["agent_id"], ALL_AGENTS))
        return [*rows, *(row for row in own if minute <= row["at"] < end)]

    def read(rows: Sequence[Row]) -> Totals:
        return _add_up(row for row in rows if row["at"] is None or row["at"] >= start)

    return Query(statement, params, read, follow=follow)


@lru_cache(maxsize=1024)
def _statement(scope: str, start: int, end: int, *, is_rolling: bool) -> tuple[str, sql.Params]:
    first_bucket = start - start % QUARTER_HOUR + QUARTER_HOUR if is_rolling else start
    days_start = min(end, first_bucket + -first_bucket % DAY)
    days_end = max(days_start, end - end % DAY)
    parts: list[tuple[str, sql.Params]] = [
        (_BUCKETS, (scope, span, first, after_last))
        for span, first, after_last in (
            (QUARTER_HOUR, first_bucket, days_start),
            (DAY, days_start, days_end),
            (QUARTER_HOUR, days_end, end),
        )
        if first < after_last
    ]
    # No agent is named `ALL_AGENTS`, so each differs from it.
    is_whose = "<>" if scope == ALL_AGENTS else "="
    for sent in _SENT_BETWEEN if is_rolling else ():
        edge = _ROWS.format(sent=sent, is_whose=is_whose)
        parts.append((edge, (start + _MINUTE, start, first_bucket, scope)))
    statement = " UNION ALL ".join(part for part, _ in parts)
    return statement, tuple(param for _, params in parts for param in params)


def _add_up(rows: Iterable[Row]) -> Totals:
    minor, count = Counter[str](), 0
    for row in rows:
        minor[row["currency"]] += int(row["amount"])
        count += int(row["movements"])
    return Totals(tuple(Money(n, currency) for currency, n in sorted(minor.items()) if n), count)


def totals_in_each(scope: str, periods: Sequence[Period]) -> Query[list[Totals]]:
    parts = [totals(scope, period) for period in periods]

    def read(rows: Sequence[Row]) -> list[Totals]:
        return [
            part.read_rows([row for row in rows if row["part"] == index])
            for index, part in enumerate(parts)
        ]

    statement = " UNION ALL ".join(
        f"SELECT {index} AS part, * FROM ({part.sql}) AS buckets"
        for index, part in enumerate(parts)
    )
    return Query(statement, [param for part in parts for param in part.params], read)


def open_holds(scope: str) -> Query[Totals]:
    """The number that wait for a person. `scope` is an agent's name or `ALL_AGENTS`."""
    condition, params = ("", []) if scope == ALL_AGENTS else ("AND agent_id = ?", [scope])
    return Query(
        f"""SELECT COUNT(*) AS holds FROM movements
            WHERE state = 'held' AND leg = 0 {condition} AND EXISTS (
                SELECT 1 FROM approvals WHERE request_id = movements.id AND status = 'pending'
            )""",
        params,
        lambda rows: Totals(count=int(rows[0]["holds"])),
        follow=sql.by_keys(State.HELD),
    )
