"""Delivers the outbox's events at least once, without one endpoint delaying another."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from gateway.delivery.base import LONGEST_BACKOFF, Destination, Undelivered
from gateway.delivery.endpoints import EndpointRegistry
from gateway.domain.errors import Unavailable
from gateway.domain.time import Period
from gateway.ledger import Ledger, LedgerUnavailable, Transaction, notices, outbox
from gateway.ledger.outbox import Delivery, Status
from gateway.pipeline import Context
from gateway.support import logs

_GRACE_SECONDS = 2
_PRUNE_EVERY = timedelta(minutes=10)
# No endpoint has this name: each of theirs has a colon.
_PRUNING = "pruning"

# The waits between attempts. They add up to nearly three days, which covers a weekend.
RETRY_WAITS = (
    *(timedelta(seconds=seconds) for seconds in (2, 10, 60)),
    *(timedelta(minutes=minutes) for minutes in (5, 30)),
    *(timedelta(hours=hours) for hours in (2, 6, 12, 24, 24)),
)
# No attempt starts later than this into a batch, or lasts longer than that.
_STARTING_SECONDS = 2
_ATTEMPT_SECONDS = 20
# If the process dies, the batch falls due again after this long.
_CLAIM = timedelta(seconds=_STARTING_SECONDS + _ATTEMPT_SECONDS + 3)

# What goes out as one message.
Parcel = Sequence[Delivery]

KEEP_DELIVERED = timedelta(days=7)
KEEP_DEAD = timedelta(days=30)
_PRUNE_BATCH_SIZE = 200


class Dispatcher:
    def __init__(self, registry: Callable[[], EndpointRegistry]) -> None:
        """`registry` is asked for each batch, so that a reload applies to a backlog."""
        self._registry = registry
        self._rounds: dict[str, asyncio.Task[None]] = {}
        self._backoffs: dict[str, Period] = {}
        self._stopping = asyncio.Event()

    async def dispatch(self) -> None:
        """One pass of the background worker: start a round for each endpoint with events due."""
        context = self._registry().context
        now = context.clock()
        # One that has yet to start was begun by a clock that has since been put back.
        self._backoffs = {n: one for n, one in self._backoffs.items() if one.start <= now < one.end}
        for endpoint in await context.ledger.read(outbox.endpoints_due(now)):
            if self._is_free(endpoint):
                self._start(endpoint, self._drain(endpoint))
        if self._is_free(_PRUNING):
            self._backoffs[_PRUNING] = Period(now, now + _PRUNE_EVERY)
            self._start(_PRUNING, prune(context.ledger, now))

    async def aclose(self) -> None:
        """Give attempts under way a moment to end. Those cut short are made again after a start."""
        self._stopping.set()
        if rounds := list(self._rounds.values()):
            _, unfinished = await asyncio.wait(rounds, timeout=_GRACE_SECONDS)
            for task in unfinished:
                task.cancel()
            await asyncio.wait(rounds)

    def _is_free(self, name: str) -> bool:
        return name not in self._rounds and name not in self._backoffs

    def _start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await work
            except LedgerUnavailable:
                pass  # Already logged. Any claim lapses, and a later pass tries again.
            except Exception:
                logs.exception("delivery_crashed", endpoint=name)
            finally:
                del self._rounds[name]

        self._rounds[name] = asyncio.create_task(run())

    async def _drain(self, endpoint: str) -> None:
        while not self._stopping.is_set():
            registry = self._registry()
            destination = await registry.find(endpoint)
            batch = Batch(registry.context, endpoint, destination, self._stopping)
            await batch.run()
            if batch.backoff:
                self._backoffs[endpoint] = batch.backoff
            # Waiting for the next pass lets events gather, and spares an endpoint that is down.
            if batch.backoff or not batch.was_full_and_got_through:
                return


class Batch:
    """Claims some of an endpoint's deliveries, attempts them, and notes how they went."""

    def __init__(
        self, context: Context, endpoint: str, destination: Destination, stopping: asyncio.Event
    ) -> None:
        self._context = context
        self._endpoint = endpoint
        self._destination = destination
        self._stopping = stopping
        self._results: dict[str, Delivery] = {}
        self.was_full_and_got_through = False
        # The endpoint is to be left alone meanwhile.
        self.backoff: Period | None = None

    async def run(self) -> None:
        ledger, batching, now = (
            self._context.ledger,
            self._destination.batching,
            self._context.clock(),
        )
        until = now + _CLAIM
        claimed = await ledger.write(
            lambda tx: outbox.claim(tx, self._endpoint, batching.batch, now, until)
        )
        if not claimed:
            return
        lanes, closes_at = iter(self._lanes(claimed)), time.monotonic() + _STARTING_SECONDS
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(batching.in_flight, len(claimed))):
                    workers.create_task(self._work(lanes, closes_at))
        finally:
            # One with no result goes back to its place in the queue, and has used up no attempt.
            noted = [
                self._results.get(one.event.id) or replace(one, attempts=one.attempts - 1)
                for one in claimed
            ]
            await ledger.write(lambda tx: outbox.note(tx, noted, until))
        self._log()
        got_through = any(not one.last_error for one in self._results.values())
        self.was_full_and_got_through = got_through and len(claimed) == batching.batch

    def _lanes(self, claimed: list[Delivery]) -> list[list[Parcel]]:
        if self._destination.batching.digest_every:
            return [[claimed]]
        by_request: dict[str, list[Parcel]] = defaultdict(list)
        for delivery in claimed:
            by_request[delivery.event.request_id or delivery.event.id].append([delivery])
        return list(by_request.values())

    async def _work(self, lanes: Iterator[list[Parcel]], closes_at: float) -> None:
        for lane in lanes:
            for parcel in lane:
                if self.backoff or self._stopping.is_set() or time.monotonic() > closes_at:
                    return
                await self._attempt(parcel)

    async def _attempt(self, parcel: Parcel) -> None:
        try:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                was_sent = await self._destination.deliver([one.event for one in parcel])
        except Unavailable as error:
            pause = error.retry_after if isinstance(error, Undelivered) else None
            self._back_off(pause)
            self._fail(parcel, str(error), pause)
        except TimeoutError:
            self._fail(parcel, "timed out")
        except Exception as error:
            # One event that cannot be handled must not block those behind it.
            logs.exception("delivery_crashed", endpoint=self._endpoint)
            self._fail(parcel, f"the gateway failed with {type(error).__name__}")
        else:
            self._back_off(self._destination.batching.digest_every)
            status = Status.DELIVERED if was_sent else Status.SKIPPED
            for one in parcel:
                done = replace(one, status=status, due_at=None, last_error=None)
                self._results[one.event.id] = done

    def _back_off(self, pause: timedelta | None) -> None:
        if pause and not self.backoff:
            now = self._context.clock()
            self.backoff = Period(now, now + pause)

    def _fail(self, parcel: Parcel, error: str, pause: timedelta | None = None) -> None:
        now = self._context.clock()
        for one in parcel:
            if one.attempts > len(RETRY_WAITS):
                failed = replace(one, status=Status.DEAD, due_at=None, last_error=error)
            else:
                wait = max(RETRY_WAITS[one.attempts - 1], pause or timedelta())
                failed = replace(one, due_at=now + wait, last_error=error)
            self._results[one.event.id] = failed

    def _log(self) -> None:
        """A line for each way in which they ended, since a batch can hold hundreds."""
        alike: dict[tuple[Status, str | None], list[str]] = defaultdict(list)
        for event_id, one in self._results.items():
            alike[one.status, one.last_error].append(event_id)
        for (status, error), ids in alike.items():
            (logs.warning if error else logs.info)(
                "delivery",
                endpoint=self._endpoint,
                status=status,
                error=error,
                count=len(ids),
                event_id=ids[0],
            )


async def reschedule(context: Context) -> None:
    """One pass of the background worker: what a wrong clock has put off falls due at once."""

    def bring_forward(tx: Transaction) -> int:
        now = context.clock()
        return outbox.bring_forward(tx, _horizon(now), now)

    is_needed = await context.ledger.report(outbox.any_beyond(_horizon(context.clock())))
    if is_needed and (count := await context.ledger.write(bring_forward)):
        logs.warning("dated_ahead", what="deliveries", count=count)


def _horizon(now: datetime) -> outbox.Horizon:
    return outbox.Horizon(now + _CLAIM, [now + max(wait, LONGEST_BACKOFF) for wait in RETRY_WAITS])


async def prune(ledger: Ledger, now: datetime) -> None:
    """Forget old events. The journal, not the outbox, is the record of what happened."""
    events = outbox.spent(now - KEEP_DELIVERED, now - KEEP_DEAD, _PRUNE_BATCH_SIZE)
    while event_ids := await ledger.report(events):
        await ledger.write(partial(outbox.forget, event_ids=event_ids))
    while request_ids := await ledger.report(notices.spent(now - KEEP_DEAD, _PRUNE_BATCH_SIZE)):
        await ledger.write(partial(notices.forget, request_ids=request_ids))
