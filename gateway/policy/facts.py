"""The facts that rules can name, and how each is worked out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import ROUND_HALF_UP

from gateway.domain.decisions import Case, Fact, Facts
from gateway.domain.history import HISTORY_SPAN, Lookback
from gateway.domain.money import Money, NoRate, Rates, decimals
from gateway.domain.requests import NO_PROCESSOR
from gateway.policy import order_facts
from gateway.policy.risk import assess_risk

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_DAY = timedelta(days=1)


def _is_flagged(case: Case) -> bool | None:
    hashed = case.payment.payer.hashed
    return None if hashed and hashed.is_contested and not case.flags else case.flags > 0


def _days_since(moment: datetime | None, case: Case) -> float | None:
    return (case.now - moment) / _DAY if moment else None


def _fraction(case: Case) -> float | None:
    captured = case.payment.captured.minor
    return case.amount.minor / captured if captured else None


def _recent_actions(case: Case) -> list[Money]:
    return [one.amount for one in case.history.actions if one.at >= case.now - HISTORY_SPAN]


def _action_value(case: Case) -> list[Money]:
    return [case.total] if case.request.action else []


def _if_processed(text: str, case: Case) -> str:
    return "" if case.payment.processor_id == NO_PROCESSOR else text


def _order_status(case: Case) -> str | None:
    status = case.standing.status if case.standing else None
    return status and status.value


def _shop_facts(case: Case) -> Fact | None:
    order = order_facts.order_of(case)
    if order is None:
        return None
    return {key: float(fact) if type(fact) is int else fact for key, fact in order.facts.items()}


# A `dict` holds text, and a `Mapping` holds text, numbers and booleans.
# Every number is a float, so that any two can be compared or multiplied in a rule.
# The manual prints each `#:` comment, here and in the next two tables.
_PLAIN_FACTS: dict[str, tuple[type, Callable[[Case], Fact | None]]] = {
    #: `refund`, `credit_note`, `store_credit`, `balance_credit` or `action`.
    "refund.kind": (str, lambda case: case.request.kind.value),
    #: In the refund's own currency.
    "refund.amount_major": (float, lambda case: float(case.total.major)),
    #: Upper case, such as `EUR`.
    "refund.currency": (str, lambda case: case.amount.currency),
    #: The agent's, or empty.
    "refund.reason": (str, lambda case: case.request.plain_reason or ""),
    #: The agent's.
    "refund.metadata": (dict, lambda case: case.request.metadata),
    #: Of the captured amount; 1 is all.
    "refund.fraction": (float, _fraction),
    #: Payments it is split over; usually 1.
    "refund.legs": (float, lambda case: float(len(case.request.legs + case.request.paid_before))),
    #: It is tied to a return.
    "refund.awaits_return": (bool, lambda case: case.request.return_id is not None),
    #: The Stripe Connect option.
    "refund.reverse_transfer": (bool, lambda case: case.request.reverse_transfer),
    #: The Stripe Connect option.
    "refund.refund_application_fee": (bool, lambda case: case.request.refund_application_fee),
    #: As in `agents.NAME.actions`. Empty for any other request.
    "action.kind": (
        str,
        lambda case: case.request.action.kind.value if case.request.action else "",
    ),
    #: What exactly it does, such as `cancel_later`. Empty likewise.
    "action.verb": (
        str,
        lambda case: case.request.action.verb.value if case.request.action else "",
    ),
    #: False for a pause with no end, or a discount for ever. Its value is then unknown.
    "action.has_bound": (bool, lambda case: case.payment.has_bound),
    #: The ids of those that it would apply.
    "action.coupons": (list, lambda case: list(q.coupons) if (q := case.payment.quote) else []),
    #: False for credit tied to no payment, and for an action on a subscription that gives no
    #: unused time. The other `payment.` facts and `refund.fraction` are then unknown.
    "payment.exists": (bool, lambda case: True),
    #: Earlier refunds, including those held or in flight.
    "payment.refund_count": (float, lambda case: float(len(case.history.on_payment))),
    #: An earlier refund, of any age or kind and whoever made it, is for this amount, and did not
    #: claim other lines.
    "payment.has_equal_refund": (bool, lambda case: case.has_equal_refund),
    #: Fractional: 36 hours is 1.5.
    "payment.age_days": (float, lambda case: _days_since(case.payment.created_at, case)),
    #: `paid`, or `pending` for a debit that has not arrived or an open invoice. Only an action
    #: brings one that is `uncaptured` or `failed` before a rule.
    "payment.status": (str, lambda case: case.payment.status.value),
    #: A dispute or an inquiry was opened, however it ended.
    "payment.disputed": (bool, lambda case: case.payment.disputed),
    #: `none`, `inquiry`, `open`, `won` or `lost`; of several, the gravest. Unknown for a disputed
    #: payment if the key may not read disputes.
    "payment.dispute_status": (str, lambda case: case.payment.dispute_status),
    #: A dispute or an inquiry is still undecided. Unknown likewise.
    "payment.dispute_is_open": (bool, lambda case: case.payment.dispute_is_open),
    #: Such as `card` or `sepa_debit`.
    "payment.method": (str, lambda case: case.payment.method),
    #: From the processor.
    "payment.metadata": (dict, lambda case: case.payment.metadata),
    #: Of the billing address, in upper case, such as `DE`. Failing that, on Stripe, where the card
    #: was issued. Otherwise unknown.
    "payment.country": (str, lambda case: case.payment.country),
    #: It paid an invoice of a Stripe subscription. Stripe is asked only for an agent whose rules
    #: name this. Unknown at other processors, and if the key may not read invoices.
    "payment.is_subscription": (bool, lambda case: case.payment.is_subscription),
    #: The Stripe Connect account, or empty.
    "payment.account": (str, lambda case: case.payment.account or ""),
    #: `items`, `cancellation` or `none`. Always `none` without `[orders]`.
    "claim.kind": (str, order_facts.claim_kind),
    #: Of the claimed lines. Shipping is `shipping`.
    "claim.skus": (list, order_facts.claim_skus),
    #: Of the claimed lines, by the order and never by the agent. In lower case, with spaces for
    #: hyphens and underscores, so `Gift-Cards` is `gift cards`. A comma separates two.
    "claim.categories": (list, order_facts.claim_categories),
    #: False if the payment has no order. The other `order.` facts are then unknown. All are unknown
    #: if the order could not be read, and without `[orders]`.
    "order.exists": (bool, order_facts.exists),
    #: `unfulfilled`, `shipped`, `delivered` or `cancelled`: that of the claimed lines, or else the
    #: order's. Unknown if they differ, or if the source has none, like Stripe and PayPal.
    "order.status": (str, _order_status),
    #: Fractional, up to when the request was first made. Unknown if the order has no such date.
    "order.days_since_delivery": (float, order_facts.days_since_delivery),
    #: The shop's own, such as a tier: text, numbers and booleans.
    "order.facts": (Mapping, _shop_facts),
    #: The processor's id. For a guest: the email, else card fingerprint, else payment id.
    #: Unknown at Adyen.
    "customer.id": (str, lambda case: None if case.payment.payer.hashed else case.payment.payer_id),
    #: In lower case: the one on the customer's record, else the payment's. Unknown if neither has
    #: one, and at Adyen.
    "customer.email": (str, lambda case: case.payment.payer.email),
    #: From the processor; on Square, only `reference_id`. Empty for a guest, and at PayPal.
    #: Unknown at Adyen, for a deleted customer, and for store credit with no payment.
    "customer.metadata": (dict, lambda case: case.payment.payer.metadata),
    #: The payment has no customer, or at Adyen none that is vouched for.
    "customer.is_guest": (bool, lambda case: case.payment.payer.is_guest),
    #: Unknown for a guest or a deleted customer, and at PayPal and Adyen.
    "customer.age_days": (float, lambda case: _days_since(case.payment.payer.customer_since, case)),
    #: Without this one.
    "customer.refunds_this_month_utc": (
        float,
        lambda case: float(case.count_in(Lookback.THIS_MONTH_UTC)),
    ),
    #: Without this one.
    "customer.refunds_30d": (float, lambda case: float(case.count_in(Lookback.DAYS_30))),
    #: Without this one.
    "customer.refunds_90d": (float, lambda case: float(case.count_in(Lookback.DAYS_90))),
    #: Those through the gateway, including any that are held. Without this one.
    "customer.actions_90d": (float, lambda case: float(len(_recent_actions(case)))),
    #: Their other payments seen disputed.
    "customer.past_disputes": (float, lambda case: float(case.past_disputes)),
    #: The customer or the payment was flagged.
    "customer.flagged": (bool, _is_flagged),
    #: From 0 to 100.
    "risk.score": (float, lambda case: float(assess_risk(case).score)),
    #: `low`, `medium`, `high` or `critical`.
    "risk.level": (str, lambda case: assess_risk(case).level.value),
    #: It came with a key that is scoped to one customer.
    "request.scoped": (bool, lambda case: case.request.scope is not None),
    #: Its name in the config.
    "agent.id": (str, lambda case: case.request.agent_id),
    #: Its name in the config; empty for store credit with no payment.
    "processor.id": (str, lambda case: _if_processed(case.payment.processor_id, case)),
    #: `stripe`, `square`, `paypal`, `adyen`, or empty likewise.
    "processor.kind": (str, lambda case: _if_processed(case.processor_kind, case)),
}

# The amounts that each adds up, given what the agent has sent today. Each comes in USD and in the
# merchant's own currency.
_MONEY_FACTS: dict[str, Callable[[Case, Sequence[Money]], list[Money] | None]] = {
    #: For a split, the total.
    "refund.amount": lambda case, _: [case.total],
    #: 0 for any other request. Unknown if it has no bound.
    "action.value": lambda case, _: _action_value(case),
    #: Of their actions through the gateway. With this one.
    "customer.action_total_90d": lambda case, _: _recent_actions(case) + _action_value(case),
    #: Captured.
    "payment.amount": lambda case, _: [case.payment.captured],
    #: Earlier refunds, including those held or in flight.
    "payment.refunded": lambda case, _: [case.history.claimed],
    #: Those, with this one.
    "payment.total_refunded": lambda case, _: [case.history.claimed, case.amount],
    #: Without this one.
    "customer.refunded_90d": lambda case, _: case.amounts_in(Lookback.DAYS_90),
    #: With this one.
    "customer.total_24h": lambda case, _: [*case.amounts_in(Lookback.DAY), case.total],
    #: What can still be given for the claimed lines; 0 with no claim. Unknown if the order could
    #: not be read.
    "claim.value": lambda case, _: order_facts.claim_value(case),
    #: The amount less that value, or 0. With no claim, all of the amount.
    "claim.unexplained": lambda case, _: order_facts.claim_unexplained(case),
    #: What was paid for its lines and shipping.
    "order.total": lambda case, _: order_facts.total(case),
    #: Over all its payments, including what is held or in flight. Without this one.
    "order.refunded": lambda case, _: order_facts.amount(case, lambda it: it.refunded),
    #: All that it has been given beyond its claims, with this one and with outside refunds.
    "order.unexplained": lambda case, _: order_facts.amount(
        case, lambda it: it.unexplained_before + it.unexplained
    ),
    #: Sent today, with this one.
    "agent.total_today": lambda case, spent_today: [*spent_today, case.total],
}

# Of the moment when the request was first made, so that the hour of an approval changes nothing.
_CLOCK_FACTS: dict[str, tuple[type, Callable[[datetime], Fact]]] = {
    #: From 0 to 23, in `server.timezone`, when the request was first made.
    "clock.hour": (float, lambda moment: float(moment.hour)),
    #: From `monday` to `sunday`, likewise.
    "clock.weekday": (str, lambda moment: WEEKDAYS[moment.weekday()]),
}

FACT_TYPES: dict[str, type] = {
    **{f"{name}_{unit}": float for name in _MONEY_FACTS for unit in ("usd", "home")},
    **{name: kind for name, (kind, _) in _PLAIN_FACTS.items()},
    **{name: kind for name, (kind, _) in _CLOCK_FACTS.items()},
}

# These are too low until the refunds made outside the gateway have been imported.
HISTORY_FACTS = frozenset(
    name
    for name in FACT_TYPES
    if name.startswith(("customer.refund", "customer.total_", "customer.past_disputes", "risk."))
)

ACTION_FACTS = frozenset(
    name for name in FACT_TYPES if name.startswith(("action.", "customer.action"))
)

# These depend on the request's amount.
_AMOUNT_FACTS = frozenset(
    name
    for name in FACT_TYPES
    if name.startswith(("refund.amount", "refund.fraction", "payment.has_equal_refund", "risk."))
    or name.startswith(("payment.total_", "customer.total_", "agent.total_"))
    or name.startswith(("action.value", "customer.action_total"))
    or ".unexplained" in name
)

_WITHOUT_PAYMENT: Facts = {
    **{name: None for name in FACT_TYPES if name.startswith("payment.")},
    "payment.exists": False,
    "refund.fraction": None,
}


def build_facts(
    case: Case,
    spent_today: Sequence[Money],
    home_currency: str,
    wanted: Iterable[str] = FACT_TYPES,
    zone: tzinfo = UTC,
) -> Facts:
    facts: Facts = {}
    for name in wanted:
        if name in _PLAIN_FACTS:
            facts[name] = _PLAIN_FACTS[name][1](case)
        elif name in _CLOCK_FACTS:
            facts[name] = _CLOCK_FACTS[name][1](case.first_asked_at.astimezone(zone))
        else:
            stem, _, unit = name.rpartition("_")
            amounts = _MONEY_FACTS[stem](case, spent_today)
            currency = "USD" if unit == "usd" else home_currency
            facts[name] = None if amounts is None else _major_units(amounts, currency, case.rates)
    if not case.payment.exists:
        facts |= _WITHOUT_PAYMENT
    if case.history_is_short:
        facts |= dict.fromkeys(HISTORY_FACTS.intersection(facts))
    if case.has_nominal_amount or not case.payment.has_bound:
        facts |= dict.fromkeys(_AMOUNT_FACTS.intersection(facts))
    return facts


def worth(amounts: Sequence[Money], currency: str, rates: Rates) -> Money | None:
    """The sum in `currency`, rounded to its smallest unit. `None` if a rate is missing."""
    minor = _minor_units(amounts, currency, rates)
    return None if minor is None else Money(minor, currency)


def _major_units(amounts: Sequence[Money], currency: str, rates: Rates) -> float | None:
    minor = _minor_units(amounts, currency, rates)
    # One division of whole numbers, so that 100.10 is exactly the 100.10 that a rule names.
    return None if minor is None else minor / int(10 ** decimals(currency))


def _minor_units(amounts: Sequence[Money], currency: str, rates: Rates) -> int | None:
    own = sum(amount.minor for amount in amounts if amount.currency == currency)
    if not (others := [amount for amount in amounts if amount.currency != currency]):
        return own
    try:
        foreign = rates.value(others, currency)
    except NoRate:
        return None
    return own + int(foreign.scaleb(decimals(currency)).to_integral_value(ROUND_HALF_UP))
