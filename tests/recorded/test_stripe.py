"""Stripe's recorded answers, read by the real adapter."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gateway.config.processors import ProcessorSettings
from gateway.domain.errors import InvalidRequest, NotFound, Unavailable
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.states import State
from gateway.processors.stripe.backtest import StripeBacktestSource
from tests.recorded.recordings import stripe_exchanges, stripe_objects

pytestmark = pytest.mark.slow

REFUNDED_CHARGE = "ch_3T1oOQFk4eGpfLOC0jooXKXx"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def stripe(stripe):
    stripe.sandbox.hold(*stripe_objects("customer"))
    return stripe


def customers_charges():
    return [charge for charge in stripe_objects("charge") if not charge["source_transfer"]]


def hold_refunded_charge(stripe):
    captured = (c for c in customers_charges() if c["id"] == REFUNDED_CHARGE and c["captured"])
    stripe.sandbox.hold(next(captured))


async def read_each_charge(stripe):
    for charge in customers_charges():
        stripe.sandbox.hold(charge)
        yield charge, await stripe.read(charge["id"])


def test_the_recordings_are_the_ones_that_these_tests_count_on():
    exchanges = stripe_exchanges()
    kinds = ("customer", "charge", "payment_intent", "refund")

    assert Counter(exchange.status for exchange in exchanges) == {
        200: 101,
        400: 4,
        401: 1,
        402: 1,
        404: 6,
    }
    assert [len(stripe_objects(kind)) for kind in kinds] == [71, 36, 19, 2]


async def test_what_each_charge_took(stripe):
    read = [payment async for _, payment in read_each_charge(stripe)]

    assert Counter((payment.method, str(payment.captured)) for payment in read) == {
        ("card", "0.00 EUR"): 6,
        ("card", "0 JPY"): 1,
        ("card", "0.00 AUD"): 1,
        ("card", "12.00 EUR"): 1,
        ("card", "24.99 EUR"): 1,
        ("card", "37.00 EUR"): 1,
        ("card", "100.00 EUR"): 3,
        ("card", "10,000 JPY"): 1,
        ("card", "51.51 AUD"): 1,
        ("card", "25.00 USD"): 2,
        ("card", "29.00 USD"): 1,
        ("sepa_debit", "52.00 EUR"): 2,
        ("sepa_debit", "100.00 EUR"): 4,
    }
    assert not any(one.refunded.minor or one.refunds or one.disputed for one in read)


async def test_whether_each_charges_money_has_arrived(stripe):
    """Stripe says `paid` of a mere authorisation, and `captured` of a debit that may yet fail."""
    statuses = [
        (charge["status"], charge["paid"], charge["captured"], payment.status)
        async for charge, payment in read_each_charge(stripe)
    ]

    assert Counter(statuses) == {
        ("succeeded", True, True, "paid"): 13,
        ("succeeded", True, False, "uncaptured"): 6,
        ("pending", False, True, "pending"): 4,
        ("failed", False, False, "failed"): 2,
    }


async def test_who_paid_each_charge(stripe):
    payers = Counter()
    async for charge, payment in read_each_charge(stripe):
        payer, details = payment.payer, charge["payment_method_details"]
        payers[payer.name, *payer.emails] += 1
        assert payer.customer_id.startswith("cus_")
        assert payer.customer_since <= payment.created_at
        assert payment.risk_score == charge["outcome"]["risk_score"]
        if card := details.get("card"):
            assert payer.card_fingerprint == card["fingerprint"]
            assert payment.method_label.lower() == f"{card['brand']} {card['last4']}"

    assert payers == {
        (None, "donor@example.com"): 12,
        ("Jane Doe", "donor@example.com", "jane.doe@example.com"): 6,
        (None, "alice@liberapay.com"): 4,
        (None, "johnny@appleseed.com"): 2,
        ("Stripe User", "stripe@example.org"): 1,
    }


async def test_a_transfer_to_a_connected_account_is_not_a_customers_payment(stripe):
    """It looks like a guest's charge, but refunding it would pay the platform."""
    transfers = [charge for charge in stripe_objects("charge") if charge["source_transfer"]]

    assert len(transfers) == 11
    for transfer in transfers:
        stripe.sandbox.hold(transfer)
        with pytest.raises(InvalidRequest) as refusal:
            await stripe.read(transfer["id"])
        assert refusal.value.code == "charge_not_refundable"


async def test_each_intent_leads_to_its_charge(stripe):
    seen = Counter()
    for intent in stripe_objects("payment_intent"):
        seen[intent["status"]] += 1
        stripe.sandbox.hold(intent, *intent["charges"]["data"])
        if intent["status"] == "requires_action":
            with pytest.raises(InvalidRequest, match="has not been paid"):
                await stripe.read(intent["id"])
            continue
        payment = await stripe.read(intent["id"])
        assert (payment.id, payment.alias) == (intent["charges"]["data"][0]["id"], intent["id"])
        # Stripe lets a debit be refunded while it is still on its way.
        taken = intent["amount" if intent["status"] == "processing" else "amount_received"]
        assert payment.captured == Money(taken, intent["currency"].upper())

    assert seen == {
        "succeeded": 9,
        "requires_capture": 5,
        "processing": 3,
        "requires_action": 1,
        "requires_payment_method": 1,
    }


