"""Plain refunds, and the payment behind them: a charge, whichever id names it."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from gateway.domain.errors import InvalidRequest, NotFound
from gateway.domain.money import Money, total
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import TAG, Leg, PaymentRef, RefundRequest
from gateway.domain.states import PAID
from gateway.processors.base import RefundPage, RemoteRefund
from gateway.processors.stripe import objects
from gateway.processors.stripe.api import API_VERSION, Reader, error_of, page_of, tagged_call
from gateway.processors.stripe.objects import CreditNote, Invoice, InvoicePayment

_OWN_REASONS = ("duplicate", "fraudulent", "requested_by_customer")

CHARGE_EXPANSIONS = ("customer", "refunds")
INTENT_EXPANSIONS = ("latest_charge.customer", "latest_charge.refunds")

_NOT_REFUNDABLE = "charge_not_refundable"


async def read(reader: Reader, request: RefundRequest, leg: Leg) -> Payment:
    return await read_payment(reader, leg.payment_refs[0])


def prepare(request: RefundRequest, payment: Payment, amount: Money, tag: str) -> ProcessorCall:
    reason = request.plain_reason
    params = {
        "charge": payment.id,
        "amount": str(objects.to_stripe(amount)),
        "reason": reason if reason in (None, *_OWN_REASONS) else "requested_by_customer",
        "instructions_email": request.instructions_email,
        "reverse_transfer": "true" if request.reverse_transfer else None,
        "refund_application_fee": "true" if request.refund_application_fee else None,
    }
    given = {name: value for name, value in params.items() if value}
    version = request.api_version or API_VERSION
    return tagged_call("/v1/refunds", given, request, payment, tag, version)


def where_listed(movement: Movement) -> tuple[str, dict[str, str]]:
    return "/v1/refunds", {"charge": movement.payment_id}


async def outcome(reader: Reader, made: dict[str, Any]) -> ProcessorRefund:
    return objects.Refund.model_validate(made).to_domain()


async def read_payment(reader: Reader, ref: PaymentRef) -> Payment:
    if ref.id.startswith("in_"):
        return await _only_payment_of(reader, ref)
    if not ref.id.startswith("pi_"):
        found = await reader.named("charge", ref, *CHARGE_EXPANSIONS)
        return await complete(reader, objects.Charge.model_validate(found))
    found = await reader.named("payment_intent", ref, *INTENT_EXPANSIONS)
    if charge := objects.PaymentIntent.model_validate(found).latest_charge:
        return await complete(reader, charge)
    message = f"The PaymentIntent {ref.id} has not been paid, so there is nothing to refund."
    raise InvalidRequest(message, param=ref.param, code=_NOT_REFUNDABLE)


async def complete(reader: Reader, charge: objects.Charge) -> Payment:
    """A charge comes with only its newest refunds."""
    listed = reader.each("/v1/refunds", {"charge": charge.id}, charge.refunds)
    return charge.to_domain(reader.processor_id, reader.account, [one async for one in listed])


async def read_invoice(reader: Reader, ref: PaymentRef) -> tuple[Invoice, list[InvoicePayment]]:
    """The invoice, and those of its payments that were made."""
    invoice = Invoice.model_validate(await reader.named("invoice", ref, "customer", "payments"))
    listed = reader.each("/v1/invoice_payments", {"invoice": invoice.id}, invoice.payments)
    attempts = [InvoicePayment.model_validate(one) async for one in listed]
    return invoice, [attempt for attempt in attempts if attempt.status == "paid"]


async def behind(reader: Reader, invoice: Invoice, paid: InvoicePayment) -> Payment:
    """The payment is known by the invoice's id too, so that a repeat of that id is recognised."""
    assert paid.stripe_id is not None
    payment = await read_payment(reader, PaymentRef(id=paid.stripe_id, param="invoice"))
    return replace(payment, alias=invoice.id)


async def notes_on(reader: Reader, invoice: Invoice) -> list[CreditNote]:
    listed = reader.each("/v1/credit_notes", {"invoice": invoice.id})
    return [CreditNote.model_validate(one) async for one in listed if one.get("status") != "void"]


