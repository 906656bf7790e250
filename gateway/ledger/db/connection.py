"""Opens the ledger in whichever database the config names."""

import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from gateway.ledger.db import sqlite, sqlite_swap
from gateway.ledger.db.sql import Engine, Ledger, LedgerError, Query, Snapshot, Transaction

FILE_NAME = "ledger.db"


@asynccontextmanager
async def connect(data_dir: Path, database_url: str | None) -> AsyncIterator[Ledger]:
    """For `open_ledger`. Raises `LedgerError`."""
    if database_url is None:
        opening = _open_sqlite(data_dir / FILE_NAME)
    else:
        require_psycopg()
        from gateway.ledger.db.postgres.engine import open_engine

        opening = open_engine(database_url, data_dir / FILE_NAME)
    async with opening as engine:
        yield Ledger(engine, await engine.write(_payer_secret))


def open_snapshot(
    data_dir: Path, database_url: str | None = None
) -> AbstractContextManager[Snapshot]:
    """The ledger as it is now. Nothing is created or changed. Raises `LedgerError`."""
    if database_url is None:
        return _sqlite_snapshot(data_dir / FILE_NAME)
    require_psycopg()
    from gateway.ledger.db.postgres import engine

    return engine.open_snapshot(database_url)


def require_psycopg() -> None:
    if find_spec("psycopg") is None:
        raise LedgerError(
            "server.database_url needs the PostgreSQL driver, which is not installed. "
            "Install it as the `postgres` extra: in the clone, pip install '.[postgres]'."
        )


@asynccontextmanager
async def _open_sqlite(path: Path) -> AsyncIterator[Engine]:
    with suppress(OSError):  # Opening the file says what is wrong.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with sqlite_swap.using(path):
        async with sqlite.open_engine(path) as engine:
            yield engine


@contextmanager
def _sqlite_snapshot(path: Path) -> Iterator[Snapshot]:
    with sqlite_swap.using(path), sqlite.open_snapshot(path) as snapshot:
        yield snapshot


def _payer_secret(tx: Transaction) -> bytes:
    # Kept in the ledger, not beside it: losing it would silently reset every customer's history.
    tx.execute(
        "INSERT INTO ledger_values (name, value) VALUES ('payer_secret', ?) ON CONFLICT DO NOTHING",
        [secrets.token_hex(32)],
    )
    sql = "SELECT value FROM ledger_values WHERE name = 'payer_secret'"
    return tx.read(Query(sql, (), lambda rows: bytes.fromhex(rows[0]["value"])))
