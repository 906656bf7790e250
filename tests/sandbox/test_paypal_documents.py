"""The PayPal sandbox held against PayPal's OpenAPI documents, and the check itself."""

import json
from dataclasses import replace

import pytest

from gateway.sandbox import CommitThenError, ErrorBeforeCommit, RateLimit, RecordedRequest
from gateway.sandbox.paypal.records import CAPTURE_STATUSES, REFUND_STATUSES, rfc3339
from gateway.sandbox.paypal.routes import ROUTES, SCOPES
from tests.helpers import specs
from tests.helpers.paypal import WEBHOOK_ID
from tests.sandbox.test_paypal import DAY, http, sandbox, verification  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.slow

WHOLE = {"Prefer": "return=representation"}
SEARCH, DISPUTES = "/v1/reporting/transactions", "/v1/customer/disputes"


@pytest.fixture
def documents():
    return specs.load("paypal")


@pytest.fixture
def answers(http, documents):
    """Each answer that `http` gets from now on, with its `problems`."""
    seen = []

    def check(answer):
        answer.read()
        route = answer.request.method, answer.request.url.path
        answer.problems = specs.problems_in_answer(
            documents, *route, answer.status_code, answer.json()
        )
        answer.operation = specs.find_operation(documents, *route)[1]["operationId"]
        seen.append(answer)

    http.event_hooks["response"].append(check)
    return seen


def usd(value):
    return {"amount": {"currency_code": "USD", "value": value}}


def refund_path(capture):
    return f"/v2/payments/captures/{capture['id']}/refund"


def period(clock, start=-2 * DAY):
    return {"start_date": rfc3339(clock.now + start), "end_date": rfc3339(clock.now)}


def recorded(path, body=None, query=None, **headers):
    if body is None:
        return RecordedRequest("GET", path, query or {}, headers, b"")
    headers["content-type"] = "application/json"
    return RecordedRequest("POST", path, body, headers, json.dumps(body).encode())


def test_every_route_needs_a_documented_scope(documents):
    for template, route in ROUTES.items():
        _, operation, _ = specs.find_operation(documents, *template.split())
        assert any(SCOPES[route.scope] in one["Oauth2"] for one in operation["security"])


def test_every_route_answers_as_documented(sandbox, http, clock, documents, answers):
    items = [{"name": "Tea", "sku": "T", "unit_amount": 2000, "tax": 100, "quantity": 2}]
    details = {
        "items": items,
        "shipping": 900,
        "discount": 100,
        "invoice_id": "1",
        "custom_id": "2",
    }
    sale = sandbox.add_capture(
        4000, customer=sandbox.add_customer("ann@example.com", "Ann Lee"), **details
    )
    captures = [sale, sandbox.add_capture(1000, order=sale), sandbox.add_capture(9, "JPY")]
    captures += [sandbox.add_capture(100, status=status) for status in CAPTURE_STATUSES]
    for status in REFUND_STATUSES:
        body = usd("1.00") | {"invoice_id": f"ref_{status}", "note_to_payer": "Sorry"}
        made = http.post(refund_path(sale), json=body, headers=WHOLE).json()
        http.get(f"/v2/payments/refunds/{sandbox.set_refund_status(made, status)['id']}")
    http.post(refund_path(captures[2]))
    for capture in captures:
        related = http.get(f"/v2/payments/captures/{capture['id']}").json()["supplementary_data"]
        http.get(f"/v2/checkout/orders/{related['related_ids']['order_id']}")
    http.get(f"/v2/payments/captures/{sandbox.add_capture(100, has_order=False)['id']}")
    card = {"card": {"number": "4012888888881881", "expiry": "2040-01"}}
    order = {"intent": "CAPTURE", "purchase_units": [usd("5.00")], "payment_source": card}
    for prefer in ({}, WHOLE):
        http.post("/v2/checkout/orders", json=order, headers={"PayPal-Request-Id": "k"} | prefer)
    http.get(DISPUTES)
    for fields in ({}, {"status": "RESOLVED", "outcome": "RESOLVED_BUYER_FAVOUR"}):
        http.get(f"{DISPUTES}/{sandbox.add_dispute(sale, **fields)['dispute_id']}")
    listed = http.get(DISPUTES, params={"disputed_transaction_id": sale["id"], "page_size": 1})
    http.get(listed.json()["links"][1]["href"])
    clock.now += DAY
    assert http.get(SEARCH, params=period(clock) | {"fields": "all"}).json()["total_items"] == 13
    events = sandbox.take_events()
    for event in events:
        http.post(**verification(sandbox.sign(event, WEBHOOK_ID)))

    assert [problem for answer in answers for problem in answer.problems] == []
    assert all(answer.is_success for answer in answers)
    assert len({answer.operation for answer in answers}) == len(ROUTES)
    # The check of each request to verify covers an event's envelope, but not what it holds.
    assert specs.problems_in_requests(documents, sandbox.requests) == []
    payments, _, _ = specs.find_operation(documents, "POST", refund_path(sale))
    assert [payments.problems(event["resource"], "refund") for event in events] == [[]] * 7


