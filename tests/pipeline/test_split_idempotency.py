"""An idempotency key that was answered with a paid leg never pays that leg again."""

from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.pipeline.refund import submit
from gateway.sandbox import RateLimit
from tests.helpers.deployment import AGENT


def split(gateway, charges, key=None):
    legs = tuple(
        Leg(
            processor_id="stripe", payment_refs=(PaymentRef(id=one["id"], param="id"),), amount=1000
        )
        for one in charges
    )
    request = RefundRequest(agent_id=AGENT, interface="api", legs=legs, idempotency_key=key)
    return gateway.run(submit(gateway.runtime.context, request))


def test_when_the_other_leg_fails_later(gateway):
    kept, lost = charges = [gateway.stripe.add_charge(5000) for _ in range(2)]
    split(gateway, charges)
    assert split(gateway, charges, key="k").repeat == "duplicate"
    gateway.stripe.set_refund_status(gateway.stripe.refunds(lost)[0], "failed")
    gateway.pass_time(lambda: "failed" in gateway.states(), hours=7)
    gateway.clock.advance(hours=25)

    answer = split(gateway, charges, key="k")

    assert gateway.paid(kept) == [1000]
    assert (answer.record.state, answer.repeat) == ("partially_paid", "replay")


def test_when_the_retry_of_the_other_leg_was_not_sent(gateway):
    charges = [gateway.stripe.add_charge(5000) for _ in range(2)]
    for key in (None, "k"):
        gateway.stripe.inject(RateLimit())
        split(gateway, charges, key)
    gateway.clock.advance(hours=25)

    split(gateway, charges, "k")

    assert gateway.paid() == [1000]
