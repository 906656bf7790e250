"""Cases for the judge, made without a gateway."""

from datetime import timedelta
from decimal import Decimal

from gateway.domain.decisions import Case
from gateway.domain.history import EarlierRefund, History
from gateway.domain.kinds import Kind
from gateway.domain.money import Money, Rates
from gateway.domain.payments import Payer, Payment
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.states import State
from tests.helpers.clock import START

DAY = timedelta(days=1)


def earlier(amount=1000, days_ago=2, currency="USD"):
    return EarlierRefund(Money(amount, currency), START - days_ago * DAY, State.SUCCEEDED)


def make_case(
    amount=10000,
    *,
    captured=10000,
    currency="USD",
    age_days=1,
    kind=Kind.REFUND,
    items=(),
    on_payment=(),
    elsewhere=(),
    payment=None,
    request=None,
    **others,
):
    """By default a first, full refund of 100 USD. `payment` and `request` hold more fields."""
    claimed = sum(refund.amount.minor for refund in on_payment)
    paid = {
        "processor_id": "stripe",
        "id": "ch_1",
        "captured": Money(captured, currency),
        "refunded": Money(claimed, currency),
        "created_at": START - age_days * DAY,
        "method": "card",
        "payer": Payer(customer_id="cus_1"),
    }
    asked = {
        "agent_id": "support-bot",
        "interface": "test",
        "kind": kind,
        "legs": (Leg(processor_id="stripe", payment_refs=()),),
        "items": tuple(items),
    }
    remainder = Money(captured - claimed, currency)
    fields = {
        "request": RefundRequest(**asked | (request or {})),
        "amount": Money(amount, currency),
        "total": Money(amount, currency),
        "processor_kind": "stripe",
        "payment": Payment(**paid | (payment or {})),
        "history": History(
            tuple(on_payment), tuple(elsewhere), Money(claimed, currency), remainder
        ),
        "rates": Rates({"EUR": Decimal("1.10")}),
        "now": START,
    }
    return Case(**fields | others)
