"""Turns the options of `selftest` into a run, and prints what it finds."""

import logging
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from gateway.cli import common, outputs, processor_settings
from gateway.cli.backtest_setup import wrong_usage
from gateway.config import Config, load_settings, values
from gateway.config.hosts import stays_on_machine
from gateway.config.processors import ProcessorSettings
from gateway.registry import DEFAULT_KIND, PROCESSORS
from gateway.support import logs, signals, tomlfile
from gateway.support.proxy import variables_set
from gateway.support.text import counted, printable
from gateway.tools.selftest.checks import Check, Patience, Status
from gateway.tools.selftest.report import Report, Result
from gateway.tools.selftest.runner import CannotStart, run_checks
from gateway.tools.selftest.suite import suite_for
from gateway.tools.selftest.target import MayBeLive, Target
from gateway.web import server

_EXIT_CODES = {"passed": 0, "failed": 1, "incomplete": 3}
_COLOURS = {Status.PASSED: "green", Status.FAILED: "red", Status.SKIPPED: None}


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    processor: str | None
    config: Path | None
    key_file: Path | None
    base_url: str | None
    only: list[str]
    wait: int
    output: Path


def run(options: Options) -> None:
    config = common.load_settings(options.config) if options.config else None
    _check_output(options, config)
    target = _target(options, config)
    checks = _checks(target.kind, options.only)
    width = max(len(check.name) for check in checks)

    async def checking() -> Report:
        patience, stop = Patience(options.wait), server.stop_requested()
        # A terminal that closes must not leave the throw-away gateway's copy of the key behind.
        signals.on_hangup(lambda: signal.raise_signal(signal.SIGTERM))
        return await run_checks(target, checks, patience, lambda one: _show(one, width), stop)

    logs.write_to_stderr(logging.ERROR)
    if target.proxy is None and variables_set():
        common.warn(
            "HTTPS_PROXY is set, but calls go directly. To use it, pass a --config that sets "
            "server.outbound_proxy."
        )
    typer.echo(f"Running {counted(len(checks), 'check')}. Some wait minutes for {target.name}.\n")
    try:
        with common.clear_errors():
            report = server.run(checking())
    except CannotStart as error:
        common.fail(f"nothing was checked. {error}")
    _summarise(report, target)
    _check_output(options, config)
    try:
        options.output.write_text(report.as_json(), encoding="utf-8")
    except OSError as error:
        common.fail(f"the report could not be written to {options.output}: {error.strerror}")
    typer.echo(f"Wrote {printable(str(options.output))}, which holds no secret.")
    raise typer.Exit(_EXIT_CODES[report.outcome])


# The options.


def _target(options: Options, config: Config | None) -> Target:
    settings = _settings(options, config)
    suite = suite_for(settings.kind)
    # No processor can reach the gateway on trial, so a config's secret need not be readable.
    settings = settings.model_copy(update={"webhook_secret": [], **suite.settings})
    try:
        key = settings.api_key.reveal()
    except ValueError as error:
        wrong_usage(f"{error}.\n{suite.key_advice}")
    try:
        secrets = processor_settings.reveal(settings.own_secrets())
    except ValueError as error:
        wrong_usage(str(error))
    is_fake = suite.fake_key_mark and suite.fake_key_mark in key.lower()
    if is_fake and settings.live is None and stays_on_machine(settings.base_url or ""):
        settings = settings.model_copy(update={"live": False})
    with common.clear_errors():
        proxy = config.proxy() if config else None
    try:
        return Target(
            settings=settings,
            test_address=suite.test_address,
            key=key,
            secrets=secrets,
            proxy=proxy,
        )
    except ValueError as error:
        why = suite.when_live if isinstance(error, MayBeLive) else error
        wrong_usage(f"nothing was called: the key in {settings.api_key.source} {why}")


