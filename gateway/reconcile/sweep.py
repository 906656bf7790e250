"""Looks through a long list quickly for the gateway's own refunds, which count against its caps.

A new ledger may stand in for a lost one, so it pays nothing until it has those. Pages come slowly
and each leads only to the next, so the period is cut into stretches that are read side by side.
Everyone else's refunds are left to the import.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import cast

from gateway import pipeline
from gateway.domain.errors import Unavailable
from gateway.domain.kinds import Kind
from gateway.domain.payments import ProcessorAccount
from gateway.ledger.formats import Stretch
from gateway.pipeline import Context
from gateway.processors.base import RefundPage
from gateway.reconcile import listing
from gateway.support.concurrency import gather_all

# The least that a round takes, which keeps a sweep under the processor's limit on reads.
_ROUND_SECONDS = 0.3
# That of a round in which a read failed, as one over the limit does.
_TROUBLED_SECONDS = 1.0
# A processor's times may be whole seconds.
_SECOND = timedelta(seconds=1)


async def read_round(
    context: Context, account: ProcessorAccount, stretches: Sequence[Stretch]
) -> tuple[list[RefundPage], tuple[Stretch, ...]]:
    """Read a page of each. Return the pages, and what is left. Raises `Unavailable` if all fail."""
    began = time.monotonic()
    results = await gather_all(_try_page(context, account, one) for one in stretches)
    read = {one: r for one, r in zip(stretches, results, strict=True) if isinstance(r, RefundPage)}
    if not read:
        raise cast(Unavailable, results[0])

    left = [one for one in stretches if one not in read]
    unfinished = [(one, page) for one, page in read.items() if page.cursor]
    at_once = context.processors[account.processor_id].capabilities.sweeps_at_once
    is_troubled = bool(left)
    spare = 0 if is_troubled else at_once - len(unfinished)
    for one, page in sorted(unfinished, key=lambda pair: -_pages_left(*pair)):
        parts = _rest_of(one, page, min(1 + spare, _pages_left(one, page)))
        spare -= len(parts) - 1
        left += parts
    if left:
        seconds = _TROUBLED_SECONDS if is_troubled else _ROUND_SECONDS
        await asyncio.sleep(began + seconds - time.monotonic())
    return list(read.values()), tuple(left)


async def _try_page(
    context: Context, account: ProcessorAccount, stretch: Stretch
) -> RefundPage | Unavailable:
    try:
        page = await listing.read_page(
            context, account, [Kind.REFUND], stretch.since, stretch.until, stretch.cursor
        )
        own = [remote for remote in page.refunds if remote.refund.movement_id]
        await pipeline.ingest_page(context, account, replace(page, refunds=own, reversals=()))
    except Unavailable as failure:
        return failure
    return page


def _pages_left(stretch: Stretch, page: RefundPage) -> int:
    """If the rest is as dense as this page, which is newest first."""
    if not page.refunds:
        return 1
    newest, oldest = page.refunds[0].refund.created_at, page.refunds[-1].refund.created_at
    if newest - oldest < 2 * _SECOND:
        return 1  # Only a cursor can get past so many at one time.
    return (oldest - stretch.since) // (newest - oldest)


def _rest_of(stretch: Stretch, page: RefundPage, parts: int) -> list[Stretch]:
    if parts < 2:
        return [replace(stretch, cursor=page.cursor)]
    # A cursor holds only for the period that it was given for, so its last second is read again.
    until = page.refunds[-1].refund.created_at + _SECOND
    step = (until - stretch.since) / parts
    edges = [*(stretch.since + step * n for n in range(parts)), until]
    return [Stretch(*period) for period in pairwise(edges)]
