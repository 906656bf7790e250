"""Finds payments. Square cannot filter them by payer or order, so recent ones are scanned."""

import json
from collections.abc import Callable
from typing import Any

from gateway.domain.errors import InvalidRequest
from gateway.processors.base import PaymentSearch, each_readable
from gateway.processors.square import objects, payments
from gateway.processors.square.api import SquareApi, document
from gateway.support.concurrency import gather_or_cancel

_MOST_PER_LOCATION = 1000
# Otherwise Square lists only the last year's.
_BEGINNING = "2010-01-01T00:00:00Z"

_Listed = dict[str, Any]
_Test = Callable[[_Listed], bool]


async def find(api: SquareApi, search: PaymentSearch) -> tuple[list[objects.Payment], list[str]]:
    """The matches, and why there may be more."""
    if not search.value.strip():
        return [], []
    matches = await _test_for(api, search)
    # Without a location, Square lists only the main one's payments.
    locations = [one async for page in api.pages("location", {}) for one in page.items]
    scans = await gather_or_cancel(
        _scan(api, objects.Location.model_validate(location).id, matches, search.limit)
        for location in locations
    )
    found, odd = each_readable(payments.as_payment, (one for hits, _ in scans for one in hits))
    gaps = [str(one) for one in odd]
    if any(was_cut_short for _, was_cut_short in scans):
        newest = f"the newest {_MOST_PER_LOCATION:,} Square payments"
        if not (found or odd):
            raise InvalidRequest(
                f"None of {newest} matches, and older ones cannot be searched. "
                "Give the payment's id.",
                code="not_supported",
            )
        gaps.append(f"Only {newest} were searched. For an older one, ask for the payment's id.")
    found.sort(key=lambda payment: payment.created_at, reverse=True)
    return found[: search.limit], gaps


async def _test_for(api: SquareApi, search: PaymentSearch) -> _Test:
    wanted = search.value.strip()
    match search.by:
        case "customer":
            return lambda payment: payment.get("customer_id") == wanted
        case "order":
            return lambda payment: (
                payment.get("order_id") == wanted
                or search.as_reference(str(payment.get("reference_id") or ""))
                == search.reference
                != ""
            )
        case "email":
            email = wanted.lower()
            customers = await _customers_with(api, email)
            return lambda payment: (
                (payer := objects.payer_in(payment)).customer_id in customers
                or email in payer.emails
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
) -> tuple[list[_Listed], bool]:
    """The matches, and whether it gave up with too few of them."""
    found: list[_Listed] = []
    filters, seen = {"location_id": location_id, "begin_time": _BEGINNING, "limit": "100"}, 0
    async for page in api.pages("payment", filters):
        found += filter(matches, page.items)
        seen += len(page.items)
        if len(found) >= limit or seen >= _MOST_PER_LOCATION:
            return found, page.cursor is not None and len(found) < limit
    return found, False
