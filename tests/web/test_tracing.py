"""A caller's trace reaches the log, and spans reach a collector."""

import logging
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.auth.keys import hash_key
from gateway.support import logs
from gateway.web import tracing
from tests.helpers import mcp_clients
from tests.helpers.clock import eventually
from tests.helpers.console import sign_in, with_people
from tests.helpers.deployment import AGENT
from tests.helpers.processes import free_port

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
IDS = ("trace_id", "span_id", "x_request_id", "key_id")


def traced(request_id):
    return {"traceparent": TRACEPARENT, "X-Request-Id": request_id}


@pytest.fixture
def logged(caplog):
    """The ids on each line of one event."""
    caplog.set_level(logging.INFO, "gateway")
    return lambda event: [
        tuple(map(line.fields.get, IDS)) for line in caplog.records if line.msg == event
    ]


def key_id(gateway, name=AGENT):
    return hash_key(gateway.keys[name])[:12]


def test_the_ids_reach_the_decision_on_each_surface_and_the_api(square, gateway, logged):
    charge = gateway.stripe.add_charge(9000)
    asked = {"transactionId": charge["id"], "amount": 200, "reason": "other"}

    gateway.refund(charge, 100, headers=traced("stripe"))
    square.refund(square.add_payment(900), 100, headers=traced("square"))
    gateway.call("POST", "/api/v1/refunds", json=asked, headers=traced("api"))
    gateway.refund(charge, 300)  # On the same connection.

    assert logged("decision") == [
        *((TRACE, PARENT, name, key_id(gateway)) for name in ("stripe", "square", "api")),
        (None, None, None, key_id(gateway)),
    ]
    assert (gateway.paid(), square.paid()) == ([100, 200, 300], [100])


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_the_ids_reach_the_decision_over_mcp(gateway, logged, transport):
    charge = gateway.stripe.add_charge(9000)["id"]

    async with mcp_clients.connect(gateway, transport, headers=traced("mcp")) as client:
        await mcp_clients.use(client, "stripe_refund", charge=charge, amount=100)

    assert logged("decision") == [(TRACE, PARENT, "mcp", key_id(gateway))]


@pytest.mark.slow
async def test_an_mcp_client_may_name_its_trace_in_the_call(gateway, logged):
    arguments = {"charge": gateway.stripe.add_charge(9000)["id"], "amount": 100}

    async with mcp_clients.connect(gateway, "stdio") as client:
        await client.call_tool("stripe_refund", arguments, meta={"traceparent": TRACEPARENT})

    assert logged("decision") == [(TRACE, PARENT, None, key_id(gateway))]


def test_an_approval_has_its_own_ids_and_the_key_that_signed_in(deployment, logged):
    gateway = with_people(deployment).start()
    first, second = (
        gateway.hold(gateway.stripe.add_charge(20000), headers=traced("agent")) for _ in range(2)
    )

    gateway.http.post(gateway.link(first), data={"decision": "approve"}, headers=traced("link"))
    console = sign_in(gateway)
    console.post(f"/refunds/{second}", "decide", decision="approve", headers=traced("console"))

    assert logged("approval") == [
        (TRACE, PARENT, "link", None),
        (TRACE, PARENT, "console", key_id(gateway, "finance")),
    ]


def test_a_header_that_is_not_an_id_is_left_out_and_the_refund_is_paid(gateway, logged):
    bad = [
        (f"00-{'0' * 32}-{PARENT}-01", "x" * 129),
        (f"00-{TRACE}-{'0' * 16}-01", 'a", "level": "error'),
        (f"ff-{TRACE}-{PARENT}-01", "pat@shop.example"),
        (f"{TRACEPARENT}-more", gateway.keys[AGENT]),
        (TRACEPARENT.upper(), "é".encode()),
        (f"{TRACEPARENT},{TRACEPARENT}", ""),
    ]
    later_version = (f"01-{TRACE}-{PARENT}-03-more", "Root=1-67891233-abcdef012345678912345678")
    for parent, request_id in [*bad, later_version]:
        headers = {"traceparent": parent, "X-Request-Id": request_id}
        gateway.refund(gateway.stripe.add_charge(100), headers=headers)

    assert [ids[:3] for ids in logged("decision")] == [
        *[(None, None, None)] * len(bad),
        (TRACE, PARENT, later_version[1]),
    ]
    assert gateway.paid() == [100] * (len(bad) + 1)


def test_a_shared_commit_speaks_for_no_request(gateway, logged):
    async def request():
        logs.begin_request().ids["x_request_id"] = "first"
        await gateway.runtime.context.ledger.write(lambda _: logs.info("during"))
        logs.info("after")

    gateway.run(request())

    assert (logged("during"), logged("after")) == ([(None,) * 4], [(None, None, "first", None)])


