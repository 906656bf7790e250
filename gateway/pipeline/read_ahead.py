"""What a refund's two transactions are likely to read, so that each can ask for it all at once.

A query that is missing here costs PostgreSQL a round trip under the write lock, and nothing else.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from gateway.domain.orders import Order
from gateway.domain.payments import Payment
from gateway.domain.records import Movement
from gateway.domain.requests import RefundRequest
from gateway.ledger import (
    claims,
    controls,
    formats,
    histories,
    movements,
    orders,
    outbox,
    postings,
    set_aside,
)
from gateway.ledger.db.sql import Query
from gateway.ledger.payers import payer_keys
from gateway.pipeline import balances, usage
from gateway.pipeline.context import Context


def to_authorise(
    context: Context, request: RefundRequest, payments: Sequence[Payment]
) -> Iterator[Query[Any]]:
    now = context.clock()
    if request.idempotency_key:
        yield postings.idempotency_record(request)
    for leg, payment in zip(request.legs, payments, strict=True):
        payer_key, email_key = payer_keys(context.ledger, payment)
        history = histories.Lookup(payment, payer_key, email_key, now)
        yield history.is_busy()
        yield history.in_full()
        yield claims.latest_unpaid(payment.id, formats.content_digest(request, leg))
        yield controls.risk_marks_on(payment, payer_key)
        yield set_aside.concerns(payer_key, email_key)
        if isinstance(payment.order, Order):
            yield orders.given_on([payment], balances.order_key(context, payment.order))
    yield from to_read_usage(context, request.agent_id)
    yield outbox.subscriptions()


def to_read_usage(context: Context, agent_id: str) -> Iterator[Query[Any]]:
    yield from usage.totals_queries(context, agent_id, context.clock())
    yield controls.is_frozen(agent_id)


def to_settle(movement: Movement) -> Iterator[Query[Any]]:
    yield movements.is_sending(movement)
    yield outbox.subscriptions()
