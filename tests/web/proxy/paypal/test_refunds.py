"""The official PayPal SDK against a running gateway."""

import logging

import pytest
import requests

from gateway.sandbox import CommitThenError, ErrorBeforeCommit, RateLimit
from tests.helpers import mcp_clients
from tests.helpers.api import data, error
from tests.helpers.checks import at_once
from tests.helpers.deployment import AGENT, OTHER_AGENT
from tests.helpers.paypal import PAYPAL_SECRET, connect, refused
from tests.web.proxy.wire import send


def poll(paypal, refund_id, agent=AGENT):
    return paypal.sdk(agent).payments.get_refund({"refund_id": refund_id}).body


def test_a_small_refund_is_encoded_afresh(paypal, gateway):
    capture = paypal.add_capture(5000)
    words = {"invoice_id": "R-7", "custom_id": "1001", "note_to_payer": "Désolé"}

    refund = paypal.refund(capture, 2050, key="mine", **words)

    [sent], [(request_id,)] = paypal.writes(), gateway.sql("SELECT id FROM movements")
    amount = {"value": "20.50", "currency_code": "USD"}
    assert sent.params == words | {"amount": amount, "invoice_id": f"R-7 {request_id}"}
    assert sent.headers["paypal-request-id"] == f"gateway-{request_id}"
    assert (refund.status, refund.amount.value, paypal.paid()) == ("COMPLETED", "20.50", [2050])
    assert poll(paypal, request_id).id == poll(paypal, refund.id).id == refund.id


def test_with_no_amount_the_rest_is_judged_and_sent_as_an_amount(paypal, gateway):
    captures = [paypal.add_capture(amount) for amount in (5000, 6000, 7000, 20000)]
    for capture in captures:
        paypal.add_refund(capture, 1000)
    call = paypal.sdk().payments.refund_captured_payment

    call({"capture_id": captures[0]["id"]})
    paypal.refund(captures[1])
    send(gateway, f"POST /paypal/v2/payments/captures/{captures[2]['id']}/refund")

    assert refused(paypal.refund, captures[3]).code == "APPROVAL_PENDING"
    sent = [one.params["amount"]["value"] for one in paypal.writes()]
    assert sent == ["40.00", "50.00", "60.00"]
    assert refused(paypal.refund, captures[0]).code == "DUPLICATE_REFUND"
    assert refused(paypal.refund, captures[0], 1).code == "CAPTURE_FULLY_REFUNDED"


@pytest.mark.parametrize("key", [None, "k"])
def test_a_hold_is_a_403_that_is_polled_or_repeated(paypal, gateway, key):
    capture = paypal.add_capture(50000)

    held = refused(paypal.refund, capture, 15000, key=key)

    request_id = held.gateway["id"]
    assert (held.status, held.name, held.code) == (403, "NOT_AUTHORIZED", "APPROVAL_PENDING")
    assert held.debug_id == request_id
    assert "No money has moved." in str(held)
    assert refused(paypal.refund, capture, 15000, key=key).gateway["id"] == request_id
    assert refused(poll, paypal, request_id).code == "APPROVAL_PENDING"
    assert refused(poll, paypal, request_id, OTHER_AGENT).status == 404
    assert paypal.writes() == []

    gateway.approve(request_id)

    [made] = paypal.refunds()
    assert poll(paypal, request_id).id == paypal.refund(capture, 15000, key=key).id == made["id"]
    assert paypal.paid() == [15000]


def test_rules_caps_and_approvers_deny_with_a_403(paypal, deployment):
    gateway = deployment.start(agent={"packs": ["support-refunds"], "caps": {"daily": "300 USD"}})
    disputed = paypal.add_capture(5000)
    paypal.add_dispute(disputed)
    held = refused(paypal.refund, paypal.add_capture(15000)).gateway["id"]
    gateway.reject(held, note="Not ours")

    by_rule = refused(paypal.refund, disputed, 1000)
    by_cap = refused(paypal.refund, paypal.add_capture(30001))
    by_person = refused(poll, paypal, held)

    assert {(e.status, e.code) for e in (by_rule, by_cap, by_person)} == {(403, "REFUND_DENIED")}
    assert by_rule.gateway["rules"] == ["tpl-refund-disputed-deny"]
    assert "gateway.cap.daily" in by_cap.gateway["rules"]
    assert (by_person.gateway["note"], paypal.writes()) == ("Not ours", [])


def test_a_repeat_never_pays_twice(paypal, gateway):
    capture = paypal.add_capture(5000)
    first = paypal.refund(capture, 1000, key="k")

    assert paypal.refund(capture, 1000, key="k").id == first.id
    assert refused(paypal.refund, capture, 1001, key="k").code == "IDEMPOTENCY_CONFLICT"
    for key in (None, "another"):
        assert refused(paypal.refund, capture, 1000, key=key).code == "DUPLICATE_REFUND"
    again = refused(paypal.refund, capture, 1000, note_to_payer="A second item")
    assert again.gateway["rules"] == ["gateway.possible-duplicate"]
    assert paypal.paid() == [1000]


