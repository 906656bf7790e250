"""Caps are ceilings: under concurrency, across processes, in any time zone and currency."""

import httpx
import pytest

from gateway.sandbox import Delay
from tests.helpers.checks import at_once, code, details, message
from tests.helpers.deployment import AGENT, OTHER_AGENT
from tests.helpers.lifecycle import open_return, refund_for
from tests.helpers.processes import run_command

pytestmark = pytest.mark.both_databases


def refund_new_payment(gateway, amount, currency="usd", **options):
    return gateway.refund(gateway.stripe.add_charge(10_000_000, currency), amount, **options)


def test_twenty_refunds_at_once_through_two_processes_send_exactly_three(deployment, spawn):
    deployment.configure(agent={"caps": {"daily": "100 USD"}})
    urls = [process.url for process in spawn(2)]
    charges = [deployment.stripe.add_charge(5000) for _ in range(20)]
    deployment.stripe.inject(Delay(0.2), times=None)

    with httpx.Client(auth=(deployment.keys[AGENT], ""), trust_env=False, timeout=30) as client:
        answers = at_once(
            lambda n: client.post(
                f"{urls[n % 2]}/v1/refunds", data={"charge": charges[n]["id"], "amount": 3000}
            ),
            range(20),
        )

    assert sorted(map(code, answers)) == ["paid"] * 3 + ["refund_denied"] * 17
    assert (deployment.paid(), deployment.reserved()) == ([3000] * 3, 9000)


@pytest.mark.parametrize(
    ("cap", "limit", "allowed", "denied"),
    [
        ("per_refund", "50 USD", [5000, 5000], 5001),
        ("daily", "50 USD", [3000, 2000], 1),
        ("monthly", "50 USD", [4999, 1], 1),
        ("daily_count", 2, [100, 100], 1),
        ("daily", "0 USD", [], 1),
    ],
)
@pytest.mark.parametrize("shared", [False, True])
def test_each_cap_allows_up_to_its_limit_and_no_more(
    deployment, cap, limit, allowed, denied, shared
):
    caps = {"caps": {cap: limit}}
    gateway = deployment.start(**(caps if shared else {"agent": caps}))
    for amount in allowed:
        refund_new_payment(gateway, amount, agent=OTHER_AGENT if shared else AGENT)

    answer = refund_new_payment(gateway, denied)

    assert (answer.status_code, code(answer)) == (403, "refund_denied")
    assert details(answer)["rules"] == [f"gateway.cap.{'all-agents.' * shared}{cap}"]
    assert gateway.paid() == allowed


def test_one_agents_spend_leaves_anothers_cap_alone(deployment):
    gateway = deployment.start(agent={"caps": {"daily": "50 USD"}})
    refund_new_payment(gateway, 9000, agent=OTHER_AGENT)

    assert code(refund_new_payment(gateway, 5000)) == "paid"


@pytest.mark.parametrize("shared", [False, True])
def test_open_holds_stops_only_new_holds(deployment, shared):
    caps = {"caps": {"open_holds": 1}}
    gateway = deployment.start(**(caps if shared else {"agent": caps}))
    first = details(refund_new_payment(gateway, 20000, agent=OTHER_AGENT if shared else AGENT))

    second = refund_new_payment(gateway, 30000)
    small = refund_new_payment(gateway, 500)
    gateway.approve(first["id"])
    third = refund_new_payment(gateway, 30000)

    assert f"gateway.cap.{'all-agents.' * shared}open_holds" in details(second)["rules"]
    assert [code(second), code(small), code(third)] == ["refund_denied", "paid", "approval_pending"]
    assert gateway.paid() == [500, 20000]


def test_over_a_cap_is_denied_and_not_held(deployment):
    gateway = deployment.start(agent={"caps": {"per_refund": "500 USD"}})

    answer = refund_new_payment(gateway, 60000)

    assert code(answer) == "refund_denied"
    assert details(answer)["rules"] == ["gateway.cap.per_refund", "over-100"]


