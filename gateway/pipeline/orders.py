"""Reads the order behind a payment, and settles what a request claims of it. No lock is held."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from gateway.domain import claiming
from gateway.domain.credits import CreditType
from gateway.domain.errors import InvalidRequest, Unavailable
from gateway.domain.orders import Order, UnknownOrder
from gateway.domain.payments import Payment
from gateway.domain.requests import Claim, ClaimKind, Leg, PaymentRef, RefundRequest
from gateway.domain.returns import Return
from gateway.domain.standing import Standing
from gateway.ledger import orders, postings, records, returns
from gateway.pipeline import balances
from gateway.pipeline.context import Context
from gateway.support.concurrency import gather_all, gather_or_cancel

_ANY_TIME_ZONE = timedelta(days=1)
_BATCH_SIZE = 20
_MOST_PER_PASS = 1000


def with_claim(context: Context, request: RefundRequest, *, sets_amount: bool) -> RefundRequest:
    """An interface that can state a claim calls this on what it has parsed."""
    return claiming.with_claim(request, sets_amount=sets_amount) if context.orders else request


async def complete_claim(context: Context, request: RefundRequest) -> RefundRequest:
    """With the lines of its return, or of the refund that it converts. Raises `InvalidRequest`."""
    claim, terms = request.claim, request.credit
    if claim and request.return_id:
        rma = await context.ledger.read(returns.find(request.return_id))
        # Another agent's is refused later, as one that does not exist.
        if rma and rma.agent_id == request.agent_id:
            return replace(request, claim=_within_return(claim, rma))
    converted = terms and terms.credit_type == CreditType.REFUND_CONVERSION and terms.refund_id
    if context.orders and converted and not claim:
        unpaid = (await context.ledger.read(records.get(converted))).request.claim
        return replace(request, claim=unpaid and replace(unpaid, sets_amount=False))
    return request


def _within_return(claim: Claim, rma: Return) -> Claim:
    returned = Claim.of_items((item.sku, item.quantity) for item in rma.items).items
    counts = {item.sku: item.quantity for item in returned}
    is_beyond = any(item.quantity > counts.get(item.sku, 0) for item in claim.items)
    if is_beyond or claim.kind is not ClaimKind.ITEMS:
        message = f"The return {rma.id} is not for all these items. With none, it claims its own."
        raise InvalidRequest(message, param="items")
    return replace(claim, items=claim.items or returned)


async def beside(context: Context, leg: Leg, read: Callable[[], Awaitable[Payment]]) -> Payment:
    """The payment that `read` gives, with its order."""
    if context.orders is None or not leg.payment_refs:
        return await read()
    payment = asyncio.ensure_future(read())
    # Shielded, so that a source that gives up does not cancel the payment's read.
    order = asyncio.ensure_future(context.orders.read(leg, asyncio.shield(payment)))
    try:
        return replace(await payment, order=_believable(context, await order))
    finally:
        order.cancel()
        order.add_done_callback(lambda done: done.cancelled() or done.exception())


def _believable(
    context: Context, order: Order | UnknownOrder | None
) -> Order | UnknownOrder | None:
    """A delivery date that is yet to come is an estimate or a fault, and would widen a window."""
    if not isinstance(order, Order) or order.delivered_at is None:
        return order
    is_ahead = order.delivered_at > context.clock() + _ANY_TIME_ZONE
    return replace(order, delivered_at=None) if is_ahead else order


def check_on_one_order(request: RefundRequest, payments: Sequence[Payment]) -> None:
    ids = {one.order_id for one in payments if not isinstance(one.order, UnknownOrder)}
    if request.claim and len(ids) > 1:
        message = "A split that claims items or a cancellation must have all its legs on one order."
        raise InvalidRequest(message, param="splits")


def check_can_be_priced(request: RefundRequest, payments: Sequence[Payment]) -> None:
    """A claim with no amount never falls back on the remainder. Raises `GatewayError`."""
    order = payments[0].order
    if request.claim and request.claim.sets_amount and isinstance(order, UnknownOrder):
        message = f"The order is needed for the amount. {order.reason}"
        raise InvalidRequest(message, param="amount") if order.is_for_good else Unavailable(message)


async def with_order(context: Context, payment: Payment) -> Payment:
    """For a payment that has been read already."""

    async def read() -> Payment:
        return payment

    return await beside(context, _leg(payment.processor_id, payment.account, payment.id), read)


def _leg(processor_id: str, account: str | None, payment_id: str) -> Leg:
    ref = PaymentRef(id=payment_id, param="transactionId")
    return Leg(processor_id=processor_id, account=account, payment_refs=(ref,))


async def read_standings(context: Context, payments: Sequence[Payment]) -> list[Standing]:
    """One for each payment, to show what is left on each line."""
    return await gather_or_cancel(_read_standing(context, payment) for payment in payments)


async def _read_standing(context: Context, payment: Payment) -> Standing:
    order = (await with_order(context, payment)).order
    if not isinstance(order, Order):
        return Standing(currency=payment.currency, problem=order.reason if order else None)
    query = orders.given_on([payment], balances.order_key(context, order))
    return balances.standing_of(context, order, await context.ledger.read(query))


async def link_unpriced(context: Context, processor_id: str) -> None:
    """One pass of the background worker, so that an unpriced claim counts on its whole order."""
    found = await context.ledger.read(orders.unlinked_payments(processor_id, _MOST_PER_PASS))
    due = [one for one in found if context.order_reads.may_try(one[1])]
    await gather_all(_link(context, _leg(processor_id, *one)) for one in due[:_BATCH_SIZE])


async def _link(context: Context, leg: Leg) -> None:
    processor, payment_id = context.processors[leg.processor_id], leg.payment_refs[0].id
    request = RefundRequest(agent_id="", interface="orders", legs=(leg,))
    try:
        order = (await beside(context, leg, partial(processor.read_payment, request, leg))).order
    except InvalidRequest:
        order = None
    except Unavailable as error:
        order = UnknownOrder(str(error))
    if isinstance(order, UnknownOrder) and not order.is_for_good:
        context.order_reads.note_failure(payment_id)
        return
    # One with no order is linked to itself.
    key = balances.order_key(context, order) if isinstance(order, Order) else payment_id
    await context.ledger.write(lambda tx: postings.link_order(tx, processor.id, payment_id, key))
    context.order_reads.note_success(payment_id)
