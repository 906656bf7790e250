"""Reads what a payment and its payer have been given, at a cost that does not grow with the payer.

Most payers' movements are read in full. For a *busy* payer, `payer_totals` keeps running totals
of their live refunds, and only the movements that a total cannot stand for are read beside them.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.history import HISTORY_SPAN, Lookback, MovementSummary, Subtotal
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.states import LIVE
from gateway.domain.time import to_millis
from gateway.ledger import movements
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row
from gateway.ledger.movements import DAY, LIVE_OR_REJECTED, QUARTER_HOUR, SUMMARY_COLUMNS
from gateway.ledger.payer_totals import AT, IS_COUNTED

_LIVE = f"state IN {sql.literals(LIVE)}"
_ON_PAYMENT = f"payment_id = ? AND {LIVE_OR_REJECTED}"
# Within one processor, its own word on who is the same customer stands. The other processors are
# two ranges of an index, so that an address shared by many customers costs nothing.
_BY_ADDRESS = " OR ".join(
    f"(email_key = ? AND processor_id {side} ? AND payer_key <> ? AND {_LIVE} AND {AT} >= ?)"
    for side in "<>"
)
# Every processor's name sorts after it.
_NONE_LEFT_OUT = ""
_IS_BUSY = "SELECT 1 FROM payer_totals WHERE payer_key = ? LIMIT 1"
# A busy payer's key is made null, which finds nothing.
_IN_FULL = f"""
    SELECT {SUMMARY_COLUMNS} FROM movements
    WHERE ({_ON_PAYMENT}) OR {_BY_ADDRESS} OR (
        payer_key = CASE WHEN NOT EXISTS ({_IS_BUSY}) THEN ? END AND {_LIVE} AND {AT} >= ?
    )
"""
# `|| ''` is in the index of actions, and keeps the planner off the payer's other rows.
_BESIDE_TOTALS = f"""
    SELECT {SUMMARY_COLUMNS}, CASE WHEN payer_key = ? AND {IS_COUNTED} THEN 1 END AS is_counted
    FROM movements WHERE ({_ON_PAYMENT}) OR {_BY_ADDRESS}
        OR (payer_key || '' = ? AND gives IS NOT NULL AND {_LIVE} AND {AT} >= ?)
        OR (id IN ({{ids}}) AND {_LIVE})
"""
_LATEST = f"""
    SELECT id FROM movements WHERE payer_key = ? AND {IS_COUNTED} AND {AT} >= ? AND payment_id <> ?
    ORDER BY {AT} DESC LIMIT ?
"""
# Up to the next quarter hour, then up to the next day, then for ever.
_SINCE = f"""
    SELECT {{number}} AS number, processor_id, currency,
           SUM(amount) AS amount, SUM(movements) AS count
    FROM (
        SELECT processor_id, currency, amount, 1 AS movements FROM movements
        WHERE payer_key = ? AND {IS_COUNTED} AND {AT} >= ? AND {AT} < ?
        UNION ALL SELECT processor_id, currency, amount, movements FROM payer_totals
        WHERE payer_key = ? AND span = {QUARTER_HOUR} AND starts_at >= ? AND starts_at < ?
        UNION ALL SELECT processor_id, currency, amount, movements FROM payer_totals
        WHERE payer_key = ? AND span = {DAY} AND starts_at >= ?
    ) AS parts GROUP BY processor_id, currency
"""


@dataclass(frozen=True, slots=True)
class Related:
    # The payment's live and rejected ones, and the payer's live ones, or some of a busy payer's.
    movements: list[MovementSummary]
    # Those of them that are in a busy payer's totals too.
    counted: Sequence[MovementSummary] = ()


@dataclass(frozen=True, slots=True)
class Lookup:
    """Whose history, as it is at `now`."""

    payment: Payment
    payer_key: str
    email_key: str | None
    now: datetime

    def is_busy(self) -> Query[bool]:
        return Query(_IS_BUSY, [self.payer_key], bool, follow=sql.by_keys(self.payer_key))

    def in_full(self) -> Query[Related]:
        """For a payer who is not busy."""
        since, payment, payer_key = to_millis(self.now - HISTORY_SPAN), self.payment, self.payer_key
        # The statement is the same for a quarter of an hour, so that it can be read ahead.
        start = since - since % QUARTER_HOUR

        def read(rows: Sequence[Row]) -> Related:
            kept = (row for row in rows if row["at"] >= since or row["payment_id"] == payment.id)
            return Related(list(map(movements.summary, kept)))

        params = (payment.id, *self._by_address(start), payer_key, payer_key, start)
        follow = sql.by_keys(payment.id, payer_key, self.email_key)
        return Query(_IN_FULL, params, read, follow=follow)

    def latest(self, count: int) -> Query[list[str]]:
        """The ids of the payer's refunds on other payments."""
        params = (self.payer_key, to_millis(self.now - HISTORY_SPAN), self.payment.id, count)
        return Query(_LATEST, params, sql.each(lambda row: str(row["id"])))

    def beside_totals(self, ids: Collection[str]) -> Query[Related]:
        """For a busy payer. `ids` are of any others that are to be shown, or left out."""
        start, key = to_millis(self.now - HISTORY_SPAN), self.payer_key

        def read(rows: Sequence[Row]) -> Related:
            found = list(map(movements.summary, rows))
            pairs = zip(found, rows, strict=True)
            return Related(found, [one for one, row in pairs if row["is_counted"]])

        return Query(
            _BESIDE_TOTALS.format(ids=", ".join("?" * len(ids)) or "''"),
            (key, self.payment.id, *self._by_address(start), key, start, *ids),
            read,
        )

    def subtotals(self, beside: Related) -> Query[list[Subtotal]]:
        """The rest of a busy payer's refunds."""
        starts, key = Lookback.starts(self.now), self.payer_key
        params: list[str | int] = []
        for start in map(to_millis, starts):
            quarter, day = start + -start % QUARTER_HOUR, start + -start % DAY
            params += (key, start, quarter, key, quarter, day, key, day)
        return Query(
            " UNION ALL ".join(_SINCE.format(number=number) for number in range(len(starts))),
            params,
            lambda rows: _subtotals(rows, starts, beside.counted),
        )

    def _by_address(self, start: int) -> sql.Params:
        # Webhooks and reports may give one payer's id on some payments, and not on others.
        payment = self.payment
        left_out = _NONE_LEFT_OUT if payment.payer.hashed else payment.processor_id
        return (self.email_key, left_out, self.payer_key, start) * 2


def _subtotals(
    rows: Sequence[Row], starts: Sequence[datetime], but_for: Sequence[MovementSummary]
) -> list[Subtotal]:
    """A row has all that is since one of `starts`. A subtotal ends where the next begins."""
    minor, count = Counter[tuple[int, str, str]](), Counter[tuple[int, str, str]]()
    for row in rows:
        for number, sign in ((row["number"], 1), (row["number"] - 1, -1)):
            key = (number, row["processor_id"], row["currency"])
            minor[key] += sign * int(row["amount"])
            count[key] += sign * int(row["count"])
    for one in but_for:
        key = (bisect_right(starts, one.at) - 1, one.processor_id, one.amount.currency)
        minor[key] -= one.amount.minor
        count[key] -= 1
    return [
        Subtotal(
            Money(minor[number, processor_id, currency], currency), n, starts[number], processor_id
        )
        for (number, processor_id, currency), n in count.items()
        if number >= 0 and n > 0
    ]
