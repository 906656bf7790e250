"""Finds out what became of a refund whose outcome is in doubt, and follows a pending one.

Look for our id. Failing that, send the same call under the same key, while the processor surely
still knows that key. Failing that, ask a person. Not finding a refund proves nothing.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from gateway.domain.errors import Conflict, InvalidRequest, NotFound, Unavailable
from gateway.domain.events import EventType
from gateway.domain.history import MovementSummary
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.payments import ProcessorAccount, ProcessorRefund
from gateway.domain.records import Movement, ProcessorReply, RequestRecord
from gateway.domain.states import IN_DOUBT, PAID, State
from gateway.domain.time import CLOCK_SKEW, iso
from gateway.ledger import Transaction, controls, journal, movements, postings, records
from gateway.ledger.db.sql import Query
from gateway.pipeline import claims, ingest, refund, settle, transitions
from gateway.pipeline.context import Context
from gateway.pipeline.transitions import alert
from gateway.processors.event_store import TIME_TO_TELL, UsesEventStore
from gateway.support.concurrency import gather_all

_BATCH_SIZE = 20
# A person hears of it by then, even though resending goes on.
_ALERT_AFTER = timedelta(minutes=15)


async def recover_due(context: Context, processor_id: str | None = None) -> None:
    """One pass of the background worker: lapsed leases, and refunds whose turn it is."""
    others = context.other_processors(processor_id)
    due = await context.ledger.read(movements.due_for_check(context.clock(), others, _BATCH_SIZE))
    await gather_all(_check(context, movement) for movement in due)


async def correct_schedules(context: Context) -> None:
    """One pass of the background worker: bring in leases and checks that a wrong clock set.

    Either it was ahead then or it is behind now. A lease gets one more full term, since its sender
    may be alive.
    """

    def corrected(movement: Movement, now: datetime) -> Movement:
        if movement.is_leased(now):
            latest = now + context.lease_on(movement.processor_id)
            if movement.is_leased(latest + CLOCK_SKEW):
                return replace(movement, leased_until=latest, check_at=latest)
            return movement
        latest_check = settle.next_check(movement, movement.state, now)
        if movement.check_at and latest_check and movement.check_at > latest_check + CLOCK_SKEW:
            return replace(movement, check_at=now)
        return movement

    def waiting(now: datetime) -> Query[list[Movement]]:
        return movements.checked_after(now + CLOCK_SKEW, if_pending=now + settle.LONGEST_WAIT)

    def correct(tx: Transaction) -> None:
        for movement in tx.read(waiting(now := context.clock())):
            if (after := corrected(movement, now)) != movement:
                postings.update_movement(tx, movement, after)

    # Most passes find nothing, and a read does not take the write lock.
    found = await context.ledger.read(waiting(context.clock()))
    if any(corrected(movement, context.clock()) != movement for movement in found):
        await context.ledger.write(correct)


async def find_stranded_sends(context: Context) -> list[Movement]:
    """Ask before serving, so that none of them is this process's own."""
    return await context.ledger.read(movements.in_state(State.SENDING))


async def look_up_stranded_sends(context: Context, stranded: Sequence[Movement]) -> None:
    """A sender that died cannot be told from a live one, so its lease is left alone."""

    async def work_through(processor_id: str) -> None:
        own = [one for one in stranded if one.processor_id == processor_id]
        for start in range(0, len(own), _BATCH_SIZE):
            await gather_all(settle.look_up(context, m) for m in own[start : start + _BATCH_SIZE])

    await gather_all(map(work_through, sorted({one.processor_id for one in stranded})))


async def _check(context: Context, movement: Movement) -> None:
    if movement.state is State.PENDING:
        await _follow_pending(context, movement)
        return
    try:
        found, has_looked = await settle.find_at_processor(context, movement), True
    except Unavailable:
        found, has_looked = None, False
    await settle.record_lookup(context, movement, found)

    async def resend() -> None:
        record, leased = await context.ledger.write(
            lambda tx: _next_step(tx, context, movement, has_looked=has_looked)
        )
        if leased:
            transitions.log("resend", await refund.attempt(context, record, leased))

    await context.in_flight.run(resend())


async def _follow_pending(context: Context, movement: Movement) -> None:
    processor = context.processors.get(movement.processor_id)
    if processor and processor.capabilities.reads_refunds and movement.processor_refund_id:
        account = ProcessorAccount(movement.processor_id, movement.account)
        with suppress(Unavailable):
            await ingest.refresh_refund(context, account, movement.processor_refund_id)

    def look_again_later(tx: Transaction) -> None:
        current, now = tx.read(movements.find(movement.id)), context.clock()
        # Otherwise the read has changed it, and set its next check.
        if current and (current.state, current.check_at) == (movement.state, movement.check_at):
            later = settle.next_check(current, current.state, now)
            postings.update_movement(tx, current, replace(current, check_at=later))

    await context.ledger.write(look_again_later)


