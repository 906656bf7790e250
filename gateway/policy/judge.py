"""The one function that decides: allow, hold for a person, or deny."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Self

from gateway.domain.actions import ActionKind
from gateway.domain.decisions import (
    FROZEN,
    PAYMENT_PENDING,
    POSSIBLE_DUPLICATE,
    SHORT_HISTORY,
    Case,
    Decision,
    Facts,
    Match,
    Verdict,
)
from gateway.domain.ids import digest
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.payments import PaymentStatus
from gateway.domain.requests import NO_PROCESSOR
from gateway.policy import action_checks, caps, order_facts
from gateway.policy.caps import Cap, Limit, Scope, Span, Usage, Window
from gateway.policy.eligibility import check_eligibility
from gateway.policy.facts import ACTION_FACTS, FACT_TYPES, HISTORY_FACTS, build_facts
from gateway.policy.lists import Lists
from gateway.policy.packs import Pack, Rule
from gateway.policy.terms import Terms


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Everything in the config that bears on one agent's refunds."""

    rules: tuple[Rule, ...] = ()
    eligibility: Terms | None = None
    # Its own, and then those that all agents share.
    caps: tuple[Cap, ...] = ()
    processors: frozenset[str]
    accounts: frozenset[str] = frozenset()
    actions: frozenset[ActionKind] = frozenset()
    home_currency: str = "USD"
    timezone: tzinfo = UTC
    # All that the config has, whether or not a rule names them.
    lists: Lists = field(default_factory=dict)

    def with_packs(self, packs: Sequence[Pack]) -> Self:
        """With the rules and terms of these packs. Raises `ValueError` if they clash."""
        rules = tuple(rule for pack in packs for rule in pack.rules)
        for name, count in Counter(rule.id for rule in rules).items():
            if count > 1:
                raise ValueError(
                    f"the rule `{name}` is in two of these packs; drop a pack or rename the rule"
                )
        with_terms = [pack for pack in packs if pack.eligibility]
        if len(with_terms) > 1:
            raise ValueError(
                f"`{with_terms[0].id}` and `{with_terms[1].id}` both have [eligibility]; "
                "a customer is told one set of terms, so keep them in one pack"
            )
        terms = with_terms[0].eligibility if with_terms else None
        return replace(self, rules=rules, eligibility=terms)

    def observing(self) -> Self:
        """With every rule and term recorded, and none enforced."""
        observed = {"mode": "observe"}
        return replace(
            self,
            rules=tuple(rule.model_copy(update=observed) for rule in self.rules),
            eligibility=self.eligibility and self.eligibility.model_copy(update=observed),
        )

    @cached_property
    def digest(self) -> str:
        terms = self.eligibility
        return digest(
            [dict(rule) | {"when": rule.when.source} for rule in self.rules],
            terms and terms.digest,
            *(_as_digested(self.limits(scope)) for scope in Scope),
            sorted(self.processors),
            sorted(self.accounts),
            self.home_currency,
            *self._settings_in_use(),
        )

    def _settings_in_use(self) -> Iterator[object]:
        """Only what a rule names enters the digest, which leaves every other policy's as it was."""
        if any(name.startswith("clock.") for name in self.fact_names):
            yield str(self.timezone)
        if named := sorted(self.list_names & self.lists.keys()):
            yield {name: self.lists[name].digest for name in named}
        if self.actions:
            yield sorted(self.actions)

    def limits(self, scope: Scope) -> dict[str, Limit]:
        """By each cap's name in the config."""
        return {cap.name: cap.limit for cap in self.caps if cap.scope is scope}

    @cached_property
    def windows(self) -> tuple[tuple[Scope, Span], ...]:
        """The usage that judging needs: each cap's, and the agent's day, which rules can name."""
        capped = ((cap.scope, cap.window) for cap in self.caps if cap.window is not Window.NOTHING)
        return tuple(dict.fromkeys([(Scope.AGENT, Window.DAY), *capped]))

    @cached_property
    def fact_names(self) -> frozenset[str]:
        return frozenset(name for rule in self.rules for name in rule.when.fact_names)

    @cached_property
    def facts_of_refunds(self) -> tuple[str, ...]:
        """Those to put on record for any request but an action."""
        return tuple(n for n in FACT_TYPES if n not in ACTION_FACTS or n in self.fact_names)

    @cached_property
    def list_names(self) -> frozenset[str]:
        return frozenset(name for rule in self.rules for name in rule.when.list_names)

    @cached_property
    def needs_history(self) -> bool:
        """A verdict could be wrong until the processors' earlier refunds have been imported."""
        terms = self.eligibility
        if terms and terms.mode == "enforce" and terms.limits_customers:
            return True
        enforced = (rule for rule in self.rules if rule.mode == "enforce")
        return any(HISTORY_FACTS.intersection(rule.when.fact_names) for rule in enforced)

    def out_of_bounds(self, processor_id: str, account: str | None) -> Match | None:
        """Say why the agent may not use this processor and connected account, if it may not."""
        if processor_id not in self.processors and processor_id != NO_PROCESSOR:
            message = f"This agent may not use the processor {processor_id}."
            return Match("gateway.processor", Verdict.DENY, message)
        if account is not None and account not in self.accounts:
            message = f"This agent may not use the connected account {account}."
            return Match("gateway.account", Verdict.DENY, message)
        return None


