"""How the commands that go through a whole history grow with it, in CPU time and in memory.

uv run python -m benchmarks.growth

Each is the real command, in a process of its own, on next to nothing and then on two sizes that
are ten times apart. The first of those is its start-up, which is left out of the ratios.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks import format_1, pages, servers
from gateway.auth import signing_key
from gateway.config import load_settings
from gateway.domain.time import from_millis
from gateway.ledger import checkpoints
from tests.helpers.postgres import Postgres

PARTS = ("audit", "sqlite", "postgresql")
MANY, ONE = "`audit-refunds`", "`audit-refunds`, all of one customer"

# It denies nothing, so that every refund stays in its customer's history.
_PACK = """
id = "customers"
rules = [
    { id = "often", when = "customer.refunds_30d >= 3", action = "step_up" },
    { id = "much", when = "customer.refunded_90d_usd > 500", action = "step_up" },
    { id = "today", when = "customer.total_24h_usd > 200", action = "step_up" },
    { id = "risky", when = "risk.score >= 50", action = "step_up" },
]
"""
_DAY = 86400
_NEXT_TO_NOTHING = 20
_ENTRIES_PER_CHECKPOINT = 100
# A process's peak memory starts from its parent's, so a small one stands in between.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


Costs = Iterator[tuple[str, Cost]]


def run(*arguments: object, postgres: Postgres | None = None) -> tuple[Cost, str]:
    """What it cost, with any share of PostgreSQL's, and what it printed."""
    command = [sys.executable, "-c", _LAUNCHER, *servers.GATEWAY, *map(str, arguments)]
    environment = os.environ | {"STRIPE_API_KEY": "rk_test_benchmark"}
    before, began = backends_cpu(postgres), time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{arguments[:2]} failed:\n{done.stdout[:2000]}{done.stderr}")
    cpu_seconds, kibibytes = map(float, done.stderr.split()[-2:])
    cpu_seconds += backends_cpu(postgres) - before
    return Cost(seconds, cpu_seconds, kibibytes * 1024 / 1e6), done.stdout


def backends_cpu(postgres: Postgres | None) -> float:
    """That of the connections which have ended."""
    if postgres is None:
        return 0
    time.sleep(0.3)
    pid = (postgres.directory / "data" / "postmaster.pid").read_text().split()[0]
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def audits(count: int) -> Costs:
    """Of 90 days at Stripe in three currencies, under a pack that asks about customers."""
    for name, customers in ((MANY, count), (ONE, 1)):
        with (
            pages.listing(made_up_refunds(count, customers)) as port,
            tempfile.TemporaryDirectory() as directory,
        ):
            (pack := Path(directory, "customers.toml")).write_text(_PACK)
            cost, report = run(
                *("audit-refunds", "--base-url", f"http://127.0.0.1:{port}", "--format", "json"),
                *("--usd-rates", "EUR=1.08,GBP=1.27", "--max-refunds", count, "--pack", pack),
            )
        assert json.loads(report)["totals"]["refunds"] == count
        yield name, cost


def made_up_refunds(count: int, customers: int) -> Iterator[pages.Refund]:
    rng, now = random.Random(1), int(time.time())
    for number in range(count):
        at = now - number * 89 * _DAY // count
        yield pages.Refund(
            token=str(number),
            at=at,
            paid_at=at - int(rng.lognormvariate(1.9, 0.85) * _DAY),
            amount=int(rng.lognormvariate(8.1, 0.9)) + 1,
            currency=rng.choices(("usd", "eur", "gbp"), (80, 13, 7))[0],
            customer=f"cus_{int(rng.random() * customers)}",
        )


