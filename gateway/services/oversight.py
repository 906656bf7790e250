"""How people keep watch: they freeze agents, flag payments, and mark alerts as seen."""

from collections.abc import Sequence
from datetime import datetime

from gateway.domain.actors import Actor
from gateway.domain.events import EventType
from gateway.domain.payments import Payment
from gateway.ledger import Ledger, Transaction, controls, journal
from gateway.ledger.controls import RiskMark
from gateway.pipeline import Context, emit, payer_keys


async def set_frozen(
    ledger: Ledger, agent_id: str, actor: str, now: datetime, *, is_frozen: bool
) -> list[str]:
    """`agent_id` may be `ALL_AGENTS`. Returns who is frozen afterwards."""

    def write(tx: Transaction) -> list[str]:
        (controls.freeze if is_frozen else controls.unfreeze)(tx, agent_id, actor, now)
        return tx.read(controls.frozen())

    return await ledger.write(write)


async def flag(context: Context, actor: Actor, payment: Payment, reason: str) -> None:
    """Mark a payment as suspicious. A flag can only raise a risk score."""

    def write(tx: Transaction) -> None:
        now, (payer_key, _) = context.clock(), payer_keys(context, payment)
        if controls.add_risk_mark(
            tx, payer_key, RiskMark("flag", payment.id), str(actor), now, reason
        ):
            where = {"processor": payment.processor_id, "payment": payment.id}
            journal.append(tx, journal.Entry(now, "flagged", str(actor), None, where))
            data = where | {"flagged_by": str(actor)}
            emit(tx, context, EventType.DISPUTE_RISK_FLAGGED, data)

    await context.ledger.write(write)


async def mark_seen(
    context: Context, actor: Actor, alert: EventType, subjects: Sequence[str]
) -> int:
    """Returns how many had not been seen before."""

    def write(tx: Transaction) -> int:
        now = context.clock()
        return sum(controls.mark_alert_seen(tx, alert, one, str(actor), now) for one in subjects)

    return await context.ledger.write(write)
