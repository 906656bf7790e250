"""Asks for refunds. Adyen only acknowledges one, and says later how it went."""

import json

from pydantic import BaseModel, Field

from gateway.domain.money import Money
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import RefundRequest
from gateway.domain.states import State
from gateway.processors import references
from gateway.processors.adyen.amounts import to_adyen
from gateway.processors.adyen.api import API_VERSION, AdyenApi, Error
from gateway.processors.adyen.events import PSP_REFERENCE
from gateway.processors.adyen.reasons import as_adyens
from gateway.processors.base import Accepted, NotSent, Refused, SendResult, Unknown
from gateway.support.http import NeverSent, NoAnswer

MAX_REFERENCE_LENGTH = 80
# A refusal releases the reservation, so only the errors that Adyen documents as one count.
_REFUSAL_TYPES = ("configuration", "security", "validation")
_SEEN_BEFORE = "704"


class _Received(BaseModel):
    reference: str = Field(alias="pspReference", pattern=f"^{PSP_REFERENCE.pattern}$")
    status: str = Field(pattern="^received$")


def prepare(
    api: AdyenApi, request: RefundRequest, payment: Payment, amount: Money, tag: str
) -> ProcessorCall:
    given = dict(request.processor_params)
    fields = {
        "merchantAccount": api.merchant_account,
        "amount": to_adyen(amount),
        "reference": references.tagged(given.get("reference"), tag, MAX_REFERENCE_LENGTH),
        "merchantRefundReason": as_adyens(request.plain_reason),
    }
    return ProcessorCall(
        path=f"/{API_VERSION}/payments/{payment.id}/refunds",
        body=json.dumps({name: value for name, value in fields.items() if value}),
        account=None,
        api_version=API_VERSION,
    )


async def send(api: AdyenApi, movement: Movement) -> SendResult:
    call = movement.call
    assert call is not None
    try:
        reply = await api.post(call.path, call.body, f"gateway-{movement.id}")
    except NeverSent as error:
        return NotSent(f"Adyen could not be reached ({error}).")
    except NoAnswer as error:
        return Unknown(f"Adyen did not answer ({error}).")
    try:
        return _classify(reply, movement)
    except ValueError:
        return Unknown(f"Adyen's answer (HTTP {reply.status}) could not be read.")


def _classify(reply: ProcessorReply, movement: Movement) -> SendResult:
    if reply.status in (200, 201):
        pending = ProcessorRefund(
            id=_Received.model_validate_json(reply.body).reference,
            amount=movement.amount,
            state=State.PENDING,
            created_at=movement.sent_at or movement.created_at,
            movement_id=movement.id,
        )
        return Accepted(pending, reply)
    unclear = Unknown(f"Adyen answered HTTP {reply.status}.")
    if not 400 <= reply.status < 500:
        return unclear
    error = Error.of(reply)
    if error.code == _SEEN_BEFORE:
        return Unknown("Adyen has already seen a call with this idempotency key.")
    if reply.status == 401:
        return NotSent("Adyen rejected the gateway's own key.")
    if reply.status == 429:
        return NotSent("Adyen is limiting the rate of requests.", reply)
    if reply.status in (400, 403, 422) and error.type in _REFUSAL_TYPES:
        return Refused(f"{error.message.rstrip('.')}.", reply)
    return unclear


def as_answered(merchant_account: str, payment_id: str, refund: ProcessorRefund) -> ProcessorReply:
    """Adyen's answer has no other status, however the refund has gone since."""
    answer = {
        "merchantAccount": merchant_account,
        "paymentPspReference": payment_id,
        "pspReference": refund.id,
        "amount": to_adyen(refund.amount),
        "status": "received",
    } | ({"reference": refund.movement_id} if refund.movement_id else {})
    return ProcessorReply(status=201, body=json.dumps(answer))
