"""Reads claims: which movements make good a return, or a refund that ended unpaid.

`postings` writes a claim with its movement, and nothing ever deletes one of these. It is in force
while that movement is live, so it is released by the very write that releases the reservation.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gateway.domain.history import MovementSummary
from gateway.domain.ids import is_return
from gateway.domain.states import LIVE
from gateway.ledger import movements
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row

_LIVE = sql.literals(LIVE)


@dataclass(frozen=True, slots=True)
class Claims:
    """Those of one movement."""

    # The first unpaid movement in its lineage, if it stands in for any.
    lineage: str | None = None
    # Those that it named, or that were opened for it.
    own_returns: tuple[str, ...] = ()
    inherited_returns: tuple[str, ...] = ()

    @property
    def returns(self) -> tuple[str, ...]:
        return self.own_returns + self.inherited_returns

    @property
    def subjects(self) -> tuple[str, ...]:
        return (self.lineage, *self.returns) if self.lineage else self.returns


def of_movement(movement_id: str) -> Query[Claims]:
    """Apart from those on an order's lines, which `orders` reads."""
    statement = """SELECT subject, is_inherited FROM claims
                   WHERE movement_id = ? AND units IS NULL ORDER BY subject"""
    return Query(statement, [movement_id], _from_rows)


def holders(subject: str) -> Query[list[MovementSummary]]:
    """A refund that turns out to have been paid holds the claim to itself."""
    ids = """SELECT movement_id FROM claims WHERE subject = ? AND in_force = 1
             UNION ALL SELECT CAST(? AS TEXT)"""
    return movements.summaries(f"id IN ({ids}) AND state IN {_LIVE}", [subject, subject])


def was_ever_claimed(subject: str) -> Query[bool]:
    return Query("SELECT 1 FROM claims WHERE subject = ? LIMIT 1", [subject], bool)


def claimants(id_or_rma: str, among: Collection[str]) -> Query[frozenset[str]]:
    """Which of these movements have ever claimed a return."""
    return Query(
        f"""SELECT movement_id FROM claims
            WHERE movement_id IN ({", ".join("?" * len(among)) or "NULL"})
              AND subject = (SELECT id FROM returns WHERE id = ? OR rma_number = ?)""",
        [*among, id_or_rma, id_or_rma.upper()],
        lambda rows: frozenset(row["movement_id"] for row in rows),
    )


def latest_unpaid(payment_id: str, content_digest: str) -> Query[str | None]:
    """The id of the last identical movement to have ended unpaid."""
    return Query(
        f"""SELECT id FROM movements
            WHERE payment_id = ? AND content_digest = ? AND unpaid_order IS NOT NULL
              AND state NOT IN {_LIVE}
            ORDER BY unpaid_order DESC LIMIT 1""",
        [payment_id, content_digest],
        sql.first(lambda row: str(row["id"])),
        follow=sql.by_keys(payment_id),
    )


def possible_subjects(payment_id: str) -> Query[list[str]]:
    """The ids of a payment's returns, and of the movements that were asked of it."""
    return Query(
        """SELECT id FROM returns WHERE payment_id = ?
           UNION ALL SELECT id FROM movements WHERE payment_id = ? AND request_id IS NOT NULL""",
        [payment_id, payment_id],
        sql.each(lambda row: str(row["id"])),
    )


def _from_rows(rows: Sequence[Row]) -> Claims:
    returns = [row for row in rows if is_return(row["subject"])]
    return Claims(
        next((row["subject"] for row in rows if not is_return(row["subject"])), None),
        tuple(row["subject"] for row in returns if not row["is_inherited"]),
        tuple(row["subject"] for row in returns if row["is_inherited"]),
    )
