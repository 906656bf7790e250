"""Runs background jobs. Among the processes that share a ledger, one holds the shared ones."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from gateway.domain.errors import Unavailable
from gateway.domain.time import system_clock
from gateway.ledger import Ledger, Transaction, leases
from gateway.support import logs

_LEASE_NAME = "background"
_LEASE = timedelta(seconds=8)
_RENEW_SECONDS = 2.0
_STANDBY_SECONDS = 0.2
_AFTER_FAILURE_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    one_pass: Callable[[], Awaitable[object]]
    # Jobs poll the ledger, which is how they see what other processes wrote.
    # With `None`, one pass that succeeds is the last.
    pause_seconds: float | None = 0.25
    # False if every process must run it for itself.
    is_shared: bool = True


class _Lease:
    """It saves duplicate work. Each job is also safe if two processes overlap as it moves."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._holder = secrets.token_hex(8)
        self._held_until = 0.0
        self._seen: leases.Lease | None = None
        self._seen_since = 0.0

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    async def renew(self) -> None:
        asked_at = time.monotonic()
        # Its expiry is by another clock, which may be far ahead. One that has stood unrenewed for
        # a whole term has lapsed, whatever it says.
        lapsed = self._seen if asked_at - self._seen_since >= _LEASE.total_seconds() else None

        def claim(tx: Transaction) -> leases.Lease | None:
            """Return the lease that is in the way."""
            if lapsed and lapsed == tx.read(leases.find(_LEASE_NAME)):
                leases.release(tx, _LEASE_NAME, lapsed.holder)
            now = system_clock()
            if leases.claim(tx, _LEASE_NAME, self._holder, now, now + _LEASE):
                return None
            return tx.read(leases.find(_LEASE_NAME))

        anothers = await self._ledger.write(claim)
        self._held_until = 0.0 if anothers else asked_at + _LEASE.total_seconds()
        if anothers != self._seen:
            self._seen, self._seen_since = anothers, time.monotonic()

    async def release(self) -> None:
        with suppress(Unavailable):
            await self._ledger.write(lambda tx: leases.release(tx, _LEASE_NAME, self._holder))


@asynccontextmanager
async def running(ledger: Ledger, jobs: Iterable[Job]) -> AsyncIterator[None]:
    lease = _Lease(ledger)
    renewal = Job("lease", lease.renew, _RENEW_SECONDS, is_shared=False)
    tasks = [asyncio.create_task(_keep_running(job, lease)) for job in (renewal, *jobs)]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        if lease.is_held:
            await lease.release()


async def _keep_running(job: Job, lease: _Lease) -> None:
    while True:
        if job.is_shared and not lease.is_held:
            await asyncio.sleep(_STANDBY_SECONDS)
            continue
        pause = job.pause_seconds
        try:
            await job.one_pass()
        except Exception as error:
            pause = _AFTER_FAILURE_SECONDS if job.is_shared else _RENEW_SECONDS
            log_failure(job.name, error)
        if pause is None:
            return
        await asyncio.sleep(pause)


def log_failure(job_name: str, error: Exception) -> None:
    if not isinstance(error, Unavailable):  # Whatever was unavailable has said so.
        logs.exception("worker_failed", worker=job_name)
