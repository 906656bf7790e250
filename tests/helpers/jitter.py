"""`--jitter` upsets the timing of the background jobs, so that a test that races them fails."""

import asyncio
from contextvars import ContextVar
from dataclasses import replace
from random import Random

import pytest

from gateway.app import workers
from gateway.ledger import Ledger

# In seconds. Each is drawn afresh, unseeded: no seed could fix the order of real threads.
FIRST_PASS_DELAYS = (0, 0, 0.03, 0.1, 0.3, 1.2)
STALLS_IN_A_JOB = (0, 0, 0.02, 0.1, 0.3)
STALLS_IN_A_REQUEST = (*[0] * 12, 0.01, 0.03, 0.1)
EAGER_PAUSE = 0.02

# Not the global one, which Hypothesis controls.
_random = Random()
_stalls = ContextVar("stalls", default=STALLS_IN_A_REQUEST)


def pytest_addoption(parser):
    parser.addoption("--jitter", action="store_true", help="Upset the background jobs' timing.")


@pytest.fixture(autouse=True)
def _jitter(request, monkeypatch):
    if request.config.getoption("--jitter") and "deployment" in request.fixturenames:
        running = workers.running
        monkeypatch.setattr(
            workers, "running", lambda ledger, jobs: running(ledger, lambda: map(upset, jobs()))
        )
        monkeypatch.setattr(Ledger, "read", stalling(Ledger.read))
        monkeypatch.setattr(Ledger, "write", stalling(Ledger.write))


def upset(job):
    """The job may start late, and may run far more often than it would."""
    if job.name.startswith("readiness"):  # Every test waits for it.
        return job
    delays = [_random.choice(FIRST_PASS_DELAYS)]

    async def one_pass():
        _stalls.set(STALLS_IN_A_JOB)
        if delays:
            await asyncio.sleep(delays.pop())
        await job.one_pass()

    pause = job.pause_seconds
    if pause and pause <= 1:
        pause = _random.choice((pause, EAGER_PAUSE))
    return replace(job, one_pass=one_pass, pause_seconds=pause)


def stalling(call):
    async def stalled(ledger, *work):
        await asyncio.sleep(_random.choice(_stalls.get()))
        result = await call(ledger, *work)
        await asyncio.sleep(_random.choice(_stalls.get()))
        return result

    return stalled
