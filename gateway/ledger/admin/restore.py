"""Replaces the ledger with a backup, all or nothing, and says what that loses.

The backup is copied to a draft, which is migrated, given what can be put back from the ledger that
it replaces, and marked as restored. Only then does it take that ledger's place, which is kept.
"""

import asyncio
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

from gateway.domain.credits import Credit, CreditStatus
from gateway.domain.time import from_millis
from gateway.ledger import (
    controls,
    event_store,
    restores,
    signing_keys,
    store_credits,
    sync_cursors,
)
from gateway.ledger.admin import losses
from gateway.ledger.admin.backup import write_copy
from gateway.ledger.admin.losses import Findings, Opener, Replaced
from gateway.ledger.admin.verification import Report, verify
from gateway.ledger.db import connection, sqlite, sqlite_file, sqlite_swap
from gateway.ledger.db.sql import Engine, LedgerError, Row, Snapshot, Transaction
from gateway.support.signing import Signer

_ROWS_AT_ONCE = 5000


class BadBackup(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    backup: Path
    # Today's signing key, unless it is gone.
    signer: Signer | None
    actor: str
    now: datetime
    # Accept signatures that cannot be checked, because their key is gone.
    is_key_lost: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Restored:
    # The backup's newest journal entry, and its time.
    entry: int
    ends_at: datetime | None
    findings: Findings
    frozen_credits: int
    # By processor: when its refunds were last read, before the backup.
    synced_through: dict[str, datetime]
    # The directory or the PostgreSQL schema that keeps the replaced ledger, if there was one.
    kept_in: str | None = None


def restore(order: Order, data_dir: Path, database_url: str | None) -> Restored:
    """Raises `BadBackup` or `LedgerError`, and then, unless it says so, nothing has changed."""
    if not order.backup.is_file():
        raise LedgerError(f"there is no backup file at {order.backup}")
    if not order.backup.stat().st_size:
        raise LedgerError(f"{order.backup} is empty, so it is not a backup")
    path = data_dir / connection.FILE_NAME
    try:
        if database_url is None:
            return _into_sqlite(order, path)
        connection.require_psycopg()
        return _into_postgresql(order, database_url, path)
    except (OSError, sqlite3.Error) as error:
        cause = f"{error.strerror}: {error.filename}" if isinstance(error, OSError) else error
        raise LedgerError(f"nothing was restored: {str(cause).removesuffix(': None')}") from error


def _into_sqlite(order: Order, path: Path) -> Restored:
    @contextmanager
    def open_replaced() -> Iterator[Snapshot]:
        if not path.stat().st_size:  # SQLite would delete the `-wal` of an empty file.
            raise LedgerError(f"{path} is empty")
        with sqlite.open_snapshot(path) as snapshot:
            yield snapshot

    if path.exists() and path.samefile(order.backup):
        raise LedgerError(f"{order.backup} is the ledger itself. Name a backup of it.")
    with sqlite_swap.swapping(path) as draft:
        restored = _prepare(order, draft, open_replaced if path.exists() else None)
        kept = sqlite_swap.swap(path, draft, _stamp(order))
    return replace(restored, kept_in=str(kept) if kept else None)


def _into_postgresql(order: Order, url: str, sqlite_path: Path) -> Restored:
    from gateway.ledger.admin import transfer
    from gateway.ledger.db.postgres import engine, schema, swap
    from gateway.ledger.db.postgres.address import Address

    with (
        tempfile.TemporaryDirectory(prefix="refund-gateway-restore-") as directory,
        engine.bulk_session(Address(url)) as session,
    ):
        draft = Path(directory, connection.FILE_NAME)
        swap.shut_others_out(session)
        # On another connection, since meeting damage closes it.
        with engine.bulk_session(Address(url)) as watcher:
            swap.outwait_leases(watcher)
        session.run([schema.TAKE_WRITE_LOCK])
        has_ledger = schema.has_ledger(session)
        if not has_ledger:
            engine.refuse_to_forget(sqlite_path)
        restored = _prepare(
            order, draft, (lambda: engine.open_snapshot(url)) if has_ledger else None
        )
        kept = swap.set_aside(session, _stamp(order)) if has_ledger else None
        with sqlite.open_snapshot(draft) as source:
            transfer.load(session, source)
        session.query("COMMIT")
    return replace(restored, kept_in=kept)


def _copy_backup(order: Order, draft: Path) -> None:
    """What is copied is what was verified: both read one snapshot."""
    try:
        sqlite_file.check_format(order.backup)
    except LedgerError as error:
        if isinstance(cause := error.__cause__, sqlite3.Error):
            message = (
                f"{order.backup} is damaged, or is not a backup: {cause}. Nothing was restored."
            )
            raise LedgerError(message) from error
        raise
    with sqlite.open_snapshot(order.backup) as backup:
        report = verify(backup, order.signer)
        if report.problems and not (order.is_key_lost and lacks_only_its_key(report)):
            raise BadBackup(report)
        try:
            write_copy(backup, draft)
        except (OSError, sqlite3.Error) as error:  # No fault of the backup's.
            raise LedgerError(f"cannot copy the backup to {draft.parent}: {error}") from error


def lacks_only_its_key(report: Report) -> bool:
    faults = [(problem.check, problem.entry) for problem in report.problems]
    return report.checkpoints_by_other_keys > 0 and faults == [("checkpoint", None)]


def _prepare(order: Order, draft: Path, open_replaced: Opener | None) -> Restored:
    if order.signer and open_replaced:
        # A backup from before a rotation holds no endorsement by today's key. That ledger does.
        with suppress(LedgerError), open_replaced() as replaced:
            endorsed = signing_keys.endorsed_by(order.signer, replaced)
            order = replace(order, signer=order.signer.trusting(endorsed))
    _copy_backup(order, draft)
    with sqlite.open_snapshot(draft) as backup:
        newest = "SELECT sequence, at FROM journal ORDER BY sequence DESC LIMIT 1"
        heads = [(row["sequence"], from_millis(row["at"])) for row in backup.rows(newest)]
        entry, ends_at = heads[0] if heads else (0, None)
        if open_replaced:
            findings = losses.find(backup, open_replaced, order.signer)
        else:
            findings = Findings(Replaced.MISSING)

    def write(tx: Transaction) -> int:
        restores.note_loss(tx, order.now)  # While the journal still ends where the backup does.
        put_back(tx, findings, order.actor, order.now)
        if order.signer:  # Or the restored ledger would not verify until it had been served.
            signing_keys.register(tx, order.signer, order.now, None)
        tx.execute("DELETE FROM leases")  # Their holders are gone.
        detail = {"replaced": findings.replaced, "losses": len(findings.losses)}
        return restores.mark_restored(tx, order.now, order.actor, detail)

    async def migrate_and_write() -> tuple[int, dict[str, datetime]]:
        async with sqlite.open_engine(draft) as engine:
            if open_replaced and findings.is_same_ledger:
                await _keep_what_was_told(engine, open_replaced, order.now)
            return await engine.write(lambda tx: (write(tx), _synced_through(tx)))

    frozen, synced = asyncio.run(migrate_and_write())
    with closing(sqlite3.connect(draft)) as file:
        file.execute("PRAGMA journal_mode = DELETE")  # One file, which can be moved by itself.
    return Restored(
        entry=entry,
        ends_at=ends_at,
        findings=findings,
        frozen_credits=frozen,
        synced_through=synced,
    )


async def _keep_what_was_told(engine: Engine, open_replaced: Opener, now: datetime) -> None:
    """As much as can be read, since a processor that cannot be asked will not say it again."""

    def copy(tx: Transaction, rows: Sequence[Row]) -> None:
        for processor_id in event_store.copy_in(tx, rows):
            sync_cursors.import_again(tx, processor_id, now)

    for batch in _told_to(open_replaced):
        await engine.write(partial(copy, rows=batch))


def _told_to(open_replaced: Opener) -> Iterator[list[Row]]:
    with suppress(LedgerError), open_replaced() as replaced:
        rows = iter(replaced.rows(event_store.EVERY_ROW))
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            yield batch


def _synced_through(tx: Transaction) -> dict[str, datetime]:
    cursors = tx.read(sync_cursors.read_all()).items()
    return {at.processor_id: one.synced_through for at, one in cursors if not at.connected_id}


def put_back(tx: Transaction, findings: Findings, actor: str, now: datetime) -> None:
    """Only what takes away from what may be spent or sent. No event is sent a second time."""

    def save(credit: Credit, kind: str, more: dict[str, object]) -> None:
        credit = replace(credit, updated_at=now)
        store_credits.update(tx, credit)
        store_credits.journal_change(tx, credit, kind, actor, more)

    for agent_id in findings.frozen_agents:
        controls.freeze(tx, agent_id, actor, now)
    for key, successor in findings.retired_keys.items():
        signing_keys.retire(tx, key, successor, now)
    for key_digest, keyed in findings.redemptions:
        # With its key, so that a checkout which retries is not charged again.
        store_credits.add_redemption(tx, key_digest, keyed)
        spent = keyed.redemption
        if credit := tx.read(store_credits.find(spent.credit_id)):
            more = {"redemption": spent.id, "redemption_amount": spent.amount.minor}
            save(credit.having_spent(spent.amount), "redemption_put_back", more)
    for credit_id in findings.revoked_credits:
        if credit := tx.read(store_credits.find(credit_id)):
            # If none was spent, releasing it is what frees its payment and the caps.
            frozen_at = None if credit.redeemed.minor else credit.frozen_at or now
            revoked = replace(credit, status=CreditStatus.REVOKED, frozen_at=frozen_at)
            save(revoked, "revocation_put_back", {})


def _stamp(order: Order) -> str:
    return f"{order.now:%Y%m%d-%H%M%S}"
