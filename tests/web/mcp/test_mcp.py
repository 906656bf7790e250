import asyncio
import subprocess
import sys

import pytest
from mcp.shared.exceptions import MCPError

from gateway.sandbox import CommitThenError, Delay, ErrorBeforeCommit
from gateway.web.forms import MAX_BODY_BYTES
from tests.helpers.api import APPROVER, OPERATOR, part
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT, OTHER_AGENT
from tests.helpers.mcp_clients import connect, tools, use
from tests.helpers.processes import free_port, run_command
from tests.helpers.square import SquareSide

REFUNDKITS = {
    f"refundkit_{name}"
    for name in (
        *("process_refund", "check_refund_status", "cancel_refund", "list_refunds", "get_policy"),
        *("check_eligibility", "create_return", "track_return", "list_returns"),
        *("get_dispute_risk", "issue_store_credit", "approve_refund"),
    )
}
OUR_OWN = {"stripe_refund", "split_refund", "find_payments", "preview_refund"}


def post(deployment, content, path="/mcp", **options):
    accepts = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    headers = accepts | options.pop("headers", {})
    return deployment.call("POST", path, content=content, headers=headers, **options)


@pytest.mark.parametrize(
    ("transport", "mode"),
    [("http", "auto"), ("http", "legacy"), ("sse", "legacy"), ("stdio", "auto")],
)
@pytest.mark.slow
async def test_paid_held_and_denied_over_each_transport(deployment, charge, transport, mode):
    deployment.start(agent={"caps": {"per_refund": "600 USD"}})
    async with connect(deployment, transport, mode=mode) as client:
        assert "moneyMoved" in client.instructions
        paid, held, denied = [
            await use(client, "stripe_refund", charge=charge["id"], amount=amount)
            for amount in (2050, 20_000, 60_001)
        ]
        again = await use(
            client, "refundkit_process_refund", transactionId=charge["payment_intent"], amount=2050
        )
        with pytest.raises(MCPError, match="did you mean `stripe_refund`"):
            await client.call_tool("stripe_refunds", {})

    part(paid["data"], moneyMoved="yes", initiatedBy="mcp")
    part(paid["data"], amountInWords="twenty US dollars and fifty cents")
    assert part(held["data"], status="pending")["message"].startswith("No money has moved.")
    assert "has not been issued yet" in held["data"]["customerMessage"]
    part(denied["error"], code="refund_denied", moneyMoved="no")
    assert "hand the case to a person" in denied["error"]["message"]
    part(again["error"], code="duplicate_refund")
    assert (deployment.paid(), deployment.reserved()) == ([2050], 2050)


async def test_tools_are_offered_by_role_and_only_an_approver_can_decide(deployment, api, charge):
    offered = await tools(deployment)
    assert offered.keys() == (REFUNDKITS - {"refundkit_approve_refund"}) | OUR_OWN
    assert "refundkit_approve_refund" not in await tools(deployment, OPERATOR)
    approvers = await tools(deployment, APPROVER)
    assert {n for n, tool in approvers.items() if not tool.annotations.read_only_hint} == {
        "refundkit_approve_refund"
    }
    assert offered["stripe_refund"].annotations.destructive_hint
    assert offered["preview_refund"].annotations.read_only_hint
    assert not any("$ref" in str(tool.input_schema) for tool in offered.values())

    held = api.hold(charge, 50_000)
    yes = {"approvalId": held["approvalId"], "decision": "approve"}
    for caller in (AGENT, OPERATOR):
        async with connect(deployment, by=caller) as client:
            refused = await use(client, "refundkit_approve_refund", **yes)
            part(refused["error"], code="role_not_allowed")
    async with connect(deployment, by=OTHER_AGENT) as client:
        hidden = await use(client, "refundkit_check_refund_status", refundId=held["id"])
        part(hidden["error"], code="not_found")
    assert deployment.writes() == []
    async with connect(deployment, by=APPROVER) as client:
        assert len((await use(client, "list_pending_approvals"))["data"]) == 1
        part((await use(client, "refundkit_approve_refund", **yes))["data"], moneyMoved="yes")
    assert deployment.paid() == [50_000]


async def test_stripe_refund_is_offered_only_with_a_stripe_account(deployment):
    with SquareSide(deployment):
        deployment.start(agent={"processors": ["square"]})
        assert "stripe_refund" not in await tools(deployment)


