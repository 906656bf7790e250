"""Keeps the ledger in step with what the processors have given, with or without webhooks.

Three reads do that. The *import* goes back 90 days, once. The *sync* reads what is new, and a
process's first is its catching up. The *review* reads the last weeks again, for late failures.
Each goes a few pages at a time from a bookmark in the ledger, so that no failure starts it again.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from gateway import pipeline
from gateway.config import Config
from gateway.domain.errors import Unavailable
from gateway.domain.history import HISTORY_SPAN
from gateway.domain.kinds import Kind
from gateway.domain.payments import ProcessorAccount
from gateway.domain.time import Period, iso
from gateway.ledger import LedgerUnavailable, Transaction, restores, set_aside, sync_cursors
from gateway.ledger.formats import Bookmark, Stretch
from gateway.ledger.sync_cursors import Read, SyncCursor
from gateway.pipeline import Backoff, Context
from gateway.policy.caps import Window, period_of
from gateway.processors.base import ListsLate, RefundPage
from gateway.reconcile import listing, sweep
from gateway.support import logs
from gateway.support.concurrency import gather_all

# A refund can fail 30 days after it succeeded. Reading these again costs a read per hundred.
_REVIEW_SPAN = timedelta(days=45)
_REVIEW_INTERVAL = timedelta(hours=6)
_PAGES_PER_PASS = 20
# For balance credits: how far ahead the clock may have been at the last sync.
_CLOCK_ALLOWANCE = timedelta(days=2)
# What an older bookmark points to may be gone.
_BOOKMARKS_LAST = timedelta(days=7)
_MOMENT = timedelta(milliseconds=1)


async def get_ready(context: Context, processor_id: str | None = None) -> None:
    """One pass of a worker in every process: catch up once, and see the first import through."""
    readiness = context.readiness
    readiness.is_catching_up = True
    wanted = _accounts(context, processor_id) - (readiness.caught_up & readiness.imported)
    if wanted:
        progress = await load_progress(context)
        if missing := wanted - progress.keys():

            def start(tx: Transaction) -> None:
                for account in sorted(missing, key=str):
                    is_live = context.processors[account.processor_id].is_live
                    sync_cursors.start(tx, account, is_live, context.clock())

            await context.ledger.write(start)
            progress = await load_progress(context)
        await gather_all(
            _trying(context, readiness.reads, account, _get_ready, progress[account])
            for account in sorted(wanted, key=str)
        )
    readiness.is_complete = context.accounts() <= readiness.caught_up & readiness.imported
    if readiness.is_complete:
        readiness.payers_read.clear()


async def sync_due(context: Context, processor_id: str | None = None) -> None:
    """One pass of the background worker that has the job."""
    readiness, now = context.readiness, context.clock()
    wanted = _accounts(context, processor_id) & readiness.caught_up
    reads = []
    for account, progress in (await context.ledger.read(sync_cursors.read_all())).items():
        if account not in wanted:
            continue
        interval = context.config.settings.processors[account.processor_id].sync_interval
        if progress.sync_bookmark or _is_due(progress.synced_through, interval, now):
            reads.append(_trying(context, readiness.reads, account, _sync, progress))
        if progress.review_bookmark or _is_due(progress.reviewed_at, _REVIEW_INTERVAL, now):
            reads.append(_trying(context, readiness.reviews, account, _review, progress))
    await gather_all(reads)


def failures(context: Context, processor_id: str) -> int:
    """The most times in a row that any of a processor's reads has failed."""
    backoffs = (context.readiness.reads, context.readiness.reviews)
    accounts = _accounts(context, processor_id)
    return max((one.failures(account) for one in backoffs for account in accounts), default=0)


async def load_progress(context: Context) -> dict[ProcessorAccount, SyncCursor]:
    readiness, stored = context.readiness, await context.ledger.read(sync_cursors.read_all())
    if readiness.at_start is None:
        readiness.at_start = frozenset({*context.accounts(), *stored})
    progress = {
        account: one for account, one in stored.items() if _is_current(context, account, one)
    }
    readiness.imported.update(account for account, one in progress.items() if one.is_imported)
    readiness.imported_so_far = {account: one.imported for account, one in progress.items()}
    return progress


def _accounts(context: Context, processor_id: str | None) -> set[ProcessorAccount]:
    return {one for one in context.accounts() if processor_id in (None, one.processor_id)}


def _is_current(context: Context, account: ProcessorAccount, progress: SyncCursor) -> bool:
    """A test key that is swapped for a live one leads to another history, under the same name."""
    processor = context.processors.get(account.processor_id)
    return processor is not None and processor.is_live == progress.is_live


