"""A canned Stripe that costs almost nothing, so that the gateway is what gets measured.

Its answers are the sandbox's, recorded once, with the ids swapped for each call.
"""

import asyncio
import json
import re
import socket
import sys

import httptools
import uvloop

from gateway.sandbox import Request, StripeSandbox

_LISTS = (b"/v1/refunds?", b"/v1/credit_notes?", b"/v1/events?")


def record_answers() -> tuple[bytes, bytes]:
    """Return a charge and a refund, with every id ending in `#` for a serial number to replace."""
    sandbox = StripeSandbox()
    customer = sandbox.add_customer(email="buyer-#@example.com")
    charge = sandbox.add_charge(5000, customer=customer["id"], description="Order 1")["id"]
    headers = {"authorization": f"Bearer {sandbox.api_key}"}
    form = {**headers, "content-type": "application/x-www-form-urlencoded"}
    read = Request("GET", f"/v1/charges/{charge}?expand[]=customer&expand[]=refunds", headers, b"")
    write = Request("POST", "/v1/refunds", form, f"charge={charge}&amount=1000".encode())
    charge_body, refund_body = (
        re.sub(rb'"(ch|cus|pi|re|txn)_[0-9a-f]+"', rb'"\1_#"', sandbox.handle(request).body)
        for request in (read, write)
    )
    return charge_body, refund_body


class Upstream(asyncio.Protocol):
    charge, refund = record_answers()
    reads = writes = 0
    delay_seconds = 0.0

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
        if self.url == b"/counts":
            answer = json.dumps({"reads": Upstream.reads, "writes": Upstream.writes}).encode()
        elif self.url.startswith(_LISTS):  # The gateway catching up.
            answer = b'{"object": "list", "data": [], "has_more": false}'
        elif self.parser.get_method() == b"GET":
            Upstream.reads += 1
            answer = self.charge.replace(b"#", re.search(rb"ch_(\w+)", self.url)[1])
        else:
            Upstream.writes += 1
            answer = self.refund.replace(b"#", re.search(rb"ch_(\w+)", self.body)[1])
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        message = head % len(answer) + answer
        if self.delay_seconds:
            asyncio.get_running_loop().call_later(self.delay_seconds, self.transport.write, message)
        else:
            self.transport.write(message)


async def main(listener: socket.socket) -> None:
    server = await asyncio.get_running_loop().create_server(Upstream, sock=listener, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    Upstream.delay_seconds = float(sys.argv[2])
    uvloop.run(main(socket.socket(fileno=int(sys.argv[1]))))
