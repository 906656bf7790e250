"""Requests on payments that the gateway has heard of from the till, and not from Adyen."""

import json

from gateway.client import Refund
from gateway.ledger import records
from gateway.tools.selftest.adyen.till import API_VERSION, AdyenTill
from gateway.tools.selftest.checks import Checklist, expect, require
from gateway.tools.selftest.scenarios import expect_refusal
from gateway.tools.selftest.till import Buyer, Sale, unique
from gateway.tools.selftest.trial import LARGE, SECOND_REFUND, Trial

CHECKS = Checklist()


async def _sell(till: AdyenTill, gateway: Trial, amount: int, buyer: Buyer | None = None) -> Sale:
    sale = await till.sell(amount, buyer=buyer)
    hook = f"/hooks/{gateway.account.processor_id}"
    answer = await gateway.call("POST", hook, json=till.authorisation(sale))
    require(answer.is_success, f"The gateway refused the self-test's webhook: {answer.text}")
    return sale


async def _expect_received(
    till: AdyenTill, gateway: Trial, sale: Sale, refund: Refund, amount: int
) -> None:
    """The one way to ask Adyen for a refund that it has is to repeat the call, under its key."""
    expect("its state and amount", (refund.state, refund.amount), ("pending", amount))
    movement = (await gateway.context.ledger.read(records.get(refund.id))).movement
    assert movement.call is not None
    fields, key = json.loads(movement.call.body), f"gateway-{movement.id}"
    held = till.refund_in(await till.post(f"payments/{sale.id}/refunds", fields, key))
    found, wanted = (held.id, held.amount), (refund.external_refund_id, amount)
    expect("Adyen's refund under the gateway's key", found, wanted)
    require(refund.id in held.label, f"Its reference, {held.label!r}, lacks the gateway's tag.")


@CHECKS.scenario("On a self-signed webhook, a small refund reaches Adyen, tagged, and is pending.")
async def received(till: AdyenTill, gateway: Trial) -> None:
    sale = await _sell(till, gateway, 2000)
    refund = await gateway.agent.create_refund(sale.id, 500)
    await _expect_received(till, gateway, sale, refund, 500)


@CHECKS.scenario("On a self-signed webhook, a large refund is held, and reaches Adyen if approved.")
async def held_then_approved(till: AdyenTill, gateway: Trial) -> None:
    sale = await _sell(till, gateway, 15000)
    held = await gateway.agent.create_refund(sale.id, 12000)
    expect("its state and rules", (held.state, [rule.id for rule in held.rules]), ("held", [LARGE]))
    approval = await gateway.approver.approve(held.id)
    await _expect_received(till, gateway, sale, approval.refund, 12000)


@CHECKS.scenario("On self-signed webhooks, a rule denies a shopper's second refund.")
async def denied(till: AdyenTill, gateway: Trial) -> None:
    first = await _sell(till, gateway, 2000)
    second = await _sell(till, gateway, 2000, first.buyer)
    refund = await gateway.agent.create_refund(first.id, 500)
    await _expect_received(till, gateway, first, refund, 500)
    asking = gateway.agent.create_refund(second.id, 300)
    await expect_refusal(asking, "refund_denied", SECOND_REFUND)


@CHECKS.scenario("On a self-signed webhook, a request that is repeated gives one refund.")
async def repeated(till: AdyenTill, gateway: Trial) -> None:
    sale, key = await _sell(till, gateway, 2000), unique()
    first = await gateway.agent.create_refund(sale.id, 500, idempotency_key=key)
    again = await gateway.agent.create_refund(sale.id, 500, idempotency_key=key)
    expect("the refund of the repeat", again.id, first.id)
    await expect_refusal(gateway.agent.create_refund(sale.id, 500), "duplicate_refund")
    await _expect_received(till, gateway, sale, again, 500)


@CHECKS.scenario("On a self-signed webhook, a refund on Adyen's own route gets Adyen's answer.")
async def adyen_sdk(till: AdyenTill, gateway: Trial) -> None:
    sale = await _sell(till, gateway, 2000)
    made = await gateway.post(
        f"/adyen/{API_VERSION}/payments/{sale.id}/refunds",
        headers={"X-API-Key": gateway.agent_key, "Idempotency-Key": unique()},
        json={"merchantAccount": till.merchant_account, "amount": till.money(500)},
    )
    expect("the status in the answer", made["status"], "received")
    refund = await gateway.agent.get_refund(made["reference"])
    expect("the refund in the answer", made["pspReference"], refund.external_refund_id)
    await _expect_received(till, gateway, sale, refund, 500)


CHECKS.untestable(
    "webhooks",
    "scenario",
    "Adyen's own webhooks tell the gateway of payments, shoppers, disputes, and how refunds end.",
    "Adyen cannot reach a gateway on loopback.",
)
CHECKS.untestable(
    "report",
    "scenario",
    "Adyen's own payment accounting report is understood, and `reconcile` leaves no difference.",
    "The Checkout API gives no report.",
)
