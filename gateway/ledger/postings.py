"""Writes requests, movements, claims, approvals and keys. Only the pipeline may import this.

A movement's write also keeps the running totals equal to the rows, so no movement can enter or
leave a reserved state without its share of the caps. The only other writers of these tables are
erasure and the marking of a restore, which change no amount or state.
"""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache

from gateway.domain.decisions import Verdict
from gateway.domain.ids import digest
from gateway.domain.payments import Payment
from gateway.domain.records import Approval, Evaluation, ExternalRefund, Movement, RequestRecord
from gateway.domain.requests import RefundRequest, Repeat
from gateway.domain.scopes import namespace
from gateway.domain.search_terms import Entry
from gateway.domain.states import LIVE, NEXT_STATES, RESERVED, State
from gateway.domain.time import to_millis
from gateway.ledger import formats, payer_totals, records, search_entries
from gateway.ledger.claims import Claims
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Change, Query, Transaction
from gateway.ledger.movements import ALL_AGENTS, DAY, QUARTER_HOUR
from gateway.ledger.orders import LineClaim

_ADD_USAGE = f"""
    INSERT INTO usage_buckets (scope, span, starts_at, currency, amount, movements)
    VALUES {", ".join(["(?, ?, ?, ?, ?, ?)"] * 4)}
    ON CONFLICT (scope, span, starts_at, currency) DO UPDATE
    SET amount = usage_buckets.amount + excluded.amount,
        movements = usage_buckets.movements + excluded.movements
"""

_ADD_CLAIM = f"""
    INSERT INTO claims (movement_id, subject, is_inherited, in_force)
    SELECT id, CAST(? AS TEXT), CAST(? AS INTEGER),
           CASE WHEN state IN {sql.literals(LIVE)} THEN 1 ELSE 0 END
    FROM movements WHERE id = ? ON CONFLICT DO NOTHING
"""
_MARK_UNPAID = """
    UPDATE movements SET unpaid_order = 1 + (
        SELECT COALESCE(MAX(unpaid_order), 0) FROM movements
        WHERE payment_id = ? AND content_digest = ? AND unpaid_order IS NOT NULL
    ) WHERE id = ?
"""

_SEVERITY = list(Verdict)
_LIST_MATCH = "INSERT INTO rule_matches (rule_id, request_id) VALUES (?, ?) ON CONFLICT DO NOTHING"
_ADD_MATCH = """
    INSERT INTO rule_totals
        (starts_at, agent_id, rule_id, action, enforced, currency, matches, decisive, amount)
    VALUES (?, ?, ?, ?, ?, ?, 1, ?, ?)
    ON CONFLICT (starts_at, agent_id, rule_id, action, enforced, currency) DO UPDATE
    SET matches = rule_totals.matches + 1,
        decisive = rule_totals.decisive + excluded.decisive,
        amount = rule_totals.amount + excluded.amount
"""


class IllegalTransition(Exception):
    """A bug: the state machine forbids the change, or it was made from a stale row."""


def insert_request(tx: Transaction, record: RequestRecord) -> None:
    request = record.request
    request_row: dict[str, str | int | None] = {
        "id": record.id,
        "kind": request.kind,
        "agent_id": request.agent_id,
        "created_at": to_millis(record.movement.created_at),
        "parameters": formats.REQUEST.dump(request),
        "overrides": request.override.request_id if request.override else None,
        "awaited_return": record.awaited_return,
    }
    sql.insert(tx, "requests", request_row)
    for leg, movement in enumerate(record.movements):
        _insert_movement(tx, movement, leg)
    _insert_evaluation(tx, record.id, record.evaluation)
    search_entries.add(tx, record.id, record.movement.created_at, _search_entry(record))


def _search_entry(record: RequestRecord) -> Entry:
    entry, evaluation = Entry(), record.evaluation
    entry.add_request(record.request, evaluation.payments, _order_id(evaluation))
    entry.add_amounts(record.amount, record.asked, *(leg.amount for leg in record.movements))
    entry.add_states(*(leg.state for leg in record.movements))
    if evaluation.payment.basis == "customer":
        entry.add_keys(record.movement.payer_key)
    return entry


def _order_id(evaluation: Evaluation) -> str | None:
    standing = evaluation.standing
    return standing.order.id if standing and standing.order else None


