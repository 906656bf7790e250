"""Spending and rule matches over time, from the running totals."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.decisions import Verdict
from gateway.domain.money import Money, Totals
from gateway.domain.records import RequestRecord
from gateway.domain.time import Period, to_millis
from gateway.ledger import movements, records
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row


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
    return movements.in_one_query([movements.totals(scope, period) for period in periods])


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


def matched_by(rule_id: str, limit: int, before_id: str | None) -> Query[list[RequestRecord]]:
    """Newest first."""
    condition, params = ("AND request_id < ?", [before_id]) if before_id else ("", [])
    return records.among(
        f"""SELECT request_id FROM rule_matches WHERE rule_id = ? {condition}
            ORDER BY request_id DESC LIMIT ?""",
        [rule_id, *params, limit],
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
