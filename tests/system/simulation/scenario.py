"""One run, from its seed: bursts of activity, then quiet, then the model's verdict."""

import asyncio
import json
import random
import traceback
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from unittest.mock import patch
from zoneinfo import ZoneInfo

from gateway.ledger.admin import verification
from gateway.ledger.db.sqlite import SqliteSnapshot
from tests.system.simulation import merchant, model, processes
from tests.system.simulation.evidence import HOLDS_LAST, TIMEZONE
from tests.system.simulation.people import People
from tests.system.simulation.storage import Disk
from tests.system.simulation.upstream import Upstream
from tests.system.simulation.virtual_time import VirtualLoop
from tests.system.simulation.world import Hazards, World

_MIXES = (("stripe",), ("square",), ("stripe",), ("stripe", "square"))
_HOUR = 3600
_PAST_A_KEY = 25 * _HOUR
# Past a lease, the duplicate window, a hold's life and a processor's memory of a key.
_LULLS = (3, 20, 20, 200, 1000, 2 * _HOUR, 7 * _HOUR, 13 * _HOUR, _PAST_A_KEY, "until midnight")
_ACTIONS = {
    People.ask: 16,
    People.rush: 4,
    People.repeat: 20,
    People.decide: 14,
    People.conclude: 6,
    People.post_webhooks: 6,
    People.poll: 3,
    People.resolve: 3,
    People.refund_outside: 3,
    People.override: 3,
    People.cancel: 2,
    People.freeze: 2,
    People.reconcile: 1,
    People.dispute: 0.5,
}


@dataclass(frozen=True)
class Result:
    seed: int
    crash_at: int | None
    violations: list
    trace: list
    tally: Counter
    steps: int

    @property
    def replay_command(self):
        crash = f" --crash-at {self.crash_at}" if self.crash_at else ""
        return f"scripts/simulate --replay {self.seed}{crash}"


def simulate(seed, *, crash_at=None):
    """With `crash_at`, the run is the same up to that step, and a gateway dies there."""
    caps = merchant.CAPS[seed % len(merchant.CAPS)]
    with ExitStack() as stack:
        loop = stack.enter_context(asyncio.Runner(loop_factory=VirtualLoop, debug=False))
        world, disk = World(seed, loop.get_loop(), caps, crash_at), Disk()
        stack.enter_context(closing(disk.connection))
        for target, replacement in _seams(world, seed).items():
            stack.enter_context(patch(target, replacement))
        loop.run(_Run(world, disk, seed).play())
    violations = model.violations(world.evidence)
    return Result(seed, crash_at, violations, world.trace, world.tally, world.steps)


def crash_at_every_step(seed, stride=1):
    for step in range(1, simulate(seed).steps + 1, stride):
        yield simulate(seed, crash_at=step)


def _seams(world, seed):
    """All that is replaced. The clock and the transport are passed in."""
    ids = random.Random(f"ids {seed}")

    def log(event, **fields):
        world.trace.append((world.loop.time(), "log", event, fields))

    return {
        "secrets.token_hex": lambda size: ids.randbytes(size).hex(),
        "time.monotonic": world.loop.time,
        "gateway.ledger.db.sqlite.open_engine": processes.open_engine,
        "gateway.support.logs.info": log,
        "gateway.support.logs.warning": log,
        "gateway.support.logs.exception": lambda event, **_: world.complain(
            traceback.format_exc(-4)
        ),
        # Waiting out a lease ten times a second would take most of a run's time.
        "gateway.pipeline.settle._POLL_SECONDS": 1.5,
    }


