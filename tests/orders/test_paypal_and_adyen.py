"""Claims through the API, with `source = "processor"`. PayPal has orders, and Adyen has none."""

import pytest

from gateway.config import load_config
from gateway.config.rule_advice import advice
from gateway.pipeline import link_unpriced
from gateway.sandbox import ErrorBeforeCommit
from gateway.sandbox.paypal.records import Unit
from tests.helpers.api import data, error
from tests.helpers.claims import (
    ALREADY_REFUNDED,
    NOT_ON_ORDER,
    UNVERIFIED,
    claim,
    denied_by,
    standing,
)
from tests.helpers.deployment import AGENT

FROM_PROCESSOR = {"source": "processor"}
NEEDS_STATUS = {"id": "sent", "when": "order.status != 'delivered'", "action": "step_up"}


def item(sku, unit_amount, quantity=1, **more):
    return {"sku": sku, "unit_amount": unit_amount, "quantity": quantity, **more}


@pytest.fixture
def gateway(deployment, paypal, api):
    rates = {"usd_per_unit": {"HUF": "0.003"}}
    return deployment.start(rules=[], orders=FROM_PROCESSOR, rates=rates)


def order_of(gateway, api, capture):
    return standing(gateway, api.refund(capture, 100)).order


def test_each_line_is_priced_from_the_order_and_paid_once(gateway, paypal, api):
    bought = [item("A", 3000, 2, tax=300, category="PHYSICAL_GOODS"), item("B", 2000, tax=200)]
    capture = paypal.add_capture(8420, items=bought, shipping=500, discount=880)

    first = standing(gateway, claim(api, capture, A=1))
    data(claim(api, capture, B=1, shipping=1), 201)
    denied_by(claim(api, capture, B=1), ALREADY_REFUNDED)
    denied_by(claim(api, capture, C=1), NOT_ON_ORDER)
    data(api.refund(capture, reason="order_cancelled"), 201)

    assert paypal.paid() == [2970, 1980 + 500, 2970]
    assert [line.category for line in first.order.lines] == ["physical_goods", None, None]
    assert (first.order.status, first.order.delivered_at) == (None, None)


def test_the_lines_come_to_paypals_total(gateway, paypal, api):
    two = [item("A", 1000), item("B", 2000)]
    charges = {"shipping": 500, "shipping_discount": 200, "handling": 150, "insurance": 50}
    nameless = [{"name": name, "unit_amount": 400} for name in ("Blue\n mug", "Lid", "Lid")]
    for currency, items, extras, lines in (
        ("USD", two, {"tax_total": 301}, {"A": 1100, "B": 2201}),
        ("USD", two, {"tax_total": 200, "discount": 301}, {"A": 966, "B": 1933}),
        ("USD", two[:1], charges, {"A": 1000, "shipping": 300, "handling": 150, "insurance": 50}),
        ("USD", two, {"shipping": 500, "shipping_discount": 800}, {"A": 900, "B": 1800}),
        ("USD", two, {"shipping": 500, "discount": 3100}, {"A": 0, "B": 0, "shipping": 400}),
        ("USD", [item("A", 0)], {"shipping": 500, "tax_total": 40}, {"A": 0, "shipping": 540}),
        ("USD", nameless, {}, {"Blue mug": 400, "Lid": 800}),
        ("JPY", two, {"discount": 1}, {"A": 999, "B": 2000}),
        ("HUF", two, {"discount": 100}, {"A": 900, "B": 2000}),
    ):
        capture = paypal.add_capture(sum(lines.values()), currency, items=items, **extras)
        by_sku = order_of(gateway, api, capture).by_sku()
        assert {sku: sum(one.amount for one in same) for sku, same in by_sku.items()} == lines


def test_a_repeated_sku_has_one_balance(gateway, paypal, api):
    capture = paypal.add_capture(3500, items=[item("A", 1000), item("B", 500), item("A", 1000, 2)])

    data(claim(api, capture, A=2), 201)
    denied_by(claim(api, capture, A=2, B=1), ALREADY_REFUNDED)
    data(claim(api, capture, A=1), 201)

    assert paypal.paid() == [2000, 1000]


def test_a_part_of_a_line_that_is_no_whole_forint_is_not_rounded(gateway, paypal, api):
    capture = paypal.add_capture(100_000, "HUF", items=[item("A", 40_000, 3)], discount=20_000)

    assert "only whole HUF" in claim(api, capture, A=1).text
    data(claim(api, capture, 33_300, A=1), 201)
    data(api.refund(capture, reason="order_cancelled"), 201)

    assert paypal.paid() == [33_300, 66_700]


