"""What a ledger does on learning that it was restored: it stops trusting what only it knew.

The processor remembers refunds. It does not know what was spent of a store credit, which keys were
ended, or which sends were given up.
"""

from collections.abc import Mapping
from datetime import datetime

from gateway.domain.states import IN_DOUBT
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import journal, scoped_keys, store_credits
from gateway.ledger.db import copies, sql
from gateway.ledger.db.sql import Query, Transaction

# One that was given up since the backup has had its share of the caps spent by others.
_STOP_RESENDS = f"""
    UPDATE movements SET may_resend = 0
    WHERE check_at IS NOT NULL AND state IN {sql.literals(IN_DOUBT)}
"""
# Each processor's mark stands until its list of refunds is known to reach that time.
_MARK = "restored_at "
_MARK_PROCESSORS = f"""
    INSERT INTO ledger_values (name, value)
    SELECT DISTINCT '{_MARK}' || processor_id, ? FROM feeds WHERE TRUE
    ON CONFLICT (name) DO UPDATE SET value = excluded.value
"""


def restored_at(processor_id: str) -> Query[datetime | None]:
    statement = "SELECT value FROM ledger_values WHERE name = ?"
    moment = sql.first(lambda row: from_millis(int(row["value"])))
    return Query(statement, [_MARK + processor_id], moment)


def move_mark(tx: Transaction, processor_id: str, to: datetime | None) -> None:
    """With `None`, it is taken away."""
    if to is None:
        tx.execute("DELETE FROM ledger_values WHERE name = ?", [_MARK + processor_id])
    else:
        statement = "UPDATE ledger_values SET value = ? WHERE name = ?"
        tx.execute(statement, [str(to_millis(to)), _MARK + processor_id])


def mark_restored(
    tx: Transaction,
    now: datetime,
    actor: str = journal.GATEWAY,
    detail: Mapping[str, object] | None = None,
) -> int:
    """Freeze store credit, and journal the restore. Return how many credits are now frozen."""
    tx.execute(copies.UNMARK)
    tx.execute(_MARK_PROCESSORS, [str(to_millis(now))])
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
