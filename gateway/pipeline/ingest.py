"""Takes in refunds and credit seen at the processor, whoever made them and however they were found.

A list or a webhook may be stale by the time it is read. So it can add a refund that the ledger
lacks, but only a fresh read of that one refund can change the state of one that it has.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from gateway.domain.errors import InvalidRequest, Unavailable
from gateway.domain.events import EventType
from gateway.domain.history import HISTORY_SPAN
from gateway.domain.ids import agent_of, new_id
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.payments import Payment, ProcessorAccount, ProcessorRefund
from gateway.domain.records import ExternalRefund, Movement, RequestRecord
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.states import PAID, State
from gateway.domain.wording import summarise_external
from gateway.ledger import (
    Transaction,
    controls,
    inbox,
    movements,
    postings,
    records,
    set_aside,
    sync_cursors,
)
from gateway.ledger.payers import payer_keys
from gateway.pipeline import pricing, settle, transitions, unreadable
from gateway.pipeline.context import Context
from gateway.pipeline.rebuild import rebuild
from gateway.pipeline.resolving import as_stored
from gateway.pipeline.settle import apply_processor_status
from gateway.pipeline.transitions import emit, journal_external
from gateway.processors.base import (
    CompletesRefunds,
    GivesCredit,
    RefundPage,
    RemoteRefund,
    Unreadable,
)
from gateway.support.concurrency import gather_all

_REFRESH_ATTEMPTS = 3
# Also how many payments are read at once, where the list leaves them out.
_PER_TRANSACTION = 10


class IngestResult(Enum):
    # The ledger has it, in this state.
    IN_STEP = auto()
    ADDED = auto()
    DIFFERS = auto()
    # A send that may have made it is under way, and has the first claim to it.
    TOO_SOON = auto()
    SET_ASIDE = auto()


async def ingest_page(context: Context, account: ProcessorAccount, page: RefundPage) -> None:
    """Raises `Unavailable`."""
    for odd in page.unreadable:
        await unreadable.put_aside(context, account, odd)
    await _withdraw_reversals(context, account, page.reversals)
    await _follow_payers(context, page.refunds)
    seen = [(remote, await _compare(context, account, remote)) for remote in page.refunds]
    new = [remote for remote, result in seen if result is None]
    for start in range(0, len(new), _PER_TRANSACTION):
        batch = new[start : start + _PER_TRANSACTION]
        read = await gather_all(_complete(context, account, remote) for remote in batch)
        if whole := [remote for remote in read if remote]:
            work = partial(_add_all, context=context, account=account, remotes=whole)
            seen += zip(whole, await context.ledger.write(work), strict=True)
    for remote, result in seen:
        if result is IngestResult.DIFFERS:
            await _refresh_listed(context, account, remote.refund)
    understood = {remote.refund.id for remote, result in seen if result}
    await unreadable.take_back(context, account, understood.union(page.reversals))


async def _withdraw_reversals(
    context: Context, account: ProcessorAccount, reversals: Sequence[str]
) -> None:
    """They were taken for external refunds: by an older release, or before more was known."""
    withdraw = partial(
        settle.withdraw_external, processor_id=account.processor_id, now=context.clock()
    )
    for one in reversals:
        if await context.ledger.read(movements.external_by_refund(account.processor_id, one)):
            await context.ledger.write(partial(withdraw, refund_id=one))


async def _follow_payers(context: Context, listed: Sequence[RemoteRefund]) -> None:
    """A processor that cannot be asked may tell of a refund before it says who paid."""
    for payment in {one.payment.id: one.payment for one in listed if one.payment}.values():
        if payment.payer.hashed:
            key, email_key = payer_keys(context.ledger, payment)
            if await context.ledger.read(movements.is_keyed_otherwise(payment, key, email_key)):
                change = partial(postings.change_payer, payment=payment, payer_key=key)
                await context.ledger.write(partial(change, email_key=email_key))


async def _refresh_listed(
    context: Context, account: ProcessorAccount, listed: ProcessorRefund
) -> None:
    try:
        await refresh_refund(context, account, listed.id)
    except Unavailable:
        if listed.state in PAID:
            raise
        # A release can wait, so one refund that cannot be read need not stop the list.
        later = inbox.QueuedEvent(account, listed.state, listed.id, context.clock())
        await context.ledger.write(lambda tx: inbox.add(tx, later))


async def find_lost_credit(context: Context, payment: Payment) -> None:
    """Before more credit is given to a customer, since catching up can miss a balance's."""
    processor = context.processors.get(payment.processor_id)
    if payment.basis == "customer" and isinstance(processor, GivesCredit):
        page = await processor.list_credit_of(payment, context.clock() - HISTORY_SPAN)
        await ingest_page(context, ProcessorAccount(payment.processor_id, payment.account), page)