def on_a_ledger(count: int, postgres: Postgres | None) -> Costs:
    """A year's ledger of format 1 is upgraded, and then put through the other commands."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        format_1.fill(directory / "data", count)
        url = postgres.new_url() if postgres else None
        with closing(sqlite3.connect(directory / "data" / "ledger.db")) as file:
            port = stack.enter_context(pages.listing(sent_refunds(file)))
            config = servers.write_config(directory, servers.Server(port, os.getpid()), url)
            sign_journal(file, config)
            (sent,) = file.execute("SELECT COUNT(processor_refund_id) FROM movements").fetchone()
            allowed = "SELECT MAX(request_id) FROM decisions WHERE verdict = 'allow'"
            (newest,) = file.execute(allowed).fetchone()
        if url:
            format_1.copy_to_postgres(directory / "data", url)

        def command(*arguments: object) -> tuple[Cost, str]:
            return run(*arguments, "--config", config, postgres=postgres)

        cost, listed = command("refunds", "list")
        assert newest in listed
        yield "The upgrade from format 1", cost

        cost, report = command("ledger", "verify", "--json")
        assert json.loads(report)["movements"] == count
        yield "`ledger verify`", cost

        evidence = directory / "evidence.json"
        yield "`ledger evidence`", command("ledger", "evidence", newest, "--output", evidence)[0]
        key = f"--public-key={json.loads(report)['public_key']}"
        yield "`ledger verify-evidence`", run("ledger", "verify-evidence", evidence, key)[0]

        cost, report = command("reconcile", "--days", 366, "--json")
        assert (json.loads(report)["compared"], json.loads(report)["differences"]) == (sent, [])
        yield "`reconcile`", cost

        whole = ("--days", 366, "--max-refunds", count, "--format", "json")
        cost, report = command("audit-refunds", "--from-ledger", *whole)
        assert json.loads(report)["totals"]["refunds"] > count / 2  # Some are another agent's.
        yield "`audit-refunds --from-ledger`", cost


def sent_refunds(file: sqlite3.Connection) -> Iterator[pages.Refund]:
    for refund_id, at, amount, state in file.execute(
        """SELECT processor_refund_id, sent_at / 1000, amount, state FROM movements
           WHERE processor_refund_id NOT NULL ORDER BY sent_at DESC"""
    ):
        token = refund_id.removeprefix("re_")
        yield pages.Refund(token, at, at - _DAY, amount, "usd", f"cus_{token}", state)


def sign_journal(file: sqlite3.Connection, config: Path) -> None:
    signer = signing_key.load_signer(load_settings(config))
    due = f"SELECT sequence, hash, at FROM journal WHERE sequence % {_ENTRIES_PER_CHECKPOINT} = 0"
    file.executemany(
        "INSERT INTO checkpoints VALUES (:key_id, :sequence, :hash, :signed_at, :signature)",
        [
            asdict(checkpoints.signed(signer, sequence, head, from_millis(at)))
            for sequence, head, at in file.execute(due)
        ],
    )
    file.commit()


def measure(part: str, sizes: tuple[int, ...]) -> dict[str, list[Cost]]:
    costs = defaultdict(list)
    with ExitStack() as stack:
        is_remote = part == "postgresql"
        postgres = stack.enter_context(closing(Postgres(durable=True))) if is_remote else None
        where = {"audit": "", "sqlite": ", SQLite", "postgresql": ", PostgreSQL"}[part]
        for count in sizes:
            for name, cost in audits(count) if part == "audit" else on_a_ledger(count, postgres):
                costs[name + where].append(cost)
    return costs


def row(name: str, start_up: Cost, small: Cost, large: Cost) -> str:
    less, more = (one.cpu_seconds - start_up.cpu_seconds for one in (small, large))
    # A ratio of two times that are lost in the start-up would be noise.
    growth = f"{more / less:.1f}x" if less > 0 and more > start_up.cpu_seconds else "-"
    cpu = ", ".join(f"{one.cpu_seconds:.1f}" for one in (start_up, small, large))
    memory = ", ".join(f"{one.megabytes:.0f}" for one in (start_up, small, large))
    return f"| {name} | {cpu} | {growth} | {memory} | {large.seconds:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--refunds", type=int, default=50_000, help="in the largest history")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    sizes = (_NEXT_TO_NOTHING, options.refunds // 10, options.refunds)

    print(f"With {sizes[0]}, {sizes[1]:,} and {sizes[2]:,} refunds:\n")
    print("| Command | CPU seconds | Growth | Peak MB | Seconds for the largest |")
    print("|---|---|---|---|---|")
    costs = {}
    for part in options.only:
        costs |= (measured := measure(part, sizes))
        print("\n".join(row(name, *each) for name, each in measured.items()), flush=True)
    if ONE in costs:
        one, many = (
            costs[name][2].cpu_seconds - costs[name][0].cpu_seconds for name in (ONE, MANY)
        )
        print(f"\nOne customer's refunds took {one / many:.2f} times the CPU of many customers'.")


if __name__ == "__main__":
    main()
