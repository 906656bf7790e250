"""One refund split over a Stripe charge and a Square payment."""

import pytest

from gateway.domain.errors import InvalidRequest
from gateway.domain.requests import Leg, PaymentRef, RefundRequest, Repeat
from gateway.domain.wording import explain
from gateway.pipeline.refund import submit
from gateway.sandbox import CommitThenError, DropConnection, ErrorBeforeCommit, RateLimit
from tests.helpers.checks import at_once, code
from tests.helpers.deployment import AGENT
from tests.helpers.rules import ONE_A_MONTH

pytestmark = pytest.mark.both_databases


class Order:
    """Paid by one customer, partly through each processor."""

    def __init__(self, deployment, square):
        self._gateway, self._square = deployment, square
        self.charge = deployment.stripe.add_charge(20000, email="ann@example.com")
        self.payment = square.add_payment(20000, email="ann@example.com", refund_status="COMPLETED")

    def refund(self, on_stripe, on_square, key=None):
        parts = (("stripe", self.charge, on_stripe), ("square", self.payment, on_square))
        legs = tuple(
            Leg(
                processor_id=name,
                payment_refs=(PaymentRef(id=paid["id"], param="splits"),),
                amount=amount,
                in_iso_units=True,
            )
            for name, paid, amount in parts
        )
        request = RefundRequest(agent_id=AGENT, interface="api", legs=legs, idempotency_key=key)
        return self._gateway.run(submit(self._gateway.runtime.context, request))

    def paid(self):
        return self._gateway.paid(self.charge), self._square.paid(self.payment)


@pytest.fixture
def order(deployment, square):
    return Order(deployment, square)


def test_it_is_held_on_the_total_and_one_approval_pays_every_leg(order, gateway):
    held = order.refund(6000, 6000).record

    assert (held.state, order.paid()) == ("held", ([], []))
    assert order.refund(6000, 6000).record.id == held.id
    gateway.approve(held.id)
    assert (order.paid(), gateway.states()) == (([6000], [6000]), ["succeeded"] * 2)
    assert order.refund(6000, 6000).repeat is Repeat.REPLAY


def test_caps_see_the_total_and_reserve_all_legs_or_none(square, deployment):
    gateway = deployment.start(agent={"caps": {"daily": "100 USD", "per_refund": "50 USD"}})
    orders = [Order(gateway, square) for _ in range(5)]

    too_much = orders[0].refund(3000, 3000).record
    at_once(lambda order: order.refund(2000, 2000), orders)

    assert too_much.evaluation.decision.enforced_ids == ["gateway.cap.per_refund"]
    assert sorted(order.paid() for order in orders) == [([], [])] * 3 + [([2000], [2000])] * 2


def test_a_leg_that_cannot_be_paid_stops_them_all(order, square, gateway):
    with pytest.raises(InvalidRequest, match="Too much"):
        order.refund(100, 20001)
    order.payment = square.add_payment(5000, "EUR")
    with pytest.raises(InvalidRequest, match="one currency"):
        order.refund(100, 100)

    assert gateway.writes() == square.writes() == []


@pytest.mark.parametrize("fault", [ErrorBeforeCommit(400, "REFUND_DECLINED"), RateLimit()])
def test_a_retry_after_a_partial_failure_sends_only_what_failed(order, square, deployment, fault):
    gateway = deployment.start(rules=[ONE_A_MONTH])
    square.inject(fault)

    first = order.refund(3000, 2000, key="k").record

    assert (first.state, gateway.reserved()) == ("partially_paid", 3000)
    assert f"20.00 USD on {order.payment['id']}: failed" in explain(first)
    assert order.refund(3000, 2000, key="k").record.id == first.id
    assert order.paid() == ([3000], [])

    retried = order.refund(3000, 2000, key="fresh").record

    assert (retried.state, order.paid()) == ("succeeded", ([3000], [2000]))
    assert "was accepted earlier" in explain(retried)
    assert order.refund(3000, 2000, key="fresh").record.id == retried.id
    assert order.refund(3000, 2000).repeat is Repeat.DUPLICATE
    assert (order.paid(), gateway.reserved()) == (([3000], [2000]), 5000)


def test_the_rest_of_an_approved_split_is_judged_as_the_whole_again(order, square, gateway):
    square.inject(ErrorBeforeCommit(400, "REFUND_DECLINED"))
    gateway.approve(order.refund(6000, 6000).record.id)

    rest = order.refund(6000, 6000).record

    assert (rest.state, rest.amount.minor) == ("held", 6000)
    assert order.refund(6000, 6000).record.id == rest.id
    gateway.approve(rest.id)
    assert order.paid() == ([6000], [6000])


def test_a_leg_in_doubt_settles_on_its_own(order, square, gateway):
    square.inject(CommitThenError(504))

    assert order.refund(3000, 2000).record.state == "unknown"
    assert order.refund(3000, 2000).record.state == "succeeded"
    assert (order.paid(), len(square.writes())) == (([3000], [2000]), 1)


def test_a_leg_that_stays_in_doubt_is_never_sent_by_a_retry(order, square, gateway):
    square.inject(DropConnection())
    gateway.stripe.inject(ErrorBeforeCommit(400, type="invalid_request_error"))
    first = order.refund(3000, 2000).record

    again = order.refund(3000, 2000).record

    assert (again.id, again.state) == (first.id, "unknown")
    assert (len(square.writes()), len(gateway.writes()), gateway.reserved()) == (1, 1, 2000)


def test_a_plain_refund_that_repeats_a_leg_is_a_duplicate(order, gateway):
    order.refund(3000, 2000)

    assert code(gateway.refund(order.charge, 3000)) == "duplicate_refund"
    assert order.paid() == ([3000], [2000])


def test_a_retry_that_changes_the_failed_leg_leaves_the_paid_one(order, square, gateway):
    square.inject(ErrorBeforeCommit(400, "REFUND_DECLINED"))
    order.refund(3000, 2000)

    order.refund(3000, 1500)

    assert order.paid() == ([3000], [1500])
