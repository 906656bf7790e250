"""A set-up as a shop would have it, over the plain one.

Each refund comes with a new scoped key, claims an item of an order that the shop is asked for, and
is told to a webhook endpoint.
"""

import json
import os
import sys
import time
from base64 import b64encode
from collections import defaultdict
from statistics import median

import uvloop

from benchmarks import servers
from benchmarks.account import owner_of
from benchmarks.load import Measurement, encode, measure
from benchmarks.postgres import Database
from benchmarks.ratios import over
from benchmarks.refunds import judged, new_charge, refund_call
from benchmarks.speed.bench import CALLERS, Bench
from benchmarks.speed.database import LONE_REFUNDS, WARM_UP_REFUNDS, count_round_trips

_SECRET = f"whsec_{b64encode(os.urandom(24)).decode()}"
_TABLES = """
[orders]
url = "http://127.0.0.1:{port}/order"
secret = "file:../signing.secret"

[webhooks.books]
url = "http://127.0.0.1:{port}/events"
secret = "file:../signing.secret"
events = ["refund.completed", "refund.failed"]
"""


class Shop:
    def __init__(self, bench: Bench, name: str, database_url: str | None) -> None:
        self.upstream = servers.start_upstream(bench.stack)
        (bench.directory / "signing.secret").write_text(_SECRET)
        tables, packs = _TABLES.format(port=self.upstream.port), ["orders", "safeguards"]
        self.gateway = bench.gateway(name, self.upstream, database_url, packs=packs, tables=tables)
        self._ready: list[bytes] = []

    def make_keys(self, count: int) -> None:
        """Until that many refunds are ready to be asked for."""
        charges = {}

        def key_call() -> list[bytes]:
            charge = new_charge()
            body = json.dumps({"customer": owner_of(charge)})
            headers = {"Authorization": f"Bearer {servers.KEY}", "Content-Type": "application/json"}
            charges[call := encode("POST", "/api/v1/scoped-keys", headers, body)] = charge
            return [call]

        def keep(call: bytes, answer: bytes) -> None:
            key = json.loads(answer)["data"]["key"]
            self._ready.append(refund_call(charges[call], "metadata[gateway_items]=A1:1", key))

        if (wanted := count - len(self._ready)) > 0:
            uvloop.run(measure([self.gateway.port], [key_call], CALLERS, 600, wanted, keep))

    def next_refund(self) -> list[bytes]:
        return [self._ready.pop()]

    def refund(self, seconds: float) -> Measurement:
        most = len(self._ready)
        return judged([self.gateway], self.upstream, CALLERS, seconds, self.next_refund, most=most)

    def wait_for_events(self) -> None:
        gives_up_at = time.monotonic() + 120
        while (counts := servers.upstream_counts(self.upstream))["events"] < counts["writes"]:
            if time.monotonic() > gives_up_at:
                break
            time.sleep(0.05)
        if not counts["writes"] == counts["orders"] == counts["events"]:
            sys.exit(f"each refund should have one order and one event, but there were {counts}")


def realistic(bench: Bench) -> None:
    with bench.briefly() as brief:
        _compare(brief, "SQLite", Shop(brief, "shop", None), None)
    database = Database(bench.stack)
    shop = Shop(bench, "distant shop", database.distant(database.new_url()))
    with bench.briefly() as brief:  # So that the plain one's background jobs are not counted below.
        _compare(brief, "PostgreSQL 1 ms away", shop, database.distant(database.new_url()))
    shop.make_keys(WARM_UP_REFUNDS + LONE_REFUNDS)
    counted = count_round_trips(database, shop.gateway, shop.upstream, shop.next_refund)
    shop.wait_for_events()
    print("A lone refund:", counted)


def _compare(bench: Bench, name: str, shop: Shop, database_url: str | None) -> None:
    upstream, seconds = servers.start_upstream(bench.stack), bench.options.seconds
    plain = bench.gateway(f"plain on {name}", upstream, database_url)
    shop.make_keys(judged([plain], upstream, CALLERS, 1).refunds)
    shop.refund(1)
    shop.wait_for_events()
    figures = defaultdict(list)
    for _ in range(bench.options.rounds):
        before = plain.cpu_seconds()
        run = judged([plain], upstream, CALLERS, seconds)
        figures["plain"].append(run.per_second)
        figures["plain CPU"].append((plain.cpu_seconds() - before) / run.refunds * 1000)

        shop.make_keys(run.refunds)
        before, began = shop.gateway.cpu_seconds(), time.perf_counter()
        run = shop.refund(seconds)
        shop.wait_for_events()
        figures["shop"].append(run.per_second)
        figures["told"].append(run.refunds / (time.perf_counter() - began))
        figures["shop CPU"].append((shop.gateway.cpu_seconds() - before) / run.refunds * 1000)
    typical = {figure: median(rounds) for figure, rounds in figures.items()}
    print(
        f"{name}: {typical['shop']:,.0f}/s against {typical['plain']:,.0f}/s, "
        f"{over(figures['shop'], figures['plain'])}; until the last event has arrived, "
        f"{over(figures['told'], figures['plain'])}; {typical['shop CPU']:.2f} ms of the gateway's "
        f"CPU against {typical['plain CPU']:.2f}"
    )
