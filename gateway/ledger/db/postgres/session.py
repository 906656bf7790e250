"""One connection, which sends a batch of statements in one round trip and never waits for ever.

It drives libpq's pipeline through `psycopg.pq`, because psycopg's cursors have no deadline: a
server that hangs with its sockets open would hang the gateway too.

A pooler may give each transaction another of the server's connections, which others use in
between. So behind one nothing outlives a transaction: no setting, prepared statement or lock.
"""

import selectors
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult

from gateway.ledger.db.postgres import dialect
from gateway.ledger.db.postgres.address import Address
from gateway.ledger.db.sql import Params, Row

# For a refund's own queries. A plan is kept, and one made while a table was small would go on
# scanning it. Scans that cannot be avoided then look so costly that they would be compiled.
BY_INDEX = {"enable_seqscan": "off", "jit": "off"}

_MOST_PREPARED = 500
_BOOLEAN, _BIGINT, _SMALLINT, _INTEGER, _TEXT, _DOUBLE, _NUMERIC = 16, 20, 21, 23, 25, 701, 1700
# Rows hold what SQLite would give. In PostgreSQL a SUM is a NUMERIC, and a comparison a BOOLEAN.
_LOADERS: dict[int, Callable[[bytes], Any]] = {
    _BOOLEAN: lambda raw: int(raw == b"t"),
    _BIGINT: int,
    _SMALLINT: int,
    _INTEGER: int,
    _DOUBLE: float,
    _NUMERIC: lambda raw: float(raw) if b"." in raw else int(raw),
}


class Failure(Exception):
    """The connection has been closed, which ends its transaction. The message is safe to log."""

    def __init__(self, message: str, sqlstate: str = "", statement: "Statement | None" = None):
        super().__init__(message)
        self.sqlstate = sqlstate
        # The one that the server refused. `None` if the fault is the connection's.
        self.statement = statement


class NoAnswer(Failure):
    pass


@dataclass(slots=True, eq=False)
class Statement:
    sql: str
    # A null has type 0, and no value.
    types: tuple[int, ...]
    values: list[bytes]


def bind(sql: str, params: Params = ()) -> Statement:
    types, values = [], []
    for param in params:
        if param is None:
            types.append(0)
        elif isinstance(param, str):
            types.append(_TEXT)
            values.append(dialect.escape(param).encode())
        elif isinstance(param, int):
            types.append(_BIGINT)
            values.append(b"%d" % param)
        else:
            raise TypeError(f"the ledger cannot store a {type(param).__name__}")
    return Statement(sql, tuple(types), values)


@lru_cache(maxsize=1024)
def _numbered(sql: str, types: tuple[int, ...]) -> bytes:
    return dialect.number_marks(sql, [not oid for oid in types]).encode()


def rows_of(result: PGresult) -> list[Row]:
    if not result.ntuples:
        return []
    columns: dict[str, tuple[int, Callable[[bytes], Any]]] = {}
    for index in range(result.nfields):
        # Of two columns with one name the first wins, as in SQLite.
        name = (result.fname(index) or b"").decode()
        columns.setdefault(name, (index, _LOADERS.get(result.ftype(index), _text)))
    return [
        {
            name: None if (raw := result.get_value(row, index)) is None else load(raw)
            for name, (index, load) in columns.items()
        }
        for row in range(result.ntuples)
    ]


def _text(raw: bytes) -> str:
    return dialect.unescape(raw.decode())


