"""Each line of an order is paid back once: over all its payments, in whichever form.

A movement claims its share of each line in the transaction that reserves or holds it, and the claim
is in force while it is live. A line's balance is worked out from those claims, and is never stored.

A claim that is made while the order cannot be read is *unpriced*. It keeps its skus, and counts as
it would have been priced whenever the order can be read.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from gateway.domain.errors import InvalidRequest
from gateway.domain.history import History
from gateway.domain.orders import Order, UnknownOrder
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, RequestRecord
from gateway.domain.requests import Claim, ClaimKind, RefundRequest
from gateway.domain.returns import Return
from gateway.domain.standing import (
    ALREADY_REFUNDED,
    UNVERIFIED,
    ClaimedLine,
    Given,
    Share,
    Standing,
    spread,
)
from gateway.domain.states import State
from gateway.ledger import Transaction, orders, postings
from gateway.ledger.orders import Giving, LineClaim
from gateway.ledger.payers import payer_keys
from gateway.pipeline.context import Context

# The subjects of unpriced claims that name no sku: a cancellation, and one that a restore lost.
_ALL_LINES = "sku_all"
_LOST_LINES = "sku_lost"
# By then `orders.link_unpriced` has linked a payment, unless its order is broken for good. Such a
# one must not hold up other payers' claims for ever.
_TIME_TO_LINK = timedelta(days=7)

PaymentHistory = tuple[Payment, History]


def order_key(context: Context, order: Order) -> str:
    return context.ledger.payer_key(f"order:{order.id}")


def _subject(context: Context, sku: str) -> str:
    return "sku_" + context.ledger.payer_key(f"sku:{sku}")


def _skus(context: Context, order: Order) -> dict[str, str]:
    """By their subjects."""
    return {_subject(context, line.sku): line.sku for line in order.lines}


# What is left.


def standings(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    legs: Sequence[PaymentHistory],
    own: Collection[str] = (),
) -> list[Standing | None]:
    """One for each leg, with the claim priced. `own` has the ids of the request's movements."""
    if context.orders is None:
        return [None] * len(legs)
    payments = [payment for payment, _ in legs]
    # A claim is checked for all its legs, or for none.
    unknown = next((p.order for p in payments if isinstance(p.order, UnknownOrder)), None)
    found = [unknown if unknown and request.claim else payment.order for payment in payments]
    by_id: dict[str, Standing] = {}
    for order in found:
        if isinstance(order, Order) and order.id not in by_id:
            on_it = [leg for leg in legs if leg[0].order_id == order.id]
            by_id[order.id] = _with_order(tx, context, request.claim, order, on_it, own)
    return [
        by_id[order.id] if isinstance(order, Order) else _without_order(request, payment, order)
        for payment, order in zip(payments, found, strict=True)
    ]


def _without_order(
    request: RefundRequest, payment: Payment, unknown: UnknownOrder | None
) -> Standing:
    standing, claim = Standing(currency=payment.currency), request.claim
    if unknown:
        return replace(standing, problem=unknown.reason).claiming(claim)
    # Goods can be sent back, and refunded by amount, though the shop has no order for them.
    is_by_amount = request.return_id and claim and not claim.sets_amount
    return standing if is_by_amount else standing.claiming(claim)


def _with_order(
    tx: Transaction,
    context: Context,
    claim: Claim | None,
    order: Order,
    legs: Sequence[PaymentHistory],
    own: Collection[str],
) -> Standing:
    payments = [payment for payment, _ in legs]
    givings = tx.read(orders.given_on(payments, order_key(context, order)))
    mine = [one for one in givings if one.movement_id in own]
    is_recheck = any(one.state is State.HELD for one in mine)
    others = _rivals(givings, own) if is_recheck else [g for g in givings if g not in mine]
    standing = standing_of(context, order, others, legs).claiming(claim)
    if claim is None:
        return standing
    wanted, skus = {one.subject for one in _unpriced(context, claim)}, _skus(context, order)
    # Only requests on these are named: the order's other payments may be someone else's.
    here = {(payment.processor_id, payment.id) for payment in payments}
    if standing.objection:
        return _naming_holder(standing, [one for one in others if one.payment in here], wanted)
    if is_recheck and (held := _priced_shares(mine, skus)):
        standing = standing.as_held(held)

    if stray := next((one for one in others if _is_for_unknown_lines(one, skus)), None):
        which = stray.request_id if stray.payment in here else "an earlier refund"
        doubt = f"It is not known which lines {which} is for, and they may be these."
        return standing.objecting(UNVERIFIED, doubt)
    if sum(payment.captured.minor for payment in payments) < order.total.minor:
        payer_key, _ = payer_keys(context.ledger, payments[0])
        unlinked = tx.read(orders.unlinked(payer_key, context.clock() - _TIME_TO_LINK))
        counted = {one.movement_id for one in givings}
        uncounted = (one for one in unlinked if one.movement_id not in counted)
        if _overlapping(wanted, uncounted) or context.unimported():
            doubt = "The order has other payments, and it is not yet known what those were given."
            return standing.objecting(UNVERIFIED, doubt)
    return standing


