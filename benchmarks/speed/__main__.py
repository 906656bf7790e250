"""What a judged, durable refund costs, beside the same two calls made directly and through proxies.

uv run python -m benchmarks.speed --mitmdump PATH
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
from benchmarks.speed.history import scale
from benchmarks.speed.process import soak, startup
from benchmarks.speed.proxies import latency, throughput

PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__.replace("_", "-"): part
    for part in (throughput, latency, scale, startup, round_trips, distance, replicas, lock, soak)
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
    options = parser.parse_args()
    if {"throughput", "latency"} & set(options.only):
        for program in (options.nginx, options.mitmdump):
            if shutil.which(program) is None:
                parser.error(f"{program} was not found; install it, or give its path")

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