def test_keys_new_prints_the_id_that_the_log_will_show(cli):
    printed = cli("keys", "new").stdout
    [key] = (word for word in printed.split() if word.startswith("gw_"))

    assert f"key_id is {hash_key(key)[:12]}." in printed


def spans_in(collector):
    return [
        span
        for post in collector.received
        for resource in ExportTraceServiceRequest.FromString(post.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def attributes_of(span):
    return {
        one.key.removeprefix("refund_gateway."): one.value.string_value or one.value.int_value
        for one in span.attributes
    }


@pytest.mark.slow
async def test_spans_continue_the_trace_and_hold_no_secret_or_person(
    deployment, spawn, receiver, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    [process] = spawn()
    deployment.http.base_url = process.url
    charge = deployment.stripe.add_charge(90000, email="pat@shop.example")

    deployment.refund(charge, 1, headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})  # Unsampled.
    held = deployment.hold(charge, 20000, headers=traced("pat-1"), metadata={"name": "pat"})
    link = deployment.command("approvals", "link", held, "--approver", "finance").stdout.strip()
    token = link.rpartition("/")[2]
    deployment.http.post(f"/approve/{token}", data={"decision": "approve", "note": "pat"})
    deployment.call("GET", "/v1/customers/pat?email=pat@shop.example")
    deployment.http.get(f"/lost/{token}")
    deployment.call("POST", "/paypal/v2/payments/captures/pat/refund")
    async with mcp_clients.connect(deployment, "sse", url=process.url) as client:
        await mcp_clients.use(client, "stripe_refund", charge=charge["id"], amount=2)
    async with mcp_clients.connect(deployment, url=process.url) as client:
        arguments = {"charge": charge["id"], "amount": 3}
        await client.call_tool("stripe_refund", arguments, meta={"traceparent": TRACEPARENT})
    eventually(lambda: [span.name for span in spans_in(receiver)].count("decision") == 2)

    refund, approval, read, lost, longest, *of_mcp = spans_in(receiver)
    assert [span.name for span in (refund, approval, read, lost)] == [
        *("POST /v1/refunds", "POST /approve/{token}", "GET /v1/customers/{id}", "GET")
    ]
    assert longest.name == "POST /paypal/v2/payments/captures/{id}/refund"
    assert (refund.trace_id.hex(), refund.parent_span_id.hex()) == (TRACE, PARENT)
    assert refund.kind == refund.SPAN_KIND_SERVER
    expected = {"id": held, "verdict": "step_up", "amount": 20000, "key_id": key_id(deployment)}
    assert attributes_of(refund).items() >= (expected | {"http.response.status_code": 403}).items()
    assert attributes_of(approval).items() >= {"event": "approval", "state": "succeeded"}.items()
    by_sse, by_meta = (span for span in of_mcp if span.name == "decision")
    assert [attributes_of(span)["amount"] for span in (by_sse, by_meta)] == [2, 3]
    assert (by_meta.trace_id.hex(), by_meta.parent_span_id.hex()) == (TRACE, PARENT)
    [line] = (one for one in process.log() if one.get("x_request_id") == "pat-1")
    assert (line["trace_id"], line["span_id"]) == (TRACE, refund.span_id.hex())

    sent = b"".join(post.body for post in receiver.received)
    for private in (token.split(".")[2], deployment.keys[AGENT], "pat@", "pat-1", "finance"):
        assert private.encode() not in sent
    assert deployment.paid() == [1, 20000, 2, 3]


@pytest.mark.slow
def test_a_collector_that_is_down_stops_neither_a_refund_nor_a_stop(deployment, spawn, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    [process] = spawn()

    deployment.sdk(url=process.url).refunds.create(
        {"charge": deployment.stripe.add_charge(100)["id"]}
    )
    process.process.terminate()

    assert (process.process.wait(25), deployment.paid()) == (0, [100])


ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({"OTEL_SERVICE_NAME": "refunds"}, None),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, None),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, None),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "zipkin"}, "must be otlp"),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "must be http/protobuf"),
        (ENDPOINT, "need the otel extra"),
    ],
)
def test_without_the_extra_a_gateway_starts_and_says_what_it_lacks(
    monkeypatch, caplog, variables, warning
):
    monkeypatch.setitem(sys.modules, "gateway.web.spans", None)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    with tracing.spans_if_asked_for(None) as spans:
        assert spans is None

    assert [warning in line.fields["error"] for line in caplog.records] == [True] * bool(warning)
