"""Recognises a repeated request: by its idempotency key, or else by its content.

Agents retry with fresh keys, and over other interfaces, so the key alone is not enough. A repeat is
answered with the request that it repeats, the original, and nothing is sent.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from gateway.domain.errors import Conflict, IdempotencyConflict, InvalidRequest, Unavailable
from gateway.domain.history import MovementSummary
from gateway.domain.money import Money, total
from gateway.domain.records import Movement, RequestRecord
from gateway.domain.requests import Leg, PaidLeg, RefundRequest, Repeat
from gateway.domain.states import LIVE, PAID, RESERVED, UNRESOLVED, State
from gateway.ledger import (
    LedgerUnavailable,
    Transaction,
    claims,
    formats,
    journal,
    movements,
    postings,
    records,
)
from gateway.ledger.postings import IdempotencyRecord
from gateway.pipeline import ownership, resolving
from gateway.pipeline.context import Context, write_eventually
from gateway.pipeline.resolving import ResolvedLeg

# Those of some movements that were ever for the request's return. `None` if it names no return.
Claimants = frozenset[str] | None
_Candidates = Sequence[RequestRecord | MovementSummary]


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a request for money is answered with."""

    record: RequestRecord
    # Set when `record` is an earlier request's.
    repeat: Repeat | None = None


@dataclass(frozen=True, slots=True)
class Original:
    """The movement that a leg repeats."""

    request_id: str
    movement: MovementSummary
    repeat: Repeat


async def look_up_key(context: Context, request: RefundRequest) -> Outcome | None:
    """`by_key` with no transaction, so that a retry needs neither the lock nor the processor."""
    if request.idempotency_key is None:
        return None
    bound = await context.ledger.read(postings.idempotency_record(request))
    if bound is None:
        return None
    original = await context.ledger.read(records.get(bound.request_id))
    return _replay(request, bound, original, await _await_claimants(context, request, [original]))


def by_key(tx: Transaction, request: RefundRequest) -> Outcome | None:
    """Raises `IdempotencyConflict` if the key was first used with other parameters."""
    bound = tx.read(postings.idempotency_record(request)) if request.idempotency_key else None
    if bound is None:
        return None
    original = tx.read(records.get(bound.request_id))
    return _replay(request, bound, original, _claimants(tx, request, [original]))


def _claimants(tx: Transaction, request: RefundRequest, among: _Candidates) -> Claimants:
    return_id, ids = request.return_id, [one.id for one in among]
    return tx.read(claims.claimants(return_id, ids)) if return_id else None


async def _await_claimants(
    context: Context, request: RefundRequest, among: _Candidates
) -> Claimants:
    return_id, ids = request.return_id, [one.id for one in among]
    return await context.ledger.read(claims.claimants(return_id, ids)) if return_id else None


def _replay(
    request: RefundRequest, bound: IdempotencyRecord, original: RequestRecord, claimants: Claimants
) -> Outcome | None:
    """`None` if the request is to be judged afresh, though its key is bound."""
    if bound.parameters_digest != formats.parameters_digest(request):
        raise IdempotencyConflict(
            f"This idempotency key was first used with other parameters, for {original.id}. "
            "Use a new key for a different refund."
        )
    # In a ledger of format 1, a key may be bound to the refund of another return.
    if claimants is not None and original.id not in claimants and original.state in LIVE:
        raise _not_for_this_return(original.id, original.movement, " and with a new key")
    # The caller was told that it may retry, and SDKs retry under the same key.
    if original.may_be_retried:
        return None
    # "Already paid" stops being the answer if that refund fails after all.
    if bound.answer is Repeat.DUPLICATE and original.state not in PAID:
        # A split may still have a leg that was paid, and judging it afresh could pay that again.
        has_paid = original.request.paid_before or any(m.state in PAID for m in original.movements)
        return Outcome(original, Repeat.REPLAY) if has_paid else None
    return Outcome(original, bound.answer)


def by_content(
    tx: Transaction, request: RefundRequest, legs: Sequence[ResolvedLeg], now: datetime
) -> Outcome | None:
    """Raises `Conflict` for a split that shares only some legs with an unfinished request."""
    originals = find_originals(tx, request, legs)
    original = original_of_all(originals) or _unfinished_split(tx, legs, originals)
    if original is None:
        return None
    _remember(tx, request, original, now)
    return Outcome(tx.read(records.get(original.request_id)), original.repeat)


def find_originals(
    tx: Transaction, request: RefundRequest, legs: Sequence[ResolvedLeg]
) -> list[Original | None]:
    if quote := legs[0].snapshot.payment.quote:
        # Its target shows that it is yet to be done, unless that happened during the read.
        since_read = [one for one in legs[0].snapshot.recent if one.id not in quote.follows]
        return [_original_action(request, since_read)]
    claimants = _claimants(tx, request, [one for leg in legs for one in leg.snapshot.recent])
    return [
        find_original(request, leg.asked, leg.amount, leg.snapshot.recent, claimants)
        for leg in legs
    ]


