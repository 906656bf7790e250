"""One backtest, from a timeline to its report."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from gateway.config.settings import RatesSettings
from gateway.support import progress
from gateway.tools.backtest.candidates import Candidate
from gateway.tools.backtest.rates import ECB_HISTORY_URL, fetch_rates
from gateway.tools.backtest.replay import replay
from gateway.tools.backtest.report import Report, build_report
from gateway.tools.backtest.timeline import Asked, Timeline


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    candidate: Candidate
    compared: Candidate | None = None
    rates: RatesSettings
    ecb_url: str = ECB_HISTORY_URL
    show_ids: bool = False


async def run_backtest(
    timeline: Timeline, plan: Plan, transport: httpx.AsyncBaseTransport
) -> Report:
    """Raises `Unavailable` if it needs the ECB's rates and cannot get them."""
    candidate = plan.candidate.replayable(from_ledger=timeline.is_from_ledger)
    compared = plan.compared and plan.compared.replayable(from_ledger=timeline.is_from_ledger)
    currencies = _currencies(timeline)
    if currencies:
        currencies |= candidate.currencies | (compared.currencies if compared else set())
    progress.note("Reading exchange rates")
    rates = await fetch_rates(
        plan.rates, plan.ecb_url, currencies, timeline.window.start, transport
    )
    first = candidate, replay(timeline, candidate, rates)
    second = (compared, replay(timeline, compared, rates)) if compared else None
    progress.note("Summing up")
    return build_report(timeline, rates, first, second, show_ids=plan.show_ids)


@contextmanager
def seldom_collecting_garbage() -> Iterator[None]:
    """Nearly all that a backtest makes lives to its end, so looking for garbage is wasted time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _currencies(timeline: Timeline) -> set[str]:
    """Those of the refunds to be judged, and of their customers' earlier ones."""
    parts = [part for event in timeline.events if isinstance(event, Asked) for part in event.parts]
    payers = {key for part in parts for key in part.payer_keys if key}
    return {part.amount.currency for part in parts} | {
        event.movement.amount.currency
        for event in timeline.events
        if not isinstance(event, Asked)
        and (event.agent_id or not payers.isdisjoint(event.payer_keys))
    }
