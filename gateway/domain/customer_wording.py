"""Which sentences a customer is told. They name no rule, cap, approver or internal id."""

from gateway.domain.actions import Action, Gift, Verb
from gateway.domain.credits import Credit
from gateway.domain.kinds import KINDS
from gateway.domain.messages import Message, say
from gateway.domain.money import Money, total
from gateway.domain.order_wording import has_nominal_amount, remedy
from gateway.domain.records import RequestRecord
from gateway.domain.requests import PaidLeg
from gateway.domain.returns import Return
from gateway.domain.states import IN_DOUBT, PAID, State, overall
from gateway.domain.wording import was_refunded_elsewhere


def paid_so_far(record: RequestRecord) -> Money:
    """With the legs of a retried split that an earlier request paid."""
    legs = (leg.amount for leg, state in record.legs if state in PAID)
    return total(legs, record.amount.currency)


def for_customer(record: RequestRecord) -> Message:
    if was_refunded_elsewhere(record):
        return say("payment.refunded_elsewhere")
    if record.overridden_by:
        return say("payment.taken_over")
    if record.request.action:
        return _about_action(record, record.request.action)
    if record.state in PAID | {State.PARTIALLY_PAID}:
        return _paid(record)
    if record.request.paid_before and (earlier := _paid_earlier(record)).minor:
        is_pending = State.PENDING in record.earlier_states.values()
        key = "refund.pending" if is_pending else "remainder.paid_earlier"
        return say(key, amount=earlier, paid=earlier) + _unpaid(record, "remainder")
    return _unpaid(record, KINDS[record.request.kind].rule_scope)


def about_credit(credit: Credit) -> Message:
    if credit.frozen_at and credit.remaining.minor:
        return say("store_credit.frozen")
    if credit.remaining != credit.amount:
        return say("store_credit.balance", amount=credit.remaining)
    return say("store_credit.succeeded", amount=credit.amount)


def about_return(rma: Return) -> Message:
    return say(f"return.{rma.rejection or rma.status}", number=rma.rma_number)


def _about_action(record: RequestRecord, action: Action) -> Message:
    if record.is_unrefunded_cancellation:
        return say(f"done.{Verb.CANCEL_NOW}") + say("refund.failed", amount=record.amount)
    if record.state in IN_DOUBT:
        return say("error.not_confirmed")
    if record.state not in PAID:
        return say(f"action.{record.state}")
    if action.verb is Verb.CANCEL_AND_REFUND:
        return say(f"done.{Verb.CANCEL_NOW}") + _paid(record)
    done = say(f"done.{action.verb}")
    if record.movement.gives is Gift.UNUSED_TIME and record.amount.minor:
        return done + say("done.with_credit", amount=record.amount)
    return done


def _paid_earlier(record: RequestRecord) -> Money:
    legs = (leg.amount for leg, state in record.legs if isinstance(leg, PaidLeg) and state in PAID)
    return total(legs, record.amount.currency)


def _paid(record: RequestRecord) -> Message:
    amount = total((leg.amount for leg, _ in record.legs), record.amount.currency)
    state = overall([state for _, state in record.legs])
    key = f"{KINDS[record.request.kind].rule_scope}.{state}"
    if record.pending_reason and state is not State.SUCCEEDED:
        accepted = (leg for leg in record.movements if leg.state in PAID)
        is_all = all(leg.pending_reason for leg in accepted) and not record.request.paid_before
        key = f"{state}.{'all' if is_all else 'part'}_{record.pending_reason}"
    elif state is State.PARTIALLY_PAID and record.has_pending_leg:
        key = "partially_paid.started"
    return say(key, amount=amount, paid=paid_so_far(record))


def _unpaid(record: RequestRecord, subject: str) -> Message:
    """Not known to be paid, that is."""
    standing: str = record.state
    if record.state in IN_DOUBT:
        standing = "in_doubt"
    elif record.state is State.HELD and record.awaited_return:
        standing = "awaiting_return"
    elif record.state is State.DENIED:
        way_out = remedy(record.evaluation.decision, record.evaluation.standing)
        if way_out and way_out.for_customer:
            return way_out.for_customer
        if has_nominal_amount(record) and not record.request.paid_before:
            standing = "denied_unpriced"
    return say(f"{subject}.{standing}", amount=record.amount)
