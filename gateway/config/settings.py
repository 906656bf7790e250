"""The shape of the config file: one class per table."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from gateway.config import values
from gateway.config.extra_routes import extra_route
from gateway.config.mcp_access import Origin, ToolChoice
from gateway.config.notices import EmailSettings, SlackSettings, TicketUrl, WebhookSettings
from gateway.config.oauth import OAuthScope, OAuthSettings
from gateway.config.orders import OrdersSettings
from gateway.config.processors import ProcessorSettings
from gateway.config.sso import ClientId, SsoSettings
from gateway.domain.actions import ActionKind
from gateway.domain.ids import digest
from gateway.domain.messages import language_tag
from gateway.policy.caps import Cap, Scope, caps_from, length_of, rolling_cap
from gateway.support.tomlfile import Keyword, ListOf, Table


def _as_if_written(value: object) -> Any:
    """A default given as it would be typed in the file, and read the same way."""
    return Field(default=value, validate_default=True)


def _account(text: str) -> str:
    if not re.fullmatch(r"acct_[A-Za-z0-9_]+", text):
        raise ValueError(f'{text!r} is not a connected account\'s id, like "acct_1A2b3C"')
    return text


def _slack_user(text: str) -> str:
    if not re.fullmatch(r"[UW][A-Z0-9]{2,30}", member := text.strip().upper()):
        raise ValueError('must be a member id from their Slack profile, like "U024BE7LH"')
    return member


class ServerSettings(Table):
    host: values.Host = "127.0.0.1"
    """The address to listen on; `"0.0.0.0"` for every interface."""
    port: values.WholeNumber = Field(default=8400, ge=1, le=65535)
    """The port to listen on."""
    public_url: values.BaseUrl | None = None
    """Where agents and approvers reach the gateway, if not at `host` and `port`."""
    data_dir: values.RelativePath = _as_if_written("data")
    """Holds `ledger.db` and `signing.key`. Keep it on a local disk."""
    timezone: values.Timezone = _as_if_written("UTC")
    """An IANA name. Calendar caps and the `clock.` facts go by it."""
    currency: values.Currency = "USD"
    """The currency of the `_home` facts."""
    language: Annotated[str, AfterValidator(language_tag)] = "en"
    """Of `customerMessage`: `en`, `de`, `es`, `fr` or `ja`, or with a region, as in `"de-AT"`."""
    duplicate_window: values.Duration = _as_if_written("24h")
    """How long after its outcome a repeated request is recognised."""
    signing_key: values.SecretRef | None = None
    """Secret that signs links and the journal; otherwise made in `data_dir`. Replicas share it."""
    previous_public_keys: ListOf[values.PublicKey] = _as_if_written([])
    """Of earlier signing keys, to verify older backups without the ledger. They open no link."""
    database_url: values.DatabaseUrlRef | None = None
    """Secret: a PostgreSQL URL, to use instead of SQLite."""
    default_processor: str | None = None
    """Used when several processors could be meant."""
    retention: values.Retention | None = None
    """How long personal data outlives its request, up to 3,660 days. Unset, until erased."""
    trusted_proxies: ListOf[values.Network] = _as_if_written([])
    """Addresses or networks of the proxies in front. Unset, one at a private address."""
    client_address_header: values.HeaderName | None = None
    """Where they name the client. Unset, `X-Forwarded-For`, else `Forwarded`, else `X-Real-IP`."""
    max_in_flight: values.WholeNumber = Field(default=512, ge=1)
    """Requests for money that one process handles at once. More are turned away."""
    allowed_origins: ListOf[Origin] = _as_if_written([])
    """The pages and extensions that may call MCP from a browser: `["chrome-extension://ID"]`."""
    outbound_proxy: values.ProxyRef | None = None
    """Carries every outgoing HTTP call, loopback too. A URL, or a secret: `"env:HTTPS_PROXY"`."""
    no_proxy: values.NoProxy = _as_if_written([])
    """Reached directly: names with their subdomains, addresses, and ranges like `"10.0.0.0/8"`."""
    ticket_url: TicketUrl | None = None
    """Links a request to its ticket: `"https://help.example.com/tickets/{ticket}"`."""

    @property
    def local_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def url(self) -> str:
        """Where agents and approvers reach the gateway."""
        return self.public_url or self.local_url


class RatesSettings(Table):
    source: Keyword[Literal["ecb", "fixed"]] = "ecb"
    """`"ecb"` fetches the European Central Bank's rates hourly; `"fixed"` uses no network."""
    usd_per_unit: values.ExchangeRates = _as_if_written({})
    """Fixed rates, which override the ECB's: `{ EUR = "1.08" }`. At most 10."""
    # The ECB skips weekends and holidays, so at Easter its newest rates are five days old.
    max_age: values.Duration = _as_if_written("7d")
    """Older ECB rates are not used."""
    ecb_url: values.Url = "https://www.ecb.europa.eu/stats/eurofxref/eurofxref-daily.xml"
    """For a mirror."""


