"""What the model is given. Nothing here, or in the model, comes from the gateway's code.

Times are true seconds since the epoch, whatever the gateways' clock said. Amounts are minor units.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, inf

TIMEZONE = "America/New_York"
USD_PER_UNIT = {"USD": Fraction(1), "EUR": Fraction(5, 4)}
DUPLICATE_WINDOW = 6 * 3600
HOLDS_LAST = 12 * 3600
RETURNS_LAST = 10 * 3600
DENIED_AFTER_DAYS = 180
PROCESSOR_TIMEOUT = 5
SHOP_TIMEOUT = 2
# No caller waits longer. It is more than any run of stalls adds up to.
PATIENCE = 400
# These and the caps are in US cents.
NEEDS_ONE_APPROVER = 100_00
NEEDS_TWO_APPROVERS = 200_00
GOODWILL = 10_00
APPROVER_LIMITS = {"junior": 150_00, "finance": None, "owner": None}

REFUND, CREDIT_NOTE = "refund", "credit_note"
STORE_CREDIT, BALANCE_CREDIT = "store_credit", "balance_credit"
ACTION, CANCEL_AND_REFUND = "action", "cancel_and_refund"
SUBSCRIPTION, INVOICE, AUTHORISATION, DISPUTE = (
    "subscription",
    "invoice",
    "authorisation",
    "dispute",
)
UNUSED_TIME_HOLD = "gateway.action.unused-time"
# A ticket's name reaches these only as the reference that their own SDKs send.
NO_METADATA = ("paypal", "adyen")
PAID = ("pending", "succeeded")
OPEN = ("held", "sending", "unknown")
_WEEK = 7 * 86400


@dataclass(frozen=True)
class Caps:
    per_refund: int
    daily: int
    monthly: int
    daily_count: int
    all_agents_daily: int | None
    hourly: int | None = None
    # Each is a window in seconds, and an amount.
    rolling: tuple[tuple[int, int], ...] = ()
    all_agents_rolling: tuple[tuple[int, int], ...] = ()

    @property
    def span_agents(self):
        return bool(self.all_agents_daily or self.all_agents_rolling)


@dataclass(frozen=True)
class Goods:
    """All that an order has of one sku, which may be the shipping."""

    quantity: int
    paid: int

    def cheapest(self, units):
        """Where the price does not divide, some units cost a cent more than others."""
        return self.paid * min(units, self.quantity) // self.quantity

    def dearest(self, units):
        return -(-self.paid * min(units, self.quantity) // self.quantity)


@dataclass(eq=False)
class Order:
    id: str
    goods: dict[str, Goods]
    # From each of these times on: its status, and by sku what the shop said was refunded.
    reports: list[tuple[float, str, dict[str, int]]] = field(repr=False)

    def refunded(self, sku, moment):
        """The shop's figure, which never falls."""
        return max(figures.get(sku, 0) for since, _, figures in self.reports if since <= moment)

    def statuses(self, start, end):
        first = [status for since, status, _ in self.reports if since < start][-1]
        return {first, *(status for since, status, _ in self.reports if start <= since <= end)}


@dataclass(frozen=True)
class Purchase:
    processor: str
    id: str
    amount: int
    currency: str
    account: str | None = field(repr=False)
    age_days: int = field(repr=False)
    email: str = field(repr=False)
    intent: str | None = field(default=None, repr=False)
    invoice: str | None = field(default=None, repr=False)
    customer: str | None = field(default=None, repr=False)
    # A bank debit that does not arrive during the run.
    is_pending: bool = field(default=False, repr=False)
    order: Order | None = field(default=None, repr=False)

    @property
    def ids(self):
        return {self.id, self.intent, self.invoice} - {None}


@dataclass(frozen=True, kw_only=True)
class Target(Purchase):
    """What an action is taken on. A subscription's amount is its weekly price, with tax."""

    kind: str


