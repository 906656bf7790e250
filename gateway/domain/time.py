"""The clock, and calendar periods in the merchant's time zone."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

Clock = Callable[[], datetime]
# How far the clocks of two replicas may differ before one is taken to have been wrong.
CLOCK_SKEW = timedelta(seconds=5)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def system_clock() -> datetime:
    return datetime.now(UTC)


def to_millis(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def from_millis(millis: int) -> datetime:
    return _EPOCH + millis * _MILLISECOND


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True, slots=True)
class Period:
    """From `start` up to, but not including, `end`."""

    start: datetime
    end: datetime


def calendar_day(moment: datetime, zone: tzinfo) -> Period:
    return _day(moment.astimezone(zone).date(), zone)


def calendar_month(moment: datetime, zone: tzinfo) -> Period:
    return _month(moment.astimezone(zone).date().replace(day=1), zone)


@lru_cache(maxsize=64)
def _day(day: date, zone: tzinfo) -> Period:
    return Period(_midnight(day, zone), _midnight(day + timedelta(days=1), zone))


@lru_cache(maxsize=64)
def _month(first: date, zone: tzinfo) -> Period:
    following = (first + timedelta(days=31)).replace(day=1)
    return Period(_midnight(first, zone), _midnight(following, zone))


def _midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
