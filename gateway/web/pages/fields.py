"""Reads what people type into a form."""

import re
from collections.abc import Mapping

from gateway.domain.errors import InvalidRequest
from gateway.domain.money import Money
from gateway.pipeline import MAX_NOTE_LENGTH

Form = Mapping[str, str]

_SIGNS = {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "INR": "₹", "KRW": "₩"}
# Many phones offer only a comma. With one or two digits after it, it cannot separate thousands.
_DECIMAL_COMMA = re.compile(r"([^.,]*[0-9]),([0-9]{1,2}(?![0-9])[^.,]*)")
_LONGEST_AMOUNT = 40


def read_note(form: Form, name: str = "note", *, required: bool = False) -> str | None:
    note = form.get(name, "").replace("\r\n", "\n").strip()
    if len(note) > MAX_NOTE_LENGTH:
        raise InvalidRequest(f"The {name} is longer than {MAX_NOTE_LENGTH} characters.")
    if required and not note:
        raise InvalidRequest(f"Write a {name}: it is kept on record.")
    return note or None


def ticked(form: Form, group: str) -> list[str]:
    """The keys of the checkboxes named `group[key]`."""
    start = f"{group}["
    return [name[len(start) : -1] for name in form if name.startswith(start)]


def read_amount(form: Form, name: str, currency: str) -> Money | None:
    """`40`, `$40.50`, `40,50` and `1,000 usd` are all read."""
    # Spaces alone are refused below: the button then offers to approve "the amount typed".
    if not form.get(name):
        return None
    typed = form[name].strip()
    if len(typed) > _LONGEST_AMOUNT:
        raise InvalidRequest("That is too long to be an amount.")
    text = typed.strip(_SIGNS.get(currency, "$")).strip()
    if parts := _DECIMAL_COMMA.fullmatch(text):
        text = ".".join(parts.groups())
    if not re.fullmatch(r"(?:[A-Za-z]{3})?\s*[0-9][0-9.,\s]*(?:[A-Za-z]{3})?", text):
        raise InvalidRequest(f"Write the amount in {currency} as a number, not {typed!r}.")
    try:
        amount = Money.parse(text if re.search("[A-Za-z]", text) else f"{text} {currency}")
    except ValueError as error:
        raise InvalidRequest(f"The amount is unclear: {error}.") from None
    if amount.currency != currency:
        raise InvalidRequest(f"The amount must be in {currency}, not {amount.currency}.")
    return amount
