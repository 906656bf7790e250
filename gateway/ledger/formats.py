"""What a released ledger depends on, beside its schema: stored JSON and the inputs of digests.

Nothing here may be renamed, reordered or dropped without a migration. A changed digest voids open
approval links, and turns an honest retry into a conflict or a second payment. So a new field enters
a digest only where it is set, which leaves every older request's digest as it was.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any, Generic, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter

from gateway.domain.actions import Action, Quote
from gateway.domain.decisions import Facts, Match
from gateway.domain.ids import digest
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.orders import Order, OrderLine, UnknownOrder
from gateway.domain.payments import HashedPayer, OmittedRefunds, Payer, Payment, ProcessorRefund
from gateway.domain.records import ActionCall, ProcessorCall, ProcessorReply, RequestRecord, Vote
from gateway.domain.requests import (
    CLAIM_KEY,
    Claim,
    CreditTerms,
    Item,
    Leg,
    Override,
    PaidLeg,
    PaymentRef,
    RefundRequest,
    Units,
)
from gateway.domain.returns import ReturnItem, Shipment
from gateway.domain.scopes import CustomerScope
from gateway.domain.standing import Balance, ClaimedLine, Objection, Standing

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ReturnDetails:
    """The part of a return that has no columns of its own."""

    items: tuple[ReturnItem, ...]
    shipment: Shipment | None
    customer_email: str | None
    customer_notes: str | None
    inspection_notes: str | None
    metadata: dict[str, str]


@dataclass(frozen=True, slots=True)
class Stretch:
    """A period of a list that a sweep has yet to finish."""

    since: datetime
    until: datetime
    cursor: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Bookmark:
    """How far a read of a processor's lists has got."""

    kinds: tuple[Kind, ...]
    began: datetime
    since: datetime
    # Later than `since`, as finding balance credits costs a read for every customer who changed.
    balances_since: datetime | None = None
    # Later than `since` where a sweep, which is done first, reads the refunds before that.
    refunds_since: datetime | None = None
    to_sweep: tuple[Stretch, ...] = ()
    cursor: str | None = None
    # Of what it has been through.
    count: int = 0
    newest: datetime | None = None


# The JSON keys of each stored class. A new field needs a default, since older rows lack it.
_STORED_FIELDS: dict[type, str] = {
    RefundRequest: """agent_id interface kind legs reason metadata items return_id credit
        reverse_transfer refund_application_fee instructions_email processor_params api_version
        idempotency_key override paid_before claim scope action remarks""",
    Action: "verb target",
    Quote: """action value gives has_bound unpriced label effects coupons params version follows
        worth seal""",
    Claim: "kind items sets_amount",
    Units: "sku quantity",
    CustomerScope: "key_id customer processor_id email reference owner_key",
    Leg: "processor_id account payment_refs amount in_iso_units currency expected_version",
    PaymentRef: "id param",
    Item: "sku category quantity amount",
    CreditTerms: "customer_id credit_type expires_in_days refund_id",
    Override: "request_id rules",
    PaidLeg: "request_id movement_id processor_id payment_id amount processor_refund_id",
    Payment: """basis processor_id account id alias captured refunded created_at disputed method
        method_label description metadata payer refunds risk_score version quoted
        status disputes reversals country is_subscription order quote omitted""",
    OmittedRefunds: "count latest outside",
    Payer: """customer_id customer_since name emails card_fingerprint customer_email metadata
        other_id other_name hashed""",
    HashedPayer: "customer email card verified is_contested",
    Order: "id currency lines status delivered_at facts",
    OrderLine: "sku quantity amount name category status refunded",
    UnknownOrder: "reason is_for_good",
    Standing: """currency order problem balances refunded unexplained_before claim_kind claimed
        amount objection""",
    Balance: "sku name quantity paid left units_left",
    ClaimedLine: "sku name quantity value amount",
    Objection: "id message",
    ProcessorRefund: """id amount state created_at movement_id failure_reason balance_transaction
        pending_reason""",
    Money: "minor currency",
    Match: "id action message enforced unknown_facts error approvals approvers",
    Vote: "approver at amount seen has_lapsed",
    ProcessorCall: "path body account api_version action",
    ActionCall: "method path body key version",
    ProcessorReply: "status body request_id",
    ReturnDetails: "items shipment customer_email customer_notes inspection_notes metadata",
    Bookmark: "kinds began since balances_since refunds_since to_sweep cursor count newest",
    Stretch: "since until cursor",
    ReturnItem: "sku quantity reason name condition",
    Shipment: "carrier tracking_number label_url shipped_at received_at",
}


class Codec(Generic[T]):
    """The JSON form of one text column."""

    def __init__(self, stored_type: Any) -> None:
        _check_fields(stored_type)
        self._adapter: TypeAdapter[T] = TypeAdapter(stored_type)

    def dump(self, value: T) -> str:
        return self._adapter.dump_json(value).decode()

    def load(self, text: str) -> T:
        return self._adapter.validate_json(text)


