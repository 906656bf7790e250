"""How this gateway stands, for probes and metrics."""

from gateway import pipeline
from gateway.ledger import LedgerUnavailable
from gateway.pipeline import Context
from gateway.policy.caps import Usage


async def reasons_not_ready(context: Context) -> list[str]:
    # Once caught up, the processor is left out: another replica could not reach it either.
    accounts = context.accounts()
    reasons = list(context.readiness.problems(accounts, accounts))
    try:
        await context.ledger.write(lambda tx: None)
    except LedgerUnavailable:
        return ["the ledger cannot be written"]
    return reasons


async def usage_by_agent(context: Context) -> dict[str, Usage]:
    """As the judge would see it, in one transaction. Raises `LedgerUnavailable`."""
    agents, now = context.config.policies, context.clock()
    return await context.ledger.write(
        lambda tx: {agent: pipeline.read_usage(tx, context, agent, now) for agent in agents}
    )
