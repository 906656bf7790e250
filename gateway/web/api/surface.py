"""Turns an HTTP request into an operation's arguments, and its result into `{data, error}`."""

import json
from collections.abc import Iterable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.app.runtime import Runtime
from gateway.domain.errors import GatewayError, InvalidRequest
from gateway.domain.inputs import invalid
from gateway.domain.messages import ENGLISH, Language
from gateway.support.lazy import Lazy
from gateway.web.api import endpoints, openapi
from gateway.web.api.endpoints import Endpoint
from gateway.web.forms import parse_form, read_body
from gateway.web.operations.failures import Error
from gateway.web.operations.json_text import check_text, parse_json
from gateway.web.operations.operation import (
    Call,
    Result,
    envelope,
    language_of,
    language_of_refusal,
)

INTERFACE = "api"


class ApiSurface:
    """An ASGI app, so that every path and method is answered in the API's shape."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        url = runtime.context.config.settings.server.url
        self._document = Lazy(lambda: json.dumps(openapi.document(url)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._route(Request(scope, receive))
        await response(scope, receive, send)

    async def _route(self, request: Request) -> Response:
        path = "/" + request.path_params["rest"].removesuffix("/")
        if (request.method, path) == ("GET", openapi.PATH):
            return Response(await self._document.get(), media_type="application/json")
        here = endpoints.at(path)
        for endpoint in here:
            if endpoint.method == request.method:
                return await self._perform(request, endpoint, path)
        if not here:
            return _no_route("not_found", f"There is no such route: see /api{openapi.PATH}.")
        allowed = ", ".join(endpoint.method for endpoint in here)
        response = _no_route("method_not_allowed", f"This route takes only {allowed}.")
        response.headers["Allow"] = allowed
        return response

    async def _perform(self, request: Request, endpoint: Endpoint, path: str) -> Response:
        operation, call = endpoint.operation, None
        try:
            call = await Call.authenticated(
                self._runtime, request.headers, INTERFACE, operation.name
            )
            operation.check_caller(call)
            given = _merged(call.take_language(await _arguments(request, endpoint, path)))
        except GatewayError as error:
            refusal = operation.refuse(error, call.actor if call else None, INTERFACE)
            return _respond(refusal, language_of_refusal(self._runtime, request.headers, call))
        result = await operation.perform(call, given)
        response = _respond(result, language_of(call), _success_status(endpoint, call, result))
        if call.is_replay:
            response.headers["Idempotent-Replayed"] = "true"
        return response


async def _arguments(request: Request, endpoint: Endpoint, path: str) -> list[tuple[str, Any]]:
    """From the path, the query, the body and `Idempotency-Key`. None of them is passed over."""
    matched = endpoint.pattern.fullmatch(path)
    assert matched is not None
    pairs: list[tuple[str, Any]] = [*matched.groupdict().items()]
    pairs += parse_form(request.scope["query_string"])
    if "idempotency_key" in endpoint.operation.arguments.model_fields:
        pairs += (("idempotencyKey", key) for key in request.headers.getlist("idempotency-key"))
    if (body := await read_body(request)).strip():
        if not isinstance(sent := parse_json(body), dict):
            raise InvalidRequest("The body must be a JSON object.")
        check_text(sent)
        pairs += sent.items()
    return pairs


def _merged(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for name, value in pairs:
        if value is not None and merged.setdefault(name, value) != value:
            raise invalid(name, "it was given twice, with different values")
    return merged


def _success_status(endpoint: Endpoint, call: Call, result: Result | Error) -> int:
    if not endpoint.creates:
        return 200
    if getattr(result, "status", None) == "pending":
        return 202
    return 200 if call.is_replay else 201


def _no_route(code: str, problem: str) -> Response:
    return _respond(
        Error(code=code, message=f"{problem} This call moved no money.", money_moved="no"), ENGLISH
    )


def _respond(result: Result | Error, language: Language, success_status: int = 200) -> Response:
    status, headers = success_status, {"Cache-Control": "no-store"}
    if isinstance(result, Error):
        status, headers = result.status, headers | result.headers
    body = json.dumps(envelope(result, language))
    return Response(body, status, headers, media_type="application/json")
