"""How a hold stands now, and what one approver can do about it. Nothing here decides."""

from collections.abc import Sequence
from dataclasses import replace

from gateway.domain.errors import GatewayError, Unavailable
from gateway.domain.forecasts import Forecast, Outlook, Prospect
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.money import Money, total
from gateway.domain.orders import UnknownOrder
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import RequestRecord
from gateway.domain.standing import Standing
from gateway.domain.states import PAID, State
from gateway.ledger import Transaction, movements
from gateway.pipeline import holds, reading, resolving
from gateway.pipeline.authority import authority_over
from gateway.pipeline.context import Context
from gateway.pipeline.forecast import NO_PROMISE, check_amount, evaluations_of, tally_of, weigh
from gateway.pipeline.recheck import recheck


async def outlook_for(
    context: Context,
    record: RequestRecord,
    approver: str | None = None,
    amount: Money | None = None,
    *,
    afresh: bool = True,
) -> Outlook | None:
    """`None` if it no longer awaits approval, and `record` may then be out of date.

    Unless `afresh`, it goes by what was last known where it can. Raises `InvalidRequest` for an
    amount that nobody could approve, and `Unavailable` only for want of the ledger.
    """
    record = await holds.as_caught_up(context, record)
    if not record.awaits_approval:
        return None
    if amount:
        check_amount(context, record, amount)
    payments: Sequence[Payment] = ()
    unread = None
    try:
        reading.check_still_in_config(context, record.request)
        # The ledger keeps only the first leg's order, and none from before there were orders.
        if afresh or (context.orders and (record.is_split or not record.evaluation.standing)):
            payments = await reading.reread_promptly(context, record)
    except Unavailable as error:
        unread = str(error)
    except GatewayError as error:
        return _dead_end(context, record, approver, str(error))

    def look(tx: Transaction) -> Outlook | None:
        current = holds.read_for_decision(tx, context, record.id)
        if not current.awaits_approval:
            return None
        known = payments or _as_last_known(tx, context, current)
        outlook = _outlook(tx, context, current, known, approver, amount)
        return replace(outlook, is_fresh=bool(payments), unread=unread)

    # A transaction for its consistent view. It writes only the expiry of a hold that is overdue.
    return await context.ledger.write(look)


def _outlook(
    tx: Transaction,
    context: Context,
    record: RequestRecord,
    payments: Sequence[Payment],
    approver: str | None,
    amount: Money | None,
) -> Outlook:
    assert record.approval is not None
    checked = recheck(tx, context, record, payments, record.on_offer)
    seen, on_offer, earlier = record.evaluation.number, checked.amount, evaluations_of(tx, record)
    authority, left = authority_over(context, checked.record), checked.room_for(earlier)
    outlook = Outlook(
        record=checked.record,
        seen=seen,
        changes=tuple(checked.changes_since(earlier[0])),
        obstacles=tuple(checked.blockers()),
        tally=tally_of(checked, authority, earlier, on_offer),
        override=left if checked.can_be_overridden else None,
        failed_before=_failed_before(tx, record),
    )
    if approver is None:
        return outlook

    def forecast_of(some: Money | None) -> Forecast:
        return weigh(tx, context, record, payments, approver, some, seen).forecast

    asked = forecast_of(amount)
    instead = forecast_of(left) if left and left != on_offer and not amount else None
    can_reduce = record.can_be_reduced and (
        asked.is_worth_offering or forecast_of(Money(1, on_offer.currency)).is_worth_offering
    )
    senior = authority.approvers[approver].escalate_to
    # As `escalate` does, this goes by the decision on record.
    may_escalate = authority_over(context, record).is_named(approver)
    return replace(
        outlook,
        forecast=asked,
        instead=instead if instead and instead.is_worth_offering else None,
        can_reduce=can_reduce,
        is_chosen=amount is not None,
        escalate_to=senior if may_escalate and senior not in record.approval.escalated_to else None,
    )


def _failed_before(tx: Transaction, record: RequestRecord) -> str | None:
    """It is no obstacle, since only a person can tell whether the cause has been put right."""
    for leg in record.movements if KINDS[record.request.kind].is_payout else ():
        last = tx.read(movements.last_sent(leg))
        if last and last.state is State.FAILED and not last.unsent:
            return (
                f"The last {last.kind.noun} on this payment failed at the processor, and this one "
                f"is likely to fail too. {last.failure or ''}"
            ).strip()
    return None


def _dead_end(context: Context, record: RequestRecord, approver: str | None, why: str) -> Outlook:
    """It cannot be judged again, so it can only be rejected."""
    assert record.approval is not None
    seen, given = record.evaluation.number, [v for v in record.approval.votes if not v.has_lapsed]
    tally = authority_over(context, record).tally(record.on_offer, given, ())
    outlook = Outlook(record=record, seen=seen, obstacles=(why,), tally=tally)
    if approver is None:
        return outlook
    blocked = Forecast(
        record=record,
        approver=approver,
        amount=record.on_offer,
        prospect=Prospect.BLOCKED,
        reasons=(why,),
        tally=tally,
        seen=seen,
        promise=NO_PROMISE,
    )
    return replace(outlook, forecast=blocked)


def _as_last_known(tx: Transaction, context: Context, record: RequestRecord) -> list[Payment]:
    """Its payments as they were last judged, with the refunds that the ledger has had since."""
    judged, payments = record.evaluation, []
    standing = judged.standing or Standing(currency=record.amount.currency)
    order = UnknownOrder(standing.problem) if standing.problem else standing.order
    for payment in judged.payments:
        history = resolving.read_snapshot(tx, context, payment, context.clock()).history
        listed = {one.id for one in payment.refunds}
        since = [
            ProcessorRefund(id=one.id, amount=one.amount, state=one.state, created_at=one.at)
            for one in history.on_payment
            if one.id and one.id not in listed and one.state in PAID
            if one.movement and one.movement.kind is Kind.REFUND
            if not one.movement.is_among(payment.omitted)
            if one.at >= judged.decided_at.replace(microsecond=0)
        ]
        refunded = payment.refunded + total((one.amount for one in since), payment.currency)
        refunds = (*payment.refunds, *since)
        payments.append(replace(payment, refunded=refunded, refunds=refunds, order=order))
    return payments
