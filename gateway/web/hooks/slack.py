"""Where Slack reports that a button was pressed."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from pydantic import AliasPath, BaseModel, Field, StringConstraints, ValidationError
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import Scope

from gateway.app.runtime import Runtime
from gateway.delivery.slack import HOOK_PATH, Slack, handle_of
from gateway.domain.errors import BadSignature, InvalidRequest, NotAllowed, Unavailable
from gateway.pipeline import Context, Effect
from gateway.services import presses
from gateway.support import logs
from gateway.support.signing import Signer
from gateway.web.forms import BodyTooLarge, parse_form, read_body

# Slack waits three seconds, and the network needs some of them.
_STORING_SECONDS = 1.5
_STATUS: dict[type, int] = {BadSignature: 401, BodyTooLarge: 413}

_OUTSIDER = "You are not in this app's own workspace, so your press decided nothing."
_NOT_STORED = "The gateway could not take your press, so it decided nothing. Try again in a minute."
_TOO_LATE = "It was no longer waiting for a decision, so your press changed nothing."

_Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9.]{1,40}$")]


class _Interaction(BaseModel):
    type: str


class _BlockAction(BaseModel):
    member: _Id = Field(validation_alias=AliasPath("user", "id"))
    # The member's own. In a shared conversation, `team.id` is the app's, whoever has pressed.
    workspace: str | None = Field(default=None, validation_alias=AliasPath("user", "team_id"))
    conversation: _Id = Field(validation_alias=AliasPath("container", "channel_id"))
    ts: _Id = Field(validation_alias=AliasPath("container", "message_ts"))
    value: str = Field(validation_alias=AliasPath("actions", 0, "value"))


def slack_routes(runtime: Runtime) -> list[BaseRoute]:
    async def receive(request: Request) -> Response:
        context, signer, slack = runtime.context, runtime.signer, runtime.endpoints.slack
        if not slack or not (secret := runtime.keys.slack_signing_secret):
            return PlainTextResponse("This gateway has no slack.signing_secret.\n", 404)
        try:
            body = await read_body(request)
            _verify(secret, request.headers, body, context.clock())
            action = _parse(body)
        except InvalidRequest as error:
            logs.warning("slack_request_refused", code=error.code or "invalid_request")
            return PlainTextResponse(f"{error}\n", _STATUS.get(type(error), 400))
        if action:
            # The press goes on without this request, which waits only so that a crash after the
            # answer finds it stored.
            received = asyncio.Event()
            context.in_flight.start(_follow(context, signer, slack, action, received))
            try:
                await asyncio.wait_for(received.wait(), _STORING_SECONDS)
            except TimeoutError:
                logs.warning("slack_press_slow")
        return Response()

    class UnlessAProcessors(Route):
        """A processor may be called `slack`, and then has this address for its webhooks."""

        def matches(self, scope: Scope) -> tuple[Match, Scope]:
            is_taken = "slack" in runtime.context.processors
            return (Match.NONE, {}) if is_taken else super().matches(scope)

    return [UnlessAProcessors(HOOK_PATH, receive, methods=["POST"])]


def _verify(secret: str, headers: Mapping[str, str], body: bytes, now: datetime) -> None:
    # Imported here, so that a gateway without Slack's buttons never loads the SDK.
    from slack_sdk.signature import Clock, SignatureVerifier

    class StoppedClock(Clock):
        def now(self) -> float:
            return now.timestamp()

    try:
        is_valid = SignatureVerifier(secret, StoppedClock()).is_valid_request(body, headers)
    except OverflowError:
        is_valid = False
    if not is_valid:
        raise BadSignature(
            "It is not signed with slack.signing_secret, or its timestamp is more than five "
            "minutes from the gateway's clock."
        )


def _parse(body: bytes) -> _BlockAction | None:
    """`None` for what else Slack may send to an app. Raises `InvalidRequest`."""
    if (payload := dict(parse_form(body)).get("payload")) is None:
        return None
    try:
        is_press = _Interaction.model_validate_json(payload).type == "block_actions"
        return _BlockAction.model_validate_json(payload) if is_press else None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("payload", *first["loc"])))
        raise InvalidRequest(f"{place}: {first['msg']}.") from None


async def _follow(
    context: Context, signer: Signer, slack: Slack, action: _BlockAction, received: asyncio.Event
) -> None:
    try:
        if reply := await _take(context, signer, slack, action, received):
            await slack.whisper(action.conversation, action.member, reply)
    except Unavailable as error:
        logs.warning("slack_reply_failed", error=str(error))
    except Exception:
        logs.exception("slack_press_crashed")


async def _take(
    context: Context, signer: Signer, slack: Slack, action: _BlockAction, received: asyncio.Event
) -> str | None:
    """Return what to tell the member in private. The rest is said by the message itself."""
    try:
        if action.workspace not in await slack.workspace_ids():
            raise NotAllowed(_OUTSIDER, code="other_workspace")
        handle = handle_of(action.conversation, action.ts, action.member)
        accepted = await presses.accept(context, signer, action.value, action.member, handle)
    except NotAllowed as refusal:
        logs.warning("slack_press_refused", code=refusal.code)
        return str(refusal)
    except Unavailable as error:
        logs.warning("slack_press_refused", code="gateway_unavailable", error=str(error))
        return _NOT_STORED
    finally:
        received.set()
    return _TOO_LATE if await presses.carry_out(context, accepted) is Effect.TOO_LATE else None
