"""Adyen's reasons for a refund, and the gateway's words for them."""

REASONS = {
    "CUSTOMER REQUEST": "requested_by_customer",
    "DUPLICATE": "duplicate",
    "FRAUD": "fraudulent",
    "OTHER": "other",
    "RETURN": "return",
}


def as_adyens(reason: str | None) -> str | None:
    return next((own for own, plain in REASONS.items() if plain == reason), reason and "OTHER")
