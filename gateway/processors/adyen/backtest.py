"""Adyen, as a backtest reads it: from its reports alone, since it cannot be asked."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path
from typing import ClassVar

from gateway.config.processors import ProcessorSettings
from gateway.domain.payments import Payment
from gateway.domain.time import Period, gaps_in, iso
from gateway.processors.adyen.events import OF_A_REFUND, Event, Step
from gateway.processors.adyen.lifecycle import Lifecycle
from gateway.processors.adyen.report import Report
from gateway.processors.adyen.settings import AdyenSettings
from gateway.processors.backtest import Disputes, PastRefund
from gateway.processors.base import Unreadable, parsing
from gateway.processors.event_store import ReportSummary, open_report, worth_telling
from gateway.support.text import counted, listed

_KEY = re.compile(r"(?<![A-Za-z0-9])AQE[A-Za-z0-9+/]{60}")
_DISPUTED = (Step.CHARGEBACK, Step.DISPUTE_LOST)


class AdyenBacktestSource:
    name: ClassVar[str] = "Adyen"
    key_advice: ClassVar[str] = (
        "In Adyen's Customer Area, generate a payment accounting report as CSV, with the columns "
        "Modification Psp Reference, Modification Merchant Reference, Shopper Reference and "
        "Shopper Email."
    )
    key_is_overpowered = False
    customers_readable = True

    def __init__(
        self,
        name: str,
        settings: ProcessorSettings | None,
        paths: Sequence[Path],
        zone: tzinfo | None,
    ) -> None:
        self._id, self._paths, self._zone = name, paths, zone
        own = settings if isinstance(settings, AdyenSettings) else None
        self._account = own.merchant_account if own else None
        self._captures_automatically = own is None or own.capture == "automatic"
        self._summaries: dict[Path, ReportSummary] = {}
        self._disputed_at: dict[str, datetime] = {}
        self.unreadable: list[Unreadable] = []
        self.blind_spots: list[str] = []

    @staticmethod
    def holds_key(text: str) -> bool:
        return _KEY.search(text) is not None

    async def refund_pages(
        self, since: datetime, until: datetime, limit: int, show_progress: Callable[[str], None]
    ) -> AsyncIterator[list[PastRefund]]:
        """The files are read twice, so that only the payments with refunds are kept in memory."""
        refunded = {
            event.payment
            for event in self._events(show_progress)
            if event.step in OF_A_REFUND and event.at >= since
        }
        told = defaultdict[str, list[Event]](list)
        for event in self._events(show_progress):
            if event.payment in refunded:
                told[event.payment].append(event)
        found: list[PastRefund] = []
        while told:
            try:
                found += self._past_refunds(*told.popitem())
            except Unreadable as odd:
                self.unreadable.append(odd)
        found = [past for past in found if since <= past.refund.created_at < until]
        found.sort(key=lambda past: (past.refund.created_at, past.refund.id), reverse=True)
        self.blind_spots = list(self._blind_spots(Period(since, until), found))
        yield found[:limit]

    async def disputes(self, payments: Collection[Payment]) -> Disputes:
        return Disputes(self._disputed_at, standing={one.id: one.disputes for one in payments})

    def _events(self, show_progress: Callable[[str], None]) -> Iterator[Event]:
        for path in self._paths:
            show_progress(path.name)
            with open_report(path) as (file, _):
                # Nothing is stored, so a customer's name can be its own key.
                report = Report(file, self._account, str, self._zone)
                yield from report.events()
                self._summaries[path] = report.summary()

    def _past_refunds(self, payment_id: str, events: list[Event]) -> list[PastRefund]:
        lifecycle = Lifecycle(events, captures_automatically=self._captures_automatically)
        with parsing({"id": payment_id}, lambda _: lifecycle.payer()):
            today = lifecycle.payment(self._id)
        if disputed := [event.at for event in events if event.step in _DISPUTED]:
            self._disputed_at[payment_id] = min(disputed)
        payment = replace(today, refunded=replace(today.refunded, minor=0), refunds=())
        return [
            PastRefund(
                refund=refund,
                payment=payment if lifecycle.is_known else None,
                refunded_today=today.refunded.minor,
                reason=None,
                metadata={},
            )
            for refund in today.refunds
        ]

    def _blind_spots(self, wanted: Period, found: Sequence[PastRefund]) -> Iterator[str]:
        summaries = self._summaries.values()
        covered = (one.period for one in summaries if one.period)
        if gaps := worth_telling(gaps_in(wanted, covered), wanted.end):
            spans = listed([f"from {iso(gap.start)} to {iso(gap.end)}" for gap in gaps], "or")
            yield f"No report has a booking {spans}, so any refunds of that time are missing."
        if orphans := sum(past.payment is None for past in found):
            yield (
                f"No report has the payment of {counted(orphans, 'refund')}, so no rule saw them. "
                "Add reports from further back."
            )
        if self._account and (others := sum(one.of_other_accounts for one in summaries)):
            yield f"Only {self._account} was read, and not {counted(others, 'row')} of others."
        yield from dict.fromkeys(warning for one in summaries for warning in one.warnings)
