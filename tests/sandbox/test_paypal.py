"""The PayPal sandbox, through the official SDK and, where that cannot reach, plain HTTP."""

import json
from types import SimpleNamespace

import httpx
import pytest
import requests

from gateway.sandbox import (
    CommitThenError,
    Delay,
    ErrorBeforeCommit,
    PayPalSandbox,
    RateLimit,
    Request,
    SandboxServer,
)
from gateway.sandbox.paypal import listing
from gateway.sandbox.paypal.records import rfc3339
from tests.helpers.clock import ControlledClock
from tests.helpers.deployment import AGENT
from tests.helpers.paypal import PAYPAL_SECRET, WEBHOOK_ID, PayPalSide, connect, refused

HOUR, DAY = 3600, 86_400
GRANT = {"grant_type": "client_credentials"}


@pytest.fixture
def sandbox(clock):
    return PayPalSandbox(clock=clock, search_lag_seconds=HOUR, token_lifetime_seconds=99 * DAY)


@pytest.fixture
def sdk(sandbox, server):
    with requests.Session() as session:
        yield connect(server.url, sandbox.client_id, sandbox.api_key, session)


@pytest.fixture
def http(sandbox, server):
    with httpx.Client(base_url=server.url, trust_env=False, verify=False) as client:
        client.headers["Authorization"] = f"Bearer {grant(client, sandbox)['access_token']}"
        yield client


@pytest.fixture
def refund(sdk):
    def refund(capture, value=None, currency="USD", *, key=None, **fields):
        amount = {"amount": {"value": value, "currency_code": currency}} if value else {}
        call = {"capture_id": capture["id"], "paypal_request_id": key, "body": amount | fields}
        return sdk.payments.refund_captured_payment(call | {"prefer": "return=representation"})

    return refund


@pytest.fixture
def search(sdk, clock):
    def search(start=-DAY, end=0, **query):
        period = {"start_date": rfc3339(clock.now + start), "end_date": rfc3339(clock.now + end)}
        return sdk.transaction_search.search_transactions(period | query).body

    return search


def grant(http, sandbox, secret=None):
    credentials = sandbox.client_id, secret or sandbox.api_key
    return http.post("/v1/oauth2/token", data=GRANT, auth=credentials).json()


def order_of(sdk, capture):
    order_id = capture["supplementary_data"]["related_ids"]["order_id"]
    return sdk.orders.get_order({"id": order_id}).body


def paid(sandbox):
    return [one["minor"] for one in sandbox.refunds()]


def test_a_capture_is_refunded_in_part_and_then_for_the_rest(sandbox, sdk, refund):
    capture = sandbox.add_capture(5000)

    def status():
        return sdk.payments.get_captured_payment({"capture_id": capture["id"]}).body.status

    first = refund(capture, "12.5", invoice_id="ref_1", note_to_payer="Sorry")
    assert (first.status_code, first.body.amount.value, status()) == (
        201,
        "12.50",
        "PARTIALLY_REFUNDED",
    )
    rest = sdk.payments.refund_captured_payment({"capture_id": capture["id"]})
    assert (json.loads(rest.text).keys(), status()) == ({"id", "status", "links"}, "REFUNDED")
    read = sdk.payments.get_refund({"refund_id": rest.body.id}).body
    assert read.seller_payable_breakdown.total_refunded_amount.value == "50.00"
    assert {one.rel: one.href for one in read.links}["up"].endswith(f"/captures/{capture['id']}")
    assert refused(refund, capture).code == "CAPTURE_FULLY_REFUNDED"
    assert paid(sandbox) == [1250, 3750]

    sandbox.set_refund_status(read.id, "FAILED")
    assert status() == "PARTIALLY_REFUNDED"


