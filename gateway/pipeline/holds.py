"""A held request: what it waits for, who is asked, and how it ends unpaid."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from gateway.domain.errors import Conflict, InvalidRequest, NotFound
from gateway.domain.events import EventType
from gateway.domain.ids import new_id
from gateway.domain.payments import Payment
from gateway.domain.records import Approval, ApprovalStatus, RequestRecord
from gateway.domain.requests import RefundRequest
from gateway.domain.returns import Rejection, Return, ReturnStatus
from gateway.domain.states import State
from gateway.ledger import Transaction, formats, journal, postings, records, returns
from gateway.pipeline import balances, claims, transitions
from gateway.pipeline.authority import authority_over
from gateway.pipeline.context import Context
from gateway.pipeline.transitions import emit_about, transition, with_outcome

_STATUS = {State.REJECTED: ApprovalStatus.REJECTED, State.EXPIRED: ApprovalStatus.EXPIRED}

_WHY_CANCELLED = {
    Rejection.REFUSED: "was refused. Do not ask again; hand the case to a person",
    Rejection.FAILED_INSPECTION: "failed inspection. Do not ask again; hand the case to a person",
    Rejection.CANCELLED: "was cancelled",
    Rejection.LAPSED: "was not sent by its deadline",
}

_BATCH_SIZE = 100


def open_approval(
    tx: Transaction, context: Context, record: RequestRecord, now: datetime, *, ask: bool = True
) -> RequestRecord:
    """Wait for a person. If one had approved it before, their yes no longer counts."""
    settings = context.config.settings.approvals
    expires_at = now + settings.expires_after
    remind_at = expires_at - settings.remind_before
    approval = Approval(
        id=record.approval.id if record.approval else new_id("apr", now),
        created_at=now,
        expires_at=expires_at,
        digest=formats.approval_digest(replace(record, approval=None)),
        escalate_at=now + settings.escalate_after,
        remind_at=remind_at if remind_at > now else None,
    )
    record = save_approval(tx, record, approval)
    return ask_first_tier(tx, context, record, always_emit=True) if ask else record


def ask_first_tier(
    tx: Transaction, context: Context, record: RequestRecord, *, always_emit: bool = False
) -> RequestRecord:
    """Ask those who should be asked and have not been, as after a recheck that needs others."""
    assert record.approval is not None
    approval, authority = record.approval, authority_over(context, record)
    known = {*approval.asked, *approval.approved_by}
    new = [name for name in authority.first_tier(record.amount) if name not in known]
    if not new and not always_emit:
        return record
    return bring_in(tx, context, record, new, EventType.APPROVAL_PENDING)


def bring_in(
    tx: Transaction,
    context: Context,
    record: RequestRecord,
    people: Iterable[str],
    event: EventType,
) -> RequestRecord:
    assert record.approval is not None
    people = list(people)
    asked = tuple(dict.fromkeys([*record.approval.asked, *people]))
    record = save_approval(tx, record, replace(record.approval, asked=asked))
    emit_about(tx, context, event, record, approvers=people)
    return record


def decided(
    record: RequestRecord,
    status: ApprovalStatus,
    now: datetime,
    approver: str | None = None,
    note: str | None = None,
) -> Approval:
    assert record.approval is not None
    return replace(
        record.approval,
        status=status,
        decided_by=approver,
        decided_at=now,
        note=note,
        escalate_at=None,
        remind_at=None,
    )


def end_hold(
    tx: Transaction,
    context: Context,
    record: RequestRecord,
    state: State,
    actor: str,
    now: datetime,
    verdict: Approval | None = None,
    *,
    call_back: bool = True,
) -> RequestRecord:
    """End it unpaid. `verdict` is the approval as its approver closed it, if one did."""
    was_pending = record.awaits_approval
    if was_pending:
        status = _STATUS.get(state, ApprovalStatus.CANCELLED)
        record = save_approval(tx, record, verdict or decided(record, status, now))
    record = _stop_awaiting(tx, record)
    told = _given_meanwhile(tx, record) if state in (State.DENIED, State.REJECTED) else None
    legs = [with_outcome(leg, state, now, failure=told or leg.failure) for leg in record.movements]
    record = transition(tx, context, record, legs, actor=actor, now=now, call_back=call_back)
    if was_pending:
        emit_decision(tx, context, record)
    return record


def _given_meanwhile(tx: Transaction, record: RequestRecord) -> str | None:
    """Its agent would otherwise tell a customer who has been paid that they will not be."""
    if record.evaluation.number == 1:
        return None
    given = record.evaluation.given_since(tx.read(records.evaluations(record.id))[0])
    return f"While it waited, the customer was given {given} another way." if given.minor else None


def withdraw_approval(
    tx: Transaction, context: Context, record: RequestRecord, now: datetime
) -> RequestRecord:
    """There is nothing left to decide, because the processor shows that it was paid."""
    if record.awaits_approval:
        record = save_approval(tx, record, decided(record, ApprovalStatus.CANCELLED, now))
        emit_decision(tx, context, record)
    return _stop_awaiting(tx, record)


def emit_decision(tx: Transaction, context: Context, record: RequestRecord) -> None:
    assert record.approval is not None
    people = record.approval.asked
    emit_about(tx, context, EventType.APPROVAL_DECIDED, record, approvers=people)


def save_approval(tx: Transaction, record: RequestRecord, approval: Approval) -> RequestRecord:
    postings.save_approval(tx, record.id, approval)
    return replace(record, approval=approval)


def _stop_awaiting(tx: Transaction, record: RequestRecord) -> RequestRecord:
    if record.awaited_return:
        postings.set_awaited_return(tx, record.id, None)
    return replace(record, awaited_return=None)


# Holds that nobody decided in time.


async def expire_holds(context: Context) -> None:
    """One pass of the background worker."""
    now, behind, skipped = context.clock(), context.accounts_behind(), 0

    def expire(tx: Transaction, batch: Sequence[RequestRecord]) -> list[RequestRecord]:
        return [read_for_decision(tx, context, record.id) for record in batch]

    # Most passes find nothing, and a read does not take the write lock.
    while due := await context.ledger.read(
        records.awaiting_approval(_BATCH_SIZE, skip=skipped, expiring_by=now)
    ):
        unpaid = [record for record in due if not record.accounts & behind]
        after = await context.ledger.write(partial(expire, batch=unpaid)) if unpaid else []
        expired = [record for record in after if record.state is State.EXPIRED]
        for record in expired:
            transitions.log("outcome", record)
        skipped += len(due) - len(expired)


async def as_caught_up(
    context: Context, record: RequestRecord, *, was_behind: bool = False
) -> RequestRecord:
    """Call it before telling of a hold or ending one. Raises `Unavailable`.

    A restored ledger can have a hold that was approved and paid after its backup. `was_behind` says
    that the gateway was still catching up when `record` was read, though it may have finished now.
    """
    readiness = context.readiness
    may_be_stale = readiness.is_catching_up and (was_behind or not readiness.is_complete)
    if not may_be_stale or record.state is not State.HELD:
        return record
    await readiness.wait_until_caught_up(record.accounts & context.accounts())
    return await context.ledger.read(records.get(record.id))


def read_for_decision(tx: Transaction, context: Context, request_id: str) -> RequestRecord:
    """Read a request, expiring it first if its time is up and the worker has not been round."""
    record = tx.read(records.get(request_id))
    approval = record.approval
    is_overdue = approval and approval.is_pending and context.clock() >= approval.expires_at
    if is_overdue and not record.accounts & context.accounts_behind():
        return end_hold(tx, context, record, State.EXPIRED, journal.GATEWAY, context.clock())
    return record


# Holds that wait for a return.


def return_to_wait_for(
    tx: Transaction, request: RefundRequest, payments: Sequence[Payment]
) -> str | None:
    """`None` if there is no return, or it has passed inspection. Raises `InvalidRequest`."""
    if request.return_id is None:
        return None
    rma = tx.read(returns.find(request.return_id))
    if rma is None or rma.agent_id != request.agent_id:
        raise NotFound(f"No such return: '{request.return_id[:80]}'.", param="returnId")
    identity = (rma.processor_id, rma.account, rma.payment_id)
    if all(payment.identity != identity for payment in payments):
        message = f"The return {rma.id} is for another payment, {rma.payment_id}."
        raise InvalidRequest(message, param="returnId")
    if rma.status is ReturnStatus.REJECTED:
        message = f"The return {rma.id} was rejected ({rma.rejection}), so it pays for nothing."
        raise Conflict(message, param="returnId", code="return_rejected")
    return None if rma.status is ReturnStatus.COMPLETED else rma.id


def link_return(tx: Transaction, record: RequestRecord) -> None:
    """Call it once a request that was not denied is in the ledger."""
    return_id, now = record.request.return_id, record.evaluation.decided_at
    if return_id and (rma := tx.read(returns.find(return_id))):
        returns.update(tx, replace(rma, request_id=record.id, updated_at=now))
        entry = journal.Entry(now, "return_linked", journal.GATEWAY, record.id, {"return": rma.id})
        journal.append(tx, entry)


def wait_for_return(tx: Transaction, context: Context, request_id: str, rma: Return) -> None:
    """For a return that is opened after its refund was asked for."""
    record = tx.read(records.get(request_id))
    if record.awaited_return:
        message = f"{record.id} is already waiting for the return {record.awaited_return}."
        raise Conflict(message, param="refundId", code="return_already_open")
    claims.add_return(tx, record, rma.id)
    balances.take_returned(tx, context, record, rma)
    if record.state is State.HELD:
        postings.set_awaited_return(tx, record.id, rma.id)


def apply_closed_return(tx: Transaction, context: Context, rma: Return, actor: str) -> None:
    """A pass ends the wait, and the hold is then sent after a recheck. A rejection cancels it."""
    if rma.rejection is None:
        transitions.watch_return(tx, context, rma)
    record = tx.read(records.get(rma.request_id)) if rma.request_id else None
    if record is None or record.awaited_return != rma.id:
        return
    if rma.rejection is None:
        postings.set_awaited_return(tx, record.id, None)
        return
    why = f"Its return, {rma.rma_number}, {_WHY_CANCELLED[rma.rejection]}."
    for leg in record.movements:
        explained = replace(leg, failure=why)
        postings.update_movement(tx, leg, explained)
        record = record.with_movement(explained)
    end_hold(tx, context, record, State.CANCELLED, actor, rma.updated_at)
