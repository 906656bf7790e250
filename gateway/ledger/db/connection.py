"""Opens the ledger in whichever database the config names."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

from gateway.ledger.db import sqlite
from gateway.ledger.db.sql import Ledger, LedgerError, Query, Snapshot, Transaction

FILE_NAME = "ledger.db"


@asynccontextmanager
async def open_ledger(data_dir: Path, database_url: str | None = None) -> AsyncIterator[Ledger]:
    """Create or migrate the ledger: in PostgreSQL if there is a URL, else in `data_dir`.

    Raises `LedgerError`.
    """
    if database_url is None:
        opening = sqlite.open_engine(data_dir / FILE_NAME)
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
        return sqlite.open_snapshot(data_dir / FILE_NAME)
    require_psycopg()
    from gateway.ledger.db.postgres import engine

    return engine.open_snapshot(database_url)


def require_psycopg() -> None:
    if find_spec("psycopg") is None:
        raise LedgerError(
            "server.database_url needs the PostgreSQL driver, which is not installed. "
            "Install it as the `postgres` extra: in the clone, pip install '.[postgres]'."
        )


def _payer_secret(tx: Transaction) -> bytes:
    # Kept in the ledger, not beside it: losing it would silently reset every customer's history.
    tx.execute(
        "INSERT INTO ledger_values (name, value) VALUES ('payer_secret', ?) ON CONFLICT DO NOTHING",
        [secrets.token_hex(32)],
    )
    sql = "SELECT value FROM ledger_values WHERE name = 'payer_secret'"
    return tx.read(Query(sql, (), lambda rows: bytes.fromhex(rows[0]["value"])))
