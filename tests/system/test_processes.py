"""`serve` as an operator runs it: its log, and how it stops and recovers."""

import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import stripe

from gateway.sandbox import Delay, DropConnection
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT, OVER_100, STRIPE_KEY
from tests.helpers.processes import run_command


def ask(deployment, process, charge, amount, **options):
    sdk = deployment.sdk(url=process.url, **options)
    try:
        return sdk.refunds.create({"charge": charge["id"], "amount": amount}).status
    except stripe.StripeError as error:
        return error.error.code if error.error else "no answer"


def test_the_log_has_one_line_per_decision_and_no_secret_link_or_payer(
    callbacks, deployment, spawn
):
    watched = OVER_100 | {"id": "watched", "when": "true", "action": "deny", "mode": "observe"}
    deployment.configure(rules=[OVER_100, watched], agent={"caps": {"per_refund": "500 USD"}})
    [process] = spawn()
    charge = deployment.stripe.add_charge(200000, email="buyer@example.com")
    for amount in (1000, 60000, 20000):
        ask(deployment, process, charge, amount)
    [(held,)] = deployment.sql("SELECT id FROM approvals")
    link = run_command(
        "approvals", "link", held, "--approver", "owner", "--config", deployment.config_path
    )
    token = link.stdout.strip().rpartition("/")[2]
    with httpx.Client(base_url=process.url, trust_env=False) as browser:
        browser.get(f"/approve/{token}x")
        browser.get(f"/v1/approve/{token}")
        browser.post(f"/approve/{token}", data={"decision": "approve"}).raise_for_status()
    eventually(lambda: "delivery" in [line["event"] for line in process.log()])

    decisions = [line for line in process.log() if line["event"] in ("decision", "approval")]
    assert [(d["verdict"], d["state"], d["amount"], d["rules"]) for d in decisions] == [
        ("allow", "succeeded", 1000, []),
        ("deny", "denied", 60000, ["gateway.cap.per_refund", "over-100"]),
        ("step_up", "held", 20000, ["over-100"]),
        ("step_up", "succeeded", 20000, ["over-100"]),
    ]
    assert all(d["agent"] == AGENT and d["observed"] == ["watched"] for d in decisions)
    secrets = [
        STRIPE_KEY,
        deployment.keys[AGENT],
        token.split(".")[2],
        callbacks.secret,
        callbacks.url,
        "buyer@",
    ]
    assert [secret for secret in secrets if secret in process.log_path.read_text()] == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stopping_finishes_sends_in_flight_even_for_callers_that_left(deployment, spawn, stop):
    [process] = spawn()
    waiting, gone = deployment.stripe.add_charge(5000), deployment.stripe.add_charge(5000)
    deployment.stripe.inject(Delay(3))
    deployment.stripe.inject(Delay(1))

    assert ask(deployment, process, gone, 100, timeout=1) == "no answer"
    with ThreadPoolExecutor() as pool:
        call = pool.submit(ask, deployment, process, waiting, 200)
        eventually(lambda: len(deployment.writes()) == 2)
        process.process.send_signal(stop)
        assert call.result() == "succeeded"

    assert process.process.wait(30) == 0
    assert (deployment.states(), sorted(deployment.paid())) == (["succeeded"] * 2, [100, 200])


def test_after_a_kill_mid_send_usage_comes_to_equal_the_processors_refunds(deployment, spawn):
    [process] = spawn()
    deployment.stripe.inject(Delay(3600, after_commit=True))
    deployment.stripe.inject(Delay(3600))

    with ThreadPoolExecutor() as pool:
        for amount in (100, 200):
            pool.submit(ask, deployment, process, deployment.stripe.add_charge(5000), amount)
        eventually(lambda: len(deployment.writes()) == 2)
        process.kill()
    assert (deployment.states(), deployment.reserved()) == (["sending"] * 2, 300)

    deployment.stripe_server.stop()  # Stripe finishes the call whose sender died.
    deployment.stripe_server.start()
    deployment.clock.set("2100-01-01T00:00:00Z")  # Past the dead process's leases.
    gateway = deployment.start()

    eventually(lambda: gateway.states() == ["succeeded"] * 2)
    assert gateway.reserved() == sum(gateway.paid()) == 300
    assert len(gateway.writes()) == 2


def test_a_kill_before_the_call_arrives_leaves_it_unknown_and_reserved(deployment, spawn):
    charge = deployment.stripe.add_charge(5000)
    [process] = spawn()
    deployment.stripe.inject(DropConnection())
    assert ask(deployment, process, charge, 100) == "outcome_unknown"
    process.kill()
    # As the row stands between the reservation's commit and the send.
    deployment.sql("UPDATE movements SET state = 'sending', deferred = 0, failure = NULL")

    deployment.clock.set("2100-01-01T00:00:00Z")
    gateway = deployment.start()

    eventually(lambda: gateway.states() == ["unknown"])
    assert gateway.refund(charge, 100).json()["error"]["code"] == "outcome_unknown"
    assert (gateway.reserved(), gateway.paid(), len(gateway.writes())) == (100, [], 1)