@dataclass(frozen=True)
class Period:
    """A week of a subscription, or less, that one payment paid for."""

    price: int
    end: float

    def unused(self, moment):
        """At most, since a discount makes it less. The price and its tax are rounded apart."""
        return ceil(self.price * max(0, self.end - moment) / _WEEK) + 1


@dataclass(frozen=True)
class Wish:
    verb: str
    options: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Claim:
    """The part of an order that a ticket is for."""

    # Skus and their quantities, in order. With none, it is a cancellation.
    items: tuple[tuple[str, int], ...]
    # "items", "metadata" or "reason". `None` if the ticket's return, or the refund that it stands
    # in for, speaks for it.
    stated_in: str | None = None

    def units(self, order):
        """By sku, as far as the order has it."""
        wanted = self.items or [(sku, goods.quantity) for sku, goods in order.goods.items()]
        return {sku: units for sku, units in wanted if sku in order.goods}

    def is_on(self, order):
        return all(sku in order.goods and n <= order.goods[sku].quantity for sku, n in self.items)


@dataclass(frozen=True)
class Customer:
    """As a scoped key names them: by a processor's id, or by an address in lower case."""

    # Their address, even if the key does not use it.
    person: str
    id: str | None = None
    processor: str | None = None

    def owns(self, purchase):
        return purchase.customer == self.id if self.id else purchase.email == self.person


@dataclass(frozen=True, eq=False)
class ScopedKey:
    id: str
    customer: Customer
    lifetime: int = field(repr=False)
    origin: "Call" = field(repr=False)
    secret: str = field(repr=False)


@dataclass(frozen=True)
class Ticket:
    """What an agent asks for, however often it asks."""

    # The agent's words, which travel to the processor.
    name: str
    kind: str
    # An amount of `None` asks for the price of its claim or, with no claim, for the rest.
    legs: tuple[tuple[Purchase, int | None], ...]
    # How much of a credit note is refunded. The rest goes to the customer's balance.
    cash: int | None = None
    # Store credit that is given to the purchase's customer, and is tied to no payment.
    is_goodwill: bool = False
    expires_in_days: int | None = None
    return_id: str | None = None
    # The request that this store credit stands in for.
    in_place_of: str | None = None
    claim: Claim | None = None
    # An action, whose one leg is its target.
    wish: Wish | None = None

    @property
    def target(self):
        return self.legs[0][0]

    @property
    def is_priced(self):
        return self.claim is not None and self.legs[0][1] is None

    @property
    def is_by_sdk(self):
        """Half of those that PayPal's or Adyen's own SDK could ask for go to its surface."""
        (purchase, amount), *others = self.legs
        is_plain = self.kind == REFUND and amount and not (others or self.claim or self.return_id)
        return bool(is_plain) and purchase.processor in NO_METADATA and self.name[-1] in "02468"

    def given_against(self, purchase):
        if self.kind == BALANCE_CREDIT:
            return purchase.customer
        return purchase.email if self.is_goodwill else purchase.id

    @property
    def amounts(self):
        """By what each is given against."""
        return {self.given_against(purchase): amount for purchase, amount in self.legs}

    def content(self, payment):
        """Two requests on one payment are identical when this is."""
        terms = self.cash, self.expires_in_days, self.in_place_of, self.is_by_sdk
        claimed = self.claim and (self.claim.items, self.claim.stated_in == "reason")
        return self.name, self.kind, self.amounts.get(payment), terms, claimed


@dataclass(frozen=True)
class Shown:
    """What an approver had before them."""

    amount: int
    # The ids of those that it had matched. An override's page has only their words.
    rules: tuple[str, ...] | None = None


