"""Opens the ledger for use. A restored backup has its store credit frozen before anyone can act."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.domain.time import system_clock
from gateway.ledger import restores
from gateway.ledger.db import connection, copies
from gateway.ledger.db.sql import Ledger
from gateway.support import logs


@asynccontextmanager
async def open_ledger(data_dir: Path, database_url: str | None = None) -> AsyncIterator[Ledger]:
    """Create or migrate the ledger: in PostgreSQL if there is a URL, else in `data_dir`.

    Raises `LedgerError`.
    """
    async with connection.connect(data_dir, database_url) as ledger:
        if await ledger.read(copies.IS_MARKED):
            frozen = await ledger.write(
                lambda tx: restores.mark_restored_if_copy(tx, system_clock())
            )
            if frozen is not None:
                advice = "check store credit, then run `refund-gateway credit release`"
                logs.warning("ledger_restored", frozen_credits=frozen, advice=advice)
        yield ledger
