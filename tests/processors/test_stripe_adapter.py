"""What is Stripe's own, beyond the contract."""

from datetime import timedelta

import pytest

from gateway.domain.errors import InvalidRequest

pytestmark = pytest.mark.parametrize("rig", ["stripe"], indirect=True)


def intents_of(invoice):
    return [one["payment"]["payment_intent"] for one in invoice["payments"]["data"]]


async def test_an_invoice_resolves_to_its_one_payment(rig):
    invoice = rig.sandbox.add_invoice(rig.sandbox.add_customer(), 5000)

    payment = await rig.read(invoice["id"])

    assert (payment.id, payment.alias) == (intents_of(invoice)[0]["latest_charge"], invoice["id"])


async def test_an_invoice_with_no_payment_or_several_says_so(rig):
    customer = rig.sandbox.add_customer()
    in_parts = rig.sandbox.add_invoice(customer, 5000, payments=[2000, 3000])

    for unpaid in ({"status": "open"}, {"payments": []}):
        with pytest.raises(InvalidRequest, match="nothing to refund"):
            await rig.read(rig.sandbox.add_invoice(customer, 5000, **unpaid)["id"])
    with pytest.raises(InvalidRequest, match="has 2 payments") as raised:
        await rig.read(in_parts["id"])

    assert all(intent["id"] in str(raised.value) for intent in intents_of(in_parts))
    charges = {intent["latest_charge"] for intent in intents_of(in_parts)}
    assert set(await rig.found("invoice", in_parts["id"])) == charges
    assert await rig.found("invoice", "in_missing") == []


async def test_stripes_own_reversals_are_not_refunds(rig):
    failed = rig.sandbox.add_charge(5000, status="failed", method="sepa_debit")
    lapsed = rig.sandbox.add_charge(5000, captured=False)
    reversals = [rig.sandbox.add_reversal(charge)["id"] for charge in (failed, lapsed)]
    real = rig.sandbox.add_refund(rig.sandbox.add_charge(5000, method="sepa_debit"), 100)["id"]

    page = await rig.adapter.list_refunds(None, rig.clock() - timedelta(days=1), None, None)

    assert (reversals[0][:4], real[:4]) == ("pyr_", "pyr_")
    assert [seen.refund.id for seen in page.refunds] == [real]
    assert [await rig.adapter.read_refund(one, None) for one in reversals] == [None, None]
    assert (await rig.read(failed["id"])).refunds == ()


async def test_a_permission_that_only_billing_needs_is_marked_so(rig):
    rig.sandbox.set_permission("credit_note", "read")

    [lacking] = [probe for probe in await rig.adapter.probe() if probe.problem]

    assert lacking.needed_for == "credit notes"
    assert "rak_credit_note_write" in lacking.problem
    assert rig.sandbox.credit_notes() == rig.sandbox.customer_balance_transactions() == []
