"""What an action is worth, once the ledger has had its say, and whether its quote still holds.

A quote is of the target as it was read, before any lock was taken. So the gateway's actions on one
target go one at a time, and each must have been quoted after the last had ended.
"""

from collections.abc import Sequence
from dataclasses import replace

from gateway.domain.actions import VERBS, Gift, Quote
from gateway.domain.errors import Conflict, InvalidRequest
from gateway.domain.history import History, MovementSummary
from gateway.domain.kinds import Kind
from gateway.domain.money import Money, total
from gateway.domain.payments import Payment
from gateway.domain.records import Movement
from gateway.domain.states import IN_DOUBT, PAID, UNRESOLVED
from gateway.pipeline.context import Context


def priced(
    payment: Payment, history: History, on_target: Sequence[MovementSummary], least: Money | None
) -> Payment:
    """With its quote's `worth`, and as `quoted` the amount to judge.

    A hold is judged at no less than what it was held for, which is `least`.
    """
    assert payment.quote is not None
    worth = _worth(payment.quote, history, on_target)
    judged = least if least and least.minor > worth.minor else worth
    return replace(payment, quote=replace(payment.quote, worth=worth), quoted=judged)


def _worth(quote: Quote, history: History, on_target: Sequence[MovementSummary]) -> Money:
    minor = quote.value.minor
    if _is_cash(quote):
        # Nothing says what an earlier refund was for, so it is taken to be for the same time.
        minor = min(minor - history.claimed.minor, history.remainder.minor)
    elif quote.gives is Gift.DEBT:
        minor -= sum(one.amount.minor for one in on_target if one.state in PAID)
    return Money(max(0, minor), quote.value.currency)


def _is_cash(quote: Quote) -> bool:
    return VERBS[quote.action.verb].moves is Kind.REFUND


def obstacle(
    payment: Payment, history: History, on_target: Sequence[MovementSummary]
) -> InvalidRequest | None:
    """Why the action that `payment` was priced for cannot be sent now, whatever its verdict."""
    quote = payment.quote
    assert quote is not None
    target = quote.action.target
    for other in on_target:
        if other.state in IN_DOUBT:
            message = f"The outcome of {other.id}, another action on {target}, is not known yet."
            return Conflict(f"{message} Try again once it is.", code="action_in_progress")
        if other.state in PAID and other.id not in quote.follows:
            message = f"{target} has just been changed by {other.id}. Try again."
            return Conflict(message, code="action_in_progress")
    if _is_cash(quote) and quote.worth and not quote.worth.minor:
        return Conflict(_why_nothing_is_owed(payment, history), code="nothing_to_refund")
    return None


def _why_nothing_is_owed(payment: Payment, history: History) -> str:
    waiting = (one.amount for one in history.on_payment if one.state in UNRESOLVED)
    held = total(waiting, payment.currency)
    aside = f", of which {held} is held or on its way" if held.minor else ""
    return (
        f"No unused time is left to refund: {history.claimed} of {payment.id} has been given back "
        f"already{aside}. The subscription can be cancelled without a refund."
    )


def at_price(movement: Movement, payment: Payment, amount: Money) -> Movement:
    """A renewal can move a held action on to another payment, as well as to another amount."""
    assert payment.quote is not None
    return replace(
        movement,
        payment_id=payment.id,
        payment_alias=payment.alias,
        gives=payment.quote.gives,
        asked=amount,
        amount=amount,
    )


def seal(context: Context, movement_id: str, quote: Quote, amount: Money) -> str:
    """Only this ledger, or a backup of it, can make one."""
    sealed = (movement_id, quote.action.verb, quote.action.target, quote.gives, amount)
    return context.ledger.payer_key(f"receipt:{':'.join(map(str, sealed))}")
