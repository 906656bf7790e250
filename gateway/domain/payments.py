"""A payment and its earlier refunds, by its processor and the ledger. No agent's word is here."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from typing import Literal, cast

from gateway.domain.actions import Gift, Quote
from gateway.domain.kinds import Kind
from gateway.domain.money import Money, total
from gateway.domain.orders import Order, UnknownOrder
from gateway.domain.states import LIVE, PAID, State

# The furthest back that any fact about a customer looks.
HISTORY_SPAN = timedelta(days=90)
# The objects that one call makes can bear times this far apart.
_ONE_ACT = timedelta(seconds=2)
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
        known = {refund.id for refund in was.refunds}
        new = (one for one in self.refunds if one.id not in known and one.state in PAID)
        outside = sum(one.amount.minor for one in new if not one.movement_id)
        return Money(max(outside, self.refunded.minor - was.refunded.minor), self.currency)

    @property
    def payer_id(self) -> str:
        """Who paid: the customer's id; for a guest, the email, else the card, else the payment."""
        payer = self.payer
        if payer.hashed:
            return payer.hashed.key or self.id
        return payer.customer_id or payer.email or payer.card_fingerprint or self.id


def order_number_in(metadata: Mapping[str, str]) -> str | None:
    return next((value for key, value in metadata.items() if _ORDER_KEY.fullmatch(key)), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class MovementSummary:
    """As much of a movement as history and repeats need, since a payment may have hundreds."""

    id: str
    kind: Kind = Kind.REFUND
    # `None`, like `content_digest`, if no request made it.
    request_id: str | None = None
    content_digest: str | None = None
    claim_digest: str | None = None
    wanted_the_rest: bool = False
    # The processor, the account and the payment's id.
    payment: tuple[str, str | None, str]
    asked: Money
    amount: Money
    state: State
    # When it was sent; until then, when it was asked for.
    at: datetime
    resolved_at: datetime | None = None
    deferred: bool = False
    processor_refund_id: str | None = None
    # Set for an action, and for nothing else.
    gives: Gift | None = None

    def is_for_other_lines(self, claim_digest: str | None) -> bool:
        """Where either claims nothing, they may be for the same."""
        return None not in (claim_digest, self.claim_digest) and claim_digest != self.claim_digest


@dataclass(frozen=True, slots=True)
class EarlierRefund:
    amount: Money
    at: datetime
    state: State
    # The processor's.
    id: str | None = None
    # `None` if only the processor knows of it.
    movement: MovementSummary | None = None

    @property
    def is_external(self) -> bool:
        return self.movement is None or self.movement.request_id is None

    def is_for(self, amount: Money, claim_digest: str | None) -> bool:
        """An approver may have paid less than was asked, and a note's refund is only part of it."""
        own = self.movement
        if own and own.is_for_other_lines(claim_digest):
            return False
        return amount == self.amount or (own is not None and amount in (own.amount, own.asked))


# A movement serves as it is: a customer may have thousands, and every verdict goes through them.
PastRefund = EarlierRefund | MovementSummary


@dataclass(frozen=True, slots=True)
class History:
    on_payment: tuple[EarlierRefund, ...]
    on_other_payments: tuple[PastRefund, ...]
    # How much of the payment is spoken for: refunded, on its way, or held.
    claimed: Money
    remainder: Money
    # For credit that is tied to no payment: those of `on_other_payments` that are such credit too.
    untied: tuple[EarlierRefund, ...] = ()
    # The customer's. Those that gave part of a payment back are among the above too.
    actions: tuple[MovementSummary, ...] = ()

    @property
    def by_customer(self) -> tuple[PastRefund, ...]:
        return self.on_payment + self.on_other_payments

    def equal_to(self, amount: Money, claim_digest: str | None = None) -> list[EarlierRefund]:
        """Those on this payment, of any age and kind, unless they are for other lines."""
        equal = [one for one in self.on_payment + self.untied if one.is_for(amount, claim_digest)]
        # A credit note from outside the gateway shows as its refund, and the credit beside that.
        outside = sorted((e for e in self.on_payment if e.is_external), key=lambda e: e.at)
        return equal + [
            second
            for first, second in pairwise(outside)
            if second.at - first.at <= _ONE_ACT and first.amount + second.amount == amount
        ]


def merge_history(
    payment: Payment, movements: Iterable[MovementSummary], *, leave_out: Collection[str] = ()
) -> History:
    """Combine what the processor listed with the ledger's movements for this payment and payer.

    The processor was read before the transaction began, so a refund may be in its list, in the
    ledger, or in both. Where both know it, the processor's word on its state stands.
    """
    by_id = {refund.id: refund for refund in payment.refunds}
    by_tag = {refund.movement_id: refund for refund in payment.refunds}
    matched: dict[str, MovementSummary] = {}
    unlisted: list[EarlierRefund] = []
    elsewhere: list[MovementSummary] = []
    actions: list[MovementSummary] = []
    # The part of a credit note that is not a refund.
    beyond_listed = 0
    own = payment.identity
    for movement in movements:
        refund_id = movement.processor_refund_id
        # An older release of the gateway may have recorded a reversal as an external refund.
        if movement.state not in LIVE or movement.id in leave_out or refund_id in payment.reversals:
            continue
        if movement.gives:
            actions.append(movement)
            if not movement.gives.is_given_back:
                continue
        if movement.payment != own:
            elsewhere.append(movement)
        elif same := by_tag.get(movement.id) or by_id.get(refund_id or ""):
            matched[same.id] = movement
            beyond_listed += max(0, movement.amount.minor - same.amount.minor)
        else:
            unlisted.append(
                EarlierRefund(movement.amount, movement.at, movement.state, refund_id, movement)
            )
    listed = [
        EarlierRefund(one.amount, one.created_at, one.state, one.id, matched.get(one.id))
        for one in payment.refunds
        if one.state in LIVE and one.movement_id not in leave_out
    ]

    acted = tuple(actions)
    if payment.basis == "customer":
        elsewhere += (earlier.movement for earlier in unlisted if earlier.movement)
        untied = tuple(unlisted)
        return History((), tuple(elsewhere), payment.refunded, payment.captured, untied, acted)
    currency = payment.currency
    at_processor = max(payment.refunded.minor, sum(refund.amount.minor for refund in listed))
    if not (at_processor or beyond_listed or unlisted or listed):
        return History((), tuple(elsewhere), payment.refunded, payment.captured, actions=acted)
    claimed = Money(at_processor + beyond_listed, currency)
    claimed += total((item.amount for item in unlisted), currency)
    remainder = Money(max(0, payment.captured.minor - claimed.minor), currency)
    return History(tuple(listed + unlisted), tuple(elsewhere), claimed, remainder, actions=acted)