def _is_due(last: datetime, interval: timedelta, now: datetime) -> bool:
    """A time after now was set by a wrong clock, or is being read by one."""
    return not last <= now < last + interval


async def _trying(
    context: Context,
    backoff: Backoff[ProcessorAccount],
    account: ProcessorAccount,
    read: Callable[[Context, ProcessorAccount, SyncCursor], Awaitable[None]],
    progress: SyncCursor,
) -> None:
    if not backoff.may_try(account):
        return
    try:
        await read(context, account, progress)
    except Unavailable as error:
        backoff.note_failure(account)
        if not isinstance(error, LedgerUnavailable):
            where = {"processor": account.processor_id, "account": account.connected_id}
            logs.warning("history_not_read", **where, error=str(error))


# The three reads. Each raises `Unavailable`.


async def _get_ready(context: Context, account: ProcessorAccount, progress: SyncCursor) -> None:
    readiness = context.readiness
    if account not in readiness.caught_up:
        bookmark = _resumed(context, progress.sync_bookmark)
        if bookmark is None:
            await _check_lists_what_was_lost(context, account, progress)
            bookmark = _new_sync(context, account, progress, listing.EVERYTHING)
            if not progress.is_imported:
                bookmark = _with_what_counts(context, account, progress, bookmark)
            readiness.catching_up_since[account] = bookmark.began
        # Another process's sync is finished first, but it began too early to vouch for the present.
        is_own = readiness.catching_up_since.get(account) == bookmark.began
        if not await _read_on(context, account, "sync", bookmark) or not is_own:
            return
        readiness.note_caught_up(account)
    if not progress.is_imported:
        await _import(context, account, progress)


async def _check_lists_what_was_lost(
    context: Context, account: ProcessorAccount, progress: SyncCursor
) -> None:
    """Until a late list reaches the last restore, what was sent before that counts in no cap.

    A restore that seems to be in the future is waited for too, since this clock may be behind.
    """
    processor = context.processors[account.processor_id]
    if await context.ledger.read(restores.lost_period()):
        await context.ledger.write(lambda tx: restores.share_out_loss(tx, context.processors))
    if not isinstance(processor, ListsLate):
        return
    context.readiness.kept_behind.pop(account, None)
    if (lost := await context.ledger.read(restores.lost_period(processor.id))) is None:
        return
    since = progress.synced_through if progress.synced_through < lost.end else lost.start
    if gaps := await processor.unlisted(Period(min(since, lost.end - _MOMENT), lost.end)):
        span = f"from {iso(gaps[0].start)} to {iso(gaps[-1].end)}, before the ledger was restored"
        context.readiness.kept_behind[account] = f", which has yet to report its refunds {span}"
        raise Unavailable(f"It has yet to report its refunds {span}.")
    await context.ledger.write(lambda tx: restores.set_lost_period(tx, processor.id, None))


async def _sync(context: Context, account: ProcessorAccount, progress: SyncCursor) -> None:
    bookmark = _resumed(context, progress.sync_bookmark)
    bookmark = bookmark or _new_sync(context, account, progress, listing.ON_PAYMENTS)
    await _read_on(context, account, "sync", bookmark)


async def _review(context: Context, account: ProcessorAccount, progress: SyncCursor) -> None:
    now = context.clock()
    # From the last review, so that no refund's last weeks go unwatched during an outage.
    since = max(min(progress.reviewed_at, now), now - HISTORY_SPAN) - _REVIEW_SPAN
    odd = await context.ledger.read(set_aside.of_account(account))
    # An import under a wrong clock read the wrong months, and credit is read only from its list.
    if progress.started_at > now or any(one.kind is not Kind.REFUND for one in odd):
        since = min(since, now - HISTORY_SPAN)
    bookmark = _resumed(context, progress.review_bookmark)
    bookmark = bookmark or Bookmark(kinds=listing.ON_PAYMENTS, began=now, since=since)
    if await _read_on(context, account, "review", bookmark):
        await pipeline.retry_set_aside(context, account)


async def _import(context: Context, account: ProcessorAccount, progress: SyncCursor) -> None:
    since, until = progress.started_at - HISTORY_SPAN, progress.started_at
    for _ in range(_PAGES_PER_PASS):
        page = await listing.read_page(
            context, account, listing.ON_PAYMENTS, since, until, progress.import_cursor
        )
        await pipeline.ingest_page(context, account, page)
        await _note_imported(context, account, progress, page)
        progress = (await load_progress(context))[account]
        context.readiness.note_page(account)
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


