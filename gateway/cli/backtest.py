"""`audit-refunds`: its options. `backtest_setup` checks them; `backtest_run` does the work."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli.common import value_option
from gateway.cli.kinds import KINDS, WITH_REPORTS, naming_processors
from gateway.registry import DEFAULT_KIND


def _count(name: str, most: int, summary: str) -> Any:
    """Typer's own message would quote the value, which may be a misplaced key."""

    def parse(value: str | int) -> int:
        digits = re.fullmatch(r"[0-9]{1,9}|[1-9][0-9]{0,2}(,[0-9]{3}){1,2}", str(value).strip())
        if not digits or not 1 <= (number := int(digits[0].replace(",", ""))) <= most:
            raise typer.BadParameter(f"must be a whole number from 1 to {most:,}")
        return number

    return typer.Option(name, metavar="N", parser=parse, help=summary)


@naming_processors
def audit_refunds(
    context: typer.Context,
    days: Annotated[int, _count("--days", 3660, "How many days back to replay.")] = 90,
    pack: Annotated[
        str | None, value_option("--pack", "NAME", "A built-in pack.  [default: support-refunds]")
    ] = None,
    rules: Annotated[Path | None, value_option("--rules", "FILE", "A pack of your own.")] = None,
    compare: Annotated[
        str | None,
        value_option(
            "--compare", "POLICY", "List what would change under this pack or config file."
        ),
    ] = None,
    config: Annotated[
        Path | None,
        value_option("--config", "PATH", "Replay an agent's rules and caps from a config."),
    ] = None,
    agent: Annotated[
        str | None, value_option("--agent", "NAME", "Which agent, if the config has several.")
    ] = None,
    processor: Annotated[
        str | None,
        value_option(
            "--processor", "KIND", f"{KINDS}, or its name in the config.  [default: {DEFAULT_KIND}]"
        ),
    ] = None,
    key_file: Annotated[
        Path | None, value_option("--key-file", "PATH", "Read the key from this file.")
    ] = None,
    allow_secret_key: Annotated[
        bool, typer.Option("--allow-secret-key", help="Accept a live key with every permission.")
    ] = False,
    base_url: Annotated[
        str | None, value_option("--base-url", "URL", "Where the processor's API is.")
    ] = None,
    proxy: Annotated[
        str | None,
        value_option(
            "--proxy", "URL", "An outbound proxy, or env:HTTPS_PROXY.  [default: the config's]"
        ),
    ] = None,
    report: Annotated[
        list[Path] | None,
        value_option(
            "--report",
            "FILE",
            f"For {', '.join(WITH_REPORTS)}: a report, in place of a key. Repeatable.",
        ),
    ] = None,
    timezone: Annotated[
        str | None, value_option("--timezone", "ZONE", "For a report's times that do not say.")
    ] = None,
    from_ledger: Annotated[
        bool, typer.Option("--from-ledger", help="Replay the gateway's own record. Needs no key.")
    ] = False,
    demo: Annotated[
        bool, typer.Option("--demo", help="Replay a made-up shop. Needs no key and no network.")
    ] = False,
    max_refunds: Annotated[
        int, _count("--max-refunds", 10_000_000, "Read no more than this many, newest first.")
    ] = 500_000,
    usd_rates: Annotated[
        str | None,
        value_option(
            "--usd-rates", "RATES", "Such as EUR=1.08,GBP=1.27. Then no rates are fetched."
        ),
    ] = None,
    ecb_url: Annotated[
        str | None, value_option("--ecb-url", "URL", "A copy of the ECB's history of rates.")
    ] = None,
    report_format: Annotated[
        str | None,
        value_option(
            "--format", "FORMAT", "text, json, csv or html.  [default: by --output, or text]"
        ),
    ] = None,
    output: Annotated[
        Path | None, value_option("--output", "PATH", "Write the report to this file.")
    ] = None,
    show_ids: Annotated[
        bool, typer.Option("--show-ids", help="Show real ids in place of pseudonyms.")
    ] = False,
    # Like stray arguments, accepted only so that it can be refused without being printed.
    key: Annotated[
        str | None, typer.Option("--key", "--api-key", "--stripe-key", "--token", hidden=True)
    ] = None,
) -> None:
    """Show what a policy would have done to past refunds.

    It only reads, and needs no config and no running gateway. The key comes from
    {audit_variables} or --key-file.
    """
    from gateway.cli import backtest_run, backtest_setup

    arguments = [*context.params.values(), *context.args]
    backtest_setup.refuse_keys(arguments, named=key is not None, stray=bool(context.args))
    options = backtest_setup.Options(
        days=days,
        pack=pack,
        rules=rules,
        compare=compare,
        config=config,
        agent=agent,
        processor=processor,
        key_file=key_file,
        allow_secret_key=allow_secret_key,
        base_url=base_url,
        proxy=proxy,
        report=report or [],
        timezone=timezone,
        from_ledger=from_ledger,
        demo=demo,
        max_refunds=max_refunds,
        usd_rates=usd_rates,
        ecb_url=ecb_url,
        format=report_format,
        output=None if output == Path("-") else output,
        show_ids=show_ids,
    )
    backtest_run.run(backtest_setup.set_up(options))
