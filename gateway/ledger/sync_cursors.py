"""How far each processor account's refunds have been read. The table is `feeds`."""

from dataclasses import dataclass
from datetime import datetime

from gateway.domain.payments import ProcessorAccount
from gateway.domain.time import from_millis, to_millis
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row, Transaction

_THIS_ACCOUNT = "processor_id = ? AND account = ?"


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncCursor:
    is_live: bool
    # The first import reads back from here.
    started_at: datetime
    import_cursor: str | None
    imported: int
    is_imported: bool
    # Every refund made before this has been seen.
    synced_through: datetime
    # When older refunds were last read again, for those that have failed since.
    reviewed_at: datetime


def start(tx: Transaction, account: ProcessorAccount, is_live: bool, now: datetime) -> None:
    """Progress that was made in the other mode, test or live, is forgotten."""
    tx.execute(
        f"DELETE FROM feeds WHERE {_THIS_ACCOUNT} AND is_live <> ?", [*_key(account), int(is_live)]
    )
    tx.execute(
        "INSERT INTO feeds"
        " (processor_id, account, is_live, started_at, synced_through, reviewed_at, imported)"
        " VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING",
        (*_key(account), int(is_live), *[to_millis(now)] * 3),
    )


def note_imported(
    tx: Transaction,
    account: ProcessorAccount,
    before: SyncCursor,
    count: int,
    cursor: str | None,
    now: datetime,
) -> None:
    """Of two processes that read the same page, only the first moves the import on."""
    imported_at = None if cursor else to_millis(now)
    tx.execute(
        f"""UPDATE feeds SET import_cursor = ?, imported = imported + ?, imported_at = ?
            WHERE {_THIS_ACCOUNT} AND imported_at IS NULL AND COALESCE(import_cursor, '') = ?""",
        [cursor, count, imported_at, *_key(account), before.import_cursor or ""],
    )


def note_synced(
    tx: Transaction, account: ProcessorAccount, through: datetime, *, reviewed: bool
) -> None:
    at = to_millis(through)
    columns = ("synced_through", "reviewed_at") if reviewed else ("synced_through",)
    for column in columns:
        statement = f"UPDATE feeds SET {column} = ? WHERE {_THIS_ACCOUNT} AND {column} < ?"
        tx.execute(statement, [at, *_key(account), at])


def read_all() -> Query[dict[ProcessorAccount, SyncCursor]]:
    return Query("SELECT * FROM feeds", (), lambda rows: dict(sql.each(_entry)(rows)))


def _key(account: ProcessorAccount) -> tuple[str, str]:
    return account.processor_id, account.connected_id or ""


def _entry(row: Row) -> tuple[ProcessorAccount, SyncCursor]:
    return ProcessorAccount(row["processor_id"], row["account"] or None), SyncCursor(
        is_live=bool(row["is_live"]),
        started_at=from_millis(row["started_at"]),
        import_cursor=row["import_cursor"],
        imported=row["imported"],
        is_imported=row["imported_at"] is not None,
        synced_through=from_millis(row["synced_through"]),
        reviewed_at=from_millis(row["reviewed_at"]),
    )
