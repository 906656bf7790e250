"""Keys that reach one customer. They are for the merchant's application, and are no MCP tools."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from gateway.auth import scoped_keys
from gateway.domain.actors import Role
from gateway.ledger import scoped_keys as stored
from gateway.web.operations import fields
from gateway.web.operations.arguments import Arguments, BadArgument
from gateway.web.operations.operation import Call, operation
from gateway.web.operations.views import Time, View
from gateway.web.operations.webhooks import Deleted


class NewScopedKey(Arguments):
    customer: fields.Id | None = Field(None, description="The processor's id for the customer.")
    processor: fields.Id | None = Field(
        None, description="Where `customer` is known. With several, give it for any id but cus_...."
    )
    email: fields.Name | None = Field(
        None, description="In place of `customer`: an address that you know to be theirs."
    )
    reference: fields.Name | None = Field(
        None, description="Such as a ticket. Approvers see it as verified."
    )
    expires_in_seconds: Annotated[int, Field(ge=1, le=86_400), fields.WHOLE] = 3600

    @model_validator(mode="after")
    def _is_for_one_customer(self) -> Self:
        if (self.customer is None) == (self.email is None):
            raise BadArgument("customer", "give either it or email")
        if self.email and self.processor:
            raise BadArgument("processor", "it goes only with customer")
        return self


class NamedScopedKey(Arguments):
    id: fields.Id = Field(description="key_..., and not the key itself.")


class ScopedKey(View):
    id: str
    key: str = Field(description="It is never shown again.", repr=False)
    expires_at: Time


class Attempt(View):
    """A scoped key named something that is not its customer's, and was told that there is none."""

    at: Time
    agent: str
    key_id: str
    object: str = Field(description="What it named, such as `charge` or `return`.")
    object_id: str | None = Field(description="Null for a customer.")
    customer: str | None = Field(description="The key's id or email, until that is erased.")
    reference: str | None


@operation(Role.AGENT, changes_things=True)
async def create_scoped_key(call: Call, arguments: NewScopedKey) -> ScopedKey:
    """Make a key that works wherever yours does, and reaches only one customer."""
    given = dict(arguments)
    lifetime = timedelta(seconds=given.pop("expires_in_seconds"))
    made = await scoped_keys.make(call.context, call.caller, lifetime=lifetime, **given)
    return ScopedKey(id=made.key.scope.key_id, key=made.secret, expires_at=made.key.expires_at)


@operation(Role.AGENT, changes_things=True)
async def end_scoped_key(call: Call, arguments: NamedScopedKey) -> Deleted:
    """End a scoped key. What it has asked for, such as a held refund, stands."""
    await scoped_keys.end(call.context, call.actor.name, arguments.id)
    return Deleted(id=arguments.id)


@operation(Role.OPERATOR)
async def list_scoped_key_attempts(call: Call, arguments: fields.Paged) -> list[Attempt]:
    """List the times that a scoped key named what is another customer's, newest first."""
    attempts = await call.context.ledger.report(stored.attempts(arguments.limit, arguments.offset))
    return [await _view(call, attempt) for attempt in attempts]


async def _view(call: Call, attempt: stored.Attempt) -> Attempt:
    key = await call.context.ledger.read(stored.find(attempt.key_id))
    return Attempt(
        at=attempt.at,
        agent=attempt.agent_id,
        key_id=attempt.key_id,
        object=attempt.kind,
        object_id=attempt.object_id,
        customer=key.scope.owner.name if key else None,
        reference=key.scope.reference if key else None,
    )
