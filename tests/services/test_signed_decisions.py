"""A help desk decides in an approver's name."""

import json
import secrets
from datetime import timedelta

import pytest
from standardwebhooks.webhooks import Webhook

from gateway.app.runtime import check_secrets
from gateway.auth.webhook_signing import new_secret
from gateway.config import load_config
from gateway.ledger import CommitInDoubt, LedgerUnavailable
from gateway.support.tomlfile import FileError
from tests.helpers.checks import at_once
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT, OVER_100

pytestmark = pytest.mark.both_databases

SECRETS = {"finance": new_secret(), "owner": new_secret()}


@pytest.fixture
def gateway(deployment, callbacks):
    for name, secret in SECRETS.items():
        (deployment.directory / f"{name}.key").write_text(secret)
    approvers = {name: {"decision_secret": f"file:{name}.key"} for name in SECRETS}
    return deployment.start(approvers=approvers)


@pytest.fixture
def held(gateway):
    return gateway.record(gateway.hold(gateway.stripe.add_charge(90000), 20000))


def post(gateway, body, secret, message_id=None, age=timedelta()):
    message_id, now = message_id or secrets.token_hex(8), gateway.clock() - age
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }
    return gateway.http.post("/hooks/decisions", content=body, headers=headers)


def decide(gateway, held, *, secret=None, message_id=None, age=timedelta(), **fields):
    message = {"approval": held.approval.id, "digest": held.approval.digest}
    message |= {"approver": "finance", "decision": "approve"} | fields
    secret = secret or SECRETS[message["approver"]]
    return post(gateway, json.dumps(message), secret, message_id, age)


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def test_an_event_has_all_that_is_needed_to_approve_less(gateway, callbacks):
    desk = {"url": callbacks.url, "secret": "file:callback.key", "events": "approval.pending"}
    gateway.start(webhooks={"desk": desk}).hold(gateway.stripe.add_charge(90000), 20000)
    approval = eventually(callbacks.events)[0]["data"]["approval"]

    message = {"approval": approval["id"], "digest": approval["digest"], "approver": "owner"}
    message |= {"decision": "approve", "amount": 15000, "note": "Less shipping."}
    data = post(gateway, json.dumps(message), SECRETS["owner"]).json()["data"]

    assert gateway.paid() == [15000]
    assert (data["money_moved"], data["approval"]["decided_by"]) == ("yes", "owner")
    assert data["approval"]["note"] == "Less shipping."


def test_a_rejection_is_final(gateway, held):
    assert decide(gateway, held, decision="reject").json()["data"]["state"] == "rejected"
    assert refusal(decide(gateway, held)) == (409, "already_decided")
    assert gateway.paid() == []


def test_only_the_named_approvers_fresh_signature_counts(gateway, held, callbacks):
    answers = [
        decide(gateway, held, secret=callbacks.secret),
        decide(gateway, held, secret=SECRETS["owner"]),
        decide(gateway, held, secret=SECRETS["owner"], approver="nobody"),
        decide(gateway, held, age=timedelta(minutes=6)),
        gateway.call("POST", "/hooks/decisions", json={}),
    ]

    assert {refusal(answer) for answer in answers} == {(401, "invalid_signature")}
    assert gateway.states() == ["held"]


def test_a_decision_is_bound_to_the_request_as_it_stands(gateway, held):
    other = gateway.record(gateway.hold(gateway.stripe.add_charge(90000), 20000))
    assert refusal(decide(gateway, held, digest=other.approval.digest)) == (409, "digest_mismatch")

    gateway.sql("UPDATE movements SET amount = 80000 WHERE id = ?", held.id)
    assert refusal(decide(gateway, held)) == (409, "digest_mismatch")
    assert gateway.paid() == []


@pytest.mark.slow
def test_an_approval_that_met_an_obstacle_cannot_be_replayed_later(gateway, held):
    gateway.command("freeze", AGENT)
    blocked = decide(gateway, held, message_id="msg_1")
    assert refusal(blocked) == (409, "still_held")
    gateway.command("unfreeze", AGENT)

    replay = decide(gateway.start(), held, message_id="msg_1")

    assert refusal(replay) == (409, "message_replayed")
    assert (replay.json()["data"]["state"], gateway.paid()) == ("held", [])
    assert decide(gateway, held, message_id="msg_2").status_code == 200
    assert gateway.paid() == [20000]


def test_of_copies_that_arrive_together_one_is_heard(gateway, held):
    answers = at_once(lambda _: decide(gateway, held, message_id="msg_1"), range(6))

    refused = [refusal(answer) for answer in answers if answer.status_code != 200]
    assert refused == [(409, "message_replayed")] * 5
    assert gateway.paid() == [20000]


def test_a_change_has_to_be_seen(gateway, held):
    gateway.stripe.add_refund({"id": held.movement.payment_id}, 1000)

    assert decide(gateway, held, seen=2).json()["error"]["param"] == "seen"
    answer = decide(gateway, held).json()
    assert "now come to 10.00 USD" in answer["error"]["message"]
    assert refusal(decide(gateway, held)) == (409, "still_held")

    assert decide(gateway, held, seen=answer["data"]["seen"]).status_code == 200
    assert gateway.paid() == [1000, 20000]


def test_limits_and_quorums_hold(gateway):
    gateway.start(rules=[OVER_100 | {"approvals": 2}], approvers={"finance": {"limit": "150 USD"}})
    held = gateway.record(gateway.hold(gateway.stripe.add_charge(90000), 20000))

    assert "over your limit" in decide(gateway, held).json()["error"]["message"]
    for _ in range(2):
        assert decide(gateway, held, amount=15000).json()["data"]["state"] == "held"
    decide(gateway, held, approver="owner")

    assert gateway.paid() == [15000]


def test_a_bad_message_names_its_fault_and_decides_nothing(gateway, held):
    for bad in (
        *({"amount": amount} for amount in (0, -1, 150.5, "15000", True, 20001)),
        {"ammount": 15000},
        {"decision": "maybe"},
        {"note": "x" * 501},
        {"note": "\0"},
        {"approval": "apr_unknown"},
    ):
        assert [decide(gateway, held, **bad).json()["error"]["param"]] == list(bad)
    for body in ("", "[]", "[" * 10000):
        assert refusal(post(gateway, body, SECRETS["finance"])) == (400, "invalid_request")

    assert gateway.states() == ["held"]


def test_an_agents_secret_cannot_be_a_decision_secret_however_it_is_written(deployment, callbacks):
    (deployment.directory / "copy.key").write_text(callbacks.secret[len("whsec_") :].rstrip("="))
    deployment.configure(approvers={"finance": {"decision_secret": "file:copy.key"}})

    with pytest.raises(FileError, match=f"same as agents.{AGENT}.callback_secret"):
        check_secrets(load_config(deployment.config_path))


@pytest.mark.parametrize(
    ("error", "code"),
    [(CommitInDoubt, "outcome_unknown"), (LedgerUnavailable, "gateway_unavailable")],
)
def test_an_approval_that_may_have_been_kept_is_not_called_unsent(
    gateway, held, monkeypatch, error, code
):
    def fail(*_):
        raise error

    monkeypatch.setattr("gateway.pipeline.approval._approve", fail)

    assert refusal(decide(gateway, held)) == (503, code)
