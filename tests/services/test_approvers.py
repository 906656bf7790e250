"""Who may approve: limits, named approvers, two approvers, escalation, and overrides."""

import pytest

from gateway.auth.webhook_signing import new_secret
from gateway.domain.actors import Actor, Role
from gateway.domain.errors import Conflict, InvalidRequest
from gateway.pipeline import approval, cancellation, escalation
from tests.helpers.approvers import APPROVERS, NO_BIG_ONES, approve, hold, override, rule
from tests.helpers.checks import at_once, code, details
from tests.helpers.clock import eventually
from tests.helpers.deployment import OVER_100

pytestmark = pytest.mark.both_databases


@pytest.fixture
def team(deployment):
    return deployment.configure(approvers=APPROVERS)


@pytest.mark.slow
def test_an_approver_cannot_pass_their_limit_but_can_approve_less(callbacks, team):
    gateway = team.start()
    charge = gateway.stripe.add_charge(90000)
    request_id = gateway.hold(charge, 50000)
    link = gateway.link(request_id)

    refused = approve(gateway, request_id, "finance")
    assert refused.blockers == ("500.00 USD is over your limit of 300.00 USD.",)
    assert approve(gateway, request_id, "finance", 30000).decided_now

    assert (gateway.paid(), gateway.reserved()) == ([30000], 30000)
    [event] = eventually(callbacks.events)
    assert (event["data"]["amount"], event["data"]["asked_amount"]) == (30000, 50000)
    assert gateway.refund(charge, 50000).json()["amount"] == 30000
    assert gateway.paid() == [30000]
    assert gateway.http.get(link).status_code == 200
    assert gateway.command("ledger", "verify").returncode == 0


@pytest.mark.parametrize("amount", [-1, 25001])
def test_only_a_smaller_positive_amount_can_be_approved(team, amount):
    gateway = team.start()
    with pytest.raises(InvalidRequest, match="at most 250"):
        approve(gateway, hold(gateway), "owner", amount)


def test_a_rule_names_its_approvers(team):
    gateway = team.start(rules=[OVER_100 | {"approvers": ["legal"]}])
    request_id = hold(gateway)

    assert gateway.record(request_id).approval.asked == ("legal",)
    assert approve(gateway, request_id, "owner").blockers == ("Only legal can approve this.",)
    approve(gateway, request_id, "legal")
    assert gateway.paid() == [25000]


def test_two_approvals_must_come_from_two_people_and_pay_the_smaller_amount(team):
    gateway = team.start(rules=[OVER_100 | {"approvals": 2}])
    request_id = hold(gateway)

    for _ in range(2):
        approve(gateway, request_id, "finance", 20000)
    assert (gateway.states(), gateway.paid()) == (["held"], [])
    at_once(lambda name: approve(gateway, request_id, name), ["owner", "legal"])

    assert gateway.paid() == [20000]


def test_a_first_yes_lapses_if_the_payment_changes(team):
    gateway = team.start(rules=[OVER_100 | {"approvals": 2}])
    charge = gateway.stripe.add_charge(90000)
    request_id = gateway.hold(charge, 25000)
    approve(gateway, request_id, "finance")
    gateway.stripe.add_refund(charge, 100)

    assert approve(gateway, request_id, "owner").blockers
    assert approve(gateway, request_id, "owner").record.awaits_approval
    approve(gateway, request_id, "finance")

    assert gateway.paid() == [100, 25000]


def test_one_no_beats_a_yes(team):
    gateway = team.start(rules=[OVER_100 | {"approvals": 2}])
    request_id = hold(gateway)

    approve(gateway, request_id, "owner")
    rule(gateway, approval.reject, request_id, "legal")

    assert not approve(gateway, request_id, "finance").decided_now
    assert (gateway.states(), gateway.paid()) == (["rejected"], [])


def test_seniors_are_asked_first_only_for_what_nobody_else_can_approve(team):
    gateway = team.start(approvers={"legal": None})

    asked = [gateway.record(hold(gateway, amount)).approval.asked for amount in (25000, 50000)]

    assert asked == [("finance",), ("owner",)]


