"""`[processors.NAME]`, with `kind = "adyen"`."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, model_validator

from gateway.config import values
from gateway.config.processors import ProcessorSettings
from gateway.support.tomlfile import Keyword

TEST_URL = "https://checkout-test.adyen.com"
_LIVE_URL = "https://PREFIX-checkout-live.adyenpayments.com/checkout"


def _merchant_account(text: object) -> str:
    if not isinstance(text, str) or not re.fullmatch(r"[\w.-]{1,80}", text.strip(), re.ASCII):
        raise ValueError(
            'must be the name of one merchant account, like "YourShopECOM". Another needs a '
            "[processors.NAME] of its own"
        )
    return text.strip()


class AdyenSettings(ProcessorSettings):
    merchant_account: Annotated[str, BeforeValidator(_merchant_account)]
    """Its name. It also needs `base_url`, and its webhook's HMAC key as `webhook_secret`."""
    webhook_password: values.SecretRef | None = None
    """Secret: the webhook's basic authentication, which vouches for what Adyen does not sign."""
    capture: Keyword[Literal["automatic", "manual"]] = "automatic"
    """With `"manual"`, a payment can be refunded only once its capture has been heard of."""

    @model_validator(mode="after")
    def _can_be_used(self) -> Self:
        if self.base_url is None:
            raise ValueError(
                f'add base_url: "{TEST_URL}" for a test account, and for a live one "{_LIVE_URL}"'
            )
        self.check_unversioned()
        address = urlsplit(self.base_url)
        if address.netloc.endswith(".adyenpayments.com") and address.path != "/checkout":
            raise ValueError(f'a live base_url is like "{_LIVE_URL}"')
        if not self.webhook_secret:
            raise ValueError("add webhook_secret, since only its webhooks tell of Adyen's payments")
        return self

    @staticmethod
    def parse_webhook_secret(secret: str) -> str:
        if not re.fullmatch(r"(?:[0-9A-Fa-f]{2}){16,}", secret):
            raise ValueError("must hold the webhook's HMAC key, in hexadecimal as Adyen shows it")
        return secret
