"""How this gateway stands, for probes and metrics."""

from dataclasses import dataclass

from gateway import pipeline
from gateway.ledger.heartbeat import Heartbeat
from gateway.pipeline import Context
from gateway.policy.caps import Usage


@dataclass(frozen=True, slots=True)
class Health:
    is_ready: bool
    problems: list[str]


def check(context: Context, heartbeat: Heartbeat) -> Health:
    """With no I/O, since anyone may ask."""
    if not heartbeat.is_writable:
        return Health(False, ["the ledger cannot be written"])
    # Once caught up, the processor is left out: another replica could not reach it either.
    problems = list(context.readiness.problems(context.accounts()))
    return Health(not problems or _serves_some_agent(context), problems)


def _serves_some_agent(context: Context) -> bool:
    """It lacks only accounts that are down or newly added, and some agent needs none of them."""
    readiness = context.readiness
    ready = set(filter(readiness.can_serve, context.accounts()))
    starting = (context.accounts() - ready) & (readiness.at_start or set())
    return all(map(readiness.reads.failures, starting)) and any(
        context.accounts([agent]) & ready
        and context.accounts_to_catch_up(agent) <= readiness.caught_up
        for agent in context.config.policies
    )


async def usage_by_agent(context: Context) -> dict[str, Usage]:
    """As the judge would see it, in one transaction. Raises `LedgerUnavailable`."""
    agents, now = context.config.policies, context.clock()
    return await context.ledger.write(
        lambda tx: {agent: pipeline.read_usage(tx, context, agent, now) for agent in agents},
        lambda: [query for agent in agents for query in pipeline.to_read_usage(context, agent)],
    )
