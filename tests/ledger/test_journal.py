"""The hash chain, its checkpoints, and what verifying finds when they are tampered with."""

import json
import logging
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest

from gateway.ledger import checkpoints, journal
from gateway.ledger.admin.verification import MOST_LISTED, Anchor, verify
from gateway.support.signing import Signer, new_signing_key
from tests.helpers.ledgers import EACH_DATABASE, Store

NOW = datetime(2026, 3, 1, tzinfo=UTC)
SIGNER, OTHER_SIGNER = (Signer.parse(new_signing_key()) for _ in range(2))


@pytest.fixture(params=EACH_DATABASE)
def store(request, tmp_path):
    return Store(tmp_path, request.param)


@pytest.fixture
async def logged(store):
    """Ten entries, signed at the fourth and the eighth."""
    async with store.open() as ledger:
        for number in range(1, 11):
            await append(ledger, number)
            if number % 4 == 0:
                await checkpoints.sign_now(ledger, SIGNER, NOW)
    return store


def append(ledger, number):
    entry = journal.Entry(NOW, "noted", "approver:zoë", None, {"number": number, "text": "é\0"})
    return ledger.write(lambda tx: journal.append(tx, entry))


def check(store, signer=SIGNER, anchors=()):
    with store.snapshot() as snapshot:
        return verify(snapshot, signer, anchors)


def found(report):
    return [(problem.check, problem.entry) for problem in report.problems]


def hashes_as_documented(store):
    previous = "0" * 64
    query = "SELECT sequence, at, kind, actor, request_id, detail FROM journal ORDER BY sequence"
    for sequence, *entry in store.sql(query):
        digest = sha256(json.dumps(entry, separators=(",", ":")).encode()).hexdigest()
        previous = sha256((previous + digest).encode()).hexdigest()
        yield previous, sequence


def rewrite(store, sequence):
    store.sql("UPDATE journal SET actor = 'someone else' WHERE sequence = ?", sequence)
    for new_hash, number in hashes_as_documented(store):
        store.sql("UPDATE journal SET hash = ? WHERE sequence = ?", new_hash, number)


def test_an_untouched_log_verifies_and_is_hashed_as_documented(logged):
    report = check(logged)

    assert found(report) == []
    assert (report.entries, report.checkpoints, report.signed_through) == (10, 2, 8)
    assert (report.head.hash, 10) == list(hashes_as_documented(logged))[-1]


@pytest.mark.parametrize(
    ("change", "first_bad"),
    [
        ("UPDATE journal SET at = at + 1 WHERE sequence IN (3, 7)", 3),
        ("UPDATE journal SET kind = 'other' WHERE sequence = 1", 1),
        ("UPDATE journal SET actor = 'other' WHERE sequence = 10", 10),
        ("UPDATE journal SET request_id = '' WHERE sequence = 5", 5),
        ("UPDATE journal SET detail = 'not json' WHERE sequence = 6", 6),
        ("UPDATE journal SET hash = 'x' WHERE sequence = 9", 9),
        ("UPDATE journal SET sequence = 11 WHERE sequence = 2", 2),
        ("DELETE FROM journal WHERE sequence = 1", 1),
        ("DELETE FROM journal WHERE sequence IN (5, 6)", 5),
        ("DELETE FROM journal WHERE sequence > 6", 7),
        ("DELETE FROM journal", 1),
        ("UPDATE checkpoints SET signed_at = 0 WHERE sequence = 8", 5),
        ("UPDATE checkpoints SET signature = 'é' WHERE sequence = 4", 1),
    ],
)
def test_the_first_bad_entry_is_named(logged, change, first_bad):
    logged.sql(change)

    assert check(logged).first_bad_entry == first_bad


def test_a_chain_that_was_hashed_again_is_caught_by_its_checkpoint(logged):
    rewrite(logged, 6)
    assert found(check(logged)) == [("checkpoint", 5)]

    logged.sql(
        "UPDATE checkpoints SET hash ="
        " (SELECT hash FROM journal WHERE journal.sequence = checkpoints.sequence)"
    )
    assert "false signature" in check(logged).problems[0].message


def test_only_an_anchor_catches_a_rewrite_that_removed_the_checkpoints(logged):
    anchors = [Anchor(*row) for row in logged.sql("SELECT sequence, hash FROM checkpoints")]
    assert found(check(logged, anchors=anchors)) == []

    rewrite(logged, 6)
    logged.sql("DELETE FROM checkpoints WHERE sequence > 4")
    assert found(check(logged)) == []
    assert found(check(logged, anchors=anchors)) == [("anchor", 5)]

    logged.sql("DELETE FROM journal WHERE sequence > 5")
    assert found(check(logged, anchors=anchors)) == [("anchor", 6)]


async def test_a_new_key_is_a_problem_until_it_has_signed(logged):
    assert "another key" in check(logged, OTHER_SIGNER).problems[0].message
    assert "missing" in check(logged, None).problems[0].message

    async with logged.open() as ledger:
        await checkpoints.sign_if_due(ledger, OTHER_SIGNER, NOW)

    report = check(logged, OTHER_SIGNER)
    assert (found(report), report.checkpoints_by_other_keys, report.signed_through) == ([], 2, 10)


async def test_checkpoints_are_signed_once_a_minute_if_there_is_news(store, caplog):
    caplog.set_level(logging.INFO, "gateway")
    async with store.open() as ledger:

        async def signed_at(second, sign=checkpoints.sign_if_due):
            checkpoint = await sign(ledger, SIGNER, NOW + timedelta(seconds=second))
            return checkpoint and checkpoint.sequence

        assert await signed_at(0) is None
        await append(ledger, 1)
        assert await signed_at(0) == 1
        await append(ledger, 2)
        assert await signed_at(59) is None
        assert await signed_at(60) == 2
        assert await signed_at(600) is None
        assert await signed_at(61, checkpoints.sign_now) is None
        await append(ledger, 3)
        assert await signed_at(61, checkpoints.sign_now) == 3

    assert [record.fields["anchor"] for record in caplog.records] == [
        f"{sequence}:{entry_hash}" for entry_hash, sequence in hashes_as_documented(store)
    ]


async def test_a_policy_is_recorded_only_when_it_changes(store):
    policies = [{"a": "1", "b": "2"}, {"b": "2", "a": "1"}, {"a": "1"}, {"a": "1", "b": "2"}]
    async with store.open() as ledger:
        noted = await ledger.write(lambda tx: [journal.note_policy(tx, p, NOW) for p in policies])

    assert noted == [True, False, True, True]
    assert store.sql("SELECT kind FROM journal") == [("policy_changed",)] * 3


async def test_a_long_log_is_read_to_its_end_and_many_problems_are_counted(store):
    entry = journal.Entry(NOW, "noted", journal.GATEWAY, None, {})
    async with store.open() as ledger:
        await ledger.write(lambda tx: [journal.append(tx, entry) for _ in range(2500)])
    store.sql("UPDATE journal SET at = 0 WHERE sequence > 2400")

    report = check(store)

    assert (report.entries, report.first_bad_entry) == (2500, 2401)
    assert (len(report.problems), report.problem_counts.total()) == (MOST_LISTED, 100)
