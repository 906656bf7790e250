"""What a refund reads and stores does not grow with its customer's past, or its payment's."""

import re
from datetime import timedelta

import pytest

from gateway.ledger import payer_totals
from tests.helpers.checks import code
from tests.pipeline.test_recovery import lose, next_check

pytestmark = pytest.mark.both_databases


def test_a_busy_customer_is_judged_and_shown_from_running_totals(deployment):
    customer, count = deployment.stripe.add_customer(), payer_totals.BUSY_FROM + 20

    def charge(amount):
        return deployment.stripe.add_charge(amount, customer=customer)

    for days in range(count):
        made = deployment.clock() - timedelta(days=2 * days, hours=1)
        deployment.stripe.add_refund(charge(100), 100, created=made.timestamp())
    rule = {"id": "much", "when": "customer.refunded_90d_usd >= 50", "action": "step_up"}
    gateway = deployment.start(rules=[rule])

    assert [code(gateway.refund(charge(500))) for _ in range(2)] == ["paid", "paid"]
    assert gateway.sql("SELECT COUNT(DISTINCT payer_key) FROM payer_totals") == [(1,)]
    gateway.reject(gateway.hold(charge(600)))
    held = gateway.hold(charge(700))

    facts = gateway.record(held).evaluation.decision.facts
    assert (facts["customer.refunds_30d"], facts["customer.refunds_90d"]) == (17, count + 2)
    assert (facts["customer.refunded_90d_usd"], facts["customer.total_24h_usd"]) == (50, 18)
    page = re.sub(r"<[^>]+>|\s+", " ", gateway.http.get(gateway.link(held)).text)
    assert f"{count + 2} on other payments" in page
    assert (page.count("5.00 USD"), f"and {count - 1} more" in page) == (2, True)
    gateway.approve(held)
    assert gateway.paid()[count:] == [500, 500, 700]
    assert gateway.command("ledger", "verify").returncode == 0


def often_refunded(deployment, count=40, amount=100, days_ago=0):
    charge = deployment.stripe.add_charge(count * amount + 30_000)
    for number in range(count):
        made = deployment.clock() - timedelta(days=days_ago, hours=count - number)
        deployment.stripe.add_refund(charge, amount, created=made.timestamp())
    return charge


def test_a_payments_long_list_of_refunds_is_not_stored_again(deployment):
    charge = often_refunded(deployment)
    gateway = deployment.start()

    assert code(gateway.refund(gateway.stripe.add_charge(34_000), 300)) == "paid"
    assert code(gateway.refund(charge, 300)) == "paid"

    usual, most = sorted(size for (size,) in gateway.sql("SELECT LENGTH(payments) FROM decisions"))
    assert most < usual + 400


@pytest.mark.parametrize("days_ago", [0, 100], ids=["imported", "too old to be"])
def test_a_hold_on_such_a_payment_counts_each_refund_once(deployment, days_ago):
    charge = often_refunded(deployment, days_ago=days_ago)
    deployment.add_key("approver", "finance")
    gateway = deployment.start()
    held = gateway.hold(charge, 30_000)
    # The page then has only what the ledger kept.
    gateway.stripe_server.stop()

    page = gateway.http.get(gateway.link(held)).text

    assert "40 on this payment" in page
    assert "left to refund" not in page
    gateway.stripe_server.start()
    gateway.approve(held)
    assert gateway.paid(charge)[-1] == 30_000


def test_a_refund_made_since_the_hold_is_still_noticed(deployment):
    charge = often_refunded(deployment)
    gateway = deployment.start()
    held = gateway.hold(charge, 20_000)
    gateway.clock.advance(hours=1)
    gateway.stripe.add_refund(charge, 2500)

    gateway.approve(held)

    assert 20_000 not in gateway.paid(charge)
    assert "25.00 USD" in gateway.http.get(gateway.link(held)).text


def test_a_lost_call_is_sent_again_despite_earlier_equal_refunds(deployment):
    charge = often_refunded(deployment, 11, amount=2000, days_ago=10)
    gateway = deployment.start()

    next_check(gateway, lose(gateway, charge=charge))

    assert (gateway.paid(charge), gateway.alerts()) == ([2000] * 12, [])


def test_one_that_has_been_replaced_is_not_though_the_clock_is_behind(deployment):
    charge = deployment.stripe.add_charge(100_000)
    deployment.add_key("approver", "finance")
    gateway = deployment.start()
    for _ in range(11):
        gateway.stripe.add_refund(charge, 100, created=gateway.clock().timestamp() + 30)
    lost, held = lose(gateway, charge=charge), gateway.hold(charge, 15_000)
    path = f"/api/v1/approvals/{gateway.record(held).approval.id}/approve"
    gateway.call("POST", path, agent="finance", json={"amount": 2000})

    next_check(gateway, lost)

    assert gateway.paid(charge).count(2000) == 1
