"""No way round: a payout was asked for, and had every yes and every inspection that it needed."""

import json
from math import inf

from tests.system.simulation import evidence as terms
from tests.system.simulation.model.history import ROUNDING


def unasked(history):
    for payout in history.unexplained:
        yield f"{payout.id} was paid with no reservation that a call had asked for"
    for one in history.given:
        if one.origin.kind in ("ask", "act") and one.origin.who != one.movement.agent:
            yield f"{one.payout.id} is counted against an agent that did not ask for it"


def unauthorised(history):
    evidence = history.evidence
    for one in history.sent:
        for problem in (*_quorum(history, one), *_waits(history, one), *_denials(history, one)):
            yield f"{one.payout.id} {problem}"
    for one in history.given:
        if _was_frozen(evidence, one.movement.agent, one.at):
            yield f"{one.payout.id} was sent while its agent was frozen"


def too_frequent(history):
    """An address is one customer at every processor. Within one, only the same payment is sure."""
    evidence = history.evidence

    def is_same_customer(ours, theirs):
        is_known = evidence.anonymous.isdisjoint((ours.id, theirs.id))
        is_elsewhere = ours.processor != theirs.processor and ours.email == theirs.email
        return ours is theirs or (is_known and is_elsewhere)

    refunds = [
        (one, evidence.purchases[one.payout.payment])
        for one in history.sent
        if one.payout.kind == terms.REFUND
    ]
    for one, purchase in refunds:
        earlier = [
            other.payout.id
            for other, theirs in refunds
            if other.payout.made < one.at < other.payout.died and other.at < one.at
            if is_same_customer(purchase, theirs)
            # A split that is asked for again takes the legs that were paid as its own.
            if theirs is purchase
            or not (one.ticket and (theirs, other.payout.amount) in one.ticket.legs)
        ]
        earlier += (key for key, to in evidence.past_refunds.items() if to == purchase.customer)
        if len(earlier) >= evidence.frequent and not one.votes:
            yield f"{one.payout.id} was paid with no person, though its customer had had {earlier}"


def leaks(history):
    evidence = history.evidence
    said = json.dumps([evidence.callbacks, [(c.answer, c.refusal) for c in evidence.calls]])
    return [f"a caller was shown {secret}" for secret in evidence.secrets if secret in said]


def _quorum(history, one):
    """The amount asked sets how many must approve. The amount paid sets who may."""
    asked = one.cents(sum(_asked_of(history, one, *leg) for leg in one.ticket.legs))
    paid = one.cents(
        sum(
            s.payout.amount
            for s in history.sent
            if (s.request_id, s.at) == (one.request_id, one.at)
        )
    )
    voters = {vote.who for vote in one.votes if paid <= (terms.APPROVER_LIMITS[vote.who] or inf)}
    was_held = asked > terms.NEEDS_ONE_APPROVER or any(t["approval"] for t in history.told_of(one))
    purchase = history.evidence.purchases.get(one.payout.payment)
    is_credit_on_trust = one.payout.kind != terms.REFUND and purchase and purchase.is_pending
    needed = 2 if asked > terms.NEEDS_TWO_APPROVERS else 1 if was_held or is_credit_on_trust else 0
    if len(voters) < needed:
        yield f"needed {needed} approvers, and had {sorted(voters)}"


def _asked_of(history, one, purchase, amount):
    """A leg that a retried split leaves out counts for what was paid, which may be less."""
    if one.ticket.kind != terms.REFUND or history.leg_of(one.request_id, purchase.id):
        return amount or one.movement.asked
    content = one.ticket.content(purchase.id)
    paid = [
        other.payout.amount
        for other in history.sent
        if other.payout.payment == purchase.id and other.ticket.content(purchase.id) == content
    ]
    return min(amount, *paid) if paid else amount


def _waits(history, one):
    evidence, named = history.evidence, one.ticket.return_id
    opened = [
        r.id
        for leg in history.legs[one.request_id]
        for r in history.returns_opened_for(leg, one.at)
    ]
    awaited = [named, *opened] if named else opened
    passes = (c for c in evidence.calls if c.kind == "pass" and c.began <= one.at and not c.refusal)
    passed = {call.subject for call in passes}
    yield from (f"was paid, though {rma} had not passed" for rma in awaited if rma not in passed)
    # An approved hold outlives its deadline while it waits for goods, as an override's may.
    may_have_waited = awaited or (one.origin.kind == "override" and evidence.returns)
    deadline = evidence.clock(one.movement.created) + terms.HOLDS_LAST
    if not may_have_waited and evidence.clock(one.at) > deadline + ROUNDING:
        yield "was sent after its hold had expired"


def _denials(history, one):
    """A retried split leaves out the legs that were paid, and their age with them."""
    if one.ticket.kind in (terms.REFUND, terms.CREDIT_NOTE) and one.origin.kind != "override":
        purchases = (
            history.evidence.purchases[leg.payment] for leg in history.legs[one.request_id]
        )
        if any(purchase.age_days > terms.DENIED_AFTER_DAYS for purchase in purchases):
            yield "was paid, though a rule denies it"


def _was_frozen(evidence, agent, moment):
    changes = [call for call in evidence.calls if call.who == agent]
    return any(
        not any(
            call.kind == "unfreeze" and call.ended >= freeze.began and call.began <= moment
            for call in changes
        )
        for freeze in changes
        if freeze.kind == "freeze" and not freeze.refusal and freeze.ended < moment
    )
