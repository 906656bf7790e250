"""The open ledger, and what the table modules are written against.

Transactions run on one writer, and reads run beside it and never wait for a write. All SQL keeps to
what both SQLite and PostgreSQL run.
"""

import hashlib
import hmac
from collections.abc import (
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

from gateway.domain.errors import Unavailable
from gateway.domain.time import from_millis, to_millis

T = TypeVar("T")
Params = Sequence[str | int | None]


class LedgerError(Exception):
    """The ledger cannot be opened. The message is for the operator."""


class LedgerUnavailable(Unavailable):
    def __init__(self) -> None:
        super().__init__("The gateway cannot use its ledger.")


class CommitInDoubt(LedgerUnavailable):
    """The write may have been kept, whole. After any other `LedgerUnavailable` it was not."""


class Undone(Exception):
    """Carries a rehearsal's result out of its transaction, so that nothing is kept."""


class Row(Protocol):
    def __getitem__(self, column: str, /) -> Any: ...


class Change(NamedTuple):
    """What a statement does, so that answers that were read ahead of it need not all be dropped."""

    # Every key by which a query could find a row that it writes, before or after. With one missing,
    # a later write in the group may be given an answer that is out of date.
    keys: Collection[str | None]
    # What it adds to running totals.
    added: Sequence[Row] = ()


# A query's rows as they are after a change to one of its tables. `None` if that cannot be told.
Follow = Callable[[Sequence[Row], Change], Sequence[Row] | None]


# Not frozen, which would make one three times as slow to build.
@dataclass(slots=True)
class Query(Generic[T]):
    """One SELECT and how to read its rows. It runs inside a transaction or outside one alike."""

    sql: str
    params: Params
    read_rows: Callable[[Sequence[Row]], T]
    # One row by its key: done sooner on the event loop than it could be handed to a thread.
    is_quick: bool = False
    follow: Follow | None = None


# Gives the queries that a write is likely to make.
Ahead = Callable[[], Iterable[Query[Any]]]


class Transaction(Protocol):
    def execute(self, sql: str, params: Params = ()) -> int:
        """Return the number of rows changed."""

    def post(
        self,
        sql: str,
        params: Params,
        change: Change | None = None,
        *,
        if_no_row: Exception | None = None,
    ) -> None:
        """As `execute`, without waiting for the count. Should it fail, so does the whole write."""

    def read(self, query: Query[T]) -> T: ...


class Engine(Protocol):
    """A database, as `Ledger` uses it. Each method raises `LedgerUnavailable`."""

    def write(self, work: Callable[[Transaction], T], ahead: Ahead = tuple) -> Awaitable[T]: ...

    def read(self, query: Query[Any]) -> Awaitable[Sequence[Row]]: ...

    def report(self, query: Query[Any]) -> Awaitable[Sequence[Row]]: ...


class Snapshot(Protocol):
    """The whole ledger at one moment, whatever is written meanwhile. For commands: it blocks."""

    def rows(self, sql: str, params: Params = ()) -> Iterator[Row]:
        """Stream the result, however large."""

    def damage(self) -> list[str]:
        """What the database finds wrong with its own storage."""

    def format_version(self) -> int: ...


def each(read_row: Callable[[Row], T]) -> Callable[[Sequence[Row]], list[T]]:
    return lambda rows: [read_row(row) for row in rows]


def first(read_row: Callable[[Row], T]) -> Callable[[Sequence[Row]], T | None]:
    return lambda rows: read_row(rows[0]) if rows else None


def by_keys(*keys: str | None) -> Follow:
    """For a query on which no row bears unless it has one of these keys."""
    return lambda rows, change: None if any(key in change.keys for key in keys if key) else rows


def insert(
    tx: Transaction, table: str, row: Mapping[str, str | int | None], change: Change | None = None
) -> None:
    tx.post(_inserting(table, *row), tuple(row.values()), change)


@cache
def _inserting(table: str, *columns: str) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def literals(constants: Iterable[str]) -> str:
    """An SQL list of the gateway's own constants. Never for anyone else's text."""
    return "(" + ", ".join(f"'{constant}'" for constant in sorted(constants)) + ")"


def millis_or_null(moment: datetime | None) -> int | None:
    return None if moment is None else to_millis(moment)


def time_or_none(millis: int | None) -> datetime | None:
    return None if millis is None else from_millis(millis)


class Ledger:
    def __init__(self, engine: Engine, payer_secret: bytes) -> None:
        self._engine = engine
        self._payer_secret = payer_secret
        # How many writes the database has failed since it was opened.
        self.failed_writes = 0

    async def write(self, work: Callable[[Transaction], T], ahead: Ahead = tuple) -> T:
        """Run `work` alone, across all processes, and return once it is on disk.

        If `work` raises, nothing that it wrote is kept. It may be run more than once, and on
        another thread, so it must have no effect outside the transaction. `ahead` only saves round
        trips: `work` gets the same answers without it.
        """
        try:
            return await self._engine.write(work, ahead)
        except LedgerUnavailable:
            self.failed_writes += 1
            raise

    async def rehearse(self, work: Callable[[Transaction], T]) -> T:
        """As `write`, but all that `work` wrote is undone."""

        def undo(tx: Transaction) -> T:
            raise Undone(work(tx))

        try:
            return await self.write(undo)
        except Undone as undone:
            return cast(T, undone.args[0])

    async def read(self, query: Query[T]) -> T:
        return query.read_rows(await self._engine.read(query))

    async def report(self, query: Query[T]) -> T:
        """Like `read`, on a connection of its own: a slow query here never delays a refund."""
        return query.read_rows(await self._engine.report(query))

    def payer_key(self, payer_id: str) -> str:
        """Payers are matched by keyed hash, so that no index holds an email address."""
        return hmac.new(self._payer_secret, payer_id.encode(), hashlib.sha256).hexdigest()[:32]

    def customer_key(self, customer: str) -> str:
        """The keyed hash of a customer's id, or of an email address in any letter case."""
        return self.payer_key(customer.lower() if "@" in customer else customer)
