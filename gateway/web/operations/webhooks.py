"""Webhook endpoints. Only operators choose where the gateway sends anything."""

from typing import Literal

from pydantic import Field

from gateway.delivery import admin
from gateway.domain.actors import Role
from gateway.web.operations import fields
from gateway.web.operations.arguments import Arguments
from gateway.web.operations.operation import Call, operation
from gateway.web.operations.views import Resource, Time, View


class NewWebhook(Arguments):
    url: str = Field(max_length=admin.MAX_URL_LENGTH)
    events: fields.ListOf[fields.Name] | None = Field(None, description="By default, all.")
    secret: str | None = Field(None, description="At least 16 characters. By default, one is made.")
    active: fields.Flag = True


class NamedWebhook(Arguments):
    webhook_id: fields.Id


class Webhook(Resource):
    url: str
    events: list[str]
    active: bool
    created_by: str
    created_at: Time


class CreatedWebhook(Webhook):
    secret: str = Field(description="It is never shown again.")


class Deleted(View):
    id: str
    deleted: Literal[True] = True


@operation(Role.OPERATOR, changes_things=True)
async def create_webhook(call: Call, arguments: NewWebhook) -> CreatedWebhook:
    """Have signed events posted to a URL."""
    made, secret = await admin.subscribe(call.context, str(call.actor), **dict(arguments))
    return CreatedWebhook(**dict(Webhook.model_validate(made, from_attributes=True)), secret=secret)


@operation(Role.OPERATOR)
async def list_webhooks(call: Call, arguments: Arguments) -> list[Webhook]:
    """List the endpoints that were added through the API, without those in the config file."""
    every = await admin.list_subscriptions(call.context)
    return [Webhook.model_validate(one, from_attributes=True) for one in every]


@operation(Role.OPERATOR, changes_things=True)
async def delete_webhook(call: Call, arguments: NamedWebhook) -> Deleted:
    """Remove an endpoint, and drop what has not reached it yet."""
    await admin.unsubscribe(call.context, str(call.actor), arguments.webhook_id)
    return Deleted(id=arguments.webhook_id)
