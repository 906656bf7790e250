"""How far each processor account's refunds have been read. The table is `feeds`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from gateway.domain.payments import ProcessorAccount
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import formats
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row, Transaction
from gateway.ledger.formats import Bookmark

Read = Literal["sync", "review"]

_THIS_ACCOUNT = "processor_id = ? AND account = ?"


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncCursor:
    is_live: bool
    # The first import reads back from here.
    started_at: datetime
    import_cursor: str | None
    imported: int
    is_imported: bool
    # When the last sync began, by the gateway's clock.
    synced_through: datetime
    # When the newest refund that a sync has seen was made, by the processor's.
    listed_through: datetime | None
    # When older refunds were last read again, for those that have failed since.
    reviewed_at: datetime
    sync_bookmark: Bookmark | None
    review_bookmark: Bookmark | None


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


def import_again(tx: Transaction, processor_id: str, now: datetime) -> None:
    tx.execute(
        """UPDATE feeds SET started_at = ?, import_cursor = NULL, imported = 0, imported_at = NULL
           WHERE processor_id = ?""",
        [to_millis(now), processor_id],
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


def save_bookmark(
    tx: Transaction, account: ProcessorAccount, read: Read, bookmark: Bookmark | None
) -> None:
    stored = formats.BOOKMARK.dump(bookmark) if bookmark else None
    statement = f"UPDATE feeds SET {read}_bookmark = ? WHERE {_THIS_ACCOUNT}"
    tx.execute(statement, [stored, *_key(account)])


def note_finished(tx: Transaction, account: ProcessorAccount, read: Read, last: Bookmark) -> None:
    """The gateway's own times are replaced even by earlier ones, since they may have been wrong."""
    began, where = to_millis(last.began), _key(account)
    save_bookmark(tx, account, read, None)
    column = "synced_through" if read == "sync" else "reviewed_at"
    tx.execute(f"UPDATE feeds SET {column} = ? WHERE {_THIS_ACCOUNT}", [began, *where])
    if read == "review":
        tx.execute(
            f"""UPDATE feeds SET started_at = ?
                WHERE {_THIS_ACCOUNT} AND started_at > ? AND imported_at IS NOT NULL""",
            [began, *where, began],
        )
    elif last.newest:
        # A list that was read later than another may have newer items than that one has shown.
        newest = min(to_millis(last.newest), began)
        tx.execute(
            f"""UPDATE feeds SET listed_through = ?
                WHERE {_THIS_ACCOUNT} AND COALESCE(listed_through, 0) NOT BETWEEN ? AND ?""",
            [newest, *where, newest, began],
        )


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
        listed_through=sql.time_or_none(row["listed_through"]),
        reviewed_at=from_millis(row["reviewed_at"]),
        sync_bookmark=_bookmark(row["sync_bookmark"]),
        review_bookmark=_bookmark(row["review_bookmark"]),
    )


def _bookmark(stored: str | None) -> Bookmark | None:
    return formats.BOOKMARK.load(stored) if stored else None
