"""Nothing that a wrong clock wrote holds the gateway up once the clock is right."""

from datetime import UTC, datetime, timedelta

import pytest

from gateway.app import workers
from gateway.auth.sessions import ATTEMPTS_PER_CLIENT
from gateway.domain.time import to_millis
from tests.helpers.clock import eventually
from tests.helpers.console import sign_in, with_people
from tests.helpers.outbox import deliveries, drained

pytestmark = pytest.mark.both_databases


def reject_one(gateway):
    gateway.reject(gateway.hold(gateway.stripe.add_charge(90000)))


def test_a_dead_holders_lease_lapses_though_it_is_dated_ahead(deployment, monkeypatch):
    monkeypatch.setattr(workers, "_LEASE", timedelta(seconds=2))
    monkeypatch.setattr(workers, "_RENEW_SECONDS", 0.1)
    gateway = deployment.start()
    gateway.hold(gateway.stripe.add_charge(90000))
    gateway.stop()
    gateway.sql("DELETE FROM leases")
    in_an_hour = to_millis(datetime.now(UTC) + timedelta(hours=1))
    gateway.sql("INSERT INTO leases VALUES ('background', 'killed', ?)", in_an_hour)
    gateway.clock.advance(days=4)

    gateway.start()

    eventually(lambda: gateway.states() == ["expired"])


@pytest.mark.parametrize(
    "state",
    [
        "attempts = 0, last_error = NULL",
        "attempts = 1, last_error = NULL",
        "attempts = 1, last_error = 'HTTP 500'",
    ],
    ids=["new", "claimed", "failed"],
)
def test_a_delivery_dated_ahead_goes_at_once(callbacks, gateway, state):
    reject_one(gateway)
    drained(gateway)
    gateway.stop()
    gateway.sql(
        f"UPDATE deliveries SET status = 'pending', due_at = ?, {state}", to_millis(gateway.clock())
    )
    gateway.clock.advance(hours=-2)

    gateway.start()

    eventually(lambda: len(callbacks.received) == 2)


def test_a_pause_between_alerts_ends_when_the_clock_is_put_back(mailbox, deployment):
    gateway = deployment.start(
        operators={"ops": {"email": "ops@shop.example"}}, agent={"caps": {"daily": "100 USD"}}
    )
    for count in (1, 2):
        gateway.refund(gateway.stripe.add_charge(8500))
        eventually(
            lambda n=count: deliveries(gateway, "alerts:ops") == [("delivered", 1, None)] * n
        )
        gateway.clock.advance(days=-1)


def test_an_escalation_is_mailed_though_its_hold_is_dated_ahead(mailbox, deployment):
    gateway = deployment.start(approvers={"finance": {"escalate_to": "owner"}})
    held = gateway.hold(gateway.stripe.add_charge(90000))
    drained(gateway)
    gateway.clock.advance(days=-1)

    gateway.http.post(gateway.link(held), data={"decision": "escalate"}).raise_for_status()

    assert mailbox.wait_for("owner@shop.example").links == [gateway.link(held, "owner")]


def test_a_checkpoint_dated_ahead_does_not_put_off_the_next(gateway):
    eventually(lambda: gateway.sql("SELECT 1 FROM checkpoints"))
    gateway.clock.advance(days=-1)

    gateway.refund(gateway.stripe.add_charge(5000))

    eventually(lambda: len(gateway.sql("SELECT 1 FROM checkpoints")) > 1)


def test_a_session_dated_ahead_lasts_no_longer_than_any_other(deployment):
    gateway = with_people(deployment).start()
    console = sign_in(gateway)
    gateway.clock.advance(days=-30)
    gateway.start()
    latest = to_millis(gateway.clock() + timedelta(hours=12))
    eventually(lambda: gateway.sql("SELECT expires_at FROM console_tokens") == [(latest,)])
    assert console.get().status_code == 200

    gateway.clock.advance(hours=12)
    gateway.start()
    eventually(lambda: not gateway.sql("SELECT 1 FROM console_tokens"))
    gateway.clock.advance(hours=-1)

    assert console.get().status_code != 200


def test_wrong_keys_dated_ahead_lock_nobody_out(deployment):
    gateway = with_people(deployment).start()

    def guess():
        return gateway.http.post("/console/sign-in", data={"key": "wrong"}).status_code

    for _ in range(2):
        statuses = [guess() for _ in range(ATTEMPTS_PER_CLIENT + 1)]
        assert statuses.index(429) == ATTEMPTS_PER_CLIENT
        gateway.clock.advance(days=-1)

    sign_in(gateway)
