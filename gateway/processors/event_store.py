"""For a processor that cannot be asked: its adapter answers from what it has been told."""

import hashlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import BinaryIO, Protocol, runtime_checkable

from gateway.domain.errors import InvalidRequest
from gateway.domain.records import Movement
from gateway.domain.time import Period
from gateway.processors.base import ListsLate, RefundPage

# A daily report comes on the next day.
USUAL_LAG = timedelta(days=2)
# A report is known to reach only as far as its last row, so less than this between two is no gap.
QUIET_SPELL = timedelta(days=1)
# For the webhook that says how a refund went.
TIME_TO_TELL = timedelta(hours=1)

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

    async def has_subject(self, prefix: str) -> bool:
        """Whether there is any that starts so, and goes on in ASCII."""


@runtime_checkable
class UsesEventStore(Protocol):
    def use_event_store(self, store: EventStore) -> None:
        """Called before anything but `probe`, which has to work with no ledger."""

    async def take_as_rejected(self, movement: Movement) -> None:
        """On an operator's word, for a pending refund. Word that it was paid overrules it."""


class BadReport(InvalidRequest):
    """Its message says where the fault is, and what to do."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportSummary:
    # Counts of rows. Those that say nothing of use are counted by their type.
    used: int
    skipped: Mapping[str, int]
    of_other_accounts: int
    # From the start of its first booking's day to its last booking, if it has any.
    period: Period | None
    warnings: Sequence[str]


@runtime_checkable
class ImportsReports(UsesEventStore, ListsLate, Protocol):
    """For one whose history comes in files. `zone` is for times that do not say their own."""

    def check_report(self, file: BinaryIO, zone: tzinfo | None) -> ReportSummary:
        """Read all of it, and store nothing. Raises `BadReport`."""

    async def store_report(
        self, file: BinaryIO, zone: tzinfo | None, watched: Container[str]
    ) -> tuple[int, set[str]]:
        """Returns how many rows were new, and the payments whose refunds any row bears on.

        Any row bears on those of a `watched` payment, since it may name the payer.
        """

    async def refunds_of(self, payment_id: str) -> RefundPage:
        """Raises `Unreadable`."""

    async def add_reported(self, period: Period) -> None:
        """From now on, `unlisted` leaves that period out."""

    async def has_heard(self) -> bool:
        """Whether a webhook or a report has told of any payment."""

    async def has_heard_of_payers(self) -> bool:
        """Whether any has said who paid."""

    def cautions(self) -> list[str]:
        """For `doctor`: a sentence for each thing that its settings leave to reports alone."""


@contextmanager
def open_report(path: Path) -> Iterator[tuple[BinaryIO, str]]:
    """With its digest. Any fault is given the file's name."""
    try:
        with path.open("rb") as file:
            if not file.seekable():
                raise BadReport("It is read twice, so it must be a file and not a pipe.")
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            yield file, digest
    except OSError as error:
        raise BadReport(f"{path}: It cannot be read ({error.strerror}).") from None
    except BadReport as fault:
        raise BadReport(f"{path}: {fault}") from None


def worth_telling(gaps: Iterable[Period], now: datetime) -> list[Period]:
    """Those gaps between reports that are more than a quiet night, or the wait for the next one."""
    return [g for g in gaps if g.end - g.start > (USUAL_LAG if g.end == now else QUIET_SPELL)]