def with_notes(payment: Payment, notes: Sequence[CreditNote]) -> Payment:
    """Add what earlier notes gave back other than by refund, counting each note once."""
    refunds = {refund.id: refund for refund in payment.refunds}
    beyond_refunds = []
    for note in notes:
        credit = note.as_given(note.post_payment_amount - note.cash)
        beyond_refunds.append(credit.amount)
        own = refunds.get(note.refund_ids[0]) if note.tag and note.refund_ids else None
        if own and own.state in PAID:
            refunds[own.id] = replace(own, amount=own.amount + credit.amount, movement_id=note.tag)
        elif credit.amount.minor:
            refunds[note.id] = credit
    refunded = payment.refunded + total(beyond_refunds, payment.currency)
    return replace(payment, refunded=refunded, refunds=tuple(refunds.values()))


async def _only_payment_of(reader: Reader, ref: PaymentRef) -> Payment:
    invoice, made = await read_invoice(reader, ref)
    paid = [one for one in made if one.stripe_id]
    if not paid:
        message = (
            f"The invoice {invoice.id} is {invoice.status}, and no payment of it went through "
            "Stripe, so there is nothing to refund. A credit note can reduce it."
        )
        raise InvalidRequest(message, param=ref.param, code=_NOT_REFUNDABLE)
    if len(paid) > 1:
        ids = ", ".join(str(one.stripe_id) for one in paid)
        message = f"The invoice {invoice.id} has {len(paid)} payments. Name one of them: {ids}."
        raise InvalidRequest(message, param=ref.param, code="payment_ambiguous")
    payment = await behind(reader, invoice, paid[0])
    if payment.captured.minor > invoice.money(paid[0].amount_paid or 0).minor:
        # "All of it" would mean more than this invoice.
        message = f"{payment.id} paid for more than the invoice {invoice.id}. Name it instead."
        raise InvalidRequest(message, param=ref.param, code="payment_ambiguous")
    if not invoice.post_payment_credit_notes_amount:
        return payment
    # `refunded` stays the charge's: a hold is read again by the charge, and must not seem changed.
    return replace(payment, refunds=with_notes(payment, await notes_on(reader, invoice)).refunds)


async def read_refund(reader: Reader, refund_id: str) -> RemoteRefund | None:
    found = await reader.retrieve("refund", refund_id, "charge.customer")
    return _as_remote(reader, found) if found else None


async def list_refunds(
    reader: Reader, since: datetime, until: datetime | None, cursor: str | None
) -> RefundPage:
    params: dict[str, str | int | None] = {
        "limit": 100,
        "expand[]": "data.charge.customer",
        "created[gte]": int(since.timestamp()),
        "created[lt]": math.ceil(until.timestamp()) if until else None,
        "starting_after": cursor,
    }
    reply = await reader.get("/v1/refunds", {k: v for k, v in params.items() if v is not None})
    if reader.account and reply.status == 403 and error_of(reply).code == "account_invalid":
        raise NotFound(f"{reader.account} is not connected to this Stripe account.")
    listed = page_of(reply)
    remotes = [seen for refund in listed.data if (seen := _as_remote(reader, refund))]
    return RefundPage(remotes, listed.data[-1]["id"] if listed.has_more else None)


def _as_remote(reader: Reader, listed: dict[str, Any]) -> RemoteRefund | None:
    """`listed` is a refund with its charge and customer expanded."""
    refund, payment = objects.Refund.model_validate(listed), None
    if listed.get("charge"):
        charge = objects.ListedCharge.model_validate(listed["charge"])
        if charge.is_reversed_by(refund):
            return None
        payment = charge.to_domain(reader.processor_id, reader.account, ())
    payment_id = payment.id if payment else None
    return RemoteRefund(
        refund=refund.to_domain(),
        reply=ProcessorReply(status=200, body=json.dumps(listed | {"charge": payment_id})),
        payment_id=payment_id,
        payment=payment,
        reason=refund.reason,
        metadata={key: value for key, value in (refund.metadata or {}).items() if key != TAG},
    )
