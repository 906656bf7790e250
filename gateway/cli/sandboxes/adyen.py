"""The fake Adyen's stock: payments that its webhooks tell of, and one that only its report has."""

from datetime import UTC, datetime, timedelta
from typing import Any

from gateway.cli.sandboxes.stocked import GOODS, Stocked
from gateway.sandbox import AdyenSandbox, ShopSandbox
from gateway.sandbox.adyen.api import REPORT_PATH

_REPORT_HINT = f"""\
For its payment accounting report, which `refund-gateway import-report report.csv` reads:

curl -H "X-API-Key: {{key}}" -o report.csv {{url}}{REPORT_PATH}"""


def stock(shop: ShopSandbox) -> Stocked:
    adyen, now = AdyenSandbox(), datetime.now(UTC)
    rows: list[list[Any]] = [["PSP REFERENCE", "AMOUNT", "CURRENCY", "SKU", "SHOPPER", "NOTE"]]

    def sell(number: int, sku: str, name: str, price: int, at: datetime, note: str = "") -> str:
        shopper = adyen.add_customer(f"shopper{number}@example.com")
        payment = adyen.add_payment(
            price, customer=shopper, reference=str(number), created=at.timestamp()
        )
        lines = [{"sku": sku, "name": name, "amount": price}]
        shop.add_order(payment, lines, id=str(number), delivered_at=at.isoformat())
        rows.append([payment["id"], price, "USD", sku, shopper["email"], note])
        return str(payment["id"])

    old = sell(1000, *GOODS[0], now - timedelta(days=5), "Only in the report; 500 refunded")
    adyen.add_refund(old, 500, created=(now - timedelta(days=3)).timestamp())
    adyen.take_events()  # They were sent before there was a gateway.
    for number, goods in enumerate(GOODS, 1001):
        sell(number, *goods, now)
    return Stocked(
        fake=adyen,
        api_key=adyen.api_key,
        listing=[rows[0], *rows[2:], rows[1]],
        settings={"merchant_account": adyen.merchant_account},
        # An HMAC key.
        webhook_secret=b"the sandbox's key".hex().upper(),
        needs_webhooks=True,
        hint=_REPORT_HINT,
    )
