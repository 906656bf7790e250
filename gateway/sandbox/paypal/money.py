"""PayPal's decimal strings, to and from ISO 4217's minor units."""

import re
from decimal import Decimal

from gateway.sandbox.messages import Json
from gateway.sandbox.paypal.errors import ApiError

# ISO 4217 gives HUF and TWD two decimals. PayPal gives them none.
_WHOLE = ("HUF", "JPY", "TWD")
_CURRENCIES = (
    *("AUD", "BRL", "CAD", "CHF", "CNY", "CZK", "DKK", "EUR", "GBP", "HKD", "ILS"),
    *("MXN", "MYR", "NOK", "NZD", "PHP", "PLN", "SEK", "SGD", "THB", "USD", *_WHOLE),
)


def money(minor: int, currency: str) -> Json:
    """What PayPal cannot pay keeps its decimals, so that `read_money` refuses it."""
    value = Decimal(minor).scaleb(-_exponent(currency))
    is_whole = currency in _WHOLE and value == int(value)
    return {"currency_code": currency, "value": str(int(value) if is_whole else value)}


def read_money(given: object) -> tuple[int, str]:
    if not isinstance(given, dict) or not {"currency_code", "value"} <= given.keys():
        raise ApiError(400, "MISSING_REQUIRED_PARAMETER", "/amount")
    currency, value = given["currency_code"], given["value"]
    if not isinstance(value, str) or not re.fullmatch(r"-?([0-9]*\.)?[0-9]+", value):
        raise ApiError(400, "INVALID_PARAMETER_SYNTAX", "/amount/value")
    if currency not in _CURRENCIES:
        raise ApiError(422, "INVALID_CURRENCY_CODE", "/amount/currency_code")
    if "." in value and currency in _WHOLE:
        raise ApiError(422, "DECIMALS_NOT_SUPPORTED", "/amount/value")
    if len(value.partition(".")[2]) > 2:
        raise ApiError(422, "DECIMAL_PRECISION", "/amount/value")
    if Decimal(value) <= 0:
        raise ApiError(422, "CANNOT_BE_ZERO_OR_NEGATIVE", "/amount/value")
    return int(Decimal(value).scaleb(_exponent(currency))), currency


def _exponent(currency: str) -> int:
    return 0 if currency == "JPY" else 2
