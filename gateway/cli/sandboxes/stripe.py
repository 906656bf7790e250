"""The fake Stripe's stock: the demo's payments, two orders, and something for each action."""

from datetime import UTC, datetime, timedelta
from typing import Any

from gateway.cli.sandboxes.stocked import Stocked
from gateway.sandbox import ShopSandbox, StripeSandbox
from gateway.tools.demo.shop import stock_shop

_SHIPPING = 500


def stock(shop: ShopSandbox) -> Stocked:
    stripe = StripeSandbox("sk_test_sandbox")
    sold = stock_shop(stripe)
    notes = {sold.disputed["id"]: "Disputed", sold.old["id"]: "Over 30 days old"}
    for charge, sku, status in (
        (sold.small, "KETTLE", "delivered"),
        (sold.spare, "ROASTER", "cancelled"),
    ):
        _add_order(stripe, shop, charge, sku, status)
        notes[charge["id"]] = f"{status.title()}; skus {sku} and shipping"
    rows = [
        [c["id"], c["amount"], c["currency"], c["description"], notes.get(c["id"], "")]
        for c in vars(sold).values()
    ]
    heading = ["ID", "AMOUNT", "CURRENCY", "DESCRIPTION", "NOTE"]
    listing = [heading, *rows, *_add_targets(stripe)]
    return Stocked(fake=stripe, api_key=stripe.api_key, listing=listing)


def _add_targets(stripe: StripeSandbox) -> list[list[Any]]:
    """Something for each action to be taken on."""
    email, began = "member@example.com", datetime.now(UTC) - timedelta(days=10)
    member = stripe.add_customer(email=email, created=began.timestamp())
    club = stripe.add_product("Coffee club")
    plan = stripe.add_subscription(member, amount=3000, product=club, created=began.timestamp())
    payment = stripe.add_authorization(5400, customer=member)
    invoice = stripe.add_invoice(member, 1900, status="open")
    coupon = stripe.add_coupon(id="SORRY", percent_off=20, duration="once")
    return [
        [plan["id"], 3000, "usd", "Coffee club, monthly", f"For actions; {email}"],
        [payment["id"], 5400, "usd", "An uncaptured payment", "For actions"],
        [invoice["id"], 1900, "usd", "An unpaid invoice", "For actions"],
        [coupon["id"], "", "", "A coupon for 20% off, once", "For actions"],
    ]


def _add_order(
    stripe: StripeSandbox, shop: ShopSandbox, charge: dict[str, Any], sku: str, status: str
) -> None:
    """To both sources."""
    name, amount = sku.title(), charge["amount"] - _SHIPPING
    product = stripe.add_product(name, {"sku": sku})
    stripe.add_checkout_session(
        charge, [{"product": product, "amount": amount}], shipping=_SHIPPING
    )
    shop.add_order(
        charge,
        [{"sku": sku, "name": name, "amount": amount}],
        id=charge["metadata"]["order_id"],
        status=status,
        shipping=_SHIPPING,
        delivered_at=datetime.now(UTC).isoformat() if status == "delivered" else None,
    )
