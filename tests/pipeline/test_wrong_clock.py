"""No lease or next check outlives a clock that was wrong."""

import asyncio
from datetime import timedelta

import pytest

from gateway.pipeline import refund
from gateway.sandbox import DropConnection, ErrorBeforeCommit
from tests.helpers.checks import code, details
from tests.helpers.clock import START
from tests.helpers.lifecycle import strand

pytestmark = pytest.mark.both_databases


def test_a_start_an_hour_behind_finishes_a_stranded_send(gateway, monkeypatch):
    charge = gateway.stripe.add_charge(5000)
    strand(gateway, monkeypatch, charge)
    gateway.clock.advance(hours=-1)
    behind = gateway.clock()

    gateway.start().pass_time(gateway.paid, seconds=1)

    assert (gateway.clock() - behind).total_seconds() < 3000
    assert (code(gateway.refund(charge, 2000, key="once")), gateway.paid()) == ("paid", [2000])


def test_a_retry_waits_no_longer_than_a_lease_whatever_the_clock_says(deployment, monkeypatch):
    monkeypatch.setattr("gateway.pipeline.context._LEASE_MARGIN", timedelta())
    gateway = deployment.start(
        processors={"stripe": {"timeout": "2s"}}, server={"max_in_flight": 1}
    )
    charge = gateway.stripe.add_charge(5000)
    strand(gateway, monkeypatch, charge)
    gateway.clock.advance(hours=-1)

    assert code(gateway.start().refund(charge, 2000, key="once")) == "outcome_unknown"
    # It has given back the only place in `max_in_flight`.
    assert code(gateway.refund(gateway.stripe.add_charge(300))) == "paid"


@pytest.mark.slow
def test_a_sender_that_stalled_past_its_lease_sends_nothing_though_the_clock_stood_still(
    deployment, monkeypatch
):
    monkeypatch.setattr("gateway.pipeline.context._LEASE_MARGIN", timedelta())
    gateway, send = deployment.start(processors={"stripe": {"timeout": "2s"}}), refund.send

    async def stall(context, record):
        await asyncio.sleep(context.lease_on("stripe").total_seconds() + 0.1)
        return await send(context, record)

    monkeypatch.setattr(refund, "send", stall)
    gateway.refund(gateway.stripe.add_charge(5000))

    assert (gateway.writes(), gateway.states()) == ([], ["failed"])


def test_a_check_that_was_set_a_year_ahead_is_made_now(gateway):
    gateway.clock.advance(days=365)
    gateway.stripe.inject(DropConnection())
    gateway.refund(gateway.stripe.add_charge(5000), 2000)

    gateway.clock.set(START.isoformat())

    assert gateway.pass_time(gateway.paid, seconds=1) == [2000]


def test_nothing_is_sent_again_on_the_clocks_word_alone(gateway):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.inject(ErrorBeforeCommit(500), times=None, method="GET", path="/v1/refunds")
    gateway.stripe.inject(DropConnection(after_commit=True))
    request_id = details(gateway.refund(charge, 2000))["id"]

    gateway.pass_time(lambda: "refund.unresolved" in gateway.alerts(), minutes=1)

    assert (len(gateway.writes()), gateway.record(request_id).state) == (1, "unknown")
