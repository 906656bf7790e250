"""Operators, who look after the gateways and the machine that they run on."""

import asyncio
import itertools
from datetime import UTC, datetime, timedelta
from math import inf

from gateway.domain.errors import InvalidRequest
from gateway.domain.kinds import Kind
from gateway.domain.states import State
from gateway.domain.time import Period
from gateway.ledger import controls, movements, restores, store_credits
from gateway.pipeline import recovery
from gateway.reconcile import importing, report
from tests.system.simulation.merchant import AGENTS, scratch_directory
from tests.system.simulation.people.person import OPERATOR, Person, told

_HOUR, _DAY = 3600, 86400
_CLOCK_ERRORS = (3, 40, 600, 2 * _HOUR, 7 * _HOUR, 26 * _HOUR, 3 * _DAY)
# How long the manual says to wait, so that every refund is in its processor's list.
_UNTIL_LISTED = 300
# Before any sale, and within the three years that PayPal can search.
_OPENED = datetime(2025, 12, 1, tzinfo=UTC)
_ALERTED = """
    SELECT subject FROM alerts WHERE kind LIKE '%unresolved' AND closed_at IS NULL
    ORDER BY subject
"""


class Operators(Person):
    def __init__(self, fleet, courier):
        super().__init__(fleet)
        self._courier = courier
        self._backup = None
        self._last_orders = {}
        self._reports = itertools.count()

    async def freeze(self):
        agent = self._rng.choice(AGENTS)
        await self._order("freeze", agent)
        await asyncio.sleep(self._rng.choice([0.2, 5, 600]))
        await self._order("unfreeze", agent)

    async def resolve(self):
        """Settle what the gateway has asked about. They look first, and are never wrong."""
        for (movement_id,) in self._disk.rows(_ALERTED):
            terminal = await self._fleet.terminal()
            movement = self._disk.read(movements.find(movement_id))
            if movement and not self._upstream.under_way[movement_id]:
                await self._resolve(movement, terminal)

    async def resolve_rejections(self):
        """Those that are still pending, because a restore has lost Adyen's only word of them."""
        for payout in list(filter(self._evidence.is_forgotten_rejection, self._payouts())):
            movement = payout.tag and self._disk.read(movements.find(payout.tag))
            if movement and movement.state is State.PENDING:
                self._world.note("adyen", "a rejection that a restore lost", payout.id)
                await self._resolve(movement, await self._fleet.terminal())

    async def reconcile(self, *, repair=True):
        """Returns the differences, or `None` if it could not finish."""
        period = Period(_OPENED, self._world.clock() + timedelta(days=30))

        async def work(context):
            found = await report.reconcile(context, period, repair=repair)
            return {"status": "done", "differences": found.differences}

        call = await self._call("reconcile", OPERATOR.name, work, await self._fleet.terminal())
        return call.receipt and call.receipt["differences"]

    async def back_up(self):
        self._backup = self._world.now(), self._disk.copy()
        self._world.note("operators", "back up")

    async def restore(self):
        """As the manual says to."""
        backed_up, copy = self._backup
        self._fleet.stop()
        await self._upstream.wait_until_idle()
        self._courier.decide_refunds()
        is_snapshot = self._may_be_snapshot(copy) and self._world.chance(0.3)
        await asyncio.sleep(_UNTIL_LISTED)
        self._disk.replace_with(copy)
        self._fleet.bookkeeper.note_restore(backed_up)
        self._world.note("operators", "restore a snapshot" if is_snapshot else "restore")
        mark = _freeze_credit if is_snapshot else restores.mark_restored
        self._disk.transact(lambda tx: mark(tx, self._world.clock()))
        for agent, order in self._last_orders.items():
            self._disk.transact(self._carrying_out(order, agent))
        self._fleet.start()
        await self._fleet.terminal()

    def _may_be_snapshot(self, copy):
        """The ledger cannot tell that one was restored, so it ends no key and stops no resend."""
        features = self._world.features
        is_settled = all(row["state"] not in ("sending", "unknown") for row in copy["movements"])
        lists_late = not {"paypal", "adyen"}.isdisjoint(features.processors)
        return lists_late and is_settled and not features.scoped_keys

    async def import_report(self):
        """Adyen's, of everything so far. If they are told to check the clock, they set it right."""
        if (side := self._upstream.sides.get("adyen")) is None:
            return
        terminal, world, evidence = await self._fleet.terminal(), self._world, self._evidence
        path = scratch_directory() / f"report-{next(self._reports)}.csv"
        path.write_text(side.sandbox.report())
        end = min(world.clock(), datetime.fromtimestamp(world.now(), UTC))
        booked = [p for p in evidence.payouts.values() if p.told is not None and p.completed < inf]

        async def work(context):
            try:
                await importing.import_reports(context, "ops", [path], start=_OPENED, end=end)
            except InvalidRequest as error:
                if "in the future" not in str(error):
                    world.complain(f"a report was refused: {error}")
                return {"status": "in the future"}
            return {"status": "imported"}

        call = await self._call("import report", OPERATOR.name, work, terminal)
        if call.receipt == {"status": "imported"}:
            for times in (*evidence.vouched.values(), *(payout.told for payout in booked)):
                times.append(world.now())
        elif call.receipt and evidence.clock_errors[-1][1]:
            world.set_clock(0)
            await self.import_report()

    async def upset_clock(self):
        world, rng = self._world, self._rng
        world.set_clock(rng.choice(_CLOCK_ERRORS) * rng.choice([-1, 1]))
        if lasts := rng.choice([2, 30, 30, 900, 3 * _HOUR, None]):
            await asyncio.sleep(lasts)
            world.set_clock(0)

    async def _order(self, order, agent):
        async def work(context):
            await context.ledger.write(self._carrying_out(order, agent))

        terminal = await self._fleet.terminal()
        self._last_orders[agent] = order
        self._world.note("operators", order, agent)
        await self._call(order, agent, work, terminal)

    def _payouts(self):
        return self._evidence.payouts.values()

    def _carrying_out(self, order, agent):
        return lambda tx: getattr(controls, order)(tx, agent, str(OPERATOR), self._world.clock())

    async def _resolve(self, movement, terminal):
        payouts = itertools.filterfalse(self._evidence.is_forgotten_rejection, self._payouts())
        paid_as = next((p.refund_id or p.id for p in payouts if p.tag == movement.id), None)
        if movement.kind is Kind.ACTION and any(a.tag == movement.id for a in self._evidence.acts):
            paid_as = movement.action.target

        async def work(context):
            record, _ = await recovery.resolve(
                context, movement.id, paid_as=paid_as, actor=str(OPERATOR), note="Looked."
            )
            self._world.note("operators", f"resolve as {'paid' if paid_as else 'not paid'}")
            return told(record)

        await self._call("resolve", OPERATOR.name, work, terminal, subject=movement.id)


def _freeze_credit(tx, now):
    """As the command does."""
    restores.note_loss(tx, now)
    store_credits.freeze_all(tx, now)
