"""A bad request gets a Stripe-shaped 4xx that names the parameter, and nothing is sent."""

import socket
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.web.forms import MAX_BODY_BYTES
from tests.helpers.checks import code, details, message
from tests.helpers.deployment import AGENT, OTHER_AGENT, Deployment


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Shared, because no test here may change anything."""
    with closing(Deployment(tmp_path_factory.mktemp("bad-requests"))) as deployment:
        yield deployment.start(agent={"rate_limit": 100_000})


@pytest.fixture(autouse=True)
def _nothing_is_sent_or_recorded(gateway):
    yield
    assert (gateway.writes(), gateway.states()) == ([], [])


@pytest.fixture
def charge(gateway):
    return gateway.stripe.add_charge(5000, email="buyer@example.com")


def assert_names(answer, param, status=400):
    error = answer.json()["error"]
    assert (answer.status_code, error["type"], error.get("param")) == (
        status,
        "invalid_request_error",
        param,
    )
    assert details(answer) == {"money_moved": "no"}
    assert answer.headers["Stripe-Should-Retry"] == "false"


@pytest.mark.parametrize(
    ("extra", "param"),
    [
        *(
            (f"amount={amount}", "amount")
            for amount in (
                "",
                "0",
                "-1",
                "10.5",
                "10.00",
                "1e3",
                "%2B5",
                "+5",
                "1,000",
                "true",
                "007",
                "%D9%A5",
                "5%0A",
                "9" * 400,
                "5001",
            )
        ),
        ("amount", "amount"),
        ("amount=1&amount=1", "amount"),
        ("amount[]=1", "amount[]"),
        ("amount[x]=1", "amount[x]"),
        ("[amount]=1", "[amount]"),
        ("Amount=1", "Amount"),
        ("amonut=1", "amonut"),
        ("currency=eur", "currency"),
        ("reason=because", "reason"),
        ("reason=", "reason"),
        ("origin=customer_balance", "origin"),
        ("customer=cus_1", "customer"),
        ("instructions_email=other@example.com", "instructions_email"),
        ("reverse_transfer=yes", "reverse_transfer"),
        ("payment_intent=pi_another", "payment_intent"),
        ("metadata[gateway_refund]=ref_1", "metadata[gateway_refund]"),
        ("metadata=x", "metadata"),
        ("metadata[]=x", "metadata[]"),
        ("metadata[a][b]=x", "metadata[a][b]"),
        ("metadata[a]=1&metadata[a]=2", "metadata[a]"),
        ("metadata[a]=x%00y", "metadata[a]"),
        (f"metadata[a]={'x' * 501}", "metadata[a]"),
        (f"metadata[{'k' * 41}]=x", f"metadata[{'k' * 41}]"),
        ("&".join(f"metadata[{n}]=x" for n in range(50)), "metadata"),
        ("a[b][c][d][e]=1", "a[b][c][d][e]"),
        ("metadata[a]=%ff", None),
        ("&".join(["expand[]=charge"] * 200), None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_parameter_is_named(gateway, charge, extra, param):
    assert_names(
        gateway.call("POST", "/v1/refunds", content=f"charge={charge['id']}&{extra}"), param
    )


@pytest.mark.parametrize(
    ("body", "param", "status"),
    [
        ("amount=100", "charge", 400),
        ("charge=", "charge", 400),
        ("charge=pi_123", "charge", 400),
        ("charge=ch_1/../../account", "charge", 400),
        ("payment_intent=ch_123", "payment_intent", 400),
        ("charge=ch_missing", "charge", 404),
        ("payment_intent=pi_missing", "payment_intent", 404),
    ],
)
def test_the_payment_must_be_named_and_exist(gateway, body, param, status):
    assert_names(gateway.call("POST", "/v1/refunds", content=body), param, status)


def test_a_payment_with_nothing_to_refund_says_why(gateway):
    refunded = gateway.stripe.add_charge(5000)
    gateway.stripe.add_refund(refunded)
    unpaid = {"payment_intent": gateway.stripe.add_payment_intent(5000)["id"]}

    assert code(gateway.refund(refunded)) == "charge_already_refunded"
    assert (
        code(gateway.refund(gateway.stripe.add_charge(5000, captured=False)))
        == "charge_not_refundable"
    )
    assert (
        code(gateway.refund(gateway.stripe.add_charge(5000, status="failed")))
        == "charge_not_refundable"
    )
    assert code(gateway.call("POST", "/v1/refunds", data=unpaid)) == "charge_not_refundable"


def test_query_path_and_body_may_not_disagree(gateway, charge):
    twice = gateway.call("POST", "/v1/refunds?amount=1", data={"charge": charge["id"], "amount": 2})
    other = gateway.call("POST", f"/v1/charges/{charge['id']}/refunds", data={"charge": "ch_other"})

    assert_names(twice, "amount")
    assert_names(other, "charge")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Stripe-Context", ["acct_1"]),
        ("Stripe-Account", [""]),
        ("Stripe-Account", ["acct_1", "acct_2"]),
        ("Stripe-Version", ["é".encode()]),
        ("Idempotency-Key", ["k" * 256]),
    ],
)
def test_a_bad_header_is_named(gateway, charge, name, values):
    headers = [("Authorization", f"Bearer {gateway.keys[AGENT]}"), *((name, v) for v in values)]

    assert_names(
        gateway.http.post("/v1/refunds", headers=headers, data={"charge": charge["id"]}), name
    )


def test_json_is_refused_rather_than_read_as_no_amount(gateway, charge):
    answer = gateway.call("POST", f"/v1/charges/{charge['id']}/refunds", json={"amount": 100})

    assert "form-encoded" in message(answer)


@pytest.mark.parametrize(
    "body", [b"x" * (MAX_BODY_BYTES + 1), iter([b"x" * 65536] * 5)], ids=["sized", "chunked"]
)
def test_a_body_past_the_limit_is_refused(gateway, body):
    answer = gateway.call("POST", "/v1/refunds", content=body)

    assert (answer.status_code, code(answer)) == (413, "request_too_large")


def test_half_a_body_is_not_a_full_refund(gateway, charge):
    half = f"charge={charge['id']}"
    with gateway.send_raw(half, content_length=len(half + "&amount=100")) as caller:
        caller.shutdown(socket.SHUT_WR)
        caller.recv(1024)

    gateway.start()  # Stopping waits for whatever is in flight.
    assert gateway.paid(charge) == []


_NAMES = st.sampled_from(
    ["amount", "charge", "payment_intent", "currency", "metadata", "expand", ""]
)
_PARAMETER = st.builds("{}{}={}".format, _NAMES, st.text("[]a0%", max_size=6), st.text(max_size=8))


@settings(max_examples=200)
@given(
    body=st.binary(max_size=40)
    | st.lists(_PARAMETER, max_size=4).map(lambda p: "&".join(p).encode())
)
def test_no_body_crashes_the_parser(gateway, body):
    answer = gateway.call("POST", "/v1/charges/ch_missing/refunds", content=body)

    assert answer.status_code in (400, 404)
    assert details(answer) == {"money_moved": "no"}


def test_an_agent_past_its_rate_gets_429_and_others_do_not(deployment):
    gateway = deployment.start(agent={"rate_limit": 1})

    answers = [gateway.call("GET", "/v1/charges") for _ in range(10)]

    limited = next(answer for answer in answers if answer.status_code == 429)
    assert (code(limited), limited.headers["Retry-After"]) == ("rate_limit", "1")
    assert len(gateway.stripe.requests) == sum(answer.is_success for answer in answers)
    assert gateway.call("GET", "/v1/charges", agent=OTHER_AGENT).is_success
