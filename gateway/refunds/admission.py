"""The first transaction: is it a repeat, is it possible, is it allowed? If so, reserve it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from gateway.domain.decisions import Decision, Verdict
from gateway.domain.errors import Conflict
from gateway.domain.events import EventType
from gateway.domain.ids import new_movement_id
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.records import Judgement, Movement, Record
from gateway.domain.requests import Leg, PaidLeg, RefundRequest
from gateway.domain.states import PAID, State
from gateway.ledger import Transaction, formats, idempotency, journal, records, rule_totals
from gateway.refunds import amounts, awaiting, flagging, holding, repeats, reserving, transitions
from gateway.refunds.announcing import announce_record
from gateway.refunds.assessment import Standing, assess, read_standing
from gateway.refunds.context import Context
from gateway.refunds.repeats import Answer, Earlier


@dataclass(frozen=True, slots=True)
class Part:
    """A leg, with what it comes to and what it repeats."""

    leg: Leg
    amount: Money
    standing: Standing
    earlier: Earlier | None


def admit(
    tx: Transaction, context: Context, asked: RefundRequest, payments: Sequence[Payment]
) -> Answer:
    """A new record that comes back `sending` is reserved, and the caller must send it."""
    # Looked at again: the same key may have arrived while the payment was being read.
    binding = tx.read(idempotency.binding(asked)) if asked.idempotency_key else None
    if binding and (
        replay := repeats.by_key(asked, binding, tx.read(records.get(binding.request_id)))
    ):
        return replay

    now = context.clock()
    parts = lay_out(tx, context, asked, payments, now)
    if earlier := repeats.answering([part.earlier for part in parts]) or _unfinished(tx, parts):
        repeats.remember(tx, asked, earlier, now)
        return Answer(tx.read(records.get(earlier.request_id)), earlier.repeat)

    request, parts = _without_paid_legs(tx, context, asked, parts)
    for part in parts:
        amounts.check_fits(part.leg, part.amount, part.standing.payment, part.standing.history)
    awaited_return = awaiting.return_to_wait_for(tx, request, payments)
    assessment = assess(tx, context, request, [(part.amount, part.standing) for part in parts])
    record = _new_record(context, request, parts, assessment.decision, awaited_return)

    records.insert(tx, record)
    idempotency.bind(tx, asked, record.id)
    rule_totals.count(tx, record)
    journal.append(tx, transitions.decision_entry(record, "requested", _asker(request)))
    flagging.note_risk(tx, context, record)
    if record.state is State.DENIED:
        announce_record(tx, context, EventType.REFUND_DENIED, record)
        return Answer(record)
    awaiting.link_return(tx, record)
    announce_record(tx, context, EventType.REFUND_INITIATED, record)
    if record.state is State.SENDING:
        return Answer(reserving.after_reservation(tx, context, record, assessment))
    if assessment.decision.verdict is Verdict.STEP_UP or request.override:
        record = holding.open_approval(tx, context, record, now, ask=not request.override)
    return Answer(record)


def lay_out(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    payments: Sequence[Payment],
    now: datetime,
) -> list[Part]:
    amounts.check_agrees_with_payments(request, payments)
    parts = []
    for leg, payment in zip(request.legs, payments, strict=True):
        standing = read_standing(tx, context, payment, now)
        stated = amounts.stated(context, request, leg, payment.currency)
        amount = stated or payment.quoted or standing.history.remainder
        earlier = repeats.by_content(request, leg, amount, standing.recent)
        parts.append(Part(leg, amount, standing, earlier))
    return parts


def new_movement(request: RefundRequest, part: Part, movement_id: str, request_id: str) -> Movement:
    standing, payment = part.standing, part.standing.payment
    return Movement(
        id=movement_id,
        request_id=request_id,
        kind=request.kind,
        agent_id=request.agent_id,
        processor_id=payment.processor_id,
        account=payment.account,
        payment_id=payment.id,
        payment_alias=payment.alias,
        payer_key=standing.payer_key,
        email_key=standing.email_key,
        content_digest=formats.content_digest(request, part.leg),
        wanted_the_rest=part.leg.amount is None and payment.quoted is None,
        asked=part.amount,
        amount=part.amount,
        state=State.HELD,
        created_at=standing.now,
    )


def _asker(request: RefundRequest) -> str:
    # The approver behind an override is in the entry that follows.
    return journal.GATEWAY if request.override else journal.agent(request.agent_id)


def _unfinished(tx: Transaction, parts: Sequence[Part]) -> Earlier | None:
    """For a split of which only some legs are repeats: the unpaid request that must end first."""
    for part in parts:
        if (earlier := part.earlier) and earlier.movement.state not in PAID:
            record = tx.read(records.get(earlier.request_id))
            covered = {leg.payment_id for leg in record.movements}
            covered.update(leg.payment_id for leg in record.request.paid_before)
            if all(other.standing.payment.id in covered for other in parts):
                return earlier
            raise Conflict(
                f"The leg on {part.standing.payment.id} repeats {earlier.request_id}, which is "
                f"{earlier.movement.state}. Leave that leg out.",
                param="splits",
                code="duplicate_refund",
            )
    return None


def _without_paid_legs(
    tx: Transaction, context: Context, request: RefundRequest, parts: list[Part]
) -> tuple[RefundRequest, list[Part]]:
    """A retried split sends only what failed. Rules still judge it as the whole that it is."""
    paid = tuple(
        PaidLeg(
            request_id=part.earlier.request_id,
            movement_id=part.earlier.movement.id,
            processor_id=part.leg.processor_id,
            payment_id=part.standing.payment.id,
            amount=part.earlier.movement.amount,
            processor_refund_id=part.earlier.movement.processor_refund_id,
        )
        for part in parts
        if part.earlier
    )
    if not paid:
        return request, parts
    own = [leg.movement_id for leg in paid]
    rest = [
        replace(p, standing=read_standing(tx, context, p.standing.payment, p.standing.now, own))
        for p in parts
        if not p.earlier
    ]
    return replace(request, legs=tuple(part.leg for part in rest), paid_before=paid), rest


def _new_record(
    context: Context,
    request: RefundRequest,
    parts: Sequence[Part],
    decision: Decision,
    awaited_return: str | None,
) -> Record:
    now = parts[0].standing.now
    ids = [new_movement_id(request.agent_id, now) for _ in parts]
    legs = []
    for movement_id, part in zip(ids, parts, strict=True):
        movement = new_movement(request, part, movement_id, ids[0])
        if decision.verdict is Verdict.DENY:
            legs.append(transitions.ended(movement, State.DENIED, now))
        elif decision.verdict is Verdict.STEP_UP or awaited_return or request.override:
            legs.append(replace(movement, deferred=True))
        else:
            legs.append(reserving.reserved(context, request, movement, part.standing.payment, now))
    payments = tuple(part.standing.payment for part in parts)
    return Record(
        id=ids[0],
        request=request,
        movements=tuple(legs),
        judgement=Judgement(number=1, decided_at=now, decision=decision, payments=payments),
        awaited_return=None if decision.verdict is Verdict.DENY else awaited_return,
    )