def test_a_refused_refund_pays_nothing(sandbox, refund):
    usd, huf = sandbox.add_capture(5000), sandbox.add_capture(500_000, "HUF")
    sandbox.add_refund(sandbox.add_capture(100), 1, invoice_id="used")
    charged_back, questioned = sandbox.add_capture(5000), sandbox.add_capture(5000)
    sandbox.add_dispute(charged_back)
    sandbox.add_dispute(questioned, stage="INQUIRY")

    for issue, *arguments in [
        ("REFUND_AMOUNT_EXCEEDED", usd, "50.01"),
        ("DECIMAL_PRECISION", usd, "1.001"),
        ("DECIMALS_NOT_SUPPORTED", huf, "10.00", "HUF"),
        ("CANNOT_BE_ZERO_OR_NEGATIVE", usd, "0.00"),
        ("INVALID_PARAMETER_SYNTAX", usd, "1,00"),
        ("INVALID_CURRENCY_CODE", usd, "1", "KWD"),
        ("REFUND_CAPTURE_CURRENCY_MISMATCH", usd, "1", "EUR"),
        ("PENDING_CAPTURE", sandbox.add_capture(100, status="PENDING")),
        ("REFUND_NOT_ALLOWED", sandbox.add_capture(100, status="DECLINED")),
        ("REFUND_NOT_PERMITTED_DUE_TO_CHARGEBACK", charged_back),
        ("TRANSACTION_DISPUTED", questioned, "1"),
        ("INVALID_RESOURCE_ID", {"id": "MISSING"}),
    ]:
        assert refused(refund, *arguments).code == issue
    assert refused(refund, usd, invoice_id="used").code == "DUPLICATE_INVOICE_ID"
    assert refused(refund, usd, invoice_id="x" * 128).code == "INVALID_STRING_LENGTH"
    assert paid(sandbox) == [1]


def test_forints_are_whole_at_paypal_and_hundredths_in_iso(sandbox, refund):
    refund(sandbox.add_capture(500_000, "HUF"), "12", "HUF")
    refund(sandbox.add_capture(5000, "JPY"), "12", "JPY")

    assert [(one["amount"]["value"], one["minor"]) for one in sandbox.refunds()] == [
        ("12", 1200),
        ("12", 12),
    ]
    with pytest.raises(ValueError, match="DECIMALS_NOT_SUPPORTED"):
        sandbox.add_capture(150, "TWD")


def test_a_request_id_pays_once_for_45_days(sandbox, refund, clock):
    capture = sandbox.add_capture(5000)
    refused(refund, capture, "99", key="k")
    sandbox.inject(CommitThenError(500))
    assert refused(refund, capture, "1", key="k").status == 500

    clock.now += 45 * DAY - 1
    replay = refund(capture, "2", key="k")
    assert (replay.status_code, replay.body.id) == (200, sandbox.refunds()[0]["id"])
    clock.now += 1
    assert refund(capture, "3", key="k").status_code == 201
    assert paid(sandbox) == [100, 300]


def test_a_request_id_that_is_running_conflicts(sandbox, refund, http):
    capture = sandbox.add_capture(5000)
    headers = {"Authorization": http.headers["Authorization"], "PayPal-Request-Id": "k"}
    sandbox.inject(Delay(5))
    first = sandbox.receive(
        Request("POST", f"/v2/payments/captures/{capture['id']}/refund", headers)
    )

    assert refused(refund, capture, key="k").status == 409
    assert first.finish().json()["id"] == refund(capture, key="k").body.id
    assert paid(sandbox) == [5000]


def test_a_token_needs_the_secret_and_ends(sandbox, http, clock):
    path = f"/v2/payments/captures/{sandbox.add_capture(100)['id']}"
    assert grant(http, sandbox, "wrong")["error"] == "invalid_client"
    assert http.get(path).status_code == 200

    clock.now += 99 * DAY
    assert http.get(path).json()["error"] == "invalid_token"
    http.headers["Authorization"] = f"Bearer {grant(http, sandbox)['access_token']}"
    assert http.get(path).status_code == 200
    sandbox.revoke_tokens()
    assert http.get(path).status_code == 401


@pytest.mark.parametrize(
    ("scope", "uri", "path"),
    [
        ("refunds", "payments/refund", "/v2/payments/refunds/A"),
        ("search", "reporting/search/read", "/v1/reporting/transactions"),
        ("disputes", "disputes/read-seller", "/v1/customer/disputes"),
    ],
)
def test_a_revoked_scope_is_forbidden_and_not_granted(sandbox, http, scope, uri, path):
    assert uri in grant(http, sandbox)["scope"]
    sandbox.revoke_scope(scope)

    assert uri not in grant(http, sandbox)["scope"]
    assert http.get(path).json()["name"] == "NOT_AUTHORIZED"


def test_an_order_has_the_payer_the_lines_and_every_capture_and_refund(sandbox, sdk):
    ann = sandbox.add_customer("ann@example.com", "Ann Lee")
    items = [{"name": "Tea", "sku": "T", "unit_amount": 1000, "tax": 100, "quantity": 2}]
    first = sandbox.add_capture(2000, customer=ann, items=items, shipping=500, discount=200)
    second = sandbox.add_capture(500, order=first)
    sandbox.add_refund(second, 100, invoice_id="ref_1")

    order = order_of(sdk, second)

    (unit,) = order.purchase_units
    assert order.payer.payer_id == order.payment_source.paypal.account_id == ann["id"]
    assert (unit.amount.value, unit.amount.breakdown.tax_total.value) == ("25.00", "2.00")
    assert [(one.sku, one.quantity, one.unit_amount.value) for one in unit.items] == [
        ("T", "2", "10.00")
    ]
    assert [one.status for one in unit.payments.captures] == ["COMPLETED", "PARTIALLY_REFUNDED"]
    assert [one.invoice_id for one in unit.payments.refunds] == ["ref_1"]
    assert (sandbox.refunds(first), sandbox.refunds(second)[0]["capture_id"]) == ([], second["id"])


