"""Works out how a payment stands from its events, in whatever order they came and however often."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC

from gateway.domain.money import Money, total
from gateway.domain.payments import (
    Dispute,
    HashedPayer,
    Payer,
    Payment,
    PaymentStatus,
    ProcessorRefund,
)
from gateway.domain.states import PAID, State
from gateway.processors.adyen.amounts import from_adyen
from gateway.processors.adyen.events import OF_A_REFUND, Event, Step

# Nothing that is signed says which came last, so the furthest that a dispute has got decides.
_DISPUTES = {
    Step.DISPUTE_LOST: Dispute.LOST,
    Step.DISPUTE_WON: Dispute.WON,
    Step.CHARGEBACK: Dispute.OPEN,
    Step.INQUIRY: Dispute.INQUIRY,
}
_CARDS = {"amex", "cartebancaire", "cup", "diners", "discover", "jcb", "maestro", "mc", "visa"}


class Lifecycle:
    """Of one payment. Whatever gives an amount raises `ValueError` for one that cannot be held."""

    def __init__(self, events: Iterable[Event], *, captures_automatically: bool) -> None:
        # The best word first.
        self._events = sorted(events, key=lambda e: (not e.is_verified, e.at, e.id))
        self._captures_automatically = captures_automatically

    @property
    def is_empty(self) -> bool:
        return not self._events

    @property
    def is_known(self) -> bool:
        """Without its beginning, there is no telling what else has been missed."""
        return bool(self._of(Step.AUTHORISED, Step.REFUSED))

    def payment(self, processor_id: str) -> Payment:
        """One that is not known has nothing captured, and serves to say whose its refunds are."""
        first = (self._of(Step.AUTHORISED) or self._of(Step.REFUSED) or self._events)[0]
        captured, refunds = from_adyen(self._captured(), first.currency), self.refunds()
        refunded = total((one.amount for one in refunds if one.state in PAID), captured.currency)
        if self._of(Step.REVERSED):
            refunded = max(refunded, captured, key=lambda money: money.minor)
        disputes, method = self._disputes(), self._first("method")
        reference = self._first("order_reference")
        return Payment(
            processor_id=processor_id,
            id=first.payment,
            status=self._status(captured),
            captured=captured,
            refunded=refunded,
            created_at=first.at.astimezone(UTC),
            disputed=bool(disputes),
            disputes=Dispute.known(disputes),
            method="card" if method in _CARDS else method,
            metadata={"order_reference": reference} if reference else {},
            payer=self.payer(),
            refunds=refunds,
            reversals=self.reversals(),
        )

    def payer(self) -> Payer:
        keys = {name: self._first(name) for name in ("customer", "email", "card")}
        if not any(keys.values()):
            return Payer()
        verified = {key for e in self._events if e.is_verified for key in (e.customer, e.email)}
        sure = tuple(key for key in keys.values() if key and key in verified)
        return Payer(hashed=HashedPayer(**keys, verified=sure))

    def refunds(self) -> tuple[ProcessorRefund, ...]:
        cancelled = self.reversals()
        made = (_refund(told) for ref, told in self._each(OF_A_REFUND) if ref not in cancelled)
        return tuple(sorted(filter(None, made), key=lambda one: (one.created_at, one.id)))

    def reversals(self) -> tuple[str, ...]:
        """Those that have turned out to cancel the payment. The others are taken as refunds."""
        is_cancelled = self.is_known and not self._captured()
        return tuple(ref for ref, _ in self._each([Step.REVERSED]) if is_cancelled)

    def _captured(self) -> int:
        authorised = self._of(Step.AUTHORISED)
        captured = _sum_of(self._of(Step.CAPTURED))
        # Adyen sends no webhook for a capture that it makes by itself.
        if authorised and not captured and self._captures_automatically:
            captured = 0 if self._of(Step.CANCELLED) else _value_of(authorised, min)
        return max(0, captured - _sum_of(self._of(Step.CAPTURE_FAILED))) if authorised else 0

    def _status(self, captured: Money) -> PaymentStatus:
        if captured.minor:
            return PaymentStatus.PAID
        has_failed = self._of(Step.CAPTURE_FAILED) or not self._of(Step.AUTHORISED)
        return PaymentStatus.FAILED if has_failed else PaymentStatus.UNCAPTURED

    def _disputes(self) -> list[Dispute]:
        each = ({event.step for event in told} for _, told in self._each(_DISPUTES))
        return [next(_DISPUTES[step] for step in _DISPUTES if step in steps) for steps in each]

    def _of(self, *steps: Step) -> list[Event]:
        return [event for event in self._events if event.step in steps]

    def _each(self, steps: Collection[Step]) -> Iterable[tuple[str, list[Event]]]:
        by_reference = defaultdict(list)
        for event in self._of(*steps):
            by_reference[event.reference].append(event)
        return by_reference.items()

    def _first(self, field: str) -> str | None:
        return next(filter(None, (getattr(event, field) for event in self._events)), None)


def _value_of(events: Sequence[Event], cautious: Callable[[list[int]], int]) -> int:
    """A signed amount is exact. A report may have been through a spreadsheet."""
    signed = [event for event in events if not event.is_from_report and event.value]
    return cautious([event.value for event in signed or events if event.value] or [0])


def _sum_of(events: Sequence[Event]) -> int:
    """Webhooks and reports tell of the same ones, and a row may lack the reference of its own."""
    signed = {e.reference: e.value or 0 for e in events if not e.is_from_report}
    rows = [event for event in events if event.is_from_report]
    named = {e.reference: e.value or 0 for e in rows if e.reference != e.payment}
    # Two of one amount cannot be told from one that was imported twice.
    unnamed = {e.value or 0 for e in rows if e.reference == e.payment}
    return max(sum(signed.values()), sum(named.values()), sum(unnamed))


def _refund(told: Sequence[Event]) -> ProcessorRefund | None:
    """`None` until something has given its amount."""
    made = [event for event in told if event.step in (Step.REFUNDED, Step.REVERSED)]
    if not (value := _value_of(made or told, max)):
        return None
    # Part of a refund coming back is no proof that the rest did.
    failed = [e for e in told if e.step is Step.REFUND_FAILED and (e.value or value) >= value]
    if failed and not _was_made_again(made, failed):
        state = State.FAILED
    elif made:
        state = State.SUCCEEDED
    else:
        state = State.FAILED if any(e.step is Step.REFUND_REJECTED for e in told) else State.PENDING
    reason = next(filter(None, (event.failure_reason for event in told)), None)
    return ProcessorRefund(
        id=told[0].reference,
        amount=from_adyen(value, told[0].currency),
        state=state,
        created_at=min(event.at for event in told).astimezone(UTC),
        movement_id=next(filter(None, (event.tag for event in told)), None),
        failure_reason=reason if state is State.FAILED else None,
    )


def _was_made_again(made: Sequence[Event], failed: Sequence[Event]) -> bool:
    """Only a report's times can be set in order."""
    failures = [event.at for event in failed if event.is_from_report]
    return bool(failures) and any(e.is_from_report and e.at > max(failures) for e in made)
