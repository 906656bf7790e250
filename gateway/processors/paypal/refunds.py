"""Makes refunds, and reads them back."""

import json
from datetime import datetime, timedelta
from typing import Any

from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import RefundRequest
from gateway.domain.time import from_millis, iso, to_millis
from gateway.processors import references
from gateway.processors.base import (
    Accepted,
    NotSent,
    RefundPage,
    Refused,
    RemoteRefund,
    SendResult,
    Unknown,
    each_readable,
    parsing,
)
from gateway.processors.owners import text
from gateway.processors.paypal import objects
from gateway.processors.paypal.amounts import to_paypal
from gateway.processors.paypal.api import PayPalApi
from gateway.processors.paypal.transactions import LONGEST, Transaction, Transactions
from gateway.support.http import NeverSent, NoAnswer

MAX_REFERENCE_LENGTH = 127
_PAGE_SIZE = 100
_REFUNDS_ONLY = {"transaction_type": "T1107", "fields": "transaction_info"}
# The search's letters. `V` is a refund that was itself reversed.
_STATUSES = {"S": "COMPLETED", "D": "FAILED", "V": "CANCELLED"}
# A refusal releases the reservation, so only the errors that PayPal documents as one count.
_REFUSALS = {
    (400, "INVALID_REQUEST"),
    (403, "NOT_AUTHORIZED"),
    (404, "RESOURCE_NOT_FOUND"),
    (422, "UNPROCESSABLE_ENTITY"),
}
_SEEN_BEFORE = {"DUPLICATE_INVOICE_ID", "DUPLICATE_REQUEST_ID", "PREVIOUS_REQUEST_IN_PROGRESS"}


def prepare(request: RefundRequest, payment: Payment, amount: Money, tag: str) -> ProcessorCall:
    """The tag is not in `custom_id`, which shops' plugins read as the id of their own order."""
    given = dict(request.processor_params)
    fields = {
        "amount": to_paypal(amount),
        "invoice_id": references.tagged(given.get("invoice_id"), tag, MAX_REFERENCE_LENGTH),
        "custom_id": given.get("custom_id"),
        "note_to_payer": given.get("note_to_payer"),
    }
    return ProcessorCall(
        path=f"{objects.CAPTURES}/{payment.id}/refund",
        body=json.dumps({name: value for name, value in fields.items() if value}),
        account=None,
        api_version="v2",
    )


async def send(api: PayPalApi, movement: Movement) -> SendResult:
    call = movement.call
    assert call is not None
    try:
        reply = await api.call("POST", call.path, call.body, request_id=f"gateway-{movement.id}")
    except NeverSent as error:
        return NotSent(f"PayPal could not be asked ({error}).")
    except NoAnswer as error:
        return Unknown(f"PayPal did not answer ({error}).")
    try:
        return _classify(reply, movement, call)
    except ValueError:
        return Unknown(f"PayPal's answer (HTTP {reply.status}) could not be read.")


def _classify(reply: ProcessorReply, movement: Movement, call: ProcessorCall) -> SendResult:
    if reply.status in (200, 201):
        if not isinstance(answer := json.loads(reply.body), dict):
            raise ValueError("an answer of unexpected shape")
        # PayPal may answer with only an id and a status, whatever was preferred.
        asked = json.loads(call.body) | {"create_time": movement.sent_at or movement.created_at}
        return Accepted(objects.Refund.model_validate(asked | answer).to_domain(), reply)
    if objects.is_unauthenticated(reply):
        return NotSent("PayPal rejected the gateway's own token.")
    unclear = Unknown(f"PayPal answered HTTP {reply.status}.")
    if not 400 <= reply.status < 500:
        return unclear
    error = objects.Error.of(reply)
    if error.codes & _SEEN_BEFORE:
        return Unknown("PayPal has already seen a call for this refund.")
    if reply.status == 429:
        return NotSent("PayPal is limiting the rate of requests.", reply)
    return Refused(error.explanation, reply) if (reply.status, error.name) in _REFUSALS else unclear


def as_remote(found: dict[str, Any]) -> RemoteRefund:
    with parsing(found, objects.nobody):
        refund = objects.Refund.model_validate(found)
        made = refund.to_domain()
    return RemoteRefund(
        refund=made,
        reply=ProcessorReply(status=201, body=json.dumps(found)),
        payment_id=refund.capture_id,
        reason=refund.note_to_payer,
    )


async def page(
    transactions: Transactions, since: datetime, until: datetime | None, cursor: str | None
) -> RefundPage:
    """The cursor is where the next window ends, and its length in seconds."""
    length = LONGEST
    if cursor:
        end, seconds = map(int, cursor.split("/"))
        until, length = from_millis(end), timedelta(seconds=seconds)
    async for window in transactions.windows(since, until, _REFUNDS_ONLY, _PAGE_SIZE, length):
        start, end_of_window = window.period.start, window.period.end
        seen, odd = each_readable(_as_listed, window.rows)
        # The search can have two rows for one refund.
        within = {r.refund.id: r for r in seen if start <= r.refund.created_at < end_of_window}
        found = sorted(within.values(), key=lambda one: one.refund.created_at, reverse=True)
        if found or odd:
            following = f"{to_millis(start)}/{window.next_length.total_seconds():.0f}"
            return RefundPage(found, following if start > since else None, odd)
    return RefundPage([], None)


def _as_listed(row: dict[str, Any]) -> RemoteRefund | None:
    """`None` for a refund that the merchant was given, as a buyer."""
    with parsing({"id": text(row, "transaction_info", "transaction_id")}, objects.nobody):
        listed = Transaction.model_validate(row)
    info = listed.transaction_info
    amount = info.transaction_amount
    if not amount.value.startswith("-"):
        return None
    up = {"rel": "up", "href": f"{objects.CAPTURES}/{info.paypal_reference_id}"}
    refund = {
        "id": info.transaction_id,
        "status": _STATUSES.get(info.transaction_status, "PENDING"),
        "amount": {"value": amount.value[1:], "currency_code": amount.currency_code},
        "create_time": iso(listed.at),
        "invoice_id": info.invoice_id,
        "note_to_payer": info.transaction_note,
        "links": [up] if info.paypal_reference_id else None,
    }
    return as_remote({name: value for name, value in refund.items() if value})
