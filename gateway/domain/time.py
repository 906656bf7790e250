"""The clock, and calendar periods in the merchant's time zone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

Clock = Callable[[], datetime]
# How far the clocks of two replicas may differ before one is taken to have been wrong.
CLOCK_SKEW = timedelta(seconds=5)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# A midnight that no clock will reach, however wrong it is.
_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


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


def gaps_in(period: Period, covered: Iterable[Period]) -> list[Period]:
    gaps, start = [], period.start
    for one in sorted(covered, key=lambda one: one.start):
        if start < (end := min(one.start, period.end)):
            gaps.append(Period(start, end))
        start = max(start, one.end)
    return gaps + ([Period(start, period.end)] if start < period.end else [])


def trailing(span: timedelta, moment: datetime) -> Period:
    """All that is less than `span` old, to the millisecond.

    It has no end, since what a wrong clock has dated in the future has happened all the same.
    """
    return Period(moment - span + _MILLISECOND, _END_OF_TIME)


def calendar_hour(moment: datetime, zone: tzinfo) -> Period:
    """Sixty minutes from the zone's last full hour. One that its clocks repeat is two periods."""
    into_hour = timedelta(minutes=moment.astimezone(zone).minute)
    start = moment.astimezone(UTC).replace(second=0, microsecond=0) - into_hour
    return Period(start, start + timedelta(hours=1))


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
