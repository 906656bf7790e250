"""A request for money, from its arrival to its outcome. Read `submit` first.

    repeat? -> read facts -> [ repeat?, judge, reserve ] -> send -> [ settle ]
               one GET       one transaction                one POST  one transaction

Every kind of value takes this path, whichever interface asked. No other module calls
`Processor.send`.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from gateway.domain.decisions import Verdict
from gateway.domain.errors import InvalidRequest, Unavailable
from gateway.domain.events import EventType
from gateway.domain.ids import new_movement_id
from gateway.domain.kinds import KINDS
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, RequestRecord
from gateway.domain.requests import RefundRequest
from gateway.domain.states import State
from gateway.ledger import CommitInDoubt, LedgerUnavailable, Transaction, journal, postings
from gateway.ledger.claims import Claims
from gateway.pipeline import (
    balances,
    claims,
    facts,
    holds,
    idempotency,
    issuance,
    orders,
    ownership,
    pricing,
    read_ahead,
    reading,
    resolving,
    settle,
    transitions,
)
from gateway.pipeline.context import Context
from gateway.pipeline.facts import Assessment
from gateway.pipeline.idempotency import Outcome
from gateway.pipeline.resolving import ResolvedLeg
from gateway.policy.caps import Usage
from gateway.processors.base import Accepted, NotSent, Refused, SendResult, Unknown
from gateway.support import logs, metrics

# An agent can retry by itself, but a hold is used up by a failure. So a refund that was held and
# provably was not sent is tried again after each of these pauses, while its lease has room.
_PAUSES_SECONDS = (0.5, 1.5, 3.0)
_LAST_ATTEMPT_SECONDS = 7.0
_RESULT_NAMES = {Accepted: "accepted", Refused: "refused", NotSent: "not_sent", Unknown: "unknown"}


async def submit(context: Context, request: RefundRequest) -> Outcome:
    """Forward, hold or deny any kind of request. A `GatewayError` means that it sent nothing."""
    reading.check_possible(context, request)
    was_behind = not context.readiness.is_complete
    with context.counting_request():
        await ownership.check_return(context, request)
        # 1. A key that has been seen gets the answer that it got before.
        if repeat := await idempotency.look_up_key(context, request):
            return await _answer_repeat(context, request, repeat, was_behind=was_behind)

        # 2. Read the payments from their processors, and their orders.
        request = await orders.complete_claim(context, request)
        try:
            payments = await reading.read_to_send(context, request)
            orders.check_can_be_priced(request, payments)
        except (Unavailable, InvalidRequest) as failure:
            repeat = await idempotency.repeat_despite(failure, context, request)
            return await _answer_repeat(context, request, repeat, was_behind=was_behind)

        async def reserve_and_send() -> Outcome:
            # 3. One transaction: is it a repeat? If not, judge it and reserve it.
            outcome = await context.ledger.write(
                lambda tx: authorise(tx, context, request, payments),
                lambda: read_ahead.to_authorise(context, request, payments),
            )
            if outcome.repeat:
                return outcome
            record = outcome.record
            verdict = record.evaluation.decision.verdict
            metrics.DECISIONS.labels(request.agent_id, request.kind, verdict).inc()
            # 4. Send what was reserved, and settle each leg by the processor's answer.
            if record.state is State.SENDING:
                record = await send(context, record)
            transitions.log("decision", record)
            return Outcome(record)

        try:
            # A transaction of its own, and only if the read showed that an earlier refund has died.
            await settle.release_late_failures(context, payments)
            # Shielded, so that a caller who hangs up cannot come between reserving and sending.
            outcome = await context.in_flight.run(reserve_and_send())
        except CommitInDoubt:
            # It may be reserved, and would then be sent. No later error may say that it was not.
            raise
        except LedgerUnavailable as failure:
            outcome = await idempotency.repeat_despite(failure, context, request)
        return await _answer_repeat(context, request, outcome) if outcome.repeat else outcome


def authorise(
    tx: Transaction,
    context: Context,
    asked: RefundRequest,
    payments: Sequence[Payment],
    *,
    overriding: RequestRecord | None = None,
    part: Money | None = None,
) -> Outcome:
    """The first transaction. A new record that comes back `sending` is reserved: send it.

    An override names the request that it is `overriding`, and may be for only a `part` of it.
    """
    # Is it a repeat? The key again, which may have arrived during the read; then the content.
    if repeat := idempotency.by_key(tx, asked):
        return repeat
    now = context.clock()
    legs = resolving.resolve_legs(tx, context, asked, payments, now)
    if repeat := idempotency.by_content(tx, asked, legs, now):
        return repeat
    request, legs = idempotency.without_paid_legs(tx, context, asked, legs)

    # Is it possible, still owed, and allowed? All is read under the lock that it is reserved under.
    awaited_return = holds.return_to_wait_for(tx, request, payments)
    wanted = claims.sought(tx, request, legs)
    resolving.check_fits([replace(legs[0], amount=part)] if part else legs)
    assessment = facts.assess(tx, context, request, legs, part=part)
    decision, usage = assessment.decision, assessment.usage

    # Reserve: inserting a movement as `sending` takes its share of the caps.
    record = _new_record(context, request, legs, wanted, assessment, awaited_return)
    if overriding:
        record = _in_place_of(overriding, record, part)
    postings.insert_request(tx, record)
    ownership.note_owners(tx, context, record.id, payments)
    for movement, claimed in zip(record.movements, wanted, strict=True):
        claims.take(tx, movement, claimed)
    balances.take(tx, context, record)
    postings.bind_key(tx, asked, record.id)
    postings.count_matches(tx, record)
    resolving.note_busy_payers(tx, legs)
    # The approver behind an override is in the entry that follows.
    asker = journal.GATEWAY if request.override else journal.agent(request.agent_id)
    journal.append(tx, transitions.decision_entry(record, "requested", asker))
    transitions.note_risk(tx, context, record)

    if record.state is State.DENIED:
        transitions.emit_about(tx, context, EventType.REFUND_DENIED, record)
        transitions.watch_returns(tx, context, record)
        return Outcome(record)
    holds.link_return(tx, record)
    transitions.emit_about(tx, context, EventType.REFUND_INITIATED, record)
    if record.state is State.SENDING:
        record = _after_reserving(tx, context, record, usage)
    elif decision.verdict is Verdict.STEP_UP or request.override:
        record = holds.open_approval(tx, context, record, now, ask=not request.override)
    return Outcome(record)


def _new_record(
    context: Context,
    request: RefundRequest,
    legs: Sequence[ResolvedLeg],
    wanted: Sequence[Claims],
    assessment: Assessment,
    awaited_return: str | None,
) -> RequestRecord:
    now, decision = legs[0].snapshot.now, assessment.decision
    ids = [new_movement_id(request.agent_id, now, claimed.subjects) for claimed in wanted]
    movements = []
    for movement_id, leg in zip(ids, legs, strict=True):
        movement = transitions.new_movement(request, leg, movement_id, ids[0])
        if decision.verdict is Verdict.DENY:
            movements.append(transitions.with_outcome(movement, State.DENIED, now))
        elif decision.verdict is Verdict.STEP_UP or awaited_return or request.override:
            movements.append(replace(movement, deferred=True))
        else:
            movements.append(_as_reserved(context, request, movement, leg.snapshot.payment, now))
    return RequestRecord(
        id=ids[0],
        request=request,
        movements=tuple(movements),
        evaluation=assessment.as_evaluation(1),
        awaited_return=None if decision.verdict is Verdict.DENY else awaited_return,
    )


def _in_place_of(
    denied: RequestRecord, override: RequestRecord, part: Money | None
) -> RequestRecord:
    """It takes the denied request's identity, so that the agent's repeats are answered by it."""
    if denied.request.action:
        return override  # It has that already, though a renewal may have changed its payment.
    by_payment = {leg.payment_id: leg for leg in denied.movements}
    for leg in override.movements:
        was = by_payment[leg.payment_id]
        same = replace(leg, content_digest=was.content_digest, wanted_the_rest=was.wanted_the_rest)
        override = override.with_movement(replace(same, amount=part or leg.amount))
    return override


def reserve_held(
    tx: Transaction, context: Context, record: RequestRecord, usage: Usage, actor: str
) -> RequestRecord:
    """Reserve a hold that has just passed its recheck. If it comes back `sending`, send it."""
    request, now = record.request, record.evaluation.decided_at
    reserved = [
        _as_reserved(context, request, movement, payment, now)
        for movement, payment in zip(record.movements, record.evaluation.payments, strict=True)
    ]
    # Moving from `held` to `sending` takes each movement's share of the caps.
    record = transitions.transition(tx, context, record, reserved, actor=actor, now=now)
    return _after_reserving(tx, context, record, usage)


def _as_reserved(
    context: Context, request: RefundRequest, movement: Movement, payment: Payment, now: datetime
) -> Movement:
    """The movement with the exact call that every attempt will make. Writing it reserves it."""
    if not KINDS[request.kind].is_sent:
        return replace(movement, state=State.SENDING, sent_at=now)
    if (quote := payment.quote) and quote.worth:
        # A hold was judged at the most that it has been worth, and goes at what it is worth now.
        movement = pricing.at_price(movement, payment, quote.worth)
        seal = pricing.seal(context, movement.id, quote, quote.worth)
        payment = replace(payment, quote=replace(quote, seal=seal))
    processor = context.processors[movement.processor_id]
    call = processor.prepare(request, payment, movement.amount, movement.id)
    return leased(context, movement, now, state=State.SENDING, sent_at=now, call=call)


def leased(context: Context, movement: Movement, now: datetime, **changes: Any) -> Movement:
    """The movement as it is during one more attempt."""
    term = context.lease_on(movement.processor_id)
    return replace(
        movement,
        attempts=movement.attempts + 1,
        leased_until=now + term,
        lease_deadline=time.monotonic() + term.total_seconds(),
        check_at=now + term,
        **changes,
    )


def _after_reserving(
    tx: Transaction, context: Context, record: RequestRecord, usage: Usage
) -> RequestRecord:
    transitions.warn_of_caps(tx, context, record, usage)
    if KINDS[record.request.kind].is_sent:
        return record
    # Nothing leaves the ledger, so there is no call to make and no outcome to be in doubt about.
    return issuance.issue_credit(tx, context, record)


async def send(context: Context, record: RequestRecord) -> RequestRecord:
    """Send what the caller has just reserved. Run both under `context.in_flight`.

    It never raises: money may have moved, and an exception would tell the caller that none did.
    """
    legs = record.movements
    if len(legs) == 1:
        return await attempt(context, record, legs[0])
    results = await asyncio.gather(*(attempt(context, record, leg) for leg in legs))
    for leg, settled in zip(legs, results, strict=True):
        record = record.with_movement(settled.movement_by_id(leg.id))
    return record


async def attempt(context: Context, record: RequestRecord, movement: Movement) -> RequestRecord:
    """Make the call that `movement` has just been leased for, and settle it. It never raises."""
    result = await _call_processor(context, movement)
    metrics.SENDS.labels(movement.processor_id, _RESULT_NAMES[type(result)]).inc()
    if isinstance(result, Unknown | NotSent):
        logs.warning("send_unconfirmed", id=movement.id, reason=result.reason)
    try:
        # The second transaction. It releases the reservation only on proof that nothing was paid.
        return await context.ledger.write(
            lambda tx: settle.record_result(tx, context, record, movement, result),
            lambda: read_ahead.to_settle(movement),
        )
    except LedgerUnavailable:
        logs.warning("not_settled", id=movement.id, result=type(result).__name__)
        context.in_flight.start(settle.record_result_eventually(context, record, movement, result))
    except Exception:
        logs.exception("not_settled", id=movement.id, result=type(result).__name__)
    # Still in doubt, and reserved, so the caller hears "unknown".
    return record


async def _call_processor(context: Context, movement: Movement) -> SendResult:
    if not _still_has_lease(context, movement):
        # After a long stall, someone else may have taken it over, or given it up.
        return NotSent("The gateway stalled before it could send.")
    processor, loop = context.processors[movement.processor_id], asyncio.get_running_loop()
    last_start = loop.time() + _LAST_ATTEMPT_SECONDS
    was_held = movement.deferred and movement.attempts == 1
    try:
        result = await processor.send(movement)
        for pause in _PAUSES_SECONDS if was_held else ():
            if not isinstance(result, NotSent) or loop.time() + pause > last_start:
                break
            await asyncio.sleep(pause)
            if not _still_has_lease(context, movement):
                break
            result = await processor.send(movement)
    except Exception:
        logs.exception("send_crashed", id=movement.id)
        return Unknown("The gateway failed while sending.")
    return result


def _still_has_lease(context: Context, movement: Movement) -> bool:
    """A clock that has been set back can make a lapsed lease look live again."""
    return context.is_under_way(movement) and time.monotonic() < movement.lease_deadline


async def _answer_repeat(
    context: Context, request: RefundRequest, repeat: Outcome, *, was_behind: bool = False
) -> Outcome:
    """A repeat sends nothing. It is answered with the original request, as that stands now."""
    await ownership.check_repeat(context, request, repeat.record)
    record = await settle.current_outcome(context, repeat.record, was_behind=was_behind)
    logs.info(
        "repeat", id=record.id, agent=request.agent_id, answer=repeat.repeat, state=record.state
    )
    return Outcome(idempotency.as_asked(record, request), repeat.repeat)
