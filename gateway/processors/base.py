"""What the pipeline needs from a processor, and what every adapter shares."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, Protocol, runtime_checkable

from pydantic import ValidationError

from gateway.config.hosts import travels_in_clear
from gateway.domain.errors import Unavailable
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import Movement, ProcessorCall, ProcessorReply
from gateway.domain.requests import Leg, RefundRequest
from gateway.support import logs
from gateway.support.http import NoAnswer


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
    cancels: bool = False
    has_connected_accounts: bool = False
    # For how long it surely remembers an idempotency key. With `None`, nothing is sent twice.
    key_lifetime: timedelta | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class RemoteRefund:
    """A refund that the processor has, whoever made it."""

    refund: ProcessorRefund
    # The refund alone, as the call that made it would have answered.
    reply: ProcessorReply
    # `None` if it refunds no payment.
    payment_id: str | None
    # With its payer and without its refunds, if that came at no extra cost.
    payment: Payment | None = None
    reason: str | None = None
    # Without the gateway's tag.
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RefundPage:
    refunds: list[RemoteRefund]
    # Leads to the next page, if there is one.
    cursor: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RefundEvent:
    """All that is taken from a webhook: which refund to read again."""

    event_id: str
    account: str | None
    refund_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentSearch:
    by: Literal["email", "customer", "invoice", "order"]
    value: str
    limit: int


@dataclass(frozen=True, slots=True)
class Probe:
    """One thing that the gateway's key must be able to do."""

    what: str
    problem: str | None = None
    # Set if only this feature needs it, so that a problem is no more than a warning.
    needed_for: str | None = None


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
        """Read what `leg` names, with its payer and all its refunds. Raises `InvalidRequest`."""

    async def find_payments(self, search: PaymentSearch, account: str | None) -> list[Payment]:
        """Newest first. Raises `InvalidRequest` if it cannot search that way."""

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

    async def probe(self) -> list[Probe]:
        """Test the key and its permissions, without moving any money."""


class EventStore(Protocol):
    """One processor's own append-only events in the ledger. Each method raises `Unavailable`.

    Nothing in it is ever erased, so it is for ids, amounts and times, and no personal data.
    """

    async def add(self, subject: str, event_id: str, text: str) -> None:
        """It is on disk when this returns. An event that the subject has already is ignored."""

    async def about(self, subject: str) -> list[str]:
        """In no order that means anything, since webhooks arrive in none."""


@runtime_checkable
class UsesEventStore(Protocol):
    """For a processor that cannot be asked: its adapter answers from what webhooks have told it."""

    def use_event_store(self, store: EventStore) -> None:
        """Called before anything but `probe`, which has to work with no ledger."""


@contextmanager
def failing_closed(processor_id: str, brand: str, what: str) -> Iterator[None]:
    """Whatever goes wrong with a read, there are no facts."""
    try:
        yield
    except (NoAnswer, ValueError) as error:
        # A validation error quotes the object, payer and all.
        cause = "an answer of unexpected shape" if isinstance(error, ValidationError) else error
        logs.warning("processor_read_failed", processor=processor_id, error=str(cause))
        raise Unavailable(f"{what} could not be read from {brand} ({cause}).") from error


def check_fit_for_live_key(url: str) -> None:
    if travels_in_clear(url):
        raise ValueError("is a live key, so base_url must start with https://")
