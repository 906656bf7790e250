"""Serves a stocked sandbox, says how to use it, and posts its webhooks."""

import asyncio
import json
import threading
import time

import typer

from gateway.cli.common import warn
from gateway.cli.sandboxes.stocked import Stocked
from gateway.registry import PROCESSORS
from gateway.sandbox import SandboxServer, ShopSandbox
from gateway.support.terminal import print_columns

_POST_EVERY_SECONDS = 1

_ORDERS_HINT = """
To try orders, export ORDERS_SECRET={secret} and add:

[orders]
url = "{url}"
secret = "env:ORDERS_SECRET"

Or write only source = "processor" under [orders]."""


async def serve(kind: str, port: int, webhook_url: str | None, stop: asyncio.Event) -> None:
    """Raises `OSError` if it cannot listen."""
    entry, shop = PROCESSORS[kind], ShopSandbox()
    stocked: Stocked = entry.sandbox.load()(shop)
    with SandboxServer(stocked.fake, port=port, beside={shop.path: shop}) as running:
        typer.echo(f"A fake {entry.brand} is at {running.url}, with the key {stocked.api_key}.\n")
        print_columns(stocked.listing)
        typer.echo(_config_hint(kind, stocked, running.url))
        typer.echo(_ORDERS_HINT.format(url=running.url + shop.path, secret=shop.secret))
        if webhook_url:
            posting = (running, webhook_url, stocked.webhook_secret)
            # A daemon, so that a gateway which never answers cannot hold up a stop.
            threading.Thread(target=_post_webhooks, args=posting, daemon=True).start()
        await stop.wait()


def _config_hint(kind: str, stocked: Stocked, url: str) -> str:
    key = PROCESSORS[kind].key_variable
    named = PROCESSORS[kind].setting_variables.get("webhook_secret")
    secret = named.removeprefix("env:") if named else f"{kind.upper()}_WEBHOOK_SECRET"
    table = {
        "kind": kind,
        "api_key": f"env:{key}",
        "webhook_secret": f"env:{secret}",
        "base_url": url,
        "live": False,
        **stocked.settings,
    }
    exports = f"{key}={stocked.api_key} {secret}={stocked.webhook_secret}"
    return "\n".join(
        [
            f"\nTo use it, export {exports} and add:",
            f"\n[processors.{kind}]",
            *(f"{name} = {json.dumps(value)}" for name, value in table.items()),
        ]
    )


def _post_webhooks(running: SandboxServer, url: str, secret: str) -> None:
    """One that is not taken is posted again, so the gateway may start later."""
    said: set[int] = set()
    while True:
        statuses = running.post_events(url, secret)
        failures = {status for status in statuses if not 200 <= status < 300}
        for status in sorted(failures - said):
            answer = f"HTTP {status}" if status else "no answer"
            warn(f"webhooks get {answer} from {url}; they will be posted again")
        said = failures
        time.sleep(_POST_EVERY_SECONDS)
