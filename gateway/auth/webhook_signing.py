"""Standard Webhooks secrets, for what the gateway sends and for what it is sent."""

import base64
import binascii
import hmac
import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from standardwebhooks.webhooks import Webhook

from gateway.domain.errors import BadSignature

_SECRET_PREFIX = "whsec_"
_MIN_SECRET_BYTES = 16
_MAX_ID_LENGTH = 255
TOLERANCE = timedelta(minutes=5)


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def parse_secret(secret: str) -> Webhook:
    """Raises `ValueError`."""
    encoded = secret.removeprefix(_SECRET_PREFIX).rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except binascii.Error:
        key = b""
    if len(key) < _MIN_SECRET_BYTES:
        raise ValueError(
            f"must be {_SECRET_PREFIX} and at least {_MIN_SECRET_BYTES} bytes in base64; "
            "`refund-gateway keys new --callback` makes one"
        )
    return Webhook(key)


def verify(keys: Iterable[Webhook], headers: Mapping[str, str], body: bytes, now: datetime) -> str:
    """Return the message's id, by the gateway's own clock. Raises `BadSignature`."""
    try:
        message_id, text = headers["webhook-id"], body.decode()
        sent_at = datetime.fromtimestamp(int(headers["webhook-timestamp"]), UTC)
        offered = [signature.encode() for signature in headers["webhook-signature"].split()]
    except (KeyError, ValueError, OverflowError, OSError):
        raise BadSignature(
            "Send webhook-id, webhook-timestamp and webhook-signature, and a body in UTF-8."
        ) from None
    expected = [key.sign(message_id, sent_at, text).encode() for key in keys]
    if not any(hmac.compare_digest(one, other) for one in offered for other in expected):
        raise BadSignature("The signature does not match.")
    if abs(now - sent_at) > TOLERANCE:
        raise BadSignature("The timestamp is more than five minutes from the gateway's clock.")
    if not 0 < len(message_id) <= _MAX_ID_LENGTH:
        raise BadSignature(f"webhook-id must be 1 to {_MAX_ID_LENGTH} characters long.")
    return message_id
