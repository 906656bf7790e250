"""A merchant account: what can happen to its payments, and the webhook and booking of each step."""

import random
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from gateway.sandbox.adyen.report import ZONE, Booking
from gateway.sandbox.messages import Json
from gateway.sandbox.webhooks import Outbox

REFUND_STATUSES = ("received", "succeeded", "rejected", "failed", "reversed")
DISPUTE_RECORDS = {
    "REQUEST_FOR_INFORMATION": None,
    "NOTIFICATION_OF_CHARGEBACK": None,
    "CHARGEBACK": "Chargeback",
    "CHARGEBACK_REVERSED": "ChargebackReversed",
    "SECOND_CHARGEBACK": "SecondChargeback",
}
_SETTLES_AFTER_SECONDS = 24 * 60 * 60
_FEE = 2


@dataclass(slots=True)
class Payment:
    id: str
    amount: int
    currency: str
    reference: str
    created: float
    method: str = "visa"
    shopper: str | None = None
    email: str | None = None
    new_refund_status: str = "succeeded"
    is_open: bool = False
    """Authorised, and neither captured nor cancelled."""
    capture: "Modification | None" = None
    dispute_id: str | None = None
    is_charged_back: bool = False
    refunds: "list[Modification]" = field(default_factory=list)

    @property
    def refunded(self) -> int:
        return sum(one.amount for one in self.refunds if one.status in ("received", "succeeded"))


@dataclass(slots=True)
class Modification:
    """A capture, a cancellation, a refund or a dispute. `event` is the webhook of its outcome."""

    id: str
    event: str
    payment: Payment
    amount: int
    currency: str
    reference: str | None
    created: float
    status: str = "received"
    additional_data: Json = field(default_factory=dict)
    settlement: Booking | None = None


