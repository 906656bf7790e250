"""How fast one webhook endpoint's backlog drains, beside bare posts to the same receiver.

Run it with `python -m benchmarks.deliveries`. The receiver shares the dispatcher's process.
"""

import asyncio
import tempfile
import time
from contextlib import aclosing
from datetime import timedelta
from functools import partial
from pathlib import Path

import httptools
import httpx
import uvloop

from gateway.app.runtime import open_context
from gateway.auth.signing_key import load_signer
from gateway.config import load_config
from gateway.delivery.dispatcher import Dispatcher
from gateway.delivery.endpoints import EndpointRegistry, load_endpoints
from gateway.domain.events import EventType
from gateway.ledger import outbox
from gateway.pipeline.transitions import emit, subscribers
from gateway.support.http import HttpxTransport, exchange

EVENTS = 5000
IN_FLIGHT = 16
DATA = {"padding": "x" * 900}
CONFIG = """
rates.source = "fixed"
processors.stripe = {{ kind = "stripe", api_key = "file:key", base_url = "{url}" }}
agents.bot = {{ key_sha256 = [], packs = [], caps.daily = "unlimited" }}
webhooks.erp = {{ url = "{url}", secret = "file:key", events = "refund.*" }}
"""


class Receiver(asyncio.Protocol):
    def __init__(self, delay: float) -> None:
        self.delay = delay

    def connection_made(self, transport) -> None:
        self.transport = transport
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_message_complete(self) -> None:
        answer = b"HTTP/1.1 204 No Content\r\n\r\n"
        asyncio.get_running_loop().call_later(self.delay, self.transport.write, answer)


async def post_bare(url: str) -> None:
    async def post_share(transport: httpx.AsyncBaseTransport) -> None:
        for _ in range(EVENTS // IN_FLIGHT):
            await exchange(transport, "POST", url, headers={}, body=str(DATA), seconds=10)

    async with HttpxTransport() as transport:
        await asyncio.gather(*(post_share(transport) for _ in range(IN_FLIGHT)))


async def measure(directory: Path, delay: float) -> None:
    listen = asyncio.get_running_loop().create_server
    async with await listen(partial(Receiver, delay), "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        (directory / "key").write_text("sk_test_forTheBenchmark")
        (directory / "config.toml").write_text(CONFIG.format(url=url))
        config, kind = load_config(directory / "config.toml"), EventType.REFUND_COMPLETED

        started = time.perf_counter()
        await post_bare(url)
        bare = EVENTS / (time.perf_counter() - started)

        async with (
            open_context(config) as context,
            HttpxTransport() as transport,
            aclosing(Dispatcher(lambda: registry)) as dispatcher,
        ):
            ledger, endpoints = context.ledger, load_endpoints(config, transport)
            registry = EndpointRegistry(context, endpoints, load_signer(config))
            await ledger.write(lambda tx: [emit(tx, context, kind, DATA) for _ in range(EVENTS)])
            started = time.perf_counter()
            await ledger.write(
                lambda tx: [subscribers(tx, context, kind, ()) for _ in range(EVENTS)]
            )
            finding = (time.perf_counter() - started) / EVENTS

            started = time.perf_counter()
            while await ledger.read(outbox.endpoints_due(context.clock() + timedelta(days=1))):
                await dispatcher.dispatch()
                await asyncio.sleep(0.05)
            drained = EVENTS / (time.perf_counter() - started)
    print(
        f"receiver takes {delay * 1000:.0f} ms: {drained:,.0f} events/s, {drained / bare:.2f} of "
        f"{bare:,.0f} bare posts/s; finding an event's endpoints takes {finding * 1e6:.1f} us"
    )


if __name__ == "__main__":
    for seconds in (0, 0.03):
        with tempfile.TemporaryDirectory() as name:
            uvloop.run(measure(Path(name), seconds))
