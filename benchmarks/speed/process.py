"""The process itself: how soon it is ready, and how much memory it keeps."""

import subprocess
import sys
import time
from contextlib import ExitStack
from statistics import median

from benchmarks import servers
from benchmarks.load import ask
from benchmarks.refunds import judged, mcp_call, one_refund, one_tool_call
from benchmarks.speed.bench import CALLERS, Bench


def startup(bench: Bench) -> None:
    upstream, helps, starts = servers.start_upstream(bench.stack), [], []
    config = servers.write_config(bench.directory / "startup", upstream)
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run([*servers.GATEWAY, "--help"], check=True, capture_output=True)
        helps.append(time.perf_counter() - began)
        with ExitStack() as stack:
            starts.append(servers.start_gateway(stack, config).seconds_to_ready)
    print(f"--help {median(helps):.2f} s; serve until ready {median(starts):.2f} s")


def memory(bench: Bench) -> None:
    upstream = servers.start_upstream(bench.stack)
    gateway = bench.gateway("memory", upstream)
    ready = gateway.memory_mb()
    judged([gateway], upstream, CALLERS, bench.options.seconds)
    without_mcp = gateway.memory_mb()
    if b'"stripe_refund"' not in ask(gateway.port, mcp_call("tools/list", {}))[1]:
        sys.exit("MCP did not list its tools")
    judged([gateway], upstream, CALLERS, bench.options.seconds, one_tool_call)
    print(
        f"Resident: {ready:.0f} MB when ready, {without_mcp:.0f} MB after refunds, and "
        f"{gateway.memory_mb():.0f} MB after listing MCP's tools and refunds over MCP"
    )


def soak(bench: Bench) -> None:
    """Half the callers use MCP."""
    upstream = servers.start_upstream(bench.stack)
    gateway, samples, paid = bench.gateway("soak", upstream), [], 0
    for _ in range(10):
        seconds = bench.options.soak_minutes * 6
        paid += judged([gateway], upstream, CALLERS, seconds, one_refund, one_tool_call).refunds
        samples.append(gateway.memory_mb())
    print(f"Memory in MB after each tenth of {paid:,} refunds:", *(f"{mb:.1f}" for mb in samples))