class RollingCapSettings(Table):
    window: values.RollingWindow
    """Its length, in whole minutes, up to 366 days."""
    amount: values.MoneyAmount
    """Money sent in any stretch of that length."""


class CapsSettings(Table):
    per_refund: values.MoneyCap = None
    """Money in one refund."""
    hourly: values.MoneyCap = None
    """Money sent in an hour of the clock."""
    daily: values.MoneyCap = None
    """Money sent in a calendar day."""
    monthly: values.MoneyCap = None
    """Money sent in a calendar month."""
    daily_count: values.CountCap = None
    """Refunds sent in a calendar day."""
    open_holds: values.CountCap = None
    """Refunds that wait for an approver at one time."""
    rolling: Annotated[list[RollingCapSettings], Field(max_length=10)] | None = None
    """Up to 10 of an `amount` in any `window`: `[{ window = "24h", amount = "2000 USD" }]`."""

    @field_validator("rolling")
    @classmethod
    def _windows_differ(cls, caps: list[RollingCapSettings]) -> list[RollingCapSettings]:
        for window, count in Counter(cap.window for cap in caps).items():
            if count > 1:
                raise ValueError(f"two have a window of {length_of(window)}; keep one")
        return sorted(caps, key=lambda cap: cap.window)

    def as_caps(self, scope: Scope) -> tuple[Cap, ...]:
        rolling = (rolling_cap(scope, one.window, one.amount) for one in self.rolling or ())
        return (*caps_from(scope, dict(self)), *rolling)


class AgentSettings(Table):
    key_sha256: ListOf[values.KeyHash]
    """The hashes of the agent's keys. With `oauth_clients` it may be left out."""
    packs: ListOf[str]
    """Built-in names, or paths. May be `[]`."""
    mode: Keyword[Literal["enforce", "observe"]] = "enforce"
    """`"observe"` records the packs' verdicts without enforcing them. Caps still apply."""
    caps: CapsSettings = _as_if_written({})
    """The keys of `[caps]`, for this agent. `daily` is required, if only as `"unlimited"`."""
    processors: ListOf[str] | None = None
    """The processors it may use. Unset, all."""
    default_processor: str | None = None
    """Overrides `server.default_processor`."""
    accounts: ListOf[Annotated[str, AfterValidator(_account)]] = _as_if_written([])
    """The connected accounts it may use: `["acct_1A2b3C"]`."""
    actions: ListOf[Keyword[ActionKind]] = _as_if_written([])
    """The actions it may take: `["cancel_subscription", "discount"]`. They need rules."""
    allow_routes: ListOf[Annotated[str, AfterValidator(extra_route)]] = _as_if_written([])
    """The extra Stripe writes it may make."""
    require_scoped_key: bool = False
    """Its own keys can then only make and end scoped keys."""
    oauth_clients: ListOf[ClientId] | None = None
    """The ids of the clients at `oauth.issuer` whose access tokens act as this agent, over MCP."""
    oauth_scope: OAuthScope | None = None
    """The scope that those tokens must have. Required with `oauth_clients`."""
    tools: ToolChoice | None = None
    """The MCP tools that it is offered: `"compact"`, or a list of names. Unset, all."""
    language: Annotated[str, AfterValidator(language_tag)] | None = None
    """Overrides `server.language`."""
    # Stripe allows 100 a second, so by default its own limit is met first.
    rate_limit: values.WholeNumber = Field(default=300, ge=1)
    """Requests a second to each process."""
    callback_url: values.Url | None = None
    """Where outcomes that come later are posted."""
    callback_secret: values.SecretRef | None = None
    """Secret that signs callbacks. Required with `callback_url`."""

    @model_validator(mode="before")
    @classmethod
    def _needs_no_key_with_oauth(cls, table: object) -> object:
        if isinstance(table, dict) and "oauth_clients" in table:
            return {"key_sha256": [], **table}
        return table

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if "daily" not in self.caps.model_fields_set:
            raise ValueError(
                'caps.daily is required: add caps = { daily = "2000 USD" }, or daily = "unlimited"'
            )
        if self.callback_url and not self.callback_secret:
            raise ValueError(
                "callback_url needs a callback_secret; "
                "`refund-gateway keys new --callback` makes one"
            )
        return self


