"""What `serve` loads only once it is used. The tests' own process has long since loaded it all."""

import pytest

from tests.helpers.clock import eventually
from tests.helpers.mcp_clients import connect, use
from tests.helpers.processes import run_command
from tests.helpers.square import SquareSide


@pytest.mark.slow
async def test_mcp_in_each_era_and_a_kind_of_processor_that_a_reload_adds(deployment, spawn):
    [process] = spawn()
    for transport, mode in (("http", "auto"), ("http", "legacy"), ("sse", "legacy")):
        charge = deployment.stripe.add_charge(5000)
        async with connect(deployment, transport, url=process.url, mode=mode) as client:
            paid = await use(client, "stripe_refund", charge=charge["id"], amount=500)
            refused = await use(client, "stripe_refund", charge=charge["id"], amount="lots")
        assert (paid["data"]["moneyMoved"], refused["error"]["moneyMoved"]) == ("yes", "no")
    assert deployment.paid() == [500] * 3

    with SquareSide(deployment) as square:
        assert run_command("reload", "--config", deployment.config_path).returncode == 0
        refund = {
            "idempotency_key": "one",
            "payment_id": square.add_payment(5000)["id"],
            "amount_money": {"amount": 700, "currency": "USD"},
        }
        url = f"{process.url}/square/v2/refunds"
        eventually(lambda: deployment.call("POST", url, json=refund).is_success)
        assert square.paid() == [700]
    assert [line for line in process.log() if "traceback" in line] == []
