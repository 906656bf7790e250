"""The account to test, which is never a live one."""

import re
from dataclasses import dataclass, field

import httpx

from gateway.config.hosts import travels_in_clear
from gateway.config.processors import ProcessorSettings
from gateway.processors.square import SquareProcessor
from gateway.processors.stripe import StripeProcessor
from gateway.support.proxy import Proxy

# Stripe has one address for both modes, and goes by the key.
TEST_ADDRESSES = {
    "stripe": "https://api.stripe.com",
    "square": "https://connect.squareupsandbox.com",
}

_ADAPTERS: dict[str, type[StripeProcessor | SquareProcessor]] = {
    "stripe": StripeProcessor,
    "square": SquareProcessor,
}
_WHEN_LIVE = {
    "stripe": "is not a test-mode key, which starts with sk_test_ or rk_test_",
    "square": (
        f"may be for production. Square's Sandbox is at {TEST_ADDRESSES['square']}; on a local "
        "address, the token must have `sandbox` in it"
    ),
}
# Keys, even masked as errors quote them; client secrets; and the id of the merchant's account.
_CONFIDENTIAL = re.compile(
    r"\b(?:(?:[sr]k|gw)_(?:live|test)_|whsec_|acct_|\w+_secret_)[\w*.-]*[\w*]"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """Raises `ValueError`, with words that follow "the key", unless it is a test account."""

    kind: str
    # `None`, as in a config, is the processor's address for production.
    base_url: str | None
    key: str = field(repr=False)
    proxy: Proxy | None = None

    def __post_init__(self) -> None:
        if travels_in_clear(self.url):
            raise ValueError("would travel unencrypted; the address must start with https://")
        settings = ProcessorSettings.model_validate(
            {"kind": self.kind, "api_key": "env:UNUSED", "base_url": self.base_url}
        )
        # The adapter's own test of what is live, with a transport that can call nothing.
        if _ADAPTERS[self.kind](self.kind, settings, self.key, httpx.AsyncBaseTransport()).is_live:
            raise ValueError(_WHEN_LIVE[self.kind])

    @property
    def url(self) -> str:
        return self.base_url or TEST_ADDRESSES[self.kind]

    @property
    def name(self) -> str:
        return self.kind.title()

    def without_secrets(self, text: str) -> str:
        return _CONFIDENTIAL.sub("[hidden]", text.replace(self.key, "[hidden]"))
