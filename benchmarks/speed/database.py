"""The ledger in PostgreSQL: its round trips, its distance, its replicas and its write lock."""

import random
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median

import psycopg

from benchmarks import servers
from benchmarks.load import Script
from benchmarks.postgres import Database
from benchmarks.ratios import over
from benchmarks.refunds import check_paid_once, judged, one_refund, pay
from benchmarks.servers import Server
from benchmarks.speed.bench import CALLERS, Bench

WARM_UP_REFUNDS, LONE_REFUNDS = 20, 200
_IS_LOCKED = """
SELECT COUNT(*) > 0 FROM pg_locks
WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted
AND objid = current_schema()::regnamespace
"""


def round_trips(bench: Bench) -> None:
    database, upstream = Database(bench.stack), servers.start_upstream(bench.stack)
    gateway = bench.gateway("lone", upstream, database.distant(database.new_url()))
    print(database.describe_distance())
    print("A lone refund:", count_round_trips(database, gateway, upstream, one_refund))
    before = database.round_trips()
    time.sleep(2)
    print(f"Background jobs, when idle: {(database.round_trips() - before) / 2:.0f} a second")


def count_round_trips(
    database: Database, gateway: Server, upstream: Server, next_refund: Script
) -> str:
    """From each request to its answer. Background jobs add to some, so the median is taken."""
    judged([gateway], upstream, 1, 10, next_refund, most=WARM_UP_REFUNDS)
    calls, counts, durations = servers.upstream_calls(upstream), [], []
    for _ in range(LONE_REFUNDS):
        [request] = next_refund()
        time.sleep(0.01)
        before, began = database.round_trips(), time.perf_counter()
        pay(gateway, request)
        durations.append(time.perf_counter() - began)
        counts.append(database.round_trips() - before)
    check_paid_once(upstream, calls, LONE_REFUNDS)
    [(mode, times)] = Counter(counts).most_common(1)
    return (
        f"{median(counts):g} round trips and {median(durations) * 1000:.1f} ms, as the median of "
        f"{LONE_REFUNDS} ({times} took {mode}; the fewest was {min(counts)})"
    )


def distance(bench: Bench) -> None:
    database, upstream = Database(bench.stack), servers.start_upstream(bench.stack)
    print(database.describe_distance())
    rivals = {
        "SQLite": [bench.gateway("sqlite", upstream)],
        "loopback": [bench.gateway("near", upstream, database.new_url())],
        "1 ms away": [bench.gateway("far", upstream, database.distant(database.new_url()))],
    }
    rates = _compare(bench, database, upstream, rivals, CALLERS)
    print("1 ms away over loopback:", over(rates["1 ms away"], rates["loopback"]))
    print("Loopback over SQLite:", over(rates["loopback"], rates["SQLite"]))


def replicas(bench: Bench) -> None:
    database, upstream = Database(bench.stack), servers.start_upstream(bench.stack)
    # A ledger for each side, so that idle replicas do not run the jobs of the one that is alone.
    own, shared = (database.distant(database.new_url()) for _ in range(2))
    rivals = {
        "one": [bench.gateway("one", upstream, own)],
        "three": [bench.gateway("three", upstream, shared) for _ in range(3)],
    }
    rates = _compare(bench, database, upstream, rivals, 3 * CALLERS)
    print("Three replicas over one, 1 ms away:", over(rates["three"], rates["one"]))


def _compare(
    bench: Bench,
    database: Database,
    upstream: Server,
    rivals: dict[str, list[Server]],
    callers: int,
) -> dict[str, list[float]]:
    """Print what a refund costs each rival, and return the rates of their rounds."""

    def meters(group: list[Server]) -> list[float]:
        seconds = sum(one.cpu_seconds() for one in group), database.cpu_seconds()
        return [
            *(s * 1000 for s in (*seconds, database.relay.cpu_seconds())),
            database.round_trips(),
        ]

    rates, costs = defaultdict(list), defaultdict(list)
    for group in rivals.values():
        judged(group, upstream, callers, 1)
    for _ in range(bench.options.rounds):
        for name, group in rivals.items():
            before = meters(group)
            run = judged(group, upstream, callers, bench.options.seconds)
            rates[name].append(run.per_second)
            used = zip(meters(group), before, strict=True)
            costs[name].append([(now - then) / run.refunds for now, then in used])
    for name in rivals:
        gateway, server, relay, trips = map(median, zip(*costs[name], strict=True))
        relayed = (
            f", relay {relay:.2f}; {trips:.1f} round trips"
            if name not in ("SQLite", "loopback")
            else ""
        )
        print(
            f"{name}, {callers} callers: {median(rates[name]):,.0f}/s; ms of CPU a refund: gateway "
            f"{gateway:.2f}, PostgreSQL {server:.2f}{relayed}"
        )
    return rates


def lock(bench: Bench) -> None:
    """Apart from the other parts, since looking at the lock takes CPU from those who use it."""
    database, upstream = Database(bench.stack), servers.start_upstream(bench.stack)
    for name, reach in (("loopback", str), ("1 ms away", database.distant)):
        url = database.new_url()
        gateway = bench.gateway(name, upstream, reach(url))
        judged([gateway], upstream, CALLERS, 1)
        with psycopg.connect(url, autocommit=True) as sampler, ThreadPoolExecutor(1) as pool:

            def server_cpu(pid: int = sampler.info.backend_pid) -> float:
                return database.cpu_seconds() - servers.cpu_seconds(pid)

            before, seconds = server_cpu(), 3 * bench.options.seconds
            sampling = pool.submit(_sample_lock, sampler, seconds)
            run = judged([gateway], upstream, CALLERS, seconds)
            samples, cpu = sampling.result(), server_cpu() - before
        if not any(samples):
            sys.exit("the write lock was never seen in pg_locks")
        print(
            f"{name}: held in {mean(samples):.0%} of {len(samples):,} samples at "
            f"{run.per_second:,.0f}/s, so {mean(samples) / run.per_second * 1000:.2f} ms a refund; "
            f"{cpu / run.refunds * 1000:.2f} ms of PostgreSQL's CPU a refund"
        )


def _sample_lock(connection: psycopg.Connection, seconds: float) -> list[bool]:
    samples, ends_at = [], time.monotonic() + seconds
    while time.monotonic() < ends_at:
        samples.append(connection.execute(_IS_LOCKED).fetchone()[0])
        time.sleep(random.expovariate(200))  # At random, so as not to fall in step with the writer.
    return samples