def _settings(options: Options, config: Config | None) -> ProcessorSettings:
    base_url = options.base_url
    if base_url is not None:
        base_url = common.read_option("--base-url", values.BaseUrl, base_url)
    if config:
        settings = _processor_in(config, options.processor)
    else:
        kind = (options.processor or DEFAULT_KIND).lower()
        if kind not in PROCESSORS:
            wrong_usage(f"--processor: there is no `{kind}`; {tomlfile.suggest(kind, PROCESSORS)}")
        address = base_url or suite_for(kind).test_address
        try:
            settings = processor_settings.from_environment(kind, address)
        except ValueError as error:
            wrong_usage(str(error))

    changes: dict[str, object] = {"base_url": base_url or settings.base_url}
    if options.key_file:
        changes["api_key"] = values.Secret(options.key_file)
        # Unset in a config, the address is the one for production.
        changes["base_url"] = changes["base_url"] or suite_for(settings.kind).test_address
    # A config's `live` vouches for its own address and its own key.
    if options.key_file or changes["base_url"] != settings.base_url:
        changes["live"] = None
    return settings.model_copy(update=changes)


def _processor_in(config: Config, wanted: str | None) -> ProcessorSettings:
    """By its name, or else by its kind."""
    processors = config.settings.processors
    wanted = wanted or config.settings.server.default_processor
    if wanted in processors:
        return processors[wanted]
    fitting = [one for one in processors.values() if wanted is None or wanted.lower() == one.kind]
    if len(fitting) != 1:
        wrong_usage(
            f"say which of {config.path} to test, with --processor: {', '.join(processors)}"
        )
    return fitting[0]


def _checks(kind: str, only: list[str]) -> list[Check]:
    checks = suite_for(kind).checks
    names = [check.name for check in checks]
    for name in only:
        if name not in names:
            wrong_usage(f"--only: there is no check `{name}`; {tomlfile.suggest(name, names)}")
    return [check for check in checks if check.name in (only or names)]


def _check_output(options: Options, config: Config | None) -> None:
    """Before minutes of waiting, and again after them."""
    output, configs = options.output, [config] if config else []
    if os.path.isdir(output) or not os.path.isdir(output.parent):  # noqa: PTH112 (never raises)
        wrong_usage(f"--output: {output} is not a file in a directory that exists")
    if not os.access(output if os.path.exists(output) else output.parent, os.W_OK):  # noqa: PTH110
        wrong_usage(f"--output: {output} cannot be written")
    if os.path.isfile(common.DEFAULT_CONFIG):  # noqa: PTH113
        with suppress(tomlfile.FileError):
            configs.append(load_settings(common.DEFAULT_CONFIG))
    taken = outputs.taken_by(
        output, configs, filter(None, [options.key_file, common.DEFAULT_CONFIG])
    )
    if taken or not outputs.may_replace(output):
        wrong_usage(f"--output: the report would overwrite {taken or output}; choose another name")


# What is printed.


def _show(result: Result, width: int) -> None:
    status = typer.style(f"{result.status:8}", fg=_COLOURS.get(result.status, "yellow"))
    typer.echo(f"{status}  {result.name:{width}}  {result.claim}")
    if result.reason:
        typer.echo(f"{'':10}{result.reason}")


def _summarise(report: Report, target: Target) -> None:
    typer.echo()
    for status in Status:
        names = [result.name for result in report.results if result.status is status]
        if names:
            listed = "." if status is Status.PASSED else f": {', '.join(names)}."
            typer.echo(f"{len(names)} {status}{listed}")
    suite = suite_for(target.kind)
    if suite.caveat:
        typer.echo(suite.caveat)
    if any("permission" in (result.reason or "") for result in report.results):
        typer.echo(suite.key_advice)
    if report.counts[Status.NOT_SEEN]:
        typer.echo("To try one again for longer, pass --only CHECK --wait SECONDS.")
    if not report.is_real:
        typer.echo(f"{report.address} is not {target.name}'s own address.")
