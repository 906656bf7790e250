"""Spreads a burst of calls out to a processor's own rate limit."""

import asyncio
import time

import httpx

# A read that would wait longer than this is turned away at once. That sheds new refunds before
# anything is reserved for them, and keeps the queue short for the writes that follow.
_LONGEST_READ_WAIT_SECONDS = 2.0


class RateLimited(httpx.AsyncBaseTransport):
    def __init__(self, transport: httpx.AsyncBaseTransport, per_second: int) -> None:
        self._transport = transport
        self._interval = 1 / per_second
        self._next_turn = 0.0

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        now, timeouts = time.monotonic(), request.extensions["timeout"]
        wait, timeout = max(0.0, self._next_turn - now), timeouts["connect"] / 2
        if request.method == "GET":
            timeout = min(timeout, _LONGEST_READ_WAIT_SECONDS)
        if wait > timeout:
            raise httpx.ConnectError("too many calls are waiting under its rate_limit")
        self._next_turn = now + wait + self._interval
        if wait:
            # The wait is part of getting a connection, where failing proves that nothing left.
            timeouts["connect"] -= wait
            await asyncio.sleep(wait)
        return await self._transport.handle_async_request(request)
