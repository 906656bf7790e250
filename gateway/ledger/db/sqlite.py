"""The ledger in a SQLite file: its writer, its readers and its snapshots.

Writes run on the event loop, and only the commit waits on a thread. A write takes under a
millisecond, and on a thread of its own it would spend longer than that passing the GIL about.
"""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from gateway.ledger.db import sqlite_file
from gateway.ledger.db.group_commit import GROUP_SECONDS, GroupCommitter, Write
from gateway.ledger.db.sql import (
    Ahead,
    Change,
    CommitInDoubt,
    Engine,
    LedgerUnavailable,
    Params,
    Query,
    Row,
    Transaction,
)
from gateway.support import logs

T = TypeVar("T")

_LOCK_POLL_SECONDS = 0.002
# Each write waits for its whole group, so a group is only as long as its commit makes worthwhile.
# With 32 callers and a slow processor, that took 18 ms off a refund and cost no throughput.
_WORK_PER_COMMIT, _SHORTEST_GROUP_SECONDS = 3, 0.002
# These say that the write's own SQL was wrong. Any other error is the disk's or the file's.
_WRITE_FAULTS = (sqlite3.IntegrityError, sqlite3.ProgrammingError)

# A reader waits only while another process recovers the log, and this one waits on the loop.
_QUICK_WAIT_SECONDS = 0.1


class _SqliteTransaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, params: Params = ()) -> int:
        return self._connection.execute(sql, params).rowcount

    def post(
        self,
        sql: str,
        params: Params,
        change: Change | None = None,
        *,
        if_no_row: Exception | None = None,
    ) -> None:
        if not self._connection.execute(sql, params).rowcount and if_no_row:
            raise if_no_row

    def read(self, query: Query[T]) -> T:
        return query.read_rows(self._connection.execute(query.sql, query.params).fetchall())


class Writer(GroupCommitter):
    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__()
        # SQLite's own wait for the lock would block the loop.
        connection.execute("PRAGMA busy_timeout = 0")
        self._connection = connection
        self._transaction = _SqliteTransaction(connection)
        self._commit_seconds = 0.0

    def _wait_seconds(self) -> float:
        return sqlite_file.BUSY_TIMEOUT_SECONDS

    def _disconnect(self) -> None:
        self._connection.close()

    async def _next_group(self) -> list[Write]:
        group: list[Write] = []
        try:
            await self._begin()
            self._fill(group)
            began = time.monotonic()
            await self._loop.run_in_executor(self._thread, self._connection.commit)
            self._commit_seconds = time.monotonic() - began
        except sqlite3.Error as error:
            # With no group, the lock never came: only the write that waited longest gives up.
            group = group or [self._queue.popleft()]
            self._abandon(group, error)
        return group

    async def _begin(self) -> None:
        while True:
            try:
                self._connection.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not sqlite_file.is_busy(error) or time.monotonic() > self._queue[0].deadline:
                    raise
            await asyncio.sleep(_LOCK_POLL_SECONDS)

    def _fill(self, group: list[Write]) -> None:
        """Run queued writes, moving each to `group`, until the queue is empty or the time is up."""
        seconds = max(_SHORTEST_GROUP_SECONDS, _WORK_PER_COMMIT * self._commit_seconds)
        closes_at = time.monotonic() + min(seconds, GROUP_SECONDS)
        while self._queue and (not group or time.monotonic() < closes_at):
            group.append(write := self._queue.popleft())
            changes_before = self._connection.total_changes
            self._run(write)
            if write.error and self._connection.total_changes != changes_before:
                self._connection.rollback()
                self._queue.extendleft(reversed(group[:-1]))
                del group[:-1]
                return

    def _run(self, write: Write) -> None:
        try:
            write.result, write.error = write.work(self._transaction), None
        except Exception as error:
            if isinstance(error, sqlite3.Error) and not isinstance(error, _WRITE_FAULTS):
                raise
            write.error = error

    def _abandon(self, group: list[Write], error: sqlite3.Error) -> None:
        logs.warning("ledger_write_failed", error=str(error))
        # A commit that was written but not flushed can come back after a crash.
        in_doubt = sqlite_file.error_code(error) == sqlite3.SQLITE_IOERR_FSYNC
        # Any write may have read what an earlier one wrote, so no result stands.
        for write in group:
            write.error = CommitInDoubt() if in_doubt else LedgerUnavailable()
        try:
            self._connection.rollback()
        except sqlite3.Error as rollback_error:
            logs.warning("ledger_rollback_failed", error=str(rollback_error))


@dataclass(frozen=True, slots=True)
class _SqliteEngine:
    writer: Writer
    reader: aiosqlite.Connection
    reporter: aiosqlite.Connection
    quick_reader: sqlite3.Connection

    def write(self, work: Callable[[Transaction], T], ahead: Ahead = tuple) -> Awaitable[T]:
        # A read costs no round trip here, so nothing is read ahead.
        return self.writer.submit(work)

    def read(self, query: Query[Any]) -> Awaitable[Sequence[Row]]:
        return self._fetch(self.reader, query)

    def report(self, query: Query[Any]) -> Awaitable[Sequence[Row]]:
        return self._fetch(self.reporter, query)

    async def _fetch(self, reader: aiosqlite.Connection, query: Query[Any]) -> Sequence[Row]:
        try:
            if query.is_quick:
                return self.quick_reader.execute(query.sql, query.params).fetchall()
            return list(await reader.execute_fetchall(query.sql, query.params))
        except sqlite3.Error as error:
            logs.warning("ledger_read_failed", error=str(error))
            raise LedgerUnavailable from error


@asynccontextmanager
async def open_engine(path: Path) -> AsyncIterator[Engine]:
    async with AsyncExitStack() as stack:
        writer = Writer(sqlite_file.open_for_writing(path))
        stack.push_async_callback(writer.close)
        uri, wait = sqlite_file.read_only_uri(path), sqlite_file.BUSY_TIMEOUT_SECONDS
        reader = await stack.enter_async_context(aiosqlite.connect(uri, uri=True, timeout=wait))
        reporter = await stack.enter_async_context(aiosqlite.connect(uri, uri=True, timeout=wait))
        quick_reader = stack.enter_context(
            closing(sqlite3.connect(uri, uri=True, timeout=_QUICK_WAIT_SECONDS))
        )
        reader.row_factory = reporter.row_factory = quick_reader.row_factory = sqlite3.Row
        yield _SqliteEngine(writer, reader, reporter, quick_reader)


@dataclass(frozen=True, slots=True)
class SqliteSnapshot:
    connection: sqlite3.Connection

    def rows(self, sql: str, params: Params = ()) -> Iterator[Row]:
        return self.connection.execute(sql, params)

    def damage(self) -> list[str]:
        findings = [row[0] for row in self.connection.execute("PRAGMA integrity_check(5)")]
        return [] if findings == ["ok"] else findings

    def format_version(self) -> int:
        return int(self.connection.execute("PRAGMA user_version").fetchone()[0])

    def tables(self) -> dict[str, list[str]]:
        """Each table's columns. A table comes after those that it refers to."""
        names = self.connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            " ORDER BY rowid"
        ).fetchall()
        columns = "SELECT name FROM pragma_table_info(?)"
        return {name: [row["name"] for row in self.rows(columns, [name])] for (name,) in names}


@contextmanager
def open_snapshot(path: Path) -> Iterator[SqliteSnapshot]:
    with sqlite_file.reading(path) as connection:
        yield SqliteSnapshot(connection)