def test_every_error_is_as_documented(sandbox, http, clock, answers):
    capture, spent = sandbox.add_capture(5000), sandbox.add_capture(100)
    sandbox.add_refund(spent, invoice_id="used")
    path = refund_path(capture)
    for body in (
        *map(usd, ("50.01", "1.001", "0", "one")),
        *({"amount": {"currency_code": code, "value": "1.0"}} for code in ("EUR", "HUF", "XXX")),
        *({"amount": {}}, {"invoice_id": "used"}, {"invoice_id": ""}, []),
    ):
        http.post(path, json=body)
    http.post(path, data={"amount": "1"})
    http.post(path, headers={"Authorization": ""})
    for unpaid in (spent, *(sandbox.add_capture(1, status=s) for s in ("PENDING", "DECLINED"))):
        http.post(refund_path(unpaid))
    for stage in ("INQUIRY", "CHARGEBACK"):
        sandbox.add_dispute(capture, stage=stage)
        http.post(path, json=usd("1"))
    statuses = (400, 401, 403, 404, 409, 422, 500, 502, 503)
    for fault in (*map(ErrorBeforeCommit, statuses), CommitThenError(500)):
        sandbox.inject(fault)
        http.post(path)
    for template in ROUTES:
        if template.endswith("{id}"):
            http.get(template.split()[1].format(id="MISSING"))
    http.post("/v2/checkout/orders", json={})
    http.post("/v1/notifications/verify-webhook-signature", json={})
    http.get(DISPUTES, params={"start_time": "today"})
    http.get(SEARCH, params=period(clock, -32 * DAY))
    for scope, route in (("search", SEARCH), ("disputes", DISPUTES)):
        sandbox.revoke_scope(scope)
        http.get(route)

    assert [problem for answer in answers for problem in answer.problems] == []
    assert [answer.is_error for answer in answers] == [True] * 38


def test_what_the_sandbox_assumes_is_indeed_not_documented(
    sandbox, http, clock, documents, answers
):
    path = refund_path(sandbox.add_capture(5000))
    first, replay = (http.post(path, headers={"PayPal-Request-Id": "k"}) for _ in range(2))
    http.get(SEARCH, params=period(clock, 0))
    sandbox.inject(RateLimit())
    http.post(path)
    sandbox.revoke_tokens()
    http.post(path)

    assert [answer.status_code for answer in answers if answer.problems] == [200, 404, 429, 401]
    assert (replay.json(), first.problems) == (first.json(), [])


def test_the_check_notices_each_kind_of_difference(documents):
    path, when = refund_path({"id": "A"}), "2026-01-01T00:00:00Z"
    dates = {"start_date": when, "end_date": when}
    good = [recorded(path, usd("1"), prefer="return=minimal"), recorded(SEARCH, query=dates)]
    assert specs.problems_in_requests(documents, good) == []

    for request in (
        recorded("/v2/payments/refunds"),
        recorded("/v2/checkout/orders/lower"),
        recorded("/v1/oauth2/token", {}),
        recorded(path, usd(1)),
        recorded(path, {"reason": "late"}),
        recorded(path, {"amount": usd("1")["amount"] | {"minor": 100}}),
        recorded(path, {}, **{"idempotency-key": "k"}),
        replace(good[0], headers={}),
        recorded(SEARCH, query={"start_date": when}),
        recorded(SEARCH, query=dates | {"page_size": "501"}),
        recorded(SEARCH, query=dates | {"limit": "1"}),
    ):
        assert len(specs.problems_in_requests(documents, [request])) == 1, request
    for body in ({"invented": 1}, {"status": "DONE"}, {"links": [{"href": "", "rel": "", "x": 1}]}):
        assert len(specs.problems_in_answer(documents, "POST", path, 201, body)) == 1


def test_the_check_reads_openapi_3_1():
    documents = specs.load("adyen/CheckoutService-v72.json")
    body = {"merchantAccount": "Shop", "amount": {"currency": "EUR", "value": 100}}

    def problems(body):
        request = recorded("/v72/payments/A/refunds", body, **{"x-api-key": "k"})
        return specs.problems_in_requests(documents, [request])

    assert problems(body) == []
    assert len(problems(body | {"invented": 1, "reference": 2})) == 2
