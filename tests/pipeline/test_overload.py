"""Past capacity the gateway says no quickly, and it keeps under the processor's rate limit."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.sandbox import Delay
from tests.helpers.checks import at_once, code, details
from tests.helpers.clock import eventually


def test_requests_past_max_in_flight_are_turned_away_and_nothing_is_lost(deployment):
    gateway = deployment.start(server={"max_in_flight": 2})
    gateway.stripe.inject(Delay(60), times=2)
    charges = [gateway.stripe.add_charge(500) for _ in range(3)]

    with ThreadPoolExecutor() as pool:
        slow = [pool.submit(gateway.refund, charge) for charge in charges[:2]]
        eventually(lambda: len(gateway.writes()) == 2)
        shed = gateway.refund(charges[2])
        gateway.stripe_server.stop()  # Completes the two.
        gateway.stripe_server.start()
        for answer in slow:
            answer.result()

    assert (shed.status_code, code(shed)) == (503, "gateway_unavailable")
    assert (details(shed), len(gateway.writes())) == ({"money_moved": "no"}, 2)
    assert code(gateway.refund(charges[2])) == "paid"


def test_a_burst_within_the_queue_is_paid_whole(deployment):
    gateway = deployment.start(processors={"stripe": {"rate_limit": 50}})

    answers = at_once(gateway.refund, [gateway.stripe.add_charge(500) for _ in range(15)])

    assert ({code(answer) for answer in answers}, gateway.paid()) == ({"paid"}, [500] * 15)


@pytest.mark.slow
def test_a_burst_beyond_it_is_shed_before_anything_is_reserved(deployment):
    gateway = deployment.start(processors={"stripe": {"rate_limit": 2}})

    answers = at_once(gateway.refund, [gateway.stripe.add_charge(500) for _ in range(40)])

    codes = [code(answer) for answer in answers]
    assert set(codes) == {"paid", "gateway_unavailable"}
    assert gateway.states() == ["succeeded"] * codes.count("paid")
    assert len(gateway.stripe.requests) == 2 * codes.count("paid")
