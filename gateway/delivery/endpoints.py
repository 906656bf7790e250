"""The config's addresses with their secrets read, and what each name in the outbox stands for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import httpx
from standardwebhooks.webhooks import Webhook

from gateway.auth.webhook_signing import parse_secret
from gateway.config import Config
from gateway.config.values import Secret
from gateway.delivery.alerts import AlertDigest
from gateway.delivery.approvals import ApprovalNotices
from gateway.delivery.base import Destination, Nobody
from gateway.delivery.channels import ByMail, BySlack, Channel
from gateway.delivery.mailer import Mailer, load_mailer
from gateway.delivery.slack import Slack, load_slack
from gateway.delivery.webhooks import Receiver, Target
from gateway.domain.events import CHANNEL_ALERTS, EndpointKind
from gateway.domain.time import from_millis
from gateway.ledger import outbox
from gateway.pipeline import Context
from gateway.support.signing import Signer
from gateway.support.tomlfile import FileError

_KEPT_IN_LEDGER = EndpointKind.WEBHOOK.endpoint(f"{outbox.SUBSCRIPTION_PREFIX}_")


@dataclass(frozen=True, slots=True)
class Endpoints:
    # Callbacks and `[webhooks.NAME]`, by the outbox's names for them.
    targets: Mapping[str, Target]
    mailer: Mailer | None
    slack: Slack | None
    transport: httpx.AsyncBaseTransport


def load_endpoints(config: Config, transport: httpx.AsyncBaseTransport) -> Endpoints:
    """Raises `FileError`."""
    targets = dict(_targets(config))
    _refuse_secrets_that_agents_hold(config)
    return Endpoints(targets, load_mailer(config), load_slack(config, transport), transport)


def _targets(config: Config) -> Iterator[tuple[str, Target]]:
    for name, agent in config.settings.agents.items():
        if agent.callback_url and agent.callback_secret:
            make = partial(Target.for_callback, agent.callback_url)
            target = config.reveal(f"agents.{name}.callback_secret", agent.callback_secret, make)
            yield EndpointKind.CALLBACK.endpoint(name), target
    for name, webhook in config.settings.webhooks.items():
        make = partial(Target.for_webhook, webhook.url)
        target = config.reveal(f"webhooks.{name}.secret", webhook.secret, make)
        yield EndpointKind.WEBHOOK.endpoint(name), target


def _refuse_secrets_that_agents_hold(config: Config) -> None:
    """With one of these, an agent could approve its own refunds or mark their returns received."""
    settings = config.settings
    powerful = [
        (f"approvers.{name}.decision_secret", approver.decision_secret)
        for name, approver in settings.approvers.items()
        if approver.decision_secret
    ]
    powerful += (("returns.carrier_secret", secret) for secret in settings.returns.carrier_secret)
    for key, secret in powerful:
        fingerprint = _fingerprint(config, key, secret)
        for name, agent in settings.agents.items():
            held, held_key = agent.callback_secret, f"agents.{name}.callback_secret"
            if held and _fingerprint(config, held_key, held) == fingerprint:
                raise FileError(
                    config.path,
                    f"{key}: is the same as {held_key}, which that agent holds; "
                    "`refund-gateway keys new --callback` makes another",
                )


def _fingerprint(config: Config, key: str, secret: Secret) -> str:
    """One key can be written in several ways, so compare what it signs."""
    signer: Webhook = config.reveal(key, secret, parse_secret)
    return signer.sign("", from_millis(0), "")


@dataclass(frozen=True, slots=True)
class EndpointRegistry:
    context: Context
    endpoints: Endpoints
    signer: Signer

    async def find(self, endpoint: str) -> Destination:
        prefix, _, name = endpoint.partition(":")
        kind = EndpointKind(prefix)
        if kind in (EndpointKind.CALLBACK, EndpointKind.WEBHOOK):
            return await self._receiver(endpoint, name)
        if (channel := self._medium(kind, name)) is None:
            return Nobody()
        if kind is EndpointKind.OPERATOR_MAIL or endpoint == CHANNEL_ALERTS:
            return AlertDigest(self.context.config, channel)
        approver = None if kind is EndpointKind.CHANNEL else name
        return ApprovalNotices(self.context, self.signer, endpoint, channel, approver)

    async def _receiver(self, endpoint: str, name: str) -> Destination:
        target = self.endpoints.targets.get(endpoint)
        if target is None and endpoint.startswith(_KEPT_IN_LEDGER):
            if (kept := await self.context.ledger.read(outbox.subscription_target(name))) is None:
                return Nobody()
            target = Target.for_webhook(*kept)
        return Receiver(target, self.endpoints.transport, self.context.clock)

    def _medium(self, kind: EndpointKind, name: str) -> Channel | None:
        settings = self.context.config.settings
        mailer, slack = self.endpoints.mailer, self.endpoints.slack
        approver, operator = settings.approvers.get(name), settings.operators.get(name)
        match kind:
            case EndpointKind.APPROVER_MAIL if mailer and approver and approver.email:
                return ByMail(mailer, approver.email)
            case EndpointKind.OPERATOR_MAIL if mailer and operator and operator.email:
                return ByMail(mailer, operator.email)
            case EndpointKind.APPROVER_SLACK if slack and approver and approver.slack_user:
                return BySlack(slack, approver.slack_user)
            case EndpointKind.CHANNEL if slack and settings.slack and settings.slack.channel:
                return BySlack(slack, settings.slack.channel)
            case _:
                return None