def test_escalating_lets_the_senior_stand_in(team):
    gateway = team.start(rules=[OVER_100 | {"approvers": ["finance"]}])
    request_id = hold(gateway, 50000)
    assert approve(gateway, request_id, "owner").blockers
    assert rule(gateway, escalation.escalate, request_id, "legal").blockers

    assert rule(gateway, escalation.escalate, request_id, "finance").decided_now
    approve(gateway, request_id, "owner")

    assert gateway.paid() == [50000]


@pytest.mark.slow
def test_a_hold_left_waiting_is_escalated_then_recalled_then_expires(team, receiver):
    (team.directory / "hook.key").write_text(new_secret())
    hook = {"url": receiver.url, "secret": "file:hook.key"}
    gateway = team.start(approvers={"legal": None}, webhooks={"all": hook})
    request_id = hold(gateway)

    def types():
        # By id: when the clock leaps, a delivery under way can be made twice.
        once = {event["id"]: event["type"] for event in receiver.events()}
        return [name for name in once.values() if name.startswith("approval.")]

    expected = ["approval.pending"]
    for hours, event in ((24, "escalated"), (36, "reminder"), (12, "decided")):
        eventually(lambda: types() == expected)
        gateway.clock.advance(hours=hours)
        expected.append(f"approval.{event}")
    eventually(lambda: types() == expected)
    record = gateway.record(request_id)
    assert (record.state, record.approval.asked) == ("expired", ("finance", "owner"))


def test_an_override_is_a_new_request_that_pays_once(callbacks, team):
    gateway = team.start(rules=[OVER_100, NO_BIG_ONES])
    charge = gateway.stripe.add_charge(90000)
    denied = details(gateway.refund(charge, 50000))["id"]

    result = override(gateway, denied)

    assert (gateway.states(), gateway.paid()) == (["denied", "succeeded"], [50000])
    [event] = eventually(callbacks.events)
    assert (event["data"]["id"], event["data"]["overrides"]) == (result.record.id, denied)
    gateway.clock.advance(days=2)
    with pytest.raises(Conflict, match="already been made good"):
        override(gateway, denied)


def test_an_override_respects_the_approvers_limit(team):
    gateway = team.start(rules=[NO_BIG_ONES])
    denied = details(gateway.refund(gateway.stripe.add_charge(90000), 50000))["id"]

    result = override(gateway, denied, "finance")

    assert ("over your limit" in result.blockers[0], gateway.paid()) == (True, [])
    assert "owner" in gateway.record(result.record.id).approval.asked


def test_a_cap_is_never_overridden(team):
    gateway = team.start(rules=[NO_BIG_ONES], agent={"caps": {"daily": "550 USD"}})
    by_rule = details(gateway.refund(gateway.stripe.add_charge(90000), 50000))["id"]
    by_cap = details(gateway.refund(gateway.stripe.add_charge(90000), 60000))["id"]
    assert code(gateway.refund(gateway.stripe.add_charge(9000))) == "paid"

    with pytest.raises(Conflict, match="cannot be overridden"):
        override(gateway, by_cap)
    with pytest.raises(InvalidRequest, match="needs a reason"):
        override(gateway, by_rule, reason=" ")
    assert "daily cap" in override(gateway, by_rule).blockers[0]
    assert gateway.paid() == [9000]


def cancel(gateway, request_id):
    context = gateway.runtime.context
    return gateway.run(
        cancellation.cancel(context, gateway.record(request_id), Actor(Role.OPERATOR, "test"))
    )


def test_a_cancelled_hold_cannot_be_approved(gateway):
    request_id = hold(gateway)

    assert cancel(gateway, request_id).approval.status == "cancelled"

    assert gateway.approve(request_id).status_code == 409
    assert gateway.paid() == []


def test_a_sent_refund_is_cancelled_only_if_the_processor_allows(gateway):
    waiting, pending, paid = (
        gateway.refund(gateway.stripe.add_charge(500, refund_status=status)).headers["Gateway-Id"]
        for status in ("requires_action", "pending", "succeeded")
    )

    cancel(gateway, waiting)
    for request_id in (pending, paid):
        with pytest.raises(Conflict):
            cancel(gateway, request_id)

    assert [r["status"] for r in gateway.stripe.refunds()] == ["canceled", "pending", "succeeded"]
    assert gateway.reserved() == 1000