def test_the_captures_of_a_purchase_unit_share_its_lines_and_no_others(gateway, paypal, api):
    first = paypal.add_capture(2000, items=[item("A", 1000), item("B", 3000)])
    second = paypal.add_capture(2000, order=first)
    other_unit = paypal.add_capture(1500, order=first, items=[item("A", 700), item("C", 800)])

    data(claim(api, first, A=1), 201)
    denied_by(claim(api, second, A=1), ALREADY_REFUNDED)
    denied_by(claim(api, second, C=1), NOT_ON_ORDER)
    data(claim(api, other_unit, A=1), 201)

    assert [paypal.paid(one) for one in (first, second, other_unit)] == [[1000], [], [700]]
    order_id = first["supplementary_data"]["related_ids"]["order_id"]
    assert [order_of(gateway, api, one).id for one in (first, second, other_unit)] == [
        f"paypal/{order_id}/{unit}" for unit in ("default", "default", "unit-2")
    ]


def test_a_capture_with_no_items_has_no_order(gateway, paypal, api):
    for capture in (paypal.add_capture(900, shipping=100), paypal.add_capture(9, has_order=False)):
        denied_by(claim(api, capture, 5, shipping=1), NOT_ON_ORDER)
    assert paypal.paid() == []


def test_an_order_that_is_wrong_or_gone_is_unknown(gateway, paypal, api, monkeypatch):
    def problem(capture):
        held = api.hold(capture, 500, items=[{"sku": "A", "quantity": 1}])
        assert [rule["id"] for rule in held["rules"]] == [UNVERIFIED]
        return held["rules"][0]["message"]

    assert "less than the 12.00 USD" in problem(paypal.add_capture(1200, items=[item("A", 1000)]))

    render, odd = Unit.render, {"amount": {"value": "10.01", "currency_code": "USD"}}
    monkeypatch.setattr(Unit, "render", lambda unit: render(unit) | odd)
    assert "do not add up" in problem(paypal.add_capture(1000, items=[item("A", 1000)]))

    paypal.inject(ErrorBeforeCommit(404), method="GET", path="/v2/checkout/orders/*", times=None)
    assert "no longer kept" in problem(paypal.add_capture(1000, items=[item("A", 1000)]))
    assert paypal.paid() == []


def test_the_probe_finds_an_app_that_cannot_read_orders(gateway, paypal):
    def problems():
        probes = gateway.run(gateway.runtime.context.processors["paypal"].probe())
        return [probe.problem for probe in probes if probe.problem]

    assert problems() == []
    paypal.revoke_scope("orders")
    assert "Accept payments" in problems()[0]


def test_at_adyen_every_order_is_unknown(deployment, adyen, api):
    deployment.start(rules=[], orders=FROM_PROCESSOR)
    payment = adyen.pay(5000)

    unpriced = error(claim(api, payment, A=1), 400, "validation_error")
    held = data(claim(api, payment, 1000, A=1), 202)
    data(api.refund(payment, 700), 201)
    deployment.start(rules=[NEEDS_STATUS | {"when": "order.exists"}])
    assumed = api.hold(payment, 800)

    assert "Adyen never says what a payment bought" in unpriced["message"]
    assert [one["rules"][0]["id"] for one in (held, assumed)] == [UNVERIFIED, "sent"]
    assert adyen.paid() == [700]


def test_a_claim_at_adyen_does_not_hold_up_others_for_good(deployment, paypal, adyen, api):
    deployment.start(rules=[], orders=FROM_PROCESSOR)
    held = data(claim(api, adyen.pay(5000, email="ann@example.com"), 1000, A=1), 202)
    deployment.approve(held["id"])
    deployment.run(link_unpriced(deployment.runtime.context, "adyen"))
    items = [{"sku": "A", "unit_amount": 1000, "quantity": 4}]

    data(claim(api, paypal.add_capture(2000, email="ann@example.com", items=items), A=1), 201)


def test_check_says_what_each_lacks(deployment, paypal, adyen):
    def warnings(**changes):
        found = advice(load_config(deployment.configure(**changes).config_path))
        return [line for line in found if AGENT in line and not line.startswith("Stripe")]

    assert warnings() == []
    (always,) = warnings(orders=FROM_PROCESSOR)
    of_paypal, of_adyen = warnings(rules=[NEEDS_STATUS])

    assert always.startswith(f"Adyen has no orders, so for {AGENT} no claim can be checked there.")
    assert of_paypal.startswith("PayPal gives an order no status or date of delivery")
    assert "whenever they need one: sent. Set orders.url" in of_adyen
