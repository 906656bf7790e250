"""Stripe, as the pipeline sees it."""

import asyncio
import json
from collections.abc import Awaitable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Protocol
from urllib.parse import quote

import httpx

from gateway.config.processors import ProcessorSettings
from gateway.domain.actions import ActionKind
from gateway.domain.errors import InvalidRequest, Unavailable
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.orders import Order
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.time import Clock, system_clock
from gateway.processors.base import (
    Accepted,
    Capabilities,
    NotSent,
    PaymentSearch,
    Probe,
    RefundEvent,
    RefundPage,
    Refused,
    RemoteRefund,
    SearchResult,
    SendResult,
    Unknown,
    failing_closed,
    reading_order,
)
from gateway.processors.stripe import (
    api,
    balance_credits,
    credit,
    credit_notes,
    objects,
    orders,
    probes,
    refunds,
    subscriptions,
    webhooks,
)
from gateway.processors.stripe.actions import calls, receipts
from gateway.processors.stripe.api import API_VERSION, Reader, StripeApi, error_of, success
from gateway.processors.stripe.lookups import StripeLookups
from gateway.processors.stripe.owners import StripeOwners
from gateway.processors.stripe.search import find
from gateway.support.http import NoAnswer


class _Instrument(Protocol):
    """What differs between a refund, a credit note and a balance credit. Each is a module."""

    async def read(self, reader: Reader, request: RefundRequest, leg: Leg) -> Payment: ...

    def prepare(
        self, request: RefundRequest, payment: Payment, amount: Money, tag: str
    ) -> ProcessorCall: ...

    def where_listed(self, movement: Movement) -> tuple[str, dict[str, str]]:
        """The list, and its filter, that has whatever the movement made."""

    async def outcome(self, reader: Reader, made: dict[str, Any]) -> ProcessorRefund: ...


_INSTRUMENTS: dict[Kind, _Instrument] = {
    Kind.REFUND: refunds,
    Kind.CREDIT_NOTE: credit_notes,
    Kind.BALANCE_CREDIT: balance_credits,
}
_LISTS = {
    Kind.CREDIT_NOTE: credit.list_notes,
    Kind.BALANCE_CREDIT: credit.list_balance_credits,
    Kind.ACTION: receipts.list_actions,
}
_SPARE_SECONDS = 3


def _carried_out(movement: Movement, target: ProcessorReply) -> Accepted:
    at = movement.sent_at or movement.created_at
    return Accepted(receipts.carried_out(movement.id, movement.amount, at), target)


