"""Store credit: value that a customer can spend with the merchant, kept in the ledger."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from gateway.domain.money import Money
from gateway.domain.time import iso


class CreditType(StrEnum):
    REFUND_CONVERSION = "refund_conversion"
    GOODWILL = "goodwill"
    EXCHANGE_DIFFERENCE = "exchange_difference"
    PROMOTIONAL = "promotional"


class CreditStatus(StrEnum):
    ACTIVE = "active"
    PARTIALLY_REDEEMED = "partially_redeemed"
    FULLY_REDEEMED = "fully_redeemed"
    EXPIRED = "expired"
    REVOKED = "revoked"


SPENDABLE = frozenset({CreditStatus.ACTIVE, CreditStatus.PARTIALLY_REDEEMED})


@dataclass(frozen=True, slots=True, kw_only=True)
class Credit:
    id: str
    # The request that was judged, and that issued it.
    request_id: str
    agent_id: str
    customer_id: str
    credit_type: str
    amount: Money
    redeemed: Money
    status: CreditStatus
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    # The payment whose remainder it reduces, if it is tied to one.
    payment_id: str | None
    refund_id: str | None
    return_id: str | None
    metadata: dict[str, str]
    # Set while its balance is in doubt, as after a restore. It cannot be spent until released.
    frozen_at: datetime | None = None

    @property
    def unspent(self) -> Money:
        return Money(self.amount.minor - self.redeemed.minor, self.amount.currency)

    @property
    def remaining(self) -> Money:
        """What can still be spent, or could be if it were not frozen."""
        return self.unspent if self.status in SPENDABLE else Money(0, self.amount.currency)

    @property
    def standing(self) -> str:
        """Its status in words, with any freeze."""
        return self.status.replace("_", " ") + (" and frozen" if self.frozen_at else "")

    def having_spent(self, amount: Money) -> Self:
        """With that much more redeemed, or all of it if less is unspent."""
        redeemed = self.redeemed + amount if amount.minor < self.unspent.minor else self.amount
        status = self.status
        if redeemed == self.amount and status is not CreditStatus.REVOKED:
            # No balance is left to be in doubt.
            return replace(
                self, redeemed=redeemed, status=CreditStatus.FULLY_REDEEMED, frozen_at=None
            )
        if status is CreditStatus.ACTIVE:
            status = CreditStatus.PARTIALLY_REDEEMED
        return replace(self, redeemed=redeemed, status=status)

    def at(self, now: datetime) -> Self:
        """As it stands then, whether or not its expiry has been recorded."""
        if self.status in SPENDABLE and self.expires_at and now >= self.expires_at:
            return replace(self, status=CreditStatus.EXPIRED)
        return self


@dataclass(frozen=True, slots=True, kw_only=True)
class Redemption:
    id: str
    credit_id: str
    amount: Money
    redeemed_at: datetime
    actor: str
    # The merchant's own words for what it paid for, such as an order number.
    reference: str | None


def summarise_credit(credit: Credit) -> dict[str, Any]:
    """The credit as events give it."""
    return {
        "id": credit.id,
        "request": credit.request_id,
        "agent": credit.agent_id,
        "customer": credit.customer_id,
        "credit_type": credit.credit_type,
        "status": credit.status,
        "amount": credit.amount.minor,
        "redeemed_amount": credit.redeemed.minor,
        "remaining_amount": credit.remaining.minor,
        "currency": credit.amount.currency,
        "amount_text": str(credit.amount),
        "payment": credit.payment_id,
        "refund": credit.refund_id,
        "return": credit.return_id,
        "metadata": credit.metadata,
        "created_at": iso(credit.created_at),
        "expires_at": credit.expires_at and iso(credit.expires_at),
        "frozen_at": credit.frozen_at and iso(credit.frozen_at),
    }
