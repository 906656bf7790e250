"""Copies a ledger that may be serving to one SQLite file, and proves that the copy is exact."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any

from gateway.ledger.admin.verification import Report, verify
from gateway.ledger.db import copies, sqlite, sqlite_file, sqlite_swap
from gateway.ledger.db.sql import LedgerError, Snapshot
from gateway.ledger.db.sqlite import SqliteSnapshot
from gateway.support.signing import Signer


def back_up(source: Snapshot, target: Path, signer: Signer | None) -> Report:
    """Return what verifying the copy found. Raises `LedgerError`, and then leaves no file.

    A copy that does not verify is kept all the same: it is the evidence.
    """
    if os.path.lexists(target):
        raise LedgerError(f"{target} already exists. Name a new file: a backup never overwrites.")
    if database := sqlite_swap.database_of(target):
        raise LedgerError(f"{target} would be taken for a part of {database}. Choose another name.")
    try:
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as directory:
            draft = Path(directory, target.name)
            write_copy(source, draft)
            with sqlite.open_snapshot(draft) as copy:
                report = verify(copy, signer)
            _publish(draft, target)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise LedgerError(f"{target}: cannot write the backup: {cause}") from error
    return report


def write_copy(source: Snapshot, path: Path) -> None:
    """It is marked, so that whoever serves it knows that it was restored."""
    # A copy keeps its format, so that the release which wrote it can still read it.
    with closing(sqlite_file.create_empty(path, source.format_version())) as copy:
        if isinstance(source, SqliteSnapshot):
            source.connection.backup(copy)
        else:
            _copy_rows(source, copy)
        copy.execute(copies.MARK)
        copy.execute(copies.FORGET_TRANSACTION)
        # One file that stands alone, even on read-only storage. Serving it turns the log on again.
        copy.execute("PRAGMA journal_mode = DELETE")


def _copy_rows(source: Snapshot, copy: sqlite3.Connection) -> None:
    written = SqliteSnapshot(copy)
    copy.execute("PRAGMA foreign_keys = OFF")  # A row may come before the one that it refers to.
    copy.execute("BEGIN")
    for table, columns in written.tables().items():
        copy.execute(f"DELETE FROM {table}")
        copy.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
            table_rows(source, table, columns),
        )
    copy.execute("COMMIT")
    compare(source, written, written.tables())


def _publish(draft: Path, target: Path) -> None:
    sqlite_swap.flush(draft)
    target.touch(mode=0o600, exist_ok=False)  # Claims the name. Not every disk has hard links.
    draft.replace(target)
    sqlite_swap.flush(target.parent)


def table_rows(snapshot: Snapshot, table: str, columns: Sequence[str]) -> Iterator[list[Any]]:
    for row in snapshot.rows(f"SELECT {', '.join(columns)} FROM {table}"):
        yield [row[column] for column in columns]


def compare(source: Snapshot, copy: Snapshot, tables: Mapping[str, list[str]]) -> dict[str, int]:
    """Return each table's number of rows. Raises `LedgerError` if the two differ."""
    counts = {}
    for table, columns in tables.items():
        original, copied = (_fingerprint(table_rows(s, table, columns)) for s in (source, copy))
        if original != copied:
            raise LedgerError(
                f"the copy of `{table}` ({copied[0]} rows) differs from the original "
                f"({original[0]} rows), and was discarded"
            )
        counts[table] = original[0]
    return counts


def _fingerprint(rows: Iterator[list[Any]]) -> tuple[int, int]:
    """A count and a sum of hashes, which do not depend on the rows' order."""
    count = total = 0
    for row in rows:
        count += 1
        total += int.from_bytes(sha256(repr(row).encode()).digest())
    return count, total
