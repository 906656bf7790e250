"""What a judged, durable refund costs, beside the same two calls made directly and through proxies.

uv run python -m benchmarks.speed --mitmdump PATH
"""

import argparse
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import uvloop

from benchmarks import servers
from benchmarks.load import Measurement, encode, measure
from benchmarks.servers import Server

CALLERS = (32, 256)
SLOW_UPSTREAM_SECONDS = 0.1
LEDGER_SIZES = (10_000, 1_000_000)


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    directory: Path
    stack: ExitStack

    def gateway(self, name: str, upstream: Server, database_url: str | None = None) -> Server:
        config = servers.write_config(self.directory / name, upstream, database_url)
        return servers.start_gateway(self.stack, config)

    def proxies(self, upstream: Server) -> dict[str, Server]:
        stack, directory, options = self.stack, self.directory, self.options
        return {
            "direct": upstream,
            "nginx": servers.start_nginx(stack, options.nginx, directory, upstream),
            "mitmproxy": servers.start_mitmproxy(stack, options.mitmdump, directory, upstream),
        }


def refund_call(charge: str) -> bytes:
    headers = {
        "Authorization": f"Bearer {servers.KEY}",
        "Content-Type": "application/x-www-form-urlencoded",
        "Idempotency-Key": secrets.token_hex(16),
    }
    return encode("POST", "/v1/refunds", headers, f"charge={charge}&amount=1000&metadata[ticket]=1")


def one_refund() -> list[bytes]:
    return [refund_call(f"ch_{secrets.token_hex(12)}")]


def both_calls() -> list[bytes]:
    charge = f"ch_{secrets.token_hex(12)}"
    return [encode("GET", f"/v1/charges/{charge}", {}), refund_call(charge)]


def proxied(server: Server, callers: int, seconds: float) -> Measurement:
    return uvloop.run(measure([server.port], both_calls, callers, seconds))


def judged(gateways: list[Server], upstream: Server, callers: int, seconds: float) -> Measurement:
    before = servers.upstream_calls(upstream)
    result = uvloop.run(measure([one.port for one in gateways], one_refund, callers, seconds))
    calls = [now - then for now, then in zip(servers.upstream_calls(upstream), before, strict=True)]
    if calls != [result.refunds] * 2:
        sys.exit(f"{result.refunds} refunds made {calls[0]} reads and {calls[1]} writes")
    return result


def spread(ratios: list[float], digits: int = 2) -> str:
    low, middle, high = (f"{r:.{digits}f}" for r in (min(ratios), median(ratios), max(ratios)))
    return f"{middle}x ({low} to {high})"


def throughput(bench: Bench) -> None:
    upstream, seconds = servers.start_upstream(bench.stack), bench.options.seconds
    proxies, gateway = bench.proxies(upstream), bench.gateway("throughput", upstream)
    paid = judged([gateway], upstream, max(CALLERS), 1).refunds  # Warms up.
    proxied(proxies["mitmproxy"], min(CALLERS), 1)
    for callers in CALLERS:
        rates = defaultdict(list)
        for _ in range(bench.options.rounds):
            for name, server in proxies.items():
                length = seconds if name == "mitmproxy" else 1
                rates[name].append(proxied(server, callers, length).per_second)
            run = judged([gateway], upstream, callers, seconds)
            rates["gateway"].append(run.per_second)
            paid += run.refunds
        ratios = [a / b for a, b in zip(rates["gateway"], rates["mitmproxy"], strict=True)]
        figures = ", ".join(f"{name} {median(runs):,.0f}/s" for name, runs in rates.items())
        print(f"{callers} callers: {figures}; gateway over mitmproxy {spread(ratios)}")

    with closing(sqlite3.connect(bench.directory / "throughput/data/ledger.db")) as ledger:
        states = ledger.execute("SELECT state, COUNT(*) FROM movements GROUP BY 1").fetchall()
    if states != [("succeeded", paid)]:
        sys.exit(f"{paid} refunds were answered, but the ledger has {states}")
    print(f"All {paid:,} refunds are in the ledger, each from one read and one write.")


