"""Runs checks side by side, so that their waits overlap. Each has payments of its own."""

import asyncio
import time
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from gateway.client import GatewayError as GatewayAnswer
from gateway.domain.errors import GatewayError
from gateway.domain.time import system_clock
from gateway.support.http import HttpxTransport
from gateway.support.text import printable
from gateway.tools.selftest.checks import Check, NotPassed, Patience, Status
from gateway.tools.selftest.report import Report, Result
from gateway.tools.selftest.suite import suite_for
from gateway.tools.selftest.target import Target
from gateway.tools.selftest.till import Till
from gateway.tools.selftest.trial import Trial, on_trial

_LONGEST_REASON = 600


class CannotStart(Exception):
    pass


async def run_checks(
    target: Target,
    checks: Sequence[Check],
    patience: Patience,
    show: Callable[[Result], None],
    stop: asyncio.Event,
) -> Report:
    """Once `stop` is set, whatever has not ended is `not seen`. Raises `CannotStart`."""
    started_at, results = system_clock(), dict[Check, Result]()

    async def run(check: Check, till: Till, gateway: Trial) -> None:
        began = time.monotonic()
        status, reason = await _outcome(check, till, gateway)
        reason = reason and printable(target.without_secrets(reason))[:_LONGEST_REASON]
        results[check] = _result(check, status, reason, time.monotonic() - began)
        show(results[check])

    async def run_all(till: Till) -> None:
        try:
            await till.open()
        except NotPassed as error:
            raise CannotStart(target.without_secrets(str(error))) from None
        async with on_trial(target, till) as gateway:
            for last in (False, True):
                async with asyncio.TaskGroup() as group:
                    for check in (one for one in checks if one.goes_last is last):
                        group.create_task(run(check, till, gateway))

    async with HttpxTransport(target.proxy) as transport:
        till = suite_for(target.kind).till(target, transport, patience)
        await _until(stop, asyncio.create_task(run_all(till)))
    address, stopped = urlsplit(target.url), "The run was stopped first."
    return Report(
        processor=target.kind,
        address=f"{address.scheme}://{address.hostname}",
        is_real=target.url == target.test_address,
        api_version=till.api_version,
        started_at=started_at,
        results=[results.get(one) or _result(one, Status.NOT_SEEN, stopped, 0) for one in checks],
    )


async def _until(stop: asyncio.Event, work: asyncio.Task[None]) -> None:
    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: work.cancel())
    await asyncio.wait([work])
    stopping.cancel()
    if not work.cancelled():
        work.result()


async def _outcome(check: Check, till: Till, gateway: Trial) -> tuple[Status, str | None]:
    try:
        if check.needs_gateway:
            await gateway.ready()
            await check.step(till, gateway)
        else:
            await check.step(till)
    except NotPassed as ending:
        return ending.status, str(ending)
    except GatewayAnswer as error:
        return Status.FAILED, f"The gateway answered `{error.code}`. {error.message}"
    except GatewayError as error:
        return Status.FAILED, str(error)
    # An answer of a shape that nobody foresaw must cost only its own check.
    except Exception as error:
        return Status.FAILED, f"It ended in an error: {type(error).__name__}: {error}"
    return Status.PASSED, None


def _result(check: Check, status: Status, reason: str | None, seconds: float) -> Result:
    return Result(check.name, check.kind, check.claim, status, reason, round(seconds, 1))
