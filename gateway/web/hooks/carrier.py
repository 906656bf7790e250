"""The signed webhook by which a carrier or a warehouse reports on returns."""

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from gateway.app.runtime import Runtime
from gateway.auth import webhook_signing
from gateway.domain import inputs
from gateway.domain.errors import Conflict, InvalidRequest, NotFound, Unavailable
from gateway.services.returns import carrier
from gateway.services.returns.lifecycle import Update
from gateway.support import logs
from gateway.web.forms import BodyTooLarge, read_body

_STATUS_CODES: dict[type, int] = {NotFound: 404, Conflict: 409, BodyTooLarge: 413}


class _Message(BaseModel):
    """Other fields are ignored, so that a sender can pass on all that it has."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, coerce_numbers_to_str=True
    )

    status: str
    rma_number: str | None = None
    tracking_number: str | None = None
    carrier: str | None = None
    label_url: str | None = None
    notes: str | None = None
    occurred_at: AwareDatetime | None = None

    def as_update(self) -> Update:
        status, rejection = inputs.choice("status", carrier.CarrierStatus, self.status).meaning
        return Update(
            status=status,
            rejection=rejection,
            carrier=self.carrier,
            tracking_number=self.tracking_number,
            label_url=self.label_url,
            notes=self.notes,
            at=self.occurred_at,
        )


def carrier_routes(runtime: Runtime) -> list[BaseRoute]:
    async def receive(request: Request) -> Response:
        context, secrets = runtime.context, runtime.keys.carrier_secrets
        if not secrets:
            return PlainTextResponse("This gateway has no returns.carrier_secret.\n", 404)
        try:
            body = await read_body(request)
            message_id = webhook_signing.verify(secrets, request.headers, body, context.clock())
            message = _parse(body)
            change = message.as_update()
            receipt = await carrier.receive(context, message_id, message.rma_number, change)
        except InvalidRequest as error:
            logs.warning("carrier_webhook_refused", error=str(error))
            return PlainTextResponse(f"{error}\n", _STATUS_CODES.get(type(error), 400))
        except Unavailable as error:
            return PlainTextResponse(f"{error}\n", 503)
        logs.info("carrier_webhook", status=change.status, result=receipt)
        return JSONResponse({"result": receipt})

    return [Route("/hooks/carrier", receive, methods=["POST"])]


def _parse(body: bytes) -> _Message:
    try:
        return _Message.model_validate_json(body.decode("utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        raise inputs.invalid(str(next(iter(first["loc"]), "body")), first["msg"]) from None
