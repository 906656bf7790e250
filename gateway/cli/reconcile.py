"""`reconcile` and `refunds resolve`: the commands that settle the ledger with the processors."""

from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import common
from gateway.cli.common import DEFAULT_CONFIG, ConfigOption, JsonOption
from gateway.cli.kinds import WITH_REPORTS
from gateway.domain.time import Period, iso, system_clock
from gateway.support.terminal import print_columns, print_json
from gateway.support.text import counted, printable

if TYPE_CHECKING:
    from datetime import tzinfo

    from gateway.pipeline import Context
    from gateway.reconcile.report import Report

_MAX_NOTE_LENGTH = 500


def reconcile(
    config: ConfigOption = DEFAULT_CONFIG,
    days: Annotated[int, typer.Option(min=1, max=3660, help="How far back, without --from.")] = 30,
    first: Annotated[
        datetime | None,
        typer.Option("--from", formats=["%Y-%m-%d"], help="The first day, in server.timezone."),
    ] = None,
    last: Annotated[
        datetime | None,
        typer.Option("--to", formats=["%Y-%m-%d"], help="The last day. By default, today."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Put nothing right.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Compare the ledger with the processors, and put right what can be proved.

    It sends no refund. It exits with 1 if any difference remains.
    """
    from gateway.reconcile.report import Problem, reconcile
    from gateway.support import progress

    loaded = common.load(config, with_lists=False)
    period = _period(days, first, last, loaded.settings.server.timezone)

    async def compare(context: "Context") -> "Report":
        with progress.shown("Reconciling"):
            return await reconcile(context, period, repair=not dry_run)

    report = common.with_context(loaded, compare)
    _print_report(report, period, as_json)
    unchecked = {
        one.account.processor_id for one in report.remaining if one.problem is Problem.UNCHECKED
    }
    for name, settings in loaded.settings.processors.items():
        if name in unchecked and settings.kind in WITH_REPORTS and not as_json:
            typer.echo(f"To check the rest, run `import-report FILE --processor {name}`.")
    if report.remaining:
        raise typer.Exit(1)


def resolve(
    refund_id: Annotated[str, typer.Argument(metavar="ID", help="The ref_... id, or a leg's.")],
    note: Annotated[str, typer.Option(help="How you know. It is kept with the refund.")],
    config: ConfigOption = DEFAULT_CONFIG,
    paid: Annotated[
        str | None, typer.Option(metavar="REFUND", help="It was paid, as this processor refund.")
    ] = None,
    done: Annotated[
        bool, typer.Option("--done", help="It is an action, and was carried out.")
    ] = False,
    not_paid: Annotated[
        bool,
        typer.Option(
            "--not-paid",
            "--not-done",
            help="It never was: release its reservation. For an action, say --not-done.",
        ),
    ] = False,
) -> None:
    """Settle a refund or an action whose outcome is unknown, on record."""
    from gateway.domain.wording import explain
    from gateway.services import oversight

    if bool(paid) + done + not_paid != 1:
        raise typer.BadParameter("give either --paid REFUND or --not-paid; for an action, --done")
    if not 0 < len(note.strip()) <= _MAX_NOTE_LENGTH:
        raise typer.BadParameter(f"write 1 to {_MAX_NOTE_LENGTH} characters", param_hint="--note")
    record, was_taken = common.with_context(
        common.load(config, with_lists=False),
        lambda context: oversight.resolve(
            context, common.operator(), refund_id, note.strip(), paid_as=paid, is_done=done
        ),
    )
    if not was_taken and not_paid:
        noun = "action" if record.request.action else "refund"
        common.fail(f"the processor has this {noun}, so its word was recorded. {explain(record)}")
    typer.echo(printable(explain(record)))


def _period(days: int, first: datetime | None, last: datetime | None, zone: "tzinfo") -> Period:
    for day in filter(None, (first, last)):
        if not 2000 <= day.year <= 2200:
            raise typer.BadParameter("the year must be from 2000 to 2200")
    # A little ahead, for a processor whose clock is.
    end = system_clock() + timedelta(minutes=5)
    if last:
        end = datetime.combine(last.date() + timedelta(days=1), time(), zone)
    start = datetime.combine(first.date(), time(), zone) if first else end - timedelta(days=days)
    if start >= end:
        raise typer.BadParameter("it is after the end of the period", param_hint="--from")
    return Period(start, end)


def _print_report(report: "Report", period: Period, as_json: bool) -> None:
    rows = [
        {
            "problem": difference.problem,
            "repaired": difference.repaired,
            "processor": difference.account.processor_id,
            "account": difference.account.connected_id,
            "id": difference.movement_id,
            "processor_refund_id": difference.refund_id,
            "detail": difference.detail,
        }
        for difference in report.differences
    ]
    start, end, remaining = iso(period.start), iso(period.end), len(report.remaining)
    unlisted = {str(account): iso(since) for account, since in report.unlisted_since.items()}
    if as_json:
        totals = {"from": start, "to": end, "compared": report.compared, "remaining": remaining}
        print_json(totals | {"differences": rows, "unlisted_since": unlisted})
        return
    if rows:
        shown = ("problem", "processor", "id", "processor_refund_id", "detail")
        table = [["fixed" if r["repaired"] else "REMAINS", *(r[k] for k in shown)] for r in rows]
        print_columns([["", "PROBLEM", "PROCESSOR", "ID", "REFUND", "DETAIL"], *table])
        typer.echo()
    typer.echo(
        f"Compared {counted(report.compared, 'refund')} from {start} to {end}. "
        f"Differences: {len(rows):,} found, {remaining:,} remaining."
    )
    for name, since in unlisted.items():
        typer.echo(f"{name} has yet to report from {since}, so refunds since then may be missing.")
