"""Signed decisions from other systems, such as a help desk."""

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from gateway.app.runtime import Runtime
from gateway.auth import webhook_signing
from gateway.domain.errors import BadSignature, Conflict, InvalidRequest, NotFound, Unavailable
from gateway.domain.records import RequestRecord
from gateway.domain.wording import summarise
from gateway.ledger import CommitInDoubt
from gateway.pipeline import ApprovalResult, Effect
from gateway.services import signed_decisions
from gateway.services.signed_decisions import Replayed, SignedDecision
from gateway.support import logs
from gateway.web.forms import BodyTooLarge, read_body

_STATUS: dict[type, int] = {
    BadSignature: 401,
    NotFound: 404,
    Conflict: 409,
    Replayed: 409,
    BodyTooLarge: 413,
}
_HINTS = {
    "int_type": "must be a whole number; an amount is in minor units, as 1050 for 10.50 USD",
    "string_pattern_mismatch": "is empty, too long, or holds a character that it cannot",
    "extra_forbidden": f"is not one of {', '.join(SignedDecision.model_fields)}",
}
_IN_DOUBT = (
    "The decision may have been kept, so money may move. Do not refund the customer another way. "
    "Send it again with a new webhook-id to learn how it stands."
)


def decision_routes(runtime: Runtime) -> list[BaseRoute]:
    async def receive(request: Request) -> Response:
        try:
            if not runtime.keys.decision_secrets:
                raise NotFound("No approver has a decision_secret.")
            body = await read_body(request)
            message_id, message = _verified(runtime, request, body)
            return _answer(await signed_decisions.decide(runtime.context, message_id, message))
        except InvalidRequest as error:
            code = error.code or "invalid_request"
            logs.warning("decision_refused", code=code)
            record = error.record if isinstance(error, Replayed) else None
            status = _STATUS.get(type(error), 400)
            return _reply(status, record, code=code, message=str(error), param=error.param)
        except CommitInDoubt:
            return _reply(503, None, code="outcome_unknown", message=_IN_DOUBT)
        except Unavailable as error:
            return _reply(503, None, code="gateway_unavailable", message=str(error))

    return [Route("/hooks/decisions", receive, methods=["POST"])]


def _verified(runtime: Runtime, request: Request, body: bytes) -> tuple[str, SignedDecision]:
    keys, now = runtime.keys.decision_secrets, runtime.context.clock()
    # By any approver first, so that a stranger's body is never parsed.
    webhook_signing.verify(keys.values(), request.headers, body, now)
    message = _parsed(body)
    own = [keys[message.approver]] if message.approver in keys else []
    try:
        return webhook_signing.verify(own, request.headers, body, now), message
    except BadSignature:
        raise BadSignature(f"It is not signed with {message.approver}'s decision_secret.") from None


def _parsed(body: bytes) -> SignedDecision:
    try:
        return SignedDecision.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise InvalidRequest("The body must be a JSON object.") from None
        param, problem = str(first["loc"][0])[:80], _HINTS.get(first["type"], first["msg"])
        raise InvalidRequest(f"{param}: {problem}.", param=param) from None


def _answer(result: ApprovalResult) -> Response:
    record = result.record
    if result.decided_now:
        return _reply(200, record)
    if result.effect is Effect.BLOCKED:
        return _reply(409, record, code="still_held", message=" ".join(result.blockers))
    message = "It was no longer waiting for a decision, so this one changed nothing."
    return _reply(409, record, code="already_decided", message=message)


def _reply(status: int, record: RequestRecord | None, **error: str | None) -> Response:
    data = record and summarise(record) | {"seen": record.evaluation.number}
    return JSONResponse({"data": data, "error": error or None}, status)
