"""The official Square SDK against a running gateway."""

import json
from datetime import UTC, datetime

import pytest
from square.core.api_error import ApiError

from gateway.domain.actors import Actor, Role
from gateway.domain.errors import Conflict
from gateway.pipeline import cancellation
from gateway.sandbox import CommitThenError, DropConnection, RateLimit
from tests.helpers.checks import at_once
from tests.helpers.clock import eventually
from tests.helpers.deployment import OTHER_AGENT
from tests.helpers.rules import ONE_A_MONTH
from tests.helpers.square import SQUARE_TOKEN, refused


def test_a_small_refund_is_encoded_afresh_and_followed_until_it_completes(square, gateway):
    payment = square.add_payment(5000)

    refund = square.refund(payment, 2000, reason="Arrived broken", team_member_id=None)

    [sent] = square.writes()
    [(request_id,)] = gateway.sql("SELECT id FROM movements")
    assert sent.headers["authorization"] == f"Bearer {SQUARE_TOKEN}"
    assert sent.params == {
        "idempotency_key": f"gateway-{request_id}",
        "payment_id": payment["id"],
        "amount_money": {"amount": 2000, "currency": "USD"},
        "reason": f"Arrived broken [{request_id}]",
        "payment_version_token": payment["version_token"],
    }
    assert (refund.status, gateway.states()) == ("PENDING", ["pending"])

    square.set_refund_status(refund.id, "COMPLETED")
    gateway.pass_time(lambda: gateway.states() == ["succeeded"], seconds=10)
    assert square.sdk().refunds.get(request_id).refund.status == "COMPLETED"


def test_a_hold_is_a_403_that_is_polled_by_the_gateways_id(square, gateway):
    payment, sdk = square.add_payment(50000), square.sdk()

    held = refused(square.refund, payment, 15000, retries=2)

    request_id = held.gateway["id"]
    assert (held.status_code, held.code) == (403, "APPROVAL_PENDING")
    assert held.gateway["money_moved"] == held.headers["gateway-money-moved"] == "no"
    assert held.errors[0].detail.startswith("No money has moved.")
    assert refused(square.refund, payment, 15000).gateway["id"] == request_id
    assert refused(sdk.refunds.get, request_id).code == "APPROVAL_PENDING"
    assert refused(square.sdk(OTHER_AGENT).refunds.get, request_id).code == "NOT_FOUND"
    assert square.writes() == []

    square.add_refund(payment, 1)  # So that the version token of the first judgement is stale.
    assert "now come to" in gateway.approve(request_id).text
    gateway.approve(request_id, seen=2)

    refund = sdk.refunds.get(request_id).refund
    assert square.refund(payment, 15000).id == refund.id
    assert square.paid() == [1, 15000]
    # Asked on Stripe's surface, it has Stripe's shape.
    assert gateway.sdk().refunds.retrieve(request_id).amount == 15000


def test_rules_and_caps_deny_with_a_403(square, deployment):
    deployment.start(agent={"packs": ["support-refunds"], "caps": {"daily": "30 USD"}})
    disputed = square.add_payment(5000)
    square.add_dispute(disputed)

    by_rule = refused(square.refund, disputed, 1000)
    by_cap = refused(square.refund, square.add_payment(5000), 3001)

    assert {(e.status_code, e.code) for e in (by_rule, by_cap)} == {(403, "REFUND_DENIED")}
    assert by_rule.gateway["rules"] == ["tpl-refund-disputed-deny"]
    assert by_cap.gateway["rules"] == ["gateway.cap.daily"]
    assert square.writes() == []


def test_a_repeat_never_pays_twice(square, gateway):
    payment = square.add_payment(5000)
    token = {"payment_version_token": payment["version_token"]}
    first = square.refund(payment, 1000, key="k", **token)

    assert square.refund(payment, 1000, key="k", **token).id == first.id
    assert refused(square.refund, payment, 1001, key="k").code == "IDEMPOTENCY_KEY_REUSED"
    assert refused(square.refund, payment, 1000, **token).code == "DUPLICATE_REFUND"
    assert refused(square.refund, payment, 999, **token).code == "VERSION_MISMATCH"
    again = refused(square.refund, payment, 1000, reason="A second item")
    assert again.gateway["rules"] == ["gateway.possible-duplicate"]
    assert square.paid() == [1000]


