"""What the processor said becomes the movement's state. To settle is to record that.

A reservation is released only on proof that nothing was paid. A processor gives that by refusing
the one and only attempt, or by saying that the refund failed. Silence proves nothing.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from gateway.domain.errors import NotFound, Unavailable
from gateway.domain.events import ON_ENTERING, EventType
from gateway.domain.kinds import KINDS
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import ExternalRefund, Movement, ProcessorReply, RequestRecord
from gateway.domain.scopes import CustomerScope
from gateway.domain.states import IN_DOUBT, LIVE, PAID, RESERVED, UNRESOLVED, State
from gateway.domain.time import CLOCK_SKEW
from gateway.ledger import Transaction, controls, journal, movements, postings, records
from gateway.pipeline import balances, holds, ownership, transitions
from gateway.pipeline.context import Context, write_eventually
from gateway.pipeline.transitions import alert, journal_external, transition, with_outcome
from gateway.processors.base import Accepted, NotSent, Refused, SendResult, Unknown


class _Waits(NamedTuple):
    shortest: timedelta
    longest: timedelta
    # If it seems to have been sent in the future, so that its age is not known.
    blind: timedelta


# Reads are metered by the month, so what stays unsettled must not be polled hard.
_WAITS = {
    State.UNKNOWN: _Waits(timedelta(seconds=2), timedelta(hours=1), timedelta(minutes=1)),
    State.PENDING: _Waits(timedelta(seconds=30), timedelta(hours=6), timedelta(minutes=30)),
}
LONGEST_WAIT = _WAITS[State.PENDING].longest
_UNRECORDED = Unknown("The result could not be written to the ledger.")
_POLL_SECONDS = 0.1


# The answer to a send.


def record_result(
    tx: Transaction,
    context: Context,
    record: RequestRecord,
    attempted: Movement,
    result: SendResult,
) -> RequestRecord:
    """Record the result of the attempt that `attempted` was leased for."""
    record, now = _reread(tx, record, attempted), context.clock()
    movement = record.movement_by_id(attempted.id)
    if isinstance(result, Accepted):
        # If someone else has seen the refund meanwhile, their word may be the newer.
        if movement.processor_refund_id is not None:
            return record
        return apply_processor_status(tx, context, record, movement, result.refund, result.reply)
    if movement.state not in IN_DOUBT:
        return record
    is_half_done = movement.is_half_done or (isinstance(result, Refused) and result.is_half_done)

    # A refusal is proof only if no other call can have reached the processor. Failing the movement
    # releases its reservation.
    if isinstance(result, Refused | NotSent) and movement.attempts == 1:
        unsent = isinstance(result, NotSent)
        failed = with_outcome(
            movement, State.FAILED, now, failure=result.reason, reply=result.reply, unsent=unsent
        )
        failed = replace(failed, is_half_done=is_half_done)
        controls.close_alert(tx, EventType.REFUND_UNRESOLVED, movement.id, journal.GATEWAY, now)
        record = transition(tx, context, record, [failed], actor=journal.GATEWAY, now=now)
        if is_half_done:
            alert(tx, context, EventType.REFUND_FAILED_LATE, record, movement.id)
        return record

    is_last = isinstance(result, Refused) or (isinstance(result, Unknown) and not result.may_resend)
    after = replace(movement, failure=result.reason, may_resend=movement.may_resend and not is_last)
    after = replace(after, is_half_done=is_half_done)
    if movement.attempts == attempted.attempts:  # Otherwise the lease is a later attempt's.
        after = in_doubt(after, now)
    return save(tx, context, record, movement, after, now)


async def record_result_eventually(
    context: Context, record: RequestRecord, attempted: Movement, result: SendResult
) -> None:
    """A refund can be looked up later, but a refusal leaves no trace: this is its only proof."""

    def write(tx: Transaction) -> RequestRecord:
        current = _reread(tx, record, attempted)
        movement = current.movement_by_id(attempted.id)
        if movement.state not in IN_DOUBT and not movement.deferred:
            return _call_back_late(tx, context, current, movement)
        # By way of `unknown`, which is what the caller was told, so that it is called back.
        record_result(tx, context, record, attempted, _UNRECORDED)
        return record_result(tx, context, record, attempted, result)

    if settled := await write_eventually(context, write):
        transitions.log("outcome", settled)


def _call_back_late(
    tx: Transaction, context: Context, record: RequestRecord, settled: Movement
) -> RequestRecord:
    """A commit that was in doubt had been kept, as though its caller were about to hear of it."""
    postings.update_movement(tx, settled, deferred := replace(settled, deferred=True))
    if record.state not in UNRESOLVED:
        transitions.emit_callback(tx, context, ON_ENTERING[record.state], record)
    return record.with_movement(deferred)


def _reread(tx: Transaction, record: RequestRecord, attempted: Movement) -> RequestRecord:
    """The record with its movements as they are now."""
    # A row is never written while it stays `sending`, so the usual case needs only its state.
    # Measured from end to end, not decoding the row again is worth about 4% of throughput.
    if record.movements == (attempted,) and tx.read(movements.is_sending(attempted)):
        return record
    return replace(record, movements=tuple(tx.read(movements.of_request(record.id))))


def next_check(movement: Movement, state: State, now: datetime) -> datetime | None:
    """Waiting as long again as it has already been doubles the wait each time."""
    if state not in _WAITS:
        return None
    waits, age = _WAITS[state], now - (movement.sent_at or now)
    if age < -CLOCK_SKEW:
        return now + waits.blind
    return now + min(max(age, waits.shortest), waits.longest)


def in_doubt(movement: Movement, now: datetime) -> Movement:
    """The movement as it is when nobody is sending it, and nobody knows what became of it."""
    check_at = next_check(movement, State.UNKNOWN, now)
    return replace(
        movement, state=State.UNKNOWN, deferred=True, leased_until=None, check_at=check_at
    )


def half_done(movement: Movement, now: datetime) -> Movement:
    """Its action was carried out, and the ledger has lost the call for the refund that follows."""
    failure = "The ledger has no record of sending its refund."
    return in_doubt(replace(movement, is_half_done=True, may_resend=False, failure=failure), now)


def take_as_half_done(tx: Transaction, context: Context, held: Movement, sent_at: datetime) -> None:
    """A restore has lost its approval."""
    record, now = tx.read(records.get(held.request_id)), context.clock()
    record = holds.withdraw_approval(tx, context, record, now)
    after = half_done(replace(held, sent_at=sent_at), now)
    transition(tx, context, record, [after], actor=journal.GATEWAY, now=now)


def save(
    tx: Transaction,
    context: Context,
    record: RequestRecord,
    before: Movement,
    after: Movement,
    now: datetime,
) -> RequestRecord:
    """Save `after`, which is news only if its state has changed."""
    if after.state is not before.state:
        return transition(tx, context, record, [after], actor=journal.GATEWAY, now=now)
    record = record.with_movement(after)
    if after != before:
        postings.update_movement(tx, before, after)
        transitions.watch_funds(tx, context, record, before.pending_reason, after)
    return record


# A refund that the processor has.


def apply_processor_status(
    tx: Transaction,
    context: Context,
    record: RequestRecord,
    movement: Movement,
    refund: ProcessorRefund,
    reply: ProcessorReply | None,
    *,
    actor: str = journal.GATEWAY,
) -> RequestRecord:
    """Bring a movement into line with its refund at the processor, whatever state it was in."""
    now, state = context.clock(), refund.state
    is_new_to_us = movement.processor_refund_id is None
    if is_new_to_us and _may_have_passed_as_external(context, movement):
        withdraw_external(tx, movement.processor_id, refund.id, now)
        controls.close_alert(tx, EventType.REFUND_UNRESOLVED, movement.id, actor, now)
    if movement.state in PAID and state not in PAID and refund.amount.minor < movement.amount.minor:
        # Only the cash part of a credit note died. The rest was given, so it stays counted.
        alert(tx, context, EventType.REFUND_FAILED_LATE, record, movement.id)
        return save(
            tx, context, record, movement, with_outcome(movement, State.SUCCEEDED, now), now
        )
    if movement.state not in RESERVED and movement.state is not State.HELD and state not in PAID:
        named = replace(movement, processor_refund_id=refund.id)
        return save(tx, context, record, movement, named, now)

    is_reopened = movement.state not in RESERVED and state in PAID
    after = with_outcome(
        _as_made(movement, refund),
        state,
        now,
        check_at=next_check(movement, state, now),
        processor_refund_id=refund.id,
        balance_transaction=refund.balance_transaction or movement.balance_transaction,
        pending_reason=refund.pending_reason,
        failure=_failure(refund),
        # A stored "succeeded" must not be replayed for a refund that has died since.
        reply=reply if state in PAID or movement.state is State.SENDING else None,
        unsent=False,
    )
    if after.state is movement.state:
        return save(tx, context, record, movement, after, now)
    # A refund that has failed or been cancelled releases its reservation here.
    changed = [after]
    if movement.sent_at is None:
        balances.unprice(tx, context, record)
    if movement.state is State.HELD:
        record = holds.withdraw_approval(tx, context, record, now)
        changed += _sent_with(record, after, now)
    record = transition(tx, context, record, changed, actor=actor, now=now)
    if is_reopened:
        alert(tx, context, EventType.REFUND_REOPENED, record, movement.id)
    elif movement.state in PAID and state is State.FAILED:
        alert(tx, context, EventType.REFUND_FAILED_LATE, record, movement.id)
    return record


def _may_have_passed_as_external(context: Context, movement: Movement) -> bool:
    if movement.state is not State.SENDING or not _is_whole_refund(movement):
        return True
    processor = context.processors.get(movement.processor_id)
    return processor is None or processor.capabilities.may_omit_tag


def _is_whole_refund(movement: Movement) -> bool:
    return KINDS[movement.kind].listed_as_refund == "whole"


def _as_made(movement: Movement, refund: ProcessorRefund) -> Movement:
    """A restored ledger may not know that a hold was approved, or for how much."""
    if movement.sent_at is not None:
        return movement
    if movement.action:
        return replace(
            movement, sent_at=refund.created_at, asked=refund.amount, amount=refund.amount
        )
    amount = refund.amount if KINDS[movement.kind].can_be_reduced else movement.amount
    return replace(movement, sent_at=refund.created_at, amount=amount)


def _sent_with(record: RequestRecord, found: Movement, now: datetime) -> list[Movement]:
    """The other legs of a held split were reserved with it, and their calls have been lost."""
    failure = "The ledger has no record of sending it."
    return [
        in_doubt(replace(leg, sent_at=found.sent_at, may_resend=False, failure=failure), now)
        for leg in record.movements
        if leg.id != found.id
    ]


def _failure(refund: ProcessorRefund) -> str | None:
    if refund.state is not State.FAILED:
        return None
    return f"The processor could not pay it ({refund.failure_reason or 'no reason given'})."


async def release_late_failures(context: Context, payments: Sequence[Payment]) -> None:
    """Release what these payments, as just read, show to have died. No later word can differ."""
    for payment in payments:
        for refund in payment.refunds:
            if refund.state in LIVE:
                continue
            known = movements.state_of_refund(payment.processor_id, refund.id)
            if await context.ledger.read(known) in LIVE:
                await _release_dead(context, payment.processor_id, refund)


async def _release_dead(context: Context, processor_id: str, dead: ProcessorRefund) -> None:
    record = await context.ledger.write(
        lambda tx: apply_to_known_refund(tx, context, processor_id, dead, None)
    )
    if record:
        transitions.log("outcome", record)


def apply_to_known_refund(
    tx: Transaction,
    context: Context,
    processor_id: str,
    refund: ProcessorRefund,
    reply: ProcessorReply | None,
) -> RequestRecord | None:
    """For a refund whose id is in a row. Returns the request that made it, if one did."""
    if movement := tx.read(movements.by_refund(processor_id, refund.id)):
        record = tx.read(records.get(movement.request_id))
        # A credit note is answered with itself, not its refund; and what was erased stays so.
        if not _is_whole_refund(movement) or tx.read(records.is_erased(record.id)):
            reply = movement.reply
        elif refund.state is movement.state:
            reply = movement.reply or reply
        return apply_processor_status(tx, context, record, movement, refund, reply)
    if row := tx.read(movements.external_by_refund(processor_id, refund.id)):
        _apply_external_status(tx, row, refund, context.clock())
    return None


def _apply_external_status(
    tx: Transaction, row: ExternalRefund, refund: ProcessorRefund, now: datetime
) -> None:
    if refund.state is not row.state:
        after = replace(
            row,
            state=refund.state,
            failed_at=None if refund.state in PAID else now,
            balance_transaction=refund.balance_transaction or row.balance_transaction,
        )
        postings.update_external(tx, after)
        journal_external(tx, after.state, after, now)


def withdraw_external(tx: Transaction, processor_id: str, refund_id: str, now: datetime) -> None:
    """What bore no tag has turned out to be the gateway's own, or to be no refund at all."""
    if row := tx.read(movements.external_by_refund(processor_id, refund_id)):
        postings.withdraw_external(tx, row)
        controls.close_alert(tx, EventType.REFUND_BYPASSED, row.id, journal.GATEWAY, now)
        journal_external(tx, "bypass_withdrawn", replace(row, state=State.CANCELLED), now)