async def retry_set_aside(context: Context, account: ProcessorAccount) -> None:
    """Read the refunds again, and let go of whatever no rule can still look back to."""
    kept, now = await context.ledger.read(set_aside.of_account(account)), context.clock()
    too_old = {one.object_id for one in kept if now - one.found_at > HISTORY_SPAN}
    await unreadable.take_back(context, account, too_old)
    for one in kept:
        if one.kind is Kind.REFUND and one.object_id not in too_old:
            result = await refresh_refund(context, account, one.object_id)
            if result is not IngestResult.SET_ASIDE:
                await unreadable.take_back(context, account, [one.object_id])


async def refresh_refund(
    context: Context, account: ProcessorAccount, refund_id: str
) -> IngestResult | None:
    """Read one refund and make the ledger agree. `None` if there is none. Raises `Unavailable`."""
    processor = context.processors[account.processor_id]
    known = movements.state_of_refund(account.processor_id, refund_id)
    for _ in range(_REFRESH_ATTEMPTS):
        before = await context.ledger.read(known)
        try:
            remote = await processor.read_refund(refund_id, account.connected_id)
        except Unreadable as odd:
            await unreadable.put_aside(context, account, odd)
            return IngestResult.SET_ASIDE
        if remote is None:
            return None
        await _follow_payers(context, [remote])
        if before is None and not (remote := await _complete(context, account, remote)):
            return IngestResult.SET_ASIDE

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


