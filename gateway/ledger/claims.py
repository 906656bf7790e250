"""Reads claims: which movements make good a return, or a refund that ended unpaid.

`postings` writes a claim with its movement, and nothing ever deletes one. It is in force for as
long as that movement is live, so it is released by the very write that releases the reservation.
"""

from gateway.domain.payments import MovementSummary
from gateway.domain.states import LIVE
from gateway.ledger import movements
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query

_LIVE = sql.literals(LIVE)


def holders(subject: str) -> Query[list[MovementSummary]]:
    """A refund that turns out to have been paid holds the claim to itself."""
    ids = "SELECT movement_id FROM claims WHERE subject = ? UNION ALL SELECT CAST(? AS TEXT)"
    return movements.summaries(f"id IN ({ids}) AND state IN {_LIVE}", [subject, subject])


def claimants(id_or_rma: str) -> Query[frozenset[str]]:
    """The ids of the movements that have ever claimed a return."""
    return Query(
        """SELECT movement_id FROM claims JOIN returns ON returns.id = subject
           WHERE returns.id = ? OR rma_number = ?""",
        [id_or_rma, id_or_rma.upper()],
        lambda rows: frozenset(row["movement_id"] for row in rows),
    )


def subjects_of(movement_id: str) -> Query[list[str]]:
    statement = "SELECT subject FROM claims WHERE movement_id = ? ORDER BY subject"
    return Query(statement, [movement_id], sql.each(lambda row: str(row["subject"])))


def returns_of_line(first: str) -> Query[tuple[str, ...]]:
    """Those that an unpaid movement has claimed, or anything that has stood in for it."""
    return Query(
        """SELECT DISTINCT subject FROM claims JOIN returns ON returns.id = subject
           WHERE movement_id IN
               (SELECT movement_id FROM claims WHERE subject = ? UNION ALL SELECT CAST(? AS TEXT))
           ORDER BY subject""",
        [first, first],
        lambda rows: tuple(row["subject"] for row in rows),
    )


def latest_unpaid(payment_id: str, content_digest: str) -> Query[list[MovementSummary]]:
    """The last identical movement that ended unpaid, by the journal's order and not the clock's."""
    return movements.summaries(
        f"""payment_id = ? AND content_digest = ? AND state NOT IN {_LIVE}
            ORDER BY (SELECT MIN(sequence) FROM journal WHERE request_id = movements.request_id)
            DESC LIMIT 1""",
        [payment_id, content_digest],
    )


def possible_subjects(payment_id: str) -> Query[list[str]]:
    """The ids of a payment's returns, and of the movements that were asked of it."""
    return Query(
        """SELECT id FROM returns WHERE payment_id = ?
           UNION ALL SELECT id FROM movements WHERE payment_id = ? AND request_id IS NOT NULL""",
        [payment_id, payment_id],
        sql.each(lambda row: str(row["id"])),
    )
