"""Requests that every processor is put through. Each ends by asking what the processor holds."""

from collections.abc import Awaitable
from datetime import timedelta
from typing import Any

from gateway.client import GatewayError, Refund, Refused
from gateway.domain.time import Period
from gateway.ledger import records
from gateway.ledger.queries import attention
from gateway.reconcile.report import reconcile
from gateway.tools.selftest.checks import Blocked, Checklist, Failed, NotSeen, expect, require
from gateway.tools.selftest.till import Sale, Tender, Till, unique
from gateway.tools.selftest.trial import DISPUTED, LARGE, SECOND_REFUND, Trial, patiently

CHECKS = Checklist()

_MOST_NAMED = 5
# Longer than a run, allowing for clocks that differ.
_RECONCILED = timedelta(hours=1)


async def expect_paid(till: Till, sale: Sale, refund: Refund, amount: int, *others: int) -> None:
    """The gateway says that it paid `amount`, and the processor has that refund under its tag."""
    require(refund.is_paid, f"The refund is `{refund.state}`. {refund.message}")
    expect("the amount paid", refund.amount, amount)
    held = await till.expect_refunds(sale, amount, *others)
    tagged = [one.id for one in held if refund.id in one.label]
    expect("the refunds with the gateway's tag", tagged, [refund.external_refund_id])


async def expect_refusal(call: Awaitable[object], code: str, rule: str | None = None) -> None:
    try:
        await call
    except GatewayError as error:
        require(error.code == code, f"Expected `{code}`, but got `{error.code}`. {error.message}")
        if rule:
            expect(
                "the rules", [one.id for one in error.refund.rules] if error.refund else [], [rule]
            )
    else:
        raise Failed(f"Expected `{code}`, but the gateway accepted the request.")


async def expect_ending(gateway: Trial, refund: Refund, state: str) -> None:
    await gateway.read_again(refund.external_refund_id or "")
    expect("the gateway's state", (await gateway.agent.get_refund(refund.id)).state, state)


@CHECKS.scenario("`doctor` finds every permission that the gateway can use.")
async def permissions(till: Till, gateway: Trial) -> None:
    if problems := [probe.problem for probe in await gateway.ready() if probe.problem]:
        raise Blocked(" ".join(problems))


@CHECKS.scenario("A small refund is paid, and carries the gateway's tag.")
async def paid(till: Till, gateway: Trial) -> None:
    sale = await till.sell(2000)
    await expect_paid(till, sale, await gateway.agent.create_refund(sale.id, 500), 500)


@CHECKS.scenario("A large refund is held, and paid only once it is approved.")
async def held_then_approved(till: Till, gateway: Trial) -> None:
    sale = await till.sell(15000)
    held = await gateway.agent.create_refund(sale.id, 12000)
    expect("its state and rules", (held.state, [rule.id for rule in held.rules]), ("held", [LARGE]))
    await till.expect_refunds(sale)
    approval = await gateway.approver.approve(held.id)
    await expect_paid(till, sale, approval.refund, 12000)


@CHECKS.scenario("A rule denies a customer's second refund, on another payment.")
async def denied(till: Till, gateway: Trial) -> None:
    first = await till.sell(2000)
    second = await till.sell(2000, buyer=first.buyer)
    await expect_paid(till, first, await gateway.agent.create_refund(first.id, 500), 500)
    asking = gateway.agent.create_refund(second.id, 300)
    await expect_refusal(asking, "refund_denied", SECOND_REFUND)
    await till.expect_refunds(second)


@CHECKS.scenario("A request that is repeated, under its key or a new one, is paid once.")
async def repeated(till: Till, gateway: Trial) -> None:
    sale, key = await till.sell(2000), unique()
    first = await gateway.agent.create_refund(sale.id, 500, idempotency_key=key)
    again = await gateway.agent.create_refund(sale.id, 500, idempotency_key=key)
    expect("the refund of the repeat", again.id, first.id)
    await expect_refusal(gateway.agent.create_refund(sale.id, 500), "duplicate_refund")
    await expect_paid(till, sale, again, 500)


@CHECKS.scenario("If its answer were lost, a refund would be found again by its tag.")
async def found_again(till: Till, gateway: Trial) -> None:
    sale = await till.sell(2000)
    refund = await gateway.agent.create_refund(sale.id, 500)
    await expect_paid(till, sale, refund, 500)
    record = await gateway.context.ledger.read(records.get(refund.id))
    found = await patiently(lambda: gateway.adapter.find_refund(record.movement))
    expect("the refund found", found and found.refund.id, refund.external_refund_id)


@CHECKS.scenario("A refund that was made outside the gateway counts against payment and customer.")
async def refunded_elsewhere(till: Till, gateway: Trial) -> None:
    sale = await till.sell(2000)
    await till.refund(sale, 1500)

    async def remainder() -> int:
        return (await gateway.agent.get_payment(sale.id)).refundable_amount

    await till.wait.soon("the remainder", remainder, 500)
    await expect_refusal(gateway.agent.create_refund(sale.id, 300), "refund_denied", SECOND_REFUND)
    await till.expect_refunds(sale, 1500)


