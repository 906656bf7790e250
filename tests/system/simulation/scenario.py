"""One run, from its seed: bursts of activity, then quiet, then the model's verdict."""

import asyncio
import random
import traceback
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from time import process_time
from unittest.mock import patch
from zoneinfo import ZoneInfo

from gateway.ledger.admin import verification
from gateway.ledger.db.sqlite import SqliteSnapshot
from gateway.reconcile import sync
from tests.helpers import upgraded
from tests.system.simulation import merchant, model, processes, sales
from tests.system.simulation.evidence import HOLDS_LAST, TIMEZONE, Outage
from tests.system.simulation.people import People
from tests.system.simulation.storage import Disk
from tests.system.simulation.upstream import Upstream
from tests.system.simulation.virtual_time import VirtualLoop
from tests.system.simulation.world import Hazards, World

_BURSTS = 4
# How each of them begins.
_PAYPAL_TOKEN = "A21AA"
_HOUR = 3600
_PAST_A_KEY = 25 * _HOUR
# Past a lease, the duplicate window, a hold's life and a processor's memory of a key.
_LULLS = (3, 20, 20, 200, 1000, 2 * _HOUR, 7 * _HOUR, 13 * _HOUR, _PAST_A_KEY, "until midnight")


@dataclass(frozen=True)
class Result:
    seed: int
    crash_at: int | None
    violations: list
    trace: list
    tally: Counter
    steps: int
    cpu_seconds: float

    @property
    def replay_command(self):
        crash = f" --crash-at {self.crash_at}" if self.crash_at else ""
        return f"scripts/simulate --replay {self.seed}{crash}"


def simulate(seed, *, crash_at=None, keep_trace=True):
    """With `crash_at`, the run is the same up to that step, and a gateway dies there."""
    began = process_time()
    with ExitStack() as stack:
        loop = stack.enter_context(asyncio.Runner(loop_factory=VirtualLoop, debug=False))
        world, disk = World(seed, loop.get_loop(), crash_at), Disk()
        for target, replacement in _seams(world, seed).items():
            stack.enter_context(patch(target, replacement))
        loop.run(_Run(world, disk, seed).play())
    violations = model.violations(world.evidence)
    trace, seconds = world.trace if keep_trace else [], process_time() - began
    return Result(seed, crash_at, violations, trace, world.tally, world.steps, seconds)


def crash_at_every_step(seed, stride=1):
    for step in range(1, simulate(seed).steps + 1, stride):
        yield simulate(seed, crash_at=step)


def _seams(world, seed):
    """All that is replaced. The clock and the transport are passed in."""
    ids = random.Random(f"ids {seed}")

    def log(event, **fields):
        world.trace.append((world.loop.time(), "log", event, fields))

    async def import_unless_stalled(*arguments, import_some=sync._import):
        if not world.is_import_stalled:
            await import_some(*arguments)

    return {
        "secrets.token_hex": lambda size: ids.randbytes(size).hex(),
        "secrets.choice": ids.choice,
        "time.monotonic": world.loop.time,
        "gateway.ledger.db.sqlite.open_engine": processes.open_engine,
        "gateway.reconcile.sync._import": import_unless_stalled,
        "gateway.support.logs.info": log,
        "gateway.support.logs.warning": log,
        "gateway.support.logs.exception": lambda event, **_: world.complain(
            traceback.format_exc(-4)
        ),
        # Waiting out a lease ten times a second would take most of a run's time.
        "gateway.pipeline.settle._POLL_SECONDS": 1.5,
        "gateway.pipeline.readiness._POLL_SECONDS": 0.4,
        # No run is long enough to reach the real ones.
        "gateway.ledger.payer_totals.BUSY_FROM": (1, 3, 20)[seed % 3],
        "gateway.domain.payments.MOST_KEPT_REFUNDS": (0, 10)[seed % 2],
    }


