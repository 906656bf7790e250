"""What PayPal's surface turns away, and what it lets be read."""

import json

import pytest
import requests

from tests.helpers.api import data, error
from tests.helpers.deployment import AGENT
from tests.helpers.paypal import PAYPAL_SECRET, connect, refused
from tests.web.proxy.wire import send


def fault(gateway, capture, body):
    call = f"POST /paypal/v2/payments/captures/{capture['id']}/refund"
    status, answer = send(gateway, call, body)
    assert (status in (400, 422), answer["gateway"]) == (True, {"money_moved": "no"}), body
    [detail] = answer["details"]
    return detail.get("field", detail["issue"])


def test_an_amount_that_cannot_be_paid_exactly_is_never_rounded(paypal, api, deployment):
    deployment.start(rates={"usd_per_unit": {"HUF": "0.003", "TWD": "0.03"}})
    captures = {code: paypal.add_capture(500_000, code) for code in ("USD", "HUF", "TWD", "JPY")}
    malformed = (
        "1e2",
        "1E1",
        10,
        10.5,
        True,
        None,
        "",
        " 10",
        "10\n",
        "1,000",
        "10,50",
        "+1",
        "\u0661",
    )
    for currency, value in (
        *(("USD", "10.005"), ("HUF", "100.50"), ("TWD", "100.5"), ("JPY", "100.5")),
        *(("USD", one) for one in (*malformed, "NaN", "0", "-1", "0.001", "9" * 13, "5000.01")),
    ):
        amount = {"value": value, "currency_code": currency}
        assert fault(deployment, captures[currency], {"amount": amount}) == "/amount/value", value
    assert "only whole HUF" in refused(paypal.refund, captures["HUF"], 10_050).message
    error(api.refund(captures["HUF"], 10_050), 400, "validation_error")
    assert paypal.writes() == []

    for currency, value in (("USD", "10.500"), ("HUF", "100.00"), ("JPY", "100.0"), ("USD", ".5")):
        call = f"POST /paypal/v2/payments/captures/{captures[currency]['id']}/refund"
        send(deployment, call, {"amount": {"value": value, "currency_code": currency}})
    data(api.refund(captures["TWD"], 10_000), 201)
    sent = [one.params["amount"]["value"] for one in paypal.writes()]
    assert sent == ["10.50", "100", "100", "0.50", "100"]


def test_no_bad_body_is_taken_for_an_empty_one(paypal, gateway):
    capture = paypal.add_capture(5000)
    for field, value in (
        *(("payment_instruction", {}), ("ammount", {}), ("capture_id", "A"), ("invoice_id", 7)),
        *(("invoice_id", "i" * 128), ("note_to_payer", "a\0b"), ("note_to_payer", "a\nb")),
    ):
        assert fault(gateway, capture, {field: value}) == f"/{field}"
    for amount in ("10.00", 0, False, [], {}, {"value": "1"}, {"total": "1", "currency": "USD"}):
        assert fault(gateway, capture, {"amount": amount}).startswith("/amount")
    for currency in ("EUR", "dollars"):
        amount = {"value": "1", "currency_code": currency}
        assert fault(gateway, capture, {"amount": amount}) == "/amount/currency_code"
    for broken in (" ", "null", "[]", "amount=1", '{"amount": {"value": "1"'):
        assert fault(gateway, capture, broken) == "EXPECTED_JSON_BODY"
    path = f"/paypal/v2/payments/captures/{capture['id']}/refund"
    assert send(gateway, f"POST {path}?amount=1")[0] == 400
    assert paypal.writes() == []


def test_other_ways_to_move_money_never_reach_paypal(paypal, gateway):
    capture, asked = paypal.add_capture(5000)["id"], len(paypal.requests)
    at = f"/v2/payments/captures/{capture}"
    for call in (
        *(f"POST /v1/payments/{kind}/{capture}/refund" for kind in ("sale", "capture")),
        *("POST /v1/payments/payouts", "POST /v2/invoicing/invoices/I/refunds", "POST /nvp"),
        *("POST /v1/billing/subscriptions/S/cancel", "POST /v1/identity/generate-token"),
        *(f"{method} {at}/refund" for method in ("GET", "PUT", "PATCH", "DELETE")),
        *(f"POST {at}{end}" for end in ("", "/refund/", "//refund", "/Refund", "/refund;a=b")),
        *(f"POST {at}{end}" for end in ("/refund%20", "/refund%3Fa", "/../A/refund", "%00/refund")),
        *(f"GET {at}{end}" for end in ("/..", "%2F..%2F..", "%252F..", "%3Fa=b", "%23")),
        *(
            "POST /v2/payments/captures//refund",
            "GET /v1/oauth2/token",
            "GET /v1/reporting/balances",
        ),
    ):
        status, answer = send(gateway, call.replace(" ", " /paypal"), {})
        assert (status, answer["details"][0]["issue"]) == (403, "ROUTE_NOT_ALLOWED"), call

    as_another = {"capture_id": capture, "refund_id": "R", "paypal_auth_assertion": "e30.e30."}
    sdk = paypal.sdk().payments
    for call in (sdk.refund_captured_payment, sdk.get_refund):
        assert refused(call, as_another).details[0].field == "PayPal-Auth-Assertion"
    assert len(paypal.requests) == asked


def test_support_reads_pass_without_the_callers_headers(paypal, gateway):
    capture, sdk = paypal.add_capture(5000, email="ann@example.com"), paypal.sdk()
    dispute = paypal.add_dispute(capture)["dispute_id"]
    order_id = capture["supplementary_data"]["related_ids"]["order_id"]
    at = capture["create_time"]

    read = {"capture_id": capture["id"], "paypal_mock_response": "{}"}
    assert sdk.payments.get_captured_payment(read).body.amount.value == "50.00"
    assert sdk.orders.get_order({"id": order_id}).body.payer.email_address == "ann@example.com"
    found = sdk.transaction_search.search_transactions({"start_date": at, "end_date": at}).body
    assert found.transaction_details[0].transaction_info.transaction_id == capture["id"]
    assert dispute in json.dumps(send(gateway, "GET /paypal/v1/customer/disputes?page_size=1"))
    assert send(gateway, f"GET /paypal/v1/customer/disputes/{dispute}")[0] == 200
    assert refused(sdk.orders.get_order, {"id": "A" * 17}).code == "INVALID_RESOURCE_ID"
    assert not any("paypal-mock-response" in one.headers for one in paypal.requests)


def test_only_an_agents_key_gets_a_token(paypal, api, deployment):
    asked, capture = len(paypal.requests), {"capture_id": paypal.add_capture(500)["id"]}
    for secret in (PAYPAL_SECRET, deployment.keys[AGENT][:-1], deployment.keys["finance"]):
        with requests.Session() as session:
            sdk = connect(f"{deployment.url}/paypal", paypal.client_id, secret, session)
            with pytest.raises(Exception, match="ClientCredentialsAuth"):
                sdk.payments.refund_captured_payment(capture)

    token = "POST /paypal/v1/oauth2/token"
    assert (
        send(deployment, token, "grant_type=client_credentials", {})[1]["error"] == "invalid_client"
    )
    assert send(deployment, token, "grant_type=password")[0] == 400
    assert len(paypal.requests) == asked