async def read_customer(stripe, customer_id):
    request = stripe.request(customer_id, kind=Kind.BALANCE_CREDIT)
    return await stripe.adapter.read_payment(request, replace(request.legs[0], currency="USD"))


async def test_each_customer_can_be_given_credit(stripe):
    emails = Counter()
    for customer in stripe_objects("customer"):
        stripe.sandbox.hold(customer)
        payer = (await read_customer(stripe, customer["id"])).payer
        emails[payer.email] += 1
        assert (payer.customer_id, payer.name) == (customer["id"], customer.get("name"))
        assert payer.customer_since.timestamp() == customer["created"]

    assert emails == {
        "johnny@appleseed.com": 46,
        "donor@example.com": 11,
        "stripe@example.org": 8,
        "alice@liberapay.com": 4,
        "gob@bluth.com": 2,
    }


async def test_the_refund_is_the_same_when_sent_read_and_listed(stripe):
    hold_refunded_charge(stripe)
    movement = await stripe.reserve(REFUNDED_CHARGE, 5000)

    for refund in stripe_objects("refund"):
        stripe.sandbox.answer("POST", "/v1/refunds", refund)
        stripe.sandbox.hold(refund)
        sent = (await stripe.adapter.send(movement)).refund
        read = await stripe.adapter.read_refund(refund["id"], None)
        (listed,) = (await stripe.adapter.list_refunds(None, LONG_AGO, None, None)).refunds

        assert sent == read.refund == listed.refund
        assert (str(sent.amount), sent.state) == ("50.00 EUR", State.SUCCEEDED)
        assert (sent.movement_id, sent.balance_transaction) == (None, refund["balance_transaction"])
        assert (listed.payment_id, listed.payment.payer.email) == (
            REFUNDED_CHARGE,
            "donor@example.com",
        )


async def test_an_authorisation_that_was_cancelled_before_basil_is_no_refund(stripe):
    """No recording has one. These are the changes that Stripe's notice about basil describes."""
    charge = next(one for one in customers_charges() if one["paid"] and not one["captured"])
    release = stripe_objects("refund")[0] | {"charge": charge["id"], "amount": charge["amount"]}
    cancelled = charge | {
        "amount_captured": None,
        "amount_refunded": charge["amount"],
        "refunded": True,
        "refunds": charge["refunds"] | {"data": [release]},
    }
    stripe.sandbox.hold(cancelled, release)

    page = await stripe.adapter.list_refunds(None, LONG_AGO, None, None)
    payment = await stripe.read(charge["id"])

    assert (list(page.refunds), list(page.unreadable)) == ([], [])
    assert (payment.captured.minor, payment.refunds) == (0, ())


async def test_a_search_by_email_finds_that_payers_charges_among_all_the_others(stripe):
    stripe.sandbox.hold(*stripe_objects("charge"))
    # No search was recorded, so here Stripe finds no customer, as it does for one just made.
    stripe.sandbox.answer("GET", "/v1/customers/search", {"data": [], "has_more": False})

    assert len(await stripe.found("email", "Jane.Doe@example.com")) == 3
    assert await stripe.found("email", "stripe@example.org") == ["ch_3JKb9OKXBGcbgpbZ1x2y5kcf"]


async def test_a_backtest_reads_the_refund(stripe, transport):
    hold_refunded_charge(stripe)
    stripe.sandbox.hold(*stripe_objects("refund"))
    settings = ProcessorSettings(kind="stripe", api_key="env:UNUSED", base_url=stripe.server.url)
    source = StripeBacktestSource("shop", settings, stripe.sandbox.api_key, transport)

    ((past,),) = [page async for page in source.refund_pages(LONG_AGO, stripe.clock(), 10, len)]

    assert (str(past.refund.amount), str(past.payment.captured)) == ("50.00 EUR", "100.00 EUR")
    assert (past.payment.payer.email, past.is_reversal) == ("donor@example.com", False)


def errors():
    return [exchange for exchange in stripe_exchanges() if exchange.status != 200]


async def test_what_each_error_would_prove_about_a_refund(stripe):
    """They answered other requests, but Stripe has one form of error."""
    hold_refunded_charge(stripe)
    movement, results = await stripe.reserve(REFUNDED_CHARGE, 5000), Counter()
    for error in errors():
        stripe.sandbox.answer("POST", "/v1/refunds", error.body, error.status)
        result = await stripe.adapter.send(movement)
        results[error.status, type(result).__name__] += 1
        assert error.status == 401 or result.reason == error.body["error"]["message"]

    assert results == {
        (400, "Refused"): 4,
        (401, "NotSent"): 1,
        (402, "Refused"): 1,
        (404, "Refused"): 6,
    }


async def test_only_a_404_says_that_there_is_no_such_payment(stripe):
    for error in errors():
        stripe.sandbox.answer("GET", "/v1/charges/ch_1", error.body, error.status)
        with pytest.raises(NotFound if error.status == 404 else Unavailable):
            await stripe.read("ch_1")
