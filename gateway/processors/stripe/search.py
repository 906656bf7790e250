"""Finds payments by email, customer, invoice or order reference."""

from collections.abc import Iterable
from typing import Any

from gateway.domain.errors import NotFound
from gateway.domain.payments import Payment
from gateway.domain.requests import PaymentRef
from gateway.processors.base import PaymentSearch
from gateway.processors.stripe import objects, refunds
from gateway.processors.stripe.api import Params, Reader, error_of, page_of
from gateway.support.concurrency import gather_or_cancel

# Where shops commonly keep their order's reference, in a payment's metadata.
_ORDER_KEYS = ("order_id", "orderId", "order", "order_number", "order_ref", "order_reference")
_MAX_PAGE = 100
_MAX_CUSTOMERS = 10
# Stripe cannot search for a guest's email address, so this many recent charges are looked through.
_GUEST_SCAN = 300

_WITH_CHARGE = [f"data.{field}" for field in refunds.CHARGE_EXPANSIONS]
_WITH_INTENT = [f"data.{field}" for field in refunds.INTENT_EXPANSIONS]


async def find(reader: Reader, search: PaymentSearch) -> list[Payment]:
    limit = min(search.limit, _MAX_PAGE)
    match search.by:
        case "invoice":
            found = await _of_invoice(reader, search.value)
            return sorted(found, key=lambda payment: payment.created_at, reverse=True)[:limit]
        case "customer":
            charges = await _of_customer(reader, search.value, limit)
        case "email":
            charges = await _of_email(reader, search.value.strip(), limit)
        case "order":
            charges = await _of_order(reader, search.value, limit)
    distinct = {charge.id: charge for charge in charges}.values()
    newest = sorted(distinct, key=lambda charge: charge.created, reverse=True)[:limit]
    return await gather_or_cancel(refunds.complete(reader, charge) for charge in newest)


async def _of_invoice(reader: Reader, invoice_id: str) -> list[Payment]:
    try:
        _, made = await refunds.read_invoice(reader, PaymentRef(id=invoice_id, param="invoice"))
    except NotFound:
        return []
    refs = (PaymentRef(id=one.stripe_id, param="invoice") for one in made if one.stripe_id)
    return await gather_or_cancel(refunds.read_payment(reader, ref) for ref in refs)


async def _of_customer(reader: Reader, customer_id: str, limit: int) -> list[objects.Charge]:
    # An empty filter would list everyone's.
    if not customer_id:
        return []
    params: Params = {"customer": customer_id, "limit": limit, "expand[]": _WITH_CHARGE}
    reply = await reader.get("/v1/charges", params)
    if reply.status in (400, 404) and error_of(reply).code == "resource_missing":
        return []
    return _charges(page_of(reply).data)


async def _of_email(reader: Reader, email: str, limit: int) -> list[objects.Charge]:
    if not email:
        return []
    query = f"email:{_quoted(email)}"
    reply = await reader.get("/v1/customers/search", {"query": query, "limit": _MAX_CUSTOMERS})
    if reply.status == 400:
        # Search is not offered in every country. This filter is, but it minds letter case.
        reply = await reader.get("/v1/customers", {"email": email, "limit": _MAX_CUSTOMERS})
    customers = map(objects.Customer.model_validate, page_of(reply).data)
    found = await gather_or_cancel(
        [
            _recent_with(reader, email.lower()),
            *(_of_customer(reader, c.id, limit) for c in customers),
        ]
    )
    return [charge for charges in found for charge in charges]


async def _recent_with(reader: Reader, email: str) -> list[objects.Charge]:
    recent = []
    async for listed in reader.each("/v1/charges", {"expand[]": _WITH_CHARGE}):
        recent.append(listed)
        if len(recent) == _GUEST_SCAN:
            break
    return [charge for charge in _charges(recent) if email in charge.emails]


async def _of_order(reader: Reader, reference: str, limit: int) -> list[objects.Charge]:
    """Intents too: a charge has only the metadata that its intent had when it was made."""
    if not reference:
        return []
    query = " OR ".join(f"metadata[{_quoted(key)}]:{_quoted(reference)}" for key in _ORDER_KEYS)
    charges, intents = await gather_or_cancel(
        reader.get(f"/v1/{kind}/search", {"query": query, "limit": limit, "expand[]": expand})
        for kind, expand in (("charges", _WITH_CHARGE), ("payment_intents", _WITH_INTENT))
    )
    latest = (objects.PaymentIntent.model_validate(i).latest_charge for i in page_of(intents).data)
    return [*_charges(page_of(charges).data), *filter(None, latest)]


def _charges(listed: Iterable[dict[str, Any]]) -> list[objects.Charge]:
    return [objects.Charge.model_validate(charge) for charge in listed]


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