def _insert_movement(tx: Transaction, movement: Movement, leg: int) -> None:
    fixed: dict[str, str | int | None] = {
        "id": movement.id,
        "request_id": movement.request_id,
        "leg": leg,
        "kind": movement.kind,
        "agent_id": movement.agent_id,
        "processor_id": movement.processor_id,
        "account": movement.account,
        "payer_key": movement.payer_key,
        "email_key": movement.email_key,
        "content_digest": movement.content_digest,
        "claim_digest": movement.claim_digest,
        "wanted_the_rest": int(movement.wanted_the_rest),
        "currency": movement.amount.currency,
        "created_at": to_millis(movement.created_at),
    }
    if action := movement.action:
        fixed |= {"verb": action.verb, "target": action.target}
    row = fixed | _price(movement) | _reservation(movement) | _progress(movement)
    sql.insert(tx, "movements", row, change := _change_to(movement))
    payer_totals.add(tx, movement.id, change)
    if movement.state in RESERVED:
        _reserve_caps(tx, movement)
    elif movement.state not in LIVE:
        _mark_unpaid(tx, movement)


def update_movement(tx: Transaction, before: Movement, after: Movement) -> None:
    """Compare and set: the row must still be in the state that `before` has."""
    step = f"{before.id}: {before.state} to {after.state}"
    if after.state is not before.state and after.state not in NEXT_STATES[before.state]:
        raise IllegalTransition(step)
    columns = _progress(after)
    if before.state not in RESERVED:
        columns |= _reservation(after) | (_price(after) if after.action else {})
    elif (after.amount, after.call, after.sent_at) != (before.amount, before.call, before.sent_at):
        raise IllegalTransition(f"{step} would alter what was reserved")
    change = _change_to(before, after)
    stale = IllegalTransition(f"{step}, but the row has moved on")
    counts_the_same = before.state in RESERVED and after.state in RESERVED
    with nullcontext() if counts_the_same else payer_totals.recounting(tx, before.id, change):
        params = [*columns.values(), before.id, before.state]
        tx.post(_updating(*columns), params, change, if_no_row=stale)
    if after.amount != before.amount or (
        after.state is not before.state and after.state not in LIVE
    ):
        entry = Entry()
        entry.add_amounts(after.amount)
        entry.add_states(after.state)
        search_entries.extend(tx, after.request_id, entry)

    if after.state in RESERVED and before.state not in RESERVED:
        _reserve_caps(tx, after)
    elif before.state in RESERVED and after.state not in RESERVED:
        _release_caps(tx, before)
    if (is_live := after.state in LIVE) != (before.state in LIVE):
        tx.execute("UPDATE claims SET in_force = ? WHERE movement_id = ?", [int(is_live), after.id])
        if not is_live:
            _mark_unpaid(tx, after)


def _change_to(*versions: Movement) -> Change:
    return Change(
        {
            key
            for one in versions
            for key in (one.id, one.payment_id, one.payer_key, one.email_key, one.state)
        }
    )


def _mark_unpaid(tx: Transaction, movement: Movement) -> None:
    params = [movement.payment_id, movement.content_digest, movement.id]
    tx.post(_MARK_UNPAID, params, _change_to(movement))


def _reserve_caps(tx: Transaction, movement: Movement) -> None:
    _add_usage(tx, movement, +1)


def _release_caps(tx: Transaction, movement: Movement) -> None:
    """Give the amount back to the period in which it was sent, which may not be today."""
    _add_usage(tx, movement, -1)


def _add_usage(tx: Transaction, movement: Movement, sign: int) -> None:
    assert movement.sent_at is not None
    sent_at, amount = to_millis(movement.sent_at), movement.amount
    params: list[str | int] = []
    for scope in (movement.agent_id, ALL_AGENTS):
        for span in (QUARTER_HOUR, DAY):
            bucket = sent_at - sent_at % span
            params += (scope, span, bucket, amount.currency, sign * amount.minor, sign)
    added = {
        "agent_id": movement.agent_id,
        "at": sent_at,
        "currency": amount.currency,
        "amount": sign * amount.minor,
        "movements": sign,
    }
    tx.post(_ADD_USAGE, params, Change((), [added]))


@cache
def _updating(*columns: str) -> str:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    return f"UPDATE movements SET {assignments} WHERE id = ? AND state = ?"


