"""What the table modules may rely on, whichever database is underneath."""

import asyncio
import sqlite3
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest

from gateway.ledger import LedgerError, LedgerUnavailable, leases
from gateway.ledger.db import migrations
from gateway.ledger.db.postgres.transaction import StatementRefused
from gateway.ledger.db.sql import Query
from tests.helpers.ledgers import COUNTER, EACH_DATABASE, NAMES, Store, increment, note

NOW = datetime(2026, 3, 1, tzinfo=UTC)
BROKEN_CONSTRAINT = (sqlite3.IntegrityError, StatementRefused)


@pytest.fixture(params=EACH_DATABASE)
def store(request, tmp_path):
    return Store(tmp_path, request.param)


def row(sql, *params):
    return Query(sql, params, lambda rows: dict(rows[0]))


async def test_a_failed_job_is_undone_and_spares_the_rest_of_its_group(store):
    def write_then_fail(tx):
        note("undone")(tx)
        raise KeyError("a bug")

    def break_a_constraint_late(tx):
        note("also undone")(tx)
        note("a")(tx)

    jobs = {
        note("a"): int,
        write_then_fail: KeyError,
        break_a_constraint_late: BROKEN_CONSTRAINT,
        lambda tx: tx.read(NAMES): list,
        lambda tx: next(iter([])): RuntimeError,
        note("b"): int,
        note("b"): BROKEN_CONSTRAINT,
    }
    async with store.open() as ledger:
        results = await asyncio.gather(*map(ledger.write, jobs), return_exceptions=True)

        for result, expected in zip(results, jobs.values(), strict=True):
            assert isinstance(result, expected)
        assert results[3] == ["a"]
        assert await ledger.read(NAMES) == ["a", "b"]


async def test_a_job_that_hides_a_failure_writes_nothing_outside_its_transaction(store):
    def careless(tx):
        with suppress(Exception):
            note("a")(tx)
            tx.read(NAMES)
        note("stray")(tx)
        tx.read(NAMES)
        raise KeyError

    async with store.open() as ledger:
        await ledger.write(note("a"))
        with pytest.raises((KeyError, StatementRefused)):
            await ledger.write(careless)

        assert await ledger.read(NAMES) == ["a"]


async def test_a_cancelled_write_still_runs_whole(store):
    async with store.open() as ledger:
        task = asyncio.create_task(ledger.write(note("kept")))
        await asyncio.sleep(0)
        task.cancel()
        await ledger.write(note("next"))

        assert await ledger.read(NAMES) == ["kept", "next"]


async def test_ledgers_that_start_together_share_one_schema_and_take_turns(store):
    async def count(ledger):
        return [await ledger.write(increment) for _ in range(15)]

    async with AsyncExitStack() as stack:
        ledgers = await asyncio.gather(*(stack.enter_async_context(store.open()) for _ in range(3)))
        counts = await asyncio.gather(*map(count, ledgers * 4))

        assert sorted(n for some in counts for n in some) == list(range(1, 181))
        assert {await ledger.report(COUNTER) for ledger in ledgers} == {180}
        assert len({ledger.payer_key("buyer@example.com") for ledger in ledgers}) == 1


async def test_any_text_comes_back_as_it_went_in_and_sorts_by_bytes(store):
    names = [
        "",
        "a",
        "B",
        "_",
        "a\0",
        "a\0b",
        "a\1",
        "a\1\1",
        "a\1\2",
        "a\2",
        "é",
        "😀",
        "'?%s$1\\",
    ]
    async with store.open() as ledger:
        await asyncio.gather(*(ledger.write(note(name)) for name in names))

        assert await ledger.read(NAMES) == sorted(names, key=str.encode)
        found = row("SELECT COUNT(*) AS n FROM ledger_values WHERE name = ?", "a\0")
        assert await ledger.read(found) == {"n": 1}


async def test_values_have_the_same_types(store):
    query = row(
        """
        SELECT SUM(n) AS total, AVG(n) AS mean, MAX(n) > 1 AS yes, ? IS NULL AS absent,
               'what? 100%' AS text, NULL AS nothing_at_all -- Is this a mark? It's not.
        FROM (SELECT ? AS n UNION ALL SELECT ?) AS numbers
        """,
        None,
        2**40,
        1,
    )
    async with store.open() as ledger:
        values = list((await ledger.read(query)).values())

    expected = [2**40 + 1, 2**39 + 0.5, 1, 1, "what? 100%", None]
    assert [(value, type(value)) for value in values] == [(e, type(e)) for e in expected]


