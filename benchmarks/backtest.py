"""How long `audit-refunds` takes, and how much memory, as the history grows tenfold.

The real command runs in a process of its own, against pages that are ready before it starts. They
are the sandbox's answer for one refund, with the ids, times and amounts swapped.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from urllib.parse import parse_qs, urlsplit

from gateway.sandbox import Request, StripeSandbox

DAY = 86400
WINDOW_DAYS = 90
PAGE = 100


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float
    reads: int


def refund_template() -> Template:
    sandbox = StripeSandbox()
    customer = sandbox.add_customer(email="buyer@example.com")
    sandbox.add_refund(sandbox.add_charge(5000, customer=customer, description="Order"), 5000)
    headers = {"authorization": f"Bearer {sandbox.api_key}"}
    answer = sandbox.handle(
        Request("GET", "/v1/refunds?expand[]=data.charge.customer", headers, b"")
    )
    (refund,) = json.loads(answer.body)["data"]
    charge = refund["charge"]
    refund |= {"created": "<at>", "amount": "<amount>", "currency": "${currency}"}
    charge |= dict.fromkeys(("amount", "amount_captured", "amount_refunded"), "<amount>")
    charge |= {"created": "<paid_at>", "currency": "${currency}"}
    charge["customer"] |= {
        "id": "${customer}",
        "email": "${customer}@example.com",
        "created": 10**9,
    }
    text = re.sub(r'"(ch|pi|re)_\w{16,}"', r'"\1_${number}"', json.dumps(refund))
    return Template(re.sub(r'"<(\w+)>"', r"${\1}", text))


def write_pages(directory: Path, count: int, lookback: int) -> None:
    """`count` refunds in the window, then `lookback` in the 90 days before it, newest first."""
    rng, template, now = random.Random(1), refund_template(), int(time.time())
    span, margin = WINDOW_DAYS * DAY, DAY // 24
    ages = [n * (span - margin) // count for n in range(count)]
    ages += [span + n * (span - margin) // lookback + 1 for n in range(lookback)]
    for start in range(0, len(ages), PAGE):
        refunds = (
            template.substitute(
                number=number,
                at=now - age,
                paid_at=now - age - int(rng.lognormvariate(1.9, 0.85) * DAY),
                amount=int(rng.lognormvariate(8.1, 0.9)) + 1,
                currency=rng.choices(("usd", "eur", "gbp"), (80, 13, 7))[0],
                customer=f"cus_{rng.randrange(count)}",
            )
            for number, age in enumerate(ages[start : start + PAGE], start)
        )
        has_more = json.dumps(start + PAGE < len(ages))
        (directory / str(start)).write_text(
            f'{{"has_more":{has_more},"data":[{",".join(refunds)}]}}'
        )


@contextmanager
def serving(directory: Path, reads: list[str]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            reads.append(self.path)
            (after,) = parse_qs(urlsplit(self.path).query).get("starting_after", ["re_-1"])
            body = (directory / str(int(after.removeprefix("re_")) + 1)).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def measure(count: int, lookback: int) -> Run:
    reads: list[str] = []
    with tempfile.TemporaryDirectory() as name, serving(Path(name), reads) as url:
        write_pages(Path(name), count, lookback)
        output = Path(name) / "report.json"
        command = [sys.executable, "-m", "gateway", "audit-refunds", "--base-url", url]
        command += ["--usd-rates", "EUR=1.08,GBP=1.27", "--output", str(output)]
        started = time.perf_counter()
        environment = os.environ | {"STRIPE_API_KEY": "rk_test_benchmark"}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            assert status == 0, process.stderr.read().decode()
        # Only its head: a child's peak memory starts from that of this process.
        with output.open() as report:
            replayed = re.search(r'"totals": \{\s+"refunds": (\d+)', report.read(4000))[1]
    assert int(replayed) == count, replayed
    assert len(reads) == -(-(count + lookback) // PAGE), len(reads)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, len(reads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refunds", type=int, default=100_000, help="in the largest window")
    largest = parser.parse_args().refunds
    sizes = [(1, 0), (largest // 10, 0), (largest, 0), (largest, largest)]

    print("| Refunds replayed | Earlier ones read | Requests | Seconds | CPU seconds | Peak MB |")
    print("|---|---|---|---|---|---|")
    runs = []
    for count, lookback in sizes:
        runs.append(run := measure(count, lookback))
        print(
            f"| {count:,} | {lookback:,} | {run.reads:,} | {run.seconds:.1f} "
            f"| {run.cpu_seconds:.1f} | {run.megabytes:.0f} |",
            flush=True,
        )
    start_up, small, large = (run.cpu_seconds for run in runs[:3])
    growth = (large - start_up) / (small - start_up)
    print(f"\nTen times the history took {growth:.1f} times the CPU, start-up aside.")


if __name__ == "__main__":
    main()
