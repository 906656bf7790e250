"""The mark by which a copy of the ledger knows that it is one, however it is put in service."""

from gateway.ledger.db.sql import Query, Snapshot

MARK = "INSERT INTO ledger_values (name, value) VALUES ('is_copy', 'yes') ON CONFLICT DO NOTHING"
UNMARK = "DELETE FROM ledger_values WHERE name = 'is_copy'"
IS_MARKED = Query("SELECT 1 FROM ledger_values WHERE name = 'is_copy'", (), bool)

# A dump cannot be marked. So on PostgreSQL one row holds the id of the transaction that wrote it,
# and loading a dump gives itself away by writing that row in another.
IS_FROM_DUMP = (
    "SELECT value <> xmin::text AS is_from_dump FROM ledger_values WHERE name = 'written_in'"
)
NOTE_TRANSACTION = """
    INSERT INTO ledger_values (name, value)
    VALUES ('written_in', (txid_current() % 4294967296)::text)
    ON CONFLICT (name) DO UPDATE SET value = excluded.value
"""
FORGET_TRANSACTION = "DELETE FROM ledger_values WHERE name = 'written_in'"


def is_unopened_copy(ledger: Snapshot) -> bool:
    """Whether it is a backup or a dump that was put in place, and has yet to notice."""
    if list(ledger.rows(IS_MARKED.sql)):
        return True
    # Only a ledger in PostgreSQL has this row.
    is_noted = list(ledger.rows("SELECT 1 FROM ledger_values WHERE name = 'written_in'"))
    return bool(is_noted) and any(row["is_from_dump"] for row in ledger.rows(IS_FROM_DUMP))
