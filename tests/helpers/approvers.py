"""A team of approvers, and their decisions made without a page."""

from gateway.approvals import deciding, overriding
from gateway.approvals.deciding import Ruling
from gateway.domain.money import Money

APPROVERS = {"finance": {"limit": "300 USD", "escalate_to": "owner"}, "owner": {}, "legal": {}}
NO_BIG_ONES = {"id": "no-big-ones", "when": "refund.amount_usd > 400", "action": "deny"}


def hold(gateway, amount=25000):
    return gateway.hold(gateway.stripe.add_charge(90000), amount)


def rule(gateway, act, request_id, approver, amount=None):
    record = gateway.record(request_id)
    money = amount and Money(amount, "USD")
    ruling = Ruling(approver=approver, seen=record.judgement.number, amount=money)
    return gateway.run(act(gateway.runtime.context, record, ruling))


def approve(gateway, request_id, approver, amount=None):
    return rule(gateway, deciding.approve, request_id, approver, amount)


def override(gateway, request_id, approver="owner", reason="A loyal customer"):
    context = gateway.runtime.context
    return gateway.run(overriding.override(context, gateway.record(request_id), approver, reason))
