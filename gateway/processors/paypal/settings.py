"""`[processors.NAME]`, with `kind = "paypal"`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from gateway.config.processors import ProcessorSettings


def _client_id(text: str) -> str:
    if text.startswith(("env:", "file:")):
        raise ValueError("is no secret, so write the Client ID itself here")
    if not re.fullmatch(r"[\w.-]{1,255}", text.strip(), re.ASCII):
        raise ValueError("must be the Client ID of a REST app, from PayPal's developer dashboard")
    return text.strip()


class PayPalSettings(ProcessorSettings):
    client_id: Annotated[str, AfterValidator(_client_id)]
    """The REST app's. Its secret is the `api_key`, and its webhook's id the `webhook_secret`."""

    @model_validator(mode="after")
    def _can_be_used(self) -> Self:
        self.check_unversioned()
        return self

    @staticmethod
    def parse_webhook_secret(secret: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9]{1,50}", secret):
            raise ValueError("must hold the id that PayPal shows beside the webhook's URL")
        return secret