def _price(movement: Movement) -> dict[str, str | int | None]:
    """The columns that are fixed from the start, except in an action that is held."""
    return {
        "payment_id": movement.payment_id,
        "payment_alias": movement.payment_alias,
        "asked_amount": movement.asked.minor,
        "gives": movement.gives,
    }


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
        "pending_reason": movement.pending_reason,
        "failure": movement.failure,
        "unsent": int(movement.unsent),
        "is_half_done": int(movement.is_half_done),
        "processor_reply": formats.REPLY.dump(movement.reply) if movement.reply else None,
    }


# What is kept beside a request's movements.


def add_claims(tx: Transaction, movement_id: str, claims: Claims) -> None:
    for subject in claims.subjects:
        tx.post(_ADD_CLAIM, [subject, int(subject in claims.inherited_returns), movement_id])


def set_line_claims(tx: Transaction, movement: Movement, claims: Iterable[LineClaim]) -> None:
    """In place of any that it had: a hold's are priced again when it is approved."""
    change = _change_to(movement)
    tx.post("DELETE FROM claims WHERE movement_id = ? AND units IS NOT NULL", [movement.id], change)
    # A small amount that is spread over many lines gives most of them nothing.
    for claim in (one for one in claims if one.amount != 0 or one.units):
        row: dict[str, str | int | None] = {
            "movement_id": movement.id,
            "subject": claim.subject,
            "is_inherited": int(claim.is_inherited),
            "in_force": int(movement.state in LIVE),
            "units": claim.units,
            "amount": claim.amount,
        }
        sql.insert(tx, "claims", row, change)


def change_payer(tx: Transaction, payment: Payment, payer_key: str, email_key: str | None) -> None:
    """What a payment has been given joins another history."""
    payer_totals.drop_for_payment(tx, payment.processor_id, payment.id)
    tx.execute(
        """UPDATE movements SET payer_key = ?, email_key = ?
           WHERE payment_id = ? AND processor_id = ?""",
        [payer_key, email_key, payment.id, payment.processor_id],
    )
    payer_totals.drop_for_payment(tx, payment.processor_id, payment.id)


def link_order(tx: Transaction, processor_id: str, payment_id: str, order_key: str) -> None:
    tx.post(
        """INSERT INTO order_payments (payment_id, processor_id, order_key) VALUES (?, ?, ?)
           ON CONFLICT (payment_id, processor_id) DO UPDATE SET order_key = excluded.order_key""",
        [payment_id, processor_id, order_key],
        Change([payment_id, order_key]),
    )


def add_evaluation(tx: Transaction, request_id: str, evaluation: Evaluation) -> None:
    """A recheck's, which may know of an order or an address that the first did not."""
    _insert_evaluation(tx, request_id, evaluation)
    entry = Entry()
    for payment in evaluation.payments:
        entry.add_payment(payment, _order_id(evaluation))
    search_entries.extend(tx, request_id, entry)


def _insert_evaluation(tx: Transaction, request_id: str, evaluation: Evaluation) -> None:
    decision, standing = evaluation.decision, evaluation.standing
    payments = (one.as_kept() for one in evaluation.payments)
    row: dict[str, str | int | None] = {
        "request_id": request_id,
        "number": evaluation.number,
        "decided_at": to_millis(evaluation.decided_at),
        "verdict": decision.verdict,
        "policy_digest": decision.policy_digest,
        "matches": formats.MATCHES.dump(decision.matches),
        "facts": formats.FACTS.dump(decision.facts),
        "payments": formats.PAYMENTS.dump(tuple(payments)),
        "standing": formats.STANDING.dump(standing) if standing else None,
    }
    sql.insert(tx, "decisions", row)


def save_approval(tx: Transaction, request_id: str, approval: Approval) -> None:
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


def set_awaited_return(tx: Transaction, request_id: str, return_id: str | None) -> None:
    tx.execute("UPDATE requests SET awaited_return = ? WHERE id = ?", [return_id, request_id])


def link_override(tx: Transaction, record: RequestRecord) -> None:
    """A denied request names its override for as long as that is live."""
    if (override := record.request.override) is None:
        return
    if any(leg.state in LIVE for leg in record.movements):
        statement = "UPDATE requests SET overridden_by = ? WHERE id = ?"
    else:
        statement = "UPDATE requests SET overridden_by = NULL WHERE overridden_by = ? AND id = ?"
    tx.execute(statement, [record.id, override.request_id])


