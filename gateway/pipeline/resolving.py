"""Works out what each leg of a request comes to, and whether its payment can bear it.

Everything that takes `tx` is read under the write lock.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from gateway.domain.errors import InvalidRequest
from gateway.domain.history import History, MovementSummary, merge_history
from gateway.domain.kinds import KINDS
from gateway.domain.money import Money, total
from gateway.domain.payments import Payment, PaymentStatus
from gateway.domain.requests import ClaimKind, Leg, RefundRequest
from gateway.domain.standing import Standing
from gateway.domain.states import UNRESOLVED, State
from gateway.ledger import Transaction, histories, movements, payer_totals
from gateway.ledger.payers import payer_keys
from gateway.pipeline import balances, pricing
from gateway.pipeline.context import Context

_NOTHING_CAPTURED = {
    PaymentStatus.FAILED: "The payment {} failed",
    PaymentStatus.PENDING: "The payment {} has not arrived yet",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentSnapshot:
    """A payment and what has already been asked of it, at the time `now`."""

    now: datetime
    payment: Payment
    payer_key: str
    email_key: str | None
    history: History
    is_payer_busy: bool
    # Its unresolved movements, and those resolved within the duplicate window.
    recent: Sequence[MovementSummary]
    # If it was read for an action: the live and rejected actions on the same target.
    on_target: Sequence[MovementSummary] = ()

    @property
    def obstacle(self) -> InvalidRequest | None:
        """To that action."""
        if self.payment.quote is None:
            return None
        return pricing.obstacle(self.payment, self.history, self.on_target)


@dataclass(frozen=True, slots=True)
class ResolvedLeg:
    """A leg as it was asked for, with the amount that it comes to and its payment."""

    asked: Leg
    amount: Money
    snapshot: PaymentSnapshot
    # That of the payment's order, with the claim priced. `None` without `[orders]`.
    standing: Standing | None = None


def resolve_legs(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    payments: Sequence[Payment],
    now: datetime,
) -> list[ResolvedLeg]:
    """Raises `InvalidRequest` if the request contradicts its payments."""
    _check_agrees_with_payments(context, request, payments)
    snapshots = [read_snapshot(tx, context, payment, now) for payment in payments]
    standings = balances.standings(
        tx, context, request, [(s.payment, s.history) for s in snapshots]
    )
    return [
        ResolvedLeg(leg, _amount_of(context, request, leg, snapshot, standing), snapshot, standing)
        for leg, snapshot, standing in zip(request.legs, snapshots, standings, strict=True)
    ]


def resolve_again(
    tx: Transaction,
    context: Context,
    request: RefundRequest,
    legs: Sequence[tuple[Money, Payment]],
    now: datetime,
    own: Collection[str],
) -> list[ResolvedLeg]:
    """For legs whose amounts are settled, though an action's may have risen.

    `own` has the ids of the request's movements.
    """
    snapshots = [read_snapshot(tx, context, one, now, own, held_for) for held_for, one in legs]
    amounts = [leg[0] for leg in legs]
    if request.action:
        amounts = [_amount_of(context, request, request.legs[0], snapshots[0], None)]
    histories = [(snapshot.payment, snapshot.history) for snapshot in snapshots]
    standings = balances.standings(tx, context, request, histories, own)
    return list(map(ResolvedLeg, request.legs, amounts, snapshots, standings))


def _amount_of(
    context: Context,
    request: RefundRequest,
    leg: Leg,
    snapshot: PaymentSnapshot,
    standing: Standing | None,
) -> Money:
    payment, remainder = snapshot.payment, snapshot.history.remainder
    if request.action:
        assert payment.quoted is not None
        return payment.quoted
    if stated := stated_amount(context, request, leg, payment.currency):
        return stated
    if request.asks_for_the_rest(leg):
        return payment.quoted or _payable(context, request, leg, remainder)
    assert request.claim is not None
    assert standing is not None
    if standing.is_denied:
        # It will not be paid, but every movement on record has an amount.
        return standing.money(standing.price_paid(request.claim) or payment.captured.minor)
    value = standing.value
    _check_item_amounts(request, standing)
    if request.claim.kind is ClaimKind.CANCELLATION:
        # Goodwill may have gone before it, and other payments may have paid for the rest.
        value = min(value, remainder.minor)
    try:
        return _payable(context, request, leg, standing.money(value))
    except InvalidRequest as error:
        message = f"The claim comes to {standing.money(value)}, so give an amount. {error}"
        raise InvalidRequest(message, param="amount") from None


def _check_item_amounts(request: RefundRequest, standing: Standing) -> None:
    """A caller who puts less on an item than it cost may mean to refund only that much."""
    said: Counter[str] = Counter()
    for item in request.items:
        said[item.sku] += item.amount or 0
    if line := next((one for one in standing.claimed if 0 < said[one.sku] < one.value), None):
        raise InvalidRequest(
            f"By the order, {line.sku} comes to {standing.money(line.value)}, which is more than "
            "its item's amount. Leave that out to pay it all, or give the refund's own amount.",
            param="amount",
        )


def read_snapshot(
    tx: Transaction,
    context: Context,
    payment: Payment,
    now: datetime,
    leave_out: Collection[str] = (),
    held_for: Money | None = None,
) -> PaymentSnapshot:
    """`now` is read under the write lock, so that a wait for the lock cannot straddle midnight.

    `leave_out` has the ids of the movements that are part of the request being judged.
    """
    payer_key, email_key = payer_keys(context.ledger, payment)
    lookup = histories.Lookup(payment, payer_key, email_key, now)
    is_busy = tx.read(lookup.is_busy())
    related = tx.read(lookup.beside_totals(leave_out) if is_busy else lookup.in_full())
    subtotals = tx.read(lookup.subtotals(related)) if is_busy else []
    others = (
        m for m in related.movements if m.payment == payment.identity and m.id not in leave_out
    )
    window = context.config.settings.server.duplicate_window
    history = merge_history(payment, related.movements, subtotals, leave_out=leave_out)
    on_target = []
    if quote := payment.quote:
        acting = movements.acting_on(payment.processor_id, payment.account, quote.action.target)
        on_target = [one for one in tx.read(acting) if one.id not in leave_out]
        payment = pricing.priced(payment, history, on_target, held_for)
    return PaymentSnapshot(
        now=now,
        payment=payment,
        payer_key=payer_key,
        email_key=email_key,
        history=history,
        is_payer_busy=is_busy,
        recent=still_recent(on_target if quote else others, now - window),
        on_target=on_target,
    )


def note_busy_payers(tx: Transaction, legs: Iterable[ResolvedLeg]) -> None:
    """From now on, their histories are read from running totals."""
    snapshots = (leg.snapshot for leg in legs if not leg.snapshot.is_payer_busy)
    busy = (
        one for one in snapshots if len(one.history.on_other_payments) >= payer_totals.BUSY_FROM
    )
    for payer_key in sorted({one.payer_key for one in busy}):
        payer_totals.start(tx, payer_key)


def as_stored(context: Context, payment: Payment) -> Payment:
    if payment.basis != "customer":
        return payment
    return replace(payment, id=pseudonym(context, payment.id), alias=payment.id)


def pseudonym(context: Context, customer: str) -> str:
    """A payment's id reaches the journal, which is never erased, so it cannot be a customer's."""
    return f"payer_{context.ledger.payer_key(customer)}"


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
    return _payable(context, request, leg, Money(leg.amount, currency))


def _payable(context: Context, request: RefundRequest, leg: Leg, amount: Money) -> Money:
    if KINDS[request.kind].is_sent:
        context.processors[leg.processor_id].check_payable(amount)
    return amount


def check_fits(legs: Iterable[ResolvedLeg]) -> None:
    """Raises `InvalidRequest` if a payment has too little left for its leg."""
    for leg in legs:
        if leg.snapshot.payment.quote:
            if obstacle := leg.snapshot.obstacle:
                raise obstacle
        # The denial of a claim says more: what can be claimed instead.
        elif not (leg.standing and leg.standing.is_denied and leg.amount.minor):
            _check_fits(leg.asked, leg.amount, leg.snapshot.payment, leg.snapshot.history)


def _check_fits(leg: Leg, amount: Money, payment: Payment, history: History) -> None:
    if payment.basis == "customer" and amount.minor > 0:
        return
    param = leg.payment_refs[0].param if leg.payment_refs else "amount"
    if payment.captured.minor == 0:
        cause = _NOTHING_CAPTURED.get(payment.status, "Nothing has been captured on {}")
        message = f"{cause.format(payment.id)}, so there is nothing to refund."
        raise InvalidRequest(message, param=param, code="charge_not_refundable")
    if 0 < amount.minor <= history.remainder.minor:
        return

    unresolved = (refund.amount for refund in history.on_payment if refund.state in UNRESOLVED)
    waiting = total(unresolved, payment.currency)
    if history.remainder.minor == 0 and waiting.minor == 0:
        message = f"{payment.id} has already been refunded in full."
        if any(refund.state is State.PENDING for refund in history.on_payment):
            message = f"Nothing is left to refund on {payment.id}, counting what is still pending."
        param = param if leg.amount is None else "amount"
        raise InvalidRequest(message, param=param, code="charge_already_refunded")
    # Not `charge_already_refunded` while anything waits: callers take that code to mean "done".
    aside = f", because {waiting} of it is held or on its way" if waiting.minor else ""
    message = f"Too much: {history.remainder} is left to refund on {payment.id}{aside}."
    raise InvalidRequest(message, param="amount", code="amount_too_large")


def shortfall(amount: Money, payment: Payment, history: History) -> str | None:
    """Say so if the payment no longer has room for a held `amount`."""
    remainder = history.remainder
    if amount.minor <= remainder.minor or payment.basis == "customer" or payment.quote:
        return None
    left = f"Only {remainder}" if remainder.minor else "Nothing"
    return f"{left} is left to refund on this payment."


def _check_agrees_with_payments(
    context: Context, request: RefundRequest, payments: Sequence[Payment]
) -> None:
    if len({payment.identity for payment in payments}) < len(payments):
        raise InvalidRequest("Two legs are on the same payment. Make them one.", param="splits")
    if len({payment.currency for payment in payments}) > 1:
        raise InvalidRequest("The legs of a split must be in one currency.", param="splits")
    for leg, payment in zip(request.legs, payments, strict=True):
        _check_agrees(context, request, leg, payment)


def _check_agrees(context: Context, request: RefundRequest, leg: Leg, payment: Payment) -> None:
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
    if request.credit and _is_another_customer(context, request.credit.customer_id, payment):
        message = f"The payment {payment.id} was made by another customer."
        raise InvalidRequest(message, param="customerId")


def _is_another_customer(context: Context, customer_id: str, payment: Payment) -> bool:
    """A merchant's own ids cannot be checked, but an email address or a processor's id can."""
    payer = payment.payer
    if "@" in customer_id:
        if payer.hashed:
            return payer.hashed.email not in (None, context.ledger.customer_key(customer_id))
        return bool(payer.emails) and customer_id.lower() not in payer.emails
    known = payer.customer_id or ""
    same_family = "_" in known and customer_id.startswith(known.partition("_")[0] + "_")
    return same_family and customer_id != known
