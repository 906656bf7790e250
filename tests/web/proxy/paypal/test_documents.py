"""PayPal's surface, and all that the gateway sends to PayPal, against its OpenAPI documents."""

import pytest

from gateway.sandbox import CommitThenError, ErrorBeforeCommit
from gateway.web.proxy.paypal import PayPalSurface
from tests.helpers import specs
from tests.helpers.api import data
from tests.helpers.claims import claim
from tests.helpers.clock import eventually
from tests.helpers.paypal import refused
from tests.web.proxy.wire import send, with_id

pytestmark = pytest.mark.slow


@pytest.fixture
def documents():
    return specs.load("paypal")


def test_every_other_write_is_refused(documents, paypal, gateway):
    capture, asked = paypal.add_capture(5000)["id"], len(paypal.requests)
    writes = [f"{method} {with_id(path, '{id}')}" for method, path in specs.writes(documents)]
    others = [call for call in writes if call not in PayPalSurface.routes]

    for call in others:
        status, answer = send(gateway, with_id(call, capture).replace(" ", " /paypal"), {})
        assert (status, answer["details"][0]["issue"]) == (403, "ROUTE_NOT_ALLOWED"), call

    assert len(others) == len(writes) - 1 > 30
    assert len(paypal.requests) == asked


def test_errors_differ_only_by_the_gateways_words_and_details(documents, paypal, gateway):
    """The documents fix every message and list every issue, which leaves no way to say "held"."""
    capture, spent = paypal.add_capture(50000), paypal.add_capture(500)
    paypal.add_refund(spent)
    path = f"/v2/payments/captures/{capture['id']}/refund"
    errors = [
        refused(paypal.refund, *asked)
        for asked in (
            *((capture, 0), (capture, 15000), (capture | {"id": "A" * 17}, 1)),
            *((capture, 50001), (spent, 1), (paypal.add_capture(5, status="DECLINED"), 1)),
        )
    ]
    paypal.inject(ErrorBeforeCommit(500), method="GET", path="/v2/*")
    errors.append(refused(paypal.refund, capture, 1))
    answers = [(one.status, one.body) for one in errors]
    answers.append(send(gateway, f"POST /paypal{path}", headers={}))

    assert [status for status, _ in answers] == [400, 403, 404, 422, 422, 422, 503, 401]
    assert {type(one).__name__ for one in errors} == {"ErrorException"}
    document, _, _ = specs.find_operation(documents, "POST", path)
    for status, body in answers:
        schema = document.root["components"]["schemas"][f"error_{status}"]
        own = {"gateway", *{401: ("error", "error_description"), 503: ("details",)}.get(status, ())}
        plain = {name: body[name] for name in body.keys() - own}
        plain["message"] = schema["properties"]["message"]["enum"][0]
        assert document.problems(plain, schema) == []
        if status in (404, 422):  # The issues are PayPal's own too.
            del plain["details"][0]["description"]
            assert specs.problems_in_answer(documents, "POST", path, status, plain) == []


def test_what_is_sent_and_what_is_answered_as_paid(documents, paypal, api, deployment):
    gateway = deployment.start(orders={"source": "processor"})
    items = [{"sku": "A", "unit_amount": 2500, "quantity": 2}]
    capture = paypal.add_capture(5000, email="ann@example.com", items=items)
    paypal.add_dispute(capture, status="RESOLVED", outcome="RESOLVED_SELLER_FAVOUR")

    paypal.refund(capture, 1, invoice_id="é" * 127, custom_id="c" * 127, note_to_payer="n" * 255)
    paypal.refund(paypal.add_capture(500, "JPY", has_order=False))
    data(claim(api, capture, A=1), 201)
    data(api.get("/payments", email="ann@example.com"))
    paypal.inject(CommitThenError(504))
    refused(paypal.refund, capture, 2)
    paypal.refund(capture, 2)
    paypal.add_refund(capture, 3)
    assert set(paypal.post_events()) == {200}
    eventually(gateway.alerts)

    assert paypal.paid() == [1, 500, 2500, 2, 3]
    assert specs.problems_in_requests(documents, paypal.requests) == []
    elsewhere = gateway.refund(gateway.stripe.add_charge(900)).headers["gateway-id"]
    path = f"/v2/payments/refunds/{elsewhere}"
    assert (
        specs.problems_in_answer(documents, "GET", path, *send(gateway, f"GET /paypal{path}")) == []
    )
