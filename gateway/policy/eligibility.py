"""Holds a request to the shop's return terms.

The payment is always held to its own terms, which the caller has no say in. The caller's items are
checked on top of that, so they can add an objection and can never take one away. Only an order
says which goods a request is for, and a claim that it bears out is held to those goods' terms.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

from gateway.domain import decisions
from gateway.domain.decisions import SHORT_HISTORY, Case, Match, Verdict
from gateway.domain.history import Lookback
from gateway.domain.kinds import KINDS
from gateway.domain.money import Money, NoRate
from gateway.domain.orders import SHIPPING, OrderLine, OrderStatus
from gateway.domain.requests import Item
from gateway.domain.standing import Balance
from gateway.domain.time import iso
from gateway.policy.facts import worth
from gateway.policy.terms import ItemTerms, Terms, strictest

PREFIX = "eligibility."
FINAL_SALE = "eligibility.final-sale"
WINDOW = "eligibility.window"
EXCHANGE_ONLY = "eligibility.exchange-only"
RESTOCKING_FEE = decisions.RESTOCKING_FEE
CUSTOMER_COUNT = "eligibility.customer-count"
CUSTOMER_AMOUNT = "eligibility.customer-amount"
NO_CATEGORY = "eligibility.no-category"

_DAY = timedelta(days=1)
_NO_TERMS = Terms()
_UNRESTRICTED = ItemTerms()

# Messages, by the id of the check that objects.
_Objections = dict[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemEligibility:
    sku: str
    eligible: bool
    # Why it is not.
    reason: str | None
    # Zero for a line that is not eligible, or has no amount.
    restocking_fee: Money


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomerHistory:
    """Without the request being checked."""

    refunds_30d: int
    refunds_90d: int
    # In the payment's currency; `None` if an exchange rate is missing.
    refunded_90d: Money | None
    limit_reached: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Eligibility:
    # Something can be given in the form asked for, though perhaps less than was asked.
    eligible: bool
    reason: str
    # The strictest of the payment's terms and its eligible items'; with none eligible, all items'.
    terms: ItemTerms
    deadline: datetime | None
    days_remaining: int | None
    items: tuple[ItemEligibility, ...]
    customer: CustomerHistory
    # What the eligible goods come to, before and after the fee.
    max_amount: Money
    net_amount: Money
    # What the terms have against this very request. They are part of its verdict.
    matches: tuple[Match, ...]

    @property
    def restocking_fee(self) -> Money:
        return Money(self.max_amount.minor - self.net_amount.minor, self.max_amount.currency)


@dataclass(frozen=True, slots=True)
class _Line:
    item: Item
    terms: ItemTerms
    objections: _Objections
    # Only of a claimed line.
    balance: Balance | None = None

    @property
    def fee(self) -> int:
        amount = 0 if self.objections else self.item.amount or 0
        fee = _fee(amount, self.terms)
        if self.balance is None:
            return fee
        # The fee stays on the line, and cannot be claimed afterwards as what is left of it.
        return max(fee, amount - max(0, self.balance.left - _fee(self.balance.paid, self.terms)))


def checks_in(terms: Terms) -> list[str]:
    """The ids that these terms can match with."""
    worst = strictest([terms.standard, *terms.by_category.values()])
    settings = {
        FINAL_SALE: worst.final_sale,
        WINDOW: worst.return_window_days,
        EXCHANGE_ONLY: worst.exchange_only,
        RESTOCKING_FEE: worst.restocking_fee_percent,
        CUSTOMER_COUNT: terms.max_refunds_per_customer_30d,
        CUSTOMER_AMOUNT: terms.max_refunded_per_customer_90d,
        NO_CATEGORY: terms.require_category,
    }
    return [check for check, setting in settings.items() if setting]


def check_eligibility(case: Case, terms: Terms | None) -> Eligibility:
    """Terms in observe mode show only in `matches`, as they change nothing."""
    found = _check(case, terms or _NO_TERMS)
    if terms and terms.mode == "observe":
        return replace(_check(case, _NO_TERMS), matches=found.matches)
    return found


def _check(case: Case, terms: Terms) -> Eligibility:
    payment, currency = case.payment, case.amount.currency
    is_sale = payment.basis != "customer"
    own, lines = _terms_of_sale(case, terms) if is_sale else (_UNRESTRICTED, [])
    accepted = [line for line in lines if not line.objections]
    against_lines = {check: text for line in lines for check, text in line.objections.items()}
    applied = strictest([own, *(line.terms for line in accepted or lines)])

    over_limits = dict(_customer_limits(case, terms))
    bars = dict(_bars(case, own, "This purchase")) | over_limits
    if lines and not accepted:
        bars = against_lines | bars

    objections = dict(bars)
    gross, net = (0, 0) if bars else _amounts(case, own, accepted)
    if not bars and _asks_too_much(case, own, lines, net):
        objections = against_lines or {
            RESTOCKING_FEE: f"After the restocking fee of {Money(gross - net, currency)}, "
            f"the most that can be given back is {Money(net, currency)}."
        }
    matches = [_match(check, text, terms.action, terms) for check, text in objections.items()]
    if is_sale and (doubt := _doubt_of_categories(case, terms)):
        matches.append(_match(NO_CATEGORY, doubt, "step_up", terms))

    deadline = _deadline(case, applied)
    return Eligibility(
        eligible=net > 0,
        reason=" ".join(objections.values())
        or ("It is within the return terms." if net else "Nothing is left to give back."),
        terms=applied,
        deadline=deadline,
        days_remaining=max(0, math.ceil((deadline - case.now) / _DAY)) if deadline else None,
        items=tuple(
            ItemEligibility(
                sku=line.item.sku,
                eligible=not line.objections,
                reason=" ".join(line.objections.values()) or None,
                restocking_fee=Money(line.fee, currency),
            )
            for line in lines
        ),
        customer=_customer_history(case, limit_reached=bool(over_limits)),
        max_amount=Money(gross, currency),
        net_amount=Money(net, currency),
        matches=tuple(matches),
    )


def _match(check: str, message: str, action: str, terms: Terms) -> Match:
    return Match(check, Verdict(action), message, enforced=terms.mode == "enforce")


def _terms_of_sale(case: Case, terms: Terms) -> tuple[ItemTerms, list[_Line]]:
    """The terms that the whole request is held to, and each of its items with its own."""
    stated, standing = _stated_on_payment(case, terms), case.standing
    if standing and standing.problem:
        # The goods may have been cancelled, or delivered lately. A person is asked instead.
        return _UNRESTRICTED, []

    def of_goods(listed: Sequence[OrderLine]) -> ItemTerms:
        goods = _sold(case, listed)
        if listed and not goods:
            return _UNRESTRICTED
        each = [terms.of_categories(line.category) or stated or terms.standard for line in goods]
        return strictest([stated, *each] if stated else each or [terms.standard])

    whole = of_goods(_without_shipping(standing.order.lines) if standing and standing.order else [])
    if not (standing and standing.order and standing.claimed):
        return whole, [_line(case, item, whole, terms) for item in case.request.items]

    balances, lines = {balance.sku: balance for balance in standing.balances}, []
    by_sku, said = standing.order.by_sku(), defaultdict(list)
    for item in case.request.items:
        said[item.sku].append(item.category or "")
    for claimed in standing.claimed:
        own = of_goods(by_sku[claimed.sku])
        if claimed.sku == SHIPPING:
            own = replace(own, restocking_fee_percent=Decimal(0))
        item = Item(sku=claimed.sku, category=",".join(said[claimed.sku]), amount=claimed.value)
        lines.append(replace(_line(case, item, own, terms), balance=balances[claimed.sku]))
    # What is beyond the claim could be for any of the goods.
    return whole if standing.unexplained else _UNRESTRICTED, lines


def _stated_on_payment(case: Case, terms: Terms) -> ItemTerms | None:
    return terms.of_categories(case.payment.metadata.get(terms.category_key))


def _sold(case: Case, lines: Iterable[OrderLine]) -> list[OrderLine]:
    """What the shop has cancelled is not being returned, so no return terms bind it."""
    order = case.standing.order if case.standing else None
    return [line for line in lines if order and order.status_of(line) is not OrderStatus.CANCELLED]


def _without_shipping(lines: Iterable[OrderLine]) -> list[OrderLine]:
    return [line for line in lines if line.sku != SHIPPING]


def _depend_on_goods(terms: Terms) -> bool:
    return bool(terms.categories) or replace(terms.standard, conditions=()) != _UNRESTRICTED


def _doubt_of_categories(case: Case, terms: Terms) -> str | None:
    standing = case.standing
    if standing and standing.problem and _depend_on_goods(terms):
        return f"Its return terms depend on the order, so they need a person. {standing.problem}"
    if not terms.require_category or _stated_on_payment(case, terms):
        return None
    if not (standing and standing.order):
        return "The payment does not say what was bought, so its return terms need a person."
    goods = standing.order.lines if standing.unexplained else standing.lines
    if all(line.category for line in _without_shipping(_sold(case, goods))):
        return None
    return "The order has goods with no category, so their return terms need a person."


def _line(case: Case, item: Item, own: ItemTerms, terms: Terms) -> _Line:
    applied = strictest([own, terms.of_categories(item.category) or own])
    # The item goes unnamed: approvers read these messages as the gateway's words, not the caller's.
    return _Line(item, applied, dict(_bars(case, applied, "An item")))


def _deadline(case: Case, terms: ItemTerms) -> datetime | None:
    days, order = terms.return_window_days, case.standing and case.standing.order
    start = (order and order.delivered_at) or case.payment.created_at
    return start + days * _DAY if days else None


def _bars(case: Case, terms: ItemTerms, goods: str) -> Iterator[tuple[str, str]]:
    if terms.final_sale:
        yield FINAL_SALE, f"{goods} was a final sale."
    deadline = _deadline(case, terms)
    if deadline and (case.asked_at or case.now) > deadline:
        window = f"{terms.return_window_days}-day return window"
        yield WINDOW, f"{goods} is past its {window}, which closed at {iso(deadline)}."
    if terms.exchange_only and KINDS[case.request.kind].rule_scope == "refund":
        yield EXCHANGE_ONLY, f"{goods} can be exchanged for store credit, but not refunded."


def _amounts(case: Case, own: ItemTerms, accepted: Sequence[_Line]) -> tuple[int, int]:
    """The most that can be given on this payment, before and after the fee."""
    if case.payment.basis == "customer":
        return case.amount.minor, case.amount.minor
    remainder, captured = case.history.remainder.minor, case.payment.captured.minor
    # The fee is on the whole payment, so that it cannot be avoided by refunding in pieces.
    if goods := _goods(accepted):
        gross, net = goods
        return min(gross, remainder), max(0, min(net, remainder - _fee(captured, own)))
    dearest = strictest([own, *(line.terms for line in accepted)])
    return remainder, max(0, remainder - _fee(captured, dearest))


def _goods(accepted: Sequence[_Line]) -> tuple[int, int] | None:
    """What the lines come to before and after their fees, if they all have amounts."""
    amounts = [line.item.amount for line in accepted if line.item.amount is not None]
    if not accepted or len(amounts) < len(accepted):
        return None
    return sum(amounts), sum(amounts) - sum(line.fee for line in accepted)


def _asks_too_much(case: Case, own: ItemTerms, lines: Sequence[_Line], net: int) -> bool:
    accepted = [line for line in lines if not line.objections]
    some_barred = len(accepted) < len(lines)
    has_fee = any(t.restocking_fee_percent for t in (own, *(line.terms for line in accepted)))
    if not some_barred and not has_fee:
        # Such as shipping, which the items need not add up to.
        return False
    if some_barred and lines[0].balance:
        # A claim's amount is spread over all its lines, the barred ones too.
        return True
    if goods := _goods(accepted):
        # The items are those of all the legs.
        return case.amount.minor > net or case.total.minor > goods[1]
    return some_barred or case.amount.minor > net


def _fee(amount: int, terms: ItemTerms) -> int:
    return int((amount * terms.restocking_fee_percent / 100).quantize(Decimal(1), ROUND_HALF_UP))


def _customer_limits(case: Case, terms: Terms) -> Iterator[tuple[str, str]]:
    count = terms.max_refunds_per_customer_30d
    if case.history_is_short and terms.limits_customers:
        yield CUSTOMER_COUNT if count else CUSTOMER_AMOUNT, SHORT_HISTORY
        return
    if count and case.count_in(Lookback.DAYS_30) >= count:
        yield CUSTOMER_COUNT, f"This customer has reached the limit of {count} refunds in 30 days."
    if limit := terms.max_refunded_per_customer_90d:
        earlier = case.amounts_in(Lookback.DAYS_90)
        described = f"the limit of {limit} refunded in 90 days"
        try:
            if case.rates.value([*earlier, case.total], limit.currency) > limit.major:
                yield CUSTOMER_AMOUNT, f"It would take this customer past {described}."
        except NoRate as missing:
            lacking = f"There is no exchange rate for {missing.currency}"
            yield CUSTOMER_AMOUNT, f"{lacking} to check {described} with."


def _customer_history(case: Case, *, limit_reached: bool) -> CustomerHistory:
    return CustomerHistory(
        refunds_30d=case.count_in(Lookback.DAYS_30),
        refunds_90d=case.count_in(Lookback.DAYS_90),
        refunded_90d=worth(case.amounts_in(Lookback.DAYS_90), case.amount.currency, case.rates),
        limit_reached=limit_reached,
    )
