"""Gateway keys and shared secrets: making them, and finding who is calling."""

import hashlib
import re
import secrets
import string
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from gateway.auth import webhook_signing
from gateway.config import Config
from gateway.config.settings import Settings
from gateway.domain.actors import Actor, Role
from gateway.domain.errors import NotAllowed, TooManyRequests, Unauthenticated
from gateway.domain.time import CLOCK_SKEW
from gateway.ledger import scoped_keys
from gateway.pipeline import Context, processors_open_to
from gateway.support import logs

_KEY = re.compile(r"gw_(live|test)_[A-Za-z0-9_-]{32}")
# A form of its own, so that no other key costs a read of the ledger.
_SCOPED_KEY = re.compile(r"gw_(live|test)_scoped_[A-Za-z0-9]{32}")


@dataclass(frozen=True, slots=True)
class Caller:
    actor: Actor
    has_live_key: bool
    # As the config has it. For a scoped key, that of the key that made it. Empty for a token.
    key_hash: str

    @property
    def key_id(self) -> str:
        return key_id(self.key_hash)


def new_key(*, live: bool, scoped: bool = False) -> str:
    random = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(32))
    return f"gw_{'live' if live else 'test'}_{'scoped_' if scoped else ''}{random}"


def is_meant_as_key(credential: str) -> bool:
    """Whether it is a gateway key or a damaged one, as opposed to an access token."""
    return credential.startswith("gw_")


def hash_key(key: str) -> str:
    # A key has 190 random bits, so a fast, unsalted hash is enough.
    return hashlib.sha256(key.encode()).hexdigest()


def key_id(key_hash: str) -> str:
    """Names a key in the log. It is the start of the hash in the config, and so no secret."""
    return key_hash[:12]


def check_scoped_if_required(context: Context, actor: Actor) -> None:
    """For any use of a key but to make or end a scoped one. Raises `NotAllowed`."""
    is_agents_own = actor.role is Role.AGENT and actor.scope is None
    if is_agents_own and context.config.settings.agents[actor.name].require_scoped_key:
        raise NotAllowed(
            "This agent's own key can only make and end scoped keys. Make one for the customer "
            "at POST /api/v1/scoped-keys, and call with that.",
            code="scoped_key_required",
        )


