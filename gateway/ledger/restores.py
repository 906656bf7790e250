"""What a ledger does on learning that it was restored: it stops trusting what only it knew.

The processor remembers refunds. It does not know what was spent of a store credit, which keys were
ended, or which sends were given up.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime

from gateway.domain.states import IN_DOUBT
from gateway.domain.time import Period, from_millis, to_millis
from gateway.ledger import journal, scoped_keys, store_credits, sync_cursors
from gateway.ledger.db import copies, sql
from gateway.ledger.db.sql import Query, Transaction

# One that was given up since the backup has had its share of the caps spent by others.
_STOP_RESENDS = f"""
    UPDATE movements SET may_resend = 0
    WHERE check_at IS NOT NULL AND state IN {sql.literals(IN_DOUBT)}
"""
# What a restore has lost is noted under this name, until a gateway copies it to each of its
# processors. Each of those stands until the processor's list is known to reach that far.
_LOST = "lost"
_SET = """INSERT INTO ledger_values (name, value) VALUES (?, ?)
          ON CONFLICT (name) DO UPDATE SET value = excluded.value"""
_LAST_ENTRY = "SELECT at FROM journal ORDER BY sequence DESC LIMIT 1"


def lost_period(processor_id: str | None = None) -> Query[Period | None]:
    """From the ledger's last entry before a restore, to the restore."""
    period = sql.first(lambda row: Period(*(from_millis(int(n)) for n in row["value"].split())))
    return Query("SELECT value FROM ledger_values WHERE name = ?", [_name(processor_id)], period)


def set_lost_period(tx: Transaction, processor_id: str | None, period: Period | None) -> None:
    if period is None:
        tx.execute("DELETE FROM ledger_values WHERE name = ?", [_name(processor_id)])
    else:
        tx.execute(
            _SET, [_name(processor_id), f"{to_millis(period.start)} {to_millis(period.end)}"]
        )


def note_loss(tx: Transaction, now: datetime) -> None:
    """The ledger has gone back in time."""
    last = tx.read(Query(_LAST_ENTRY, (), sql.first(lambda row: from_millis(row["at"]))))
    earlier = tx.read(lost_period())
    set_lost_period(tx, None, Period(earlier.start if earlier else min(last or now, now), now))


def share_out_loss(tx: Transaction, processor_ids: Iterable[str]) -> None:
    """To these, and any that the ledger has read. One that is new after this has lost nothing."""
    if lost := tx.read(lost_period()):
        read = {account.processor_id for account in tx.read(sync_cursors.read_all())}
        for processor_id in sorted(read.union(processor_ids)):
            earlier = tx.read(lost_period(processor_id)) or lost
            set_lost_period(tx, processor_id, Period(min(earlier.start, lost.start), lost.end))
        set_lost_period(tx, None, None)


def _name(processor_id: str | None) -> str:
    return f"{_LOST} {processor_id}" if processor_id else _LOST


def mark_restored(
    tx: Transaction,
    now: datetime,
    actor: str = journal.GATEWAY,
    detail: Mapping[str, object] | None = None,
) -> int:
    """Freeze store credit, and journal the restore. Return how many credits are now frozen."""
    tx.execute(copies.UNMARK)
    note_loss(tx, now)
    store_credits.freeze_all(tx, now)
    scoped_keys.end_all(tx)  # Any may have been ended since the backup.
    tx.execute(_STOP_RESENDS)
    frozen = tx.read(store_credits.count_frozen())
    entry = {**(detail or {}), "frozen_credits": frozen}
    journal.append(tx, journal.Entry(now, "restored", actor, None, entry))
    return frozen


def mark_restored_if_copy(tx: Transaction, now: datetime) -> int | None:
    """For a backup that was put in place by hand. `None` if this ledger is not one."""
    return mark_restored(tx, now) if tx.read(copies.IS_MARKED) else None
