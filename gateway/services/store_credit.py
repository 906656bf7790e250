"""Store credit: asking the pipeline for it, and all that happens to it from then on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from gateway import pipeline
from gateway.domain import actors, inputs
from gateway.domain.actors import Actor, Role
from gateway.domain.credits import SPENDABLE, Credit, CreditStatus, CreditType, Redemption
from gateway.domain.errors import Conflict, IdempotencyConflict, NotFound, Unavailable
from gateway.domain.events import EventType
from gateway.domain.ids import digest, new_id
from gateway.domain.kinds import Kind
from gateway.domain.money import Money, currency_code
from gateway.domain.records import Movement
from gateway.domain.requests import NO_PROCESSOR, CreditTerms, Item, Leg, PaymentRef, RefundRequest
from gateway.domain.returns import Return
from gateway.ledger import (
    Ledger,
    Transaction,
    controls,
    formats,
    journal,
    restores,
    returns,
    store_credits,
)
from gateway.ledger.owners import OwnerKey
from gateway.pipeline import Context, Outcome, reaches
from gateway.services import references

MAX_AMOUNT = 10**15
_MAX_EXPIRY_DAYS = 36_500

_BATCH_SIZE = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class CreditOrder:
    """What a caller asks for. Any of the three ids ties the credit to a payment."""

    customer_id: str
    # In ISO 4217 minor units. With `[orders]`, a claim can stand in for it.
    amount: int | None = None
    items: Sequence[Item] = ()
    credit_type: str
    # By default the payment's, or with no payment `server.currency`.
    currency: str | None = None
    expires_in_days: int | None = None
    payment_id: str | None = None
    refund_id: str | None = None
    return_id: str | None = None
    # Where to find `payment_id`.
    processor: str | None = None
    account: str | None = None
    reason: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    idempotency_key: str | None = None


@dataclass(frozen=True, slots=True)
class Issued:
    outcome: Outcome
    # `None` if the answer issued none, or if it could not be read back. The answer says which.
    credit: Credit | None


async def issue(context: Context, actor: Actor, order: CreditOrder, interface: str) -> Issued:
    """A hold or a denial is in the answer. A `GatewayError` means that nothing was issued."""
    request = await _build_request(context, actor, order, interface)
    outcome = await pipeline.submit(context, request)
    credit = None
    with suppress(Unavailable):  # It may have been issued by now.
        credit = await context.ledger.read(store_credits.find(outcome.record.id))
    return Issued(outcome, credit and credit.at(context.clock()))


async def _build_request(
    context: Context, actor: Actor, order: CreditOrder, interface: str
) -> RefundRequest:
    actors.require(actor, Role.AGENT, to="ask for store credit")
    customer_id = inputs.required_text("customerId", order.customer_id)
    credit_type = inputs.choice("creditType", CreditType, order.credit_type)
    if order.amount is not None:
        inputs.whole_number("amount", order.amount, 1, MAX_AMOUNT)
    if order.expires_in_days is not None:
        inputs.whole_number("expiresInDays", order.expires_in_days, 1, _MAX_EXPIRY_DAYS)
    payment_id = inputs.optional_text("transactionId", order.payment_id)

    refund = rma = None
    if order.return_id:
        rma = await _own_return(context, actor, order.return_id)
    if order.refund_id:
        on = payment_id or (rma.payment_id if rma else None)
        refund = await references.refund_named(context, actor, order.refund_id, on)
    request = RefundRequest(
        agent_id=actor.name,
        interface=interface,
        kind=Kind.STORE_CREDIT,
        legs=(_leg(context, actor, order, payment_id, refund or rma),),
        reason=inputs.optional_text("reason", order.reason),
        metadata=inputs.metadata(order.metadata),
        items=tuple(order.items),
        return_id=rma.id if rma else None,
        credit=CreditTerms(
            customer_id=customer_id,
            credit_type=credit_type,
            expires_in_days=order.expires_in_days,
            refund_id=refund.request_id if refund else None,
        ),
        idempotency_key=inputs.optional_text("Idempotency-Key", order.idempotency_key),
        scope=actor.scope,
    )
    request = pipeline.with_claim(context, request, sets_amount=order.amount is None)
    if order.amount is None and request.claim is None:
        raise inputs.invalid("amount", "it is required")
    return request


async def _own_return(context: Context, actor: Actor, return_id: str) -> Return:
    return_id = inputs.required_text("returnId", return_id)
    rma = await context.ledger.read(returns.find(return_id))
    if not (
        rma
        and rma.agent_id == actor.name
        and await reaches(context, actor.name, actor.scope, "return", rma.id)
    ):
        raise NotFound(f"No such return: '{return_id[:80]}'.", param="returnId")
    return rma


def _leg(
    context: Context,
    actor: Actor,
    order: CreditOrder,
    payment_id: str | None,
    tie: Movement | Return | None,
) -> Leg:
    try:
        currency = currency_code(order.currency) if order.currency else None
    except ValueError:
        raise inputs.invalid("currency", "it must be an ISO 4217 code, such as USD") from None
    refs = [PaymentRef(id=payment_id, param="transactionId")] if payment_id else []
    if tie:
        processor_id, account = tie.processor_id, tie.account
        param = "returnId" if isinstance(tie, Return) else "refundId"
        # Last, since only the first is read, and the caller's may be an invoice's id.
        refs.append(PaymentRef(id=tie.payment_id, param=param))
    elif payment_id:
        processor_id = pipeline.route(context, actor.name, payment_id, order.processor).id
        account = inputs.optional_text("account", order.account)
    else:
        processor_id, account = NO_PROCESSOR, None
        currency = currency or context.config.settings.server.currency
    return Leg(
        processor_id=processor_id,
        account=account,
        payment_refs=tuple(refs),
        amount=order.amount,
        in_iso_units=True,
        currency=currency,
    )


async def get(context: Context, actor: Actor, credit_id: str) -> Credit:
    """By its own id, or that of the request that issued it. Raises `NotFound`."""
    credit_id = inputs.required_text("id", credit_id)
    found = await context.ledger.read(store_credits.find(credit_id))
    if found and not await reaches(context, actor.name, actor.scope, "credit", found.request_id):
        found = None
    return _visible(found, credit_id, actor, context.clock())


async def page(
    context: Context,
    actor: Actor,
    *,
    customer: str | None = None,
    status: str | None = None,
    is_frozen: bool | None = None,
    limit: int = 25,
    offset: int = 0,
) -> list[Credit]:
    """Newest first. `customer` is the id or the email address that the credit was issued to."""
    inputs.check_page(limit, offset)
    customer = inputs.optional_text("customerId", customer)
    query = store_credits.page(
        agent_id=actors.limited_to(actor),
        customer_key=customer and context.ledger.customer_key(customer),
        owner=OwnerKey.of_scope(context.ledger, actor.scope),
        status=inputs.choice("status", CreditStatus, status) if status else None,
        is_frozen=is_frozen,
        limit=limit,
        offset=offset,
    )
    return [credit.at(context.clock()) for credit in await context.ledger.report(query)]


async def redemptions(context: Context, actor: Actor, credit_id: str) -> list[Redemption]:
    """Oldest first."""
    credit = await get(context, actor, credit_id)
    return await context.ledger.read(store_credits.redemptions(credit.id))


def _visible(found: Credit | None, credit_id: str, actor: Actor, now: datetime) -> Credit:
    if found is None or not actors.sees(actor, found.agent_id):
        raise NotFound(f"No such store credit: '{credit_id[:80]}'.", param="id")
    return found.at(now)


@dataclass(frozen=True, slots=True)
class Redeemed:
    # As it is now, which on a replay may be after later redemptions.
    credit: Credit
    redemption: Redemption
    is_replay: bool = False


async def redeem(
    context: Context,
    actor: Actor,
    credit_id: str,
    *,
    amount: int,
    idempotency_key: str | None,
    currency: str | None = None,
    reference: str | None = None,
) -> Redeemed:
    """Spend all of `amount`, in minor units, or nothing. Raises `GatewayError`."""
    actors.require(actor, Role.OPERATOR, to="redeem store credit")
    credit_id = inputs.required_text("id", credit_id)
    inputs.whole_number("amount", amount, 1, MAX_AMOUNT)
    reference = inputs.optional_text("reference", reference)
    # Operators share their keys, so that a retry from another till spends nothing more.
    key_digest = digest(inputs.required_text("Idempotency-Key", idempotency_key))

    def write(tx: Transaction) -> Redeemed:
        now = context.clock()
        credit = _visible(tx.read(store_credits.find(credit_id)), credit_id, actor, now)
        wanted = Money(amount, credit.amount.currency)
        _check_currency(credit, currency)
        parameters = formats.redemption_digest(credit.id, amount, reference)
        if earlier := tx.read(store_credits.redemption_by_key(key_digest)):
            if earlier.parameters_digest != parameters:
                raise IdempotencyConflict(
                    "This idempotency key was first used with other parameters, for "
                    f"{earlier.redemption.id}. Use a new key for a different redemption."
                )
            return Redeemed(credit, earlier.redemption, is_replay=True)

        credit = replace(_after_spending(credit, wanted), updated_at=now)
        redemption = Redemption(
            id=new_id("red", now),
            credit_id=credit.id,
            amount=wanted,
            redeemed_at=now,
            actor=str(actor),
            reference=reference,
        )
        store_credits.update(tx, credit)
        store_credits.add_redemption(tx, key_digest, store_credits.Keyed(redemption, parameters))
        more = {"redemption": redemption.id, "redemption_amount": amount}
        pipeline.publish_credit(
            tx, context, EventType.STORE_CREDIT_REDEEMED, credit, str(actor), more
        )
        return Redeemed(credit, redemption)

    return await context.ledger.write(write)


async def revoke(
    context: Context, actor: Actor, credit_id: str, *, reason: str | None = None
) -> Credit:
    """Take back what is unspent. Revoking twice is no error. Raises `GatewayError`."""
    actors.require(actor, Role.OPERATOR, to="revoke store credit")
    credit_id = inputs.required_text("id", credit_id)
    reason = inputs.optional_text("reason", reason, inputs.MAX_NOTE_LENGTH)

    def write(tx: Transaction) -> Credit:
        now = context.clock()
        credit = _visible(tx.read(store_credits.find(credit_id)), credit_id, actor, now)
        if credit.status is CreditStatus.REVOKED:
            return credit
        if credit.status is CreditStatus.FULLY_REDEEMED:
            message = f"{credit.id} has been spent in full, so there is nothing to revoke."
            raise Conflict(message, code="credit_fully_redeemed")
        credit = replace(credit, status=CreditStatus.REVOKED, updated_at=now)
        store_credits.update(tx, credit)
        if reason:
            controls.add_note(tx, credit.request_id, str(actor), reason, now)
        pipeline.publish_credit(tx, context, EventType.STORE_CREDIT_REVOKED, credit, str(actor))
        if not credit.frozen_at:  # Otherwise it may have been spent. Releasing it says whether.
            pipeline.release_revoked_credit(tx, context, credit, str(actor))
        return credit

    return await context.ledger.write(write)


async def freeze_all(ledger: Ledger, actor: str, now: datetime) -> int:
    """For a restore that the ledger cannot notice. Returns how many credits are now frozen."""

    def write(tx: Transaction) -> int:
        restores.note_loss(tx, now)
        if count := store_credits.freeze_all(tx, now):
            entry = journal.Entry(now, "credits_frozen", actor, None, {"frozen_credits": count})
            journal.append(tx, entry)
        return tx.read(store_credits.count_frozen())

    return await ledger.write(write)


async def release(
    context: Context,
    actor: Actor,
    credit_id: str,
    *,
    unspent: int | None = None,
    currency: str | None = None,
) -> Credit:
    """Lift a credit's freeze. Releasing twice is no error. Raises `GatewayError`.

    `unspent` is its true balance in minor units, if that is less than the ledger's. It is not given
    as an amount spent, which a repeat, or a redemption that was put back, would count twice.
    """
    actors.require(actor, Role.OPERATOR, to="release store credit")
    credit_id = inputs.required_text("id", credit_id)
    if unspent is not None:
        inputs.whole_number("unspent", unspent, 0, MAX_AMOUNT)

    def write(tx: Transaction) -> Credit:
        now, stored = context.clock(), tx.read(store_credits.find(credit_id))
        credit = _visible(stored, credit_id, actor, now)
        _check_currency(credit, currency)
        spent = 0 if unspent is None else credit.unspent.minor - unspent
        if spent and not credit.frozen_at:
            raise Conflict(f"{credit.id} is not frozen, so its balance stays {credit.unspent}.")
        if spent < 0:
            most = f"it cannot be more than the {credit.unspent} that the ledger has as unspent"
            raise inputs.invalid("unspent", most)
        # As stored, so that an expiry which is due is still announced.
        return _release(tx, context, actor, stored, spent).at(now) if stored else credit

    return await context.ledger.write(write)


async def release_all(context: Context, actor: Actor) -> int:
    """Each at the balance that it shows. Returns how many. If cut short, it can be run again."""
    actors.require(actor, Role.OPERATOR, to="release store credit")

    def release_batch(tx: Transaction, ids: list[str]) -> None:
        for credit in filter(None, (tx.read(store_credits.find(one)) for one in ids)):
            _release(tx, context, actor, credit, 0)

    ids = await context.ledger.report(store_credits.frozen_ids())
    for start in range(0, len(ids), _BATCH_SIZE):
        await context.ledger.write(partial(release_batch, ids=ids[start : start + _BATCH_SIZE]))
    return len(ids)


def _release(tx: Transaction, context: Context, actor: Actor, credit: Credit, spent: int) -> Credit:
    """No event is sent: what was spent was announced when it was spent."""
    if not credit.frozen_at:
        return credit
    now, more = context.clock(), {}
    if spent:
        redemption = Redemption(
            id=new_id("red", now),
            credit_id=credit.id,
            amount=Money(spent, credit.amount.currency),
            redeemed_at=now,
            actor=str(actor),
            reference="purchases recorded on release",
        )
        no_key = digest("release", redemption.id)  # No caller's key has a digest of two parts.
        store_credits.add_redemption(tx, no_key, store_credits.Keyed(redemption, no_key))
        credit = credit.having_spent(redemption.amount)
        more = {"redemption": redemption.id, "redemption_amount": spent}
    credit = replace(credit, frozen_at=None, updated_at=now)
    store_credits.update(tx, credit)
    store_credits.journal_change(tx, credit, "credit_released", str(actor), more)
    if credit.status is CreditStatus.REVOKED:
        pipeline.release_revoked_credit(tx, context, credit, str(actor))
    return credit


def _check_currency(credit: Credit, currency: str | None) -> None:
    if currency and currency.strip().upper() != credit.amount.currency:
        raise inputs.invalid("currency", f"this credit is in {credit.amount.currency}")


def _after_spending(credit: Credit, amount: Money) -> Credit:
    if credit.status not in SPENDABLE:
        message = f"Nothing was redeemed: {credit.id} is {credit.status.replace('_', ' ')}."
        raise Conflict(message, code=f"credit_{credit.status}")
    if credit.frozen_at:
        message = (
            f"Nothing was redeemed: {credit.id} is frozen until an operator has checked its "
            "balance and released it."
        )
        raise Conflict(message, code="credit_frozen")
    if amount.minor > credit.remaining.minor:
        message = f"Nothing was redeemed: only {credit.remaining} is left of {credit.id}."
        raise Conflict(message, param="amount", code="insufficient_credit")
    return credit.having_spent(amount)


async def expire_due(context: Context) -> None:
    """One pass of the background worker."""
    now = context.clock()
    due = store_credits.due_to_expire(now, _BATCH_SIZE)

    def expire(tx: Transaction) -> None:
        for credit in tx.read(due):
            expired = replace(credit, status=CreditStatus.EXPIRED, updated_at=now)
            store_credits.update(tx, expired)
            pipeline.publish_credit(
                tx, context, EventType.STORE_CREDIT_EXPIRED, expired, journal.GATEWAY
            )

    # Most passes find nothing, and a read does not take the write lock.
    while await context.ledger.read(due):
        await context.ledger.write(expire)
