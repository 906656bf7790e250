"""Turns the JSON body of `POST /payments/{pspReference}/refunds` into one typed request."""

from gateway.domain.inputs import invalid, optional_text
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.processors.adyen.amounts import from_adyen
from gateway.processors.adyen.reasons import REASONS
from gateway.web.proxy.json_body import Fields, check_known, minor_units, require, text

_REQUIRED = ("amount", "merchantAccount")
# The SDK adds `applicationInfo`, which only names it, and is not passed on.
_ACCEPTED = (*_REQUIRED, "applicationInfo", "merchantRefundReason", "reference")
_REFUSED = {
    **dict.fromkeys(("splits", "store"), "the gateway does not choose whose balance pays"),
    "capturePspReference": "the gateway refunds a payment, and not one of its captures",
    **dict.fromkeys(
        ("enhancedSchemeData", "lineItems"),
        "the gateway passes on no lines, as it cannot judge them",
    ),
}
_MOST_CHARACTERS, _MOST_BYTES = 80, 320


def merchant_account(body: Fields) -> str:
    require(body, ["merchantAccount"])
    return text(body, "merchantAccount", _MOST_BYTES)


def parse_refund(
    body: Fields, payment_id: str, *, agent_id: str, processor_id: str, idempotency_key: str | None
) -> RefundRequest:
    """Raises `InvalidRequest`."""
    for name, why in _REFUSED.items():
        if name in body:
            raise invalid(name, f"{why}; leave it out, or ask a person")
    check_known(body, _ACCEPTED)
    require(body, _REQUIRED)
    reason = text(body, "merchantRefundReason", _MOST_BYTES)
    if reason and reason not in REASONS:
        raise invalid("merchantRefundReason", f"it must be one of {', '.join(REASONS)}")
    reference = optional_text("reference", text(body, "reference", _MOST_BYTES), _MOST_CHARACTERS)

    try:  # In the API's units, so that a repeat is known whichever way it comes.
        amount = from_adyen(*minor_units(body, "amount", "value"))
    except ValueError as error:
        raise invalid("amount.value", str(error)) from None
    leg = Leg(
        processor_id=processor_id,
        payment_refs=(PaymentRef(id=payment_id, param="paymentPspReference"),),
        amount=amount.minor,
        in_iso_units=True,
        currency=amount.currency,
    )
    return RefundRequest(
        agent_id=agent_id,
        interface="adyen",
        legs=(leg,),
        reason=REASONS.get(reason),
        processor_params=(("reference", reference),) if reference else (),
        idempotency_key=idempotency_key,
    )
