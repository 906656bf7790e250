"""Plain refunds, and the payment behind them: a charge, whichever id names it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from gateway.domain.errors import InvalidRequest, NotFound
from gateway.domain.money import Money, total
from gateway.domain.payments import Dispute, Payment, ProcessorRefund
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.states import PAID
from gateway.processors.base import RefundPage, RemoteRefund, each_readable, parsing
from gateway.processors.stripe import objects, reversals
from gateway.processors.stripe.api import (
    API_VERSION,
    NotPermitted,
    Params,
    Reader,
    created_between,
    error_of,
    page_of,
    tagged_call,
)
from gateway.processors.stripe.objects import CreditNote, Invoice, InvoicePayment

_OWN_REASONS = ("duplicate", "fraudulent", "requested_by_customer")

CHARGE_EXPANSIONS = ("customer", "refunds")
INTENT_EXPANSIONS = ("latest_charge.customer", "latest_charge.refunds")

_NOT_REFUNDABLE = "charge_not_refundable"
# Of one customer, while a request waits: five pages.
_MOST_CHARGES = 500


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
        charge = as_charge(await reader.named("charge", ref, *CHARGE_EXPANSIONS))
        if charge.source_transfer:
            message = (
                f"{charge.id} is a transfer from a platform, so refunding it would pay the "
                "platform and not the customer. Refund the platform's own charge."
            )
            raise InvalidRequest(message, param=ref.param, code=_NOT_REFUNDABLE)
        return await complete(reader, charge)
    found = await reader.named("payment_intent", ref, *INTENT_EXPANSIONS)
    with parsing(found, objects.payer_in):
        intent = objects.PaymentIntent.model_validate(found)
    if intent.latest_charge:
        return await of_intent(reader, intent)
    message = f"The PaymentIntent {ref.id} has not been paid, so there is nothing to refund."
    raise InvalidRequest(message, param=ref.param, code=_NOT_REFUNDABLE)


async def of_intent(reader: Reader, intent: objects.PaymentIntent) -> Payment:
    assert intent.latest_charge is not None
    payment = await complete(reader, intent.latest_charge)
    return replace(payment, payer=replace(payment.payer, other_id=intent.customer_account))


def as_charge(found: dict[str, Any]) -> objects.Charge:
    with parsing(found, objects.payer_in):
        return objects.Charge.model_validate(found)


async def complete(reader: Reader, charge: objects.Charge) -> Payment:
    """A charge comes with only its newest refunds, and does not say how its dispute stands."""
    pages = reader.each("/v1/refunds", {"charge": charge.id}, charge.refunds)
    found = [one async for one in pages]
    with parsing({"id": charge.id}, lambda _: charge.payer):
        listed = [objects.Refund.model_validate(one) for one in found]
    sorted_out = await reversals.among(reader, ((one, charge) for one in listed))
    if sorted_out.in_doubt:
        raise sorted_out.in_doubt[0]
    disputes = await _disputes_of(reader, charge) if charge.disputed else ()
    with parsing({"id": charge.id}, lambda _: charge.payer):
        return charge.to_domain(
            reader.processor_id,
            reader.account,
            refunds=[one for one in listed if one.id not in sorted_out.ids],
            reversals=[one for one in listed if one.id in sorted_out.ids],
            disputes=disputes,
        )


async def _disputes_of(reader: Reader, charge: objects.Charge) -> tuple[Dispute, ...]:
    with suppress(NotPermitted):
        listed = reader.each("/v1/disputes", {"charge": charge.id})
        return Dispute.known([objects.DISPUTES.get(str(d.get("status"))) async for d in listed])
    return ()


async def read_invoice(reader: Reader, ref: PaymentRef) -> tuple[Invoice, list[InvoicePayment]]:
    """The invoice, and those of its payments that were made."""
    found = await reader.named("invoice", ref, "customer", "payments")
    with parsing(found, objects.payer_in):
        invoice = Invoice.model_validate(found)
    listed = reader.each("/v1/invoice_payments", {"invoice": invoice.id}, invoice.payments)
    attempts = [InvoicePayment.model_validate(one) async for one in listed]
    return invoice, [attempt for attempt in attempts if attempt.status == "paid"]


async def behind(reader: Reader, invoice: Invoice, paid: InvoicePayment) -> Payment:
    """The payment is known by the invoice's id too, so that a repeat of that id is recognised."""
    assert paid.stripe_id is not None
    payment = await read_payment(reader, PaymentRef(id=paid.stripe_id, param="invoice"))
    return replace(payment, alias=invoice.id)


