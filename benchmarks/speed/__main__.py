"""What a judged, durable refund costs, beside the same two calls made directly and through proxies.

uv run python -m benchmarks.speed --mitmdump PATH --ctrlrun PATH
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.speed.bench import Bench
from benchmarks.speed.database import distance, lock, replicas, round_trips
from benchmarks.speed.first_refund import first_refund
from benchmarks.speed.history import busy_customer, busy_payment, scale
from benchmarks.speed.mcp import mcp, peer
from benchmarks.speed.process import memory, soak, startup
from benchmarks.speed.proxies import latency, throughput
from benchmarks.speed.realistic import realistic

PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(throughput, latency, mcp, peer, realistic),
        *(round_trips, distance, replicas, lock),
        *(busy_customer, busy_payment, first_refund, scale),
        *(startup, memory, soak),
    )
}
# The options that name other programs, and the parts that run them.
PROGRAMS = {
    "nginx": {"throughput", "latency"},
    "mitmdump": {"throughput", "latency"},
    "ctrlrun": {"peer"},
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
    parser.add_argument("--seconds", type=float, default=3, help="the length of each run")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--soak-minutes", type=float, default=3)
    parser.add_argument("--directory", default=".", help="where the ledger goes: use a real disk")
    parser.add_argument("--nginx", default="nginx")
    parser.add_argument("--mitmdump", default="mitmdump", help="install it apart: pipx, or uv tool")
    parser.add_argument("--ctrlrun", default="ctrlrun", help="likewise, as ctrlrun[gateway]")
    parser.add_argument("--past-refunds", type=int, default=100_000, help="for first-refund")
    parser.add_argument("--patience", type=float, default=60, help="seconds, for first-refund")
    options = parser.parse_args()
    for option, parts in PROGRAMS.items():
        if parts & set(options.only):
            if (found := shutil.which(program := getattr(options, option))) is None:
                parser.error(f"{program} was not found; install it, or give its path")
            setattr(options, option, Path(found).absolute())

    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=options.directory) as scratch:
        directory = Path(scratch).resolve()
        print(f"{os.cpu_count()} cores; a disk flush takes {flush_ms(directory):.2f} ms")
        for name in options.only:
            began = time.perf_counter()
            print(f"\n# {name}", flush=True)
            with ExitStack() as stack:
                own = stack.enter_context(tempfile.TemporaryDirectory(dir=directory))
                PARTS[name](Bench(options, Path(own), stack))
            print(f"({time.perf_counter() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
