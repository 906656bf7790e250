"""Turns the JSON body of `POST /v2/refunds` into one typed request."""

from gateway.domain.inputs import invalid
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.processors.square.tagging import MAX_REASON_BYTES
from gateway.web.proxy.json_body import Fields, check_known, minor_units, require, text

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


def parse_refund(
    body: Fields, *, agent_id: str, processor_id: str, api_version: str | None
) -> RefundRequest:
    """Raises `InvalidRequest`."""
    fields = {name: value for name, value in body.items() if (name, value) != ("unlinked", False)}
    for name, why in _REFUSED.items():
        if name in fields:
            raise invalid(name, why)
    check_known(fields, _ACCEPTED)
    require(fields, _REQUIRED)

    amount, currency = minor_units(fields, "amount_money", "amount")
    leg = Leg(
        processor_id=processor_id,
        payment_refs=(
            PaymentRef(id=text(fields, "payment_id", _MAX_ID_BYTES), param="payment_id"),
        ),
        amount=amount,
        in_iso_units=True,
        currency=currency,
        expected_version=text(fields, "payment_version_token", _MAX_ID_BYTES) or None,
    )
    return RefundRequest(
        agent_id=agent_id,
        interface="square",
        legs=(leg,),
        reason=text(fields, "reason", MAX_REASON_BYTES) or None,
        processor_params=tuple(
            (n, given) for n in _FOR_THE_ADAPTER if (given := text(fields, n, _MAX_ID_BYTES))
        ),
        api_version=api_version,
        idempotency_key=text(fields, "idempotency_key", _MAX_KEY_BYTES),
    )
