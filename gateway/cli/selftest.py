"""`selftest`: its options. `selftest_run` checks them and does the work."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import value_option
from gateway.cli.kinds import KINDS, naming_processors
from gateway.registry import DEFAULT_KIND


@naming_processors
def selftest(
    context: typer.Context,
    processor: Annotated[
        str | None,
        value_option(
            "--processor", "NAME", f"{KINDS}, or a name in --config.  [default: {DEFAULT_KIND}]"
        ),
    ] = None,
    config: Annotated[
        Path | None,
        value_option("--config", "PATH", "Take the key, settings and proxy from a config."),
    ] = None,
    key_file: Annotated[
        Path | None, value_option("--key-file", "PATH", "Read the key from this file.")
    ] = None,
    base_url: Annotated[
        str | None, value_option("--base-url", "URL", "Where the processor's API is.")
    ] = None,
    only: Annotated[
        list[str] | None, value_option("--only", "CHECK", "Run just this check. May be repeated.")
    ] = None,
    wait: Annotated[
        int,
        value_option("--wait", "SECONDS", "How long to wait for each slow event.", min=1, max=3600),
    ] = 300,
    output: Annotated[
        Path, value_option("--output", "PATH", "Write the report to this file.")
    ] = Path("selftest-report.json"),
    # Like stray arguments, accepted only so that it can be refused without being printed.
    key: Annotated[
        str | None, typer.Option("--key", "--api-key", "--stripe-key", "--token", hidden=True)
    ] = None,
) -> None:
    """Try a throw-away gateway against a test account at {brands}.

    It makes test payments of its own, and needs no config. The key comes from
    {key_variables}, --key-file or --config; a live one is refused.
    It exits with 1 if a check failed, and with 3 if one was blocked or not seen.
    """
    from gateway.cli import backtest_setup, selftest_run

    arguments = [*context.params.values(), *context.args]
    backtest_setup.refuse_keys(arguments, named=key is not None, stray=False)
    if context.args:
        backtest_setup.wrong_usage("selftest takes only options; --help lists them")
    selftest_run.run(
        selftest_run.Options(
            processor=processor,
            config=config,
            key_file=key_file,
            base_url=base_url,
            only=only or [],
            wait=wait,
            output=output,
        )
    )
