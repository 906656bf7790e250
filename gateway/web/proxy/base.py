"""What every surface does with a call: find the agent, and answer whatever happens.

Only an error status raises in every SDK, so that is how the gateway says anything but "paid". No
request header is forwarded as it came.
"""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from gateway import pipeline
from gateway.app.runtime import Runtime
from gateway.auth.keys import check_scoped_if_required
from gateway.domain import errors
from gateway.domain.actors import Actor, Role
from gateway.domain.decisions import FROZEN
from gateway.domain.errors import GatewayError, TooManyRequests, Unauthenticated
from gateway.domain.inputs import invalid
from gateway.domain.kinds import Kind
from gateway.domain.records import ProcessorReply, RequestRecord
from gateway.domain.requests import RefundRequest, Repeat
from gateway.domain.states import IN_DOUBT, PAID, State
from gateway.domain.time import iso
from gateway.domain.wording import explain, explain_duplicate
from gateway.ledger import CommitInDoubt
from gateway.pipeline import Outcome
from gateway.processors.base import Processor
from gateway.support import logs
from gateway.web.forms import BodyTooLarge

_NOTHING_MOVED = "This call moved no money."
_PLAIN_WORD = re.compile("v[0-9]{1,2}|[a-z_]{0,30}")

GATEWAY_ID = r"(?P<id>ref_[0-9A-Za-z]{1,64})"


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    code: str
    message: str
    # The error's `gateway` object.
    details: dict[str, Any]
    param: str | None = None


# A bug may have struck at any step, so nothing can be promised.
CRASH = Refusal(
    503,
    "outcome_unknown",
    "The gateway failed unexpectedly, and money may have moved. "
    "Repeating the same call is safe and gives the outcome.",
    {"money_moved": "unknown"},
)


class Formatter(Protocol):
    """How one kind of processor words an outcome."""

    kind: str

    def error(self, refusal: Refusal) -> Response: ...

    def paid(self, record: RequestRecord) -> dict[str, Any]:
        """For what was paid and has no answer of this processor's to pass on."""


@dataclass(frozen=True, slots=True)
class Answers:
    formatter: Formatter
    processors: Mapping[str, Processor]

    def for_outcome(self, outcome: Outcome) -> Response:
        record = outcome.record
        if outcome.repeat is Repeat.DUPLICATE:
            response = self._about(record, 400, "duplicate_refund", explain_duplicate(record))
        elif not record.may_be_retried:
            response = self.for_record(record)
        elif reply := record.movement.reply:
            response = _marked(for_reply(reply), record)
        else:
            response = self._about(record, 503, "gateway_unavailable", explain(record))
        if outcome.repeat is Repeat.REPLAY:
            response.headers["Idempotent-Replayed"] = "true"
        return response

    def for_record(self, record: RequestRecord) -> Response:
        """How it stands. Only "unknown" invites a retry, so that polling comes to an end."""
        if reply := self._reply_to_pass_on(record):
            return _marked(for_reply(reply), record)
        if record.state in PAID:
            return _marked(JSONResponse(self.formatter.paid(record)), record)
        if record.state is State.HELD:
            status, code = 403, "approval_pending"
        elif record.state in IN_DOUBT:
            status, code = 503, "outcome_unknown"
        elif record.state in (State.FAILED, State.PARTIALLY_PAID):
            status, code = 400, "action_failed" if record.request.action else "refund_failed"
        elif record.state is State.DENIED and FROZEN in record.evaluation.decision.enforced_ids:
            status, code = 403, "agent_frozen"
        else:
            status, code = 403, "action_denied" if record.request.action else "refund_denied"
        return self._about(record, status, code, explain(record))

    def for_refusal(self, refusal: Refusal) -> Response:
        response = self.formatter.error(refusal)
        if refusal.status == 401:
            response.headers["WWW-Authenticate"] = 'Bearer realm="refund-gateway"'
        elif refusal.status == 429:
            response.headers["Retry-After"] = "1"
        return response

    def _reply_to_pass_on(self, record: RequestRecord) -> ProcessorReply | None:
        movement = record.movement
        processor = self.processors.get(movement.processor_id)
        is_ours = processor is not None and processor.kind == self.formatter.kind
        if not is_ours or movement.unsent or record.is_split or record.is_unrefunded_cancellation:
            return None
        # A refund's body says that it died. A credit note's says "issued" all the same.
        has_died = movement.processor_refund_id and movement.state not in PAID
        return None if has_died and movement.kind is Kind.CREDIT_NOTE else movement.reply

    def _about(self, record: RequestRecord, status: int, code: str, message: str) -> Response:
        details = {
            "id": record.id,
            "state": record.state,
            "money_moved": record.money_moved,
            "rules": record.evaluation.decision.enforced_ids,
        }
        if record.movement.made:
            details["processor_refund_id"] = record.movement.made
        if approval := record.approval:
            details |= {"approval_id": approval.id, "expires_at": iso(approval.expires_at)}
            if approval.note:
                details["note"] = approval.note
        return _marked(self.for_refusal(Refusal(status, code, message, details)), record)


