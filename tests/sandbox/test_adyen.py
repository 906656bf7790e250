"""The fake Adyen, through the official SDK and against Adyen's OpenAPI documents."""

import base64
import csv
import json
from contextlib import closing
from functools import cache

import pytest
from Adyen.util import is_valid_hmac_notification
from jsonschema import Draft202012Validator

from gateway.sandbox import (
    AdyenSandbox,
    CommitThenError,
    Delay,
    ErrorBeforeCommit,
    RateLimit,
    Request,
)
from tests.helpers.adyen import WEBHOOK_SECRET, AdyenSide, connect, refused
from tests.helpers.deployment import AGENT
from tests.helpers.receiver import Receiver
from tests.helpers.tools import public_data

DAY = 24 * 60 * 60
SHOP = {"merchantAccount": "SandboxShop"}
CARD_PAYMENT = SHOP | {
    "amount": {"value": 5000, "currency": "EUR"},
    "reference": "order-7",
    "returnUrl": "https://shop.example/back",
    "paymentMethod": {"type": "scheme", "encryptedCardNumber": "test_4111111111111111"},
}
DISPUTE_EVENTS = (
    *("REQUEST_FOR_INFORMATION", "NOTIFICATION_OF_CHARGEBACK"),
    *("CHARGEBACK", "CHARGEBACK_REVERSED", "SECOND_CHARGEBACK"),
)


@pytest.fixture
def sandbox(clock):
    return AdyenSandbox(clock=clock, seed=1)


@pytest.fixture
def checkout(sandbox, server):
    return connect(server.url, sandbox.api_key).checkout


@pytest.fixture
def refund(checkout):
    def ask(payment, value, key=None, **fields):
        request = SHOP | {"amount": {"value": value, "currency": "USD"}} | fields
        return checkout.modifications_api.refund_captured_payment(
            request, payment["id"], key
        ).message

    return ask


@pytest.fixture
def payment(sandbox):
    paid = sandbox.add_payment(5000, reference="order-1")
    sandbox.take_events()
    return paid


def items(*events):
    return [
        one["NotificationRequestItem"] for event in events for one in event["notificationItems"]
    ]


def outcomes(sandbox):
    return [(item["eventCode"], item["success"]) for item in items(*sandbox.take_events())]


def rows(sandbox, *period, **options):
    return list(csv.DictReader(sandbox.report(*period, **options).splitlines()))


def make_every_event(sandbox):
    paid = sandbox.add_payment(5000, customer=sandbox.add_customer("ada@example.com"))
    for status in ("failed", "reversed"):
        sandbox.set_refund_status(sandbox.add_refund(paid, 100), status)
    sandbox.add_refund(paid, 9000)
    sandbox.add_refund(None, 300)
    for event in DISPUTE_EVENTS:
        sandbox.add_dispute(paid, event)
    captured, cancelled, unwanted = (sandbox.add_payment(900, capture="manual") for _ in range(3))
    sandbox.capture(captured)
    sandbox.fail_capture(captured)
    sandbox.cancel(cancelled)
    sandbox.reverse(unwanted)
    sandbox.add_payment(700, refused=True)
    return sandbox.take_events()


def test_a_refund_is_received_and_its_outcome_comes_by_webhook(sandbox, payment, refund):
    answer = refund(payment, 1200, reference="ref_1")

    [item] = items(*sandbox.take_events())
    assert (answer["status"], item["eventCode"], item["success"]) == ("received", "REFUND", "true")
    assert (item["pspReference"], item["originalReference"]) == (
        answer["pspReference"],
        payment["id"],
    )
    assert (item["merchantReference"], item["eventDate"]) == ("ref_1", "2027-01-15T09:00:00+01:00")
    held = {"id": answer["pspReference"], "payment": payment["id"], "status": "succeeded"}
    assert sandbox.refunds(payment) == [
        held | {"amount": 1200, "currency": "USD", "reference": "ref_1"}
    ]


