"""Makes up a request that has the stated facts, so that all the others follow as they would live.

It starts from an ordinary one: a first, full refund of 20 USD on a card payment of a day ago, to a
customer of a year. It claims nothing, and its order was delivered when it was paid for. Every
currency is worth one dollar.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from gateway.domain.actions import Quote
from gateway.domain.decisions import Case, Facts
from gateway.domain.history import EarlierRefund, History
from gateway.domain.kinds import Kind
from gateway.domain.money import Rates
from gateway.domain.orders import Order, OrderLine, OrderStatus
from gateway.domain.payments import Dispute, Payer, Payment, PaymentStatus
from gateway.domain.requests import NO_PROCESSOR, ClaimKind, Item, Leg, RefundRequest
from gateway.domain.standing import ClaimedLine, Standing
from gateway.domain.states import State
from gateway.policy.facts import build_facts
from gateway.policy.order_facts import NO_CLAIM
from gateway.policy.risk import LOWEST_SCORES, Level
from gateway.policy.testing import actions
from gateway.policy.testing.casefile import StatedCase, StatedItem
from gateway.policy.testing.stated import DAY, NOW, USUAL_CENTS, get, in_cents, usd

PROCESSOR = "stripe"
_SKU = "item"


def stage(stated: Facts, written: StatedCase, currency: str) -> tuple[Case, Facts]:
    """`currency` is one more to have a rate for. Raises `ValueError` if the facts cannot be."""
    stated = _with_twins(stated)
    quote = actions.quote_for(stated, charges_customer=written.charges_customer)
    case = _case((actions.usual_facts(quote) if quote else {}) | stated, written.items, quote)
    if quote:
        case = actions.as_action(case, quote)
    case = actions.with_earlier_actions(case, stated, unused_time_given=written.unused_time_given)
    case = replace(case, rates=Rates({currency: Decimal(1)}), standing=_standing(stated, case))
    return case, build_facts(case, (), "USD") | stated


def _with_twins(stated: Facts) -> Facts:
    """Add the facts that are another way of saying a stated one."""
    twins: Facts = {}
    major = stated.get("refund.amount_major")
    if major is not None:
        twins["refund.amount_usd"] = twins["refund.amount_home"] = major
    for name, fact in stated.items():
        stem, _, unit = name.rpartition("_")
        if unit in ("usd", "home"):
            twins[f"{stem}_usd"] = twins[f"{stem}_home"] = fact
    if isinstance(score := stated.get("risk.score"), float):
        twins["risk.level"] = Level.of(score).value
    if isinstance(level := stated.get("risk.level"), str):
        twins["risk.score"] = float(LOWEST_SCORES[Level(level)])
    return twins | stated


def _case(stated: Facts, items: Sequence[StatedItem], quote: Quote | None) -> Case:
    amount, refunded, captured = actions.amounts(stated, quote) if quote else _amounts(stated)
    exists = get(stated, "payment.exists", True)
    kind = Kind(get(stated, "refund.kind", str(Kind.REFUND if exists else Kind.STORE_CREDIT)))
    processor = PROCESSOR if exists or kind is not Kind.STORE_CREDIT else NO_PROCESSOR
    since = NOW - get(stated, "customer.age_days", 365.0) * DAY
    is_guest = get(stated, "customer.is_guest", False)
    payer = Payer(emails=(get(stated, "customer.email", "customer@example.com"),), metadata={})
    request = RefundRequest(
        agent_id="agent",
        interface="test",
        kind=kind,
        legs=(Leg(processor_id=processor, payment_refs=()),),
        items=tuple(Item(sku="", category=i.category, amount=in_cents(i.amount)) for i in items),
    )
    dispute = _dispute(stated)
    payment = Payment(
        basis="payment" if exists else "customer",
        processor_id=processor,
        id="payment",
        captured=usd(captured),
        refunded=usd(refunded),
        created_at=NOW - get(stated, "payment.age_days", 1.0) * DAY,
        status=PaymentStatus(get(stated, "payment.status", "paid")),
        disputed=dispute is not None,
        disputes=(dispute,) if dispute else (),
        method="card",
        metadata=get(stated, "payment.metadata", {}),
        country="US",
        is_subscription=False,
        payer=payer if is_guest else replace(payer, customer_id="customer", customer_since=since),
    )
    # Long ago, so that they leave the customer's own figures as stated.
    on_payment = _refunds(int(get(stated, "payment.refund_count", float(refunded > 0))), 100)
    return Case(
        request=request,
        amount=usd(amount),
        total=usd(amount),
        processor_kind=PROCESSOR,
        payment=payment,
        history=History(on_payment, _elsewhere(stated), usd(refunded), usd(captured - refunded)),
        rates=Rates({}),
        now=NOW,
        flags=int(get(stated, "customer.flagged", False)),
        past_disputes=int(get(stated, "customer.past_disputes", 0.0)),
    )


def _standing(stated: Facts, case: Case) -> Standing:
    """Unless it is stated, a claim is worth the amount, and the order is for this payment alone."""
    amount = case.amount.minor
    value, beyond, total, refunded, unexplained = (
        in_cents(stated.get(f"{name}_usd"))
        for name in (
            *("claim.value", "claim.unexplained"),
            *("order.total", "order.refunded", "order.unexplained"),
        )
    )
    claims = bool(value or stated.get("claim.skus") or stated.get("claim.categories"))
    claims = claims or (beyond is not None and beyond < amount)
    kind = get(stated, "claim.kind", str(ClaimKind.ITEMS) if claims else NO_CLAIM)
    if kind == NO_CLAIM and claims:
        raise ValueError("`claim.kind` is none, but the other `claim.` facts are a claim's")
    standing = Standing(
        currency="USD", claim_kind=None if kind == NO_CLAIM else ClaimKind(kind), amount=amount
    )
    if "order.exists" in stated and stated["order.exists"] is None:
        return replace(standing, problem="The order could not be read.")
    if not get(stated, "order.exists", case.payment.basis == "payment"):
        return standing

    status = OrderStatus(get(stated, "order.status", "delivered"))
    days = get(stated, "order.days_since_delivery", (NOW - case.payment.created_at) / DAY)
    categories: Sequence[str | None] = get(stated, "claim.categories", list[str]()) or [None]
    lines = [OrderLine(sku=_SKU, amount=0, category=category) for category in categories]
    lines[0] = replace(lines[0], amount=case.payment.captured.minor if total is None else total)
    order = Order(
        id="order",
        currency="USD",
        lines=tuple(lines),
        status=status,
        delivered_at=NOW - days * DAY if status is OrderStatus.DELIVERED else None,
    )
    if standing.claim_kind:
        value = max(0, amount - (beyond or 0)) if value is None else value
        claimed = ClaimedLine(sku=_SKU, name=None, quantity=1, value=value)
        standing = replace(standing, claimed=(claimed,)).paying(amount)
    if unexplained is not None and unexplained < standing.unexplained:
        raise ValueError("`order.unexplained_usd` includes this request's, so it is too low")
    before = 0 if unexplained is None else unexplained - standing.unexplained
    refunded = max(case.history.claimed.minor, before) if refunded is None else refunded
    return replace(standing, order=order, refunded=refunded, unexplained_before=before)


def _dispute(stated: Facts) -> Dispute | None:
    """Unless it is stated, a dispute is open."""
    is_disputed = get(stated, "payment.disputed", get(stated, "payment.dispute_is_open", False))
    is_open = get(stated, "payment.dispute_is_open", True)
    usual = ("open" if is_open else "lost") if is_disputed else "none"
    status = get(stated, "payment.dispute_status", usual)
    if status == "inquiry" and not is_open:
        return Dispute.CLOSED_INQUIRY
    return None if status == "none" else Dispute(status)


def _amounts(stated: Facts) -> tuple[int, int, int]:
    """This refund, the earlier ones on the payment, and the payment, in cents."""
    amount, refunded, captured, with_this = (
        in_cents(stated.get(f"{name}_usd"))
        for name in (
            "refund.amount",
            "payment.refunded",
            "payment.amount",
            "payment.total_refunded",
        )
    )
    fraction = get(stated, "refund.fraction", 0.0)
    if amount is None:
        amount = in_cents(stated.get("refund.amount_major"))
    if amount is None and captured is not None:
        amount = round(captured * fraction) if fraction else captured - (refunded or 0)
    if amount is None:
        amount = USUAL_CENTS
    if refunded is None:
        refunded = max(0, (with_this or 0) - amount)
    if captured is None:
        captured = round(amount / max(fraction, 1e-9)) if fraction else refunded + amount
    if amount <= 0 or refunded + amount > captured:
        raise ValueError(
            f"a refund of {amount / 100:g} on a payment of {captured / 100:g}, with "
            f"{refunded / 100:g} refunded before, would be refused before any rule saw it"
        )
    return amount, refunded, captured


def _elsewhere(stated: Facts) -> tuple[EarlierRefund, ...]:
    """The customer's refunds. Each period has as many as the shorter one, unless it is stated."""
    cents = in_cents(stated.get("customer.refunded_90d_usd")) or 0
    month = int(get(stated, "customer.refunds_this_month_utc", 0.0))
    in_30 = int(get(stated, "customer.refunds_30d", float(month)))
    in_90 = int(get(stated, "customer.refunds_90d", float(max(in_30, cents > 0))))
    if in_90 < max(in_30, cents > 0):
        raise ValueError("`customer.refunds_90d` is too low for the customer's other facts")
    month = min(month, in_30)
    refunds = (*_refunds(month, 2), *_refunds(in_30 - month, 20), *_refunds(in_90 - in_30, 60))
    return tuple(
        replace(refund, amount=usd(cents // in_90 + (position < cents % in_90)))
        for position, refund in enumerate(refunds)
    )


def _refunds(count: int, days_ago: int) -> tuple[EarlierRefund, ...]:
    return (EarlierRefund(usd(0), NOW - days_ago * DAY, State.SUCCEEDED),) * count
