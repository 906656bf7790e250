"""The real schema and SQL on a database in memory, behind an engine that can fail at any step."""

import asyncio
import atexit
import functools
import sqlite3
from contextlib import closing

from gateway.ledger import CommitInDoubt, LedgerUnavailable, formats
from gateway.ledger.db import sqlite_file
from gateway.ledger.db.read_ahead import ReadAhead
from tests.system.simulation.merchant import scratch_directory


@functools.cache
def _database():
    """One for every run in this process, since preparing the statements anew is slow."""
    with closing(sqlite_file.open_for_writing(scratch_directory() / "empty.db")) as file:
        file.execute("PRAGMA journal_mode = DELETE")  # Memory has no write-ahead log.
        image = file.serialize()
    connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=1000)
    connection.deserialize(image)
    connection.execute("PRAGMA foreign_keys = ON")
    connection.create_function("chain_hash", 2, formats.chain_hash, deterministic=True)
    connection.row_factory = sqlite3.Row
    atexit.register(connection.close)
    return connection, _copy(connection)


def _copy(connection):
    tables = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
    return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables}


class Disk:
    """It outlives every process. It is also the transaction, since one runs at a time.

    What is read ahead is kept as if all writes were one group on PostgreSQL, and each answer that
    it would give is checked against the database's.
    """

    def __init__(self):
        self.connection, empty = _database()
        self._read_ahead = ReadAhead()
        self.outdated_answers = []
        self.replace_with(empty)

    def copy(self):
        return _copy(self.connection)

    def replace_with(self, copy):
        def refill(tx):
            # A table refers only to those that were made before it.
            for table in reversed(copy):
                tx.execute(f"DELETE FROM {table}")
            for table, rows in copy.items():
                for row in rows:
                    tx.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

        self.transact(refill)

    def execute(self, sql, params=()):
        if count := self.connection.execute(sql, params).rowcount:
            self._read_ahead.note(sql, None)
        return count

    def post(self, sql, params, change=None, *, if_no_row=None):
        self._read_ahead.note(sql, change)
        if not self.connection.execute(sql, params).rowcount and if_no_row:
            raise if_no_row

    def read(self, query):
        answer = query.read_rows(self.rows(query.sql, query.params))
        kept = self._read_ahead.rows_for(query)
        if kept is not None and query.read_rows(kept) != answer:
            self.outdated_answers.append(f"{query.read_rows(kept)} in place of {answer}")
        return answer

    def read_ahead(self, queries):
        for query in queries:
            if self._read_ahead.rows_for(query) is None:
                self._read_ahead.keep(query, self.rows(query.sql, query.params))

    def rows(self, sql, params=()):
        return self.connection.execute(sql, params).fetchall()

    def transact(self, work, *, commit=True):
        self.connection.execute("BEGIN")
        try:
            result = work(self)
            if commit:
                self.connection.commit()
            return result
        finally:
            if self.connection.in_transaction:
                self._read_ahead = ReadAhead()
            self.connection.rollback()


class Engine:
    """One process's way to the disk."""

    def __init__(self, world, disk, process):
        self._world, self._disk, self._process = world, disk, process

    async def write(self, work, ahead=tuple):
        self._disk.read_ahead(ahead())
        # As with the real writers, work that has been submitted is done even if its caller leaves.
        return await asyncio.shield(asyncio.create_task(self._write(work)))

    async def read(self, query):
        self._process.check_alive()
        if self._fails(0.2):
            self._world.note("ledger faults", "read failed")
            self._world.evidence.ledger_failures.append(self._world.now())
            raise LedgerUnavailable
        rows = self._disk.rows(query.sql, query.params)
        if not query.is_quick:  # The real engine does not yield for these either.
            await asyncio.sleep(self._world.latency())
        return rows

    report = read

    async def _write(self, work):
        world, name = self._world, _name_of(work)
        await self._process.step(f"before commit of {name}")
        if self._fails(1):
            world.evidence.ledger_failures.append(world.now())
            is_in_doubt = world.chance(0.4)
            is_kept = is_in_doubt and world.chance(0.6)
            if is_kept:
                self._commit(work)
                world.evidence.unconfirmed_commits.append(world.now())
            outcome = "kept" if is_kept else "lost"
            world.note("ledger faults", f"commit in doubt, {outcome}" if is_in_doubt else "refused")
            raise CommitInDoubt if is_in_doubt else LedgerUnavailable
        if self._fails(1):
            world.note("ledger faults", "undone and run again")
            self._disk.transact(work, commit=False)
        result = self._commit(work)
        world.note("commits", name, self._process.name)
        await self._process.step(f"after commit of {name}")
        return result

    def _commit(self, work):
        before = self._disk.connection.total_changes
        result = self._disk.transact(work)
        if self._disk.connection.total_changes != before:
            self._process.note_commit()
        return result

    def _fails(self, weight):
        return self._world.chance(self._process.hazards.ledger_fault * weight)


def _name_of(work):
    """The function that the transaction runs, or that it is written inside."""
    return getattr(work, "func", work).__qualname__.split(".")[0].lstrip("_")
