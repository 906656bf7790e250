"""What each payment and each customer has been given so far in a replay.

A customer's refunds are looked through while they are few. From then on they are kept as running
totals, so that the last of 10,000 costs what the first did.
"""

import heapq
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from operator import attrgetter

from gateway.domain.history import (
    HISTORY_SPAN,
    History,
    Lookback,
    MovementSummary,
    Subtotal,
    merge_history,
)
from gateway.domain.money import Money
from gateway.domain.states import LIVE
from gateway.tools.backtest.timeline import Given, Part

# Up to here, looking through them is the quicker.
_FEW = 24

# A payer's key, an address's, or both for what they have in common.
_Whose = tuple[str | None, str | None]


class Histories:
    """Everything is entered, and asked for, in the order of time."""

    def __init__(self) -> None:
        self._by_payment: dict[str, list[Given]] = {}
        self._refunds, self._actions = _ByCustomer(), _ByCustomer()
        self._running: dict[_Whose, _RunningTotals] = {}
        # A heap of the holds that are still open, by when they end.
        self._lapsing: list[tuple[datetime, str, Given]] = []
        self._lapsed: set[str] = set()

    def enter(self, given: Given, lapses_at: datetime | None = None) -> None:
        movement = given.movement
        if movement.state not in LIVE:
            return
        self._by_payment.setdefault(movement.payment[2], []).append(given)
        (self._actions if movement.gives else self._refunds).enter(given)
        for totals in self._running_with(given):
            totals.enter(movement)
        if lapses_at:
            heapq.heappush(self._lapsing, (lapses_at, movement.id, given))

    def on_payment(self, payment_id: str) -> list[MovementSummary]:
        return [given.movement for given in self._by_payment.get(payment_id, ())]

    def bearing_on(self, part: Part, now: datetime) -> History:
        self._end_holds(now)
        on_payment = self._standing(self._by_payment.get(part.payment.id, ()))
        listed = on_payment + self._standing(self._actions.elsewhere(part, now))
        subtotals: Iterable[Subtotal] = ()
        if sum(map(len, self._refunds.of(*part.payer_keys))) <= _FEW:
            listed += self._standing(self._refunds.elsewhere(part, now))
        else:
            subtotals = self._subtotals(part, on_payment, now)
        return merge_history(part.payment, [given.movement for given in listed], subtotals)

    def _standing(self, entered: Iterable[Given]) -> list[Given]:
        return [given for given in entered if given.movement.id not in self._lapsed]

    def _end_holds(self, now: datetime) -> None:
        while self._lapsing and self._lapsing[0][0] <= now:
            _, movement_id, given = heapq.heappop(self._lapsing)
            self._lapsed.add(movement_id)
            for totals in self._running_with(given):
                totals.withdraw(given.movement)

    def _running_with(self, given: Given) -> "list[_RunningTotals]":
        if not self._running or given.movement.gives:
            return []
        payer, email = given.payer_keys
        whose = {(payer, None), (None, email), (payer, email)}
        return [self._running[one] for one in whose if one in self._running]

    def _subtotals(self, part: Part, on_payment: list[Given], now: datetime) -> Iterator[Subtotal]:
        """The payer's and the address's, less those of both and those that are listed anyway."""
        (payer, email), not_by_address = part.payer_keys, _not_by_address(part)
        terms: list[tuple[int, _RunningTotals, str | None]] = [(1, self._totals(payer, None), None)]
        if email:
            terms.append((1, self._totals(None, email), not_by_address))
            terms.append((-1, self._totals(payer, email), not_by_address))
        listed = [g.movement for g in on_payment if not g.movement.gives and _is_theirs(g, part)]

        later = _Sums()
        lookbacks = {lookback.start(now): lookback for lookback in Lookback}
        for start in sorted(lookbacks, reverse=True):
            since = _Sums()
            for sign, totals, but_for in terms:
                for key, (count, minor) in totals.since(lookbacks[start], start).items():
                    if key[0] != but_for:
                        since.add(key, sign * count, sign * minor)
            for movement in listed:
                if movement.at >= start:
                    since.count(movement, -1)
            for (processor_id, currency), (count, minor) in since.items():
                later_count, later_minor = later.get((processor_id, currency), (0, 0))
                if count > later_count:
                    amount = Money(minor - later_minor, currency)
                    yield Subtotal(amount, count - later_count, start, processor_id)
            later = since

    def _totals(self, payer: str | None, email: str | None) -> "_RunningTotals":
        if totals := self._running.get((payer, email)):
            return totals
        of_payer, of_email = self._refunds.of(payer, email)
        theirs = of_payer or of_email
        if payer and email:
            searched = min(of_payer, of_email, key=len)
            theirs = [given for given in searched if given.payer_keys == (payer, email)]
        else:
            searched = theirs
        totals = _RunningTotals(self._lapsed)
        for given in self._standing(theirs):
            totals.enter(given.movement)
        if len(searched) > _FEW:
            self._running[payer, email] = totals
        return totals


