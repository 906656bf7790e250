"""A fake processor that is ready to serve. The registry leads to the function that makes one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.sandbox import Sandbox

# Something to sell: its sku, its name, and its price in cents.
GOODS = (
    ("BEANS", "bag of beans", 1800),
    ("CLASS", "tasting class", 9500),
    ("GRINDER", "hand grinder", 24000),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Stocked:
    fake: Sandbox
    api_key: str
    # What there is to refund, under a row of headings.
    listing: list[list[Any]]
    # The settings that only this kind has, as its table in a config must give them.
    settings: Mapping[str, str] = field(default_factory=dict)
    webhook_secret: str = "sandbox_webhook_secret"
    # Without them, a gateway knows none of its payments.
    needs_webhooks: bool = False
    # What else there is to say of it. It may use `{url}` and `{key}`.
    hint: str = ""
