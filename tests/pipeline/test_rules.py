"""Rules against real facts: the default pack, the two modes, and what is recorded."""

import pytest

from gateway.domain.history import merge_history
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.policy.facts import ACTION_FACTS, FACT_TYPES
from gateway.sandbox import Delay
from tests.helpers.checks import at_once, code, details, message
from tests.helpers.clock import START, eventually
from tests.helpers.deployment import OTHER_AGENT

DAY = 86400


@pytest.fixture
def support(deployment):
    pack = {"packs": ["support-refunds"]}
    return deployment.start(agent=pack, agents={OTHER_AGENT: pack})


def decision(gateway, answer):
    return gateway.record(answer.headers["Gateway-Id"]).evaluation.decision


def test_each_default_rule_at_its_boundary(support):
    now, add = int(support.clock().timestamp()), support.stripe.add_charge
    disputed = add(20000)
    support.stripe.add_dispute(disputed, "won")

    def verdict(charge, amount):
        answer = support.refund(charge, amount)
        return code(answer), [match.id for match in decision(support, answer).matches]

    assert verdict(add(20000), 10000) == ("paid", [])
    assert verdict(add(20000), 10001) == ("approval_pending", ["tpl-refund-amount-approval"])
    assert verdict(add(500, created=now - 30 * DAY), 500) == ("paid", [])
    assert verdict(add(600, created=now - 30 * DAY - 1), 600) == (
        "approval_pending",
        ["tpl-refund-old-charge-approval"],
    )
    assert verdict(disputed, 20000) == (
        "refund_denied",
        ["tpl-refund-amount-approval", "tpl-refund-disputed-deny"],
    )
    assert support.paid() == [10000, 500]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ({"customer": "a"}, {"customer": "a"}, True),
        (
            {"customer": "a", "email": "x@example.com"},
            {"customer": "b", "email": "x@example.com"},
            False,
        ),
        ({"email": "Buyer@Example.com"}, {"receipt_email": "buyer@example.com"}, True),
        ({"fingerprint": "card1"}, {"fingerprint": "card1"}, True),
        ({"fingerprint": None}, {"fingerprint": None}, False),
    ],
)
def test_a_customers_second_refund_in_a_month_is_denied_across_agents(
    support, first, second, is_same
):
    customers = {name: support.stripe.add_customer()["id"] for name in "ab"}
    one, other = (
        support.stripe.add_charge(
            5000, **payer | {"customer": customers.get(payer.get("customer"))}
        )
        for payer in (first, second)
    )
    support.refund(one, 100)

    assert code(support.refund(other, 200, agent=OTHER_AGENT)) == (
        "refund_denied" if is_same else "paid"
    )


def test_the_month_is_utcs_and_is_used_by_holds_but_not_denials(support):
    support.clock.set("2026-06-30T23:59:59Z")
    charges = [support.stripe.add_charge(50000, email="buyer@example.com") for _ in range(3)]
    held = support.hold(charges[0], 20000)
    assert code(support.refund(charges[1], 100)) == "refund_denied"
    support.reject(held)
    assert code(support.refund(charges[1], 100)) == "paid"

    assert code(support.refund(charges[2], 200)) == "refund_denied"
    support.clock.advance(seconds=1)
    assert code(support.refund(charges[2], 200)) == "paid"


def test_one_customers_refunds_at_once_pay_one(support):
    charges = [support.stripe.add_charge(5000, email="buyer@example.com") for _ in range(10)]

    at_once(lambda charge: support.refund(charge, 100), charges)

    assert support.paid() == [100]


def test_a_refund_made_in_the_dashboard_on_this_payment_counts(support):
    charge = support.stripe.add_charge(5000)
    support.stripe.add_refund(charge, 100)

    assert details(support.refund(charge, 200))["rules"] == ["tpl-refund-customer-monthly-limit"]


@pytest.mark.parametrize("stripe_has_it", [False, True])
def test_a_refund_in_flight_counts_exactly_once(gateway, stripe_has_it):
    charge = gateway.stripe.add_charge(9000)
    gateway.stripe.inject(Delay(3600, after_commit=stripe_has_it))

    def ask_for_the_rest():
        eventually(gateway.writes)
        answer = gateway.refund(charge)
        gateway.stripe_server.stop()
        return answer

    _, rest = at_once(lambda step: step(), [lambda: gateway.refund(charge, 2000), ask_for_the_rest])

    facts = decision(gateway, rest).facts
    assert rest.json()["amount"] == 7000
    assert (facts["payment.refund_count"], facts["customer.refunds_30d"]) == (1, 1)


