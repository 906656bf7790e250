"""What the ledger knows about a request."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from gateway.domain.actions import Action, Gift, Quote
from gateway.domain.decisions import Decision
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.money import Money, least, total
from gateway.domain.payments import Payment, PendingReason, ProcessorAccount
from gateway.domain.requests import PaidLeg, RefundRequest
from gateway.domain.standing import Standing
from gateway.domain.states import State, overall


@dataclass(frozen=True, slots=True, kw_only=True)
class ActionCall:
    method: str
    path: str
    body: str
    # Its idempotency key.
    key: str
    # The `Quote.version` of its target. If that has changed, so may the value have.
    version: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessorCall:
    """The exact processor call, fixed with the reservation and used by every attempt."""

    # Both are empty for an action that pays no refund.
    path: str
    body: str
    account: str | None
    api_version: str
    # It comes first. Any refund is sent only once it has been carried out.
    action: ActionCall | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessorReply:
    """A processor's definite answer, kept so that a repeat gets the same one."""

    status: int
    body: str
    request_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Movement:
    """Value on its way out. A request's first movement shares its id with it.

    Three flags refine `state`:

    Flag         Changes                                   And then
    deferred     to true once it has been held or unknown  its outcome is called back and replayed
    unsent       to true if it fails before the processor  the same key may ask again, unless an
                 has considered it                         approval was used up
    may_resend   to false if, while it is in doubt,        recovery only looks for it, and asks
                 another call could settle nothing         a person
    """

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
    claim_digest: str | None = None
    wanted_the_rest: bool
    action: Action | None = None
    gives: Gift | None = None
    asked: Money
    # Less than `asked` if an approver chose so.
    amount: Money
    state: State
    created_at: datetime
    # `None` until it is reserved, and for store credit, which no processor is asked for.
    call: ProcessorCall | None = None
    # When it was reserved, which decides the cap period that it counts in.
    sent_at: datetime | None = None
    # When it first had an outcome, which starts the duplicate window.
    resolved_at: datetime | None = None
    # When it failed or was cancelled after being sent.
    failed_at: datetime | None = None
    deferred: bool = False
    # Calls that may have reached the processor.
    attempts: int = 0
    may_resend: bool = True
    # Until then, an attempt may be under way, and nobody else may make one or give it up.
    leased_until: datetime | None = None
    # The same by the monotonic clock. It is not stored, so only the lease's holder has it.
    lease_deadline: float = field(default=0.0, compare=False, repr=False)
    # The next look at the processor.
    check_at: datetime | None = None
    # An action makes nothing at the processor, so its own id stands here once it is carried out.
    processor_refund_id: str | None = None
    balance_transaction: str | None = None
    pending_reason: PendingReason | None = None
    failure: str | None = None
    unsent: bool = False
    # Its action is known to have been carried out, and the refund that follows is not.
    is_half_done: bool = False
    reply: ProcessorReply | None = None

    @property
    def made(self) -> str | None:
        """The processor's id for what it made there, to be shown."""
        return self.processor_refund_id if KINDS[self.kind].is_payout else None

    def is_leased(self, now: datetime) -> bool:
        return self.leased_until is not None and now < self.leased_until


