"""What would happen to a refund."""

from typing import Literal, Self

from pydantic import Field

from gateway import pipeline
from gateway.domain.actors import Role
from gateway.domain.decisions import Verdict
from gateway.domain.money import Money
from gateway.policy import caps
from gateway.web.operations.operation import Call, operation
from gateway.web.operations.payment_views import Payment
from gateway.web.operations.refund_arguments import ProposedRefund
from gateway.web.operations.views import CustomerMessage, Priced, Rule, View, price

Forecast = Literal["allow", "step_up", "deny", "repeat", "invalid"]

_FOR_CUSTOMER: dict[Forecast, str] = {
    "allow": "A refund of {} looks possible. Nothing has been refunded yet.",
    "step_up": "A refund of {} would have to be reviewed first.",
    "deny": "I am not able to issue a refund of {} myself.",
    "repeat": "This refund has already been requested.",
    "invalid": "That amount cannot be refunded on this payment.",
}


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
    rules: list[Rule]
    repeats: str | None = Field(description="The earlier request that would answer for it.")
    budgets: list[Budget]
    payments: list[Payment]


def forecast(seen: pipeline.Preview) -> tuple[Forecast, str]:
    """The verdict, and a sentence that explains it."""
    if earlier := seen.repeats:
        state = earlier.movement.state
        return "repeat", f"It repeats {earlier.request_id} ({state}), and would not be paid again."
    if seen.problem:
        return "invalid", str(seen.problem)
    verdict, amount = seen.decision.verdict, seen.cases[0].total
    until = seen.awaited_return and f"until the return {seen.awaited_return} passes inspection"
    fate = {
        Verdict.ALLOW: f"held {until}" if until else "paid at once",
        Verdict.STEP_UP: "held for a person to approve" + (f", and {until}" if until else ""),
        Verdict.DENY: "denied",
    }[verdict]
    reasons = (match.explanation for match in seen.decision.reasons(verdict))
    return verdict.value, " ".join([f"A refund of {amount} would be {fate}.", *reasons])


def tell_customer(verdict: Forecast, amount: Money) -> str:
    return _FOR_CUSTOMER[verdict].format(amount)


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
        customer_message=tell_customer(verdict, amount),
        rules=[] if seen.repeats or seen.problem else Rule.all_of(seen.decision),
        repeats=seen.repeats.request_id if seen.repeats else None,
        budgets=[Budget.of(budget) for budget in seen.budgets],
        payments=[Payment.of(case.payment, case.history.remainder) for case in seen.cases],
    )