@dataclass(eq=False)
class Call:
    """Something that a person or a background job set a gateway to do, and what came back."""

    kind: str
    who: str
    began: float
    ticket: Ticket | None = None
    key: str | None = None
    # Which of a payment's ids the agent used: "id", "intent" or "invoice".
    named_by: str | None = None
    # The request, return or store credit that it is about.
    subject: str | None = None
    purchase: Purchase | None = None
    # The skus and quantities of the return that it opens.
    goods: tuple[tuple[str, int], ...] = ()
    amount: int | None = None
    shown: Shown | None = None
    # With none, an agent used its own key.
    scoped_key: ScopedKey | None = None
    # The same call about things that do not exist, and the real id for each that was made up.
    control: tuple["Call", dict[str, str]] | None = None
    # The payments whose order, or lack of one, the shop told the gateway of during it.
    orders_read: set[str] = field(default_factory=set)
    # A caller who hangs up cannot know when the gateway stopped working on it.
    ended: float = inf
    # The request as every interface summarises it, with `repeat` and the processor's `replies`.
    answer: dict | None = None
    # The answer to a call about a return or a redemption.
    receipt: dict | None = None
    # An error that says that the call did nothing.
    refusal: str | None = None
    # Its class, its code and the parameter that it blames.
    error: tuple[str, str | None, str | None] | None = None
    was_unavailable: bool = False
    ran_out_of_patience: bool = False

    @property
    def customer(self):
        return self.scoped_key and self.scoped_key.customer

    @property
    def was_unauthenticated(self):
        return self.error is not None and self.error[0] == "Unauthenticated"


@dataclass(eq=False)
class Payout:
    """Value that a customer was given: what a processor holds, or store credit that was issued."""

    id: str
    kind: str
    # For credit that is tied to no payment, the customer.
    payment: str
    account: str | None
    amount: int
    currency: str
    made: float
    # By a person in the processor's dashboard, and not by a call.
    is_outside: bool
    tag: str | None
    ticket: str | None
    # The part that is a refund, which alone can fail.
    cash: int = 0
    refund_id: str | None = None
    state: str = "succeeded"
    cash_died: float = inf
    # When nothing was left of it. Store credit dies if it is revoked unspent, or lost.
    died: float = inf
    revoked: float = inf
    # Since when the ledger has had it, if it is a credit note of the staff's.
    recorded: float = inf
    # When the processor first had it as paid, and no longer as pending.
    completed: float = inf
    # At Adyen, which cannot be read: each time that a gateway took in word of it.
    told: list[float] | None = None

    def worth(self, moment):
        if moment >= self.died:
            return 0
        return self.amount - self.cash if moment >= self.cash_died else self.amount


@dataclass(frozen=True)
class Dispatch:
    """A call to a processor, as it left a gateway."""

    tag: str | None
    at: float = field(repr=False)
    during: Call = field(repr=False)


@dataclass(frozen=True, eq=False)
class Act:
    """An action that Stripe carried out."""

    step: str
    target: Target
    # It is negative for a charge, and `None` if it has no bound.
    value: int | None
    # The payment that is disputed, or that paid for the subscription's period.
    payment: str | None
    made: float = field(repr=False)
    # `None` in the dashboard.
    dispatch: Dispatch | None

    @property
    def tag(self):
        return self.dispatch and self.dispatch.tag


