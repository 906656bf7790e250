"""Compares the ledger with the processors over a period, and puts right what it can prove."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from gateway import pipeline
from gateway.domain.errors import Unavailable
from gateway.domain.kinds import KINDS
from gateway.domain.payments import ProcessorAccount, ProcessorRefund
from gateway.domain.records import ExternalRefund, Movement
from gateway.domain.states import IN_DOUBT, PAID, State
from gateway.domain.time import CLOCK_SKEW, Period, iso
from gateway.ledger import movements
from gateway.pipeline import Context
from gateway.processors.base import ListsLate, RefundPage, RemoteRefund
from gateway.processors.event_store import QUIET_SPELL, TIME_TO_TELL, USUAL_LAG, UsesEventStore
from gateway.reconcile import listing
from gateway.reconcile.checklist import open_checklist
from gateway.support import progress
from gateway.support.text import counted

_NEVER_SENT = (State.DENIED, State.EXPIRED, State.REJECTED)
_PER_READ = 1000


class Problem(StrEnum):
    MISSING_FROM_LEDGER = "missing_from_ledger"
    MISSING_AT_PROCESSOR = "missing_at_processor"
    STATE_DIFFERS = "state_differs"
    AMOUNT_DIFFERS = "amount_differs"
    PAID_TWICE = "paid_twice"
    NOT_A_REFUND = "not_a_refund"
    OUTCOME_UNKNOWN = "outcome_unknown"
    UNREADABLE = "unreadable"
    # The processor has not said.
    UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    problem: Problem
    account: ProcessorAccount
    movement_id: str | None
    refund_id: str | None
    detail: str
    repaired: bool = False


@dataclass(slots=True)
class Report:
    compared: int = 0
    differences: list[Difference] = field(default_factory=list)
    # Where an account's list does not reach yet, as it usually does not.
    unlisted_since: dict[ProcessorAccount, datetime] = field(default_factory=dict)

    @property
    def remaining(self) -> list[Difference]:
        return [difference for difference in self.differences if not difference.repaired]


async def reconcile(context: Context, period: Period, *, repair: bool) -> Report:
    """Never sends anything. Safe beside a running gateway.

    Raises `Unavailable` if no account can be read, and `LedgerError` with no room to work.
    """
    report, accounts = Report(), sorted(context.accounts(), key=str)
    progress.note("Looking at the refunds that are in doubt")
    async for difference in _in_doubt(context, period, repair):
        report.differences.append(difference)
    failures = []
    for account in accounts:
        try:
            await _reconcile_account(context, account, period, report, repair)
        except Unavailable as failure:
            failures.append(failure)
            report.differences.append(_unreadable(account, None, str(failure)))
    if failures and len(failures) == len(accounts):
        raise failures[0]
    # A lost cancellation comes back in doubt, until its refund has been looked for.
    seen = {one.movement_id for one in report.differences if one.problem is Problem.OUTCOME_UNKNOWN}
    async for difference in _in_doubt(context, period, repair, but_for=seen):
        report.differences.append(difference)
    return report


async def _reconcile_account(
    context: Context, account: ProcessorAccount, period: Period, report: Report, repair: bool
) -> None:
    with open_checklist() as checklist:
        progress.note(f"Reading what the ledger has for {account}")
        # Read first, so that what is paid during the listing is not taken to be missing from it.
        async for paid in _paid_pages(context, account, period):
            checklist.expect(paid)
        await _note_unlisted(context, account, period, report)
        progress.note(f"Comparing with {account}")
        async for page in listing.pages(context, account, period.start, period.end):
            async for difference in _compare_page(context, account, page, repair):
                report.differences.append(difference)
            checklist.tick([*page.reversals, *(odd.object_id for odd in page.unreadable)])
            checklist.tick(remote.refund.id for remote in page.refunds if not remote.credit)
            done, expected = checklist.listed, checklist.expected
            step = f"Comparing with {account}: {counted(done, 'refund')}"
            progress.note(step, done / expected if done < expected else None)
        report.compared += checklist.listed
        for done, (movement_id, refund_id) in enumerate(checklist.unlisted()):
            progress.note(f"Looking for what {account} did not list: {done:,} so far")
            if found := await _unlisted(context, account, movement_id, refund_id, repair):
                report.differences.append(found)
    if repair:
        await pipeline.retry_set_aside(context, account)


async def _paid_pages(
    context: Context, account: ProcessorAccount, period: Period
) -> AsyncIterator[list[movements.Paid]]:
    # By time, since with a LIMIT PostgreSQL would sort the rest of the period for each page.
    read = context.ledger.report
    for at_once in (True, False):
        rest = period
        while rest.start < rest.end:
            stretch = await read(movements.next_stretch(rest, _PER_READ, at_once=at_once))
            yield await read(movements.paid_between(account, stretch, at_once=at_once))
            rest = Period(stretch.end, period.end)


async def _compare_page(
    context: Context, account: ProcessorAccount, page: RefundPage, repair: bool
) -> AsyncIterator[Difference]:
    for reversal in page.reversals:
        if found := await _compare_reversal(context, account, reversal, repair):
            yield found
    for odd in page.unreadable:
        yield _unreadable(account, odd.object_id, str(odd))
    settled = await _settled_alike(context, account, page)
    for remote in page.refunds:
        if remote.credit or remote.refund.id not in settled:
            compare = _compare_credit if remote.credit else _compare
            if found := await compare(context, account, remote, repair):
                yield found


async def _settled_alike(context: Context, account: ProcessorAccount, page: RefundPage) -> set[str]:
    """Nearly all of a page, by one read. The rest are read singly, as a repair may change them."""
    refunds = {one.refund.id: one.refund for one in page.refunds if not one.credit}
    ids = [refund.id for refund in refunds.values() if refund.state is not State.PENDING]
    rows: dict[str, Movement | ExternalRefund] = {}
    for start in range(0, len(ids), _PER_READ):
        some = ids[start : start + _PER_READ]
        rows |= await context.ledger.read(movements.by_refunds(account.processor_id, some))
    return {
        one
        for one, row in rows.items()
        # One that bears a tag and is recorded as external may be a second payment.
        if isinstance(row, Movement) or not refunds[one].movement_id
        if _disagreement(row, refunds[one]) is None
    }


async def _note_unlisted(
    context: Context, account: ProcessorAccount, period: Period, report: Report
) -> None:
    """No difference can be found where there is nothing to compare with."""
    processor, now = context.processors[account.processor_id], context.clock()
    if not isinstance(processor, ListsLate) or period.start >= now:
        return
    past = Period(period.start, min(period.end, now))
    for gap in await processor.unlisted(past):
        if now - gap.start <= USUAL_LAG and gap.end == past.end:
            if gap.end - gap.start > CLOCK_SKEW:
                report.unlisted_since[account] = gap.start
        elif gap.end - gap.start >= QUIET_SPELL or gap == past:
            detail = f"it has not reported its refunds from {iso(gap.start)} to {iso(gap.end)}"
            report.differences.append(
                Difference(
                    problem=Problem.UNCHECKED,
                    account=account,
                    movement_id=None,
                    refund_id=None,
                    detail=detail,
                )
            )


def _unreadable(account: ProcessorAccount, object_id: str | None, detail: str) -> Difference:
    return Difference(
        problem=Problem.UNREADABLE,
        account=account,
        movement_id=None,
        refund_id=object_id,
        detail=detail,
    )


async def _compare_reversal(
    context: Context, account: ProcessorAccount, reversal_id: str, repair: bool
) -> Difference | None:
    row = await context.ledger.read(movements.external_by_refund(account.processor_id, reversal_id))
    if row is None:
        return None
    if repair:
        await pipeline.ingest_page(context, account, RefundPage([], None, reversals=[reversal_id]))
    return Difference(
        problem=Problem.NOT_A_REFUND,
        account=account,
        movement_id=row.id,
        refund_id=reversal_id,
        detail=f"the ledger has {row.amount} as a refund, and it gave the customer nothing",
        repaired=repair,
    )


async def _compare_credit(
    context: Context, account: ProcessorAccount, remote: RemoteRefund, repair: bool
) -> Difference | None:
    """Anyone else's credit is taken in as history, and is no difference."""
    tag = remote.refund.movement_id
    movement = await context.ledger.read(movements.find(tag)) if tag else None
    # One that is in doubt is reported as such, if it is not simply on its way.
    is_in_doubt = movement is not None and movement.state in IN_DOUBT
    was_lost = not is_in_doubt and await pipeline.is_lost_credit(context, remote)
    if repair:
        await pipeline.ingest_page(context, account, RefundPage([remote], None))
    if not was_lost:
        return None
    what = "an action worth" if remote.quote else f"a {remote.kind.noun} of"
    return Difference(
        problem=Problem.MISSING_FROM_LEDGER,
        account=account,
        movement_id=tag,
        refund_id=remote.refund.id,
        detail=f"the processor has {what} {remote.amount}",
        repaired=not await pipeline.is_lost_credit(context, remote),
    )


