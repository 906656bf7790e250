"""The signed callback that tells an agent how its held refund ended."""

import hmac
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks.webhooks import Webhook

from gateway.delivery.dispatcher import RETRY_WAITS
from tests.helpers.checks import code
from tests.helpers.clock import eventually
from tests.helpers.deployment import OTHER_AGENT


def deliveries(gateway):
    return gateway.sql("SELECT status, attempts, last_error FROM deliveries ORDER BY endpoint DESC")


def test_an_approval_calls_the_agent_back_with_its_metadata(callbacks, gateway):
    gateway.clock.set(datetime.now(UTC).isoformat())  # The receiver checks the timestamp.
    charge = gateway.stripe.add_charge(90000)
    held = gateway.hold(charge, 20000, metadata={"ticket": "T-1 é"})
    gateway.approve(held, note="Agreed.")

    [request] = eventually(lambda: callbacks.received)

    event = Webhook(callbacks.secret).verify(request.body, request.headers)
    plain = hmac.digest(callbacks.secret.encode(), request.body, "sha256").hex()
    assert request.headers["X-RefundKit-Signature"] == plain
    assert (event["id"], event["type"]) == (request.headers["webhook-id"], "refund.completed")
    expected = {
        "id": held,
        "state": "succeeded",
        "money_moved": "yes",
        "amount": 20000,
        "currency": "USD",
        "payment": charge["id"],
        "metadata": {"ticket": "T-1 é"},
        "processor_refund_id": gateway.stripe.refunds()[0]["id"],
    }
    assert {name: event["data"][name] for name in expected} == expected
    approval = event["data"]["approval"]
    assert (approval["decided_by"], approval["note"]) == ("finance", "Agreed.")


def test_a_rejections_note_reaches_the_agent(callbacks, gateway):
    gateway.reject(gateway.hold(gateway.stripe.add_charge(90000)), note="Offer a repair.")

    [event] = eventually(callbacks.events)

    assert (event["type"], event["data"]["money_moved"]) == ("refund.rejected", "no")
    assert event["data"]["approval"]["note"] == "Offer a repair."


def test_an_answer_given_directly_is_not_called_back(callbacks, gateway):
    gateway.refund(gateway.stripe.add_charge(5000))
    gateway.hold(gateway.stripe.add_charge(90000))

    assert deliveries(gateway) == []


def test_a_retry_after_a_restart_has_the_same_id_and_a_fresh_signature(callbacks, gateway):
    callbacks.status = 500
    gateway.clock.set((datetime.now(UTC) - timedelta(hours=1)).isoformat())
    gateway.approve(gateway.hold(gateway.stripe.add_charge(90000)))
    eventually(lambda: deliveries(gateway) == [("pending", 1, "HTTP 500")])
    gateway.stop()

    callbacks.status = 204
    gateway.clock.set(datetime.now(UTC).isoformat())
    gateway.start()
    eventually(lambda: deliveries(gateway) == [("delivered", 2, None)])

    first, second = callbacks.received
    assert (second.headers["webhook-id"], second.body) == (first.headers["webhook-id"], first.body)
    assert int(second.headers["webhook-timestamp"]) > int(first.headers["webhook-timestamp"])
    assert (
        Webhook(callbacks.secret).verify(second.body, second.headers)["type"] == "refund.completed"
    )


@pytest.mark.slow
def test_a_receiver_that_never_accepts_is_given_up_on(callbacks, gateway):
    callbacks.status = 302
    gateway.reject(gateway.hold(gateway.stripe.add_charge(90000)))

    for attempt, wait in enumerate(RETRY_WAITS, start=1):
        due_at = (gateway.clock() + wait).timestamp() * 1000
        expected = [(attempt, due_at)]
        eventually(
            lambda rows=expected: gateway.sql("SELECT attempts, due_at FROM deliveries") == rows
        )
        gateway.clock.advance(seconds=wait.total_seconds())

    eventually(lambda: deliveries(gateway) == [("dead", 11, "HTTP 302")])
    assert len(callbacks.received) == 11


def test_a_hanging_receiver_delays_neither_agents_nor_other_receivers(callbacks, deployment):
    refused = {"callback_url": deployment.stripe_server.url, "callback_secret": "file:callback.key"}
    gateway = deployment.start(agents={OTHER_AGENT: refused})
    callbacks.answering.clear()
    gateway.approve(gateway.hold(gateway.stripe.add_charge(90000)))
    eventually(lambda: callbacks.received)

    assert code(gateway.refund(gateway.stripe.add_charge(90000))) == "approval_pending"
    gateway.reject(gateway.hold(gateway.stripe.add_charge(90000), agent=OTHER_AGENT))

    eventually(lambda: deliveries(gateway) == [("pending", 1, None), ("pending", 1, "HTTP 401")])
    callbacks.answering.set()
