"""Approvals. A request has at most one, and `records` reads it with the request."""

from gateway.domain.records import Approval, ApprovalStatus
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import formats, sql
from gateway.ledger.sql import Row, Transaction

COLUMNS = """
    a.id AS approval_id, a.created_at AS approval_created_at, a.expires_at, a.digest,
    a.status AS approval_status, a.votes, a.asked, a.escalated_to, a.escalate_at, a.remind_at,
    a.decided_by, a.decided_at AS approval_decided_at, a.note
"""


def save(tx: Transaction, request_id: str, approval: Approval) -> None:
    row: dict[str, str | int | None] = {
        "id": approval.id,
        "request_id": request_id,
        "created_at": to_millis(approval.created_at),
        "expires_at": to_millis(approval.expires_at),
        "digest": approval.digest,
        "status": approval.status,
        "votes": formats.VOTES.dump(approval.votes),
        "asked": formats.NAMES.dump(approval.asked),
        "escalated_to": formats.NAMES.dump(approval.escalated_to),
        "escalate_at": sql.millis_or_null(approval.escalate_at),
        "remind_at": sql.millis_or_null(approval.remind_at),
        "decided_by": approval.decided_by,
        "decided_at": sql.millis_or_null(approval.decided_at),
        "note": approval.note,
    }
    assignments = ", ".join(f"{column} = ?" for column in row)
    statement = f"UPDATE approvals SET {assignments} WHERE id = ?"
    if not tx.execute(statement, [*row.values(), approval.id]):
        sql.insert(tx, "approvals", row)


def from_row(row: Row) -> Approval:
    return Approval(
        id=row["approval_id"],
        created_at=from_millis(row["approval_created_at"]),
        expires_at=from_millis(row["expires_at"]),
        digest=row["digest"],
        status=ApprovalStatus(row["approval_status"]),
        votes=formats.VOTES.load(row["votes"]),
        asked=formats.NAMES.load(row["asked"]),
        escalated_to=formats.NAMES.load(row["escalated_to"]),
        escalate_at=sql.time_or_none(row["escalate_at"]),
        remind_at=sql.time_or_none(row["remind_at"]),
        decided_by=row["decided_by"],
        decided_at=sql.time_or_none(row["approval_decided_at"]),
        note=row["note"],
    )