async def _in_doubt(
    context: Context, period: Period, repair: bool, but_for: Collection[str | None] = ()
) -> AsyncIterator[Difference]:
    for state in (State.UNKNOWN, State.SENDING):
        for movement in await context.ledger.read(movements.in_state(state)):
            if movement.id in but_for or not _is_within(movement.sent_at, period):
                continue
            after = movement
            if repair:
                record = await pipeline.look_up(context, movement)
                after = record.movement_by_id(movement.id)
            # A send that is under way right now is no difference.
            if state is State.SENDING and movement.is_leased(context.clock()):
                continue
            is_settled = after.state not in IN_DOUBT
            end = f"it is {after.state}" if is_settled else "`refunds resolve` can settle it"
            yield Difference(
                problem=Problem.OUTCOME_UNKNOWN,
                account=ProcessorAccount(movement.processor_id, movement.account),
                movement_id=movement.id,
                refund_id=after.processor_refund_id,
                detail=f"{movement.amount} on {movement.payment_id} was in doubt; {end}",
                repaired=is_settled,
            )


def _is_within(moment: datetime | None, period: Period) -> bool:
    return moment is not None and period.start <= moment < period.end


async def _compare(
    context: Context, account: ProcessorAccount, remote: RemoteRefund, repair: bool
) -> Difference | None:
    refund = remote.refund
    before = await _problem(context, account, refund)
    if before is None:
        is_told = isinstance(context.processors[account.processor_id], UsesEventStore)
        if is_told and refund.state is State.PENDING:
            return _untold(context, account, refund.movement_id, refund.id, refund.created_at)
        return None
    after: tuple[Problem, str | None, str] | None = before
    if repair:
        # By a fresh read, since the list may be older than the row.
        result = await pipeline.refresh_refund(context, account, refund.id)
        if result is pipeline.IngestResult.SET_ASIDE:
            return _unreadable(account, refund.id, "it or its payment cannot be understood")
        processor = context.processors[account.processor_id]
        fresh = await processor.read_refund(refund.id, account.connected_id)
        after = await _problem(context, account, fresh.refund if fresh else refund)
    problem, movement_id, detail = after or before
    return Difference(
        problem=problem,
        account=account,
        movement_id=movement_id,
        refund_id=refund.id,
        detail=detail,
        repaired=after is None,
    )


