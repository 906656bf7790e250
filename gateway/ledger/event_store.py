"""What a processor that cannot be read has told the gateway. The table is `notebooks`."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.ledger.db import sql
from gateway.ledger.db.sql import Ledger, Query, Row, Transaction

_ADD = """INSERT INTO notebooks (processor_id, subject, event_id, entry) VALUES (?, ?, ?, ?)
          ON CONFLICT DO NOTHING"""
_ABOUT = "SELECT event_id, entry FROM notebooks WHERE processor_id = ? AND subject = ?"
EVERY_ROW = "SELECT processor_id, subject, event_id, entry FROM notebooks"


def copy_in(tx: Transaction, rows: Sequence[Row]) -> set[str]:
    """From another copy of this ledger. Returns the processors that gained any."""
    return {
        row["processor_id"]
        for row in rows
        if tx.execute(_ADD, [row["processor_id"], row["subject"], row["event_id"], row["entry"]])
    }


@dataclass(frozen=True, slots=True)
class LedgerEventStore:
    ledger: Ledger
    processor_id: str

    def payer_key(self, name: str) -> str:
        return self.ledger.payer_key(name)

    async def add(self, events: Sequence[Sequence[tuple[str, str, str]]]) -> int:
        def write(tx: Transaction) -> int:
            added = 0
            for entry, *leads in events:
                if tx.execute(_ADD, [self.processor_id, *entry]):
                    added += 1
                    for lead in leads:
                        tx.execute(_ADD, [self.processor_id, *lead])
            return added

        return await self.ledger.write(write) if events else 0

    async def about(self, subject: str) -> list[str]:
        texts = sql.each(lambda row: str(row["entry"]))
        return await self.ledger.read(Query(_ABOUT, [self.processor_id, subject], texts))

    async def last(self, subject: str, low: str, high: str, limit: int) -> list[tuple[str, str]]:
        return await self.ledger.read(
            Query(
                f"{_ABOUT} AND event_id >= ? AND event_id < ? ORDER BY event_id DESC LIMIT ?",
                [self.processor_id, subject, low, high, limit],
                sql.each(lambda row: (str(row["event_id"]), str(row["entry"]))),
            )
        )

    async def has_subject(self, prefix: str) -> bool:
        statement = """SELECT 1 FROM notebooks
                       WHERE processor_id = ? AND subject >= ? AND subject < ? LIMIT 1"""
        params = [self.processor_id, prefix, f"{prefix}\x7f"]
        return await self.ledger.read(Query(statement, params, bool))
