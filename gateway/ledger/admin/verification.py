"""Checks a ledger against itself: the chain, its checkpoints, the rows and the usage buckets.

Everything is streamed. What has to be remembered for each movement goes to a temporary file.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any, Literal, NamedTuple

from gateway.domain.states import LIVE, NEXT_STATES, RESERVED
from gateway.domain.time import from_millis, iso
from gateway.ledger import checkpoints, formats, movements, signing_keys
from gateway.ledger.db import sql
from gateway.ledger.db.sql import LedgerError, Row, Snapshot
from gateway.support import progress
from gateway.support.signing import PublicKey, Signer

Check = Literal["storage", "chain", "checkpoint", "anchor", "movement", "usage"]

# Of each check. The rest are only counted.
MOST_LISTED = 20

_LOGGED_FIELDS = ("state", "amount", "currency", "payment")
_ALLOWED_STEPS = {
    (before.value, after.value)
    for before, nexts in NEXT_STATES.items()
    for after in (before, *nexts)
}
_QUARTER_HOUR = 15 * 60 * 1000
_DAY = 96 * _QUARTER_HOUR


@dataclass(frozen=True, slots=True)
class Anchor:
    """An entry's hash, as it was kept somewhere else."""

    sequence: int
    hash: str


@dataclass(frozen=True, slots=True)
class Problem:
    check: Check
    # The journal entry at fault, or the one that a row disagrees with.
    entry: int | None
    message: str


@dataclass(slots=True)
class Report:
    entries: int = 0
    movements: int = 0
    checkpoints: int = 0
    # Signed with a key whose public half is not known. A later checkpoint vouches for them.
    checkpoints_by_other_keys: int = 0
    signed_through: int = 0
    public_key: str | None = None
    head: Anchor | None = None
    first_bad_entry: int | None = None
    problems: list[Problem] = field(default_factory=list)
    problem_counts: Counter[Check] = field(default_factory=Counter)

    def add(self, check: Check, entry: int | None, message: str) -> None:
        self.problem_counts[check] += 1
        if self.problem_counts[check] <= MOST_LISTED:
            self.problems.append(Problem(check, entry, message))
        # A row that disagrees with an entry is no fault of the entry's.
        if entry is not None and check != "movement":
            self.first_bad_entry = min(entry, self.first_bad_entry or entry)


class _Mention(NamedTuple):
    """A movement, as one entry or its row describes it."""

    id: str
    # 0 for the row.
    entry: int
    description: str
    # `None` where the state machine does not apply: in a row, or a refund made elsewhere.
    state: str | None


@progress.shown("Verifying the ledger: storage")
def verify(snapshot: Snapshot, signer: Signer | None, anchors: Sequence[Anchor] = ()) -> Report:
    """Raises `LedgerError` if the ledger cannot be read to the end."""
    report = Report(public_key=str(signer.public_key) if signer else None)
    for finding in snapshot.damage():
        report.add("storage", None, f"the database is damaged: {finding}")
    if report.problems:
        return report
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute(
            "CREATE TABLE mentions (id, entry, description, state, PRIMARY KEY (id, entry))"
            " WITHOUT ROWID"
        )
        _spill(scratch, _logged_movements(_chained_entries(snapshot, report), report))
        _check_checkpoints(snapshot, signer, report)
        _check_anchors(snapshot, anchors, report)
        _spill(scratch, _stored_movements(snapshot, report))
        in_order = map(_Mention._make, scratch.execute("SELECT * FROM mentions ORDER BY 1, 2"))
        each, step = groupby(in_order, lambda mention: mention.id), "Verifying the ledger: states"
        for _, mentions in progress.through(step, each, report.movements):
            _check_movement(list(mentions), report)
    _check_usage(snapshot, report)
    if snapshot.format_version() > 1:
        _check_payer_totals(snapshot, report)
    return report


def _chained_entries(snapshot: Snapshot, report: Report) -> Iterator[Row]:
    """Each entry is checked against the stored hash before it, so one break is reported once."""
    previous = Anchor(0, formats.JOURNAL_ORIGIN)
    for row in _all_of(snapshot, "journal", "SELECT * FROM journal ORDER BY sequence"):
        sequence, expected = row["sequence"], previous.sequence + 1
        if not isinstance(sequence, int) or sequence < expected:
            report.add("chain", expected, f"an entry is numbered {sequence!r}")
            continue
        if sequence > expected:
            report.add("chain", expected, f"{_entries(expected, sequence - 1)} missing")
        elif _hash_of(row, previous.hash) != row["hash"]:
            message = f"entry {sequence} ({row['kind']}) does not match its hash"
            report.add("chain", sequence, message)
        report.entries += 1
        report.head = previous = Anchor(sequence, str(row["hash"]))
        yield row


