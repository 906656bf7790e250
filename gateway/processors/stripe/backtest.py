"""Stripe, as a backtest reads it: one request for each hundred refunds or disputes."""

import re
from collections.abc import AsyncIterator, Callable, Collection
from datetime import UTC, datetime
from typing import Any, ClassVar
from urllib.parse import urlencode

import httpx
from pydantic import BaseModel, field_validator

from gateway.config.processors import ProcessorSettings
from gateway.domain.errors import Unavailable
from gateway.domain.payments import Dispute, Payment
from gateway.domain.requests import TAG
from gateway.processors.backtest import Disputes, Forbidden, PastRefund
from gateway.processors.base import Unreadable, each_readable, parsing
from gateway.processors.stripe import objects, reversals
from gateway.processors.stripe.api import Reader, StripeApi
from gateway.processors.stripe.objects import from_stripe
from gateway.support.http import NoAnswer

_KEY = re.compile(r"(?<![A-Za-z0-9])[sr]k_(?:live|test|org)_")
_PAGE_SIZE = 100


class _Charge(objects.ListedCharge):
    @field_validator("customer", mode="before")
    @classmethod
    def _maybe_only_an_id(cls, customer: object) -> object:
        return {"id": customer} if isinstance(customer, str) else customer


class _Refund(objects.Refund):
    charge: _Charge | None = None


class _Dispute(BaseModel):
    id: str
    charge: str
    created: int
    status: str


def _as_refund(listed: dict[str, Any]) -> _Refund:
    with parsing(listed, objects.payer_in):
        refund = _Refund.model_validate(listed)
        refund.to_domain()
        return refund


def _as_dispute(listed: dict[str, Any]) -> _Dispute:
    with parsing(listed, objects.payer_in):
        return _Dispute.model_validate(listed)


class StripeBacktestSource:
    name: ClassVar[str] = "Stripe"
    key_advice: ClassVar[str] = (
        "In Stripe's Dashboard, create a restricted key that can read charges and refunds, "
        "customers, disputes and balance transactions."
    )

    def __init__(
        self, name: str, settings: ProcessorSettings, key: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        self._id = name
        self._api = StripeApi(settings, key, transport)
        self.key_is_overpowered = self._api.is_live and key.startswith("sk_")
        self.customers_readable = True
        self.unreadable: list[Unreadable] = []

    @staticmethod
    def holds_key(text: str) -> bool:
        return _KEY.search(text) is not None

    async def refund_pages(
        self, since: datetime, until: datetime, limit: int, show_progress: Callable[[str], None]
    ) -> AsyncIterator[list[PastRefund]]:
        filters = {"created[gte]": _seconds(since), "created[lte]": _seconds(until)}
        after = None
        while True:
            page = await self._refunds(filters, after)
            refunds, odd = each_readable(_as_refund, page.data)
            self.unreadable += odd
            try:
                listed = ((refund, refund.charge) for refund in refunds)
                sorted_out = await reversals.among(Reader(self._id, self._api, None), listed)
                past = [self._past(refund, sorted_out) for refund in refunds]
            except (NoAnswer, ValueError) as error:
                raise Unavailable(f"A refund from Stripe could not be read: {error}") from error
            yield past
            limit -= len(past)
            if not page.has_more or limit <= 0:
                return
            after = page.next_cursor

    async def disputes(self, payments: Collection[Payment]) -> Disputes:
        disputed = {payment.id: payment.created_at for payment in payments if payment.disputed}
        if not disputed:
            return Disputes({})
        filters = {"created[gte]": _seconds(min(disputed.values()))}
        opened_at: dict[str, datetime] = {}
        standing: dict[str, list[Dispute | None]] = {}
        after = None
        while True:
            try:
                page = await self._list("/v1/disputes", filters, after)
            except Forbidden:
                return Disputes({}, disputed.keys())
            # Newest first, so that a charge is left with its earliest.
            for one in each_readable(_as_dispute, page.data)[0]:
                opened_at[one.charge] = datetime.fromtimestamp(one.created, UTC)
                standing.setdefault(one.charge, []).append(objects.DISPUTES.get(one.status))
            if not page.has_more:
                return Disputes(opened_at, disputed.keys() - opened_at.keys(), standing)
            after = page.next_cursor

    async def _refunds(self, filters: dict[str, str], after: str | None) -> objects.Page:
        if self.customers_readable:
            try:
                expanded = filters | {"expand[]": "data.charge.customer"}
                return await self._list("/v1/refunds", expanded, after)
            except Forbidden:
                self.customers_readable = False
        expanded = filters | {"expand[]": "data.charge"}
        return await self._list("/v1/refunds", expanded, after)

    async def _list(self, path: str, filters: dict[str, str], after: str | None) -> objects.Page:
        cursor = {"starting_after": after} if after else {}
        params = urlencode({"limit": _PAGE_SIZE, **filters, **cursor})
        try:
            reply = await self._api.call("GET", path, params, account=None)
        except NoAnswer as error:
            raise Unavailable(f"Stripe could not be read ({error}).") from error
        if reply.status == 401:
            raise Unavailable(
                "Stripe rejected the key (HTTP 401). Check that it was copied whole, and has not "
                "expired or been deleted."
            )
        if reply.status == 403:
            raise Forbidden(
                f"Stripe does not let this key read {path} (HTTP 403).\n{self.key_advice}"
            )
        if reply.status != 200:
            raise Unavailable(f"Stripe answered GET {path} with HTTP {reply.status}.")
        try:
            page = objects.Page.model_validate_json(reply.body)
        except ValueError:
            raise Unavailable(f"The answer to GET {path} is not a list from Stripe.") from None
        if page.has_more and (not page.data or page.next_cursor == after):
            raise Unavailable(f"The answers to GET {path} promise more, and never get further.")
        return page

    def _past(self, refund: _Refund, sorted_out: reversals.Reversals) -> PastRefund:
        payment, refunded_today = None, 0
        if charge := refund.charge:
            refunded_today = from_stripe(charge.amount_refunded, charge.currency).minor
            charge.amount_refunded = 0
            payment = charge.to_domain(self._id, None)
        return PastRefund(
            refund=refund.to_domain(),
            payment=payment,
            refunded_today=refunded_today,
            reason=refund.reason,
            metadata={key: value for key, value in (refund.metadata or {}).items() if key != TAG},
            is_reversal=refund.id in sorted_out.ids,
            may_be_reversal=any(odd.object_id == refund.id for odd in sorted_out.in_doubt),
        )


def _seconds(moment: datetime) -> str:
    return str(int(moment.timestamp()))
