"""The warehouse, which takes in returned goods and inspects them."""

from gateway.domain.returns import summarise_return
from gateway.services.returns import lifecycle
from tests.system.simulation.people.person import OPERATOR, Person

_STEPS_LEFT = {"requested": ("approved", "delivered"), "approved": ("delivered",), "delivered": ()}


class Warehouse(Person):
    async def work(self):
        if open_returns := self._returns_in(*_STEPS_LEFT):
            await self.inspect(self._rng.choice(open_returns))

    async def clear_shelves(self):
        """Goods that have arrived never lapse, so somebody has to look at them."""
        for rma in self._returns_in("delivered"):
            await self.inspect(rma, await self._fleet.terminal())

    async def inspect(self, rma, process=None):
        passed = self._world.chance(0.85)

        async def work(context):
            status = (await lifecycle.get(context, OPERATOR, rma)).status
            for step in _STEPS_LEFT.get(status, ()):
                await lifecycle.update(context, OPERATOR, rma, status=step)
            return summarise_return(await lifecycle.inspect(context, OPERATOR, rma, passed=passed))

        await self._call("pass" if passed else "fail", OPERATOR.name, work, process, subject=rma)

    def _returns_in(self, *statuses):
        rows = self._disk.rows("SELECT id, status FROM returns ORDER BY rowid")
        return [rma for rma, status in rows if status in statuses]
