"""`doctor`."""

import asyncio
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from gateway.cli import common
from gateway.cli.common import DEFAULT_CONFIG, ConfigOption, JsonOption
from gateway.support.terminal import print_columns, print_json

if TYPE_CHECKING:
    from gateway.config import Config
    from gateway.tools.doctor import Finding


def doctor(config: ConfigOption = DEFAULT_CONFIG, as_json: JsonOption = False) -> None:
    """Test the keys and connections, and flag settings that are unsafe with real money.

    It moves no money and sends no message. It exits with 1 if anything failed.
    """
    import logging

    from gateway.support import logs
    from gateway.tools.doctor import Status

    loaded = common.load(config)
    logs.write_to_stderr(logging.ERROR)
    with common.clear_errors():
        findings = asyncio.run(_examine(loaded))
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        print_columns([[one.status, one.subject, one.message] for one in findings])
    if any(finding.status is Status.FAILED for finding in findings):
        raise typer.Exit(1)


async def _examine(config: "Config") -> list["Finding"]:
    from gateway.app.runtime import check_secrets, config_warnings
    from gateway.app.transports import open_transports
    from gateway.processors.connecting import connect
    from gateway.tools.doctor import Finding, ProxyWatch, Status, look_over, try_connections

    check_secrets(config)
    watch = ProxyWatch(config)
    async with open_transports(config.proxy()) as transports:
        adapters = connect(config, watch.over(transports.to_processors))
        tried = await try_connections(config, adapters, watch.over(transports.to_others))
        return [
            *watch.findings(),
            *tried,
            *(Finding(Status.WARNING, "config", warning) for warning in config_warnings(config)),
            *look_over(config, adapters),
        ]