def find_original(
    request: RefundRequest,
    leg: Leg,
    amount: Money | None,
    recent: Sequence[MovementSummary],
    claimants: Claimants,
) -> Original | None:
    """Find the movement that this leg repeats, among its payment's recent ones.

    `amount` is what the leg comes to. For a remainder, that may be zero, or `None` if unknown.
    Raises `Conflict` if an unresolved one that is not for its return could be the same refund.
    """
    claim_digest = formats.claim_digest(request)
    recent = [earlier for earlier in recent if not earlier.is_for_other_lines(claim_digest)]
    if not recent:
        return None
    # A plain refund repeats no action, though that may pay one.
    alike = (earlier for earlier in recent if earlier.kind is request.kind and not earlier.gives)
    unresolved = [earlier for earlier in alike if earlier.state in UNRESOLVED]
    if amount is not None and amount.minor == 0:
        # "The rest" repeats a waiting request that already claims all of it.
        amount = total((earlier.amount for earlier in unresolved), amount.currency)
    wants_the_rest, content = request.asks_for_the_rest(leg), formats.content_digest(request, leg)
    waiting = [
        earlier
        for earlier in unresolved
        if amount in (earlier.amount, earlier.asked)
        or (wants_the_rest and earlier.wanted_the_rest)
        or earlier.content_digest == content
    ]
    identical = [earlier for earlier in recent if earlier.content_digest == content]
    if claimants is not None:
        # The refunds for two returns can be alike in all else, and neither answers for the other.
        strangers = [earlier for earlier in waiting if earlier.id not in claimants]
        waiting = [earlier for earlier in waiting if earlier.id in claimants]
        identical = [earlier for earlier in identical if earlier.id in claimants]
        if strangers and not waiting and not identical:
            raise _not_for_this_return(strangers[0].request_id, strangers[0])
    answered_later = [e for e in identical if e.deferred and e.state in PAID | {State.REJECTED}]
    paid_directly = [earlier for earlier in identical if earlier.state in PAID]
    for matches, repeat in (
        (waiting, Repeat.REPLAY),
        (answered_later, Repeat.REPLAY),
        (paid_directly, Repeat.DUPLICATE),
    ):
        if matches and (request_id := matches[0].request_id):
            return Original(request_id, matches[0], repeat)
    return None


def _original_action(request: RefundRequest, recent: Sequence[MovementSummary]) -> Original | None:
    """Among the actions on its target. One that was carried out answers only until the next."""
    content = formats.content_digest(request, request.legs[0])
    last_sent = max((one.at for one in recent if one.state in RESERVED), default=None)
    identical = [one for one in recent if one.content_digest == content]
    for matches in (
        [one for one in identical if one.state in UNRESOLVED],
        [one for one in identical if one.state in PAID and one.at == last_sent],
        [one for one in identical if one.state is State.REJECTED],
    ):
        if matches:
            return Original(matches[0].id, matches[0], Repeat.REPLAY)
    return None


def _not_for_this_return(
    request_id: str | None, other: Movement | MovementSummary, how: str = ""
) -> Conflict:
    return Conflict(
        f"Nothing was arranged for this return. The call may repeat {request_id}, a "
        f"{other.kind.noun} of {other.amount} that is {other.state} and is not for it. If a second "
        f"one is owed, ask again once the first is paid{how}.",
        param="returnId",
    )


def original_of_all(by_leg: Sequence[Original | None]) -> Original | None:
    """If every leg is a repeat, the original that speaks for them: unpaid first, then newest."""
    found = [original for original in by_leg if original]
    if len(found) < len(by_leg):
        return None
    chosen = max(found, key=lambda o: (o.movement.state not in PAID, o.movement.at, o.request_id))
    if any(original.repeat is Repeat.REPLAY for original in found):
        return replace(chosen, repeat=Repeat.REPLAY)
    return chosen


def _remember(tx: Transaction, request: RefundRequest, original: Original, now: datetime) -> None:
    """Bind the repeat's key too: a key that was told "paid" must not pay once the window ends."""
    actor, detail = journal.agent(request.agent_id), {"answer": original.repeat}
    journal.append(tx, journal.Entry(now, "repeated", actor, original.request_id, detail))
    postings.bind_key(tx, request, original.request_id, original.repeat)


# A split, of which only some legs are repeats.


