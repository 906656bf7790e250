"""The ledger in PostgreSQL: its writer, its readers and its snapshots."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from gateway.ledger.db import copies, migrations, sqlite_file
from gateway.ledger.db.postgres import schema, swap
from gateway.ledger.db.postgres.address import Address
from gateway.ledger.db.postgres.session import BY_INDEX, Failure, NoAnswer, Session, bind
from gateway.ledger.db.postgres.writer import Writer
from gateway.ledger.db.sql import (
    Ahead,
    Engine,
    LedgerError,
    LedgerUnavailable,
    Params,
    Query,
    Row,
    Transaction,
)
from gateway.support import logs

T = TypeVar("T")

READ_SECONDS = 10.0
_REPORT_SECONDS = 120.0
# For one statement of a migration, a copy or a check.
_BULK_SECONDS = 3600.0
_FETCH_ROWS = 2000


class _Readers:
    """A few connections, each used by one thread at a time."""

    def __init__(
        self, address: Address, count: int, seconds: float, planning: dict[str, str]
    ) -> None:
        settings = planning | {
            "default_transaction_read_only": "on",
            # Behind a pooler the transaction has begun, so its default comes too late.
            "transaction_read_only": "on",
            "statement_timeout": f"{seconds * 1000:.0f}",
        }
        self._idle = [Session(address, settings, seconds) for _ in range(count)]
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="ledger-read")
        self._seconds = seconds

    async def fetch(self, query: Query[Any]) -> Sequence[Row]:
        try:
            # The wait for a connection counts, or reads would pile up behind a hung server.
            async with asyncio.timeout(self._seconds):
                return await asyncio.wrap_future(self._threads.submit(self._fetch, query))
        except (Failure, TimeoutError) as failure:
            logs.warning("ledger_read_failed", error=str(failure) or "timed out")
            raise LedgerUnavailable from failure

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        for session in self._idle:
            session.close()

    def _fetch(self, query: Query[Any]) -> Sequence[Row]:
        session = self._idle.pop()
        was_connected = session.is_connected
        try:
            return session.query(query.sql, query.params)
        except Failure as failure:
            if failure.statement or isinstance(failure, NoAnswer) or not was_connected:
                raise
            return session.query(query.sql, query.params)  # It may date from before a restart.
        finally:
            self._idle.append(session)


@dataclass(frozen=True, slots=True)
class _PostgresEngine:
    writer: Writer
    readers: _Readers
    reporters: _Readers

    def write(self, work: Callable[[Transaction], T], ahead: Ahead = tuple) -> Awaitable[T]:
        return self.writer.submit(work, list(ahead()))

    def read(self, query: Query[Any]) -> Awaitable[Sequence[Row]]:
        return self.readers.fetch(query)

    def report(self, query: Query[Any]) -> Awaitable[Sequence[Row]]:
        return self.reporters.fetch(query)


@asynccontextmanager
async def open_engine(url: str, sqlite_path: Path) -> AsyncIterator[Engine]:
    address = Address(url)
    is_pooled = await asyncio.to_thread(_prepare, address, sqlite_path)
    engine = _PostgresEngine(
        Writer(address),
        _Readers(address, 4, READ_SECONDS, BY_INDEX),
        # Compiling a search would take longer than running it.
        _Readers(address, 2, _REPORT_SECONDS, {"jit": "off"}),
    )
    async with AsyncExitStack() as stack:
        for part in (engine.writer, engine.readers, engine.reporters):
            stack.push_async_callback(part.close)
        # The lock stays with the connection, which is kept.
        start_using = swap.start_using(is_pooled=is_pooled)
        if not start_using.read_rows(await engine.report(start_using)):
            raise LedgerError(
                f"The ledger at {schema.NAME} is being restored. Try again once that has finished."
            )
        yield engine


def _prepare(address: Address, sqlite_path: Path) -> bool:
    """Return whether there is a pooler on the way."""
    with bulk_session(address) as session:
        if schema.format_version(session) < len(migrations.MIGRATIONS):
            session.run(schema.BEGIN_WRITING)
            version = schema.format_version(session)
            if version == 0:
                refuse_to_forget(sqlite_path)
            schema.upgrade(session, version)
            session.query("COMMIT")
        session.query(
            "DELETE FROM commit_receipts WHERE writer IN (SELECT writer FROM commit_receipts"
            " WHERE committed_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED)"
        )
        _mark_if_from_dump(session)
        return session.is_pooled


def refuse_to_forget(sqlite_path: Path) -> None:
    """For an empty database. Raises `LedgerError` if the ledger is still in SQLite."""
    if sqlite_path.exists() and not sqlite_file.has_moved(sqlite_path):
        raise LedgerError(
            f"The database at {schema.NAME} is empty, and there is a ledger at {sqlite_path}. "
            "Starting afresh would forget what has been sent and held. "
            "Copy it with `refund-gateway ledger migrate`, or move the file away."
        )


def _mark_if_from_dump(session: Session) -> None:
    def answers() -> list[int]:
        return [row["is_from_dump"] for row in session.query(copies.IS_FROM_DUMP)]

    if answers() != [False]:
        session.run(schema.BEGIN_WRITING)
        if answers() == [True]:
            session.query(copies.MARK)
        session.run([bind(copies.NOTE_TRANSACTION), bind("COMMIT")])


@contextmanager
def bulk_session(address: Address) -> Iterator[Session]:
    """For long work by a command. Raises `LedgerError`."""
    settings = {
        "lock_timeout": "60s",
        "statement_timeout": "0",
        "transaction_timeout": "0",
        "idle_in_transaction_session_timeout": "0",
    }
    with (
        schema.naming_the_database(),
        closing(Session(address, settings, _BULK_SECONDS)) as session,
    ):
        yield session


class PostgresSnapshot:
    # Shared, since two snapshots may use one transaction.
    _cursors = itertools.count()

    def __init__(self, session: Session) -> None:
        self._session = session

    def rows(self, sql: str, params: Params = ()) -> Iterator[Row]:
        cursor = f"rows_{next(self._cursors)}"
        self._session.query(f"DECLARE {cursor} NO SCROLL CURSOR FOR {sql}", params)
        while rows := self._session.query(f"FETCH {_FETCH_ROWS} FROM {cursor}"):
            yield from rows

    def damage(self) -> list[str]:
        return []  # The server reports a damaged page when it reads one.

    def format_version(self) -> int:
        return schema.format_version(self._session)


@contextmanager
def open_snapshot(url: str) -> Iterator[PostgresSnapshot]:
    with bulk_session(Address(url)) as session:
        session.run([bind("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")])
        migrations.require_ledger(schema.NAME, schema.format_version(session))
        yield PostgresSnapshot(session)
