"""Tests a deployment's connections, and looks over its settings. No money moves."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Protocol, runtime_checkable

import httpx
from slack_sdk.signature import SignatureVerifier
from standardwebhooks.webhooks import Webhook

from gateway.app.identity_provider import load_identity_provider
from gateway.app.order_source import load_order_source
from gateway.auth.keys import KeyRing
from gateway.auth.oauth import ProtectedResource
from gateway.auth.sso import ProviderFailed
from gateway.config import Config
from gateway.config.hosts import stays_on_machine, travels_in_clear
from gateway.config.settings import Settings
from gateway.delivery.endpoints import load_endpoints
from gateway.delivery.slack import HOOK_PATH
from gateway.domain.actions import ActionKind
from gateway.domain.errors import Unavailable
from gateway.domain.events import EventType, is_wanted
from gateway.domain.history import HISTORY_SPAN
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.time import Period, iso, system_clock
from gateway.ledger import Ledger, LedgerError, open_ledger, restores
from gateway.ledger.db.connection import FILE_NAME
from gateway.ledger.event_store import LedgerEventStore
from gateway.ledger.queries import attention
from gateway.ledger.set_aside import SetAside
from gateway.orders.base import BadOrder
from gateway.orders.shop import ShopEndpoint
from gateway.pipeline import people_told
from gateway.policy.caps import Window
from gateway.processors.base import HasOrders, ListsLate, Probe, Processor
from gateway.processors.event_store import ImportsReports, worth_telling
from gateway.services.rates import fetch_ecb
from gateway.support.http import NeverSent, NoAnswer, ProxyFailed, exchange
from gateway.support.proxy import variables_set
from gateway.support.text import counted

_SECONDS = 10
_MOST_LISTED = 10
_NO_ORDER = '{"order": null}'


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Finding:
    status: Status
    # The table or setting that it is about.
    subject: str
    message: str


class ProxyWatch:
    """Learns how the proxy is doing from the calls that the other checks make."""

    def __init__(self, config: Config) -> None:
        self._proxy, server = config.proxy(), config.settings.server
        # The gateway never calls itself, so a proxy need not let it.
        self._own = {httpx.URL(url).netloc for url in (server.url, server.local_url)}
        # By host: what went wrong, or `None`.
        self._problems: dict[str, str | None] = {}

    def over(self, transport: httpx.AsyncBaseTransport) -> httpx.AsyncBaseTransport:
        return _Watched(transport, self)

    def note(self, url: httpx.URL, problem: str | None) -> None:
        if self._proxy and self._proxy.carries(url.host) and url.netloc not in self._own:
            self._problems[url.netloc.decode()] = problem

    def findings(self) -> Iterator[Finding]:
        subject = "server.outbound_proxy"
        if self._proxy is None:
            for name in variables_set():
                message = f'{name} is set, but calls go directly. To use it, set "env:{name}".'
                yield Finding(Status.WARNING, subject, message)
            return
        for host, problem in sorted(self._problems.items()):
            if problem is None:
                yield Finding(Status.OK, subject, f"Calls to {host} go through {self._proxy.url}.")
                continue
            message = f"Calls to {host} do not get through {self._proxy.url} ({problem})."
            if problem.endswith(("HTTP 401", "HTTP 407")):
                message += " Check the user name and password in its URL."
            yield Finding(Status.FAILED, subject, message)


@dataclass(frozen=True, slots=True)
class _Watched(httpx.AsyncBaseTransport):
    transport: httpx.AsyncBaseTransport
    watch: ProxyWatch

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            response = await self.transport.handle_async_request(request)
        except ProxyFailed as failure:
            self.watch.note(request.url, str(failure))
            raise
        is_refused = response.status_code == httpx.codes.PROXY_AUTHENTICATION_REQUIRED
        self.watch.note(request.url, "the proxy answered HTTP 407" if is_refused else None)
        return response


async def try_connections(
    config: Config, processors: Mapping[str, Processor], transport: httpx.AsyncBaseTransport
) -> list[Finding]:
    """Raises `FileError` if a secret cannot be read."""
    endpoints = load_endpoints(config, transport)
    checks = [
        _ledger(config, processors),
        _processors(config, processors),
        *(_actions(config, one) for one in processors.values()),
        _orders(config, processors, transport),
        _rates(config, transport),
        _public_url(config, transport),
        _buttons(config, transport),
        _sso(config, transport),
        _oauth(config, transport),
    ]
    for subject, service in (("email", endpoints.mailer), ("slack", endpoints.slack)):
        if service:
            checks.append(_service(subject, service.probe))
    return [finding for findings in await asyncio.gather(*checks) for finding in findings]


async def _ledger(config: Config, processors: Mapping[str, Processor]) -> Iterable[Finding]:
    data_dir, url = config.settings.server.data_dir, config.database_url()
    importing = {name: one for name, one in processors.items() if isinstance(one, ImportsReports)}
    if not url and not (data_dir / FILE_NAME).exists():
        # One made here could belong to the wrong user.
        to_come = Finding(Status.OK, "ledger", f"The first start will make it in {data_dir}.")
        return [to_come, *map(_unheard_from, importing)]
    try:
        async with open_ledger(data_dir, url) as ledger:
            unreadable = await ledger.read(attention.unreadable(_MOST_LISTED))
            told = [await _reports(name, one, ledger) for name, one in importing.items()]
            to_share_out = await ledger.read(restores.lost_period())
            told += [
                _awaited(name, one, lost.end)
                for name, one in processors.items()
                if isinstance(one, ListsLate)
                and (lost := to_share_out or await ledger.read(restores.lost_period(name)))
            ]
    except (LedgerError, Unavailable) as error:
        return [Finding(Status.FAILED, "ledger", str(error))]
    return [Finding(Status.OK, "ledger", "It can be written."), *map(_set_aside, unreadable), *told]


async def _reports(name: str, processor: ImportsReports, ledger: Ledger) -> Finding:
    processor.use_event_store(LedgerEventStore(ledger, name))
    if not await processor.has_heard():
        return _unheard_from(name)
    now, subject, days = system_clock(), f"reports ({name})", HISTORY_SPAN.days
    if not await processor.has_heard_of_payers():
        message = (
            "No webhook or report has said who paid, so rules take each payment for a new "
            "customer's. Have them include the shopper's reference and email address."
        )
        return Finding(Status.WARNING, subject, message)
    gaps = worth_telling(await processor.unlisted(Period(now - HISTORY_SPAN, now)), now)
    if not gaps:
        return Finding(Status.OK, subject, f"They cover the last {days} days.")
    more = f", nor {counted(len(gaps) - 1, 'later period')}" if gaps[1:] else ""
    message = (
        f"No report covers {iso(gaps[0].start)} to {iso(gaps[0].end)}{more}. Rules look back "
        f"{days} days, and a customer's refunds from then are unknown unless a webhook told of "
        "them. Run `import-report`."
    )
    return Finding(Status.WARNING, subject, message)


def _awaited(name: str, processor: ListsLate, restored_at: datetime) -> Finding:
    message = (
        f"The ledger was restored at {iso(restored_at)}. Until the gateway has seen this "
        "processor's refunds up to then, nothing is sent to it, nor under a cap that spans it."
    )
    if isinstance(processor, ImportsReports):
        message += " Run `import-report --to now` on a report from before the backup until now."
    return Finding(Status.WARNING, f"processors.{name}", message)


def _unheard_from(name: str) -> Finding:
    message = (
        "No webhook or report has told of any payment, so none can be refunded. Point its webhook "
        f"at /hooks/{name}, and once the gateway has started, run `import-report` on the last "
        f"{HISTORY_SPAN.days} days or more."
    )
    return Finding(Status.WARNING, f"reports ({name})", message)


def _set_aside(odd: SetAside) -> Finding:
    subject = f"processors.{odd.account.processor_id}"
    return Finding(Status.WARNING, subject, f"{odd.object_id} is set aside. {odd.cause}")


async def _processors(config: Config, processors: Mapping[str, Processor]) -> Iterable[Finding]:
    probed = await _probed(config, {name: one.probe for name, one in processors.items()})
    findings = []
    for name, probes in probed.items():
        mode = "live" if processors[name].is_live else "test"
        findings += _of_probes(f"processors.{name}", f"In {mode} mode", probes)
        if isinstance(one := processors[name], ImportsReports):
            findings += (Finding(Status.WARNING, f"processors.{name}", c) for c in one.cautions())
    return findings


async def _probed(
    config: Config, probers: Mapping[str, Callable[[Sequence[str]], Awaitable[list[Probe]]]]
) -> dict[str, list[Probe]]:
    """Both are by processor."""

    def accounts_at(name: str) -> list[str]:
        policies = (one for one in config.policies.values() if name in one.processors)
        return sorted({account for policy in policies for account in policy.accounts})

    probed = await asyncio.gather(*(probe(accounts_at(name)) for name, probe in probers.items()))
    # An agent's accounts are tried at each of its processors, and need belong to only one.
    reached = {p.account for probes in probed for p in probes if p.account and not p.problem}
    return {
        name: [one for one in probes if not (one.problem and one.account in reached)]
        for name, probes in zip(probers, probed, strict=True)
    }


def _of_probes(subject: str, where: str, probes: Sequence[Probe]) -> list[Finding]:
    findings = [
        Finding(Status.WARNING, subject, f"For {probe.needed_for} only: {probe.problem}")
        if probe.needed_for
        else Finding(Status.FAILED, subject, f"Cannot {probe.what}: {probe.problem}")
        for probe in probes
        if probe.problem
    ]
    if able := [probe.what for probe in probes if not probe.problem]:
        findings.insert(0, Finding(Status.OK, subject, f"{where}, can {', '.join(able)}."))
    return findings


@runtime_checkable
class _TakesActions(Protocol):
    async def probe_actions(
        self, granted: Mapping[str | None, Collection[ActionKind]]
    ) -> list[Probe]:
        """Test the permissions for what is granted on each account. Nothing is changed."""


async def _actions(config: Config, processor: Processor) -> Iterable[Finding]:
    """Only those that are granted, and each only on the accounts where it is."""
    if not isinstance(processor, _TakesActions):
        return []
    granted: dict[str | None, set[ActionKind]] = {}
    for policy in config.policies.values():
        if processor.id in policy.processors:
            for account in (None, *sorted(policy.accounts)):
                granted.setdefault(account, set()).update(policy.actions)
    probes = await processor.probe_actions(granted)
    return _of_probes(f"actions ({processor.id})", "For actions", probes)


async def _orders(
    config: Config, processors: Mapping[str, Processor], transport: httpx.AsyncBaseTransport
) -> Iterable[Finding]:
    source = load_order_source(config, processors, transport, system_clock)
    if source is None:
        return []
    if isinstance(source, ShopEndpoint):
        return await _shop(source, next(iter(processors)))
    probers = {n: one.probe_orders for n, one in processors.items() if isinstance(one, HasOrders)}
    probed = await _probed(config, probers)
    return [
        finding
        for name, probes in probed.items()
        for finding in _of_probes(f"orders ({name})", "For orders", probes)
    ]


async def _shop(shop: ShopEndpoint, processor_id: str) -> Iterable[Finding]:
    def finding(status: Status, message: str) -> list[Finding]:
        return [Finding(status, "orders.url", message)]

    nothing = Money(0, "USD")
    made_up = Payment(
        processor_id=processor_id,
        id=f"ch_doctor_{secrets.token_hex(8)}",
        captured=nothing,
        refunded=nothing,
        created_at=system_clock(),
    )
    try:
        order = await shop.ask(made_up)
    except BadOrder as problem:
        return finding(Status.FAILED, f"{problem} {_remedy(problem)}")
    if order:
        message = f"The shop has an order for a made-up payment. It must answer {_NO_ORDER}."
        return finding(Status.FAILED, message)
    try:
        await replace(shop, key=Webhook(secrets.token_bytes(32))).ask(made_up)
    except BadOrder:
        return finding(Status.OK, "The shop answers, and refuses a wrong signature.")
    message = "The shop answers a call with a wrong signature, so anyone can read its orders."
    return finding(Status.WARNING, f"{message} Have it verify webhook-signature.")


def _remedy(problem: BadOrder) -> str:
    match problem.status:
        case None if problem.cause == "no_answer":
            return "Check the address, and that it answers within orders.timeout."
        case 400 | 401 | 403:
            return (
                "Check that it has the same secret as orders.secret, that it verifies the body as "
                "it arrived, and that both clocks are right."
            )
        case int(status) if httpx.codes.is_redirect(status):
            return "Redirects are not followed. Give the final address, with any closing slash."
        case _:
            return f"To a POST of a payment that it does not know, it must answer 200 {_NO_ORDER}."


async def _rates(config: Config, transport: httpx.AsyncBaseTransport) -> Iterable[Finding]:
    settings, now = config.settings.rates, system_clock()
    if settings.source == "fixed":
        currencies = ", ".join(sorted({"USD", *settings.usd_per_unit}))
        return [Finding(Status.OK, "rates", f"Fixed, for {currencies}.")]
    try:
        daily = await fetch_ecb(transport, settings.ecb_url, now)
    except (NoAnswer, ValueError) as error:
        return [Finding(Status.FAILED, "rates", f"The ECB's rates could not be read ({error}).")]
    if now.date() - daily.day >= settings.max_age:
        message = f"The newest rates are of {daily.day}, which is older than rates.max_age."
        return [Finding(Status.FAILED, "rates", message)]
    return [Finding(Status.OK, "rates", f"The ECB has {len(daily.per_euro)} of {daily.day}.")]


async def _public_url(config: Config, transport: httpx.AsyncBaseTransport) -> Iterable[Finding]:
    server = config.settings.server

    async def ask(url: str) -> str | None:
        """Return what is wrong. The gateway is known by how it refuses a call with no key."""
        try:
            answer = await exchange(transport, "GET", f"{url}/v1/", headers={}, seconds=_SECONDS)
        except NoAnswer as error:
            return str(error) if isinstance(error, NeverSent) else f"no answer: {error}"
        is_ours = "refund-gateway" in answer.headers.get("www-authenticate", "")
        return None if is_ours else f"something else answered, with HTTP {answer.status}"

    if (problem := await ask(server.url)) is None:
        status, message = Status.OK, f"The gateway answers at {server.url}."
    elif await ask(server.local_url) is None:
        status = Status.FAILED
        message = f"The gateway is running, but not reached at {server.url} ({problem})."
    else:
        status = Status.WARNING
        message = f"Not tested ({problem}). Start the gateway, and run this again."
    return [Finding(status, "server.public_url", message)]


async def _sso(config: Config, transport: httpx.AsyncBaseTransport) -> Iterable[Finding]:
    if (provider := load_identity_provider(config, transport)) is None:
        return []
    try:
        await provider.probe()
    except ProviderFailed as failure:
        return [Finding(Status.FAILED, "sso", str(failure))]
    message = (
        f"{provider.issuer} answers, and did not refuse the client. "
        f"It must have the redirect URI {provider.redirect_uri}, which only signing in tests."
    )
    return [Finding(Status.OK, "sso", message)]


async def _oauth(config: Config, transport: httpx.AsyncBaseTransport) -> Iterable[Finding]:
    if (resource := ProtectedResource.of(config.settings)) is None:
        return []
    from gateway.auth import issuer_keys  # joserfc is slow to import.

    try:
        metadata = (await issuer_keys.fetch(transport, resource.issuer)).metadata
    except ProviderFailed as failure:
        return [Finding(Status.FAILED, "oauth", str(failure))]
    message = (
        f"{resource.issuer} publishes its keys. It must issue JWTs for {resource.url}, and grant "
        "each oauth_scope to staff alone, which only connecting tests."
    )
    warnings = []
    if metadata.issuer != resource.issuer:
        warnings.append(f"Write the issuer as {metadata.issuer}, or a strict client will stop.")
    if "S256" not in (metadata.code_challenge_methods_supported or ()):
        warnings.append("The provider does not advertise PKCE with S256, which MCP clients need.")
    with suppress(NoAnswer):  # The check of `public_url` reports that.
        url = resource.metadata_url
        answer = await exchange(transport, "GET", url, headers={}, seconds=_SECONDS)
        if answer.status != httpx.codes.OK:
            warnings.append(
                f"{url} gave HTTP {answer.status}, so clients cannot find the provider. Reload "
                "the gateway if [oauth] is new, and let that path through any proxy."
            )
    found = Finding(Status.OK, "oauth", message)
    return [found, *(Finding(Status.WARNING, "oauth", warning) for warning in warnings)]


async def _buttons(config: Config, transport: httpx.AsyncBaseTransport) -> Iterable[Finding]:
    """Call the hook as Slack would, with no press. Only a real one can test Slack's own side."""
    if not (secret := KeyRing(config).slack_signing_secret):
        return []
    url, body = config.settings.server.url + HOOK_PATH, "ssl_check=1"
    now = str(int(system_clock().timestamp()))
    signature = SignatureVerifier(secret).generate_signature(timestamp=now, body=body)
    headers = {"x-slack-request-timestamp": now, "x-slack-signature": str(signature)}
    try:
        answer = await exchange(
            transport, "POST", url, headers=headers, body=body, seconds=_SECONDS
        )
    except NoAnswer:
        return [Finding(Status.WARNING, "slack.signing_secret", f"Not tested: no answer at {url}.")]
    if answer.status == httpx.codes.OK:
        status, message = Status.OK, f"Presses are taken at {url}. Make it the app's Request URL."
    else:
        status = Status.FAILED
        message = (
            f"A signed call to {url} got HTTP {answer.status}, so buttons will fail. Reload the "
            "gateway if this secret is new, check its clock, and let that path through any proxy."
        )
    return [Finding(status, "slack.signing_secret", message)]