async def test_execute_counts_the_rows_that_changed(store):
    insert = "INSERT INTO ledger_values (name, value)"
    upsert = "ON CONFLICT (name) DO UPDATE SET value = 'test'"
    counts = {
        f"{insert} VALUES ('a', 'test'), (('b'), COALESCE(NULL, '),('))": 2,
        f"{insert} VALUES ('a', 'test') ON CONFLICT (name) DO NOTHING": 0,
        f"{insert} VALUES ('a', 'test'), ('b', 'test'), ('c', 'test') {upsert}": 3,
        f"{insert} VALUES ('a', 'test') {upsert} where ledger_values.value = 'other'": 0,
        f"{insert} SELECT 'd', 'test' WHERE 1 = 2": 0,
        "UPDATE ledger_values SET value = 'test' WHERE value = 'test'": 3,
        "DELETE FROM ledger_values WHERE name = 'a'": 1,
    }
    async with store.open() as ledger:
        assert await ledger.write(lambda tx: {sql: tx.execute(sql) for sql in counts}) == counts


async def test_a_large_job_and_a_large_result(store):
    names = [f"{number:04}" + "x" * 1000 for number in range(1500)]
    async with store.open() as ledger:
        assert await ledger.write(lambda tx: sum(note(name)(tx) for name in names)) == 1500
        assert await ledger.report(NAMES) == names


async def test_a_read_cannot_write(store):
    async with store.open() as ledger:
        with pytest.raises(LedgerUnavailable):
            await ledger.read(Query("DELETE FROM ledger_values", (), list))


@pytest.mark.slow
async def test_a_slow_report_does_not_delay_a_read(store):
    slow = row(
        "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 1500000)"
        " SELECT MAX(n) AS n FROM up"
    )
    async with store.open() as ledger:
        await ledger.read(NAMES)
        report = asyncio.create_task(ledger.report(slow))
        await asyncio.sleep(0)
        await ledger.read(NAMES)

        assert not report.done()
        assert await report == {"n": 1_500_000}


async def test_a_snapshot_does_not_see_later_writes(store):
    async with store.open() as ledger:
        await ledger.write(note("before"))
        with store.snapshot() as snapshot:
            await ledger.write(note("after"))

            assert NAMES.read_rows(snapshot.rows(NAMES.sql)) == ["before"]


async def test_migrations_apply_in_order_and_all_or_nothing(store, monkeypatch):
    released = migrations.MIGRATIONS
    step = "-- Not here; it's a comment.\nINSERT INTO ledger_values VALUES ('a;b', 'test');\n-- End"
    async with store.open() as ledger:
        await ledger.write(note("kept"))
        payer_key = ledger.payer_key("buyer@example.com")

    monkeypatch.setattr(migrations, "MIGRATIONS", (*released, step, "NOT SQL"))
    with pytest.raises(LedgerError):
        async with store.open():
            pass
    monkeypatch.setattr(migrations, "MIGRATIONS", (*released, step))
    with store.snapshot() as snapshot:  # A reader never migrates.
        assert NAMES.read_rows(snapshot.rows(NAMES.sql)) == ["kept"]
    for _ in range(2):
        async with store.open() as ledger:
            assert await ledger.read(NAMES) == ["a;b", "kept"]
            assert ledger.payer_key("buyer@example.com") == payer_key

    monkeypatch.setattr(migrations, "MIGRATIONS", released)
    with pytest.raises(LedgerError, match="newer release"):
        async with store.open():
            pass


async def test_a_lease_has_one_holder_until_it_runs_out_or_is_released(store):
    async with store.open() as ledger:

        def claim(holder, second, name="job"):
            now = NOW + timedelta(seconds=second)
            until = now + timedelta(seconds=10)
            return ledger.write(lambda tx: leases.claim(tx, name, holder, now, until))

        assert await claim("a", 0)
        assert not await claim("b", 9)
        assert await claim("b", 9, name="another job")
        assert await claim("a", 9)
        assert not await claim("b", 18)
        assert await claim("b", 19)
        await ledger.write(lambda tx: leases.release(tx, "job", "a"))
        assert not await claim("a", 20)
        await ledger.write(lambda tx: leases.release(tx, "job", "b"))
        assert await claim("a", 20)
