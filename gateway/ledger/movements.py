"""Reads movements. `postings` writes them."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from gateway.domain.actions import Action, Gift, Verb
from gateway.domain.history import MovementSummary
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.money import Money
from gateway.domain.payments import Payment, PendingReason, ProcessorAccount
from gateway.domain.records import ExternalRefund, Movement
from gateway.domain.requests import Leg
from gateway.domain.states import LIVE, PAID, State
from gateway.domain.time import Period, from_millis, to_millis
from gateway.ledger import formats
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Params, Query, Row

_SELECT = "SELECT * FROM movements WHERE request_id IS NOT NULL"

SUMMARY_COLUMNS = """
    id, kind, request_id, content_digest, wanted_the_rest, processor_id, account, payment_id,
    asked_amount, amount, currency, state, COALESCE(sent_at, created_at) AS at, resolved_at,
    deferred, processor_refund_id, claim_digest, gives
"""
_SUMMARY = f"SELECT {SUMMARY_COLUMNS} FROM movements"
LIVE_OR_REJECTED = f"state IN {sql.literals(LIVE | {State.REJECTED})}"
_AT_ACCOUNT = "processor_id = ? AND COALESCE(account, '') = ?"
_ASKED_OF = f"""{_SUMMARY}
    WHERE (payment_id = ? OR payment_alias = ?) AND {LIVE_OR_REJECTED} AND {_AT_ACCOUNT}
