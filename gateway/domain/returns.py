"""A return of goods, and the steps that it can take."""

import secrets
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import Any

from gateway.domain.time import iso

# People read an RMA number out and write it on a box, so it has no 0, O, 1, I or L.
_RMA_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"


class ReturnStatus(StrEnum):
    """In the order in which they are reached."""

    REQUESTED = "requested"
    APPROVED = "approved"
    LABEL_GENERATED = "label_generated"
    SHIPPED = "shipped"
    IN_TRANSIT = "in_transit"
    DELIVERED = "delivered"
    INSPECTING = "inspecting"
    # It passed inspection.
    COMPLETED = "completed"
    REJECTED = "rejected"

    @property
    def step(self) -> int:
        return list(ReturnStatus).index(self)


NOT_SENT = frozenset({ReturnStatus.REQUESTED, ReturnStatus.APPROVED, ReturnStatus.LABEL_GENERATED})
ARRIVED = frozenset({ReturnStatus.DELIVERED, ReturnStatus.INSPECTING})
CLOSED = frozenset({ReturnStatus.COMPLETED, ReturnStatus.REJECTED})


class Rejection(StrEnum):
    """Why a return is `rejected`."""

    REFUSED = "refused"
    FAILED_INSPECTION = "failed_inspection"
    CANCELLED = "cancelled"
    LAPSED = "lapsed"


class ReturnMethod(StrEnum):
    MAIL = "mail"
    DROP_OFF = "drop_off"
    IN_STORE = "in_store"
    PICKUP = "pickup"
    KEEP_ITEM = "keep_item"


class ItemReason(StrEnum):
    ARRIVED_LATE = "arrived_late"
    CHANGED_MIND = "changed_mind"
    DEFECTIVE = "defective"
    NO_LONGER_NEEDED = "no_longer_needed"
    NOT_AS_DESCRIBED = "not_as_described"
    OTHER = "other"
    SIZING_ISSUE = "sizing_issue"
    WRONG_COLOR = "wrong_color"
    WRONG_ITEM = "wrong_item"
    WRONG_SIZE = "wrong_size"


class ItemCondition(StrEnum):
    NEW = "new"
    OPENED = "opened"
    USED = "used"
    DAMAGED = "damaged"


@dataclass(frozen=True, slots=True, kw_only=True)
class ReturnItem:
    sku: str
    quantity: int = 1
    # An `ItemReason`.
    reason: str = ItemReason.OTHER
    name: str | None = None
    # An `ItemCondition`.
    condition: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Shipment:
    carrier: str | None = None
    tracking_number: str | None = None
    label_url: str | None = None
    shipped_at: datetime | None = None
    received_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Return:
    id: str
    rma_number: str
    # `None` if an operator opened it, and for no agent.
    agent_id: str | None
    processor_id: str
    account: str | None
    payment_id: str
    payment_alias: str | None
    # The refund or store credit that it pays for: the latest, if an earlier one came to nothing.
    request_id: str | None
    status: ReturnStatus
    method: ReturnMethod
    items: tuple[ReturnItem, ...]
    created_at: datetime
    updated_at: datetime
    # For the goods to be on their way.
    deadline: datetime
    rejection: Rejection | None = None
    shipment: Shipment | None = None
    customer_email: str | None = None
    customer_notes: str | None = None
    inspection_notes: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def next_statuses(self) -> list[ReturnStatus]:
        """Where an operator can take it. Steps may be skipped, but not approval or arrival."""
        if self.status in CLOSED:
            return []
        if self.status is ReturnStatus.REQUESTED:
            return [ReturnStatus.APPROVED, ReturnStatus.REJECTED]
        if self.method is ReturnMethod.KEEP_ITEM:
            return [ReturnStatus.COMPLETED, ReturnStatus.REJECTED]
        later = list(ReturnStatus)[self.status.step + 1 :]
        return [one for one in later if one is not ReturnStatus.COMPLETED or self.status in ARRIVED]


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One entry in a return's tracking."""

    status: ReturnStatus
    at: datetime
    actor: str


def new_rma_number(day: date) -> str:
    return f"RMA-{day:%Y%m%d}-{''.join(secrets.choice(_RMA_ALPHABET) for _ in range(6))}"


def tracking_key(tracking_number: str) -> str:
    """Labels print a tracking number in groups, and carriers' systems do not."""
    return "".join(tracking_number.replace("-", " ").split()).upper()


def summarise_return(rma: Return) -> dict[str, Any]:
    """The return as events give it: nothing that a person wrote, so nothing to erase."""
    return {
        "id": rma.id,
        "rma_number": rma.rma_number,
        "status": rma.status,
        "rejection": rma.rejection,
        "method": rma.method,
        "agent": rma.agent_id,
        "processor": rma.processor_id,
        "account": rma.account,
        "payment": rma.payment_id,
        "refund": rma.request_id,
        "created_at": iso(rma.created_at),
        "deadline": iso(rma.deadline),
    }
