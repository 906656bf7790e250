"""What the model is given. Nothing here, or in the model, comes from the gateway's code.

Times are seconds since the epoch, and amounts are minor units.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from math import inf

TIMEZONE = "America/New_York"
USD_PER_UNIT = {"USD": Fraction(1), "EUR": Fraction(5, 4)}
DUPLICATE_WINDOW = 6 * 3600
HOLDS_LAST = 12 * 3600
DENIED_AFTER_DAYS = 180
# These and the caps are in US cents.
NEEDS_ONE_APPROVER = 100_00
NEEDS_TWO_APPROVERS = 200_00
APPROVER_LIMITS = {"junior": 150_00, "finance": None, "owner": None}


@dataclass(frozen=True)
class Caps:
    per_refund: int
    daily: int
    monthly: int
    daily_count: int
    all_agents_daily: int


@dataclass(frozen=True)
class Purchase:
    processor: str
    account: str | None
    id: str
    other_id: str
    currency: str
    age_days: int


@dataclass(frozen=True)
class Ticket:
    """One customer's wish for one refund, however often it is asked for.

    Its name travels with the refund, which is how the model knows what a payout was for.
    """

    name: str
    # An amount of `None` asks for the rest.
    legs: tuple[tuple[Purchase, int | None], ...]


@dataclass
class Call:
    """Something that an agent, an approver or an operator did, and what they were told."""

    kind: str
    who: str
    began: float
    ticket: Ticket | None = None
    key: str | None = None
    request_id: str | None = None
    amount: int | None = None
    # A caller who hangs up cannot know when the gateway stopped working on it.
    ended: float = inf
    # The request as every interface summarises it, with `repeat` and the processor's `replies`.
    answer: dict | None = None
    # An error that says that the call did nothing.
    refusal: str | None = None


@dataclass
class Payout:
    """A refund that a processor holds."""

    id: str
    payment: str
    account: str | None
    amount: int
    currency: str
    made: float
    # By a person in the processor's dashboard, and not by a call.
    is_outside: bool
    tag: str | None
    ticket: str | None
    state: str
    died: float = inf


@dataclass
class Evidence:
    caps: Caps
    secrets: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    payouts: dict[str, Payout] = field(default_factory=dict)
    # The time and the summary of each callback in the outbox.
    callbacks: list[tuple[float, dict]] = field(default_factory=list)
    # The ledger's movements at the end: claims to be checked, never taken on trust.
    rows: list[dict] = field(default_factory=list)
    # When a gateway died, when the database failed, and when it kept a commit all the same.
    crashes: list[float] = field(default_factory=list)
    ledger_failures: list[float] = field(default_factory=list)
    unconfirmed_commits: list[float] = field(default_factory=list)
    # Unexpected exceptions, and what `reconcile` and `ledger verify` found.
    complaints: list[str] = field(default_factory=list)
