"""Takes in refunds seen at the processor, whoever made them and however they were found.

A list or a webhook may be stale by the time it is read. So it can add a refund that the ledger
lacks, but only a fresh read of that one refund can change the state of one that it has.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from gateway.domain.decisions import RECOVERED, Decision, Match, Verdict
from gateway.domain.errors import InvalidRequest
from gateway.domain.events import EventType
from gateway.domain.ids import agent_of, new_id
from gateway.domain.payments import Payment, ProcessorAccount, ProcessorRefund
from gateway.domain.records import Evaluation, ExternalRefund, Movement, RequestRecord
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.states import PAID, State
from gateway.domain.wording import summarise_external
from gateway.ledger import (
    Transaction,
    controls,
    inbox,
    journal,
    movements,
    postings,
    records,
    sync_cursors,
)
from gateway.pipeline import settle, transitions
from gateway.pipeline.context import Context
from gateway.pipeline.facts import ResolvedLeg, payer_keys, read_snapshot
from gateway.pipeline.refund import new_movement
from gateway.pipeline.settle import apply_processor_status, next_check
from gateway.pipeline.transitions import alert, emit, journal_external
from gateway.processors.base import RemoteRefund
from gateway.support.concurrency import gather_all

_REFRESH_ATTEMPTS = 3
# Also how many payments are read at once, where the list leaves them out.
_PER_TRANSACTION = 10

_REBUILT = "The ledger had lost this refund. It was rebuilt from the processor's copy."


class IngestResult(Enum):
    # The ledger has it, in this state.
    IN_STEP = auto()
    ADDED = auto()
    DIFFERS = auto()
    # A send that may have made it is under way, and has the first claim to it.
    TOO_SOON = auto()


async def ingest_refunds(
    context: Context, account: ProcessorAccount, remotes: Sequence[RemoteRefund]
) -> list[IngestResult]:
    """Raises `Unavailable`. What was seen is as it was before anything was put right."""
    seen = [await _compare(context, account, remote) for remote in remotes]
    new = _indexes(seen, None)
    for start in range(0, len(new), _PER_TRANSACTION):
        batch = new[start : start + _PER_TRANSACTION]
        whole = await gather_all(_with_payment(context, account, remotes[n]) for n in batch)
        added = await context.ledger.write(
            partial(_add_all, context=context, account=account, remotes=whole)
        )
        for n, result in zip(batch, added, strict=True):
            seen[n] = result
    for n in _indexes(seen, IngestResult.DIFFERS):
        await refresh_refund(context, account, remotes[n].refund.id)
    return [result for result in seen if result]


async def refresh_refund(
    context: Context, account: ProcessorAccount, refund_id: str
) -> IngestResult | None:
    """Read one refund and make the ledger agree. `None` if there is none. Raises `Unavailable`."""
    processor = context.processors[account.processor_id]
    known = movements.state_of_refund(account.processor_id, refund_id)
    for _ in range(_REFRESH_ATTEMPTS):
        before = await context.ledger.read(known)
        remote = await processor.read_refund(refund_id, account.connected_id)
        if remote is None:
            return None
        if before is None:
            remote = await _with_payment(context, account, remote)

        def write(
            tx: Transaction, before: State | None = before, fresh: RemoteRefund = remote
        ) -> tuple[IngestResult, RequestRecord | None]:
            # Whoever changed it since this read began may have read it later.
            if tx.read(known) is not before:
                return IngestResult.DIFFERS, None
            if before is None:
                return _add(tx, context, account, fresh), None
            return IngestResult.IN_STEP, settle.apply_to_known_refund(
                tx, context, account.processor_id, fresh.refund, fresh.reply
            )

        seen, record = await context.ledger.write(write)
        if record and before is not remote.refund.state:
            transitions.log("outcome", record)
        if seen is not IngestResult.DIFFERS:
            return seen
    return IngestResult.TOO_SOON


def _indexes(seen: Sequence[IngestResult | None], wanted: IngestResult | None) -> list[int]:
    return [n for n, result in enumerate(seen) if result is wanted]


async def _compare(
    context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> IngestResult | None:
    refund = remote.refund
    state = await context.ledger.read(movements.state_of_refund(account.processor_id, refund.id))
    if state is None:
        return None if refund.amount.minor > 0 else IngestResult.IN_STEP
    return IngestResult.IN_STEP if state is refund.state else IngestResult.DIFFERS


async def _with_payment(
    context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> RemoteRefund:
    """Whose history it belongs to is worth one more read, where the list did not say."""
    if remote.payment or not remote.payment_id:
        return remote
    ref = PaymentRef(id=remote.payment_id, param="id")
    leg = Leg(processor_id=account.processor_id, account=account.connected_id, payment_refs=(ref,))
    request = RefundRequest(agent_id="", interface="history", legs=(leg,))
    try:
        payment = await context.processors[account.processor_id].read_payment(request, leg)
    except InvalidRequest:
        return remote
    return replace(remote, payment=payment)


def _add_all(
    tx: Transaction, context: Context, account: ProcessorAccount, remotes: Sequence[RemoteRefund]
) -> list[IngestResult]:
    return [_add_or_queue(tx, context, account, remote) for remote in remotes]


def _add_or_queue(
    tx: Transaction, context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> IngestResult:
    refund = remote.refund
    if state := tx.read(movements.state_of_refund(account.processor_id, refund.id)):
        return IngestResult.IN_STEP if state is refund.state else IngestResult.DIFFERS
    seen = _add(tx, context, account, remote)
    if seen is IngestResult.TOO_SOON and refund.movement_id is None:
        inbox.add(tx, inbox.QueuedEvent(account, "", refund.id, context.clock()))
    return seen


def _add(
    tx: Transaction, context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> IngestResult:
    """For a refund whose id is in no row."""
    refund, payment, tag = remote.refund, remote.payment, remote.refund.movement_id
    movement = tx.read(movements.find(tag)) if tag else None
    if movement and _could_have_made(movement, account, remote):
        if movement.state is State.SENDING:
            return IngestResult.TOO_SOON
        record = tx.read(records.get(movement.request_id))
        reply = None if tx.read(records.is_erased(record.id)) else remote.reply
        apply_processor_status(tx, context, record, movement, refund, reply)
    elif payment and tag and not movement and (agent := agent_of(tag, context.config.policies)):
        _rebuild(tx, context, agent, remote, payment)
    elif payment and tx.read(movements.is_sending_credit_note(payment.id)):
        return IngestResult.TOO_SOON
    elif refund.amount.minor > 0:
        _add_external(tx, context, account, refund, payment)
    return IngestResult.ADDED


def _could_have_made(movement: Movement, account: ProcessorAccount, remote: RemoteRefund) -> bool:
    """A tag is only text, which a person can copy to another refund."""
    amount = remote.refund.amount
    return (
        movement.processor_refund_id is None
        and ProcessorAccount(movement.processor_id, movement.account) == account
        and movement.payment_id == remote.payment_id
        and (movement.sent_at is None or movement.amount == amount)
    )


def _add_external(
    tx: Transaction,
    context: Context,
    account: ProcessorAccount,
    refund: ProcessorRefund,
    payment: Payment | None,
) -> None:
    """Record a refund that was made outside the gateway."""
    now = context.clock()
    payer_key, email_key = payer_keys(context, payment) if payment else (refund.id, None)
    row = ExternalRefund(
        id=new_id("out", refund.created_at),
        processor_id=account.processor_id,
        account=account.connected_id,
        payment_id=payment.id if payment else "",
        payment_alias=payment.alias if payment else None,
        payer_key=payer_key,
        email_key=email_key,
        amount=refund.amount,
        state=refund.state,
        created_at=refund.created_at,
        processor_refund_id=refund.id,
        balance_transaction=refund.balance_transaction,
    )
    postings.insert_external(tx, row)
    journal_external(tx, "bypassed", row, now)
    # Those from before the gateway was there are history, not news.
    progress = tx.read(sync_cursors.read_all()).get(account)
    is_news = progress and refund.created_at >= progress.started_at.replace(microsecond=0)
    if is_news and refund.state in PAID:
        controls.raise_alert(tx, EventType.REFUND_BYPASSED, row.id, now)
        emit(tx, context, EventType.REFUND_BYPASSED, summarise_external(row))


def _rebuild(
    tx: Transaction, context: Context, agent_id: str, remote: RemoteRefund, payment: Payment
) -> None:
    """Put back a request that the gateway paid and the ledger has lost, as after a restore.

    It counts against its agent's caps again, and a repeat of it is recognised.
    """
    refund, now = remote.refund, context.clock()
    assert refund.movement_id is not None
    leg = Leg(
        processor_id=payment.processor_id,
        account=payment.account,
        payment_refs=(PaymentRef(id=payment.id, param="id"),),
        amount=refund.amount.minor,
        in_iso_units=True,
    )
    request = RefundRequest(
        agent_id=agent_id,
        interface="recovery",
        legs=(leg,),
        reason=remote.reason,
        metadata=remote.metadata,
    )
    resolved = ResolvedLeg(
        leg, refund.amount, read_snapshot(tx, context, payment, refund.created_at)
    )
    made = new_movement(request, resolved, refund.movement_id, refund.movement_id)
    made = replace(made, sent_at=refund.created_at)
    movement = transitions.with_outcome(
        made,
        refund.state,
        refund.created_at,
        attempts=1,
        check_at=next_check(made, refund.state, now),
        processor_refund_id=refund.id,
        balance_transaction=refund.balance_transaction,
        failure=None if refund.state in PAID else "The processor did not pay it.",
        reply=remote.reply if refund.state in PAID else None,
    )
    decision = Decision(Verdict.ALLOW, (Match(RECOVERED, Verdict.ALLOW, _REBUILT),), {}, "")
    record = RequestRecord(
        id=movement.id,
        request=request,
        movements=(movement,),
        evaluation=Evaluation(number=1, decided_at=now, decision=decision, payments=(payment,)),
    )
    postings.insert_request(tx, record)
    journal.append(tx, transitions.decision_entry(record, "recovered", journal.GATEWAY))
    alert(tx, context, EventType.REFUND_RECOVERED, record, movement.id)
