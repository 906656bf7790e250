"""One thing that Adyen has said of a payment, by webhook or in a report, as it is kept."""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from gateway.domain.ids import digest
from gateway.support.text import printable

PSP_REFERENCE = re.compile(r"[A-Z0-9]{16}")


class Step(StrEnum):
    AUTHORISED = "authorised"
    REFUSED = "refused"
    CAPTURED = "captured"
    CAPTURE_FAILED = "capture_failed"
    CANCELLED = "cancelled"
    # Refunded in full if it had been captured, and cancelled if not.
    REVERSED = "reversed"
    # Adyen has acknowledged it, or has put it off until the capture.
    REFUND_RECEIVED = "refund_received"
    REFUNDED = "refunded"
    # Adyen would not make it.
    REFUND_REJECTED = "refund_rejected"
    # It was made, and the money came back.
    REFUND_FAILED = "refund_failed"
    INQUIRY = "inquiry"
    CHARGEBACK = "chargeback"
    DISPUTE_WON = "dispute_won"
    DISPUTE_LOST = "dispute_lost"


OF_A_REFUND = frozenset(
    (Step.REVERSED, Step.REFUND_RECEIVED, Step.REFUNDED, Step.REFUND_REJECTED, Step.REFUND_FAILED)
)


def _unless_an_address(text: str | None) -> str | None:
    return None if not text or "@" in text else printable(text[:80])


# No colon, which Adyen joins the signed fields with: one signature would then fit two items.
_Id = Annotated[str, Field(pattern=f"^{PSP_REFERENCE.pattern}$")]
# Events are never erased, and some shops use the shopper's address as their own reference.
_Words = Annotated[str | None, AfterValidator(_unless_an_address)]


class Event(BaseModel, frozen=True):
    """Its fields' names are stored, so none may be renamed, and a new one needs a default."""

    step: Step
    # An unreferenced refund has no payment, and is filed under its own reference.
    payment: _Id
    # That of the capture, refund or dispute, or else the payment's.
    reference: _Id
    # In Adyen's units. A report does not give it for every step.
    value: int | None = Field(default=None, ge=0)
    currency: str = Field(pattern=r"^[A-Z]{3}$")
    at: AwareDatetime
    is_from_report: bool = False
    # All of it is known to be Adyen's word, and not only what Adyen signs.
    is_verified: bool = False
    # Of a refund that the gateway made.
    tag: str | None = None
    # The merchant's, for the payment.
    order_reference: _Words = None
    method: _Words = None
    failure_reason: _Words = None
    # Keyed hashes of the shopper's reference, address and card.
    customer: str | None = None
    email: str | None = None
    card: str | None = None
    # How many deliveries of this authorisation, with other unsigned fields, were kept before it.
    version: int = 0

    @property
    def payer(self) -> tuple[str | None, ...]:
        return self.customer, self.email, self.card

    @property
    def id(self) -> str:
        """But for an authorisation's versions, a webhook's depends only on what is signed."""
        if self.is_from_report or self.step is Step.AUTHORISED:
            return digest(self.model_dump(mode="json", exclude_defaults=True))[:32]
        return f"{self.step}:{self.reference}:{self.value}"


def hashed_payer(
    payer_key: Callable[[str], str], *, customer: str = "", email: str = "", card: str = ""
) -> dict[str, str]:
    """An `Event`'s fields for whichever of these are given."""
    names = {"customer": customer.strip(), "email": email.strip().lower(), "card": card.strip()}
    return {field: payer_key(name) for field, name in names.items() if name}
