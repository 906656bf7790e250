"""What the pipeline needs from a processor, and what every adapter shares."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, TypeVar, runtime_checkable

from pydantic import ValidationError

from gateway.config.hosts import travels_in_clear
from gateway.domain.actions import Quote
from gateway.domain.errors import Unavailable
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.orders import Order
from gateway.domain.payments import Payer, Payment, ProcessorRefund
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import Leg, RefundRequest
from gateway.domain.states import State
from gateway.domain.time import Period
from gateway.support import logs
from gateway.support.http import NoAnswer

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Accepted:
    """The processor has the refund, in whatever state."""

    refund: ProcessorRefund
    reply: ProcessorReply


@dataclass(frozen=True, slots=True)
class Refused:
    """The processor considered the refund and definitely did not make it."""

    reason: str
    reply: ProcessorReply
    # The action that came before it was carried out.
    is_half_done: bool = False


@dataclass(frozen=True, slots=True)
class NotSent:
    """The call never left, or was turned away before the refund was considered."""

    reason: str
    reply: ProcessorReply | None = None


@dataclass(frozen=True, slots=True)
class Unknown:
    """Anything else. The refund may exist, or may yet be made."""

    reason: str
    # False if the same call could do harm, as by asking the processor's own approvers twice.
    may_resend: bool = True


SendResult = Accepted | Refused | NotSent | Unknown


@dataclass(frozen=True, slots=True, kw_only=True)
class Capabilities:
    """The pipeline asks only for what is declared here."""

    kinds: frozenset[Kind] = frozenset({Kind.REFUND})
    # It has `find_refund`, `read_refund` and `list_refunds`.
    reads_refunds: bool = False
    # How late a refund may appear in `list_refunds`, allowing for clocks that differ.
    list_lag: timedelta = timedelta(minutes=5)
    # It is not known to give a refund's tag and payment wherever it tells of one.
    may_omit_tag: bool = False
    # How many periods of `list_refunds` a sweep may read at once. With 0 there is no sweep, which
    # needs every listed refund to bear its tag.
    sweeps_at_once: int = 0
    cancels: bool = False
    has_connected_accounts: bool = False
    # For how long it surely remembers an idempotency key. With `None`, nothing is sent twice.
    key_lifetime: timedelta | None = None


class Unreadable(Unavailable):
    """The processor answered, and one object in its answer cannot be understood."""

    def __init__(self, message: str, object_id: str, kind: Kind, payer: Payer) -> None:
        super().__init__(message)
        self.object_id = object_id
        self.kind = kind
        # As much of it as could be made out.
        self.payer = payer


@dataclass(frozen=True, slots=True)
class GivenCredit:
    """What a credit note or a balance credit has, beyond what a refund does."""

    kind: Kind
    # All of it. Of a note that the gateway did not issue, only what no refund paid.
    amount: Money
    # The id of its invoice or its customer.
    given_against: str
    # The `processor_params` that would ask for it, as nearly as can be told.
    params: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RemoteRefund:
    """A refund, or credit, that the processor has, whoever made it."""

    refund: ProcessorRefund
    # The refund alone, as the call that made it would have answered.
    reply: ProcessorReply
    # `None` if it refunds no payment.
    payment_id: str | None
    # With its payer and without its refunds, if that came at no extra cost.
    payment: Payment | None = None
    # Whose it is, where it says so itself.
    payer: Payer | None = None
    reason: str | None = None
    # Without the gateway's tag.
    metadata: dict[str, str] = field(default_factory=dict)
    credit: GivenCredit | None = None
    # An action has both, and is listed and completed as credit is.
    quote: Quote | None = None

    @property
    def kind(self) -> Kind:
        return self.credit.kind if self.credit else Kind.REFUND

    @property
    def is_half_done(self) -> bool:
        """It is the action that comes before a refund, and says nothing of that refund."""
        return self.refund.state is State.UNKNOWN

    @property
    def amount(self) -> Money:
        return self.credit.amount if self.credit else self.refund.amount


@dataclass(frozen=True, slots=True)
class RefundPage:
    refunds: list[RemoteRefund]
    # Leads to the next page, if there is one.
    cursor: str | None
    unreadable: Sequence[Unreadable] = ()
    # The ids of those that were listed as refunds, and gave a customer nothing back.
    reversals: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class RefundEvent:
    """All that is taken from a webhook: which refund to read again."""

    event_id: str
    account: str | None
    refund_id: str
    # `account` may be the merchant's own id, and not a connected account's.
    may_be_own: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentSearch:
    by: Literal["email", "customer", "invoice", "order"]
    value: str
    limit: int

    @property
    def reference(self) -> str:
        return self.as_reference(self.value)

    @staticmethod
    def as_reference(text: str) -> str:
        """An order's number, however it was typed."""
        return text.strip().removeprefix("#").lower()