def _next_step(
    tx: Transaction, context: Context, seen: Movement, *, has_looked: bool
) -> tuple[RequestRecord, Movement | None]:
    """After a look that found nothing. The movement comes back if it is leased for a resend.

    A key's age is known only by the clock, so a look that failed permits no resend.
    """
    record, now = tx.read(records.get(seen.request_id)), context.clock()
    movement = record.movement_by_id(seen.id)
    if movement.state is not State.UNKNOWN or movement.is_leased(now):
        return record, None
    assert movement.sent_at is not None
    can_resend = _key_is_surely_known(context, movement, now) and movement.may_resend
    can_resend = can_resend and not _may_have_been_replaced(tx, record, movement)
    if not can_resend or abs(now - movement.sent_at) > _ALERT_AFTER:
        alert(tx, context, EventType.REFUND_UNRESOLVED, record, movement.id)
    is_behind = (
        ProcessorAccount(movement.processor_id, movement.account) in context.accounts_behind()
    )
    must_wait = is_behind or not has_looked or tx.read(controls.is_frozen(movement.agent_id))
    if must_wait or not can_resend:
        postings.update_movement(tx, movement, settle.in_doubt(movement, now))
        return record, None
    leased = refund.leased(context, movement, now)
    postings.update_movement(tx, movement, leased)
    detail = {"movement": movement.id, "attempt": leased.attempts}
    journal.append(tx, journal.Entry(now, "resent", journal.GATEWAY, record.id, detail))
    return record.with_movement(leased), leased


def _may_have_been_replaced(tx: Transaction, record: RequestRecord, movement: Movement) -> bool:
    """Its debt, or the same amount, has been paid since: by hand, or in what a restore lost."""
    if any(claims.taken_since(tx, record, [movement])):
        return True
    if movement.gives and not movement.gives.is_given_back:
        return False  # Only its target can show that, and the adapter looks before it resends.
    assert movement.sent_at is not None
    payment = record.evaluation.payments[record.movements.index(movement)]
    since = movement.sent_at.replace(microsecond=0)  # A processor's times are whole seconds.
    # Where the payment listed its refunds, that is surer than a clock that may have been wrong.
    listed, omitted = {refund.id for refund in payment.refunds}, payment.omitted
    later = tx.read(journal.requests_written_since(record.id, payment.id)) if omitted else set()

    def was_there_before(other: MovementSummary) -> bool:
        if omitted is None or other.processor_refund_id in listed:
            return other.processor_refund_id in listed
        if other.request_id:
            return other.request_id not in later
        # These two are by the processor's clock. A tie is in doubt only if it was just then.
        return other.at < omitted.latest or other.at == omitted.latest < since - CLOCK_SKEW

    def could_replace_it(other: MovementSummary) -> bool:
        if movement.action:
            # Whatever has been given since may be for the time that it would give.
            return other.at >= since or other.request_id is None
        is_equal = (other.kind, other.amount) == (movement.kind, movement.amount)
        return is_equal and (other.at >= since or payment.basis != "customer")

    return any(
        other.state in PAID and not was_there_before(other) and could_replace_it(other)
        for other in tx.read(movements.on_payment(payment))
    )


def _key_is_surely_known(context: Context, movement: Movement, now: datetime) -> bool:
    processor = context.processors.get(movement.processor_id)
    if processor is None or movement.sent_at is None or not processor.capabilities.key_lifetime:
        return False
    return now + processor.timeout < movement.sent_at + processor.capabilities.key_lifetime


# An operator's word, where the gateway could prove nothing.


async def resolve(
    context: Context, movement_id: str, *, paid_as: str | None, actor: str, note: str
) -> tuple[RequestRecord, bool]:
    """Settle it as paid by the refund `paid_as`, or with `None` as not paid.

    The processor is asked once more first. If it has the refund, its word stands instead, and the
    second result is false. Raises `GatewayError`.
    """
    movement = await context.ledger.read(movements.find(movement_id))
    if movement is None:
        raise NotFound(f"There is no refund {movement_id[:80]}.")
    if paid_as is None and is_only_acknowledged(context, movement):
        return await _resolve_as_rejected(context, movement, actor, note), True
    _check_in_doubt(context, movement)
    if found := await settle.find_at_processor(context, movement):
        return await settle.record_lookup(context, movement, found), False
    proof = await _read_proof(context, movement, paid_as) if paid_as else None
    is_half_done = proof is None and await _was_action_taken(context, movement)

    def write(tx: Transaction) -> RequestRecord:
        record, now = tx.read(records.get(movement.request_id)), context.clock()
        current = record.movement_by_id(movement.id)
        _check_in_doubt(context, current)
        if current.attempts != movement.attempts:
            raise Conflict("It was sent again just now. Look at the processor once more.")
        _note_resolved(tx, record, movement, paid_as, actor, note, now)
        after = settle.in_doubt(current, now)
        record = settle.save(tx, context, record, current, after, now)
        if proof is None:
            controls.close_alert(tx, EventType.REFUND_UNRESOLVED, movement.id, actor, now)
            done = "paid" if KINDS[movement.kind].is_payout else "carried out"
            failure = f"An operator found that it was never {done}."
            failed = transitions.with_outcome(after, State.FAILED, now, failure=failure)
            failed = replace(failed, is_half_done=failed.is_half_done or is_half_done)
            return transitions.transition(tx, context, record, [failed], actor=actor, now=now)
        if other := tx.read(movements.by_refund(movement.processor_id, proof[0].id)):
            raise Conflict(f"{paid_as} already belongs to {other.id}.")
        return settle.apply_processor_status(tx, context, record, after, *proof, actor=actor)

    record = await context.ledger.write(write)
    transitions.log("outcome", record, resolved_by=actor)
    return record, True


