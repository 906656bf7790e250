import pytest

from gateway.domain.money import Money
from gateway.domain.wording import amount_in_words


@pytest.mark.parametrize(
    ("amount", "words"),
    [
        ("0.01 USD", "zero US dollars and one cent"),
        ("1 USD", "one US dollar"),
        ("119.40 EUR", "one hundred nineteen euros and forty cents"),
        ("2.02 GBP", "two pounds sterling and two pence"),
        ("5000 JPY", "five thousand Japanese yen"),
        ("1,000,021 KRW", "one million twenty-one Korean won"),
        ("20.05 CHF", "twenty point zero five CHF"),
        ("1.250 KWD", "one point two five zero KWD"),
        ("9,000,000,900 USD", "nine billion nine hundred US dollars"),
    ],
)
def test_an_amount_in_words(amount, words):
    assert amount_in_words(Money.parse(amount)) == words