@dataclass(frozen=True, slots=True)
class SearchResult:
    # Newest first.
    payments: list[Payment]
    # A sentence for each reason that there may be more: what was missed, and what to ask for.
    gaps: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Probe:
    """One thing that the gateway's key must be able to do."""

    what: str
    problem: str | None = None
    # Set if only this feature needs it, so that a problem is no more than a warning.
    needed_for: str | None = None
    # Set if it is about a connected account.
    account: str | None = None


class Processor(Protocol):
    """Every read raises `Unavailable` if it has no clear answer."""

    id: str
    kind: str
    # It moves real money.
    is_live: bool
    timeout: timedelta
    capabilities: Capabilities

    def recognises(self, payment_id: str) -> bool:
        """The id has the shape of one of this processor's."""

    async def read_payment(self, request: RefundRequest, leg: Leg) -> Payment:
        """Read what `leg` names, with its payer and all its refunds. Raises `InvalidRequest`.

        For an action, it is the payment that its target bears on, or a stand-in, with the `quote`.
        """

    async def find_payments(self, search: PaymentSearch, account: str | None) -> SearchResult:
        """Raises `InvalidRequest` if it cannot search that way."""

    def money(self, amount: int, currency: str) -> Money:
        """Convert from the processor's units. Raises `InvalidRequest` if it cannot be paid."""

    def check_payable(self, amount: Money) -> None:
        """Raise `InvalidRequest` if the processor cannot pay exactly this."""

    def prepare(
        self, request: RefundRequest, payment: Payment, amount: Money, tag: str
    ) -> ProcessorCall:
        """Encode the refund afresh, marked with `tag`. No I/O."""

    async def send(self, movement: Movement) -> SendResult:
        """Make the movement's call once, under an idempotency key derived from its id."""

    async def find_refund(self, movement: Movement) -> Accepted | None:
        """Look for what the movement made, by its tag. `None` proves nothing."""

    async def read_refund(self, refund_id: str, account: str | None) -> RemoteRefund | None:
        """`None` if the processor has no such refund."""

    async def list_refunds(
        self, account: str | None, since: datetime, until: datetime | None, cursor: str | None
    ) -> RefundPage:
        """Those made from `since` up to `until`, newest first.

        Raises `NotFound` if the connected account is not this processor's.
        """

    async def cancel(self, movement: Movement) -> None:
        """Raises `InvalidRequest` if the processor will not, `Unavailable` if it did not say."""

    async def read_webhook(
        self, headers: Mapping[str, str], body: bytes, secret: str, url: str, now: datetime
    ) -> list[RefundEvent]:
        """`url` is where the processor was told to post.

        Raises `BadSignature` unless signed, or `Unavailable` to have it delivered again.
        """

    async def probe(self, accounts: Sequence[str] = ()) -> list[Probe]:
        """Test the key and its permissions, on those connected accounts too. No money moves."""


@runtime_checkable
class GivesCredit(Protocol):
    """For one with credit notes, balance credits or actions. Each method raises `Unavailable`.

    What the gateway's key may not read is left out.
    """

    async def with_credit_notes(self, payment: Payment) -> Payment:
        """Add to its `refunds` what notes have given back of it."""

    async def list_credit(
        self,
        kind: Kind,
        account: str | None,
        since: datetime,
        until: datetime | None,
        cursor: str | None,
    ) -> RefundPage:
        """As `list_refunds`. Each has its `credit`, and needs `complete_credit` for the rest."""

    async def list_credit_of(self, customer: Payment, since: datetime) -> RefundPage:
        """The same for one customer's balance, all on one page."""

    async def complete_credit(
        self, remote: RemoteRefund, account: str | None
    ) -> RemoteRefund | None:
        """With its payment, and its refund as that stands. `None` if it bears on no payment."""


