"""Fetches the ECB's reference rates, and keeps them in the ledger and in the rate book."""

import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from xml.etree import ElementTree

import httpx

from gateway.config.settings import RatesSettings
from gateway.domain.money import RateBook
from gateway.ledger import Ledger, Transaction, exchange_rates
from gateway.ledger.exchange_rates import DailyRates
from gateway.pipeline import Context
from gateway.support import logs
from gateway.support.http import NoAnswer, exchange

_REFRESH_INTERVAL = timedelta(hours=1)
_RETRY_INTERVAL = timedelta(minutes=1)
_FETCH_SECONDS = 20
_CUBE = "{http://www.ecb.int/vocabulary/2002-08-01/eurofxref}Cube"


async def open_rate_book(settings: RatesSettings, ledger: Ledger) -> RateBook:
    book = RateBook(settings.usd_per_unit)
    if settings.source == "ecb":
        await _publish_newest(book, settings, ledger)
    return book


async def refresh_if_due(context: Context, transport: httpx.AsyncBaseTransport) -> None:
    """One pass of a worker in every process."""
    book, settings, now = context.rates, context.config.settings.rates, context.clock()
    # A refresh that is further off than the interval was put there by a clock that was ahead.
    if settings.source != "ecb" or now < book.refresh_at <= now + _REFRESH_INTERVAL:
        return
    book.refresh_at = now + _RETRY_INTERVAL
    try:
        daily = await fetch_ecb(transport, settings.ecb_url, now)
    except (NoAnswer, ValueError) as error:
        cached = now < book.fresh_until
        logs.warning("rates_not_fetched", error=str(error), using_cached_rates=cached)
        return

    def save(tx: Transaction) -> None:
        exchange_rates.forget_after(tx, _latest_day(now))
        exchange_rates.save(tx, daily)

    await context.ledger.write(save)
    await _publish_newest(book, settings, context.ledger)
    book.refresh_at = now + _REFRESH_INTERVAL


async def _publish_newest(book: RateBook, settings: RatesSettings, ledger: Ledger) -> None:
    if daily := await ledger.read(exchange_rates.newest()):
        published = datetime.combine(daily.day, time(), UTC)
        book.publish(usd_per_unit(daily), published + settings.max_age)


async def fetch_ecb(transport: httpx.AsyncBaseTransport, url: str, now: datetime) -> DailyRates:
    """Raises `NoAnswer` or `ValueError`."""
    response = await exchange(transport, "GET", url, headers={}, seconds=_FETCH_SECONDS)
    if response.status != 200:
        raise ValueError(f"HTTP {response.status}")
    daily = parse_ecb(response.body)
    if daily.day > _latest_day(now):
        raise ValueError(f"the rates are dated {daily.day}, which is in the future")
    return daily


def _latest_day(now: datetime) -> date:
    """Rates dated later would stay the newest, and never go stale."""
    return now.date() + timedelta(days=1)


def usd_per_unit(daily: DailyRates) -> dict[str, Decimal]:
    usd_per_euro = daily.per_euro["USD"]
    crossed = {currency: usd_per_euro / rate for currency, rate in daily.per_euro.items()}
    return crossed | {"EUR": usd_per_euro}


def parse_ecb(document: bytes) -> DailyRates:
    """Read the newest day of an ECB reference rates file, or raise `ValueError`."""
    return parse_ecb_days(document, date.min)[-1]


def parse_ecb_days(document: bytes, since: date) -> list[DailyRates]:
    """Read the file's days from `since` on, oldest first. Raises `ValueError` if it has none."""
    days = []
    try:
        # Each day is dropped once it is read: the full history goes back to 1999.
        for _, cube in ElementTree.iterparse(io.BytesIO(document)):
            if cube.tag == _CUBE and "time" in cube.attrib:
                if (day := date.fromisoformat(cube.attrib["time"])) >= since:
                    per_euro = {c.attrib["currency"]: Decimal(c.attrib["rate"]) for c in cube}
                    days.append(DailyRates(day, per_euro))
                cube.clear()
    except (ElementTree.ParseError, ArithmeticError, LookupError, ValueError):
        raise ValueError("not a file of ECB reference rates") from None
    if not days:
        wanted = "" if since == date.min else f" since {since}"
        raise ValueError(f"not a file of ECB reference rates{wanted}")
    for daily in days:
        rates = daily.per_euro
        if "USD" not in rates or not all(rate.is_finite() and rate > 0 for rate in rates.values()):
            raise ValueError("the ECB file has no USD rate, or a rate that is not positive")
    return sorted(days, key=lambda daily: daily.day)
