"""Keeps running totals of a busy payer's live refunds, for `histories` to read.

A payer is busy from when `start` is called, and nobody else has totals. They are only ever worked
out from the rows, so dropping a payer's loses nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from gateway.domain.states import LIVE
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Change, Transaction
from gateway.ledger.movements import DAY, QUARTER_HOUR

# From this many refunds in a history, totals are quicker to read than rows.
BUSY_FROM = 20

# When a movement counts as made. An index has this very expression.
AT = "COALESCE(sent_at, created_at)"
IS_COUNTED = f"state IN {sql.literals(LIVE)} AND gives IS NULL"

_INTO = """
    INSERT INTO payer_totals
        (payer_key, span, starts_at, processor_id, currency, amount, movements)
"""
_BY_SPAN = f"""
    FROM movements CROSS JOIN (SELECT {QUARTER_HOUR} AS span UNION ALL SELECT {DAY}) AS spans
    WHERE {IS_COUNTED}
"""
_BUCKET = f"payer_key, span, {AT} - {AT} % span, processor_id, currency"
_START = f"""
    {_INTO} SELECT {_BUCKET}, SUM(amount), COUNT(*) {_BY_SPAN} AND payer_key = ?
    GROUP BY 1, 2, 3, 4, 5
"""
# With `EXISTS`, PostgreSQL may go through all of the payer's totals.
_ADD = f"""
    {_INTO} SELECT {_BUCKET}, ? * amount, ? {_BY_SPAN} AND id = ?
        AND (SELECT MAX(span) FROM payer_totals WHERE payer_key = movements.payer_key) > 0
    ON CONFLICT (payer_key, span, starts_at, processor_id, currency) DO UPDATE
    SET amount = payer_totals.amount + excluded.amount,
        movements = payer_totals.movements + excluded.movements
"""


def start(tx: Transaction, payer_key: str) -> None:
    """For a payer who has none."""
    tx.post(_START, [payer_key], Change([payer_key]))


def add(tx: Transaction, movement_id: str, change: Change | None) -> None:
    """For a row that has just been written."""
    tx.post(_ADD, [1, 1, movement_id], change)


@contextmanager
def recounting(tx: Transaction, movement_id: str, change: Change | None) -> Iterator[None]:
    """Around a write that may change a movement's amount, its time, or whether it is live."""
    tx.post(_ADD, [-1, -1, movement_id], change)
    yield
    add(tx, movement_id, change)


def drop_for_payment(tx: Transaction, processor_id: str, payment_id: str) -> None:
    """Of whoever its movements belong to."""
    tx.execute(
        """DELETE FROM payer_totals WHERE payer_key IN
           (SELECT payer_key FROM movements WHERE payment_id = ? AND processor_id = ?)""",
        [payment_id, processor_id],
    )
