"""What every part of one run shares: chance, time, the trace and the tally."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.system.simulation.evidence import Evidence

# A run lasts some days, so it crosses the end of a month.
_START = datetime(2026, 6, 29, 20, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Hazards:
    """The chance of each at each opportunity."""

    crash: float = 0
    stall: float = 0
    ledger_fault: float = 0
    read_fault: float = 0
    write_fault: float = 0
    lost_webhook: float = 0

    @classmethod
    def drawn(cls, rng):
        """A run lacks some hazards and has a lot of others: that finds more than an even mix."""
        return cls(
            crash=rng.choice([0, 0.005, 0.02, 0.05]),
            stall=rng.choice([0, 0, 0.02, 0.06]),
            ledger_fault=rng.choice([0, 0, 0.03, 0.1]),
            read_fault=rng.choice([0, 0.03, 0.1, 0.3]),
            write_fault=rng.choice([0.2, 0.5, 0.8]),
            lost_webhook=rng.choice([0, 0.3, 1]),
        )


class World:
    def __init__(self, seed, loop, caps, crash_at):
        self.rng = random.Random(seed)
        self.loop = loop
        self.hazards = Hazards.drawn(self.rng)
        self.evidence = Evidence(caps)
        self.trace = []
        self.tally = Counter()
        # The moments at which a process could have crashed, and the one at which it must.
        self.steps = 0
        self.crash_at = crash_at

    def now(self):
        return _START + self.loop.time()

    def clock(self):
        return datetime.fromtimestamp(self.now(), UTC)

    def chance(self, probability):
        return self.rng.random() < probability

    def latency(self):
        """Mostly a millisecond or so, and at times a hundred: enough to reorder anything."""
        return 0.0005 * 300 ** (self.rng.random() ** 2)

    def note(self, group, what, detail=""):
        self.tally[group, what] += 1
        self.trace.append((self.loop.time(), group, what, detail))

    def complain(self, text):
        self.note("complaints", "complaint", text)
        self.evidence.complaints.append(text)