def test_a_guest_has_only_a_card_and_a_subscription_no_order(sandbox, sdk):
    guest = order_of(sdk, sandbox.add_capture(100))
    named = order_of(sdk, sandbox.add_capture(100, email="bob@example.com"))

    assert (guest.payment_source.card.last_digits, hasattr(guest, "payer")) == ("1111", False)
    assert named.payer.email_address == "bob@example.com"
    assert "supplementary_data" not in sandbox.add_capture(100, has_order=False)


def test_an_order_paid_by_card_is_captured_at_once(sandbox, sdk, refund):
    body = {
        "intent": "CAPTURE",
        "purchase_units": [{"amount": {"currency_code": "USD", "value": "5.00"}}],
        "payment_source": {"card": {"number": "4012888888881881", "expiry": "2040-01"}},
    }
    call = {"body": body, "prefer": "return=representation"}
    assert refused(sdk.orders.create_order, call).code == "PAYPAL_REQUEST_ID_REQUIRED"

    order, again = (sdk.orders.create_order(call | {"paypal_request_id": "k"}).body for _ in "12")

    assert (order.status, order.id) == ("COMPLETED", again.id)
    refund({"id": order.purchase_units[0].payments.captures[0].id})
    assert paid(sandbox) == [500]


def test_the_search_lags_and_pages_oldest_first(sandbox, search, clock):
    capture = sandbox.add_capture(5000, email="ann@example.com", created=clock.now - DAY)
    for age, status in enumerate(("COMPLETED", "PENDING", "FAILED", "CANCELLED")):
        sandbox.add_refund(capture, 100, status=status, created=clock.now - HOUR - age)
    sandbox.add_refund(capture, 1, created=clock.now - HOUR + 1)

    pages = [search(transaction_type="T1107", page_size=3, page=page) for page in (1, 2)]

    rows = [one.transaction_info for page in pages for one in page.transaction_details]
    assert [row.transaction_status for row in rows] == ["V", "D", "P", "S"]
    assert {(row.transaction_amount.value, row.paypal_reference_id) for row in rows} == {
        ("-1.00", capture["id"])
    }
    assert (pages[0].total_pages, pages[0].last_refreshed_datetime) == (
        2,
        rfc3339(clock.now - HOUR),
    )
    (sale,) = search(transaction_id=capture["id"], fields="all").transaction_details
    assert sale.transaction_info.transaction_event_code == "T0006"
    assert sale.payer_info.email_address == "ann@example.com"


def test_the_search_refuses_what_paypal_would(sandbox, search, clock, monkeypatch):
    assert search(-31 * DAY).page == 1
    assert refused(search, -31 * DAY - 1).status == refused(search, page_size=501).status == 400
    assert refused(search, start_date=None).code == "MISSING_REQUIRED_PARAMETER"
    early = refused(search, 1 - HOUR)
    assert (early.status, early.code) == (404, "INVALID_REQUEST")

    monkeypatch.setattr(listing, "_MAX_RESULTS", 1)
    for _ in range(2):
        sandbox.add_capture(1, created=clock.now - DAY)
    assert refused(search).code == "RESULTSET_TOO_LARGE"


def test_disputes_are_paged_and_only_their_details_have_the_outcome(sandbox, http, clock):
    capture = sandbox.add_capture(100)
    won = sandbox.add_dispute(capture, status="RESOLVED", outcome="RESOLVED_SELLER_FAVOUR")
    others = [sandbox.add_dispute(sandbox.add_capture(100)) for _ in range(2)]
    path = "/v1/customer/disputes"

    first = http.get(path, params={"start_time": rfc3339(clock.now), "page_size": 2}).json()
    last = http.get({one["rel"]: one["href"] for one in first["links"]}["next"]).json()

    listed = [one["dispute_id"] for one in first["items"] + last["items"]]
    assert listed == [one["dispute_id"] for one in reversed([won, *others])]
    assert [one["rel"] for one in last["links"]] == ["self"]
    (own,) = http.get(path, params={"disputed_transaction_id": capture["id"]}).json()["items"]
    assert "dispute_outcome" not in own
    assert http.get(f"{path}/{own['dispute_id']}").json() == won


