"""Finds payments. Square cannot filter them by payer or order, so recent ones are scanned."""

import json
from collections.abc import Callable

from gateway.domain.errors import InvalidRequest
from gateway.processors.base import PaymentSearch
from gateway.processors.square import objects
from gateway.processors.square.api import SquareApi, document
from gateway.support.concurrency import gather_or_cancel

_MOST_PER_LOCATION = 1000

_Test = Callable[[objects.Payment], bool]


async def find(api: SquareApi, search: PaymentSearch) -> list[objects.Payment]:
    if not search.value.strip():
        return []
    matches = await _test_for(api, search)
    # Without a location, Square lists only the main one's payments.
    locations = [one async for page in api.pages("location", {}) for one in page.items]
    scans = await gather_or_cancel(
        _scan(api, objects.Location.model_validate(location).id, matches, search.limit)
        for location in locations
    )
    found = [payment for payments, _ in scans for payment in payments]
    if not found and any(was_cut_short for _, was_cut_short in scans):
        raise InvalidRequest(
            f"None of the newest {_MOST_PER_LOCATION:,} Square payments matches, and older ones "
            "cannot be searched. Give the payment's id.",
            code="not_supported",
        )
    return sorted(found, key=lambda payment: payment.created_at, reverse=True)[: search.limit]


async def _test_for(api: SquareApi, search: PaymentSearch) -> _Test:
    wanted = search.value
    match search.by:
        case "customer":
            return lambda payment: payment.customer_id == wanted
        case "order":
            return lambda payment: wanted in (payment.order_id, payment.reference_id)
        case "email":
            email = wanted.strip().lower()
            customers = await _customers_with(api, email)
            return lambda payment: (
                payment.customer_id in customers
                or (payment.buyer_email_address or "").lower() == email
            )
        case "invoice":
            message = "Square payments cannot be found by invoice. Give the invoice's order id."
            raise InvalidRequest(message, code="not_supported")


async def _customers_with(api: SquareApi, email: str) -> set[str]:
    query = {"query": {"filter": {"email_address": {"exact": email}}}, "limit": 100}
    found = document(await api.call("POST", "/v2/customers/search", json.dumps(query)))
    return {objects.Customer.model_validate(one).id for one in found.get("customers") or ()}


async def _scan(
    api: SquareApi, location_id: str, matches: _Test, limit: int
) -> tuple[list[objects.Payment], bool]:
    """The matches, and whether payments were left unread."""
    found: list[objects.Payment] = []
    seen = 0
    async for page in api.pages("payment", {"location_id": location_id, "limit": "100"}):
        found += filter(matches, map(objects.Payment.model_validate, page.items))
        seen += len(page.items)
        if len(found) >= limit or seen >= _MOST_PER_LOCATION:
            return found, page.cursor is not None
    return found, False
