"""Opens and ends holds and their approvals, within a transaction."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from gateway.domain.events import EventType
from gateway.domain.ids import new_id
from gateway.domain.records import Approval, ApprovalStatus, Record
from gateway.domain.states import State
from gateway.ledger import Transaction, approvals, formats, records
from gateway.refunds.announcing import announce_record
from gateway.refunds.authority import authority_over
from gateway.refunds.context import Context
from gateway.refunds.transitions import advance, ended

_STATUS = {State.REJECTED: ApprovalStatus.REJECTED, State.EXPIRED: ApprovalStatus.EXPIRED}


def open_approval(
    tx: Transaction, context: Context, record: Record, now: datetime, *, ask: bool = True
) -> Record:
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
    record = save(tx, record, approval)
    return ask_first_line(tx, context, record, always_announce=True) if ask else record


def ask_first_line(
    tx: Transaction, context: Context, record: Record, *, always_announce: bool = False
) -> Record:
    """Ask those who should be asked and have not been, as after a recheck that needs others."""
    assert record.approval is not None
    approval, authority = record.approval, authority_over(context, record)
    known = {*approval.asked, *(vote.approver for vote in approval.votes)}
    new = [name for name in authority.first_line(record.amount) if name not in known]
    if not new and not always_announce:
        return record
    return bring_in(tx, context, record, new, EventType.APPROVAL_PENDING)


def bring_in(
    tx: Transaction, context: Context, record: Record, people: Iterable[str], event: EventType
) -> Record:
    assert record.approval is not None
    people = list(people)
    asked = tuple(dict.fromkeys([*record.approval.asked, *people]))
    record = save(tx, record, replace(record.approval, asked=asked))
    announce_record(tx, context, event, record, approvers=people)
    return record


def decided(
    record: Record,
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
    record: Record,
    state: State,
    actor: str,
    now: datetime,
    verdict: Approval | None = None,
) -> Record:
    """End it unpaid. `verdict` is the approval as its approver closed it, if one did."""
    was_pending = record.awaits_approval
    if was_pending:
        status = _STATUS.get(state, ApprovalStatus.CANCELLED)
        record = save(tx, record, verdict or decided(record, status, now))
    record = _stop_awaiting(tx, record)
    legs = [ended(leg, state, now) for leg in record.movements]
    record = advance(tx, context, record, legs, actor=actor, now=now)
    if was_pending:
        announce_decision(tx, context, record)
    return record


def withdraw_approval(tx: Transaction, context: Context, record: Record, now: datetime) -> Record:
    """There is nothing left to decide, because the processor shows that it was paid."""
    if record.awaits_approval:
        record = save(tx, record, decided(record, ApprovalStatus.CANCELLED, now))
        announce_decision(tx, context, record)
    return _stop_awaiting(tx, record)


def announce_decision(tx: Transaction, context: Context, record: Record) -> None:
    assert record.approval is not None
    people = record.approval.asked
    announce_record(tx, context, EventType.APPROVAL_DECIDED, record, approvers=people)


def save(tx: Transaction, record: Record, approval: Approval) -> Record:
    approvals.save(tx, record.id, approval)
    return replace(record, approval=approval)


def _stop_awaiting(tx: Transaction, record: Record) -> Record:
    if record.awaited_return:
        records.set_awaited_return(tx, record.id, None)
    return replace(record, awaited_return=None)
