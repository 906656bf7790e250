"""What the ledger knows about a request."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from gateway.domain.decisions import Decision
from gateway.domain.money import Money, total
from gateway.domain.payments import Payment
from gateway.domain.requests import Kind, RefundRequest
from gateway.domain.states import State, overall


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """The exact processor call, fixed with the reservation and used by every attempt."""

    path: str
    body: str
    account: str | None
    api_version: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A processor's definite answer, kept so that a repeat gets the same one."""

    status: int
    body: str
    request_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Movement:
    """Value on its way out. A request's first movement shares its id with it."""

    id: str
    request_id: str
    kind: Kind
    agent_id: str
    processor_id: str
    account: str | None
    payment_id: str
    payment_alias: str | None
    payer_key: str
    email_key: str | None
    content_digest: str
    wanted_the_rest: bool
    asked: Money
    # Less than `asked` if an approver chose so.
    amount: Money
    state: State
    created_at: datetime
    # `None` until it is reserved, and for store credit, which no processor is asked for.
    call: Call | None = None
    # When it was reserved, which decides the cap period that it counts in.
    sent_at: datetime | None = None
    # When it first had an outcome, which starts the duplicate window.
    resolved_at: datetime | None = None
    # When it failed or was cancelled after being sent.
    failed_at: datetime | None = None
    # It was held or unknown at some point, so its caller went away without the outcome.
    deferred: bool = False
    # Calls that may have reached the processor.
    attempts: int = 0
    # While in doubt: calling again under the same key could still settle it.
    may_resend: bool = True
    # Until then, an attempt may be under way, and nobody else may make one or give it up.
    leased_until: datetime | None = None
    # The next look at the processor.
    check_at: datetime | None = None
    processor_refund_id: str | None = None
    balance_transaction: str | None = None
    failure: str | None = None
    # It failed before the processor had considered it.
    unsent: bool = False
    reply: Reply | None = None

    def but(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, which for this many fields takes ten times as long."""
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"a movement has no {unknown}")
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    def is_leased(self, now: datetime) -> bool:
        return self.leased_until is not None and now < self.leased_until


@dataclass(frozen=True, slots=True, kw_only=True)
class OutsideRefund:
    """A refund that bypassed the gateway. It counts in history, and in no agent's caps."""

    id: str
    processor_id: str
    account: str | None
    payment_id: str
    payment_alias: str | None
    payer_key: str
    email_key: str | None
    amount: Money
    state: State
    created_at: datetime
    failed_at: datetime | None = None
    processor_refund_id: str
    balance_transaction: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class MovementSummary:
    """As much of a movement as history and repeats need, since a payment may have hundreds."""

    id: str
    kind: Kind = Kind.REFUND
    # `None`, like `content_digest`, if no request made it.
    request_id: str | None = None
    content_digest: str | None = None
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


class ApprovalStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    # The request ended some other way before anyone had decided.
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True, kw_only=True)
class Vote:
    """One approver's yes."""

    approver: str
    at: datetime
    amount: Money
    # The number of the judgement that they were shown.
    seen: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    id: str
    created_at: datetime
    expires_at: datetime
    # What links and signed decisions are bound to.
    digest: str = ""
    status: ApprovalStatus = ApprovalStatus.PENDING
    votes: tuple[Vote, ...] = ()
    # The approvers who have been asked, in order.
    asked: tuple[str, ...] = ()
    # Those of them who were brought in by escalation.
    escalated_to: tuple[str, ...] = ()
    # When the gateway will next do so by itself.
    escalate_at: datetime | None = None
    remind_at: datetime | None = None
    # Whoever gave the last word.
    decided_by: str | None = None
    decided_at: datetime | None = None
    note: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.status is ApprovalStatus.PENDING


@dataclass(frozen=True, slots=True, kw_only=True)
class Judgement:
    """One decision and the payments it was made on: number 1 on arrival, one more per recheck."""

    number: int
    decided_at: datetime
    decision: Decision
    # One for each movement.
    payments: tuple[Payment, ...]

    @property
    def payment(self) -> Payment:
        return self.payments[0]


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    id: str
    request: RefundRequest
    # One for each of the request's legs.
    movements: tuple[Movement, ...]
    # The latest one.
    judgement: Judgement
    approval: Approval | None = None
    # A return that has yet to pass inspection.
    awaited_return: str | None = None

    @property
    def movement(self) -> Movement:
        """The only movement, or the first leg of a split."""
        return self.movements[0]

    @property
    def is_split(self) -> bool:
        return len(self.movements) > 1 or bool(self.request.paid_before)

    @property
    def amount(self) -> Money:
        first, *others = self.movements
        return sum((leg.amount for leg in others), first.amount)

    @property
    def asked(self) -> Money:
        return total((leg.asked for leg in self.movements), self.movement.asked.currency)

    @property
    def state(self) -> State:
        legs = self.movements
        return legs[0].state if len(legs) == 1 else overall([leg.state for leg in legs])

    @property
    def awaits_approval(self) -> bool:
        return self.approval is not None and self.approval.is_pending

    @property
    def may_be_retried(self) -> bool:
        """Nothing was sent, and the same call can be made again without asking a person twice."""
        # Judged afresh after the duplicate window, a split would pay its paid legs again.
        is_whole = not self.request.paid_before
        return self.approval is None and is_whole and all(leg.unsent for leg in self.movements)

    def with_movement(self, changed: Movement) -> Self:
        legs = (changed if leg.id == changed.id else leg for leg in self.movements)
        return replace(self, movements=tuple(legs))
