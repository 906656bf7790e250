"""Runs background jobs. Among the processes that share a ledger, one holds the shared ones."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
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
_FAILURES_TO_STALL = 3


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    one_pass: Callable[[], Awaitable[object]]
    # Jobs poll the ledger, which is how they see what other processes wrote.
    # With `None`, one pass that succeeds is the last.
    pause_seconds: float | None = 0.25
    # False if every process must run it for itself.
    is_shared: bool = True
    # A pass that lasts longer is reported as stalled. It is left to run: it may only be slow.
    patience_seconds: float = 300
    # For a job that survives its failures and backs off by itself: how many it has had in a row.
    failures: Callable[[], int] = lambda: 0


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


class _Worker:
    """Runs one job's passes, and knows whether they are getting anywhere."""

    def __init__(self, job: Job, lease: _Lease) -> None:
        self.job = job
        self._lease = lease
        self._failures = 0
        self._is_overdue = False
        self.task = asyncio.create_task(self._keep_running())

    @property
    def stall(self) -> str | None:
        if self._is_overdue:
            return f"has been on one pass for over {self.job.patience_seconds:g} seconds"
        if self.job.is_shared and not self._lease.is_held:
            return None
        failures = max(self._failures, self.job.failures())
        return f"has failed {failures:,} times in a row" if failures >= _FAILURES_TO_STALL else None

    async def _keep_running(self) -> None:
        was_stalled = False
        while (pause := await self._take_turn()) is not None:
            if (stall := self.stall) and not was_stalled:
                logs.warning("worker_stalled", worker=self.job.name, problem=stall)
            was_stalled = stall is not None
            await asyncio.sleep(pause)

    async def _take_turn(self) -> float | None:
        """Return how long to wait for the next."""
        job = self.job
        if job.is_shared and not self._lease.is_held:
            self._failures = 0  # It is another process's to report.
            return _STANDBY_SECONDS
        alarm = asyncio.get_running_loop().call_later(job.patience_seconds, self._note_overdue)
        try:
            await job.one_pass()
        except Exception as error:
            self._failures += 1
            log_failure(job.name, error)
            return _AFTER_FAILURE_SECONDS if job.is_shared else _RENEW_SECONDS
        finally:
            alarm.cancel()
            self._is_overdue = False
        self._failures = 0
        return job.pause_seconds

    def _note_overdue(self) -> None:
        self._is_overdue = True
        logs.warning("worker_stalled", worker=self.job.name, problem=self.stall)


class Workers:
    """A worker for each job that `list_jobs` names."""

    def __init__(self, lease: _Lease, list_jobs: Callable[[], Iterable[Job]]) -> None:
        self._lease = lease
        self._list_jobs = list_jobs
        self._by_name: dict[str, _Worker] = {}
        # With those of jobs that are gone, until they have ended.
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_stopped = False

    def refresh(self) -> None:
        """List the jobs again. New names are started, and those that are gone are cancelled.

        One that stays is not interrupted, and takes its new definition from its next pass.
        """
        if self._is_stopped:
            return
        renewal = Job("lease", self._lease.renew, _RENEW_SECONDS, is_shared=False)
        jobs = [renewal, *self._list_jobs()]
        names = {job.name for job in jobs}
        assert len(names) == len(jobs), "two jobs have one name"
        for name in self._by_name.keys() - names:
            self._by_name.pop(name).task.cancel()
        for job in jobs:
            if job.name in self._by_name:
                self._by_name[job.name].job = job
            else:
                self._by_name[job.name] = worker = _Worker(job, self._lease)
                self._tasks.add(worker.task)
                worker.task.add_done_callback(self._tasks.discard)

    def stalls(self) -> Mapping[str, str | None]:
        """For each job, why it is making no progress in this process, or `None`."""
        return {name: worker.stall for name, worker in self._by_name.items()}

    def stop(self) -> None:
        """Cancel every pass, and start no more. A send that one began still finishes."""
        self._is_stopped = True
        while self._by_name:
            self._by_name.popitem()[1].task.cancel()

    async def aclose(self) -> None:
        self.stop()
        if self._tasks:
            await asyncio.wait(self._tasks)
        if self._lease.is_held:
            await self._lease.release()


@asynccontextmanager
async def running(ledger: Ledger, list_jobs: Callable[[], Iterable[Job]]) -> AsyncIterator[Workers]:
    async with aclosing(Workers(_Lease(ledger), list_jobs)) as workers:
        workers.refresh()
        yield workers


def log_failure(job_name: str, error: Exception) -> None:
    if not isinstance(error, Unavailable):  # Whatever was unavailable has said so.
        logs.exception("worker_failed", worker=job_name)
