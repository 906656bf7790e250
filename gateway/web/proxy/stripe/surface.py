"""Stripe's API for an agent: what gives value is judged, some calls pass, the rest is refused."""

import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from starlette.convertors import StringConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response

from gateway import pipeline
from gateway.app.runtime import Runtime
from gateway.domain.actions import Verb
from gateway.domain.actors import Actor
from gateway.domain.errors import GatewayError
from gateway.domain.kinds import Kind
from gateway.domain.records import ProcessorReply, RequestRecord
from gateway.domain.requests import PaymentRef, RefundRequest
from gateway.pipeline import Context
from gateway.processors.stripe import API_VERSION, StripeProcessor, actions, objects
from gateway.services.passthrough.stripe import STRIPE_READS, StripePassthrough
from gateway.web.forms import Pairs, read_form
from gateway.web.proxy.base import GATEWAY_ID, Refusal, Surface, for_reply, named_processor
from gateway.web.proxy.stripe.params import (
    StripeHeaders,
    expansions,
    parse_balance_credit,
    parse_credit_note,
    parse_refund,
    read_headers,
)

STRIPE_JUDGED = {
    "POST /v1/refunds": Kind.REFUND,
    "POST /v1/charges/{id}/refund": Kind.REFUND,
    "POST /v1/charges/{id}/refunds": Kind.REFUND,
    "POST /v1/credit_notes": Kind.CREDIT_NOTE,
    "POST /v1/customers/{id}/balance_transactions": Kind.BALANCE_CREDIT,
}
# The id in the middle of a path.
_PARENT = re.compile(r"(?<=/v1/charges/)[^/]+|(?<=/v1/customers/)[^/]+")
_OWN_REQUEST = re.compile(
    rf"GET /v1/(?:refunds|credit_notes|customers/[^/]+/balance_transactions|actions)/{GATEWAY_ID}"
)


class _StripeVersion(StringConvertor):
    regex = "[12]"


register_url_convertor("stripe_version", _StripeVersion())


@dataclass(frozen=True, slots=True)
class _Caller:
    context: Context
    agent: Actor
    stripe: StripeProcessor
    headers: StripeHeaders


class StripeSurface(Surface):
    routes = (*STRIPE_JUDGED, *(f"GET {path}" for path in STRIPE_READS))

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, StripeFormatter())
        self._passthrough = StripePassthrough()

    @staticmethod
    def path(mount: str | None) -> str:
        return "/v{version:stripe_version}/{rest:path}"

    async def handle(self, request: Request, agent: Actor) -> Response:
        call = "{} /v{version}/{rest}".format(request.method, **request.path_params)
        headers, named = read_headers(request.headers), named_processor(request.headers)
        if route := _OWN_REQUEST.fullmatch(call):
            return await self.outcome(agent, route["id"])
        stripe = pipeline.route_by_kind(
            self.runtime.context, agent.name, StripeProcessor.kind, named
        )
        assert isinstance(stripe, StripeProcessor)
        caller = _Caller(self.runtime.context, agent, stripe, headers)
        if kind := STRIPE_JUDGED.get(_PARENT.sub("{id}", call, count=1)):
            return await self._submit(request, caller, call, kind)
        granted = caller.context.config.policies[agent.name].actions
        recipes, target = actions.on_route(call, granted)
        if not recipes:
            return for_reply(await self._relay(caller, call, lambda: read_form(request)))
        pairs = await read_form(request)
        if recipe := next((one for one in recipes if one.is_asked_by(dict(pairs))), None):
            return await self._act(caller, recipe.verb, target, pairs)
        return for_reply(await self._relay(caller, call, _given(pairs)))

    async def _act(self, caller: _Caller, verb: Verb, target: str, pairs: Pairs) -> Response:
        expand, headers = expansions(pairs), caller.headers
        request = actions.request_for(
            verb,
            PaymentRef(id=target, param="id"),
            (pair for pair in pairs if pair not in expand),
            agent_id=caller.agent.name,
            interface="stripe",
            processor_id=caller.stripe.id,
            account=headers.account,
        )
        request = replace(request, idempotency_key=headers.idempotency_key)
        response = self.answers.for_outcome(await self.submit(caller.agent, request))
        # It is sent in the version that it was priced in, which may not be the caller's.
        is_as_asked = not expand and headers.api_version in (None, API_VERSION)
        if response.status_code != 200 or is_as_asked:
            return response
        assert request.action is not None
        path = f"{request.action.acts_on}s/{target}"
        return await self._reread(caller, response, path, expand, bytes(response.body).decode())

    async def _submit(self, request: Request, caller: _Caller, call: str, kind: Kind) -> Response:
        pairs = await read_form(request)
        outcome = await self.submit(caller.agent, _parse(pairs, caller, call, kind))
        response, charge = self.answers.for_outcome(outcome), outcome.record.movement.payment_id
        answers_with_charge, expand = call.endswith("/refund"), expansions(pairs)
        if response.status_code != 200 or not (answers_with_charge or expand):
            return response

        body = bytes(response.body).decode()
        made = json.loads(body)
        listed_in = "refunds" if kind is Kind.REFUND else call.removeprefix("POST /v1/")
        path = f"{listed_in}/{made['id']}"
        if answers_with_charge:
            path = f"charges/{charge}"
            refunds = {"object": "list", "data": [made]}
            body = json.dumps({"id": charge, "object": "charge", "refunds": refunds})
        return await self._reread(caller, response, path, expand, body)

    async def _reread(
        self, caller: _Caller, response: Response, path: str, expand: Pairs, otherwise: str
    ) -> Response:
        """`expand` is kept off the call that gives value, where a bad one could make what was given
        look refused. For the same reason, a read that fails here is no error."""
        body = otherwise
        with suppress(GatewayError):
            reply = await self._relay(caller, f"GET /v1/{path}", _given(expand))
            body = reply.body if reply.status == 200 else body
        del response.headers["content-length"]
        return Response(body, 200, response.headers)

    async def _relay(
        self, caller: _Caller, call: str, read_params: Callable[[], Awaitable[Pairs]]
    ) -> ProcessorReply:
        return await self._passthrough.relay(
            caller.context,
            caller.agent,
            caller.stripe,
            call,
            read_params,
            account=caller.headers.account,
            api_version=caller.headers.api_version,
            idempotency_key=caller.headers.idempotency_key,
        )


