"""How long searches take on a large ledger, how long its upgrade takes, and what indexing costs.

uv run python -m benchmarks.search
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx

from benchmarks import format_1, servers
from benchmarks.console import LIMIT_MS, time_ms
from benchmarks.fill import name_of
from gateway.auth import keys
from gateway.domain.time import system_clock
from gateway.ledger import (
    Transaction,
    open_ledger,
    postings,
    search_entries,
    search_signatures,
)
from gateway.ledger.queries import lookup, search
from tests.helpers.postgres import Postgres

# No search reads these, and copying them would take minutes.
_NOT_COPIED = ("journal", "idempotency_keys")


def searches() -> list[tuple[str, bool]]:
    """Each address, and whether it should find anything."""
    long_ago = f"{system_clock() - timedelta(days=300):%Y-%m-%d}"
    found = [
        *(name_of(7919), "buyer7919@example.com", "%231000020", "T-3000020", "7919", "cus_7919"),
        *("john", "j", "mit", "山田", "9.99", "visa", "order visa web", "john 9,99"),
        *("smith&state=denied", "visa&state=rejected", "visa&state=expired"),
        *("usd&agent=*outside", f"john&to={long_ago}", "john&agent=billing-bot&state=succeeded"),
    ]
    not_found = [
        *("nobody", "qx", "nobody@example.com", "777777.77", "john smith", "smiths"),
        *("9.99&state=rejected", "9.99&state=denied", "visa&state=unknown", "visa&agent=nobody"),
        "john smith order visa web example shop 9.99",
    ]
    return [
        *((f"/console/refunds?q={one}", True) for one in found),
        *((f"/console/refunds?q={one}", False) for one in not_found),
        ("/console/returns?q=visa", True),
        ("/console/returns?q=visa&status=shipped", False),
        ("/console/credit?q=visa", False),
        ("/api/v1/refunds?metadata[ticket]=T-3000020", True),
        ("/api/v1/refunds?metadata[ticket]=none", False),
        ("/api/v1/refunds?q=smith&state=denied", True),
        ("/api/v1/refunds?q=9.99&state=denied", False),
    ]


async def upgrade(data_dir: Path, url: str | None) -> None:
    began = time.perf_counter()
    async with open_ledger(data_dir, url) as ledger:
        print(f"The upgrade took {time.perf_counter() - began:.0f} s")
        began = time.perf_counter()
        newest = await search.page(ledger, search.Search(text="john"), 500, 0)
        print(f"With no signatures yet, a search took {time.perf_counter() - began:.1f} s")
        began = time.perf_counter()
        while await ledger.report(search_signatures.next_due()) is not None:
            await search_signatures.build_due(ledger)
        print(f"Building them with no pauses took {time.perf_counter() - began:.0f} s")

        records = await ledger.report(lookup.requests(newest))

        def index_again(tx: Transaction) -> None:
            for record in records:
                entry = postings._search_entry(record)
                search_entries.add(tx, f"twin_{record.id}", system_clock(), entry)
            tx.execute("DELETE FROM search_entries WHERE subject BETWEEN 'twin' AND 'twio'")

        times = []
        for _ in range(7):
            began = time.perf_counter()
            await ledger.write(index_again)
            times.append((time.perf_counter() - began) / len(records) * 1e6)
        print(f"Writing a refund's entry takes {median(times):.0f} microseconds")


def time_searches(directory: Path, url: str | None) -> float:
    """Return the slowest."""
    with ExitStack() as stack:
        config = servers.write_config(directory, servers.start_upstream(stack), url)
        key = keys.new_key(live=False)
        with config.open("a") as file:
            file.write(f'\n[approvers.reader]\nkey_sha256 = ["{keys.hash_key(key)}"]\n')
        address = f"http://127.0.0.1:{servers.start_gateway(stack, config).port}"
        browser = stack.enter_context(httpx.Client(base_url=address, trust_env=False, timeout=60))
        browser.post("/console/sign-in", data={"key": key})
        browser.headers["Authorization"] = f"Bearer {servers.KEY}"
        medians = []
        for path, should_find in searches():
            times = [time_ms(browser, path) for _ in range(9)]
            medians.append(median(times))
            print(f"{medians[-1]:6.1f} ms (first {times[0]:6.1f}, least {min(times):6.1f})  {path}")
            page = browser.get(path).text
            if ('class="entry' in page or '"id"' in page) != should_find:
                sys.exit("That search gave a wrong answer.")
        print(f"Median {median(medians):.0f} ms, slowest {max(medians):.0f} ms")
        return max(medians)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--refunds", type=int, default=1_000_000)
    parser.add_argument("--directory", default=".", help="where the ledger goes: 7 GB a million")
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()

    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix=".benchmark-", dir=options.directory)
        directory = Path(stack.enter_context(scratch)).resolve()
        format_1.fill(directory / "data", options.refunds)
        places = {} if options.only == "postgresql" else {"SQLite": (directory, None)}
        if options.only != "sqlite":
            url = stack.enter_context(closing(Postgres(durable=True))).new_url()
            format_1.copy_to_postgres(directory / "data", url, but_for=_NOT_COPIED)
            places["PostgreSQL"] = (directory / "postgresql", url)
        slowest = 0.0
        for name, (place, url) in places.items():
            print(f"{name}, {options.refunds:,} refunds, with a load of {os.getloadavg()[0]:.1f}")
            asyncio.run(upgrade(place / "data", url))
            slowest = max(slowest, time_searches(place, url))
    if slowest >= LIMIT_MS:
        sys.exit(f"A search took {slowest:.0f} ms.")


if __name__ == "__main__":
    main()
