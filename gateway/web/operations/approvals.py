"""Seeing held requests, and deciding them."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from gateway import pipeline
from gateway.domain.actors import Role
from gateway.domain.errors import NotFound
from gateway.domain.inputs import invalid
from gateway.domain.money import Money
from gateway.domain.records import ApprovalStatus, RequestRecord
from gateway.domain.states import State
from gateway.ledger import records
from gateway.ledger.queries import listing
from gateway.pipeline import ApprovalResult, ApproverDecision, Effect, Outcome, current_outcome
from gateway.services.review import with_earlier_states
from gateway.web.operations import failures, fields
from gateway.web.operations.approval_views import Approval, ApprovalWord
from gateway.web.operations.arguments import Arguments, BadArgument
from gateway.web.operations.failures import Unsuccessful
from gateway.web.operations.operation import ANYONE, Call, operation
from gateway.web.operations.refunds import NamedRefund, visible_record

Note = Annotated[
    str, Field(min_length=1, max_length=pipeline.MAX_NOTE_LENGTH, description="The agent sees it.")
]

Promise = Annotated[
    str,
    Field(
        max_length=64,
        description="From the forecast that you read. Your approval then accepts the changes that "
        "it told of, and counts only if it still holds.",
    ),
]


class ApprovalFilter(fields.Paged):
    status: fields.Keyword[ApprovalWord] | None = Field(
        None, description="`pending` includes those that have been escalated."
    )


class NamedApproval(Arguments):
    approval_id: fields.Id = Field(description="apr_..., or the id of its refund.")


class NoteParams(NamedApproval):
    synonyms: ClassVar[Mapping[str, str]] = {"note": "reason"}

    reason: Note | None = None


class ApproveParams(NoteParams):
    amount: fields.AmountOrZero | None = Field(
        None, description=f"To approve less than was asked, {fields.UNIT}."
    )
    seen: Annotated[int, Field(ge=1, le=10**9), fields.WHOLE] = Field(
        1,
        description="The `seen` of the approval as you read it. Whatever has changed since stops "
        "the approval. By default, whatever has changed since it was first held does.",
    )
    promise: Promise | None = None


class DecisionParams(ApproveParams):
    decision: fields.Keyword[Literal["approve", "reject", "escalate"]]

    @model_validator(mode="after")
    def _only_approves_an_amount(self) -> Self:
        if self.amount and self.decision != "approve":
            raise BadArgument("amount", "it goes only with the decision `approve`")
        return self


class OverrideParams(NamedRefund):
    reason: Note
    amount: fields.AmountOrZero | None = Field(
        None, description="That of the forecast, to pay what is left if that is less than asked."
    )
    promise: Promise | None = None


@operation(*ANYONE)
async def list_approvals(call: Call, arguments: ApprovalFilter) -> list[Approval]:
    """List approvals, newest first. An agent sees only those of its own requests."""
    return await _list(call, arguments, arguments.status)


@operation(*ANYONE)
async def list_pending_approvals(call: Call, arguments: fields.Paged) -> list[Approval]:
    """List the requests that are waiting for a person, newest first."""
    return await _list(call, arguments, "pending")


@operation(*ANYONE)
async def get_approval(call: Call, arguments: NamedApproval) -> Approval:
    """See an approval, with its refund and the payments that it was judged on."""
    return _view(call, await held_record(call, arguments))


@operation(Role.APPROVER, moves_money=True)
async def approve(call: Call, arguments: ApproveParams) -> Approval:
    """Approve a held request. It is judged again on fresh facts, and then sent."""
    return await _approve(call, arguments)


@operation(Role.APPROVER, changes_things=True)
async def reject(call: Call, arguments: NoteParams) -> Approval:
    """Reject a held request."""
    return await _reject(call, arguments)


@operation(Role.APPROVER, changes_things=True)
async def escalate(call: Call, arguments: NoteParams) -> Approval:
    """Bring in the approver to whom you escalate."""
    return await _escalate(call, arguments)


@operation(Role.APPROVER, moves_money=True)
async def decide(call: Call, arguments: DecisionParams) -> Approval:
    """Approve, reject or escalate a held request.

    An approved one is judged again on fresh facts, and then sent: read `moneyMoved`.
    """
    step = {"approve": _approve, "reject": _reject, "escalate": _escalate}[arguments.decision]
    return await step(call, arguments)


@operation(Role.APPROVER, moves_money=True)
async def override_denial(call: Call, arguments: OverrideParams) -> Approval:
    """Override a rule's denial. This makes a new request, and gives it your approval."""
    denied = await visible_record(call, arguments.refund_id)
    decision = _yes(call, arguments, denied, denied.evaluation.number)
    result = await pipeline.override_denial(call.context, denied, decision)
    if result.record.state is not State.DENIED:
        _require_effect(call, result)
    return await _carried_out(call, result.record)