async def _problem(
    context: Context, account: ProcessorAccount, refund: ProcessorRefund
) -> tuple[Problem, str | None, str] | None:
    read = context.ledger.read
    row: Movement | ExternalRefund | None
    row = await read(movements.by_refund(account.processor_id, refund.id))
    if row is None:
        tagged = await read(movements.find(refund.movement_id)) if refund.movement_id else None
        if tagged and tagged.state in IN_DOUBT:
            return None  # Reported as such, if it is not simply on its way.
        first = tagged and tagged.processor_refund_id
        if tagged and first not in (None, refund.id) and refund.state in PAID:
            return Problem.PAID_TWICE, tagged.id, f"{refund.amount} has the same tag as {first}"
        row = tagged if first else None
        row = await read(movements.external_by_refund(account.processor_id, refund.id)) or row
    if row is None or row.processor_refund_id != refund.id:
        detail = f"the processor has {refund.amount}, {refund.state}"
        return (Problem.MISSING_FROM_LEDGER, None, detail) if refund.amount.minor > 0 else None
    return _disagreement(row, refund)


def _disagreement(
    row: Movement | ExternalRefund, refund: ProcessorRefund
) -> tuple[Problem, str, str] | None:
    is_note = isinstance(row, Movement) and KINDS[row.kind].listed_as_refund == "part"
    is_part = is_note and refund.amount.minor < row.amount.minor
    if row.amount != refund.amount and not is_part:
        detail = f"the ledger says {row.amount}, the processor {refund.amount}"
        return Problem.AMOUNT_DIFFERS, row.id, detail
    # A hold that a restore brought back may have ended by itself, before its refund was seen.
    if row.state in _NEVER_SENT and refund.state not in PAID:
        return None
    # The rest of a note stands, whatever becomes of its refund.
    if row.state is not (State.SUCCEEDED if is_part and refund.state not in PAID else refund.state):
        detail = f"the ledger says {row.state}, the processor {refund.state}"
        return Problem.STATE_DIFFERS, row.id, detail
    if isinstance(row, Movement) and row.pending_reason is not refund.pending_reason:
        detail = f"the processor now says that it waits for {refund.pending_reason or 'nothing'}"
        return Problem.STATE_DIFFERS, row.id, detail
    return None


async def _unlisted(
    context: Context,
    account: ProcessorAccount,
    movement_id: str,
    refund_id: str | None,
    repair: bool,
) -> Difference | None:
    """Clocks differ at a period's edges, and credit is in no list of refunds."""
    movement = await context.ledger.read(movements.find(movement_id))
    processor = context.processors[account.processor_id]
    if movement and KINDS[movement.kind].given_against == "customer" and not movement.payment_alias:
        return None  # Its customer has been erased, so there is nowhere to look.
    if movement and KINDS[movement.kind].listed_as_refund != "whole":
        if await processor.find_refund(movement):
            return None
    elif refund_id and (remote := await processor.read_refund(refund_id, account.connected_id)):
        return await _compare(context, account, remote, repair)
    if movement and movement.sent_at and pipeline.is_only_acknowledged(context, movement):
        return _untold(context, account, movement_id, refund_id, movement.sent_at)
    return Difference(
        problem=Problem.MISSING_AT_PROCESSOR,
        account=account,
        movement_id=movement_id,
        refund_id=refund_id,
        detail="the ledger says that it was paid, and the processor does not have it",
    )


def _untold(
    context: Context,
    account: ProcessorAccount,
    movement_id: str | None,
    refund_id: str | None,
    sent_at: datetime,
) -> Difference | None:
    """For a refund that is pending at a processor which cannot be asked."""
    if context.clock() - sent_at < TIME_TO_TELL:
        return None
    return Difference(
        problem=Problem.UNCHECKED,
        account=account,
        movement_id=movement_id,
        refund_id=refund_id,
        detail="it was acknowledged, and no webhook or report has said how it ended",
    )
