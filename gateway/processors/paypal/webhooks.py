"""PayPal's events, reduced to the refunds that they name. PayPal itself checks each signature."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from gateway.domain.errors import BadSignature, InvalidRequest
from gateway.processors.base import RefundEvent
from gateway.processors.paypal.api import PayPalApi, document

VERIFY_PATH = "/v1/notifications/verify-webhook-signature"
_SIGNED_BY = ("auth_algo", "cert_url", "transmission_id", "transmission_sig", "transmission_time")
# Each has the refund as its resource.
_REFUND_EVENTS = ("PAYMENT.CAPTURE.REFUNDED", "PAYMENT.SALE.REFUNDED", "PAYMENT.REFUND.")
_NOT_AN_EVENT = "The body is not one of PayPal's events."


class _Event(BaseModel):
    id: str = Field(pattern=r"^[!-~]{1,255}$")
    event_type: str
    resource: dict[str, Any] = {}


class _Refund(BaseModel):
    id: str = Field(pattern=r"^[!-~]{1,255}$")


async def read(
    api: PayPalApi, headers: Mapping[str, str], body: bytes, webhook_id: str
) -> list[RefundEvent]:
    """An event that is replayed costs two reads, and no more."""
    signed = {name: headers.get(f"paypal-{name.replace('_', '-')}") for name in _SIGNED_BY}
    if not all(signed.values()):
        raise BadSignature("PayPal's signature headers are missing.")
    try:
        event = _Event.model_validate_json(body)
        is_about_refund = event.event_type.startswith(_REFUND_EVENTS)
        refund = _Refund.model_validate(event.resource) if is_about_refund else None
    except ValidationError:
        raise InvalidRequest(_NOT_AN_EVENT) from None

    # The signature is of these very bytes. Being one JSON object, they can add no other field.
    others = json.dumps(signed | {"webhook_id": webhook_id}).removesuffix("}")
    reply = await api.call("POST", VERIFY_PATH, f'{others}, "webhook_event": {body.decode()}}}')
    if reply.status == 400 or document(reply).get("verification_status") != "SUCCESS":
        raise BadSignature(
            "PayPal did not sign this for the webhook whose id is the webhook_secret."
        )
    return [RefundEvent(event_id=event.id, account=None, refund_id=refund.id)] if refund else []