async def _list(call: Call, paged: fields.Paged, word: ApprovalWord | None) -> list[Approval]:
    status = "pending" if word == "escalated" else word
    query = listing.approvals(
        paged.page(),
        status=ApprovalStatus(status) if status else None,
        only_escalated=word == "escalated",
        agent_id=call.agent_id,
        owner=call.owner,
    )
    found = await call.context.ledger.report(query)
    return [_view(call, await with_earlier_states(call.context.ledger, record)) for record in found]


def _view(call: Call, record: RequestRecord) -> Approval:
    policy = call.context.config.policies.get(record.request.agent_id)
    return Approval.of(record, call.actor, policy)


async def held_record(call: Call, arguments: NamedApproval) -> RequestRecord:
    record = await call.context.ledger.read(records.find(arguments.approval_id))
    if record and record.approval and await call.sees(record):
        return await with_earlier_states(call.context.ledger, record)
    raise NotFound(f"No such approval: '{arguments.approval_id[:80]}'.", param="approvalId")


async def _approve(call: Call, arguments: ApproveParams) -> Approval:
    record = await held_record(call, arguments)
    decision = _yes(call, arguments, record, arguments.seen)
    amount = decision.amount
    result = await pipeline.approve(call.context, record, decision)
    if result.repeats(call.actor.name, ApprovalStatus.APPROVED) and amount in (
        None,
        result.record.amount,
    ):
        call.is_replay = True
        return await _carried_out(call, await current_outcome(call.context, result.record))
    _require_effect(call, result, arguments.seen)
    return await _carried_out(call, result.record)


async def _reject(call: Call, arguments: NoteParams) -> Approval:
    record = await held_record(call, arguments)
    result = await pipeline.reject(call.context, record, _decision(call, arguments, record))
    call.is_replay = result.repeats(call.actor.name, ApprovalStatus.REJECTED)
    if not call.is_replay:
        _require_effect(call, result)
    return _view(call, result.record)


async def _escalate(call: Call, arguments: NoteParams) -> Approval:
    record = await held_record(call, arguments)
    result = await pipeline.escalate(call.context, record, _decision(call, arguments, record))
    _require_effect(call, result)
    return _view(call, result.record)


def _decision(call: Call, arguments: NoteParams, record: RequestRecord) -> ApproverDecision:
    return ApproverDecision.by(call.actor, note=arguments.reason, seen=record.evaluation.number)


def _yes(
    call: Call, arguments: ApproveParams | OverrideParams, record: RequestRecord, seen: int
) -> ApproverDecision:
    # Only an action can be worth nothing.
    if arguments.amount == 0 and record.amount.minor:
        raise invalid("amount", "0 approves nothing; to approve it all, give the held amount")
    return ApproverDecision.by(
        call.actor,
        note=arguments.reason,
        seen=seen,
        amount=Money(arguments.amount, record.amount.currency) if arguments.amount else None,
        promise=arguments.promise or None,
    )


def _require_effect(call: Call, result: ApprovalResult, seen: int | None = None) -> None:
    if result.decided_now:
        return
    approval = _view(call, result.record)
    if result.effect is Effect.BLOCKED:
        code = "approval_blocked"
        message = f"{' '.join(result.blockers)} No money has moved: {approval.refund_id} is held."
        if seen not in (None, approval.seen):
            message += f" When you try again, send seen: {approval.seen} if you accept the facts."
        message += " Its forecast says what can be approved now."
    else:
        code = "already_decided"
        message = f"This changed nothing: it was already {approval.status}. {approval.message}"
    error = failures.about(result.record, call.actor, code, message)
    raise Unsuccessful(error.model_copy(update={"approval": approval}))


async def _carried_out(call: Call, record: RequestRecord) -> Approval:
    """An approval that was not followed by payment must not read as a success."""
    record = await with_earlier_states(call.context.ledger, record)
    failures.require_paid_or_held(Outcome(record), call.actor)
    return _view(call, record)
