"""Redeems and revokes store credit. Only operators do either."""

from dataclasses import dataclass, replace

from gateway.credits.finding import visible
from gateway.credits.issuing import MAX_AMOUNT
from gateway.domain import inputs, permissions
from gateway.domain.actors import Actor, Role
from gateway.domain.credits import SPENDABLE, Credit, CreditStatus, Redemption
from gateway.domain.errors import Conflict, IdempotencyConflict
from gateway.domain.events import EventType
from gateway.domain.ids import digest, new_id
from gateway.domain.money import Money
from gateway.domain.states import State
from gateway.ledger import Transaction, formats, notes, records, store_credits
from gateway.refunds import crediting, transitions
from gateway.refunds.context import Context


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
    permissions.require(actor, Role.OPERATOR, to="redeem store credit")
    credit_id = inputs.required_text("id", credit_id)
    inputs.whole_number("amount", amount, 1, MAX_AMOUNT)
    reference = inputs.optional_text("reference", reference)
    # Operators share their keys, so that a retry from another till spends nothing more.
    key_digest = digest(inputs.required_text("Idempotency-Key", idempotency_key))

    def write(tx: Transaction) -> Redeemed:
        now = context.clock()
        credit = visible(tx.read(store_credits.find(credit_id)), credit_id, actor, now)
        wanted = Money(amount, credit.amount.currency)
        if currency and currency.strip().upper() != wanted.currency:
            raise inputs.invalid("currency", f"this credit is in {wanted.currency}")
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
        crediting.publish(tx, context, EventType.STORE_CREDIT_REDEEMED, credit, str(actor), more)
        return Redeemed(credit, redemption)

    return await context.ledger.write(write)


async def revoke(
    context: Context, actor: Actor, credit_id: str, *, reason: str | None = None
) -> Credit:
    """Take back what is unspent. Revoking twice is no error. Raises `GatewayError`."""
    permissions.require(actor, Role.OPERATOR, to="revoke store credit")
    credit_id = inputs.required_text("id", credit_id)
    reason = inputs.optional_text("reason", reason, inputs.MAX_NOTE_LENGTH)

    def write(tx: Transaction) -> Credit:
        now = context.clock()
        credit = visible(tx.read(store_credits.find(credit_id)), credit_id, actor, now)
        if credit.status is CreditStatus.REVOKED:
            return credit
        if credit.status is CreditStatus.FULLY_REDEEMED:
            message = f"{credit.id} has been spent in full, so there is nothing to revoke."
            raise Conflict(message, code="credit_fully_redeemed")
        credit = replace(credit, status=CreditStatus.REVOKED, updated_at=now)
        store_credits.update(tx, credit)
        if reason:
            notes.add(tx, credit.request_id, str(actor), reason, now)
        crediting.publish(tx, context, EventType.STORE_CREDIT_REVOKED, credit, str(actor))
        if credit.redeemed.minor == 0:
            # No value was given after all, so the payment and the caps have room for it again.
            record, why = tx.read(records.get(credit.request_id)), "An operator revoked it."
            cancelled = transitions.ended(record.movement, State.CANCELLED, now, failure=why)
            transitions.advance(tx, context, record, [cancelled], actor=str(actor), now=now)
        return credit

    return await context.ledger.write(write)


def _after_spending(credit: Credit, amount: Money) -> Credit:
    if credit.status not in SPENDABLE:
        message = f"Nothing was redeemed: {credit.id} is {credit.status.replace('_', ' ')}."
        raise Conflict(message, code=f"credit_{credit.status}")
    if amount.minor > credit.remaining.minor:
        message = f"Nothing was redeemed: only {credit.remaining} is left of {credit.id}."
        raise Conflict(message, param="amount", code="insufficient_credit")
    is_all = amount == credit.remaining
    status = CreditStatus.FULLY_REDEEMED if is_all else CreditStatus.PARTIALLY_REDEEMED
    return replace(credit, redeemed=credit.redeemed + amount, status=status)
