"""Stripe's list of refunds, of any length, from pages that are ready before anyone asks.

They are the sandbox's answer for one refund, with the ids, times and amounts swapped.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from gateway.sandbox import Request, StripeSandbox

_PAGE = 100


class Refund(NamedTuple):
    # What follows `re_`, and `ch_` for its payment.
    token: str
    at: int
    paid_at: int
    amount: int
    currency: str
    customer: str
    status: str = "succeeded"


@contextmanager
def listing(newest_first: Iterable[Refund]) -> Iterator[int]:
    """Yield the port. Every other list is empty."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            url, body = urlsplit(self.path), b'{"has_more":false,"data":[]}'
            if url.path == "/v1/refunds":
                (after,) = parse_qs(url.query).get("starting_after", ["first"])
                body = Path(directory, after).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with (
        TemporaryDirectory() as directory,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        _write_pages(Path(directory), iter(newest_first))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _write_pages(directory: Path, refunds: Iterator[Refund]) -> None:
    template, name, page = _template(), "first", list(islice(refunds, _PAGE))
    while page:
        following = list(islice(refunds, _PAGE))
        data = ",".join(template.substitute(refund._asdict()) for refund in page)
        has_more = json.dumps(bool(following))
        (directory / name).write_text(f'{{"has_more":{has_more},"data":[{data}]}}')
        name, page = f"re_{page[-1].token}", following


def _template() -> Template:
    sandbox = StripeSandbox()
    customer = sandbox.add_customer(email="buyer@example.com")
    sandbox.add_refund(sandbox.add_charge(5000, customer=customer, description="Order"), 5000)
    headers = {"authorization": f"Bearer {sandbox.api_key}"}
    answer = sandbox.handle(
        Request("GET", "/v1/refunds?expand[]=data.charge.customer", headers, b"")
    )
    (refund,) = json.loads(answer.body)["data"]
    charge = refund["charge"]
    refund |= {"created": "<at>", "amount": "<amount>"}
    refund |= {"currency": "${currency}", "status": "${status}"}
    charge |= dict.fromkeys(("amount", "amount_captured", "amount_refunded"), "<amount>")
    charge |= {"created": "<paid_at>", "currency": "${currency}"}
    charge["customer"] |= {
        "id": "${customer}",
        "email": "${customer}@example.com",
        "created": 10**9,
    }
    text = re.sub(r'"(ch|pi|re)_\w{16,}"', r'"\1_${token}"', json.dumps(refund))
    return Template(re.sub(r'"<(\w+)>"', r"${\1}", text))