class _ByCustomer:
    def __init__(self) -> None:
        self._by_payer: dict[str | None, list[Given]] = {}
        self._by_email: dict[str | None, list[Given]] = {}

    def enter(self, given: Given) -> None:
        payer, email = given.payer_keys
        self._by_payer.setdefault(payer, []).append(given)
        if email:
            self._by_email.setdefault(email, []).append(given)

    def of(self, payer: str | None, email: str | None) -> tuple[list[Given], list[Given]]:
        return self._by_payer.get(payer, []), self._by_email.get(email, [])

    def elsewhere(self, part: Part, now: datetime) -> list[Given]:
        """The customer's recent ones on other payments."""
        found = {
            given.movement.id: given
            for entered in self.of(*part.payer_keys)
            if entered
            for given in entered[bisect_left(entered, now - HISTORY_SPAN, key=attrgetter("at")) :]
            if given.movement.payment[2] != part.payment.id and _is_theirs(given, part)
        }
        return list(found.values())


def _is_theirs(given: Given, part: Part) -> bool:
    (payer, email), theirs = given.payer_keys, part.payer_keys
    if payer == theirs.payer:
        return True
    has_address = bool(email) and email == theirs.email
    return has_address and given.movement.processor_id != _not_by_address(part)


def _not_by_address(part: Part) -> str | None:
    """A processor's own word on who is the same customer stands, unless it hashes its payers."""
    return None if part.payment.payer.hashed else part.payment.processor_id


class _Sums(dict[tuple[str, str], tuple[int, int]]):
    """How many refunds and how many minor units, by processor and currency."""

    def add(self, key: tuple[str, str], count: int, minor: int) -> None:
        count_before, minor_before = self.get(key, (0, 0))
        self[key] = count_before + count, minor_before + minor

    def count(self, movement: MovementSummary, sign: int) -> None:
        amount = movement.amount
        self.add((movement.processor_id, amount.currency), sign, sign * amount.minor)


class _Window:
    def __init__(self) -> None:
        # How many of the oldest have left it.
        self.passed = 0
        self.sums = _Sums()


class _RunningTotals:
    """One customer's refunds in each `Lookback`, whose starts only ever move forward."""

    def __init__(self, lapsed: Collection[str]) -> None:
        self._lapsed = lapsed
        self._oldest_first: list[MovementSummary] = []
        self._windows = {lookback: _Window() for lookback in Lookback}

    def enter(self, movement: MovementSummary) -> None:
        self._oldest_first.append(movement)
        for window in self._windows.values():
            window.sums.count(movement, 1)

    def withdraw(self, movement: MovementSummary) -> None:
        for window in self._windows.values():
            if not window.passed or self._oldest_first[window.passed - 1].at < movement.at:
                window.sums.count(movement, -1)

    def since(self, lookback: Lookback, start: datetime) -> _Sums:
        window, entered = self._windows[lookback], self._oldest_first
        while window.passed < len(entered) and (oldest := entered[window.passed]).at < start:
            window.passed += 1
            if oldest.id not in self._lapsed:
                window.sums.count(oldest, -1)
        return window.sums