def _given(pairs: Pairs) -> Callable[[], Awaitable[Pairs]]:
    async def read() -> Pairs:
        return pairs

    return read


def _parse(pairs: Pairs, caller: _Caller, call: str, kind: Kind) -> RefundRequest:
    asker: dict[str, Any] = {"agent_id": caller.agent.name, "processor_id": caller.stripe.id}
    parent = "".join(_PARENT.findall(call))
    if kind is Kind.BALANCE_CREDIT:
        request = parse_balance_credit(pairs, caller.headers, customer=parent, **asker)
    elif kind is Kind.CREDIT_NOTE:
        request = parse_credit_note(pairs, caller.headers, **asker)
    else:
        request = parse_refund(pairs, caller.headers, charge=parent or None, **asker)
    # Stripe itself adds up a credit note that has no amount.
    lacks_amount = request.kind is Kind.REFUND and request.legs[0].amount is None
    return pipeline.with_claim(caller.context, request, sets_amount=lacks_amount)


class StripeFormatter:
    kind = StripeProcessor.kind

    def error(self, refusal: Refusal) -> Response:
        error = {
            "type": _type_of(refusal),
            "code": refusal.code,
            "message": refusal.message,
            **({"param": refusal.param} if refusal.param else {}),
            "gateway": refusal.details,
        }
        # stripe-node retries without reading the answer, and the open socket keeps it from exiting.
        headers = (
            {"Stripe-Should-Retry": "false"} if refusal.status < 500 else {"Connection": "close"}
        )
        body = json.dumps({"error": error})
        return Response(body, refusal.status, headers, media_type="application/json")

    def paid(self, record: RequestRecord) -> dict[str, Any]:
        movement, amount = record.movement, objects.to_stripe(record.amount)
        if movement.action and movement.kind is Kind.ACTION:
            return {"id": movement.action.target, "object": movement.action.acts_on}
        made = {
            "id": movement.processor_refund_id or record.id,
            "currency": record.amount.currency.lower(),
        }
        if movement.kind is Kind.BALANCE_CREDIT:
            kind = "customer_balance_transaction"
            return made | {"object": kind, "amount": -amount, "customer": movement.payment_alias}
        if movement.kind is Kind.CREDIT_NOTE:
            invoice = movement.payment_alias or movement.payment_id
            return made | {"object": movement.kind, "amount": amount, "invoice": invoice}
        return made | {
            "object": movement.kind,
            "amount": amount,
            "charge": movement.payment_id,
            "status": record.state,
        }


def _type_of(refusal: Refusal) -> str:
    if refusal.code == "idempotency_conflict":
        return "idempotency_error"
    return "invalid_request_error" if refusal.status < 500 else "api_error"
