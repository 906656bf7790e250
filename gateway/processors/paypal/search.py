"""Finds captures. PayPal cannot filter them by payer or reference, so recent ones are scanned."""

from contextlib import suppress
from datetime import timedelta

from pydantic import ValidationError

from gateway.domain.payments import Payment
from gateway.processors.base import PaymentSearch, SearchResult, Unreadable
from gateway.processors.paypal import objects
from gateway.processors.paypal.payments import Payments
from gateway.processors.paypal.transactions import Transaction
from gateway.support.concurrency import gather_or_cancel

# PayPal refunds nothing older.
_SPAN = timedelta(days=180)
_MOST_SCANNED = 2000
_FIELDS = {"fields": "transaction_info,payer_info"}
_ASK = "ask for the transaction id on the PayPal receipt"


async def find(payments: Payments, search: PaymentSearch) -> SearchResult:
    if not (wanted := search.value.strip()):
        return SearchResult([])
    ids = await _captures_of_order(payments, wanted) if search.by == "order" else []
    ids, gaps = (ids, list[str]()) if ids else await _scan(payments, search)

    async def read(capture_id: str) -> Payment | None:
        try:
            capture = await payments.capture(capture_id)
            return await payments.complete(capture) if capture else None
        except Unreadable as odd:
            gaps.append(str(odd))
            return None

    found = list(filter(None, await gather_or_cancel(map(read, ids[: search.limit]))))
    return SearchResult(sorted(found, key=lambda one: one.created_at, reverse=True), gaps)


async def _captures_of_order(payments: Payments, order_id: str) -> list[str]:
    is_paypals = objects.USUAL_ID.fullmatch(order_id)
    found = await payments.api.retrieve(objects.ORDERS, order_id) if is_paypals else None
    units = objects.Order.model_validate(found).purchase_units if found else ()
    return [capture.id for unit in units for capture in unit.payments.captures]


async def _scan(payments: Payments, search: PaymentSearch) -> tuple[list[str], list[str]]:
    """The ids of the matches, newest first, and why there may be more."""
    gaps = [f"PayPal's search lags by up to three hours. For a newer payment, {_ASK}."]
    found: dict[str, Transaction] = {}
    scanned, since = 0, payments.transactions.clock() - _SPAN
    async for window in payments.transactions.windows(since, None, _FIELDS, 500):
        for row in window.rows:
            with suppress(ValidationError):  # Fees and transfers may lack what a sale has.
                if _is_match(sale := Transaction.model_validate(row), search):
                    found[sale.transaction_info.transaction_id] = sale
        if len(found) >= search.limit:
            break
        if (scanned := scanned + len(window.rows)) >= _MOST_SCANNED:
            gaps.append(f"Only the newest {scanned:,} were searched. For an older one, {_ASK}.")
            break
    return sorted(found, key=lambda one: found[one].at, reverse=True), gaps


def _is_match(sale: Transaction, search: PaymentSearch) -> bool:
    info, wanted = sale.transaction_info, search.value.strip()
    is_incoming = not info.transaction_amount.value.startswith("-")
    if not (info.transaction_event_code.startswith("T00") and is_incoming):
        return False
    match search.by:
        case "customer":
            return sale.payer.customer_id == wanted
        case "email":
            return wanted.lower() in sale.payer.emails
        case "order" | "invoice":
            references = filter(None, (info.invoice_id, info.custom_field))
            return search.reference in map(PaymentSearch.as_reference, references)
