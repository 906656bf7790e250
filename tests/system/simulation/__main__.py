"""Run the pipeline through seeded faults and crashes, and check its promises."""

import argparse
import itertools
import json
import multiprocessing
import sys
from collections import Counter
from functools import partial

from tests.system.simulation import sabotage
from tests.system.simulation.scenario import crash_at_every_step, simulate
from tests.system.simulation.world import ENDINGS, seeds_from


def main():
    parser = argparse.ArgumentParser(prog="scripts/simulate", description=__doc__)
    parser.add_argument("--seeds", type=int, default=300, help="how many to run (default: 300)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--crash-at", type=int, metavar="STEP", help="add a crash at this step")
    parser.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="run the seeds in N processes"
    )
    for theme, digit in ENDINGS.items():
        only = f"run only the seeds that end in {digit}, which have {theme}"
        parser.add_argument(
            f"--{theme}", action="append_const", const=theme, dest="themes", help=only
        )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--replay", type=int, metavar="SEED", help="print one seed's whole trace")
    mode.add_argument("--sweep", type=int, metavar="SEED", help="crash at each step of one seed")
    mode.add_argument("--sabotage", action="store_true", help="take out each safeguard in turn")
    options = parser.parse_args()
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    seeds = seeds_from(options.first, options.seeds, options.themes)

    if options.replay is not None:
        return replay(simulate(options.replay, crash_at=options.crash_at))
    if options.sweep is not None:
        return summarise(crash_at_every_step(options.sweep))
    if options.sabotage:
        return take_out_safeguards(options.first, options.seeds, options.jobs)
    return summarise(
        each(
            partial(simulate, keep_trace=False, crash_at=options.crash_at), seeds, options.jobs, 10
        )
    )


def each(work, items, jobs, batch_size=1):
    """In order, so that the output is the same however many jobs there are."""
    if jobs == 1:
        yield from map(work, items)
        return
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        yield from pool.imap(work, items, batch_size)
        # Left to end by themselves, the workers remove their scratch directories.
        pool.close()
        pool.join()


def replay(result):
    for at, group, what, detail in result.trace:
        print(f"{at:11.4f}  {group}: {what}  {detail}".rstrip())
    for violation in result.violations:
        print(f"FAILED  {violation}")
    return not result.violations


def summarise(results):
    tally, runs, failures, seconds = Counter(), 0, 0, 0
    for result in results:
        tally.update(result.tally)
        runs += 1
        seconds += result.cpu_seconds
        if result.violations:
            failures += 1
            print(f"FAILED  {result.replay_command}\n  {result.violations[0]}", flush=True)
    for group, counts in itertools.groupby(sorted(tally.items()), lambda item: item[0][0]):
        counts = [(what, count) for (_, what), count in counts]
        print(f"\n{group}: {sum(count for _, count in counts):,}")
        print("\n".join(f"{count:10,}  {what}" for what, count in counts))
    print(f"\n{runs:,} runs, {failures:,} failed. {seconds / runs * 1000:.0f} ms of CPU each.")
    return not failures


def take_out_safeguards(first, count, jobs):
    found = each(partial(sabotage.first_catch, first=first, count=count), sabotage.SAFEGUARDS, jobs)
    catches = dict(zip(sabotage.SAFEGUARDS, found, strict=True))
    for name, catch in catches.items():
        print(f"{name}: caught at seed {catch[0]}, by {catch[1]}" if catch else f"{name}: MISSED")
    hints = {name: catch[0] for name, catch in catches.items() if catch}
    print(f"\nFor tests/system/test_simulation.py:\nCAUGHT_AT = {json.dumps(hints)}")
    return all(catches.values())


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