async def notes_on(
    reader: Reader, invoice_id: str, first_page: objects.Page | None = None
) -> list[CreditNote]:
    listed = reader.each("/v1/credit_notes", {"invoice": invoice_id}, first_page)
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
            # It bears the note's tag only if the note has been added to it already.
            whole = own.amount if own.movement_id == note.tag else own.amount + credit.amount
            refunds[own.id] = replace(own, amount=whole, movement_id=note.tag)
        elif credit.amount.minor:
            refunds[note.id] = credit
    refunded = payment.refunded + total(beyond_refunds, payment.currency)
    return replace(payment, refunded=refunded, refunds=tuple(refunds.values()))


def listing_notes(payment: Payment, notes: Sequence[CreditNote]) -> Payment:
    """`refunded` stays the charge's, as it is in a read that has not looked for notes."""
    return replace(payment, refunds=with_notes(payment, notes).refunds)


def with_balance_share(
    payment: Payment, invoice: Invoice, notes: Sequence[CreditNote], more: int = 0
) -> Payment:
    """What a note gives as credit first returns what the customer's balance paid.

    That leaves the charge whole, and never lets cash pass it. `more` is the credit now asked for.
    """
    credit = more + sum(note.post_payment_amount - note.cash for note in notes)
    share = invoice.money(min(credit, invoice.paid_from_balance))
    return replace(payment, captured=payment.captured + share)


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
    notes = await notes_on(reader, invoice.id)
    return with_balance_share(listing_notes(payment, notes), invoice, notes)


async def read_refund(reader: Reader, refund_id: str) -> RemoteRefund | None:
    found = await reader.retrieve("refund", refund_id, "charge.customer")
    page = await _as_page(reader, [found] if found else [], None)
    if page.unreadable:
        raise page.unreadable[0]
    return page.refunds[0] if page.refunds else None


async def list_refunds(
    reader: Reader, since: datetime, until: datetime | None, cursor: str | None
) -> RefundPage:
    params: Params = {"limit": 100, "expand[]": "data.charge.customer"}
    reply = await reader.get("/v1/refunds", {**params, **created_between(since, until, cursor)})
    if reader.account and reply.status == 403 and error_of(reply).code == "account_invalid":
        raise NotFound(f"{reader.account} is not connected to this Stripe account.")
    listed = page_of(reply)
    return await _as_page(reader, listed.data, listed.next_cursor)


async def list_of_customer(reader: Reader, customer_id: str, since: datetime) -> RefundPage | None:
    """Stripe lists refunds by charge, and a charge of any age may have been refunded lately."""
    params = {"customer": customer_id, "expand[]": ["data.customer", "data.refunds"]}
    charges = []
    async for charge in reader.each("/v1/charges", params):
        charges.append(charge)
        if len(charges) > _MOST_CHARGES:
            return None
    listed = []
    for charge in charges:
        embedded = charge.pop("refunds", None)
        first_page = objects.Page.model_validate(embedded) if embedded else None
        async for refund in reader.each(
            "/v1/refunds", {"charge": str(charge.get("id"))}, first_page
        ):
            if isinstance(made := refund.get("created"), int) and made < int(since.timestamp()):
                break
            listed.append(refund | {"charge": charge})
    return await _as_page(reader, listed, None)


class _Listed(NamedTuple):
    remote: RemoteRefund
    refund: objects.Refund
    charge: objects.ListedCharge | None


async def _as_page(reader: Reader, listed: list[dict[str, Any]], cursor: str | None) -> RefundPage:
    """Each is a refund with its charge and customer expanded."""
    read, unreadable = each_readable(partial(_as_listed, reader), listed)
    sorted_out = await reversals.among(reader, ((one.refund, one.charge) for one in read))
    left_out = {*sorted_out.ids, *(odd.object_id for odd in sorted_out.in_doubt)}
    remotes = [one.remote for one in read if one.refund.id not in left_out]
    return RefundPage(remotes, cursor, unreadable + sorted_out.in_doubt, sorted_out.ids)


def _as_listed(reader: Reader, listed: dict[str, Any]) -> _Listed:
    with parsing(listed, objects.payer_in):
        refund = objects.Refund.model_validate(listed)
        made, charge, payment = refund.to_domain(), None, None
        expanded = listed.get("charge")
        payment_id = objects.Identified.model_validate(expanded).id if expanded else None
    # Whoever needs a charge that is odd finds that out by reading it.
    with suppress(ValueError):
        charge = objects.ListedCharge.model_validate(expanded)
        payment = charge.to_domain(reader.processor_id, reader.account)
    remote = RemoteRefund(
        refund=made,
        reply=ProcessorReply(status=200, body=json.dumps(listed | {"charge": payment_id})),
        payment_id=payment_id,
        payment=payment,
        reason=refund.reason,
        metadata=objects.without_tag(refund.metadata),
    )
    return _Listed(remote, refund, charge)
