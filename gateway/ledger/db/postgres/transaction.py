"""The transaction that a group of writes share. It goes to the server as seldom as it can."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from psycopg.pq.abc import PGresult

from gateway.ledger.db import migrations
from gateway.ledger.db.group_commit import Write
from gateway.ledger.db.postgres import dialect, schema
from gateway.ledger.db.postgres.session import Failure, Session, Statement, bind, rows_of
from gateway.ledger.db.read_ahead import ReadAhead, key_of
from gateway.ledger.db.sql import Change, LedgerUnavailable, Params, Query, Row

T = TypeVar("T")

_MOST_UNSENT = 1000
# Classes of SQLSTATE that say a write's own values were wrong.
_WRITE_FAULTS = ("21", "22", "23")
_READ_FORMAT = bind("SELECT MAX(version) AS version FROM ledger_format")


class StatementRefused(Exception):
    """A bug in a write, such as a broken constraint."""


class SharedTransaction:
    """A method that goes to the server raises `Failure`, after which all is undone."""

    def __init__(self, session: Session) -> None:
        self.writes: list[Write] = []
        # Of rows. A statement that was not waited for counts as one.
        self.changes = 0
        self._session = session
        self._read_ahead = ReadAhead()
        self._unsent: list[Statement] = []
        self._authors: dict[Statement, Write] = {}
        self._if_no_row: dict[Statement, Exception] = {}
        self._failure: Failure | None = None

    def begin(self, foreseen: Sequence[Write]) -> None:
        """Take the write lock, and read ahead for these writes."""
        reads: dict[Statement, Query[Any]] = {}
        for query in {key_of(one): one for write in foreseen for one in write.ahead}.values():
            with suppress(TypeError, ValueError):  # Its write will find that out for itself.
                reads[bind(query.sql, query.params)] = query
        try:
            results = self._session.run([*schema.BEGIN_WRITING, _READ_FORMAT, *reads])
        except Failure as failure:
            if failure.statement in reads:
                # Each will read for itself, and only the one at fault will fail.
                for write in foreseen:
                    write.ahead = ()
            raise
        [found], *answers = map(rows_of, results[len(schema.BEGIN_WRITING) :])
        if found["version"] != len(migrations.MIGRATIONS):
            self._session.close()
            raise Failure("a newer release has migrated the ledger; upgrade this replica")
        for query, rows in zip(reads.values(), answers, strict=True):
            self._read_ahead.keep(query, rows)

    def run(self, write: Write) -> None:
        self.writes.append(write)
        try:
            write.result, write.error = write.work(self), None
        except Exception as error:
            write.error = error
        if self._failure:  # Even if the write caught it.
            raise self._failure

    def blame(self, failure: Failure) -> tuple[Write, Exception] | None:
        """The write whose statement the server refused, and what to tell it."""
        if (statement := failure.statement) is None or statement not in self._authors:
            return None
        error: Exception = LedgerUnavailable()
        if failure.sqlstate == dialect.NO_ROW and statement in self._if_no_row:
            error = self._if_no_row[statement]
        elif failure.sqlstate.startswith(_WRITE_FAULTS):
            error = StatementRefused(str(failure))
        return self._authors[statement], error

    def execute(self, sql: str, params: Params = ()) -> int:
        self._add(sql, params)
        count = dialect.shape(sql).certain_count
        if count is None or len(self._unsent) >= _MOST_UNSENT:
            count = self.send().command_tuples or 0
        if count:
            self._read_ahead.note(sql, None)
        self.changes += count
        return count

    def post(
        self,
        sql: str,
        params: Params,
        change: Change | None = None,
        *,
        if_no_row: Exception | None = None,
    ) -> None:
        statement = self._add(dialect.failing_on_no_row(sql) if if_no_row else sql, params)
        if if_no_row:
            self._if_no_row[statement] = if_no_row
        self._read_ahead.note(sql, change)
        self.changes += 1
        if len(self._unsent) >= _MOST_UNSENT:
            self.send()

    def read(self, query: Query[T]) -> T:
        rows = self._read_ahead.rows_for(query)
        return query.read_rows(self._fetch(query) if rows is None else rows)

    def send(self, *ending: Statement) -> PGresult:
        """Return the last statement's result."""
        # The session would reconnect, and run these outside any transaction.
        if self._failure:
            raise self._failure
        batch, self._unsent = [*self._unsent, *ending], []
        try:
            return self._session.run(batch)[-1]
        except Failure as failure:
            self._failure = failure
            raise

    def _fetch(self, query: Query[Any]) -> Sequence[Row]:
        self._add(query.sql, query.params)
        if not dialect.shape(query.sql).is_select:
            self._read_ahead.note(query.sql, None)
            self.changes += 1
        rows = rows_of(self.send())
        if query in self._read_ahead:
            self._read_ahead.keep(query, rows)
        return rows

    def _add(self, sql: str, params: Params) -> Statement:
        self._unsent.append(statement := bind(sql, params))
        self._authors[statement] = self.writes[-1]
        return statement
