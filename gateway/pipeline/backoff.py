"""When to try again something that keeps failing. No clock that can be set has a part in it."""

import time
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 300.0


class Backoff(Generic[K]):
    def __init__(self) -> None:
        # When each last failed, and how long it then waits.
        self._failures: dict[K, tuple[float, float]] = {}

    def is_failing(self, key: K) -> bool:
        return key in self._failures

    def may_try(self, key: K) -> bool:
        failed_at, wait = self._failures.get(key, (float("-inf"), 0.0))
        return time.monotonic() >= failed_at + wait

    def note_failure(self, key: K) -> None:
        _, wait = self._failures.get(key, (0.0, _FIRST_WAIT_SECONDS / 2))
        self._failures[key] = (time.monotonic(), min(2 * wait, _LONGEST_WAIT_SECONDS))

    def note_success(self, key: K) -> None:
        self._failures.pop(key, None)

    def cut_short(self, key: K) -> None:
        if key in self._failures:
            self._failures[key] = (self._failures[key][0], _FIRST_WAIT_SECONDS)
