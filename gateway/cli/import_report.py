"""`import-report`."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import common
from gateway.cli.common import DEFAULT_CONFIG, ConfigOption, JsonOption, value_option
from gateway.domain.time import iso, system_clock
from gateway.support.terminal import print_json
from gateway.support.text import counted, printable

if TYPE_CHECKING:
    from gateway.reconcile.importing import Imported


def import_report(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Reports, as CSV.")],
    config: ConfigOption = DEFAULT_CONFIG,
    processor: Annotated[
        str | None, value_option("--processor", "NAME", "Whose they are, if several have reports.")
    ] = None,
    first: Annotated[
        str | None,
        value_option("--from", "TIME", "When they begin. By default, on the first booking's day."),
    ] = None,
    last: Annotated[
        str | None,
        value_option("--to", "TIME", "When they end, or `now`. By default, at the last booking."),
    ] = None,
    timezone: Annotated[
        str | None,
        value_option("--timezone", "ZONE", "For times that do not say, such as Europe/London."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Take in the payments and refunds of a processor that lists them only in reports.

    It sends no refund, is safe beside a running gateway, and is harmless to repeat. A TIME is a
    day, or is like 2026-01-31T23:00Z. With no offset it is in --timezone, or server.timezone.
    """
    from zoneinfo import ZoneInfo

    from gateway.config import values
    from gateway.reconcile.importing import import_reports

    zone = None
    if timezone is not None:
        zone = ZoneInfo(common.read_option("--timezone", values.Timezone, timezone))
    loaded = common.load(config, with_lists=False)
    local = zone or loaded.settings.server.timezone
    imported = common.with_context(
        loaded,
        lambda context: import_reports(
            context,
            common.operator(),
            files,
            processor_id=processor,
            start=_moment("--from", first, local),
            # Not before the ledger is open, which is when a copy learns that it was restored.
            end=_moment("--to", last, local),
            zone=zone,
        ),
    )
    # A quarter's daily files would all say the same.
    warned = {text: one.path for one in reversed(imported.files) for text in one.summary.warnings}
    for warning in (*(f"{path}: {text}" for text, path in warned.items()), *imported.set_aside):
        common.warn(warning)
    if as_json:
        print_json(_as_json(imported))
    else:
        _describe(imported)


def _moment(option: str, text: str | None, zone: tzinfo) -> datetime | None:
    if text is None:
        return None
    now = system_clock()
    if text.lower() == "now":
        return now
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if 2000 <= moment.year <= 2200:
            moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
            with suppress(ValueError):
                # As the last day, it is included.
                following = datetime.combine(date.fromisoformat(text) + timedelta(1), time(), zone)
                return min(following, now) if option == "--to" and moment <= now else moment
            return moment
    problem = "write a day like 2026-01-31, a time like 2026-01-31T23:00Z, or now"
    raise typer.BadParameter(problem, param_hint=option)


def _as_json(imported: "Imported") -> dict[str, object]:
    files = [
        {
            "file": str(one.path),
            "digest": one.digest,
            "from": iso(one.covered.start),
            "to": iso(one.covered.end),
            "rows_used": one.summary.used,
            "rows_new": one.new,
            "rows_skipped": one.summary.skipped,
            "rows_of_other_accounts": one.summary.of_other_accounts,
            "warnings": one.summary.warnings,
        }
        for one in imported.files
    ]
    refunds = {"added": imported.added, "updated": imported.updated, "too_old": imported.too_old}
    return {
        "processor": imported.processor_id,
        "files": files,
        "refunds": refunds,
        "set_aside": imported.set_aside,
    }


def _describe(imported: "Imported") -> None:
    for one in imported.files:
        summary, covered = one.summary, one.covered
        skipped = [f"{count:,} {name}" for name, count in summary.skipped.items()]
        if summary.of_other_accounts:
            skipped.append(f"{summary.of_other_accounts:,} of other accounts")
        typer.echo(printable(f"{one.path}: {counted(summary.used, 'row')} used, {one.new:,} new."))
        if skipped:
            typer.echo(printable(f"  Skipped: {', '.join(skipped)}."))
        typer.echo(
            f"  Covers {imported.processor_id} from {iso(covered.start)} to {iso(covered.end)}."
        )
    too_old = f", {imported.too_old:,} too old to count" if imported.too_old else ""
    typer.echo(
        f"Refunds in the ledger: {imported.added:,} added, {imported.updated:,} updated{too_old}."
    )