@runtime_checkable
class HasOrders(Protocol):
    """For a processor that knows what a payment bought. Each read raises `Unavailable`.

    An order's lines add up to the processor's own total. Its id is the processor's, and is the same
    whichever of its payments is named, and by whichever id.
    """

    async def read_order(self, payment: Payment) -> Order | None:
        """`None` if the payment has none."""

    def read_order_early(self, leg: Leg) -> Awaitable[Order | None] | None:
        """The same read, if the id that `leg` names is enough to begin it."""

    async def probe_orders(self, accounts: Sequence[str] = ()) -> list[Probe]:
        """Test the permissions that these reads need."""


@runtime_checkable
class CompletesRefunds(Protocol):
    """For a processor whose list is too thin to go by, or whose payments are hard to read."""

    async def complete_refund(self, remote: RemoteRefund) -> RemoteRefund:
        """As it stands, with enough of its payment to say whose it is. Raises `Unavailable`."""


@runtime_checkable
class ListsByCustomer(Protocol):
    """For a processor that can give one customer's history, ahead of the first import."""

    async def list_given_to(self, payment: Payment, since: datetime) -> list[RefundPage] | None:
        """Its payer's credit notes, and then their refunds. Raises `Unavailable`.

        `None` if they cannot all be found, or not in a few reads.
        """


@runtime_checkable
class ListsLate(Protocol):
    """For a processor whose list of refunds can be hours or days behind, and knows by how much."""

    async def unlisted(self, period: Period) -> list[Period]:
        """The stretches whose refunds `list_refunds` may lack. Raises `Unavailable`."""


@contextmanager
def failing_closed(processor_id: str, brand: str, what: str) -> Iterator[None]:
    """Whatever goes wrong with a read, there are no facts."""
    try:
        yield
    except (NoAnswer, ValueError) as error:
        logs.warning("processor_read_failed", processor=processor_id, error=_cause(error))
        raise Unavailable(f"{what} could not be read from {brand} ({_cause(error)}).") from error


@contextmanager
def reading_order(brand: str) -> Iterator[None]:
    """The same, but the caller logs it: an early read also fails if the payment does not exist."""
    try:
        yield
    except (NoAnswer, ValueError) as error:
        raise Unavailable(f"The order could not be read from {brand} ({_cause(error)}).") from error


def _cause(error: Exception) -> str:
    # A validation error quotes the object, payer and all.
    return "an answer of unexpected shape" if isinstance(error, ValidationError) else str(error)


@contextmanager
def parsing(
    found: Mapping[str, Any],
    payer_in: Callable[[Mapping[str, Any]], Payer],
    kind: Kind = Kind.REFUND,
) -> Iterator[None]:
    """For making sense of one object, with no I/O. Raises `Unreadable`."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        object_id = re.sub(r"[^\w-]", "?", str(found.get("id"))[:255], flags=re.ASCII)
        fault = "an amount, a currency or a time"
        if isinstance(error, ValidationError):  # Its own message quotes the object, payer and all.
            # Deeper than this, a name may be a key of someone's metadata.
            fault = ", ".join(sorted({str(one["loc"][0]) for one in error.errors() if one["loc"]}))
        logs.warning("object_unreadable", object=object_id, fields=fault)
        message = f"The processor's {object_id} is not as the gateway expects ({fault})."
        raise Unreadable(message, object_id, kind, payer_in(found)) from None


def each_readable(
    read: Callable[[dict[str, Any]], T | None], listed: Iterable[dict[str, Any]]
) -> tuple[list[T], list[Unreadable]]:
    """So that one odd object does not stop a list."""
    understood, unreadable = [], []
    for one in listed:
        try:
            if found := read(one):
                understood.append(found)
        except Unreadable as odd:
            unreadable.append(odd)
    return understood, unreadable


def check_fit_for_live_key(url: str) -> None:
    if travels_in_clear(url):
        raise ValueError("is a live key, so base_url must start with https://")