def test_a_crowd_on_one_payment_gets_one_refund_for_each_amount(square, gateway):
    payment = square.add_payment(5000)

    def ask(amount):
        try:
            return square.refund(payment, amount, retries=2).amount_money.amount
        except ApiError as error:
            return error.errors[0].code

    answers = at_once(ask, [1000, 1000, 1000, 700])

    assert sorted(square.paid()) == [700, 1000]
    assert set(answers) <= {700, 1000, "DUPLICATE_REFUND"}
    assert gateway.reserved() == 1700


def test_bad_fields_are_refused_before_square_is_asked(square, gateway):
    payment = square.add_payment(5000)
    good = {
        "idempotency_key": "k",
        "payment_id": payment["id"],
        "amount_money": {"amount": 100, "currency": "USD"},
    }

    def fault(content):
        response = gateway.call("POST", "/square/v2/refunds", content=content)
        [error] = response.json()["errors"]
        assert (response.status_code, error["gateway"]) == (400, {"money_moved": "no"})
        return error.get("field", error["code"])

    for field, value in (
        *(("unlinked", True), ("destination_id", "gftc:1"), ("location_id", "L1")),
        *(("app_fee_money", {}), ("amount", 5), ("amount_money", 5), ("amount_money", None)),
        *(("idempotency_key", "k" * 46), ("idempotency_key", ""), ("payment_id", None)),
        *(("payment_id", 7), ("reason", "é" * 97), ("reason", "a\0b")),
    ):
        assert fault(json.dumps(good | {field: value})) == field
    for amount in (0, -1, 10.5, 100.0, "100", True, None, 10**12, 5001):
        money = {"amount_money": {"amount": amount, "currency": "USD"}}
        assert fault(json.dumps(good | money)) == "amount_money.amount"
    for currency in ("EUR", "dollars", None):
        money = {"amount_money": {"amount": 100, "currency": currency}}
        assert fault(json.dumps(good | money)) == "amount_money.currency"
    for broken in ("", "[]", "a=b", '{"reason": "\\ud800"}', '{"reason": NaN}', "[" * 100_000):
        assert fault(broken) == "EXPECTED_JSON_BODY"
    assert fault('{"reason": "a", "reason": "b"}') == "reason"
    assert square.writes() == []
    assert square.refund(payment, 100, unlinked=False).amount_money.amount == 100


def test_support_reads_pass_and_the_rest_is_refused(square, gateway):
    customer = square.add_customer("ann@example.com")
    payments, sdk = [square.add_payment(100 + n, customer=customer) for n in range(3)], square.sdk()
    by_email = {"filter": {"email_address": {"exact": "ann@example.com"}}}

    assert sdk.customers.search(query=by_email).customers[0].id == customer["id"]
    assert {one.id for one in sdk.payments.list(limit=2)} == {one["id"] for one in payments}
    assert refused(sdk.payments.get, "missing").code == "NOT_FOUND"

    asked = len(square.requests)
    for call in (
        *("POST /v2/payments", "POST /v2/terminals/refunds", "POST /v2/gift-cards/activities"),
        *("POST /v2/disputes/d/accept", "POST /v2/loyalty/accounts/a/adjust", "POST /v2/refunds/"),
        *("PUT /v2/customers/c", "POST /v2/customers", "GET /v2/gift-cards", "POST /oauth2/token"),
        "GET /v2/payments/..%2Fgift-cards",
    ):
        method, path = call.split()
        response = gateway.call(method, f"/square{path}", json={})
        assert response.status_code == 403, call
        assert response.json()["errors"][0]["code"] == "ROUTE_NOT_ALLOWED"
    assert gateway.http.get("/square/v2/payments").json()["errors"][0]["code"] == "UNAUTHORIZED"
    assert len(square.requests) == asked


def test_the_sdks_own_retry_finds_a_refund_whose_answer_was_lost(square, gateway):
    square.inject(CommitThenError(504))

    refund = square.refund(square.add_payment(5000), 1000, retries=1)

    assert [one["id"] for one in square.refunds()] == [refund.id]
    assert (len(square.writes()), gateway.states()) == (1, ["pending"])


