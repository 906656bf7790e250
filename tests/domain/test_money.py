import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.domain.money import Money, Rates, total


@pytest.mark.parametrize(
    ("text", "minor", "currency"),
    [
        ("100 USD", 10_000, "USD"),
        ("  usd100 ", 10_000, "USD"),
        ("100eur", 10_000, "EUR"),
        ("0 USD", 0, "USD"),
        ("19.9 USD", 1990, "USD"),
        ("1,000.00 USD", 100_000, "USD"),
        ("1 000 000 EUR", 100_000_000, "EUR"),
        ("1\u202f000\u00a0EUR", 100_000, "EUR"),
        ("5,000 JPY", 5000, "JPY"),
        ("5000.00 JPY", 5000, "JPY"),
        ("1.234 KWD", 1234, "KWD"),
        ("1,234.000 KWD", 1_234_000, "KWD"),
        ("10 HRK", 1000, "HRK"),
        ("999999999999999.99 USD", 99_999_999_999_999_999, "USD"),
    ],
)
def test_money_is_read_as_people_write_it(text, minor, currency):
    assert Money.parse(text) == Money(minor, currency)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", 'like "100 USD"'),
        ("100", 'like "100 USD"'),
        ("$100", 'like "100 USD"'),
        ("-5 USD", 'like "100 USD"'),
        ("1e3 USD", 'like "100 USD"'),
        ("2k USD", 'like "100 USD"'),
        ("100 UDS", "'UDS' is not an ISO 4217 currency code"),
        ("1 XAU", "'XAU' is not an ISO 4217 currency code"),
        ("1,50 EUR", "a point for decimals"),
        ("0,500 EUR", "a point for decimals"),
        ("1.000,00 EUR", "a point for decimals"),
        ("1" * 16 + " USD", "up to 15 digits"),
        ("1.000 EUR", "if the point separates thousands, leave it out"),
        ("5.000 JPY", "if the point separates thousands, leave it out"),
        ("5.5 JPY", "more decimals than JPY"),
        ("1,000 KWD", "is ambiguous"),
        pytest.param("1" + " " * 1_000_000 + "!", 'like "100 USD"', id="a million spaces"),
    ],
)
def test_unclear_money_is_refused_with_the_reason(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Money.parse(text)


@pytest.mark.parametrize(
    ("money", "text", "major"),
    [
        (Money(123_450, "USD"), "1,234.50 USD", "1234.5"),
        (Money(5000, "JPY"), "5,000 JPY", "5000"),
        (Money(5, "KWD"), "0.005 KWD", "0.005"),
    ],
)
def test_money_is_written_with_its_currencys_decimals(money, text, major):
    assert (str(money), money.major) == (text, Decimal(major))


@given(st.integers(0, 10**15 - 1), st.sampled_from(["USD", "JPY", "KWD", "CLF"]))
def test_what_is_written_reads_back_the_same(minor, currency):
    assert Money.parse(str(Money(minor, currency))) == Money(minor, currency)


def test_only_one_currency_adds_up():
    assert total([Money(10, "USD"), Money(20, "USD")], "USD") == Money(30, "USD")
    with pytest.raises(ValueError, match="cannot add EUR to USD"):
        total([Money(10, "EUR")], "USD")


def test_a_sum_is_worth_the_same_however_it_is_divided_up():
    rates = Rates({"EUR": Decimal("1.2")})

    assert rates.value([Money(2000, "USD")] * 3, "EUR") == 50
