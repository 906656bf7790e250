"""A payment as callers see it."""

from typing import Self

from pydantic import Field

from gateway.domain import payments
from gateway.domain.money import Money
from gateway.web.operations.views import Priced, Time, price


class Payment(Priced):
    """`amount` is what was captured. The description and metadata may be a customer's words."""

    transaction_id: str
    other_id: str | None = Field(description="Another id for it, such as its PaymentIntent's.")
    processor: str
    account: str | None
    status: payments.PaymentStatus = Field(
        description="Only `paid` has arrived. `uncaptured` and `failed` have nothing to refund."
    )
    refunded_amount: int
    refundable_amount: int
    refundable_text: str
    disputed: bool
    dispute_status: payments.DisputeStatus | None = Field(description="Null if it is not known.")
    method: str | None
    description: str | None
    metadata: dict[str, str]
    customer_id: str | None = Field(
        description="Null for a guest. All three are null where the processor's shoppers are not "
        "kept by name, though a search by email or customer still finds their payments."
    )
    customer_name: str | None
    customer_email: str | None
    created_at: Time

    @classmethod
    def of(cls, payment: payments.Payment, remainder: Money | None = None) -> Self:
        """`remainder` also allows for what the ledger holds."""
        unrefunded = max(0, payment.captured.minor - payment.refunded.minor)
        remainder = remainder or Money(unrefunded, payment.currency)
        return cls(
            **price(payment.captured),
            transaction_id=payment.id,
            other_id=payment.alias,
            processor=payment.processor_id,
            account=payment.account,
            status=payment.status,
            refunded_amount=payment.refunded.minor,
            refundable_amount=remainder.minor,
            refundable_text=str(remainder),
            disputed=payment.disputed,
            dispute_status=payment.dispute_status,
            method=payment.method_label or payment.method,
            description=payment.description,
            metadata=payment.metadata,
            customer_id=payment.payer.customer_id,
            customer_name=payment.payer.name,
            customer_email=payment.payer.email,
            created_at=payment.created_at,
        )
