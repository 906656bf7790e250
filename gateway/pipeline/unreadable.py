"""Sets aside what a processor lists and the gateway cannot understand, so that the rest is read.

Its payment cannot be read either, so nothing is sent on that. Its customer's history is short.
"""

from collections.abc import Collection

from gateway.domain.errors import Unavailable
from gateway.domain.events import EventType
from gateway.domain.payments import ProcessorAccount
from gateway.ledger import Transaction, controls, journal, set_aside
from gateway.ledger.payers import keys_of
from gateway.ledger.set_aside import SetAside
from gateway.pipeline.context import Context
from gateway.pipeline.transitions import emit
from gateway.processors.base import RemoteRefund, Unreadable

_TRIES = 4


async def put_aside(context: Context, account: ProcessorAccount, odd: Unreadable) -> None:
    keys = keys_of(context.ledger, odd.payer)

    def write(tx: Transaction) -> None:
        now = context.clock()
        one = SetAside(
            account=account, object_id=odd.object_id, kind=odd.kind, cause=str(odd), found_at=now
        )
        if set_aside.add(tx, one, *keys):
            controls.raise_alert(tx, EventType.REFUND_UNREADABLE, one.object_id, now, again=True)
            data = {
                "processor": account.processor_id,
                "account": account.connected_id,
                "kind": one.kind,
                "processor_refund_id": one.object_id,
                "message": f"The {one.kind.noun} {one.object_id} at {account} was set aside. {odd}",
            }
            emit(tx, context, EventType.REFUND_UNREADABLE, data)

    await context.ledger.write(write)


async def give_up_on(
    context: Context, account: ProcessorAccount, remote: RemoteRefund, failure: Unavailable
) -> bool:
    """Set it aside if it keeps being listed while its payment cannot be read. True if it was.

    Not if it may count against a cap, or if there is no telling whose history would lack it.
    """
    if remote.refund.movement_id or remote.payer is None:
        return False
    failed, object_id = context.readiness.failed_objects, remote.refund.id
    failed[object_id] += 1
    if failed[object_id] < _TRIES:
        return False
    await put_aside(
        context, account, Unreadable(str(failure), object_id, remote.kind, remote.payer)
    )
    return True


async def take_back(context: Context, account: ProcessorAccount, read: Collection[str]) -> None:
    """`read` has the ids of objects that the ledger now has, or no longer needs."""
    kept = await context.ledger.read(set_aside.of_account(account)) if read else ()
    for object_id in read:
        del context.readiness.failed_objects[object_id]

    def write(tx: Transaction) -> None:
        for one in found:
            set_aside.remove(tx, one)
            alert = EventType.REFUND_UNREADABLE
            controls.close_alert(tx, alert, one.object_id, journal.GATEWAY, context.clock())

    if found := [one for one in kept if one.object_id in read]:
        await context.ledger.write(write)