async def _compare(
    context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> IngestResult | None:
    """`None` if the ledger lacks it."""
    refund = remote.refund
    if remote.credit and refund.movement_id:
        # Credit does not change, and a note's refund is listed and followed by itself.
        return None if await is_lost_credit(context, remote) else IngestResult.IN_STEP
    state = await context.ledger.read(movements.state_of_refund(account.processor_id, refund.id))
    if state is None:
        return None if refund.amount.minor > 0 else IngestResult.IN_STEP
    return IngestResult.IN_STEP if state is refund.state else IngestResult.DIFFERS


async def is_lost_credit(context: Context, remote: RemoteRefund) -> bool:
    """One of the gateway's agents gave it, and the ledger does not have it as given."""
    tag, quote = remote.refund.movement_id or "", remote.quote
    if quote and quote.seal != pricing.seal(context, tag, quote, remote.amount):
        return False
    if movement := await context.ledger.read(movements.find(tag)):
        if remote.is_half_done:
            return movement.state is State.HELD
        return movement.processor_refund_id is None
    return agent_of(tag, context.config.policies) is not None


async def _complete(
    context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> RemoteRefund | None:
    """With its payment. `None` if it was set aside, or is credit that bears on no payment."""
    processor, refund = context.processors[account.processor_id], remote.refund
    try:
        if not remote.credit:
            return await _with_payment(context, account, remote)
        assert isinstance(processor, GivesCredit)
        with suppress(InvalidRequest):
            whole = await processor.complete_credit(remote, account.connected_id)
            if whole and whole.payment:
                return replace(whole, payment=as_stored(context, whole.payment))
        return None
    except Unreadable as odd:
        if remote.payment_id and agent_of(refund.movement_id or "", context.config.policies):
            # The gateway's own must count against the caps, whatever its payment looks like.
            return replace(remote, payment=_standing_in(account, remote, odd))
        itself = Unreadable(str(odd), refund.id, remote.kind, odd.payer)
        await unreadable.put_aside(context, account, itself)
        return None
    except Unavailable as failure:
        if not await unreadable.give_up_on(context, account, remote, failure):
            raise
        return None


def _standing_in(account: ProcessorAccount, remote: RemoteRefund, odd: Unreadable) -> Payment:
    assert remote.payment_id is not None
    return Payment(
        processor_id=account.processor_id,
        account=account.connected_id,
        id=remote.payment_id,
        captured=remote.amount,
        refunded=Money(0, remote.amount.currency),
        created_at=remote.refund.created_at,
        payer=odd.payer,
    )


async def _with_payment(
    context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> RemoteRefund:
    """Whose history it belongs to is worth one more read, where the list did not say."""
    processor = context.processors[account.processor_id]
    if isinstance(processor, CompletesRefunds):
        return await processor.complete_refund(remote)
    if remote.payment or not remote.payment_id:
        return remote
    ref = PaymentRef(id=remote.payment_id, param="id")
    leg = Leg(processor_id=account.processor_id, account=account.connected_id, payment_refs=(ref,))
    request = RefundRequest(agent_id="", interface="history", legs=(leg,))
    try:
        payment = await processor.read_payment(request, leg)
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
    if remote.credit and refund.movement_id:
        # Its refund may be in the ledger as an external one, which it then takes the place of.
        return _add(tx, context, account, remote)
    if state := tx.read(movements.state_of_refund(account.processor_id, refund.id)):
        return IngestResult.IN_STEP if state is refund.state else IngestResult.DIFFERS
    seen = _add(tx, context, account, remote)
    if seen is IngestResult.TOO_SOON and refund.movement_id is None:
        inbox.add(tx, inbox.QueuedEvent(account, "", refund.id, context.clock()))
    return seen


def _add(
    tx: Transaction, context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> IngestResult:
    """For one whose id is in no row of the gateway's own."""
    refund, payment, tag = remote.refund, remote.payment, remote.refund.movement_id
    movement = tx.read(movements.find(tag)) if tag else None
    if movement and payment and remote.quote and movement.sent_at is None:
        # A restore has lost its approval, and whatever it was priced at then.
        movement = pricing.at_price(movement, payment, remote.amount)
    if movement and remote.is_half_done:
        if movement.state is State.HELD:
            settle.take_as_half_done(tx, context, movement, refund.created_at)
    elif movement and _could_have_made(movement, account, remote):
        if movement.state is State.SENDING:
            return IngestResult.TOO_SOON
        record = tx.read(records.get(movement.request_id))
        reply = None if tx.read(records.is_erased(record.id)) else remote.reply
        apply_processor_status(tx, context, record, movement, refund, reply)
    elif payment and tag and not movement and (agent := agent_of(tag, context.config.policies)):
        rebuild(tx, context, agent, remote, payment)
    elif remote.credit:
        if not tag:
            _add_external(tx, context, account, remote)
    elif payment and tx.read(movements.is_sending_credit_note(payment.id)):
        return IngestResult.TOO_SOON
    elif refund.amount.minor > 0:
        _add_external(tx, context, account, remote)
    return IngestResult.ADDED


def _could_have_made(movement: Movement, account: ProcessorAccount, remote: RemoteRefund) -> bool:
    """A tag is only text, which a person can copy to another refund."""
    # What a note counts against changes when its invoice is paid.
    is_on_its_payment = remote.credit or movement.payment_id == remote.payment_id
    return (
        movement.processor_refund_id is None
        and ProcessorAccount(movement.processor_id, movement.account) == account
        and movement.kind is remote.kind
        and bool(is_on_its_payment)
        and (movement.sent_at is None or movement.amount == remote.amount)
    )


def _add_external(
    tx: Transaction, context: Context, account: ProcessorAccount, remote: RemoteRefund
) -> None:
    """Record what was given outside the gateway."""
    refund, payment, now = remote.refund, remote.payment, context.clock()
    payer_key, email_key = payer_keys(context.ledger, payment) if payment else (refund.id, None)
    # Those from before the gateway was there are history, not news.
    progress = tx.read(sync_cursors.read_all()).get(account)
    is_news = progress and refund.created_at >= progress.started_at.replace(microsecond=0)
    row = ExternalRefund(
        id=new_id("out", refund.created_at),
        kind=remote.kind,
        processor_id=account.processor_id,
        account=account.connected_id,
        payment_id=payment.id if payment else "",
        payment_alias=payment.alias if payment else None,
        payer_key=payer_key,
        email_key=email_key,
        amount=refund.amount,
        state=refund.state,
        created_at=refund.created_at,
        failed_at=now if is_news and refund.state not in PAID else None,
        processor_refund_id=refund.id,
        balance_transaction=refund.balance_transaction,
    )
    postings.insert_external(tx, row, payment)
    journal_external(tx, "bypassed", row, now)
    if is_news and refund.state in PAID and not remote.credit:
        controls.raise_alert(tx, EventType.REFUND_BYPASSED, row.id, now)
        emit(tx, context, EventType.REFUND_BYPASSED, summarise_external(row))