def _as_digested(limits: Mapping[str, Limit]) -> dict[str, object]:
    """Ledgers hold this digest. So these five are always named, and a later cap only if set."""
    unset = dict.fromkeys(("per_refund", "daily", "monthly", "daily_count", "open_holds"))
    return unset | {
        name: limit
        if isinstance(limit, int)
        else {"minor": limit.minor, "currency": limit.currency}
        for name, limit in limits.items()
    }


def judge(
    cases: Sequence[Case], usage: Usage, policy: Policy, *, all_facts: bool = True
) -> Decision:
    """A pure function of a request's legs. All is checked, so that every match is listed.

    Without `all_facts` it is quicker, and the decision has only the facts that rules name.
    """
    on_record = FACT_TYPES if cases[0].request.action else policy.facts_of_refunds
    wanted = on_record if all_facts else policy.fact_names
    facts = [
        build_facts(case, usage.agent_today, policy.home_currency, wanted, policy.timezone)
        for case in cases
    ]
    return judge_on(facts, cases, usage, policy)


def judge_on(
    facts: Sequence[Facts], cases: Sequence[Case], usage: Usage, policy: Policy
) -> Decision:
    """Judge with each leg's facts as given. A policy test states some of its own."""
    first = cases[0]

    matches = [match for case in cases for match in _built_in_checks(case, usage, policy)]
    if first.has_nominal_amount:
        denials = tuple(match for match in matches if match.action is Verdict.DENY)
        return Decision(Verdict.DENY, denials, facts[0], policy.digest)
    matches += caps.exceeded(policy.caps, usage, [case.amount for case in cases], first.rates)
    if policy.eligibility and KINDS[first.request.kind].is_payout:
        for case in cases:
            matches += check_eligibility(case, policy.eligibility).matches
    rule_scopes = first.request.rule_scopes
    for rule in policy.rules:
        if rule_scopes.intersection(rule.applies_to):
            for case, leg_facts in zip(cases, facts, strict=True):
                if match := rule.match(leg_facts, policy.lists):
                    matches.append(_with_cause(match, case))
    if not matches:
        return Decision(Verdict.ALLOW, (), facts[0], policy.digest)
    matches = list({match.id: _overridden(match, first) for match in matches}.values())

    # The number of holds matters only to a request that would add one.
    if _verdict(matches) is Verdict.STEP_UP and not first.is_recheck:
        matches += caps.holds_exceeded(policy.caps, usage)

    return Decision(_verdict(matches), tuple(matches), facts[0], policy.digest)


def _built_in_checks(case: Case, usage: Usage, policy: Policy) -> Iterator[Match]:
    if usage.frozen:
        what = "actions" if case.request.action else "refunds"
        yield Match(FROZEN, Verdict.DENY, f"An operator has frozen this agent's {what}.")
    if match := policy.out_of_bounds(case.payment.processor_id, case.payment.account):
        yield match
    if objection := case.standing and case.standing.objection:
        action = Verdict.DENY if objection.denies else Verdict.STEP_UP
        yield Match(objection.id, action, objection.message)
    if case.resembles and case.gives_back:
        yield Match(
            POSSIBLE_DUPLICATE,
            Verdict.STEP_UP,
            f"A refund of the same amount was recently made on this payment ({case.resembles}).",
        )
    # A processor keeps a refund back until the payment arrives. Nothing does that for credit.
    is_pending = case.payment.basis == "payment" and case.payment.status is PaymentStatus.PENDING
    if is_pending and case.request.kind is not Kind.REFUND and case.gives_back:
        message = "The payment has not arrived yet, and may still fail."
        yield Match(PAYMENT_PENDING, Verdict.STEP_UP, message)
    yield from action_checks.check(case)


def _with_cause(match: Match, case: Case) -> Match:
    unknown = match.unknown_facts
    cause = unknown and (
        action_checks.why_unknown(unknown, case) or order_facts.why_unknown(unknown, case)
    )
    if not cause and case.history_is_short and HISTORY_FACTS.intersection(unknown):
        cause = SHORT_HISTORY
    return replace(match, error=cause) if cause else match


def _overridden(match: Match, case: Case) -> Match:
    """An approver can take a rule's denial upon themselves, and never a cap's."""
    override = case.request.override
    if override and match.id in override.rules and not match.is_built_in:
        return replace(match, action=Verdict.STEP_UP)
    return match


def _verdict(matches: Sequence[Match]) -> Verdict:
    actions = {match.action for match in matches if match.enforced}
    if Verdict.DENY in actions:
        return Verdict.DENY
    return Verdict.STEP_UP if actions else Verdict.ALLOW
