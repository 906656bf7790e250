"""The `refund-gateway` command. Each command imports what it needs, so that `--help` is quick."""

from collections.abc import Callable
from typing import Annotated

import typer

from gateway.cli import (
    approvals,
    audit,
    backtest,
    check,
    credit,
    customers,
    deliveries,
    doctor,
    export,
    freeze,
    import_report,
    ledger,
    mcp,
    policy,
    reconcile,
    refunds,
    reload,
    restore,
    selftest,
    servers,
    setup,
)
from gateway.support import terminal


def _group(summary: str, **commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        # Typer's own tracebacks can print local variables, and those hold keys.
        pretty_exceptions_enable=False,
    )
    for name, function in commands.items():
        group.command(name)(function)
    return group


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"refund-gateway {version('refund-gateway')}")
        raise typer.Exit


def _own_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = _group(
        "Lets an AI agent issue refunds within limits that you set.",
        demo=servers.demo,
        init=setup.init,
        check=check.check,
        doctor=doctor.doctor,
        serve=servers.serve,
        reload=reload.reload,
        mcp=mcp.mcp,
        sandbox=servers.sandbox,
        freeze=freeze.freeze,
        unfreeze=freeze.unfreeze,
        reconcile=reconcile.reconcile,
    )
    app.command("import-report")(import_report.import_report)
    app.command("audit-refunds", context_settings={"allow_extra_args": True})(
        backtest.audit_refunds
    )
    app.command("selftest", context_settings={"allow_extra_args": True})(selftest.selftest)
    app.callback()(_own_options)
    groups = {
        "keys": _group("Make keys and secrets.", new=setup.new_key),
        "approvals": _group("See held refunds.", list=approvals.list_held, link=approvals.link),
        "refunds": _group(
            "See refunds, and settle one that is in doubt.",
            list=refunds.list_refunds,
            show=refunds.show,
            resolve=reconcile.resolve,
        ),
        "credit": _group(
            "See store credit, and release it after a restore.",
            list=credit.list_credits,
            freeze=credit.freeze,
            release=credit.release,
        ),
        "policy": _group("Test and explain rules.", test=policy.test, explain=policy.explain),
        "ledger": _group(
            "Read, check, copy, restore and export the ledger.",
            log=audit.log,
            evidence=audit.evidence,
            verify=ledger.verify,
            backup=ledger.backup,
            restore=restore.restore,
            export=export.export,
            migrate=ledger.migrate,
        ),
        "deliveries": _group(
            "See failed deliveries, and send them again.",
            list=deliveries.list_deliveries,
            resend=deliveries.resend,
        ),
        "customers": _group(
            "Remove personal data, and see or remove flags.",
            erase=customers.erase,
            flags=customers.list_flags,
            unflag=customers.unflag,
        ),
    }
    groups["ledger"].command("verify-evidence")(audit.verify_evidence)
    for name, group in groups.items():
        app.add_typer(group, name=name)
    return app


def main() -> None:
    terminal.escape_what_cannot_be_encoded()
    build_app()(prog_name="refund-gateway")
