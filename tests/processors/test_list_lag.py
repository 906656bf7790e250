from dataclasses import replace
from datetime import timedelta

from gateway.processors.square import SquareProcessor
from tests.helpers.square import SquareSide


def test_a_refund_that_is_listed_hours_late_is_still_found(deployment, monkeypatch):
    slow = replace(SquareProcessor.capabilities, list_lag=timedelta(hours=3))
    monkeypatch.setattr(SquareProcessor, "capabilities", slow)
    with SquareSide(deployment, list_lag_seconds=2 * 3600) as square:
        deployment.start()
        square.add_refund(square.add_payment(5000), 700)

        # Each start lists the refunds, and these all come before the six-hourly review.
        for hours in (1.5, 1):
            assert deployment.alerts() == []
            deployment.clock.advance(hours=hours)
            deployment.start()

        assert deployment.alerts() == ["refund.bypassed"]
