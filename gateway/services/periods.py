"""Months and days as people write them, in the merchant's time zone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo

from gateway.domain.errors import InvalidRequest
from gateway.domain.time import Period, calendar_day, calendar_month

_FIRST_YEAR, _LAST_YEAR = 2000, 2200
ALL_TIME = Period(datetime(1970, 1, 1, tzinfo=UTC), datetime(_LAST_YEAR + 2, 1, 1, tzinfo=UTC))


def month(text: str, zone: tzinfo) -> Period:
    if first := _date(f"{text.strip()}-01"):
        return calendar_month(_noon(first, zone), zone)
    raise InvalidRequest(f"Write the month like 2026-03, not {text[:40]!r}.", param="month")


def days(first: str | None, last: str | None, zone: tzinfo) -> Period:
    """Both days are included, and either end may be left open."""
    start = _day(first, "from", zone).start if first else ALL_TIME.start
    end = _day(last, "to", zone).end if last else ALL_TIME.end
    if start >= end:
        raise InvalidRequest("The first day is after the last.", param="from")
    return Period(start, end)


def _day(text: str, param: str, zone: tzinfo) -> Period:
    if day := _date(text.strip()):
        return calendar_day(_noon(day, zone), zone)
    raise InvalidRequest(f"Write the day like 2026-03-31, not {text[:40]!r}.", param=param)


def _date(text: str) -> date | None:
    parts = re.fullmatch("([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})", text)
    if parts and _FIRST_YEAR <= int(parts[1]) <= _LAST_YEAR:
        with suppress(ValueError):
            return date(*map(int, parts.groups()))
    return None


def _noon(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(12), zone)
