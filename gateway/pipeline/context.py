"""What the pipeline's steps share."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar

from gateway.config import Config
from gateway.domain.errors import Overloaded
from gateway.domain.money import RateBook
from gateway.domain.payments import Payment, ProcessorAccount
from gateway.domain.records import Movement
from gateway.domain.requests import NO_PROCESSOR
from gateway.domain.time import CLOCK_SKEW, Clock
from gateway.ledger import Ledger, LedgerUnavailable, Transaction
from gateway.orders import OrderSource
from gateway.pipeline.backoff import Backoff
from gateway.pipeline.readiness import Readiness
from gateway.policy.caps import Scope
from gateway.processors.base import Processor
from gateway.support import metrics

T = TypeVar("T")

_REWRITE_PAUSE_SECONDS = 1.0
# A lease outlasts the processor's timeout by this much, which leaves time to settle.
_LEASE_MARGIN = timedelta(seconds=10)


class InFlight:
    """Work that must finish whether or not anyone is still waiting for it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self.is_finishing = False
        # Requests for money that are between arrival and answer.
        self.requests = 0

    @property
    def tasks(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`. Cancelling the caller does not cancel it."""
        return await asyncio.shield(self.start(work))

    async def finish(self) -> None:
        self.is_finishing = True
        while self._tasks:
            await asyncio.wait(self._tasks)


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    config: Config
    ledger: Ledger
    processors: Mapping[str, Processor]
    # `None` without `[orders]`.
    orders: OrderSource | None = None
    rates: RateBook
    clock: Clock
    in_flight: InFlight = field(default_factory=InFlight)
    readiness: Readiness = field(default_factory=Readiness)
    # Of the holds that are cleared to be sent and whose payments cannot be read: when each first
    # could not, and when to try it again.
    stalled_since: dict[str, datetime] = field(default_factory=dict)
    releases: Backoff[str] = field(default_factory=Backoff)
    # By payment, of those with unpriced claims.
    order_reads: Backoff[str] = field(default_factory=Backoff)

    @contextmanager
    def counting_request(self) -> Iterator[None]:
        """Raises `Overloaded` while `server.max_in_flight` requests for money are under way."""
        if self.in_flight.requests >= self.config.settings.server.max_in_flight:
            metrics.SHED.inc()
            raise Overloaded
        self.in_flight.requests += 1
        began = time.monotonic()
        try:
            yield
        finally:
            self.in_flight.requests -= 1
            metrics.REQUEST_SECONDS.observe(time.monotonic() - began)

    def accounts(self, agents: Iterable[str] | None = None) -> set[ProcessorAccount]:
        """The readable accounts that these agents can refund from; by default, any agent."""
        policies = [self.config.policies[name] for name in agents or self.config.policies]
        names = {n for policy in policies for n in policy.processors} if agents else self.processors
        accounts = {ProcessorAccount(name, None) for name in names}
        accounts.update(
            ProcessorAccount(name, connected_id)
            for policy in policies
            for name in policy.processors
            for connected_id in policy.accounts
            if self.processors[name].capabilities.has_connected_accounts
        )
        return {a for a in accounts if self.processors[a.processor_id].capabilities.reads_refunds}

    def accounts_behind(self) -> set[ProcessorAccount]:
        """Those from which the ledger may still lack refunds, as it does after a restore."""
        return self.accounts() - self.readiness.caught_up

    def accounts_to_catch_up(self, agent_id: str) -> set[ProcessorAccount]:
        """Those at which a restored ledger could lack something that counts in the agent's caps."""
        caps = self.config.policies[agent_id].caps
        is_shared = any(cap.scope is Scope.ALL_AGENTS for cap in caps)
        return self.accounts(None if is_shared else [agent_id]) & (self.readiness.at_start or set())

    def unimported(self) -> set[ProcessorAccount]:
        return set() if self.readiness.is_complete else self.accounts() - self.readiness.imported

    def is_importing(self, payment: Payment) -> bool:
        return ProcessorAccount(payment.processor_id, payment.account) in self.unimported()

    def imports_awaited(
        self, payment: Payment, payer_key: str, email_key: str | None
    ) -> set[ProcessorAccount]:
        """The accounts whose first import may yet add to this payer's history."""
        own, unimported = payment.processor_id, self.unimported()
        at_own = {account for account in unimported if account.processor_id == own}
        elsewhere = unimported - at_own if email_key or own == NO_PROCESSOR else set()
        return elsewhere if self.readiness.payers_read.get((own, payer_key)) else at_own | elsewhere

    def other_processors(self, processor_id: str | None) -> list[str]:
        """A job runs once for each processor, and leaves out what these others' jobs will do."""
        return [name for name in self.processors if processor_id not in (None, name)]

    def lease_on(self, processor_id: str) -> timedelta:
        processor = self.processors.get(processor_id)
        return (processor.timeout if processor else timedelta()) + _LEASE_MARGIN

    def is_under_way(self, movement: Movement) -> bool:
        """It is leased, and not for longer than any lease is, as by a clock that was wrong."""
        now = self.clock()
        longest = self.lease_on(movement.processor_id) + CLOCK_SKEW
        return movement.is_leased(now) and not movement.is_leased(now + longest)


async def write_eventually(context: Context, work: Callable[[Transaction], T]) -> T | None:
    """Make a write that is owed: what it records is in memory only, as the ledger was down.

    Run it under `context.in_flight`. `None` if the gateway stops before the ledger is back.
    """
    is_last_try = False
    while not is_last_try:
        await asyncio.sleep(_REWRITE_PAUSE_SECONDS)
        is_last_try = context.in_flight.is_finishing
        with suppress(LedgerUnavailable):
            return await context.ledger.write(work)
    return None
