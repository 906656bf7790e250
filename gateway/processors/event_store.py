"""For a processor that cannot be asked: its adapter answers from what it has been told."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

# What it is about, its id within that, and its text.
Entry = tuple[str, str, str]


class EventStore(Protocol):
    """One processor's own append-only entries in the ledger. Each read raises `Unavailable`.

    Nothing in it is ever erased, so it is for ids, amounts, times and keyed hashes.
    """

    def payer_key(self, name: str) -> str:
        """The keyed hash of a customer's id, or of an address in lower case."""

    async def add(self, events: Sequence[Sequence[Entry]]) -> int:
        """An event is an entry, and then those that lead to it. All are on disk on return.

        One whose first entry is there already is left out whole. Returns how many were new.
        """

    async def about(self, subject: str) -> list[str]:
        """In no order that means anything, since webhooks arrive in none."""

    async def last(self, subject: str, low: str, high: str, limit: int) -> list[tuple[str, str]]:
        """The ids and texts of those from the id `low` up to `high`, highest first."""


@runtime_checkable
class UsesEventStore(Protocol):
    def use_event_store(self, store: EventStore) -> None:
        """Called before anything but `probe`, which has to work with no ledger."""
