"""A request for money as callers see it."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from gateway.domain.actors import Actor, Role
from gateway.domain.customer_wording import for_customer, paid_so_far
from gateway.domain.decisions import Verdict
from gateway.domain.kinds import Kind
from gateway.domain.order_wording import has_nominal_amount, standing_of
from gateway.domain.payments import PendingReason
from gateway.domain.records import Movement, RequestRecord
from gateway.domain.requests import NO_PROCESSOR, PaidLeg
from gateway.domain.states import PAID, State
from gateway.domain.wording import explain
from gateway.web.operations.order_views import Claim
from gateway.web.operations.views import (
    CustomerLanguage,
    CustomerMessage,
    MoneyMoved,
    Priced,
    Resource,
    Rule,
    Time,
    price,
)

# RefundKit's five, and one for what none of them could say truthfully.
Status = Literal["pending", "processing", "completed", "failed", "cancelled", "partially_paid"]
STATUS_OF: dict[State, Status] = {
    State.HELD: "pending",
    State.SENDING: "processing",
    State.UNKNOWN: "processing",
    State.PENDING: "processing",
    State.SUCCEEDED: "completed",
    State.DENIED: "failed",
    State.FAILED: "failed",
    State.REJECTED: "cancelled",
    State.EXPIRED: "cancelled",
    State.CANCELLED: "cancelled",
    State.PARTIALLY_PAID: "partially_paid",
}


class RefundLeg(Priced):
    """One payment's part of a refund."""

    id: str
    transaction_id: str
    processor: str
    status: Status
    state: State
    money_moved: MoneyMoved
    external_refund_id: str | None
    failure: str | None
    paid_earlier_by: str | None = Field(
        description="The earlier request that paid this leg, which was not sent again."
    )

    @classmethod
    def of(cls, leg: Movement | PaidLeg, state: State) -> Self:
        if isinstance(leg, Movement):
            leg_id, failure, earlier = leg.id, leg.failure, None
        else:
            leg_id, failure, earlier = leg.movement_id, None, leg.request_id
        return cls(
            **price(leg.amount),
            id=leg_id,
            transaction_id=leg.payment_id,
            processor=leg.processor_id,
            status=STATUS_OF[state],
            state=state,
            money_moved=state.money_moved,
            external_refund_id=leg.processor_refund_id,
            failure=failure if state is State.FAILED else None,
            paid_earlier_by=earlier,
        )


class Refund(Priced, Resource):
    """A request for money, in whatever state."""

    status: Status = Field(
        description="In RefundKit's words. `pending` is held and unpaid. `processing` may yet fail."
    )
    state: State = Field(description="The ledger's own, finer word.")
    money_moved: MoneyMoved
    message: str = Field(description="How it stands, and what to do next.")
    customer_message: CustomerMessage
    customer_language: CustomerLanguage = None
    pending_reason: PendingReason | None = Field(
        description="What a refund that the processor has accepted is waiting for, if anything."
    )
    kind: Kind
    asked_amount: int = Field(description="More than `amount` if an approver reduced it.")
    transaction_id: str | None = Field(description="Null for a split: see `splits`.")
    processor: str | None
    account: str | None
    external_refund_id: str | None = Field(description="The processor's id for the refund.")
    reason: str | None
    metadata: dict[str, str]
    claim: Claim | None = Field(description="Null if the gateway reads no orders.")
    initiated_by: Literal["api", "mcp", "dashboard"]
    agent: str | None
    verdict: Verdict | Literal["unknown"] = Field(
        description="`unknown` if the ledger lost it, and rebuilt it from the processor's copy."
    )
    rules: list[Rule]
    approval_id: str | None
    approval_expires_at: Time | None
    return_id: str | None
    store_credit_id: str | None = None
    dispute_risk_score: int | None
    overrides: str | None = Field(description="The denied request that an approver overrode.")
    overridden_by: str | None = Field(description="The request that overrode this one's denial.")
    split_from_id: None = Field(None, description="A split is one refund here, with `splits`.")
    splits: list[RefundLeg] = Field(description="Empty unless it is a split.")
    total_refunded: int = Field(
        description="What the processor has paid or accepted, over all legs."
    )
    all_succeeded: bool = Field(description="It has paid or accepted every leg.")
    created_at: Time
    updated_at: Time

    @classmethod
    def of(cls, record: RequestRecord, viewer: Actor) -> Self:
        request, approval, first = record.request, record.approval, record.movement
        decision = record.evaluation.decision
        has_one_payment = not record.is_split and first.processor_id != NO_PROCESSOR
        is_stand_in = request.action and record.evaluation.payment.basis != "payment"
        # An agent that repeats another's request learns its outcome, and none of its notes.
        is_open = viewer.role is not Role.AGENT or viewer.name == request.agent_id
        return cls(
            **price(record.amount),
            id=record.id,
            status=STATUS_OF[record.state],
            state=record.state,
            money_moved=record.money_moved,
            message=explain(record),
            customer_message=for_customer(record),
            pending_reason=record.pending_reason,
            kind=request.kind,
            asked_amount=record.asked.minor,
            transaction_id=first.payment_id if has_one_payment and not is_stand_in else None,
            processor=first.processor_id if has_one_payment else None,
            account=first.account if has_one_payment else None,
            external_refund_id=first.made if has_one_payment else None,
            reason=request.reason,
            metadata=request.metadata if is_open else {},
            claim=claim_of(record),
            initiated_by=_initiator(record),
            agent=request.agent_id if is_open else None,
            verdict=decision.verdict if decision.is_known else "unknown",
            rules=Rule.all_of(decision),
            approval_id=approval.id if approval else None,
            approval_expires_at=approval.expires_at if approval else None,
            return_id=request.return_id or record.awaited_return,
            dispute_risk_score=_risk_score(record, viewer),
            overrides=request.override.request_id if request.override else None,
            overridden_by=record.overridden_by,
            splits=[RefundLeg.of(*leg) for leg in record.legs] if record.is_split else [],
            total_refunded=0 if request.kind is Kind.ACTION else paid_so_far(record).minor,
            all_succeeded=all(state in PAID for _, state in record.legs),
            created_at=first.created_at,
            updated_at=_last_change(record),
        )


class Requested(Refund):
    """What an approval is for. Of an action that is no refund, `amount` is its value."""

    kind: Kind | Literal["action"]  # type: ignore[assignment]


def claim_of(record: RequestRecord) -> Claim | None:
    return Claim.of(standing_of(record), is_nominal=has_nominal_amount(record))


def _initiator(record: RequestRecord) -> Literal["api", "mcp", "dashboard"]:
    if record.request.override:
        return "dashboard"
    return "mcp" if record.request.interface == "mcp" else "api"


def _risk_score(record: RequestRecord, viewer: Actor) -> int | None:
    if viewer.scope and not viewer.scope.owns_history(record.evaluation.payment.payer):
        return None
    score = record.evaluation.decision.facts.get("risk.score")
    return round(score) if isinstance(score, int | float) else None


def _last_change(record: RequestRecord) -> datetime:
    moments = [at for m in record.movements for at in (m.sent_at, m.resolved_at, m.failed_at)]
    moments.append(record.approval.decided_at if record.approval else None)
    return max([record.evaluation.decided_at, *filter(None, moments)])
