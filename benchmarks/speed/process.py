"""The process itself: how soon it is ready, and how much memory it keeps."""

import subprocess
import time
from contextlib import ExitStack
from statistics import median

from benchmarks import servers
from benchmarks.refunds import judged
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


def soak(bench: Bench) -> None:
    upstream = servers.start_upstream(bench.stack)
    gateway, samples, paid = bench.gateway("soak", upstream), [], 0
    for _ in range(10):
        paid += judged([gateway], upstream, CALLERS, bench.options.soak_minutes * 6).refunds
        samples.append(gateway.memory_mb())
    print(f"Memory in MB after each tenth of {paid:,} refunds:", *(f"{mb:.1f}" for mb in samples))
