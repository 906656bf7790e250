"""Movements of money. Every write here also keeps the usage buckets equal to the rows."""

from datetime import datetime
from functools import cache

from gateway.domain.money import Money
from gateway.domain.records import Movement
from gateway.domain.requests import Kind
from gateway.domain.states import NEXT_STATES, PAID, RESERVED, State
from gateway.domain.time import from_millis, to_millis
from gateway.ledger import formats, sql, usage
from gateway.ledger.sql import Query, Row, Transaction

_SELECT = "SELECT * FROM movements WHERE request_id IS NOT NULL"


class IllegalTransition(Exception):
    """A bug: the state machine forbids the change, or it was made from a stale row."""


def insert(tx: Transaction, movement: Movement, leg: int) -> None:
    fixed: dict[str, str | int | None] = {
        "id": movement.id,
        "request_id": movement.request_id,
        "leg": leg,
        "kind": movement.kind,
        "agent_id": movement.agent_id,
        "processor_id": movement.processor_id,
        "account": movement.account,
        "payment_id": movement.payment_id,
        "payment_alias": movement.payment_alias,
        "payer_key": movement.payer_key,
        "email_key": movement.email_key,
        "content_digest": movement.content_digest,
        "wanted_the_rest": int(movement.wanted_the_rest),
        "asked_amount": movement.asked.minor,
        "currency": movement.amount.currency,
        "created_at": to_millis(movement.created_at),
    }
    sql.insert(tx, "movements", fixed | _reservation(movement) | _progress(movement))
    if movement.state in RESERVED:
        usage.reserve(tx, movement)


def update(tx: Transaction, before: Movement, after: Movement) -> None:
    """Compare and set: the row must still be in the state that `before` has."""
    change = f"{before.id}: {before.state} to {after.state}"
    if after.state is not before.state and after.state not in NEXT_STATES[before.state]:
        raise IllegalTransition(change)
    columns = _progress(after)
    if before.state not in RESERVED:
        columns |= _reservation(after)
    elif (after.amount, after.call, after.sent_at) != (before.amount, before.call, before.sent_at):
        raise IllegalTransition(f"{change} would alter what was reserved")
    changed = tx.execute(_updating(*columns), [*columns.values(), before.id, before.state])
    if changed != 1:
        raise IllegalTransition(f"{change}, but the row has moved on")

    if after.state in RESERVED and before.state not in RESERVED:
        usage.reserve(tx, after)
    elif before.state in RESERVED and after.state not in RESERVED:
        usage.release(tx, before)


def find(movement_id: str) -> Query[Movement | None]:
    return Query(f"{_SELECT} AND id = ?", [movement_id], sql.first(from_row))


def of_request(request_id: str) -> Query[list[Movement]]:
    statement = "SELECT * FROM movements WHERE request_id = ? ORDER BY leg"
    return Query(statement, [request_id], sql.each(from_row))


def by_refund(processor_id: str, refund_id: str) -> Query[Movement | None]:
    statement = f"{_SELECT} AND processor_refund_id = ? AND processor_id = ?"
    return Query(statement, [refund_id, processor_id], sql.first(from_row))


def state_of_refund(processor_id: str, refund_id: str) -> Query[State | None]:
    """Whether or not the gateway made it."""
    return Query(
        "SELECT state FROM movements WHERE processor_refund_id = ? AND processor_id = ?",
        [refund_id, processor_id],
        sql.first(lambda row: State(row["state"])),
        is_quick=True,
    )


def due_for_check(now: datetime, limit: int) -> Query[list[Movement]]:
    return Query(
        "SELECT * FROM movements WHERE check_at <= ? ORDER BY check_at LIMIT ?",
        [to_millis(now), limit],
        sql.each(from_row),
    )


def in_state(state: State) -> Query[list[Movement]]:
    """For `sending`, `unknown` and `pending`, which always have a next check."""
    statement = "SELECT * FROM movements WHERE check_at IS NOT NULL AND state = ? ORDER BY check_at"
    return Query(statement, [state], sql.each(from_row))


def is_sending(movement_id: str) -> Query[bool]:
    return Query("SELECT 1 FROM movements WHERE id = ? AND state = 'sending'", [movement_id], bool)