def for_reply(reply: ProcessorReply) -> Response:
    headers = {"Request-Id": reply.request_id} if reply.request_id else {}
    return Response(reply.body, reply.status, headers, media_type="application/json")


def refusal_of(error: errors.GatewayError) -> Refusal:
    param, advice = None, ""
    match error:
        case CommitInDoubt():
            return CRASH
        case errors.InvalidRequest():
            status = {errors.NotFound: 404, BodyTooLarge: 413}.get(type(error), 400)
            code, param = error.code or "invalid_request", error.param
        case errors.IdempotencyConflict():
            status, code = 400, "idempotency_conflict"
        case errors.NotAllowed():
            status, code = 403, error.code
        case Unauthenticated():
            status, code = 401, "invalid_api_key"
        case TooManyRequests():
            status, code, advice = 429, "rate_limit", " Wait a second and try again."
        case _:
            status, code, advice = 503, "gateway_unavailable", " It may be retried."
    return Refusal(status, code, f"{error} {_NOTHING_MOVED}{advice}", {"money_moved": "no"}, param)


def _marked(response: Response, record: RequestRecord) -> Response:
    # In headers, because the processor's own bodies pass through unchanged.
    response.headers["Gateway-Id"] = record.id
    response.headers["Gateway-Money-Moved"] = record.money_moved
    return response


class Surface(ABC):
    """An ASGI app, so that every method reaches it and is answered in the processor's shape."""

    # The routes that it serves, as in `GET /v2/refunds/{id}`. A span may name only their words.
    routes: ClassVar[Collection[str]]

    def __init__(self, runtime: Runtime, formatter: Formatter) -> None:
        self.runtime = runtime
        self._formatter = formatter

    @property
    def answers(self) -> Answers:
        return Answers(self._formatter, self.runtime.context.processors)

    @staticmethod
    def path(mount: str | None) -> str:
        """At the registry's `mount`. What follows that is the path parameter `rest`."""
        return f"/{mount}/{{rest:path}}"

    def presented_key(self, request: Request) -> str:
        """From `Bearer KEY`, `Basic base64(KEY:)`, or the `Basic KEY` that Stripe also takes."""
        scheme, credentials = _authorization(request.headers)
        if scheme == "bearer" or (scheme == "basic" and credentials.startswith("gw_")):
            return credentials
        return basic_credentials(request.headers)[0]

    @abstractmethod
    async def handle(self, request: Request, agent: Actor) -> Response:
        """Raises `GatewayError`."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, agent = Request(scope, receive), None
        try:
            context, key = self.runtime.context, self.presented_key(request)
            actor = (await self.runtime.keys.identify(context, key, [Role.AGENT])).actor
            agent = actor.name
            check_scoped_if_required(context, actor)
            response = await self.handle(request, actor)
        except GatewayError as error:
            refusal = refusal_of(error)
            response = self.answers.for_refusal(refusal)
            logs.info(
                "refused",
                agent=agent,
                method=request.method,
                route=_outline(request),
                status=refusal.status,
                code=refusal.code,
            )
        except Exception:
            logs.exception("request_crashed", agent=agent)
            response = self.answers.for_refusal(CRASH)
        await response(scope, receive, send)

    async def submit(self, agent: Actor, request: RefundRequest) -> Outcome:
        scoped = replace(request, scope=agent.scope) if agent.scope else request
        return await pipeline.submit(self.runtime.context, scoped)

    async def outcome(self, agent: Actor, gateway_id: str) -> Response:
        context = self.runtime.context
        record = await pipeline.find_outcome(context, agent.name, gateway_id, agent.scope)
        return self.answers.for_record(record)


def _outline(request: Request) -> str:
    """The route without its ids: a path can hold anything that the caller sent, a link included."""
    words = request.path_params["rest"].split("/")[:4]
    return "/".join(word if _PLAIN_WORD.fullmatch(word) else "{id}" for word in words)


def _authorization(headers: Headers) -> tuple[str, str]:
    scheme, _, credentials = headers.get("authorization", "").strip().partition(" ")
    return scheme.lower(), credentials.strip()


def basic_credentials(headers: Headers) -> tuple[str, str]:
    """The user name and the password, each empty if it is not there."""
    scheme, credentials = _authorization(headers)
    try:
        decoded = base64.b64decode(credentials, validate=True).decode() if scheme == "basic" else ""
    except ValueError:
        decoded = ""
    user, _, password = decoded.partition(":")
    return user, password


def named_processor(headers: Headers) -> str | None:
    """Which of several accounts of one kind is meant."""
    rule = "it must be the name of a processor in the config"
    return single(headers, "Gateway-Processor", r"[\w-]{1,64}", rule)


def single(headers: Headers, name: str, pattern: str, rule: str) -> str | None:
    values = headers.getlist(name)
    if not values:
        return None
    if len(values) > 1:
        raise invalid(name, "the header was given more than once")
    if not re.fullmatch(pattern, values[0], re.ASCII):
        raise invalid(name, rule)
    return values[0]
