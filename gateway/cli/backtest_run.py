"""Runs the job of `audit-refunds`: reads, shows progress, and writes the report."""

import asyncio
import io
import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta

import httpx
import typer

from gateway.cli import common
from gateway.cli.backtest_setup import Connection, Job, Reports, check_output, wrong_usage
from gateway.config import Config
from gateway.domain.errors import Unavailable
from gateway.domain.time import Period, system_clock
from gateway.ledger import Ledger
from gateway.processors.backtest import OpensReports, source_for
from gateway.processors.event_store import BadReport, open_report
from gateway.registry import PROCESSORS
from gateway.support import progress
from gateway.support.http import HttpxTransport
from gateway.support.text import BYTE_ORDER_MARK, printable
from gateway.tools.backtest.formats import FORMATS
from gateway.tools.backtest.from_ledger import read_ledger
from gateway.tools.backtest.from_processor import Account, read_processor
from gateway.tools.backtest.report import Report
from gateway.tools.backtest.retries import LONGEST_CALL, RetryingTransport
from gateway.tools.backtest.runner import run_backtest, seldom_collecting_garbage
from gateway.tools.backtest.timeline import Timeline
from gateway.tools.demo.history import served_history


def run(job: Job) -> None:
    now = system_clock()
    window = Period(now - timedelta(days=job.options.days), now)
    # The report is freed inside the block, or the first collection after it would walk it all.
    with seldom_collecting_garbage():
        _write(job, _report(job, window))


def _report(job: Job, window: Period) -> Report:
    try:
        with ExitStack() as stack:
            source = job.source
            if isinstance(source, Connection) and job.options.demo:
                url, key = stack.enter_context(served_history(window.end))
                settings = source.settings.model_copy(update={"base_url": url})
                source = replace(source, settings=settings, key=key)
            told = _read_ledger(job, source, window) if isinstance(source, Config) else source
            return asyncio.run(_backtest(job, told, window))
    except (Unavailable, BadReport) as error:
        common.fail(str(error))


def _read_ledger(job: Job, config: Config, window: Period) -> Timeline:
    agents, limit = list(job.plan.candidate.policies), job.options.max_refunds

    async def read(ledger: Ledger) -> Timeline:
        with progress.shown("Reading the ledger"):
            return await read_ledger(ledger, config, agents, window, limit)

    return common.read_ledger(config, read) or common.fail("there is no record to replay")


async def _backtest(job: Job, source: Connection | Reports | Timeline, window: Period) -> Report:
    async with HttpxTransport(job.proxy) as connections:
        reader = RetryingTransport(connections)
        if isinstance(source, Timeline):
            with progress.shown("Replaying"):
                return await run_backtest(source, job.plan, reader)
        account = (
            _reported(job, source) if isinstance(source, Reports) else _account(job, source, reader)
        )
        with progress.shown(f"Reading {account.source.name}"):
            timeline = await read_processor(account, window, job.options.max_refunds)
            if job.options.demo:
                timeline.source, timeline.source_name = "demo", "A made-up shop"
            return await run_backtest(timeline, job.plan, reader)


def _account(job: Job, connection: Connection, reader: httpx.AsyncBaseTransport) -> Account:
    settings = connection.settings.model_copy(update={"timeout": LONGEST_CALL})
    if job.proxy and job.proxy.can_read(settings.base_url or ""):
        wrong_usage("the key would go to the proxy in the clear; start --base-url with https://")
    try:
        source = source_for(settings.kind)(connection.name, settings, connection.key, reader)
    except ValueError as error:
        wrong_usage(f"{connection.key_origin} {error}".replace("base_url", "--base-url"))
    if source.key_is_overpowered and not job.options.allow_secret_key:
        wrong_usage(
            f"{connection.key_origin} holds a live secret key, which can move money, and an audit "
            f"only reads.\n{source.key_advice}\nTo use this key anyway, pass --allow-secret-key."
        )
    (agent_id,) = job.plan.candidate.policies
    return Account(source=source, kind=settings.kind, agent_id=agent_id, secret=connection.key)


def _reported(job: Job, reports: Reports) -> Account:
    opens: OpensReports = PROCESSORS[reports.kind].backtest.load()
    source = opens(reports.name, reports.settings, reports.paths, reports.zone)
    # With no key, the pseudonyms rest on what only those who have the files can know.
    digests = set()
    for path in reports.paths:
        with open_report(path) as (_, digest):
            digests.add(digest)
    (agent_id,) = job.plan.candidate.policies
    secret = " ".join(sorted(digests))
    return Account(source=source, kind=reports.kind, agent_id=agent_id, secret=secret)


def _write(job: Job, report: Report) -> None:
    pieces, output = FORMATS[job.format](report), job.options.output
    if output is None:
        if job.format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    else:
        check_output(job.options)
        try:
            with output.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                if job.format == "csv" and output.is_file():
                    file.write(BYTE_ORDER_MARK)
                file.writelines(pieces)
        except OSError as error:
            common.fail(f"the report could not be written to {output}: {error.strerror}")
        typer.echo(f"Wrote {printable(str(output))}", err=True)
    if job.format == "csv":
        # A table has nowhere to put them.
        for caveat in report.caveats:
            common.warn(caveat.message)
