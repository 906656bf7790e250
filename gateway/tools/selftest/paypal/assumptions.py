"""What the PayPal adapter relies on. Each check asks in the way that the adapter does."""

from datetime import datetime, timedelta
from decimal import Decimal

from gateway.domain.time import system_clock
from gateway.processors.paypal.adapter import PayPalProcessor
from gateway.tools.selftest.checks import Checklist, NotSeen, Skipped, expect, require
from gateway.tools.selftest.paypal.till import (
    CAPTURES,
    ORDERS,
    REFUNDS,
    PayPalTill,
    capture_of,
    issues_in,
)
from gateway.tools.selftest.till import Json, setting_up, unique

CHECKS = Checklist()

# How far back to look for refunds that the search has had time to list.
SEARCHED = timedelta(days=7)
_DAY = timedelta(days=1)
_NO_SUCH_ID = "0" * 17
_MOST_COMPARED = 10


@CHECKS.assumption("An id that does not exist gets 404 `RESOURCE_NOT_FOUND`.")
async def missing_object(till: PayPalTill) -> None:
    for collection in (CAPTURES, REFUNDS, ORDERS):
        answer = await till.ask(f"{collection}/{_NO_SUCH_ID}")
        found = (answer.status, answer.body.get("name"))
        expect(f"the answer from {collection}", found, (404, "RESOURCE_NOT_FOUND"))


@CHECKS.assumption("A token that is no good gets 401, in words that make the gateway renew it.")
async def rejected_token(till: PayPalTill) -> None:
    answer = await till.ask_with_token(f"{CAPTURES}/{_NO_SUCH_ID}", unique())
    said = answer.body
    is_known = said.get("error") == "invalid_token" or said.get("name") == "AUTHENTICATION_FAILURE"
    require(answer.status == 401 and is_known, f"It was worded otherwise. {answer.summary}")


@CHECKS.assumption("A capture names its order, and the order names the capture and the card.")
async def capture_names_order(till: PayPalTill) -> None:
    sale = await till.sell(2000)
    capture = await till.get(CAPTURES, sale.id)
    expect("its order", capture["supplementary_data"]["related_ids"]["order_id"], sale.order)
    order = await till.get(ORDERS, sale.order)
    captures = order["purchase_units"][0]["payments"]["captures"]
    expect("the order's captures", [one["id"] for one in captures], [sale.id])
    expect("how it was paid", list(order["payment_source"]), ["card"])


@CHECKS.assumption("An order lists a refund at once, with its `invoice_id` and its capture.")
async def refund_listed_at_once(till: PayPalTill) -> None:
    sale, label = await till.sell(2000), unique()
    made = await till.refund(sale, 500, label)
    # Read once: the gateway's next read of the payment may follow as closely.
    listed = await till.listed_on_order(sale)
    found = [(one["id"], one.get("invoice_id"), capture_of(one)) for one in listed]
    expect("the order's refunds", found, [(made.id, label, sale.id)])
    expect("the refund's own link", capture_of(await till.get(REFUNDS, made.id)), sale.id)


@CHECKS.assumption("A capture's status says whether part of it has been refunded, or all.")
async def capture_status(till: PayPalTill) -> None:
    sale = await till.sell(2000)

    async def status() -> object:
        return (await till.get(CAPTURES, sale.id))["status"]

    for amount, wanted in ((500, "PARTIALLY_REFUNDED"), (1500, "REFUNDED")):
        await till.refund(sale, amount)
        await till.wait.soon("the capture's status", status, wanted)


@CHECKS.assumption("A refund's `invoice_id` is refused a second time, under a new request id too.")
async def reused_invoice_id_refused(till: PayPalTill) -> None:
    sale, label = await till.sell(2000), unique()
    await till.refund(sale, 500, label)
    answer = await till.ask_for_refund(sale, 500, label=label)
    require(
        "DUPLICATE_INVOICE_ID" in issues_in(answer),
        f"It was not called a duplicate, so only its request id guards a resend. {answer.summary}",
    )
    await till.expect_refunds(sale, 500)