def latency(bench: Bench) -> None:
    upstream = servers.start_upstream(bench.stack, SLOW_UPSTREAM_SECONDS)
    proxies, gateway = bench.proxies(upstream), bench.gateway("latency", upstream)
    judged([gateway], upstream, 1, 1)
    for callers in (1, min(CALLERS)):
        medians = defaultdict(list)
        for _ in range(bench.options.rounds):
            for name, server in proxies.items():
                medians[name].append(proxied(server, callers, 3).median_ms)
            medians["gateway"].append(judged([gateway], upstream, callers, 3).median_ms)
        direct = medians.pop("direct")
        figures = ", ".join(
            f"{name} {spread([a / b for a, b in zip(runs, direct, strict=True)], 3)}"
            for name, runs in medians.items()
        )
        print(f"100 ms upstream, {callers} calling: direct {median(direct):.1f} ms; {figures}")


def scale(bench: Bench) -> None:
    from benchmarks.fill import fill

    upstream, gateways = servers.start_upstream(bench.stack), []
    for size in LEDGER_SIZES:
        fill(bench.directory / f"ledger-{size}" / "data", size)
        gateways.append(bench.gateway(f"ledger-{size}", upstream))
        judged(gateways[-1:], upstream, min(CALLERS), 1)
    ratios = []
    for _ in range(bench.options.rounds):
        # Short runs, since each adds to a ledger whose size is the point.
        small, large = (judged([one], upstream, min(CALLERS), 2).per_second for one in gateways)
        ratios.append(small / large)
    print(f"A refund with {LEDGER_SIZES[1]:,} in the ledger, over {LEDGER_SIZES[0]:,}:", end=" ")
    print(f"{spread(ratios)}; ready in {gateways[1].seconds_to_ready:.2f} s")


def soak(bench: Bench) -> None:
    upstream = servers.start_upstream(bench.stack)
    gateway, samples, paid = bench.gateway("soak", upstream), [], 0
    for _ in range(10):
        paid += judged([gateway], upstream, min(CALLERS), bench.options.soak_minutes * 6).refunds
        samples.append(gateway.memory_mb())
    print(f"Memory in MB after each tenth of {paid:,} refunds:", *(f"{mb:.1f}" for mb in samples))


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


def replicas(bench: Bench) -> None:
    from tests.helpers.postgres import Postgres

    postgres = bench.stack.enter_context(closing(Postgres(durable=True)))
    upstream, url = servers.start_upstream(bench.stack), postgres.new_url()
    shared = [bench.gateway("replicas", upstream, url) for _ in range(3)]
    rivals = {"SQLite": [bench.gateway("alone", upstream)], "1": shared[:1], "3": shared}
    rates, busy = defaultdict(list), defaultdict(list)
    judged(shared, upstream, min(CALLERS), 1)
    for _ in range(bench.options.rounds):
        for name, group in rivals.items():
            before = sum(one.cpu_seconds() for one in group)
            run = judged(group, upstream, 3 * min(CALLERS), bench.options.seconds)
            rates[name].append(run.per_second)
            busy[name].append((sum(one.cpu_seconds() for one in group) - before) / run.refunds)
    for name in ("1", "3"):
        ratios = [a / b for a, b in zip(rates[name], rates["SQLite"], strict=True)]
        print(
            f"{name} on PostgreSQL: {median(rates[name]):,.0f}/s, {spread(ratios)} of one on "
            f"SQLite; {median(busy[name]) * 1000:.1f} ms of the gateway's CPU a refund"
        )


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part for part in (throughput, latency, scale, startup, replicas, soak)
}


def flush_ms(directory: Path) -> float:
    """What one commit costs on this disk. Near zero, the disk is not really being flushed."""
    durations = []
    with (directory / "flush-probe").open("wb", buffering=0) as file:
        for _ in range(100):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            durations.append(time.perf_counter() - began)
    return median(durations) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seconds", type=float, default=5, help="the length of each run")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--soak-minutes", type=float, default=10)
    parser.add_argument("--directory", default=".", help="where the ledger goes: use a real disk")
    parser.add_argument("--nginx", default="nginx")
    parser.add_argument("--mitmdump", default="mitmdump", help="install it apart: pipx, or uv tool")
    options = parser.parse_args()
    if {"throughput", "latency"} & set(options.only):
        for program in (options.nginx, options.mitmdump):
            if shutil.which(program) is None:
                parser.error(f"{program} was not found; install it, or give its path")

    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=options.directory) as scratch:
        directory = Path(scratch).resolve()
        print(f"{os.cpu_count()} cores; a disk flush takes {flush_ms(directory):.2f} ms")
        for name in options.only:
            with ExitStack() as stack:
                PARTS[name](Bench(options, directory, stack))


if __name__ == "__main__":
    main()
