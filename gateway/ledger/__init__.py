"""The spend ledger. A write takes a transaction, and a read returns a `Query`."""

from gateway.ledger.db.connection import open_ledger
from gateway.ledger.db.sql import CommitInDoubt, Ledger, LedgerError, LedgerUnavailable, Transaction

__all__ = [
    "CommitInDoubt",
    "Ledger",
    "LedgerError",
    "LedgerUnavailable",
    "Transaction",
    "open_ledger",
]