class RateLimiter:
    """A token bucket for each caller, holding one second's worth. It counts in this process."""

    def __init__(self, seconds: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._buckets: dict[str, tuple[float, float]] = {}

    def admit(self, caller: str, per_second: int) -> bool:
        now = self._seconds()
        tokens, counted_at = self._buckets.get(caller, (per_second, now))
        tokens = min(per_second, tokens + (now - counted_at) * per_second)
        admitted = tokens >= 1
        self._buckets[caller] = (tokens - admitted, now)
        return admitted


class KeyRing:
    def __init__(self, config: Config, rate_limiter: RateLimiter | None = None) -> None:
        """A reload passes on the `rate_limiter` that it had. Raises `FileError`."""
        self.rate_limiter = rate_limiter or RateLimiter()
        settings = config.settings
        self._owners = dict(_key_owners(settings))
        # By processor.
        self.webhook_secrets = {
            name: [
                config.reveal(
                    f"processors.{name}.webhook_secret", secret, processor.parse_webhook_secret
                )
                for secret in processor.webhook_secret
            ]
            for name, processor in settings.processors.items()
        }
        # By approver.
        self.decision_secrets = {
            name: config.reveal(
                f"approvers.{name}.decision_secret", secret, webhook_signing.parse_secret
            )
            for name, approver in settings.approvers.items()
            if (secret := approver.decision_secret)
        }
        self.carrier_secrets = [
            config.reveal("returns.carrier_secret", secret, webhook_signing.parse_secret)
            for secret in settings.returns.carrier_secret
        ]
        from_slack = settings.slack.signing_secret if settings.slack else None
        self.slack_signing_secret = (
            config.reveal("slack.signing_secret", from_slack, _not_a_token) if from_slack else None
        )

    async def identify(
        self,
        context: Context,
        key: str,
        roles: Collection[Role] = tuple(Role),
        *,
        to_keep_keys: bool = False,
    ) -> Caller:
        """Every interface that agents use asks here. `to_keep_keys` is to make or end one.

        Raises `Unauthenticated`, `Unavailable`, or `TooManyRequests` over an agent's `rate_limit`.
        """
        is_scoped = _SCOPED_KEY.fullmatch(key)
        caller = await self.find_scoped(context, key) if is_scoped else self.find(key)
        return self._admit(context, caller, roles, apart=to_keep_keys and not is_scoped)

    def authenticate(
        self, context: Context, key: str, roles: Collection[Role] = tuple(Role)
    ) -> Actor:
        """The same for the config's keys alone, which needs no ledger."""
        return self._admit(context, self.find(key), roles).actor

    def count_request(self, context: Context, agent_id: str, *, apart: bool = False) -> None:
        """Raises `TooManyRequests`.

        What is counted `apart` has a limit of its own, which no scoped key can use up.
        """
        limit = context.config.settings.agents[agent_id].rate_limit
        if not self.rate_limiter.admit(f"{agent_id}/keys" if apart else agent_id, limit):
            raise TooManyRequests(f"This agent may make {limit} requests a second.")

    def _admit(
        self, context: Context, caller: Caller | None, roles: Collection[Role], apart: bool = False
    ) -> Caller:
        if caller is None:
            raise Unauthenticated(
                "Invalid API key. Send a gateway key (gw_live_... or gw_test_...), "
                "not a processor's, as `Authorization: Bearer KEY`."
            )
        logs.note(key_id=caller.key_id)
        actor = caller.actor
        if actor.role not in roles:
            raise Unauthenticated(f"This is an {actor.role}'s key, which cannot be used here.")
        agent_id = actor.name if actor.role is Role.AGENT else None
        if agent_id:
            self.count_request(context, agent_id, apart=apart)
        if not caller.has_live_key and any(
            one.is_live for one in processors_open_to(context, agent_id)
        ):
            raise Unauthenticated(
                "This is a test key, and the gateway's processor account is live. "
                "The operator can make a live one with `refund-gateway keys new --live`."
            )
        return caller

    def find(self, key: str) -> Caller | None:
        form = _KEY.fullmatch(key)
        if form is None or (actor := self._owners.get(key_hash := hash_key(key))) is None:
            return None
        return Caller(actor, has_live_key=form[1] == "live", key_hash=key_hash)

    async def find_scoped(self, context: Context, key: str) -> Caller:
        """Raises `Unauthenticated` or `Unavailable`."""
        found, now = await context.ledger.read(scoped_keys.by_hash(hash_key(key))), context.clock()
        if not (
            found
            # One from the future was made by a clock that was wrong, and would outlast its term.
            and found.created_at - CLOCK_SKEW <= now < found.expires_at
            and self._owners.get(found.made_by) == Actor(Role.AGENT, found.agent_id)
        ):
            raise Unauthenticated(
                "This scoped key has expired or been ended, or was never made. The application "
                "that holds the agent's key can make another."
            )
        logs.note(scoped_key=found.scope.key_id)
        actor = Actor(Role.AGENT, found.agent_id, found.scope)
        return Caller(actor, has_live_key=key.startswith("gw_live_"), key_hash=found.made_by)


def _not_a_token(secret: str) -> str:
    if secret.startswith(("xox", "xapp-")):
        raise ValueError("this is a token; use the Signing Secret on the app's Basic Information")
    return secret


def _key_owners(settings: Settings) -> Iterator[tuple[str, Actor]]:
    for role, name, hashes in settings.key_holders():
        for key_hash in hashes:
            yield key_hash, Actor(Role(role), name)
