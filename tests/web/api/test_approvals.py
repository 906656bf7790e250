from gateway.sandbox import CommitThenError, ErrorBeforeCommit
from tests.helpers.api import APPROVER, OPERATOR, data, error, part
from tests.helpers.deployment import OVER_100

NO_DISPUTES = {"id": "disputed", "when": "payment.disputed", "action": "deny", "message": "No."}


def rule(api, held, verb, by=APPROVER, **body):
    return api.post(f"/approvals/{held['approvalId']}/{verb}", by=by, **body)


def test_an_approver_lists_and_approves_and_a_second_try_pays_nothing_more(deployment, api, charge):
    held = api.hold(charge, 50_000)
    (listed,) = data(api.get("/approvals/pending", by=APPROVER))
    part(listed, id=held["approvalId"], refundId=held["id"], status="pending", amount=50_000)
    part(listed, trigger="amount_threshold", riskScore=0, decidedBy=None, refund=held)
    assert data(api.get("/approvals", by=OPERATOR, status="pending")) == [listed]

    approved = data(rule(api, held, "approve", reason="Verified"))
    part(approved, status="approved", decidedBy=APPROVER, reason="Verified", moneyMoved="yes")
    assert data(rule(api, held, "decide", decision="approve")) == approved
    for late in (rule(api, held, "reject"), rule(api, held, "approve", amount=5)):
        part(error(late, 409, "already_decided"), moneyMoved="yes")
    assert deployment.paid() == [50_000]
    assert data(api.get("/approvals/pending", by=APPROVER)) == []


def test_a_rejection_reaches_the_agent(deployment, api, charge):
    held = api.hold(charge, 50_000)
    part(data(rule(api, held, "decide", decision="reject", reason="Too late")), status="rejected")
    part(data(rule(api, held, "reject", reason="Too late")), status="rejected")
    error(rule(api, held, "approve"), 409, "already_decided")
    assert "Too late" in error(api.refund(charge, 50_000), 403, "refund_denied")["message"]
    assert deployment.writes() == []


def test_a_smaller_amount_can_be_approved_and_a_larger_one_cannot(deployment, api, charge):
    held = api.hold(charge, 50_000)
    error(rule(api, held, "approve", amount=50_001), 400, "validation_error")
    error(rule(api, held, "reject", amount=100), 400, "validation_error")
    approved = data(api.post(f"/approvals/{held['id']}/approve?amount=30000", by=APPROVER))
    part(approved["refund"], amount=30_000, askedAmount=50_000)
    assert deployment.paid() == [30_000]


def test_a_change_stops_approval_until_the_approver_says_they_have_seen_it(deployment, api, charge):
    held = api.hold(charge, 50_000)
    deployment.stripe.add_refund(charge, 1000)
    for _ in range(2):  # RefundKit's retry recipe must not wave it through.
        blocked = error(rule(api, held, "approve"), 409, "approval_blocked")
        assert "Refunds on this payment now come to 10.00 USD" in blocked["message"]
    data(rule(api, held, "approve", seen=blocked["approval"]["seen"]))
    assert deployment.paid() == [1000, 50_000]


def test_an_approval_that_pays_nothing_is_not_a_success(deployment, unstarted_api, charge):
    api, other = unstarted_api, deployment.stripe.add_charge(50_000)
    deployment.start(rules=[OVER_100, NO_DISPUTES])
    disputed, lost = api.hold(charge, 50_000), api.hold(other, 50_000)

    deployment.stripe.add_dispute(charge)
    part(error(rule(api, disputed, "approve"), 403, "refund_denied"), moneyMoved="no")
    deployment.stripe.inject(CommitThenError(504))
    deployment.stripe.inject(ErrorBeforeCommit(), times=None)
    part(error(rule(api, lost, "approve"), 503, "outcome_unknown"), moneyMoved="unknown")
    part(data(rule(api, lost, "approve")), moneyMoved="yes")
    assert deployment.paid() == [50_000]


def test_limits_escalation_and_quorums(deployment, unstarted_api, charge):
    api = unstarted_api
    deployment.start(
        rules=[OVER_100 | {"approvals": 2}],
        approvers={APPROVER: {"limit": "200 USD", "escalate_to": "owner"}},
    )
    held = api.hold(charge, 50_000)
    over = error(rule(api, held, "approve"), 409, "approval_blocked")
    assert "over your limit" in over["message"]
    part(data(rule(api, held, "escalate")), status="escalated")
    for status in ("escalated", "pending"):
        assert len(data(api.get("/approvals", by="owner", status=status))) == 1

    first = data(rule(api, held, "approve", amount=20_000))
    part(first, approvedBy=[APPROVER], moneyMoved="no", amount=20_000)
    part(data(rule(api, held, "approve", by="owner")), status="approved", moneyMoved="yes")
    assert deployment.paid() == [20_000]


def test_an_approver_can_override_a_rules_denial_once(deployment, unstarted_api, charge):
    api = unstarted_api
    deployment.start(rules=[OVER_100 | {"action": "deny"}])
    denied = error(api.refund(charge, 50_000), 403, "refund_denied")["refund"]
    path = f"/refunds/{denied['id']}/override"

    error(api.post(path, by=APPROVER), 400, "validation_error")
    part(data(api.post(path, by=APPROVER, reason="Our fault"))["refund"], overrides=denied["id"])
    error(api.post(path, by=APPROVER, reason="Again"), 409, "not_overridable")
    assert deployment.paid() == [50_000]


def test_the_trigger_follows_what_a_rule_reads_and_not_its_name(deployment, unstarted_api):
    rules = {
        "risk_score": ("a", "risk.score >= 0"),
        "customer_limit": ("b", "customer.refunds_30d == 0"),
        "amount_threshold": ("risky-customer", "refund.amount_usd > 1"),
        "manual": ("large-amount", "payment.age_days < 9"),
    }
    deployment.start(
        rules=[
            OVER_100 | {"id": name, "when": f"{when} && '{name}' in refund.metadata"}
            for name, when in rules.values()
        ]
    )
    for trigger, (name, _) in rules.items():
        held = unstarted_api.hold(deployment.stripe.add_charge(500), 500, metadata={name: "1"})
        part(data(unstarted_api.get(f"/approvals/{held['approvalId']}")), trigger=trigger)
