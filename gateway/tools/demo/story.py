"""What the demo's agent does. Every result printed is the one that came back."""

import asyncio
import os
import shlex
import socket
import sys
from pathlib import Path
from typing import Any

import httpx
import stripe
import typer

from gateway.auth import sessions
from gateway.domain.money import Money
from gateway.ledger import records
from gateway.services.links import make_link
from gateway.support.text import printable
from gateway.tools.demo.shop import Charge, Shop, stock_shop
from gateway.tools.demo.stage import AGENT, APPROVER, OPERATOR, DemoFailed, Stage, set_stage
from gateway.web import server

_CALLBACK_SECONDS = 30
_VERDICTS = {
    "paid": ("PAID", "green"),
    "refund_denied": ("DENIED", "red"),
    "duplicate_refund": ("DUPLICATE STOPPED", "red"),
    "approval_pending": ("HELD", "yellow"),
}


async def run_demo(listener: socket.socket, *, approve_and_exit: bool) -> None:
    # Everything is on loopback, which a proxy set in the environment could not reach.
    os.environ["no_proxy"] = "127.0.0.1"
    stop = server.stop_requested()
    async with set_stage(listener) as stage:
        shop = stock_shop(stage.sandbox)
        typer.secho("Refund Gateway demo", bold=True)
        typer.echo(
            f"The gateway is at {stage.url}, in front of a fake Stripe. No real money moves."
        )
        typer.echo("The agent is the unmodified Stripe SDK, holding only a gateway key.")

        held_id = await asyncio.to_thread(_play_agent, stage, shop)
        context = stage.runtime.context
        held = await context.ledger.read(records.get(held_id))
        link = make_link(context.config, stage.runtime.signer, held, APPROVER)
        typer.secho("\nOpen the approver's link to decide:", bold=True)
        typer.echo(f"  {link}")
        await _print_console(stage)
        _print_things_to_try(stage, shop)

        if approve_and_exit:
            await _approve(stage, shop, link)
            return
        typer.echo("\nWaiting for your decision. Ctrl-C stops the demo.")
        reporter = asyncio.create_task(_report_callbacks(stage, shop))
        await stop.wait()
        reporter.cancel()


def _play_agent(stage: Stage, shop: Shop) -> str:
    """Return the id of the refund that is held."""
    client = stripe.StripeClient(stage.keys[AGENT], base_addresses={"api": stage.url})
    damaged = {"ticket": "T-101", "summary": "The kettle arrived with a dented lid."}
    changed_mind = {"ticket": "T-102", "summary": "The grinder is no longer wanted."}
    broken = {"ticket": "T-103", "summary": "The steam wand leaks. We agreed on the repair cost."}

    _ask(client, "A small refund", shop.small, 1200, damaged, expect="paid")
    _ask(client, "A disputed payment", shop.disputed, 8900, changed_mind, expect="refund_denied")
    _ask(client, "The first refund again", shop.small, 1200, damaged, expect="duplicate_refund")
    return _ask(client, "A large refund", shop.large, 24000, broken, expect="approval_pending")


def _ask(
    client: stripe.StripeClient,
    title: str,
    charge: Charge,
    amount: int,
    metadata: dict[str, str],
    *,
    expect: str,
) -> str:
    typer.echo(f"\n{title}: {Money(amount, 'USD')} on {charge['description']}")
    try:
        refund = client.v1.refunds.create(
            {
                "charge": charge["id"],
                "amount": amount,
                "reason": "requested_by_customer",
                "metadata": metadata,
            }
        )
    except stripe.StripeError as error:
        answer: Any = error.error
        outcome, text = answer and answer.code, str(error.user_message)
    else:
        outcome, text = "paid", f"The refund is {refund.id}, with the status {refund.status}."
    if outcome != expect:
        raise DemoFailed(f"expected {expect}, but the gateway answered {outcome}: {text}")
    label, colour = _VERDICTS[outcome]
    typer.echo(f"  {typer.style(label, fg=colour, bold=True)}  {text}")
    return refund.id if outcome == "paid" else str(answer.gateway.id)


async def _print_console(stage: Stage) -> None:
    identity = sessions.by_key(stage.runtime.context, stage.runtime.keys, stage.keys[APPROVER])
    assert identity is not None
    typer.secho("\nOr open the console, on the shop's last month:", bold=True)
    typer.echo(f"  {await sessions.make_link(stage.runtime.context, identity)}")
    typer.echo(f"  That link works once. At {stage.url}/console, these keys sign in too:")
    typer.echo(f"    approver  {stage.keys[APPROVER]}\n    operator  {stage.keys[OPERATOR]}")


def _print_things_to_try(stage: Stage, shop: Shop) -> None:
    typer.secho("\nBe the agent yourself:", bold=True)
    typer.echo(
        f"  curl {stage.url}/v1/refunds -u {stage.keys[AGENT]}: "
        f"-d charge={shop.spare['id']} -d amount=500"
    )
    typer.secho("\nRead the ledger:", bold=True)
    # In full, because under `scripts/demo` the command is not on the reader's PATH.
    command = Path(sys.executable).with_name("refund-gateway")
    words = (command, "refunds", "list", "--config", stage.config_path)
    typer.echo(f"  {shlex.join(map(str, words))}")


async def _approve(stage: Stage, shop: Shop, link: str) -> None:
    typer.echo("\nApproving through the link.")
    async with httpx.AsyncClient(trust_env=False, timeout=_CALLBACK_SECONDS) as browser:
        page = await browser.post(link, data={"decision": "approve"})
    if page.status_code != 200:
        raise DemoFailed(f"the approval page answered HTTP {page.status_code}")
    try:
        event = await asyncio.wait_for(stage.callbacks.get(), _CALLBACK_SECONDS)
    except TimeoutError:
        raise DemoFailed("no verified callback arrived") from None
    _report(stage, shop, event)


async def _report_callbacks(stage: Stage, shop: Shop) -> None:
    while True:
        _report(stage, shop, await stage.callbacks.get())


def _report(stage: Stage, shop: Shop, event: dict[str, Any]) -> None:
    typer.secho(f"\nCallback received, signature verified: {event['type']}", bold=True)
    typer.echo(f"  {printable(event['data']['message'])}")
    typer.secho("\nFor these orders, the fake Stripe now holds:", bold=True)
    charges = {charge["id"] for charge in vars(shop).values()} | {event["data"]["payment"]}
    for refund in (one for one in stage.sandbox.refunds() if one["charge"] in charges):
        amount = Money(refund["amount"], refund["currency"].upper())
        typer.echo(f"  {refund['id']}  {amount}  {refund['status']}")
