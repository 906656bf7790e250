"""A backtest's only way out to the network: it reads, and it waits out a busy server."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime

import httpx

from gateway.domain.time import system_clock
from gateway.support.http import NoAnswer, exchange

MAX_RETRIES = 5
_ATTEMPT_SECONDS = 60
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 300
# The whole body of OAuth's request for a token, which some processors want before any read.
_TOKEN_GRANT = b"grant_type=client_credentials"
# For callers that set a deadline of their own: it must outlast every attempt and pause.
LONGEST_CALL = timedelta(seconds=(MAX_RETRIES + 1) * (_ATTEMPT_SECONDS + _LONGEST_PAUSE_SECONDS))


class RetryingTransport(httpx.AsyncBaseTransport):
    """Retries 429, 5xx and lost connections. When it gives up, the last result is the caller's."""

    def __init__(
        self,
        transport: httpx.AsyncBaseTransport,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._transport = transport
        self._sleep = sleep

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        is_for_token = request.url.path.endswith("/token") and await request.aread() == _TOKEN_GRANT
        if request.method != ("POST" if is_for_token else "GET"):
            raise RuntimeError(f"a backtest only reads, and must not {request.method}")
        for retry in range(MAX_RETRIES):
            pause = _FIRST_PAUSE_SECONDS * 2**retry
            try:
                response = await self._attempt(request)
            except httpx.TransportError:
                await self._sleep(pause)
                continue
            if response.status_code != 429 and response.status_code < 500:
                return response
            asked = _seconds_to_wait(response.headers.get("Retry-After", ""))
            if asked is not None and asked > _LONGEST_PAUSE_SECONDS:
                raise httpx.TransportError(
                    f"HTTP {response.status_code}: asked to wait {asked:,.0f} s; try again then"
                )
            await self._sleep(pause if asked is None else asked)
        return await self._attempt(request)

    async def _attempt(self, request: httpx.Request) -> httpx.Response:
        headers = {name.decode(): value.decode() for name, value in request.headers.raw}
        try:
            received = await exchange(
                self._transport,
                request.method,
                str(request.url),
                headers=headers,
                body=(await request.aread()).decode(),
                seconds=_ATTEMPT_SECONDS,
            )
        except NoAnswer as error:
            raise httpx.TransportError(str(error)) from error
        body = httpx.ByteStream(received.body)
        return httpx.Response(received.status, headers=received.headers, stream=body)


def _seconds_to_wait(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        moment = parsedate_to_datetime(retry_after)
    except ValueError:
        return None
    return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - system_clock()).total_seconds())
