"""Objects that a processor listed and the gateway could not understand."""

from dataclasses import dataclass
from datetime import datetime

from gateway.domain.kinds import Kind
from gateway.domain.payments import ProcessorAccount
from gateway.domain.time import from_millis, to_millis
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row, Transaction


@dataclass(frozen=True, slots=True, kw_only=True)
class SetAside:
    account: ProcessorAccount
    object_id: str
    kind: Kind
    # It names objects and fields, and quotes no value.
    cause: str
    found_at: datetime


def add(tx: Transaction, one: SetAside, payer_key: str | None, email_key: str | None) -> bool:
    """False if it was there already."""
    statement = (
        "INSERT INTO set_aside"
        " (processor_id, object_id, account, kind, cause, payer_key, email_key, found_at)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    )
    where = (one.account.processor_id, one.object_id, one.account.connected_id)
    what = (one.kind, one.cause, payer_key, email_key, to_millis(one.found_at))
    return bool(tx.execute(statement, (*where, *what)))


def remove(tx: Transaction, one: SetAside) -> None:
    statement = "DELETE FROM set_aside WHERE processor_id = ? AND object_id = ?"
    tx.execute(statement, [one.account.processor_id, one.object_id])


def concerns(payer_key: str, email_key: str | None) -> Query[bool]:
    statement = "SELECT 1 FROM set_aside WHERE payer_key = ? OR email_key = ? LIMIT 1"
    return Query(statement, [payer_key, email_key], bool)


def of_account(account: ProcessorAccount) -> Query[list[SetAside]]:
    return Query(
        "SELECT * FROM set_aside WHERE processor_id = ? AND COALESCE(account, '') = ?"
        " ORDER BY found_at, object_id",
        [account.processor_id, account.connected_id or ""],
        sql.each(from_row),
    )


def from_row(row: Row) -> SetAside:
    return SetAside(
        account=ProcessorAccount(row["processor_id"], row["account"]),
        object_id=row["object_id"],
        kind=Kind(row["kind"]),
        cause=row["cause"],
        found_at=from_millis(row["found_at"]),
    )
