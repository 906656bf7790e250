"""Authenticated calls to Square. The real access token is in this module and nowhere else."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from gateway.config.hosts import is_production, stays_on_machine
from gateway.config.processors import ProcessorSettings
from gateway.domain.records import ProcessorReply
from gateway.domain.states import State
from gateway.processors import base
from gateway.processors.square import objects
from gateway.support.http import exchange

# The version that the gateway's own reads are written for.
API_VERSION = "2026-11-18"

_DEFAULT_BASE_URL = "https://connect.squareup.com"
_SANDBOX_HOST = "connect.squareupsandbox.com"


class SquareApi:
    """Its reads raise `NoAnswer`, or `ValueError` for any answer but the one expected."""

    def __init__(
        self, settings: ProcessorSettings, token: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        """Raises `ValueError` if the token cannot be used."""
        if token.startswith(("sq0id", "sq0cs", "sandbox-sq0id", "gw_", "sk_", "rk_", '"', "'")):
            raise ValueError("must hold a Square access token, not an application's id or secret")
        self._base_url = settings.base_url or _DEFAULT_BASE_URL
        self.is_live = settings.is_live(by_key_or_host=_is_production(self._base_url, token))
        if self.is_live:
            base.check_fit_for_live_key(self._base_url)
        self._token = token
        self._seconds = settings.timeout.total_seconds()
        self._transport = transport

    async def call(
        self, method: str, path: str, params: str = "", *, api_version: str | None = None
    ) -> ProcessorReply:
        """`params` is JSON for a POST, and otherwise a query string. Raises `NoAnswer`."""
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Square-Version": api_version or API_VERSION,
            "User-Agent": "refund-gateway",
        }
        url, body = self._base_url + path, None
        if method == "POST":
            headers["Content-Type"], body = "application/json", params
        elif params:
            url = f"{url}?{params}"
        response = await exchange(
            self._transport, method, url, headers=headers, body=body, seconds=self._seconds
        )
        text = response.body.decode(errors="replace")
        if response.status >= 300:
            text = text.replace(self._token, "[the gateway's key]")
        return ProcessorReply(status=response.status, body=text)

    async def retrieve(self, kind: str, object_id: str) -> dict[str, Any] | None:
        """`None` if Square says that there is no such object."""
        reply = await self.call("GET", f"/v2/{kind}s/{quote(object_id, safe='')}")
        if reply.status == 404 and "NOT_FOUND" in objects.Errors.of(reply).codes:
            return None
        if not isinstance(found := document(reply).get(kind), dict):
            raise ValueError(f"an answer with no {kind}")
        return found

    async def pages(self, kind: str, filters: Mapping[str, str]) -> AsyncIterator[objects.Page]:
        """Square's cursors expire within minutes, so they never leave this loop."""
        cursor: dict[str, str] = {}
        while True:
            listed = document(
                await self.call("GET", f"/v2/{kind}s", urlencode({**filters, **cursor}))
            )
            page = objects.Page(items=listed.get(f"{kind}s") or [], cursor=listed.get("cursor"))
            yield page
            if not page.cursor:
                return
            if page.cursor == cursor.get("cursor"):
                raise ValueError("a list that never gets further")
            cursor = {"cursor": page.cursor}


def document(reply: ProcessorReply) -> dict[str, Any]:
    if reply.status in (401, 403):
        raise ValueError(
            f"HTTP {reply.status}: the gateway's Square token is wrong, or lacks a permission"
        )
    if reply.status != 200:
        raise ValueError(f"HTTP {reply.status}")
    body = json.loads(reply.body)
    # An empty list is `{}`, so errors that came with a 200 must not pass for one.
    if not isinstance(body, dict) or (body.get("errors") and not _is_failed_refund(reply)):
        raise ValueError("an answer of unexpected shape")
    return body


def _is_failed_refund(reply: ProcessorReply) -> bool:
    """Its errors say why it failed, and nothing is wrong with the answer."""
    refund = objects.Errors.of(reply).refund
    return refund is not None and refund.to_domain().state is State.FAILED


def _is_production(base_url: str, token: str) -> bool | None:
    """One of Square's tokens does not say where it works."""
    if stays_on_machine(base_url) and "sandbox" in token.lower():
        return False
    return is_production(base_url, _SANDBOX_HOST)
