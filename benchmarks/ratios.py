"""Figures from interleaved rounds, as their median and their range."""

from statistics import median


def spread(ratios: list[float], digits: int = 2) -> str:
    low, middle, high = (f"{r:.{digits}f}" for r in (min(ratios), median(ratios), max(ratios)))
    return f"{middle}x ({low} to {high})"


def over(these: list[float], those: list[float], digits: int = 2) -> str:
    """Round by round, so that a drift in the machine's speed cancels out."""
    return spread([a / b for a, b in zip(these, those, strict=True)], digits)
