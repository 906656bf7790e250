"""Takes in a processor's reports, where those are the only list of what it has done.

Each step is harmless to repeat, and the last is to record the period as covered. So an import that
was interrupted has vouched for nothing, and is simply run again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path

from gateway import pipeline
from gateway.domain.errors import InvalidRequest
from gateway.domain.history import HISTORY_SPAN
from gateway.domain.payments import ProcessorAccount
from gateway.domain.time import Period, iso
from gateway.ledger import journal, movements
from gateway.pipeline import Context
from gateway.processors.base import RefundPage, Unreadable
from gateway.processors.event_store import BadReport, ImportsReports, ReportSummary, open_report
from gateway.support.text import listed

# How far the processor's clock may be ahead.
_CLOCK_ALLOWANCE = timedelta(minutes=5)


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportedFile:
    path: Path
    # SHA-256.
    digest: str
    summary: ReportSummary
    covered: Period
    # Of the rows that were used.
    new: int = 0


@dataclass(slots=True)
class Imported:
    processor_id: str
    files: list[ImportedFile] = field(default_factory=list)
    # Counts of refunds, by what became of them in the ledger.
    added: int = 0
    updated: int = 0
    too_old: int = 0
    # Why each payment that cannot be understood was set aside.
    set_aside: list[str] = field(default_factory=list)


async def import_reports(
    context: Context,
    actor: str,
    paths: Sequence[Path],
    *,
    processor_id: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    zone: tzinfo | None = None,
) -> Imported:
    """`start` and `end` are the operator's word for what the files cover between them.

    Raises `InvalidRequest`, or `Unavailable`. Safe beside a running gateway.
    """
    name, processor = _choose(context, processor_id)
    # What is stored is never erased, so every file is checked before any is stored.
    checked = [_check(processor, path, zone, context.clock()) for path in paths]
    periods = _covered(
        [one.period if one.used else None for _, one in checked], start, end, context.clock()
    )
    imported, payments = Imported(name), set[str]()
    refunded = await context.ledger.report(
        movements.payments_at(name, context.clock() - HISTORY_SPAN)
    )
    for path, (digest, summary), covered in zip(paths, checked, periods, strict=True):
        with open_report(path) as (file, digest_now):
            if digest_now != digest:
                raise BadReport("It changed while it was being imported. Run this again.")
            new, told_of = await processor.store_report(file, zone, refunded)
        payments |= told_of
        imported.files.append(
            ImportedFile(path=path, digest=digest, summary=summary, covered=covered, new=new)
        )
    for payment_id in sorted(payments):
        await _bring_in_step(context, processor, payment_id, imported)
    for one in imported.files:
        entry = journal.Entry(context.clock(), "report_imported", actor, None, _detail(name, one))
        await context.ledger.write(partial(journal.append, entry=entry))
        await processor.add_reported(one.covered)
    return imported


def _choose(context: Context, name: str | None) -> tuple[str, ImportsReports]:
    able = {key: one for key, one in context.processors.items() if isinstance(one, ImportsReports)}
    if not able:
        raise InvalidRequest("No processor in the config has reports to import.")
    if name is None and len(able) == 1:
        (name,) = able
    if name is None or name not in able:
        raise InvalidRequest(f"Give --processor as {listed(sorted(able), 'or')}.")
    return name, able[name]


def _check(
    processor: ImportsReports, path: Path, zone: tzinfo | None, now: datetime
) -> tuple[str, ReportSummary]:
    with open_report(path) as (file, digest):
        summary = processor.check_report(file, zone)
        if summary.period and summary.period.end > now + _CLOCK_ALLOWANCE:
            raise BadReport(
                f"Its last booking, at {iso(summary.period.end)}, is in the future. "
                "Check --timezone, and this machine's clock."
            )
    return digest, summary


def _covered(
    booked: Sequence[Period | None], start: datetime | None, end: datetime | None, now: datetime
) -> list[Period]:
    """One bound alone moves only that end of the whole, so a gap between two files stays a gap."""
    if end and end > now:
        raise InvalidRequest("--to is in the future, which no report can cover. Try `--to now`.")
    known = [period for period in booked if period]
    if start and end:
        whole, known = Period(start, end), [Period(start, end)] * len(booked)
    elif len(known) < len(booked):
        raise InvalidRequest(
            "A report has no bookings that can be used. If none was left out, give its period with "
            "--from and --to."
        )
    else:
        first, last = min(one.start for one in known), max(one.end for one in known)
        whole = Period(start or first, end or min(last, now))
        known = [
            Period(
                whole.start if one.start == first else one.start,
                whole.end if one.end == last else one.end,
            )
            for one in known
        ]
    if (start or end) and whole.start >= whole.end:
        raise InvalidRequest(f"From {iso(whole.start)} to {iso(whole.end)} is no period.")

    def within(moment: datetime) -> datetime:
        return min(max(moment, whole.start), whole.end)

    return [Period(within(one.start), within(one.end)) for one in known]


async def _bring_in_step(
    context: Context, processor: ImportsReports, payment_id: str, imported: Imported
) -> None:
    name, horizon = imported.processor_id, context.clock() - HISTORY_SPAN
    try:
        page = await processor.refunds_of(payment_id)
    except Unreadable as odd:
        page = RefundPage([], None, [odd])
        imported.set_aside.append(str(odd))

    async def states(ids: Iterable[str]) -> dict[str, object]:
        return {one: await context.ledger.read(movements.state_of_refund(name, one)) for one in ids}

    before = await states([*(seen.refund.id for seen in page.refunds), *page.reversals])
    wanted = [s for s in page.refunds if before[s.refund.id] or s.refund.created_at >= horizon]
    imported.too_old += len(page.refunds) - len(wanted)
    await pipeline.ingest_page(context, ProcessorAccount(name, None), replace(page, refunds=wanted))
    for refund_id, state in (await states(before)).items():
        if before[refund_id] is None:
            imported.added += state is not None
        else:
            imported.updated += state is not before[refund_id]


def _detail(processor_id: str, file: ImportedFile) -> dict[str, object]:
    return {
        "processor": processor_id,
        "digest": file.digest,
        "from": iso(file.covered.start),
        "to": iso(file.covered.end),
        "rows_used": file.summary.used,
        "rows_new": file.new,
        "rows_skipped": sum(file.summary.skipped.values()),
        "rows_of_other_accounts": file.summary.of_other_accounts,
    }