def test_each_change_of_a_refund_is_an_event(sandbox):
    capture = sandbox.add_capture(5000, refund_status="PENDING")
    made = sandbox.add_refund(capture, 100)
    for status in ("COMPLETED", "FAILED"):
        sandbox.set_refund_status(made, status)

    assert [(one["event_type"], one["resource"]["status"]) for one in sandbox.take_events()] == [
        ("PAYMENT.CAPTURE.REFUNDED", "PENDING"),
        ("PAYMENT.REFUND.PENDING", "PENDING"),
        ("PAYMENT.CAPTURE.REFUNDED", "COMPLETED"),
        ("PAYMENT.REFUND.FAILED", "FAILED"),
    ]
    with pytest.raises(ValueError, match="cannot become"):
        sandbox.set_refund_status(made, "COMPLETED")


def verification(hook, body=None, **changes):
    """What asks PayPal whether a webhook is its own, with the event's bytes left as they are."""
    fields = {
        name.removeprefix("PAYPAL-").lower().replace("-", "_"): text
        for name, text in hook.headers.items()
        if name.startswith("PAYPAL-")
    }
    head = json.dumps(fields | {"webhook_id": WEBHOOK_ID} | changes)[:-1].encode()
    return {
        "url": "/v1/notifications/verify-webhook-signature",
        "content": head + b', "webhook_event": ' + (body or hook.body) + b"}",
        "headers": {"Content-Type": "application/json"},
    }


def test_only_the_bytes_that_were_signed_verify(sandbox, http):
    sandbox.add_refund(sandbox.add_capture(5000), 100)
    (event,) = sandbox.take_events()
    hook = sandbox.sign(event, WEBHOOK_ID)

    assert http.post(**verification(hook)).json() == {"verification_status": "SUCCESS"}
    for altered in (
        verification(hook, json.dumps(event).encode()),
        verification(hook, hook.body + b" "),
        verification(hook, webhook_id="ANOTHER"),
        verification(hook, transmission_time="2020-01-01T00:00:00Z"),
        verification(PayPalSandbox().sign(event, WEBHOOK_ID)),
    ):
        assert http.post(**altered).json() == {"verification_status": "FAILURE"}
    assert http.post(**verification(hook, cert_url=None)).status_code == 400


def test_faults_have_paypals_names_and_other_routes_are_recorded(sandbox, refund, http):
    capture = sandbox.add_capture(5000)
    for fault, name in [
        (ErrorBeforeCommit(400), "INVALID_REQUEST"),
        (ErrorBeforeCommit(401), "AUTHENTICATION_FAILURE"),
        (ErrorBeforeCommit(409), "RESOURCE_CONFLICT"),
        (ErrorBeforeCommit(502), "INTERNAL_SERVER_ERROR"),
        (RateLimit(), "RATE_LIMIT_REACHED"),
    ]:
        sandbox.inject(fault)
        assert refused(refund, capture).name == name

    assert http.post("/v1/payments/payouts", json={}).status_code == 404
    assert (sandbox.requests[-1].path, paid(sandbox)) == ("/v1/payments/payouts", [])


def test_a_seed_fixes_the_ids(clock):
    one, other = (PayPalSandbox(clock=clock, seed=7).add_capture(100) for _ in range(2))

    assert one == other


def test_the_side_sends_the_sdk_to_the_gateways_address_with_the_agents_key(tmp_path):
    """In the gateway's place is a relay that takes `/paypal` off and changes nothing else."""
    settings, keys = {}, {AGENT: PAYPAL_SECRET}
    gateway = SimpleNamespace(
        directory=tmp_path, clock=ControlledClock(), configure=settings.update, keys=keys
    )

    def receive(request):
        _, target = request.target.split("/paypal", 1)
        return side.receive(Request(request.method, target, request.headers, request.body))

    with PayPalSide(gateway) as side, SandboxServer(SimpleNamespace(receive=receive)) as relay:
        gateway.url = relay.url
        capture = side.add_capture(5000)

        assert side.refund(capture, 1250, key="k", invoice_id="A").invoice_id == "A"
        assert refused(side.refund, capture, 5000).code == "REFUND_AMOUNT_EXCEEDED"
        side.refund(capture)

        assert (side.paid(), len(side.writes())) == ([1250, 3750], 3)
        assert settings["processors"]["paypal"]["base_url"] == side.server.url