def _all_of(snapshot: Snapshot, table: str, query: str) -> Iterator[Row]:
    [counted] = snapshot.rows(f"SELECT COUNT(*) AS total FROM {table}")
    step = f"Verifying the ledger: {table}"
    return progress.through(step, snapshot.rows(query), counted["total"])


def _hash_of(row: Row, previous: str) -> str | None:
    stored = (row["at"], row["kind"], row["actor"], row["request_id"], row["detail"])
    try:
        return formats.chain_hash(previous, formats.entry_digest(*stored))
    except TypeError:  # SQLite lets a blob into any column.
        return None


def _check_checkpoints(snapshot: Snapshot, signer: Signer | None, report: Report) -> None:
    keys = trusted_keys(snapshot, signer)
    newest_by_other_key, has_diverged = 0, False
    for row in _all_of(
        snapshot,
        "checkpoints",
        "SELECT c.*, j.hash AS entry_hash FROM checkpoints AS c"
        " LEFT JOIN journal AS j ON j.sequence = c.sequence ORDER BY c.sequence",
    ):
        checkpoint, since = checkpoints.from_row(row), report.signed_through + 1
        sequence = checkpoint.sequence
        if not isinstance(sequence, int):
            report.add("checkpoint", None, f"a checkpoint is numbered {sequence!r}")
        elif row["entry_hash"] is None:
            message = f"entry {sequence} was signed, and is gone"
            report.add("checkpoint", min(sequence, _length(report) + 1), message)
        elif row["entry_hash"] != checkpoint.hash:
            if not has_diverged:  # Every later checkpoint would say the same.
                message = (
                    f"the log was rewritten after signing, from one of {_span(since, sequence)}"
                )
                report.add("checkpoint", min(since, sequence), message)
            has_diverged = True
        elif checkpoint.key_id not in keys:
            report.checkpoints_by_other_keys += 1
            newest_by_other_key = sequence
        elif checkpoint.is_signed_by(keys[checkpoint.key_id]):
            report.checkpoints += 1
            report.signed_through = sequence
        else:
            message = f"the checkpoint at entry {sequence} has a false signature"
            report.add("checkpoint", min(since, sequence), message)

    if newest_by_other_key > report.signed_through:
        cause = (
            "was signed with another key; if that was yours, list it in server.previous_public_keys"
            if signer
            else "needs the signing key, which is missing"
        )
        report.add("checkpoint", None, f"the checkpoint at entry {newest_by_other_key} {cause}")


def trusted_keys(snapshot: Snapshot, signer: Signer | None) -> dict[str, PublicKey]:
    """By id. Of two that claim one, the better attested comes later, and wins."""
    if signer is None:
        return {}
    endorsed = signing_keys.endorsed_by(signer, snapshot)
    return {key.id: key for key in (*endorsed, *signer.previous_keys, signer.public_key)}


def _check_anchors(snapshot: Snapshot, anchors: Sequence[Anchor], report: Report) -> None:
    matched = 0
    for anchor in sorted(anchors, key=lambda anchor: anchor.sequence):
        found = snapshot.rows("SELECT hash FROM journal WHERE sequence = ?", [anchor.sequence])
        hashes = [row["hash"] for row in found]
        if hashes == [anchor.hash]:
            matched = anchor.sequence
        elif hashes:
            since = min(matched + 1, anchor.sequence)
            message = (
                f"the log differs from the anchor, from one of {_span(since, anchor.sequence)}"
            )
            report.add("anchor", since, message)
        else:
            message = f"the anchor is at entry {anchor.sequence}, which the log does not have"
            report.add("anchor", min(anchor.sequence, _length(report) + 1), message)


def _logged_movements(entries: Iterable[Row], report: Report) -> Iterator[_Mention]:
    for entry in entries:
        try:
            for movement in json.loads(entry["detail"]).get("movements", ()):
                description = _described(*(movement[name] for name in _LOGGED_FIELDS))
                state = str(movement["state"]) if entry["request_id"] else None
                yield _Mention(str(movement["id"]), entry["sequence"], description, state)
        except (AttributeError, KeyError, TypeError, ValueError):
            report.add("chain", entry["sequence"], f"entry {entry['sequence']} cannot be read")


def _stored_movements(snapshot: Snapshot, report: Report) -> Iterator[_Mention]:
    query = "SELECT id, state, amount, currency, payment_id FROM movements"
    for row in _all_of(snapshot, "movements", query):
        report.movements += 1
        values = (row["state"], row["amount"], row["currency"], row["payment_id"])
        yield _Mention(str(row["id"]), 0, _described(*values), None)


