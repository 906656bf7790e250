"""The parts of PayPal's objects that the gateway relies on. If one is missing, reading fails."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, ValidationError

from gateway.domain import payments
from gateway.domain.countries import country_code
from gateway.domain.payments import PaymentStatus
from gateway.domain.records import ProcessorReply
from gateway.domain.states import State
from gateway.processors.paypal.amounts import Amount
from gateway.processors.references import tag_in

CAPTURES, REFUNDS, ORDERS = "/v2/payments/captures", "/v2/payments/refunds", "/v2/checkout/orders"
DISPUTES = "/v1/customer/disputes"
USUAL_ID = re.compile(r"[A-Z0-9]{17}")
# Nothing that could lead to another path.
POSSIBLE_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")

# Any other status means that the money is still on its way.
_FINAL_STATES = {"COMPLETED": State.SUCCEEDED, "FAILED": State.FAILED, "CANCELLED": State.CANCELLED}
# With any other status, the money has not arrived.
_CAPTURE_STATUSES = {
    **dict.fromkeys(("COMPLETED", "PARTIALLY_REFUNDED", "REFUNDED"), PaymentStatus.PAID),
    **dict.fromkeys(("DECLINED", "FAILED"), PaymentStatus.FAILED),
}
_OUTCOMES = {
    **dict.fromkeys(
        ("RESOLVED_SELLER_FAVOUR", "DENIED", "CANCELED_BY_BUYER"), payments.Dispute.WON
    ),
    # With a payout it is PayPal that pays, but the buyer has their money back all the same.
    **dict.fromkeys(
        ("RESOLVED_BUYER_FAVOUR", "ACCEPTED", "RESOLVED_WITH_PAYOUT"), payments.Dispute.LOST
    ),
}


class _Link(BaseModel):
    href: str
    rel: str


class _StatusDetails(BaseModel):
    reason: str | None = None


class Refund(BaseModel):
    id: str
    status: str
    status_details: _StatusDetails = _StatusDetails()
    amount: Amount
    create_time: AwareDatetime
    invoice_id: str | None = None
    note_to_payer: str | None = None
    links: list[_Link] = []

    @property
    def capture_id(self) -> str | None:
        """A refund names its capture only by a link, which is never followed."""
        return next((one.href.rpartition("/")[2] for one in self.links if one.rel == "up"), None)

    def to_domain(self) -> payments.ProcessorRefund:
        state = _FINAL_STATES.get(self.status, State.PENDING)
        return payments.ProcessorRefund(
            id=self.id,
            amount=self.amount.to_domain(),
            state=state,
            created_at=self.create_time.astimezone(UTC),
            movement_id=tag_in(self.invoice_id),
            failure_reason=self.status_details.reason if state is State.FAILED else None,
        )


class _RelatedIds(BaseModel):
    order_id: str | None = None


class _SupplementaryData(BaseModel):
    related_ids: _RelatedIds = _RelatedIds()


class Capture(BaseModel):
    id: str
    status: str
    amount: Amount
    create_time: AwareDatetime
    invoice_id: str | None = None
    custom_id: str | None = None
    supplementary_data: _SupplementaryData = _SupplementaryData()

    @property
    def order_id(self) -> str | None:
        return self.supplementary_data.related_ids.order_id

    @property
    def payment_status(self) -> PaymentStatus:
        return _CAPTURE_STATUSES.get(self.status, PaymentStatus.PENDING)


class _Named(BaseModel):
    id: str


class _Payments(BaseModel):
    captures: list[_Named] = []
    refunds: list[dict[str, Any]] = []


class PurchaseUnit(BaseModel):
    description: str | None = None
    payments: _Payments = _Payments()


class Name(BaseModel):
    given_name: str | None = None
    surname: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.given_name, self.surname)))


class _Address(BaseModel):
    country_code: str | None = None


class _Party(BaseModel):
    """An order's `payer`, or the wallet or card that paid."""

    payer_id: str | None = None
    account_id: str | None = None
    email_address: str | None = None
    name: Name | str | None = None
    address: _Address = _Address()
    brand: str | None = None
    last_digits: str | None = None