async def _service(subject: str, probe: Callable[[], Awaitable[str]]) -> Iterable[Finding]:
    try:
        return [Finding(Status.OK, subject, await probe())]
    except Unavailable as error:
        return [Finding(Status.FAILED, subject, str(error))]


def look_over(config: Config, processors: Mapping[str, Processor]) -> Iterator[Finding]:
    live = {name for name, processor in processors.items() if processor.is_live}
    if not live:
        return
    settings = config.settings
    if travels_in_clear(settings.server.url):
        message = "Keys and approval links would travel in the clear. Use https://."
        yield Finding(Status.FAILED, "server.public_url", message)
    if settings.orders and settings.orders.url and travels_in_clear(settings.orders.url):
        message = "Anyone on the network could change what an order is worth. Use https://."
        yield Finding(Status.FAILED, "orders.url", message)
    for subject, message in _risks(config, live):
        yield Finding(Status.WARNING, subject, message)


def _risks(config: Config, live: set[str]) -> Iterator[tuple[str, str]]:
    settings = config.settings
    if stays_on_machine(settings.server.url):
        yield "server.public_url", "It is a loopback address, so links will not open on a phone."
    yield from _unheard(settings)
    if settings.sso and not settings.approvals.require_sign_in:
        yield "approvals.require_sign_in", "It is off, so a link decides without single sign-on."
    if settings.oauth and stays_on_machine(settings.oauth.issuer):
        yield (
            "oauth.issuer",
            "It is on this machine, like a test's, and its tokens move real money.",
        )
    for name in sorted(live):
        if not settings.processors[name].webhook_secret:
            message = "Without webhooks, a late failure can go unseen for six hours."
            yield f"processors.{name}.webhook_secret", message
    for name, webhook in settings.webhooks.items():
        if travels_in_clear(webhook.url):
            yield f"webhooks.{name}.url", "Events would travel in the clear. Use https://."
    for name, policy in config.policies.items():
        if policy.processors & live:
            yield from _agent_risks(config, name)


