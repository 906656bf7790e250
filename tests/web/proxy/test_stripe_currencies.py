"""Stripe's units and ISO's."""

import pytest

from tests.helpers.checks import details, message


@pytest.mark.parametrize(
    ("currency", "stripe_amount", "shown", "counted"),
    [
        ("jpy", 5000, "5,000 JPY", 5000),
        ("usd", 5000, "50.00 USD", 5000),
        ("huf", 5050, "50.50 HUF", 5050),
        ("kwd", 5120, "5.120 KWD", 5120),
        ("isk", 500000, "5,000 ISK", 5000),
        ("ugx", 500000, "5,000 UGX", 5000),
        ("mga", 5000, "5,000.00 MGA", 500000),
        ("bgn", 5000, "50.00 BGN", 5000),
    ],
)
def test_an_amount_is_shown_counted_and_sent_in_its_own_currency(
    deployment, currency, stripe_amount, shown, counted
):
    gateway = deployment.start(
        agent={"caps": {"daily": shown}}, rules=[{"id": "all", "when": "true", "action": "step_up"}]
    )
    answer = gateway.refund(gateway.stripe.add_charge(stripe_amount * 2, currency), stripe_amount)
    held = details(answer)["id"]

    assert shown in message(answer)
    assert f"Approve {shown}" in gateway.http.get(gateway.link(held)).text
    gateway.approve(held)
    assert (gateway.paid(), gateway.reserved()) == ([stripe_amount], counted)


@pytest.mark.parametrize(
    ("currency", "amount", "step"), [("isk", 150, 100), ("ugx", 1, 100), ("bhd", 1005, 10)]
)
def test_an_amount_off_the_currencys_step_is_refused(gateway, currency, amount, step):
    answer = gateway.refund(gateway.stripe.add_charge(500000, currency), amount)

    assert (answer.status_code, answer.json()["error"]["param"]) == (400, "amount")
    assert f"multiple of {step}" in message(answer)