def _described(state: Any, amount: Any, currency: Any, payment: Any) -> str:
    return f"{state}, {amount!r} minor units of {currency}, on {payment}"


def _spill(scratch: sqlite3.Connection, mentions: Iterable[_Mention]) -> None:
    try:
        scratch.executemany("INSERT OR REPLACE INTO mentions VALUES (?, ?, ?, ?)", mentions)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN):
            raise  # The ledger's own, met while reading it.
        raise LedgerError(f"cannot write a temporary file: {error}. Set TMPDIR.") from error


def _check_movement(mentions: list[_Mention], report: Report) -> None:
    row = mentions.pop(0) if mentions[0].entry == 0 else None
    if row and not mentions:
        report.add("movement", None, f"{row.id} has a row, but no entry in the log")
        return
    # The trace of a row that was edited, and that the gateway then acted on.
    for before, after in pairwise(mentions):
        if before.state and after.state and (before.state, after.state) not in _ALLOWED_STEPS:
            step = f"from {before.state} to {after.state}"
            message = f"{after.id}: entry {after.entry} takes it {step}, which cannot happen"
            report.add("movement", after.entry, message)
    last = mentions[-1]
    if row is None or row.description != last.description:
        fact = f"its row says {row.description}" if row else "its row is gone"
        message = f"{last.id}: entry {last.entry} says {last.description}, but {fact}"
        report.add("movement", last.entry, message)


def _check_usage(snapshot: Snapshot, report: Report) -> None:
    """The sums are worked out afresh here, so that a fault in `usage` cannot hide itself."""
    progress.note("Verifying the ledger: totals")
    for span in (_QUARTER_HOUR, _DAY):
        counted = (
            f"sent_at - sent_at % {span} AS starts_at, currency, -amount AS amount, -1 AS movements"
            f" FROM movements WHERE agent_id IS NOT NULL AND state IN {sql.literals(RESERVED)}"
        )
        for row in snapshot.rows(
            f"""
            SELECT scope, starts_at, currency, SUM(amount) AS amount, SUM(movements) AS movements
            FROM (
                SELECT scope, starts_at, currency, amount, movements FROM usage_buckets
                WHERE span = {span}
                UNION ALL SELECT agent_id, {counted}
                UNION ALL SELECT '{movements.ALL_AGENTS}', {counted}
            ) AS both_sides
            GROUP BY scope, starts_at, currency HAVING SUM(amount) <> 0 OR SUM(movements) <> 0
            ORDER BY starts_at, scope
            """
        ):
            whose = "all agents" if row["scope"] == movements.ALL_AGENTS else row["scope"]
            period = "day" if span == _DAY else "quarter hour"
            report.add(
                "usage",
                None,
                f"the usage of {whose} in the {period} from {_moment(row['starts_at'])} differs "
                f"from the rows by {row['amount']:+} minor units of {row['currency']}, and by "
                f"{row['movements']:+} in number",
            )


def _check_payer_totals(snapshot: Snapshot, report: Report) -> None:
    at = "COALESCE(sent_at, created_at)"
    for span in (_QUARTER_HOUR, _DAY):
        for row in snapshot.rows(
            f"""
            SELECT payer_key, starts_at FROM (
                SELECT payer_key, starts_at, processor_id, currency, amount, movements
                FROM payer_totals WHERE span = {span}
                UNION ALL
                SELECT payer_key, {at} - {at} % {span}, processor_id, currency, -amount, -1
                FROM movements WHERE state IN {sql.literals(LIVE)} AND gives IS NULL
                 AND payer_key IN (SELECT payer_key FROM payer_totals)
            ) AS both_sides
            GROUP BY payer_key, starts_at, processor_id, currency
            HAVING SUM(amount) <> 0 OR SUM(movements) <> 0 ORDER BY starts_at, payer_key
            """
        ):
            period = "day" if span == _DAY else "quarter hour"
            report.add(
                "usage",
                None,
                f"the total of the payer {row['payer_key']} in the {period} from "
                f"{_moment(row['starts_at'])} differs from the rows",
            )


def _length(report: Report) -> int:
    return report.head.sequence if report.head else 0


def _span(first: int, last: int) -> str:
    return f"entries {min(first, last)} to {last}"


def _entries(first: int, last: int) -> str:
    return f"entry {first} is" if first == last else f"entries {first} to {last} are"


def _moment(millis: Any) -> str:
    try:
        return iso(from_millis(millis))
    except (OverflowError, TypeError):
        return repr(millis)
