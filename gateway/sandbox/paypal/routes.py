"""Each route but the token's, with the scope that it needs."""

import re
from collections.abc import Callable
from typing import NamedTuple

from gateway.sandbox.messages import Json, RecordedRequest
from gateway.sandbox.paypal import listing, signatures
from gateway.sandbox.paypal.errors import ApiError
from gateway.sandbox.paypal.merchant import Merchant, get
from gateway.sandbox.paypal.money import read_money
from gateway.sandbox.paypal.records import Order, Refund

SCOPES = {
    "captures": "https://uri.paypal.com/services/payments/payment/authcapture",
    "orders": "https://uri.paypal.com/services/payments/payment",
    "refunds": "https://uri.paypal.com/services/payments/refund",
    "search": "https://uri.paypal.com/services/reporting/search/read",
    "disputes": "https://uri.paypal.com/services/disputes/read-seller",
    "webhooks": "https://uri.paypal.com/services/applications/webhooks",
}


class Route(NamedTuple):
    scope: str
    handle: Callable[..., Json | Order | Refund]
    """Takes the merchant, the request and any id in the path. A write returns what it made."""
    request_id_hours: int = 0


def _show(table: str) -> Callable[..., Json]:
    return lambda merchant, _, record_id: get(getattr(merchant, table), record_id).render()


def _refund(merchant: Merchant, request: RecordedRequest, capture_id: str) -> Refund:
    for name, longest in (("invoice_id", 127), ("custom_id", 127), ("note_to_payer", 255)):
        text = request.params.get(name, "absent")
        if not isinstance(text, str) or "\n" in text:
            raise ApiError(400, "INVALID_PARAMETER_SYNTAX", f"/{name}")
        if not 1 <= len(text) <= longest:
            raise ApiError(400, "INVALID_STRING_LENGTH", f"/{name}")
    return merchant.refund(get(merchant.captures, capture_id), request.params)


def _pay_by_card(merchant: Merchant, request: RecordedRequest) -> Order:
    match request.params:
        case {
            "intent": "CAPTURE",
            "purchase_units": [{"amount": given} as unit],
            "payment_source": {"card": {"number": str(number), "expiry": str()}},
        }:
            if "paypal-request-id" not in request.headers:
                raise ApiError(400, "PAYPAL_REQUEST_ID_REQUIRED")
            amount, currency = read_money(given)
            order = Order(**merchant.stamp(), last_digits=number[-4:])
            tags = {name: unit.get(name) for name in ("invoice_id", "custom_id")}
            merchant.capture(order, amount=amount, currency=currency, status="COMPLETED", **tags)
            return order
    raise ApiError(400, "NOT_SUPPORTED")


ROUTES = {
    "GET /v2/payments/captures/{id}": Route("captures", _show("captures")),
    "POST /v2/payments/captures/{id}/refund": Route("refunds", _refund, 45 * 24),
    "GET /v2/payments/refunds/{id}": Route("refunds", _show("refunds")),
    "POST /v2/checkout/orders": Route("orders", _pay_by_card, 6),
    "GET /v2/checkout/orders/{id}": Route("orders", _show("orders")),
    "GET /v1/customer/disputes": Route("disputes", listing.disputes),
    "GET /v1/customer/disputes/{id}": Route("disputes", _show("disputes")),
    "GET /v1/reporting/transactions": Route("search", listing.search),
    "POST /v1/notifications/verify-webhook-signature": Route("webhooks", signatures.verify),
}


def find_route(request: RecordedRequest) -> tuple[Route, tuple[str, ...]]:
    for template, route in ROUTES.items():
        if match := re.fullmatch(template.format(id="([^/]+)"), f"{request.method} {request.path}"):
            return route, match.groups()
    raise ApiError(404)