class _Run:
    def __init__(self, world, disk, seed):
        self._world, self._disk, self._upstream = world, disk, Upstream(world, seed)

    async def play(self):
        world, features = self._world, self._world.features
        world.evidence.secrets += [*merchant.API_KEYS.values(), "/approve/", _PAYPAL_TOKEN]
        sales.make(world, self._upstream)
        size = world.rng.choice([1, 2, 2])
        caps, has_order_rules = world.evidence.caps, world.evidence.has_order_rules
        setting = world.hazards, features, caps, has_order_rules
        world.note("runs", f"{' and '.join(features.processors)}, gateways: {size}", setting)
        config = merchant.config_for(
            features.processors,
            caps,
            has_connected_account=features.connected_account,
            spared=features.spared,
            has_shop=features.shop,
            has_order_rules=has_order_rules,
            has_actions=features.actions,
            has_webhook_password=features.webhook_password,
            frequent=world.evidence.frequent,
        )
        self._fleet = processes.Fleet(world, config, self._disk, self._upstream, size)
        self._people = People(self._fleet)
        await asyncio.sleep(5)
        await self._people.courier.announce_sales()
        started = []
        for actions in self._plan():
            started += await self._burst(actions)
            await asyncio.sleep(self._lull())
        world.hazards, world.crash_at, steps = Hazards(), None, world.steps
        world.is_import_stalled = False
        for task in started:
            await task
        if features.restore and features.lists_late:
            await self._see_restore_through()
        if self._upstream.outage:
            await self._sit_out_outage()
        await self._go_quiet()
        await self._collect()
        world.steps = steps
        self._fleet.stop()
        await asyncio.sleep(1)

    def _plan(self):
        """The actions of each burst."""
        rng, features, operators = self._world.rng, self._world.features, self._people.operators
        weights = self._people.actions(features, self._world.evidence.caps)
        bursts = [
            rng.choices(list(weights), list(weights.values()), k=rng.randint(3, 7))
            for _ in range(_BURSTS)
        ]

        def slip_in(action, burst, after=0):
            bursts[burst].insert(place := rng.randint(after, len(bursts[burst])), action)
            return place

        if features.shop and self._world.chance(0.4):
            # Until an order has been read, nothing says which payments are its own.
            openings = self._people.shopkeeper.break_down, self._people.agents.claim_across_outage
            bursts[0].insert(0, rng.choice(openings))
        if features.spared:
            slip_in(self._begin_outage, rng.randrange(_BURSTS))
        if features.restore:
            first, last = sorted(rng.choices(range(_BURSTS - 1), k=2))
            place = slip_in(operators.back_up, first)
            if features.store_credit:
                bursts[first].insert(place := place + 1, self._people.till.redeem)
            if features.actions:
                bursts[first].insert(place := place + 1, self._people.support.decide_after_renewal)
            place = slip_in(self._restore, last, after=place + 1 if first == last else 0)
            if features.lists_late:
                # So that something is lost, and is asked for again before it can have come back.
                agents = self._people.agents
                bursts[last][place : place + 1] = agents.rush, self._restore, *[agents.repeat] * 2
        return bursts

    async def _burst(self, actions):
        world, rng, started = self._world, self._world.rng, []
        for action in actions:
            if action == self._restore:
                # Whatever was tried while the gateways are stopped would be wasted.
                started.append(await action())
            else:
                started.append(asyncio.create_task(action()))
            if world.chance(0.15):
                self._run_jobs()
            await asyncio.sleep(rng.choice([0, 0, 0.01, 0.1, 0.5, 3]))
        is_long_outage = self._upstream.reads_fail_until > world.now() + _PAST_A_KEY
        for pause in (_PAST_A_KEY if is_long_outage else 8, 12):
            await asyncio.sleep(pause)
            if "adyen" in world.features.processors and world.chance(0.6):
                started.append(asyncio.create_task(self._people.courier.deliver()))
            self._run_jobs()
        return started

    async def _restore(self):
        if self._world.features.lists_late:
            await asyncio.sleep(self._world.rng.choice([0.1, 3]))
            await self._people.courier.deliver()
        await self._people.operators.restore()
        return asyncio.create_task(self._after_restore())

    async def _after_restore(self):
        if "adyen" in self._world.features.processors:
            await asyncio.sleep(self._world.rng.choice([0, 1, 10, 60, 2 * _HOUR]))
            await self._people.operators.import_report()
        await self._people.till.release_restored_credit()

    async def _see_restore_through(self):
        """Until PayPal's search and Adyen's report have passed the time that the ledger noted."""
        world = self._world
        noted = max(world.evidence.clock(at) for _, at in world.evidence.restores)
        await asyncio.sleep(max(0, noted - world.now()) + 3 * _HOUR)
        await self._people.operators.import_report()
        await asyncio.sleep(_HOUR)
        await asyncio.wait(self._fleet.serving()[0].run_jobs())

    async def _begin_outage(self):
        # Until the first import is done, a rule about the customer's history holds up everyone.
        if any(one.context.readiness.is_complete for one in self._fleet.serving()):
            self._upstream.outage = self._world.rng.choice(["down", "hanging"])

    def _run_jobs(self):
        """In any gateway, since two may overlap while the lease on the jobs moves."""
        if serving := self._fleet.serving():
            self._world.rng.choice(serving).run_jobs()

    def _lull(self):
        rng, caps = self._world.rng, self._world.evidence.caps
        windows = [window for window, _ in (*caps.rolling, *caps.all_agents_rolling)]
        windows += [_HOUR // 2] * bool(caps.hourly)
        if windows and self._world.chance(0.6):
            # So that the last burst is about to stop counting, or has only just stopped.
            return rng.choice(windows) - rng.uniform(10, 120)
        lull = rng.choice(_LULLS)
        if lull != "until midnight":
            return lull
        now = self._world.clock().astimezone(ZoneInfo(TIMEZONE))
        midnight = datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo)
        return max(0, (midnight - now).total_seconds() - rng.random())

    async def _sit_out_outage(self):
        """One processor is still out, and nothing else fails. Work for the other must go on."""
        world, people, spared = self._world, self._people, self._world.features.spared
        purchase = next(p for p in world.evidence.purchases.values() if p.processor == spared)
        await asyncio.sleep(_HOUR)
        await people.courier.deliver_all()
        gateway = self._fleet.serving()[0]
        await asyncio.wait(gateway.run_jobs())
        was_caught_up = gateway.context.readiness.is_complete
        probes = [await people.agents.probe(agent, purchase, gateway) for agent in merchant.AGENTS]
        await people.processors.refund_by_hand(purchase)
        await self._go_quiet()
        books = self._fleet.bookkeeper.books()
        world.evidence.outage = Outage(spared, merchant.LONE_AGENT, was_caught_up, probes, books)
        world.note("outages", "sat out, caught up" if was_caught_up else "sat out, behind")
        self._upstream.outage = None

    async def _go_quiet(self):
        """Nothing fails any more. The jobs run, and a person answers only what they are asked."""
        await self._people.warehouse.clear_shelves()
        # The first pass after a clock was wrong only puts the schedules right.
        extra = (_HOUR,) if self._world.features.clock_jumps else ()
        for pause in (*extra, _HOUR, 3 * _HOUR, HOLDS_LAST):
            await asyncio.sleep(pause)
            await self._hear_from_adyen()
            await asyncio.wait(self._fleet.serving()[0].run_jobs())
            if pause > _HOUR:
                await self._people.operators.resolve()
        if "adyen" in self._world.features.processors:  # Of what the last pass sent.
            await self._hear_from_adyen()
            await asyncio.wait(self._fleet.serving()[0].run_jobs())
            await self._people.operators.resolve_rejections()

    async def _hear_from_adyen(self):
        self._people.courier.decide_refunds()
        await self._people.courier.deliver_all()

    async def _collect(self):
        world, disk = self._world, self._disk
        world.evidence.books = self._fleet.bookkeeper.books()
        for row in world.evidence.books.rows:
            world.tally["final states", row["state"]] += 1
        for (end,) in disk.rows("SELECT COALESCE(rejection, status) FROM returns"):
            world.tally["returns", end] += 1
        for (kind,) in disk.rows("SELECT kind FROM alerts"):
            world.tally["alerts", kind] += 1
        if world.features.lists_late:
            # By a clock that is days ahead, `reconcile` rightly finds those days unreported.
            await asyncio.sleep(1)
            world.set_clock(0)
            # Only now, so that no report has made up for a webhook that the gateway dropped.
            await self._people.operators.import_report()
        for difference in await self._people.operators.reconcile(repair=False):
            world.complain(f"reconcile: {difference}")
        for problem in verification.verify(SqliteSnapshot(disk.connection), None).problems:
            world.complain(f"ledger verify: {problem.message}")
        for answer in disk.outdated_answers:
            world.complain(f"read ahead: {answer}")
        # A rebuilt refund's claims come from marks in its id, which format 1 did not have.
        # Nor did it have actions.
        if not (world.features.restore or world.features.actions) and (
            wrong := disk.transact(upgraded.misderived, commit=False)
        ):
            world.complain(f"an upgrade would derive these claims otherwise: {wrong}")