def _unfinished_split(
    tx: Transaction, legs: Sequence[ResolvedLeg], originals: Sequence[Original | None]
) -> Original | None:
    """The unpaid request that must end before this one can be judged."""
    for leg, original in zip(legs, originals, strict=True):
        if original and original.movement.state not in PAID:
            record = tx.read(records.get(original.request_id))
            covered = {movement.payment_id for movement in record.movements}
            covered.update(paid.payment_id for paid in record.request.paid_before)
            if all(other.snapshot.payment.id in covered for other in legs):
                return original
            raise Conflict(
                f"The leg on {leg.snapshot.payment.id} repeats {original.request_id}, which is "
                f"{original.movement.state}. Leave that leg out.",
                param="splits",
                code="duplicate_refund",
            )
    return None


def without_paid_legs(
    tx: Transaction, context: Context, request: RefundRequest, legs: list[ResolvedLeg]
) -> tuple[RefundRequest, list[ResolvedLeg]]:
    """A retried split sends only what failed. Rules still judge it as the whole that it is."""
    pairs = list(zip(legs, find_originals(tx, request, legs), strict=True))
    paid = tuple(
        PaidLeg(
            request_id=original.request_id,
            movement_id=original.movement.id,
            processor_id=leg.asked.processor_id,
            payment_id=leg.snapshot.payment.id,
            amount=original.movement.amount,
            processor_refund_id=original.movement.processor_refund_id,
        )
        for leg, original in pairs
        if original
    )
    if not paid:
        return request, legs
    rest = [leg for leg, original in pairs if original is None]
    request = replace(request, legs=tuple(leg.asked for leg in rest), paid_before=paid)
    unpaid = [(leg.amount, leg.snapshot.payment) for leg in rest]
    own = [leg.movement_id for leg in paid]
    return request, resolving.resolve_again(tx, context, request, unpaid, legs[0].snapshot.now, own)


# A request that could not be judged.


async def repeat_despite(
    failure: Unavailable | InvalidRequest, context: Context, request: RefundRequest
) -> Outcome:
    """Raises `failure`, unless the ledger alone shows that the request is a repeat.

    An outage is just when agents repeat a refund whose answer was lost, and "nothing was sent"
    would then mislead them.
    """
    # Having been paid can be the very reason for a refusal: a credit note is then no longer quoted
    # for, a version is out of date, and an action has nothing left to do.
    may_be_spent = request.action or request.processor_params or request.legs[0].expected_version
    if isinstance(failure, InvalidRequest) and not may_be_spent:
        raise failure
    found = [await _original_by_ledger_alone(context, request, leg) for leg in request.legs]
    if (original := original_of_all(found)) is None:
        raise failure
    # Why an action cannot be done says more than a request that did not do it.
    is_impossible = request.action and isinstance(failure, InvalidRequest)
    if is_impossible and original.movement.state not in RESERVED:
        raise failure
    can_write = not isinstance(failure, LedgerUnavailable)
    await _remember_when_able(context, request, original, can_write=can_write)
    return Outcome(await context.ledger.read(records.get(original.request_id)), original.repeat)


async def _original_by_ledger_alone(
    context: Context, request: RefundRequest, leg: Leg
) -> Original | None:
    if not leg.payment_refs:
        return None
    window_start = context.clock() - context.config.settings.server.duplicate_window
    earlier = movements.asked_of(leg)
    if request.action:
        earlier = movements.acting_on(leg.processor_id, leg.account, request.action.target)
    recent = resolving.still_recent(await context.ledger.read(earlier), window_start)
    recent = await ownership.own_movements(context, request, recent)
    if not recent:
        return None
    if request.action:
        return _original_action(request, recent)
    amount = resolving.stated_amount(context, request, leg, recent[0].amount.currency)
    claimants = await _await_claimants(context, request, recent)
    return find_original(request, leg, amount, recent, claimants)


async def _remember_when_able(
    context: Context, request: RefundRequest, original: Original, *, can_write: bool
) -> None:
    """If not now then later, or the key that was told "paid" would pay once the window ends."""

    def write(tx: Transaction) -> None:
        # By then the key may lead to an answer of its own, which must not be replaced.
        with suppress(IdempotencyConflict):
            if by_key(tx, request) is None:
                _remember(tx, request, original, context.clock())

    if can_write:
        with suppress(LedgerUnavailable):
            await context.ledger.write(write)
            return
    in_flight = context.in_flight
    # Bounded, since an outage can be long and its repeats many.
    if request.idempotency_key and in_flight.tasks < context.config.settings.server.max_in_flight:
        in_flight.start(write_eventually(context, write))


# The answer to a repeat.


def as_asked(record: RequestRecord, request: RefundRequest) -> RequestRecord:
    """A plain refund that repeats one leg of a split is answered with that leg alone."""
    if len(request.legs) > 1 or not record.is_split:
        return record
    named = {ref.id for ref in request.legs[0].payment_refs}
    leg = next((m for m in record.movements if named & {m.payment_id, m.payment_alias}), None)
    if leg is None:
        return record
    return replace(record, movements=(leg,), request=replace(record.request, paid_before=()))
