"""Run the pipeline through seeded faults and crashes, and check its promises."""

import argparse
import itertools
import sys
import time
from collections import Counter

from tests.system.simulation import sabotage
from tests.system.simulation.scenario import crash_at_every_step, simulate


def main():
    parser = argparse.ArgumentParser(prog="scripts/simulate", description=__doc__)
    parser.add_argument("--seeds", type=int, help="how many to run (default: 300)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--crash-at", type=int, metavar="STEP", help="add a crash at this step")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--replay", type=int, metavar="SEED", help="print one seed's whole trace")
    mode.add_argument("--sweep", type=int, metavar="SEED", help="crash at each step of one seed")
    mode.add_argument("--sabotage", action="store_true", help="take out each safeguard in turn")
    options = parser.parse_args()
    if options.seeds is not None and options.seeds < 1:
        parser.error("--seeds must be at least 1")
    seeds = range(options.first, options.first + (options.seeds or 300))

    if options.replay is not None:
        return replay(simulate(options.replay, crash_at=options.crash_at))
    if options.sweep is not None:
        return summarise(crash_at_every_step(options.sweep))
    if options.sabotage:
        return take_out_safeguards(seeds)
    return summarise(simulate(seed, crash_at=options.crash_at) for seed in seeds)


def replay(result):
    for at, group, what, detail in result.trace:
        print(f"{at:11.4f}  {group}: {what}  {detail}".rstrip())
    for violation in result.violations:
        print(f"FAILED  {violation}")
    return not result.violations


def summarise(results):
    tally, runs, failures, began = Counter(), 0, 0, time.process_time()
    for result in results:
        tally.update(result.tally)
        runs += 1
        if result.violations:
            failures += 1
            print(f"FAILED  {result.replay_command}\n  {result.violations[0]}", flush=True)
    for group, counts in itertools.groupby(sorted(tally.items()), lambda item: item[0][0]):
        counts = [(what, count) for (_, what), count in counts]
        print(f"\n{group}: {sum(count for _, count in counts):,}")
        print("\n".join(f"{count:10,}  {what}" for what, count in counts))
    each = (time.process_time() - began) / runs * 1000
    print(f"\n{runs:,} runs, {failures:,} failed. {each:.0f} ms of CPU each.")
    return not failures


def take_out_safeguards(seeds):
    catches = {name: sabotage.first_catch(name, seeds) for name in sabotage.SAFEGUARDS}
    for name, catch in catches.items():
        print(f"{name}: caught at seed {catch[0]}, by {catch[1]}" if catch else f"{name}: MISSED")
    return all(catches.values())


sys.exit(0 if main() else 1)
