"""The fake Square's stock: three sales at the till, each with its order."""

from datetime import UTC, datetime
from typing import Any

from gateway.cli.sandboxes.stocked import GOODS, Stocked
from gateway.sandbox import ShopSandbox, SquareSandbox

# For the payments that are made through the API, and their refunds.
_SETTLE_SECONDS = 5


def stock(shop: ShopSandbox) -> Stocked:
    square = SquareSandbox(settle_seconds=_SETTLE_SECONDS)
    rows: list[list[Any]] = [["PAYMENT", "AMOUNT", "CURRENCY", "SKU", "NOTE"]]
    for number, (sku, note, amount) in enumerate(GOODS, 1):
        customer = square.add_customer(email=f"visitor{number}@example.com")
        order = square.add_order([{"sku": sku, "name": note, "amount": amount}])
        square.set_fulfillments(order, [{"type": "PICKUP", "state": "COMPLETED"}], "COMPLETED")
        # Nobody is there to move a pending refund on.
        payment = square.add_payment(
            amount,
            "USD",
            customer=customer,
            note=note,
            order_id=order["id"],
            refund_status="COMPLETED",
        )
        now = datetime.now(UTC).isoformat()
        shop.add_order(payment, [{"sku": sku, "name": note, "amount": amount}], delivered_at=now)
        rows.append([payment["id"], amount, "USD", sku, note])
    return Stocked(fake=square, api_key=square.api_key, listing=rows)