class StripeProcessor:
    kind = "stripe"
    capabilities = Capabilities(
        kinds=frozenset({*_INSTRUMENTS, Kind.ACTION}),
        reads_refunds=True,
        # At most 20 reads a second, of the 25 that one endpoint allows.
        sweeps_at_once=6,
        cancels=True,
        has_connected_accounts=True,
        # Stripe may prune a key after 24 hours, and would then pay again.
        key_lifetime=timedelta(hours=23),
    )

    def __init__(
        self,
        name: str,
        settings: ProcessorSettings,
        api_key: str,
        transport: httpx.AsyncBaseTransport,
        clock: Clock = system_clock,
    ) -> None:
        self.id = name
        self.api = StripeApi(settings, api_key, transport)
        self.owners = StripeOwners(name, self.api)
        self.billing = StripeLookups(name, self.api)
        self.is_live = self.api.is_live
        self.timeout = settings.timeout

    def recognises(self, payment_id: str) -> bool:
        return payment_id.startswith(("ch_", "py_", "pi_", "in_", "pm_", "re_"))

    async def read_payment(self, request: RefundRequest, leg: Leg) -> Payment:
        if action := request.action:
            with self._reading(leg.account, f"The {action.acts_on.replace('_', ' ')}") as reader:
                return await calls.read(reader, request, leg)
        # The gateway's own store credit is given against a payment, as a refund is.
        instrument = _INSTRUMENTS.get(request.kind, refunds)
        with self._reading(leg.account, "The payment") as reader:
            return await instrument.read(reader, request, leg)

    async def with_subscription(self, leg: Leg, reading: Awaitable[Payment]) -> Payment:
        reader = Reader(self.id, self.api, leg.account)
        return await subscriptions.read_beside(reader, leg.payment_refs[0].id, reading)

    async def find_payments(self, search: PaymentSearch, account: str | None) -> SearchResult:
        with self._reading(account, "Payments") as reader:
            return await find(reader, search)

    def check_payable(self, amount: Money) -> None:
        try:
            self.money(objects.to_stripe(amount), amount.currency)
        except ValueError:
            message = f"Invalid amount: Stripe pays only whole {amount.currency}."
            raise InvalidRequest(message, param="amount") from None

    def money(self, amount: int, currency: str) -> Money:
        step = objects.step(currency)
        if amount % step:
            message = f"Invalid amount: in {currency} it must be a multiple of {step}."
            raise InvalidRequest(message, param="amount")
        return objects.from_stripe(amount, currency)

    def prepare(
        self, request: RefundRequest, payment: Payment, amount: Money, tag: str
    ) -> ProcessorCall:
        if request.kind is Kind.ACTION:
            call = ProcessorCall(path="", body="", account=payment.account, api_version=API_VERSION)
        else:
            call = _INSTRUMENTS[request.kind].prepare(request, payment, amount, tag)
        return replace(call, action=calls.prepare(payment, amount, tag)) if request.action else call

    async def send(self, movement: Movement) -> SendResult:
        if movement.action is None:
            return await self._pay(movement)
        try:
            # Its lease has room for one call's time, and it may make three.
            async with asyncio.timeout(self.timeout.total_seconds() + _SPARE_SECONDS):
                return await self._act(movement)
        except TimeoutError:
            return Unknown("Stripe did not answer in time.")

    async def _act(self, movement: Movement) -> SendResult:
        answer = await calls.carry_out(Reader(self.id, self.api, movement.account), movement)
        if not isinstance(answer, ProcessorReply):
            return answer
        if movement.kind is Kind.ACTION:
            return _carried_out(movement, answer)
        match await self._pay(movement):
            case Refused() as refusal:
                return replace(refusal, is_half_done=True)
            case NotSent(reason):
                # The refund is owed now, so it must stay reserved and be sent again.
                return Unknown(reason)
            case result:
                return result

    async def _pay(self, movement: Movement) -> SendResult:
        answer = await api.post(self.api, movement)
        if not isinstance(answer, ProcessorReply):
            return answer
        reader = Reader(self.id, self.api, movement.account)
        try:
            made = await _INSTRUMENTS[movement.kind].outcome(reader, json.loads(answer.body))
        except ValueError:
            return api.unreadable(answer)
        return Accepted(made, answer)

    async def find_refund(self, movement: Movement) -> Accepted | None:
        if movement.kind is Kind.ACTION:
            with self._reading(movement.account, "What the action was on") as reader:
                target = await calls.find(reader, movement)
            return _carried_out(movement, target) if target else None
        instrument = _INSTRUMENTS[movement.kind]
        with self._reading(movement.account, "The payment") as reader:
            async for listed in reader.each(*instrument.where_listed(movement)):
                if objects.tag_of(listed) == movement.id:
                    reply = ProcessorReply(status=200, body=json.dumps(listed))
                    return Accepted(await instrument.outcome(reader, listed), reply)
        return None

    async def read_refund(self, refund_id: str, account: str | None) -> RemoteRefund | None:
        with self._reading(account, "The refund") as reader:
            return await refunds.read_refund(reader, refund_id)

    async def list_refunds(
        self, account: str | None, since: datetime, until: datetime | None, cursor: str | None
    ) -> RefundPage:
        with self._reading(account, "Earlier refunds") as reader:
            return await refunds.list_refunds(reader, since, until, cursor)

    async def list_given_to(self, payment: Payment, since: datetime) -> list[RefundPage] | None:
        if (customer_id := payment.payer.customer_id) is None:
            return None  # Stripe cannot list a guest's charges.
        with self._reading(payment.account, "The customer's earlier refunds") as reader:
            # In this order, so that no note's refund is listed without its note.
            refunded = await refunds.list_of_customer(reader, customer_id, since)
            notes = await credit.list_notes(reader, since, None, None, customer=customer_id)
        return [notes, refunded] if refunded and not notes.cursor else None

    async def with_credit_notes(self, payment: Payment) -> Payment:
        with self._reading(payment.account, "The payment's credit notes") as reader:
            return await credit.with_credit_notes(reader, payment)

    async def list_credit(
        self,
        kind: Kind,
        account: str | None,
        since: datetime,
        until: datetime | None,
        cursor: str | None,
    ) -> RefundPage:
        with self._reading(account, f"Earlier {kind.noun}s") as reader:
            return await _LISTS[kind](reader, since, until, cursor)

    async def list_credit_of(self, customer: Payment, since: datetime) -> RefundPage:
        assert customer.payer.customer_id is not None
        with self._reading(customer.account, "The customer's balance") as reader:
            return await credit.balance_credits_of(reader, customer.payer.customer_id, since)

    async def complete_credit(
        self, remote: RemoteRefund, account: str | None
    ) -> RemoteRefund | None:
        assert remote.credit is not None
        with self._reading(account, f"The {remote.credit.kind.noun}") as reader:
            if remote.credit.kind is Kind.ACTION:
                return await receipts.complete(reader, remote)
            if remote.credit.kind is Kind.CREDIT_NOTE:
                return await credit.complete_note(reader, remote)
            return await credit.complete_balance_credit(reader, remote)

    async def read_order(self, payment: Payment) -> Order | None:
        # A charge that is older than intents leads to neither a session nor an invoice.
        known_as = next(filter(orders.leads_to_order, (payment.id, payment.alias or "")), None)
        return await self._read_order(known_as, payment.account) if known_as else None

    def read_order_early(self, leg: Leg) -> Awaitable[Order | None] | None:
        named = leg.payment_refs[0].id
        return self._read_order(named, leg.account) if orders.leads_to_order(named) else None

    async def _read_order(self, stripe_id: str, account: str | None) -> Order | None:
        with reading_order("Stripe"):
            return await orders.read(Reader(self.id, self.api, account), stripe_id)

    async def cancel(self, movement: Movement) -> None:
        path = f"/v1/refunds/{quote(movement.processor_refund_id or '', safe='')}/cancel"
        try:
            reply = await self.api.call("POST", path, "", account=movement.account)
            if reply.status == 400:
                raise InvalidRequest(error_of(reply).message or "Stripe gave no reason.")
            success(reply)
        except (NoAnswer, ValueError) as error:
            raise Unavailable("Stripe did not confirm the cancellation.") from error

    async def read_webhook(
        self, headers: Mapping[str, str], body: bytes, secret: str, url: str, now: datetime
    ) -> list[RefundEvent]:
        return webhooks.read(headers, body, secret, now)

    async def probe(self, accounts: Sequence[str] = ()) -> list[Probe]:
        return await probes.probe(self.api, accounts)

    async def probe_orders(self, accounts: Sequence[str] = ()) -> list[Probe]:
        return await probes.probe_orders(self.api, accounts)

    async def probe_actions(
        self, granted: Mapping[str | None, Collection[ActionKind]]
    ) -> list[Probe]:
        return await probes.probe_actions(self.api, granted)

    @contextmanager
    def _reading(self, account: str | None, what: str) -> Iterator[Reader]:
        with failing_closed(self.id, "Stripe", what):
            yield Reader(self.id, self.api, account)
