"""Turns the JSON body of a capture's refund into one typed request."""

from gateway.domain.inputs import invalid, optional_text
from gateway.domain.money import Money, currency_code
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.processors.paypal.amounts import Amount
from gateway.web.proxy.json_body import MAX_AMOUNT, Fields, check_known, require, text

# With the most characters that PayPal takes.
_FOR_THE_ADAPTER = {"custom_id": 127, "invoice_id": 127, "note_to_payer": 255}
_AMOUNT = ("currency_code", "value")
_MOST_BYTES = 1024


def parse_refund(
    body: Fields, capture_id: str, *, agent_id: str, processor_id: str, request_id: str | None
) -> RefundRequest:
    """With no amount, it is for the rest. Raises `InvalidRequest`."""
    if "payment_instruction" in body:
        raise invalid(
            "payment_instruction", "the gateway does not refund platform fees; ask a person"
        )
    check_known(body, ("amount", *_FOR_THE_ADAPTER))
    given = {
        name: optional_text(name, text(body, name, _MOST_BYTES), most)
        for name, most in _FOR_THE_ADAPTER.items()
    }
    for name, words in given.items():
        if words and len(words.splitlines()) > 1:
            raise invalid(name, "PayPal takes only one line")
    amount = _amount(body["amount"]) if "amount" in body else None
    leg = Leg(
        processor_id=processor_id,
        payment_refs=(PaymentRef(id=capture_id, param="capture_id"),),
        amount=amount.minor if amount else None,
        in_iso_units=True,
        currency=amount.currency if amount else None,
    )
    return RefundRequest(
        agent_id=agent_id,
        interface="paypal",
        legs=(leg,),
        processor_params=tuple((name, words) for name, words in given.items() if words),
        idempotency_key=request_id,
    )


def _amount(amount: object) -> Money:
    if not isinstance(amount, dict):
        raise invalid("amount", 'it must be like {"value": "10.50", "currency_code": "USD"}')
    check_known(amount, _AMOUNT, "amount.")
    require(amount, _AMOUNT, "amount.")
    stated = Amount(**{name: text(amount, name, 32, "amount.") for name in _AMOUNT})
    try:
        currency_code(stated.currency_code)
    except ValueError as error:
        raise invalid("amount.currency_code", str(error)) from None
    try:
        money = stated.to_domain()
    except ValueError as error:
        raise invalid("amount.value", str(error)) from None
    if not 0 < money.minor <= MAX_AMOUNT:
        raise invalid("amount.value", "it must be more than zero, and have at most 12 digits")
    return money