def is_sending_credit_note(payment_id: str) -> Query[bool]:
    statement = "SELECT 1 FROM movements WHERE payment_id = ? AND kind = ? AND state = 'sending'"
    return Query(statement, [payment_id, Kind.CREDIT_NOTE], bool)


def paid_between(
    processor_id: str, account: str | None, since: datetime, until: datetime
) -> Query[list[tuple[str, str | None]]]:
    """The id and the processor's id of all that the ledger says this account paid."""
    return Query(
        f"""SELECT id, processor_refund_id FROM movements
            WHERE created_at < ? AND sent_at >= ? AND sent_at < ? AND kind <> ?
              AND state IN {sql.literals(PAID)} AND processor_id = ? AND COALESCE(account, '') = ?
            ORDER BY created_at""",
        [*map(to_millis, (until, since, until)), Kind.STORE_CREDIT, processor_id, account or ""],
        sql.each(lambda row: (row["id"], row["processor_refund_id"])),
    )


def count_held(agent_id: str | None) -> Query[int]:
    """One agent's open holds, or with `None` everyone's."""
    condition, params = ("AND agent_id = ?", [agent_id]) if agent_id else ("", [])
    return Query(
        f"SELECT COUNT(*) AS holds FROM movements WHERE state = 'held' AND leg = 0 {condition}",
        params,
        lambda rows: int(rows[0]["holds"]),
    )


def from_row(row: Row) -> Movement:
    call, reply = row["processor_call"], row["processor_reply"]
    return Movement(
        id=row["id"],
        request_id=row["request_id"],
        kind=Kind(row["kind"]),
        agent_id=row["agent_id"],
        processor_id=row["processor_id"],
        account=row["account"],
        payment_id=row["payment_id"],
        payment_alias=row["payment_alias"],
        payer_key=row["payer_key"],
        email_key=row["email_key"],
        content_digest=row["content_digest"],
        wanted_the_rest=bool(row["wanted_the_rest"]),
        asked=Money(row["asked_amount"], row["currency"]),
        amount=Money(row["amount"], row["currency"]),
        call=formats.CALL.load(call) if call else None,
        created_at=from_millis(row["created_at"]),
        state=State(row["state"]),
        sent_at=sql.time_or_none(row["sent_at"]),
        resolved_at=sql.time_or_none(row["resolved_at"]),
        failed_at=sql.time_or_none(row["failed_at"]),
        deferred=bool(row["deferred"]),
        attempts=row["attempts"],
        may_resend=bool(row["may_resend"]),
        leased_until=sql.time_or_none(row["leased_until"]),
        check_at=sql.time_or_none(row["check_at"]),
        processor_refund_id=row["processor_refund_id"],
        balance_transaction=row["balance_transaction"],
        failure=row["failure"],
        unsent=bool(row["unsent"]),
        reply=formats.REPLY.load(reply) if reply else None,
    )


@cache
def _updating(*columns: str) -> str:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    return f"UPDATE movements SET {assignments} WHERE id = ? AND state = ?"


def _reservation(movement: Movement) -> dict[str, str | int | None]:
    """The columns that are fixed for as long as it is reserved."""
    return {
        "amount": movement.amount.minor,
        "processor_call": formats.CALL.dump(movement.call) if movement.call else None,
        "sent_at": sql.millis_or_null(movement.sent_at),
    }


def _progress(movement: Movement) -> dict[str, str | int | None]:
    return {
        "state": movement.state,
        "resolved_at": sql.millis_or_null(movement.resolved_at),
        "failed_at": sql.millis_or_null(movement.failed_at),
        "deferred": int(movement.deferred),
        "attempts": movement.attempts,
        "may_resend": int(movement.may_resend),
        "leased_until": sql.millis_or_null(movement.leased_until),
        "check_at": sql.millis_or_null(movement.check_at),
        "processor_refund_id": movement.processor_refund_id,
        "balance_transaction": movement.balance_transaction,
        "failure": movement.failure,
        "unsent": int(movement.unsent),
        "processor_reply": formats.REPLY.dump(movement.reply) if movement.reply else None,
    }
