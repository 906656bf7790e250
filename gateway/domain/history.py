"""What a payment and its customer have been given before: the processor's word and the ledger's."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum
from itertools import pairwise
from typing import ClassVar

from gateway.domain.actions import Gift
from gateway.domain.kinds import Kind
from gateway.domain.money import Money, total
from gateway.domain.payments import OmittedRefunds, Payment
from gateway.domain.states import LIVE, State
from gateway.domain.time import calendar_month

# The furthest back that any fact about a customer looks.
HISTORY_SPAN = timedelta(days=90)
# The objects that one call makes can bear times this far apart.
_ONE_ACT = timedelta(seconds=2)


class Lookback(Enum):
    """The periods over which a customer's refunds are counted. Each ends now."""

    DAY = timedelta(days=1)
    THIS_MONTH_UTC = None
    DAYS_30 = timedelta(days=30)
    DAYS_90 = HISTORY_SPAN

    def start(self, now: datetime) -> datetime:
        span = self.value
        return calendar_month(now, UTC).start if span is None else now - span

    @classmethod
    def starts(cls, now: datetime) -> list[datetime]:
        return sorted({one.start(now) for one in cls})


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
    count: ClassVar[int] = 1

    @property
    def processor_id(self) -> str:
        return self.payment[0]

    def is_among(self, omitted: OmittedRefunds | None) -> bool:
        """As far as times can tell. A processor's are whole seconds."""
        if omitted is None or self.processor_refund_id is None:
            return False
        return self.at.replace(microsecond=0) <= omitted.latest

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
    count: ClassVar[int] = 1

    @property
    def is_external(self) -> bool:
        return self.movement is None or self.movement.request_id is None

    def is_for(self, amount: Money, claim_digest: str | None) -> bool:
        """An approver may have paid less than was asked, and a note's refund is only part of it."""
        own = self.movement
        if own and own.is_for_other_lines(claim_digest):
            return False
        return amount == self.amount or (own is not None and amount in (own.amount, own.asked))


@dataclass(frozen=True, slots=True)
class Subtotal:
    """A busy customer's refunds on other payments, from one `Lookback`'s start up to the next's."""

    amount: Money
    count: int
    # The first of those starts.
    at: datetime
    processor_id: str


PastRefund = EarlierRefund | MovementSummary | Subtotal


def count_of(refunds: Iterable[PastRefund]) -> int:
    return sum(refund.count for refund in refunds)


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
    # For a payment from the ledger: how many more it has, which are only in `claimed`.
    unnamed: int = 0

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
    payment: Payment,
    movements: Iterable[MovementSummary],
    subtotals: Iterable[Subtotal] = (),
    *,
    leave_out: Collection[str] = (),
) -> History:
    """Combine what the processor listed with the ledger's movements for this payment and payer.

    The processor was read before the transaction began, so a refund may be in its list, in the
    ledger, or in both. Where both know it, the processor's word on its state stands.
    `subtotals` stand for the payer's refunds that are not among `movements`.
    """
    by_id = {refund.id: refund for refund in payment.refunds}
    by_tag = {refund.movement_id: refund for refund in payment.refunds}
    matched: dict[str, MovementSummary] = {}
    listed: list[EarlierRefund] = []
    unlisted: list[EarlierRefund] = []
    elsewhere: list[PastRefund] = list(subtotals)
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
            one = EarlierRefund(movement.amount, movement.at, movement.state, refund_id, movement)
            (listed if movement.is_among(payment.omitted) else unlisted).append(one)
    unnamed = max(0, payment.omitted.count - len(listed)) if payment.omitted else 0
    listed += [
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
    on_payment = tuple(listed + unlisted)
    return History(on_payment, tuple(elsewhere), claimed, remainder, actions=acted, unnamed=unnamed)
