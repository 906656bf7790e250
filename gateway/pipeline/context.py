"""What the pipeline's steps share."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gateway.config import Config
from gateway.domain.errors import Overloaded, Unavailable
from gateway.domain.money import RateBook
from gateway.domain.payments import ProcessorAccount
from gateway.domain.time import Clock
from gateway.ledger import Ledger, LedgerUnavailable, Transaction
from gateway.processors.base import Processor
from gateway.support import metrics

# Catching up is usually one read, so a request that arrives meanwhile is better served by waiting.
_READY_TIMEOUT_SECONDS = 3.0
_POLL_SECONDS = 0.05
_FIRST_RETRY_SECONDS = 1.0
_LAST_RETRY_SECONDS = 300.0

T = TypeVar("T")

_REWRITE_PAUSE_SECONDS = 1.0


class Readiness:
    """Whether this process has seen enough of the processors' refunds to judge new ones.

    A ledger cannot tell that it was restored from a backup, so every start catches up first.
    """

    def __init__(self) -> None:
        # Read up to the present at least once since this process started.
        self.caught_up: set[ProcessorAccount] = set()
        self.imported: set[ProcessorAccount] = set()
        self.imported_so_far: dict[ProcessorAccount, int] = {}
        # Nothing in the config is left to wait for. It saves each request from working that out.
        self.is_complete = False
        self._failures: dict[ProcessorAccount, tuple[float, float]] = {}

    def for_new_config(self) -> "Readiness":
        """A copy, so that a pass still running on the old config cannot call it complete."""
        fresh = Readiness()
        fresh.caught_up, fresh.imported = set(self.caught_up), set(self.imported)
        return fresh

    def problems(
        self, to_catch_up: Collection[ProcessorAccount], to_import: Collection[ProcessorAccount]
    ) -> Iterator[str]:
        for account in sorted({*to_catch_up, *to_import}, key=str):
            failing = ", which cannot be read just now" if account in self._failures else ""
            if account in to_import and account not in self.imported:
                count = self.imported_so_far.get(account, 0)
                yield f"importing earlier refunds ({count:,} so far) from {account}{failing}"
            elif account in to_catch_up and account not in self.caught_up:
                yield f"catching up with {account}{failing}"

    async def wait_for(
        self, to_catch_up: Collection[ProcessorAccount], to_import: Collection[ProcessorAccount]
    ) -> None:
        """Raises `Unavailable`."""
        gives_up_at = time.monotonic() + _READY_TIMEOUT_SECONDS
        # Somebody is waiting, so a long back-off is cut short.
        for account, (failed_at, _) in self._failures.items():
            self._failures[account] = (failed_at, _FIRST_RETRY_SECONDS)
        while problem := next(self.problems(to_catch_up, to_import), None):
            if time.monotonic() > gives_up_at:
                raise Unavailable(f"The gateway is still {problem}.")
            await asyncio.sleep(_POLL_SECONDS)

    def may_try(self, account: ProcessorAccount) -> bool:
        failed_at, wait = self._failures.get(account, (float("-inf"), 0.0))
        return time.monotonic() >= failed_at + wait

    def note_failure(self, account: ProcessorAccount) -> None:
        _, wait = self._failures.get(account, (0.0, _FIRST_RETRY_SECONDS / 2))
        self._failures[account] = (time.monotonic(), min(2 * wait, _LAST_RETRY_SECONDS))

    def note_success(self, account: ProcessorAccount) -> None:
        self._failures.pop(account, None)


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
    rates: RateBook
    clock: Clock
    in_flight: InFlight = field(default_factory=InFlight)
    readiness: Readiness = field(default_factory=Readiness)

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
