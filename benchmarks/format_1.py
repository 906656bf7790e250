"""A made-up ledger as the first release left it, in either database."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from benchmarks.fill import fill as fill_ledger
from gateway.ledger import formats
from gateway.ledger.admin import backup
from gateway.ledger.db import migrations, sqlite
from gateway.ledger.db.postgres import schema
from gateway.ledger.db.postgres.address import Address
from gateway.ledger.db.postgres.engine import bulk_session

# One refund in fifty has a return.
_RETURNS = """
    INSERT INTO returns (
        id, rma_number, agent_id, processor_id, payment_id, payment_alias, payer_key, email_key,
        content_digest, request_id, status, method, details, created_at, updated_at, deadline)
    SELECT 'ret' || substr(id, 4), 'RMA-' || rowid, agent_id, processor_id, payment_id,
        payment_alias, payer_key, email_key, content_digest, id, 'completed', 'mail', ?,
        created_at, created_at, created_at
    FROM movements WHERE rowid % 50 = 12 AND request_id NOT NULL
"""


def fill(data_dir: Path, count: int) -> None:
    with patch.object(migrations, "MIGRATIONS", migrations.MIGRATIONS[:1]):
        fill_ledger(data_dir, count)
    details = formats.ReturnDetails((), None, None, None, None, {})
    with closing(sqlite3.connect(data_dir / "ledger.db", isolation_level=None)) as file:
        file.execute(_RETURNS, [formats.RETURN_DETAILS.dump(details)])


def copy_to_postgres(data_dir: Path, url: str, but_for: Collection[str] = ()) -> None:
    with (
        patch.object(migrations, "MIGRATIONS", migrations.MIGRATIONS[:1]),
        sqlite.open_snapshot(data_dir / "ledger.db") as source,
        bulk_session(Address(url)) as session,
    ):
        schema.upgrade(session, 0)
        for table, columns in source.tables().items():
            if table not in but_for:
                session.copy_into(table, columns, backup.table_rows(source, table, columns))
        session.query("VACUUM ANALYZE")