@pytest.mark.slow
def test_without_proof_nothing_is_sent_again_and_a_person_decides(square, gateway):
    payment = square.add_payment(5000)
    square.inject(DropConnection())

    lost = refused(square.refund, payment, 1000)

    assert (lost.status_code, lost.code) == (503, "OUTCOME_UNKNOWN")
    assert gateway.pass_time(gateway.alerts, seconds=5) == ["refund.unresolved"]
    assert refused(square.refund, payment, 1000).gateway["money_moved"] == "unknown"
    assert (len(square.writes()), gateway.reserved()) == (1, 1000)

    done = gateway.command(
        "refunds", "resolve", lost.gateway["id"], "--not-paid", "--note", "Asked"
    )
    assert done.returncode == 0, done.stderr
    square.refund(payment, 1000)
    assert (square.paid(), gateway.reserved()) == ([1000], 1000)


def test_squares_own_refusals_pass_through_and_reserve_nothing(square, gateway):
    too_old = square.add_payment(5000, created=gateway.clock().timestamp() - 400 * 86400)
    assert refused(square.refund, too_old, 1000).code == "PAYMENT_NOT_REFUNDABLE"

    payment = square.add_payment(5000)
    square.inject(RateLimit())
    assert refused(square.refund, payment, 1000, key="k").status_code == 429
    assert gateway.reserved() == 0
    assert square.refund(payment, 1000, key="k").status == "PENDING"


def test_a_pending_refund_cannot_be_cancelled(square, gateway):
    square.refund(square.add_payment(5000), 1000)
    record = gateway.record(gateway.sql("SELECT id FROM movements")[0][0])

    with pytest.raises(Conflict, match="not supported on square"):
        gateway.run(
            cancellation.cancel(gateway.runtime.context, record, Actor(Role.OPERATOR, "ops"))
        )


def test_refunds_from_before_the_gateway_count_and_raise_no_alert(square, deployment):
    customer, earlier = (
        square.add_customer("ann@example.com"),
        deployment.clock().timestamp() - 9000,
    )
    square.add_refund(square.add_payment(900, customer=customer), 100, created=earlier)
    gateway = deployment.start(rules=[ONE_A_MONTH])

    denied = refused(square.refund, square.add_payment(5000, customer=customer), 1000)

    assert (denied.gateway["rules"], gateway.alerts()) == (["one-a-month"], [])


def test_webhooks_bring_failures_and_bypasses(square, gateway):
    refund = square.refund(square.add_payment(5000), 1000)
    square.set_refund_status(refund.id, "FAILED")
    square.add_refund(square.add_payment(5000), 300)

    assert square.server.post_events(f"{gateway.url}/hooks/square", "wrong") == [400] * 3
    assert square.post_events() == [200] * 3

    eventually(lambda: gateway.alerts() == ["refund.bypassed", "refund.failed_late"])
    assert (gateway.states(), gateway.reserved()) == (["failed"], 0)


@pytest.mark.slow
def test_reconcile_repairs_the_ledger_from_squares_list(square, deployment):
    deployment.clock.set(datetime.now(UTC).isoformat())
    gateway = deployment.start()
    square.refund(square.add_payment(5000), 1000)
    square.set_refund_status(square.refund(square.add_payment(5000), 500).id, "REJECTED")
    square.add_refund(None, 300)

    done = gateway.command("reconcile", "--json")

    found = sorted((d["problem"], d["repaired"]) for d in json.loads(done.stdout)["differences"])
    assert found == [("missing_from_ledger", True), ("state_differs", True)]
    assert (done.returncode, gateway.reserved()) == (0, 1000)


def test_a_repeat_is_recognised_though_the_version_token_was_read_again(square, gateway):
    small, large = square.add_payment(5000), square.add_payment(50000)

    def ask(payment, amount):
        token = square.sdk().payments.get(payment["id"]).payment.version_token
        return square.refund(payment, amount, payment_version_token=token)

    ask(small, 1000)
    assert refused(ask, small, 1000).code == "DUPLICATE_REFUND"
    gateway.approve(refused(ask, large, 20000).gateway["id"])
    assert ask(large, 20000).id == square.refunds(large)[0]["id"]
    assert (square.paid(), gateway.states()) == ([1000, 20000], ["pending"] * 2)