def test_a_refund_that_cannot_be_paid_is_received_all_the_same(sandbox, payment, refund):
    uncaptured, disputed = sandbox.add_payment(500, capture="manual"), sandbox.add_payment(500)
    sandbox.add_dispute(disputed)
    refund(payment, 4000)
    sandbox.take_events()

    answers = [refund(payment, 1001), refund(uncaptured, 1), refund(disputed, 1)]
    answers.append(refund(payment, 1, amount={"value": 1, "currency": "EUR"}))

    assert [answer["status"] for answer in answers] == ["received"] * 4
    told = items(*sandbox.take_events())
    assert [item["success"] for item in told] == ["false"] * 4
    assert told[0]["merchantReference"] == "order-1"
    assert [one["status"] for one in sandbox.refunds()] == ["succeeded"] + ["rejected"] * 4
    assert [row["Record Type"] for row in rows(sandbox)].count("SentForRefund") == 1


def test_a_refund_holds_its_amount_until_it_fails(sandbox, refund):
    paid = sandbox.add_payment(500, refund_status="received")
    first = refund(paid, 500)["pspReference"]
    assert outcomes(sandbox) == [("AUTHORISATION", "true")]

    refund(paid, 500)
    sandbox.set_refund_status(first, "failed")
    refund(paid, 500)

    assert outcomes(sandbox) == [("REFUND", "false"), ("REFUND", "true"), ("REFUND_FAILED", "true")]
    assert [one["status"] for one in sandbox.refunds()] == ["failed", "rejected", "received"]
    with pytest.raises(ValueError, match="failed cannot become succeeded"):
        sandbox.set_refund_status(first, "succeeded")


def test_a_key_replays_until_it_expires(sandbox, clock, payment, refund):
    first = refund(payment, 100, "k" * 64)
    clock.now += 7 * DAY - 1
    assert refund(payment, 200, "k" * 64) == first

    clock.now += 1
    refund(payment, 300, "k" * 64)

    assert [one["amount"] for one in sandbox.refunds()] == [100, 300]
    assert refused(refund, payment, 100, "k" * 65).status_code == 400


def test_a_key_in_use_is_a_transient_error(sandbox, payment, refund):
    sandbox.inject(Delay(5))
    body = json.dumps(SHOP | {"amount": {"value": 100, "currency": "USD"}}).encode()
    headers = {"X-API-Key": sandbox.api_key, "Idempotency-Key": "k"}
    slow = sandbox.receive(Request("POST", f"/v71/payments/{payment['id']}/refunds", headers, body))

    error = refused(refund, payment, 100, "k")

    assert (error.status_code, error.code, error.headers["transient-error"]) == (409, "704", "true")
    assert slow.finish().json() == refund(payment, 100, "k")
    assert len(sandbox.refunds()) == 1


@pytest.mark.parametrize(
    ("fault", "status", "kind", "made"),
    [
        (RateLimit(), 429, "validation", 0),
        (ErrorBeforeCommit(403), 403, "security", 0),
        (ErrorBeforeCommit(503), 503, "internal", 0),
        (CommitThenError(500), 500, "internal", 1),
    ],
)
def test_a_retry_after_a_fault_pays_once(sandbox, payment, refund, fault, status, kind, made):
    sandbox.inject(fault)

    error = refused(refund, payment, 100, "k")

    assert (error.status_code, error.body["errorType"], len(sandbox.refunds())) == (
        status,
        kind,
        made,
    )
    assert [refund(payment, 100, "k")["pspReference"]] == [one["id"] for one in sandbox.refunds()]


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"merchantAccount": "Other"}, 403, "901"),
        ({"amount": None}, 422, "100"),
        ({"amount": {"value": 0, "currency": "USD"}}, 422, "137"),
        ({"amount": {"value": 1, "currency": "usd"}}, 422, "138"),
        ({"reference": "r" * 81}, 400, "702"),
        ({"merchantRefundReason": "SORRY"}, 400, "702"),
        ({"metadata": {}}, 400, "702"),
    ],
)
def test_a_bad_request_is_refused(sandbox, payment, refund, fields, status, code):
    error = refused(refund, payment, 100, **fields)

    assert (error.status_code, error.code, sandbox.refunds()) == (status, code, [])