def test_the_ledger_records_every_fact_and_the_policys_digest(deployment):
    gateway = deployment.start(server={"currency": "EUR"})
    now = int(gateway.clock().timestamp())
    customer = gateway.stripe.add_customer(created=now - 200 * DAY)["id"]
    for days_ago, amount in ((91, 7), (60, 1100), (20, 2200), (0, 3300)):
        gateway.clock.advance(days=-days_ago)
        gateway.refund(gateway.stripe.add_charge(5000, customer=customer), amount)
        gateway.clock.advance(days=days_ago)
    charge = gateway.stripe.add_charge(
        8000, "eur", customer=customer, created=now - 36 * 3600, metadata={"order": "1"}
    )
    gateway.stripe.add_refund(charge, 1000)

    answer = gateway.refund(
        charge, 2000, reason="duplicate", metadata={"t": "2"}, reverse_transfer="true"
    )

    recorded = decision(gateway, answer)
    assert recorded.facts == {
        "refund.kind": "refund",
        "refund.legs": 1,
        "refund.awaits_return": False,
        "refund.amount_major": 20,
        "refund.amount_usd": 22,
        "refund.amount_home": 20,
        "refund.currency": "EUR",
        "refund.reason": "duplicate",
        "refund.metadata": {"t": "2"},
        "refund.fraction": 0.25,
        "refund.reverse_transfer": True,
        "refund.refund_application_fee": False,
        "payment.exists": True,
        "payment.amount_usd": 88,
        "payment.amount_home": 80,
        "payment.refunded_usd": 11,
        "payment.refunded_home": 10,
        "payment.total_refunded_usd": 33,
        "payment.total_refunded_home": 30,
        "payment.refund_count": 1,
        "payment.has_equal_refund": False,
        "payment.age_days": 1.5,
        "payment.status": "paid",
        "payment.disputed": False,
        "payment.dispute_status": "none",
        "payment.dispute_is_open": False,
        "payment.method": "card",
        "payment.metadata": {"order": "1"},
        "customer.id": customer,
        "customer.is_guest": False,
        "customer.age_days": 200,
        "customer.refunds_this_month_utc": 2,
        "customer.refunds_30d": 3,
        "customer.refunds_90d": 4,
        "customer.refunded_90d_usd": 77,
        "customer.refunded_90d_home": 70,
        "customer.total_24h_usd": 66,
        "customer.total_24h_home": 60,
        "customer.past_disputes": 0,
        "customer.flagged": False,
        "risk.score": 20,
        "risk.level": "low",
        "agent.id": "support-bot",
        "agent.total_today_usd": 55,
        "agent.total_today_home": 50,
        "processor.id": "stripe",
        "processor.kind": "stripe",
        "payment.account": "",
        "payment.country": None,
        "payment.is_subscription": None,
        "customer.email": None,
        "customer.metadata": {},
        "request.scoped": False,
        "clock.hour": 12,
        "clock.weekday": "monday",
        "claim.kind": "none",
        "claim.skus": [],
        "claim.categories": [],
        "claim.value_usd": 0,
        "claim.value_home": 0,
        "claim.unexplained_usd": 22,
        "claim.unexplained_home": 20,
    } | {name: None for name in FACT_TYPES if name.startswith("order.")}
    assert recorded.facts.keys() == FACT_TYPES.keys() - ACTION_FACTS
    assert recorded.policy_digest == gateway.runtime.context.config.policies["support-bot"].digest


@pytest.mark.parametrize(
    "change", [{"rules": []}, {"agent": {"caps": {"daily": "5 USD"}}}, {"caps": {"daily_count": 9}}]
)
def test_the_digest_follows_the_policy(gateway, change):
    def digest():
        return decision(gateway, gateway.refund(gateway.stripe.add_charge(100))).policy_digest

    before = digest()
    gateway.start()
    assert digest() == before
    gateway.start(**change)
    assert digest() != before


def test_observed_and_store_credit_rules_change_nothing(deployment):
    always = {"when": "true", "action": "deny"}
    gateway = deployment.start(
        rules=[
            always | {"id": "watched", "mode": "observe"},
            always | {"id": "credit", "applies_to": ["store_credit"]},
        ]
    )

    answer = gateway.refund(gateway.stripe.add_charge(5000))

    assert gateway.paid() == [5000]
    assert [(match.id, match.enforced) for match in decision(gateway, answer).matches] == [
        ("watched", False)
    ]


def test_a_rule_that_needs_an_unknown_fact_matches_and_names_it(deployment):
    rule = {
        "id": "new",
        "when": "refund.amount_usd > 10 && customer.age_days < 7",
        "action": "step_up",
    }
    gateway = deployment.start(rules=[rule])

    small, large = (gateway.refund(gateway.stripe.add_charge(amount)) for amount in (1000, 1001))

    assert [code(small), code(large)] == ["paid", "approval_pending"]
    assert "customer.age_days" in message(large)


def test_a_rule_that_cannot_be_evaluated_forwards_nothing(deployment):
    gateway = deployment.start(
        rules=[{"id": "vip", "when": 'refund.metadata.tier != "vip"', "action": "deny"}]
    )

    answer = gateway.refund(gateway.stripe.add_charge(1000))

    assert "could not be evaluated" in message(answer)
    assert gateway.writes() == []


def test_a_refunded_total_above_the_listed_refunds_still_lowers_the_remainder():
    payment = Payment(
        processor_id="stripe",
        id="ch_1",
        captured=Money(5000, "USD"),
        refunded=Money(2000, "USD"),
        created_at=START,
    )

    assert merge_history(payment, []).remainder == Money(3000, "USD")


def test_an_agent_in_observe_mode_is_stopped_only_by_its_caps(deployment):
    gateway = deployment.start(agent={"mode": "observe", "caps": {"per_refund": "200 USD"}})

    paid = gateway.refund(gateway.stripe.add_charge(15000))

    [match] = gateway.record(paid.headers["Gateway-Id"]).evaluation.decision.matches
    assert (match.id, match.enforced) == ("over-100", False)
    assert code(gateway.refund(gateway.stripe.add_charge(20001))) == "refund_denied"
    assert gateway.paid() == [15000]
