"""The shop's checkout, where store credit is spent, and the operator who takes credit back."""

import asyncio
import itertools

from gateway.services import store_credit
from tests.system.simulation.evidence import STORE_CREDIT
from tests.system.simulation.people.person import OPERATOR, Person


class Till(Person):
    def __init__(self, fleet):
        super().__init__(fleet)
        self._orders = (f"order-{number}" for number in itertools.count(1))

    async def redeem(self):
        """One order, or two at once. Customers do not keep count of what they have left."""
        if issued := self._credits():
            credit = self._world.recent(issued)
            shares = self._rng.choices([2, 3, 4], k=self._rng.choice([1, 1, 2]))
            await asyncio.gather(*(self._pay(credit, credit.amount * n // 4) for n in shares))

    async def revoke(self):
        if issued := self._credits():
            await self._revoke(self._rng.choice(issued))

    async def release_restored_credit(self):
        """Put back what the restore lost: each revocation, and what the till says was spent."""
        survivors = [credit for credit in self._credits() if credit.state != "lost"]
        if survivors:  # A customer may come by before the operator does.
            credit = self._rng.choice(survivors)
            await self._pay(credit, credit.amount * 3 // 4)
        await asyncio.sleep(self._rng.choice([0, 5, 3600]))
        for credit in survivors:
            terminal = await self._fleet.terminal()
            if credit.revoked < self._world.now():
                await self._revoke(credit, terminal)
            await self._release(credit, terminal)

    async def _release(self, credit, terminal):
        async def work(context):
            unspent = credit.amount - self._evidence.spent(credit.id)
            await store_credit.release(context, OPERATOR, credit.id, unspent=unspent)

        await self._call("release", OPERATOR.name, work, terminal, subject=credit.id)

    async def _pay(self, credit, amount):
        order, began = next(self._orders), self._world.now()

        async def work(context):
            done = await store_credit.redeem(
                context, OPERATOR, credit.id, amount=amount, idempotency_key=order
            )
            status = "replayed" if done.is_replay else "redeemed"
            return {"id": done.redemption.id, "status": status}

        for pause in (0, 1, 30):
            await asyncio.sleep(pause)
            if self._evidence.was_lost(began):
                return  # Its key may be gone, and the operator will account for it.
            details = {"key": order, "subject": credit.id, "amount": amount}
            call = await self._call("redeem", OPERATOR.name, work, **details)
            # Even an answer that was sent can fail to reach the till.
            if call and (call.receipt or call.refusal) and self._world.chance(0.75):
                return

    async def _revoke(self, credit, process=None):
        async def work(context):
            await store_credit.revoke(context, OPERATOR, credit.id)

        await self._call("revoke", OPERATOR.name, work, process, subject=credit.id)

    def _credits(self):
        return [one for one in self._evidence.payouts.values() if one.kind == STORE_CREDIT]
