"""Gathers what the judge needs: the payment, the amount, and the ledger's view.

A new request, a preview and every recheck take the same two steps, `read_payments` and `assess`.
Payments are read before the transaction. Everything that takes `tx` is read under the write lock.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from gateway.domain.decisions import Case, Decision
from gateway.domain.errors import InvalidRequest, NotAllowed
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.money import Money, total
from gateway.domain.payments import (
    HISTORY_SPAN,
    History,
    MovementSummary,
    Payer,
    Payment,
    ProcessorAccount,
    merge_history,
)
from gateway.domain.records import RequestRecord
from gateway.domain.requests import NO_PROCESSOR, Leg, RefundRequest
from gateway.domain.states import PAID, UNRESOLVED
from gateway.domain.time import Period
from gateway.ledger import Transaction, controls, movements, set_aside
from gateway.ledger.db.sql import Query
from gateway.pipeline.context import Context
from gateway.policy.caps import Scope, Usage, period_of
from gateway.policy.judge import judge
from gateway.processors.base import GivesCredit
from gateway.support.concurrency import gather_all

# The payments, as their processors describe them.


def check_access(context: Context, agent_id: str, processor_id: str, account: str | None) -> None:
    """Comes before any read, so that an agent learns nothing of an account that is not its own."""
    if refusal := context.config.policies[agent_id].out_of_bounds(processor_id, account):
        raise NotAllowed(refusal.message, code="account_not_allowed")


def check_possible(context: Context, request: RefundRequest) -> None:
    """What can be refused without reading anything."""
    traits = KINDS[request.kind]
    most = traits.max_legs
    if not 1 <= len(request.legs) <= most:
        raise InvalidRequest(f"A {request.kind.noun} has from 1 to {most} legs.", param="splits")
    for leg in request.legs:
        check_access(context, request.agent_id, leg.processor_id, leg.account)
        if leg.amount is not None and leg.amount <= 0:
            raise InvalidRequest("Invalid amount: it must be more than zero.", param="amount")
        if leg.processor_id == NO_PROCESSOR:
            continue
        capabilities = context.processors[leg.processor_id].capabilities
        if traits.is_sent and request.kind not in capabilities.kinds:
            message = f"A {request.kind.noun} is not supported on {leg.processor_id}."
            raise InvalidRequest(message, code="not_supported")
        if leg.account and not capabilities.has_connected_accounts:
            message = f"{leg.processor_id} has no connected accounts."
            raise InvalidRequest(message, param="account")


async def wait_until_ready(
    context: Context, request: RefundRequest, *, to_send: bool = True
) -> None:
    """Raises `Unavailable` while the ledger may lack what the request's own accounts have paid.

    It waits for another account only if a cap spans both. Rules can do without one: those that
    need its history match.
    """
    readiness = context.readiness
    if readiness.is_complete:
        return
    policy, everything = context.config.policies[request.agent_id], context.accounts()
    own = everything & {ProcessorAccount(leg.processor_id, leg.account) for leg in request.legs}
    to_catch_up = own | context.accounts_to_catch_up(request.agent_id) if to_send else set()
    if policy.needs_history:
        await readiness.wait_for(to_catch_up, own, hoping_for=everything)
    else:
        await readiness.wait_for(to_catch_up, ())


async def read_payments(context: Context, request: RefundRequest) -> tuple[Payment, ...]:
    """One for each leg. Raises `InvalidRequest` or `Unavailable`."""
    if len(request.legs) == 1:
        return (await _read(context, request, request.legs[0]),)
    return tuple(await gather_all(_read(context, request, leg) for leg in request.legs))


async def reread_payments(context: Context, record: RequestRecord) -> tuple[Payment, ...]:
    """For a recheck: the first read again, and then what that leaves to the synced history.

    Raises `GatewayError`, with words fit for an approver.
    """
    request = record.request
    processors = {leg.processor_id for leg in request.legs} - {NO_PROCESSOR}
    if request.agent_id not in context.config.policies or processors - context.processors.keys():
        gone = f"The agent {request.agent_id} or its processor is no longer in the config."
        raise InvalidRequest(gone)
    await wait_until_ready(context, request)
    # A version that the caller read vouches for the moment of asking.
    legs = tuple(replace(leg, expected_version=None) for leg in request.legs)
    payments = await read_payments(context, replace(request, legs=legs))
    for payment, movement in zip(payments, record.movements, strict=True):
        if payment.id != movement.payment_id:
            raise InvalidRequest(f"It was asked of {movement.payment_id}, which has changed since.")
    return tuple(await gather_all(_with_credit_notes(context, one) for one in payments))


async def _with_credit_notes(context: Context, payment: Payment) -> Payment:
    processor = context.processors.get(payment.processor_id)
    if isinstance(processor, GivesCredit) and payment.basis == "payment":
        return await processor.with_credit_notes(payment)
    return payment


async def _read(context: Context, request: RefundRequest, leg: Leg) -> Payment:
    if leg.processor_id != NO_PROCESSOR:
        processor = context.processors[leg.processor_id]
        return as_stored(context, await processor.read_payment(request, leg))
    if KINDS[request.kind].is_sent or not (request.credit and leg.currency):
        raise InvalidRequest("Say which payment this is for.", code="parameter_missing")
    customer, nothing = request.credit.customer_id, Money(0, leg.currency)
    emails = (customer.lower(),) if "@" in customer else ()
    payer = Payer(customer_id=None if emails else customer, emails=emails)
    return Payment(
        basis="customer",
        processor_id=NO_PROCESSOR,
        id=_pseudonym(context, payer.email or customer),
        captured=nothing,
        refunded=nothing,
        created_at=context.clock(),
        payer=payer,
    )


def as_stored(context: Context, payment: Payment) -> Payment:
    if payment.basis != "customer":
        return payment
    return replace(payment, id=_pseudonym(context, payment.id), alias=payment.id)


def _pseudonym(context: Context, customer: str) -> str:
    """A payment's id reaches the journal, which is never erased, so it cannot be a customer's."""
    return f"payer_{context.ledger.payer_key(customer)}"


# What each leg comes to, and whether its payment can bear it.


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentSnapshot:
    """A payment and what has already been asked of it, at the time `now`."""

    now: datetime
    payment: Payment
    payer_key: str
    email_key: str | None
    history: History
    # Its unresolved movements, and those resolved within the duplicate window.
    recent: Sequence[MovementSummary]


@dataclass(frozen=True, slots=True)
class ResolvedLeg:
    """A leg as it was asked for, with the amount that it comes to and its payment."""

    asked: Leg
    amount: Money
    snapshot: PaymentSnapshot


def resolve_legs(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    payments: Sequence[Payment],
    now: datetime,
) -> list[ResolvedLeg]:
    """Raises `InvalidRequest` if the request contradicts its payments."""
    _check_agrees_with_payments(request, payments)
    resolved = []
    for leg, payment in zip(request.legs, payments, strict=True):
        snapshot = read_snapshot(tx, context, payment, now)
        stated = stated_amount(context, request, leg, payment.currency)
        amount = stated or payment.quoted or snapshot.history.remainder
        resolved.append(ResolvedLeg(leg, amount, snapshot))
    return resolved


def read_snapshot(
    tx: Transaction,
    context: Context,
    payment: Payment,
    now: datetime,
    leave_out: Collection[str] = (),
) -> PaymentSnapshot:
    """`now` is read under the write lock, so that a wait for the lock cannot straddle midnight.

    `leave_out` has the ids of the movements that are part of the request being judged.
    """
    payer_key, email_key = payer_keys(context, payment)
    related = tx.read(movements.related(payment, payer_key, email_key, now - HISTORY_SPAN))
    others = (m for m in related if m.payment == payment.identity and m.id not in leave_out)
    window = context.config.settings.server.duplicate_window
    return PaymentSnapshot(
        now=now,
        payment=payment,
        payer_key=payer_key,
        email_key=email_key,
        history=merge_history(payment, related, leave_out=leave_out),
        recent=still_recent(others, now - window),
    )


def payer_keys(context: Context, payment: Payment) -> tuple[str, str | None]:
    """By which the payer is known at this processor, and by which at any other."""
    email, key = payment.payer.email, context.ledger.payer_key(payment.payer_id)
    if email is None:
        return key, None
    return key, key if email == payment.payer_id else context.ledger.payer_key(email)


def still_recent(
    summaries: Iterable[MovementSummary], window_start: datetime
) -> list[MovementSummary]:
    """Those that came through the gateway, and are unresolved or were resolved in the window."""
    return [
        movement
        for movement in summaries
        if movement.request_id
        and (movement.resolved_at is None or movement.resolved_at > window_start)
    ]


def stated_amount(
    context: Context, request: RefundRequest, leg: Leg, currency: str
) -> Money | None:
    """`None` if the leg asks for the remainder. Raises `InvalidRequest`."""
    if leg.amount is None:
        return None
    if not leg.in_iso_units:
        return context.processors[leg.processor_id].money(leg.amount, currency)
    amount = Money(leg.amount, currency)
    if KINDS[request.kind].is_sent:
        context.processors[leg.processor_id].check_payable(amount)
    return amount


def check_fits(legs: Iterable[ResolvedLeg]) -> None:
    """Raises `InvalidRequest` if a payment has too little left for its leg."""
    for leg in legs:
        _check_fits(leg.asked, leg.amount, leg.snapshot.payment, leg.snapshot.history)


def _check_fits(leg: Leg, amount: Money, payment: Payment, history: History) -> None:
    if payment.basis == "customer" and amount.minor > 0:
        return
    param = leg.payment_refs[0].param if leg.payment_refs else "amount"
    if payment.captured.minor == 0:
        message = f"Nothing has been captured on {payment.id}, so there is nothing to refund."
        raise InvalidRequest(message, param=param, code="charge_not_refundable")
    if 0 < amount.minor <= history.remainder.minor:
        return

    unresolved = (refund.amount for refund in history.on_payment if refund.state in UNRESOLVED)
    waiting = total(unresolved, payment.currency)
    if history.remainder.minor == 0 and waiting.minor == 0:
        message = f"{payment.id} has already been refunded in full."
        param = param if leg.amount is None else "amount"
        raise InvalidRequest(message, param=param, code="charge_already_refunded")
    # Not `charge_already_refunded` while anything waits: callers take that code to mean "done".
    aside = f", because {waiting} of it is held or on its way" if waiting.minor else ""
    message = f"Too much: {history.remainder} is left to refund on {payment.id}{aside}."
    raise InvalidRequest(message, param="amount", code="amount_too_large")


def shortfall(amount: Money, payment: Payment, history: History) -> str | None:
    """Say so if the payment no longer has room for a held `amount`."""
    remainder = history.remainder
    if amount.minor <= remainder.minor or payment.basis == "customer":
        return None
    left = f"Only {remainder}" if remainder.minor else "Nothing"
    return f"{left} is left to refund on this payment."


def _check_agrees_with_payments(request: RefundRequest, payments: Sequence[Payment]) -> None:
    if len({payment.identity for payment in payments}) < len(payments):
        raise InvalidRequest("Two legs are on the same payment. Make them one.", param="splits")
    if len({payment.currency for payment in payments}) > 1:
        raise InvalidRequest("The legs of a split must be in one currency.", param="splits")
    for leg, payment in zip(request.legs, payments, strict=True):
        _check_agrees(request, leg, payment)


def _check_agrees(request: RefundRequest, leg: Leg, payment: Payment) -> None:
    for ref in leg.payment_refs[1:]:
        if ref.id not in (payment.id, payment.alias):
            message = f"{ref.id} and {payment.id} are different payments. Send only one of them."
            raise InvalidRequest(message, param=ref.param)
    if leg.currency not in (None, payment.currency):
        message = f"Invalid currency: this payment was made in {payment.currency}."
        raise InvalidRequest(message, param="currency")
    email = request.instructions_email
    if email is not None and email.lower() not in payment.payer.emails:
        message = "Invalid instructions_email: it must be an address that the payer gave."
        raise InvalidRequest(message, param="instructions_email")
    if request.credit and _is_another_customer(request.credit.customer_id, payment):
        message = f"The payment {payment.id} was made by another customer."
        raise InvalidRequest(message, param="customerId")


def _is_another_customer(customer_id: str, payment: Payment) -> bool:
    """A merchant's own ids cannot be checked, but an email address or a processor's id can."""
    payer = payment.payer
    if "@" in customer_id:
        return bool(payer.emails) and customer_id.lower() not in payer.emails
    known = payer.customer_id or ""
    same_family = "_" in known and customer_id.startswith(known.partition("_")[0] + "_")
    return same_family and customer_id != known


# What the judge is given.


@dataclass(frozen=True, slots=True)
class Assessment:
    # One for each leg.
    cases: Sequence[Case]
    usage: Usage
    decision: Decision


def assess(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    legs: Sequence[ResolvedLeg],
    *,
    held_since: datetime | None = None,
) -> Assessment:
    """`held_since` is when the request was first made, if this is a recheck."""
    cases = _build_cases(tx, context, request, legs, held_since)
    usage = read_usage(tx, context, request.agent_id, legs[0].snapshot.now)
    return Assessment(cases, usage, judge(cases, usage, context.config.policies[request.agent_id]))


def _build_cases(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    legs: Sequence[ResolvedLeg],
    held_since: datetime | None,
) -> list[Case]:
    now, window = legs[0].snapshot.now, context.config.settings.server.duplicate_window
    # However long a hold has waited, whatever was paid meanwhile may have been paid in its place.
    window_start = min(now, held_since or now) - window
    amounts = [leg.amount for leg in legs] + [leg.amount for leg in request.paid_before]
    whole, cases = total(amounts, amounts[0].currency), []
    for leg in legs:
        snapshot, payment = leg.snapshot, leg.snapshot.payment
        marks = tx.read(controls.risk_marks_of(snapshot.payer_key))
        processor = context.processors.get(payment.processor_id)
        cases.append(
            Case(
                request=request,
                amount=leg.amount,
                total=whole,
                processor_kind=processor.kind if processor else NO_PROCESSOR,
                payment=payment,
                history=snapshot.history,
                rates=context.rates.at(snapshot.now),
                now=snapshot.now,
                resembles=suspected_duplicate(
                    request.kind, leg.amount, snapshot.history, window_start
                ),
                history_is_short=_history_is_short(tx, context, snapshot),
                is_recheck=held_since is not None,
                asked_at=held_since,
                flags=sum(mark.kind == "flag" for mark in marks),
                past_disputes=sum(
                    m.kind == "dispute" and m.payment_id != payment.id for m in marks
                ),
            )
        )
    return cases


def suspected_duplicate(
    kind: Kind, amount: Money, history: History, window_start: datetime
) -> str | None:
    """The id of an equal refund that may be the same one: in other words, form or hands."""
    for earlier in history.equal_to(amount):
        own = earlier.movement
        if own is None or own.request_id is None:
            if earlier.at > window_start:
                return earlier.id
        elif still_recent([own], window_start) and (own.kind is not kind or earlier.state in PAID):
            return own.request_id
    return None


def _history_is_short(tx: Transaction, context: Context, snapshot: PaymentSnapshot) -> bool:
    """The customer may have refunds that have not been imported, or that could not be read."""
    payment = snapshot.payment
    if not context.readiness.is_complete and any(
        snapshot.email_key or payment.processor_id in (account.processor_id, NO_PROCESSOR)
        for account in context.accounts() - context.readiness.imported
    ):
        return True
    return tx.read(set_aside.concerns(snapshot.payer_key, snapshot.email_key))


def read_usage(tx: Transaction, context: Context, agent_id: str, now: datetime) -> Usage:
    """Reads only the figures that the agent's policy looks at."""
    windows = context.config.policies[agent_id].windows
    zone = context.config.settings.server.timezone
    periods = tuple((scope, period_of(window, now, zone)) for scope, window in windows)
    frozen, *totals = tx.read(_usage_query(agent_id, periods))
    return Usage(totals=dict(zip(windows, totals, strict=True)), frozen=frozen)


@lru_cache(maxsize=1024)
def _usage_query(
    agent_id: str, periods: tuple[tuple[Scope, Period | None], ...]
) -> Query[list[Any]]:
    """The freeze, then each period's totals. Only the statement is kept, never its answer."""
    parts: list[Query[Any]] = [movements.as_part(controls.is_frozen(agent_id))]
    for scope, period in periods:
        whose = agent_id if scope is Scope.AGENT else movements.ALL_AGENTS
        parts.append(movements.totals(whose, period) if period else movements.open_holds(whose))
    return movements.in_one_query(parts)
