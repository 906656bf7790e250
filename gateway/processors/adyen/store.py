"""Files events in the ledger, so that they are found by payment, refund, payer, order and time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.time import Period, from_millis, gaps_in, to_millis
from gateway.processors.adyen.events import OF_A_REFUND, PSP_REFERENCE, Event, Step
from gateway.processors.adyen.lifecycle import Lifecycle
from gateway.processors.base import PaymentSearch
from gateway.processors.event_store import Entry, EventStore

_DIGITS = 15
_LATEST = "9" * _DIGITS


@dataclass(frozen=True, slots=True)
class ListedRefund:
    # Where it is in the list, which a cursor can name.
    place: str
    at: datetime
    reference: str
    payment: str


@dataclass(frozen=True, slots=True)
class AdyenStore:
    entries: EventStore
    # Another merchant account, or the other mode, has another history under the same name.
    account: str
    captures_automatically: bool

    async def add(self, events: Sequence[Event]) -> int:
        """Returns how many were new."""
        return await self.entries.add([list(self._filed(event)) for event in events])

    def _filed(self, event: Event) -> Iterator[Entry]:
        payment, place = event.payment, _place(event.at) + event.reference
        yield (
            self._subject("payment", payment),
            event.id,
            event.model_dump_json(exclude_defaults=True),
        )
        if event.step in OF_A_REFUND:
            yield self._subject("refund", event.reference), payment, payment
            yield self._subject("refunds"), place, payment
        elif event.step is Step.AUTHORISED:
            order = PaymentSearch.as_reference(event.order_reference or "")
            for by, key in (("customer", event.customer), ("email", event.email), ("order", order)):
                if key:
                    yield self._subject(by, key), _place(event.at) + payment, payment

    async def lifecycle(self, payment: str) -> Lifecycle:
        texts = await self._about("payment", payment)
        events = map(Event.model_validate_json, texts)
        return Lifecycle(events, captures_automatically=self.captures_automatically)

    async def has_payments(self) -> bool:
        return await self.entries.has_subject(self._subject("payment", ""))

    async def has_payers(self) -> bool:
        by_either = (self._subject(by, "") for by in ("customer", "email"))
        return any([await self.entries.has_subject(subject) for subject in by_either])

    async def payment_of(self, refund: str) -> str | None:
        return min(await self._about("refund", refund), default=None)

    async def _about(self, kind: str, reference: str) -> list[str]:
        is_possible = PSP_REFERENCE.fullmatch(reference)
        return await self.entries.about(self._subject(kind, reference)) if is_possible else []

    async def refunds(
        self, since: datetime, until: datetime | None, before: str | None, limit: int
    ) -> list[ListedRefund]:
        """Newest first. A refund is there once for each time that it was told of."""
        high = before or (_place(until) if until else _LATEST)
        found = await self.entries.last(self._subject("refunds"), _place(since), high, limit)
        return [
            ListedRefund(place, from_millis(int(place[:_DIGITS])), place[_DIGITS:], payment)
            for place, payment in found
        ]

    async def search(self, search: PaymentSearch) -> list[str]:
        """The newest payments. Each may have been told of more than once."""
        subject = self._subject(search.by, self.key_for(search))
        found = await self.entries.last(subject, "", _LATEST, 3 * search.limit)
        return list(dict.fromkeys(payment for _, payment in found))[: search.limit]

    def key_for(self, search: PaymentSearch) -> str:
        if search.by == "order":
            return search.reference
        name = search.value.strip()
        return self.entries.payer_key(name.lower() if search.by == "email" else name)

    async def add_reported(self, period: Period) -> None:
        """Every booking of that period has been imported."""
        bounds = f"{to_millis(period.start)} {to_millis(period.end)}"
        await self.entries.add([[(self._subject("reports"), bounds, bounds)]])

    async def unreported(self, period: Period) -> list[Period]:
        stored = await self.entries.about(self._subject("reports"))
        bounds = (map(int, text.split()) for text in stored)
        return gaps_in(period, (Period(*map(from_millis, pair)) for pair in bounds))

    def _subject(self, *parts: str) -> str:
        return " ".join((self.account, *parts))


def _place(moment: datetime) -> str:
    """It sorts as time does, in any collation."""
    return f"{max(0, to_millis(moment)):0{_DIGITS}}"
