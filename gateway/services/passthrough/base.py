"""What every processor's passthrough shares."""

import asyncio
import re
from collections.abc import Awaitable, Iterable

from gateway.domain.errors import Unavailable
from gateway.domain.records import ProcessorReply
from gateway.registry import PROCESSORS
from gateway.support.http import NoAnswer

# Well under the transport's limit, so that slow reads cannot leave refunds without a connection.
_MAX_RELAYS = 256


class Passthrough:
    """Its `relay` raises `NotAllowed` for a call that may not pass, and `Unavailable`."""

    def __init__(self) -> None:
        # Each kind has its share, so that a slow one holds up no other's reads.
        self._slots = asyncio.Semaphore(_MAX_RELAYS // len(PROCESSORS))


def any_of(routes: Iterable[str]) -> re.Pattern[str]:
    """Matches a method and a path, as in `GET /v1/charges/ch_1`."""
    # No dot, slash or escape, so an id cannot lead to another path.
    return re.compile("|".join(route.replace("{id}", "[A-Za-z0-9_-]{1,255}") for route in routes))


async def relayed(brand: str, call: Awaitable[ProcessorReply], doubt: str = "") -> ProcessorReply:
    """Only a definite answer to the agent's own request is the agent's to see."""
    try:
        reply = await call
    except NoAnswer as error:
        raise Unavailable(f"{brand} did not answer ({error}).{doubt}") from error
    if reply.status == 401:
        raise Unavailable(f"{brand} rejected the gateway's own key.")
    if reply.status != 200 and not 400 <= reply.status < 500:
        raise Unavailable(f"{brand} answered HTTP {reply.status}.{doubt}")
    return reply
