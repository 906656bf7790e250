"""Events on their way to webhook endpoints, from the config and from the ledger."""

import hmac
import json
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime

import pytest
from standardwebhooks.webhooks import Webhook

from gateway.auth.webhook_signing import new_secret
from gateway.delivery import admin
from gateway.domain.errors import InvalidRequest, NotFound
from tests.helpers.checks import at_once
from tests.helpers.clock import eventually
from tests.helpers.outbox import deliveries, drained, use_up_attempts
from tests.helpers.receiver import Receiver

pytestmark = pytest.mark.both_databases

SECRET = new_secret()
OPERATOR = "operator:ops"


@pytest.fixture
def start(deployment, receiver):
    """With `[webhooks.erp]`, on the real time, which receivers and commands go by."""
    (deployment.directory / "erp.key").write_text(SECRET)
    deployment.clock.set(datetime.now(UTC).isoformat())
    erp = {"url": receiver.url, "secret": "file:erp.key"}
    return lambda others=(), **changes: deployment.start(
        webhooks={"erp": erp | changes, **dict(others)}
    )


def refund(gateway):
    return gateway.refund(gateway.stripe.add_charge(5000))


def types(receiver):
    return [event["type"] for event in receiver.events()]


def test_an_event_is_signed_both_ways(start, receiver):
    gateway = start(events="refund.completed", url=receiver.url.replace("//", "//erp:p%40ss@"))
    refund(gateway)
    drained(gateway)

    [request] = receiver.received
    event = Webhook(SECRET).verify(request.body, request.headers)
    plain = hmac.digest(SECRET.encode(), request.body, "sha256").hex()
    assert request.headers["X-RefundKit-Signature"] == plain
    assert request.headers["authorization"] == "Basic ZXJwOnBAc3M="
    assert event["timestamp"] == int(request.headers["webhook-timestamp"])
    assert event["created"] == event["createdAt"] == event["data"]["created_at"]
    assert event["data"]["processor_refund_id"] == gateway.stripe.refunds()[0]["id"]


def test_filters_take_names_and_families(start, receiver):
    gateway = start(events=["Approval.*", "refund.rejected"])
    refund(gateway)
    gateway.reject(gateway.hold(gateway.stripe.add_charge(90000)))
    drained(gateway)

    assert types(receiver) == ["approval.pending", "refund.rejected", "approval.decided"]


def test_each_requests_events_arrive_once_and_in_order(start, receiver):
    gateway = start()
    at_once(lambda _: refund(gateway), range(4))
    held = [gateway.hold(gateway.stripe.add_charge(90000)) for _ in range(4)]
    at_once(gateway.approve, held)
    drained(gateway)

    by_request = defaultdict(list)
    for event in receiver.events():
        by_request[event["data"]["id"]].append(event["type"])
    emitted = defaultdict(list)
    for request_id, kind in gateway.sql("SELECT request_id, type FROM events ORDER BY ordinal"):
        emitted[request_id].append(kind)
    assert by_request == emitted
    assert {(kinds[0], kinds[-1]) for kinds in by_request.values()} == {
        ("refund.initiated", "refund.completed")
    }


def test_a_hanging_endpoint_delays_no_other(start, receiver):
    with closing(Receiver()) as hanging:
        hanging.answering.clear()
        slow = {"url": hanging.url, "secret": "file:erp.key"}
        gateway = start({"slow": slow}, events="refund.completed")
        refund(gateway)
        eventually(lambda: hanging.received)
        refund(gateway)

        eventually(lambda: len(receiver.received) == 2)
        assert {(s, error) for s, _, error in deliveries(gateway, "webhook:slow")} == {
            ("pending", None)
        }


@pytest.mark.slow
def test_a_dead_delivery_is_listed_and_sent_again(start, receiver):
    receiver.status = 503
    gateway = start(events="refund.completed")
    refund(gateway)
    use_up_attempts(gateway)

    [failed] = json.loads(gateway.command("deliveries", "list", "--json").stdout)
    assert (failed["endpoint"], failed["error"]) == ("webhook:erp", "HTTP 503")
    assert failed["event"] in gateway.command("deliveries", "list").stdout

    receiver.status = 200
    assert "Queued 1 delivery" in gateway.command("deliveries", "resend", failed["event"]).stdout
    drained(gateway)

    first, *_, last = receiver.events()
    assert (last["id"], last["timestamp"]) == (first["id"], first["timestamp"] + 240)
    assert deliveries(gateway, "webhook:erp") == [("delivered", 1, None)]
    logged = gateway.sql("SELECT request_id FROM journal WHERE kind = 'delivery_resent'")
    assert logged == [(failed["request"],)]
    refusal = gateway.command("deliveries", "resend", failed["event"])
    assert refusal.returncode == 1
    assert "has failed nowhere. Name one of: webhook:erp" in refusal.stderr


