"""Finds credit that has been given: the notes on a payment, and an account's notes and balances.

These need permissions that plain refunds do not, so a list that the key may not read is empty.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from gateway.domain.kinds import Kind
from gateway.domain.payments import Payment
from gateway.domain.records import ProcessorReply
from gateway.domain.requests import PaymentRef
from gateway.processors.base import GivenCredit, RefundPage, RemoteRefund, each_readable, parsing
from gateway.processors.stripe import balance_credits, credit_notes, objects, refunds
from gateway.processors.stripe.api import NotPermitted, Reader, created_between
from gateway.processors.stripe.objects import BalanceTransaction, CreditNote, Identified

# Each is one more read, and a page that fails is read again whole.
_CUSTOMERS_PER_PAGE = 10


class _Change(BaseModel):
    object: Identified
    previous_attributes: dict[str, Any] | None = None


class _CustomerEvent(Identified):
    data: _Change

    @property
    def may_be_of_balance(self) -> bool:
        changed = self.data.previous_attributes
        return not changed or any("balance" in name for name in changed)


async def with_credit_notes(reader: Reader, payment: Payment) -> Payment:
    """One that was read by its invoice has them already."""
    intent = payment.alias or ""
    if not intent.startswith("pi_"):
        return payment
    by_intent = {"payment[type]": "payment_intent", "payment[payment_intent]": intent}
    for paid in (await reader.page_if_permitted("/v1/invoice_payments", by_intent)).data:
        of_invoice = {"invoice": str(paid.get("invoice"))}
        first_page = await reader.page_if_permitted(credit_notes.PATH, of_invoice)
        payment = refunds.listing_notes(
            payment, await refunds.notes_on(reader, of_invoice["invoice"], first_page)
        )
    return payment


# Credit notes.


async def list_notes(
    reader: Reader, since: datetime, until: datetime | None, cursor: str | None, **only: str
) -> RefundPage:
    params = {**created_between(since, until, cursor), **only}
    listed = await reader.page_if_permitted(credit_notes.PATH, params)
    notes, unreadable = each_readable(_as_listed_note, listed.data)
    return RefundPage(notes, listed.next_cursor, unreadable)


def _as_listed_note(listed: dict[str, Any]) -> RemoteRefund | None:
    with parsing(listed, objects.payer_in, Kind.CREDIT_NOTE):
        note = CreditNote.model_validate(listed)
        # The refund of anyone else's note is listed by itself.
        given = note.total if note.tag else note.post_payment_amount - note.cash
        if note.status == "void" or not given:
            return None
        return RemoteRefund(
            refund=note.as_given(given),
            reply=ProcessorReply(status=200, body=json.dumps(listed)),
            payment_id=None,
            reason=note.reason,
            metadata=objects.without_tag(note.metadata),
            credit=GivenCredit(Kind.CREDIT_NOTE, note.money(given), note.invoice, note.params),
            payer=objects.payer_in(listed),
        )


async def complete_note(reader: Reader, remote: RemoteRefund) -> RemoteRefund | None:
    made = json.loads(remote.reply.body)
    note = CreditNote.model_validate(made)
    try:
        invoice, paid = await refunds.read_invoice(reader, PaymentRef(id=note.invoice, param="id"))
    except NotPermitted:
        if note.tag:
            raise
        return None
    charges = [one for one in paid if one.stripe_id]
    if note.post_payment_amount and len(charges) == 1:
        payment = await refunds.behind(reader, invoice, charges[0])
    elif note.tag:
        payment = credit_notes.standing_in(reader, invoice, (), owed_only=bool(charges))
    else:
        return None
    refund = await credit_notes.outcome(reader, made) if note.tag else remote.refund
    return replace(remote, refund=refund, payment_id=payment.id, payment=payment)


# Credit on customers' balances. Stripe lists it by customer only, so its events say whose to read.


async def list_balance_credits(
    reader: Reader, since: datetime, until: datetime | None, cursor: str | None
) -> RefundPage:
    params = {"type": "customer.updated", **created_between(since, until, cursor)}
    listed = await reader.page_if_permitted("/v1/events", params)
    customers: dict[str, None] = {}
    cursor = listed.next_cursor
    for one in listed.data:
        # An odd event can be passed over, since a balance is read before more is added to it.
        with suppress(ValidationError):
            if (event := _CustomerEvent.model_validate(one)).may_be_of_balance:
                customers[event.data.object.id] = None
        if len(customers) == _CUSTOMERS_PER_PAGE:
            cursor = event.id
            break
    found = [await balance_credits_of(reader, customer, since) for customer in customers]
    return RefundPage(
        [remote for page in found for remote in page.refunds],
        cursor,
        [odd for page in found for odd in page.unreadable],
    )


async def balance_credits_of(reader: Reader, customer_id: str, since: datetime) -> RefundPage:
    """Only those that a gateway gave."""
    path, recent = balance_credits.path_of(customer_id), []
    async for listed in reader.each(path, {}, await reader.page_if_permitted(path, {})):
        if isinstance(made := listed.get("created"), int) and made < since.timestamp():
            break
        recent.append(listed)
    given, unreadable = each_readable(_as_listed_balance_credit, filter(objects.tag_of, recent))
    return RefundPage(given, None, unreadable)


def _as_listed_balance_credit(listed: dict[str, Any]) -> RemoteRefund | None:
    with parsing(listed, objects.payer_in, Kind.BALANCE_CREDIT):
        made = BalanceTransaction.model_validate(listed)
        if made.amount >= 0:
            return None
        given = made.as_given(-made.amount)
        return RemoteRefund(
            refund=given,
            reply=ProcessorReply(status=200, body=json.dumps(listed)),
            payment_id=None,
            metadata=objects.without_tag(made.metadata),
            credit=GivenCredit(Kind.BALANCE_CREDIT, given.amount, made.customer, made.params),
        )


async def complete_balance_credit(reader: Reader, remote: RemoteRefund) -> RemoteRefund:
    assert remote.credit is not None
    customer_id, currency = remote.credit.given_against, remote.credit.amount.currency
    found = await reader.retrieve("customer", customer_id) or {"id": customer_id}
    payment = balance_credits.standing_in(reader, objects.Customer.model_validate(found), currency)
    return replace(remote, payment_id=payment.id, payment=payment)
