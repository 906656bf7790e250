"""Eligibility, policies, risk and webhook endpoints."""

from tests.helpers.api import OPERATOR, data, error, part
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT, OTHER_AGENT

TERMS = """
id = "terms"
[eligibility]
return_window_days = 30
max_refunds_per_customer_30d = 3
[eligibility.categories.electronics]
restocking_fee_percent = 15
conditions = ["In its box."]
[eligibility.categories.clearance]
final_sale = true
"""


def test_eligibility_is_what_the_refund_would_meet(deployment, unstarted_api):
    api = unstarted_api
    (deployment.directory / "terms.toml").write_text(TERMS)
    deployment.start(agent={"packs": ["rules.toml", "terms.toml"]})
    charge = deployment.stripe.add_charge(10_000, metadata={"category": "electronics"})

    found = data(api.post("/policies/check", transactionId=charge["id"]))
    part(found, eligible=True, autoApproved=True, conditions=["In its box."], amount=8500)
    part(found, maxRefundAmount=10_000, restockingFee=1500, netRefundAmount=8500, maxAmount=8500)
    part(found["policy"], returnWindowDays=30, daysRemaining=30, restockingFeePercent=15)
    part(found["customerHistory"], totalReturns30d=0, totalReturnValue90d=0, limitReached=False)

    too_much = data(api.post("/eligibility/check", transactionId=charge["id"], amount=10_000))
    assert "restocking fee" in part(too_much, eligible=False)["reason"]
    error(api.refund(charge, 10_000), 403, "refund_denied")

    items = [{"sku": "A", "category": "Clearance", "quantity": 1}]
    barred = data(api.post("/eligibility/check", transactionId=charge["id"], items=items))
    part(part(barred, eligible=False)["perItemEligibility"][0], sku="A", eligible=False)
    error(api.refund(charge, 100, items=items), 403, "refund_denied")
    data(api.refund(charge, found["maxAmount"]), 201)

    policy = part(data(api.get("/policies/current")), id=AGENT, defaultReturnWindowDays=30)
    assert [rule["category"] for rule in policy["rules"]] == ["electronics", "clearance"]
    assert policy["globalLimits"]["maxReturnsPerCustomer30d"] == 3
    assert policy["caps"] == {"daily": "100,000.00 USD"}
    assert data(api.get(f"/policies/{AGENT}", by=OPERATOR)) == policy
    error(api.get(f"/policies/{AGENT}", by=OTHER_AGENT), 404, "not_found")


def test_a_flag_raises_the_risk_in_both_spellings(api, charge):
    low = data(api.get("/disputes/risk", transaction_id=charge["id"]))
    part(low, score=0, riskLevel="low", signals=[], recommendation="auto_approve")

    flagged = api.post("/disputes/flag", transactionId=charge["id"], reason="Third story today")
    part(data(flagged), flagged=True)
    high = data(api.post("/disputes/risk", transactionId=charge["id"], amount=100, customerId="x"))
    part(high, score=50, riskScore=50, riskLevel="high", recommendation="require_approval")
    part(high["signals"][0], type="flags", weight=0.5)


def test_an_operator_manages_webhook_endpoints(api, charge, receiver):
    sent = {"url": receiver.url, "events": ["refund.completed"], "secret": "s" * 16, "active": True}
    made = part(data(api.post("/webhooks/configure", by=OPERATOR, **sent), 201), **sent)
    data(api.refund(charge, 100), 201)
    assert eventually(receiver.events)[0]["type"] == "refund.completed"

    (listed,) = data(api.get("/webhooks", by=OPERATOR))
    assert (listed["id"], "secret" in listed) == (made["id"], False)
    data(api.call("DELETE", f"/webhooks/{made['id']}", by=OPERATOR))
    assert data(api.get("/webhooks", by=OPERATOR)) == []
    error(api.post("/webhooks", by=OPERATOR, url="not a url"), 400, "validation_error")
