"""Checks the key or token, the origin and the body of every MCP request before the SDK sees it.

The SDK's bearer middleware wants one set of scopes for all, and cannot say why it refuses a token.
"""

import asyncio
import json
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.app.runtime import Runtime
from gateway.auth.keys import check_scoped_if_required, is_meant_as_key
from gateway.auth.oauth import BadToken, Grant
from gateway.config.mcp_access import origin_of
from gateway.domain.errors import GatewayError, NotAllowed, NotFound, Unauthenticated, Unavailable
from gateway.domain.messages import Language
from gateway.support import logs
from gateway.support.lazy import Lazy
from gateway.web.forms import read_body
from gateway.web.mcp.discovery import challenge
from gateway.web.mcp.tools import CALLER
from gateway.web.operations import failures, language
from gateway.web.operations.json_text import as_parsed
from gateway.web.operations.operation import Call, key_in, language_of_refusal

if TYPE_CHECKING:
    from gateway.web.mcp.transports import Transports

INTERFACE = "mcp"

_INVALID_REQUEST = -32600
# Another replica may end a key, so only the ledger can say.
_KEY_CHECK_SECONDS = 1.0


class Gate:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._transports = Lazy(_load)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        allowed = self._runtime.context.config.settings.server.allowed_origins
        if Headers(scope=scope).get("origin") not in allowed:
            await self._serve(scope, receive, send)
            return
        # Made for each request, since a reload can change the list. A preflight carries no key.
        cors = CORSMiddleware(
            self._serve,
            allow_origins=allowed,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("*",),
            allow_private_network=True,
            expose_headers=("Retry-After", "WWW-Authenticate"),
        )
        await cors(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, call = Request(scope, receive), None
        context, credential = self._runtime.context, key_in(request.headers)
        try:
            if grant := await self._grant(credential):
                asked = request.headers.getlist(language.HEADER)
                call = Call(context, grant.as_caller(), INTERFACE, languages=asked)
                self._runtime.keys.count_request(context, grant.agent_id)
            else:
                call = await Call.authenticated(self._runtime, request.headers, INTERFACE)
            check_scoped_if_required(call.context, call.actor)
            self._check_origin(request)
            if body := await read_body(request):
                body = as_parsed(body)  # The SDK would take 10.00, or the last of two amounts.
            transports = await self._transports.get()
            serve: ASGIApp
            match request.method, request.path_params.get("rest", ""):
                case _, "":
                    serve = partial(transports.streamable_http, body)
                case "GET", "sse":
                    ended = (
                        partial(self._token_ended, grant, credential)
                        if grant
                        else partial(self._key_ended, call, credential)
                    )
                    serve = partial(transports.open_stream, ended, grant)
                case "POST", "messages":
                    serve = partial(transports.post_to_stream, grant)
                case _:
                    raise NotFound("MCP is at /mcp, or for the older SSE transport at /mcp/sse.")
            await serve({**scope, CALLER: call}, _replaying(body, receive), send)
        except GatewayError as error:
            refusal = _refusal(
                error, call, language_of_refusal(self._runtime, request.headers, call)
            )
            if (tokens := self._runtime.access_tokens) and (
                header := challenge(tokens.resource, error, sent_any=bool(credential))
            ):
                refusal.headers["WWW-Authenticate"] = header
            await refusal(scope, receive, send)

    async def _grant(self, credential: str) -> Grant | None:
        """`None` if it is to be taken as a key. Raises `GatewayError`."""
        tokens = self._runtime.access_tokens
        if tokens is None or is_meant_as_key(credential):
            return None
        if not credential:
            raise Unauthenticated(
                f"Send an access token from {tokens.resource.issuer}, or a gateway key, "
                "as `Authorization: Bearer ...`."
            )
        return await tokens.verify(credential)

    async def _token_ended(self, grant: Grant, token: str) -> None:
        """Returns once it would no longer open the same stream, as after expiry or a reload."""
        with suppress(GatewayError):
            while await self._grant(token) == grant:  # noqa: ASYNC110 (no event says so)
                await asyncio.sleep(_KEY_CHECK_SECONDS)

    async def _key_ended(self, call: Call, key: str) -> None:
        """Returns once a scoped key has stopped working, and never for another."""
        if call.actor.scope is None:
            await asyncio.Event().wait()
        with suppress(Unauthenticated):
            while True:
                await asyncio.sleep(_KEY_CHECK_SECONDS)
                with suppress(Unavailable):
                    await self._runtime.keys.find_scoped(self._runtime.context, key)

    def _check_origin(self, request: Request) -> None:
        """MCP requires this. `Host` may be anything, as a page that rebinds DNS has no key."""
        server = self._runtime.context.config.settings.server
        allowed = {origin_of(server.url), origin_of(server.local_url), *server.allowed_origins}
        if any(origin.lower() not in allowed for origin in request.headers.getlist("origin")):
            message = "MCP takes calls from another site only if `server.allowed_origins` has it."
            raise NotAllowed(message, code="origin_not_allowed")


def _load() -> "Transports":
    """The SDK takes a second to import, and memory that a gateway without MCP should not pay."""
    # It defines over 500 models, and a server uses a few dozen. Those are built when first used.
    BaseModel.model_config["defer_build"] = True
    try:
        from gateway.web.mcp.transports import Transports
    finally:
        BaseModel.model_config.pop("defer_build", None)
    return Transports()


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _refusal(error: GatewayError, call: Call | None, spoken: Language) -> Response:
    refusal = failures.for_error(error, moves_money=True)
    caller = str(call.actor) if call else None
    if isinstance(error, BadToken):
        logs.note(oauth_refusal=error.cause)
    logs.info(
        "refused", caller=caller, interface=INTERFACE, status=refusal.status, code=refusal.code
    )
    data = refusal.in_language(spoken)
    problem = {"code": _INVALID_REQUEST, "message": refusal.message, "data": data}
    body = json.dumps({"jsonrpc": "2.0", "id": None, "error": problem})
    return Response(body, refusal.status, refusal.headers, media_type="application/json")
