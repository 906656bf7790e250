"""At most once: a repeat pays nothing, and what only looks like one needs a person."""

from itertools import combinations

from tests.system.simulation import evidence as terms
from tests.system.simulation.model.answers import died_owing
from tests.system.simulation.model.history import ROUNDING


def doubles(history):
    for first, second in combinations(history.sent, 2):
        if first.payout.payment == second.payout.payment and (
            problem := _double(history.evidence, first, second)
        ):
            yield f"{first.payout.id} and {second.payout.id} {problem}"


def doubles_of_staff(history):
    """Staff may have refunded this very complaint, which only a person can tell."""
    for one in history.sent:
        payout, now = one.payout, history.evidence.clock(one.at)
        for other in history.by_staff:
            is_alike = (other.payment, other.cash) == (payout.payment, payout.amount)
            could_be_seen = other.made < one.during.began and other.cash_died > one.at
            could_be_seen &= history.evidence.was_heard(other.told, one.during.began, one.at)
            is_recent = now < other.made + terms.DUPLICATE_WINDOW - ROUNDING
            was_asked = any(vote.ended > other.made for vote in one.votes)
            if is_alike and could_be_seen and is_recent and not was_asked:
                yield f"{payout.id} equals the staff's {other.id}, and no person was asked"


def _double(evidence, first, second):
    earlier, later = first.payout, second.payout
    if earlier.tag == later.tag:
        return None if earlier.state == "lost" else f"both pay {earlier.tag}"
    # What was reserved first can be paid last, as when it is sent again after a restore.
    first_death = min(earlier.died, earlier.cash_died, later.died, later.cash_died)
    if first_death <= max(earlier.made, later.made):
        return None
    older, newer = sorted((first, second), key=lambda one: one.movement.created)
    if _is_repeat(older, newer) and not _was_forgotten(evidence, first, second):
        if _is_in_window(evidence, older, newer.movement.created):
            return f"both pay {earlier.ticket}, within the duplicate window"
        if _key_had_led_to(evidence, older, newer):
            return f"both pay {earlier.ticket}, under one idempotency key"
    is_alike = (earlier.amount, earlier.currency) == (later.amount, later.currency)
    is_alike &= not _are_for_other_lines(first.ticket.claim, second.ticket.claim)
    if is_alike and not (first.votes or second.votes) and _is_in_window(evidence, first, second.at):
        return "look alike, and no person was asked"
    return None


def _are_for_other_lines(one, other):
    return bool(one and other) and one.items != other.items


def _is_repeat(older, newer):
    """A return that the first was not for is another debt, though the words are the same."""
    payment = older.payout.payment
    is_same = older.ticket.content(payment) == newer.ticket.content(payment)
    return is_same and newer.ticket.return_id in (None, older.ticket.return_id)


def _was_forgotten(evidence, first, second):
    """A processor keeps only some of a request's words, so one that is rebuilt is merely alike."""
    return evidence.was_lost(first.movement.created, by=second.at)


def _is_in_window(evidence, one, moment):
    """It runs from an outcome, which either clock may have dated, to the gateways' time now."""
    made = one.payout.made
    start = min(made, evidence.earliest_reading(made, moment))
    return moment < made or evidence.clock(moment) < start + terms.DUPLICATE_WINDOW - ROUNDING


def _key_had_led_to(evidence, older, newer):
    """Whether the key that made `newer` had already made `older`, or been answered with it."""
    origin = newer.origin
    same = [
        call
        for call in evidence.calls
        if origin.key and call.kind == "ask"
        if (call.who, call.customer, call.key) == (origin.who, origin.customer, origin.key)
    ]
    return older.origin in same or any(
        older.request_id in call.answer["id"] + call.answer["message"]
        for call in same
        if call.answer and call.ended < origin.began and call.answer["id"] != newer.request_id
        if not evidence.was_lost(call.ended, by=newer.movement.created)
        if not (call.answer["repeat"] and died_owing(evidence, call, evidence.ledger_failures))
    )
