"""Spending, denials and rule matches over time, from the running totals where they have it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.decisions import Verdict
from gateway.domain.kinds import Kind
from gateway.domain.money import Money, Totals
from gateway.domain.records import RequestRecord
from gateway.domain.states import RESERVED
from gateway.domain.time import Period, from_millis, to_millis
from gateway.ledger import records, usage
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row
from gateway.ledger.movements import QUARTER_HOUR

# By the quarter hour, on which every time zone's midnight falls. Each has a partial index.
_NOT_REFUNDS = f"""
    SELECT agent_id, sent_at / {QUARTER_HOUR} AS quarter, currency,
           SUM(amount) AS amount, COUNT(*) AS count
    FROM movements
    WHERE kind <> '{Kind.REFUND}' AND sent_at >= ? AND state IN {sql.literals(RESERVED)}
      AND agent_id || '' IS NOT NULL AND kind {{}} '{Kind.ACTION}'
    GROUP BY 2, 1, 3
"""
_DENIED = f"""
    SELECT agent_id, created_at / {QUARTER_HOUR} AS quarter, currency,
           SUM(amount) AS amount, COUNT(*) AS count
    FROM movements
    WHERE state = 'denied' AND state <> 'sending' AND state <> 'succeeded'
      AND created_at >= ? AND leg = 0
    GROUP BY 2, 1, 3
"""


@dataclass(frozen=True, slots=True)
class Tally:
    """Of one agent's movements in one currency, in the quarter hour from `at`."""

    agent_id: str
    at: datetime
    amount: Money
    count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleTotal:
    rule_id: str
    action: Verdict
    enforced: bool
    matches: int
    # Matches of an observed rule that would have changed the verdict.
    decisive: int
    amount: Money


def spending(scope: str, periods: Sequence[Period]) -> Query[list[Totals]]:
    return usage.totals_in_each(scope, periods)


def credit_given(since: datetime) -> Query[list[Tally]]:
    """The part of `spending` that is neither refunds nor actions."""
    return Query(_NOT_REFUNDS.format("<>"), [to_millis(since)], sql.each(_tally))


def actions_taken(since: datetime) -> Query[list[Tally]]:
    """One that pays a refund counts as that refund."""
    return Query(_NOT_REFUNDS.format("="), [to_millis(since)], sql.each(_tally))


def denied(since: datetime) -> Query[list[Tally]]:
    """By when they were asked for."""
    return Query(_DENIED, [to_millis(since)], sql.each(_tally))


def _tally(row: Row) -> Tally:
    at, amount = from_millis(row["quarter"] * QUARTER_HOUR), int(row["amount"])
    return Tally(row["agent_id"], at, Money(amount, row["currency"]), int(row["count"]))


def rule_totals(since: datetime, agent_id: str | None) -> Query[list[RuleTotal]]:
    """One for each currency. `since` is a midnight in UTC."""
    condition, params = ("AND agent_id = ?", [agent_id]) if agent_id else ("", [])
    return Query(
        f"""SELECT rule_id, action, enforced, currency,
                   SUM(matches) AS matches, SUM(decisive) AS decisive, SUM(amount) AS amount
            FROM rule_totals WHERE starts_at >= ? {condition}
            GROUP BY rule_id, action, enforced, currency ORDER BY currency""",
        [to_millis(since), *params],
        sql.each(_rule_total),
    )


def matched_by(
    rule_id: str,
    limit: int,
    before_id: str | None,
    *,
    agent_id: str | None = None,
    judged_since: datetime | None = None,
) -> Query[list[RequestRecord]]:
    """Newest first."""
    filters = {
        "AND request_id < ?": before_id,
        "AND (SELECT agent_id FROM requests WHERE id = matched.request_id) = ?": agent_id,
        "AND (SELECT MAX(decided_at) FROM decisions WHERE request_id = matched.request_id) >= ?": (
            sql.millis_or_null(judged_since)
        ),
    }
    given = {condition: value for condition, value in filters.items() if value}
    return records.among(
        f"""SELECT request_id FROM rule_matches AS matched WHERE rule_id = ? {" ".join(given)}
            ORDER BY request_id DESC LIMIT ?""",
        [rule_id, *given.values(), limit],
    )


def _rule_total(row: Row) -> RuleTotal:
    return RuleTotal(
        rule_id=row["rule_id"],
        action=Verdict(row["action"]),
        enforced=bool(row["enforced"]),
        matches=int(row["matches"]),
        decisive=int(row["decisive"]),
        amount=Money(int(row["amount"]), row["currency"]),
    )
