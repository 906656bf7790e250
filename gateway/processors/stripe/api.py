"""Calls to Stripe, and what each answer proves. The real key is in this module alone."""

import json
import math
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any
from urllib.parse import urlencode

import httpx

from gateway.config.processors import ProcessorSettings
from gateway.domain.errors import NotFound
from gateway.domain.payments import Payment
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import TAG, PaymentRef, RefundRequest
from gateway.processors import base
from gateway.processors.base import NotSent, Refused, Unknown
from gateway.processors.stripe import objects
from gateway.support.http import NeverSent, NoAnswer, exchange

# The version that the gateway's own reads are written for.
API_VERSION = "2026-12-16.endive"

_DEFAULT_BASE_URL = "https://api.stripe.com"
# Stripe's errors quote the key with its middle masked. Even that much stays here.
_QUOTED_KEY = re.compile(r"[sr]k_(?:live|test)_[A-Za-z0-9*.]*[A-Za-z0-9*]")

_REFUSAL_TYPES = ("invalid_request_error", "card_error")
# The last two are of old API versions. A proxy's own JSON can have an `error` too.
_ERROR_TYPES = (*_REFUSAL_TYPES, "api_error", "authentication_error", "rate_limit_error")

Params = Mapping[str, str | int | Sequence[str]]

# Nothing that could lead to another path, such as `..` or `search`.
_ID = re.compile(r"[\w-]+_[\w-]+", re.ASCII)
_MAX_ID_LENGTH = 255


class NotPermitted(ValueError):
    pass


