"""The official Adyen SDK against a running gateway."""

import base64
import logging

import pytest

from gateway.sandbox import CommitThenError, ErrorBeforeCommit, RateLimit
from tests.helpers import mcp_clients
from tests.helpers.adyen import ADYEN_KEY, WEBHOOK_PASSWORD, WEBHOOK_SECRET, connect, refused
from tests.helpers.api import data, error
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT
from tests.web.proxy.wire import send


def body(adyen, value=500):
    return {
        "merchantAccount": adyen.merchant_account,
        "amount": {"value": value, "currency": "USD"},
    }


def test_a_small_refund_is_encoded_afresh_and_pending_until_adyen_says(adyen, gateway):
    payment = adyen.pay(5000)

    answer = adyen.refund(payment, 2000, key="mine", reference="R-7", merchantRefundReason="RETURN")

    [sent], [(request_id,)] = adyen.writes(), gateway.sql("SELECT id FROM movements")
    words = {"reference": f"R-7 {request_id}", "merchantRefundReason": "RETURN"}
    assert sent.params == body(adyen, 2000) | words
    assert sent.headers["idempotency-key"] == f"gateway-{request_id}"
    assert (answer["status"], gateway.states(), adyen.paid()) == ("received", ["pending"], [2000])
    adyen.post_events()
    eventually(lambda: gateway.states() == ["succeeded"])


@pytest.mark.parametrize("key", [None, "k"])
def test_a_hold_is_a_403_until_a_repeat_finds_it_paid(adyen, gateway, key):
    payment = adyen.pay(50000)

    held = refused(adyen.refund, payment, 15000, key=key)

    assert (held.status_code, held.code) == (403, "approval_pending")
    assert "No money has moved." in str(held)
    assert refused(adyen.refund, payment, 15000, key=key).gateway["id"] == held.gateway["id"]
    assert adyen.writes() == []

    gateway.approve(held.gateway["id"])

    [made] = adyen.refunds()
    assert adyen.refund(payment, 15000, key=key)["pspReference"] == made["id"]
    adyen.post_events()
    eventually(lambda: gateway.states() == ["succeeded"])
    assert adyen.refund(payment, 15000, key=key)["pspReference"] == made["id"]
    assert adyen.paid() == [15000]


def test_rules_and_caps_deny_with_a_403(adyen, deployment):
    deployment.start(agent={"packs": ["support-refunds"], "caps": {"daily": "30 USD"}})
    disputed = adyen.pay(5000)
    adyen.add_dispute(disputed)

    by_cap = refused(adyen.refund, adyen.pay(5000), 3001)
    by_rule = refused(adyen.refund, disputed, 1000)

    assert {(e.status_code, e.code) for e in (by_rule, by_cap)} == {(403, "refund_denied")}
    assert by_rule.gateway["rules"] == ["tpl-refund-disputed-deny"]
    assert (by_cap.gateway["rules"], adyen.writes()) == (["gateway.cap.daily"], [])


def test_a_repeat_never_pays_twice_though_adyen_has_said_nothing_yet(adyen, gateway):
    payment = adyen.pay(2500)
    first = adyen.refund(payment, 1000, key="k")

    assert adyen.refund(payment, 1000, key="k") == first
    assert refused(adyen.refund, payment, 1001, key="k").code == "idempotency_conflict"
    for key in (None, "another"):
        assert refused(adyen.refund, payment, 1000, key=key).code == "duplicate_refund"
    assert refused(adyen.refund, payment, 1501).code == "amount_too_large"
    again = refused(adyen.refund, payment, 1000, reference="A second item")
    assert again.gateway["rules"] == ["gateway.possible-duplicate"]
    assert adyen.paid() == [1000]


def test_the_repeat_of_a_refund_that_has_since_failed_says_so(adyen, gateway):
    payment = adyen.pay(5000, refund_status="failed")
    adyen.refund(payment, 1000, key="k")
    adyen.post_events()
    eventually(lambda: gateway.states() == ["failed"])

    failed = refused(adyen.refund, payment, 1000, key="k")

    assert (failed.code, failed.gateway["money_moved"], adyen.paid()) == ("refund_failed", "no", [])


