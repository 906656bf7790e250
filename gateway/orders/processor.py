"""Takes a payment's order from the processor that took the payment."""

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from gateway.domain.errors import Unavailable
from gateway.domain.orders import MAX_LINES, SHIPPING, Order, OrderLine, UnknownOrder
from gateway.domain.payments import Payment
from gateway.domain.requests import Leg
from gateway.orders.base import BadOrder
from gateway.orders.fit import LARGEST_QUANTITY, LONGEST_ID, as_label, is_identifier, require_fit
from gateway.processors.base import HasOrders, Processor
from gateway.registry import PROCESSORS


@dataclass(frozen=True, slots=True)
class ProcessorOrders:
    processors: Mapping[str, Processor]
    timeout: timedelta

    async def read(self, leg: Leg, payment: Awaitable[Payment]) -> Order | UnknownOrder | None:
        if (processor := self.processors.get(leg.processor_id)) is None:
            return None
        if not isinstance(processor, HasOrders):
            # Something was bought all the same, so it would be untrue to say that it has no order.
            await payment
            brand = PROCESSORS[processor.kind].brand
            reason = f"{brand} never says what a payment bought, so only the shop could."
            return UnknownOrder(reason, is_for_good=True)
        if early := processor.read_order_early(leg):
            # The payment is awaited even after a failure, which a mistyped id would explain.
            found, paid = await self._within_timeout(early), await payment
        elif not (paid := await payment).exists:
            return None
        else:
            found = await self._within_timeout(processor.read_order(paid))
        try:
            if isinstance(found, BadOrder):
                raise found
            return found and _fitted(found, paid)
        except BadOrder as problem:
            return problem.reported(leg.processor_id)

    async def _within_timeout(self, read: Awaitable[Order | None]) -> Order | BadOrder | None:
        try:
            async with asyncio.timeout(self.timeout.total_seconds()):
                return await read
        except TimeoutError:
            return BadOrder("no_answer", "The processor did not give the order in time.")
        except Unavailable as error:
            return BadOrder("unreadable", str(error))


def _fitted(order: Order, payment: Payment) -> Order:
    if sum(line.sku != SHIPPING for line in order.lines) > MAX_LINES:
        raise BadOrder("invalid", f"The order has more than {MAX_LINES} lines.")
    require_fit(order, payment)
    # An id is unique only within its account.
    parts = filter(None, (payment.processor_id, payment.account, order.id))
    return replace(order, id="/".join(parts), lines=tuple(map(_tidied, order.lines)))


def _tidied(line: OrderLine) -> OrderLine:
    if not all(is_identifier(text) for text in (line.sku, line.category) if text is not None):
        limit = f"1 to {LONGEST_ID} printable characters"
        raise BadOrder("invalid", f"The order has a sku or a category that is not {limit}.")
    # Metered usage, such as a count of API calls, is a measure and not so many units.
    quantity = line.quantity if 1 <= line.quantity <= LARGEST_QUANTITY else 1
    refunded = max(0, min(line.refunded, line.amount))
    return replace(line, name=as_label(line.name), quantity=quantity, refunded=refunded)