def test_the_key_its_role_the_payment_and_the_route_must_exist(
    sandbox, server, checkout, payment, refund
):
    stranger = connect(server.url, "wrong").checkout.payments_api
    assert refused(stranger.payment_methods, SHOP).status_code == 401
    assert refused(refund, {"id": "X" * 16}, 100).code == "167"
    assert refused(checkout.modifications_api.cancel_authorised_payment, SHOP).status_code == 404
    assert sandbox.requests[-1].path == "/v72/cancels"

    sandbox.revoke_role()

    assert refused(refund, payment, 100).status_code == 403
    assert checkout.payments_api.payment_methods(SHOP).status_code == 200


def test_a_reversal_cancels_or_refunds(sandbox, checkout):
    uncaptured = sandbox.add_payment(900, capture="manual")["id"]
    captured = checkout.payments_api.payments(CARD_PAYMENT).message["pspReference"]
    assert outcomes(sandbox) == [("AUTHORISATION", "true")] * 2

    for paid in (uncaptured, captured):
        checkout.modifications_api.refund_or_cancel_payment(SHOP, paid)

    actions = [
        one["additionalData"]["modification.action"] for one in items(*sandbox.take_events())
    ]
    assert actions == ["cancel", "refund"]
    assert [(one["payment"], one["amount"]) for one in sandbox.refunds()] == [(captured, 5000)]


def test_a_dispute_may_have_only_the_payments_reference(sandbox, payment):
    own = sandbox.add_dispute(payment)["id"]
    sandbox.add_dispute(payment, "CHARGEBACK_REVERSED", has_own_reference=False)

    told = [
        (one["pspReference"], one.get("originalReference")) for one in items(*sandbox.take_events())
    ]
    assert told == [(own, payment["id"]), (payment["id"], None)]


def test_the_sdk_accepts_the_signature_of_every_item_in_a_batch(sandbox):
    events = make_every_event(sandbox)
    assert "Authorization" not in sandbox.sign(events[0], WEBHOOK_SECRET).headers
    sandbox.webhook_password = "open"

    webhook = sandbox.sign(sandbox.batch(events), WEBHOOK_SECRET)

    signed = items(json.loads(webhook.body))
    assert [is_valid_hmac_notification(one, WEBHOOK_SECRET) for one in signed] == [True] * len(
        events
    )
    assert not is_valid_hmac_notification(signed[-1], "AB" * 32)
    assert signed[0]["additionalData"]["shopperEmail"] == "ada@example.com"
    assert webhook.headers["Authorization"] == "Basic " + base64.b64encode(b"adyen:open").decode()


def test_the_report_moves_each_amount_between_registers(sandbox, clock, payment):
    made = sandbox.add_refund(payment, 1200, reference="ref_1")
    sandbox.set_refund_status(sandbox.add_refund(payment, 300), "failed")
    clock.now += DAY

    report = rows(sandbox)

    columns = ("Record Type", "Received (PC)", "Authorised (PC)", "Captured (PC)", "Payable (SC)")
    assert [",".join(row[name] for name in columns) for row in report] == [
        "Received,50.00,,,",
        "Authorised,-50.00,50.00,,",
        "SentForSettle,,-50.00,50.00,",
        "SentForRefund,,,-12.00,",
        "SentForRefund,,,-3.00,",
        "RefundFailed,,,3.00,",
        "Settled,,,-50.00,50.00",
        "Fee,,,,-0.02",
        "Refunded,,,12.00,-12.00",
    ]
    names = [report[-1][name] for name in report[-1] if "Reference" in name]
    assert names == [payment["id"], "order-1", "ref_1", made["id"], ""]
    assert (rows(sandbox, None, clock.now), rows(sandbox, clock.now)) == (report[:6], report[6:])