class Order(BaseModel):
    id: str
    payer: _Party = _Party()
    payment_source: dict[str, _Party] = {}
    purchase_units: list[PurchaseUnit]

    def unit_of(self, capture_id: str) -> PurchaseUnit | None:
        paid_by = (
            u for u in self.purchase_units for c in u.payments.captures if c.id == capture_id
        )
        return next(paid_by, None)

    @property
    def method(self) -> str | None:
        return next(iter(self.payment_source), None)

    @property
    def _source(self) -> _Party:
        return next(iter(self.payment_source.values()), _Party())

    @property
    def method_label(self) -> str | None:
        card = self._source
        if not (card.brand and card.last_digits):
            return None
        return f"{card.brand.replace('_', ' ').title()} {card.last_digits}"

    @property
    def country(self) -> str | None:
        return country_code(self._source.address.country_code or self.payer.address.country_code)

    def who_paid(self) -> payments.Payer:
        source, payer = self._source, self.payer
        return as_payer(
            source.account_id or payer.payer_id,
            (source.email_address, payer.email_address),
            str(source.name or payer.name or ""),
        )


def as_payer(account_id: str | None, emails: tuple[str | None, ...], name: str) -> payments.Payer:
    """A PayPal account stands for the customer, and the first address is that account's."""
    addresses = tuple(dict.fromkeys(email.strip().lower() for email in emails if email))
    return payments.Payer(
        customer_id=account_id,
        name=name or None,
        emails=addresses,
        customer_email=addresses[0] if account_id and addresses else None,
        metadata={},
    )


def nobody(found: Mapping[str, Any]) -> payments.Payer:
    """Neither a capture nor a refund says whose it is. A refund's `payer` is the merchant."""
    return payments.Payer()


class _Outcome(BaseModel):
    outcome_code: str | None = None


class Dispute(BaseModel):
    dispute_id: str
    status: str | None = None
    create_time: AwareDatetime | None = None
    dispute_life_cycle_stage: str | None = None
    # A list leaves it out.
    dispute_outcome: _Outcome = _Outcome()

    @property
    def is_resolved(self) -> bool:
        return self.status == "RESOLVED"

    @property
    def standing(self) -> payments.Dispute | None:
        is_inquiry = self.dispute_life_cycle_stage == "INQUIRY"
        if not self.is_resolved:
            return payments.Dispute.INQUIRY if is_inquiry else payments.Dispute.OPEN
        ended = _OUTCOMES.get(self.dispute_outcome.outcome_code or "")
        is_dropped = is_inquiry and ended is payments.Dispute.WON
        return payments.Dispute.CLOSED_INQUIRY if is_dropped else ended


class _Detail(BaseModel):
    issue: str
    description: str | None = None


class Error(BaseModel):
    name: str
    message: str = ""
    details: list[_Detail] = []

    @classmethod
    def of(cls, reply: ProcessorReply) -> Self:
        """Raises `ValueError` if the body is not PayPal's, as when a proxy wrote it."""
        return cls.model_validate_json(reply.body)

    @property
    def codes(self) -> set[str]:
        return {self.name, *(detail.issue for detail in self.details)}

    @property
    def explanation(self) -> str:
        said = [one.description or one.issue for one in self.details] or [self.message or self.name]
        return " ".join(f"{one.rstrip('.')}." for one in said)


class _Unauthenticated(BaseModel):
    error: str | None = None
    name: str | None = None


def is_unauthenticated(reply: ProcessorReply) -> bool:
    """PayPal itself turned the token away, in either of the two ways that it says so."""
    if reply.status == 401:
        with suppress(ValidationError):
            said = _Unauthenticated.model_validate_json(reply.body)
            return said.error == "invalid_token" or said.name == "AUTHENTICATION_FAILURE"
    return False
