"""The simulation, at a small size. See docs/develop/testing.md."""

import ast
import functools
import hashlib
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from gateway.domain.actions import Verb
from tests.helpers.paths import ROOT
from tests.helpers.processes import environment
from tests.system.simulation import evidence, model, sabotage, shop, upstream
from tests.system.simulation.scenario import crash_at_every_step, simulate
from tests.system.simulation.world import seeds_from

SEEDS = range(300)
SHARD_SIZE = 25
QUICK_SEEDS = 25

# What the seeds must have exercised, so that a change cannot make them pass by doing nothing.
EXERCISED = {
    "runs": [
        f"{kinds}, gateways: {size}"
        for kinds in ("stripe", "square", "paypal", "adyen", "paypal and stripe and adyen")
        for size in (1, 2)
    ],
    "paypal": ["tokens revoked", "an order answered with 404", "an order answered with 500"],
    "adyen": [
        *(
            f"{what}, {answer}"
            for what in ("a batch", "an altered copy", "an altered copy, first")
            for answer in ("accepted", "not accepted")
        ),
        *("a batch with a forged item, not accepted", "a rejection that a restore lost"),
    ],
    "import report": ["imported"],
    "crashes": [
        *(
            f"{moment} a {call}"
            for moment in ("before", "during", "after")
            for call in ("read", "send")
        ),
        *(
            f"{moment} commit of {step}"
            for moment in ("before", "after")
            for step in ("submit", "attempt", "record_lookup")
        ),
    ],
    "faults on reads": upstream.FAULTS.keys() - {upstream.HELD},
    "faults on writes": upstream.FAULTS,
    "sends": ["again, under the same key"],
    "answers": [
        *("held (replay)", "unknown (replay)", "succeeded (duplicate)", "partially_paid"),
        *("Conflict", "return_already_used", "return_rejected", "Unauthenticated"),
    ],
    "override": ["succeeded", "held", "not_overridable"],
    "redeem": ["redeemed", "replayed", "insufficient_credit", "credit_revoked"],
    "returns": ["for a refund", "completed", "failed_inspection", "lapsed"],
    "clock": ["ahead", "behind"],
    "outages": ["down", "hanging", "sat out, caught up", "sat out, behind"],
    "alerts": ["refund.recovered", "refund.unfunded", "return.unpaid"],
    "sales": ["partly captured", "pending debit", "eCheck", "guest's card"],
    "rulings": ["approve, taken", "approve less, taken", "approve, too late", "reject, taken"],
    "forecasts": ["after a change", "override a part of a denial", "override all of a hold"],
    "rules matched": [
        *("gateway.frozen", "gateway.cap.daily", "gateway.cap.all-agents.daily"),
        *("gateway.cap.hourly", "gateway.cap.rolling-20m", "gateway.cap.all-agents.rolling-130m"),
        *("generous", "unfulfilled", "habitual", "frequent"),
        *(f"gateway.action.{check}" for check in ("unpriced", "already-given", "unused-time")),
    ],
    "orders": [
        *("paid at stripe and stripe", "paid at stripe and square", "none for a payment"),
        *("paid at paypal and stripe", "paid at adyen and stripe"),
        *("with a free line", "with a sku on two lines"),
    ],
    "shop": ["changes a status", "refunds a line", "follows the gateway"],
    "shop's answers": shop.FAULTS,
    "claims judged": [
        *(
            f"items, order read: {end}"
            for end in ("already-refunded", "not-on-order", "unverified")
        ),
        "items, order unread or none: unverified",
    ],
    "claims sent": [
        *(f"{form} for items" for form in ("refund", "split", "store credit", "credit note")),
        *("refund for items, priced", "refund for a cancellation, priced", "refund for a return"),
        "store credit for a conversion",
    ],
    "make key": ["by id", "by email"],
    "end key": ["ended"],
    "strangers": [
        *("their payment", "their return", "their idempotency key", "credit for their refund"),
        *("poll", "cancel", "list", "open a return", "read return", "read credit"),
        *("repeat, same key", "repeat, processor down", "answers compared"),
    ],
    "payouts": [
        *("stripe refund, sent", "square refund, sent", "stripe refund, outside"),
        *(f"{kind} refund, {how}" for kind in ("paypal", "adyen") for how in ("sent", "outside")),
        *("stripe mixed note, sent", "stripe mixed note, outside", "stripe balance credit, sent"),
        *("store credit, for a return", "store credit, in place of a refund"),
        "succeeded, then failed",
    ],
    "webhooks": ["new", "duplicate", "lost"],
    "operators": ["resolve as not paid", "restore", "restore a snapshot"],
    "release": ["done"],
    "actions done": list(Verb),
    "acts": ["cancel_now, outside", "discount, outside"],
    "targets": ["renewed"],
    "act": [
        *("held (replay)", "unknown (replay)", "succeeded (replay)", "IdempotencyConflict"),
        *("action_in_progress", "action_not_possible", "nothing_to_refund", "resource_missing"),
    ],
    "final states": ["expired", "cancelled"],
}

