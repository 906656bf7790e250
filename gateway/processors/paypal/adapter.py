"""PayPal, as the pipeline sees it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta

import httpx

from gateway.domain.errors import InvalidRequest, NotFound, Unavailable
from gateway.domain.money import Money
from gateway.domain.orders import Order
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, ProcessorCall
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.time import CLOCK_SKEW, Clock, Period, system_clock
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
from gateway.processors.paypal import amounts, objects, orders, probes, refunds, webhooks
from gateway.processors.paypal.api import PayPalApi
from gateway.processors.paypal.owners import PayPalOwners
from gateway.processors.paypal.payments import Payments, refunds_of
from gateway.processors.paypal.search import find
from gateway.processors.paypal.settings import PayPalSettings
from gateway.processors.paypal.transactions import LAG, Transactions

# Anyone can post a webhook, and each costs a call. They must not crowd out refunds.
_MOST_VERIFYING = 8


class PayPalProcessor:
    kind = "paypal"
    capabilities = Capabilities(
        reads_refunds=True,
        may_omit_tag=True,
        list_lag=LAG + CLOCK_SKEW,
        key_lifetime=timedelta(days=44),
    )

    def __init__(
        self,
        name: str,
        settings: PayPalSettings,
        api_key: str,
        transport: httpx.AsyncBaseTransport,
        clock: Clock = system_clock,
    ) -> None:
        self.id = name
        self.api = PayPalApi(settings, api_key, transport)
        self.is_live = self.api.is_live
        self.timeout = settings.timeout
        self._transactions = Transactions(self.api, clock)
        self._payments = Payments(name, self.api, self._transactions)
        self.owners = PayPalOwners(self._payments)
        self._verifying = asyncio.Semaphore(_MOST_VERIFYING)

    def recognises(self, payment_id: str) -> bool:
        return objects.USUAL_ID.fullmatch(payment_id) is not None

    async def read_payment(self, request: RefundRequest, leg: Leg) -> Payment:
        ref = leg.payment_refs[0]
        with self._reading("The payment"):
            if (capture := await self._payments.capture(ref.id)) is None:
                hint = "If it is an order's id, find the payment by that order."
                raise NotFound(f"No such capture: '{ref.id[:80]}'. {hint}", param=ref.param)
            return await self._payments.complete(capture)

    async def find_payments(self, search: PaymentSearch, account: str | None) -> SearchResult:
        with self._reading("Payments"):
            return await find(self._payments, search)

    def money(self, amount: int, currency: str) -> Money:
        """PayPal has no minor units of its own, so these are ISO 4217's."""
        amounts.check_payable(money := Money(amount, currency))
        return money

    def check_payable(self, amount: Money) -> None:
        amounts.check_payable(amount)

    def prepare(
        self, request: RefundRequest, payment: Payment, amount: Money, tag: str
    ) -> ProcessorCall:
        return refunds.prepare(request, payment, amount, tag)

    async def send(self, movement: Movement) -> SendResult:
        return await refunds.send(self.api, movement)

    async def find_refund(self, movement: Movement) -> Accepted | None:
        """On its order. If it is not there, sending it again under its request id finds it."""
        with self._reading("The refund"):
            capture = await self._payments.capture(movement.payment_id)
            if not (capture and (order := await self._payments.order_of(capture))):
                return None
            for seen in refunds_of(capture, order):
                # Staff can type anything as an invoice's number, so the amount has to agree too.
                if (seen.refund.movement_id, seen.refund.amount) == (movement.id, movement.amount):
                    return Accepted(seen.refund, seen.reply)
        return None

    async def read_refund(self, refund_id: str, account: str | None) -> RemoteRefund | None:
        with self._reading("The refund"):
            found = await self.api.retrieve(objects.REFUNDS, refund_id)
            return refunds.as_remote(found) if found else None

    async def complete_refund(self, remote: RemoteRefund) -> RemoteRefund:
        with self._reading("The refund"):
            return await self._payments.complete_refund(remote)

    async def list_refunds(
        self, account: str | None, since: datetime, until: datetime | None, cursor: str | None
    ) -> RefundPage:
        if account:
            raise NotFound("PayPal has no connected accounts.")
        with self._reading("Earlier refunds"):
            return await refunds.page(self._transactions, since, until, cursor)

    async def unlisted(self, period: Period) -> list[Period]:
        with self._reading("How far its search has got"):
            start = max(period.start, await self._transactions.refreshed_at())
        return [Period(start, period.end)] if start < period.end else []

    async def read_order(self, payment: Payment) -> Order | None:
        with reading_order("PayPal"):
            return await orders.read(self.api, payment)

    def read_order_early(self, leg: Leg) -> None:
        """Only the capture names its order."""

    async def cancel(self, movement: Movement) -> None:
        raise InvalidRequest(
            "Cancelling a refund is not supported on PayPal.", code="not_supported"
        )

    async def read_webhook(
        self, headers: Mapping[str, str], body: bytes, secret: str, url: str, now: datetime
    ) -> list[RefundEvent]:
        if self._verifying.locked():
            raise Unavailable("Too many webhooks are being verified.")
        async with self._verifying:
            with self._reading("Whether the webhook is genuine"):
                return await webhooks.read(self.api, headers, body, secret)

    async def probe(self, accounts: Sequence[str] = ()) -> list[Probe]:
        return await probes.probe(self.api, self._transactions.clock)

    async def probe_orders(self, accounts: Sequence[str] = ()) -> list[Probe]:
        """Every refund reads its order, so `probe` has tried that."""
        return []

    def _reading(self, what: str) -> AbstractContextManager[None]:
        return failing_closed(self.id, "PayPal", what)
