"""Pages through all that a processor account has given: actions, credit, and then its refunds.

Credit comes first because a credit note's refund bears no tag, and would pass as external.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from gateway.domain.errors import NotFound, Unavailable
from gateway.domain.kinds import Kind
from gateway.domain.payments import ProcessorAccount
from gateway.pipeline import Context
from gateway.processors.base import GivesCredit, RefundPage
from gateway.support import logs

EVERYTHING = (Kind.ACTION, Kind.BALANCE_CREDIT, Kind.CREDIT_NOTE, Kind.REFUND)
# What people give in a dashboard that rules must know of.
ON_PAYMENTS = (Kind.CREDIT_NOTE, Kind.REFUND)

_PAUSES_SECONDS = (1, 2, 4, 8, 16)


async def read_page(
    context: Context,
    account: ProcessorAccount,
    kinds: Sequence[Kind],
    since: datetime,
    until: datetime | None,
    cursor: str | None,
    later_since: Mapping[Kind, datetime | None] | None = None,
) -> RefundPage:
    """Raises `Unavailable`. A cursor is a kind, a space, and the adapter's own cursor."""
    processor = context.processors[account.processor_id]
    kinds = [kind for kind in kinds if kind in processor.capabilities.kinds]
    if not any(policy.actions for policy in context.config.policies.values()):
        kinds = [kind for kind in kinds if kind is not Kind.ACTION]
    # In a ledger of format 1 it is the adapter's alone.
    name, space, place = (cursor or f"{kinds[0]} ").rpartition(" ")
    kind, within = Kind(name) if space else Kind.REFUND, place or None
    since = (later_since or {}).get(kind) or since
    try:
        if kind is Kind.REFUND:
            page = await processor.list_refunds(account.connected_id, since, until, within)
        else:
            assert isinstance(processor, GivesCredit)
            page = await processor.list_credit(kind, account.connected_id, since, until, within)
    except NotFound:
        logs.warning(
            "account_not_connected", processor=account.processor_id, account=account.connected_id
        )
        return RefundPage([], None)
    if page.cursor:
        return replace(page, cursor=f"{kind} {page.cursor}")
    following = [one for one in kinds if EVERYTHING.index(one) > EVERYTHING.index(kind)]
    return replace(page, cursor=f"{following[0]} " if following else None)


async def pages(
    context: Context, account: ProcessorAccount, since: datetime, until: datetime | None
) -> AsyncIterator[RefundPage]:
    """For a command. Once it has found anything, a page that fails is tried again.

    Raises `Unavailable`.
    """
    cursor, has_found_any = None, False
    while True:
        read = partial(read_page, context, account, EVERYTHING, since, until, cursor)
        yield (page := await (_patiently(read) if has_found_any else read()))
        if (cursor := page.cursor) is None:
            return
        has_found_any = has_found_any or bool(page.refunds)


async def _patiently(read: Callable[[], Awaitable[RefundPage]]) -> RefundPage:
    for pause in _PAUSES_SECONDS:
        with suppress(Unavailable):
            return await read()
        await asyncio.sleep(pause)
    return await read()
