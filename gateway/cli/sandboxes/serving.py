"""Serves a stocked sandbox, says how to use it, and posts its webhooks."""

import asyncio
import threading
import time

import typer

from gateway.cli.common import warn
from gateway.cli.processor_settings import as_toml
from gateway.cli.sandboxes.stocked import Stocked
from gateway.registry import DEFAULT_KIND, PROCESSORS
from gateway.sandbox import SandboxServer, ShopSandbox
from gateway.support.terminal import print_columns

_POST_EVERY_SECONDS = 1

# A gateway serves nothing until it has read the history of every processor.
_IN_PLACE_OF_OTHERS = """
# Remove any other processor that cannot be reached. Or begin with a config that needs none of
# this, from `refund-gateway init --sandbox --processor {kind}`."""

_ORDERS_HINT = """
To try orders, export ORDERS_SECRET={secret} and add:

[orders]
url = "{url}"
secret = "env:ORDERS_SECRET\""""


async def serve(kind: str, port: int, webhook_url: str | None, stop: asyncio.Event) -> None:
    """Raises `OSError` if it cannot listen."""
    entry, shop = PROCESSORS[kind], ShopSandbox()
    stocked: Stocked = entry.sandbox.load()(shop)
    with SandboxServer(stocked.fake, port=port, beside={shop.path: shop}) as running:
        typer.echo(f"A fake {entry.brand} is at {running.url}, with the key {stocked.api_key}.\n")
        print_columns(stocked.listing)
        typer.echo(_config_hint(kind, stocked, running.url))
        if stocked.hint:
            typer.echo("\n" + stocked.hint.format(url=running.url, key=stocked.api_key))
        typer.echo(_ORDERS_HINT.format(url=running.url + shop.path, secret=shop.secret))
        if entry.has_orders:
            typer.echo('\nOr write only source = "processor" under [orders].')
        if webhook_url:
            posting = (running, webhook_url, stocked.webhook_secret)
            # A daemon, so that a gateway which never answers cannot hold up a stop.
            threading.Thread(target=_post_webhooks, args=posting, daemon=True).start()
        elif stocked.needs_webhooks:
            warn(
                f"a gateway hears of {entry.brand}'s payments and refunds by webhook, and none "
                f"will be sent. Start this again with --webhook-url http://127.0.0.1:8400/hooks/{kind}"
            )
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
    note = "" if kind == DEFAULT_KIND else _IN_PLACE_OF_OTHERS.format(kind=kind)
    return f"\nTo use it, export {exports} and add:\n{note}\n{as_toml(table)}"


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