class StripeApi:
    def __init__(
        self, settings: ProcessorSettings, api_key: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        """Raises `ValueError` if the key cannot be used."""
        if api_key.startswith(("pk_", "gw_", "whsec_", '"', "'")):
            raise ValueError("must hold a Stripe restricted or secret key (rk_... or sk_...)")
        mode = re.match(r"[sr]k_(live|test)_", api_key)
        self.is_live = settings.is_live(by_key_or_host=mode[1] == "live" if mode else None)
        self._base_url = settings.base_url or _DEFAULT_BASE_URL
        if self.is_live:
            base.check_fit_for_live_key(self._base_url)
        self._api_key = api_key
        self._seconds = settings.timeout.total_seconds()
        self._transport = transport

    async def call(
        self,
        method: str,
        path: str,
        params: str,
        *,
        account: str | None,
        api_version: str | None = None,
        idempotency_key: str | None = None,
    ) -> ProcessorReply:
        """`params` is form-encoded. Raises `NoAnswer`."""
        headers = {
            "Authorization": f"Bearer {self._api_key}",
            "Stripe-Version": api_version or API_VERSION,
            "User-Agent": "refund-gateway",
        }
        if account:
            headers["Stripe-Account"] = account
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        url, body = self._base_url + path, None
        if method == "POST":
            headers["Content-Type"], body = "application/x-www-form-urlencoded", params
        elif params:
            url = f"{url}?{params}"

        response = await exchange(
            self._transport, method, url, headers=headers, body=body, seconds=self._seconds
        )
        text = response.body.decode(errors="replace")
        if response.status >= 300:
            text = _QUOTED_KEY.sub("[the gateway's key]", text).replace(self._api_key, "[key]")
        return ProcessorReply(
            status=response.status, body=text, request_id=response.headers.get("Request-Id")
        )


def tagged_call(
    path: str,
    params: Mapping[str, str],
    request: RefundRequest,
    payment: Payment,
    tag: str,
    api_version: str,
) -> ProcessorCall:
    metadata = {f"metadata[{k}]": v for k, v in (request.metadata | {TAG: tag}).items()}
    body = urlencode({**params, **metadata})
    return ProcessorCall(path=path, body=body, account=payment.account, api_version=api_version)


async def post(api: StripeApi, movement: Movement) -> ProcessorReply | Refused | NotSent | Unknown:
    """A `Reply` is Stripe's yes."""
    call = movement.call
    assert call is not None
    account, version, key = call.account, call.api_version, f"gateway-{movement.id}"
    return await write(
        api, "POST", call.path, call.body, account=account, api_version=version, key=key
    )


async def write(
    api: StripeApi,
    method: str,
    path: str,
    body: str,
    *,
    account: str | None,
    api_version: str,
    key: str | None,
) -> ProcessorReply | Refused | NotSent | Unknown:
    try:
        reply = await api.call(
            method, path, body, account=account, api_version=api_version, idempotency_key=key
        )
    except NeverSent as error:
        return NotSent(f"Stripe could not be reached ({error}).")
    except NoAnswer as error:
        return Unknown(f"Stripe did not answer ({error}).")
    try:
        return reply if reply.status == 200 else _classify(reply)
    except ValueError:
        return unreadable(reply)


def unreadable(reply: ProcessorReply) -> Unknown:
    return Unknown(f"Stripe's answer (HTTP {reply.status}) could not be read.")


def _classify(reply: ProcessorReply) -> Refused | NotSent | Unknown:
    """Raises `ValueError` if the body is not Stripe's, as when a proxy wrote it."""
    if not 400 <= reply.status < 500:
        return Unknown(f"Stripe answered HTTP {reply.status}.")

    error = error_of(reply)
    if error.code == "approval_required":
        held = "Stripe is holding it for its own approval, and pays it if that is given."
        return Unknown(held, may_resend=False)
    if reply.status == 409 or error.type == "idempotency_error":
        return Unknown("Stripe has already seen a call with this idempotency key.")
    if reply.status == 401 and error.type in _ERROR_TYPES:
        return NotSent("Stripe rejected the gateway's own key.")
    if reply.status == 429 and error.type in _ERROR_TYPES:
        return NotSent("Stripe is limiting the rate of requests.", reply)
    # A refusal releases the reservation, so only the kinds that Stripe documents as one count.
    if reply.status in (400, 402, 403, 404) and error.type in _REFUSAL_TYPES:
        return Refused(error.message or f"Stripe answered HTTP {reply.status}.", reply)
    return Unknown(f"Stripe answered HTTP {reply.status}.")


@dataclass(frozen=True, slots=True)
class Reader:
    """Reads from one Stripe account. Any answer but the one expected is a `ValueError`."""

    processor_id: str
    api: StripeApi
    account: str | None

    async def get(self, path: str, params: Params) -> ProcessorReply:
        return await self.api.call("GET", path, urlencode(params, doseq=True), account=self.account)

    async def retrieve(self, kind: str, object_id: str, *expand: str) -> dict[str, Any] | None:
        """`None` if Stripe has no such object."""
        if not is_id(object_id):
            return None
        reply = await self.api.call(
            "GET", f"/v1/{kind}s/{object_id}", _expanding(*expand), account=self.account
        )
        if reply.status == 404 and error_of(reply).code == "resource_missing":
            return None
        if not isinstance(found := json.loads(success(reply)), dict):
            raise ValueError("an answer of unexpected shape")
        return found

    async def named(self, kind: str, ref: PaymentRef, *expand: str) -> dict[str, Any]:
        """What a caller named. Raises `NotFound`."""
        found = await self.retrieve(kind, ref.id, *expand)
        if found is None or found.get("deleted"):
            raise NotFound(f"No such {kind}: '{ref.id[:80]}'.", param=ref.param)
        return found

    async def page_if_permitted(self, path: str, params: Params) -> objects.Page:
        """Of a list that needs a permission which plain refunds do not. Without it, it is empty."""
        reply = await self.get(path, {"limit": 100, **params})
        is_hidden = reply.status in (403, 404)
        return objects.Page(data=[], has_more=False) if is_hidden else page_of(reply)

    async def each(
        self, path: str, params: Params, first_page: objects.Page | None = None
    ) -> AsyncIterator[dict[str, Any]]:
        """Everything in a list, newest first, read only as far as it is asked for."""
        page = first_page or page_of(await self.get(path, {"limit": 100, **params}))
        while True:
            for item in page.data:
                yield item
            if not page.has_more:
                return
            after = {"starting_after": str(page.data[-1].get("id"))} if page.data else {}
            page = page_of(await self.get(path, {"limit": 100, **params, **after}))


def is_id(text: str) -> bool:
    return len(text) <= _MAX_ID_LENGTH and _ID.fullmatch(text) is not None


def created_between(since: datetime, until: datetime | None, cursor: str | None) -> Params:
    params: dict[str, str | int | None] = {
        "created[gte]": max(0, int(since.timestamp())),
        "created[lt]": math.ceil(until.timestamp()) if until else None,
        "starting_after": cursor,
    }
    return {name: value for name, value in params.items() if value is not None}


def success(reply: ProcessorReply) -> str:
    if reply.status in (401, 403):
        raise (NotPermitted if reply.status == 403 else ValueError)(
            f"HTTP {reply.status}: the gateway's Stripe key is wrong, or lacks a permission"
        )
    if reply.status != 200:
        raise ValueError(f"HTTP {reply.status}")
    return reply.body


def page_of(reply: ProcessorReply) -> objects.Page:
    page = objects.Page.model_validate_json(success(reply))
    if page.has_more and not page.data:
        raise ValueError("an empty page that promises more")
    return page


def error_of(reply: ProcessorReply) -> objects.Error:
    return objects.ErrorBody.model_validate_json(reply.body).error


@cache
def _expanding(*fields: str) -> str:
    return urlencode({"expand[]": fields}, doseq=True)
