"""A stretch of refund history, in one shape whether a processor or the ledger told it."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from gateway.domain.decisions import Verdict
from gateway.domain.history import MovementSummary
from gateway.domain.money import Money
from gateway.domain.payments import Payment
from gateway.domain.requests import RefundRequest
from gateway.domain.time import Period


class PayerKeys(NamedTuple):
    payer: str
    # Finds the same customer at another processor.
    email: str | None = None


@dataclass(slots=True, kw_only=True)
class Part:
    """One payment's part of a refund. Only a split refund has more than one."""

    id: str
    amount: Money
    # As it stood then, less the refunds that are `Asked`: their verdicts decide if those count.
    payment: Payment
    payer_keys: PayerKeys
    processor_kind: str
    # These are known only from the ledger. An approver may have chosen less than was asked.
    content_digest: str | None = None
    approved: Money | None = None
    # The payer's flags by then, and those of their payments that had been seen disputed.
    flags: int = 0
    disputes_seen: frozenset[str] = frozenset()


@dataclass(slots=True, kw_only=True)
class Asked:
    """A refund to be judged."""

    at: datetime
    request: RefundRequest
    parts: tuple[Part, ...]
    # The rest is known only from the ledger.
    recorded: Verdict | None = None
    # It was held and never approved. If it is held again, it is taken to go the same way.
    unapproved: bool = False
    # When that hold ended, if it has.
    lapsed_at: datetime | None = None

    @property
    def id(self) -> str:
        return self.parts[0].id

    @property
    def payment(self) -> Payment:
        return self.parts[0].payment

    @property
    def amount(self) -> Money:
        whole = self.parts[0].amount
        for part in self.parts[1:]:
            whole += part.amount
        return whole


@dataclass(slots=True)
class Given:
    """A refund or an action that is taken as it happened: history to those that are judged."""

    movement: MovementSummary
    payer_keys: PayerKeys
    # Whose caps it counts in.
    agent_id: str | None = None

    @property
    def at(self) -> datetime:
        return self.movement.at


@dataclass(slots=True, kw_only=True)
class Gaps:
    """What was left out of the window, or could not be read."""

    # `--max-refunds`, if it cut the read.
    cut_at: int | None = None
    without_payment: int = 0
    # By state.
    not_counted: Counter[str] = field(default_factory=Counter)
    # They are taken as they happened.
    actions: int = 0
    customers_unreadable: bool = False
    undated_disputes: int = 0
    # The ids of the processor's objects that could not be understood.
    unreadable: list[str] = field(default_factory=list)
    # What the processor would not show, in sentences.
    blind_spots: list[str] = field(default_factory=list)


# With no repr: it would be as long as the history, and hold the secret.
@dataclass(slots=True, kw_only=True, repr=False)
class Timeline:
    # A processor's kind, or "ledger", and the same for people to read.
    source: str
    source_name: str
    window: Period
    # Nothing older was read.
    horizon: datetime
    # Oldest first.
    events: list[Asked | Given]
    gaps: Gaps
    # Keys the pseudonyms, so that nobody can test a guessed email address against one.
    secret: str

    @property
    def is_from_ledger(self) -> bool:
        return self.source == "ledger"
