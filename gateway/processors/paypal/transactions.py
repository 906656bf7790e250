"""PayPal's transaction search. It runs hours behind, and answers for a month at a time."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any
from urllib.parse import urlencode

from pydantic import AwareDatetime, BaseModel

from gateway.domain.payments import Payer
from gateway.domain.time import CLOCK_SKEW, Clock, Period, iso
from gateway.processors.paypal import objects
from gateway.processors.paypal.amounts import Amount
from gateway.processors.paypal.api import PayPalApi, document

PATH = "/v1/reporting/transactions"
# PayPal allows 31 days, and both bounds are rounded outwards.
LONGEST = timedelta(days=30)
_SECOND = timedelta(seconds=1)
_DAY = timedelta(days=1)
# The most that PayPal says.
LAG = timedelta(hours=3)


class _Info(BaseModel):
    transaction_id: str
    transaction_event_code: str
    transaction_initiation_date: AwareDatetime
    transaction_amount: Amount
    transaction_status: str
    paypal_reference_id: str | None = None
    invoice_id: str | None = None
    custom_field: str | None = None
    transaction_note: str | None = None


class _PayerInfo(BaseModel):
    account_id: str | None = None
    email_address: str | None = None
    payer_name: objects.Name = objects.Name()


class Transaction(BaseModel):
    transaction_info: _Info
    payer_info: _PayerInfo = _PayerInfo()

    @property
    def at(self) -> datetime:
        return self.transaction_info.transaction_initiation_date.astimezone(UTC)

    @property
    def payer(self) -> Payer:
        who = self.payer_info
        return objects.as_payer(who.account_id, (who.email_address,), str(who.payer_name))


class _Page(BaseModel):
    transaction_details: list[dict[str, Any]] = []
    total_pages: int = 1
    last_refreshed_datetime: AwareDatetime | None = None


class _Refusal(Enum):
    TOO_LARGE = auto()
    # For the start of the period: the search has not got that far, or the account is newer.
    NO_DATA = auto()


@dataclass(frozen=True, slots=True)
class Window:
    """A stretch of time with its rows. Those of the seconds at its ends may lie outside it."""

    period: Period
    rows: list[dict[str, Any]]
    # How long the next should be, to fill one page.
    next_length: timedelta


@dataclass(frozen=True, slots=True)
class Transactions:
    api: PayPalApi
    clock: Clock

    async def refreshed_at(self) -> datetime:
        """The search has everything up to then."""
        # Only an answer says so, and none is given for a time that it has not reached.
        for age in (LAG + CLOCK_SKEW, _DAY, LONGEST):
            if page := await self._at(self.clock() - age):
                return page.last_refreshed_datetime or self.clock() - age
        raise ValueError("its search has no data yet, as for an account or an app that is new")

    async def find(self, transaction_id: str, made_at: datetime) -> Transaction | None:
        around = Period(made_at - _DAY, made_at + _DAY)
        filters = {"transaction_id": transaction_id, "fields": "transaction_info,payer_info"}
        page = await self._page(around, filters, 100)
        rows = page.transaction_details if isinstance(page, _Page) else []
        return Transaction.model_validate(rows[0]) if rows else None

    async def windows(
        self,
        since: datetime,
        until: datetime | None,
        filters: Mapping[str, str],
        page_size: int,
        length: timedelta = LONGEST,
    ) -> AsyncIterator[Window]:
        """Newest first."""
        if until is None:
            # By PayPal's own clock too, in case ours is behind.
            until = max(self.clock(), await self.refreshed_at()) + CLOCK_SKEW
        until += timedelta(microseconds=-until.microsecond % 10**6)  # As a cursor can hold it.
        while until > since:
            window = await self._window(
                Period(max(since, until - length), until), filters, page_size
            )
            until, length = window.period.start, window.next_length
            yield window

    async def _window(self, period: Period, filters: Mapping[str, str], size: int) -> Window:
        """The end of the period. PayPal promises no order, so it is cut down to fit one page."""
        page, length = await self._page(period, filters, size), period.end - period.start
        match page:
            case _Refusal.NO_DATA:
                if start := await self._start_of_data(period):
                    return await self._window(Period(start, period.end), filters, size)
                return Window(period, [], LONGEST)
            case _Page() if page.total_pages <= 1 or length <= _SECOND:
                rows = page.transaction_details
                for number in range(2, page.total_pages + 1):
                    if not isinstance(
                        more := await self._page(period, filters, size, number), _Page
                    ):
                        raise ValueError("a page of the search was refused")
                    rows += more.transaction_details
                following = length * (4 if len(rows) < size / 4 else 1)
                return Window(period, rows, min(LONGEST, max(_SECOND, following)))
            case _Refusal.TOO_LARGE if length <= _SECOND:
                raise ValueError("too many transactions in one second")
        parts = page.total_pages if isinstance(page, _Page) else 4
        shorter = max(_SECOND, length / parts // _SECOND * _SECOND)
        return await self._window(Period(period.end - shorter, period.end), filters, size)

    async def _start_of_data(self, refused: Period) -> datetime | None:
        """`None` if it is all after what the search has reached, or all before the account."""
        low, high = refused.start, min(refused.end - _SECOND, await self.refreshed_at())
        if high <= low or not await self._at(high):
            return None
        while (middle := (low + (high - low) / 2).replace(microsecond=0)) > low:
            low, high = (low, middle) if await self._at(middle) else (middle, high)
        return high

    async def _at(self, moment: datetime) -> _Page | None:
        page = await self._page(Period(moment, moment + _SECOND), {}, 100)
        return page if isinstance(page, _Page) else None

    async def _page(
        self, period: Period, filters: Mapping[str, str], size: int, number: int = 1
    ) -> _Page | _Refusal:
        bounds = {"start_date": iso(period.start), "end_date": iso(period.end + _SECOND)}
        query = urlencode({**bounds, **filters, "page_size": size, "page": number})
        reply = await self.api.call("GET", PATH, query)
        codes = objects.Error.of(reply).codes if reply.status in (400, 404) else set()
        if "RESULTSET_TOO_LARGE" in codes:
            return _Refusal.TOO_LARGE
        if reply.status == 404 and "INVALID_REQUEST" in codes:
            return _Refusal.NO_DATA
        page = _Page.model_validate(document(reply))
        if len(page.transaction_details) >= size and "total_pages" not in page.model_fields_set:
            raise ValueError("a full page that does not say whether there are more")
        return page