class ApproverSettings(Table):
    email: values.Email | None = None
    """Gets approval links, and signs in to the console."""
    key_sha256: ListOf[values.KeyHash] = _as_if_written([])
    """The hashes of the approver's keys."""
    slack_user: Annotated[str, AfterValidator(_slack_user)] | None = None
    """The Slack member id that gets approval links."""
    limit: values.MoneyCap = None
    """The most they can approve. They can reject any amount."""
    escalate_to: str | None = None
    """Another approver's name."""
    decision_secret: values.SecretRef | None = None
    """Secret with which another system decides in their name."""


class OperatorSettings(Table):
    email: values.Email | None = None
    """Gets alerts, and signs in to the console."""
    key_sha256: ListOf[values.KeyHash] = _as_if_written([])
    """The hashes of the operator's keys."""


class ApprovalsSettings(Table):
    expires_after: values.Duration = _as_if_written("72h")
    """How long a hold waits for a decision."""
    escalate_after: values.Duration = _as_if_written("24h")
    """The wait before each step of escalation."""
    remind_before: values.Duration = _as_if_written("12h")
    """How long before expiry the reminder goes."""
    require_sign_in: bool = False
    """A link then only leads to the request, and its approver must sign in to decide."""


class ReturnsSettings(Table):
    deadline: values.Duration = _as_if_written("30d")
    """A return not shipped by then lapses."""
    carrier_secret: ListOf[values.SecretRef] = _as_if_written([])
    """Secret, or a list for rotation. Turns on `/hooks/carrier`."""


class Settings(Table):
    server: ServerSettings = _as_if_written({})
    rates: RatesSettings = _as_if_written({})
    processors: dict[values.Name, ProcessorSettings]
    caps: CapsSettings = _as_if_written({})
    agents: dict[values.Name, AgentSettings]
    lists: dict[values.ListName, values.RelativePath] = _as_if_written({})
    """Each key names a file of one entry a line, for rules: `blocked = "blocked.txt"`."""
    approvers: dict[values.Name, ApproverSettings] = _as_if_written({})
    approvals: ApprovalsSettings = _as_if_written({})
    operators: dict[values.Name, OperatorSettings] = _as_if_written({})
    orders: OrdersSettings | None = None
    returns: ReturnsSettings = _as_if_written({})
    webhooks: dict[values.Name, WebhookSettings] = _as_if_written({})
    email: EmailSettings | None = None
    slack: SlackSettings | None = None
    sso: SsoSettings | None = None
    oauth: OAuthSettings | None = None

    def key_holders(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each one's role, name and key hashes."""
        for role, holders in (
            ("agent", self.agents),
            ("approver", self.approvers),
            ("operator", self.operators),
        ):
            yield from ((role, name, holder.key_sha256) for name, holder in holders.items())

    def approvers_digest(self) -> str:
        """Of who may approve, how much, and by what means."""
        return digest(
            {
                name: [str(one.limit), one.escalate_to, one.email, one.slack_user, one.key_sha256]
                for name, one in self.approvers.items()
            }
        )
