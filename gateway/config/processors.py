"""What every `[processors.NAME]` table has. The registry leads to the settings of a kind's own."""

import re
from collections.abc import Iterator
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    ValidationInfo,
    model_validator,
)

from gateway.config import values
from gateway.config.hosts import stays_on_machine
from gateway.registry import PROCESSORS
from gateway.support.tomlfile import Keyword, ListOf, Table, as_keyword, suggest


def _kind(word: str) -> str:
    if word not in PROCESSORS:
        raise ValueError(f"there is no such kind of processor; {suggest(word, PROCESSORS)}")
    return word


class ProcessorSettings(Table):
    kind: Keyword[Annotated[str, AfterValidator(_kind)]]
    """Which [processor](processors.md) it is, in lower case."""
    api_key: values.SecretRef
    """Secret: the key, access token or client secret that may make refunds."""
    base_url: values.BaseUrl | None = None
    """Replaces the production address. Without a version, such as `/v1`."""
    live: StrictBool | None = None
    """`false` says that a loopback `base_url` is a test account, where the key does not tell."""
    timeout: values.Duration = Field(default="30s", validate_default=True)
    """How long to wait for an answer."""
    webhook_secret: ListOf[values.SecretRef] = Field(default=[], validate_default=True)
    """Secret, or a list for rotation. Turns on `/hooks/NAME`."""
    # Stripe allows even the smallest account 10,000 reads a month. This uses 5,760 of them.
    sync_interval: values.Duration = Field(default="15m", validate_default=True)
    """How often external refunds are read."""
    rate_limit: values.WholeNumber | None = Field(default=None, ge=1)
    """Calls a second from one process. Bursts wait their turn."""

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_kind(
        cls, table: object, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if not isinstance(table, dict):
            return validate(table)
        kind = as_keyword(table.get("kind"))
        if not isinstance(kind, str) or kind not in PROCESSORS:
            # These may be right for the kind that was meant.
            known = {key for one in PROCESSORS.values() for key in one.settings.load().model_fields}
            of_some_kind = known - cls.model_fields.keys()
            return validate({key: table[key] for key in table if key not in of_some_kind})
        own: type[Self] = PROCESSORS[kind].settings.load()
        return validate(table) if own is cls else own.model_validate(table, context=info.context)

    def check_unversioned(self) -> None:
        if version := re.search(r"/v[0-9]+$", urlsplit(self.base_url or "").path):
            raise ValueError(f"leave the version, {version[0]}, off base_url")

    def own_secrets(self) -> Iterator[tuple[str, values.Secret]]:
        """Those that only this kind has, by their keys."""
        for key, value in self:
            if isinstance(value, values.Secret) and key not in ProcessorSettings.model_fields:
                yield key, value

    @staticmethod
    def parse_webhook_secret(secret: str) -> str:
        """Raises `ValueError` if it cannot be one of this kind's."""
        return secret

    def is_live(self, *, by_key_or_host: bool | None) -> bool:
        """Whether it moves real money. Raises `ValueError`, with words that follow "the key".

        A local address may be a tunnel to production, so where nothing tells, it is live.
        """
        if by_key_or_host is None and stays_on_machine(self.base_url or ""):
            return self.live is not False
        is_live = by_key_or_host is not False
        if self.live not in (None, is_live):
            mode = "is taken to be live" if is_live else "is a test account's"
            raise ValueError(
                f"{mode}, so `live` cannot say otherwise. That setting is for a loopback base_url. "
                "Remove it, and check that base_url and the key are those of the account you mean"
            )
        return is_live
