"""What a payment bought, as the shop or the processor tells it. No agent's word is here."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from gateway.domain.money import Money

# The sku of the line that stands for an order's shipping.
SHIPPING = "shipping"
# The most lines that an order may have, shipping aside.
MAX_LINES = 500

ShopFact = bool | float | str


class OrderStatus(StrEnum):
    UNFULFILLED = "unfulfilled"
    SHIPPED = "shipped"
    DELIVERED = "delivered"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderLine:
    sku: str
    quantity: int = 1
    # What was paid for the whole line, after discounts and with tax, in ISO 4217 minor units.
    amount: int
    name: str | None = None
    category: str | None = None
    # `None` if it has none of its own.
    status: OrderStatus | None = None
    # By the shop's count, which may or may not include what the gateway has paid.
    refunded: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    # The same for each of its payments, and for no other order.
    id: str
    currency: str
    # With the shipping. A sku may be on several, which then share one balance.
    lines: tuple[OrderLine, ...]
    # `None` if its source has none.
    status: OrderStatus | None = None
    delivered_at: datetime | None = None
    # The shop's own, such as the customer's tier.
    facts: dict[str, ShopFact] = field(default_factory=dict)

    @property
    def total(self) -> Money:
        return Money(sum(line.amount for line in self.lines), self.currency)

    def by_sku(self) -> dict[str, list[OrderLine]]:
        grouped: dict[str, list[OrderLine]] = {}
        for line in self.lines:
            grouped.setdefault(line.sku, []).append(line)
        return grouped

    def status_of(self, line: OrderLine) -> OrderStatus | None:
        """Cancelling an order cancels whatever of it had not left."""
        if self.status is OrderStatus.CANCELLED and line.status is OrderStatus.UNFULFILLED:
            return self.status
        return line.status or self.status


@dataclass(frozen=True, slots=True)
class UnknownOrder:
    """The source was slow, down or made no sense, so there may or may not be an order."""

    # A sentence for agents and approvers. It quotes nothing from the source.
    reason: str
    # Asking again will not help.
    is_for_good: bool = False