@CHECKS.assumption("Disputes can be listed by capture, and a new capture has none.")
async def disputes_by_capture(till: PayPalTill) -> None:
    sale = await till.sell(2000)
    params = {"disputed_transaction_id": sale.id, "page_size": 50}
    listed = (await till.ask("/v1/customer/disputes", params)).accepted().get("items") or ()
    expect("its disputes", [one["dispute_id"] for one in listed], [])


@CHECKS.assumption("HUF is refunded in whole forints, and a fraction of one is refused.")
async def whole_forints(till: PayPalTill) -> None:
    with setting_up("take a payment in HUF", Skipped):
        sale = await till.sell_for({"value": "2000", "currency_code": "HUF"})
    answer = await till.ask_to_refund(sale, {"value": "300.50", "currency_code": "HUF"})
    require(answer.status in (400, 422), f"A fraction was not refused. {answer.summary}")
    (await till.ask_to_refund(sale, {"value": "500", "currency_code": "HUF"})).accepted()
    await till.expect_refunds(sale, 500_00)


@CHECKS.assumption("The search says how far it has got, which is at most three hours behind.")
async def search_refreshed(till: PayPalTill) -> None:
    now = system_clock()
    page = (await till.search_refunds(now - _DAY, now + _DAY)).accepted()
    behind = now - datetime.fromisoformat(page["last_refreshed_datetime"])
    hours = behind / timedelta(hours=1)
    require(behind <= PayPalProcessor.capabilities.list_lag, f"It is {hours:.1f} hours behind.")


@CHECKS.assumption("A search from a time that it has not reached gets 404, or an empty page.")
async def search_not_reached(till: PayPalTill) -> None:
    start = system_clock() + timedelta(minutes=1)
    answer = await till.search_refunds(start, start + _DAY)
    if answer.status == 404:
        require(answer.body.get("name"), f"The error has no `name`. {answer.summary}")
    else:
        require(answer.accepted()["total_pages"] <= 1, "It has pages of what has not happened.")


@CHECKS.assumption("The search gives a refund's own `invoice_id`, its capture, and a minus sign.")
async def search_gives_refunds(till: PayPalTill) -> None:
    await till.refund(await till.sell(2000), 500)  # For a later run, if there is none older.
    now, compared = system_clock(), 0
    page = (await till.search_refunds(now - SEARCHED, now + _DAY)).accepted()
    rows = [row["transaction_info"] for row in page.get("transaction_details") or ()]
    for row in rows[-_MOST_COMPARED:]:
        answer = await till.ask(f"{REFUNDS}/{row['transaction_id']}")
        # One that the merchant was given, as a buyer, is not among its own.
        if answer.status != 404 and (refund := answer.accepted()).get("invoice_id"):
            _expect_alike(row, refund)
            compared += 1
    if not compared:
        raise NotSeen("The search has no refund to compare yet. Run this again in three hours.")


def _expect_alike(row: Json, refund: Json) -> None:
    amount = Decimal(row["transaction_amount"]["value"])
    for what, found, wanted in (
        ("invoice_id", row.get("invoice_id"), refund["invoice_id"]),
        ("paypal_reference_id", row.get("paypal_reference_id"), capture_of(refund)),
        ("amount", f"{amount:.2f}", f"{-Decimal(refund['amount']['value']):.2f}"),
    ):
        expect(f"the search's {what} for {refund['id']}", found, wanted)


CHECKS.untestable(
    "key-lifetime",
    "assumption",
    "A request id is remembered for 45 days.",
    "A run does not last that long.",
)
CHECKS.untestable(
    "payer-named",
    "assumption",
    "An order names the PayPal account that paid, by which customers are told apart.",
    "To pay from a PayPal account takes a person at a browser.",
)
