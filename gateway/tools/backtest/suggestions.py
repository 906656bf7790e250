"""Caps and an approval threshold that fit a history, with what each would have cost."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from decimal import Decimal

# With fewer, a percentile says nothing.
MIN_REFUNDS = 20

_ROUND_NUMBERS = tuple(map(Decimal, ("1", "1.5", "2", "2.5", "3", "4", "5", "7.5", "10")))
_HEADROOM = Decimal("1.25")
_RECOMMENDED_PERCENTILE = 95
_THRESHOLD_PERCENTILES = (50, 75, 90, _RECOMMENDED_PERCENTILE, 99)
_DAYS_IN_MONTH = 31


@dataclass(frozen=True, slots=True)
class Threshold:
    """What a rule that holds refunds over `usd` would have held, on its own."""

    usd: Decimal
    refunds: int
    approvals_per_week: float
    share_of_value: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Suggestions:
    """Every cap is in USD, and leaves room above the most that the history needed."""

    per_refund: Decimal
    daily: Decimal
    monthly: Decimal
    daily_count: int
    largest_refund: Decimal
    busiest_day: Decimal
    busiest_month: Decimal
    most_in_a_day: int
    threshold: Threshold
    # From the lowest up, and including `threshold`.
    alternatives: tuple[Threshold, ...]

    @property
    def caps_setting(self) -> str:
        return (
            f'caps = {{ per_refund = "{self.per_refund:f} USD", daily = "{self.daily:f} USD", '
            f'monthly = "{self.monthly:f} USD", daily_count = {self.daily_count} }}'
        )

    @property
    def threshold_condition(self) -> str:
        return f"refund.amount_usd > {self.threshold.usd:f}"


def suggest(
    refunds: Sequence[tuple[datetime, Decimal]], days: float, zone: tzinfo
) -> Suggestions | None:
    """`refunds` has the time and the worth in USD of each one, over a span of `days`."""
    amounts = sorted(usd for _, usd in refunds)
    if len(amounts) < MIN_REFUNDS or not amounts[-1]:
        return None
    by_day: dict[date, Decimal] = defaultdict(Decimal)
    counts: Counter[date] = Counter()
    for at, usd in refunds:
        day = at.astimezone(zone).date()
        by_day[day] += usd
        counts[day] += 1

    busiest_day, most_in_a_day = max(by_day.values()), max(counts.values())
    busiest_month = _busiest_month(by_day, days)
    thresholds = {
        percent: _threshold(round_up(_percentile(amounts, percent)), amounts, days)
        for percent in _THRESHOLD_PERCENTILES
    }
    return Suggestions(
        per_refund=round_up(amounts[-1]),
        daily=round_up(busiest_day * _HEADROOM),
        monthly=round_up(busiest_month * _HEADROOM),
        daily_count=math.ceil(round_up(most_in_a_day * _HEADROOM)),
        largest_refund=amounts[-1],
        busiest_day=busiest_day,
        busiest_month=busiest_month,
        most_in_a_day=most_in_a_day,
        threshold=thresholds[_RECOMMENDED_PERCENTILE],
        alternatives=tuple(dict.fromkeys(thresholds.values())),
    )


def round_up(value: Decimal) -> Decimal:
    """To a whole number that a person would pick, such as 150 or 2,500."""
    scale = max(0, value.adjusted())
    steps = (step.scaleb(scale) for step in _ROUND_NUMBERS)
    return Decimal(math.ceil(next(step for step in steps if step >= value)))


def _percentile(ascending: Sequence[Decimal], percent: int) -> Decimal:
    return ascending[math.ceil(len(ascending) * percent / 100) - 1]


def _threshold(usd: Decimal, ascending: Sequence[Decimal], days: float) -> Threshold:
    over = ascending[bisect_right(ascending, usd) :]
    return Threshold(usd, len(over), len(over) * 7 / days, float(sum(over) / sum(ascending)))


def _busiest_month(by_day: dict[date, Decimal], days: float) -> Decimal:
    """Of any 31 days in a row. A shorter history is stretched to that."""
    totals = {day.toordinal(): usd for day, usd in by_day.items()}
    busiest = max(
        sum((totals.get(first + day, 0) for day in range(_DAYS_IN_MONTH)), Decimal(0))
        for first in totals
    )
    return round(busiest * Decimal(max(1, _DAYS_IN_MONTH / days)), 2)
