"""What is owed is made good once, in whichever form and by whichever path.

Two things can be owed: a return, and a refund that ended unpaid. A movement claims each that it
would make good, in the transaction that reserves or holds it, and no other may while it is live.

A movement *stands in for* an unpaid one that it overrides, converts to credit, or asks for again.
All such stand-ins claim the first of their *lineage*, so that many denials of one refund are one
debt. They inherit the returns of what they stand in for, and the first inherits them all.

An order's lines are claimed in the same table, by amount: see `balances`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gateway.domain import ids
from gateway.domain.credits import CreditType
from gateway.domain.errors import Conflict
from gateway.domain.events import EventType
from gateway.domain.history import MovementSummary
from gateway.domain.kinds import Kind
from gateway.domain.records import Movement, RequestRecord
from gateway.domain.requests import RefundRequest
from gateway.domain.returns import Return, ReturnStatus
from gateway.domain.states import LIVE, RESERVED, State
from gateway.ledger import (
    Transaction,
    claims,
    controls,
    formats,
    journal,
    movements,
    postings,
    records,
    returns,
)
from gateway.ledger.claims import Claims
from gateway.pipeline.context import Context
from gateway.pipeline.resolving import ResolvedLeg


def sought(tx: Transaction, request: RefundRequest, legs: Sequence[ResolvedLeg]) -> list[Claims]:
    """What each leg would claim. Raises `Conflict` if any of it is taken."""
    # A caller may name a return by its RMA number.
    rma = tx.read(returns.find(request.return_id)) if request.return_id else None
    wanted = [_sought_by(tx, request, leg, rma.id if rma else None) for leg in legs]
    for one in wanted:
        if conflict := next(_conflicts(tx, request, one, LIVE), None):
            raise conflict
    return wanted


def take(tx: Transaction, movement: Movement, wanted: Claims) -> None:
    """Call it with the write of the movement. A denied one keeps its claims for an override."""
    postings.add_claims(tx, movement.id, wanted)
    if wanted.lineage:
        postings.add_claims(tx, wanted.lineage, Claims(inherited_returns=wanted.own_returns))
    for return_id in wanted.returns if movement.state in LIVE else ():
        now = movement.created_at
        controls.close_alert(tx, EventType.RETURN_UNPAID, return_id, journal.GATEWAY, now)


def taken_since(tx: Transaction, record: RequestRecord, legs: Sequence[Movement]) -> Iterator[str]:
    """Before a hold or a resend: say so if these legs, or what they claim, have been made good.

    That takes a refund that was thought unpaid, a restore, or a ledger from before claims.
    """
    own = [leg.id for leg in record.movements]
    for leg in legs:
        claimed = tx.read(claims.of_movement(leg.id))
        claimed = replace(claimed, lineage=claimed.lineage or leg.id)
        yield from map(str, _conflicts(tx, record.request, claimed, RESERVED, own))


def _sought_by(
    tx: Transaction, request: RefundRequest, leg: ResolvedLeg, return_id: str | None
) -> Claims:
    own, payment_id = (return_id,) if return_id else (), leg.snapshot.payment.id
    content = formats.content_digest(request, leg.asked)
    if named := _named_request(request):
        legs = tx.read(movements.of_request(named))
        unpaid = next((one.id for one in legs if one.payment_id == payment_id), None)
    else:
        unpaid = tx.read(claims.latest_unpaid(payment_id, content))
    if unpaid is None:
        return Claims(None, own)
    earlier = tx.read(claims.of_movement(unpaid))
    lineage = earlier.lineage or unpaid
    owed = earlier.own_returns or tx.read(claims.of_movement(lineage)).returns
    if named:
        return Claims(lineage, own, tuple(one for one in owed if one != return_id))

    if return_id and return_id not in owed and not all(_is_rejected(tx, one) for one in owed):
        return Claims(None, own)  # It is for other goods.
    # Once it has been paid as it was asked for, asking again is a repeat, or a new refund.
    if any(_is_as_asked(one, request, content) for one in tx.read(claims.holders(lineage))):
        return Claims(None, own)
    return Claims(lineage, own, () if own else owed)


def _is_rejected(tx: Transaction, return_id: str) -> bool:
    rma = tx.read(returns.find(return_id))
    return rma is not None and rma.status is ReturnStatus.REJECTED


def _is_as_asked(holder: MovementSummary, request: RefundRequest, content: str) -> bool:
    """Denied credit can be converted too, to credit on other terms."""
    is_converted = holder.kind is Kind.STORE_CREDIT and holder.content_digest != content
    return holder.kind is request.kind and not is_converted


def _named_request(request: RefundRequest) -> str | None:
    """The request that it overrides, or converts to credit."""
    if request.override:
        return request.override.request_id
    terms = request.credit
    return terms.refund_id if terms and terms.credit_type == CreditType.REFUND_CONVERSION else None


def _lineage_of(tx: Transaction, movement_id: str) -> str:
    return tx.read(claims.of_movement(movement_id)).lineage or movement_id


def _conflicts(
    tx: Transaction,
    request: RefundRequest,
    wanted: Claims,
    states: Collection[State],
    own: Collection[str] = (),
) -> Iterator[Conflict]:
    """With the holders that are in these states, apart from the request's `own` movements."""
    for subject in wanted.subjects:
        held_by = [
            holder
            for holder in tx.read(claims.holders(subject))
            if holder.state in states and holder.id not in own
        ]
        if subject == wanted.lineage:
            yield from (_made_good(request, subject, holder) for holder in held_by)
        elif held_by and not (wanted.lineage and _finishes_split(tx, wanted.lineage, held_by)):
            message = f"The return {subject} already pays for {held_by[0].request_id}."
            yield Conflict(message, param="returnId", code="return_already_used")