@dataclass(frozen=True, slots=True, kw_only=True)
class ExternalRefund:
    """A refund that bypassed the gateway. It counts in history, and in no agent's caps."""

    id: str
    # Of a credit note, only what it gave back other than by refund.
    kind: Kind = Kind.REFUND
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
    # The number of the evaluation that they were shown.
    seen: int
    # It no longer counts. Until its giver answers again, it still limits the amount.
    has_lapsed: bool = False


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

    @property
    def approved_by(self) -> list[str]:
        return [vote.approver for vote in self.votes if not vote.has_lapsed]


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    """One decision and the payments it was made on: number 1 on arrival, one more per recheck."""

    number: int
    decided_at: datetime
    decision: Decision
    # One for each movement.
    payments: tuple[Payment, ...]
    # That of the first payment's order. `None` without `[orders]`, and once it is erased.
    standing: Standing | None = None

    @property
    def payment(self) -> Payment:
        return self.payments[0]

    def given_since(self, earlier: "Evaluation") -> Money:
        """What its payments have given back since, as refunds or by credit notes."""
        pairs = zip(self.payments, earlier.payments, strict=True)
        return total((now.given_since(was) for now, was in pairs), self.payment.currency)


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestRecord:
    id: str
    request: RefundRequest
    # One for each of the request's legs.
    movements: tuple[Movement, ...]
    # The latest one.
    evaluation: Evaluation
    approval: Approval | None = None
    # A return that has yet to pass inspection.
    awaited_return: str | None = None
    # The request that overrides its denial, unless that has ended unpaid.
    overridden_by: str | None = None
    # How each of the request's `paid_before` stands now, by movement, if that has been looked up.
    earlier_states: Mapping[str, State] = field(default_factory=dict)

    @property
    def movement(self) -> Movement:
        """The only movement, or the first leg of a split."""
        return self.movements[0]

    @property
    def own_ids(self) -> list[str]:
        """Of its movements, and of those that paid a part of it before it was retried."""
        paid = (leg.movement_id for leg in self.request.paid_before)
        return [*(leg.id for leg in self.movements), *paid]

    @property
    def legs(self) -> list[tuple[Movement | PaidLeg, State]]:
        """With those that an earlier request sent, which count as paid until they are looked up."""
        earlier = self.request.paid_before
        return [
            *((leg, self.earlier_states.get(leg.movement_id, State.SUCCEEDED)) for leg in earlier),
            *((leg, leg.state) for leg in self.movements),
        ]

    @property
    def has_pending_leg(self) -> bool:
        return any(state is State.PENDING for _, state in self.legs)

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
    def on_offer(self) -> Money:
        """What approving would pay: the least that anyone has approved so far."""
        votes = self.approval.votes if self.approval and self.can_be_reduced else ()
        return least(self.amount, *(vote.amount for vote in votes))

    @property
    def can_be_reduced(self) -> bool:
        is_whole = self.is_split or self.request.action
        return not is_whole and KINDS[self.request.kind].can_be_reduced

    @property
    def quote(self) -> Quote | None:
        """Of an action, as it was last judged."""
        return self.evaluation.payment.quote

    @property
    def has_bound(self) -> bool:
        return self.evaluation.payment.has_bound

    @property
    def money_moved(self) -> Literal["yes", "no", "unknown"]:
        """Value of any kind counts, but an action can be carried out and give none."""
        is_free = not self.amount.minor and self.has_bound
        return "no" if is_free and self.state is State.SUCCEEDED else self.state.money_moved

    @property
    def is_unrefunded_cancellation(self) -> bool:
        """Its subscription was cancelled, and the refund that was to follow came to nothing."""
        movement = self.movement
        got_that_far = movement.processor_refund_id or movement.is_half_done
        return bool(movement.action and got_that_far) and self.state.money_moved == "no"

    @property
    def state(self) -> State:
        legs = self.movements
        return legs[0].state if len(legs) == 1 else overall([leg.state for leg in legs])

    @property
    def pending_reason(self) -> PendingReason | None:
        return next((leg.pending_reason for leg in self.movements if leg.pending_reason), None)

    @property
    def accounts(self) -> frozenset[ProcessorAccount]:
        return frozenset(ProcessorAccount(leg.processor_id, leg.account) for leg in self.movements)

    @property
    def awaits_approval(self) -> bool:
        return self.approval is not None and self.approval.is_pending

    @property
    def may_be_retried(self) -> bool:
        """Nothing was sent, and the same call can be made again without asking a person twice."""
        # Judged afresh after the duplicate window, a split would pay its paid legs again.
        is_whole = not self.request.paid_before
        return self.approval is None and is_whole and all(leg.unsent for leg in self.movements)

    def movement_by_id(self, movement_id: str) -> Movement:
        return next(leg for leg in self.movements if leg.id == movement_id)

    def with_movement(self, changed: Movement) -> Self:
        legs = (changed if leg.id == changed.id else leg for leg in self.movements)
        return replace(self, movements=tuple(legs))