@CHECKS.scenario("A payment that was only authorised is known as such, and not refunded.")
async def uncaptured(till: Till, gateway: Trial) -> None:
    sale = await till.sell(2000, Tender.AUTHORISED_ONLY)
    expect("its status", (await gateway.agent.get_payment(sale.id)).status, "uncaptured")
    await expect_refusal(gateway.agent.create_refund(sale.id, 500), "charge_not_refundable")
    await till.expect_refunds(sale)


@CHECKS.scenario("No store credit is given on a bank debit that has not arrived.")
async def unsettled(till: Till, gateway: Trial) -> None:
    sale, is_given = await till.sell(2000, Tender.BANK_DEBIT), False
    payment = await gateway.agent.get_payment(sale.id)
    try:
        credit = await gateway.agent.issue_store_credit(
            sale.buyer.id, 500, credit_type="goodwill", transaction_id=sale.id
        )
        is_given = not credit.is_held
    except Refused as error:
        expect("the refusal", error.code, "charge_not_refundable")
    if await till.is_settled(sale):
        raise NotSeen(f"The debit {sale.id} settled before the gateway had been asked.")
    expect("the payment's status", payment.status, "pending")
    require(not is_given, "The credit was given at once.")


@CHECKS.scenario("A refund of a disputed payment is denied.")
async def disputed(till: Till, gateway: Trial) -> None:
    sale = await till.sell_disputed()
    await expect_dispute(till, gateway, sale, "open")


async def expect_dispute(till: Till, gateway: Trial, sale: Sale, status: str) -> None:
    async def dispute_status() -> str | None:
        return (await gateway.agent.get_payment(sale.id)).dispute_status

    await till.wait.soon("dispute_status", dispute_status, status)
    await expect_refusal(gateway.agent.create_refund(sale.id, 500), "refund_denied", DISPUTED)
    await till.expect_refunds(sale)


@CHECKS.scenario("A refund that starts as pending is followed until it succeeds.")
async def pending(till: Till, gateway: Trial) -> None:
    sale = await till.sell(2000, Tender.SLOW_TO_REFUND)
    refund = await gateway.agent.create_refund(sale.id, 500)
    await expect_paid(till, sale, refund, 500)
    if refund.state != "pending":
        (held,) = await till.refunds_of(sale)
        expect(f"{till.name}'s state", held.state, refund.state)
        raise NotSeen(f"The refund {held.id} had {held.state} at once.")
    await till.wait_for_refund(sale, "succeeded")
    await expect_ending(gateway, refund, "succeeded")


@CHECKS.scenario("A payment is found by its customer, email address and order reference.")
async def find_payments(till: Till, gateway: Trial) -> None:
    await gateway.needs("finding payments")
    sale = await till.sell(2000)
    await till.wait.until(f"search to find {sale.id}", lambda: till.is_searchable(sale))
    for by, value in {
        "customer": sale.buyer.id,
        "email": sale.buyer.email.lower(),
        "order": sale.order,
    }.items():
        await expect_found(till, gateway, by, value, sale.id)


async def expect_found(till: Till, gateway: Trial, by: str, value: str, payment_id: str) -> None:
    async def look() -> list[str]:
        search: dict[str, Any] = {by: value}
        return [one.transaction_id for one in await gateway.agent.find_payments(**search)]

    await till.wait.soon(f"the payments found by {by}", look, [payment_id])


@CHECKS.scenario(
    "The gateway understands all the account's refunds, and `reconcile` leaves no difference.",
    goes_last=True,
)
async def reconciled(till: Till, gateway: Trial) -> None:
    await expect_reconciled(till, gateway, _RECONCILED)


async def expect_reconciled(till: Till, gateway: Trial, span: timedelta) -> None:
    sale = await till.sell(2000)
    await expect_paid(till, sale, await gateway.agent.create_refund(sale.id, 500), 500)
    context = gateway.context
    period = Period(context.clock() - span, context.clock() + _RECONCILED)

    async def compared() -> int:
        return (await patiently(lambda: reconcile(context, period, repair=True))).compared

    async def differences() -> list[str]:
        report = await patiently(lambda: reconcile(context, period, repair=True))
        odd = await context.ledger.read(attention.unreadable(_MOST_NAMED))
        found = [f"{one.refund_id or one.movement_id}: {one.detail}" for one in report.remaining]
        return list(dict.fromkeys([*found, *(f"{o.object_id}: {o.cause}" for o in odd)]))

    await till.wait.until("a refund to be listed", compared)
    await till.wait.soon("the differences", differences, [])


CHECKS.untestable(
    "webhooks",
    "scenario",
    "A signed webhook makes the gateway read a refund again.",
    "The processor cannot reach a gateway on loopback.",
)
