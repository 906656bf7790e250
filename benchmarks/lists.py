"""What a long list adds to a verdict, and how long it takes to load.

The same rule is judged against a list of 10 entries and one of 100,000, in turns, so that a busy
machine slows both alike.
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from gateway.config.lists import load_list
from gateway.policy.caps import Usage
from gateway.policy.judge import Policy, judge
from gateway.policy.packs import Rule
from gateway.policy.testing.casefile import StatedCase
from gateway.policy.testing.scenario import PROCESSOR, stage

SIZES = (10, 100_000)
ROUNDS = 15
VERDICTS = 500


def policy_with(size: int) -> Policy:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "blocked.txt")
        path.write_text("".join(f"Buyer{number}@example.com\n" for number in range(size)))
        started = time.perf_counter()
        entries = load_list(path)
    print(f"{size:>9,} entries load in {(time.perf_counter() - started) * 1e3:,.1f} ms")
    rule = {"id": "blocked", "when": "customer.email in lists.blocked", "action": "deny"}
    policy = Policy(processors=frozenset([PROCESSOR]), lists={"blocked": entries})
    return replace(policy, rules=(Rule.model_validate(rule),))


def microseconds_a_verdict(policy: Policy) -> float:
    case, _ = stage({}, StatedCase(name="any", verdict="allow"), "USD")
    started = time.perf_counter()
    for _ in range(VERDICTS):
        judge([case], Usage(), policy)
    return (time.perf_counter() - started) / VERDICTS * 1e6


def main() -> None:
    policies = [policy_with(size) for size in SIZES]
    rounds = [list(map(microseconds_a_verdict, policies)) for _ in range(ROUNDS)]
    for size, times in zip(SIZES, zip(*rounds, strict=True), strict=True):
        print(f"{size:>9,} entries: {statistics.median(times):,.0f} microseconds a verdict")
    print(f"Ratio: {statistics.median(long / short for short, long in rounds):.2f}")


if __name__ == "__main__":
    main()
