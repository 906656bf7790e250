"""The spend ledger. A write takes a transaction, and a read returns a `Query`."""

from gateway.ledger.db.sql import CommitInDoubt, Ledger, LedgerError, LedgerUnavailable, Transaction
from gateway.ledger.opening import open_ledger

__all__ = [
    "CommitInDoubt",
    "Ledger",
    "LedgerError",
    "LedgerUnavailable",
    "Transaction",
    "open_ledger",
]
