"""A payment and its earlier refunds, by its processor and the ledger. No agent's word is here."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Literal, cast

from gateway.domain.actions import Quote
from gateway.domain.money import Money
from gateway.domain.orders import Order, UnknownOrder
from gateway.domain.states import LIVE, PAID, State

# A payment that has more is kept in the ledger with a summary of them.
MOST_KEPT_REFUNDS = 10
_ORDER_KEY = re.compile(r"order[\W_]?(id|no|num|number|name|ref|reference)?", re.IGNORECASE)
_ORDER_IN_TEXT = re.compile(
    r"(?:#|\border (?:no\.? |number )?)([a-z-]{0,10}[0-9][a-z0-9-]{0,30})", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class ProcessorAccount:
    """One account at one processor: its own, or one that is connected to it."""

    processor_id: str
    connected_id: str | None

    def __str__(self) -> str:
        name = self.processor_id
        return f"{name} ({self.connected_id})" if self.connected_id else name


class PaymentStatus(StrEnum):
    PAID = "paid"
    # The money has not arrived, and may never: a bank debit under way, or an open invoice.
    PENDING = "pending"
    # Only authorised, whether or not the authorisation still stands.
    UNCAPTURED = "uncaptured"
    FAILED = "failed"


DisputeStatus = Literal["none", "inquiry", "open", "won", "lost"]


class Dispute(StrEnum):
    """How a dispute stands, least grave first. An inquiry is one that takes no money yet."""

    CLOSED_INQUIRY = "closed_inquiry"
    WON = "won"
    INQUIRY = "inquiry"
    OPEN = "open"
    LOST = "lost"

    @staticmethod
    def known(disputes: Collection["Dispute | None"]) -> tuple["Dispute", ...]:
        """One that is not understood leaves it unknown how the payment stands."""
        return () if None in disputes else tuple(one for one in Dispute if one in disputes)


class PendingReason(StrEnum):
    """What an accepted refund waits for, beyond the time that any takes. The words are Stripe's."""

    INSUFFICIENT_FUNDS = "insufficient_funds"
    CHARGE_PENDING = "charge_pending"
    REQUIRES_ACTION = "requires_action"


@dataclass(frozen=True, slots=True, kw_only=True)
class HashedPayer:
    """A payer of whom only keyed hashes are kept. They are the same as the ledger matches by."""

    customer: str | None = None
    email: str | None = None
    card: str | None = None
    # Any other of these may be forged, so it adds to a history and opens nothing to its owner.
    verified: tuple[str, ...] = ()
    # Unverified words have named different payers, so the history may be someone else's.
    is_contested: bool = False

    @property
    def key(self) -> str | None:
        return self.customer or self.email or self.card


