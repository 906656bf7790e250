"""What would happen to a refund."""

from typing import Literal, Self

from pydantic import Field

from gateway import pipeline
from gateway.domain import order_wording
from gateway.domain.actors import Role
from gateway.domain.decisions import Verdict
from gateway.domain.messages import Message, say
from gateway.policy import caps
from gateway.web.operations.operation import Call, operation
from gateway.web.operations.order_views import Claim
from gateway.web.operations.payment_views import Payment
from gateway.web.operations.refund_arguments import ProposedRefund
from gateway.web.operations.views import (
    CustomerLanguage,
    CustomerMessage,
    Priced,
    Rule,
    View,
    price,
)

Forecast = Literal["allow", "step_up", "deny", "repeat", "invalid"]


class Budget(View):
    """A running cap, as it stands without this refund."""

    cap: str
    limit: int
    used: int
    remaining: int
    currency: str | None = Field(description="Null for a count of refunds.")
    remaining_text: str

    @classmethod
    def of(cls, budget: caps.Budget) -> Self:
        return cls(
            cap=budget.cap,
            limit=budget.limit,
            used=budget.used,
            remaining=budget.left,
            currency=budget.currency and budget.currency.lower(),
            remaining_text=budget.text(budget.left),
        )


class Preview(Priced):
    verdict: Forecast = Field(description="`step_up` means that a person would have to approve.")
    money_moved: Literal["no"] = "no"
    message: str
    customer_message: CustomerMessage
    customer_language: CustomerLanguage = None
    rules: list[Rule]
    claim: Claim | None = Field(description="Null if the gateway reads no orders, or for a repeat.")
    repeats: str | None = Field(description="The earlier request that would answer for it.")
    budgets: list[Budget] = Field(description="Empty for a scoped key.")
    payments: list[Payment]


def without_verdict(seen: pipeline.Preview, done: str) -> tuple[Forecast, str] | None:
    """For a request that would never reach the judge. `done` is a word such as `paid`."""
    if seen.is_original_hidden:
        return "repeat", f"It repeats a request that this key cannot see, and would not be {done}."
    if earlier := seen.repeats:
        original = f"{earlier.request_id} ({earlier.movement.state})"
        return "repeat", f"It repeats {original}, and would not be {done} again."
    return ("invalid", str(seen.problem)) if seen.problem else None


def forecast(seen: pipeline.Preview) -> tuple[Forecast, str]:
    """The verdict, and a sentence that explains it."""
    if unjudged := without_verdict(seen, "paid"):
        return unjudged
    verdict = seen.decision.verdict
    until = seen.awaited_return and f"until the return {seen.awaited_return} passes inspection"
    fate = {
        Verdict.ALLOW: f"held {until}" if until else "paid at once",
        Verdict.STEP_UP: "held for a person to approve" + (f", and {until}" if until else ""),
        Verdict.DENY: "denied",
    }[verdict]
    reasons = order_wording.explain_matches(seen.decision.reasons(verdict), seen.cases[0].standing)
    return verdict.value, " ".join([f"A {_refund(seen)} would be {fate}.", *reasons])


def tell_customer(verdict: Forecast, seen: pipeline.Preview) -> Message:
    case = seen.cases[0]
    remedy = order_wording.remedy(seen.decision, case.standing)
    if verdict == "deny" and remedy and remedy.for_customer:
        return remedy.for_customer
    if verdict == "deny" and case.has_nominal_amount:
        return say("preview.deny_unpriced")
    return say(f"preview.{verdict}", amount=case.total)


def claim_in(seen: pipeline.Preview) -> Claim | None:
    # A repeat would be shown as claiming, too late, what its original has.
    return (
        None
        if seen.repeats
        else Claim.of(seen.cases[0].standing, is_nominal=seen.cases[0].has_nominal_amount)
    )


def _refund(seen: pipeline.Preview) -> str:
    return "refund" if seen.cases[0].has_nominal_amount else f"refund of {seen.cases[0].total}"


@operation(Role.AGENT)
async def preview_refund(call: Call, arguments: ProposedRefund) -> Preview:
    """See whether a refund would be paid, held or denied, and how much budget is left.

    It reserves nothing and moves no money, so the real call may be answered differently.
    """
    seen = await pipeline.preview_request(call.context, arguments.request(call))
    (verdict, explanation), amount = forecast(seen), seen.cases[0].total
    return Preview(
        **price(amount),
        verdict=verdict,
        message=f"This is a preview: no money moved, and nothing is reserved. {explanation}",
        customer_message=tell_customer(verdict, seen),
        rules=[] if seen.repeats or seen.problem else Rule.all_of(seen.decision),
        claim=claim_in(seen),
        repeats=seen.repeats.request_id if seen.repeats and not seen.is_original_hidden else None,
        budgets=[Budget.of(budget) for budget in seen.budgets],
        payments=[Payment.of(case.payment, case.history.remainder) for case in seen.cases],
    )
