"""No line is overpaid: over all its order's payments, in whichever form.

What is given beyond a claim is goodwill, and no line's. `prices` checks where that begins.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, combinations

from tests.system.simulation import evidence as terms

UNVERIFIED = "gateway.claim.unverified"


@dataclass(frozen=True)
class _Given:
    """What one request has given for lines. It may not be known how much was for which."""

    amount: int
    # By sku, the most that can have been for it.
    ceilings: dict[str, int]

    def least_for(self, skus):
        return max(0, self.amount - sum(n for sku, n in self.ceilings.items() if sku not in skus))


def overpaid(history):
    """At the moment of each payout, over what was still worth something then."""
    for one in history.sent:
        order, now = history.order_of(one.movement), one.payout.made
        if not (order and one.ticket.claim):
            continue
        others = [
            other
            for other in history.sent
            if other is not one and history.order_of(other.movement) is order
            if other.payout.made <= now and not _is_excused(history, one, other)
            if other.ticket.claim or _was_put_down_to_lines(history, other, one)
        ]
        before, after = _given(history, others, one), _given(history, [*others, one], one)
        if (excess := _excess(order, after)) > _excess(order, before):
            yield f"{one.payout.id} gave {excess} more than was paid for {order}, with {before}"


def unchecked(history):
    """A claim is paid only if the order has it, and only a person can do without the order."""
    for one in history.sent:
        claim, order = one.ticket.claim, history.order_of(one.movement)
        if claim is None or _lost_its_claim(history, one):
            continue
        legs = {leg.payment for leg in history.legs[one.request_id]}
        if not legs <= one.during.orders_read:
            if not one.votes:
                yield f"{one.payout.id} was paid with no person, while its order could not be read"
        elif not _is_on_order(one.ticket, order) and not _was_waved_through(history, one):
            yield f"{one.payout.id} is for {claim}, which is not on {order}"
        elif order and history.evidence.has_order_rules and not one.votes:
            yield from _broken_rules(history, one, order)


def _was_put_down_to_lines(history, other, one):
    """It claimed none, but had been sent, and had a return, before `one` was asked for."""
    asked = one.movement.created
    has_return = history.claim_of(other.movement, asked) and history.claim_of(
        other.movement, one.at
    )
    return other.at < asked and has_return


def _is_on_order(ticket, order):
    """With no order, a return or a cancellation can still be refunded by amount."""
    if order:
        return ticket.claim.is_on(order)
    return not ticket.is_priced and (ticket.return_id or not ticket.claim.items)


def _broken_rules(history, one, order):
    if order.statuses(one.during.began, one.at) == {"unfulfilled"}:
        yield f"{one.payout.id} was paid with no person, for an order that is unfulfilled"
    for verdict in history.verdicts_on(one.request_id, one.at)[-1:]:
        if one.cents(verdict.told["claim"]["unexplained_amount"]) > terms.GOODWILL:
            yield f"{one.payout.id} was paid with no person, and is far more than it claims"


def _excess(order, givings):
    """What cannot be put down to any line, however each is spread."""
    skus = list(order.goods)
    groups = chain.from_iterable(combinations(skus, size) for size in range(len(skus) + 1))
    return max(
        sum(one.least_for(group) for one in givings) - sum(order.goods[sku].paid for sku in group)
        for group in groups
    )


def _given(history, payouts, latest):
    by_request = defaultdict(list)
    for one in payouts:
        by_request[one.request_id, one.at].append(one)
    givings = []
    for legs in by_request.values():
        worth = sum(
            leg.payout.amount if leg is latest else leg.payout.worth(latest.payout.made)
            for leg in legs
        )
        ceilings, ticket = _ceilings(history, legs[0], latest), legs[0].ticket
        # If a split is paid only in part, that may be the part with the goodwill.
        whole = legs[0].payout.amount if len(ticket.legs) == 1 else sum(ticket.amounts.values())
        goodwill = max(0, whole - sum(ceilings.values()))
        givings.append(_Given(max(0, worth - goodwill), ceilings))
    return givings


def _ceilings(history, one, latest):
    verdicts, order = history.verdicts_on(one.request_id, one.at), history.order_of(one.movement)
    if _lost_its_claim(history, one):
        return {}
    if _has_lines(history, one):
        return {sku: line["amount"] for sku, line in verdicts[-1].lines.items()}
    # It was not priced when it was sent, and is worth no more than it was ever known to be.
    claim = history.claim_of(one.movement, latest.movement.created)
    prices = {sku: order.goods[sku].cheapest(n) for sku, n in claim.units(order).items()}
    for lines in (verdict.lines for verdict in verdicts if verdict.lines):
        prices = {sku: min(n, lines[sku]["value"]) for sku, n in prices.items() if sku in lines}
    return prices


def _lost_its_claim(history, one):
    """Credit in place of a refund claims its lines, which a restore may have lost."""
    unpaid = history.evidence.movements.get(one.ticket.in_place_of)
    is_lost = unpaid and history.evidence.was_lost(unpaid.created, by=one.movement.created)
    return is_lost and not history.verdicts_on(one.request_id, one.at)


def _was_waved_through(history, one):
    """A person approved it, who had been told that its claim could not be checked."""
    verdicts = history.verdicts_on(one.request_id, one.at)
    return bool(one.votes and verdicts) and UNVERIFIED in verdicts[-1].told["rules"]


def _is_excused(history, one, other):
    """The later of the two was left to a person, as the ledger could not tell if they clash."""
    first, second = sorted((one, other), key=lambda sent: sent.at)
    if not _was_waved_through(history, second):
        return False
    if history.evidence.was_lost(first.movement.created, by=second.at):
        return True
    ours, theirs = (history.evidence.purchases[sent.payout.payment] for sent in (first, second))
    if _has_lines(history, second):
        return ours is not theirs and not _has_lines(history, first)
    # The shop was still out, and nothing else showed that the two payments are one order's.
    return ours.email != theirs.email or bool({ours.id, theirs.id} & history.evidence.anonymous)


def _has_lines(history, one):
    return any(verdict.lines for verdict in history.verdicts_on(one.request_id, one.at)[-1:])
