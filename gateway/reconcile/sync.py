"""Keeps the ledger in step with the processors' lists of refunds, with or without webhooks."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from gateway.domain.errors import NotFound, Unavailable
from gateway.domain.payments import HISTORY_SPAN, ProcessorAccount
from gateway.ledger import LedgerUnavailable, Transaction, sync_cursors
from gateway.ledger.sync_cursors import SyncCursor
from gateway.pipeline import Context, ingest_refunds
from gateway.policy.caps import Window, period_of
from gateway.processors.base import RefundPage
from gateway.support import logs
from gateway.support.concurrency import gather_all

# A refund can fail 30 days after it succeeded. Reading these again costs a read per hundred.
_REVIEW_SPAN = timedelta(days=45)
_REVIEW_INTERVAL = timedelta(hours=6)
_IMPORT_PAGES_PER_PASS = 20


async def get_ready(context: Context) -> None:
    """One pass of a worker in every process: catch up once, and see the first import through."""
    readiness = context.readiness
    wanted = context.accounts()
    readiness.is_complete = wanted <= readiness.caught_up & readiness.imported
    if readiness.is_complete:
        return
    progress = await load_progress(context)
    if missing := wanted - progress.keys():

        def start(tx: Transaction) -> None:
            for account in sorted(missing, key=str):
                is_live = context.processors[account.processor_id].is_live
                sync_cursors.start(tx, account, is_live, context.clock())

        await context.ledger.write(start)
        progress = await load_progress(context)
    await gather_all(
        _get_ready(context, account, progress[account]) for account in sorted(wanted, key=str)
    )
    readiness.is_complete = wanted <= readiness.caught_up & readiness.imported


async def sync_due(context: Context) -> None:
    """One pass of the background worker that has the job."""
    wanted, now = context.accounts(), context.clock()
    syncs = []
    for account, progress in (await context.ledger.read(sync_cursors.read_all())).items():
        if account in wanted and account in context.readiness.caught_up:
            interval = context.config.settings.processors[account.processor_id].sync_interval
            review = now >= progress.reviewed_at + _REVIEW_INTERVAL
            if review or now >= progress.synced_through + interval:
                syncs.append(_sync(context, account, progress, review=review))
    await gather_all(syncs)


async def load_progress(context: Context) -> dict[ProcessorAccount, SyncCursor]:
    stored = await context.ledger.read(sync_cursors.read_all())
    progress = {
        account: one for account, one in stored.items() if _is_current(context, account, one)
    }
    context.readiness.imported.update(
        account for account in progress if progress[account].is_imported
    )
    context.readiness.imported_so_far = {
        account: progress[account].imported for account in progress
    }
    return progress


async def pages(
    context: Context, account: ProcessorAccount, since: datetime, until: datetime | None
) -> AsyncIterator[RefundPage]:
    """Raises `Unavailable`."""
    yield (page := await _one_page(context, account, since, until, None))
    while page.cursor:
        yield (page := await _one_page(context, account, since, until, page.cursor))


async def _one_page(
    context: Context,
    account: ProcessorAccount,
    since: datetime,
    until: datetime | None,
    cursor: str | None,
) -> RefundPage:
    try:
        processor = context.processors[account.processor_id]
        return await processor.list_refunds(account.connected_id, since, until, cursor)
    except NotFound:
        logs.warning(
            "account_not_connected", processor=account.processor_id, account=account.connected_id
        )
        return RefundPage([], None)


def _is_current(context: Context, account: ProcessorAccount, progress: SyncCursor) -> bool:
    """A test key that is swapped for a live one leads to another history, under the same name."""
    processor = context.processors.get(account.processor_id)
    return processor is not None and processor.is_live == progress.is_live


async def _get_ready(context: Context, account: ProcessorAccount, progress: SyncCursor) -> None:
    if account not in context.readiness.caught_up and await _sync(context, account, progress):
        context.readiness.caught_up.add(account)
    if not progress.is_imported and context.readiness.may_try(account):
        try:
            await _import(context, account, progress)
        except Unavailable as error:
            _note_failure(context, account, error)


async def _sync(
    context: Context, account: ProcessorAccount, progress: SyncCursor, *, review: bool = False
) -> bool:
    if not context.readiness.may_try(account):
        return False
    began = context.clock()
    lag = context.processors[account.processor_id].capabilities.list_lag
    since = min(began, progress.synced_through) - lag
    if not progress.is_imported:
        since = min(since, _start_of_what_counts(context, began))
    if review:
        # From the last review, so that no refund's last weeks go unwatched during an outage.
        since = min(since, progress.reviewed_at - _REVIEW_SPAN)
    try:
        async for page in pages(context, account, since, None):
            await ingest_refunds(context, account, page.refunds)
        await context.ledger.write(
            lambda tx: sync_cursors.note_synced(tx, account, began, reviewed=review)
        )
    except Unavailable as error:
        _note_failure(context, account, error)
        return False
    context.readiness.note_success(account)
    return True


def _start_of_what_counts(context: Context, now: datetime) -> datetime:
    """A new ledger may stand in for a lost one, and caps and repeats cannot wait for its import."""
    server = context.config.settings.server
    windows = {
        window for policy in context.config.policies.values() for _, window in policy.windows
    }
    periods = (period_of(window, now, server.timezone) for window in {Window.DAY, *windows})
    return min(now - server.duplicate_window, *(period.start for period in periods if period))


async def _import(context: Context, account: ProcessorAccount, progress: SyncCursor) -> None:
    """A few pages at a time, so that one long import holds up no other account."""
    since, until = progress.started_at - HISTORY_SPAN, progress.started_at
    for _ in range(_IMPORT_PAGES_PER_PASS):
        page = await _one_page(context, account, since, until, progress.import_cursor)
        await ingest_refunds(context, account, page.refunds)
        await _note_imported(context, account, progress, page)
        progress = (await load_progress(context))[account]
        context.readiness.note_success(account)
        if progress.is_imported:
            break
    logs.info(
        "history_import",
        processor=account.processor_id,
        account=account.connected_id,
        refunds=progress.imported,
        done=progress.is_imported,
    )


async def _note_imported(
    context: Context, account: ProcessorAccount, before: SyncCursor, page: RefundPage
) -> None:
    count, now = len(page.refunds), context.clock()
    await context.ledger.write(
        lambda tx: sync_cursors.note_imported(tx, account, before, count, page.cursor, now)
    )


def _note_failure(context: Context, account: ProcessorAccount, error: Unavailable) -> None:
    context.readiness.note_failure(account)
    if not isinstance(error, LedgerUnavailable):
        logs.warning(
            "history_not_read",
            processor=account.processor_id,
            account=account.connected_id,
            error=str(error),
        )
