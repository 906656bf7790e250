"""The queue of writes, which each database's writer commits in groups.

A commit costs a disk flush however little it holds, so sharing one is what makes durable writes
fast. Nobody hears a result before the commit has returned.

A write that fails after writing is undone by rolling its group back and running the others again.
That is rare, and cheaper than a savepoint for every write.
"""

import asyncio
import contextvars
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from gateway.ledger.db.sql import LedgerUnavailable, Query, Transaction

T = TypeVar("T")

# Bounds how long other processes are locked out, and the loop is kept from other work.
GROUP_SECONDS = 0.03


@dataclass(slots=True)
class Write:
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    # When it stops waiting for the database.
    deadline: float
    # What it is likely to read.
    ahead: Sequence[Query[Any]]
    result: Any = None
    error: Exception | None = None

    def deliver(self) -> None:
        if self.future.cancelled():
            return
        if self.error is None:
            self.future.set_result(self.result)
        elif isinstance(self.error, StopIteration):  # A future cannot carry it.
            self.future.set_exception(RuntimeError("a ledger write raised StopIteration"))
        else:
            self.future.set_exception(self.error)


class GroupCommitter(ABC):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ledger-write")
        self._queue: deque[Write] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._closed = False

    def submit(
        self, work: Callable[[Transaction], T], ahead: Sequence[Query[Any]] = ()
    ) -> asyncio.Future[T]:
        """Once submitted, `work` runs to its end even if the future is cancelled."""
        if self._closed:
            raise LedgerUnavailable
        deadline = time.monotonic() + self._wait_seconds()
        write = Write(work, self._loop.create_future(), deadline, ahead)
        self._queue.append(write)
        if self._draining is None or self._draining.done():
            # It commits for every caller, so what it logs must not carry the ids of this one.
            self._draining = asyncio.create_task(self._drain(), context=contextvars.Context())
        return write.future

    async def close(self) -> None:
        """Finish what is queued, then stop."""
        self._closed = True
        if self._draining:
            await self._draining
        self._thread.shutdown()
        self._disconnect()

    async def _drain(self) -> None:
        while self._queue:
            for write in await self._next_group():
                write.deliver()

    @abstractmethod
    async def _next_group(self) -> list[Write]:
        """Take writes off the queue, and return them once each has a final result or error."""

    @abstractmethod
    def _wait_seconds(self) -> float: ...

    @abstractmethod
    def _disconnect(self) -> None: ...
