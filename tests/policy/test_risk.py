import pytest

from gateway.policy.facts import build_facts
from gateway.policy.risk import Level, assess_risk
from tests.helpers.cases import earlier, make_case


def signals(**case):
    return {signal.name: signal.points for signal in assess_risk(make_case(**case)).signals}


@pytest.mark.parametrize("amount", [1, 10000, 10**9])
@pytest.mark.parametrize("currency", ["USD", "TWD"])
def test_an_ordinary_first_full_refund_is_low_at_any_size_and_without_a_rate(amount, currency):
    risk = assess_risk(make_case(amount, captured=amount, currency=currency))
    assert (risk.score, risk.level, risk.recommendation) == (0, "low", "auto_approve")


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"elsewhere": [earlier()] * 2}, {}),
        ({"elsewhere": [earlier()] * 3}, {"velocity": 20}),
        ({"elsewhere": [earlier()] * 5}, {"velocity": 35}),
        ({"elsewhere": [earlier(days_ago=31)] * 10}, {}),
        ({"elsewhere": [earlier(days_ago=31)] * 11}, {"customer_history": 20}),
        ({"elsewhere": [earlier(days_ago=91)] * 11}, {}),
        ({"elsewhere": [earlier(1)]}, {}),
        ({"elsewhere": [earlier(999)] * 2}, {"amount_anomaly": 25}),
        ({"elsewhere": [earlier(999, currency="JPY")] * 2}, {}),
        ({"on_payment": [earlier()]}, {}),
        ({"on_payment": [earlier(days_ago=200)] * 2}, {"pattern_match": 20}),
        ({"payment": {"disputed": True}}, {"payment_disputed": 50}),
        ({"past_disputes": 1}, {"past_disputes": 30}),
        ({"past_disputes": 2}, {"past_disputes": 50}),
        ({"flags": 3}, {"flags": 50}),
        ({"payment": {"risk_score": 64}}, {}),
        ({"payment": {"risk_score": 65}}, {"processor_risk": 25}),
        ({"payment": {"risk_score": 75}}, {"processor_risk": 50}),
    ],
)
def test_each_signal_at_its_boundary(case, expected):
    assert signals(amount=3000, **case) == expected


def test_the_levels_start_at_each_quarter():
    assert [Level.of(score) for score in (0, 24, 25, 49, 50, 74, 75, 100)] == [
        level for level in Level for _ in range(2)
    ]


def test_the_score_stops_at_100_and_reaches_the_rules():
    case = make_case(flags=1, past_disputes=1, payment={"disputed": True})
    risk, facts = assess_risk(case), build_facts(case, (), "USD")
    assert [signal.weight for signal in risk.signals] == [0.5, 0.3, 0.5]
    assert (facts["risk.score"], facts["risk.level"]) == (100, "critical")
    assert risk.recommendation == "deny"
