"""Knows whether the ledger can be written, so that a probe never has to ask the database."""

import secrets
import time

from gateway.ledger.db.sql import Ledger

INTERVAL_SECONDS = 2.0

# A write that hangs never fails. This is well over the 5 seconds that one waits for the lock.
_SILENCE_SECONDS = 15.0
# More than a refund writes. A disk that is too full for one may still have room for a beat.
_TRIAL_BYTES = 256 * 1024
_UPSERT = (
    "INSERT INTO ledger_values (name, value) VALUES ('heartbeat', ?)"
    " ON CONFLICT (name) DO UPDATE SET value = excluded.value"
)


class Heartbeat:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._failures_before_beat = ledger.failed_writes
        self._beat_at = time.monotonic()

    @property
    def is_writable(self) -> bool:
        """The last beat was recent, and no write has failed since."""
        return not self._has_failed and time.monotonic() - self._beat_at < _SILENCE_SECONDS

    async def beat(self) -> None:
        """One pass of a worker in every process. Raises `LedgerUnavailable`."""
        failures = self._ledger.failed_writes
        if self._has_failed:
            await self._write(_TRIAL_BYTES)
        await self._write(8)
        self._failures_before_beat, self._beat_at = failures, time.monotonic()

    @property
    def _has_failed(self) -> bool:
        return self._ledger.failed_writes > self._failures_before_beat

    async def _write(self, size: int) -> None:
        # Random, since a database skips a write that changes nothing, and compresses a long one.
        value = secrets.token_hex(size // 2)
        await self._ledger.write(lambda tx: tx.execute(_UPSERT, [value]))
