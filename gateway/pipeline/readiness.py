"""Whether this process has seen enough of the processors' refunds to judge new ones.

A ledger cannot always tell that it was restored from a backup, so every start catches up first.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from itertools import filterfalse

from gateway.domain.errors import Unavailable
from gateway.domain.payments import ProcessorAccount
from gateway.pipeline.backoff import Backoff

# Catching up is usually one read, so a request that arrives meanwhile is better served by waiting.
_TIMEOUT_SECONDS = 3.0
_POLL_SECONDS = 0.05
# An import that takes longer than this is a large account's, and may take minutes.
_BRIEF_IMPORT_SECONDS = 5.0
# An import that has had no page for this long is not worth waiting for.
_PROGRESS_SECONDS = 10.0


class Readiness:
    def __init__(self) -> None:
        # Those that the config or the ledger had when this process started. No restore can have
        # lost what was sent to any other.
        self.at_start: frozenset[ProcessorAccount] | None = None
        # False in a command that only reports what the ledger has.
        self.is_catching_up = False
        # Read up to the present at least once since this process started.
        self.caught_up: set[ProcessorAccount] = set()
        self.catching_up_since: dict[ProcessorAccount, datetime] = {}
        # Why one cannot be caught up with yet, although it can be read.
        self.kept_behind: dict[ProcessorAccount, str] = {}
        self.imported: set[ProcessorAccount] = set()
        # By processor and payer's key: whether all of a history came, when asked for by itself.
        self.payers_read: dict[tuple[str, str], bool] = {}
        # How many refunds each unfinished read has been through.
        self.caught_up_so_far: dict[ProcessorAccount, int] = {}
        self.imported_so_far: dict[ProcessorAccount, int] = {}
        # Nothing in the config is left to wait for. It saves each request from working that out.
        self.is_complete = False
        self.reads = Backoff[ProcessorAccount]()
        # Apart, so that a review that cannot finish does not hold up the sync.
        self.reviews = Backoff[ProcessorAccount]()
        # By id, how often something was listed and what it was given against could not be read.
        self.failed_objects = Counter[str]()
        self._caught_up_at: dict[ProcessorAccount, float] = {}
        self._last_page_at: dict[ProcessorAccount, float] = {}

    def for_new_config(
        self, replaced: Collection[ProcessorAccount], *, counts_more: bool
    ) -> "Readiness":
        """A copy, so that a pass still running on the old config cannot call it complete."""
        fresh = Readiness()
        fresh.at_start, fresh.is_catching_up = self.at_start, self.is_catching_up
        fresh.caught_up, fresh.imported = self.caught_up - {*replaced}, self.imported - {*replaced}
        if counts_more:
            # Until it is imported, an account has been read only as far back as the old caps went.
            fresh.caught_up &= fresh.imported
        fresh._caught_up_at = dict(self._caught_up_at)
        return fresh

    def note_page(self, account: ProcessorAccount) -> None:
        self.reads.note_success(account)
        self._last_page_at[account] = time.monotonic()

    def is_progressing(self, account: ProcessorAccount) -> bool:
        waited = time.monotonic() - self._last_page_at.get(account, float("-inf"))
        return waited < _PROGRESS_SECONDS and not self.reads.failures(account)

    def note_caught_up(self, account: ProcessorAccount) -> None:
        self.caught_up.add(account)
        self._caught_up_at.setdefault(account, time.monotonic())

    def can_serve(self, account: ProcessorAccount) -> bool:
        """It is caught up, and its import is over or is too long to be waited for."""
        waited = time.monotonic() - self._caught_up_at.get(account, float("-inf"))
        is_due = account in self.imported or waited > _BRIEF_IMPORT_SECONDS
        return account in self.caught_up and is_due

    def problems(self, accounts: Collection[ProcessorAccount]) -> Iterator[str]:
        for account in sorted(accounts, key=str):
            if account not in self.imported:
                read = 0 if account in self.caught_up else self.caught_up_so_far.get(account, 0)
                so_far = f"({max(read, self.imported_so_far.get(account, 0)):,} so far)"
                yield f"importing earlier refunds {so_far} from {account}{self._why(account)}"
            elif account not in self.caught_up:
                yield self._catching_up(account)

    def _catching_up(self, account: ProcessorAccount) -> str:
        read = self.caught_up_so_far.get(account, 0)
        so_far = f" ({read:,} refunds so far)" if read else ""
        return f"catching up with {account}{so_far}{self._why(account)}"

    def _why(self, account: ProcessorAccount) -> str:
        failing = ", which cannot be read just now" if self.reads.failures(account) else ""
        return self.kept_behind.get(account, failing)

    async def wait_until_caught_up(self, accounts: Collection[ProcessorAccount]) -> None:
        """Raises `Unavailable`."""
        if behind := await self._wait(accounts, lambda account: account in self.caught_up):
            raise Unavailable(f"The gateway is still {self._catching_up(min(behind, key=str))}.")

    async def hope_for_import(self, accounts: Collection[ProcessorAccount]) -> None:
        """Wait a little, in case it is nearly over."""
        await self._wait(accounts, lambda one: one in self.imported or self.reads.failures(one) > 0)

    async def _wait(
        self, accounts: Collection[ProcessorAccount], is_done: Callable[[ProcessorAccount], bool]
    ) -> list[ProcessorAccount]:
        """Return those that it gave up on."""
        gives_up_at = time.monotonic() + _TIMEOUT_SECONDS
        for account in accounts:
            self.reads.cut_short(account)  # Somebody is waiting.
        while True:
            left = list(filterfalse(is_done, accounts))
            if not left or time.monotonic() > gives_up_at:
                return left
            await asyncio.sleep(_POLL_SECONDS)
