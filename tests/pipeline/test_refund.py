"""A refund that is allowed: what reaches Stripe, and what comes back."""

import base64

import pytest
import stripe

from gateway.sandbox import ErrorBeforeCommit
from tests.helpers.deployment import AGENT, STRIPE_KEY, is_sync

pytestmark = pytest.mark.both_databases


def test_a_small_refund_is_paid_with_one_read_and_one_write(gateway):
    charge = gateway.stripe.add_charge(5000)

    refund = gateway.sdk().refunds.create(
        {"charge": charge["id"], "amount": 2000, "reason": "duplicate", "metadata": {"ticket": "7"}}
    )

    [held_by_stripe] = gateway.stripe.refunds()
    assert (refund.id, refund.status, refund.amount) == (held_by_stripe["id"], "succeeded", 2000)
    assert held_by_stripe["reason"] == "duplicate"
    request_id = refund.last_response.headers["Gateway-Id"]
    assert held_by_stripe["metadata"] == {"ticket": "7", "gateway_refund": request_id}
    assert refund.last_response.request_id.startswith("req_")
    assert [request.method for request in gateway.stripe.requests] == ["GET", "POST"]
    assert gateway.reserved() == 2000


def test_the_call_is_encoded_afresh_with_the_charge_and_an_explicit_amount(gateway):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.add_refund(charge, 1500)

    gateway.sdk().refunds.create(
        {"payment_intent": charge["payment_intent"], "currency": "usd"},
        {"idempotency_key": "the-agents-key", "stripe_version": "2024-06-20"},
    )

    read, write = gateway.stripe.requests
    tag = write.params["metadata"]["gateway_refund"]
    assert write.params == {
        "charge": charge["id"],
        "amount": "3500",
        "metadata": {"gateway_refund": tag},
    }
    assert write.headers["idempotency-key"] == f"gateway-{tag}"
    assert write.headers["authorization"] == f"Bearer {STRIPE_KEY}"
    assert write.headers["stripe-version"] == "2024-06-20"
    assert read.headers["stripe-version"] == "2026-12-16.endive"
    assert gateway.keys[AGENT] not in repr([read.headers, write.headers])


def test_options_reach_stripe_and_expansion_is_a_read_afterwards(gateway):
    charge = gateway.stripe.add_charge(5000, email="Buyer@Example.com", method="sepa_debit")

    refund = gateway.sdk().refunds.create(
        {
            "charge": charge["id"],
            "amount": 100,
            "reverse_transfer": True,
            "refund_application_fee": False,
            "instructions_email": "buyer@example.com",
            "expand": ["charge"],
        }
    )

    [write] = gateway.writes()
    assert (refund.id[:4], refund.charge.id) == ("pyr_", charge["id"])
    assert write.params["reverse_transfer"] == "true"
    assert not {"refund_application_fee", "expand"} & set(write.params)
    assert write.params["instructions_email"] == "buyer@example.com"


def test_a_bad_expansion_cannot_make_a_paid_refund_look_refused(gateway):
    answer = gateway.refund(gateway.stripe.add_charge(5000), 100, **{"expand[]": "nonsense"})

    assert answer.json()["id"] == gateway.stripe.refunds()[0]["id"]
    assert gateway.reserved() == 100


def test_metadata_cannot_smuggle_a_parameter(gateway):
    text = "x&amount=4999;amount=4998 %26 +\n日本語"
    gateway.refund(gateway.stripe.add_charge(5000), 100, metadata={"a&amount=1": text})

    [refund] = gateway.stripe.refunds()
    assert (refund["amount"], refund["metadata"]["a&amount=1"]) == (100, text)


def test_parameters_in_the_query_string_are_judged_like_the_bodys(gateway):
    charge = gateway.stripe.add_charge(90000)

    answer = gateway.call("POST", "/v1/refunds?amount=50000", data={"charge": charge["id"]})

    assert answer.json()["error"]["code"] == "approval_pending"
    assert "500.00 USD" in answer.json()["error"]["message"]
    assert gateway.writes() == []


@pytest.mark.parametrize(("route", "answers_with"), [("refunds", "refund"), ("refund", "charge")])
def test_legacy_routes_enter_the_pipeline(gateway, route, answers_with):
    charge = gateway.stripe.add_charge(90000)
    path = f"/v1/charges/{charge['id']}/{route}"

    paid = gateway.call("POST", path, data={"amount": 1000})
    held = gateway.call("POST", path, data={"amount": 50000})

    assert paid.json()["object"] == answers_with
    assert held.json()["error"]["code"] == "approval_pending"
    assert gateway.paid() == [1000]