class Merchant:
    def __init__(self, account: str, clock: Callable[[], float], seed: int | None) -> None:
        self.account, self.clock = account, clock
        self.payments: dict[str, Payment] = {}
        self.refunds: dict[str, Modification] = {}
        self.bookings: list[Booking] = []
        self.outbox = Outbox()
        self._random = random.Random(seed)

    def new_id(self) -> str:
        return "".join(self._random.choices(string.ascii_uppercase + string.digits, k=16))

    def booked(self) -> list[Booking]:
        """So far. A settlement is entered ahead of its time."""
        now = self.clock()
        return [one for one in self.bookings if one.at <= now]

    def modification(
        self,
        event: str,
        payment: Payment,
        amount: int,
        reference: str | None = None,
        at: float | None = None,
    ) -> Modification:
        at = self.clock() if at is None else at
        return Modification(self.new_id(), event, payment, amount, payment.currency, reference, at)

    def authorise(self, payment: Payment, *, captures: bool, refused: bool) -> None:
        at, payment.is_open = payment.created, not refused
        self.payments[payment.id] = payment
        self._book("Received", payment, at)
        self._book("Refused" if refused else "Authorised", payment, at)
        shopper = {"shopperReference": payment.shopper, "shopperEmail": payment.email}
        known = {name: value for name, value in shopper.items() if value}
        extra: Json = {"additionalData": {"alias": self.new_id(), **known}}
        if not refused:
            extra["operations"] = ["CANCEL", "CAPTURE", "REFUND"]
        self._notify("AUTHORISATION", payment, at, "Refused" if refused else None, **extra)
        if captures and not refused:
            self.capture(self.modification("CAPTURE", payment, payment.amount, at=at), silent=True)

    def capture(self, capture: Modification, *, silent: bool = False) -> None:
        capture.payment.is_open, capture.payment.capture = False, capture
        self._book("SentForSettle", capture, capture.created)
        capture.settlement = self._book(
            "Settled", capture, capture.created + _SETTLES_AFTER_SECONDS
        )
        self._book("Fee", capture.payment, capture.settlement.at).amount = _FEE
        if not silent:
            self._notify("CAPTURE", capture, capture.created)

    def fail_capture(self, capture: Modification) -> None:
        capture.payment.capture = None
        self._fail(capture, "CAPTURE_FAILED", "CaptureFailed", self.clock())

    def cancel(self, cancellation: Modification) -> None:
        cancellation.payment.is_open = False
        self._book("Cancelled", cancellation, cancellation.created)
        self._notify(cancellation.event, cancellation, cancellation.created)

    def reverse(self, payment: Payment, reference: str | None) -> Modification:
        amount = (payment.capture or payment).amount
        reversal = self.modification("CANCEL_OR_REFUND", payment, amount, reference)
        reversal.additional_data["modification.action"] = "cancel" if payment.is_open else "refund"
        (self.cancel if payment.is_open else self.refund)(reversal)
        return reversal

    def refund(self, refund: Modification) -> None:
        payment = refund.payment
        obstacle = None if refund.event == "REFUND_WITH_DATA" else _obstacle(refund)
        self.refunds[refund.id] = refund
        payment.refunds.append(refund)
        status = "rejected" if obstacle else payment.new_refund_status
        self.set_refund_status(refund, status, refund.created, obstacle)

    def set_refund_status(
        self, refund: Modification, status: str, at: float, reason: str | None = None
    ) -> None:
        if refund.status == "received" and status in ("failed", "reversed"):
            self.set_refund_status(refund, "succeeded", at)
        match refund.status, status:
            case "received", "rejected":
                self._notify(refund.event, refund, at, reason or "Insufficient balance on payment")
            case "received", "succeeded":
                self._book("SentForRefund", refund, at)
                refund.settlement = self._book("Refunded", refund, at + _SETTLES_AFTER_SECONDS)
                self._notify(refund.event, refund, at)
            case "succeeded", "failed":
                self._fail(refund, "REFUND_FAILED", "RefundFailed", at)
            case "succeeded", "reversed" if refund.settlement:
                refund.settlement.at = min(refund.settlement.at, at)
                self._book("RefundedReversed", refund, at)
                self._notify("REFUNDED_REVERSED", refund, at)
            case before, after if before != after:
                raise ValueError(f"A refund that is {before} cannot become {after}.")
        refund.status = status

    def dispute(self, payment: Payment, event: str, has_own_reference: bool) -> Modification:
        dispute = self.modification(event, payment, (payment.capture or payment).amount)
        payment.dispute_id = payment.dispute_id or dispute.id
        dispute.id = payment.dispute_id if has_own_reference else payment.id
        if record_type := DISPUTE_RECORDS[event]:
            payment.is_charged_back = event != "CHARGEBACK_REVERSED"
            self._book(record_type, dispute, dispute.created)
        self._notify(event, dispute, dispute.created)
        return dispute

    def _fail(self, modification: Modification, event: str, record_type: str, at: float) -> None:
        if modification.settlement and modification.settlement.at > at:
            self.bookings.remove(modification.settlement)
        self._book(record_type, modification, at)
        self._notify(event, modification, at)

    def _book(self, record_type: str, subject: Payment | Modification, at: float) -> Booking:
        payment = subject if isinstance(subject, Payment) else subject.payment
        cells = {
            "Company Account": "SandboxCompany",
            "Merchant Account": self.account,
            "Psp Reference": payment.id,
            "Merchant Reference": payment.reference,
            "Payment Method": payment.method,
            "Payment Method Variant": payment.method,
            "Shopper Reference": payment.shopper,
            "Shopper Email": payment.email,
        }
        if subject is not payment:
            cells["Modification Psp Reference"] = subject.id
            cells["Modification Merchant Reference"] = subject.reference
        self.bookings.append(Booking(at, record_type, subject.amount, subject.currency, cells))
        return self.bookings[-1]

    def _notify(
        self,
        event: str,
        subject: Payment | Modification,
        at: float,
        refusal: str | None = None,
        **extra: object,
    ) -> None:
        payment = subject if isinstance(subject, Payment) else subject.payment
        if subject.id != payment.id:
            extra["originalReference"] = payment.id
        if isinstance(subject, Modification):
            extra["additionalData"] = dict(subject.additional_data)
        when = datetime.fromtimestamp(at, ZoneInfo(ZONE))
        item = {
            "amount": {"currency": subject.currency, "value": subject.amount},
            "eventCode": event,
            "eventDate": when.isoformat(timespec="seconds"),
            "merchantAccountCode": self.account,
            "merchantReference": subject.reference or payment.reference,
            "paymentMethod": payment.method,
            "pspReference": subject.id,
            "reason": refusal or "",
            "success": "false" if refusal else "true",
            **extra,
        }
        self.outbox.add({"live": "false", "notificationItems": [{"NotificationRequestItem": item}]})


def _obstacle(refund: Modification) -> str | None:
    payment = refund.payment
    if payment.capture is None:
        return "Transaction hasn't been captured, refund not possible"
    if refund.currency != payment.currency:
        return "Modification in different currency than authorisation"
    if payment.is_charged_back:
        return "Already fully disputed, no balance available for new requested refund"
    if refund.amount <= payment.capture.amount - payment.refunded:
        return None
    if payment.refunded:
        return "Already partially refunded, new requested refund amount too high"
    return "Requested refund amount too high"