def test_the_report_is_in_the_accounts_zone_and_adyens_decimals(sandbox, clock):
    for currency in ("CLP", "IDR", "KWD"):
        sandbox.add_payment(12345, currency, email="ada@example.com", created=clock.now - 180 * DAY)

    report = [row for row in rows(sandbox) if row["Record Type"] == "Authorised"]

    assert [row["Main Amount"] for row in report] == ["123.45", "12345.00", "12.345"]
    assert (report[0]["Booking Date"], report[0]["TimeZone"]) == ("2026-07-19 10:00:00", "CEST")
    assert report[0]["Shopper Email"] == "ada@example.com"
    plain = sandbox.report(zone="America/New_York", shopper_columns=False)
    assert "2026-07-19 04:00:00,EDT" in plain
    assert "ada@" not in plain


@cache
def document(name):
    return json.loads(public_data(f"specs/adyen/{name}.json").read_text())


def validate(body, described, spec):
    schema = described["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": spec["components"]}).validate(body)


@pytest.mark.slow
def test_every_webhook_fits_the_openapi_document(sandbox):
    spec, seen = document("Webhooks-v1"), set()
    for event in make_every_event(sandbox):
        body = json.loads(sandbox.sign(event, WEBHOOK_SECRET).body)
        seen.add(code := items(body)[0]["eventCode"])
        validate(body, spec["webhooks"][f"/{code}"]["post"]["requestBody"], spec)

    assert len(seen) == 14


@pytest.mark.slow
def test_every_answer_fits_the_openapi_document(sandbox, payment):
    spec, refunds = document("CheckoutService-v72"), "/payments/{paymentPspReference}/refunds"
    asked = SHOP | {"amount": {"value": 1, "currency": "USD"}, "reference": "r"}

    def answer(route, body, key=sandbox.api_key):
        path = "/v72" + route.format(paymentPspReference=payment["id"])
        got = sandbox.handle(Request("POST", path, {"X-API-Key": key}, json.dumps(body).encode()))
        validate(got.json(), spec["paths"][route]["post"]["responses"][str(got.status)], spec)
        return got.status

    assert answer("/paymentMethods", SHOP) == answer("/payments", CARD_PAYMENT) == 200
    assert answer("/payments", CARD_PAYMENT | {"returnUrl": ""}) == 422
    assert answer(refunds, asked | {"merchantRefundReason": "RETURN"}) == 201
    assert answer("/payments/{paymentPspReference}/reversals", SHOP | {"reference": "r"}) == 201
    assert [answer(refunds, body) for body in ([], {}, SHOP)] == [400, 403, 422]
    assert answer(refunds, asked, key="wrong") == 401
    sandbox.inject(ErrorBeforeCommit())
    assert answer(refunds, asked) == 500


def test_the_side_configures_a_deployment_and_asks_through_the_sdk(deployment, monkeypatch):
    with AdyenSide(deployment, merchant_account="Shop", timeout="5s") as adyen:
        settings = deployment.settings["processors"]["adyen"]
        assert (settings["merchant_account"], settings["timeout"]) == ("Shop", "5s")
        paid = adyen.add_payment(500)

        monkeypatch.setattr(deployment, "url", adyen.server.url)
        assert refused(adyen.refund, paid, 100, headers={"X-Note": "n"}).status_code == 401
        [asked] = adyen.writes()
        assert asked.path == f"/adyen/v72/payments/{paid['id']}/refunds"
        assert (asked.headers["x-api-key"], asked.headers["x-note"]) == (
            deployment.keys[AGENT],
            "n",
        )

        monkeypatch.setattr(adyen, "sdk", lambda _: connect(adyen.server.url, adyen.api_key))
        for key in ("first", "first", "second"):
            adyen.refund(paid, 300, key=key)
        assert (adyen.paid(), len(adyen.refunds())) == ([300], 2)


@pytest.mark.parametrize("password", [True, False])
def test_the_side_posts_a_payments_webhook(deployment, monkeypatch, password):
    with closing(Receiver()) as receiver, AdyenSide(deployment, password=password) as adyen:
        monkeypatch.setattr(deployment, "url", receiver.url)
        paid = adyen.pay(500)

    [got] = receiver.received
    assert items(got.event)[0]["pspReference"] == paid["id"]
    assert is_valid_hmac_notification(got.event, (deployment.directory / "adyen.hook").read_text())
    settings = deployment.settings["processors"]["adyen"]
    assert ("Authorization" in got.headers) == ("webhook_password" in settings) == password
