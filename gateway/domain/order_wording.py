"""A request's order and claim, in words and as data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gateway.domain.decisions import RESTOCKING_FEE, SHORT_HISTORY, Decision, Match, Verdict
from gateway.domain.messages import Message, say
from gateway.domain.orders import Order, OrderStatus
from gateway.domain.records import Evaluation, RequestRecord
from gateway.domain.standing import ALREADY_REFUNDED, NOT_ON_ORDER, ClaimedLine, Standing


@dataclass(frozen=True, slots=True)
class Remedy:
    """How a request that was denied can still be paid."""

    advice: str
    # `None` where the words of any other denial will do.
    for_customer: Message | None


_AFRESH = "with a new idempotency key or none"
_CORRECT_IT = (
    f"If the claim was a mistake, correct it and ask again, {_AFRESH}. "
    "Claim only what the customer means."
)
# Each must be true of every cause of its denial, such as a line that is only held, or was free.
_FOR_CLAIMS = {
    NOT_ON_ORDER: Remedy(_CORRECT_IT, say("order.not_on_order")),
    ALREADY_REFUNDED: Remedy(_CORRECT_IT, say("order.already_refunded")),
}
_ASK_FOR_LESS = Remedy(
    f"If the customer accepts the fee, make the same claim for that amount, {_AFRESH}.",
    say("order.restocking_fee"),
)
_ASK_LATER = Remedy(
    f"You may ask again later, {_AFRESH}. If it cannot wait, hand the case to a person.",
    say("order.unreadable"),
)


def standing_of(record: RequestRecord) -> Standing | None:
    """With the shares of the amount as it is now, which an approver may have reduced."""
    standing = record.evaluation.standing
    return standing.paying(record.amount.minor) if standing and not record.is_split else standing


def claim_denial(decision: Decision) -> Match | None:
    return next((one for one in decision.reasons(Verdict.DENY) if one.id in _FOR_CLAIMS), None)


def has_nominal_amount(record: RequestRecord) -> bool:
    """As `Case.has_nominal_amount`, from what outlives erasure."""
    evaluation, movement = record.evaluation, record.movement
    is_known = (
        record.request.legs[0].amount or movement.wanted_the_rest or evaluation.payment.quoted
    )
    return not is_known and evaluation.number == 1 and bool(claim_denial(evaluation.decision))


def remedy(decision: Decision, standing: Standing | None) -> Remedy | None:
    """`None` if it was not denied, or if something else would deny it still."""
    denials = decision.reasons(Verdict.DENY)
    if denials and all(_is_for_want_of_order(denial, standing) for denial in denials):
        return _ASK_LATER
    if denials and all(SHORT_HISTORY in (denial.error, denial.message) for denial in denials):
        return replace(_ASK_LATER, for_customer=None)
    if len(denials) != 1:
        return None
    if denials[0].id == RESTOCKING_FEE and standing and standing.claimed:
        # The denial names the most that can be given, which may be nothing.
        return None if f" {standing.money(0)}" in denials[0].message else _ASK_FOR_LESS
    return _FOR_CLAIMS.get(denials[0].id)


def explain_matches(matches: Sequence[Match], standing: Standing | None) -> list[str]:
    """If the order could not be read, that is said once.

    The rules that it left undecided are only named, as their messages may well be untrue.
    """
    assumed = [match.id for match in matches if _is_for_want_of_order(match, standing)]
    texts = [match.explanation for match in matches if match.id not in assumed]
    if standing is None or (problem := standing.problem) is None:
        return texts
    if assumed:
        rules = "this rule is" if len(assumed) == 1 else "these rules are"
        texts.append(
            f"{problem} Without the order, {rules} assumed to apply: {', '.join(assumed)}."
        )
    said = next((at + 1 for at, text in enumerate(texts) if problem in text), 0)
    return texts[:said] + [text.replace(problem, "").strip() for text in texts[said:]]


def reasons(evaluation: Evaluation, action: Verdict) -> list[str]:
    return explain_matches(evaluation.decision.reasons(action), evaluation.standing)


def _is_for_want_of_order(match: Match, standing: Standing | None) -> bool:
    return bool(standing and standing.problem and match.error == standing.problem)


def unexplained(standing: Standing) -> int | None:
    """What the request gives beyond its claim. `None` if that could not be worked out."""
    return None if standing.problem or standing.objection else standing.unexplained


def statuses_by_sku(order: Order) -> dict[str, OrderStatus | None]:
    """`None` for a sku whose lines differ."""
    found: dict[str, set[OrderStatus | None]] = {}
    for line in order.lines:
        found.setdefault(line.sku, set()).add(order.status_of(line))
    return {sku: each.pop() if len(each) == 1 else None for sku, each in found.items()}


def name_lines(lines: Sequence[ClaimedLine], most: int) -> list[str]:
    """Such as `2 of Kettle`. The names are the shop's text."""
    named = [f"{line.quantity} of {line.name or line.sku}" for line in lines[:most]]
    return [*named, f"and {len(lines) - most} more"] if len(lines) > most else named


def summarise_claim(record: RequestRecord) -> dict[str, Any]:
    """The fields that events about a request, or about the credit that it issued, have for it."""
    standing, scope = standing_of(record), record.request.scope
    return {
        "order": standing and standing.order and standing.order.id,
        "claim": standing
        and {
            "kind": standing.claim_kind or "none",
            "lines": [_summarise_line(line) for line in standing.claimed],
            "unexplained_amount": unexplained(standing),
            "amount_is_nominal": has_nominal_amount(record),
        },
        "scoped_key": scope and {"id": scope.key_id, "reference": scope.reference},
    }


def _summarise_line(line: ClaimedLine) -> dict[str, Any]:
    return {
        "sku": line.sku,
        "name": line.name,
        "quantity": line.quantity,
        "value": line.value,
        "amount": line.amount,
    }