# Between them these reach all of that. Tried first, so stale ones only cost time.
EXERCISING = (
    *(0, 1, 5, 16, 18, 30, 52, 71, 74, 81, 82, 101, 108, 115, 169, 224),
    *(245, 281, 306, 339, 509, 561, 566, 579, 631, 636, 926, 1039, 1199, 3636),
)

# Tried first. A stale one only costs time: `scripts/simulate --sabotage --seeds 1500` prints anew.
CAUGHT_AT = {
    "reservation": 6,
    "repeat-check": 2,
    "stable-key": 33,
    "key-lifetime": 162,
    "proof": 3,
    "claims": 2,
    "credit-freeze": 126,
    "schedules": 607,
    "quorum": 17,
    "reversals": 18,
    "pending-payments": 126,
    "line-balances": 46,
    "other-payments": 128,
    "unlinked-payments": 52,
    "unpriced-claims": 52,
    "unverified-claims": 13,
    "shop-refunds": 20,
    "line-release": 8,
    "ownership": 7,
    "record-ownership": 5,
    "repeat-ownership": 7,
    "key-namespaces": 15,
    "key-ending": 156,
    "hourly-caps": 34,
    "rolling-caps": 40,
    "read-ahead": 0,
    "payer-totals": 33,
    "one-at-a-time": 479,
    "already-given": 179,
    "unused-time": 239,
    "unpriced-actions": 69,
    "earlier-refunds": 179,
    "written-off-debts": 19,
    "risen-value": 279,
    "target-version": 349,
    "proof-of-action": 999,
    "half-done": 459,
    "restored-holds": 129,
    "receipts": 129,
    "request-id": 121,
    "search-wait": 2521,
    "one-address": 1101,
    "adyen-key": 6,
    "acknowledgement": 6,
    "rejections": 6,
    "report-wait": 2016,
    "every-item": 46,
    "replays": 1056,
    "unsigned-payers": 516,
    "history-on-demand": 33,
}


@functools.cache
def result_of(seed):
    return simulate(seed, keep_trace=False)


def check(results):
    for result in results:
        assert not result.violations, result.replay_command


def shards():
    for first in SEEDS[::SHARD_SIZE]:
        seeds = SEEDS[first : first + SHARD_SIZE]
        marks = [pytest.mark.slow] if first >= QUICK_SEEDS else []
        yield pytest.param(seeds, id=f"{seeds[0]}-{seeds[-1]}", marks=marks)


@pytest.mark.parametrize("seeds", list(shards()))
def test_the_promises_hold_through_faults_and_crashes(seeds):
    check(map(result_of, seeds))


@pytest.mark.slow
def test_the_seeds_exercise_every_listed_fault():
    wanted = [(group, what) for group in EXERCISED for what in EXERCISED[group]]
    tally = Counter()
    # So few of them have actions, PayPal or Adyen that something rare may need some more.
    for seed in (*EXERCISING, *SEEDS, *seeds_from(len(SEEDS), 300, ["actions", "paypal", "adyen"])):
        check([result := result_of(seed)])
        tally.update(result.tally)
        if all(tally[one] for one in wanted):
            break

    assert [one for one in wanted if not tally[one]] == []


@pytest.mark.slow
def test_a_crash_can_be_put_at_any_step():
    results = list(crash_at_every_step(4, stride=10))

    check(results)
    assert len(results) > 5
    assert all(any(group == "crashes" for group, _ in result.tally) for result in results)


@pytest.mark.slow
@pytest.mark.parametrize("safeguard", sabotage.SAFEGUARDS)
def test_the_model_notices_when_a_safeguard_is_taken_out(safeguard):
    catch = partial(sabotage.first_catch, safeguard)

    assert catch(CAUGHT_AT.get(safeguard, 0), count=1) or catch(0, count=5 * len(SEEDS))


@pytest.mark.slow
def test_a_seed_replays_exactly_even_in_another_process():
    seeds = range(1, 10)
    traces = [repr(simulate(seed).trace) for seed in seeds]
    script = (
        "import hashlib; from tests.system.simulation.scenario import simulate\n"
        f"for seed in reversed({seeds}):\n"
        "    print(hashlib.sha256(repr(simulate(seed).trace).encode()).hexdigest())"
    )

    elsewhere = subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT,
        env=environment(PYTHONHASHSEED="1"),
        capture_output=True,
        text=True,
        check=True,
    )

    digests = [hashlib.sha256(trace.encode()).hexdigest() for trace in reversed(traces)]
    assert elsewhere.stdout.split() == digests
    assert len(set(digests)) == len(seeds)


def test_the_model_shares_no_code_with_the_gateway():
    files = [Path(evidence.__file__), *Path(model.__file__).parent.glob("*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]

    assert not [line for line in imports if "gateway" in line]
    assert all("evidence" in line or ".model" in line for line in imports if "tests" in line)
