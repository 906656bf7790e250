"""A heuristic score for how much a refund deserves a second look.

It reads nothing that the caller says but the amount, and needs no exchange rate, so it is never
unknown.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from gateway.domain.history import Lookback, count_of

if TYPE_CHECKING:
    from gateway.domain.decisions import Case

MAX_SCORE = 100

# Where Stripe's own "elevated" and "highest" levels start.
_PROCESSOR_ELEVATED, _PROCESSOR_HIGHEST = 65, 75


class Level(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"

    @staticmethod
    def of(score: float) -> "Level":
        return next(level for level, lowest in LOWEST_SCORES.items() if score >= lowest)


LOWEST_SCORES = {Level.CRITICAL: 75, Level.HIGH: 50, Level.MEDIUM: 25, Level.LOW: 0}
_RECOMMENDATIONS = {
    Level.LOW: "auto_approve",
    Level.MEDIUM: "approve_with_review",
    Level.HIGH: "require_approval",
    Level.CRITICAL: "deny",
}


@dataclass(frozen=True, slots=True)
class Signal:
    name: str
    # What it adds to the score.
    points: int
    description: str

    @property
    def weight(self) -> float:
        return self.points / MAX_SCORE


@dataclass(frozen=True, slots=True)
class Risk:
    score: int
    level: Level
    signals: tuple[Signal, ...]

    @property
    def recommendation(self) -> str:
        """Advice only: a verdict follows the score where a rule names it."""
        return _RECOMMENDATIONS[self.level]


_NO_RISK = Risk(0, Level.LOW, ())


def assess_risk(case: "Case") -> Risk:
    signals = (*_from_history(case), *_from_reports(case))
    if not signals:
        return _NO_RISK
    score = min(MAX_SCORE, sum(signal.points for signal in signals))
    return Risk(score, Level.of(score), signals)


def _from_history(case: "Case") -> Iterator[Signal]:
    history, amount = case.history, case.total
    if (pieces := len(history.on_payment)) >= 2:
        yield Signal("pattern_match", 20, f"This payment already has {pieces} refunds.")

    earlier = case.refunds_in(Lookback.DAYS_90)
    if (count := count_of(earlier)) < 2:
        return
    if (lately := case.count_in(Lookback.DAYS_30)) >= 3:
        points = 35 if lately >= 5 else 20
        yield Signal("velocity", points, f"The customer has had {lately} refunds in 30 days.")
    if count > 10:
        yield Signal("customer_history", 20, f"The customer has had {count} refunds in 90 days.")

    usual = [refund for refund in earlier if refund.amount.currency == amount.currency]
    number, spent = count_of(usual), sum(refund.amount.minor for refund in usual)
    if number >= 2 and amount.minor * number > 3 * spent > 0:
        description = "It is over three times the customer's average refund in 90 days."
        yield Signal("amount_anomaly", 25, description)


def _from_reports(case: "Case") -> Iterator[Signal]:
    if case.payment.disputed:
        yield Signal("payment_disputed", 50, "This payment has been disputed.")
    if disputes := case.past_disputes:
        description = f"The customer has disputed {disputes} of their other payments."
        yield Signal("past_disputes", 50 if disputes > 1 else 30, description)
    if case.flags:
        yield Signal("flags", 50, "The payment or the customer has been flagged as suspicious.")
    if (theirs := case.payment.risk_score or 0) >= _PROCESSOR_ELEVATED:
        points = 50 if theirs >= _PROCESSOR_HIGHEST else 25
        yield Signal("processor_risk", points, f"The processor scored the payment {theirs} of 100.")
