"""How long each console page takes on a large ledger, and what browsing costs refunds.

uv run python -m benchmarks.console
"""

import argparse
import itertools
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx

from benchmarks import servers
from benchmarks.fill import HOLDING_RULE, fill
from benchmarks.ratios import spread
from benchmarks.refunds import judged
from gateway.auth import keys
from gateway.domain.time import system_clock

LIMIT_MS = 200
CALLERS = 32
# Faster than anyone reads.
PAGES_A_SECOND = 2


def pages(browser: httpx.Client) -> list[str]:
    def first_refund(listing: str) -> str:
        return re.search(r'href="/console(/refunds/\w+)"', browser.get(listing).text)[1]

    long_ago = f"{system_clock() - timedelta(days=300):%Y-%m-%d}"
    return [
        *("/", "/?agent=nobody", "/attention", "/agents", "/rules?days=90"),
        *(f"/rules/{HOLDING_RULE}", "/returns", "/credit", "/export", "/refunds"),
        *(
            "/refunds?agent=billing-bot",
            "/refunds?agent=nobody",
            "/refunds?agent=nobody&state=denied",
        ),
        *("/refunds?agent=*outside", "/refunds?agent=*outside&state=denied"),
        *("/refunds?state=rejected", "/refunds?state=unknown", "/refunds?state=sending"),
        f"/refunds?to={long_ago}&state=succeeded",
        *map(first_refund, ("/", f"/refunds?to={long_ago}", "/refunds?agent=*outside")),
    ]


def time_ms(browser: httpx.Client, path: str) -> float:
    began = time.perf_counter()
    browser.get(path).raise_for_status()
    return (time.perf_counter() - began) * 1000


@contextmanager
def meanwhile(activity: Callable[[threading.Event], None]) -> Iterator[None]:
    stop = threading.Event()
    (thread := threading.Thread(target=activity, args=(stop,))).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--refunds", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=4, help="the length of each run")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--directory", default=".", help="where the ledger goes: 8 GB a million")
    options = parser.parse_args()

    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix=".benchmark-", dir=options.directory)
        directory, began = Path(stack.enter_context(scratch)).resolve(), time.perf_counter()
        fill(directory / "data", options.refunds)
        os.sync()
        size, took = (directory / "data" / "ledger.db").stat().st_size, time.perf_counter() - began
        print(f"{options.refunds:,} refunds, {size / 1e9:.1f} GB, filled in {took:.0f} s")
        print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f}")

        upstream, key = servers.start_upstream(stack), keys.new_key(live=False)
        config = servers.write_config(directory, upstream)
        with config.open("a") as file:
            file.write(f'\n[approvers.reader]\nkey_sha256 = ["{keys.hash_key(key)}"]\n')
        gateway = servers.start_gateway(stack, config)
        url = f"http://127.0.0.1:{gateway.port}/console"
        browser = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))
        browser.post("/sign-in", data={"key": key})

        paths, slowest = pages(browser), 0.0
        for path in paths:
            times = [time_ms(browser, path) for _ in range(7)]
            slowest = max(slowest, median(times))
            print(f"{median(times):6.1f} ms (first {times[0]:6.1f})  {path}")
        export = f"/export.csv?month={system_clock().replace(day=1) - timedelta(days=1):%Y-%m}"
        began, lines = time.perf_counter(), browser.get(export).text.count("\n")
        print(f"Last month's CSV: {lines:,} lines in {time.perf_counter() - began:.1f} s")
        # A hold's page reads its payment, which would upset the count of the upstream's reads.
        in_turn = itertools.cycle(path for path in paths if not path.startswith("/refunds/"))

        def browse(stop: threading.Event) -> None:
            while not stop.wait(1 / PAGES_A_SECOND):
                browser.get(next(in_turn))

        def download(stop: threading.Event) -> None:
            while not stop.is_set():
                with browser.stream("GET", export) as answer:
                    any(stop.is_set() for _ in answer.iter_raw())

        def rate(activity: Callable[[threading.Event], None]) -> float:
            with meanwhile(activity):
                return judged([gateway], upstream, CALLERS, options.seconds).per_second

        judged([gateway], upstream, CALLERS, 1)
        rounds = [
            (rate(browse), rate(lambda stop: None), rate(download)) for _ in range(options.rounds)
        ]
        print(f"Refunds a second with nobody browsing: {median(r[1] for r in rounds):,.0f}")
        print(f"Over that, while browsing: {spread([r[0] / r[1] for r in rounds])}")
        print(f"Over that, while downloading: {spread([r[2] / r[1] for r in rounds])}")
    if slowest >= LIMIT_MS:
        sys.exit(f"A page took {slowest:.0f} ms.")


if __name__ == "__main__":
    main()
