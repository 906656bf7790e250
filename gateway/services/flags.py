"""Flags: a payment is marked as suspicious, which counts against its payer until it is removed."""

from datetime import datetime

from gateway.domain import actors, inputs
from gateway.domain.actors import Actor, Role
from gateway.domain.errors import NotFound
from gateway.domain.events import EventType
from gateway.domain.payments import Payment
from gateway.ledger import Ledger, Transaction, controls, flags, journal
from gateway.ledger.controls import RiskMark
from gateway.ledger.flags import Flag
from gateway.ledger.payers import payer_keys
from gateway.pipeline import Context, emit


async def add(context: Context, actor: Actor, payment: Payment, reason: str) -> None:
    """A flag can only raise a risk score, so anyone may add one."""

    def write(tx: Transaction) -> None:
        now, (payer_key, _) = context.clock(), payer_keys(context.ledger, payment)
        if controls.add_risk_mark(
            tx, payer_key, RiskMark("flag", payment.id), str(actor), now, reason
        ):
            where = {"processor": payment.processor_id, "payment": payment.id}
            journal.append(tx, journal.Entry(now, "flagged", str(actor), None, where))
            data = where | {"flagged_by": str(actor)}
            emit(tx, context, EventType.DISPUTE_RISK_FLAGGED, data)

    await context.ledger.write(write)


async def page(ledger: Ledger, customer: str | None, *, limit: int, offset: int = 0) -> list[Flag]:
    """Newest first. `customer` is their id, their email address, or one of their payments' ids."""
    named = inputs.optional_text("customerId", customer)
    term = (named, ledger.customer_key(named)) if named else None
    return await ledger.report(flags.page(term, limit, offset))


async def remove(ledger: Ledger, actor: Actor, payment_id: str, now: datetime) -> None:
    """Removing twice is no error. Raises `GatewayError`."""
    # Not an approver, who could otherwise do alone what a rule on flags wants two for.
    actors.require(actor, Role.OPERATOR, to="remove a flag")
    payment_id = inputs.required_text("transactionId", payment_id)

    def write(tx: Transaction) -> bool:
        found = tx.read(flags.on_payment(payment_id))
        for flag in found:
            flags.remove(tx, flag)
            detail = {"payment": payment_id, "flagged_by": flag.flagged_by}
            journal.append(tx, journal.Entry(now, flags.REMOVED, str(actor), None, detail))
        return bool(found)

    if not (await ledger.write(write) or await ledger.report(flags.was_lately_removed(payment_id))):
        raise NotFound(
            f"There is no flag on {payment_id[:80]}. Its customer may have one on another "
            "payment: give the id that the list of flags shows.",
            param="transactionId",
        )
