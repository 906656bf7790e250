"""A refund that the processor has accepted says what it is waiting for."""

from datetime import UTC, datetime

import pytest

from tests.helpers import lifecycle
from tests.helpers.api import Api, data, error
from tests.helpers.console import sign_in

pytestmark = pytest.mark.both_databases

UNFUNDED = {"refund_status": "pending", "pending_reason": "insufficient_funds"}


@pytest.mark.parametrize(
    ("at_stripe", "reason", "for_merchant", "for_customer"),
    [
        (UNFUNDED, "insufficient_funds", "balance at the processor covers it", "funds"),
        (
            {"refund_status": "requires_action"},
            "requires_action",
            "gives their bank details",
            "we need your bank details",
        ),
        ({"refund_status": "pending"}, None, "is completing it|is still completing", "on its way"),
    ],
)
def test_everyone_is_given_the_reason(deployment, at_stripe, reason, for_merchant, for_customer):
    api, gateway = Api(deployment), deployment.start()
    charge = gateway.stripe.add_charge(5000, **at_stripe)

    refund = data(api.refund(charge, 2000), 201)

    assert (refund["state"], refund["pendingReason"]) == ("pending", reason)
    assert for_customer in refund["customerMessage"]
    assert ("on its way" in refund["message"] + refund["customerMessage"]) == (reason is None)
    for text in (refund["message"], sign_in(gateway).read(f"/refunds/{refund['id']}")):
        assert any(words in text for words in for_merchant.split("|"))
    assert gateway.alerts() == (["refund.unfunded"] if reason == "insufficient_funds" else [])


def test_an_empty_balance_raises_one_alert_which_ends_with_it(receiver, deployment):
    api, gateway = Api(deployment), lifecycle.subscribe(deployment, receiver).start()
    charge = gateway.stripe.add_charge(5000, refund_status="pending")
    refund = data(api.refund(charge, 2000), 201)
    at_stripe = refund["externalRefundId"]

    gateway.stripe.set_refund_status(at_stripe, "pending", pending_reason="insufficient_funds")
    gateway.pass_time(gateway.alerts, minutes=1)

    assert "Balance too low" in sign_in(gateway).read("/attention")
    repeated = error(api.refund(charge, 2000), 409, "duplicate_refund")["message"]
    assert "has been refunded" not in repeated
    assert "balance at the processor" in repeated
    gateway.stripe.set_refund_status(at_stripe, "succeeded")
    gateway.pass_time(lambda: not gateway.alerts(), hours=1)
    assert data(api.get(f"/refunds/{refund['id']}"))["pendingReason"] is None
    [event] = lifecycle.announced(gateway, "refund.unfunded")
    assert event["data"]["pending_reason"] == "insufficient_funds"
    assert gateway.paid() == [2000]


@pytest.mark.parametrize(
    ("other_leg", "state", "for_customer"),
    [
        ("succeeded", "pending", "but we need your bank details to send part of it"),
        ("failed", "partially_paid", "of 70.00 USD has been started, but we need your bank"),
    ],
)
def test_a_split_says_which_part_waits(deployment, other_leg, state, for_customer):
    api, gateway = Api(deployment), deployment.start()
    legs = [
        {"transactionId": gateway.stripe.add_charge(n, refund_status=status)["id"], "amount": n}
        for n, status in ((6000, "requires_action"), (1000, other_leg))
    ]

    body = api.post("/refunds/split", splits=legs).json()

    refund = body["data"] or body["error"]["refund"]
    assert refund["state"] == state
    assert for_customer in refund["customerMessage"]
    for text in (refund["message"], sign_in(gateway).read(f"/refunds/{refund['id']}")):
        assert "60.00 USD of it cannot be paid until the customer gives" in text


def test_reconcile_learns_that_a_refund_is_unfunded(deployment):
    deployment.clock.set(datetime.now(UTC).isoformat())
    gateway = deployment.start()
    refund = gateway.refund(gateway.stripe.add_charge(5000, refund_status="pending")).json()
    gateway.stop()
    gateway.stripe.set_refund_status(refund, "pending", pending_reason="insufficient_funds")

    done = gateway.command("reconcile")

    assert (done.returncode, gateway.alerts()) == (0, ["refund.unfunded"])
    assert "waits for insufficient_funds" in done.stdout
