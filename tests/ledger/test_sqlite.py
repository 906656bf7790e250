"""The SQLite ledger by itself: its file, its lock and its totals."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.app import runtime
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.records import Movement, ProcessorCall
from gateway.domain.states import State
from gateway.domain.time import calendar_day, calendar_month
from gateway.ledger import LedgerError, LedgerUnavailable, movements, open_ledger, postings, usage
from gateway.ledger.db import sqlite_file
from gateway.ledger.db.sql import Query
from gateway.ledger.db.sqlite_file import shared_filesystem
from tests.helpers.ledgers import NAMES, note

NOW = datetime(2026, 3, 1, tzinfo=UTC)


def sent(number, amount, at):
    return Movement(
        id=f"ref_{number}",
        request_id=None,
        kind=Kind.REFUND,
        agent_id="agent",
        processor_id="stripe",
        account=None,
        payment_id="ch_1",
        payment_alias=None,
        payer_key="payer",
        email_key=None,
        content_digest="digest",
        wanted_the_rest=False,
        asked=Money(amount, "USD"),
        amount=Money(amount, "USD"),
        state=State.SENDING,
        call=ProcessorCall(path="/", body="", account=None, api_version=""),
        created_at=at,
        sent_at=at,
    )


async def test_commits_are_durable_and_the_files_private(tmp_path):
    def pragma(name):
        return lambda tx: tx.read(Query(f"PRAGMA {name}", (), lambda rows: rows[0][0]))

    async with open_ledger(tmp_path / "data") as ledger:
        assert await ledger.write(pragma("journal_mode")) == "wal"
        assert await ledger.write(pragma("synchronous")) == 2  # FULL
        assert {file.stat().st_mode & 0o077 for file in (tmp_path / "data").iterdir()} == {0}


async def test_a_full_disk_refuses_writes_and_keeps_exactly_what_was_acknowledged(tmp_path):
    async with open_ledger(tmp_path) as ledger:
        await ledger.write(note("before"))
        await ledger.write(lambda tx: tx.execute("PRAGMA max_page_count = 1"))
        names = ["a", "x" * 100_000, "b"]
        results = await asyncio.gather(
            *(ledger.write(note(n)) for n in names), return_exceptions=True
        )

        acknowledged = [name for name, result in zip(names, results, strict=True) if result == 1]
        assert isinstance(results[1], LedgerUnavailable)
        assert await ledger.read(NAMES) == sorted(["before", *acknowledged])
        await ledger.write(lambda tx: tx.execute("PRAGMA max_page_count = 100000"))
        assert await ledger.write(note("after")) == 1


async def test_each_write_has_its_own_wait_for_the_lock(tmp_path, monkeypatch):
    async with open_ledger(tmp_path) as ledger:
        with closing(sqlite3.connect(tmp_path / "ledger.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            writes = []
            for name, seconds in (("impatient", 0.05), ("patient", 60)):
                monkeypatch.setattr(sqlite_file, "BUSY_TIMEOUT_SECONDS", seconds)
                writes.append(asyncio.create_task(ledger.write(note(name))))
                await asyncio.sleep(0)
            with pytest.raises(LedgerUnavailable):
                await writes[0]
        await writes[1]

        assert await ledger.read(NAMES) == ["patient"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("PRAGMA user_version = 999", "newer release"),
        ("PRAGMA application_id = 7", "not a Refund Gateway ledger"),
    ],
)
async def test_a_newer_or_foreign_ledger_is_refused_untouched(tmp_path, change, complaint):
    async with open_ledger(tmp_path):
        pass
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.execute("PRAGMA journal_mode = DELETE")
        database.execute(change)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    with pytest.raises(LedgerError, match=complaint):
        async with open_ledger(tmp_path):
            pass

    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


async def test_a_stale_or_forbidden_transition_changes_nothing(tmp_path):
    sending = sent(1, 500, NOW)
    async with open_ledger(tmp_path) as ledger:

        def move(before, state):
            return ledger.write(
                lambda tx: postings.update_movement(tx, before, replace(before, state=state))
            )

        await ledger.write(lambda tx: postings._insert_movement(tx, sending, leg=0))
        with pytest.raises(postings.IllegalTransition):
            await move(sending, State.REJECTED)
        await move(sending, State.SUCCEEDED)
        with pytest.raises(postings.IllegalTransition):
            await move(sending, State.FAILED)

        assert (await ledger.read(usage.totals("agent", calendar_day(NOW, UTC)))).amounts == (
            Money(500, "USD"),
        )


_MOMENTS = st.integers(-2 * 86400, 3 * 86400).map(lambda seconds: NOW + timedelta(seconds=seconds))


@settings(max_examples=40)
@given(
    refunds=st.lists(
        st.tuples(st.integers(1, 10**9), _MOMENTS, st.booleans()), min_size=5, max_size=40
    ),
    now=_MOMENTS,
    zone=st.sampled_from(
        ["UTC", "Asia/Kathmandu", "Pacific/Kiritimati", "America/St_Johns", "Pacific/Chatham"]
    ),
)
def test_buckets_equal_the_rows_in_any_period(tmp_path_factory, refunds, now, zone):
    def fill(tx):
        for number, (amount, at, failed_later) in enumerate(refunds):
            postings._insert_movement(tx, movement := sent(number, amount, at), leg=0)
            if failed_later:
                postings.update_movement(tx, movement, replace(movement, state=State.FAILED))

    async def check():
        async with open_ledger(tmp_path_factory.mktemp("ledger")) as ledger:
            await ledger.write(fill)
            for period in (calendar_day(now, ZoneInfo(zone)), calendar_month(now, ZoneInfo(zone))):
                rows = [
                    a for a, at, failed in refunds if not failed and period.start <= at < period.end
                ]
                for scope in ("agent", movements.ALL_AGENTS):
                    totals = await ledger.read(usage.totals(scope, period))
                    assert (sum(a.minor for a in totals.amounts), totals.count) == (
                        sum(rows),
                        len(rows),
                    )

    asyncio.run(check())


@pytest.mark.parametrize("kind", ["nfs4", "virtiofs", "9p", "cifs", "fuse.sshfs"])
def test_a_shared_mount_is_recognised(tmp_path, kind):
    root, mounts = tmp_path.resolve(), tmp_path / "mounts"
    mounts.write_text(
        "/dev/sda1 / ext4 rw 0 0\n"
        f"remote {root}/shared\\040disk {kind} rw 0 0\n"
        f"/dev/sdb1 {root}/shared\\040disk/local xfs rw 0 0\n"
    )

    assert shared_filesystem(root / "shared disk" / "data", mounts) == kind
    assert shared_filesystem(root / "shared disk" / "local" / "data", mounts) is None
    assert shared_filesystem(root / "shared", mounts) is None


def test_starting_on_a_shared_mount_warns(deployment, monkeypatch, caplog):
    monkeypatch.setattr(runtime, "shared_filesystem", lambda directory: "nfs4")

    deployment.start()

    [warning] = [record.fields["warning"] for record in caplog.records]
    assert "nfs4 mount" in warning
    assert "local disk" in warning
