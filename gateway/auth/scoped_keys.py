"""Makes and ends scoped keys, which an agent's application hands to its model."""

import unicodedata
from dataclasses import dataclass, field
from datetime import timedelta

from gateway import pipeline
from gateway.auth.keys import Caller, hash_key, new_key
from gateway.domain import inputs
from gateway.domain.errors import InvalidRequest, NotFound
from gateway.domain.ids import new_id
from gateway.domain.scopes import CustomerScope
from gateway.ledger import Transaction, scoped_keys
from gateway.ledger.db.sql import Query
from gateway.ledger.scoped_keys import ScopedKey
from gateway.pipeline import Context
from gateway.registry import PROCESSORS

# How long after its expiry an operator can still see whose key it was that made an attempt.
_SUSPECTS_KEPT = timedelta(days=30)
_BATCH_SIZE = 100


@dataclass(frozen=True, slots=True)
class Made:
    key: ScopedKey
    # Only its hash is kept.
    secret: str = field(repr=False)


async def make(
    context: Context,
    maker: Caller,
    *,
    customer: str | None,
    processor: str | None,
    email: str | None,
    reference: str | None,
    lifetime: timedelta,
) -> Made:
    """For either a customer's id or an address. It reads no processor. Raises `GatewayError`."""
    assert maker.actor.scope is None
    agent_id, now = maker.actor.name, context.clock()
    scope = CustomerScope(
        key_id=new_id("key", now),
        customer=customer,
        processor_id=customer and _processor_of(context, agent_id, customer, processor),
        email=email and _address(email),
        reference=inputs.optional_text("reference", reference),
    )
    key = ScopedKey(
        scope=scope,
        agent_id=agent_id,
        made_by=maker.key_hash,
        created_at=now,
        expires_at=now + lifetime,
    )
    secret = new_key(live=maker.has_live_key, scoped=True)
    owner_key = context.ledger.payer_key(scope.owner.name)
    await context.ledger.write(lambda tx: scoped_keys.add(tx, key, hash_key(secret), owner_key))
    return Made(key, secret)


def _processor_of(context: Context, agent_id: str, customer: str, named: str | None) -> str:
    for kind, entry in PROCESSORS.items():
        if entry.customer_prefix and customer.startswith(entry.customer_prefix):
            return pipeline.route_by_kind(context, agent_id, kind, named).id
    # An id with no prefix is no customer's at a processor whose ids have one, default or not.
    open_to_it = pipeline.processors_open_to(context, agent_id)
    fitting = [one.id for one in open_to_it if not PROCESSORS[one.kind].customer_prefix]
    settings = context.config.settings
    default = settings.agents[agent_id].default_processor or settings.server.default_processor
    if named or not fitting or default in fitting:
        return pipeline.route(context, agent_id, "", named).id
    if len(fitting) > 1:
        message = f"This customer could be at {' or '.join(fitting)}. Say which processor is meant."
        raise InvalidRequest(message, param="processor", code="processor_ambiguous")
    return fitting[0]


def _address(given: str) -> str:
    email = inputs.required_text("email", given)
    # The Kelvin sign is not in normal form, and in lower case would be someone else's `k`.
    if not all(email.partition("@")) or not unicodedata.is_normalized("NFC", email):
        raise inputs.invalid("email", "it must be an email address")
    return email.lower()


async def end(context: Context, agent_id: str, key_id: str) -> None:
    """Ending twice is no error. Raises `InvalidRequest`."""
    if not key_id.startswith("key_"):
        # It may be the secret, so it is not quoted.
        raise inputs.invalid("id", "give the key's id (key_...), not the key. Nothing was ended")

    def write(tx: Transaction) -> None:
        key = tx.read(scoped_keys.find(key_id))
        if key is None or key.agent_id != agent_id:
            raise NotFound(f"No such scoped key: '{key_id[:80]}'. It may have expired.", param="id")
        scoped_keys.end(tx, key_id)

    await context.ledger.write(write)


async def trim(context: Context) -> None:
    """One pass of the background worker."""
    kept = min(_SUSPECTS_KEPT, context.config.settings.server.retention or _SUSPECTS_KEPT)

    def stale() -> Query[list[str]]:
        # By the clock as it is now, or a key made since it jumped would seem too far ahead.
        now = context.clock()
        return scoped_keys.stale(now, now - kept, _BATCH_SIZE)

    def remove(tx: Transaction) -> None:
        for key_id in tx.read(stale()):
            scoped_keys.remove(tx, key_id)

    # Most passes find nothing, and a read does not take the write lock.
    while await context.ledger.report(stale()):
        await context.ledger.write(remove)