class _Run:
    def __init__(self, world, disk, seed):
        self._world, self._disk, self._seed = world, disk, seed
        self._names = _MIXES[seed % len(_MIXES)]
        self._has_account = "stripe" in self._names and world.chance(0.25)
        self._config = merchant.config_for(self._names, world.evidence.caps, self._has_account)

    async def play(self):
        world, rng = self._world, self._world.rng
        world.evidence.secrets += [*merchant.API_KEYS.values(), "/approve/"]
        upstream, size = self._open_shop(), rng.choice([1, 2, 2])
        world.note("runs", f"{' and '.join(self._names)}, gateways: {size}", world.hazards)
        self._fleet = processes.Fleet(world, self._config, self._disk, upstream, size)
        self._people = People(world, self._fleet)
        await asyncio.sleep(5)
        started = []
        for _ in range(4):
            started += await self._burst()
            await asyncio.sleep(self._lull())
        world.hazards, world.crash_at, steps = Hazards(), None, world.steps
        await asyncio.wait(started)
        await self._go_quiet()
        await self._collect()
        world.steps = steps
        for process in [*self._fleet.serving(), self._fleet.terminal]:
            process.kill()
        await asyncio.sleep(1)

    def _open_shop(self):
        world, rng = self._world, self._world.rng
        upstream = Upstream(world, self._names, self._seed)
        for number in range(rng.randint(2, 4)):
            name = self._names[number % len(self._names)]
            is_connected = self._has_account and name == "stripe" and world.chance(0.5)
            upstream.sell(
                name,
                rng.choice([160_00, 600_00, 2000_00, 2000_00]),
                "EUR" if world.chance(0.15) else "USD",
                account=merchant.ACCOUNT if is_connected else None,
                age_days=200 if number > 1 and world.chance(0.3) else 3,
                email=f"buyer-{rng.randrange(3)}@example.com",
            )
        return upstream

    async def _burst(self):
        world, rng, started = self._world, self._world.rng, []
        for action in rng.choices(list(_ACTIONS), list(_ACTIONS.values()), k=rng.randint(3, 8)):
            started.append(asyncio.create_task(action(self._people)))
            if world.chance(0.25):
                self._run_jobs()
            await asyncio.sleep(rng.choice([0, 0, 0.01, 0.1, 0.5, 3]))
        is_long_outage = self._fleet.upstream.reads_fail_until > world.now() + _PAST_A_KEY
        for pause in (_PAST_A_KEY if is_long_outage else 8, 12):
            await asyncio.sleep(pause)
            self._run_jobs()
        return started

    def _run_jobs(self):
        """In any gateway, since two may overlap while the lease on the jobs moves."""
        if serving := self._fleet.serving():
            self._world.rng.choice(serving).run_jobs()

    def _lull(self):
        lull = self._world.rng.choice(_LULLS)
        if lull != "until midnight":
            return lull
        now = self._world.clock().astimezone(ZoneInfo(TIMEZONE))
        midnight = datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo)
        return max(0, (midnight - now).total_seconds() - self._world.rng.random())

    async def _go_quiet(self):
        """Nothing fails any more. The jobs run, and a person answers only what they are asked."""
        for pause in (_HOUR, 3 * _HOUR, HOLDS_LAST):
            await asyncio.sleep(pause)
            await asyncio.wait(self._fleet.serving()[0].run_jobs())
            if pause > _HOUR:
                await self._people.resolve()

    async def _collect(self):
        world, disk, evidence = self._world, self._disk, self._world.evidence
        evidence.rows += map(dict, disk.rows("SELECT * FROM movements"))
        callbacks = """
            SELECT created_at, body FROM events JOIN deliveries ON event_id = id
            WHERE endpoint LIKE 'agent:%' ORDER BY events.rowid
        """
        for at, body in disk.rows(callbacks):
            evidence.callbacks.append((at / 1000, json.loads(body)["data"]))
            world.tally["callbacks", evidence.callbacks[-1][1]["state"]] += 1
        for row in evidence.rows:
            world.tally["final states", row["state"]] += 1
        for (kind,) in disk.rows("SELECT kind FROM alerts"):
            world.tally["alerts", kind] += 1
        for difference in (await self._people.reconcile(repair=False)).differences:
            world.complain(f"reconcile: {difference}")
        for problem in verification.verify(SqliteSnapshot(disk.connection), None).problems:
            world.complain(f"ledger verify: {problem.message}")