def _note_resolved(
    tx: Transaction,
    record: RequestRecord,
    movement: Movement,
    paid_as: str | None,
    actor: str,
    note: str,
    now: datetime,
) -> None:
    detail = {"movement": movement.id, "paid_as": paid_as} | transitions.action_detail(record)
    journal.append(tx, journal.Entry(now, "resolved", actor, record.id, detail))
    controls.add_note(tx, record.id, actor, note, now)


def is_only_acknowledged(context: Context, movement: Movement) -> bool:
    """By a processor that cannot be asked. If the word that it was rejected is lost, none comes."""
    processor = context.processors.get(movement.processor_id)
    return movement.state is State.PENDING and isinstance(processor, UsesEventStore)


async def _resolve_as_rejected(
    context: Context, movement: Movement, actor: str, note: str
) -> RequestRecord:
    processor, refund_id = context.processors[movement.processor_id], movement.processor_refund_id
    assert isinstance(processor, UsesEventStore)
    assert movement.resolved_at is not None  # When it was acknowledged.
    assert refund_id is not None
    due = movement.resolved_at + TIME_TO_TELL
    if movement.resolved_at - CLOCK_SKEW <= context.clock() < due:
        raise Conflict(f"Word of {movement.id} may be on its way. Try again after {iso(due)}.")
    told = await processor.read_refund(refund_id, movement.account)
    if told and told.refund.state is State.SUCCEEDED:
        raise Conflict(f"{processor.id} has just said that {movement.id} was paid.")
    await processor.take_as_rejected(movement)

    def write(tx: Transaction) -> RequestRecord:
        record, now = tx.read(records.get(movement.request_id)), context.clock()
        current = record.movement_by_id(movement.id)
        if current.state is not State.PENDING:
            raise Conflict(f"{movement.id} is {current.state}, so there is nothing to resolve.")
        _note_resolved(tx, record, movement, None, actor, note, now)
        failure = "An operator found that it was never paid."
        failed = transitions.with_outcome(current, State.FAILED, now, failure=failure, reply=None)
        return transitions.transition(tx, context, record, [failed], actor=actor, now=now)

    record = await context.ledger.write(write)
    transitions.log("outcome", record, resolved_by=actor)
    return record


async def _was_action_taken(context: Context, movement: Movement) -> bool:
    """The cancellation that comes before a refund may have been carried out by itself."""
    if movement.action is None or not KINDS[movement.kind].is_payout:
        return False
    return bool(await settle.find_at_processor(context, replace(movement, kind=Kind.ACTION)))


def _check_in_doubt(context: Context, movement: Movement) -> None:
    if movement.state not in IN_DOUBT:
        raise Conflict(f"{movement.id} is {movement.state}, so there is nothing to resolve.")
    if movement.leased_until and movement.is_leased(context.clock()):
        until = iso(movement.leased_until)
        raise Conflict(f"{movement.id} may be on its way right now. Try again after {until}.")


async def _read_proof(
    context: Context, movement: Movement, refund_id: str
) -> tuple[ProcessorRefund, ProcessorReply | None]:
    processor = context.processors.get(movement.processor_id)
    if (
        not processor
        or not processor.capabilities.reads_refunds
        or KINDS[movement.kind].listed_as_refund != "whole"
    ):
        made_at = movement.sent_at or context.clock()
        made = refund_id if KINDS[movement.kind].is_payout else movement.id
        return ProcessorRefund(
            id=made, amount=movement.amount, state=State.SUCCEEDED, created_at=made_at
        ), None
    remote = await processor.read_refund(refund_id, movement.account)
    if remote is None:
        raise NotFound(f"{processor.id} has no refund {refund_id[:80]}.")
    paid = remote.refund
    if (remote.payment_id, paid.amount) != (movement.payment_id, movement.amount):
        raise InvalidRequest(
            f"{refund_id} is for {paid.amount} on {remote.payment_id}, but {movement.id} is "
            f"for {movement.amount} on {movement.payment_id}."
        )
    return paid, remote.reply
