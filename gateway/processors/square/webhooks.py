"""Square's signed events, reduced to the refunds that they name."""

import base64
import hmac
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from gateway.domain.errors import BadSignature, InvalidRequest
from gateway.processors.base import RefundEvent

_HEADER = "x-square-hmacsha256-signature"


class _Data(BaseModel):
    object: dict[str, Any] = {}


class _Event(BaseModel):
    event_id: str = Field(pattern=r"^[!-~]{1,255}$")
    type: str
    data: _Data = _Data()


class _Refund(BaseModel):
    id: str = Field(pattern=r"^[!-~]{1,255}$")


def read(headers: Mapping[str, str], body: bytes, secret: str, url: str) -> list[RefundEvent]:
    """The signature has no timestamp. An event that is replayed costs one read, and no more."""
    expected = base64.b64encode(hmac.digest(secret.encode(), url.encode() + body, "sha256"))
    if not hmac.compare_digest(expected, headers.get(_HEADER, "").encode()):
        raise BadSignature(
            f"The {_HEADER} header does not match the webhook_secret. Square signs the "
            f"notification URL too, which must be exactly {url}."
        )
    try:
        event = _Event.model_validate_json(body)
        if not event.type.startswith("refund."):
            return []
        refund = _Refund.model_validate(event.data.object.get("refund"))
    except ValidationError:
        raise InvalidRequest("The body is not one of Square's events.") from None
    return [RefundEvent(event_id=event.event_id, account=None, refund_id=refund.id)]
