"""Removes the old copies of erased text that the database itself keeps."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import Enum, auto
from pathlib import Path

from gateway.config import Config
from gateway.ledger.db import sqlite_file
from gateway.ledger.db.connection import FILE_NAME
from gateway.support import logs

# Writers are kept out while a checkpoint waits for readers, so it tries often and waits little.
_WAIT_SECONDS = 0.1
_ATTEMPTS = 20


class OldCopies(Enum):
    NONE = auto()
    # The file was too large to rewrite unasked, so an unused part of a page may have some.
    IN_FILE = auto()
    # The ledger was busy, or the disk full.
    NOT_REMOVED = auto()
    # Until its own vacuum reuses the space.
    IN_POSTGRESQL = auto()


async def purge(config: Config, *, rewrite_up_to_bytes: float) -> OldCopies:
    """Refunds wait while the file is rewritten, which is why its size matters."""
    server = config.settings.server
    if server.database_url:
        return OldCopies.IN_POSTGRESQL
    path = server.data_dir / FILE_NAME
    # First, so that the size is the whole ledger's.
    if not await empty_log(path):
        return OldCopies.NOT_REMOVED
    if path.stat().st_size > rewrite_up_to_bytes:
        return OldCopies.IN_FILE
    is_clean = await rewrite(path) and await empty_log(path)
    return OldCopies.NONE if is_clean else OldCopies.NOT_REMOVED


async def rewrite(path: Path) -> bool:
    """Build every page afresh, holding the write lock throughout. False if that failed."""
    return await asyncio.to_thread(_vacuum, path)


async def empty_log(path: Path) -> bool:
    """False if a reader went on using it."""
    for _ in range(_ATTEMPTS):
        if await asyncio.to_thread(_checkpoint, path):
            return True
        await asyncio.sleep(_WAIT_SECONDS)
    logs.warning("write_ahead_log_not_emptied")
    return False


def _vacuum(path: Path) -> bool:
    try:
        with _connected(path, sqlite_file.BUSY_TIMEOUT_SECONDS) as connection:
            connection.execute("VACUUM")
    except sqlite3.OperationalError as error:
        logs.warning("ledger_not_rewritten", error=str(error))
        return False
    return True


def _checkpoint(path: Path) -> bool:
    try:
        with _connected(path, _WAIT_SECONDS) as connection:
            is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError:
        return False
    return not is_busy


@contextmanager
def _connected(path: Path, wait_seconds: float) -> Iterator[sqlite3.Connection]:
    uri = f"{path.resolve().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, uri=True, timeout=wait_seconds)) as connection:
        for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {setting}")
        yield connection
