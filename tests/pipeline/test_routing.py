"""Several processors behind one gateway."""

import pytest
from square.core.api_error import ApiError

from gateway.domain.errors import InvalidRequest, NotAllowed
from gateway.pipeline import routing
from tests.helpers.checks import at_once, code, details
from tests.helpers.deployment import AGENT, OTHER_AGENT
from tests.helpers.rules import ONE_A_MONTH
from tests.helpers.square import SquareSide, refused

SQUARE_ID = "KkAkhdMsgzn59SM8A89WgKwekxLZY"


@pytest.fixture
def second(deployment):
    with SquareSide(deployment, "square-eu") as second:
        yield second


def routed(gateway, payment_id, named=None, agent=AGENT):
    return routing.route(gateway.runtime.context, agent, payment_id, named).id


def test_a_name_comes_first_then_the_shape_and_nothing_is_guessed(square, gateway):
    assert routed(gateway, "ch_1", "Square") == "square"
    assert [routed(gateway, one) for one in ("ch_1", "pi_1", "in_1")] == ["stripe"] * 3
    assert routed(gateway, SQUARE_ID) == "square"
    with pytest.raises(InvalidRequest, match="square or stripe"):
        routed(gateway, "order-17")
    with pytest.raises(InvalidRequest, match="The choices are: square, stripe"):
        routed(gateway, "ch_1", "paypal")


def test_defaults_settle_only_what_the_shape_leaves_open(square, second, deployment):
    own = {OTHER_AGENT: {"default_processor": "square-eu"}}
    gateway = deployment.start(server={"default_processor": "stripe"}, agents=own)

    assert routed(gateway, "order-17") == "stripe"
    assert routed(gateway, SQUARE_ID, agent=OTHER_AGENT) == "square-eu"
    assert routed(gateway, "ch_1", agent=OTHER_AGENT) == "stripe"
    with pytest.raises(InvalidRequest, match="square or square-eu"):
        routed(gateway, SQUARE_ID)


def test_a_header_picks_one_of_two_accounts_of_a_kind(square, second, gateway):
    payment = second.add_payment(5000)

    def on(name):
        return {"headers": {"Gateway-Processor": name}}

    assert refused(square.refund, payment, 1000).code == "PROCESSOR_AMBIGUOUS"
    assert refused(square.refund, payment, 1000, **on("square")).code == "NOT_FOUND"
    assert refused(square.refund, payment, 1000, **on("stripe")).status_code == 403
    refund = square.refund(payment, 1000, **on("square-eu"))

    assert (square.paid(), second.paid()) == ([], [1000])
    [(request_id,)] = gateway.sql("SELECT id FROM movements")
    assert square.sdk().refunds.get(request_id).refund.id == refund.id


def test_an_agent_reaches_only_its_own_processors(square, second, deployment):
    gateway = deployment.start(agent={"processors": ["square-eu"]})

    assert square.refund(second.add_payment(5000), 1000).status == "PENDING"
    other = {"additional_headers": {"Gateway-Processor": "square"}}
    assert refused(square.sdk().locations.list, request_options=other).code == "ACCOUNT_NOT_ALLOWED"
    assert code(gateway.refund(gateway.stripe.add_charge(5000), 1000)) == "account_not_allowed"
    with pytest.raises(NotAllowed):
        routed(gateway, "ch_1")


def test_one_cap_spans_the_processors_under_a_rush(square, deployment):
    gateway = deployment.start(agent={"caps": {"daily": "50 USD"}})

    def ask(n):
        if n % 2:
            return gateway.refund(gateway.stripe.add_charge(5000), 1000).is_success
        try:
            return bool(square.refund(square.add_payment(5000), 1000))
        except ApiError:
            return False

    assert sum(at_once(ask, range(8))) == 5
    assert sum(gateway.paid() + square.paid()) == 5000


def test_one_email_is_one_customer_across_processors(square, deployment):
    gateway = deployment.start(rules=[ONE_A_MONTH])
    ann_at_stripe = gateway.stripe.add_customer("ann@example.com")
    ann_at_square = square.add_customer("Ann@Example.com")
    gateway.refund(gateway.stripe.add_charge(5000, customer=ann_at_stripe), 1000)
    square.refund(square.add_payment(5000, email="bob@example.com"), 1000)

    ann = refused(square.refund, square.add_payment(5000, customer=ann_at_square), 1000)
    bob = gateway.refund(gateway.stripe.add_charge(5000, email="BOB@example.com"), 1000)

    assert ann.gateway["rules"] == details(bob)["rules"] == ["one-a-month"]
    assert (gateway.paid(), square.paid()) == ([1000], [1000])
