"""Reads the gateway's own record, which also has the requests that it denied or held."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from operator import itemgetter

from gateway.config import Config
from gateway.domain.decisions import Verdict
from gateway.domain.history import HISTORY_SPAN, MovementSummary
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.requests import NO_PROCESSOR
from gateway.domain.states import LIVE
from gateway.domain.time import Period
from gateway.ledger import Ledger
from gateway.ledger.controls import RiskMark
from gateway.ledger.queries import backtest
from gateway.ledger.queries.backtest import Entry
from gateway.support import progress
from gateway.tools.backtest.timeline import Asked, Gaps, Given, Part, PayerKeys, Timeline

_PAGE_SIZE = 2000
_WHEN = itemgetter(0)
_UNMARKED: tuple[int, frozenset[str]] = (0, frozenset())


class _Marks:
    def __init__(self, by_payer: Mapping[str, list[tuple[datetime, RiskMark]]]) -> None:
        self._by_payer = {payer: sorted(marks, key=_WHEN) for payer, marks in by_payer.items()}
        # The refunds between one mark and the next share an answer.
        self._summed = cache(self._sum)

    def before(self, payer: str, moment: datetime) -> tuple[int, frozenset[str]]:
        """The payer's flags by then, and their payments that had been seen disputed."""
        count = bisect_left(self._by_payer.get(payer, ()), moment, key=_WHEN)
        return self._summed(payer, count) if count else _UNMARKED

    def _sum(self, payer: str, count: int) -> tuple[int, frozenset[str]]:
        marks = [mark for _, mark in self._by_payer[payer][:count]]
        disputed = frozenset(mark.payment_id for mark in marks if mark.kind == "dispute")
        return sum(mark.kind == "flag" for mark in marks), disputed


class _Replayed:
    """The refunds that it is now up to the candidate policy to make."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_payment: dict[str, dict[str, MovementSummary]] = defaultdict(dict)
        for entry in entries:
            self._by_payment[entry.movement.payment[2]][entry.movement.id] = entry.movement

    def taken_from(self, payment: Payment, asked_at: datetime) -> Payment:
        own = self._by_payment.get(payment.id, {})
        kept = tuple(refund for refund in payment.refunds if refund.movement_id not in own)
        if payment.omitted:
            earlier = (one for one in own.values() if one.at < asked_at and one.kind is Kind.REFUND)
            undone = [one.amount for one in earlier if one.is_among(payment.omitted)]
        elif len(kept) < len(payment.refunds):
            listed = (one for one in payment.refunds if one.movement_id in own)
            undone = [one.amount for one in listed if one.state in LIVE]
        else:
            return payment
        left = max(0, payment.refunded.minor - sum(amount.minor for amount in undone))
        return replace(payment, refunded=Money(left, payment.currency), refunds=kept)


async def read_ledger(
    ledger: Ledger, config: Config, agents: Collection[str], window: Period, max_refunds: int
) -> Timeline:
    """The requests of `agents` are to be judged. Everyone else's are taken as they happened.

    So is any action that pays no refund, since every figure in a report is of refunds.
    """
    entries = await _newest_entries(ledger, window, max_refunds + 1)
    gaps, horizon = Gaps(), window.start - HISTORY_SPAN
    if len(entries) > max_refunds:
        cut_off = entries.pop()
        gaps.cut_at, horizon = max_refunds, cut_off.created_at
        # A split refund is judged whole or not at all.
        if split := cut_off.movement.request_id:
            entries = [entry for entry in entries if entry.movement.request_id != split]

    events: list[Asked | Given] = []
    requests: dict[str | None, list[Entry]] = defaultdict(list)
    while entries:
        movement = (entry := entries.pop()).movement
        is_theirs = entry.arrival is not None and entry.agent_id in agents
        if not is_theirs or movement.kind is Kind.ACTION:
            gaps.actions += is_theirs
            if movement.state in LIVE:
                events.append(Given(movement, _payer_keys(entry), entry.agent_id))
        elif entry.was_sent and movement.state not in LIVE:
            gaps.not_counted[movement.state] += 1
        else:
            requests[movement.request_id].append(entry)

    replayed = _Replayed(entry for legs in requests.values() for entry in legs)
    kinds = {name: processor.kind for name, processor in config.settings.processors.items()}
    marks = _Marks(await ledger.report(backtest.marks()))
    for request_id in progress.through("Putting the ledger in order", [*requests], len(requests)):
        events.append(_asked(requests.pop(request_id), replayed, kinds, marks))
    events.sort(key=_order)
    return Timeline(
        source="ledger",
        source_name="The gateway's ledger",
        window=window,
        horizon=horizon,
        events=events,
        gaps=gaps,
        secret=ledger.payer_key("audit pseudonyms"),
    )


async def _newest_entries(ledger: Ledger, window: Period, limit: int) -> list[Entry]:
    entries: list[Entry] = []
    since, before = window.start - HISTORY_SPAN, (window.end + timedelta(milliseconds=1), "")
    while size := min(_PAGE_SIZE, limit - len(entries)):
        query = backtest.page(
            since=since,
            arrivals_since=window.start,
            before=before,
            limit=size,
        )
        page = await ledger.report(query)
        entries += page
        if len(page) < size:
            break
        before = (page[-1].created_at, page[-1].movement.id)
        done = max((window.end - before[0]) / (window.end - since), len(entries) / limit)
        progress.note(f"Reading the ledger: {len(entries):,} refunds", done)
    return entries


def _asked(
    legs: list[Entry],
    replayed: _Replayed,
    kinds: Mapping[str, str],
    marks: _Marks,
) -> Asked:
    legs.sort(key=lambda entry: entry.leg)
    first, parts = legs[0], []
    for entry in legs:
        assert entry.arrival
        movement, payment = entry.movement, entry.arrival.payment
        flags, disputes_seen = marks.before(entry.payer_key, entry.created_at)
        part = Part(
            id=movement.id,
            amount=movement.asked,
            payment=replayed.taken_from(payment, entry.created_at),
            payer_keys=_payer_keys(entry),
            processor_kind=kinds.get(payment.processor_id, NO_PROCESSOR),
            content_digest=movement.content_digest,
            approved=movement.amount,
            flags=flags,
            disputes_seen=disputes_seen,
        )
        parts.append(part)
    assert first.arrival
    unapproved = first.arrival.verdict is not Verdict.DENY and not first.was_sent
    return Asked(
        at=first.created_at,
        request=first.arrival.request,
        parts=tuple(parts),
        recorded=first.arrival.verdict,
        unapproved=unapproved,
        lapsed_at=first.movement.resolved_at if unapproved else None,
    )


def _payer_keys(entry: Entry) -> PayerKeys:
    return PayerKeys(entry.payer_key, entry.email_key)


def _order(event: Asked | Given) -> tuple[datetime, int]:
    """Of requests in one millisecond, the one that was let through came first."""
    recorded = event.recorded if isinstance(event, Asked) else None
    return event.at, list(Verdict).index(recorded) if recorded else -1
