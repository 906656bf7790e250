"""Webhook signatures. PayPal's need its certificate, so these too are checked only by asking."""

import hashlib
import json
import re
from base64 import b64encode

from gateway.sandbox.messages import Json, RecordedRequest
from gateway.sandbox.paypal.errors import ApiError
from gateway.sandbox.paypal.merchant import Merchant
from gateway.sandbox.paypal.records import rfc3339
from gateway.sandbox.webhooks import Webhook, encode_event

_SIGNED = ("auth_algo", "cert_url", "transmission_id", "transmission_time", "webhook_id")


def sign(merchant: Merchant, event: Json, webhook_id: str) -> Webhook:
    fields = {
        "auth_algo": "SHA256withRSA",
        "cert_url": "https://api.sandbox.paypal.com/v1/notifications/certs/CERT-sandbox",
        "transmission_id": f"t{merchant.new_id(35).lower()}",
        "transmission_time": rfc3339(int(merchant.clock())),
    }
    body = encode_event(event)
    fields["transmission_sig"] = _signature(
        merchant, fields | {"webhook_id": webhook_id}, body.decode()
    )
    headers = {f"PAYPAL-{name.upper().replace('_', '-')}": text for name, text in fields.items()}
    return Webhook({"Content-Type": "application/json", **headers}, body)


def verify(merchant: Merchant, request: RecordedRequest) -> Json:
    fields, text = request.params, request.body.decode()
    for name in (*_SIGNED, "transmission_sig", "webhook_event"):
        if fields.get(name) in (None, ""):
            raise ApiError(400, "MISSING_REQUIRED_PARAMETER", f"/{name}")
    rest = re.split(r'"webhook_event"\s*:\s*', text, maxsplit=1)[-1]
    after = rest[json.JSONDecoder().raw_decode(rest)[1] :].lstrip()
    is_genuine = fields["transmission_sig"] == _signature(
        merchant, fields, rest.removesuffix(after)
    )
    return {"verification_status": "SUCCESS" if is_genuine else "FAILURE"}


def _signature(merchant: Merchant, fields: Json, event: str) -> str:
    signed = json.dumps([merchant.signing_key, *(fields[name] for name in _SIGNED), event])
    return b64encode(hashlib.sha256(signed.encode()).hexdigest().encode()).decode()
