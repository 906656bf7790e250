"""Reads a processor's refunds, and winds each payment back to how it stood at each of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial

from gateway.domain.history import HISTORY_SPAN, MovementSummary
from gateway.domain.money import Money
from gateway.domain.payments import Dispute, Payment, ProcessorRefund
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.states import PAID, State
from gateway.domain.time import Period
from gateway.processors.backtest import BacktestSource, Disputes, HasBlindSpots, PastRefund
from gateway.support import progress
from gateway.tools.backtest.timeline import Asked, Gaps, Given, Part, PayerKeys, Timeline

_REVERSAL = "reversing an authorisation, an unpaid charge or a transfer"
_MAYBE_RELEASE = "taken to release an authorisation, as the key cannot read balance transactions"


@dataclass(frozen=True, slots=True, kw_only=True)
class Account:
    source: BacktestSource
    kind: str
    # Every refund is replayed as if this agent had asked for it.
    agent_id: str
    secret: str


@dataclass(slots=True)
class _Reading:
    """What is kept of each page. Refunds from before the window are kept only as history."""

    window: Period
    gaps: Gaps
    # Both newest first.
    inside: list[tuple[PastRefund, Payment]]
    before: list[Given]
    # The sum of the refunds read, by payment.
    refunded: Counter[str]

    def add(self, past: PastRefund) -> None:
        refund, payment = past.refund, past.payment
        is_inside = refund.created_at >= self.window.start
        if refund.state not in PAID:
            self.gaps.not_counted[refund.state] += is_inside
        elif past.is_reversal or past.may_be_reversal:
            self.gaps.not_counted[_REVERSAL if past.is_reversal else _MAYBE_RELEASE] += is_inside
            if payment:  # The processor's total has it in.
                self.refunded[payment.id] += refund.amount.minor
        elif payment is None:
            self.gaps.without_payment += is_inside
        else:
            self.refunded[payment.id] += refund.amount.minor
            if is_inside:
                self.inside.append((past, payment))
            else:
                self.before.append(Given(_summary(refund, payment), _payer_keys(payment)))


async def read_processor(account: Account, window: Period, max_refunds: int) -> Timeline:
    """Raises `Unavailable`."""
    source, reading = account.source, _Reading(window, Gaps(), [], [], Counter())
    horizon = await _read_refunds(source, reading, max_refunds)

    payments = {payment.id: payment for _, payment in reading.inside}
    progress.note(f"Reading {source.name}: disputes")
    disputes = await source.disputes(payments.values())
    gaps = reading.gaps
    gaps.unreadable = [odd.object_id for odd in source.unreadable]
    gaps.blind_spots = source.blind_spots if isinstance(source, HasBlindSpots) else []
    gaps.undated_disputes = len(disputes.undated)
    gaps.customers_unreadable = not source.customers_readable and any(
        payment.payer.customer_id for payment in payments.values()
    )
    payments.clear()

    events: list[Asked | Given] = [*reversed(reading.before)]
    events += _take_asked(account, reading, horizon, disputes)
    # Stable, so that refunds of one second stay in the processor's order.
    events.sort(key=lambda event: event.at)
    return Timeline(
        source=account.kind,
        source_name=source.name,
        window=window,
        horizon=horizon,
        events=events,
        gaps=gaps,
        secret=account.secret,
    )


async def _read_refunds(source: BacktestSource, reading: _Reading, max_refunds: int) -> datetime:
    """Return the time that the read reached back to."""
    since, until = reading.window.start - HISTORY_SPAN, reading.window.end
    count, reached, horizon = 0, until, since

    def show_progress(text: str) -> None:
        done = max((until - reached) / (until - since), count / max_refunds)
        progress.note(f"Reading {source.name}: {text}", done)

    show_progress("refunds")
    # One more than is wanted shows whether the limit cut anything off.
    async for page in source.refund_pages(since, until, max_refunds + 1, show_progress):
        room = max_refunds - count
        for past in page[:room]:
            reading.add(past)
            count, reached = count + 1, past.refund.created_at
        if len(page) > room:
            reading.gaps.cut_at, horizon = max_refunds, page[room].refund.created_at
        show_progress(f"{count:,} refunds")
    return horizon


def _take_asked(
    account: Account, reading: _Reading, horizon: datetime, disputes: Disputes
) -> Iterator[Asked]:
    """Oldest first."""
    request_for = cache(partial(_request, account.agent_id))
    while reading.inside:
        past, payment = reading.inside.pop()
        refund, request = past.refund, request_for(payment.processor_id, past.reason)
        is_older = payment.created_at <= horizon
        unread = past.refunded_today - reading.refunded[payment.id] if is_older else 0
        part = Part(
            id=refund.id,
            amount=refund.amount,
            payment=_as_it_stood(payment, refund.created_at, unread, disputes),
            payer_keys=_payer_keys(payment),
            processor_kind=account.kind,
        )
        if past.metadata:
            request = replace(request, metadata=past.metadata)
        yield Asked(at=refund.created_at, request=request, parts=(part,))


def _as_it_stood(payment: Payment, at: datetime, unread: int, disputes: Disputes) -> Payment:
    opened_at = disputes.opened_at.get(payment.id)
    disputed = opened_at <= at if opened_at else payment.id in disputes.undated
    if disputed or payment.disputed:
        standing = Dispute.known(disputes.standing.get(payment.id, ())) if disputed else ()
        payment = replace(payment, disputed=disputed, disputes=standing)
    if unread <= 0:
        return payment
    # Of the refunds behind the horizon, all that is known is that they came after the payment.
    amount, paid_at = Money(unread, payment.currency), payment.created_at
    earlier = ProcessorRefund(id="unread", amount=amount, state=State.SUCCEEDED, created_at=paid_at)
    return replace(payment, refunded=amount, refunds=(earlier,))


def _request(agent_id: str, processor_id: str, reason: str | None) -> RefundRequest:
    """The judge takes the payment and the amount from the case, so refunds can share one."""
    leg = Leg(processor_id=processor_id, payment_refs=())
    return RefundRequest(agent_id=agent_id, interface="audit", legs=(leg,), reason=reason)


def _payer_keys(payment: Payment) -> PayerKeys:
    hashed = payment.payer.hashed
    return PayerKeys(payment.payer_id, hashed.email if hashed else None)


def _summary(refund: ProcessorRefund, payment: Payment) -> MovementSummary:
    return MovementSummary(
        id=refund.id,
        payment=payment.identity,
        asked=refund.amount,
        amount=refund.amount,
        state=refund.state,
        at=refund.created_at,
    )