@pytest.mark.slow
def test_all_of_an_endpoints_failures_can_be_sent_again(start, receiver):
    receiver.status = 500
    gateway = start({"crm": {"url": receiver.url, "secret": "file:erp.key"}})
    refund(gateway)
    eventually(lambda: not gateway.sql("SELECT 1 FROM deliveries WHERE last_error IS NULL"))
    gateway.stop()

    assert gateway.command("deliveries", "resend").returncode == 2
    said = gateway.command("deliveries", "resend", "--all", "--endpoint", "webhook:erp").stdout

    assert said == "Queued 2 deliveries again.\n"
    assert deliveries(gateway, "webhook:erp") == [("pending", 0, None)] * 2
    assert deliveries(gateway, "webhook:crm") == [("pending", 1, "HTTP 500")] * 2


def test_old_events_are_forgotten_and_failed_ones_last(start):
    gateway = start()
    refund(gateway)
    drained(gateway)
    gateway.sql(
        "UPDATE deliveries SET status = 'dead', last_error = 'HTTP 500'"
        " WHERE event_id IN (SELECT id FROM events WHERE type = 'refund.completed')"
    )

    gateway.clock.advance(days=8)
    eventually(lambda: gateway.sql("SELECT type FROM events") == [("refund.completed",)])
    gateway.clock.advance(days=23)
    eventually(lambda: gateway.sql("SELECT type FROM events") == [])


def test_an_added_endpoint_hears_the_next_event_of_another_process(deployment, receiver, spawn):
    deployment.clock.set(datetime.now(UTC).isoformat())
    gateway, [other] = deployment.start(), spawn()
    context, sdk = gateway.runtime.context, gateway.sdk(url=other.url)
    sdk.refunds.create({"charge": gateway.stripe.add_charge(1000)["id"]})

    options = {"url": receiver.url, "events": ["refund.completed"], "secret": "sixteen letters!"}
    added, secret = gateway.run(admin.subscribe(context, OPERATOR, **options))
    sdk.refunds.create({"charge": gateway.stripe.add_charge(2000)["id"]})

    gateway.clock.advance(minutes=1)  # Its clock stands still, and the other's does not.
    [request] = eventually(lambda: receiver.received)
    assert Webhook(secret.encode()).verify(request.body, request.headers)["data"]["amount"] == 2000
    assert [one.id for one in gateway.run(admin.list_subscriptions(context))] == [added.id]
    assert secret not in str([added, gateway.sql("SELECT detail FROM journal")])


def test_an_inactive_or_deleted_endpoint_is_owed_nothing(gateway, receiver):
    context, receiver.status = gateway.runtime.context, 500
    gateway.run(admin.subscribe(context, OPERATOR, url=receiver.url, active=False))
    added, secret = gateway.run(admin.subscribe(context, OPERATOR, url=receiver.url))
    refund(gateway)
    eventually(lambda: len(receiver.received) == 2)

    gateway.run(admin.unsubscribe(context, OPERATOR, added.id))

    assert secret.startswith("whsec_")
    assert gateway.sql("SELECT status, last_error FROM deliveries") == [("skipped", None)] * 2
    with pytest.raises(NotFound):
        gateway.run(admin.unsubscribe(context, OPERATOR, added.id))


def test_a_bad_endpoint_is_refused_by_name(gateway, receiver):
    context = gateway.runtime.context
    for bad in ({"url": "erp/hook"}, {"secret": "short"}, {"events": []}, {"events": ["refund"]}):
        with pytest.raises(InvalidRequest) as refusal:
            gateway.run(admin.subscribe(context, OPERATOR, **{"url": receiver.url} | bad))
        assert [refusal.value.param] == list(bad)

    assert gateway.run(admin.list_subscriptions(context)) == []
