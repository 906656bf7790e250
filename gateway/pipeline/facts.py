"""Gathers what the judge needs beside the legs, under the write lock, and asks for its verdict.

A new request, a preview and every recheck all come through `assess`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from gateway.domain.decisions import Case, Decision, Verdict
from gateway.domain.history import History
from gateway.domain.kinds import Kind
from gateway.domain.money import Money, total
from gateway.domain.records import Evaluation
from gateway.domain.requests import NO_PROCESSOR, RefundRequest
from gateway.domain.states import PAID
from gateway.ledger import Transaction, controls, formats, set_aside
from gateway.pipeline.context import Context
from gateway.pipeline.resolving import PaymentSnapshot, ResolvedLeg, still_recent
from gateway.pipeline.usage import read_usage
from gateway.policy.caps import Usage
from gateway.policy.judge import judge


@dataclass(frozen=True, slots=True)
class Assessment:
    # One for each leg.
    cases: Sequence[Case]
    usage: Usage
    decision: Decision

    def as_evaluation(self, number: int) -> Evaluation:
        return Evaluation(
            number=number,
            decided_at=self.cases[0].now,
            decision=self.decision,
            payments=tuple(case.payment for case in self.cases),
            standing=self.cases[0].standing,
        )


def assess(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    legs: Sequence[ResolvedLeg],
    *,
    part: Money | None = None,
    held_since: datetime | None = None,
) -> Assessment:
    """`held_since` is when the request was first made, if this is a recheck.

    With `part`, its one leg is judged as that smaller amount.
    """
    policy = context.config.policies[request.agent_id]
    cases = _build_cases(tx, context, request, legs, held_since)
    usage = read_usage(tx, context, request.agent_id, legs[0].snapshot.now)
    decision = judge(cases, usage, policy)
    if part:
        cases = _build_cases(tx, context, request, [replace(legs[0], amount=part)], held_since)
        decision = _keeping_quorums(judge(cases, usage, policy), decision)
    return Assessment(cases, usage, decision)


def _keeping_quorums(reduced: Decision, in_full: Decision) -> Decision:
    """One approver cannot do without a second by choosing a smaller amount."""
    kept = [
        match
        for match in in_full.reasons(Verdict.STEP_UP)
        if match.approvals > 1 and match.id not in reduced.enforced_ids
    ]
    verdict = Verdict.STEP_UP if kept and reduced.verdict is Verdict.ALLOW else reduced.verdict
    return replace(reduced, verdict=verdict, matches=(*reduced.matches, *kept))


def _build_cases(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    legs: Sequence[ResolvedLeg],
    held_since: datetime | None,
) -> list[Case]:
    now, window = legs[0].snapshot.now, context.config.settings.server.duplicate_window
    # However long a hold has waited, whatever was paid meanwhile may have been paid in its place.
    window_start = min(now, held_since or now) - window
    amounts = [leg.amount for leg in legs] + [leg.amount for leg in request.paid_before]
    whole, cases = total(amounts, amounts[0].currency), []
    claim_digest = formats.claim_digest(request)
    for leg in legs:
        snapshot, payment = leg.snapshot, leg.snapshot.payment
        marks = tx.read(controls.risk_marks_on(payment, snapshot.payer_key))
        processor = context.processors.get(payment.processor_id)
        cases.append(
            Case(
                request=request,
                amount=leg.amount,
                total=whole,
                processor_kind=processor.kind if processor else NO_PROCESSOR,
                payment=payment,
                history=snapshot.history,
                rates=context.rates.at(snapshot.now),
                now=snapshot.now,
                standing=leg.standing and leg.standing.paying(_on_its_order(leg, legs, whole)),
                claim_digest=claim_digest,
                resembles=suspected_duplicate(
                    request.kind, leg.amount, snapshot.history, window_start, claim_digest
                ),
                history_is_short=_history_is_short(tx, context, snapshot),
                is_recheck=held_since is not None,
                asked_at=held_since,
                flags=sum(mark.kind == "flag" for mark in marks),
                past_disputes=sum(
                    m.kind == "dispute" and m.payment_id != payment.id for m in marks
                ),
            )
        )
    return cases


def _on_its_order(leg: ResolvedLeg, legs: Sequence[ResolvedLeg], whole: Money) -> int:
    """A split that claims nothing can have legs that are known to be on other orders."""
    own = leg.snapshot.payment.order_id
    elsewhere = (one for one in legs if own and one.snapshot.payment.order_id not in (None, own))
    return whole.minor - sum(one.amount.minor for one in elsewhere)


def suspected_duplicate(
    kind: Kind,
    amount: Money,
    history: History,
    window_start: datetime,
    claim_digest: str | None = None,
) -> str | None:
    """The id of an equal refund that may be the same one: in other words, form or hands."""
    for earlier in history.equal_to(amount, claim_digest):
        own = earlier.movement
        if own is None or earlier.is_external:
            if earlier.at > window_start:
                return earlier.id
        elif still_recent([own], window_start) and (own.kind is not kind or earlier.state in PAID):
            return own.request_id
    return None


def _history_is_short(tx: Transaction, context: Context, snapshot: PaymentSnapshot) -> bool:
    """The customer may have refunds that have not been imported, or that could not be read."""
    payment = snapshot.payment
    if payment.payer.hashed and payment.payer.hashed.is_contested:
        return True
    if context.imports_awaited(payment, snapshot.payer_key, snapshot.email_key):
        return True
    return tx.read(set_aside.concerns(snapshot.payer_key, snapshot.email_key))
