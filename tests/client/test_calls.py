"""Every call of both clients, against a running gateway."""

import threading
from datetime import timedelta
from decimal import Decimal

import pytest

from gateway.client import AlreadyPaid, Denied, PartiallyPaid, Refused
from gateway.sandbox import ErrorBeforeCommit
from tests.helpers.api import APPROVER, OPERATOR
from tests.helpers.deployment import AGENT, OVER_100

SHIRT = {"sku": "shirt", "reason": "defective"}


def test_a_refund_is_found_previewed_paid_and_listed(deployment, connect, charge):
    agent, notes = connect(), {"ticket_id": "Тикет 7", "amount": "some"}

    [payment] = agent.find_payments(email="pat@shop.example")
    preview = agent.preview_refund(payment.transaction_id, 2000)
    refund = agent.create_refund(charge, 2000, reason="duplicate", metadata=notes)

    assert (preview.verdict, preview.budgets[0].used) == ("allow", 0)
    assert (refund.is_paid, refund.is_held, refund.money_moved) == (True, False, "yes")
    [made] = deployment.stripe.refunds()
    assert (made["id"], made["amount"]) == (refund.external_refund_id, 2000)
    assert refund.metadata == notes
    assert refund.created_at == deployment.clock()
    assert agent.list_refunds(transaction_id=charge) == [agent.get_refund(refund.id)] == [refund]
    assert agent.list_refunds(starting_after=refund.id) == agent.list_refunds(state="held") == []
    assert agent.get_payment(charge).refundable_amount == 88_000

    with pytest.raises(AlreadyPaid) as repeat:
        agent.create_refund(charge, 2000, reason="duplicate", metadata=notes)
    assert (repeat.value.refund.id, repeat.value.money_moved) == (refund.id, "yes")
    assert deployment.paid() == [2000]


def test_a_hold_is_a_result_that_does_not_pass_for_paid(deployment, connect, charge):
    agent, approver = connect(), connect(APPROVER)

    held = agent.create_refund(charge, full_refund=True)

    assert (held.is_paid, held.is_held, held.is_decided) == (False, True, False)
    assert not hasattr(held, "status")
    with pytest.raises(TypeError, match="three values"):
        bool(held.money_moved)
    assert agent.wait_for_decision(held.id, timeout=0.05, interval=0.02).is_held
    with pytest.raises(Refused, match="approver's key"):
        agent.approve(held.approval_id)
    assert deployment.paid() == []

    [approval] = approver.list_approvals(status="pending")
    assert approver.escalate(approval.id, reason="Large").status == "escalated"
    decision = {"seen": approver.get_approval(approval.id).seen, "amount": 50_000}
    later = threading.Timer(0.1, connect("owner").approve, [approval.id], decision)
    later.start()
    paid = agent.wait_for_decision(held.id, timeout=30, interval=0.02)
    later.join()

    assert (paid.is_paid, paid.amount, paid.asked_amount) == (True, 50_000, 90_000)
    assert deployment.paid() == [50_000]


def test_holds_are_rejected_or_withdrawn_and_denials_overridden(deployment, connect, charge):
    agent, approver = connect(), connect(APPROVER)
    rejected, withdrawn = (agent.create_refund(charge, amount) for amount in (20_000, 30_000))

    assert approver.reject(rejected.approval_id, reason="No photo").reason == "No photo"
    assert agent.cancel_refund(withdrawn.id).state == "cancelled"
    ended = agent.wait_for_decision(rejected.id, timeout=30)
    assert (ended.state, ended.is_decided, ended.is_paid) == ("rejected", True, False)

    deployment.start(rules=[{"id": "never", "when": "true", "action": "deny"}])
    with pytest.raises(Denied) as denial:
        connect().create_refund(charge, 500)
    denied = denial.value.refund
    assert ([rule.id for rule in denied.rules], denial.value.money_moved) == (["never"], "no")
    assert deployment.paid() == []
    assert connect(APPROVER).override_denial(denied.id, reason="Our fault").refund.is_paid
    assert deployment.paid() == [500]


def test_a_split_that_is_partly_paid_says_so_and_can_be_finished(deployment, connect):
    agent = connect()
    first, second = (deployment.stripe.add_charge(3000)["id"] for _ in range(2))
    splits = [
        {"transaction_id": first, "amount": 1000},
        {"transaction_id": second, "full_refund": True},
    ]
    assert agent.preview_refund(splits=splits).amount == 4000
    deployment.stripe.inject(ErrorBeforeCommit(400, "charge_disputed", "invalid_request_error"))

    with pytest.raises(PartiallyPaid) as partial:
        agent.create_split_refund(splits, order_id="A-1")

    refund = partial.value.refund
    assert (refund.is_paid, [refund.total_refunded]) == (False, deployment.paid())
    assert sorted(leg.money_moved for leg in refund.splits) == ["no", "yes"]
    assert agent.create_split_refund(splits, order_id="A-1").is_paid
    assert sorted(deployment.paid()) == [1000, 3000]


