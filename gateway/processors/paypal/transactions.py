"""PayPal's transaction search. It runs hours behind, and answers for a month at a time."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from pydantic import AwareDatetime, BaseModel

from gateway.domain.payments import Payer
from gateway.domain.time import Clock, Period, iso
from gateway.processors.paypal import objects
from gateway.processors.paypal.amounts import Amount
from gateway.processors.paypal.api import PayPalApi, document

PATH = "/v1/reporting/transactions"
# PayPal allows 31 days, and both bounds are rounded outwards.
LONGEST = timedelta(days=30)
_SECOND = timedelta(seconds=1)
# Longer than the search is said to lag, with room for a clock that is off.
_RECENT = timedelta(days=2)
_MOST_ROWS = 10_000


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
    total_pages: int
    last_refreshed_datetime: AwareDatetime | None = None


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
        since = self.clock() - _RECENT / 2
        page = await self._page(Period(since, since + _SECOND), {}, 100)
        return page.last_refreshed_datetime or since - LONGEST

    async def find(self, transaction_id: str, made_at: datetime) -> Transaction | None:
        around = Period(made_at - timedelta(days=1), made_at + timedelta(days=1))
        filters = {"transaction_id": transaction_id, "fields": "transaction_info,payer_info"}
        rows = (await self._page(around, filters, 100)).transaction_details
        return Transaction.model_validate(rows[0]) if rows else None

    async def windows(
        self,
        since: datetime,
        until: datetime | None,
        filters: Mapping[str, str],
        page_size: int,
        length: timedelta = LONGEST,
    ) -> AsyncIterator[Window]:
        """Newest first. PayPal promises no order, so each is cut down until it fits one page."""
        end = until or max(self.clock(), since) + _RECENT / 2
        while end > since:
            period = Period(max(since, end - length), end)
            page = await self._page(period, filters, page_size)
            length, refreshed_at = period.end - period.start, page.last_refreshed_datetime
            if until is None and refreshed_at and refreshed_at >= end:  # Our clock is behind.
                until = end = refreshed_at + _SECOND
                continue
            if page.total_pages > 1 and length > _SECOND:
                length = max(_SECOND, length / page.total_pages // _SECOND * _SECOND)
                continue
            rows = page.transaction_details
            for number in range(2, page.total_pages + 1):
                rows += (await self._page(period, filters, page_size, number)).transaction_details
            length = min(LONGEST, max(_SECOND, length * (4 if len(rows) < page_size / 4 else 1)))
            until = end = period.start
            yield Window(period, rows, length)

    async def _page(
        self, period: Period, filters: Mapping[str, str], size: int, number: int = 1
    ) -> _Page:
        bounds = {"start_date": iso(period.start), "end_date": iso(period.end + _SECOND)}
        query = urlencode({**bounds, **filters, "page_size": size, "page": number})
        reply = await self.api.call("GET", PATH, query)
        codes = objects.Error.of(reply).codes if reply.status in (400, 404) else set()
        if "RESULTSET_TOO_LARGE" in codes and period.end - period.start > _SECOND:
            return _Page(total_pages=_MOST_ROWS // size)
        # So PayPal says that it has not got as far as the start.
        if reply.status == 404 and period.start > self.clock() - _RECENT:
            return _Page(total_pages=0)
        return _Page.model_validate(document(reply))