def count_matches(tx: Transaction, record: RequestRecord) -> None:
    """Count what its latest evaluation is the first to match, so that reports need no scan."""
    decision, is_recheck = record.evaluation.decision, record.evaluation.number > 1
    earlier = tx.read(records.evaluations(record.id))[:-1] if is_recheck else []
    counted = {(m.id, m.action, m.enforced) for one in earlier for m in one.decision.matches}
    for match in decision.matches:
        if (match.id, match.action, match.enforced) in counted:
            continue
        at, amount = to_millis(record.evaluation.decided_at), record.amount
        decisive = _SEVERITY.index(match.action) > _SEVERITY.index(decision.verdict)
        tx.post(_LIST_MATCH, [match.id, record.id])
        key = (at - at % DAY, record.request.agent_id, match.id, match.action, int(match.enforced))
        tx.execute(_ADD_MATCH, (*key, amount.currency, int(decisive), amount.minor))


# Agents' idempotency keys. They are per agent, and never expire. Only a digest is kept, since a key
# may name a customer and can never be erased.


@dataclass(frozen=True, slots=True)
class IdempotencyRecord:
    request_id: str
    parameters_digest: str
    answer: Repeat


def idempotency_record(request: RefundRequest) -> Query[IdempotencyRecord | None]:
    key = _key_digest(request)
    return Query(
        "SELECT * FROM idempotency_keys WHERE agent_id = ? AND idempotency_key = ?",
        [request.agent_id, key],
        sql.first(
            lambda r: IdempotencyRecord(
                r["request_id"], r["parameters_digest"], Repeat(r["answer"])
            )
        ),
        is_quick=True,
        follow=sql.by_keys(key),
    )


def _key_digest(request: RefundRequest) -> str:
    return digest(request.idempotency_key, *namespace(request.scope))


def bind_key(
    tx: Transaction, request: RefundRequest, request_id: str, answer: Repeat = Repeat.REPLAY
) -> None:
    if request.idempotency_key is None:
        return
    key = _key_digest(request)
    tx.post(
        """
        INSERT INTO idempotency_keys
            (agent_id, idempotency_key, parameters_digest, request_id, answer)
        VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (agent_id, idempotency_key) DO UPDATE
        SET request_id = excluded.request_id, answer = excluded.answer
        """,
        [request.agent_id, key, formats.parameters_digest(request), request_id, answer],
        Change([key]),
    )


# Refunds made outside the gateway: movements with no request, which count in no agent's caps.


def insert_external(
    tx: Transaction, refund: ExternalRefund, payment: Payment | None = None
) -> None:
    made_at = to_millis(refund.created_at)
    row: dict[str, str | int | None] = {
        "id": refund.id,
        "kind": refund.kind,
        "processor_id": refund.processor_id,
        "account": refund.account,
        "payment_id": refund.payment_id,
        "payment_alias": refund.payment_alias,
        "payer_key": refund.payer_key,
        "email_key": refund.email_key,
        "asked_amount": refund.amount.minor,
        "amount": refund.amount.minor,
        "currency": refund.amount.currency,
        "created_at": made_at,
        "state": refund.state,
        "sent_at": made_at,
        "resolved_at": made_at,
        "failed_at": sql.millis_or_null(refund.failed_at),
        "processor_refund_id": refund.processor_refund_id,
        "balance_transaction": refund.balance_transaction,
    }
    sql.insert(tx, "movements", row)
    payer_totals.add(tx, refund.id, None)
    entry = Entry()
    entry.add_origin(refund.kind, None, refund.processor_id)
    entry.add_amounts(refund.amount)
    entry.add_states(refund.state)
    if payment:
        entry.add_payment(payment)
    search_entries.add(tx, refund.id, refund.created_at, entry, is_outside=True)


def update_external(tx: Transaction, refund: ExternalRefund) -> None:
    statement = (
        "UPDATE movements SET state = ?, failed_at = ?, balance_transaction = ? WHERE id = ?"
    )
    failed_at = sql.millis_or_null(refund.failed_at)
    with payer_totals.recounting(tx, refund.id, None):
        tx.execute(statement, [refund.state, failed_at, refund.balance_transaction, refund.id])
    (entry := Entry()).add_states(refund.state)
    search_entries.extend(tx, refund.id, entry)


def withdraw_external(tx: Transaction, refund: ExternalRefund) -> None:
    """It was not one after all. The journal names the row, so it stays, with no refund."""
    statement = "UPDATE movements SET state = ?, processor_refund_id = NULL WHERE id = ?"
    with payer_totals.recounting(tx, refund.id, None):
        tx.execute(statement, [State.CANCELLED, refund.id])
    search_entries.withdraw(tx, refund.id)