def _unheard(settings: Settings) -> Iterator[tuple[str, str]]:
    def hears(event: EventType) -> bool:
        by_webhook = any(is_wanted(event, hook.events) for hook in settings.webhooks.values())
        return by_webhook or bool(people_told(settings, event, list(settings.approvers)))

    if not hears(EventType.APPROVAL_PENDING):
        yield "approvers", "Nobody is told of a hold, so it can expire unseen. Add mail or Slack."
    if not settings.operators:
        yield "operators", "There is none, so nobody gets alerts by mail or can read /metrics."
    elif not hears(EventType.REFUND_UNRESOLVED):
        yield (
            "operators",
            "Nobody is told of alerts. Add [email] and an operator's email, or Slack.",
        )


def _agent_risks(config: Config, name: str) -> Iterator[tuple[str, str]]:
    policy, callback_url = config.policies[name], config.settings.agents[name].callback_url
    windows = {cap.window for cap in policy.caps if isinstance(cap.limit, Money)}
    if not windows - {Window.NOTHING}:
        yield f"agents.{name}.caps", "Nothing limits how much it can send in all."
    if Window.NOTHING not in windows:
        yield f"agents.{name}.caps", "There is no per_refund cap."
    judged = {kind for rule in policy.rules if rule.mode == "enforce" for kind in rule.applies_to}
    for kind, noun in (("refund", "refunds"), ("store_credit", "store or balance credit")):
        if kind not in judged:
            yield f"agents.{name}.packs", f"No enforced rule judges {noun}: only its caps do."
    if policy.actions and "action" not in judged:
        yield f"agents.{name}.packs", "No enforced rule judges actions: only its caps do."
    if callback_url and travels_in_clear(callback_url):
        yield f"agents.{name}.callback_url", "Callbacks would travel in the clear. Use https://."
