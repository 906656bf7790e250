"""PayPal's API for an agent: refunds are judged, support reads pass, and the rest is refused."""

import json
import re
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from gateway import pipeline
from gateway.app.runtime import Runtime
from gateway.domain.actors import Actor
from gateway.domain.inputs import invalid
from gateway.domain.records import RequestRecord
from gateway.domain.states import State
from gateway.domain.time import iso
from gateway.processors.paypal.adapter import PayPalProcessor
from gateway.services.passthrough.paypal import PAYPAL_READS, PayPalPassthrough
from gateway.web.forms import parse_form, read_body
from gateway.web.proxy.base import (
    GATEWAY_ID,
    Refusal,
    Surface,
    basic_credentials,
    for_reply,
    named_processor,
    single,
)
from gateway.web.proxy.json_body import read_object
from gateway.web.proxy.paypal.params import parse_refund

PAYPAL_JUDGED = "POST /v2/payments/captures/{id}/refund"
_TOKEN = "POST /v1/oauth2/token"
_REFUND = re.compile(PAYPAL_JUDGED.replace("{id}", "(?P<id>[A-Za-z0-9_-]{1,255})"))
_OWN_REQUEST = re.compile(rf"GET /v2/payments/refunds/{GATEWAY_ID}")
_REQUEST_ID = (r"[^\x00-\x1f]{1,255}", "it must be 1 to 255 characters long")
_TOKEN_SECONDS = 3600

_NAMES = {
    401: "AUTHENTICATION_FAILURE",
    403: "NOT_AUTHORIZED",
    404: "RESOURCE_NOT_FOUND",
    422: "UNPROCESSABLE_ENTITY",
    429: "RATE_LIMIT_REACHED",
    503: "SERVICE_UNAVAILABLE",
}
# Where PayPal has a status and an issue for the same thing. Other codes are only capitalised.
_ISSUES = {
    "amount_too_large": (422, "REFUND_AMOUNT_EXCEEDED"),
    "charge_already_refunded": (422, "CAPTURE_FULLY_REFUNDED"),
    "charge_not_refundable": (422, "REFUND_NOT_ALLOWED"),
    "invalid_request": (400, "INVALID_PARAMETER_VALUE"),
    "parameter_missing": (400, "MISSING_REQUIRED_PARAMETER"),
    "resource_missing": (404, "INVALID_RESOURCE_ID"),
}
# The pipeline's names for two of the body's fields.
_FIELDS = {"amount": "amount.value", "currency": "amount.currency_code"}
_OUTSIDE_BODY = re.compile(r"id|capture_id|grant_type|(?:PayPal|Gateway)-[\w-]+")
_NO_METADATA = " A PayPal refund has no metadata, so say why in a different note_to_payer."


class PayPalSurface(Surface):
    routes = (_TOKEN, PAYPAL_JUDGED, *PAYPAL_READS)

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, PayPalFormatter())
        self._passthrough = PayPalPassthrough()

    def presented_key(self, request: Request) -> str:
        """It stands in for the client secret, beside any client id."""
        return basic_credentials(request.headers)[1] or super().presented_key(request)

    async def handle(self, request: Request, agent: Actor) -> Response:
        context, call = self.runtime.context, f"{request.method} /{request.path_params['rest']}"
        if call == _TOKEN:
            return await self._token(request)
        if "PayPal-Auth-Assertion" in request.headers:
            raise invalid("PayPal-Auth-Assertion", "the gateway acts for one merchant only")
        if route := _OWN_REQUEST.fullmatch(call):
            return await self.outcome(agent, route["id"])
        named = named_processor(request.headers)
        paypal = pipeline.route_by_kind(context, agent.name, PayPalProcessor.kind, named)
        assert isinstance(paypal, PayPalProcessor)

        if route := _REFUND.fullmatch(call):
            refund = parse_refund(
                await read_object(request, may_be_empty=True),
                route["id"],
                agent_id=agent.name,
                processor_id=paypal.id,
                request_id=single(request.headers, "PayPal-Request-Id", *_REQUEST_ID),
            )
            return self.answers.for_outcome(await self.submit(agent, refund))
        query = urlencode(parse_form(request.scope["query_string"]))
        return for_reply(await self._passthrough.relay(context, agent, paypal, call, query))

    async def _token(self, request: Request) -> Response:
        """The agent's own key comes back as its token, so ending the key ends the token."""
        if ("grant_type", "client_credentials") not in parse_form(await read_body(request)):
            raise invalid("grant_type", "it must be client_credentials")
        token = {
            "access_token": self.presented_key(request),
            "token_type": "Bearer",
            "expires_in": _TOKEN_SECONDS,
        }
        return JSONResponse(token, headers={"Cache-Control": "no-store"})


class PayPalFormatter:
    kind = PayPalProcessor.kind

    def error(self, refusal: Refusal) -> Response:
        status, issue = _ISSUES.get(refusal.code, (refusal.status, refusal.code.upper()))
        message = refusal.message + (_NO_METADATA if refusal.code == "duplicate_refund" else "")
        error = {
            "name": _NAMES.get(status, "INVALID_REQUEST"),
            "message": message,
            "debug_id": refusal.details.get("id", "gateway"),
            "details": [{"issue": issue, "description": message, **_field_at_fault(refusal)}],
            "gateway": refusal.details,
        }
        if status == 401:  # As the route for tokens words it.
            error |= {"error": "invalid_client", "error_description": message}
        return Response(json.dumps(error), status, media_type="application/json")

    def paid(self, record: RequestRecord) -> dict[str, Any]:
        movement = record.movement
        return {
            "id": movement.processor_refund_id or record.id,
            "status": "COMPLETED" if record.state is State.SUCCEEDED else "PENDING",
            "amount": {
                "value": f"{record.amount.major:f}",
                "currency_code": record.amount.currency,
            },
            "create_time": iso(movement.sent_at or movement.created_at),
        }


def _field_at_fault(refusal: Refusal) -> dict[str, str]:
    """PayPal names one in the body by its JSON pointer."""
    if not (name := refusal.param):
        return {}
    if refusal.code != "parameter_unknown":  # Or the name is the caller's, whatever it looks like.
        if _OUTSIDE_BODY.fullmatch(name):
            return {"field": name}
        name = _FIELDS.get(name, name)
    return {"field": "/" + name.replace(".", "/"), "location": "body"}
