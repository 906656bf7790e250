"""Makes refunds, and reads them back."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import RefundRequest
from gateway.domain.states import PAID
from gateway.domain.time import from_millis, to_millis
from gateway.processors.base import (
    Accepted,
    NotSent,
    RefundPage,
    Refused,
    RemoteRefund,
    SendResult,
    Unknown,
    Unreadable,
    each_readable,
    parsing,
)
from gateway.processors.square import objects, payments, tagging
from gateway.processors.square.api import API_VERSION, SquareApi, document
from gateway.support.http import NeverSent, NoAnswer

_MILLISECOND = timedelta(milliseconds=1)
_REFUSAL_CATEGORIES = (
    "AUTHENTICATION_ERROR",
    "INVALID_REQUEST_ERROR",
    "PAYMENT_METHOD_ERROR",
    "REFUND_ERROR",
)


def prepare(request: RefundRequest, payment: Payment, amount: Money, tag: str) -> ProcessorCall:
    fields = {
        # 43 characters, of the 45 allowed.
        "idempotency_key": f"gateway-{tag}",
        "payment_id": payment.id,
        "amount_money": {"amount": amount.minor, "currency": amount.currency},
        "reason": tagging.tagged(request.reason, tag),
        # Square then pays only if the payment is still as it was judged.
        "payment_version_token": payment.version,
        "team_member_id": dict(request.processor_params).get("team_member_id"),
    }
    return ProcessorCall(
        path="/v2/refunds",
        body=json.dumps({name: value for name, value in fields.items() if value}),
        account=None,
        api_version=request.api_version or API_VERSION,
    )


async def send(api: SquareApi, movement: Movement) -> SendResult:
    call = movement.call
    assert call is not None
    try:
        reply = await api.call("POST", call.path, call.body, api_version=call.api_version)
    except NeverSent as error:
        return NotSent(f"Square could not be reached ({error}).")
    except NoAnswer as error:
        return Unknown(f"Square did not answer ({error}).")
    try:
        return _classify(reply, was_held=movement.deferred)
    except ValueError:
        return Unknown(f"Square's answer (HTTP {reply.status}) could not be read.")


async def find(api: SquareApi, movement: Movement) -> Accepted | None:
    payment = await payments.read(api, movement.payment_id)
    for listed in await payments.refunds_of(api, payment) if payment else ():
        seen = as_remote(listed)
        # Staff can type anything into a reason, so the amount has to agree too.
        if (seen.refund.movement_id, seen.refund.amount) == (movement.id, movement.amount):
            return Accepted(seen.refund, seen.reply)
    return None


async def page(
    api: SquareApi, since: datetime, until: datetime | None, cursor: str | None
) -> RefundPage:
    """The cursor is a time, because the ledger keeps it for longer than Square's own would last.

    So a page ends between two instants: it leaves the refunds of its oldest one to the next.
    """
    if cursor:
        until = from_millis(int(cursor)) + _MILLISECOND
    filters = {"begin_time": _timestamp(since), "sort_order": "DESC", "limit": "100"}
    if until:
        # Square does not say whether its bound is inclusive.
        filters["end_time"] = _timestamp(until + _MILLISECOND)
    found: list[RemoteRefund] = []
    unreadable: list[Unreadable] = []
    async for listed in api.pages("refund", filters):
        seen, odd = each_readable(as_remote, listed.items)
        unreadable += odd
        found += (one for one in seen if until is None or one.refund.created_at < until)
        oldest = to_millis(found[-1].refund.created_at) if found else 0
        whole = [one for one in found if to_millis(one.refund.created_at) > oldest]
        if listed.cursor and whole:
            return RefundPage(whole, str(oldest), unreadable)
    return RefundPage(found, None, unreadable)


def as_remote(listed: dict[str, Any]) -> RemoteRefund:
    with parsing(listed, objects.payer_in):
        refund = objects.Refund.model_validate(listed)
        made = refund.to_domain()
    return RemoteRefund(
        refund=made,
        reply=ProcessorReply(status=200, body=json.dumps({"refund": listed})),
        payment_id=refund.refunded_payment,
        reason=tagging.untagged(refund.reason)[0],
    )


def _timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _classify(reply: ProcessorReply, *, was_held: bool) -> SendResult:
    if reply.status == 200:
        refund = objects.Refund.model_validate(document(reply).get("refund"))
        return Accepted(refund.to_domain(), reply)
    unclear = Unknown(f"Square answered HTTP {reply.status}.")
    if not 400 <= reply.status < 500:
        return unclear

    answer = objects.Errors.of(reply)
    if answer.refund:
        declined = answer.refund.to_domain()
        return unclear if declined.state in PAID else Accepted(declined, reply)
    if "IDEMPOTENCY_KEY_REUSED" in answer.codes:
        return Unknown("Square has already seen a call with this idempotency key.")
    if "VERSION_MISMATCH" in answer.codes:
        # A caller's retry is judged afresh. For a hold, it would only repeat the stale token.
        changed = "The payment changed at Square while the refund was being judged."
        return Refused(changed, reply) if was_held else NotSent(changed)
    if reply.status == 401:
        return NotSent("Square rejected the gateway's own token.")
    if reply.status == 429:
        return NotSent("Square is limiting the rate of requests.", reply)
    # A refusal releases the reservation, so only the kinds that Square documents as one count.
    is_refusal = all(error.category in _REFUSAL_CATEGORIES for error in answer.errors)
    if reply.status in (400, 402, 403, 404) and is_refusal:
        return Refused(answer.message, reply)
    return unclear
