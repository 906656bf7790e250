"""Runs writes on a thread, in groups, each group under a lock that all replicas share.

Every round trip under that lock is time in which no replica can write. So a group takes two: one
for the lock and all that its writes expect to read, and one for their statements and the COMMIT.
Only a read that was not foreseen, or a statement whose count is needed, takes another.

A group that did not commit is run again. One whose COMMIT got no answer is looked up by its
receipt. `pg_xact_status` would not do: after a crash or a failover, the id of a lost transaction
can be given to another, which would then be reported as committed.
"""

import secrets
import time
from contextlib import suppress

from gateway.ledger.db.group_commit import GROUP_SECONDS, GroupCommitter, Write
from gateway.ledger.db.postgres import schema
from gateway.ledger.db.postgres.address import Address
from gateway.ledger.db.postgres.session import BY_INDEX, Failure, Session, bind, rows_of
from gateway.ledger.db.postgres.transaction import SharedTransaction
from gateway.ledger.db.sql import CommitInDoubt, LedgerUnavailable
from gateway.support import logs

# How long a write waits for the lock, or for the server to come back.
WAIT_SECONDS = 5.0
# After each wait this long for the lock, it looks for a holder that has stalled.
LOCK_SECONDS = 2.0
# A replica that stalls for this long with the lock is cut off. Others outwait it.
STALL_SECONDS = 3.0
# How long to wait for an answer, and then to try to learn the fate of an unanswered COMMIT.
ANSWER_SECONDS = 15.0

_RETRY_SECONDS = 0.1
# What is read for a write that its group has no time left for is read in vain.
_MOST_READ_AHEAD_FOR = 32
_LOCK_NOT_AVAILABLE = "55P03"
_RECEIPT = """
    INSERT INTO commit_receipts VALUES (?, ?, now())
    ON CONFLICT (writer) DO UPDATE SET number = excluded.number, committed_at = now()
"""
# The server's own timeout misses a replica that stalled part of the way through a batch.
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
      AND classid = {schema.LOCK_CLASS} AND objid = {schema.LOCK_OBJECT}
      AND usename = current_user AND wait_event_type = 'Client'
      AND query_start < now() - ? * interval '1 millisecond'
"""


class Writer(GroupCommitter):
    def __init__(self, address: Address) -> None:
        super().__init__()
        settings = BY_INDEX | {
            "lock_timeout": f"{LOCK_SECONDS * 1000:.0f}",
            "idle_in_transaction_session_timeout": f"{STALL_SECONDS * 1000:.0f}",
            "statement_timeout": f"{ANSWER_SECONDS * 1000:.0f}",
        }
        self._session = Session(address, settings, ANSWER_SECONDS)
        self._name = secrets.token_hex(16)
        self._commits = 0

    def _wait_seconds(self) -> float:
        return WAIT_SECONDS

    def _disconnect(self) -> None:
        self._session.close()

    async def _next_group(self) -> list[Write]:
        return await self._loop.run_in_executor(self._thread, self._attempt)

    def _attempt(self) -> list[Write]:
        """Return the writes that are finished. Any others are back in the queue."""
        group = SharedTransaction(self._session)
        try:
            foreseen = [self._queue[n] for n in range(min(len(self._queue), _MOST_READ_AHEAD_FOR))]
            group.begin(foreseen)
            closes_at = time.monotonic() + GROUP_SECONDS
            while self._queue and (not group.writes or time.monotonic() < closes_at):
                if self._queue[0].ahead and len(group.writes) >= len(foreseen):
                    break  # It came too late, and would take a round trip for each read.
                changes_before = group.changes
                group.run(write := self._queue.popleft())
                if write.error and group.changes != changes_before:
                    # First, in case it failed only because an earlier statement is going to.
                    group.send(bind("ROLLBACK"))
                    return self._rerun_all_but(write, group)
            self._commit(group)
        except Failure as failure:
            return self._recover(group, failure)
        except CommitInDoubt:
            for write in group.writes:
                write.error = CommitInDoubt()
        return group.writes

    def _commit(self, group: SharedTransaction) -> None:
        if not group.changes:
            group.send(bind("COMMIT"))
            return
        self._commits += 1
        try:
            group.send(bind(_RECEIPT, [self._name, self._commits]), bind("COMMIT"))
        except Failure as failure:
            if group.blame(failure) or not self._did_commit():
                raise

    def _did_commit(self) -> bool:
        """The lock comes only once that transaction has ended, so the answer is final."""
        receipt = bind("SELECT number FROM commit_receipts WHERE writer = ?", [self._name])
        gives_up_at = time.monotonic() + ANSWER_SECONDS
        while True:
            try:
                rows = rows_of(self._session.run([*schema.BEGIN_WRITING, receipt])[-1])
                self._session.run([bind("COMMIT")])
                return bool(rows) and rows[0]["number"] == self._commits
            except Failure as failure:
                if time.monotonic() > gives_up_at:
                    logs.warning("ledger_commit_in_doubt", error=str(failure))
                    raise CommitInDoubt from None
                self._pause_after(failure)

    def _recover(self, group: SharedTransaction, failure: Failure) -> list[Write]:
        """Nothing of the group was committed."""
        if blamed := group.blame(failure):
            author, error = blamed
            author.error = error
            if isinstance(error, LedgerUnavailable):
                logs.warning("ledger_write_failed", error=str(failure))
            return self._rerun_all_but(author, group)

        self._queue.extendleft(reversed(group.writes))
        overdue = []
        while self._queue and self._queue[0].deadline < time.monotonic():
            overdue.append(write := self._queue.popleft())
            write.error = LedgerUnavailable()
        if overdue:
            logs.warning("ledger_write_failed", error=str(failure))
        self._pause_after(failure)
        return overdue

    def _rerun_all_but(self, failed: Write, group: SharedTransaction) -> list[Write]:
        self._queue.extendleft(write for write in reversed(group.writes) if write is not failed)
        return [failed]

    def _pause_after(self, failure: Failure) -> None:
        if failure.sqlstate == _LOCK_NOT_AVAILABLE:
            with suppress(Failure):
                if self._session.query(_EVICT, [int(STALL_SECONDS * 1000)]):
                    logs.warning("ledger_stalled_writer_evicted")
        time.sleep(_RETRY_SECONDS)