# A send whose answer is not known.


async def find_outcome(
    context: Context, agent_id: str | None, any_id: str, scope: CustomerScope | None = None
) -> RequestRecord:
    """An agent sees the requests that it made, or that it repeated after another agent.

    With no agent, as for an operator, every request is open. Raises `NotFound`.
    """
    was_behind = not context.readiness.is_complete
    record = await context.ledger.read(records.find(any_id))
    if record and not await ownership.reaches(context, agent_id or "", scope, "refund", record.id):
        record = None
    if record and (
        agent_id in (None, record.request.agent_id)
        or await context.ledger.read(journal.involves(record.id, journal.agent(agent_id or "")))
    ):
        return await current_outcome(context, record, was_behind=was_behind)
    raise NotFound(f"No such refund: '{any_id[:80]}'.", param="id")


async def current_outcome(
    context: Context, record: RequestRecord, *, was_behind: bool = False
) -> RequestRecord:
    """Wait for a send in flight, in this process or another, and look up what is unknown.

    Raises `Unavailable` only for a hold, while the gateway is catching up.
    """
    record = await holds.as_caught_up(context, record, was_behind=was_behind)
    loop = asyncio.get_running_loop()
    longest = max(context.lease_on(leg.processor_id) for leg in record.movements)
    gives_up_at = loop.time() + longest.total_seconds()
    with suppress(Unavailable):  # Then the record stands as last read, which says "unknown".
        while loop.time() < gives_up_at and _is_being_sent(context, record):
            await asyncio.sleep(_POLL_SECONDS)
            record = await context.ledger.read(records.get(record.id))
        for leg in record.movements:
            if leg.state in IN_DOUBT:
                record = await look_up(context, leg)
    return record


