"""Gives each background job one holder at a time, and lets it move when its holder dies."""

from datetime import datetime

from gateway.domain.time import to_millis
from gateway.ledger.db.sql import Transaction


def claim(tx: Transaction, name: str, holder: str, now: datetime, until: datetime) -> bool:
    """Take a lease that is free or has run out, or renew one's own."""
    changed = tx.execute(
        """
        INSERT INTO leases (name, holder, expires_at) VALUES (?, ?, ?)
        ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
        WHERE leases.holder = excluded.holder OR leases.expires_at <= ?
        """,
        [name, holder, to_millis(until), to_millis(now)],
    )
    return changed == 1


def release(tx: Transaction, name: str, holder: str) -> None:
    """Does nothing if the lease has already moved."""
    tx.execute("DELETE FROM leases WHERE name = ? AND holder = ?", [name, holder])
