"""The facts about who paid, where and when, as a running gateway finds them."""

import pytest

from gateway.config import load_config
from gateway.config.advice import advice
from gateway.processors.square import objects as square
from gateway.sandbox import ErrorBeforeCommit
from tests.helpers.checks import code
from tests.helpers.deployment import AGENT, OTHER_AGENT


def rule(when, **more):
    return {"id": "the-rule", "when": when, "action": "step_up", **more}


HOLD_ALL = rule("refund.amount_usd > 0")


def facts_of(gateway, charge, *names):
    facts = gateway.record(gateway.hold(charge)).evaluation.decision.facts
    return [facts[name] for name in names]


def test_the_customers_own_record_comes_before_what_was_typed_at_checkout(deployment):
    gateway = deployment.start(rules=[HOLD_ALL])
    stripe, names = gateway.stripe, ("customer.email", "customer.metadata", "payment.country")
    jo = stripe.add_customer(email=" Jo@Example.com", metadata={"tier": "vip"})
    own = stripe.add_charge(500, customer=jo, email="x@example.com", billing_country="de")
    guest = stripe.add_charge(500, email="Guest@example.com", country="FR")

    assert facts_of(gateway, own, *names) == ["jo@example.com", {"tier": "vip"}, "DE"]
    assert facts_of(gateway, guest, *names) == ["guest@example.com", {}, "FR"]


def test_square_gives_the_same_facts_as_far_as_it_has_them():
    def read(customer=None, **fields):
        usual = {"id": "p", "created_at": "2026-06-01T00:00:00Z", "status": "COMPLETED"}
        paid = square.Payment(total_money={"amount": 1, "currency": "USD"}, **usual, **fields)
        payment = paid.to_domain("square", customer and square.Customer(id="c", **customer))
        return payment.payer.customer_email, payment.payer.metadata, payment.country

    record = {"email_address": "Jo@Example.com", "reference_id": "7"}
    on_card = {"card_details": {"card": {"billing_address": {"country": "CA"}}}}
    assert read(record, customer_id="c") == ("jo@example.com", {"reference_id": "7"}, None)
    assert read(customer_id="gone", billing_address={"country": "US"}) == (None, None, "US")
    assert read(billing_address={"country": "ZZ"}, **on_card) == (None, {}, "CA")


@pytest.mark.parametrize("field", ["email", "metadata[tier]"])
def test_an_agent_that_may_edit_a_customer_cannot_edit_what_rules_read(deployment, field):
    gateway = deployment.start(agent={"allow_routes": ["POST /v1/customers/{id}"]})
    customer = gateway.stripe.add_customer()

    answer = gateway.call("POST", f"/v1/customers/{customer['id']}", data={field: "a@example.com"})

    assert (answer.is_client_error, gateway.writes()) == (True, [])


def test_the_clock_is_the_merchants_and_stops_while_a_request_is_held(deployment):
    night = rule("clock.hour >= 22 && clock.weekday == 'Sunday'")
    monday = rule("clock.weekday == 'monday'", id="monday", action="deny")
    gateway = deployment.start(server={"timezone": "America/Denver"}, rules=[night, monday])
    gateway.clock.set("2026-06-21T21:59:59-06:00")
    gateway.refund(gateway.stripe.add_charge(100))
    gateway.clock.advance(seconds=1)
    held = gateway.hold(gateway.stripe.add_charge(200))
    gateway.clock.advance(hours=11)

    gateway.approve(held)

    assert code(gateway.refund(gateway.stripe.add_charge(300))) == "refund_denied"
    assert gateway.paid() == [100, 200]


def test_the_time_zone_is_part_of_the_digest_only_if_a_rule_reads_the_clock(deployment):
    def digests(when):
        zones = ({"timezone": zone} for zone in ("UTC", "Asia/Tokyo"))
        paths = (deployment.configure(rules=[rule(when)], server=z).config_path for z in zones)
        return {load_config(path).policies[AGENT].digest for path in paths}

    assert (len(digests("customer.flagged")), len(digests("clock.hour < 6"))) == (1, 2)


def intent_of(gateway, invoice_id):
    (paid,) = gateway.sdk().invoice_payments.list({"invoice": invoice_id}).data
    return gateway.sdk().payment_intents.retrieve(paid.payment.payment_intent)


def test_only_a_subscriptions_invoice_makes_a_payment_a_subscriptions(deployment):
    gateway = deployment.start(rules=[rule("payment.is_subscription")])
    stripe, customer = gateway.stripe, gateway.stripe.add_customer()
    renewal = stripe.add_subscription(customer, amount=900)["latest_invoice"]
    one_off = stripe.add_invoice(customer, 900)["id"]

    for invoice, verdict in ((renewal, "step_up"), (one_off, "allow")):
        intent = intent_of(gateway, invoice)
        for named in (invoice, intent.id, intent.latest_charge):
            asked = {"transactionId": named, "amount": 100}
            preview = gateway.call("POST", "/api/v1/refunds/preview", json=asked).json()["data"]
            assert preview["verdict"] == verdict, named
            assert "Assumed" not in str(preview)
    assert code(gateway.refund(stripe.add_charge(500))) == "paid"


def test_an_invoice_is_read_only_for_rules_that_ask_and_its_failure_is_a_hold(deployment):
    gateway = deployment.start(
        rules=[rule("payment.is_subscription")], agents={OTHER_AGENT: {"packs": []}}
    )
    path = "/v1/invoice_payments"
    gateway.stripe.inject(ErrorBeforeCommit(403), method="GET", path=path, times=None)

    gateway.refund(gateway.stripe.add_charge(100), agent=OTHER_AGENT)
    assert path not in [request.path for request in gateway.stripe.requests]
    assert facts_of(gateway, gateway.stripe.add_charge(200), "payment.is_subscription") == [None]
    assert gateway.paid() == [100]


@pytest.mark.parametrize(
    ("orders", "the_rule", "warning"),
    [
        (None, rule("!order.exists"), "There is no [orders]"),
        (None, rule("'A1' in claim.skus"), "There is no [orders]"),
        (None, rule("!order.exists", mode="observe"), None),
        ({"source": "processor"}, rule("order.status != 'delivered'"), "Stripe gives an order no"),
        ({"source": "processor"}, rule("order.facts.abusive"), "Only orders.url gives"),
        ({"source": "processor"}, rule("order.unexplained_usd > 5"), None),
    ],
)
def test_check_warns_of_a_rule_whose_facts_can_never_be_known(
    deployment, orders, the_rule, warning
):
    config = load_config(deployment.configure(rules=[the_rule], orders=orders).config_path)

    found = [line for line in advice(config) if "the-rule" in line and AGENT in line]

    assert [warning in line for line in found] == ([True] if warning else [])


def test_check_warns_of_a_fact_only_where_it_is_never_known(deployment, square):
    deployment.configure(
        rules=[rule("payment.is_subscription")], agents={OTHER_AGENT: {"processors": ["stripe"]}}
    )

    assert [line for line in advice(load_config(deployment.config_path)) if "the-rule" in line] == [
        f"payment.is_subscription is unknown on Square, so for {AGENT} these rules match whenever "
        "they need it there: the-rule."
    ]