def _finishes_split(tx: Transaction, lineage: str, held_by: Sequence[MovementSummary]) -> bool:
    """The return pays for a split with a leg in this lineage, and its holders are other legs."""

    def has_the_leg(request_id: str | None) -> bool:
        if request_id is None:
            return False
        split = tx.read(records.get(request_id))
        legs = [leg.id for leg in split.movements]
        legs += (leg.movement_id for leg in split.request.paid_before)
        return any(_lineage_of(tx, leg) == lineage for leg in legs)

    if any(_lineage_of(tx, holder.id) == lineage for holder in held_by):
        return False
    holding = [tx.read(records.get(one.request_id)) for one in held_by if one.request_id]
    # Or it was denied, and is being converted leg by leg.
    return any(has_the_leg(one.id) for one in holding) or all(
        has_the_leg(_named_request(one.request)) for one in holding
    )


def _made_good(request: RefundRequest, subject: str, holder: MovementSummary) -> Conflict:
    what = f"{holder.request_id}, a {holder.kind.noun} of {holder.amount} that is {holder.state}"
    if holder.id == subject:
        message = f"This would pay twice for {what}."
    else:
        message = f"This refund has already been made good by {what}."
    if request.override:
        return Conflict(message, code="not_overridable")
    if holder.state is State.HELD:
        message += " One that is held can be cancelled first."
    if _named_request(request):
        return Conflict(message, param="refundId")
    return Conflict(f"{message} If another is owed, ask with its own reason or metadata.")


async def made_good_by(context: Context, unpaid: RequestRecord) -> RequestRecord | None:
    """For a page: the live request that stands in for any of its legs."""
    report = context.ledger.report
    for leg in unpaid.movements:
        lineage = (await report(claims.of_movement(leg.id))).lineage or leg.id
        for holder in await report(claims.holders(lineage)):
            assert holder.request_id is not None
            return await report(records.get(holder.request_id))
    return None


# Claims that are not made by a new request.


def add_return(tx: Transaction, record: RequestRecord, return_id: str) -> None:
    """A return that is opened for a refund is made good by it, or by what stands in for it."""
    for leg in record.movements:
        postings.add_claims(tx, leg.id, Claims(own_returns=(return_id,)))
        lineage = _lineage_of(tx, leg.id)
        for heir in (lineage, *(holder.id for holder in tx.read(claims.holders(lineage)))):
            postings.add_claims(tx, heir, Claims(inherited_returns=(return_id,)))


def rebuild(tx: Transaction, movement: Movement) -> None:
    """Read a lost movement's claims back from its id. Lost ones come back in any order."""
    for other in tx.read(claims.possible_subjects(movement.payment_id)):
        if ids.bears_claim(other, movement.id):
            postings.add_claims(tx, other, Claims(movement.id))
        elif ids.bears_claim(movement.id, other):
            rma = tx.read(returns.find(other)) if ids.is_return(other) else None
            take(tx, movement, Claims(None, (other,)) if rma else Claims(other))
            if rma and not _is_awaited(tx, rma):
                returns.update(tx, replace(rma, request_id=movement.request_id))


def _is_awaited(tx: Transaction, rma: Return) -> bool:
    """Its inspection must then still reach that hold."""
    return bool(rma.request_id and tx.read(records.get(rma.request_id)).awaited_return == rma.id)
