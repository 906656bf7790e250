"""Reads what counts against an agent's caps, under the write lock."""

from datetime import datetime
from functools import lru_cache

from gateway.domain.money import Totals
from gateway.domain.time import Period
from gateway.ledger import Transaction, controls, movements, usage
from gateway.ledger.db.sql import Query
from gateway.pipeline.context import Context
from gateway.policy.caps import Scope, Usage, period_of


def read_usage(tx: Transaction, context: Context, agent_id: str, now: datetime) -> Usage:
    """Reads only the figures that the agent's policy looks at."""
    windows = context.config.policies[agent_id].windows
    totals = zip(windows, map(tx.read, totals_queries(context, agent_id, now)), strict=True)
    return Usage(totals=dict(totals), frozen=tx.read(controls.is_frozen(agent_id)))


def totals_queries(context: Context, agent_id: str, now: datetime) -> list[Query[Totals]]:
    zone = context.config.settings.server.timezone
    return [
        _totals(
            agent_id if scope is Scope.AGENT else movements.ALL_AGENTS, period_of(span, now, zone)
        )
        for scope, span in context.config.policies[agent_id].windows
    ]


@lru_cache(maxsize=1024)
def _totals(whose: str, period: Period | None) -> Query[Totals]:
    """Only the query is kept, never its answer."""
    return usage.totals(whose, period) if period else usage.open_holds(whose)
