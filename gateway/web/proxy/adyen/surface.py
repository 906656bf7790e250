"""Adyen's Checkout API for an agent: refunds are judged, and the rest is refused."""

import json
import re
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from gateway import pipeline
from gateway.app.runtime import Runtime
from gateway.domain.actors import Actor
from gateway.domain.errors import InvalidRequest, NotAllowed
from gateway.domain.records import RequestRecord
from gateway.processors.adyen.adapter import AdyenProcessor
from gateway.processors.adyen.amounts import to_adyen
from gateway.web.proxy.adyen.params import merchant_account, parse_refund
from gateway.web.proxy.base import Refusal, Surface, basic_credentials, named_processor, single
from gateway.web.proxy.json_body import read_object

# A live address has `/checkout` before the version. The refund is sent in the gateway's own.
_ON_PAYMENT = re.compile(
    r"POST /(?:checkout/)?v[0-9]{2}/payments/"
    r"(?P<id>[A-Za-z0-9_-]{1,255})/(?P<verb>refunds|reversals)"
)
_KEY = (r"[^\x00-\x1f]{1,64}", "it must be 1 to 64 characters long")
_NO_REVERSALS = (
    "A reversal names no amount, and Adyen would choose whether it cancels or refunds, so the "
    "gateway cannot judge it. Ask for the amount at POST /payments/{pspReference}/refunds. To "
    "cancel a payment that has not been captured, ask a person."
)

# Where Adyen has a status and a code for the same thing. Its SDK takes a 404 for a network's fault.
_CODES = {"resource_missing": (422, "167"), "invalid_api_key": (401, "000")}
_TYPES = {401: "security", 403: "security", 429: "security", 503: "internal"}
_NO_METADATA = " An Adyen refund has no metadata, so say why in a different reference."


class AdyenSurface(Surface):
    routes = ("POST /v72/payments/{id}/refunds",)

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, AdyenFormatter(runtime))

    def presented_key(self, request: Request) -> str:
        """As the API key, or as the password beside any user's name."""
        as_adyen_takes_it = (
            request.headers.get("X-API-Key") or basic_credentials(request.headers)[1]
        )
        return as_adyen_takes_it or super().presented_key(request)

    async def handle(self, request: Request, agent: Actor) -> Response:
        call = f"{request.method} /{request.path_params['rest']}"
        if not (route := _ON_PAYMENT.fullmatch(call)):
            raise NotAllowed(
                f"The gateway does not allow {call[:120]}. It takes refunds at POST "
                "/v72/payments/{pspReference}/refunds. For anything else, ask a person.",
                code="route_not_allowed",
            )
        if route["verb"] == "reversals":
            raise NotAllowed(_NO_REVERSALS, code="route_not_allowed")
        body = await read_object(request)
        refund = parse_refund(
            body,
            route["id"],
            agent_id=agent.name,
            processor_id=self._processor(
                agent, merchant_account(body), named_processor(request.headers)
            ),
            idempotency_key=single(request.headers, "Idempotency-Key", *_KEY),
        )
        return self.answers.for_outcome(await self.submit(agent, refund))

    def _processor(self, agent: Actor, merchant: str, named: str | None) -> str:
        for processor in pipeline.processors_open_to(self.runtime.context, agent.name):
            is_meant = (
                isinstance(processor, AdyenProcessor) and processor.merchant_account == merchant
            )
            if is_meant and named in (None, processor.id):
                return processor.id
        message = f"This agent may not use the merchant account {merchant[:80]!r}."
        raise NotAllowed(message, code="account_not_allowed")


class AdyenFormatter:
    kind = AdyenProcessor.kind

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def error(self, refusal: Refusal) -> Response:
        status, code = _CODES.get(refusal.code, (refusal.status, refusal.code))
        error = {
            "status": status,
            "errorCode": code,
            "message": refusal.message + (_NO_METADATA if code == "duplicate_refund" else ""),
            "errorType": _TYPES.get(status, "validation"),
            "gateway": refusal.details,
        }
        return Response(json.dumps(error), status, media_type="application/json")

    def paid(self, record: RequestRecord) -> dict[str, Any]:
        movement = record.movement
        answer: dict[str, Any] = {
            "paymentPspReference": movement.payment_id,
            "pspReference": movement.processor_refund_id or record.id,
            "status": "received",
        }
        with suppress(InvalidRequest):  # Another processor may have paid what Adyen could not.
            answer["amount"] = to_adyen(record.amount)
        processor = self._runtime.context.processors.get(movement.processor_id)
        if isinstance(processor, AdyenProcessor):
            answer["merchantAccount"] = processor.merchant_account
        return answer