"""

# Those that make something which the processor keeps a list of.
_LISTED_KINDS = sql.literals(
    kind for kind, traits in KINDS.items() if traits.is_sent and traits.is_payout
)

# No agent can have this name.
ALL_AGENTS = "*"

QUARTER_HOUR = 15 * 60 * 1000
DAY = 96 * QUARTER_HOUR

_EXTERNAL = "SELECT * FROM movements WHERE request_id IS NULL AND processor_refund_id IS NOT NULL"


def find(movement_id: str) -> Query[Movement | None]:
    return Query(f"{_SELECT} AND id = ?", [movement_id], sql.first(from_row))


def of_request(request_id: str) -> Query[list[Movement]]:
    statement = "SELECT * FROM movements WHERE request_id = ? ORDER BY leg"
    return Query(statement, [request_id], sql.each(from_row))


def last_sent(like: Movement) -> Query[Movement | None]:
    """The latest of its kind to have been sent on its payment."""
    return Query(
        f"""{_SELECT} AND payment_id = ? AND processor_id = ? AND kind = ? AND sent_at IS NOT NULL
            ORDER BY sent_at DESC, id DESC LIMIT 1""",
        [like.payment_id, like.processor_id, like.kind],
        sql.first(from_row),
    )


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


def not_at(processor_ids: Sequence[str]) -> str:
    """A condition that takes `processor_ids` as its parameters."""
    marks = ", ".join("?" * len(processor_ids))
    return f"processor_id NOT IN ({marks})" if processor_ids else "1 = 1"


def due_for_check(now: datetime, but_for: Sequence[str], limit: int) -> Query[list[Movement]]:
    """`but_for` has the ids of the processors to leave out."""
    return Query(
        f"""SELECT * FROM movements WHERE check_at <= ? AND {not_at(but_for)}
            ORDER BY check_at LIMIT ?""",
        [to_millis(now), *but_for, limit],
        sql.each(from_row),
    )


def checked_after(moment: datetime, *, if_pending: datetime) -> Query[list[Movement]]:
    """Those whose next check is later than that. Pending ones, which are many, have their own."""
    return Query(
        "SELECT * FROM movements WHERE check_at > ? AND (state <> 'pending' OR check_at > ?)",
        [to_millis(moment), to_millis(if_pending)],
        sql.each(from_row),
    )


def in_state(state: State) -> Query[list[Movement]]:
    """For `sending`, `unknown` and `pending`, which always have a next check."""
    statement = "SELECT * FROM movements WHERE check_at IS NOT NULL AND state = ? ORDER BY check_at"
    return Query(statement, [state], sql.each(from_row))


def is_sending(movement: Movement) -> Query[bool]:
    """It is still being sent, and still has this payer, so its row is as it was reserved."""
    return Query(
        """SELECT 1 FROM movements WHERE id = ? AND state = 'sending'
           AND payer_key || COALESCE(email_key, '') = ?""",
        [movement.id, movement.payer_key + (movement.email_key or "")],
        bool,
        follow=sql.by_keys(movement.id),
    )


def is_sending_credit_note(payment_id: str) -> Query[bool]:
    statement = "SELECT 1 FROM movements WHERE payment_id = ? AND kind = ? AND state = 'sending'"
    return Query(statement, [payment_id, Kind.CREDIT_NOTE], bool)


class Paid(NamedTuple):
    created_at: int
    id: str
    # The processor's.
    refund_id: str | None


def next_stretch(period: Period, size: int, *, at_once: bool) -> Query[Period]:
    """As much of the start of `period` as holds about `size` rows for `paid_between` to look at."""
    time, in_run = ("created_at", "") if at_once else ("sent_at", "AND sent_at <> created_at")
    return Query(
        f"""SELECT {time} AS at FROM movements WHERE {time} > ? {in_run}
            ORDER BY {time} LIMIT 1 OFFSET {size:d}""",
        [to_millis(period.start)],
        lambda rows: Period(period.start, min([period.end, *(from_millis(r["at"]) for r in rows)])),
    )


def paid_between(account: ProcessorAccount, period: Period, *, at_once: bool) -> Query[list[Paid]]:
    """What the ledger says this account paid `at_once`, or else later than it was asked for.

    Each of the two is a run of one index.
    """
    time, run = ("created_at", "=") if at_once else ("sent_at", "<>")
    whose = (account.processor_id, account.connected_id or "")
    return Query(
        f"""SELECT created_at, id, processor_refund_id FROM movements
            WHERE sent_at {run} created_at AND {time} >= ? AND {time} < ?
              AND kind IN {_LISTED_KINDS} AND (request_id IS NOT NULL OR kind = '{Kind.REFUND}')
              AND state IN {sql.literals(PAID)} AND {_AT_ACCOUNT}
        """,
        [to_millis(period.start), to_millis(period.end), *whose],
        sql.each(lambda row: Paid(row["created_at"], row["id"], row["processor_refund_id"])),
    )


def by_refunds(
    processor_id: str, refund_ids: Sequence[str]
) -> Query[dict[str, Movement | ExternalRefund]]:
    """By the processor's id, whether or not the gateway made them. Give at least one."""
    marks = ", ".join("?" * len(refund_ids))
    return Query(
        f"SELECT * FROM movements WHERE processor_refund_id IN ({marks}) AND processor_id = ?",
        [*refund_ids, processor_id],
        lambda rows: {
            row["processor_refund_id"]: from_row(row) if row["request_id"] else _external(row)
            for row in rows
        },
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
        claim_digest=row["claim_digest"],
        wanted_the_rest=bool(row["wanted_the_rest"]),
        action=Action(Verb(verb), row["target"]) if (verb := row["verb"]) else None,
        gives=Gift(gives) if (gives := row["gives"]) else None,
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
        pending_reason=PendingReason(waits_for) if (waits_for := row["pending_reason"]) else None,
        failure=row["failure"],
        unsent=bool(row["unsent"]),
        is_half_done=bool(row["is_half_done"]),
        reply=formats.REPLY.load(reply) if reply else None,
    )


# Summaries, which are narrow because they are read under the write lock.


def on_payment(payment: Payment) -> Query[list[MovementSummary]]:
    """The live and rejected ones."""
    return summaries(
        f"payment_id = ? AND {LIVE_OR_REJECTED} AND {_AT_ACCOUNT}",
        [payment.id, payment.processor_id, payment.account or ""],
    )


