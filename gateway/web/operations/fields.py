"""The kinds of value that arguments have."""

import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from gateway.domain import inputs
from gateway.domain.errors import InvalidRequest
from gateway.domain.money import currency_code
from gateway.domain.requests import REASON_SYNONYMS, REASONS, TAG
from gateway.ledger.queries.listing import Page
from gateway.web.operations.arguments import Arguments
from gateway.web.operations.json_text import check_text, parse_json

T = TypeVar("T")

MAX_AMOUNT = 10**12 - 1
MAX_ITEMS = 100
MAX_OFFSET = 100_000
UNIT = "in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY"
MOMENT = "an ISO 8601 time with its zone, such as 2027-03-01T00:00:00Z"
# Second paragraphs of descriptions, which MCP leaves out.
PRICED = "\n\nWith `[orders]`, one payment's claim needs none: the order gives its price."
CLAIMED = "\n\nWith `[orders]`, these are the claim, and must be lines of the payment's order."

_REASONS = sorted({*REASONS, *REASON_SYNONYMS})


def _as_integer(value: object) -> int | None:
    """`1000`, `1000.0` and `"1000"` are one number. `"10.00"` is more likely ten dollars."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and re.fullmatch(r"0|[1-9][0-9]{0,17}", value):
        return int(value)
    return value if type(value) is int else None


def _whole_number(value: object) -> int:
    if (number := _as_integer(value)) is None:
        raise ValueError("it must be a whole number")
    return number


def _amount(value: object) -> int:
    if (number := _as_integer(value)) is None or not 0 < number <= MAX_AMOUNT:
        raise ValueError(f"it must be a positive whole number, of at most 12 digits, {UNIT}")
    return number


def _flag(value: object) -> bool:
    if not isinstance(value, bool | str) or str(value).lower() not in ("true", "false"):
        raise ValueError("it must be true or false")
    return str(value).lower() == "true"


def _text(value: object) -> object:
    """An order number or a SKU often arrives without its quotes."""
    return str(value) if type(value) is int else value


def _keyword(value: object) -> object:
    return re.sub("[ -]", "_", value.lower()) if isinstance(value, str) else value


def _reason(reason: str) -> str:
    if reason not in _REASONS:
        raise ValueError(f"it must be one of {', '.join(_REASONS)}; details go in metadata")
    return reason


def _unquoted(value: object) -> object:
    """Some MCP clients send a list or an object as a string of JSON."""
    if not isinstance(value, str):
        return value
    try:
        check_text(parsed := parse_json(value), "it")
    except InvalidRequest as error:
        raise ValueError(f"it must not be plain text ({error})") from None
    return parsed


def _metadata(value: object) -> dict[str, str]:
    if not isinstance(given := _unquoted(value), dict):
        raise ValueError('it must be an object, like {"ticket": "123"}')
    if len(given) > inputs.MAX_KEYS:
        raise ValueError(f"it can have at most {inputs.MAX_KEYS} keys")
    pairs = {key: _as_text(item) for key, item in given.items() if item not in (None, "")}
    for key, text in pairs.items():
        if key.strip().lower() == TAG:
            raise ValueError(f"the gateway sets the key {TAG} itself")
        if not 0 < len(key) <= inputs.MAX_KEY_LENGTH or "[" in key or "]" in key:
            raise ValueError(
                f"keys have 1 to {inputs.MAX_KEY_LENGTH} characters, and no square brackets"
            )
        if len(text) > inputs.MAX_VALUE_LENGTH:
            raise ValueError(f"{key} is longer than {inputs.MAX_VALUE_LENGTH} characters")
    return pairs


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def _currency(text: str) -> str:
    return currency_code(text[:16])


def _id(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", text):
        raise ValueError("an id has only letters, digits, hyphens and underscores")
    return text


def _moment(value: object) -> datetime:
    with suppress(ValueError):
        if isinstance(value, str) and (moment := datetime.fromisoformat(value)).tzinfo:
            return moment
    raise ValueError(f"it must be {MOMENT}")


# For a number with bounds, which must come first to show in its schema.
WHOLE = BeforeValidator(_whole_number)

Keyword = Annotated[T, BeforeValidator(_keyword)]
ListOf = Annotated[list[T], Field(max_length=MAX_ITEMS), BeforeValidator(_unquoted)]
Flag = Annotated[bool, BeforeValidator(_flag)]
Name = Annotated[str, Field(min_length=1, max_length=255), BeforeValidator(_text)]
Note = Annotated[str, Field(min_length=1, max_length=500)]
Id = Annotated[
    str,
    Field(max_length=255),
    AfterValidator(_id),
    WithJsonSchema({"type": "string", "pattern": "^[A-Za-z0-9_-]{1,255}$"}),
]
Amount = Annotated[
    int,
    Field(ge=1, le=MAX_AMOUNT, description=f"A whole number, {UNIT}."),
    BeforeValidator(_amount),
]
AmountOrZero = Annotated[
    int,
    Field(ge=0, le=MAX_AMOUNT),
    BeforeValidator(lambda value: 0 if _as_integer(value) == 0 else _amount(value)),
]
Moment = Annotated[datetime, BeforeValidator(_moment)]
Quantity = Annotated[int, Field(ge=1, le=1_000_000), WHOLE]
Currency = Annotated[
    str,
    AfterValidator(_currency),
    WithJsonSchema({"type": "string", "pattern": "^[A-Za-z]{3}$", "examples": ["usd"]}),
]
Reason = Annotated[
    Keyword[str], AfterValidator(_reason), WithJsonSchema({"type": "string", "enum": _REASONS})
]
Metadata = Annotated[
    dict[str, str],
    Field(
        default_factory=dict,
        max_length=inputs.MAX_KEYS,
        description="Your own notes, such as a ticket's id. They come back in callbacks.",
    ),
    BeforeValidator(_metadata),
]
IdempotencyKey = Annotated[
    Name | None,
    Field(description="Your own unique text for this call. Send the same again when retrying."),
]
TransactionId = Annotated[
    Id,
    Field(
        description="The payment's id: ch_..., pi_..., in_..., a capture's id or a PSP reference."
    ),
]
ProcessorName = Annotated[
    Id | None, Field(description="A processor's name or kind. By default, the id's shape decides.")
]
Account = Annotated[Id | None, Field(description="The connected account that holds the payment.")]
Limit = Annotated[int, Field(ge=1, le=100), WHOLE]


class Paged(Arguments):
    limit: Limit = 25
    offset: Annotated[int, Field(ge=0, le=MAX_OFFSET), WHOLE] = 0

    def page(self, after: str | None = None) -> Page:
        return Page(self.limit, self.offset, after)
