"""Everything on Stripe's surface that is not judged."""

import http.client

import pytest
import stripe

from tests.helpers.checks import code
from tests.helpers.deployment import AGENT, OTHER_AGENT

EXTRAS = ["POST /v1/customers/{id}", "POST /v1/subscriptions/{id}", "DELETE /v1/subscriptions/{id}"]


def test_support_reads_pass_through(gateway):
    customer = gateway.stripe.add_customer(email="buyer@example.com")
    charges = [gateway.stripe.add_charge(100 + n, customer=customer["id"]) for n in range(3)]
    sdk = gateway.sdk()

    found = sdk.customers.list({"email": "buyer@example.com"})
    paged = sdk.charges.list({"customer": customer["id"], "limit": 2}).auto_paging_iter()
    intent = sdk.payment_intents.retrieve(
        charges[0]["payment_intent"], {"expand": ["latest_charge"]}
    )

    assert [match.id for match in found] == [customer["id"]]
    assert sorted(charge.amount for charge in paged) == [100, 101, 102]
    assert intent.latest_charge.id == charges[0]["id"]
    with pytest.raises(stripe.InvalidRequestError, match="No such refund"):
        sdk.refunds.retrieve("re_missing")


def test_a_read_carries_none_of_the_agents_other_headers(gateway):
    gateway.call("GET", "/v1/charges", headers={"X-HTTP-Method-Override": "POST", "Cookie": "a=b"})

    [read] = gateway.stripe.requests
    assert set(read.headers) == {
        "host",
        "accept-encoding",
        "authorization",
        "stripe-version",
        "user-agent",
    }


def test_with_the_cap_used_up_no_side_route_writes_to_stripe(deployment):
    gateway = deployment.start(agent={"caps": {"daily": "0 USD"}})
    charge, customer = gateway.stripe.add_charge(5000)["id"], gateway.stripe.add_customer()["id"]
    refused = [
        "POST /v1/credit_notes/cn_1/void",
        f"POST /v1/customers/{customer}/balance_transactions",
        f"POST /v1/customers/{customer}",
        "POST /v1/customers",
        "POST /v1/refunds/re_1",
        "POST /v1/refunds/re_1/cancel",
        "POST /v1/refunds/",
        "POST /v1/Refunds",
        "POST /v1/terminal/readers/tmr_1/refund_payment",
        "POST /v1/payouts",
        "POST /v1/something_new",
        "POST /v2/core/batch_jobs",
        "PUT /v1/refunds",
        "PATCH /v1/refunds",
        "DELETE /v1/subscriptions/sub_1",
        "GET /v1/account",
        "GET /v1/balance",
        "GET /v1/webhook_endpoints",
        f"GET /v1/charges/{charge}/refund",
    ]

    answers = {call: code(gateway.call(*call.split(), data={"amount": 100})) for call in refused}
    legacy = [
        code(gateway.call("POST", f"/v1/charges/{charge}/{end}")) for end in ("refund", "refunds")
    ]

    assert answers == dict.fromkeys(refused, "route_not_allowed")
    assert legacy == ["refund_denied"] * 2
    assert gateway.writes() == []


@pytest.mark.parametrize(
    "path",
    [
        "/v1/charges/../account",
        "/v1/charges/%2e%2e/account",
        "/v1/charges/..%2Faccount",
        "/v1/charges/x%3Fexpand[]=y",
        "/v1/charges/%252e%252e",
        "/v1//charges",
        pytest.param(f"/v{'9' * 5000}/charges", id="endless-version"),
        "/v1/charges/ch_1%0d%0aX:1",
    ],
)
def test_an_id_cannot_lead_to_another_path(gateway, path):
    # Not httpx, which would tidy the path before sending it.
    connection = http.client.HTTPConnection(gateway.url.removeprefix("http://"))
    connection.request("GET", path, headers={"Authorization": f"Bearer {gateway.keys[AGENT]}"})
    status = connection.getresponse().status
    connection.close()

    assert status in (403, 404)
    assert gateway.stripe.requests == []


def test_allow_routes_grants_vetted_writes_to_that_agent_alone(deployment):
    gateway = deployment.start(agent={"allow_routes": EXTRAS})
    customer = gateway.stripe.add_customer()["id"]
    subscription, sdk = gateway.stripe.add_subscription(customer)["id"], gateway.sdk()

    moved = sdk.customers.update(customer, {"address": {"city": "Lyon"}}, {"idempotency_key": "k"})
    ending = sdk.subscriptions.update(subscription, {"cancel_at_period_end": True})
    cancelled = sdk.subscriptions.cancel(subscription, {"prorate": False})

    assert (moved.address.city, ending.cancel_at_period_end, cancelled.status) == (
        "Lyon",
        True,
        "canceled",
    )
    assert gateway.writes()[0].headers["idempotency-key"].startswith("agent-")
    with pytest.raises(stripe.PermissionError):
        gateway.sdk(OTHER_AGENT).customers.update(customer, {"name": "x"})
    assert len(gateway.writes()) == 3


@pytest.mark.parametrize(
    ("call", "body"),
    [
        ("POST /v1/customers/cus_1", "name=x&balance=-5000"),
        ("POST /v1/customers/cus_1?balance=-5000", "name=x"),
        ("POST /v1/customers/cus_1", "email=other@example.com"),
        ("POST /v1/customers/cus_1/balance_transactions", "name=x"),
        ("POST /v1/subscriptions/sub_1", "discounts[0][coupon]=FREE"),
        ("POST /v1/subscriptions/sub_1", "trial_end=2000000000"),
        ("DELETE /v1/subscriptions/sub_1?prorate=true", ""),
        ("DELETE /v1/subscriptions/sub_1", "prorate=True"),
        ("DELETE /v1/subscriptions/sub_1?prorate=1", ""),
    ],
)
def test_an_allowed_route_cannot_carry_a_parameter_that_gives_value(deployment, call, body):
    gateway = deployment.start(agent={"allow_routes": EXTRAS})

    assert code(gateway.call(*call.split(), content=body)) == "route_not_allowed"
    assert gateway.stripe.requests == []


def test_reads_answer_503_while_stripe_is_down(gateway):
    gateway.stripe_server.stop()

    assert code(gateway.call("GET", "/v1/charges")) == "gateway_unavailable"
