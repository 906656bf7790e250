"""The unmodified stripe-node SDK, with its default retries, as the agent."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from gateway.sandbox import CommitThenError
from tests.helpers.deployment import AGENT
from tests.helpers.processes import environment
from tests.helpers.tools import require

NODE_PROJECT = Path(__file__).with_name("node")


@pytest.fixture(scope="module")
def node():
    program = require(shutil.which("node"), "Node.js")
    version = subprocess.check_output([program, "--version"], text=True)
    require(int(version.lstrip("v").split(".")[0]) >= 18, "Node.js 18 or newer")
    require((NODE_PROJECT / "node_modules" / "stripe").is_dir(), "`npm ci` in tests/web/proxy/node")
    return program


@pytest.fixture
def call(node, gateway):
    """Each call is a new process, so it has a new idempotency key, as an agent's retry would."""

    def call(method, *arguments):
        port = str(urlsplit(gateway.url).port)
        done = subprocess.run(
            [node, NODE_PROJECT / "call.mjs", port, method, json.dumps(arguments)],
            env=environment(GATEWAY_KEY=gateway.keys[AGENT]),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return SimpleNamespace(**json.loads(done.stdout))

    return call


def repeats(gateway):
    return gateway.sql("SELECT request_id FROM journal WHERE kind = 'repeated'")


def test_a_small_refund_is_paid(call, gateway):
    charge = gateway.stripe.add_charge(5000)

    paid = call(
        "refunds.create",
        {"payment_intent": charge["payment_intent"], "amount": 2000, "metadata": {"ticket": "7"}},
    )

    [refund] = gateway.stripe.refunds(charge)
    assert (paid.result["id"], paid.result["status"]) == (refund["id"], "succeeded")
    assert refund["metadata"]["ticket"] == "7"
    assert gateway.paid() == [2000]


def test_a_hold_raises_and_is_not_retried(call, gateway):
    charge = gateway.stripe.add_charge(30000)

    held = call("refunds.create", {"charge": charge["id"], "amount": 25000})

    assert (held.status, held.attempts) == (403, 1)
    assert (held.error["type"], held.error["code"]) == ("StripePermissionError", "approval_pending")
    assert held.error["message"].startswith("No money has moved.")
    details = held.error["gateway"]
    assert (details["money_moved"], details["rules"]) == ("no", ["over-100"])
    assert gateway.states() == [details["state"]] == ["held"]
    assert repeats(gateway) == []
    assert gateway.writes() == []


def test_a_denial_raises_and_is_not_retried(call, gateway):
    gateway.start(rules=[{"id": "over-10", "when": "refund.amount_usd > 10", "action": "deny"}])
    charge = gateway.stripe.add_charge(5000)

    denied = call("refunds.create", {"charge": charge["id"], "amount": 2000})

    assert (denied.status, denied.attempts) == (403, 1)
    assert denied.error["code"] == "refund_denied"
    assert denied.error["message"].startswith("No money has moved.")
    details = denied.error["gateway"]
    assert (details["money_moved"], details["rules"]) == ("no", ["over-10"])
    assert gateway.states() == [details["state"]] == ["denied"]
    assert repeats(gateway) == []
    assert gateway.writes() == []


def test_retrieving_a_held_refund_gives_the_refund_once_it_is_approved(call, gateway):
    charge = gateway.stripe.add_charge(30000)
    held = call("refunds.create", {"charge": charge["id"], "amount": 25000})
    request_id = held.error["gateway"]["id"]
    assert request_id.startswith("ref_")
    assert call("refunds.retrieve", request_id).error["code"] == "approval_pending"

    gateway.approve(request_id)

    retrieved = call("refunds.retrieve", request_id).result
    [refund] = gateway.stripe.refunds()
    assert (retrieved["id"], retrieved["status"]) == (refund["id"], "succeeded")
    assert gateway.paid() == [25000]


def test_a_duplicate_is_stopped(call, gateway):
    params = {"charge": gateway.stripe.add_charge(5000)["id"], "amount": 2000}
    first = call("refunds.create", params)

    second = call("refunds.create", params)

    assert (second.status, second.error["code"]) == (400, "duplicate_refund")
    assert second.error["gateway"]["processor_refund_id"] == first.result["id"]
    assert repeats(gateway) == [(second.error["gateway"]["id"],)]
    assert gateway.paid() == [2000]


def test_a_null_amount_is_refused_rather_than_read_as_a_full_refund(call, gateway):
    charge = gateway.stripe.add_charge(5000)

    refused = call("refunds.create", {"charge": charge["id"], "amount": None})

    assert (refused.status, refused.error["param"]) == (400, "amount")
    assert "amount" in refused.error["message"]
    assert gateway.stripe.requests == []
    assert gateway.paid() == []


def test_the_sdks_own_retry_after_a_lost_answer_ends_in_one_refund(call, gateway):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.inject(CommitThenError(504))

    paid = call("refunds.create", {"charge": charge["id"], "amount": 2000})

    assert (paid.status, paid.attempts) == (200, 2)
    assert paid.result["id"] == gateway.stripe.refunds()[0]["id"]
    assert gateway.paid() == [2000]
    assert len(gateway.writes()) == 1


def test_a_support_read_passes_and_another_write_is_refused(call, gateway):
    customer = gateway.stripe.add_customer(email="buyer@example.com")

    read = call("customers.retrieve", customer["id"])
    write = call("customers.update", customer["id"], {"balance": -5000})

    assert read.result["email"] == "buyer@example.com"
    assert (write.status, write.error["code"]) == (403, "route_not_allowed")
    assert gateway.writes() == []
