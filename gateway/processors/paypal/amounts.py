"""PayPal's amounts: decimal text in major units, which for a few currencies must be whole."""

import re
from fractions import Fraction

from pydantic import BaseModel

from gateway.domain.errors import InvalidRequest
from gateway.domain.money import Money, currency_code, decimals

# ISO 4217 gives these two decimals.
_WHOLE = ("HUF", "TWD")
_DECIMAL = re.compile(r"-?(?:[0-9]{1,15}|[0-9]{0,15}\.[0-9]{1,15})")


class Amount(BaseModel):
    currency_code: str
    value: str

    def to_domain(self) -> Money:
        """Raises `ValueError`."""
        currency = currency_code(self.currency_code)
        if not _DECIMAL.fullmatch(self.value):
            raise ValueError('it must be a decimal number, like "10.50"')
        minor = Fraction(self.value) * 10 ** decimals(currency)
        if minor.denominator != 1:
            raise ValueError(f"it has more decimals than {currency}, which has {places(currency)}")
        return Money(int(minor), currency)


def places(currency: str) -> int:
    return 0 if currency in _WHOLE else decimals(currency)


def check_payable(amount: Money) -> None:
    if amount.currency in _WHOLE and amount.minor % 10 ** decimals(amount.currency):
        message = f"Invalid amount: PayPal pays only whole {amount.currency}, and not {amount}."
        raise InvalidRequest(message, param="amount")


def to_paypal(amount: Money) -> dict[str, str]:
    """Raises `InvalidRequest`, and never rounds."""
    check_payable(amount)
    value = f"{amount.major:.{places(amount.currency)}f}"
    return {"value": value, "currency_code": amount.currency}
