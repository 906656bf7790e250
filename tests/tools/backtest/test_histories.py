"""A replay's running totals, against looking through every refund each time."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from gateway.config.settings import RatesSettings
from gateway.domain.actions import Gift
from gateway.domain.decisions import Verdict
from gateway.domain.history import HISTORY_SPAN, MovementSummary, Subtotal, merge_history
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.payments import HashedPayer, Payer, Payment
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.states import State
from gateway.domain.time import Period
from gateway.policy.facts import build_facts
from gateway.policy.judge import Policy, judge
from gateway.policy.packs import load_pack
from gateway.tools.backtest import histories, replay
from gateway.tools.backtest.candidates import Candidate
from gateway.tools.backtest.rates import RateHistory
from gateway.tools.backtest.timeline import Asked, Gaps, Given, Part, PayerKeys, Timeline

START = datetime(2026, 1, 20, tzinfo=UTC)
PROCESSORS = ("stripe", "square", "adyen")
# SEK has none.
RATES = RateHistory(RatesSettings(usd_per_unit={"EUR": "1.08", "JPY": "0.0067"}))
PACK = """
id = "mine"

[eligibility]
action = "step_up"
max_refunds_per_customer_30d = 14
max_refunded_per_customer_90d = "900 EUR"

[[rules]]
id = "today"
when = "customer.total_24h_usd > 150"
action = "deny"

[[rules]]
id = "risk"
when = "risk.score >= 75 || customer.refunds_this_month_utc == 4"
action = "step_up"
"""


class RowByRow:
    def __init__(self):
        self.entered = []

    def enter(self, given, lapses_at=None):
        self.entered.append((given.movement, given.payer_keys, lapses_at))

    def on_payment(self, payment_id):
        return [movement for movement, _, _ in self.entered if movement.payment[2] == payment_id]

    def bearing_on(self, part, now):
        payment, own, found = part.payment, part.payer_keys, []
        for movement, keys, lapses_at in self.entered:
            by_address = payment.payer.hashed or movement.processor_id != payment.processor_id
            is_theirs = keys.payer == own.payer or (
                by_address and own.email and keys.email == own.email
            )
            is_recent = movement.at >= now - HISTORY_SPAN
            bears = movement.payment[2] == payment.id or (is_theirs and is_recent)
            if bears and not (lapses_at and lapses_at <= now):
                found.append(movement)
        return merge_history(payment, found)


def made_up_events(rng, count):
    """Times are whole quarter days, so many fall exactly on the edge of a period or a hold."""
    at, payments = START, []

    def part(number, currency):
        earlier = [one for one in payments if one.currency == currency]
        if earlier and rng.random() < 0.3:
            payment = rng.choice(earlier)
        else:
            processor = rng.choice(PROCESSORS)
            payment = Payment(
                processor_id=processor,
                id=f"ch_{number}",
                captured=Money(20_000, currency),
                refunded=Money(0, currency),
                created_at=at,
                payer=Payer(hashed=HashedPayer() if processor == "adyen" else None),
            )
            payments.append(payment)
        return Part(
            id=f"ref_{number}",
            amount=Money(rng.choice((500, 999, 2500, 9000)), currency),
            payment=payment,
            # Even one payment's payer may be told otherwise each time.
            payer_keys=PayerKeys(
                rng.choice(["busy"] * 4 + ["other", f"guest{number}"]),
                rng.choice(["a@", "a@", "b@", None]),
            ),
            processor_kind=payment.processor_id,
            content_digest=str(rng.randrange(3)),
            approved=rng.choice([None, Money(100, currency)]),
        )

    for number in range(count):
        at += timedelta(hours=rng.choices((0, 6, 24, 24 * 20), (30, 45, 23, 2))[0])
        currency = rng.choices(("USD", "EUR", "JPY", "SEK"), (60, 25, 14, 1))[0]
        first = part(number, currency)
        if rng.random() < 0.25:
            gives = rng.choice([None] * 6 + list(Gift))
            movement = MovementSummary(
                id=first.id,
                kind=Kind.ACTION if gives else Kind.REFUND,
                payment=first.payment.identity,
                asked=first.amount,
                amount=first.amount,
                state=rng.choice((State.SUCCEEDED, State.PENDING, State.HELD, State.FAILED)),
                at=at,
                gives=gives,
            )
            yield Given(movement, first.payer_keys)
            continue
        parts = (first, part(f"{number}b", currency)) if rng.random() < 0.15 else (first,)
        legs = tuple(Leg(processor_id=one.payment.processor_id, payment_refs=()) for one in parts)
        lapses = rng.choice((None, 0, 1, 3, 30, 95))
        yield Asked(
            at=at,
            request=RefundRequest(agent_id="bot", interface="audit", legs=legs),
            parts=parts,
            recorded=Verdict.STEP_UP,
            unapproved=rng.random() < 0.5,
            lapsed_at=None if lapses is None else at + timedelta(days=lapses),
        )


@pytest.fixture
def replayed(tmp_path, monkeypatch):
    """The outcomes, and each case as the judge had it."""
    (tmp_path / "mine.toml").write_text(PACK)
    policy = Policy(processors=frozenset(PROCESSORS)).with_packs(
        [load_pack(tmp_path / "mine.toml")]
    )
    candidate = Candidate(
        name="mine", source="config", policies={"bot": policy}, duplicate_window=timedelta(hours=7)
    )

    def run(events, kept_by):
        judged = []

        def watching(cases, *rest, **options):
            judged.extend(cases)
            return judge(cases, *rest, **options)

        monkeypatch.setattr(replay, "judge", watching)
        monkeypatch.setattr(replay, "Histories", kept_by)
        timeline = Timeline(
            source="ledger",
            source_name="",
            window=Period(START, events[-1].at),
            horizon=START,
            events=events,
            gaps=Gaps(),
            secret="",
        )
        return replay.replay(timeline, candidate, RATES), judged

    return run


@pytest.mark.parametrize("seed", range(4))
def test_running_totals_give_the_same_facts_and_verdicts(replayed, monkeypatch, seed):
    monkeypatch.setattr(histories, "_FEW", (0, 3, 24, 60)[seed])
    events = list(made_up_events(random.Random(seed), 250))

    outcomes, cases = replayed(events, histories.Histories)
    plain_outcomes, plain_cases = replayed(events, RowByRow)

    assert outcomes == plain_outcomes
    for case, plain in zip(cases, plain_cases, strict=True):
        assert build_facts(case, (), "EUR") == build_facts(plain, (), "EUR")
    assert {outcome.verdict for outcome in outcomes} >= set(Verdict)
    assert any(isinstance(one, Subtotal) for case in cases for one in case.history.by_customer)


def test_a_busy_customer_brings_the_judge_a_few_subtotals(replayed):
    asked = next(one for one in made_up_events(random.Random(0), 9) if isinstance(one, Asked))
    part, events = asked.parts[0], []
    for number in range(500):
        payment = replace(part.payment, id=f"ch_{number}")
        amount = Money(1, payment.currency)
        parts = (replace(part, id=str(number), payment=payment, amount=amount, approved=None),)
        at = START + timedelta(hours=4 * number)
        events.append(replace(asked, at=at, parts=parts, unapproved=False))

    _, cases = replayed(events, histories.Histories)

    assert build_facts(cases[-1], (), "USD")["customer.refunds_90d"] == 499
    assert len(cases[-1].history.by_customer) == 4
