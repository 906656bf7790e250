"""When to try again something that keeps failing. No clock that can be set has a part in it."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 300.0


@dataclass(frozen=True, slots=True)
class _Failures:
    in_a_row: int
    last_at: float
    wait: float


class Backoff(Generic[K]):
    def __init__(self) -> None:
        self._failures: dict[K, _Failures] = {}

    def failures(self, key: K) -> int:
        """In a row."""
        return self._failures[key].in_a_row if key in self._failures else 0

    def may_try(self, key: K) -> bool:
        so_far = self._failures.get(key)
        return so_far is None or time.monotonic() >= so_far.last_at + so_far.wait

    def note_failure(self, key: K) -> None:
        so_far = self._failures.get(key)
        wait = min(2 * so_far.wait, _LONGEST_WAIT_SECONDS) if so_far else _FIRST_WAIT_SECONDS
        self._failures[key] = _Failures(self.failures(key) + 1, time.monotonic(), wait)

    def note_success(self, key: K) -> None:
        self._failures.pop(key, None)

    def cut_short(self, key: K) -> None:
        if so_far := self._failures.get(key):
            self._failures[key] = replace(so_far, wait=_FIRST_WAIT_SECONDS)