@pytest.mark.parametrize(
    ("cap", "zone", "first_second", "last_second"),
    [
        ("daily", "Asia/Tokyo", "2026-06-15T00:00:00+09:00", "2026-06-15T23:59:59+09:00"),
        ("daily", "Asia/Kathmandu", "2026-06-15T00:00:00+05:45", "2026-06-15T23:59:59+05:45"),
        ("daily", "America/New_York", "2026-03-08T00:00:00-05:00", "2026-03-08T23:59:59-04:00"),
        ("daily", "America/New_York", "2026-11-01T00:00:00-04:00", "2026-11-01T23:59:59-05:00"),
        ("daily", "America/Santiago", "2026-09-06T01:00:00-03:00", "2026-09-06T23:59:59-03:00"),
        ("monthly", "Asia/Tokyo", "2026-12-01T00:00:00+09:00", "2026-12-31T23:59:59+09:00"),
        ("monthly", "America/New_York", "2028-02-01T00:00:00-05:00", "2028-02-29T23:59:59-05:00"),
    ],
)
def test_caps_start_again_at_the_merchants_midnight(
    deployment, cap, zone, first_second, last_second
):
    gateway = deployment.start(server={"timezone": zone}, agent={"caps": {cap: "50 USD"}})
    gateway.clock.set(first_second)
    gateway.clock.advance(seconds=-1)
    refund_new_payment(gateway, 4000)
    gateway.clock.advance(seconds=1)
    refund_new_payment(gateway, 5000)

    gateway.clock.set(last_second)
    before_midnight = refund_new_payment(gateway, 1)
    gateway.clock.advance(seconds=1)
    at_midnight = refund_new_payment(gateway, 5000)

    assert [code(before_midnight), code(at_midnight)] == ["refund_denied", "paid"]
    assert gateway.paid() == [4000, 5000, 5000]


def test_an_approved_refund_counts_on_the_day_it_is_sent(deployment):
    gateway = deployment.start(agent={"caps": {"daily": "200 USD"}})
    held = details(refund_new_payment(gateway, 20000))["id"]
    assert gateway.reserved() == 0
    gateway.clock.advance(days=1)

    gateway.approve(held)

    assert code(refund_new_payment(gateway, 1)) == "refund_denied"
    assert gateway.paid() == [20000]


def test_a_cap_spans_currencies(deployment):
    gateway = deployment.start(agent={"caps": {"daily": "100 USD"}})
    refund_new_payment(gateway, 5000, "eur")  # 55.00 USD
    refund_new_payment(gateway, 5000, "jpy")  # 32.50 USD

    assert code(refund_new_payment(gateway, 1251)) == "refund_denied"
    assert code(refund_new_payment(gateway, 1250)) == "paid"


def test_a_cap_without_a_rate_denies_and_says_how_to_add_one(gateway):
    answer = refund_new_payment(gateway, 100, "twd")

    assert code(answer) == "refund_denied"
    assert "add TWD to rates.usd_per_unit" in message(answer)
    assert gateway.paid() == []


def test_a_shop_with_one_currency_needs_no_rates(deployment):
    rule = {"id": "big", "when": "refund.amount_home > 1000", "action": "step_up"}
    gateway = deployment.start(
        server={"currency": "TWD"}, agent={"caps": {"daily": "3,000 TWD"}}, rules=[rule]
    )

    answers = [refund_new_payment(gateway, amount, "twd") for amount in (100000, 100001, 200001)]

    assert [code(answer) for answer in answers] == ["paid", "approval_pending", "refund_denied"]


def test_refunds_at_once_cannot_overdraw_one_payment(gateway):
    charge = gateway.stripe.add_charge(10000)
    gateway.stripe.inject(Delay(0.2, after_commit=True), times=None)

    at_once(lambda n: gateway.refund(charge, 3000 + n), range(10))

    assert len(gateway.paid()) == len(gateway.writes()) == 3


@pytest.mark.slow
def test_a_freeze_stops_new_refunds_and_held_ones_until_it_is_lifted(gateway):
    held = details(refund_new_payment(gateway, 20000))["id"]
    run_command("freeze", AGENT, "--config", gateway.config_path).check_returncode()

    refused, page = refund_new_payment(gateway, 100), gateway.approve(held)

    assert (refused.status_code, code(refused)) == (403, "agent_frozen")
    assert "frozen" in page.text
    assert code(refund_new_payment(gateway, 300, agent=OTHER_AGENT)) == "paid"
    run_command("unfreeze", AGENT, "--config", gateway.config_path).check_returncode()
    gateway.approve(held)
    assert gateway.paid() == [300, 20000]


def test_refunds_that_wait_only_for_returns_leave_room_for_holds(deployment):
    gateway = deployment.start(agent={"caps": {"open_holds": 2}})
    for _ in range(3):
        charge = gateway.stripe.add_charge(5000)
        refund_for(gateway, open_return(gateway, charge), (charge, 5000))

    answers = [gateway.refund(gateway.stripe.add_charge(15000)) for _ in range(3)]

    assert list(map(code, answers)) == ["approval_pending", "approval_pending", "refund_denied"]
