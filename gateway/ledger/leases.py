"""Gives each background job one holder at a time, and lets it move when its holder dies."""

from dataclasses import dataclass
from datetime import datetime

from gateway.domain.time import from_millis, to_millis
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Transaction


@dataclass(frozen=True, slots=True)
class Lease:
    holder: str
    # By its holder's clock. Each renewal changes it.
    expires_at: datetime


def find(name: str) -> Query[Lease | None]:
    return Query(
        "SELECT holder, expires_at FROM leases WHERE name = ?",
        [name],
        sql.first(lambda row: Lease(row["holder"], from_millis(row["expires_at"]))),
    )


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