def _naming_holder(standing: Standing, others: Sequence[Giving], wanted: set[str]) -> Standing:
    """So that the agent can say whether the money has moved."""
    objection, holder = standing.objection, _overlapping(wanted, reversed(others))
    if not (holder and objection and objection.id == ALREADY_REFUNDED):
        return standing
    latest = f"The latest request for it is {holder.request_id} ({holder.state})."
    return standing.objecting(objection.id, f"{objection.message} {latest}")


def _is_for_unknown_lines(giving: Giving, skus: Mapping[str, str]) -> bool:
    """A restore has lost its lines, or the order no longer has a sku that it paid for."""
    is_orphaned = any(claim.amount and claim.subject not in skus for claim in giving.claims)
    return is_orphaned or _LOST_LINES in giving.subjects


def _rivals(givings: Iterable[Giving], own: Collection[str]) -> list[Giving]:
    """Of a hold. Where two unpriced holds want one line, the first to be approved has it."""
    return [one for one in givings if one.movement_id not in own and not one.is_unpriced_hold]


def _overlapping(wanted: set[str], givings: Iterable[Giving]) -> Giving | None:
    """The first that may be for any of those subjects."""
    for giving in givings:
        taken = giving.subjects
        if wanted and taken and (wanted & taken or {_ALL_LINES, _LOST_LINES} & (wanted | taken)):
            return giving
    return None


def standing_of(
    context: Context, order: Order, givings: Sequence[Giving], legs: Sequence[PaymentHistory] = ()
) -> Standing:
    """With no claim. A payment's history has outside refunds that the ledger may not have yet."""
    just_read = {(payment.processor_id, payment.id): history for payment, history in legs}
    ours = [one for one in givings if one.request_id]
    outside = sum(g.amount for g in givings if not g.request_id and g.payment not in just_read)
    for payment, history in just_read.items():
        on_it = sum(one.amount for one in ours if one.payment == payment)
        outside += max(0, history.claimed.minor - on_it)

    skus, unclaimed = _skus(context, order), 0
    by_request: dict[str | None, list[Giving]] = {}
    for giving in ours:
        by_request.setdefault(giving.request_id, []).append(giving)
    # Oldest first, so that an unpriced claim's shares do not shift with those that follow it.
    shares: dict[str, Share] = {}
    for of_request in by_request.values():
        taken = _priced_shares(of_request, skus)
        if unpriced := [one for one in of_request if one.is_unpriced]:
            taken = {line.sku: line.share for line in _price_now(order, shares, unpriced, skus)}
            if unpriced[0].claims[0].is_inherited:
                unclaimed += sum(share.amount for share in taken.values())
        for sku, share in taken.items():
            shares[sku] = shares.get(sku, Share()) + share
    through_gateway = sum(one.amount for one in ours)
    given = Given(
        by_sku=shares, through_gateway=through_gateway, outside=outside, unclaimed=unclaimed
    )
    return Standing.of(order, given)


def _priced_shares(givings: Iterable[Giving], skus: Mapping[str, str]) -> dict[str, Share]:
    shares: dict[str, Share] = {}
    for claim in (claim for one in givings for claim in one.claims):
        if claim.amount is not None and (sku := skus.get(claim.subject)):
            shares[sku] = shares.get(sku, Share()) + Share(claim.amount, claim.units)
    return shares


def _price_now(
    order: Order, shares: Mapping[str, Share], legs: Sequence[Giving], skus: Mapping[str, str]
) -> Sequence[ClaimedLine]:
    """An unpriced request, on as much as the ledger has left of what it named.

    The shop's own figure has no part in that: it may count this very request by now.
    """
    named = {skus[one.subject]: one.units for one in legs[0].claims if one.subject in skus}
    is_all = _ALL_LINES in legs[0].subjects
    lines = (replace(one, refunded=0) for one in order.lines if is_all or one.sku in named)
    standing = Standing.of(replace(order, lines=tuple(lines)), Given(by_sku=shares))
    claim = Claim(ClaimKind.CANCELLATION)
    if not is_all:
        left = (one for one in standing.balances if one.units_left)
        claim = Claim.of_items((one.sku, min(named[one.sku], one.units_left)) for one in left)
    return standing.claiming(claim).paying(sum(leg.amount for leg in legs)).claimed


# Before a hold is sent.


