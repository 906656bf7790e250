"""What the dispatcher needs of whatever it delivers to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from gateway.domain.errors import Unavailable
from gateway.domain.events import Event

LONGEST_BACKOFF = timedelta(hours=1)


class Undelivered(Unavailable):
    """Its message is stored and logged, so it never quotes a URL or what was being sent."""

    def __init__(self, message: str, *, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        # The other side asked to be left alone for this long.
        self.retry_after = retry_after


def read_retry_after(header: str | None) -> timedelta | None:
    if header is None or not header.isascii() or not header.isdecimal():
        return None
    return timedelta(seconds=min(float(header), LONGEST_BACKOFF.total_seconds()))


@dataclass(frozen=True, slots=True, kw_only=True)
class Batching:
    # Deliveries claimed in one transaction.
    batch: int
    # Requests whose events are under way at once. Those of one request go one by one, in order.
    in_flight: int = 1
    # If set, a whole batch is one message, and the next waits this long.
    digest_every: timedelta | None = None


class Destination(Protocol):
    @property
    def batching(self) -> Batching: ...

    async def deliver(self, events: Sequence[Event]) -> bool:
        """One event, unless it takes digests. False if there was no point. Raises `Unavailable`."""


class Nobody:
    """An endpoint that has been removed for good, or a person who no longer has an address."""

    batching = Batching(batch=100)

    async def deliver(self, events: Sequence[Event]) -> bool:
        return False
