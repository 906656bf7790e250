"""`credit list`, `credit freeze` and `credit release`."""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import common
from gateway.cli.common import DEFAULT_CONFIG, ConfigOption, JsonOption, LimitOption
from gateway.domain.time import system_clock
from gateway.support.terminal import print_columns, print_json
from gateway.support.text import counted

if TYPE_CHECKING:
    from gateway.domain.credits import Credit
    from gateway.pipeline import Context


def list_credits(
    frozen: Annotated[bool, typer.Option("--frozen", help="Only frozen credit.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
    limit: LimitOption = 1000,
) -> None:
    """List store credit, newest first."""
    from gateway.domain.credits import summarise_credit
    from gateway.ledger import store_credits

    query = store_credits.page(
        agent_id=None,
        customer_key=None,
        status=None,
        is_frozen=frozen or None,
        limit=limit + 1,
        offset=0,
    )
    found = (
        common.read_ledger(common.load_settings(config), lambda ledger: ledger.report(query)) or []
    )
    shown = [credit.at(system_clock()) for credit in found[:limit]]
    if as_json:
        print_json([summarise_credit(credit) for credit in shown])
    elif not shown:
        typer.echo("No store credit is frozen." if frozen else "There is no store credit.")
    else:
        rows = [(c.id, c.amount, c.unspent, c.standing, c.customer_id) for c in shown]
        print_columns([("CREDIT", "AMOUNT", "UNSPENT", "STATUS", "CUSTOMER"), *rows])
    if len(found) > limit:
        typer.echo(f"These are the first {limit}; --limit shows more.", err=True)


def freeze(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Freeze all store credit, as after going back to a snapshot of the disk or the database.

    The next start then waits, as after a restore, for any processor that lists its refunds late.
    """
    from gateway.services import store_credit

    actor = common.operator()
    frozen = common.read_ledger(
        common.load_settings(config),
        lambda ledger: store_credit.freeze_all(ledger, actor, system_clock()),
    )
    if frozen is None:
        raise typer.Exit(1)
    typer.echo(f"Frozen until `credit release`: {counted(frozen, 'store credit')}.")


def release(
    credit_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="An sc_... id.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every frozen credit, at the balance that it shows.")
    ] = False,
    unspent: Annotated[
        str | None,
        typer.Option(
            metavar="AMOUNT",
            help='What is really left, like "12.50 USD". The rest is recorded as spent.',
        ),
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Let frozen store credit be spent again, once you have checked its balance."""
    from gateway.domain.actors import Actor, Role
    from gateway.domain.money import Money
    from gateway.services import store_credit

    if bool(credit_id) == everything:
        raise typer.BadParameter("give either a credit's id or --all")
    if everything and unspent is not None:
        raise typer.BadParameter("--unspent is for one credit; release those first, then --all")
    try:
        left = None if unspent is None else Money.parse(unspent)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--unspent") from None
    loaded = common.load(config, with_lists=False)
    user = common.shell_user()
    actor = Actor(Role.OPERATOR, user.name, provenance=user.provenance)

    if not credit_id:
        count = common.with_context(
            loaded, lambda context: store_credit.release_all(context, actor)
        )
        typer.echo(f"Released {counted(count, 'store credit')}.")
        return

    async def release_one(context: "Context") -> "Credit":
        return await store_credit.release(
            context,
            actor,
            credit_id,
            unspent=left.minor if left else None,
            currency=left.currency if left else None,
        )

    credit = common.with_context(loaded, release_one)
    typer.echo(
        f"{credit.id} is released. It is {credit.standing}, with {credit.remaining} to spend."
    )