@pytest.mark.slow
async def test_every_other_tool_gives_what_its_schema_says(deployment, api):
    customer = deployment.stripe.add_customer(email="pat@shop.example")
    first, second = (deployment.stripe.add_charge(90_000, customer=customer) for _ in range(2))
    payment, used = {"transactionId": first["id"]}, set()
    async with connect(deployment) as client:  # It checks each result against `outputSchema`.

        async def call(tool, **arguments):
            used.add(tool)
            result = await use(client, tool, **arguments)
            assert result["error"] is None, result
            return result["data"]

        assert len(await call("find_payments", email="pat@shop.example")) == 2
        part(await call("preview_refund", charge=first["id"], amount=20_000), verdict="step_up")
        part(await call("refundkit_get_policy", amount=100, **payment), autoApproved=True)
        part(await call("refundkit_check_eligibility", customerId="c", **payment), eligible=True)
        part(await call("refundkit_get_dispute_risk", **payment), riskLevel="low")
        held = await call("refundkit_process_refund", amount=20_000, reason="other", **payment)
        named = {"refundId": held["id"]}
        assert await call("refundkit_check_refund_status", **named) == held
        assert await call("refundkit_list_refunds", status="pending") == [held]
        # As a string, which is how some clients send a list.
        items = '[{"sku": 12, "quantity": "1", "reason": "defective"}]'
        rma = await call("refundkit_create_return", items=items, method="mail", **named)
        part(await call("refundkit_track_return", returnId=rma["id"]), status="requested")
        assert await call("refundkit_list_returns") == [rma]
        part(await call("refundkit_cancel_refund", **named), status="cancelled")
        gift = {"customerId": "c", "amount": 500, "creditType": "goodwill"}
        part(await call("refundkit_issue_store_credit", **gift), status="active")
        legs = [{"transactionId": one["id"], "amount": 300} for one in (first, second)]
        part(await call("split_refund", splits=legs), totalRefunded=600)

    assert used == (await tools(deployment)).keys() - {"stripe_refund"}
    assert deployment.paid() == [300, 300]


async def test_numbers_as_models_send_them(deployment, gateway):
    async with connect(deployment) as client:
        for amount in (1000, 1000.0, "1000", 10.5, "10.00", True, 0, -1, "1,000", "$10", [1000]):
            charge = deployment.stripe.add_charge(5000)
            result = await use(client, "stripe_refund", charge=charge["id"], amount=amount)
            if amount not in (1000, "1000"):
                assert "smallest unit" in part(result["error"], param="amount")["message"]
    assert deployment.paid() == [1000] * 3


async def test_nulls_are_absent_but_never_mean_a_full_refund(deployment, gateway):
    charge = deployment.stripe.add_charge(5000)
    blanks = {"charge": "", "reason": None, "metadata": None, "idempotency_key": ""}
    blanks["payment_intent"] = charge["payment_intent"]
    async with connect(deployment) as client:
        await use(client, "stripe_refund", amount=1000, full_refund=False, **blanks)
        for vague in ({"amount": None}, {"amount": ""}, {"full_refund": "false"}, {}):
            refused = await use(client, "stripe_refund", **blanks, **vague)
            assert "full_refund: true" in refused["error"]["message"]
        for unclear in ({"full_refund": 1}, {"full_refund": True, "amount": 5}):
            part(
                (await use(client, "stripe_refund", **blanks, **unclear))["error"], moneyMoved="no"
            )
        other = blanks | {"charge": deployment.stripe.add_charge(5000)["id"]}
        two = await use(client, "stripe_refund", amount=1, **other)
        assert "different payments" in two["error"]["message"]
        assert deployment.paid() == [1000]
        await use(client, "stripe_refund", amount=None, full_refund=True, **blanks)
    assert deployment.paid() == [1000, 4000]


async def test_stripe_refund_counts_as_stripe_does_and_says_what_that_is(deployment):
    deployment.start(rates={"usd_per_unit": {"ISK": "0.007"}})
    async with connect(deployment) as client:
        for currency, words in (("jpy", "five thousand Japanese yen"), ("isk", "fifty ISK")):
            charge = deployment.stripe.add_charge(10_000, currency)
            result = await use(client, "stripe_refund", charge=charge["id"], amount=5000)
            part(result["data"], amountInWords=words)
    assert deployment.paid() == [5000, 5000]


async def test_an_unknown_outcome_is_an_error_that_says_money_may_have_moved(gateway, charge):
    gateway.stripe.inject(CommitThenError(504))
    gateway.stripe.inject(ErrorBeforeCommit(), times=None)
    async with connect(gateway) as client:
        asked = {"charge": charge["id"], "amount": 500}
        unknown = await use(client, "stripe_refund", **asked)
        part(unknown["error"], code="outcome_unknown", moneyMoved="unknown")
        part((await use(client, "stripe_refund", **asked))["data"], moneyMoved="yes")
    assert gateway.paid() == [500]