def test_eligibility_policy_and_risk(deployment, connect, charge):
    terms = "return_window_days = 30\n[eligibility.categories.sale]\nfinal_sale = true"
    (deployment.directory / "terms.toml").write_text(f'id = "terms"\n[eligibility]\n{terms}')
    deployment.start(agent={"packs": ["terms.toml"]})
    agent = connect()

    plain = agent.check_eligibility(charge, 2000)
    on_sale = agent.check_eligibility(charge, 2000, items=[{"sku": "hat", "category": "sale"}])
    policy, before = agent.get_policy(), agent.get_dispute_risk(charge)
    assert agent.flag_payment(charge, reason="Third address this week") is None

    assert (plain.auto_approved, plain.deadline) == (True, deployment.clock() + timedelta(days=30))
    assert (on_sale.eligible, on_sale.per_item_eligibility[0].eligible) == (False, False)
    assert (policy.id, [one.final_sale for one in policy.rules]) == (AGENT, [True])
    assert agent.get_dispute_risk(charge).score > before.score


def test_a_refund_waits_for_its_return(deployment, connect, charge):
    agent, operator = connect(), connect(OPERATOR)
    assert agent.cancel_return(agent.create_return([SHIRT], transaction_id=charge).id).rejection
    goods = agent.create_return([SHIRT], transaction_id=charge)
    assert agent.create_refund(charge, 2000, return_id=goods.id).is_held

    operator.update_return(goods.id, status="approved")
    shipping = {"carrier": "DHL", "tracking_number": "J1", "occurred_at": deployment.clock()}
    operator.update_return(goods.id, status="shipped", **shipping)
    operator.update_return(goods.id, status="delivered")
    assert deployment.paid() == []
    assert operator.inspect_return(goods.id, passed=True).refund.is_paid

    assert deployment.paid() == [2000]
    assert agent.track_return(goods.rma_number).tracking_number == "J1"
    assert agent.list_returns(status="completed") == [agent.get_return(goods.id)]


def test_store_credit_is_issued_spent_once_and_revoked(deployment, connect):
    deployment.start(rules=[OVER_100 | {"applies_to": ["store_credit"]}])
    agent, operator = connect(), connect(OPERATOR)
    assert agent.issue_store_credit("sam@shop.example", 20_000, credit_type="goodwill").is_held
    credit = agent.issue_store_credit("pat@shop.example", 3000, credit_type="goodwill")

    for _ in range(2):
        spent = operator.redeem_store_credit(credit.id, 1000, idempotency_key="заказ 1")
    with pytest.raises(Refused) as short:
        operator.redeem_store_credit(credit.id, 2500, idempotency_key="order 2")

    assert (credit.is_held, short.value.code) == (False, "insufficient_credit")
    assert operator.list_redemptions(credit.id) == [spent.redemption]
    assert agent.get_store_credit(credit.id).remaining_amount == 2000
    assert operator.revoke_store_credit(credit.id).status == "revoked"
    assert [one.id for one in agent.list_store_credits(status="revoked")] == [credit.id]


def test_webhook_endpoints_are_added_and_removed(connect, receiver):
    operator = connect(OPERATOR)

    made = operator.create_webhook(receiver.url, events=("refund.*",))

    assert made.secret.startswith("whsec_")
    assert made.secret not in repr(made)
    assert [(one.id, one.secret) for one in operator.list_webhooks()] == [(made.id, None)]
    operator.delete_webhook(made.id)
    assert operator.list_webhooks() == []


def test_bad_arguments_are_refused_by_name(deployment, connect, charge):
    agent = connect()
    calls = [
        *(
            ("amount", agent.create_refund, charge, amount)
            for amount in (None, 0, 10.0, Decimal("10"), "10", True, 90_001)
        ),
        ("amount", agent.create_split_refund, [{"transaction_id": charge, "amount": 10.0}]),
        *(("refundId", agent.get_refund, bad) for bad in ("", None, "..", "a/cancel", "a?b")),
    ]
    for param, call, *arguments in calls:
        with pytest.raises(Refused) as refusal:
            call(*arguments)
        assert (refusal.value.param, refusal.value.money_moved) == (param, "no"), arguments

    with pytest.raises(Refused, match=r"metadata\.when: a set"):
        agent.create_refund(charge, 100, metadata={"when": set()})
    with pytest.raises(TypeError, match="ammount"):
        agent.create_refund(charge, ammount=100)
    assert deployment.writes() == []
