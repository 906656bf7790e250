"""The writes that `allow_routes` can grant: routes and parameters that give no value away."""

import re

from gateway.support.tomlfile import suggest

_ANY_TEXT = None
_ADDRESS = ("city", "country", "line1", "line2", "postal_code", "state")
_CANCELLATION_DETAILS = {
    "cancellation_details[comment]": _ANY_TEXT,
    "cancellation_details[feedback]": _ANY_TEXT,
}

# For each route, the parameters it may carry and, where it matters, the one value allowed.
EXTRA_ROUTES: dict[str, dict[str, str | None]] = {
    # Not `email`: refund instructions go there. Not `balance`: a negative one is credit.
    "POST /v1/customers/{id}": {
        **dict.fromkeys(("name", "phone", "shipping[name]", "shipping[phone]"), _ANY_TEXT),
        **{f"address[{part}]": _ANY_TEXT for part in _ADDRESS},
        **{f"shipping[address][{part}]": _ANY_TEXT for part in _ADDRESS},
    },
    "POST /v1/subscriptions/{id}": {
        "cancel_at_period_end": "true",
        "proration_behavior": "none",
        **_CANCELLATION_DETAILS,
    },
    "DELETE /v1/subscriptions/{id}": {
        "prorate": "false",
        "invoice_now": "false",
        **_CANCELLATION_DETAILS,
    },
}


def extra_route(text: str) -> str:
    """Return the route's name in `EXTRA_ROUTES`, whatever its placeholder is called here."""
    method, _, path = " ".join(text.split()).partition(" ")
    route = f"{method.upper()} {re.sub(r'/([{:][^/]*|[*])$', '/{id}', path)}"
    if route not in EXTRA_ROUTES:
        raise ValueError(
            f"{text!r} is not a route that can be allowed; {suggest('', EXTRA_ROUTES)}"
        )
    return route
