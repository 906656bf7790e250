"""`doctor`, against a sandbox, a mail server and a rates file on loopback."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from gateway.config import load_config
from gateway.config.advice import advice
from gateway.processors.connecting import connect
from gateway.tools.doctor import look_over
from tests.helpers.deployment import STRIPE_KEY
from tests.helpers.processes import free_port
from tests.helpers.receiver import Receiver

ECB_FILE = """<Envelope xmlns="http://www.ecb.int/vocabulary/2002-08-01/eurofxref">
<Cube><Cube time="{day}"><Cube currency="USD" rate="1.1"/></Cube></Cube></Envelope>"""


def examine(deployment):
    done = deployment.command_in_own_process("doctor", "--json")
    assert STRIPE_KEY not in done.stdout + done.stderr
    findings = [f for f in json.loads(done.stdout) if f["subject"] != "config"]
    return done.returncode, {(f["status"], f["subject"]): f["message"] for f in findings}


@pytest.mark.slow
def test_a_sound_deployment_passes_and_nothing_is_paid_or_sent(deployment, mailbox, receiver):
    receiver.body = ECB_FILE.format(day=datetime.now(UTC).date()).encode()
    deployment.stripe.add_charge(5000)
    deployment.start(rates={"source": "ecb", "ecb_url": receiver.url})

    status, findings = examine(deployment)

    subjects = ("ledger", "processors.stripe", "rates", "server.public_url", "email")
    assert (status, set(findings)) == (0, {("ok", subject) for subject in subjects})
    assert (deployment.paid(), mailbox.received) == ([], [])


@pytest.mark.slow
def test_each_connected_account_is_tried(deployment):
    deployment.stripe.disconnect("acct_gone")
    deployment.stripe.set_permission("dispute", "none")
    deployment.start(agent={"accounts": ["acct_gone", "acct_seller"]})

    status, findings = examine(deployment)

    assert status == 1
    assert "use the connected account acct_seller" in findings["ok", "processors.stripe"]
    assert findings["failed", "processors.stripe"] == (
        "Cannot use the connected account acct_gone: "
        "It is not connected to this Stripe account, or its id is wrong."
    )
    assert '"Disputes: Read"' in findings["warning", "processors.stripe"]
    assert deployment.paid() == []


@pytest.mark.slow
def test_each_broken_connection_is_named(deployment, receiver):
    deployment.start()
    deployment.stripe.set_permission("refund", "read")
    deployment.stripe.set_permission("credit_note", "none")
    receiver.body = ECB_FILE.format(day="2020-01-02").encode()
    (deployment.directory / "slack.key").write_text("xoxb-test")
    nowhere = free_port()
    with closing(Receiver()) as other_site:
        deployment.configure(
            server={"public_url": other_site.url, "port": int(deployment.url.rpartition(":")[2])},
            rates={"source": "ecb", "ecb_url": receiver.url},
            email={"host": "127.0.0.1", "port": nowhere, "from": "refunds@example.com"},
            slack={"bot_token": "file:slack.key", "base_url": f"http://127.0.0.1:{nowhere}"},
        )
        status, findings = examine(deployment)

    failed = {subject for outcome, subject in findings if outcome == "failed"}
    assert status == 1
    assert failed == {"processors.stripe", "rates", "server.public_url", "email", "slack"}
    assert "Refunds: Write" in findings["failed", "processors.stripe"]
    assert "credit notes only" in findings["warning", "processors.stripe"]
    assert "something else answered" in findings["failed", "server.public_url"]


def unsafe(deployment, **changes):
    config = load_config(deployment.configure(**changes).config_path)
    return {(f.status, f.subject) for f in look_over(config, connect(config, None))}


def test_unsafe_settings_are_flagged_only_for_real_money(deployment):
    lax = {
        "server": {"public_url": "http://refunds.example.com"},
        "agent": {"packs": [], "caps": {"daily": "unlimited"}},
    }
    assert unsafe(deployment, **lax) == set()

    (deployment.directory / "stripe.key").write_text("rk_live_notARealKey")

    assert unsafe(deployment) >= {
        ("failed", "server.public_url"),
        ("warning", "agents.support-bot.caps"),
        ("warning", "agents.support-bot.packs"),
        ("warning", "processors.stripe.webhook_secret"),
    }


def test_a_live_gateway_that_tells_nobody_is_flagged(deployment):
    (deployment.directory / "stripe.key").write_text("rk_live_notARealKey")
    silent = {("warning", "approvers"), ("warning", "operators")}
    assert unsafe(deployment, operators={"ops": {"email": "ops@example.com"}}) >= silent

    mail = {"host": "127.0.0.1", "from": "refunds@example.com"}
    approvers = {"finance": {"email": "finance@example.com"}}

    assert not unsafe(deployment, email=mail, approvers=approvers) & silent


def test_approvers_who_share_a_mailbox_or_a_slack_account_are_flagged(deployment):
    approvers = {
        "finance": {"email": "Team@example.com", "slack_user": "U0TEAM"},
        "owner": {"email": "team@example.com", "slack_user": "U0TEAM"},
    }

    said = " ".join(advice(load_config(deployment.configure(approvers=approvers).config_path)))

    assert "approvers.owner.email is also finance's" in said
    assert "approvers.owner.slack_user is also finance's" in said


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "https_proxy", "Https_Proxy"])
def test_a_proxy_that_is_set_and_unused_is_flagged(gateway, cli, monkeypatch, name):
    monkeypatch.setenv(name, f"http://gateway:hunter2@127.0.0.1:{free_port()}")

    output = cli("doctor", "--json").stdout

    said = [f["message"] for f in json.loads(output) if f["status"] == "warning"]
    assert f'{name} is set, but calls go directly. To use it, set "env:{name}".' in said
    assert "hunter2" not in output
