"""What every part of one run shares: chance, time, the trace and the tally."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tests.system.simulation import merchant
from tests.system.simulation.evidence import Evidence

# A run lasts some days, so it crosses the end of a month.
_START = datetime(2026, 6, 29, 20, tzinfo=UTC).timestamp()
_MIXES = (("stripe",), ("square",), ("stripe",), ("stripe", "square"))
# A seed's last digit can give it one of these. The others are as they were drawn.
ENDINGS = {"paypal": 1, "importing": 3, "adyen": 6, "actions": 9}


@dataclass(frozen=True)
class Hazards:
    """The chance of each at each opportunity."""

    crash: float = 0
    stall: float = 0
    ledger_fault: float = 0
    read_fault: float = 0
    write_fault: float = 0
    lost_webhook: float = 0
    shop_fault: float = 0

    @classmethod
    def drawn(cls, rng):
        """A run lacks some hazards and has a lot of others: that finds more than an even mix."""
        return cls(
            crash=rng.choice([0, 0, 0.005, 0.02, 0.05]),
            stall=rng.choice([0, 0, 0.02, 0.06]),
            ledger_fault=rng.choice([0, 0, 0.03, 0.1]),
            read_fault=rng.choice([0, 0, 0.03, 0.1, 0.3]),
            write_fault=rng.choice([0.05, 0.2, 0.5, 0.8]),
            lost_webhook=rng.choice([0, 0.3, 1]),
            shop_fault=rng.choice([0, 0.05, 0.3]),
        )


@dataclass(frozen=True)
class Features:
    """What a run has besides refunds. With only a few, its few actions meet each other."""

    processors: tuple[str, ...]
    connected_account: bool
    store_credit: bool
    invoices: bool
    returns: bool
    restore: bool
    clock_jumps: bool
    shop: bool
    scoped_keys: bool
    # The processor that stays up while the other is out.
    spared: str | None
    actions: bool = False
    # Whether Adyen's webhooks have one, which vouches for their unsigned fields.
    webhook_password: bool = False
    # Stripe's customers have had refunds before, and the import of those takes the whole run.
    long_import: bool = False

    def with_actions(self):
        """Only Stripe has them, and they take the place of what they would seldom meet."""
        without = {"invoices": False, "returns": False, "shop": False, "spared": None}
        return replace(self, processors=("stripe",), actions=True, **without)

    def with_long_import(self):
        return replace(
            self, processors=("stripe",), long_import=True, spared=None, clock_jumps=False
        )

    def with_processor(self, name, rng):
        """PayPal or Adyen: alone, beside Stripe, or beside Stripe and the other of the two."""
        other = "adyen" if name == "paypal" else "paypal"
        processors = rng.choice([(name,), (name,), (name, "stripe"), (name, "stripe", other)])
        has_stripe = "stripe" in processors
        return replace(
            self,
            processors=processors,
            connected_account=has_stripe and self.connected_account,
            invoices=has_stripe and self.invoices,
            restore=self.restore or rng.random() < 0.25,
            spared=rng.choice(processors) if has_stripe and rng.random() < 0.25 else None,
            webhook_password="adyen" in processors and rng.random() < 0.5,
        )

    @property
    def lists_late(self):
        return not {"paypal", "adyen"}.isdisjoint(self.processors)

    @classmethod
    def drawn(cls, rng):
        def chance(probability):
            return rng.random() < probability

        processors = rng.choice(_MIXES)
        has_stripe, has_both = "stripe" in processors, len(processors) > 1
        return cls(
            processors=processors,
            connected_account=has_stripe and chance(0.2),
            store_credit=chance(0.4),
            invoices=has_stripe and chance(0.35),
            returns=chance(0.4),
            restore=chance(0.3),
            clock_jumps=chance(0.25),
            shop=chance(0.45),
            scoped_keys=chance(0.3),
            spared=rng.choice(processors) if has_both and chance(0.4) else None,
        )


def theme_of(seed):
    return next((theme for theme, digit in ENDINGS.items() if seed % 10 == digit), None)


def seeds_from(first, count, themes=()):
    """With `themes`, only those that have one of them."""
    seeds = (seed for seed in itertools.count(first) if not themes or theme_of(seed) in themes)
    return list(itertools.islice(seeds, count))


class World:
    def __init__(self, seed, loop, crash_at):
        self.rng = random.Random(seed)
        self.loop = loop
        self.hazards = Hazards.drawn(self.rng)
        self.features = Features.drawn(self.rng)
        if (theme := theme_of(seed)) == "actions":
            self.features = self.features.with_actions()
            # A quote takes several reads, and too few would ever be finished.
            self.hazards = replace(self.hazards, read_fault=self.hazards.read_fault / 3)
        elif theme == "importing":
            self.features = self.features.with_long_import()
        elif theme:
            self.features = self.features.with_processor(theme, self.rng)
            if "paypal" in self.features.processors:  # So does a capture.
                self.hazards = replace(self.hazards, read_fault=self.hazards.read_fault / 2)
        # A claim that a cap denies never comes to race for a line.
        has_shop, has_actions = self.features.shop, self.features.actions
        caps = self.rng.choices(merchant.CAPS, [1, 1, 8 if has_shop or has_actions else 2])[0]
        if caps is merchant.CAPS[-1] and self.chance(0.15 if has_shop else 0.5):
            caps = replace(caps, **self.rng.choice(merchant.SHORTER_CAPS))
        if self.features.spared and self.chance(0.6):
            caps = replace(caps, all_agents_daily=None, all_agents_rolling=())
        self.evidence = Evidence(caps, has_order_rules=has_shop and self.chance(0.35))
        if self.features.lists_late:
            self.evidence.frequent = self.rng.choice([2, 3, 5])
        self.is_import_stalled = self.features.long_import
        self.trace = []
        self.tally = Counter()
        # The moments at which a process could have crashed, and the one at which it must.
        self.steps = 0
        self.crash_at = crash_at

    def now(self):
        return _START + self.loop.time()

    def clock(self):
        """The gateways' clock. The processors' and the monotonic one are always true."""
        return datetime.fromtimestamp(self.now() + self.evidence.clock_errors[-1][1], UTC)

    def set_clock(self, ahead_by):
        self.evidence.clock_errors.append((self.now(), ahead_by))
        self.note("clock", "ahead" if ahead_by > 0 else "behind" if ahead_by else "right", ahead_by)

    def chance(self, probability):
        return self.rng.random() < probability

    def recent(self, things):
        """One of them, and more likely a late one."""
        return things[int(len(things) * (1 - self.rng.random() ** 2)) % len(things)]

    def latency(self):
        """Mostly a millisecond or so, and at times a hundred: enough to reorder anything."""
        return 0.0005 * 300 ** (self.rng.random() ** 2)

    def note(self, group, what, detail=""):
        self.tally[group, what] += 1
        self.trace.append((self.loop.time(), group, what, detail))

    def complain(self, text):
        self.note("complaints", "complaint", text)
        self.evidence.complaints.append(text)
