"""Authenticated calls to PayPal. The client secret and its tokens are here and nowhere else."""

import asyncio
import base64
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import httpx
from pydantic import BaseModel, Field, ValidationError

from gateway.config.hosts import is_production
from gateway.domain.records import ProcessorReply
from gateway.processors import base
from gateway.processors.paypal import objects
from gateway.processors.paypal.settings import PayPalSettings
from gateway.support.http import NeverSent, NoAnswer, Received, exchange

_DEFAULT_BASE_URL = "https://api-m.paypal.com"
_SANDBOX_HOSTS = ("api-m.sandbox.paypal.com", "api.sandbox.paypal.com")
# Of a token's life, so that none expires on its way.
_SHARE_USED = 0.9


class SecretRejected(NeverSent):
    def __init__(self) -> None:
        super().__init__("PayPal rejected the gateway's client id or secret")


class _Token(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]{1,4096}$")
    expires_in: int


class PayPalApi:
    """Its reads raise `NoAnswer`, or `ValueError` for any answer but the one expected."""

    def __init__(
        self, settings: PayPalSettings, secret: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        """Raises `ValueError` if the secret cannot be used."""
        if secret == settings.client_id or secret.startswith(("gw_", "sk_", "rk_", '"', "'")):
            raise ValueError("must hold the secret of a PayPal REST app")
        self._base_url = url = settings.base_url or _DEFAULT_BASE_URL
        self.is_live = settings.is_live(by_key_or_host=is_production(url, *_SANDBOX_HOSTS))
        if self.is_live:
            base.check_fit_for_live_key(url)
        self._basic = base64.b64encode(f"{settings.client_id}:{secret}".encode()).decode()
        self._seconds = settings.timeout.total_seconds()
        self._transport = transport
        self._token, self._token_is_due_at = "", 0.0
        self._renewing = asyncio.Lock()

    async def call(
        self, method: str, path: str, params: str = "", *, request_id: str | None = None
    ) -> ProcessorReply:
        """`params` is JSON for a POST, and otherwise a query string. Raises `NoAnswer`.

        With the tokens that it needs, it takes no longer than one timeout: a lease lasts no longer.
        """
        deadline = asyncio.get_running_loop().time() + self._seconds
        headers, body = {}, None
        if request_id:  # Only a call that makes something takes either.
            headers = {"PayPal-Request-Id": request_id, "Prefer": "return=representation"}
        if method == "POST":
            headers["Content-Type"], body = "application/json", params
        elif params:
            path = f"{path}?{params}"

        async def with_token(token: str) -> ProcessorReply:
            answer = await self._exchange(method, path, f"Bearer {token}", headers, body, deadline)
            text = answer.body.decode(errors="replace")
            if answer.status >= 300:
                text = text.replace(token, "[the gateway's token]")
            return ProcessorReply(status=answer.status, body=text)

        reply = await with_token(token := await self._current_token(deadline))
        if objects.is_unauthenticated(reply):
            reply = await with_token(await self._current_token(deadline, rejected=token))
        return reply

    async def get(self, path: str, query: Mapping[str, str]) -> dict[str, Any]:
        return document(await self.call("GET", path, urlencode(query)))

    async def retrieve(self, collection: str, object_id: str) -> dict[str, Any] | None:
        """`None` if PayPal says that there is no such object."""
        if not objects.POSSIBLE_ID.fullmatch(object_id):
            return None
        reply = await self.call("GET", f"{collection}/{quote(object_id, safe='')}")
        if reply.status == 404 and objects.Error.of(reply).name == "RESOURCE_NOT_FOUND":
            return None
        return document(reply)

    async def _current_token(self, deadline: float, rejected: str | None = None) -> str:
        """Raises `NeverSent`, since the call that it is for cannot leave without it."""
        clock = asyncio.get_running_loop().time
        halfway = (clock() + deadline) / 2
        try:
            async with asyncio.timeout_at(halfway), self._renewing:
                if self._token == rejected or clock() >= self._token_is_due_at:
                    token = await self._new_token(halfway)
                    self._token = token.access_token
                    self._token_is_due_at = clock() + token.expires_in * _SHARE_USED
                return self._token
        except NeverSent:
            raise
        except (NoAnswer, TimeoutError) as error:
            raise NeverSent(f"no access token: {str(error) or 'timed out'}") from error

    async def _new_token(self, deadline: float) -> _Token:
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        basic, grant = f"Basic {self._basic}", "grant_type=client_credentials"
        answer = await self._exchange("POST", "/v1/oauth2/token", basic, form, grant, deadline)
        if answer.status == 401:
            raise SecretRejected
        try:
            return _Token.model_validate_json(answer.body)
        except ValidationError:
            raise NeverSent(f"no access token: HTTP {answer.status}") from None

    async def _exchange(
        self,
        method: str,
        target: str,
        authorization: str,
        headers: Mapping[str, str],
        body: str | None,
        deadline: float,
    ) -> Received:
        return await exchange(
            self._transport,
            method,
            self._base_url + target,
            headers={"Authorization": authorization, "User-Agent": "refund-gateway", **headers},
            body=body,
            seconds=deadline - asyncio.get_running_loop().time(),
        )


class Forbidden(ValueError):
    """The app lacks a feature, or the object is another app's."""


def document(reply: ProcessorReply) -> dict[str, Any]:
    if reply.status in (401, 403):
        raise Forbidden(f"HTTP {reply.status}: the gateway's PayPal app lacks a permission")
    if reply.status != 200:
        raise ValueError(f"HTTP {reply.status}")
    if not isinstance(body := json.loads(reply.body), dict):
        raise ValueError("an answer of unexpected shape")
    return body
