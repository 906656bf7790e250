"""Puts a timeline through the live judge, keeping in memory what the ledger would have held."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import ROUND_HALF_UP, Decimal

from gateway import pipeline
from gateway.domain.decisions import Case, Match, Verdict
from gateway.domain.history import MovementSummary
from gateway.domain.money import Money, NoRate, Rates, Totals
from gateway.domain.states import PAID, RESERVED, State
from gateway.ledger.formats import claim_digest
from gateway.policy.caps import Scope, Span, Usage, period_of
from gateway.policy.judge import Policy, judge
from gateway.support import progress
from gateway.tools.backtest.candidates import Candidate
from gateway.tools.backtest.histories import Histories
from gateway.tools.backtest.rates import RateHistory
from gateway.tools.backtest.timeline import Asked, Given, Part, Timeline

_CENT = Decimal("0.01")
_NO_USAGE = Usage()


@dataclass(slots=True)
class Outcome:
    asked: Asked
    # To the cent, at the rate of its own day. `None` if there is no rate.
    usd: Decimal | None
    # `None` if it was not judged: it has no rate, or it would have been answered as a repeat.
    verdict: Verdict | None
    matches: tuple[Match, ...] = ()

    @property
    def is_repeat(self) -> bool:
        return self.verdict is None and self.usd is not None


def replay(timeline: Timeline, candidate: Candidate, rates: RateHistory) -> list[Outcome]:
    """One outcome for each refund that was asked for, oldest first."""
    books, outcomes = _Books(candidate), []
    events = timeline.events
    for event in progress.through(f"Replaying {candidate.name}", events, len(events)):
        if isinstance(event, Given):
            books.enter(event)
        else:
            outcomes.append(books.decide(event, rates.at(event.at)))
    return outcomes


class _Tally:
    """What one agent, or all of them, has sent in the current period of one window."""

    def __init__(self, window: Span, zone: tzinfo) -> None:
        self._window, self._zone = window, zone
        # Oldest first.
        self._entries: deque[tuple[datetime, Money]] = deque()
        self._sent: Counter[str] = Counter()

    def add(self, amount: Money, at: datetime) -> None:
        self._entries.append((at, amount))
        self._sent[amount.currency] += amount.minor

    def totals(self, at: datetime) -> Totals:
        # Open holds have no period, so that tally is always empty: they are not replayed.
        period = period_of(self._window, at, self._zone)
        while self._entries and (period is None or self._entries[0][0] < period.start):
            _, amount = self._entries.popleft()
            self._sent[amount.currency] -= amount.minor
        amounts = tuple(Money(minor, currency) for currency, minor in self._sent.items() if minor)
        return Totals(amounts, len(self._entries))


class _Books:
    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self._histories = Histories()
        self._seen_disputed: dict[str, set[str]] = {}
        windows = {window for policy in candidate.policies.values() for _, window in policy.windows}
        # By agent, or `None` for all of them together.
        self._tallies: dict[str | None, dict[Span, _Tally]] = defaultdict(
            lambda: {window: _Tally(window, candidate.timezone) for window in windows}
        )
        named = (name for rule in candidate.rules for name in rule.when.fact_names)
        self._spend_matters = candidate.has_caps or any(name.startswith("agent.") for name in named)

    def enter(self, given: Given, lapses_at: datetime | None = None) -> None:
        movement = given.movement
        self._histories.enter(given, lapses_at)
        if self._spend_matters and given.agent_id and movement.state in RESERVED:
            for tally in (*self._tallies[given.agent_id].values(), *self._tallies[None].values()):
                tally.add(movement.amount, movement.at)

    def decide(self, asked: Asked, rates: Rates) -> Outcome:
        try:
            usd = _in_usd(asked.amount, rates)
        except NoRate:
            # It stays in its customer's history. In the caps it would deny all that follow it.
            if asked.recorded is not Verdict.DENY and not asked.unapproved:
                self._enter_parts(asked, Verdict.ALLOW, None)
            return Outcome(asked, None, None)

        cases = [self._case(asked, part, rates) for part in asked.parts]
        if asked.recorded and any(map(self._is_needless, asked.parts, cases)):
            return Outcome(asked, usd, None)
        agent_id = asked.request.agent_id
        policy = self._candidate.policies[agent_id]
        decision = judge(cases, self._usage(agent_id, policy, asked.at), policy, all_facts=False)

        for part in asked.parts:
            if part.payment.disputed:
                self._seen_disputed.setdefault(part.payer_keys.payer, set()).add(part.payment.id)
        if decision.verdict is not Verdict.DENY:
            self._enter_parts(asked, decision.verdict, agent_id)
        return Outcome(asked, usd, decision.verdict, decision.matches)

    def _case(self, asked: Asked, part: Part, rates: Rates) -> Case:
        now, payment = asked.at, part.payment
        history = self._histories.bearing_on(part, now)
        window, resembles = self._candidate.duplicate_window, None
        claim = claim_digest(asked.request)
        if window:
            kind = asked.request.kind
            resembles = pipeline.suspected_duplicate(
                kind, part.amount, history, now - window, claim
            )
        disputed = part.disputes_seen.union(self._seen_disputed.get(part.payer_keys.payer, ()))
        return Case(
            request=asked.request,
            amount=part.amount,
            total=asked.amount,
            processor_kind=part.processor_kind,
            payment=payment,
            history=history,
            rates=rates,
            now=now,
            claim_digest=claim,
            resembles=resembles,
            flags=part.flags,
            past_disputes=len(disputed) - (payment.id in disputed),
        )

    def _is_needless(self, part: Part, case: Case) -> bool:
        """An agent that is told no may ask again. Had it been paid, that would go no further."""
        if case.payment.basis != "customer" and part.amount.minor > case.history.remainder.minor:
            return True
        paid = (movement for movement in self._recent(part, case.now) if movement.state in PAID)
        return any(movement.content_digest == part.content_digest for movement in paid)

    def _recent(self, part: Part, now: datetime) -> list[MovementSummary]:
        """The payment's movements that a new request could be a repeat of."""
        if not (window := self._candidate.duplicate_window):
            return []
        return pipeline.still_recent(self._histories.on_payment(part.payment.id), now - window)

    def _usage(self, agent_id: str, policy: Policy, now: datetime) -> Usage:
        if not self._spend_matters:
            return _NO_USAGE
        tallies = {Scope.AGENT: self._tallies[agent_id], Scope.ALL_AGENTS: self._tallies[None]}
        return Usage(
            totals={
                (scope, window): tallies[scope][window].totals(now)
                for scope, window in policy.windows
            }
        )

    def _enter_parts(self, asked: Asked, verdict: Verdict, agent_id: str | None) -> None:
        """A hold is taken to be approved at once, unless the ledger knows that it was not."""
        needs_approval = verdict is Verdict.STEP_UP
        is_held = needs_approval and asked.unapproved
        for part in asked.parts:
            movement = MovementSummary(
                id=part.id,
                kind=asked.request.kind,
                request_id=asked.id,
                content_digest=part.content_digest,
                claim_digest=claim_digest(asked.request),
                payment=part.payment.identity,
                asked=part.amount,
                amount=part.approved if needs_approval and part.approved else part.amount,
                state=State.HELD if is_held else State.SUCCEEDED,
                at=asked.at,
                resolved_at=None if is_held else asked.at,
                gives=part.payment.quote.gives if part.payment.quote else None,
            )
            lapses_at = asked.lapsed_at if is_held else None
            self.enter(Given(movement, part.payer_keys, agent_id), lapses_at)


def _in_usd(amount: Money, rates: Rates) -> Decimal:
    if amount.currency == "USD":
        return amount.major
    return rates.value([amount], "USD").quantize(_CENT, ROUND_HALF_UP)
