"""Returns and store credit through the service functions, on a running deployment."""

import json

from gateway.auth.webhook_signing import new_secret
from gateway.domain.actors import Actor, Role
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.returns import ReturnItem
from gateway.pipeline import refund
from gateway.services import store_credit
from gateway.services.returns import intake, lifecycle
from tests.helpers.checks import code
from tests.helpers.deployment import AGENT, OTHER_AGENT

BOT = Actor(Role.AGENT, AGENT)
OTHER_BOT = Actor(Role.AGENT, OTHER_AGENT)
OPS = Actor(Role.OPERATOR, "ops")
FINANCE = Actor(Role.APPROVER, "finance")
BOOTS = ReturnItem(sku="boots-42", reason="wrong_size")


def call(gateway, service, actor, *arguments, **options):
    return gateway.run(service(gateway.runtime.context, actor, *arguments, **options))


def issue(gateway, amount=3000, *, actor=BOT, **order):
    order = {"customer_id": "shopper-1", "credit_type": "goodwill"} | order
    return call(
        gateway, store_credit.issue, actor, store_credit.CreditOrder(amount=amount, **order), "api"
    )


def open_return(gateway, charge=None, *, actor=BOT, **order):
    order = {"items": [BOOTS], "payment_id": charge and charge["id"]} | order
    return call(gateway, intake.create, actor, intake.ReturnOrder(**order)).rma


def refund_for(gateway, rma, *amounts_by_charge, agent=AGENT, **request):
    """Ask for a refund that names the return. Each leg is a charge and an amount."""
    legs = tuple(
        Leg(
            processor_id="stripe",
            payment_refs=(PaymentRef(id=charge["id"], param="transactionId"),),
            amount=amount,
        )
        for charge, amount in amounts_by_charge
    )
    asked = RefundRequest(agent_id=agent, interface="api", legs=legs, return_id=rma.id, **request)
    return gateway.run(refund.submit(gateway.runtime.context, asked)).record


def move(gateway, rma, *statuses, **details):
    for status in statuses:
        rma = call(gateway, lifecycle.update, OPS, rma.id, status=status, **details)
    return rma


def inspect(gateway, rma, *, passed=True, notes=None):
    move(gateway, rma, "approved", "delivered")
    return call(gateway, lifecycle.inspect, OPS, rma.id, passed=passed, notes=notes)


def subscribe(deployment, receiver):
    """Have every event announced. It needs a start."""
    (deployment.directory / "events.key").write_text(new_secret())
    return deployment.configure(
        webhooks={"all": {"url": receiver.url, "secret": "file:events.key"}}
    )


def announced(gateway, prefix):
    """The events whose type starts so, in no particular order."""
    events = (json.loads(body) for (body,) in gateway.sql("SELECT body FROM events"))
    return [event for event in events if event["type"].startswith(prefix)]


def logged(gateway, prefix):
    entries = gateway.sql("SELECT kind, actor FROM journal ORDER BY sequence")
    return [(kind, actor) for kind, actor in entries if kind.startswith(prefix)]


def strand(gateway, monkeypatch, charge):
    """Leave a refund reserved and unsent, as a crash would."""

    async def die(context, record):
        return record

    with monkeypatch.context() as patched:
        patched.setattr("gateway.pipeline.refund.send", die)
        assert code(gateway.refund(charge, 2000, key="once")) == "outcome_unknown"
    gateway.stop()
