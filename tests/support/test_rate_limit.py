from gateway.throttle import Throttle


def test_the_rate_refills_but_never_past_one_seconds_worth():
    now = 0.0
    throttle = Throttle(lambda: now)

    def admitted():
        return sum(throttle.admit("agent", 10) for _ in range(50))

    burst = admitted()
    now += 0.5
    refill = admitted()
    now += 3600
    assert (burst, refill, admitted()) == (10, 5, 10)