def test_bad_requests_are_refused_before_any_tool_runs(gateway, charge):
    call = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "stripe_refund",'
    call += ' "arguments": {"charge": "' + charge["id"] + '", "amount": 1%s}}}'
    for content, headers, status, code in (
        (call % "", {"Authorization": "Bearer sk_test_1"}, 401, "invalid_api_key"),
        (call % "", {"Origin": "https://elsewhere.example"}, 403, "origin_not_allowed"),
        (call % ', "amount": 2', {}, 400, "validation_error"),
        (call % (" " * MAX_BODY_BYTES), {}, 413, "request_too_large"),
    ):
        answer = post(gateway, content, headers=headers)
        assert (answer.status_code, answer.json()["error"]["data"]["code"]) == (status, code)
    assert "smallest unit" in post(gateway, call % "0.00").text
    assert "NUL" in post(gateway, call % ', "metadata": {"a": "\\u0000"}').text
    assert post(gateway, call % ', "metadata": {"a": "\\ud800"}').status_code == 400
    assert gateway.call("GET", "/mcp").status_code == 405
    assert gateway.call("GET", "/mcp/other").status_code == 404
    assert gateway.stripe.requests == []

    # With no handshake and no session, so any replica can answer.
    answer = post(gateway, call % "", headers={"Origin": gateway.url})
    assert (answer.json()["result"]["isError"], gateway.paid()) == (False, [1])


def test_one_callers_key_cannot_post_to_anothers_stream(gateway):
    key = {"Authorization": f"Bearer {gateway.keys[AGENT]}"}
    with gateway.http.stream("GET", "/mcp/sse", headers=key) as stream:
        lines = stream.iter_lines()
        path = next(line for line in lines if line.startswith("data: ")).removeprefix("data: ")
        ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
        assert post(gateway, ping, path, agent=OTHER_AGENT).status_code == 404
        assert post(gateway, ping, path).status_code == 202
        lines.close()


async def test_stopping_answers_a_refund_under_way_and_then_ends_the_stream(
    gateway, charge, caplog
):
    gateway.stripe.inject(Delay(0.5))
    async with connect(gateway, "sse", mode="legacy") as client:
        await client.list_tools()
        refund = asyncio.create_task(use(client, "stripe_refund", charge=charge["id"], amount=5))
        await asyncio.to_thread(eventually, gateway.writes)
        await asyncio.wait_for(asyncio.to_thread(gateway.stop), 20)
        part((await refund)["data"], moneyMoved="yes")
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_behind_another_host_name_and_a_path_prefix(deployment, unstarted_api, transport):
    deployment.start(server={"public_url": "https://shop.example/refunds"})
    proxied = {"Host": "shop.example", "Origin": "https://shop.example"}
    for path in ("/refunds", ""):  # A proxy may pass the prefix on, or strip it.
        charge, url = deployment.stripe.add_charge(500), deployment.url + path
        async with connect(deployment, transport, url=url, headers=proxied) as client:
            refund = (await use(client, "stripe_refund", charge=charge["id"], amount=5))["data"]
        read = deployment.call("GET", f"{path}/api/v1/refunds/{refund['id']}", headers=proxied)
        assert read.json()["data"] == refund


async def test_the_bridge_says_when_nothing_was_sent_and_when_it_cannot_know(
    deployment, spawn, charge
):
    (process,) = spawn()
    deployment.stripe.inject(Delay(2, after_commit=True))
    asked = {"charge": charge["id"], "amount": 500}
    async with connect(deployment, "stdio", url=f"{process.url}/mcp/", mode="legacy") as client:
        refund = asyncio.create_task(use(client, "stripe_refund", **asked))
        await asyncio.to_thread(eventually, deployment.paid, seconds=30)
        process.kill()
        part((await refund)["error"], code="outcome_unknown", moneyMoved="unknown")
        unsent = await use(client, "stripe_refund", **asked)
        part(unsent["error"], code="gateway_unavailable", moneyMoved="no")


@pytest.mark.slow
def test_the_bridge_explains_a_wrong_key_or_url(gateway, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfgw_test_unknown\r\n")
    nowhere = f"http://127.0.0.1:{free_port()}"
    for arguments, status, says in (
        ([gateway.url], 2, "REFUND_GATEWAY_KEY"),
        ([gateway.url, "--key-file", tmp_path / "key"], 1, "Invalid API key"),
        ([nowhere, "--key-file", tmp_path / "key"], 1, "no gateway answers"),
    ):
        done = run_command("mcp", "--url", *arguments, REFUND_GATEWAY_KEY="sk_test_secret")
        assert (done.returncode, done.stdout) == (status, "")
        assert says in done.stderr
        assert "sk_test_secret" not in done.stderr


@pytest.mark.slow
def test_a_gateway_does_not_load_an_sdk_until_it_is_used():
    check = "import sys, gateway.web.app; assert not {'mcp', 'slack_sdk'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