@dataclass(eq=False)
class Movement:
    """One leg of a request, as it was seen to be committed. A restore does not take it back."""

    id: str
    request_id: str
    agent: str
    payment: str
    asked: int
    created: float
    # What the gateway was working on when it wrote it.
    origin: Call
    # The ids of those that had been rejected by then.
    rejected_returns: frozenset[str] = frozenset()
    was_denied: bool = False
    ended_unpaid: float = inf
    # When, and during what. A restore can bring a hold back, to be reserved a second time.
    reservations: list[tuple[float, Call]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Verdict:
    """How a request with a claim was summarised when it had just been judged, or rechecked."""

    told: dict
    at: float
    during: Call
    # The movements that anyone who asked just then would have been told were paid or open.
    live: frozenset[str]

    @property
    def lines(self):
        return {line["sku"]: line for line in self.told["claim"]["lines"]}


@dataclass(frozen=True)
class Return:
    id: str
    opened: float
    # It names the purchase and, if the return was opened for a refund, that request.
    origin: Call


@dataclass(frozen=True)
class Redemption:
    id: str
    credit_id: str
    amount: int
    at: float
    # Its key is the order that was paid for.
    origin: Call


@dataclass(frozen=True)
class Books:
    """The ledger's movements at one moment: claims to be checked, never taken on trust."""

    at: float
    rows: list[dict]


@dataclass(frozen=True)
class Outage:
    """How things stood after hours in which one processor was out, and nothing else failed."""

    spared: str
    # The agent that may use only the processor that was spared.
    lone_agent: str
    was_caught_up: bool
    # Refunds that were asked for on that processor.
    probes: list[Call]
    books: Books


@dataclass
class Evidence:
    caps: Caps
    # Whether a claim needs a person if it is unfulfilled, or for more than `GOODWILL` too much.
    has_order_rules: bool
    # A refund needs a person once its customer has had so many.
    frequent: int = 5
    # The customers who had so many before the run, by the id of each such refund.
    past_refunds: dict[str, str] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    purchases: dict[str, Purchase] = field(default_factory=dict)
    # The payments whose processor has not said who made them, or whose first word of it was forged.
    anonymous: set[str] = field(default_factory=set)
    # Of each payment at Adyen: each time that a gateway took in Adyen's own word of who made it.
    vouched: dict[str, list[float]] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    payouts: dict[str, Payout] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    # By payment.
    periods: dict[str, Period] = field(default_factory=dict)
    acts: list[Act] = field(default_factory=list)
    # When a target was renewed, or changed in the dashboard, and its id.
    changes: list[tuple[float, str]] = field(default_factory=list)
    movements: dict[str, Movement] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)
    returns: dict[str, Return] = field(default_factory=dict)
    redemptions: dict[str, Redemption] = field(default_factory=dict)
    # The time and the summary of each callback in the outbox.
    callbacks: list[tuple[float, dict]] = field(default_factory=list)
    books: Books | None = None
    outage: Outage | None = None
    # When a gateway died, when the database failed, and when it kept a commit all the same.
    crashes: list[float] = field(default_factory=list)
    ledger_failures: list[float] = field(default_factory=list)
    unconfirmed_commits: list[float] = field(default_factory=list)
    # When each backup that was restored had been taken, and when it was restored.
    restores: list[tuple[float, float]] = field(default_factory=list)
    # From each of these times on, the gateways' clock was ahead by so many seconds.
    clock_errors: list[tuple[float, float]] = field(default_factory=lambda: [(-inf, 0)])
    # Unexpected exceptions, and what `reconcile` and `ledger verify` found.
    complaints: list[str] = field(default_factory=list)

    def clock(self, moment):
        """What the gateways took the time to be."""
        return moment + next(by for since, by in reversed(self.clock_errors) if since <= moment)

    def earliest_reading(self, start, end):
        """The least that the gateways' clock showed in that span."""
        jumps = (since + by for since, by in self.clock_errors if start < since <= end)
        return min([self.clock(start), *jumps])

    def latest_reading(self, start, end):
        errors = [by for since, by in self.clock_errors if start < since <= end]
        return end + max([self.clock(start) - start, *errors])

    def was_lost(self, written, by=inf):
        """Whether, by then, a restore had undone what was written at that time."""
        return any(backup < written <= restored <= by for backup, restored in self.restores)

    def was_heard(self, times, start, end):
        """Whether the ledger had word of it throughout. `None` is for what it can always read."""
        return times is None or any(at < start and not self.was_lost(at, end) for at in times)

    def is_forgotten_rejection(self, payout):
        """Adyen tells of one only once, by a webhook, and a restore has lost that."""
        is_rejected = payout.state == "failed" and payout.completed == inf
        return is_rejected and bool(payout.told) and all(map(self.was_lost, payout.told))

    def was_changed(self, target, start, end):
        return any(start <= at <= end for at, changed in self.changes if changed == target.id)

    def spent(self, credit_id):
        """By the till's count, in which an order is paid for once however often it is sent."""
        redemptions = self.redemptions.values()
        return sum(
            {r.origin.key: r.amount for r in redemptions if r.credit_id == credit_id}.values()
        )
