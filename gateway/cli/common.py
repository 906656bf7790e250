"""What the commands share: options, and turning expected failures into a message and exit 1."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

from gateway.support.text import printable

if TYPE_CHECKING:
    from gateway.config import Config
    from gateway.domain.attribution import ShellUser
    from gateway.ledger import Ledger
    from gateway.pipeline import Context

T = TypeVar("T")

DEFAULT_CONFIG = Path("config.toml")
ConfigOption = Annotated[Path, typer.Option("--config", metavar="PATH", help="The config file.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LimitOption = Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")]


def fail(message: str) -> NoReturn:
    for line in message.split("\n"):
        typer.echo(f"error: {printable(line)}", err=True)
    raise typer.Exit(1)


def warn(message: str) -> None:
    typer.echo(f"warning: {printable(message)}", err=True)


def value_option(name: str, metavar: str, summary: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=summary, **limits)


def read_option(option: str, kind: Any, text: str) -> str:
    """Read an option as the setting that it becomes, so that a bad one is wrong usage."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return str(TypeAdapter(kind).validate_python(text))
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise typer.BadParameter(problem, param_hint=option) from None


@contextmanager
def clear_errors() -> Iterator[None]:
    from gateway.domain.errors import GatewayError
    from gateway.ledger import LedgerError
    from gateway.support.tomlfile import FileError

    try:
        yield
    except (FileError, LedgerError, GatewayError) as error:
        fail(str(error))


def load(path: Path, *, with_lists: bool = True) -> "Config":
    from gateway.config import load_config

    with clear_errors():
        return load_config(path, with_lists=with_lists)


def load_settings(path: Path) -> "Config":
    """For a command that needs only the ledger. It must work while a pack or a list is broken."""
    from gateway import config

    with clear_errors():
        return config.load_settings(path)


def with_ledger(config: "Config", work: Callable[["Ledger"], Awaitable[T]]) -> T:
    """Safe beside a running gateway, and needs none of its secrets."""
    from gateway.ledger import open_ledger
    from gateway.support import logs

    async def run() -> T:
        async with open_ledger(config.settings.server.data_dir, config.database_url()) as ledger:
            return await work(ledger)

    logs.write_to_stderr()
    with clear_errors():
        return asyncio.run(run())


def with_context(config: "Config", work: Callable[["Context"], Awaitable[T]]) -> T:
    """For a command that needs the processors too, and so their keys."""
    import logging

    from gateway.app.runtime import open_context
    from gateway.support import logs

    async def run() -> T:
        async with open_context(config) as context:
            return await work(context)

    if warn_if_no_ledger(config):
        raise typer.Exit(1)
    logs.write_to_stderr(logging.ERROR)
    with clear_errors():
        return asyncio.run(run())


def operator() -> str:
    """Whoever is at the shell, as the journal names them."""
    return shell_user().actor


def shell_user() -> "ShellUser":
    import getpass

    from gateway.domain.attribution import ShellUser

    try:
        account = getpass.getuser()
    except (KeyError, OSError):
        account = None
    return ShellUser(account, os.environ.get("SUDO_USER"))


def warn_if_no_ledger(config: "Config") -> bool:
    """With the wrong config or `data_dir`, a command would otherwise seem to have worked."""
    from gateway.ledger.db import sqlite_swap
    from gateway.ledger.db.connection import FILE_NAME

    if config.settings.server.database_url:
        return False
    path = config.settings.server.data_dir / FILE_NAME
    try:
        with clear_errors(), sqlite_swap.using(path):  # It finishes a restore that was killed.
            path.stat()
    except FileNotFoundError:
        warn(f"there is no ledger at {path} yet; if the gateway has run, check --config")
        return True
    except OSError:
        pass  # Opening the ledger says what is wrong.
    return False


def read_ledger(config: "Config", work: Callable[["Ledger"], Awaitable[T]]) -> T | None:
    """`None` if there is no ledger. One made here could belong to the wrong user."""
    return None if warn_if_no_ledger(config) else with_ledger(config, work)


def require_known(kind: str, name: str, names: Iterable[str]) -> None:
    from gateway.support.tomlfile import suggest

    if name not in names:
        fail(f"there is no {kind} `{name}` in the config; {suggest(name, names)}")