class Session:
    """Connects when it is first used, and again after a `Failure`. For one thread at a time."""

    def __init__(self, address: Address, settings: Mapping[str, str], timeout: float) -> None:
        self._address = address
        self._settings = {**address.settings, **settings}
        self._timeout = timeout
        self._connection: psycopg.Connection[Any] | None = None
        self._prepared: dict[tuple[str, tuple[int, ...]], bytes] = {}
        # Known once it has connected.
        self.is_pooled = False

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def query(self, sql: str, params: Params = ()) -> list[Row]:
        return rows_of(self.run([bind(sql, params)])[0])

    def run(self, batch: Sequence[Statement]) -> list[PGresult]:
        """Return each statement's result. None is run after one that fails."""
        with self._closing_on_error():
            link = self._connected().pgconn
            if self.is_pooled and link.transaction_status == TransactionStatus.IDLE:
                return self._begin_pooled(link, batch)
            return self._exchange(link, batch)

    def copy_into(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        command = f"COPY {table} ({', '.join(columns)}) FROM STDIN".encode()
        with self._closing_on_error(), self._connected().cursor().copy(command) as copy:
            for row in rows:
                copy.write_row([dialect.escape(v) if isinstance(v, str) else v for v in row])

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._prepared.clear()

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, OSError) as error:
            self.close()
            # The rest of a server's error can quote a row.
            summary = isinstance(error, psycopg.Error) and error.diag.message_primary
            raise Failure(self._address.without_password(summary or str(error))) from None
        except BaseException:
            self.close()
            raise

    def _connected(self) -> psycopg.Connection[Any]:
        if self._connection is None:
            self._connection = self._address.connect()
            link = self._connection.pgconn
            self.is_pooled = True  # So that asking prepares nothing.
            [server] = rows_of(self._exchange(link, [bind("SELECT pg_backend_pid() AS pid")])[0])
            # A pooler makes up the process id that it greets a client with.
            self.is_pooled = self._address.is_pooler or server["pid"] != link.backend_pid
            if not self.is_pooled:
                self._exchange(link, [self._configure()])
        return self._connection

    def _begin_pooled(self, link: PGconn, batch: Sequence[Statement]) -> list[PGresult]:
        """With no BEGIN, a batch is one transaction. With one, no query may come before it."""
        begun = int(batch[0].sql.startswith("BEGIN"))
        results = self._exchange(link, [*batch[:begun], self._configure(), *batch[begun:]])
        del results[begun]
        return results

    def _configure(self) -> Statement:
        """It passes over a setting that this server lacks, and makes commits durable."""
        is_local = "true" if self.is_pooled else "false"
        durable = (
            "CASE WHEN current_setting('synchronous_commit') = 'off'"
            f" THEN set_config('synchronous_commit', 'on', {is_local}) END"
        )
        each = f", CASE WHEN current_setting(?, true) NOTNULL THEN set_config(?, ?, {is_local}) END"
        return bind(
            f"SELECT {durable}{each * len(self._settings)}",
            [part for name, value in self._settings.items() for part in (name, name, value)],
        )

    def _exchange(self, link: PGconn, batch: Sequence[Statement]) -> list[PGresult]:
        link.enter_pipeline_mode()
        awaited = [(statement, self._send(link, statement)) for statement in batch]
        link.pipeline_sync()
        deadline = time.monotonic() + self._timeout
        while link.flush():
            self._wait(link, selectors.EVENT_READ | selectors.EVENT_WRITE, deadline)
        results = []
        for statement, count in awaited:
            for _ in range(count):
                result = self._next_result(link, deadline)
                if result.status == ExecStatus.FATAL_ERROR:
                    raise self._failure(result, statement)
            results.append(result)
        if (end := self._next_result(link, deadline)).status != ExecStatus.PIPELINE_SYNC:
            raise self._failure(end, None)
        link.exit_pipeline_mode()
        return results

    def _send(self, link: PGconn, statement: Statement) -> int:
        """Return how many results to expect."""
        key = (statement.sql, statement.types)
        if name := self._prepared.get(key):
            link.send_query_prepared(name, statement.values)
            return 1
        try:
            sql = _numbered(*key)
        except ValueError as error:
            raise Failure(str(error), "42P02", statement) from None
        types = [oid for oid in statement.types if oid]
        may_prepare = not self.is_pooled and len(self._prepared) < _MOST_PREPARED
        if not (may_prepare and dialect.shape(statement.sql).has_plan):
            link.send_query_params(sql, statement.values, types)
            return 1
        name = self._prepared[key] = b"s%d" % len(self._prepared)
        link.send_prepare(name, sql, types)
        link.send_query_prepared(name, statement.values)
        return 2

    def _next_result(self, link: PGconn, deadline: float) -> PGresult:
        for _ in range(2):  # One statement's results end with a `None`.
            while link.is_busy():
                self._wait(link, selectors.EVENT_READ, deadline)
            if result := link.get_result():
                return result
        raise Failure("the connection was lost")

    def _wait(self, link: PGconn, events: int, deadline: float) -> None:
        with _Selector() as selector:
            selector.register(link.socket, events)
            if not selector.select(max(0, deadline - time.monotonic())):
                raise NoAnswer(f"PostgreSQL did not answer within {self._timeout:g} seconds")
        link.consume_input()

    def _failure(self, result: PGresult, statement: Statement | None) -> Failure:
        def field(name: DiagnosticField) -> str:
            return (result.error_field(name) or b"").decode(errors="replace")

        message = field(DiagnosticField.MESSAGE_PRIMARY) or "the connection was lost"
        sqlstate = field(DiagnosticField.SQLSTATE)
        refused = sqlstate and field(DiagnosticField.SEVERITY_NONLOCALIZED) == "ERROR"
        return Failure(
            self._address.without_password(message), sqlstate, statement if refused else None
        )


# For one socket `poll` is the cheapest. Windows lacks it.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