# Where a sync starts, and how it and a review go on.


def _new_sync(
    context: Context, account: ProcessorAccount, progress: SyncCursor, kinds: Sequence[Kind]
) -> Bookmark:
    """From the newest refund that has been seen, whose time no clock of ours has set."""
    now, listed_through = context.clock(), progress.listed_through
    latest = min(progress.synced_through, now)
    if listed_through is None and not progress.is_imported:
        since = balances_since = min(latest, progress.started_at)
    else:
        since = balances_since = latest - _REVIEW_SPAN
        if listed_through and listed_through <= now:
            since = balances_since = min(max(listed_through, since), latest)
        if progress.synced_through <= now:
            balances_since = max(since, latest - _CLOCK_ALLOWANCE)
    lag = context.processors[account.processor_id].capabilities.list_lag
    return Bookmark(
        kinds=tuple(kinds), began=now, since=since - lag, balances_since=balances_since - lag
    )


def _with_what_counts(
    context: Context, account: ProcessorAccount, progress: SyncCursor, bookmark: Bookmark
) -> Bookmark:
    """A new ledger may stand in for a lost one, and caps and repeats cannot wait for its import."""
    capabilities = context.processors[account.processor_id].capabilities
    since = min(
        bookmark.since, start_of_what_counts(context.config, bookmark.began) - capabilities.list_lag
    )
    wider = replace(bookmark, since=since, balances_since=since)
    # The import has the rest of what was made before it started.
    until = min(bookmark.since, progress.started_at - capabilities.list_lag)
    if capabilities.sweeps_at_once and since < until:
        return replace(wider, refunds_since=until, to_sweep=(Stretch(since, until),))
    return wider


def start_of_what_counts(config: Config, now: datetime) -> datetime:
    """Towards any cap, or as a repeat."""
    server = config.settings.server
    windows = {window for policy in config.policies.values() for _, window in policy.windows}
    periods = (period_of(window, now, server.timezone) for window in {Window.DAY, *windows})
    return min(now - server.duplicate_window, *(period.start for period in periods if period))


def _resumed(context: Context, bookmark: Bookmark | None) -> Bookmark | None:
    is_usable = bookmark and not _is_due(bookmark.began, _BOOKMARKS_LAST, context.clock())
    return bookmark if is_usable else None


async def _read_on(
    context: Context, account: ProcessorAccount, read: Read, bookmark: Bookmark
) -> bool:
    """True if it has reached the end."""
    readiness, saved = context.readiness, bookmark

    async def save() -> Bookmark:
        place = bookmark
        await context.ledger.write(lambda tx: sync_cursors.save_bookmark(tx, account, read, place))
        where = {"processor": account.processor_id, "account": account.connected_id}
        logs.info("history_read", **where, read=read, refunds=place.count)
        return place

    try:
        for _ in range(_PAGES_PER_PASS):
            bookmark, is_at_end = await _read_next(context, account, bookmark)
            if read == "review":
                readiness.reviews.note_success(account)
            else:
                readiness.note_page(account)
                readiness.caught_up_so_far[account] = bookmark.count
            if is_at_end:
                break
    except Unavailable:
        if bookmark != saved:
            with suppress(LedgerUnavailable):
                await save()
        raise
    if not is_at_end:
        await save()
        return False
    await context.ledger.write(lambda tx: sync_cursors.note_finished(tx, account, read, bookmark))
    return True


async def _read_next(
    context: Context, account: ProcessorAccount, bookmark: Bookmark
) -> tuple[Bookmark, bool]:
    """The bookmark as it is after that, and whether it has reached the end."""
    if bookmark.to_sweep:
        pages, left = await sweep.read_round(context, account, bookmark.to_sweep)
        return replace(_counting(bookmark, pages), to_sweep=left), False
    later = {Kind.BALANCE_CREDIT: bookmark.balances_since, Kind.REFUND: bookmark.refunds_since}
    page = await listing.read_page(
        context, account, bookmark.kinds, bookmark.since, None, bookmark.cursor, later
    )
    await pipeline.ingest_page(context, account, page)
    return replace(_counting(bookmark, [page]), cursor=page.cursor), page.cursor is None


def _counting(bookmark: Bookmark, pages: Sequence[RefundPage]) -> Bookmark:
    times = [remote.refund.created_at for page in pages for remote in page.refunds]
    newest = max(filter(None, [bookmark.newest, *times]), default=None)
    return replace(bookmark, count=bookmark.count + len(times), newest=newest)
