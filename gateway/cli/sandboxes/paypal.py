"""The fake PayPal's stock: orders with their lines, which the shop has too. One is disputed."""

from datetime import UTC, datetime
from typing import Any

from gateway.cli.sandboxes.stocked import GOODS, Stocked
from gateway.sandbox import PayPalSandbox, ShopSandbox

_SHIPPING = 500


def stock(shop: ShopSandbox) -> Stocked:
    paypal, now = PayPalSandbox(), datetime.now(UTC).isoformat()
    rows: list[list[Any]] = [["CAPTURE", "AMOUNT", "CURRENCY", "SKUS", "PAYER", "NOTE"]]

    def sell(number: int, sku: str, name: str, price: int, note: str = "") -> str:
        email, item = f"buyer{number}@example.com", {"sku": sku, "name": name}
        capture = paypal.add_capture(
            price + _SHIPPING,
            email=email,
            invoice_id=str(number),
            items=[item | {"unit_amount": price}],
            shipping=_SHIPPING,
        )
        lines = [item | {"amount": price}]
        shop.add_order(capture, lines, id=str(number), shipping=_SHIPPING, delivered_at=now)
        value = capture["amount"]["value"]
        rows.append([capture["id"], value, "USD", f"{sku}, shipping", email, note])
        return str(capture["id"])

    for number, goods in enumerate(GOODS, 1001):
        sell(number, *goods)
    paypal.add_dispute(sell(1001 + len(GOODS), *GOODS[0], note="Disputed"))
    return Stocked(
        fake=paypal,
        api_key=paypal.api_key,
        listing=rows,
        settings={"client_id": paypal.client_id},
        # The id of its webhook.
        webhook_secret="SANDBOXWEBHOOK001",
    )
