"""Adyen, as the pipeline sees it. Every read is of what its webhooks and reports have said."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from itertools import islice
from typing import BinaryIO

import httpx

from gateway.domain.errors import InvalidRequest, NotFound, Unavailable
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, ProcessorCall
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.time import Clock, Period, system_clock, to_millis
from gateway.processors.adyen import amounts, probes, refunds
from gateway.processors.adyen.api import AdyenApi
from gateway.processors.adyen.events import OF_A_REFUND, PSP_REFERENCE, Event, Step
from gateway.processors.adyen.lifecycle import Lifecycle
from gateway.processors.adyen.report import Report
from gateway.processors.adyen.settings import AdyenSettings
from gateway.processors.adyen.store import AdyenStore
from gateway.processors.adyen.webhooks import Webhooks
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
    Unreadable,
    parsing,
)
from gateway.processors.event_store import EventStore, ReportSummary

_PAGE_SIZE = 100
# A running gateway waits for each of an import's transactions.
_ROWS_PER_TRANSACTION = 100
_NOT_ALL_KNOWN = (
    "At Adyen, only payments that a webhook or a report has told of can be found. "
    "For any other, ask a person."
)
_SHOPPER_UNSIGNED = (
    "Adyen does not sign a webhook's shopper or date. With no webhook_password they can be forged, "
    "so a scoped key reaches a payment only once a report has named its shopper. Give the webhook "
    "basic authentication, and set its password here."
)


class AdyenProcessor:
    kind = "adyen"
    # Adyen keeps a key for at least seven days.
    capabilities = Capabilities(
        reads_refunds=True, may_omit_tag=True, key_lifetime=timedelta(days=6, hours=23)
    )
    store: AdyenStore

    def __init__(
        self,
        name: str,
        settings: AdyenSettings,
        api_key: str,
        transport: httpx.AsyncBaseTransport,
        clock: Clock = system_clock,
    ) -> None:
        self.id = name
        self.api = AdyenApi(settings, api_key, transport)
        self.is_live = self.api.is_live
        self.timeout = settings.timeout
        self.merchant_account = settings.merchant_account
        self._settings = settings
        password = settings.webhook_password
        self._webhooks = Webhooks(
            settings.merchant_account, password.reveal() if password else None
        )

    def use_event_store(self, store: EventStore) -> None:
        account = f"{'live' if self.is_live else 'test'}:{self.merchant_account}"
        self.store = AdyenStore(store, account, self._settings.capture == "automatic")

    def recognises(self, payment_id: str) -> bool:
        return PSP_REFERENCE.fullmatch(payment_id) is not None

    async def read_payment(self, request: RefundRequest, leg: Leg) -> Payment:
        ref = leg.payment_refs[0]
        if not (lifecycle := await self.store.lifecycle(ref.id)).is_known:
            raise NotFound(
                f"The gateway has not heard of the payment '{ref.id[:80]}', and Adyen cannot be "
                "asked. Check the PSP reference. A new payment is known once its webhook has come, "
                "and an older one once the merchant has imported a report that has it.",
                param=ref.param,
            )
        return self._payment(ref.id, lifecycle)

    async def find_payments(self, search: PaymentSearch, account: str | None) -> SearchResult:
        if search.by == "invoice":
            message = "Adyen payments cannot be found by invoice. Give the order's reference."
            raise InvalidRequest(message, code="not_supported")
        found, gaps = [], [_NOT_ALL_KNOWN]
        for payment_id in await self.store.search(search):
            try:
                payment = self._payment(payment_id, await self.store.lifecycle(payment_id))
            except Unreadable as odd:
                gaps.append(str(odd))
                continue
            # A report may have corrected the payer that a webhook named.
            if search.by == "order" or self.store.key_for(search) in _keys_of(payment):
                found.append(payment)
        return SearchResult(found, gaps)

    def money(self, amount: int, currency: str) -> Money:
        try:
            return amounts.from_adyen(amount, currency)
        except ValueError as error:
            raise InvalidRequest(f"Invalid amount: {error}.", param="amount") from None

    def check_payable(self, amount: Money) -> None:
        amounts.to_adyen(amount)

    def prepare(
        self, request: RefundRequest, payment: Payment, amount: Money, tag: str
    ) -> ProcessorCall:
        return refunds.prepare(self.api, request, payment, amount, tag)

    async def send(self, movement: Movement) -> SendResult:
        result = await refunds.send(self.api, movement)
        if isinstance(result, Accepted):
            # No report has it until it is booked, so only this could bring it through a restore.
            with suppress(Unavailable):
                await self._note(Step.REFUND_RECEIVED, movement, result.refund.id)
        return result

    async def take_as_rejected(self, movement: Movement) -> None:
        assert movement.processor_refund_id is not None
        await self._note(Step.REFUND_REJECTED, movement, movement.processor_refund_id)

    async def _note(self, step: Step, movement: Movement, reference: str) -> None:
        about = {"payment": movement.payment_id, "reference": reference, "tag": movement.id}
        when = {"step": step, "at": movement.sent_at or movement.created_at}
        await self.store.add(
            [Event.model_validate(about | when | amounts.to_adyen(movement.amount))]
        )

    async def find_refund(self, movement: Movement) -> Accepted | None:
        """If no webhook has told of it, sending it again under its key finds it."""
        for seen in (await self.refunds_of(movement.payment_id)).refunds:
            # Staff can type anything as a reference, so the amount has to agree too.
            if (seen.refund.movement_id, seen.refund.amount) == (movement.id, movement.amount):
                return Accepted(seen.refund, seen.reply)
        return None

    async def read_refund(self, refund_id: str, account: str | None) -> RemoteRefund | None:
        if (payment_id := await self.store.payment_of(refund_id)) is None:
            return None
        on_payment = (await self.refunds_of(payment_id)).refunds
        return next((seen for seen in on_payment if seen.refund.id == refund_id), None)

    async def list_refunds(
        self, account: str | None, since: datetime, until: datetime | None, cursor: str | None
    ) -> RefundPage:
        if account:
            raise NotFound("Adyen has no connected accounts.")
        listed = await self.store.refunds(since, until, cursor, _PAGE_SIZE)
        known: dict[str, RemoteRefund] = {}
        reversals: list[str] = []
        unreadable = []
        for payment_id in dict.fromkeys(one.payment for one in listed):
            try:
                on_payment = await self.refunds_of(payment_id)
            except Unreadable as odd:
                unreadable.append(odd)
                continue
            known |= {seen.refund.id: seen for seen in on_payment.refunds}
            reversals += on_payment.reversals
        # Each is listed where it was first told of.
        found = [
            seen
            for one in listed
            if (seen := known.get(one.reference))
            and to_millis(seen.refund.created_at) == to_millis(one.at)
        ]
        following = listed[-1].place if len(listed) == _PAGE_SIZE else None
        return RefundPage(found, following, unreadable, reversals)

    async def unlisted(self, period: Period) -> list[Period]:
        """A webhook that never came leaves no trace, so only a report vouches for a period."""
        return await self.store.unreported(period)

    def check_report(self, file: BinaryIO, zone: tzinfo | None) -> ReportSummary:
        report = self._report(file, zone)
        for _ in report.events():
            pass
        return report.summary()

    async def store_report(
        self, file: BinaryIO, zone: tzinfo | None, watched: Container[str]
    ) -> tuple[int, set[str]]:
        events, new, payments = self._report(file, zone).events(), 0, set[str]()
        while batch := list(islice(events, _ROWS_PER_TRANSACTION)):
            new += await self.store.add(batch)
            # A cancellation can show that a reversal was no refund.
            payments.update(e.payment for e in batch if e.step in {*OF_A_REFUND, Step.CANCELLED})
            payments.update(event.payment for event in batch if event.payment in watched)
        return new, payments

    def _report(self, file: BinaryIO, zone: tzinfo | None) -> Report:
        return Report(file, self._settings.merchant_account, self.store.entries.payer_key, zone)

    async def add_reported(self, period: Period) -> None:
        await self.store.add_reported(period)

    async def has_heard(self) -> bool:
        return await self.store.has_payments()

    async def has_heard_of_payers(self) -> bool:
        return await self.store.has_payers()

    def cautions(self) -> list[str]:
        return [] if self._settings.webhook_password else [_SHOPPER_UNSIGNED]

    async def cancel(self, movement: Movement) -> None:
        raise InvalidRequest("Cancelling a refund is not supported on Adyen.", code="not_supported")

    async def read_webhook(
        self, headers: Mapping[str, str], body: bytes, secret: str, url: str, now: datetime
    ) -> list[RefundEvent]:
        events: list[Event | None] = []
        refund_ids: list[tuple[str, str]] = []
        for event in self._webhooks.read(headers, body, secret, now, self.store.entries.payer_key):
            if event.step is Step.AUTHORISED:
                lifecycle = await self.store.lifecycle(event.payment)
                events.append(lifecycle.as_new_version(event))
                # Any that were told of first can now join their payer's history.
                refund_ids += ((event.step, one) for one in lifecycle.refund_references)
                continue
            events.append(event)
            if event.step in OF_A_REFUND:
                refund_ids.append((event.id, event.reference))
        await self.store.add(list(filter(None, events)))
        return [RefundEvent(event_id=why, account=None, refund_id=one) for why, one in refund_ids]

    async def probe(self, accounts: Sequence[str] = ()) -> list[Probe]:
        return await probes.probe(self.api)

    async def refunds_of(self, payment_id: str) -> RefundPage:
        if (lifecycle := await self.store.lifecycle(payment_id)).is_empty:
            return RefundPage([], None)
        payment, merchant = self._payment(payment_id, lifecycle), self.merchant_account
        seen = [
            RemoteRefund(
                refund=refund,
                reply=refunds.as_answered(merchant, payment_id, refund),
                payment_id=None if refund.id == payment_id else payment_id,
                payment=None if refund.id == payment_id else replace(payment, refunds=()),
            )
            for refund in payment.refunds
        ]
        return RefundPage(seen, None, reversals=payment.reversals)

    def _payment(self, payment_id: str, lifecycle: Lifecycle) -> Payment:
        with parsing({"id": payment_id}, lambda _: lifecycle.payer()):
            return lifecycle.payment(self.id)


def _keys_of(payment: Payment) -> tuple[str | None, ...]:
    hashed = payment.payer.hashed
    return (hashed.customer, hashed.email) if hashed else ()
