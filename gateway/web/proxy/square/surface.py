"""Square's API for an agent: refunds are judged, support reads pass, and the rest is refused."""

import json
import re
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from gateway import pipeline
from gateway.app.runtime import Runtime
from gateway.domain.actors import Actor
from gateway.domain.records import RequestRecord
from gateway.domain.states import State
from gateway.domain.time import iso
from gateway.processors.square import SquareProcessor
from gateway.services.passthrough.square import SQUARE_READS, SquarePassthrough
from gateway.web.forms import parse_form
from gateway.web.proxy.base import GATEWAY_ID, Refusal, Surface, for_reply, named_processor, single
from gateway.web.proxy.json_body import read_object
from gateway.web.proxy.square.params import parse_refund

SQUARE_JUDGED = ("POST /v2/refunds",)
_OWN_REQUEST = re.compile(rf"GET /v2/refunds/{GATEWAY_ID}")
_VERSION = (r"[0-9]{4}-[0-9]{2}-[0-9]{2}", "it must be an API version, like 2026-11-18")

# Where Square has a code for the same thing. The gateway's other codes are only capitalised.
_CODES = {
    "amount_too_large": "REFUND_AMOUNT_INVALID",
    "charge_already_refunded": "REFUND_AMOUNT_INVALID",
    "charge_not_refundable": "PAYMENT_NOT_REFUNDABLE",
    "idempotency_conflict": "IDEMPOTENCY_KEY_REUSED",
    "invalid_api_key": "UNAUTHORIZED",
    "invalid_request": "BAD_REQUEST",
    "parameter_missing": "MISSING_REQUIRED_PARAMETER",
    "parameter_unknown": "UNKNOWN_BODY_PARAMETER",
    "rate_limit": "RATE_LIMITED",
    "request_too_large": "REQUEST_ENTITY_TOO_LARGE",
    "resource_missing": "NOT_FOUND",
}
_CATEGORIES = {401: "AUTHENTICATION_ERROR", 429: "RATE_LIMIT_ERROR", 503: "API_ERROR"}
_FIELDS = {"amount": "amount_money.amount", "currency": "amount_money.currency"}
_NO_METADATA = " A Square refund has no metadata, so say why in a different reason."


class SquareSurface(Surface):
    routes = (*SQUARE_JUDGED, *SQUARE_READS)

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, SquareFormatter())
        self._passthrough = SquarePassthrough()

    async def handle(self, request: Request, agent: Actor) -> Response:
        context, path = self.runtime.context, f"/{request.path_params['rest']}"
        call = f"{request.method} {path}"
        version = single(request.headers, "Square-Version", *_VERSION)
        if route := _OWN_REQUEST.fullmatch(call):
            return await self.outcome(agent, route["id"])
        named = named_processor(request.headers)
        square = pipeline.route_by_kind(context, agent.name, SquareProcessor.kind, named)
        assert isinstance(square, SquareProcessor)

        if call in SQUARE_JUDGED:
            refund = parse_refund(
                await read_object(request),
                agent_id=agent.name,
                processor_id=square.id,
                api_version=version,
            )
            return self.answers.for_outcome(await self.submit(agent, refund))

        async def read_params() -> str:
            if request.method == "POST":
                return json.dumps(await read_object(request))
            return urlencode(parse_form(request.scope["query_string"]))

        reply = await self._passthrough.relay(
            context, agent, square, call, read_params, api_version=version
        )
        return for_reply(reply)


class SquareFormatter:
    kind = SquareProcessor.kind

    def error(self, refusal: Refusal) -> Response:
        general = "REFUND_ERROR" if "id" in refusal.details else "INVALID_REQUEST_ERROR"
        # The pipeline's names for the two are not Square's, but an unknown field's is the caller's.
        renamed = {} if refusal.code == "parameter_unknown" else _FIELDS
        error = {
            "category": _CATEGORIES.get(refusal.status, general),
            "code": _CODES.get(refusal.code, refusal.code.upper()),
            "detail": refusal.message
            + (_NO_METADATA if refusal.code == "duplicate_refund" else ""),
            **({"field": renamed.get(refusal.param, refusal.param)} if refusal.param else {}),
            "gateway": refusal.details,
        }
        body = json.dumps({"errors": [error]})
        return Response(body, refusal.status, media_type="application/json")

    def paid(self, record: RequestRecord) -> dict[str, Any]:
        movement = record.movement
        refund = {
            "id": movement.processor_refund_id or record.id,
            "status": "COMPLETED" if record.state is State.SUCCEEDED else "PENDING",
            "amount_money": {"amount": record.amount.minor, "currency": record.amount.currency},
            "payment_id": movement.payment_id,
            "created_at": iso(movement.sent_at or movement.created_at),
        }
        return {"refund": refund}
