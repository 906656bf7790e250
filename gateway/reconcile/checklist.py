"""What the ledger says that an account paid, ticked off against what its processor lists.

It is kept in a temporary file, which holds only ids, so that a year takes the memory of a day.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from gateway.ledger import LedgerError
from gateway.ledger.movements import Paid

_TABLES = """
    CREATE TABLE paid (created_at, id, refund_id, PRIMARY KEY (created_at, id)) WITHOUT ROWID;
    CREATE TABLE listed (refund_id PRIMARY KEY) WITHOUT ROWID;
"""


class Checklist:
    def __init__(self, scratch: sqlite3.Connection) -> None:
        self._scratch = scratch
        self.expected = self.listed = 0

    def expect(self, paid: Iterable[Paid]) -> None:
        added = self._scratch.executemany("INSERT OR IGNORE INTO paid VALUES (?, ?, ?)", paid)
        self.expected += added.rowcount

    def tick(self, refund_ids: Iterable[str]) -> None:
        rows = ((one,) for one in refund_ids)
        added = self._scratch.executemany("INSERT OR IGNORE INTO listed VALUES (?)", rows)
        self.listed += added.rowcount

    def unlisted(self) -> Iterator[tuple[str, str | None]]:
        """The ledger's id and the processor's, oldest first."""
        return self._scratch.execute(
            """SELECT id, refund_id FROM paid
               WHERE NOT EXISTS (SELECT 1 FROM listed WHERE refund_id = paid.refund_id)
               ORDER BY created_at, id"""
        )


@contextmanager
def open_checklist() -> Iterator[Checklist]:
    """Raises `LedgerError`."""
    try:
        with closing(sqlite3.connect("")) as scratch:
            scratch.executescript(_TABLES)
            yield Checklist(scratch)
    except sqlite3.OperationalError as error:
        raise LedgerError(f"cannot write a temporary file: {error}. Set TMPDIR.") from error
