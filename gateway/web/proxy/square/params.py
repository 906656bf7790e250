"""Turns the JSON body of `POST /v2/refunds` into one typed request."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from starlette.requests import Request

from gateway.domain.errors import InvalidRequest
from gateway.domain.inputs import invalid
from gateway.domain.money import currency_code
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.processors.square.tagging import MAX_REASON_BYTES
from gateway.support.tomlfile import suggest
from gateway.web.forms import read_body

_FOR_THE_ADAPTER = ("team_member_id",)
_REQUIRED = ("idempotency_key", "payment_id", "amount_money")
_ACCEPTED = (*_REQUIRED, "reason", "payment_version_token", *_FOR_THE_ADAPTER)
_UNLINKED = "the gateway makes no unlinked refunds; name a payment with payment_id"
_APP_FEE = "the gateway does not refund application fees; ask a person"
_REFUSED = {
    "unlinked": _UNLINKED,
    "destination_id": "a refund goes back to where the payment came from, and nowhere else",
    **dict.fromkeys(("location_id", "customer_id", "cash_details", "external_details"), _UNLINKED),
    **dict.fromkeys(("app_fee_money", "app_fee_allocations"), _APP_FEE),
}
_MAX_KEY_BYTES = 45
_MAX_ID_BYTES = 192
_MAX_AMOUNT = 10**12 - 1

_CODE = "expected_json_body"


def parse_refund(
    body: Mapping[str, Any], *, agent_id: str, processor_id: str, api_version: str | None
) -> RefundRequest:
    """Raises `InvalidRequest`."""
    fields = {name: value for name, value in body.items() if (name, value) != ("unlinked", False)}
    for name, why in _REFUSED.items():
        if name in fields:
            raise invalid(name, why)
    _check_known(fields, _ACCEPTED)
    for name in _REQUIRED:
        if fields.get(name) in (None, ""):
            raise _missing(name)

    amount, currency = _money(fields["amount_money"])
    leg = Leg(
        processor_id=processor_id,
        payment_refs=(PaymentRef(id=_text(fields, "payment_id"), param="payment_id"),),
        amount=amount,
        in_iso_units=True,
        currency=currency,
        expected_version=_text(fields, "payment_version_token") or None,
    )
    return RefundRequest(
        agent_id=agent_id,
        interface="square",
        legs=(leg,),
        reason=_text(fields, "reason", MAX_REASON_BYTES) or None,
        processor_params=tuple((n, given) for n in _FOR_THE_ADAPTER if (given := _text(fields, n))),
        api_version=api_version,
        idempotency_key=_text(fields, "idempotency_key", _MAX_KEY_BYTES),
    )


def _money(money: object) -> tuple[int, str]:
    if not isinstance(money, dict):
        raise invalid("amount_money", 'it must be like {"amount": 1050, "currency": "USD"}')
    _check_known(money, ("amount", "currency"), "amount_money.")
    for name in ("amount", "currency"):
        if name not in money:
            raise _missing(f"amount_money.{name}")
    amount = money["amount"]
    if type(amount) is not int or not 0 < amount <= _MAX_AMOUNT:
        raise invalid(
            "amount_money.amount",
            "it must be a positive whole number, of at most 12 digits, in the currency's smallest "
            "unit: 1050 is 10.50 USD",
        )
    try:
        return amount, currency_code(str(money["currency"])[:20])
    except ValueError as error:
        raise invalid("amount_money.currency", str(error)) from None


def _text(fields: Mapping[str, Any], name: str, most_bytes: int = _MAX_ID_BYTES) -> str:
    value = fields.get(name, "")
    if not isinstance(value, str) or "\0" in value:
        raise invalid(name, "it must be text, with no NUL character")
    if len(value.encode()) > most_bytes:
        raise invalid(name, f"it is longer than {most_bytes} bytes", code="value_too_long")
    return value


def _check_known(fields: Mapping[str, Any], known: Collection[str], prefix: str = "") -> None:
    for name in fields:
        if name not in known:
            hint = suggest(name[:80], known)
            raise invalid(prefix + name, f"unknown field ({hint})", code="parameter_unknown")


def _missing(name: str) -> InvalidRequest:
    return InvalidRequest(f"Missing required field: {name}.", param=name, code="parameter_missing")


async def read_object(request: Request) -> dict[str, Any]:
    """A field that is null counts as absent, as it does at Square."""
    if request.scope["query_string"]:
        raise InvalidRequest("A POST takes its fields in a JSON body, and no query string.")
    body = await read_body(request)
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
