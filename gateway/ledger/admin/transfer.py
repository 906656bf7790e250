"""Moves a SQLite ledger into an empty PostgreSQL schema, in one transaction."""

from pathlib import Path

from gateway.ledger.admin import backup
from gateway.ledger.admin.verification import Report, verify
from gateway.ledger.db import copies, sqlite_file, sqlite_swap
from gateway.ledger.db.postgres import schema
from gateway.ledger.db.postgres.address import Address
from gateway.ledger.db.postgres.engine import PostgresSnapshot, bulk_session
from gateway.ledger.db.postgres.session import Session
from gateway.ledger.db.sql import LedgerError
from gateway.ledger.db.sqlite import SqliteSnapshot
from gateway.support.signing import Signer


class DoesNotVerify(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


def transfer(path: Path, url: str, signer: Signer | None) -> tuple[dict[str, int], Report]:
    """Return each table's number of rows, and what verifying the copy found.

    Raises `LedgerError` or `DoesNotVerify`, and then neither database has changed.
    """
    with (
        sqlite_swap.using(path),
        bulk_session(Address(url)) as session,
        sqlite_file.moving(path) as connection,
    ):
        source = SqliteSnapshot(connection)
        if damage := source.damage():
            raise LedgerError(f"{path}: the database is damaged: {damage[0]}")
        session.run(schema.BEGIN_WRITING)
        if schema.format_version(session):
            raise LedgerError(
                f"{schema.NAME} already holds a ledger. Migrate to an empty database or schema."
            )
        counts = load(session, source)
        if (report := verify(PostgresSnapshot(session), signer)).problems:
            raise DoesNotVerify(report)
        session.query("COMMIT")
    return counts, report


def load(session: Session, source: SqliteSnapshot) -> dict[str, int]:
    """Make an exact copy in an empty schema, uncommitted. Return each table's number of rows."""
    schema.upgrade(session, 0)
    tables = source.tables()
    for table, columns in tables.items():
        session.query(f"DELETE FROM {table}")
        session.copy_into(table, columns, backup.table_rows(source, table, columns))
        session.query(f"ANALYZE {table}")
    counts = backup.compare(source, PostgresSnapshot(session), tables)
    session.query(copies.NOTE_TRANSACTION)
    return counts
