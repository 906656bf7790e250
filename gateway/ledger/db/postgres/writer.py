"""Runs writes on a thread, in groups, each group under a lock that all replicas share.

Every round trip under that lock is time in which no replica can write. So an INSERT whose count is
certain is not waited for: it goes out with the next statement that is, or with the COMMIT.
Measured from end to end on loopback, that is worth about 15% of throughput.

A group that did not commit is run again. One whose COMMIT got no answer is looked up by its
receipt. `pg_xact_status` would not do: after a crash or a failover, the id of a lost transaction
can be given to another, which would then be reported as committed.
"""

import secrets
import time
from contextlib import suppress
from typing import TypeVar

from psycopg.pq.abc import PGresult

from gateway.ledger.db import migrations
from gateway.ledger.db.group_commit import GROUP_SECONDS, GroupCommitter, Write
from gateway.ledger.db.postgres import dialect, schema
from gateway.ledger.db.postgres.address import Address
from gateway.ledger.db.postgres.session import BY_INDEX, Failure, Session, Statement, bind, rows_of
from gateway.ledger.db.sql import CommitInDoubt, LedgerUnavailable, Params, Query
from gateway.support import logs

T = TypeVar("T")

# How long a write waits for the lock, or for the server to come back.
WAIT_SECONDS = 5.0
# After each wait this long for the lock, it looks for a holder that has stalled.
LOCK_SECONDS = 2.0
# A replica that stalls for this long with the lock is cut off. Others outwait it.
STALL_SECONDS = 3.0
# How long to wait for an answer, and then to try to learn the fate of an unanswered COMMIT.
ANSWER_SECONDS = 15.0

_RETRY_SECONDS = 0.1
_MOST_UNSENT = 500
_LOCK_NOT_AVAILABLE = "55P03"
# Classes of SQLSTATE that say a write's own values were wrong.
_WRITE_FAULTS = ("21", "22", "23")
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


class StatementRefused(Exception):
    """A bug in a write, such as a broken constraint."""


class _Group:
    """The writes that share one transaction, and the `Transaction` that they are given."""

    def __init__(self, session: Session) -> None:
        self.writes: list[Write] = []
        self.changes = 0
        self._session = session
        self._unsent: list[Statement] = []
        self._authors: dict[Statement, Write] = {}
        self._failure: Failure | None = None

    def run(self, write: Write) -> None:
        self.writes.append(write)
        try:
            write.result, write.error = write.work(self), None
        except Exception as error:
            write.error = error
        if self._failure:  # Even if the write caught it.
            raise self._failure

    def author_of(self, failure: Failure) -> Write | None:
        return self._authors.get(failure.statement) if failure.statement else None

    def execute(self, sql: str, params: Params = ()) -> int:
        self._add(sql, params)
        count = dialect.shape(sql).certain_count
        if count is None or len(self._unsent) >= _MOST_UNSENT:
            count = self.send().command_tuples or 0
        self.changes += count
        return count

    def read(self, query: Query[T]) -> T:
        self._add(query.sql, query.params)
        self.changes += not dialect.shape(query.sql).is_select
        return query.read_rows(rows_of(self.send()))

    def send(self, *ending: Statement) -> PGresult:
        # The session would reconnect, and run these outside any transaction.
        if self._failure:
            raise self._failure
        batch, self._unsent = [*self._unsent, *ending], []
        try:
            return self._session.run(batch)
        except Failure as failure:
            self._failure = failure
            raise

    def _add(self, sql: str, params: Params) -> None:
        self._unsent.append(statement := bind(sql, params))
        self._authors[statement] = self.writes[-1]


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
        group = _Group(self._session)
        try:
            self._begin()
            closes_at = time.monotonic() + GROUP_SECONDS
            while self._queue and (not group.writes or time.monotonic() < closes_at):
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

    def _begin(self) -> None:
        check = bind("SELECT MAX(version) AS version FROM ledger_format")
        [row] = rows_of(self._session.run([*schema.BEGIN_WRITING, check]))
        if row["version"] != len(migrations.MIGRATIONS):
            self._session.close()
            raise Failure("a newer release has migrated the ledger; upgrade this replica")

    def _commit(self, group: _Group) -> None:
        if not group.changes:
            group.send(bind("COMMIT"))
            return
        self._commits += 1
        try:
            group.send(bind(_RECEIPT, [self._name, self._commits]), bind("COMMIT"))
        except Failure as failure:
            if group.author_of(failure) or not self._did_commit():
                raise

    def _did_commit(self) -> bool:
        """The lock comes only once that transaction has ended, so the answer is final."""
        receipt = bind("SELECT number FROM commit_receipts WHERE writer = ?", [self._name])
        gives_up_at = time.monotonic() + ANSWER_SECONDS
        while True:
            try:
                rows = rows_of(self._session.run([*schema.BEGIN_WRITING, receipt]))
                self._session.run([bind("COMMIT")])
                return bool(rows) and rows[0]["number"] == self._commits
            except Failure as failure:
                if time.monotonic() > gives_up_at:
                    logs.warning("ledger_commit_in_doubt", error=str(failure))
                    raise CommitInDoubt from None
                self._pause_after(failure)

    def _recover(self, group: _Group, failure: Failure) -> list[Write]:
        """Nothing of the group was committed."""
        if author := group.author_of(failure):
            if failure.sqlstate.startswith(_WRITE_FAULTS):
                author.error = StatementRefused(str(failure))
            else:
                logs.warning("ledger_write_failed", error=str(failure))
                author.error = LedgerUnavailable()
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

    def _rerun_all_but(self, failed: Write, group: _Group) -> list[Write]:
        self._queue.extendleft(write for write in reversed(group.writes) if write is not failed)
        return [failed]

    def _pause_after(self, failure: Failure) -> None:
        if failure.sqlstate == _LOCK_NOT_AVAILABLE:
            with suppress(Failure):
                if self._session.query(_EVICT, [int(STALL_SECONDS * 1000)]):
                    logs.warning("ledger_stalled_writer_evicted")
        time.sleep(_RETRY_SECONDS)
