"""What the pipeline relies on from every adapter."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from gateway.domain.errors import BadSignature, InvalidRequest, NotFound, Unavailable
from gateway.domain.money import Money
from gateway.domain.states import PAID, State
from gateway.ledger.payers import payer_keys
from gateway.processors.base import Accepted, NotSent, Refused, Unknown
from gateway.registry import PROCESSORS
from gateway.sandbox import CommitThenError, DropConnection, ErrorBeforeCommit, RateLimit
from tests.processors.rigs import HOOK_SECRET, HOOK_URL, RIGS


def only(*kinds):
    return pytest.mark.parametrize("rig", kinds, indirect=True)


def test_every_adapter_is_held_to_this_contract():
    assert RIGS.keys() == PROCESSORS.keys()


async def test_a_payment_comes_with_its_payer_and_all_its_refunds(rig):
    customer = rig.sandbox.add_customer("Ann@Example.com")
    paid = rig.pay(5000, "EUR", customer=customer, pending=True)
    refunds = [rig.sandbox.add_refund(paid, 100) for _ in range(12)]
    rig.fail(refunds[0])
    rig.sandbox.add_dispute(paid)

    payment = await rig.read(paid)

    assert rig.adapter.recognises(paid)
    assert payment.identity == ("shop", None, paid)
    assert (payment.captured, payment.refunded) == (Money(5000, "EUR"), Money(1100, "EUR"))
    assert (payment.dispute_is_open, payment.created_at) == (True, rig.clock())
    # Whether the payer is known by name or by hash, the ledger matches them by the same keys.
    keys = SimpleNamespace(payer_key=rig.ledger.payer_key if rig.ledger else str)
    expected = keys.payer_key(customer["id"]), keys.payer_key("ann@example.com")
    assert (payer_keys(keys, payment), payment.payer.is_guest) == (expected, False)
    live = {refund["id"]: True for refund in refunds} | {refunds[0]["id"]: False}
    assert {refund.id: refund.state in PAID for refund in payment.refunds} == live


@only("stripe", "square")
async def test_a_customers_record_and_a_guests_card_say_more(rig):
    customer = rig.sandbox.add_customer("Ann@Example.com", created=rig.ago(days=9))
    paid = rig.pay(5000, customer=customer, email="other@example.com", pending=True)
    rig.sandbox.add_refund(paid, 100)

    payment = await rig.read(paid)

    assert (payment.method, payment.refunds[0].state) == ("card", State.PENDING)
    assert payment.payer.customer_since == rig.clock() - timedelta(days=9)
    assert payment.payer.emails == ("ann@example.com", "other@example.com")
    assert (await rig.read(rig.pay(5000))).payer.card_fingerprint


async def test_what_has_not_arrived_has_nothing_captured_and_a_guest_no_id(rig):
    rig.sandbox.add_dispute(rig.pay(100))

    payment = await rig.read(rig.pay(5000, settled=False))

    assert (payment.captured.minor, payment.disputed, payment.payer.is_guest) == (0, False, True)


async def test_what_is_missing_is_not_found(rig):
    for missing in (rig.unknown_id, "..", "search", "a/b?c"):
        with pytest.raises(NotFound):
            await rig.read(missing)
    assert await rig.adapter.read_refund(rig.unknown_id, None) is None


@only(*(kind for kind, rig in RIGS.items() if rig.payment_path))
async def test_what_cannot_be_read_is_not_taken_to_be_missing(rig):
    paid = rig.pay(5000)
    for fault in (*map(ErrorBeforeCommit, (401, 403, 500)), RateLimit(), CommitThenError(404)):
        rig.sandbox.clear_faults()
        rig.sandbox.inject(fault, method="GET", path=rig.payment_path, times=None)
        with pytest.raises(Unavailable) as raised:
            await rig.read(paid)
        assert rig.sandbox.api_key not in str(raised.value)


async def test_a_refund_bears_its_tag_wherever_it_is_read(rig):
    paid = rig.pay(5000, "JPY")
    movement = await rig.reserve(paid, 1200, reason="duplicate")
    assert await rig.adapter.find_refund(movement) is None

    answered = (await rig.adapter.send(movement)).refund
    await rig.hear()

    assert (answered.movement_id, answered.amount) == (movement.id, Money(1200, "JPY"))
    assert answered.state is (State.PENDING if rig.kind == "adyen" else State.SUCCEEDED)
    made = replace(answered, state=State.SUCCEEDED)
    seen = await rig.adapter.read_refund(made.id, None)
    assert (seen.refund, seen.payment_id) == (made, paid)
    # The others would show it to the customer, or take only words of their own.
    assert seen.reason == ("duplicate" if rig.kind in ("stripe", "square") else None)
    assert (await rig.adapter.find_refund(movement)).refund == made
    assert (await rig.read(paid)).refunds == (made,)
    rig.clock.advance(seconds=1)
    (listed,) = (await rig.adapter.list_refunds(None, made.created_at, None, None)).refunds
    assert (listed.refund, listed.payment_id) == (made, paid)


async def test_the_same_movement_sent_again_pays_once(rig):
    movement = await rig.reserve(rig.pay(5000), 1000)

    first, second = [await rig.adapter.send(movement) for _ in range(2)]

    assert first.refund.id == second.refund.id
    assert rig.paid() == 1


async def test_only_proof_is_reported_as_proof(rig):
    for fault, expected, pays in (
        (ErrorBeforeCommit(400, type="invalid_request_error"), Refused, False),
        (ErrorBeforeCommit(403, type="invalid_request_error"), Refused, False),
        (ErrorBeforeCommit(401), NotSent, False),
        (RateLimit(), NotSent, False),
        (ErrorBeforeCommit(409), Unknown, False),
        (ErrorBeforeCommit(503), Unknown, False),
        (DropConnection(), Unknown, False),
        (DropConnection(after_commit=True), Unknown, True),
        (CommitThenError(500), Unknown, True),
        (CommitThenError(504), Unknown, True),
        # Pages written by a proxy in between.
        (CommitThenError(403), Unknown, True),
        (CommitThenError(200), Unknown, True),
    ):
        movement = await rig.reserve(rig.pay(5000), 1000)
        rig.sandbox.inject(fault, times=rig.tries_a_key if fault == ErrorBeforeCommit(401) else 1)

        assert isinstance(await rig.adapter.send(movement), expected), fault
        assert rig.paid(movement.payment_id) == pays
        await rig.hear()
        assert isinstance(await rig.adapter.find_refund(movement), Accepted) == pays


async def test_too_much_is_refused_and_no_connection_is_not_sent(rig):
    movement = await rig.reserve(rig.pay(5000), 5001)
    result = await rig.adapter.send(movement)
    await rig.hear()
    found = await rig.adapter.find_refund(movement)
    assert isinstance(result, Refused) or found.refund.state is State.FAILED
    assert rig.paid() == 0

    rig.server.stop()
    await rig.adapter.probe()  # Uses up the connections that were open.
    await rig.adapter.probe()

    assert isinstance(await rig.adapter.send(movement), NotSent)


async def test_a_listing_has_each_refund_once_however_long_its_cursor_waits(rig):
    # A whole page of them at one instant, and one on each bound of the period.
    ages = [100, *[50] * 110, *range(1, 100)]
    made = [rig.sandbox.add_refund(rig.pay(9), 1, created=rig.ago(minutes=n))["id"] for n in ages]
    for outside in (101, 0):
        rig.sandbox.add_refund(rig.pay(9), 1, created=rig.ago(minutes=outside))
    await rig.hear()
    since, until = rig.clock() - timedelta(minutes=100), rig.clock()

    pages = [await rig.adapter.list_refunds(None, since, until, None)]
    while pages[-1].cursor:
        rig.clock.advance(days=1)
        pages.append(await rig.adapter.list_refunds(None, since, until, pages[-1].cursor))

    listed = [seen.refund for page in pages for seen in page.refunds]
    assert len(pages) > 1
    assert sorted(refund.id for refund in listed) == sorted(made)
    assert listed == sorted(listed, key=lambda refund: refund.created_at, reverse=True)


@only(*(kind for kind, rig in RIGS.items() if rig.has_unreferenced_refunds))
async def test_a_refund_of_no_payment_is_listed_as_such(rig):
    rig.sandbox.add_refund(None, 700)
    await rig.hear()

    page = await rig.adapter.list_refunds(None, rig.clock() - timedelta(days=1), None, None)

    assert [(seen.payment_id, seen.refund.amount.minor) for seen in page.refunds] == [(None, 700)]


async def test_a_webhook_is_believed_only_when_signed(rig):
    refund = rig.sandbox.add_refund(rig.pay(5000), 100)
    event = next(one for one in rig.sandbox.take_events() if refund["id"] in str(one))
    signed = rig.sandbox.sign(event, HOOK_SECRET, HOOK_URL)
    altered = signed.body.replace(refund["id"].encode(), refund["id"][::-1].encode())

    assert [event.refund_id for event in await rig.read_webhook(signed)] == [refund["id"]]
    with pytest.raises(BadSignature):
        await rig.read_webhook(rig.sandbox.sign(event, HOOK_SECRET[::-1], HOOK_URL))
    with pytest.raises(BadSignature):
        await rig.read_webhook(signed, altered)
    with pytest.raises(BadSignature):
        await rig.read_webhook(replace(signed, headers={}))
    with pytest.raises(InvalidRequest, match="not one of"):
        await rig.read_webhook(rig.sandbox.sign({"notificationItems": []}, HOOK_SECRET, HOOK_URL))


async def test_payments_are_found_newest_first(rig):
    ann, awkward = rig.sandbox.add_customer("Ann@Example.com"), 'A" OR status:"succeeded\\'
    old = rig.pay(100, customer=ann, created=rig.ago(days=3), order="1042")
    as_guest = rig.pay(200, email="ann@example.com", created=rig.ago(days=2), order=awkward)
    new = rig.pay(300, customer=ann, created=rig.ago(days=1))
    rig.pay(400, email="bob@example.com")

    assert await rig.found("email", "ANN@example.com") == [new, as_guest, old]
    assert await rig.found("email", "ann@example.com", limit=1) == [new]
    assert await rig.found("customer", ann["id"]) == [new, old]
    assert await rig.found("order", "1042") == [old]
    assert await rig.found("order", awkward) == [as_guest]
    for by in ("email", "customer", "order"):
        assert await rig.found(by, "nobody") == await rig.found(by, "") == []


async def test_a_probe_names_what_the_key_lacks_and_moves_no_money(rig):
    async def problems(adapter):
        return {probe.what: probe.problem for probe in await adapter.probe() if probe.problem}

    rig.pay(5000)
    assert await problems(rig.adapter) == {}

    permission = rig.forbid_refunds()
    lacking = await problems(rig.adapter)
    assert list(lacking) == ["make refunds"]
    assert permission in lacking["make refunds"]
    assert "rejected" in (await problems(rig.connect(f"{rig.sandbox.api_key}x")))["use the key"]
    assert rig.sandbox.refunds() == []


async def test_a_refund_that_is_paid_cannot_be_cancelled(rig):
    movement = await rig.reserve(rig.pay(5000), 1000)
    made = (await rig.adapter.send(movement)).refund

    with pytest.raises(InvalidRequest):
        await rig.adapter.cancel(replace(movement, processor_refund_id=made.id))


async def test_an_unfamiliar_key_is_live_and_never_travels_in_the_clear(rig):
    assert not rig.adapter.is_live
    assert rig.connect("unfamiliar").is_live
    assert not rig.connect("unfamiliar", live=False).is_live
    with pytest.raises(ValueError, match="loopback"):
        rig.connect("unfamiliar", live=False, base_url="https://processor.example.com")
    with pytest.raises(ValueError, match="https"):
        rig.connect("unfamiliar", base_url="http://processor.example.com")
    with pytest.raises(ValueError, match="must hold"):
        rig.connect("gw_test_theWrongWayRound")
