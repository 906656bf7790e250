"""A canned Stripe that costs almost nothing, so that the gateway is what gets measured.

Its answers are the sandbox's, recorded once, with the ids swapped for each call. It is also the
shop, the webhook endpoint, and an MCP server for the peer to stand in front of.
"""

import asyncio
import json
import re
import socket
import sys
import time
from collections import deque
from typing import ClassVar

import httptools
import uvloop

from benchmarks.account import CHARGE, REFUND, Account

_ORDER = json.dumps(
    {
        "order": {
            "id": "#",
            "status": "delivered",
            "currency": "USD",
            "lines": [
                {"sku": "A1", "name": "Mug", "quantity": 2, "amount": 2000, "category": "kitchen"},
                {"sku": "B2", "name": "Kettle", "quantity": 1, "amount": 2500},
            ],
            "shipping": 500,
        },
        "facts": {"tier": "regular"},
    }
).encode()
_HEAD = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_CHARGE_ID = re.compile(rb"ch_(\w+)")


class Upstream(asyncio.Protocol):
    account: Account
    delay_seconds = page_seconds = 0.0
    # A read is of one payment, and a write is a refund.
    counts = dict.fromkeys(("reads", "writes", "pages", "peak", "orders", "events", "tools"), 0)
    last_second: ClassVar[deque[float]] = deque()

    def connection_made(self, transport) -> None:
        self.transport = transport
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_message_begin(self) -> None:
        self.url = self.body = b""

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        delay = self.delay_seconds
        if self.url == b"/counts":
            answer = json.dumps(self.counts).encode()
        elif self.parser.get_method() == b"POST":
            answer = self.post()
        else:
            if self.page_seconds:
                self.note_peak()
            if self.url.startswith(b"/v1/charges/"):
                answer = self.read_payment()
            else:
                self.counts["pages"] += 1
                answer, delay = self.look_up(), max(delay, self.page_seconds)
        if answer is None:
            print(f"The canned upstream has no {self.url.decode()}", file=sys.stderr)
            message = _HEAD % (b"501 Not Implemented", 0)
        else:
            message = _HEAD % (b"200 OK", len(answer)) + answer
        if delay:
            asyncio.get_running_loop().call_later(delay, self.send, message)
        else:
            self.transport.write(message)

    def send(self, message: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(message)

    def read_payment(self) -> bytes | None:
        self.counts["reads"] += 1
        charge = _CHARGE_ID.search(self.url)
        if self.account.has_past(charge[0].decode()):
            return self.look_up()
        return CHARGE.replace(b"#", charge[1])

    def look_up(self) -> bytes | None:
        found = self.account.get(self.url.decode())
        return found and json.dumps(found).encode()

    def post(self) -> bytes | None:
        charge = _CHARGE_ID.search(self.body)
        match self.url:
            case b"/v1/refunds":
                self.counts["writes"] += 1
                if self.account.has_past(charge[0].decode()):
                    return json.dumps(self.account.refund(self.body.decode())).encode()
                return REFUND.replace(b"#", charge[1])
            case b"/order":
                self.counts["orders"] += 1
                return _ORDER.replace(b"#", charge[1])
            case b"/events":
                self.counts["events"] += 1
                return b"{}"
            case b"/mcp":
                self.counts["tools"] += 1
                content = [{"type": "text", "text": REFUND.replace(b"#", charge[1]).decode()}]
                result = {"content": content, "isError": False, "resultType": "complete"}
                call_id = json.loads(self.body)["id"]
                return json.dumps({"jsonrpc": "2.0", "id": call_id, "result": result}).encode()
        return None

    def note_peak(self) -> None:
        """The most reads of any kind that have arrived within one second."""
        self.last_second.append(now := time.monotonic())
        while self.last_second[0] <= now - 1:
            self.last_second.popleft()
        self.counts["peak"] = max(self.counts["peak"], len(self.last_second))


async def main(listener: socket.socket) -> None:
    server = await asyncio.get_running_loop().create_server(Upstream, sock=listener, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    descriptor, delay_seconds, page_seconds, past_refunds, shape = sys.argv[1:]
    Upstream.delay_seconds, Upstream.page_seconds = float(delay_seconds), float(page_seconds)
    Upstream.account = Account(int(past_refunds), shape)
    uvloop.run(main(socket.socket(fileno=int(descriptor))))