def test_a_crowd_with_no_request_ids_gets_one_refund_for_each_amount(paypal, gateway):
    capture = paypal.add_capture(5000)
    call = f"POST /paypal/v2/payments/captures/{capture['id']}/refund"

    def ask(value):
        return send(gateway, call, {"amount": {"value": value, "currency_code": "USD"}})

    at_once(ask, ["10", "10.0", "10.00", "7"])

    assert (sorted(paypal.paid()), gateway.reserved()) == ([700, 1000], 1700)


async def test_a_repeat_by_another_interface_is_recognised(paypal, api, deployment):
    by_sdk, by_api = paypal.add_capture(5000), paypal.add_capture(5000)
    first = paypal.refund(by_sdk, 1000, key="k")
    made = data(api.refund(by_api, 1000), 201)

    error(api.refund(by_sdk, 1000), 409, "duplicate_refund")
    assert data(api.refund(by_sdk, 1000, key="k", currency="USD"))["externalRefundId"] == first.id
    assert refused(paypal.refund, by_api, 1000).gateway["id"] == made["id"]
    async with mcp_clients.connect(deployment) as client:
        asked = {"transactionId": by_sdk["id"], "amount": 1000, "reason": "other"}
        told = await mcp_clients.use(client, "refundkit_process_refund", **asked)

    assert [rule["id"] for rule in told["data"]["rules"]] == ["gateway.possible-duplicate"]
    assert paypal.paid() == [1000, 1000]


def test_a_refund_at_another_processor_is_polled_in_paypals_shape(paypal, gateway):
    made = gateway.refund(gateway.stripe.add_charge(5000), 1050)

    refund = poll(paypal, made.headers["gateway-id"])

    assert (refund.id, refund.amount.value) == (made.json()["id"], "10.50")


def test_a_refund_whose_answer_was_lost_is_found_by_a_repeat(paypal, gateway):
    capture = paypal.add_capture(5000)
    paypal.inject(CommitThenError(504))

    lost = refused(paypal.refund, capture, 1000)

    assert (lost.status, lost.code) == (503, "OUTCOME_UNKNOWN")
    assert lost.gateway["money_moved"] == "unknown"
    assert [paypal.refund(capture, 1000).id] == [one["id"] for one in paypal.refunds()]


def test_paypals_own_refusals_pass_through_and_reserve_nothing(paypal, gateway):
    capture = paypal.add_capture(5000)
    paypal.inject(ErrorBeforeCommit(422, code="REFUND_TIME_LIMIT_EXCEEDED"))
    assert refused(paypal.refund, capture, 900).code == "REFUND_TIME_LIMIT_EXCEEDED"

    paypal.inject(RateLimit())
    assert refused(paypal.refund, capture, 1000, key="k").status == 429
    assert gateway.reserved() == 0
    assert paypal.refund(capture, 1000, key="k").status == "COMPLETED"


def test_no_secret_or_token_of_paypals_is_in_an_answer_or_the_log(paypal, gateway, caplog):
    caplog.set_level(logging.DEBUG, "gateway")
    capture, answers = paypal.add_capture(5000), []
    read = f"/paypal/v2/payments/captures/{capture['id']}"

    def ask_everything():
        grant = {"grant_type": "client_credentials"}
        amount = {"amount": {"value": str(len(answers) + 1), "currency_code": "USD"}}
        answers.append(gateway.call("POST", "/paypal/v1/oauth2/token", data=grant))
        answers.append(gateway.call("GET", read))
        answers.append(gateway.call("POST", f"{read}/refund", json=amount))

    ask_everything()
    paypal.revoke_tokens()
    ask_everything()
    paypal.revoke_tokens()
    paypal.inject(ErrorBeforeCommit(401), path="/v1/oauth2/token", times=None)
    ask_everything()

    assert [one.status_code for one in answers] == [200, 200, 201] * 2 + [200, 503, 503]
    assert answers[0].json()["access_token"] == gateway.keys[AGENT]
    credentials = {one.headers["authorization"].split()[1] for one in paypal.requests}
    logged = str([vars(line) for line in caplog.records])
    seen = logged + str([(one.headers.raw, one.text) for one in answers])
    assert len(credentials) == 3
    assert [secret for secret in (PAYPAL_SECRET, *credentials) if secret in seen] == []
    assert gateway.keys[AGENT] not in logged + str(paypal.requests)


@pytest.mark.parametrize("prefix", ["/ops/refunds", "/paypal"])
def test_public_url_may_have_a_path(paypal, deployment, prefix):
    gateway = deployment.start(server={"public_url": deployment.url + prefix})
    with requests.Session() as session:
        for base in (f"{prefix}/paypal", f"{prefix}/paypal/", "/paypal"):
            sdk = connect(gateway.url + base, "anything", gateway.keys[AGENT], session)
            sdk.payments.refund_captured_payment({"capture_id": paypal.add_capture(500)["id"]})

    assert paypal.paid() == [500] * 3
