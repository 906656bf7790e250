"""Authenticated calls to Adyen. The real API key is in this module and nowhere else."""

from typing import Self

import httpx
from pydantic import BaseModel, Field

from gateway.config.hosts import is_production
from gateway.domain.records import ProcessorReply
from gateway.processors import base
from gateway.processors.adyen.settings import AdyenSettings
from gateway.support.http import exchange

API_VERSION = "v72"
_TEST_HOST = "checkout-test.adyen.com"


class AdyenApi:
    def __init__(
        self, settings: AdyenSettings, api_key: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        """Raises `ValueError` if the key cannot be used."""
        if api_key.startswith(("test_", "live_", "gw_", "sk_", "rk_", '"', "'")):
            raise ValueError("must hold an Adyen API key, not a client key")
        assert settings.base_url is not None
        self._base_url = url = settings.base_url
        self.is_live = settings.is_live(by_key_or_host=is_production(url, _TEST_HOST))
        if self.is_live:
            base.check_fit_for_live_key(url)
        self.merchant_account = settings.merchant_account
        self._api_key = api_key
        self._seconds = settings.timeout.total_seconds()
        self._transport = transport

    async def post(
        self, path: str, body: str, idempotency_key: str | None = None
    ) -> ProcessorReply:
        """`path` begins with a version. Raises `NoAnswer`."""
        headers = {
            "X-API-Key": self._api_key,
            "Content-Type": "application/json",
            "User-Agent": "refund-gateway",
        }
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        response = await exchange(
            self._transport,
            "POST",
            self._base_url + path,
            headers=headers,
            body=body,
            seconds=self._seconds,
        )
        text = response.body.decode(errors="replace")
        if response.status >= 300:
            text = text.replace(self._api_key, "[the gateway's key]")
        return ProcessorReply(status=response.status, body=text)


class Error(BaseModel):
    code: str = Field(alias="errorCode")
    type: str = Field(alias="errorType")
    message: str = ""

    @classmethod
    def of(cls, reply: ProcessorReply) -> Self:
        """Raises `ValueError` if the body is not Adyen's, as when a proxy wrote it."""
        return cls.model_validate_json(reply.body)
