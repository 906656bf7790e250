"""What an agent asks for, whichever interface it used."""

from dataclasses import dataclass, field
from enum import StrEnum

from gateway.domain.kinds import Kind
from gateway.domain.money import Money

# The metadata key that ties a processor's refund to its movement in the ledger.
TAG = "gateway_refund"
# Stands for the processor of store credit that is tied to no payment. No config can use the name.
NO_PROCESSOR = "-"

# Rules and repeats see the second name, so that a reason means the same on every interface.
REASON_SYNONYMS = {"customer_request": "requested_by_customer", "duplicate_charge": "duplicate"}
# What a rule may compare `refund.reason` with. Each adapter maps these to its processor's own.
REASONS = (
    "agent_error",
    "duplicate",
    "fraudulent",
    "item_not_as_described",
    "order_cancelled",
    "order_change",
    "other",
    "price_change",
    "product_defective",
    "product_not_received",
    "product_unsatisfactory",
    "requested_by_customer",
    "return_window_closing",
    "sizing_issue",
    "subscription_cancelled",
    "wrong_product",
)


class Repeat(StrEnum):
    """How a request that repeats an earlier one is answered."""

    # With the earlier request's outcome.
    REPLAY = "replay"
    # With an error: the earlier request was paid, and its caller was told so.
    DUPLICATE = "duplicate"


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentRef:
    id: str
    # The parameter that carried the id, so that an error can name it.
    param: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Leg:
    """One payment's part of a request. Only a split refund has more than one."""

    processor_id: str
    account: str | None = None
    # Ids that must all name the same payment. Empty only with `NO_PROCESSOR`.
    payment_refs: tuple[PaymentRef, ...]
    # Its worth is known once the payment's currency is. `None` asks for the remainder.
    amount: int | None = None
    # The amount is in ISO 4217 minor units, and not in the processor's own.
    in_iso_units: bool = False
    currency: str | None = None
    # The `Payment.version` that the caller read. In no digest: a repeat may bring a newer one.
    expected_version: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """A line of the order, in the caller's words. It can tighten a verdict, never loosen one."""

    sku: str
    category: str | None = None
    quantity: int = 1
    # For the whole line, in ISO 4217 minor units.
    amount: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CreditTerms:
    # The merchant's or the processor's id for whoever may spend it.
    customer_id: str
    credit_type: str
    expires_in_days: int | None = None
    # The refund that it is offered in place of.
    refund_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Override:
    """An approver's second look at a request that rules denied."""

    request_id: str
    # These rules now ask for approval instead of denying.
    rules: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class PaidLeg:
    """A leg of a retried split that an earlier request had paid, and that was left out."""

    request_id: str
    movement_id: str
    processor_id: str
    payment_id: str
    amount: Money
    processor_refund_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RefundRequest:
    agent_id: str
    interface: str
    kind: Kind = Kind.REFUND
    legs: tuple[Leg, ...]
    reason: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    items: tuple[Item, ...] = ()
    # Nothing is sent until this return has passed inspection.
    return_id: str | None = None
    credit: CreditTerms | None = None
    reverse_transfer: bool = False
    refund_application_fee: bool = False
    instructions_email: str | None = None
    # Parameters that only the processor's adapter understands, vetted by its surface.
    processor_params: tuple[tuple[str, str], ...] = ()
    api_version: str | None = None
    idempotency_key: str | None = None
    # The gateway sets these two itself, never from a caller's words.
    override: Override | None = None
    paid_before: tuple[PaidLeg, ...] = ()

    @property
    def plain_reason(self) -> str | None:
        return self.reason and REASON_SYNONYMS.get(self.reason, self.reason)
