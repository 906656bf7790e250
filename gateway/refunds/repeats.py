"""Recognises a repeated request. Agents retry with fresh keys, so the key alone is not enough."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from gateway.domain.errors import IdempotencyConflict
from gateway.domain.money import Money, total
from gateway.domain.records import MovementSummary, Record
from gateway.domain.requests import Leg, RefundRequest, Repeat
from gateway.domain.states import LIVE, PAID, UNRESOLVED, State
from gateway.ledger import Transaction, formats, idempotency, journal, records
from gateway.ledger.idempotency import Binding


@dataclass(frozen=True, slots=True)
class Answer:
    record: Record
    # Set when `record` is an earlier request's.
    repeat: Repeat | None = None


@dataclass(frozen=True, slots=True)
class Earlier:
    """The movement that a leg repeats."""

    request_id: str
    movement: MovementSummary
    repeat: Repeat


def by_key(request: RefundRequest, binding: Binding, earlier: Record) -> Answer | None:
    """`earlier` is the request that this agent's idempotency key is bound to."""
    if binding.parameters_digest != formats.parameters_digest(request):
        raise IdempotencyConflict(
            f"This idempotency key was first used with other parameters, for {earlier.id}. "
            "Use a new key for a different refund."
        )
    # The caller was told that it may retry, and SDKs retry under the same key.
    if earlier.may_be_retried:
        return None
    # "Already paid" stops being the answer if that refund fails after all.
    if binding.answer is Repeat.DUPLICATE and earlier.state not in PAID:
        # A split may still have a leg that was paid, and judging it afresh could pay that again.
        has_paid = earlier.request.paid_before or any(m.state in PAID for m in earlier.movements)
        return Answer(earlier, Repeat.REPLAY) if has_paid else None
    return Answer(earlier, binding.answer)


def is_answered(tx: Transaction, request: RefundRequest) -> bool:
    """Its key now leads to an answer of its own, which must not be replaced."""
    binding = tx.read(idempotency.binding(request)) if request.idempotency_key else None
    if binding is None:
        return False
    if binding.parameters_digest != formats.parameters_digest(request):
        return True
    return by_key(request, binding, tx.read(records.get(binding.request_id))) is not None


def still_recent(
    movements: Iterable[MovementSummary], window_start: datetime
) -> list[MovementSummary]:
    """Those that came through the gateway, and are unresolved or were resolved in the window."""
    return [
        movement
        for movement in movements
        if movement.request_id
        and (movement.resolved_at is None or movement.resolved_at > window_start)
    ]


def by_content(
    request: RefundRequest, leg: Leg, amount: Money | None, recent: Sequence[MovementSummary]
) -> Earlier | None:
    """Find the movement that this leg repeats, among its payment's recent ones.

    `amount` is what the leg comes to. For a remainder, that may be zero, or `None` if unknown.
    """
    if not recent:
        return None
    unresolved = [e for e in recent if e.state in UNRESOLVED and e.kind is request.kind]
    if amount is not None and amount.minor == 0:
        # "The rest" repeats a waiting request that already claims all of it.
        amount = total((earlier.amount for earlier in unresolved), amount.currency)
    wants_the_rest, content = leg.amount is None, formats.content_digest(request, leg)
    waiting = [
        earlier
        for earlier in unresolved
        if amount in (earlier.amount, earlier.asked)
        or (wants_the_rest and earlier.wanted_the_rest)
        or earlier.content_digest == content
    ]

    identical = [earlier for earlier in recent if earlier.content_digest == content]
    answered_later = [e for e in identical if e.deferred and e.state in PAID | {State.REJECTED}]
    paid_directly = [earlier for earlier in identical if earlier.state in PAID]

    for matches, repeat in (
        (waiting, Repeat.REPLAY),
        (answered_later, Repeat.REPLAY),
        (paid_directly, Repeat.DUPLICATE),
    ):
        if matches and (request_id := matches[0].request_id):
            return Earlier(request_id, matches[0], repeat)
    return None


def answering(by_leg: Sequence[Earlier | None]) -> Earlier | None:
    """If every leg is a repeat, the one that speaks for them: unpaid first, then newest."""
    found = [earlier for earlier in by_leg if earlier]
    if len(found) < len(by_leg):
        return None
    chosen = max(found, key=lambda e: (e.movement.state not in PAID, e.movement.at, e.request_id))
    if any(earlier.repeat is Repeat.REPLAY for earlier in found):
        return replace(chosen, repeat=Repeat.REPLAY)
    return chosen


def lookalike(
    request: RefundRequest, amount: Money, recent: Sequence[MovementSummary]
) -> str | None:
    """The id of a request that differs only in its words or its form, and so may be the same."""
    for earlier in recent:
        counts = PAID if earlier.kind is request.kind else LIVE
        if earlier.state in counts and amount in (earlier.amount, earlier.asked):
            return earlier.request_id
    return None


def remember(tx: Transaction, request: RefundRequest, earlier: Earlier, now: datetime) -> None:
    """Bind the repeat's key too: a key that was told "paid" must not pay once the window ends."""
    actor, detail = journal.agent(request.agent_id), {"answer": earlier.repeat}
    journal.append(tx, journal.Entry(now, "repeated", actor, earlier.request_id, detail))
    idempotency.bind(tx, request, earlier.request_id, earlier.repeat)
