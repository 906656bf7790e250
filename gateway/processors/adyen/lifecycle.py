"""Works out how a payment stands from its events, in whatever order they came and however often."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, timedelta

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
_MOST_VERSIONS = 8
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
        reversed_by = {event.reference for event in self._of(Step.REVERSED)}
        # It takes all that is left, whatever amount it names.
        if reversed_by - {one.id for one in refunds if one.state not in PAID}:
            refunded = max(refunded, captured, key=lambda money: money.minor)
        disputes, method = self._disputes(), _first(self._events, "method")
        reference = _first(self._events, "order_reference")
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
        """An unverified word adds an address to a verified one, and can replace nothing."""
        named = sorted((e for e in self._events if any(e.payer)), key=lambda e: e.version)
        sure = [event for event in named if event.is_verified]
        if not named:
            return Payer()
        best = sure or named[:1]
        differ = any(
            len(set(said) - {None}) > 1 for said in zip(*(e.payer for e in named), strict=True)
        )
        hashed = HashedPayer(
            customer=_first(best, "customer"),
            email=_first(best, "email") or _first(named, "email"),
            card=_first(best, "card"),
            verified=tuple(filter(None, (_first(sure, "customer"), _first(sure, "email")))),
            is_contested=not sure and (differ or self._is_flooded()),
        )
        return Payer(hashed=hashed)

    def as_new_version(self, told: Event) -> Event | None:
        """An authorisation that differs from those heard before is kept beside them.

        Either may be the forged one. So the earliest date counts, and two payers count as none.
        """
        known = [e for e in self._of(Step.AUTHORISED) if not e.is_from_report]
        alike = [e for e in known if (e.payer, e.is_verified) == (told.payer, told.is_verified)]
        if self._is_flooded() and not told.is_verified:
            is_news = all(told.at < event.at - timedelta(days=1) for event in known)
        else:
            is_news = all(told.at < event.at for event in alike)
        return told.model_copy(update={"version": len(known)}) if is_news else None

    def _is_flooded(self) -> bool:
        return any(event.version >= _MOST_VERSIONS for event in self._events)

    @property
    def refund_references(self) -> list[str]:
        return [reference for reference, _ in self._each(OF_A_REFUND)]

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


def _first(events: Iterable[Event], field: str) -> str | None:
    return next(filter(None, (getattr(event, field) for event in events)), None)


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
    failed = [event for event in told if event.step is Step.REFUND_FAILED]
    if failed and (_value_of(failed, max) or value) >= value and not _was_made_again(made, failed):
        state = State.FAILED
    elif made:
        state = State.SUCCEEDED
    else:
        state = State.FAILED if any(e.step is Step.REFUND_REJECTED for e in told) else State.PENDING
    reason = _first(told, "failure_reason")
    return ProcessorRefund(
        id=told[0].reference,
        amount=from_adyen(value, told[0].currency),
        state=state,
        created_at=min(event.at for event in told).astimezone(UTC),
        movement_id=_first(told, "tag"),
        failure_reason=reason if state is State.FAILED else None,
    )


def _was_made_again(made: Sequence[Event], failed: Sequence[Event]) -> bool:
    """Only a report's times can be set in order."""
    failures = [event.at for event in failed if event.is_from_report]
    return bool(failures) and any(e.is_from_report and e.at > max(failures) for e in made)
