"""Reads what an order has been given: the live movements on its payments, with their claims.

The ledger needs no order for this, only keyed hashes of its id and skus, which outlive erasure.
A payment is *linked* to its order whenever that is read for a request.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from gateway.domain.actions import Gift
from gateway.domain.payments import Payment
from gateway.domain.records import Movement
from gateway.domain.returns import Return
from gateway.domain.states import LIVE, RESERVED, State
from gateway.domain.time import to_millis
from gateway.ledger import returns
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Change, Query, Row

_LIVE = sql.literals(LIVE)
_GIVEN_BACK = sql.literals(gift for gift in Gift if gift.is_given_back)
# An id would do, but for two in one millisecond, and for a clock that has been set back.
# Without `+ 0`, PostgreSQL may walk the whole journal in order to find it.
_ARRIVAL = "(SELECT MIN(sequence + 0) FROM journal WHERE request_id = m.request_id)"
_GIVINGS = """
    SELECT m.id, m.request_id, m.processor_id, m.payment_id, m.state, m.amount,
           c.subject, c.units, c.amount AS share, c.is_inherited
"""
# `CROSS` keeps SQLite to this order, and so to the index of unpriced claims.
_UNPRICED = """
    FROM claims AS c CROSS JOIN movements AS m
    WHERE m.id = c.movement_id AND c.units IS NOT NULL AND c.amount IS NULL
"""
_IS_LINKED = "EXISTS (SELECT 1 FROM order_payments WHERE payment_id = {} AND processor_id = {})"
_M_IS_LINKED = _IS_LINKED.format("m.payment_id", "m.processor_id")


@dataclass(frozen=True, slots=True)
class LineClaim:
    """One movement's claim on one sku."""

    subject: str
    # Those that it pays back in full or, until it is priced, those that it asked for.
    units: int
    # `None` if it has not been priced, as the order could not be read.
    amount: int | None
    # It is that of a return which was opened for the movement afterwards, so no rule saw it.
    is_inherited: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Giving:
    """A live movement, as far as its order is concerned."""

    movement_id: str
    # `None` if it was made outside the gateway.
    request_id: str | None
    # The processor and the payment's id.
    payment: tuple[str, str]
    state: State
    amount: int
    claims: tuple[LineClaim, ...]

    @property
    def subjects(self) -> set[str]:
        return {claim.subject for claim in self.claims}

    @property
    def is_unpriced(self) -> bool:
        return any(claim.amount is None for claim in self.claims)

    @property
    def is_unpriced_hold(self) -> bool:
        return self.state is State.HELD and self.is_unpriced


def given_on(payments: Sequence[Payment], order_key: str | None = None) -> Query[list[Giving]]:
    """On these payments, and on all that are linked to that order. Oldest first.

    With no `order_key`, it is the order that the first payment is linked to.
    """
    own = [part for payment in payments for part in (payment.id, payment.processor_id)]
    last_seen = "(SELECT order_key FROM order_payments WHERE payment_id = ? AND processor_id = ?)"

    def follow(rows: Sequence[Row], change: Change) -> Sequence[Row] | None:
        found = (row[column] for row in rows for column in ("on_order", "request_id"))
        return sql.by_keys(order_key, *found)(rows, change)

    # A payment with no movement gives a row too, by which `follow` knows of it.
    return Query(
        f"""{_GIVINGS}, p.payment_id AS on_order
            FROM (
                SELECT payment_id, processor_id FROM order_payments
                WHERE order_key = {"?" if order_key else last_seen}
                {"UNION SELECT CAST(? AS TEXT), CAST(? AS TEXT) " * len(payments)}
            ) AS p
            LEFT JOIN movements AS m
              ON m.payment_id = p.payment_id AND m.processor_id = p.processor_id
             AND m.state IN {_LIVE} AND (m.gives IS NULL OR m.gives IN {_GIVEN_BACK})
            LEFT JOIN claims AS c ON c.movement_id = m.id AND c.units IS NOT NULL
            ORDER BY {_ARRIVAL} NULLS FIRST, m.id, c.subject""",
        [*([order_key] if order_key else own[:2]), *own],
        lambda rows: _givings([row for row in rows if row["id"]]),
        follow=follow if order_key else None,
    )


def unlinked(payer_key: str, since: datetime) -> Query[list[Giving]]:
    """What was sent for lines of an order that was never read: this payer's, or since then."""
    return Query(
        f"""{_GIVINGS} {_UNPRICED} AND m.state IN {sql.literals(RESERVED)} AND NOT {_M_IS_LINKED}
            AND (m.payer_key = ? OR m.sent_at > ?) ORDER BY m.id""",
        [payer_key, to_millis(since)],
        _givings,
    )


def unlinked_payments(processor_id: str, limit: int) -> Query[list[tuple[str | None, str]]]:
    """The account and the id of each that has a live claim, and whose order was never read."""
    return Query(
        f"""SELECT DISTINCT m.account, m.payment_id {_UNPRICED} AND m.processor_id = ?
            AND m.state IN {_LIVE} AND NOT {_M_IS_LINKED} ORDER BY m.payment_id LIMIT ?""",
        [processor_id, limit],
        sql.each(lambda row: (row["account"], row["payment_id"])),
    )


def perhaps_on_order_of(movement: Movement) -> Query[list[Giving]]:
    """Its payer's claims, where the ledger cannot tell whether they are on the same order."""
    return Query(
        f"""{_GIVINGS} FROM movements AS m JOIN claims AS c ON c.movement_id = m.id
            WHERE (m.payer_key = ? OR m.email_key = ?) AND m.state IN {_LIVE}
              AND c.units IS NOT NULL AND NOT ({_M_IS_LINKED} AND {_IS_LINKED.format("?", "?")})
            ORDER BY m.id""",
        [movement.payer_key, movement.email_key, movement.payment_id, movement.processor_id],
        _givings,
    )


def returns_on(payment_id: str) -> Query[list[Return]]:
    return returns.among("SELECT id FROM returns WHERE payment_id = ?", [payment_id])


def _givings(rows: Sequence[Row]) -> list[Giving]:
    return [_giving(list(of_one)) for _, of_one in groupby(rows, lambda row: row["id"])]


def _giving(rows: Sequence[Row]) -> Giving:
    row = rows[0]
    claims = (
        LineClaim(one["subject"], one["units"], one["share"], bool(one["is_inherited"]))
        for one in rows
        if one["subject"]
    )
    return Giving(
        movement_id=row["id"],
        request_id=row["request_id"],
        payment=(row["processor_id"], row["payment_id"]),
        state=State(row["state"]),
        amount=row["amount"],
        claims=tuple(claims),
    )
