"""What would happen to a request, by the same steps as `refund.authorise`. It reserves nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.domain.decisions import Case, Decision
from gateway.domain.errors import InvalidRequest
from gateway.domain.payments import Payment
from gateway.domain.requests import RefundRequest
from gateway.ledger import Transaction, owners
from gateway.pipeline import (
    claims,
    facts,
    holds,
    idempotency,
    orders,
    ownership,
    read_ahead,
    reading,
    resolving,
)
from gateway.pipeline.context import Context
from gateway.policy.caps import Budget, Usage, budgets


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview:
    # One for each leg, with its amount, payment and history.
    cases: Sequence[Case]
    usage: Usage
    decision: Decision
    # As they stand, without this request. A scoped key gets none: other customers use them.
    budgets: Sequence[Budget]
    # The return that it would wait for.
    awaited_return: str | None
    # If either of these is set, the request would get no verdict at all.
    repeats: idempotency.Original | None
    problem: InvalidRequest | None
    # What it repeats is not a scoped key's to see.
    is_original_hidden: bool


async def preview_request(context: Context, request: RefundRequest) -> Preview:
    """Raises `GatewayError` if the request is malformed or its payment cannot be read."""
    reading.check_possible(context, request)
    await ownership.check_return(context, request)
    request = await orders.complete_claim(context, request)
    payments = await reading.read_to_judge(context, request)
    orders.check_can_be_priced(request, payments)
    # A transaction that writes nothing, for its consistent view.
    return await context.ledger.write(
        lambda tx: _preview(tx, context, request, payments),
        lambda: read_ahead.to_authorise(context, request, payments),
    )


def _preview(
    tx: Transaction, context: Context, request: RefundRequest, payments: Sequence[Payment]
) -> Preview:
    now, policy = context.clock(), context.config.policies[request.agent_id]
    legs = resolving.resolve_legs(tx, context, request, payments, now)
    originals = idempotency.find_originals(tx, request, legs)
    problem = None
    try:
        resolving.check_fits(legs)
    except InvalidRequest as error:
        problem = error
    awaited_return = None
    if not problem and not any(originals):
        awaited_return = holds.return_to_wait_for(tx, request, payments)
        claims.sought(tx, request, legs)
    assessment = facts.assess(tx, context, request, legs)
    cases, usage = assessment.cases, assessment.usage
    repeats, scope = idempotency.original_of_all(originals), request.scope
    is_seen = not repeats or owners.is_seen(tx, context.ledger, scope, repeats.request_id)
    return Preview(
        cases=[ownership.as_seen(case) for case in cases],
        usage=usage,
        decision=assessment.decision,
        budgets=[] if scope else list(budgets(policy.caps, usage, cases[0].rates)),
        awaited_return=awaited_return,
        repeats=repeats,
        problem=problem,
        is_original_hidden=not is_seen,
    )
