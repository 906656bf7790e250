"""What a report could not see. The codes are part of the JSON format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gateway.domain.kinds import KINDS
from gateway.domain.time import iso
from gateway.support.text import counted
from gateway.tools.backtest.candidates import Candidate
from gateway.tools.backtest.replay import Outcome
from gateway.tools.backtest.timeline import Timeline
from gateway.tools.backtest.unreplayable import ADVICE, CHANGEABLE_FACTS

_ROUTINE = ("base_layer_not_evaluated", "refunds_without_charge", "refunds_not_counted")
_MOST_NAMED = 10


@dataclass(frozen=True, slots=True)
class Caveat:
    code: str
    finding: str
    # The options that help, for whoever runs the command. A report that is passed on has no use
    # for them.
    advice: str | None = None

    @property
    def message(self) -> str:
        return f"{self.finding} {self.advice}" if self.advice else self.finding

    @property
    def skews_totals(self) -> bool:
        return self.code not in _ROUTINE


def list_caveats(
    timeline: Timeline,
    candidate: Candidate,
    compared: Candidate | None,
    outcomes: Sequence[Outcome],
    *,
    show_ids: bool,
) -> Iterator[Caveat]:
    gaps = timeline.gaps
    yield Caveat(
        "base_layer_not_evaluated",
        "Rules, caps and the check for duplicates were replayed. Freezes and the cap on "
        "open holds were not."
        if candidate.has_caps
        else "Only the rules were replayed, not an agent's caps or the check for duplicates.",
        None if candidate.has_caps else "--config and --agent add those.",
    )
    yield from _on_facts(timeline, [candidate, *filter(None, [compared])], outcomes)
    scopes = {KINDS[outcome.asked.request.kind].rule_scope for outcome in outcomes}
    if "refund" in scopes and not (candidate.judges_refunds or candidate.left_out):
        yield Caveat(
            "no_rules_for_refunds",
            f"No rule in {candidate.name} applies to refunds, so none could have matched one.",
        )
    if gaps.actions:
        yield Caveat(
            "actions_not_replayed",
            f"Not judged again, and in no total or suggestion: {counted(gaps.actions, 'action')}. "
            "Those that were carried out keep their share of the caps, and their place in each "
            "customer's history.",
        )
    if gaps.cut_at:
        yield Caveat(
            "history_truncated",
            f"Nothing before {iso(timeline.horizon)} was read, so some customers' histories are "
            "short, and rules on them may match less often than they would have.",
        )
    if unpriced := Counter(o.asked.amount.currency for o in outcomes if o.usd is None):
        which = ", ".join(
            f"{code} ({counted(n, 'refund')})" for code, n in sorted(unpriced.items())
        )
        yield Caveat(
            "currency_without_rate",
            f"Not evaluated, for lack of an exchange rate: {which}.",
            "--usd-rates can give one.",
        )
    if gaps.cut_at:
        effect = (
            "the oldest refunds of the window are missing"
            if timeline.horizon >= timeline.window.start
            else "that covers the window, but not all the history before it"
        )
        yield Caveat(
            "max_refunds_reached",
            f"Reading stopped at {counted(gaps.cut_at, 'refund')}: {effect}.",
            "--max-refunds sets that limit.",
        )
    if gaps.blind_spots:
        yield Caveat("history_incomplete", " ".join(gaps.blind_spots))
    if gaps.customers_unreadable:
        yield Caveat(
            "customers_unreadable",
            "The key cannot read customers, so their ages are unknown, and rules that depend on "
            "them were taken to match.",
        )
    if gaps.undated_disputes:
        yield Caveat(
            "disputes_unreadable",
            f"The disputes of {counted(gaps.undated_disputes, 'payment')} could not be read, so "
            "each was taken to be disputed from the start. Let the key read disputes.",
        )
    if odd := gaps.unreadable:
        which = f" ({', '.join(odd[:_MOST_NAMED])})" if show_ids else ""
        yield Caveat(
            "objects_unreadable",
            f"Left out, as they could not be understood: {counted(len(odd), 'object')}{which}.",
            None if show_ids else "--show-ids names them.",
        )
    if gaps.without_payment:
        yield Caveat(
            "refunds_without_charge",
            f"Left out, for lack of a payment: {counted(gaps.without_payment, 'refund')}.",
        )
    repeats = Counter({"repeated": sum(outcome.is_repeat for outcome in outcomes)})
    if left_out := gaps.not_counted + repeats:
        which = ", ".join(f"{count:,} {state}" for state, count in sorted(left_out.items()))
        yield Caveat("refunds_not_counted", f"Left out, as no customer was paid: {which}.")


def _on_facts(
    timeline: Timeline, candidates: Sequence[Candidate], outcomes: Sequence[Outcome]
) -> Iterator[Caveat]:
    if left_out := [
        f"Not replayed from {candidate.name}, for lack of {lacking}: {', '.join(ids)}."
        for candidate in candidates
        for lacking, ids in candidate.left_out.items()
    ]:
        effect = "The totals are without them, so more would be held or denied than is shown."
        lacks = dict.fromkeys(lack for candidate in candidates for lack in candidate.left_out)
        advice = " ".join(dict.fromkeys(ADVICE[lack] for lack in lacks if lack in ADVICE))
        yield Caveat("rules_not_replayed", " ".join([*left_out, effect]), advice)
    if claims := sum(outcome.asked.request.claim is not None for outcome in outcomes):
        yield Caveat(
            "claims_not_replayed",
            f"The claims of {counted(claims, 'request')} were not checked against their orders. "
            "Each was judged on its amount alone.",
        )
    changeable = () if timeline.is_from_ledger else CHANGEABLE_FACTS
    if current := dict.fromkeys(
        name
        for candidate in candidates
        for rule in candidate.rules
        for name in (
            *(fact for fact in rule.when.fact_names if fact in changeable),
            *(f"lists.{name}" for name in rule.when.list_names),
        )
    ):
        yield Caveat(
            "facts_as_of_today",
            f"These were taken as they are today, and not as they were: {', '.join(current)}.",
        )
    if assumed := sum(any(m.unknown_facts for m in outcome.matches) for outcome in outcomes):
        names = {name for o in outcomes for match in o.matches for name in match.unknown_facts}
        yield Caveat(
            "facts_unknown",
            f"For {counted(assumed, 'refund')}, a rule was taken to match for lack of "
            f"{', '.join(sorted(names))}.",
        )
