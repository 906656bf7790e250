"""`init` and `keys new`."""

import json
import os
import shlex
import textwrap
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from gateway.cli.common import (
    DEFAULT_CONFIG,
    ConfigOption,
    fail,
    read_option,
    warn,
)
from gateway.cli.kinds import KindChoice
from gateway.registry import DEFAULT_KIND, PROCESSORS
from gateway.support.terminal import print_columns

_CONFIG = """\
[server]
host = "127.0.0.1"
port = {port}
public_url = {public_url}  # where agents and approvers reach the gateway
data_dir = "data"  # the ledger and the signing key; relative to this file
timezone = {timezone}  # daily and monthly caps start again at its midnight
currency = {currency}

[rates]
source = {rates}  # "ecb" fetches daily rates; "fixed" uses only usd_per_unit
# usd_per_unit = {{ EUR = "1.08" }}

{processor}

{orders}
[agents.{agent}]
key_sha256 = [{key_hash}]
packs = {packs}
# actions = ["cancel_payment", "cancel_subscription"]  # Stripe only; needs the `actions` pack
tools = "compact"  # the MCP tools that a support agent needs; remove the line for all
caps = {{ per_refund = {per_refund}, daily = {daily} }}
# callback_url = "https://agent.example.com/refund-outcomes"
# callback_secret = "env:CALLBACK_SECRET"  # from `refund-gateway keys new --callback`

[approvers.finance]
# email = "finance@example.com"
# key_sha256 = []  # to sign in to the console; from `refund-gateway keys new --approver finance`

[approvals]
expires_after = "72h"
"""
_ORDERS = """\
[orders]  # prices a refund from what was bought, for the `orders` pack
source = "processor"  # or your shop's `url` and `secret`, which also know what was delivered
"""
_PACK_FOR = {"refund": "support-refunds", "store_credit": "store-credit"}
_SAFEGUARDS = "safeguards"
_DEFAULT_PORT = 8400


def init(
    config: ConfigOption = DEFAULT_CONFIG,
    processor: Annotated[
        KindChoice, typer.Option(case_sensitive=False, help="The one that takes your payments.")
    ] = DEFAULT_KIND,
    agent: Annotated[str, typer.Option(help="The agent's name.")] = "support-bot",
    pack: Annotated[
        str,
        typer.Option(help="The built-in rule pack: also orders, retail, subscriptions, strict."),
    ] = "support-refunds",
    currency: Annotated[str, typer.Option(help="Your own currency, for the caps.")] = "USD",
    timezone: Annotated[str, typer.Option(help="Where the caps' days begin.")] = "UTC",
    public_url: Annotated[
        str, typer.Option(help="The gateway's address.")
    ] = f"http://127.0.0.1:{_DEFAULT_PORT}",
    live: Annotated[
        bool, typer.Option("--live", help="For a live account, as a live STRIPE_API_KEY also says.")
    ] = False,
    sandbox: Annotated[
        bool, typer.Option("--sandbox", help="Use `refund-gateway sandbox` instead of a real one.")
    ] = False,
) -> None:
    """Write a working config, and print its agent's key."""
    from gateway.auth import keys
    from gateway.cli import first_processor
    from gateway.cli.processor_settings import as_toml
    from gateway.config import load_config, values
    from gateway.config.advice import advice
    from gateway.support.tomlfile import FileError

    agent = read_option("--agent", values.Name, agent)
    packs = _packs_around(pack)
    currency = read_option("--currency", values.Currency, currency)
    public_url = read_option("--public-url", values.BaseUrl, public_url)
    if sandbox:
        first = first_processor.in_sandbox(processor, _port_behind(public_url))
    else:
        live |= processor == DEFAULT_KIND and "_live_" in os.environ.get("STRIPE_API_KEY", "")
        first = first_processor.at_processor(processor, live=live)
    key = keys.new_key(live=live)
    settings = {
        "port": _port_behind(public_url),
        "public_url": public_url,
        "timezone": read_option("--timezone", values.Timezone, timezone),
        "currency": currency,
        "rates": "fixed" if sandbox else "ecb",
        "key_hash": keys.hash_key(key),
        "packs": packs,
        "per_refund": f"500 {currency}",
        "daily": f"2000 {currency}",
    }
    quoted = {name: json.dumps(value) for name, value in settings.items()}

    if os.path.lexists(config):
        fail(f"{config} already exists; to add a key to it, use `refund-gateway keys new`")
    for name, secret in first.files.items():
        if not os.path.lexists(config.with_name(name)):
            _create(config.with_name(name), secret + "\n")
    orders = _ORDERS if "orders" in packs else textwrap.indent(_ORDERS, "# ")
    table = as_toml(first.table)
    _create(config, _CONFIG.format(agent=agent, processor=table, orders=orders, **quoted))

    option = "" if config == DEFAULT_CONFIG else f" --config {shlex.quote(str(config))}"
    brand = PROCESSORS[processor].brand
    typer.echo(f"Wrote {config}. The key for {agent} is shown this once:\n\n  {key}\n")
    typer.echo(f"Give it to the agent as GATEWAY_KEY, and point its {brand} SDK at the gateway:\n")
    print_columns(_sdk_lines(processor, public_url), indent="  ")
    typer.echo(f"\nIts caps are {settings['per_refund']} a refund and {settings['daily']} a day.")
    typer.echo(f"Its rules are those of {', '.join(packs[:-1])} and {packs[-1]}.")
    typer.echo(f"Next: review them, {first.to_do}, then run `refund-gateway serve{option}`.")
    try:
        warnings = list(advice(load_config(config)))
    except FileError as unfinished:
        warnings = str(unfinished).splitlines()
    for warning in warnings:
        warn(warning)