@dataclass(frozen=True, slots=True, kw_only=True)
class Payer:
    customer_id: str | None = None
    # Another id of theirs, which only scoped keys go by. History and facts do not.
    other_id: str | None = None
    customer_since: datetime | None = None
    name: str | None = None
    # The one on the customer's own record, where the payment bears another. Only search uses it.
    other_name: str | None = None
    emails: tuple[str, ...] = ()
    # The one of those that is on the customer's own record.
    customer_email: str | None = None
    card_fingerprint: str | None = None
    # The customer's. `None` if there is a customer whose record could not be read.
    metadata: dict[str, str] | None = None
    # In place of all the rest, for a processor that cannot be asked again.
    hashed: HashedPayer | None = None

    @property
    def is_guest(self) -> bool:
        if self.hashed:
            return self.hashed.customer not in self.hashed.verified
        return self.customer_id is None

    @property
    def email(self) -> str | None:
        return self.emails[0] if self.emails else None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessorRefund:
    id: str
    amount: Money
    state: State
    created_at: datetime
    # The movement that made it, or `None` if it was made outside the gateway.
    movement_id: str | None = None
    failure_reason: str | None = None
    balance_transaction: str | None = None
    pending_reason: PendingReason | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OmittedRefunds:
    """In place of a long list, which every further refund of the payment would store again."""

    # Of the live ones.
    count: int
    # When the payment's last refund was made, by the processor's clock.
    latest: datetime
    # The minor units that those from outside the gateway have paid.
    outside: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Payment:
    # Credit can also be given against an unpaid invoice, or to a customer with no payment at all.
    # Those stand in for one, as a subscription does for an action that bears on no payment. A
    # customer's and a subscription's have no remainder, and no facts of their own.
    basis: Literal["payment", "invoice", "customer", "subscription"] = "payment"
    processor_id: str
    account: str | None = None
    id: str
    # Another id that agents may know it by, such as a Stripe PaymentIntent's.
    alias: str | None = None
    status: PaymentStatus = PaymentStatus.PAID
    # Zero when the payment failed or is only authorised.
    captured: Money
    refunded: Money
    created_at: datetime
    disputed: bool = False
    # Least grave first. Empty for a disputed payment if the processor would not say.
    disputes: tuple[Dispute, ...] = ()
    method: str | None = None
    method_label: str | None = None
    # ISO 3166 alpha-2, in upper case.
    country: str | None = None
    # `None` if that was not looked up, or could not be.
    is_subscription: bool | None = None
    description: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    payer: Payer = Payer()
    refunds: tuple[ProcessorRefund, ...] = ()
    # Only in one that comes from the ledger.
    omitted: OmittedRefunds | None = None
    # The ids of what the processor lists as refunds, though the customer got nothing back by them.
    reversals: tuple[str, ...] = ()
    # The processor's own, from 0 to 100.
    risk_score: int | None = None
    # Changes whenever the payment does, where the processor can guard a refund with it.
    version: str | None = None
    # What the processor says that the request comes to, when the request gives no total.
    quoted: Money | None = None
    # That of the action which it was read for.
    quote: Quote | None = None
    # What it paid for, if `[orders]` was asked. The ledger keeps it in the evaluation's standing.
    order: Order | UnknownOrder | None = field(default=None, compare=False, repr=False)

    @property
    def identity(self) -> tuple[str, str | None, str]:
        return self.processor_id, self.account, self.id

    @property
    def exists(self) -> bool:
        """Something was bought, whether or not it has been paid for."""
        return self.basis in ("payment", "invoice")

    @property
    def has_bound(self) -> bool:
        """There is a limit to the value of whatever it was read for."""
        return self.quote is None or self.quote.has_bound

    @property
    def currency(self) -> str:
        return self.captured.currency

    @property
    def order_id(self) -> str | None:
        return self.order.id if isinstance(self.order, Order) else None

    @property
    def order_number(self) -> str | None:
        """As its metadata or its description has it. It is for showing, and decides nothing."""
        described = _ORDER_IN_TEXT.search(self.description or "")
        return order_number_in(self.metadata) or (described[1] if described else None)

    @property
    def dispute_status(self) -> DisputeStatus | None:
        """That of the gravest."""
        if not self.disputes:
            return None if self.disputed else "none"
        return cast(DisputeStatus, self.disputes[-1].removeprefix("closed_"))

    @property
    def dispute_is_open(self) -> bool | None:
        if self.disputed and not self.disputes:
            return None
        return Dispute.INQUIRY in self.disputes or Dispute.OPEN in self.disputes

    def given_since(self, was: "Payment") -> Money:
        """With credit notes from outside the gateway, which `refunded` may leave out."""
        if was.identity != self.identity:
            return Money(0, self.currency)
        known, omitted = {refund.id for refund in was.refunds}, was.omitted
        new = (one for one in self.refunds if one.id not in known)
        outside = _paid_outside(
            one for one in new if not omitted or one.created_at > omitted.latest
        )
        if omitted or self.omitted:
            outside = max(outside, self._all_paid_outside - was._all_paid_outside)
        return Money(max(outside, self.refunded.minor - was.refunded.minor), self.currency)

    @property
    def _all_paid_outside(self) -> int:
        return _paid_outside(self.refunds) + (self.omitted.outside if self.omitted else 0)

    def as_kept(self) -> "Payment":
        """In the ledger, where its size must not grow with its refunds."""
        if self.omitted or len(self.refunds) <= MOST_KEPT_REFUNDS:
            return replace(self, order=None) if self.order else self
        # Times cannot tell the last from one made just after it. And one that waits says enough.
        last = max(self.refunds, key=lambda one: one.created_at)
        waiting = [one for one in self.refunds if one.pending_reason and one != last]
        kept = (last, *waiting[:1])
        rest = [one for one in self.refunds if one not in kept]
        omitted = OmittedRefunds(
            count=sum(one.state in LIVE for one in rest),
            latest=last.created_at,
            outside=_paid_outside(rest),
        )
        return replace(self, refunds=kept, omitted=omitted, order=None)

    @property
    def payer_id(self) -> str:
        """Who paid: the customer's id; for a guest, the email, else the card, else the payment."""
        payer = self.payer
        if payer.hashed:
            return payer.hashed.key or self.id
        return payer.customer_id or payer.email or payer.card_fingerprint or self.id


def _paid_outside(refunds: Iterable[ProcessorRefund]) -> int:
    return sum(one.amount.minor for one in refunds if one.state in PAID and not one.movement_id)


def order_number_in(metadata: Mapping[str, str]) -> str | None:
    return next((value for key, value in metadata.items() if _ORDER_KEY.fullmatch(key)), None)