def is_keyed_otherwise(payment: Payment, payer_key: str, email_key: str | None) -> Query[bool]:
    return Query(
        """SELECT 1 FROM movements WHERE payment_id = ? AND processor_id = ?
           AND (payer_key <> ? OR COALESCE(email_key, '') <> ?) LIMIT 1""",
        [payment.id, payment.processor_id, payer_key, email_key or ""],
        bool,
    )


def payments_at(processor_id: str, since: datetime) -> Query[set[str]]:
    """Those that have had a movement since then."""
    return Query(
        "SELECT DISTINCT payment_id FROM movements WHERE created_at >= ? AND processor_id = ?",
        [to_millis(since), processor_id],
        lambda rows: {row["payment_id"] for row in rows},
    )


def asked_of(leg: Leg) -> Query[list[MovementSummary]]:
    """The live and rejected movements of the payment that `leg` names, by either of its ids."""
    named = leg.payment_refs[0].id
    return Query(_ASKED_OF, [named, named, leg.processor_id, leg.account or ""], sql.each(summary))


def acting_on(processor_id: str, account: str | None, target: str) -> Query[list[MovementSummary]]:
    """The live and rejected actions on one object."""
    return summaries(
        f"target = ? AND {LIVE_OR_REJECTED} AND {_AT_ACCOUNT}",
        [target, processor_id, account or ""],
    )


def summaries(condition: str, params: Params) -> Query[list[MovementSummary]]:
    return Query(f"{_SUMMARY} WHERE {condition}", params, sql.each(summary))


def summary(row: Row) -> MovementSummary:
    return MovementSummary(
        id=row["id"],
        kind=Kind(row["kind"]),
        request_id=row["request_id"],
        content_digest=row["content_digest"],
        claim_digest=row["claim_digest"],
        wanted_the_rest=bool(row["wanted_the_rest"]),
        payment=(row["processor_id"], row["account"], row["payment_id"]),
        asked=Money(row["asked_amount"], row["currency"]),
        amount=Money(row["amount"], row["currency"]),
        state=State(row["state"]),
        at=from_millis(row["at"]),
        resolved_at=sql.time_or_none(row["resolved_at"]),
        deferred=bool(row["deferred"]),
        processor_refund_id=row["processor_refund_id"],
        gives=Gift(gives) if (gives := row["gives"]) else None,
    )


# Refunds made outside the gateway.


def external_by_refund(processor_id: str, refund_id: str) -> Query[ExternalRefund | None]:
    statement = f"{_EXTERNAL} AND processor_refund_id = ? AND processor_id = ?"
    return Query(statement, [refund_id, processor_id], sql.first(_external))


def find_external(any_id: str) -> Query[ExternalRefund | None]:
    """By the ledger's id or the processor's."""
    statement = f"{_EXTERNAL} AND id = ? UNION ALL {_EXTERNAL} AND processor_refund_id = ?"
    return Query(statement, [any_id] * 2, sql.first(_external))


def newest_external(limit: int) -> Query[list[ExternalRefund]]:
    return Query(f"{_EXTERNAL} ORDER BY created_at DESC LIMIT ?", [limit], sql.each(_external))


def _external(row: Row) -> ExternalRefund:
    return ExternalRefund(
        id=row["id"],
        kind=Kind(row["kind"]),
        processor_id=row["processor_id"],
        account=row["account"],
        payment_id=row["payment_id"],
        payment_alias=row["payment_alias"],
        payer_key=row["payer_key"],
        email_key=row["email_key"],
        amount=Money(row["amount"], row["currency"]),
        state=State(row["state"]),
        created_at=from_millis(row["created_at"]),
        failed_at=sql.time_or_none(row["failed_at"]),
        processor_refund_id=row["processor_refund_id"],
        balance_transaction=row["balance_transaction"],
    )
