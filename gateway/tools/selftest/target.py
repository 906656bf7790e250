"""The account to test, which is never a live one."""

import re
from dataclasses import dataclass, field

import httpx

from gateway.config.hosts import travels_in_clear
from gateway.config.processors import ProcessorSettings
from gateway.processors.connecting import make_adapter
from gateway.registry import PROCESSORS
from gateway.support.proxy import Proxy

# Keys, even masked as errors quote them; client secrets; and the id of the merchant's account.
_CONFIDENTIAL = re.compile(
    r"\b(?:(?:[sr]k|gw)_(?:live|test)_|whsec_|acct_|\w+_secret_)[\w*.-]*[\w*]"
)


class MayBeLive(ValueError):
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """Raises `ValueError`, with words that follow "the key", unless it is a test account."""

    # With no `base_url`, as in a config, they are for the processor's production address.
    settings: ProcessorSettings
    test_address: str
    key: str = field(repr=False)
    # The values of the other secrets in the settings.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    proxy: Proxy | None = None

    def __post_init__(self) -> None:
        if travels_in_clear(self.url):
            raise ValueError("would travel unencrypted; the address must start with https://")
        # The adapter's own test of what is live, with a transport that can call nothing.
        if make_adapter(self.kind, self.settings, self.key, httpx.AsyncBaseTransport()).is_live:
            raise MayBeLive("may be for production")

    @property
    def kind(self) -> str:
        return self.settings.kind

    @property
    def url(self) -> str:
        return self.settings.base_url or self.test_address

    @property
    def name(self) -> str:
        return PROCESSORS[self.kind].brand

    def without_secrets(self, text: str) -> str:
        for secret in (self.key, *self.secrets):
            text = text.replace(secret, "[hidden]")
        return _CONFIDENTIAL.sub("[hidden]", text)
