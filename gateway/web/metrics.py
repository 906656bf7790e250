"""`/metrics`, for an operator's key."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from gateway.app.runtime import Runtime
from gateway.domain.actors import Role
from gateway.domain.errors import GatewayError
from gateway.domain.events import ALERTS, EventType
from gateway.domain.payments import ProcessorAccount
from gateway.domain.states import State
from gateway.ledger import LedgerUnavailable, sync_cursors
from gateway.ledger.queries import attention
from gateway.ledger.sync_cursors import SyncCursor
from gateway.pipeline import Context
from gateway.policy.caps import budgets
from gateway.services.health import usage_by_agent
from gateway.support import metrics

# A cap's warning is never open: `cap_used_ratio` stands for it.
_ALERTS = sorted(ALERTS - {EventType.CAP_NEARLY_REACHED})
_OPEN_STATES = (State.HELD, State.SENDING, State.UNKNOWN, State.PENDING)
_AILING_LEDGER_SECONDS = 2


@dataclass(frozen=True)
class _Gauges(Collector):
    families: list[GaugeMetricFamily]

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self.families


def metrics_routes(runtime: Runtime) -> list[BaseRoute]:
    async def scrape(request: Request) -> Response:
        key = request.headers.get("authorization", "").rpartition(" ")[2]
        try:
            runtime.keys.authenticate(runtime.context, key, [Role.OPERATOR])
        except GatewayError:
            challenge = {"WWW-Authenticate": 'Bearer realm="refund-gateway"'}
            return PlainTextResponse("Metrics need an operator's key.\n", 401, challenge)
        gauges = _Gauges(await _read_gauges(runtime))
        text = generate_latest(metrics.REGISTRY) + generate_latest(gauges)
        return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    return [Route("/metrics", scrape)]


async def _read_gauges(runtime: Runtime) -> list[GaugeMetricFamily]:
    """The process's own figures are served even if the ledger is down: that is when they help."""
    context, heartbeat = runtime.context, runtime.heartbeat
    try:
        # Waiting out a database that hangs would take longer than Prometheus waits.
        async with asyncio.timeout(None if heartbeat.is_writable else _AILING_LEDGER_SECONDS):
            stored = [*await _backlog(context), *await _agents(context), await _history(context)]
    except (LedgerUnavailable, TimeoutError):
        stored = []
    is_up = bool(stored) and heartbeat.is_writable
    own = {
        "ledger_up": ("Whether the ledger can be read and written.", is_up),
        "caught_up": ("Whether history has been read.", context.readiness.is_complete),
        "in_flight": ("Requests for money under way.", context.in_flight.requests),
    }
    stalls = (((name,), bool(stall)) for name, stall in runtime.workers.stalls().items())
    return [
        *(_gauge(name, text, (), [((), n)]) for name, (text, n) in own.items()),
        # Prometheus keeps the label `job` for itself.
        _gauge("job_stalled", "Whether a background job hangs or keeps failing.", ["name"], stalls),
        *stored,
    ]


async def _backlog(context: Context) -> Iterator[GaugeMetricFamily]:
    counts = await context.ledger.read(attention.backlog())
    return (
        _gauge(name, text, [label], (((n,), counts.get((sort, n), 0)) for n in names))
        for sort, name, text, label, names in (
            ("requests", "open_refunds", "Those that have not ended.", "state", _OPEN_STATES),
            ("alerts", "open_alerts", "Those that nobody has marked as seen.", "kind", _ALERTS),
            ("deliveries", "deliveries", "Those not delivered.", "status", ("pending", "dead")),
        )
    )


async def _agents(context: Context) -> list[GaugeMetricFamily]:
    policies, now = context.config.policies, context.clock()
    usage = await usage_by_agent(context)
    shares = {
        (agent, budget.cap): budget.used / budget.limit if budget.limit else 1
        for agent, policy in policies.items()
        for budget in budgets(policy.caps, usage[agent], context.rates.at(now))
    }
    frozen = {(agent,): usage[agent].frozen for agent in policies}
    return [
        _gauge("cap_used_ratio", "How much of each cap is used.", ["agent", "cap"], shares.items()),
        _gauge("frozen", "Whether the agent is frozen.", ["agent"], frozen.items()),
    ]


async def _history(context: Context) -> GaugeMetricFamily:
    def last_read(account: ProcessorAccount, progress: SyncCursor) -> float:
        has_been_read = progress.is_imported or account in context.readiness.caught_up
        return progress.synced_through.timestamp() if has_been_read else 0

    synced = {
        (account.processor_id, account.connected_id or ""): last_read(account, progress)
        for account, progress in (await context.ledger.read(sync_cursors.read_all())).items()
        if account.processor_id in context.processors
    }
    text = "When the account's refunds were last read."
    return _gauge("synced_timestamp_seconds", text, ["processor", "account"], synced.items())


def _gauge(
    name: str, text: str, labels: Iterable[str], samples: Iterable[tuple[tuple[str, ...], float]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"{metrics.PREFIX}_{name}", text, labels=list(labels))
    for values, sample in samples:
        family.add_metric(values, float(sample))
    return family