def obstacles(tx: Transaction, record: RequestRecord) -> Iterator[str]:
    """Say so if a hold could now pay a line twice. `record` has the evaluation of its recheck."""
    standing = record.evaluation.standing
    if standing is None or standing.claim_kind is None or standing.is_denied:
        return
    givings, own = tx.read(orders.given_on(record.evaluation.payments)), record.own_ids
    mine = [one for one in givings if one.movement_id in own]
    if standing.order:
        held_for = sum(claim.amount or 0 for one in mine for claim in one.claims)
        if too_little_left := standing.shortfall(held_for):
            yield too_little_left
        return
    # A person may pay it while the order is unknown, if it has no rival. Where both are priced, the
    # later one has allowed for the earlier.
    is_priced = not any(one.is_unpriced for one in mine)
    givings += tx.read(orders.perhaps_on_order_of(record.movement))
    rivals = (one for one in _rivals(givings, own) if one.is_unpriced or not is_priced)
    if rival := _overlapping({subject for one in mine for subject in one.subjects}, rivals):
        yield (
            f"{rival.request_id} may be for the same items, so this cannot be approved until the "
            "order can be read."
        )


# Taking a claim.


def take(tx: Transaction, context: Context, record: RequestRecord) -> None:
    """Call it with the write of a new request, and again when a hold has passed its recheck."""
    standing, claim = record.evaluation.standing, record.request.claim
    for payment in record.evaluation.payments:
        if isinstance(payment.order, Order):
            postings.link_order(
                tx, payment.processor_id, payment.id, order_key(context, payment.order)
            )
    if standing is None or claim is None or record.state is State.DENIED:
        return
    if standing.problem:
        _take_unpriced(tx, context, record, claim)
    elif standing.order:
        _take_priced(tx, context, record, standing)


def _take_priced(
    tx: Transaction, context: Context, record: RequestRecord, standing: Standing
) -> None:
    """Each leg takes its part of what the legs before it have left of every line's share."""
    left = {_subject(context, line.sku): line.share for line in standing.claimed}
    if paid := {leg.movement_id for leg in record.request.paid_before}:
        givings = tx.read(orders.given_on(record.evaluation.payments))
        for claim in (c for one in givings if one.movement_id in paid for c in one.claims):
            if claim.subject in left and claim.amount is not None:
                left[claim.subject] -= Share(claim.amount, claim.units)
    for movement in record.movements:
        amounts = spread(movement.amount.minor, [share.amount for share in left.values()])
        taken = [LineClaim(key, left[key].units, n) for key, n in zip(left, amounts, strict=True)]
        postings.set_line_claims(tx, movement, taken)
        left = {key: Share(left[key].amount - n) for key, n in zip(left, amounts, strict=True)}


def _take_unpriced(tx: Transaction, context: Context, record: RequestRecord, claim: Claim) -> None:
    givings = tx.read(orders.given_on(record.evaluation.payments))
    priced = {one.movement_id: one.claims for one in givings if not one.is_unpriced}
    for movement in record.movements:
        # A hold that was priced when it arrived keeps its shares, less any reduction.
        had = priced.get(movement.id, ())
        amounts = spread(movement.amount.minor, [one.amount or 0 for one in had])
        kept = [
            LineClaim(one.subject, one.units if amount == one.amount else 0, amount)
            for one, amount in zip(had, amounts, strict=True)
        ]
        postings.set_line_claims(tx, movement, kept or _unpriced(context, claim))


def _unpriced(context: Context, claim: Claim) -> list[LineClaim]:
    if claim.kind is ClaimKind.CANCELLATION:
        return [LineClaim(_ALL_LINES, 0, None)]
    return [LineClaim(_subject(context, item.sku), item.quantity, None) for item in claim.items]


def take_returned(tx: Transaction, context: Context, record: RequestRecord, rma: Return) -> None:
    """For a return that is opened for a request. Raises `InvalidRequest` if it claims others."""
    returned = Claim.of_items((item.sku, item.quantity) for item in rma.items)
    if claim := record.request.claim:
        # A hold is sent on the strength of the return, so all of its goods must be in it.
        is_same = returned.covers(claim) or record.state is not State.HELD
        if claim.kind is ClaimKind.ITEMS and not (is_same and claim.covers(returned)):
            message = f"{record.id} is for other items. A return for it must have the same."
            raise InvalidRequest(message, param="items")
    # One whose claim has been erased still has its lines.
    elif context.orders and record.movement.claim_digest is None:
        givings = tx.read(orders.given_on(record.evaluation.payments))
        earlier = (one.claims for one in givings if one.movement_id == record.id)
        units: Counter[str] = Counter()
        for one in (*next(earlier, ()), *_unpriced(context, returned)):
            units[one.subject] += one.units
        claims = [LineClaim(key, count, None, is_inherited=True) for key, count in units.items()]
        for movement in record.movements:
            postings.set_line_claims(tx, movement, claims)


# After a restore.


def rebuild(tx: Transaction, context: Context, movement: Movement, claim: Claim | None) -> None:
    """For a movement that was lost. With no `claim`, it may have been for any line."""
    if context.orders:
        claims = _unpriced(context, claim) if claim else [LineClaim(_LOST_LINES, 0, None)]
        postings.set_line_claims(tx, movement, claims)


def unprice(tx: Transaction, context: Context, record: RequestRecord) -> None:
    """For a hold that was approved since the backup, when its shares may have changed."""
    for movement in record.movements if record.request.claim else ():
        rebuild(tx, context, movement, record.request.claim)
