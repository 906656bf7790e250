"""Stacked bar charts, laid out in percentages to fit any width without scaling their text."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from gateway.domain.decisions import Verdict
from gateway.tools.backtest.report import Report
from gateway.tools.backtest.wording import VERDICTS

_MOST_BARS = 16
# As many as fit side by side on a phone.
_MOST_LABELS = 5
_BAR_SHARE = 0.72
_SIZE_LIMITS = (25, 50, 100, 250, 500, 1000)


@dataclass(frozen=True, slots=True)
class Segment:
    verdict: Verdict
    y: float
    height: float
    title: str


@dataclass(frozen=True, slots=True)
class Bar:
    x: float
    width: float
    label: str | None
    segments: list[Segment]


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    bars: list[Bar]
    # The height and the label of each grid line.
    grid: list[tuple[float, str]]


def value_over_time(report: Report) -> Chart:
    days = 1 if report.days <= _MOST_BARS else 7 * math.ceil(report.days / 7 / _MOST_BARS)
    start, span, count = report.window.start, timedelta(days=days), math.ceil(report.days / days)
    stacks: list[Counter[Verdict]] = [Counter() for _ in range(count)]
    for outcome in report.outcomes:
        if outcome.verdict and outcome.usd:
            index = min((outcome.asked.at - start) // span, count - 1)
            stacks[index][outcome.verdict] += int(outcome.usd * 100)
    labels = [f"{(at := start + index * span).day} {at:%b}" for index in range(count)]
    period = {1: "day", 7: "week"}.get(days, f"{days // 7} weeks")
    every = math.ceil(count / _MOST_LABELS)
    return _chart(f"USD refunded per {period}", labels, stacks, lambda cents: cents / 100, every)


def count_by_size(report: Report) -> Chart:
    stacks: list[Counter[Verdict]] = [Counter() for _ in range(len(_SIZE_LIMITS) + 1)]
    for outcome in report.outcomes:
        if outcome.verdict and outcome.usd is not None:
            stacks[bisect_left(_SIZE_LIMITS, outcome.usd)][outcome.verdict] += 1
    labels = [f"\u2264{_short(limit)}" for limit in _SIZE_LIMITS] + [f">{_short(_SIZE_LIMITS[-1])}"]
    return _chart("Number of refunds by size in USD", labels, stacks, float, 1)


def _chart(
    title: str,
    labels: Sequence[str],
    stacks: Sequence[Counter[Verdict]],
    shown: Callable[[int], float],
    label_every: int,
) -> Chart:
    step = _grid_step(max(shown(stack.total()) for stack in stacks))
    lines = max(1, math.ceil(max(shown(stack.total()) for stack in stacks) / step))
    slot, bars = 100 / len(stacks), []
    for index, (label, stack) in enumerate(zip(labels, stacks, strict=True)):
        y, segments = 100.0, []
        for verdict in filter(stack.get, Verdict):
            value = shown(stack[verdict])
            height = 100 * value / (step * lines)
            y -= height
            segments.append(
                Segment(verdict, y, height, f"{label}: {value:,.0f} {VERDICTS[verdict]}")
            )
        x = (index + (1 - _BAR_SHARE) / 2) * slot
        bars.append(Bar(x, _BAR_SHARE * slot, None if index % label_every else label, segments))
    grid = [(100 - 100 * line / lines, _short(step * line)) for line in range(lines + 1)]
    return Chart(title, bars, grid)


def _grid_step(tallest: float) -> int:
    """1, 2 or 5 times a power of ten, for at most five lines."""
    least = max(1, tallest / 5)
    power: int = 10 ** Decimal(least).adjusted()
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _short(number: int) -> str:
    for size, suffix in ((10**9, "bn"), (10**6, "m"), (10**3, "k")):
        if number >= size:
            return f"{number / size:g}{suffix}"
    return str(number)
