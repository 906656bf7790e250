"""What a capture paid for: the items and charges of its purchase unit.

Each unit of a PayPal order has its own total and captures, so each is an order to the gateway.
"""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from pydantic import BaseModel, Field

from gateway.domain.money import decimals
from gateway.domain.orders import SHIPPING, Order, OrderLine
from gateway.domain.payments import Payment
from gateway.domain.standing import spread
from gateway.processors.paypal import objects
from gateway.processors.paypal.amounts import Amount, places
from gateway.processors.paypal.api import PayPalApi

HANDLING = "handling"
INSURANCE = "insurance"


class _Item(BaseModel):
    name: str
    sku: str = ""
    category: str = ""
    quantity: int = Field(ge=1)
    unit_amount: Amount
    # For one unit.
    tax: Amount | None = None

    def to_domain(self) -> OrderLine:
        return OrderLine(
            # An item has no id, so its name is the only other thing that stays with it.
            sku=self.sku.strip() or " ".join(self.name.split()),
            quantity=self.quantity,
            amount=(_minor(self.unit_amount) + _minor(self.tax)) * self.quantity,
            name=self.name,
            category=self.category.lower() or None,
        )


class _Breakdown(BaseModel):
    # With the items' own.
    tax_total: Amount | None = None
    discount: Amount | None = None
    shipping: Amount | None = None
    shipping_discount: Amount | None = None
    handling: Amount | None = None
    insurance: Amount | None = None


class _Total(Amount):
    breakdown: _Breakdown = _Breakdown()


class _Unit(objects.PurchaseUnit):
    reference_id: str | None = None
    amount: _Total
    items: Sequence[_Item] = ()


class _Order(BaseModel):
    id: str
    purchase_units: list[_Unit]


async def read(api: PayPalApi, payment: Payment) -> Order | None:
    """It has no status: a tracker says that something was sent, and never what became of it."""
    if not (order_id := payment.metadata.get("order_id")):
        return None
    if (found := await api.retrieve(objects.ORDERS, order_id)) is None:
        raise ValueError("it is no longer kept there")
    order = _Order.model_validate(found)
    for place, unit in enumerate(order.purchase_units, 1):
        if all(capture.id != payment.id for capture in unit.payments.captures):
            continue
        if not unit.items:
            return None
        own = f"{order.id}/{quote(unit.reference_id or str(place), safe='')}"
        return Order(
            id=own if len(order.purchase_units) > 1 else order.id,
            currency=unit.amount.to_domain().currency,
            lines=tuple(_lines(unit)),
        )
    raise ValueError("it does not show this capture yet")


def _lines(unit: _Unit) -> list[OrderLine]:
    """The unit's own tax and discount are its items'. What they cannot take, all lines share."""
    total, parts = unit.amount.to_domain(), unit.amount.breakdown
    goods = sum(_minor(item.unit_amount) * item.quantity for item in unit.items)
    goods += _minor(parts.tax_total) - _minor(parts.discount)
    charges = {
        SHIPPING: _minor(parts.shipping) - _minor(parts.shipping_discount),
        HANDLING: _minor(parts.handling),
        INSURANCE: _minor(parts.insurance),
    }
    if goods + sum(charges.values()) != total.minor:
        raise ValueError("its lines do not add up to its total")
    lines = _scaled([item.to_domain() for item in unit.items], max(0, goods), total.currency)
    lines += (OrderLine(sku=sku, amount=amount) for sku, amount in charges.items() if amount > 0)
    return _scaled(lines, total.minor, total.currency)


def _scaled(lines: Sequence[OrderLine], total: int, currency: str) -> list[OrderLine]:
    """Raised or reduced pro rata until they come to `total`, each to what PayPal can pay."""
    step = 10 ** (decimals(currency) - places(currency))
    # No share passes its value, so the values are first made large enough.
    shares = spread(total // step, [line.amount * total for line in lines])
    return [replace(line, amount=share * step) for line, share in zip(lines, shares, strict=True)]


def _minor(amount: Amount | None) -> int:
    if (minor := amount.to_domain().minor if amount else 0) < 0:
        raise ValueError("it has a negative amount")
    return minor
