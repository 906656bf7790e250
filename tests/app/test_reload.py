"""SIGHUP."""

import signal

import httpx
import pytest

from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT


@pytest.fixture
def process(spawn):
    return spawn()[0]


def hang_up(process):
    """Return the line that says how the reload went."""

    def outcomes():
        return [line for line in process.log() if line["event"].startswith("reload")]

    before = len(outcomes())
    process.process.send_signal(signal.SIGHUP)
    return eventually(lambda: outcomes()[before:])[0]


def status_of_refund(deployment, process, amount):
    return httpx.post(
        f"{process.url}/v1/refunds",
        data={"charge": deployment.stripe.add_charge(9000)["id"], "amount": amount},
        headers={"Authorization": f"Bearer {deployment.keys[AGENT]}"},
        trust_env=False,
    ).status_code


def test_new_rules_and_keys_apply_and_the_change_is_on_record(deployment, process):
    deployment.configure(rules=[{"id": "small", "when": "refund.amount_usd > 5", "action": "deny"}])

    assert hang_up(process)["event"] == "reloaded"
    assert [status_of_refund(deployment, process, amount) for amount in (600, 500)] == [403, 200]
    assert deployment.sql("SELECT COUNT(*) FROM journal WHERE kind = 'policy_changed'") == [(2,)]

    deployment.configure(approvers={"finance": {"limit": "1 USD"}})
    hang_up(process)
    assert deployment.sql("SELECT COUNT(*) FROM journal WHERE kind = 'policy_changed'") == [(3,)]

    deployment.configure(agents={AGENT: None})
    hang_up(process)
    assert status_of_refund(deployment, process, 100) == 401


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rules": [{"id": "x", "when": "refund.amout_usd > 5", "action": "deny"}]}, "amount_usd"),
        ({"processors": {"stripe": {"api_key": "file:gone.key"}}}, "gone.key"),
        ({"server": {"data_dir": "elsewhere"}}, "server.data_dir: needs a restart"),
    ],
)
def test_a_bad_file_keeps_the_old_one_running_and_says_why(deployment, process, changes, cause):
    deployment.configure(**changes)

    outcome = hang_up(process)

    assert outcome["event"] == "reload_failed"
    assert cause in outcome["error"]
    assert status_of_refund(deployment, process, 600) == 200
