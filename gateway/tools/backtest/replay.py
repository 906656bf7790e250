"""Puts a timeline through the live judge, keeping in memory what the ledger would have held."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import ROUND_HALF_UP, Decimal
from operator import attrgetter

from gateway import pipeline
from gateway.domain.decisions import Case, Match, Verdict
from gateway.domain.history import HISTORY_SPAN, MovementSummary, merge_history
from gateway.domain.money import Money, NoRate, Rates, Totals
from gateway.domain.states import PAID, RESERVED, State
from gateway.ledger.formats import claim_digest
from gateway.policy.caps import Scope, Span, Usage, period_of
from gateway.policy.judge import Policy, judge
from gateway.tools.backtest.candidates import Candidate
from gateway.tools.backtest.rates import RateHistory
from gateway.tools.backtest.timeline import Asked, Given, Part, Progress, Timeline

_CENT = Decimal("0.01")
_NO_USAGE = Usage()
_EVENTS_PER_UPDATE = 1000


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


def replay(
    timeline: Timeline, candidate: Candidate, rates: RateHistory, progress: Progress
) -> list[Outcome]:
    """One outcome for each refund that was asked for, oldest first."""
    books, outcomes = _Books(candidate), []
    for number, event in enumerate(timeline.events):
        if number % _EVENTS_PER_UPDATE == 0:
            progress(f"Replaying {candidate.name}", number / len(timeline.events))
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
        self._by_payment: dict[str, list[MovementSummary]] = {}
        self._by_payer: dict[str, list[MovementSummary]] = {}
        self._by_email: dict[str, list[MovementSummary]] = {}
        self._lapsed_at: dict[str, datetime] = {}
        self._seen_disputed: dict[str, set[str]] = {}
        windows = {window for policy in candidate.policies.values() for _, window in policy.windows}
        # By agent, or `None` for all of them together.
        self._tallies: dict[str | None, dict[Span, _Tally]] = defaultdict(
            lambda: {window: _Tally(window, candidate.timezone) for window in windows}
        )
        named = (name for rule in candidate.rules for name in rule.when.fact_names)
        self._spend_matters = candidate.has_caps or any(name.startswith("agent.") for name in named)

    def enter(self, given: Given) -> None:
        movement = given.movement
        self._by_payment.setdefault(movement.payment[2], []).append(movement)
        payer, email = given.payer_keys
        self._by_payer.setdefault(payer, []).append(movement)
        if email:
            self._by_email.setdefault(email, []).append(movement)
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
        history = merge_history(payment, self._bearing_on(part, now))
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
        window, on_payment = self._candidate.duplicate_window, self._by_payment.get(part.payment.id)
        return pipeline.still_recent(on_payment, now - window) if window and on_payment else []

    def _bearing_on(self, part: Part, now: datetime) -> list[MovementSummary]:
        """The payment's movements, and the payer's recent ones."""
        payment, (payer, email) = part.payment, part.payer_keys
        related = list(self._by_payment.get(payment.id, ()))
        if of_payer := self._by_payer.get(payer):
            related += [m for m in _in_history(of_payer, now) if m.payment[2] != payment.id]
        if email and (of_email := self._by_email.get(email)):
            known = {movement.id for movement in related}
            # As in `movements.related`, a hashed payer is found by address at their own processor.
            own = None if payment.payer.hashed else payment.processor_id
            related += [
                m for m in _in_history(of_email, now) if m.payment[0] != own and m.id not in known
            ]
        if lapsed_at := self._lapsed_at:
            return [m for m in related if m.id not in lapsed_at or now < lapsed_at[m.id]]
        return related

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
            self.enter(Given(movement, part.payer_keys, agent_id))
            if is_held and asked.lapsed_at:
                self._lapsed_at[part.id] = asked.lapsed_at


def _in_history(oldest_first: list[MovementSummary], now: datetime) -> list[MovementSummary]:
    return oldest_first[bisect_left(oldest_first, now - HISTORY_SPAN, key=attrgetter("at")) :]


def _in_usd(amount: Money, rates: Rates) -> Decimal:
    if amount.currency == "USD":
        return amount.major
    return rates.value([amount], "USD").quantize(_CENT, ROUND_HALF_UP)
