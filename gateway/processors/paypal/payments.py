"""Reads a capture in full. Its payer and refunds are on its order, and its disputes elsewhere."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC

from gateway.domain.kinds import Kind
from gateway.domain.money import Money, total
from gateway.domain.payments import Dispute, Payer, Payment, PaymentStatus, ProcessorRefund
from gateway.domain.states import PAID
from gateway.processors.base import RemoteRefund, Unreadable, parsing
from gateway.processors.paypal import objects, refunds
from gateway.processors.paypal.api import Forbidden, PayPalApi
from gateway.processors.paypal.transactions import Transactions
from gateway.support.concurrency import both, gather_or_cancel

_DISPUTES_A_PAGE = 50


@dataclass(frozen=True, slots=True)
class Payments:
    processor_id: str
    api: PayPalApi
    transactions: Transactions

    async def capture(self, capture_id: str) -> objects.Capture | None:
        if (found := await self.api.retrieve(objects.CAPTURES, capture_id)) is None:
            return None
        with parsing(found, objects.nobody):
            capture = objects.Capture.model_validate(found)
            capture.amount.to_domain()
        return capture

    async def order_of(self, capture: objects.Capture) -> objects.Order | None:
        """A subscription's payment has none, and PayPal does not say how long it keeps one."""
        found = await self.api.retrieve(objects.ORDERS, capture.order_id or "")
        with parsing(dict(capture), objects.nobody):
            return objects.Order.model_validate(found) if found else None

    async def complete(self, capture: objects.Capture) -> Payment:
        order, disputes = await both(self.order_of(capture), self.disputes_of(capture.id))
        standings = [dispute.standing for dispute in disputes]
        payment = replace(
            self._bare(capture), disputed=bool(disputes), disputes=Dispute.known(standings)
        )
        if order is None:
            return await self._without_order(capture, payment)
        unit, made = order.unit_of(capture.id), tuple(r.refund for r in refunds_of(capture, order))
        if unit is None or (capture.status == "PARTIALLY_REFUNDED" and not made):
            message = f"PayPal's order does not yet show all that has happened to {capture.id}."
            raise Unreadable(message, capture.id, Kind.REFUND, order.who_paid())
        with parsing(dict(capture), lambda _: order.who_paid()):
            listed = total((one.amount for one in made), payment.currency)
            refunded = total((one.amount for one in made if one.state in PAID), payment.currency)
        # The order may lag, and a chargeback takes the money with no refund to show for it.
        if capture.status == "REFUNDED" and listed.minor < payment.captured.minor:
            refunded = payment.captured
        return replace(
            payment,
            refunded=refunded,
            refunds=made,
            payer=order.who_paid(),
            method=order.method,
            method_label=order.method_label,
            country=order.country,
            description=unit.description,
        )

    async def complete_refund(self, listed: RemoteRefund) -> RemoteRefund:
        """The search may give the capture's invoice number, so only the refund is sure of its tag.

        It is in its payer's history whatever else is hidden, as another app's payments are.
        """
        remote, capture = listed, None
        with suppress(Forbidden):
            if found := await self.api.retrieve(objects.REFUNDS, listed.refund.id):
                fresh = refunds.as_remote(found)
                remote = replace(fresh, payment_id=fresh.payment_id or listed.payment_id)
            capture = await self.capture(remote.payment_id or "")
        if remote.payment_id is None:
            return remote
        stand_in = Payment(
            processor_id=self.processor_id,
            id=remote.payment_id,
            captured=remote.amount,
            refunded=Money(0, remote.amount.currency),
            created_at=remote.refund.created_at,
        )
        payer = (capture and await self.payer_of(capture)) or await self._paid_to(remote.refund)
        return replace(
            remote, payment=replace(self._bare(capture) if capture else stand_in, payer=payer)
        )

    async def payer_of(self, capture: objects.Capture) -> Payer | None:
        with suppress(Forbidden):
            if order := await self.order_of(capture):
                return order.who_paid()
        sale = await self.transactions.find(capture.id, capture.create_time)
        return sale.payer if sale else None

    async def _paid_to(self, refund: ProcessorRefund) -> Payer:
        row = await self.transactions.find(refund.id, refund.created_at)
        if row is None and refund.created_at > await self.transactions.refreshed_at():
            raise ValueError("the search that names its payer lags by hours")
        return row.payer if row else Payer()

    async def disputes_of(self, capture_id: str) -> list[objects.Dispute]:
        query = {"disputed_transaction_id": capture_id, "page_size": str(_DISPUTES_A_PAGE)}
        listed = (await self.api.get(objects.DISPUTES, query)).get("items") or ()

        async def with_outcome(dispute: objects.Dispute) -> objects.Dispute:
            if not dispute.is_resolved:
                return dispute
            found = await self.api.retrieve(objects.DISPUTES, dispute.dispute_id)
            return objects.Dispute.model_validate(found) if found else dispute

        return await gather_or_cancel(
            map(with_outcome, map(objects.Dispute.model_validate, listed))
        )

    def _bare(self, capture: objects.Capture) -> Payment:
        amount, status = capture.amount.to_domain(), capture.payment_status
        nothing = Money(0, amount.currency)
        references = {
            # The number that the shop and its customer know, so it is the one that is shown.
            "order_reference": capture.invoice_id,
            "order_id": capture.order_id,
            "invoice_id": capture.invoice_id,
            "custom_id": capture.custom_id,
        }
        return Payment(
            processor_id=self.processor_id,
            id=capture.id,
            status=status,
            captured=amount if status is PaymentStatus.PAID else nothing,
            refunded=nothing,
            created_at=capture.create_time.astimezone(UTC),
            metadata={name: value for name, value in references.items() if value},
        )

    async def _without_order(self, capture: objects.Capture, payment: Payment) -> Payment:
        sale = await self.transactions.find(capture.id, payment.created_at)
        if sale is None and payment.status is PaymentStatus.PAID:
            message = (
                f"{capture.id} has no order, and the search that names its payer lags by hours."
            )
            raise Unreadable(message, capture.id, Kind.REFUND, payment.payer)
        payer = sale.payer if sale else payment.payer
        if capture.status == "PARTIALLY_REFUNDED":
            message = (
                f"PayPal does not say how much of {capture.id} has been refunded, as it has no "
                "order. A person can refund the rest at PayPal."
            )
            raise Unreadable(message, capture.id, Kind.REFUND, payer)
        refunded = payment.captured if capture.status == "REFUNDED" else payment.refunded
        return replace(payment, payer=payer, refunded=refunded)


def refunds_of(capture: objects.Capture, order: objects.Order) -> list[RemoteRefund]:
    """One that does not say which of the order's captures it is on is counted against each."""
    unit = order.unit_of(capture.id)
    listed = map(refunds.as_remote, unit.payments.refunds if unit else ())
    return [one for one in listed if one.payment_id in (capture.id, None)]
