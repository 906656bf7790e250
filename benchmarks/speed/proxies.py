"""The gateway beside the same two calls, made directly and through plain proxies."""

import sqlite3
import sys
from collections import defaultdict
from contextlib import closing
from statistics import median

import uvloop

from benchmarks import servers
from benchmarks.load import Measurement, encode, measure
from benchmarks.ratios import over
from benchmarks.refunds import judged, new_charge, refund_call
from benchmarks.servers import Server
from benchmarks.speed.bench import CALLERS, Bench

MANY_CALLERS = 256
SLOW_UPSTREAM_SECONDS = 0.1


def throughput(bench: Bench) -> None:
    upstream, seconds = servers.start_upstream(bench.stack), bench.options.seconds
    proxies, gateway = start_proxies(bench, upstream), bench.gateway("throughput", upstream)
    paid = judged([gateway], upstream, MANY_CALLERS, 1).refunds  # Warms up.
    proxied(proxies["mitmproxy"], CALLERS, 1)
    for callers in (CALLERS, MANY_CALLERS):
        rates = defaultdict(list)
        for _ in range(bench.options.rounds):
            for name, server in proxies.items():
                length = seconds if name == "mitmproxy" else 1
                rates[name].append(proxied(server, callers, length).per_second)
            run = judged([gateway], upstream, callers, seconds)
            rates["gateway"].append(run.per_second)
            paid += run.refunds
        ratio = over(rates["gateway"], rates["mitmproxy"])
        figures = ", ".join(f"{name} {median(runs):,.0f}/s" for name, runs in rates.items())
        print(f"{callers} callers: {figures}; gateway over mitmproxy {ratio}")

    with closing(sqlite3.connect(bench.directory / "throughput/data/ledger.db")) as ledger:
        states = ledger.execute("SELECT state, COUNT(*) FROM movements GROUP BY 1").fetchall()
    if states != [("succeeded", paid)]:
        sys.exit(f"{paid} refunds were answered, but the ledger has {states}")
    print(f"All {paid:,} refunds are in the ledger, each from one read and one write.")


def latency(bench: Bench) -> None:
    upstream = servers.start_upstream(bench.stack, SLOW_UPSTREAM_SECONDS)
    proxies, gateway = start_proxies(bench, upstream), bench.gateway("latency", upstream)
    judged([gateway], upstream, 1, 1)
    for callers in (1, CALLERS):
        medians = defaultdict(list)
        for _ in range(bench.options.rounds):
            for name, server in proxies.items():
                medians[name].append(proxied(server, callers, 2).median_ms)
            medians["gateway"].append(judged([gateway], upstream, callers, 2).median_ms)
        direct = medians.pop("direct")
        figures = ", ".join(f"{name} {over(runs, direct, 3)}" for name, runs in medians.items())
        print(f"100 ms upstream, {callers} calling: direct {median(direct):.1f} ms; {figures}")


def start_proxies(bench: Bench, upstream: Server) -> dict[str, Server]:
    stack, directory, options = bench.stack, bench.directory, bench.options
    return {
        "direct": upstream,
        "nginx": servers.start_nginx(stack, options.nginx, directory, upstream),
        "mitmproxy": servers.start_mitmproxy(stack, options.mitmdump, directory, upstream),
    }


def both_calls() -> list[bytes]:
    charge = new_charge()
    return [encode("GET", f"/v1/charges/{charge}", {}), refund_call(charge)]


def proxied(server: Server, callers: int, seconds: float) -> Measurement:
    return uvloop.run(measure([server.port], [both_calls], callers, seconds))
