"""Square, as the pipeline sees it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime

import httpx

from gateway.config.processors import ProcessorSettings
from gateway.domain.errors import InvalidRequest, NotFound
from gateway.domain.money import Money
from gateway.domain.orders import Order
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, ProcessorCall
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.time import Clock, system_clock
from gateway.processors.base import (
    Accepted,
    Capabilities,
    PaymentSearch,
    Probe,
    RefundEvent,
    RefundPage,
    RemoteRefund,
    SearchResult,
    SendResult,
    failing_closed,
    reading_order,
)
from gateway.processors.square import orders, payments, probes, refunds, webhooks
from gateway.processors.square.api import SquareApi
from gateway.processors.square.owners import SquareOwners
from gateway.processors.square.search import find

# Square promises no shape. This is what its payments' ids look like.
_USUAL_ID = re.compile(r"[A-Za-z0-9]{20,64}")
# Nothing that could lead to another path.
_POSSIBLE_ID = re.compile(r"[A-Za-z0-9_-]{1,255}")


class SquareProcessor:
    kind = "square"
    # No `key_lifetime`: Square does not say how long it remembers a key, so nothing is resent.
    # Square publishes no limit on reads.
    capabilities = Capabilities(reads_refunds=True, sweeps_at_once=3)

    def __init__(
        self,
        name: str,
        settings: ProcessorSettings,
        api_key: str,
        transport: httpx.AsyncBaseTransport,
        clock: Clock = system_clock,
    ) -> None:
        self.id = name
        self.api = SquareApi(settings, api_key, transport)
        self.owners = SquareOwners(name, self.api)
        self.is_live = self.api.is_live
        self.timeout = settings.timeout

    def recognises(self, payment_id: str) -> bool:
        return _USUAL_ID.fullmatch(payment_id) is not None

    async def read_payment(self, request: RefundRequest, leg: Leg) -> Payment:
        ref = leg.payment_refs[0]
        with self._reading("The payment"):
            found = (
                await payments.read(self.api, ref.id) if _POSSIBLE_ID.fullmatch(ref.id) else None
            )
            if found is None:
                raise NotFound(f"No such payment: '{ref.id[:80]}'.", param=ref.param)
            if leg.expected_version not in (None, found.version_token):
                message = "The payment has changed since the caller read its version token."
                raise InvalidRequest(
                    message, param="payment_version_token", code="version_mismatch"
                )
            return await payments.complete(self.api, self.id, found)

    async def find_payments(self, search: PaymentSearch, account: str | None) -> SearchResult:
        with self._reading("Payments"):
            found, gaps = await find(self.api, search)
            return SearchResult(await payments.complete_all(self.api, self.id, found), gaps)

    def money(self, amount: int, currency: str) -> Money:
        return Money(amount, currency)

    def check_payable(self, amount: Money) -> None:
        """Square's amounts are ISO 4217 minor units, so every one can be paid."""

    def prepare(
        self, request: RefundRequest, payment: Payment, amount: Money, tag: str
    ) -> ProcessorCall:
        return refunds.prepare(request, payment, amount, tag)

    async def send(self, movement: Movement) -> SendResult:
        return await refunds.send(self.api, movement)

    async def find_refund(self, movement: Movement) -> Accepted | None:
        with self._reading("The refund"):
            return await refunds.find(self.api, movement)

    async def read_refund(self, refund_id: str, account: str | None) -> RemoteRefund | None:
        with self._reading("The refund"):
            found = await self.api.retrieve("refund", refund_id)
            return refunds.as_remote(found) if found else None

    async def list_refunds(
        self, account: str | None, since: datetime, until: datetime | None, cursor: str | None
    ) -> RefundPage:
        if account:
            raise NotFound("Square has no connected accounts.")
        with self._reading("Earlier refunds"):
            return await refunds.page(self.api, since, until, cursor)

    async def read_order(self, payment: Payment) -> Order | None:
        with reading_order("Square"):
            return await orders.read(self.api, payment)

    def read_order_early(self, leg: Leg) -> None:
        """Only the payment names its order."""

    async def cancel(self, movement: Movement) -> None:
        raise InvalidRequest(
            "Cancelling a refund is not supported on Square.", code="not_supported"
        )

    async def read_webhook(
        self, headers: Mapping[str, str], body: bytes, secret: str, url: str, now: datetime
    ) -> list[RefundEvent]:
        return webhooks.read(headers, body, secret, url)

    async def probe(self, accounts: Sequence[str] = ()) -> list[Probe]:
        return await probes.probe(self.api)

    async def probe_orders(self, accounts: Sequence[str] = ()) -> list[Probe]:
        return await probes.probe_orders(self.api)

    def _reading(self, what: str) -> AbstractContextManager[None]:
        return failing_closed(self.id, "Square", what)
