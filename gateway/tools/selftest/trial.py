"""The gateway on trial: a throw-away one in front of the test account, with its callers."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeVar

import httpx

from gateway import pipeline
from gateway.app.runtime import Runtime
from gateway.client import AsyncClient
from gateway.config import Config
from gateway.domain.actions import ActionKind
from gateway.domain.errors import Unavailable
from gateway.domain.money import decimals
from gateway.domain.payments import ProcessorAccount
from gateway.processors.base import Probe
from gateway.tools.selftest.checks import Blocked, persist, require
from gateway.tools.selftest.target import Target
from gateway.tools.selftest.till import Till
from gateway.tools.throwaway import Throwaway, throwaway
from gateway.web import server

T = TypeVar("T")

AGENT, APPROVER = "agent", "approver"
# Rules, by their ids.
LARGE, SECOND_REFUND, DISPUTED = "large", "second-refund", "disputed"
LARGE_ACTION = "large-action"

_CONFIG = """\
[server]
public_url = "{url}"

[rates]
source = "fixed"
usd_per_unit = {{ {currency} = "{rate}" }}

# All but its secrets give way to the target's settings.
[processors.tested]
kind = "stripe"
api_key = "file:processor.key"
webhook_secret = {webhook_secrets}

[agents.agent]
key_sha256 = ["{hashes[agent]}"]
packs = ["rules.toml"]
actions = {actions}
caps = {{ daily = "unlimited" }}

[approvers.approver]
key_sha256 = ["{hashes[approver]}"]
"""
_RULES = f"""\
id = "selftest"

[[rules]]
id = "{LARGE}"
when = "refund.amount_usd > 100"
action = "step_up"
message = "It is large."

[[rules]]
id = "{SECOND_REFUND}"
when = "customer.refunds_30d >= 1"
action = "deny"
message = "The customer has had a refund."

[[rules]]
id = "{DISPUTED}"
when = "payment.disputed"
action = "deny"
message = "The payment is disputed."

[[rules]]
id = "{LARGE_ACTION}"
when = "action.value_usd > 100"
action = "step_up"
applies_to = ["action"]
message = "It is large."
"""
# Requests take turns, which keeps the gateway's calls under the processor's rate limit.
_TURNS = httpx.Limits(max_connections=1)
_REQUEST_SECONDS = 180
_RETRIES = 4


class Trial:
    account = ProcessorAccount("tested", None)

    def __init__(
        self, gateway: Throwaway, runtime: Runtime, http: httpx.AsyncClient, till: Till
    ) -> None:
        self.context = runtime.context
        self.adapter = self.context.processors[self.account.processor_id]
        self.agent, self.approver = (
            AsyncClient(
                gateway.url, key, timeout=_REQUEST_SECONDS, max_retries=_RETRIES, http_client=http
            )
            for key in (gateway.keys[AGENT], gateway.keys[APPROVER])
        )
        self.agent_key = gateway.keys[AGENT]
        self._http = http
        self._till = till
        self._starting: asyncio.Task[list[Probe]] | None = None

    async def ready(self) -> list[Probe]:
        """Wait until it can serve, and return what `doctor` would find. Raises `NotPassed`."""
        self._starting = self._starting or asyncio.create_task(self._start())
        return await self._starting

    async def needs(self, feature: str) -> None:
        """Raises `Blocked` if the key lacks a permission that only this feature needs."""
        for probe in await self.ready():
            if probe.problem and feature in (probe.needed_for or ""):
                raise Blocked(probe.problem)

    async def read_again(self, refund_id: str) -> None:
        """As the gateway does when a webhook names the refund, or its next check is due."""
        await patiently(lambda: pipeline.refresh_refund(self.context, self.account, refund_id))

    async def call(self, method: str, path: str, **request: Any) -> httpx.Response:
        """On the processor's own routes, as the agent's SDK would. Give an idempotency key."""
        return await persist(
            lambda: self._http.request(method, path, **request),
            lambda answer: answer.status_code in (429, 503),
        )

    async def post(self, path: str, **request: Any) -> Any:
        """The body of an answer that must be a success."""
        answer = await self.call("POST", path, **request)
        require(answer.is_success, f"The gateway answered HTTP {answer.status_code}: {answer.text}")
        return answer.json()

    async def _start(self) -> list[Probe]:
        probes = await persist(self.adapter.probe, is_unclear)
        if problems := [one.problem for one in probes if one.problem and not one.needed_for]:
            raise Blocked(" ".join(problems))

        async def is_ready() -> bool:
            return (await self._http.get("/readyz")).status_code == 200

        await self._till.wait.until("the gateway to import the account's refunds", is_ready)
        return probes


def is_unclear(probes: list[Probe]) -> bool:
    """Another try may end otherwise, as after a rate limit."""
    return any(one.problem and "permission" not in one.problem for one in probes)


async def patiently(read: Callable[[], Awaitable[T]]) -> T:
    """For a read that the gateway would leave to a later pass if the processor were busy."""

    async def attempt() -> T | Unavailable:
        try:
            return await read()
        except Unavailable as error:
            return error

    result = await persist(attempt, lambda result: isinstance(result, Unavailable))
    if isinstance(result, Unavailable):
        raise result
    return result


@asynccontextmanager
async def on_trial(target: Target, till: Till) -> AsyncIterator[Trial]:
    with (
        server.listen("127.0.0.1", 0) as listener,
        throwaway("selftest", listener, (AGENT, APPROVER)) as gateway,
    ):
        config = gateway.configure(
            _CONFIG,
            {"processor.key": target.key, "hook.key": till.webhook_secret, "rules.toml": _RULES},
            webhook_secrets=json.dumps(["file:hook.key"] if till.webhook_secret else []),
            actions=json.dumps(list(ActionKind) if target.kind == "stripe" else []),
            currency=till.currency,
            # A minor unit is worth a cent, so that the rules fall alike in any currency.
            rate=Decimal(10) ** (decimals(till.currency) - 2),
        )
        http = httpx.AsyncClient(
            base_url=gateway.url,
            headers={"Authorization": f"Bearer {gateway.keys[AGENT]}"},
            limits=_TURNS,
            timeout=_REQUEST_SECONDS,
            trust_env=False,
        )
        async with gateway.serving(_aimed_at(target, config)) as runtime, http:
            yield Trial(gateway, runtime, http, till)


def _aimed_at(target: Target, config: Config) -> Config:
    """In memory, so that the proxy's password is written nowhere, and any kind's settings fit."""
    name, own = Trial.account.processor_id, config.settings.server
    written = config.settings.processors[name]
    secrets = {"api_key": written.api_key, "webhook_secret": written.webhook_secret}
    tested = target.settings.model_copy(update={**secrets, "base_url": target.url})
    if proxy := target.proxy:
        own = own.model_copy(update={"outbound_proxy": proxy, "no_proxy": proxy.no_proxy})
    changes = {"server": own, "processors": {name: tested}}
    return replace(config, settings=config.settings.model_copy(update=changes))
