"""What a backtest reads from a processor. The registry has a source for each kind."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path
from typing import ClassVar, Protocol, runtime_checkable

import httpx

from gateway.config.processors import ProcessorSettings
from gateway.domain.errors import Unavailable
from gateway.domain.payments import Dispute, Payment, ProcessorRefund
from gateway.processors.base import Unreadable
from gateway.registry import PROCESSORS


class Forbidden(Unavailable):
    """The key is good, and lacks a permission."""


@dataclass(slots=True, kw_only=True)
class PastRefund:
    refund: ProcessorRefund
    # With its payer, and as if nothing had been refunded yet. `None` if it refunds no payment.
    payment: Payment | None
    # All that the payment has had refunded by today, in ISO 4217 minor units.
    refunded_today: int
    reason: str | None
    metadata: dict[str, str]
    # The processor made it itself, and the customer got nothing back by it.
    is_reversal: bool = False
    # The key may not read what would tell.
    may_be_reversal: bool = False


@dataclass(frozen=True, slots=True)
class Disputes:
    # When each payment's first dispute opened, by the payment's id.
    opened_at: Mapping[str, datetime]
    # Payments that may have been disputed at any time, for all that the key can read.
    undated: Collection[str] = ()
    # How each of a payment's disputes stands today. Processors keep no history of that.
    standing: Mapping[str, Collection[Dispute | None]] = field(default_factory=dict)


class BacktestSource(Protocol):
    """Posts nothing but a request for a token. Reads raise `Unavailable`, and quote no key."""

    name: ClassVar[str]
    # How to make a key that can read what a backtest needs, and nothing more.
    key_advice: ClassVar[str]

    # The key moves real money, and a read-only one would do.
    key_is_overpowered: bool
    # False once the key has been refused a customer.
    customers_readable: bool
    # The refunds and payments that were left out, as they could not be understood.
    unreadable: list[Unreadable]

    def __init__(
        self, name: str, settings: ProcessorSettings, key: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        """Raises `ValueError` if the key cannot be used."""

    @staticmethod
    def holds_key(text: str) -> bool:
        """Something in the text has the shape of one of this processor's keys."""

    def refund_pages(
        self, since: datetime, until: datetime, limit: int, show_progress: Callable[[str], None]
    ) -> AsyncIterator[list[PastRefund]]:
        """Newest first, until there are at least `limit`. A long wait calls `show_progress`."""

    async def disputes(self, payments: Collection[Payment]) -> Disputes: ...


@runtime_checkable
class HasBlindSpots(Protocol):
    """For a source whose processor withholds part of its history, whatever the key may read."""

    # A sentence for each part that the reads so far have missed.
    blind_spots: list[str]


class OpensReports(Protocol):
    """How a source is made where the registry has `audits_reports`. It raises `BadReport`."""

    def __call__(
        self,
        name: str,
        settings: ProcessorSettings | None,
        paths: Sequence[Path],
        zone: tzinfo | None,
    ) -> BacktestSource: ...


def source_for(kind: str) -> type[BacktestSource]:
    source: type[BacktestSource] = PROCESSORS[kind].backtest.load()
    return source