def new_key(
    live: Annotated[bool, typer.Option("--live", help="For a live processor.")] = False,
    approver: Annotated[str | None, typer.Option(metavar="NAME", help="For this approver.")] = None,
    operator: Annotated[str | None, typer.Option(metavar="NAME", help="For this operator.")] = None,
    signing: Annotated[bool, typer.Option("--signing", help="Print a signing key alone.")] = False,
    callback: Annotated[
        bool, typer.Option("--callback", help="Print a callback secret alone.")
    ] = False,
    config: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Make a key, by default an agent's, and print it with the hash that goes in the config."""
    from gateway.auth import keys
    from gateway.auth.webhook_signing import new_secret
    from gateway.config import values
    from gateway.support.signing import new_signing_key

    if live + signing + callback > 1:
        raise typer.BadParameter("choose one of --live, --signing and --callback")
    if (approver is not None) + (operator is not None) + signing + callback > 1:
        raise typer.BadParameter("choose one of --approver, --operator, --signing and --callback")
    table = "the agent's table"
    for role, name in (("approver", approver), ("operator", operator)):
        if name is not None:
            table = f"[{role}s.{read_option(f'--{role}', values.Name, name)}]"
    if signing or callback:
        typer.echo(new_signing_key() if signing else new_secret())
        return
    key = keys.new_key(live=live)
    typer.echo(f"The key, shown this once:\n\n  {key}\n")
    typer.echo(f"In the log, its key_id is {keys.key_id(keys.hash_key(key))}.")
    typer.echo(f"Add its hash to {table} in the config, then run `refund-gateway reload`:\n")
    typer.echo(f'  key_sha256 = ["{keys.hash_key(key)}"]')


def _packs_around(name: str) -> list[str]:
    """The chosen pack, another if it would leave refunds or credit unjudged, and the safeguards."""
    from gateway.policy.packs import built_in_packs, load_pack
    from gateway.support.tomlfile import suggest

    built_in, name = built_in_packs(), name.strip().lower()
    if name not in built_in:
        problem = f"`{name}` is not a built-in pack; {suggest(name, built_in)}"
        raise typer.BadParameter(problem, param_hint="--pack")
    chosen = [] if name == _SAFEGUARDS else [name]
    rules = (rule for pack in chosen for rule in load_pack(built_in[pack]).rules)
    judged = {scope for rule in rules for scope in rule.applies_to}
    others = (pack for scope, pack in _PACK_FOR.items() if scope not in judged)
    return [*chosen, *others, _SAFEGUARDS]


def _port_behind(public_url: str) -> int:
    """A local address is the gateway's own; any other belongs to a proxy in front of it."""
    parts = urlsplit(public_url)
    is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost")
    return parts.port if is_local and parts.port else _DEFAULT_PORT


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        fail(f"cannot create {error.filename or path}: {error.strerror}; choose another --config")


def _sdk_lines(kind: str, url: str) -> list[list[str]]:
    if kind == DEFAULT_KIND:
        return _stripe_sdk_lines(url)
    entry = PROCESSORS[kind]
    first, *rest = (line.format(url=f"{url}/{entry.mount}") for line in entry.sdk_lines)
    return [["Python", first], *([" ", line] for line in rest)]


def _stripe_sdk_lines(url: str) -> list[list[str]]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    python = f'stripe.StripeClient(os.environ["GATEWAY_KEY"], base_addresses={{"api": "{url}"}})'
    address = f'host: "{parts.hostname}", port: {port}, protocol: "{parts.scheme}"'
    node = f"new Stripe(process.env.GATEWAY_KEY, {{ {address} }})"
    if parts.path:
        node = "stripe-node takes no path prefix: give it a host and port that reach the gateway"
    return [["Python", python], ["Node", node]]
