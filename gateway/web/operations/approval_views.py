"""An approval as callers see it."""

from typing import Literal, Self

from pydantic import Field

from gateway.domain.actors import Actor
from gateway.domain.decisions import Verdict
from gateway.domain.records import ApprovalStatus, RequestRecord
from gateway.policy.judge import Policy
from gateway.services.review import words_to_customer
from gateway.web.operations.action_views import Action, IfAction
from gateway.web.operations.payment_views import Payment
from gateway.web.operations.refund_views import Requested
from gateway.web.operations.views import MoneyMoved, Priced, Resource, Time, price

ApprovalWord = Literal["pending", "escalated", "approved", "rejected", "expired", "cancelled"]
Trigger = Literal["amount_threshold", "risk_score", "category_rule", "customer_limit", "manual"]

# By how the facts that a rule reads begin, or the id of a return term. The first that fits wins.
_TRIGGERS: dict[Trigger, tuple[str, ...]] = {
    "risk_score": ("risk.",),
    "customer_limit": ("customer.refund", "customer.total", "eligibility.customer-"),
    "category_rule": ("eligibility.",),
    "amount_threshold": (
        "refund.amount",
        "action.value",
        "refund.fraction",
        "payment.total_refunded",
        "agent.total_today",
    ),
}


class Approval(Priced, Resource):
    """A person's decision on a held request. `amount` is what approving it would give."""

    refund_id: str
    status: ApprovalWord
    money_moved: MoneyMoved
    message: str
    trigger: Trigger = Field(description="The nearest of RefundKit's. `refund.rules` has them all.")
    risk_score: int | None
    seen: int = Field(description="Names these facts. Send it back when approving.")
    can_be_reduced: bool
    asked: list[str] = Field(description="The approvers who have been asked.")
    approved_by: list[str]
    decided_by: str | None
    decided_at: Time | None
    reason: str | None = Field(description="The note of whoever decided.")
    expires_at: Time
    created_at: Time
    updated_at: Time
    refund: Requested
    action: IfAction = None
    payments: list[Payment] = Field(description="As they were when it was last judged.")
    shown_to_customer: dict[str, str] = Field(
        description="The agent's own text that the processor shows the customer with the refund."
    )

    @classmethod
    def of(cls, record: RequestRecord, viewer: Actor, policy: Policy | None) -> Self:
        approval, refund = record.approval, Requested.of(record, viewer)
        assert approval is not None
        is_escalated = approval.status is ApprovalStatus.PENDING and approval.escalated_to
        return cls(
            **price(record.on_offer),
            id=approval.id,
            refund_id=record.id,
            status="escalated" if is_escalated else approval.status.value,
            money_moved=refund.money_moved,
            message=refund.message,
            trigger=_trigger(record, policy),
            risk_score=refund.dispute_risk_score,
            seen=record.evaluation.number,
            can_be_reduced=record.can_be_reduced,
            asked=list(approval.asked),
            approved_by=approval.approved_by,
            decided_by=approval.decided_by,
            decided_at=approval.decided_at,
            reason=approval.note,
            expires_at=approval.expires_at,
            created_at=approval.created_at,
            updated_at=refund.updated_at,
            refund=refund,
            action=Action.of(record, viewer) if record.request.action else None,
            payments=[Payment.of(p) for p in record.evaluation.payments if p.exists],
            shown_to_customer=words_to_customer(record),
        )


def _trigger(record: RequestRecord, policy: Policy | None) -> Trigger:
    facts_read = {rule.id: rule.when.fact_names for rule in policy.rules} if policy else {}
    for match in record.evaluation.decision.reasons(Verdict.STEP_UP):
        for trigger, prefixes in _TRIGGERS.items():
            if any(name.startswith(prefixes) for name in facts_read.get(match.id, [match.id])):
                return trigger
    return "manual"
