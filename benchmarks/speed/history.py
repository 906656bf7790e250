"""Whether a refund costs more when many came before it."""

import sqlite3
import sys
import time
from collections import defaultdict
from contextlib import closing
from itertools import count
from statistics import median

from benchmarks import servers
from benchmarks.load import Script, ask
from benchmarks.postgres import Database
from benchmarks.ratios import over, spread
from benchmarks.refunds import judged, one_refund, refund_call
from benchmarks.servers import Server
from benchmarks.speed.bench import CALLERS, Bench
from tests.helpers.postgres import run_sql

LEDGER_SIZES = (10_000, 1_000_000)
CUSTOMERS_REFUNDS, PAYMENTS_REFUNDS = 10_000, 2_000
# Few, since each adds to a history whose length is the point.
REFUNDS_A_RUN = 60

# Nobody reaches the first rule. The second shows that the whole of a history is being counted.
_PACK = """
id = "history"
description = "Names each fact of a customer's history."

[[rules]]
id = "history-limits"
when = '''
customer.refunds_30d > 1000000 || customer.refunds_90d > 1000000
  || customer.refunds_this_month_utc > 1000000 || customer.past_disputes > 1000000
  || customer.refunded_90d_usd > 100000000 || customer.total_24h_usd > 100000000'''
action = "deny"
message = "Too many."

[[rules]]
id = "history-is-counted"
when = "refund.amount_usd > 40 && customer.refunds_90d >= {past}"
action = "deny"
message = "Counted in full."
"""


def scale(bench: Bench) -> None:
    from benchmarks.fill import fill

    upstream, gateways = servers.start_upstream(bench.stack), []
    for size in LEDGER_SIZES:
        fill(bench.directory / f"ledger-{size}" / "data", size)
        gateways.append(bench.gateway(f"ledger-{size}", upstream))
        judged(gateways[-1:], upstream, CALLERS, 1)
    ratios = []
    for _ in range(bench.options.rounds):
        # Short runs, since each adds to a ledger whose size is the point.
        small, large = (judged([one], upstream, CALLERS, 2).per_second for one in gateways)
        ratios.append(small / large)
    print(f"A refund with {LEDGER_SIZES[1]:,} in the ledger, over {LEDGER_SIZES[0]:,}:", end=" ")
    print(f"{spread(ratios)}; ready in {gateways[1].seconds_to_ready:.2f} s")


def busy_customer(bench: Bench) -> None:
    with bench.briefly() as brief:
        _compare_customers(brief, "SQLite", None)
    _compare_customers(bench, "PostgreSQL", Database(bench.stack))


def _compare_customers(bench: Bench, name: str, database: Database | None) -> None:
    url, serials = database and database.new_url(), count(CUSTOMERS_REFUNDS)
    gateway, upstream = _imported(bench, name, url, CUSTOMERS_REFUNDS, "one-customer")
    customers = {"busy": lambda: [refund_call(f"ch_busyx{next(serials)}")], "new": one_refund}

    def cpu_seconds() -> float:
        return gateway.cpu_seconds() + (database.cpu_seconds() if database else 0)

    costs = defaultdict(list)
    judged([gateway], upstream, 2, 1, *customers.values(), most=REFUNDS_A_RUN)
    for _ in range(bench.options.rounds):
        for customer, script in customers.items():
            before = cpu_seconds()
            run = judged([gateway], upstream, 1, bench.options.seconds, script, most=REFUNDS_A_RUN)
            costs[customer].append((cpu_seconds() - before) / run.refunds * 1000)
    print(
        f"{name}: {median(costs['busy']):.2f} ms of CPU for a customer with {CUSTOMERS_REFUNDS:,} "
        f"refunds, {median(costs['new']):.2f} for a new one; {over(costs['busy'], costs['new'])}"
    )


def busy_payment(bench: Bench) -> None:
    gateway, upstream = _imported(bench, "payment", None, PAYMENTS_REFUNDS, "one-payment")
    amounts = count(1001)  # Equal ones would be repeats.

    def another() -> list[bytes]:
        return [refund_call("ch_busy", f"amount={next(amounts)}")]

    def bytes_each(script: Script, refunds: int) -> float:
        # Not the file's size, which grows by a page of each table and index at a time.
        used = "SELECT SUM(pgsize - unused) FROM dbstat"
        before = _ask_ledger(bench, "payment", None, used)
        run = judged([gateway], upstream, 1, 60, script, most=refunds)
        return (_ask_ledger(bench, "payment", None, used) - before) / run.refunds

    judged([gateway], upstream, 1, 1, most=1)
    usual, first = bytes_each(one_refund, REFUNDS_A_RUN), bytes_each(another, 1)
    further = bytes_each(another, REFUNDS_A_RUN)
    print(
        f"On a payment with {PAYMENTS_REFUNDS:,} refunds, {first:,.0f} bytes for the first and "
        f"{further:,.0f} for each further one, against {usual:,.0f}: {further / usual:.2f}x"
    )


def _imported(
    bench: Bench, name: str, database_url: str | None, past: int, shape: str
) -> tuple[Server, Server]:
    """A gateway that has read all those refunds from its upstream, and that upstream."""
    upstream = servers.start_upstream(bench.stack, past_refunds=past, shape=shape)
    (bench.directory / "history.toml").write_text(_PACK.format(past=past))
    gateway = bench.gateway(name, upstream, database_url, packs=["../history.toml"])
    gives_up_at = time.monotonic() + 600
    while True:
        before = gateway.cpu_seconds()
        time.sleep(0.5)
        is_idle = gateway.cpu_seconds() - before < 0.05
        if (
            is_idle
            and _ask_ledger(bench, name, database_url, "SELECT COUNT(*) FROM movements") == past
        ):
            break
        if time.monotonic() > gives_up_at:
            sys.exit(f"{past:,} refunds were not imported in ten minutes")
    if b"Counted in full" not in (
        answer := ask(gateway.port, refund_call("ch_busyxprobe", "amount=4100"))[1]
    ):
        sys.exit(f"the rules do not see all {past:,} past refunds: {answer.decode()}")
    return gateway, upstream


def _ask_ledger(bench: Bench, name: str, database_url: str | None, query: str) -> int:
    if database_url:
        return run_sql(database_url, query)[0][0]
    with closing(sqlite3.connect(bench.directory / name / "data/ledger.db")) as ledger:
        return ledger.execute(query).fetchone()[0]
