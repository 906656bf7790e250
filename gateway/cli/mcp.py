"""`mcp`: the gateway's tools over stdio, for clients that start a command."""

import asyncio
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import clear_errors, read_option

KEY_VARIABLE = "REFUND_GATEWAY_KEY"


def mcp(
    url: Annotated[
        str,
        typer.Option(
            "--url", metavar="URL", envvar="REFUND_GATEWAY_URL", help="A running gateway."
        ),
    ],
    key_file: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help=f"Holds the gateway key. Default: ${KEY_VARIABLE}."),
    ] = None,
) -> None:
    """Serve a running gateway's MCP tools over stdio."""
    from gateway.config.values import BaseUrl
    from gateway.support import logs
    from gateway.support.tomlfile import read_text

    endpoint = read_option("--url", BaseUrl, url).removesuffix("/mcp") + "/mcp"
    with clear_errors():
        # Never an option of its own, since other users can read a command line.
        key = (read_text(key_file) if key_file else os.environ.get(KEY_VARIABLE, "")).strip()
        if not re.fullmatch(r"gw_[A-Za-z0-9_-]+", key):
            problem = f"set {KEY_VARIABLE} to a gateway key (gw_...), or name a file that holds one"
            raise typer.BadParameter(problem, param_hint="--key-file")

        from gateway.cli.mcp_bridge import run_bridge

        logs.write_to_stderr()
        asyncio.run(run_bridge(endpoint, key))
