"""Makes the request of a case an action, quoted as a processor would quote it."""

from dataclasses import replace

from gateway.domain.actions import VERBS, Action, Gift, Quote, Verb
from gateway.domain.decisions import Case, Facts
from gateway.domain.history import EarlierRefund, MovementSummary
from gateway.domain.kinds import Kind
from gateway.domain.payments import PaymentStatus
from gateway.domain.states import State
from gateway.policy.testing.stated import DAY, NOW, USUAL_CENTS, get, in_cents, usd

_USUALLY_FREE = (
    *(Verb.CANCEL_LATER, Verb.UNDO_CANCELLATION),
    *(Verb.PAUSE, Verb.RESUME, Verb.RESUME_COLLECTION),
)
# What each gives, if it has a value. The others give up what would have been collected.
_GIFTS = {
    Verb.CANCEL_NOW: Gift.UNUSED_TIME,
    Verb.CANCEL_AND_REFUND: Gift.UNUSED_TIME,
    Verb.CANCEL_LATER: Gift.UNUSED_TIME,
    Verb.PAUSE: Gift.UNUSED_TIME,
    Verb.VOID: Gift.DEBT,
    Verb.MARK_UNCOLLECTIBLE: Gift.DEBT,
    Verb.ACCEPT_DISPUTE: Gift.DISPUTED_AMOUNT,
}


def quote_for(stated: Facts, *, charges_customer: bool) -> Quote | None:
    """`None` unless the facts are an action's. Raises `ValueError` if they cannot be."""
    verb = _verb(stated)
    if verb is None:
        names = [name for name, fact in stated.items() if name.startswith("action.") and fact]
        if names or charges_customer or stated.get("refund.kind") == Kind.ACTION:
            raise ValueError("say which action it is, with `action.verb` or `action.kind`")
        return None
    if get(stated, "refund.kind", str(VERBS[verb].moves)) != VERBS[verb].moves:
        raise ValueError(f"for {verb}, `refund.kind` is {VERBS[verb].moves}")
    value = in_cents(stated.get("action.value_usd", stated.get("refund.amount_usd")))
    if value is None:
        value = 0 if verb in _USUALLY_FREE else USUAL_CENTS
    has_bound = get(stated, "action.has_bound", verb is not Verb.PAUSE)
    charges = "It charges the customer." if charges_customer or verb is Verb.RESUME else None
    return Quote(
        action=Action(verb, "target"),
        value=usd(value),
        worth=usd(value),
        gives=_GIFTS.get(verb, Gift.FORGONE) if value else Gift.FORGONE,
        has_bound=has_bound,
        unpriced=charges if has_bound else "There is no limit to its value.",
        coupons=tuple(get(stated, "action.coupons", list[str]())),
    )


def _verb(stated: Facts) -> Verb | None:
    """A kind alone stands for the first of its verbs."""
    kind, named = stated.get("action.kind"), stated.get("action.verb")
    if not (kind or named):
        return None
    for verb, traits in VERBS.items():
        if kind in (None, traits.kind) and named in (None, verb):
            return verb
    raise ValueError(f"the verb {named} is not one of the kind {kind}")


def usual_facts(quote: Quote) -> Facts:
    """Those in which the action's payment differs from a refund's."""
    facts: Facts = {"refund.kind": str(VERBS[quote.action.verb].moves)}
    match quote.action.acts_on:
        case "subscription":
            return facts | {"payment.exists": quote.gives is Gift.UNUSED_TIME}
        case "payment_intent":
            return facts | {"payment.status": str(PaymentStatus.UNCAPTURED)}
        case "invoice":
            return facts | {"payment.status": str(PaymentStatus.PENDING)}
        case "dispute":
            return facts | {"payment.disputed": True}
    return facts


def amounts(stated: Facts, quote: Quote) -> tuple[int, int, int]:
    """Its value, the earlier refunds on the payment, and the payment, in cents."""
    value, refunded = quote.value.minor, in_cents(stated.get("payment.refunded_usd")) or 0
    captured = in_cents(stated.get("payment.amount_usd"))
    if captured is None:
        captured = 0 if quote.gives is Gift.FORGONE else refunded + value
    if refunded > captured:
        raise ValueError("`payment.refunded_usd` is more than the payment")
    return value, refunded, captured


def as_action(case: Case, quote: Quote) -> Case:
    acts_on, payment = quote.action.acts_on, replace(case.payment, quote=quote, quoted=quote.value)
    if not payment.exists:
        payment = replace(payment, basis="subscription")
    elif acts_on == "invoice":
        payment = replace(payment, basis="invoice")
    return replace(
        case,
        request=replace(case.request, action=quote.action),
        payment=replace(payment, is_subscription=acts_on == "subscription"),
    )


def with_earlier_actions(case: Case, stated: Facts, *, unused_time_given: bool) -> Case:
    """The customer's, which were free unless their total is stated."""
    total = in_cents(stated.get("customer.action_total_90d_usd"))
    given = 0 if total is None else total - (case.total.minor if case.request.action else 0)
    count = int(get(stated, "customer.actions_90d", float(given > 0)))
    if given < 0:
        raise ValueError("`customer.action_total_90d_usd` includes this action, so it is too low")
    if given and not count:
        raise ValueError("`customer.actions_90d` is too low for the customer's other facts")
    earlier = tuple(_taken(case, 0 if n else given, Gift.FORGONE) for n in range(count))
    history = replace(case.history, actions=earlier)
    if unused_time_given:
        if not history.claimed.minor:
            raise ValueError("say how much unused time was given, with `payment.refunded_usd`")
        credit = _taken(case, history.claimed.minor, Gift.UNUSED_TIME)
        # Long ago, so that it leaves the customer's own figures as stated.
        on_payment = EarlierRefund(credit.amount, NOW - 100 * DAY, credit.state, movement=credit)
        history = replace(history, on_payment=(on_payment, *history.on_payment[1:]))
    return replace(case, history=history)


def _taken(case: Case, cents: int, gives: Gift) -> MovementSummary:
    return MovementSummary(
        id="an earlier action",
        kind=Kind.ACTION,
        request_id="earlier",
        payment=case.payment.identity,
        asked=usd(cents),
        amount=usd(cents),
        state=State.SUCCEEDED,
        at=NOW - 20 * DAY,
        gives=gives,
    )
