"""The same refund, asked for again."""

import pytest
import stripe

from gateway.sandbox import Delay, ErrorBeforeCommit
from tests.helpers.checks import at_once, code, details, message
from tests.helpers.clock import eventually
from tests.helpers.deployment import OTHER_AGENT, is_sync

pytestmark = pytest.mark.both_databases


def test_a_repeated_tool_call_pays_once_whichever_id_or_agent_it_uses(gateway):
    charge = gateway.stripe.add_charge(9000)
    first = gateway.sdk().refunds.create({"charge": charge["id"], "amount": 2000})

    for sdk, payment in (
        (gateway.sdk(), {"charge": charge["id"]}),
        (gateway.sdk(), {"payment_intent": charge["payment_intent"]}),
        (gateway.sdk(OTHER_AGENT), {"charge": charge["id"]}),
    ):
        with pytest.raises(stripe.InvalidRequestError) as repeat:
            sdk.refunds.create({**payment, "amount": 2000})
        assert repeat.value.code == "duplicate_refund"
        assert first.id in repeat.value.user_message
        assert "different metadata" in repeat.value.user_message
        assert repeat.value.error.gateway.money_moved == "yes"

    assert (gateway.paid(), gateway.reserved(), gateway.reserved(OTHER_AGENT)) == ([2000], 2000, 0)


@pytest.mark.parametrize("amount", [None, 5000])
def test_a_repeated_full_refund_is_told_of_the_first(gateway, amount):
    charge = gateway.stripe.add_charge(5000)
    gateway.refund(charge, amount)

    assert code(gateway.refund(charge, amount)) == "duplicate_refund"
    assert gateway.paid() == [5000]


def test_the_same_key_replays_the_answer_without_asking_stripe(gateway):
    charge = gateway.stripe.add_charge(9000)
    first = gateway.refund(charge, 2000, key="k")
    gateway.clock.advance(days=40)

    again = gateway.refund(charge, 2000, key="k")

    assert again.content == first.content
    assert again.headers["Idempotent-Replayed"] == "true"
    assert "Idempotent-Replayed" not in first.headers
    assert [r.method for r in gateway.stripe.requests if not is_sync(r)] == ["GET", "POST"]


def test_the_same_key_with_other_parameters_is_an_idempotency_error(gateway):
    charge, sdk = gateway.stripe.add_charge(9000), gateway.sdk()
    sdk.refunds.create({"charge": charge["id"], "amount": 2000}, {"idempotency_key": "k"})

    with pytest.raises(stripe.IdempotencyError):
        sdk.refunds.create({"charge": charge["id"], "amount": 2001}, {"idempotency_key": "k"})
    assert gateway.paid() == [2000]


@pytest.mark.slow
def test_a_retry_that_overlaps_the_original_receives_its_refund(gateway):
    charge, other = gateway.stripe.add_charge(9000), gateway.stripe.add_charge(9000)
    params, options = {"charge": charge["id"], "amount": 2000}, {"idempotency_key": "k"}
    gateway.stripe.inject(Delay(3))

    with pytest.raises(stripe.APIConnectionError):
        gateway.sdk(timeout=1).refunds.create(params, options)
    refund = gateway.sdk().refunds.create(params, options)
    gateway.sdk(OTHER_AGENT).refunds.create({"charge": other["id"], "amount": 700}, options)

    assert refund.id == gateway.stripe.refunds(charge)[0]["id"]
    assert (gateway.paid(charge), gateway.paid(other)) == ([2000], [700])
    assert len(gateway.writes()) == 2


@pytest.mark.parametrize("key", [lambda n: "same", lambda n: f"fresh-{n}", lambda n: None])
def test_identical_calls_at_once_pay_once(gateway, key):
    charge = gateway.stripe.add_charge(9000)
    gateway.stripe.inject(Delay(0.3))

    answers = at_once(lambda n: gateway.refund(charge, 2000, key=key(n)), range(16))

    assert {code(answer) for answer in answers} <= {"paid", "duplicate_refund"}
    assert len({answer.headers["Gateway-Id"] for answer in answers}) == 1
    assert (gateway.paid(), len(gateway.writes())) == ([2000], 1)


def test_a_resumed_step_finds_the_same_hold_after_a_restart(gateway):
    charge = gateway.stripe.add_charge(90000)
    first = details(gateway.refund(charge, 50000, key="before"))
    gateway.start()
    gateway.clock.advance(hours=30)

    again = gateway.refund(charge, 50000, key="after", metadata={"worded": "differently"})

    assert (code(again), details(again)) == ("approval_pending", first)
    assert gateway.states() == ["held"]