def _check_fields(stored_type: Any) -> None:
    """A renamed field would read back as its default, with no error. So it stops the import."""
    inner_types = get_args(stored_type)
    if isinstance(stored_type, type) and is_dataclass(stored_type):
        listed = set(_STORED_FIELDS.get(stored_type, "").split())
        if differing := listed ^ {field.name for field in fields(stored_type)}:
            raise TypeError(
                f"{stored_type.__name__} is stored in the ledger, and differs from its fields as "
                f"listed in {__name__}: {', '.join(sorted(differing))}"
            )
        inner_types = tuple(get_type_hints(stored_type).values())
    for inner in inner_types:
        _check_fields(inner)


BOOKMARK = Codec[Bookmark](Bookmark)
CALL = Codec[ProcessorCall](ProcessorCall)
FACTS = Codec[Facts](Facts)
MATCHES = Codec[tuple[Match, ...]](tuple[Match, ...])
NAMES = Codec[tuple[str, ...]](tuple[str, ...])
PAYMENTS = Codec[tuple[Payment, ...]](tuple[Payment, ...])
REPLY = Codec[ProcessorReply](ProcessorReply)
REQUEST = Codec[RefundRequest](RefundRequest)
RETURN_DETAILS = Codec[ReturnDetails](ReturnDetails)
STANDING = Codec[Standing](Standing)
VOTES = Codec[tuple[Vote, ...]](tuple[Vote, ...])


def content_digest(request: RefundRequest, leg: Leg) -> str:
    """Requests for one payment are identical when this is."""
    if action := request.action:
        # Doing it twice is never meant, so no reason or metadata makes it another.
        return digest(request.kind, action.verb, action.target, request.processor_params)
    metadata, claimed = request.metadata, []
    if claim := request.claim:
        # However it was spelt, and on whichever interface.
        metadata = {key: value for key, value in metadata.items() if key != CLAIM_KEY}
        claimed = [_claim_parts(claim), claim.sets_amount]
    return digest(
        request.kind,
        leg.amount,
        request.plain_reason,
        metadata,
        request.processor_params,
        request.credit and (_credit_terms(request.credit), leg.currency),
        *claimed,
    )


def claim_digest(request: RefundRequest) -> str | None:
    """Requests are for the same lines when this is the same."""
    return digest(_claim_parts(request.claim)) if request.claim else None


def _claim_parts(claim: Claim) -> list[object]:
    return [claim.kind, [[item.sku, item.quantity] for item in claim.items]]


def parameters_digest(request: RefundRequest) -> str:
    """What must not change when an idempotency key is used again."""
    legs = [
        [
            leg.processor_id,
            leg.account,
            sorted(ref.id for ref in leg.payment_refs),
            leg.amount,
            leg.currency,
        ]
        for leg in request.legs
    ]
    return digest(
        request.kind,
        legs,
        request.plain_reason,
        request.metadata,
        [[item.sku, item.category, item.quantity, item.amount] for item in request.items],
        request.return_id,
        request.credit and _credit_terms(request.credit),
        request.reverse_transfer,
        request.refund_application_fee,
        request.instructions_email,
        request.processor_params,
        # Otherwise a claim follows from the above, and from whether `[orders]` was set at the time.
        *(["priced"] if request.claim and request.claim.sets_amount else []),
        *([request.action.verb, request.remarks] if request.action else []),
    )


def _credit_terms(terms: CreditTerms) -> list[object]:
    return [terms.customer_id, terms.credit_type, terms.expires_in_days, terms.refund_id]


def approval_digest(record: RequestRecord) -> str:
    """What an approver's authority is bound to: who asked, and exactly what would be sent.

    While the request can be approved this comes from the rows as they are, so that a request that
    was altered has no valid link. Afterwards a link only shows the outcome.
    """
    if record.approval and not record.approval.is_pending:
        return record.approval.digest
    request = record.request
    legs = [
        [m.id, m.processor_id, m.account, m.payment_id, m.amount.minor, m.amount.currency]
        for m in record.movements
    ]
    if request.action:
        # The gateway prices it afresh, and a link must then lead to the new value.
        legs = [[m.id, m.processor_id, m.account, request.action.target] for m in record.movements]
    return digest(
        record.id, request.agent_id, legs, parameters_digest(request), request.api_version
    )


def return_digest(
    *,
    agent_id: str | None,
    request_id: str | None,
    payment: tuple[str, str | None, str],
    method: str,
    customer_email: str | None,
    customer_notes: str | None,
    metadata: Mapping[str, str],
    items: Sequence[ReturnItem],
) -> str:
    """Requests to open a return are identical when this is."""
    lines = [[item.sku, item.quantity, item.reason, item.name, item.condition] for item in items]
    words = [customer_email, customer_notes, metadata, lines]
    return digest(agent_id, request_id, payment, method, words)


def redemption_digest(credit_id: str, amount: int, reference: str | None) -> str:
    """What must not change when a redemption's idempotency key is used again."""
    return digest(credit_id, amount, reference)


# What the journal's first entry follows.
JOURNAL_ORIGIN = "0" * 64
_compact_json = json.JSONEncoder(separators=(",", ":")).encode


def entry_digest(at: int, kind: str, actor: str, request_id: str | None, detail: str) -> str:
    """`detail` is the text as stored, so that no reader has to encode it the same way again."""
    return sha256(_compact_json([at, kind, actor, request_id, detail]).encode()).hexdigest()


def chain_hash(previous: str, entry: str) -> str:
    """Both databases have this as an SQL function, so that appending needs no read first."""
    return sha256(f"{previous}{entry}".encode()).hexdigest()
