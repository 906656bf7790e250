"""Whether this process has seen enough of the processors' refunds to judge new ones.

A ledger cannot always tell that it was restored from a backup, so every start catches up first.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime

from gateway.domain.errors import Unavailable
from gateway.domain.payments import ProcessorAccount
from gateway.pipeline.backoff import Backoff

# Catching up is usually one read, so a request that arrives meanwhile is better served by waiting.
_TIMEOUT_SECONDS = 3.0
_POLL_SECONDS = 0.05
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
        self._last_page_at: dict[ProcessorAccount, float] = {}

    def for_new_config(self, replaced: Collection[ProcessorAccount]) -> "Readiness":
        """A copy, so that a pass still running on the old config cannot call it complete."""
        fresh = Readiness()
        fresh.at_start, fresh.is_catching_up = self.at_start, self.is_catching_up
        fresh.caught_up, fresh.imported = self.caught_up - {*replaced}, self.imported - {*replaced}
        return fresh

    def note_page(self, account: ProcessorAccount) -> None:
        self.reads.note_success(account)
        self._last_page_at[account] = time.monotonic()

    def problems(
        self, to_catch_up: Collection[ProcessorAccount], to_import: Collection[ProcessorAccount]
    ) -> Iterator[str]:
        for account in sorted({*to_catch_up, *to_import}, key=str):
            failing = ", which cannot be read just now" if self.reads.failures(account) else ""
            failing = self.kept_behind.get(account, failing)
            read = self.caught_up_so_far.get(account, 0)
            if account in to_import and account not in self.imported:
                count = max(read, self.imported_so_far.get(account, 0))
                yield f"importing earlier refunds ({count:,} so far) from {account}{failing}"
            elif account in to_catch_up and account not in self.caught_up:
                so_far = f" ({read:,} refunds so far)" if read else ""
                yield f"catching up with {account}{so_far}{failing}"

    async def wait_for(
        self,
        to_catch_up: Collection[ProcessorAccount],
        to_import: Collection[ProcessorAccount],
        hoping_for: Collection[ProcessorAccount] = (),
    ) -> None:
        """Raises `Unavailable`. An import that is hoped for is needed only while it progresses."""
        gives_up_at = time.monotonic() + _TIMEOUT_SECONDS
        for account in (*to_catch_up, *to_import):
            self.reads.cut_short(account)  # Somebody is waiting.
        while True:
            hopes = [a for a in hoping_for if not (a in self.imported or self.reads.failures(a))]
            needed = [*to_import, *filter(self._is_progressing, hopes)]
            problem = next(self.problems(to_catch_up, needed), None)
            is_late = time.monotonic() > gives_up_at
            if problem and is_late:
                raise Unavailable(f"The gateway is still {problem}.")
            if not problem and (is_late or not hopes):
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _is_progressing(self, account: ProcessorAccount) -> bool:
        last_page_at = self._last_page_at.get(account, float("-inf"))
        return time.monotonic() < last_page_at + _PROGRESS_SECONDS
