"""The Square sandbox and the Square adapter, each held against Square's OpenAPI document."""

import uuid
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from gateway.config.processors import ProcessorSettings
from gateway.domain.errors import Unavailable
from gateway.domain.states import State
from gateway.processors.base import Accepted, Refused, Unreadable
from gateway.processors.square.backtest import SquareBacktestSource
from gateway.sandbox import CommitThenError, ErrorBeforeCommit, RateLimit
from gateway.sandbox.square import payments, refunds
from gateway.sandbox.square.routes import ROUTES
from gateway.sandbox.square.sandbox import DISPUTE_STATES
from tests.processors.rigs import SquareRig
from tests.recorded.openapi import Document
from tests.recorded.recordings import nested, of_kind, square_objects

pytestmark = pytest.mark.slow

LONG_AGO = datetime(2015, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def document():
    return Document()


@pytest.fixture
def rig(transport):
    with SquareRig(transport) as rig:
        yield rig


def usd(amount):
    return {"amount": amount, "currency": "USD"}


def sell_and_return(sandbox):
    lines = [{"sku": "A", "name": "Tea", "amount": 500}, {"quantity": "0.5", "amount": 100}]
    sale = sandbox.add_order(lines, service_charges=[{"name": "Shipping", "amount": 50}])
    paid = sandbox.add_payment(650, tip=10, order_id=sale["id"])
    entries = [{"line_item_uid": "line-1", "quantity": "1"}]
    when = "2026-06-10T09:00:00Z"
    fulfillments = [
        {"type": "PICKUP", "entries": entries, "pickup_details": {"picked_up_at": when}},
        {"type": "DELIVERY", "state": "COMPLETED", "delivery_details": {"delivered_at": when}},
    ]
    sandbox.set_fulfillments(sale, fulfillments)
    return sale, sandbox.add_return(paid, {"line-1": 500, "charge-1": 50, "tip": 10})


@pytest.mark.parametrize(
    "change",
    [{"invented": 1}, {"amount_money": {"currency": "usd"}}, {"unlinked": "no"}, {"id": "x" * 256}],
)
def test_the_check_notices_a_difference(document, change):
    refund = document.example("GetPaymentRefundResponse")["refund"]

    assert document.problems(refund, "PaymentRefund") == []
    assert len(document.problems(refund | change, "PaymentRefund")) == 1


def test_the_check_passes_what_square_really_sent(document):
    schemas = {"payment": "Payment", "refund": "PaymentRefund", "customer": "Customer"}
    checked = [
        document.problems(one, schema)
        for kind, schema in schemas.items()
        for one in square_objects(kind)
    ]

    assert checked == [[]] * 28


class TestSandbox:
    @pytest.fixture
    def call(self, rig, document):
        """Makes a request, checks the answer, and notes the operation or the errors."""

        def call(path, body=None, **options):
            method = "GET" if body is None and "content" not in options else "POST"
            answer = client.request(method, path, json=body, **options)
            route = answer.request.url.path
            assert document.problems_in_answer(method, route, answer.json()) == []
            call.codes.update(error["code"] for error in answer.json().get("errors", ()))
            if answer.status_code == 200 and answer.json():
                call.answered.add(document.operation(method, route)["operationId"])
            return answer.json()

        call.answered, call.codes = set(), set()
        headers = {"Authorization": f"Bearer {rig.sandbox.api_key}"}
        with httpx.Client(
            base_url=rig.server.url, headers=headers, trust_env=False, verify=False
        ) as client:
            yield call

    @pytest.fixture
    def create(self, call):
        def create(kind, amount=100, **fields):
            body = {"idempotency_key": str(uuid.uuid4()), "amount_money": usd(amount)}
            return call(f"/v2/{kind}s", body | fields).get(kind)

        return create

    def test_every_route_needs_the_documented_scope(self, document):
        for route, (_, scope) in ROUTES.items():
            assert document.operation(*route.split())["security"] == [{"oauth2": [scope]}]

    def test_every_route_answers_as_documented(self, rig, document, call, create):
        sandbox, card = rig.sandbox, "cnon:card-nonce-ok"
        named = {"given_name": "Ann", "family_name": "Lee", "email_address": "ann@example.com"}
        customer = call("/v2/customers", named)["customer"]
        sandbox.add_customer("ann@example.org")
        for source in ("cnon:card-nonce-declined", "bnon:bank-nonce-ok", "CASH", "EXTERNAL"):
            create("payment", source_id=source)
        for amount in range(8801, 8810):
            create("payment", amount, source_id=card)
        for end in ("complete", "cancel"):
            call(
                f"/v2/payments/{create('payment', source_id=card, autocomplete=False)['id']}/{end}",
                {},
            )
        details = {"email": "ann@example.com", "name": "Ann", "note": "Tea", "reference_id": "1"}
        paid = sandbox.add_payment(5000, tip=5, customer=customer, risk_level="HIGH", **details)
        create("refund", unlinked=True, destination_id="gftc:1", location_id=sandbox.location_id)
        for status in refunds.STATUSES:
            refund = create("refund", payment_id=paid["id"], reason="Cold", team_member_id="T")
            sandbox.set_refund_status(refund, status)
        sandbox.set_refund_status(refund, "FAILED", error="REFUND_DECLINED")
        for status in payments.STATUSES:
            sandbox.add_payment(100, status=status)
        for state in DISPUTE_STATES:
            dispute = sandbox.add_dispute(paid, state, names_payment=state != "WON")

        sale, returned = sell_and_return(sandbox)
        call(f"/v2/orders/{paid['order_id']}")
        call("/v2/orders/batch-retrieve", {"order_ids": [sale["id"], returned["order_id"]]})
        variations = [sale["line_items"][0]["catalog_object_id"]]
        call("/v2/catalog/batch-retrieve", {"object_ids": variations})
        call("/v2/customers/search", {"query": {"filter": {"email_address": {"fuzzy": "ann"}}}})
        held = {"customer": customer, "payment": paid, "refund": refund, "dispute": dispute}
        for kind, one in (held | {"location": {"id": sandbox.location_id}}).items():
            assert call(f"/v2/{kind}s/{one['id']}")[kind]["id"] == one["id"]
            assert call(f"/v2/{kind}s")[f"{kind}s"]
            assert kind == "location" or call(f"/v2/{kind}s?limit=1")["cursor"]

        assert call.answered == {document.operation(*one.split())["operationId"] for one in ROUTES}
        assert list(DISPUTE_STATES) == document.schemas["DisputeState"]["enum"]
        reasons = {one["reason"] for one in call("/v2/disputes")["disputes"]}
        assert reasons == set(document.schemas["DisputeReason"]["enum"])

    def test_every_error_has_a_documented_code_and_category(self, rig, call, create):
        sandbox = rig.sandbox
        paid, disputed = rig.pay(5000), rig.pay(5000)
        sandbox.add_dispute(disputed)
        for fields in [
            {"idempotency_key": "k"},
            {"idempotency_key": "k", "reason": "Another"},
            {"idempotency_key": ""},
            {"idempotency_key": "k" * 46},
            {"amount": 0},
            {"amount": 9999},
            {"amount": 1.5},
            {"amount_money": 1},
            {"amount_money": {"amount": 1, "currency": "EUR"}},
            {"reason": 1},
            {"unlinked": 1},
            {"unlinked": True},
            {"payment_version_token": "old"},
            {"payment_id": "missing"},
            {"payment_id": disputed},
            {"payment_id": rig.pay(5000, settled=False)},
            {"payment_id": sandbox.add_payment(5000, status="CANCELED")["id"]},
            {"payment_id": sandbox.add_payment(5000, refund_error="REFUND_DECLINED")["id"]},
        ]:
            create("refund", **{"payment_id": paid} | fields)
        for source in ("declined", "rejected-cvv", "rejected-postalcode", "rejected-expiration"):
            create("payment", source_id=f"cnon:card-nonce-{source}")
        create("payment", source_id="CASH", amount_money={"amount": 1, "currency": "usd"})
        call(f"/v2/payments/{paid}/cancel", {})
        backwards = "begin_time=2021-01-01T00:00:00Z&end_time=2020-01-01T00:00:00Z"
        for query in ("begin_time=today", backwards, "sort_order=UP", "cursor=old"):
            call(f"/v2/refunds?{query}")
        call("/v2/refunds", content=b"[")
        call("/v2/refunds", headers={"Authorization": "Bearer wrong"})
        refusals = map(ErrorBeforeCommit, (403, 409, 502, 503, 504))
        for fault in (RateLimit(), CommitThenError(500), *refusals):
            sandbox.inject(fault)
            create("refund", payment_id=paid)
        sandbox.revoke_scope("PAYMENTS_READ")
        call("/v2/refunds")

        assert len(call.codes) == 36, sorted(call.codes)

    def test_events_are_as_documented(self, rig, document):
        refund = rig.sandbox.add_refund(rig.pay(5000, pending=True), reason="Cold")
        rig.fail(refund)

        events = rig.sandbox.take_events()

        for event, name in zip(events, ("RefundCreatedEvent", "RefundUpdatedEvent"), strict=True):
            assert document.problems(event, name) == []
            assert event["type"] == document.schemas[name]["x-webhook"]["event"]
            assert event.keys() == document.example(name).keys()


async def test_the_adapter_asks_only_what_is_documented(rig, document, transport):
    sandbox, adapter, now = rig.sandbox, rig.adapter, rig.clock()
    paid = rig.pay(5000, customer=sandbox.add_customer("ann@example.com"), order="1042")
    movement = await rig.reserve(
        paid, 100, reason="é" * 500, processor_params=(("team_member_id", "T"),)
    )
    made = await adapter.send(movement)
    await adapter.find_refund(movement)
    await adapter.read_refund(made.refund.id, None)
    await adapter.list_refunds(None, LONG_AGO, now + timedelta(days=1), None)
    assert await rig.found("email", "ann@example.com") == await rig.found("order", "1042") == [paid]
    settings = ProcessorSettings(kind="square", api_key="env:UNUSED", base_url=rig.server.url)
    source = SquareBacktestSource("shop", settings, sandbox.api_key, transport)
    async for (past,) in source.refund_pages(LONG_AGO, now + timedelta(days=1), 10, len):
        await source.disputes([past.payment])
    await adapter.read_order(await rig.read(sell_and_return(sandbox)[1]["payment_id"]))
    await adapter.probe()
    await adapter.probe_orders()

    # The probe's empty refund is meant to be refused.
    requests = [one for one in sandbox.requests if one.method == "GET" or one.params]
    assert [problem for one in requests for problem in document.problems_in_request(one)] == []
    assert {document.operation(one.method, one.path)["operationId"] for one in requests} == {
        *("GetPayment", "ListPayments", "RefundPayment", "GetPaymentRefund", "ListPaymentRefunds"),
        *("RetrieveCustomer", "ListCustomers", "SearchCustomers", "ListDisputes", "ListLocations"),
        *("RetrieveOrder", "BatchRetrieveOrders", "BatchRetrieveCatalogObjects"),
    }


class TestAdapterReading:
    @pytest.fixture
    def examples(self, document):
        """Every payment, refund or dispute that an example of an answer or an event has."""

        def examples(kind, schema):
            reference, found = f"#/components/schemas/{schema}", []
            for name, holder in document.schemas.items():
                own = document.schemas.get(f"{name}Object", holder).get("properties", {})
                is_received = name.endswith(("Response", "Event"))
                if is_received and any(one.get("$ref") == reference for one in nested(own)):
                    parts = nested(holder.get("example"))
                    found += (one for part in parts for one in of_kind(kind, part))
            return found

        return examples

    @pytest.fixture
    def paid(self, square, document):
        payment = document.example("GetPaymentResponse")["payment"]
        square.sandbox.hold("payment", payment)
        square.sandbox.hold("location", *document.example("ListLocationsResponse")["locations"][:1])
        return payment

    async def test_every_example_of_a_payment(self, square, examples):
        seen = []
        for example in examples("payment", "Payment"):
            square.sandbox.hold("payment", example)
            payment = await square.read(example["id"])
            seen.append((example["status"], str(payment.captured), payment.method_label))

        assert sorted(seen) == [
            ("APPROVED", "0.00 USD", "Mastercard 9029"),
            ("APPROVED", "0.00 USD", "Visa 1111"),
            ("CANCELED", "0.00 USD", "Visa 1111"),
            ("COMPLETED", "1.00 USD", "Mastercard 9029"),
            ("COMPLETED", "10.00 USD", "Visa 1111"),
            *[("COMPLETED", "5.55 USD", "Visa 1111")] * 3,
        ]

    async def test_every_example_of_a_refund(self, square, examples):
        seen = []
        for example in examples("refund", "PaymentRefund"):
            square.sandbox.hold("refund", example)
            remote = await square.adapter.read_refund(example["id"], None)
            seen.append((example["status"], remote.refund.state, str(remote.amount)))
            assert remote.payment_id == example["payment_id"]

        assert sorted(seen) == [
            ("COMPLETED", State.SUCCEEDED, "10.00 USD"),
            *[("COMPLETED", State.SUCCEEDED, "5.55 USD")] * 2,
            *[("PENDING", State.PENDING, "10.00 USD")] * 2,
        ]

    async def test_every_example_of_an_order(self, square, examples, paid, document):
        catalog = document.example("BatchRetrieveCatalogObjectsResponse")
        square.sandbox.answer("POST", "/v2/catalog/batch-retrieve", catalog)
        payment, seen = await square.read(paid["id"]), []
        for example in examples("order", "Order"):
            path = f"/v2/orders/{paid['order_id']}"
            square.sandbox.answer("GET", path, {"order": {"id": "calculated"} | example})
            seen.append((await square.adapter.read_order(payment)).total.minor)

        assert sorted(seen) == [550, 550, 900, 2000, 6176, 6176, 7599]

    async def test_every_example_of_a_dispute(self, square, examples, paid):
        disputes = examples("dispute", "Dispute")
        for dispute in disputes:
            its_payment = dispute["disputed_payment"]["payment_id"]
            square.sandbox.answer("GET", "/v2/disputes", {"disputes": [dispute]})
            square.sandbox.hold("payment", paid | {"id": its_payment})

            assert (await square.read(its_payment)).disputed
            assert not (await square.read(paid["id"])).disputed
        assert len(disputes) == 12

    @pytest.mark.parametrize("name", ["RefundCreatedEvent", "RefundUpdatedEvent"])
    async def test_an_example_of_an_event_names_its_refund(self, rig, document, name):
        event, url = document.example(name), "http://127.0.0.1/hooks/shop"
        hook = rig.sandbox.sign(event, "secret", url)

        (read,) = await rig.adapter.read_webhook(
            hook.headers, hook.body, "secret", url, rig.clock()
        )

        assert (read.event_id, read.refund_id) == (event["event_id"], event["data"]["id"])

    async def test_a_refund_with_only_what_is_required_is_named(self, square, document):
        bare = {"id": "bare", "amount_money": {}}
        whole = document.example("GetPaymentRefundResponse")["refund"]
        square.sandbox.hold("refund", bare, whole)

        page = await square.adapter.list_refunds(None, LONG_AGO, None, None)

        assert document.problems(bare, "PaymentRefund") == []
        assert [one.refund.id for one in page.refunds] == [whole["id"]]
        assert [odd.object_id for odd in page.unreadable] == ["bare"]

    async def test_a_payment_with_only_an_id_is_named_and_hides_no_other(self, square, paid):
        square.sandbox.hold("payment", {"id": "bare"})

        with pytest.raises(Unreadable, match="bare"):
            await square.read("bare")
        assert await square.found("order", paid["order_id"]) == [paid["id"]]

    async def test_a_payment_is_read_aright_or_named_whichever_field_is_missing(self, square, paid):
        whole, needed = await square.read(paid["id"]), set()
        for name in paid:
            partial = {key: value for key, value in paid.items() if key != name}
            square.sandbox.answer("GET", f"/v2/payments/{paid['id']}", {"payment": partial})
            try:
                assert (await square.read(paid["id"])).captured == whole.captured
            except Unreadable:
                needed.add(name)

        assert needed == {"id", "created_at", "status", "total_money"}

    async def test_a_customer_with_only_an_id_is_still_the_payer(self, square, paid):
        square.sandbox.hold("customer", {"id": "bare"})
        square.sandbox.hold("payment", paid | {"customer_id": "bare"})

        assert (await square.read(paid["id"])).payer_id == "bare"

    @pytest.mark.parametrize("rest", [{}, {"disputed_payment": None}, {"disputed_payment": {}}])
    async def test_a_dispute_that_names_no_payment_stops_no_read(self, square, paid, rest):
        square.sandbox.hold("dispute", {"id": "bare", **rest})

        assert str((await square.read(paid["id"])).captured) == "5.55 USD"

    @pytest.mark.parametrize("status", [200, 400, 402])
    async def test_a_failed_refund_may_come_with_errors(self, square, document, paid, status):
        """The document says so of making one and of retrieving it, and gives no other status."""
        failed = document.example("GetPaymentRefundResponse")["refund"] | {"status": "FAILED"}
        errors = [{"category": "REFUND_ERROR", "code": "REFUND_DECLINED"}]
        movement = await square.reserve(paid["id"], 555)
        square.sandbox.answer("POST", "/v2/refunds", {"refund": failed, "errors": errors}, status)
        square.sandbox.answer(
            "GET", f"/v2/refunds/{failed['id']}", {"refund": failed, "errors": errors}
        )
        square.sandbox.hold("payment", paid | {"refund_ids": [failed["id"]]})

        sent = await square.adapter.send(movement)
        read = await square.adapter.read_refund(failed["id"], None)

        assert isinstance(sent, Accepted)
        assert sent.refund.state is read.refund.state is State.FAILED
        assert [one.state for one in (await square.read(paid["id"])).refunds] == [State.FAILED]

    async def test_errors_alone_are_never_an_empty_list(self, square, paid):
        errors = [{"category": "API_ERROR", "code": "INTERNAL_SERVER_ERROR"}]
        square.sandbox.answer("GET", "/v2/disputes", {"errors": errors})

        with pytest.raises(Unavailable):
            await square.read(paid["id"])

    async def test_each_documented_error_of_a_refund_is_a_refusal(self, square, document, paid):
        movement, others = await square.reserve(paid["id"], 555), {}
        listed = document.operation("POST", "/v2/refunds")["x-endpoint-errors"]
        for code in (one["error-code"] for one in listed):
            errors = [{"category": document.categories[code], "code": code}]
            square.sandbox.answer("POST", "/v2/refunds", {"errors": errors}, 400)
            if not isinstance(result := await square.adapter.send(movement), Refused):
                others[code] = type(result).__name__

        assert len(listed) == 20
        assert others == {"VERSION_MISMATCH": "NotSent"}
