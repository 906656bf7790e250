"""How this gateway stands, for probes and metrics."""

from gateway import pipeline
from gateway.ledger.heartbeat import Heartbeat
from gateway.pipeline import Context
from gateway.policy.caps import Usage


def reasons_not_ready(context: Context, heartbeat: Heartbeat) -> list[str]:
    """With no I/O, since anyone may ask."""
    if not heartbeat.is_writable:
        return ["the ledger cannot be written"]
    # Once caught up, the processor is left out: another replica could not reach it either.
    accounts = context.accounts()
    return list(context.readiness.problems(accounts, accounts))


async def usage_by_agent(context: Context) -> dict[str, Usage]:
    """As the judge would see it, in one transaction. Raises `LedgerUnavailable`."""
    agents, now = context.config.policies, context.clock()
    return await context.ledger.write(
        lambda tx: {agent: pipeline.read_usage(tx, context, agent, now) for agent in agents}
    )
