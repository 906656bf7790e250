"""Amounts as whole ISO 4217 minor units, how people write them, and their conversion."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Self

import iso4217

# ISO drops a currency when it is withdrawn, but payments made in it can still be refunded.
_WITHDRAWN = dict.fromkeys(("ANG", "BGN", "HRK", "MRO", "SLL", "STD", "VEF", "ZWL"), 2)
_DECIMALS = _WITHDRAWN | {
    currency.code: currency.exponent
    for currency in iso4217.Currency
    if currency.exponent is not None
}

_AMOUNT_AND_CODE = re.compile(r"(?P<number>[0-9][0-9., ]*?) ?(?P<code>[A-Za-z]{3})")
_CODE_AND_AMOUNT = re.compile(r"(?P<code>[A-Za-z]{3}) ?(?P<number>[0-9][0-9., ]*)")
_NUMBER = re.compile(
    r"(?P<whole>[0-9]{1,15}|[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,4})(?:\.(?P<fraction>[0-9]+))?"
)


def is_currency(text: str) -> bool:
    return text.upper() in _DECIMALS


def currency_code(text: str) -> str:
    """Return the upper-case ISO 4217 code, or raise `ValueError`."""
    code = text.strip().upper()
    if code not in _DECIMALS:
        raise ValueError(f"{text!r} is not an ISO 4217 currency code, such as USD or EUR")
    return code


def decimals(currency: str) -> int:
    return _DECIMALS[currency]


@dataclass(frozen=True, slots=True)
class Money:
    minor: int
    currency: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `100 USD`, `usd 1,000.00` and the like. Anything ambiguous is a `ValueError`."""
        written = " ".join(text.split())
        parts = _AMOUNT_AND_CODE.fullmatch(written) or _CODE_AND_AMOUNT.fullmatch(written)
        if parts is None:
            raise ValueError(f'write an amount and a currency code, like "100 USD", not {text!r}')
        currency = currency_code(parts["code"])
        return cls(_minor_units(parts["number"], currency), currency)

    @property
    def major(self) -> Decimal:
        return Decimal(self.minor).scaleb(-decimals(self.currency))

    def __add__(self, other: "Money") -> "Money":
        if other.currency != self.currency:
            raise ValueError(f"cannot add {other.currency} to {self.currency}")
        return Money(self.minor + other.minor, self.currency)

    def __str__(self) -> str:
        return f"{self.major:,f} {self.currency}"


@dataclass(frozen=True, slots=True)
class Totals:
    """So many movements, and what they come to. A currency may appear more than once."""

    amounts: tuple[Money, ...] = ()
    count: int = 0


def total(amounts: Iterable[Money], currency: str) -> Money:
    return sum(amounts, Money(0, currency))


def least(*amounts: Money) -> Money:
    """Of amounts in one currency."""
    return min(amounts, key=lambda money: money.minor)


def _minor_units(number: str, currency: str) -> int:
    places = decimals(currency)
    parts = _NUMBER.fullmatch(number)
    if parts is None:
        raise ValueError(
            f"cannot read the number {number!r}: use up to 15 digits, a point for decimals, and "
            "commas only between thousands, as in 1,000.50"
        )
    whole, fraction = parts["whole"], parts["fraction"] or ""
    if places == 3 and not fraction and whole.count(",") == 1:
        raise ValueError(
            f"{number!r} is ambiguous, as {currency} has three decimals: leave out the comma"
        )
    # "5000.00 JPY" is plain enough, but "5.000 JPY" may mean five thousand.
    if len(fraction) > places and fraction not in ("0", "00"):
        raise ValueError(
            f"{number!r} has more decimals than {currency}, which has {places}; "
            "if the point separates thousands, leave it out"
        )
    return int(re.sub("[, ]", "", whole) + fraction[:places].ljust(places, "0"))


class NoRate(Exception):
    def __init__(self, currency: str) -> None:
        super().__init__(currency)
        self.currency = currency


@dataclass(frozen=True, slots=True)
class Rates:
    usd_per_unit: Mapping[str, Decimal]

    def value(self, amounts: Iterable[Money], currency: str) -> Decimal:
        """Add up `amounts` in major units of `currency`, unrounded. Raises `NoRate`."""
        # A conversion rounds its 28th digit, which must not depend on how a sum was divided up.
        sums: dict[str, int] = {}
        for amount in amounts:
            sums[amount.currency] = sums.get(amount.currency, 0) + amount.minor
        converted = (self._convert(Money(sums[one], one), currency) for one in sorted(sums))
        return sum(converted, Decimal(0))

    def _convert(self, amount: Money, currency: str) -> Decimal:
        if amount.currency == currency:
            return amount.major
        if amount.minor == 0:
            return Decimal(0)
        return amount.major * self._rate(amount.currency) / self._rate(currency)

    def _rate(self, currency: str) -> Decimal:
        if currency == "USD":
            return Decimal(1)
        if currency not in self.usd_per_unit:
            raise NoRate(currency)
        return self.usd_per_unit[currency]


class RateBook:
    """The rates in force: published ones while they are fresh, under any fixed in the config."""

    def __init__(self, fixed: Mapping[str, Decimal]) -> None:
        self._fixed = self._with_published = Rates(fixed)
        self.fresh_until = self.refresh_at = datetime.min.replace(tzinfo=UTC)

    def at(self, now: datetime) -> Rates:
        """No I/O, so it can be called inside a transaction. Stale rates count as none."""
        return self._with_published if now < self.fresh_until else self._fixed

    def publish(self, usd_per_unit: Mapping[str, Decimal], fresh_until: datetime) -> None:
        self._with_published = Rates({**usd_per_unit, **self._fixed.usd_per_unit})
        self.fresh_until = fresh_until
