"""Refunds over MCP, beside the Stripe surface and beside CTRLRun's MCP gateway."""

import subprocess
import sys
from collections import defaultdict
from functools import partial
from statistics import median

import uvloop

from benchmarks import ctrlrun, servers
from benchmarks.load import Measurement, measure
from benchmarks.ratios import over
from benchmarks.refunds import OLDER_MCP, judged, one_refund, one_tool_call
from benchmarks.servers import Server
from benchmarks.speed.bench import CALLERS, Bench

# Its threads contend for one SQLite writer, so fewer callers suit it. But each answer waits 40 ms
# for a delayed ACK, so with very few it is idle.
PEER_CALLERS = (12, CALLERS)


def mcp(bench: Bench) -> None:
    upstream = servers.start_upstream(bench.stack)
    gateway = bench.gateway("mcp", upstream)
    ways = {
        "Stripe surface": one_refund,
        "MCP": one_tool_call,
        f"MCP of {OLDER_MCP}": partial(one_tool_call, OLDER_MCP),
    }
    rates, cpu = defaultdict(list), defaultdict(list)
    judged([gateway], upstream, CALLERS, 1, *ways.values())
    for _ in range(bench.options.rounds):
        for name, way in ways.items():
            before = gateway.cpu_seconds()
            run = judged([gateway], upstream, CALLERS, bench.options.seconds, way)
            rates[name].append(run.per_second)
            cpu[name].append((gateway.cpu_seconds() - before) / run.refunds * 1000)
    for name in ways:
        ratio = f"; {over(rates[name], rates['Stripe surface'])}" if "MCP" in name else ""
        print(f"{name}: {median(rates[name]):,.0f}/s, {median(cpu[name]):.2f} ms of CPU{ratio}")


def peer(bench: Bench) -> None:
    program, seconds = bench.options.ctrlrun, bench.options.seconds
    print(subprocess.check_output([program, "--version"], text=True).strip())
    upstream = servers.start_upstream(bench.stack)
    gateway = bench.gateway("mcp", upstream)
    peers = {
        name: ctrlrun.start(bench.stack, program, bench.directory / name, upstream, certificates)
        for name, certificates in (("as installed", True), ("with no CA bundle", False))
    }
    judged([gateway], upstream, CALLERS, 1, one_tool_call)
    for one in peers.values():
        _forwarded(one, upstream, min(PEER_CALLERS), 1)
    ours, rates, cpu = [], defaultdict(list), defaultdict(list)
    for _ in range(bench.options.rounds):
        ours.append(judged([gateway], upstream, CALLERS, seconds, one_tool_call).per_second)
        for name, one in peers.items():
            for callers in PEER_CALLERS:
                before = one.cpu_seconds()
                run = _forwarded(one, upstream, callers, seconds / 2)
                rates[name, callers].append(run.per_second)
                cpu[name, callers].append((one.cpu_seconds() - before) / run.refunds * 1000)
    print(f"The gateway over MCP, {CALLERS} callers: {median(ours):,.0f}/s")
    for (name, callers), theirs in rates.items():
        ratio = over(ours, theirs, 1)
        print(
            f"CTRLRun {name}, {callers} callers: {median(theirs):,.0f}/s, "
            f"{median(cpu[name, callers]):.1f} ms of CPU; the gateway over it {ratio}"
        )
    receipts = sum(ctrlrun.committed(bench.directory / name) for name in peers)
    if receipts != (calls := servers.upstream_counts(upstream)["tools"]):
        sys.exit(f"CTRLRun forwarded {calls} calls, but has receipts of {receipts}")


def _forwarded(peer: Server, upstream: Server, callers: int, seconds: float) -> Measurement:
    before = servers.upstream_counts(upstream)["tools"]
    run = uvloop.run(measure([peer.port], [one_tool_call], callers, seconds))
    if (calls := servers.upstream_counts(upstream)["tools"] - before) != run.refunds:
        sys.exit(f"{run.refunds} refunds through CTRLRun made {calls} calls")
    return run