@pytest.mark.parametrize(("first", "again"), [(None, None), (None, 90000), (90000, None)])
def test_asking_for_the_rest_repeats_a_hold_on_all_of_it(gateway, first, again):
    charge = gateway.stripe.add_charge(90000)

    assert gateway.hold(charge, first) == gateway.hold(charge, again)


def test_an_equal_refund_with_other_words_is_held_and_can_be_paid(gateway):
    charge = gateway.stripe.add_charge(9000)
    gateway.refund(charge, 1000, metadata={"item": "mug"})

    second = gateway.refund(charge, 1000, metadata={"item": "saucer"})

    assert details(second)["rules"] == ["gateway.possible-duplicate"]
    assert gateway.paid() == [1000]
    gateway.approve(details(second)["id"])
    assert gateway.paid() == [1000, 1000]


def test_the_window_runs_from_when_the_hold_was_resolved(gateway):
    charge = gateway.stripe.add_charge(90000)
    held = gateway.hold(charge, 20000)
    gateway.clock.advance(hours=48)
    gateway.approve(held)
    gateway.clock.advance(hours=23)

    within = gateway.refund(charge, 20000)
    gateway.clock.advance(hours=1)
    after = gateway.refund(charge, 20000)

    assert within.json()["id"] == gateway.stripe.refunds()[0]["id"]
    assert code(after) == "approval_pending"
    assert gateway.paid() == [20000]


def test_an_identical_refund_is_new_once_the_window_has_passed(gateway):
    charge = gateway.stripe.add_charge(9000)
    gateway.refund(charge, 2000)
    gateway.clock.advance(hours=24)

    assert code(gateway.refund(charge, 2000)) == "paid"
    assert gateway.paid() == [2000, 2000]


def test_repeating_a_rejected_refund_gives_the_rejection_and_its_note(gateway):
    charge = gateway.stripe.add_charge(90000)
    gateway.reject(gateway.hold(charge, 20000), note="Offer a repair first.")

    again = gateway.refund(charge, 20000)

    assert (code(again), details(again)["state"]) == ("refund_denied", "rejected")
    assert "Offer a repair first." in message(again)
    assert gateway.states() == ["rejected"]


def test_denied_failed_and_expired_requests_are_judged_afresh(deployment):
    gateway = deployment.start(agent={"caps": {"per_refund": "10 USD"}})
    denied, failed, expired = (gateway.stripe.add_charge(90000) for _ in range(3))
    assert code(gateway.refund(denied, 2000)) == "refund_denied"
    gateway.start(agent={"caps": {"per_refund": None}})
    gateway.stripe.inject(ErrorBeforeCommit(400, "charge_not_refundable", "invalid_request_error"))
    assert code(gateway.refund(failed, 2000)) == "charge_not_refundable"
    first_hold = gateway.hold(expired, 20000)
    gateway.clock.advance(hours=72)
    eventually(lambda: "expired" in gateway.states())

    assert [code(gateway.refund(charge, 2000)) for charge in (denied, failed)] == ["paid", "paid"]
    assert gateway.hold(expired, 20000) != first_hold


def test_an_agent_sees_only_requests_that_it_made_or_repeated(gateway):
    charge = gateway.stripe.add_charge(90000)
    path = f"/v1/refunds/{gateway.hold(charge, 20000)}"

    before = gateway.call("GET", path, agent=OTHER_AGENT)
    gateway.hold(charge, 20000, agent=OTHER_AGENT)
    after = gateway.call("GET", path, agent=OTHER_AGENT)

    assert (before.status_code, code(before)) == (404, "resource_missing")
    assert code(after) == "approval_pending"


def test_a_repeats_own_key_keeps_its_answer_after_the_window(gateway):
    paid, held = gateway.stripe.add_charge(9000), gateway.stripe.add_charge(90000)
    gateway.refund(paid, 2000)
    hold = gateway.hold(held, 20000)
    gateway.refund(paid, 2000, key="duplicate")
    gateway.refund(held, 20000, key="replay")
    gateway.approve(hold)
    gateway.clock.advance(hours=30)

    assert code(gateway.refund(paid, 2000, key="duplicate")) == "duplicate_refund"
    assert gateway.refund(held, 20000, key="replay").headers["Gateway-Id"] == hold
    assert gateway.paid() == [2000, 20000]


def test_one_key_used_at_once_for_different_refunds_pays_one(gateway):
    charge = gateway.stripe.add_charge(9000)
    gateway.stripe.inject(Delay(0.5), method="GET", path="*", times=None)

    answers = at_once(lambda amount: gateway.refund(charge, amount, key="k"), (100, 200, 300))

    assert sorted(map(code, answers)) == ["idempotency_conflict", "idempotency_conflict", "paid"]
    assert len(gateway.paid()) == 1