async def look_up(context: Context, movement: Movement) -> RequestRecord:
    found = None
    with suppress(Unavailable):
        found = await find_at_processor(context, movement)
    return await record_lookup(context, movement, found)


async def find_at_processor(context: Context, movement: Movement) -> Accepted | None:
    """Raises `Unavailable`. A processor that has left the config cannot be asked."""
    processor = context.processors.get(movement.processor_id)
    if processor is None or not processor.capabilities.reads_refunds:
        return None
    return await processor.find_refund(movement)


async def record_lookup(
    context: Context, movement: Movement, found: Accepted | None
) -> RequestRecord:
    record = await context.ledger.write(lambda tx: _record_lookup(tx, context, movement, found))
    if not any(leg.id == movement.id and leg.state is movement.state for leg in record.movements):
        transitions.log("outcome", record)
    return record


def _record_lookup(
    tx: Transaction, context: Context, seen: Movement, found: Accepted | None
) -> RequestRecord:
    record, now = tx.read(records.get(seen.request_id)), context.clock()
    movement = record.movement_by_id(seen.id)
    if movement.state is State.SENDING and (found or not movement.is_leased(now)):
        # Whoever was sending is gone, so it is unknown first, even if it has just been found.
        stopped = replace(movement, failure="The gateway stopped while sending.")
        after = in_doubt(stopped, now)
        record, movement = save(tx, context, record, movement, after, now), after
    # A refund bears its tag. An action that has failed since may have been done by a later one.
    is_proof = KINDS[movement.kind].is_payout or movement.state in IN_DOUBT
    if found and is_proof and movement.processor_refund_id is None:
        return apply_processor_status(tx, context, record, movement, found.refund, found.reply)
    return record


def _is_being_sent(context: Context, record: RequestRecord) -> bool:
    return any(leg.state is State.SENDING and context.is_under_way(leg) for leg in record.movements)
