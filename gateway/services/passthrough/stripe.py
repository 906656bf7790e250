"""What passes to Stripe: support reads, and the writes that `allow_routes` grants."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlencode

from gateway import pipeline
from gateway.config.extra_routes import EXTRA_ROUTES
from gateway.domain.actors import Actor
from gateway.domain.errors import NotAllowed
from gateway.domain.ids import digest, new_id
from gateway.domain.records import ProcessorReply
from gateway.domain.scopes import namespace
from gateway.ledger import LedgerUnavailable, controls, journal
from gateway.pipeline import Context
from gateway.processors.stripe import StripeProcessor
from gateway.services.passthrough.base import Passthrough, any_of, relayed
from gateway.services.scoped_calls import stripe_calls
from gateway.services.scoped_calls.gatekeeper import Gatekeeper
from gateway.support import logs
from gateway.support.http import NeverSent

# `{id}` also covers `search` and `preview`, on the resources that have them.
STRIPE_READS = (
    "/v1/balance_transactions/{id}",
    "/v1/charges",
    "/v1/charges/{id}",
    "/v1/charges/{id}/refunds",
    "/v1/charges/{id}/refunds/{id}",
    "/v1/checkout/sessions",
    "/v1/checkout/sessions/{id}",
    "/v1/checkout/sessions/{id}/line_items",
    "/v1/credit_notes",
    "/v1/credit_notes/{id}",
    "/v1/credit_notes/{id}/lines",
    "/v1/customers",
    "/v1/customers/{id}",
    "/v1/customers/{id}/balance_transactions",
    "/v1/customers/{id}/balance_transactions/{id}",
    "/v1/disputes",
    "/v1/disputes/{id}",
    "/v1/invoice_payments",
    "/v1/invoice_payments/{id}",
    "/v1/invoices",
    "/v1/invoices/{id}",
    "/v1/invoices/{id}/lines",
    "/v1/payment_intents",
    "/v1/payment_intents/{id}",
    "/v1/prices",
    "/v1/prices/{id}",
    "/v1/products",
    "/v1/products/{id}",
    "/v1/refunds",
    "/v1/refunds/{id}",
    "/v1/subscription_items",
    "/v1/subscription_items/{id}",
    "/v1/subscriptions",
    "/v1/subscriptions/{id}",
)
_STRIPE_READ = any_of(f"GET {path}" for path in STRIPE_READS)

_Pairs = list[tuple[str, str]]


class StripePassthrough(Passthrough):
    async def relay(
        self,
        context: Context,
        agent: Actor,
        stripe: StripeProcessor,
        call: str,
        read_params: Callable[[], Awaitable[_Pairs]],
        *,
        account: str | None,
        api_version: str | None,
        idempotency_key: str | None,
    ) -> ProcessorReply:
        agent_id, scope = agent.name, agent.scope
        granted = context.config.settings.agents[agent_id].allow_routes
        write = next((route for route in granted if any_of([route]).fullmatch(call)), None)
        if write is None and not _STRIPE_READ.fullmatch(call):
            actions = sorted(context.config.policies[agent_id].actions)
            also = f" This agent's actions are: {', '.join(actions)}." if actions else ""
            raise NotAllowed(
                f"The gateway does not allow {call[:120]}. It takes refunds at POST /v1/refunds, "
                f"credit notes, balance credits, and reads of payments and customers.{also} For "
                "anything else, ask a person.",
                code="route_not_allowed",
            )
        pipeline.check_access(context, agent_id, stripe.id, account)
        pairs = await read_params()
        if write:
            _check_parameters(write, pairs)
            if await context.ledger.read(controls.is_frozen(agent_id)):
                raise NotAllowed("An operator has frozen this agent.", code="agent_frozen")

        method, path = call.split(" ")
        # Namespaced, so that an agent can collide neither with another nor with the gateway.
        key = idempotency_key if method == "POST" else None

        async def pass_on(pairs: _Pairs) -> ProcessorReply:
            ask = partial(
                stripe.api.call,
                method,
                path,
                urlencode(pairs),
                account=account,
                api_version=api_version,
                idempotency_key=key and f"agent-{digest(agent_id, key, *namespace(scope))}",
            )
            if write is None:
                return await relayed("Stripe", ask())
            about = _about(context, stripe, write, path, pairs, account)
            asking = _on_record(context, agent, about, ask)
            status, doubt = None, " The change may or may not have been made."
            try:
                reply = await relayed("Stripe", asking, doubt)
                status = reply.status
            finally:
                named = write.replace("{id}", _subscription_in(path) or "{id}")
                logs.info("extra_route", agent=agent_id, call=named, status=status)
            return reply

        async with self._slots:
            if scope is None:
                return await pass_on(pairs)
            keeper = Gatekeeper(context, agent_id, scope, stripe.id, stripe.owners, account)
            return await stripe_calls.answer(keeper, call, pairs, pass_on)


def _check_parameters(route: str, pairs: _Pairs) -> None:
    vetted = EXTRA_ROUTES[route]
    for name, value in pairs:
        if name not in vetted:
            message = f"{route} may not carry {name[:80]}. It may carry: {', '.join(vetted)}."
        elif vetted[name] not in (None, value.lower()):
            message = f"On {route}, {name} may only be {vetted[name]}."
        else:
            continue
        raise NotAllowed(message, code="route_not_allowed")


def _subscription_in(path: str) -> str | None:
    """Only what has the shape of Stripe's ids: an agent that guesses one may write a name."""
    found = re.fullmatch(r"/v1/subscriptions/(sub_[A-Za-z0-9]{14,32})", path)
    return found[1] if found else None


def _about(
    context: Context,
    stripe: StripeProcessor,
    route: str,
    path: str,
    pairs: _Pairs,
    account: str | None,
) -> dict[str, object]:
    """The parameters' values and a customer's id are personal, and the journal is never erased."""
    target, is_plain = path.rpartition("/")[2], _subscription_in(path)
    return {
        "route": route,
        "processor": stripe.id,
        "account": account,
        **({"object": target} if is_plain else {"object_key": context.ledger.payer_key(target)}),
        "parameters": sorted({name for name, _ in pairs}),
    }


async def _on_record(
    context: Context,
    agent: Actor,
    about: dict[str, object],
    ask: Callable[[], Awaitable[ProcessorReply]],
) -> ProcessorReply:
    """The call leaves only once the journal has it. With no outcome there, it may have acted."""
    shared = {"write": new_id("wrt", context.clock()), "route": about["route"]}

    async def note(kind: str, detail: dict[str, object]) -> None:
        entry = journal.Entry(context.clock(), kind, str(agent), None, shared | detail)
        await context.ledger.write(lambda tx: journal.append(tx, entry))

    await note("write_asked", about | ({"key": agent.scope.key_id} if agent.scope else {}))
    ending: dict[str, object] = {"outcome": "unknown"}
    try:
        reply = await ask()
        outcome = {2: "made", 4: "refused"}.get(reply.status // 100, "unknown")
        ending = {"outcome": outcome, "status": reply.status, "processor_request": reply.request_id}
        return reply
    except NeverSent:
        ending = {"outcome": "not_sent"}
        raise
    finally:
        try:
            await note("write_ended", ending)
        except LedgerUnavailable:  # The agent must still hear what the processor did.
            logs.warning("write_outcome_not_recorded", **shared, **ending)
