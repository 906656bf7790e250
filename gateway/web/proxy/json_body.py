"""Reads a JSON body strictly, and checks its fields. Each function raises `InvalidRequest`.

A `prefix`, such as `amount.`, is the place in the body of the object that is being checked.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from starlette.requests import Request

from gateway.domain.errors import InvalidRequest
from gateway.domain.inputs import invalid
from gateway.domain.money import currency_code
from gateway.support.tomlfile import suggest
from gateway.web.forms import read_body

Fields = Mapping[str, Any]

MAX_AMOUNT = 10**12 - 1
_CODE = "expected_json_body"


async def read_object(request: Request, *, may_be_empty: bool = False) -> dict[str, Any]:
    """A field that is null counts as absent."""
    if request.scope["query_string"]:
        raise InvalidRequest("A POST takes its fields in a JSON body, and no query string.")
    body = await read_body(request)
    if may_be_empty and not body:
        return {}
    try:
        document = json.loads(body.decode("utf-8-sig"), object_pairs_hook=_fields)
        # Half a surrogate pair and NaN are not JSON, though Python reads them.
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        raise InvalidRequest("The body is not valid JSON in UTF-8.", code=_CODE) from None
    if not isinstance(document, dict):
        raise InvalidRequest("The body must be a JSON object.", code=_CODE)
    return document


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: set[str] = set()
    for name, _ in pairs:
        if name in seen:
            raise invalid(name, "it was given more than once")
        seen.add(name)
    return {name: value for name, value in pairs if value is not None}


def check_known(fields: Fields, known: Collection[str], prefix: str = "") -> None:
    for name in fields:
        if name not in known:
            hint = suggest(name[:80], known)
            raise invalid(prefix + name, f"unknown field ({hint})", code="parameter_unknown")


def missing(name: str) -> InvalidRequest:
    return InvalidRequest(f"Missing required field: {name}.", param=name, code="parameter_missing")


def require(fields: Fields, names: Collection[str], prefix: str = "") -> None:
    for name in names:
        if fields.get(name) in (None, ""):
            raise missing(prefix + name)


def text(fields: Fields, name: str, most_bytes: int, prefix: str = "") -> str:
    """Empty if it is absent."""
    value = fields.get(name, "")
    if not isinstance(value, str) or "\0" in value:
        raise invalid(prefix + name, "it must be text, with no NUL character")
    if len(value.encode()) > most_bytes:
        raise invalid(prefix + name, f"it is longer than {most_bytes} bytes", code="value_too_long")
    return value


def minor_units(fields: Fields, name: str, amount_in: str) -> tuple[int, str]:
    """The amount and the currency of an object that has `currency`, and a number in `amount_in`."""
    money = fields.get(name)
    if not isinstance(money, dict):
        raise invalid(name, f'it must be like {{"{amount_in}": 1050, "currency": "USD"}}')
    check_known(money, (amount_in, "currency"), f"{name}.")
    for part in (amount_in, "currency"):
        if part not in money:
            raise missing(f"{name}.{part}")
    amount = money[amount_in]
    if type(amount) is not int or not 0 < amount <= MAX_AMOUNT:
        raise invalid(
            f"{name}.{amount_in}",
            "it must be a positive whole number, of at most 12 digits, in the currency's smallest "
            "unit: 1050 is 10.50 USD",
        )
    try:
        return amount, currency_code(str(money["currency"])[:20])
    except ValueError as error:
        raise invalid(f"{name}.currency", str(error)) from None