async def test_a_repeat_by_another_interface_is_recognised(adyen, api, deployment):
    by_sdk, by_api = adyen.pay(5000), adyen.pay(5000)
    adyen.refund(by_sdk, 1000, key="k", merchantRefundReason="OTHER")
    made = data(api.refund(by_api, 1000), 201)

    error(api.refund(by_sdk, 1000, reason="other"), 409, "duplicate_refund")
    assert refused(adyen.refund, by_api, 1000).gateway["id"] == made["id"]
    async with mcp_clients.connect(deployment) as client:
        asked = {"transactionId": by_sdk["id"], "amount": 1000, "reason": "other"}
        told = await mcp_clients.use(client, "refundkit_process_refund", **asked)

    assert (told["error"]["code"], adyen.paid()) == ("duplicate_refund", [1000, 1000])


def test_a_refund_whose_answer_was_lost_is_found_by_a_repeat(adyen, gateway):
    payment = adyen.pay(5000)
    adyen.inject(CommitThenError(504))

    lost = refused(adyen.refund, payment, 1000)

    assert (lost.status_code, lost.code) == (503, "outcome_unknown")
    gateway.pass_time(lambda: gateway.states() == ["pending"], seconds=5)
    assert [adyen.refund(payment, 1000)["pspReference"]] == [one["id"] for one in adyen.refunds()]


def test_adyens_own_refusals_pass_through_and_reserve_nothing(adyen, gateway):
    payment = adyen.pay(5000)
    adyen.inject(ErrorBeforeCommit(422, code="137"))
    assert refused(adyen.refund, payment, 900).code == "137"

    adyen.inject(RateLimit())
    assert refused(adyen.refund, payment, 1000, key="k").status_code == 429
    assert gateway.reserved() == 0
    assert adyen.refund(payment, 1000, key="k")["status"] == "received"


def test_no_key_of_adyens_is_in_an_answer_or_the_log(adyen, gateway, caplog):
    caplog.set_level(logging.DEBUG, "gateway")
    path = f"/adyen/v72/payments/{adyen.pay(5000)['id']}/refunds"

    answers = [gateway.call("POST", path, json=body(adyen))]
    for status in (401, 403):
        adyen.inject(ErrorBeforeCommit(status))
        answers.append(gateway.call("POST", path, json=body(adyen, status)))

    assert [one.status_code for one in answers] == [201, 503, 403]
    logged = str([vars(line) for line in caplog.records])
    seen = logged + str([(one.headers.raw, one.text) for one in answers])
    assert [one for one in (ADYEN_KEY, WEBHOOK_SECRET, WEBHOOK_PASSWORD) if one in seen] == []
    assert gateway.keys[AGENT] not in logged + str(adyen.requests)


def test_the_key_may_be_a_password_and_the_version_any(adyen, gateway):
    basic = base64.b64encode(f"ws@Company.Shop:{gateway.keys[AGENT]}".encode()).decode()
    for start in ("v68", "checkout/v71"):
        call = f"POST /adyen/{start}/payments/{adyen.pay(5000)['id']}/refunds"
        assert send(gateway, call, body(adyen), {"Authorization": f"Basic {basic}"})[0] == 201

    assert [one.path[:5] for one in adyen.writes()] == ["/v72/"] * 2


@pytest.mark.parametrize("platform", ["test", "live"])
@pytest.mark.parametrize("prefix", ["", "/ops/refunds", "/adyen", "/checkout-ops"])
def test_the_sdk_reaches_the_gateway_in_either_mode(adyen, deployment, platform, prefix):
    gateway = deployment.start(server={"public_url": deployment.url + prefix})
    sdk = connect(f"{gateway.url}{prefix}/adyen", gateway.keys[AGENT])
    sdk.client.platform, sdk.client.live_endpoint_prefix = platform, "1797a841fbb37ca7-Shop"

    sdk.checkout.modifications_api.refund_captured_payment(body(adyen), adyen.pay(5000)["id"])

    assert adyen.paid() == [500]
