"""Adyen's amounts, which for four currencies are not ISO 4217 minor units."""

from fractions import Fraction

from gateway.domain.errors import InvalidRequest
from gateway.domain.money import Money, currency_code, decimals

_EXPONENTS = {"CLP": 2, "CVE": 0, "IDR": 0, "ISK": 2}


def exponent(currency: str) -> int:
    return _EXPONENTS.get(currency, decimals(currency))


def from_adyen(value: int, currency: str) -> Money:
    """Raises `ValueError`, and never rounds."""
    code = currency_code(currency)
    minor = value * Fraction(10) ** (decimals(code) - exponent(code))
    if minor.denominator != 1:
        raise ValueError(f"in {code} it must be a multiple of 100")
    return Money(int(minor), code)


def to_adyen(amount: Money) -> dict[str, int | str]:
    """Raises `InvalidRequest`, and never rounds."""
    value = amount.minor * Fraction(10) ** (exponent(amount.currency) - decimals(amount.currency))
    if value.denominator != 1:
        message = f"Invalid amount: Adyen pays only whole {amount.currency}, and not {amount}."
        raise InvalidRequest(message, param="amount")
    return {"currency": amount.currency, "value": int(value)}
