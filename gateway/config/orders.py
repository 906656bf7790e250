"""The `[orders]` table: where the gateway learns what a payment was for."""

from typing import Literal, Self

from pydantic import Field, model_validator

from gateway.config import values
from gateway.support.tomlfile import Keyword, Table


class OrdersSettings(Table):
    url: values.Url | None = None
    """The shop's endpoint, which is posted a payment and answers with its order."""
    source: Keyword[Literal["processor"]] | None = None
    """`"processor"`, in place of `url`, reads the order from the processor. Adyen has none."""
    secret: values.SecretRef | None = None
    """Secret that signs the calls to `url`, as callbacks are signed."""
    timeout: values.Duration = Field(default="2s", validate_default=True)
    """How long to wait for an order."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.url and self.source:
            raise ValueError("has both `url` and `source`; keep one")
        if not self.url and not self.source:
            raise ValueError('give the shop\'s endpoint as `url`, or write source = "processor"')
        if self.url and not self.secret:
            raise ValueError(
                'with `url`, give a secret to sign the calls, as in secret = "env:ORDERS_SECRET"; '
                "`refund-gateway keys new --callback` makes one"
            )
        return self
