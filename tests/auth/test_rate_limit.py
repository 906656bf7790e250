from gateway.auth.keys import RateLimiter


def test_the_rate_refills_but_never_past_one_seconds_worth():
    now = 0.0
    rate_limiter = RateLimiter(lambda: now)

    def admitted():
        return sum(rate_limiter.admit("agent", 10) for _ in range(50))

    burst = admitted()
    now += 0.5
    refill = admitted()
    now += 3600
    assert (burst, refill, admitted()) == (10, 5, 10)