def test_the_oldest_route_expands_the_charge(gateway):
    charge = gateway.stripe.add_charge(5000)

    answer = gateway.call(
        "POST", f"/v1/charges/{charge['id']}/refund", data={"amount": 700, "expand[]": "refunds"}
    ).json()

    assert answer["amount_refunded"] == 700
    assert [refund["amount"] for refund in answer["refunds"]["data"]] == [700]


def test_the_oldest_route_still_reports_success_if_the_charge_cannot_be_read_back(gateway):
    charge = gateway.stripe.add_charge(5000)
    path, data = f"/v1/charges/{charge['id']}/refund", {"amount": 700}
    gateway.call("POST", path, data=data, headers={"Idempotency-Key": "k"})
    gateway.stripe.inject(ErrorBeforeCommit(500), method="GET", path="*", times=None)

    answer = gateway.call("POST", path, data=data, headers={"Idempotency-Key": "k"})

    assert answer.status_code == 200
    assert answer.json()["refunds"]["data"][0]["id"] == gateway.stripe.refunds()[0]["id"]


@pytest.mark.parametrize(
    "header",
    [
        lambda key: f"bearer {key}",
        lambda key: "Basic " + base64.b64encode(f"{key}:".encode()).decode(),
        lambda key: f"Basic {key}",
    ],
)
def test_every_form_of_authentication_that_stripe_takes(gateway, header):
    headers = {"Authorization": header(gateway.keys[AGENT])}
    gateway.refund(gateway.stripe.add_charge(5000), 100, headers=headers)

    assert gateway.paid() == [100]


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Basic !!!", f"Bearer {STRIPE_KEY}", "Bearer gw_test_" + "x" * 32]
)
def test_a_wrong_key_reaches_nothing(gateway, header):
    answer = gateway.refund(gateway.stripe.add_charge(5000), 100, headers={"Authorization": header})

    assert (answer.status_code, answer.json()["error"]["code"]) == (401, "invalid_api_key")
    assert STRIPE_KEY not in answer.text
    assert gateway.stripe.requests == []


def test_a_test_key_never_reaches_a_live_processor(deployment):
    (deployment.directory / "stripe.key").write_text("rk_live_notARealKey")
    gateway = deployment.start(wait=False)

    with pytest.raises(stripe.AuthenticationError, match="test key"):
        gateway.sdk().refunds.create({"charge": gateway.stripe.add_charge(5000)["id"]})
    assert gateway.call("GET", "/v1/charges").status_code == 401
    assert all(map(is_sync, gateway.stripe.requests))


def test_stripes_own_refusal_passes_through_and_frees_the_cap(gateway):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.add_dispute(charge)

    with pytest.raises(stripe.InvalidRequestError) as refusal:
        gateway.sdk().refunds.create({"charge": charge["id"]})

    assert refusal.value.code == "charge_disputed"
    assert refusal.value.request_id.startswith("req_")
    assert refusal.value.headers["Gateway-Money-Moved"] == "no"
    assert (gateway.paid(), gateway.states(), gateway.reserved()) == ([], ["failed"], 0)


@pytest.mark.parametrize("status", ["pending", "requires_action"])
def test_a_refund_that_stripe_has_yet_to_complete_counts(gateway, status):
    answer = gateway.refund(gateway.stripe.add_charge(5000, refund_status=status), 2000)

    assert answer.json()["status"] == status
    assert (gateway.states(), gateway.reserved()) == (["pending"], 2000)


def test_the_remainder_counts_refunds_beyond_the_first_page(gateway):
    charge = gateway.stripe.add_charge(9000, amount_captured=8000)
    gateway.refund(charge, 500)
    for _ in range(120):
        gateway.stripe.add_refund(charge, 10)
    gateway.stripe.set_refund_status(gateway.stripe.add_refund(charge, 3000), "failed")

    answer = gateway.refund(charge)

    assert answer.json()["amount"] == 8000 - 500 - 1200


def test_connected_accounts_must_be_granted(deployment):
    gateway = deployment.start(agent={"accounts": ["acct_mine"]})
    mine = gateway.stripe.add_charge(5000, account="acct_mine")
    theirs = gateway.stripe.add_charge(5000, account="acct_theirs")
    sdk = gateway.sdk()

    for call in (
        lambda options: sdk.refunds.create({"charge": theirs["id"]}, options),
        lambda options: sdk.charges.retrieve(theirs["id"], options=options),
    ):
        with pytest.raises(stripe.PermissionError) as refusal:
            call({"stripe_account": "acct_theirs"})
        assert refusal.value.error.code == "account_not_allowed"
    assert gateway.stripe.requests == []

    sdk.refunds.create({"charge": mine["id"]}, {"stripe_account": "acct_mine"})
    assert gateway.paid(mine) == [5000]
    assert {request.headers["stripe-account"] for request in gateway.stripe.requests} == {
        "acct_mine"
    }
