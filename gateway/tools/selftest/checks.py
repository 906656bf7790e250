"""What a check is, and the ways in which it ends."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Literal, TypeVar

T = TypeVar("T")
Step = TypeVar("Step", bound=Callable[..., Awaitable[None]])
Kind = Literal["assumption", "scenario"]

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0
_RETRY_SECONDS = (0.5, 1, 2, 4)


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_SEEN = "not seen"
    BLOCKED = "blocked"
    SKIPPED = "skipped"


class NotPassed(Exception):
    """Ends a check. The message is the reason."""

    status: ClassVar[Status]


class Failed(NotPassed):
    """The processor or the gateway did something else."""

    status = Status.FAILED


class NotSeen(NotPassed):
    """What the check is about did not happen in time."""

    status = Status.NOT_SEEN


class Blocked(NotPassed):
    """It could not be tried, as with a key that lacks a permission."""

    status = Status.BLOCKED


class Skipped(NotPassed):
    """This processor, or this account, cannot be made to do it."""

    status = Status.SKIPPED


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"Expected {what} to be {wanted!r}, but found {found!r}.")


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


@dataclass(frozen=True, slots=True)
class Patience:
    """Bounded waits for what a processor does in its own time."""

    seconds: float

    async def until(self, what: str, look: Callable[[], Awaitable[T | None]]) -> T:
        """For what may take minutes, or never happen. Returns the first true result."""
        if found := await _poll(look, self.seconds):
            return found
        raise NotSeen(f"Waited {self.seconds:g} s for {what}.")

    async def soon(self, what: str, look: Callable[[], Awaitable[object]], wanted: object) -> None:
        """For what must follow within moments, so that to wait in vain is a failure."""
        found = None

        async def is_as_wanted() -> bool:
            nonlocal found
            found = await look()
            return found == wanted

        await _poll(is_as_wanted, self.seconds / 10)
        expect(what, found, wanted)


async def _poll(look: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Only the pauses count, so that a look which queued behind others is not the last."""
    pause = _FIRST_PAUSE_SECONDS
    while not (found := await look()) and seconds > 0:
        await asyncio.sleep(min(pause, seconds))
        seconds -= pause
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
    return found


async def persist(attempt: Callable[[], Awaitable[T]], is_transient: Callable[[T], bool]) -> T:
    """Try again for some seconds, as after a rate limit. Returns the last result."""
    for pause in _RETRY_SECONDS:
        if not is_transient(result := await attempt()):
            return result
        await asyncio.sleep(pause)
    return await attempt()


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    kind: Kind
    claim: str
    # It takes the till, and the gateway too if it needs that.
    step: Callable[..., Awaitable[None]]
    # It looks over what the others have left.
    goes_last: bool = False
    needs_gateway: bool = False


class Checklist(list[Check]):
    """Its decorators add a function as a check, under the function's name."""

    def assumption(self, claim: str) -> Callable[[Step], Step]:
        return self._adding("assumption", claim, goes_last=False)

    def scenario(self, claim: str, *, goes_last: bool = False) -> Callable[[Step], Step]:
        return self._adding("scenario", claim, goes_last=goes_last)

    def untestable(self, name: str, kind: Kind, claim: str, because: str) -> None:
        """Listed, so that nobody takes it to have been checked."""

        async def skip(till: object) -> None:
            raise Skipped(because)

        self.append(Check(name, kind, claim, skip))

    def named(self, *names: str) -> list[Check]:
        """For a processor of which the others do not hold."""
        by_name = {check.name: check for check in self}
        return [by_name[name] for name in names]

    def _adding(self, kind: Kind, claim: str, *, goes_last: bool) -> Callable[[Step], Step]:
        def add(step: Step) -> Step:
            name = step.__name__.replace("_", "-")
            self.append(Check(name, kind, claim, step, goes_last, needs_gateway=kind == "scenario"))
            return step

        return add
