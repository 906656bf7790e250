"""The exchange rates of each refund's own day."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from typing import Literal

import httpx

from gateway.config.settings import RatesSettings
from gateway.domain.errors import Unavailable
from gateway.domain.money import Rates
from gateway.ledger.exchange_rates import DailyRates
from gateway.services.rates import parse_ecb_days, usd_per_unit
from gateway.support.http import NoAnswer, exchange
from gateway.tools.backtest.retries import LONGEST_CALL

ECB_HISTORY_URL = "https://www.ecb.europa.eu/stats/eurofxref/eurofxref-hist.xml"


class RateHistory:
    """As in the live gateway, fixed rates win, and the ECB's count as none once they are stale."""

    def __init__(self, settings: RatesSettings, published: Sequence[DailyRates] = ()) -> None:
        self._max_age = settings.max_age
        self._fixed = Rates(settings.usd_per_unit)
        self._days = [daily.day for daily in published]
        self._rates = [Rates(usd_per_unit(daily) | settings.usd_per_unit) for daily in published]

    @property
    def source(self) -> Literal["ecb", "fixed", "none"]:
        if self._days:
            return "ecb"
        return "fixed" if self._fixed.usd_per_unit else "none"

    def at(self, moment: datetime) -> Rates:
        index = self._index(moment.date()) if self._days else None
        return self._fixed if index is None else self._rates[index]

    def published_by(self, moment: datetime) -> date | None:
        """The day of the ECB's rates that `at` gives."""
        index = self._index(moment.date())
        return None if index is None else self._days[index]

    def _index(self, day: date) -> int | None:
        index = bisect_right(self._days, day) - 1
        return index if index >= 0 and day - self._days[index] < self._max_age else None


async def fetch_rates(
    settings: RatesSettings,
    url: str,
    currencies: Collection[str],
    since: datetime,
    transport: httpx.AsyncBaseTransport,
) -> RateHistory:
    """One request, and only if a currency needs it. Raises `Unavailable`."""
    needed = sorted(set(currencies) - {"USD", *settings.usd_per_unit})
    if settings.source != "ecb" or not needed:
        return RateHistory(settings)
    try:
        seconds = LONGEST_CALL.total_seconds()
        response = await exchange(transport, "GET", url, headers={}, seconds=seconds)
        if response.status != 200:
            raise ValueError(f"HTTP {response.status}")
        first_day = (since - settings.max_age - timedelta(days=1)).date()
        return RateHistory(settings, parse_ecb_days(response.body, first_day))
    except (NoAnswer, ValueError) as error:
        example = ",".join(f"{currency}=RATE" for currency in needed)
        raise Unavailable(
            f"The ECB's exchange rates could not be read ({error}).\n"
            f"To do without them, give each currency's worth in USD: --usd-rates {example}"
        ) from error
