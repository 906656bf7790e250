"""Streamable HTTP, with no session so that any replica can answer; and the older SSE."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Sequence
from urllib.parse import unquote, urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from gateway.auth.oauth import Grant
from gateway.domain.actors import Actor
from gateway.domain.errors import TooManyRequests
from gateway.pipeline import InFlight
from gateway.web.mcp.accept import negotiated
from gateway.web.mcp.exchange import Exchange
from gateway.web.mcp.server import build_server
from gateway.web.mcp.tools import CALLER
from gateway.web.operations.operation import Call

MAX_STREAMS = 100
_DRAIN_SECONDS = 0.1
_MESSAGES = "/mcp/messages"


class Transports:
    def __init__(self) -> None:
        self._server = build_server()
        # One for each caller, so that no key can reach another's stream.
        self._sse = defaultdict[Actor, SseServerTransport](lambda: SseServerTransport(_MESSAGES))
        self._open_streams = Counter[Actor]()

    async def streamable_http(
        self, body: bytes, scope: Scope, receive: Receive, send: Send
    ) -> None:
        scope, send = negotiated(scope, send)
        if exchange := Exchange.of(Request(scope), body):
            response = await exchange.answer(self._server)
            await response(scope, receive, send)
            return
        # With no sessions a manager holds nothing, so it can live for just this request.
        manager = StreamableHTTPSessionManager(self._server, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def open_stream(
        self,
        access_ended: Callable[[], Coroutine[None, None, None]],
        grant: Grant | None,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        call: Call = scope[CALLER]
        # An agent's scoped keys count as the agent.
        held = sum(str(actor) == str(call.actor) for actor in self._open_streams.elements())
        if held >= MAX_STREAMS:
            raise TooManyRequests(f"A caller may have {MAX_STREAMS} SSE streams open at once.")
        # The client is told where to post by its public path, whether or not a proxy strips it.
        prefix = unquote(urlsplit(call.context.config.settings.server.url).path)
        drained = _drained(scope["gateway.stopping"], call.context.in_flight)
        endings = [asyncio.create_task(drained), asyncio.create_task(access_ended())]
        self._open_streams[call.actor] += 1
        try:
            async with self._sse[call.actor].connect_sse(
                {**scope, "root_path": prefix, "user": _user(grant)}, _until(endings, receive), send
            ) as (incoming, outgoing):
                options = self._server.create_initialization_options()
                await self._server.run(incoming, outgoing, options)
            if any(ending.done() for ending in endings):
                await send({"type": "http.response.body", "body": b"", "more_body": False})
        finally:
            self._open_streams[call.actor] -= 1
            if not self._open_streams[call.actor]:  # Scoped keys come and go.
                del self._open_streams[call.actor], self._sse[call.actor]
            for ending in endings:
                ending.cancel()

    async def post_to_stream(
        self, grant: Grant | None, scope: Scope, receive: Receive, send: Send
    ) -> None:
        transport = self._sse.get(scope[CALLER].actor) or SseServerTransport(_MESSAGES)
        await transport.handle_post_message({**scope, "user": _user(grant)}, receive, send)


def _user(grant: Grant | None) -> AuthenticatedUser | None:
    """An agent's tokens are many people's. The SDK keeps a stream to the one who opened it."""
    if grant is None:
        return None
    holder = AccessToken(token="", client_id=grant.client_id, subject=grant.subject, scopes=[])
    return AuthenticatedUser(holder)


async def _drained(stopping: asyncio.Event, in_flight: InFlight) -> None:
    """Returns once the gateway is stopping, and refunds under way have been answered."""
    await stopping.wait()
    is_busy = True
    while is_busy:
        is_busy = in_flight.requests > 0
        await asyncio.sleep(_DRAIN_SECONDS)


def _until(endings: Sequence[asyncio.Task[None]], receive: Receive) -> Receive:
    """A stream ends only when its client leaves, so any other ending is told to it as that."""

    async def receive_or_stop() -> Message:
        arrival = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([arrival, *endings], return_when=asyncio.FIRST_COMPLETED)
            return arrival.result() if arrival.done() else {"type": "http.disconnect"}
        finally:
            arrival.cancel()

    return receive_or_stop
