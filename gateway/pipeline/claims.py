"""What is owed is made good once, in whichever form and by whichever path.

Two things can be owed: a return, and a refund that ended unpaid. A movement claims each that it
would make good, in the transaction that reserves or holds it, and no other may while it is live.

A movement *stands in for* an unpaid one that it overrides, converts to credit, or asks for again.
All such stand-ins claim the first of their line, so that many denials of one refund are one debt.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from gateway.domain import ids
from gateway.domain.credits import CreditType
from gateway.domain.errors import Conflict
from gateway.domain.events import EventType
from gateway.domain.payments import MovementSummary
from gateway.domain.records import Movement, RequestRecord
from gateway.domain.requests import RefundRequest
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
from gateway.pipeline.context import Context
from gateway.pipeline.facts import ResolvedLeg

# The ids of the returns and the unpaid movement that one leg claims.
Subjects = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Debt:
    """An unpaid movement."""

    # Of the first movement in its line.
    subject: str
    # Its own returns or, if it has none, those of its line.
    return_ids: tuple[str, ...]


def sought(tx: Transaction, request: RefundRequest, legs: Sequence[ResolvedLeg]) -> list[Subjects]:
    """What each leg would claim. Raises `Conflict` if any of it is taken."""
    wanted, request = [], _by_return_id(tx, request)
    for leg in legs:
        content = formats.content_digest(request, leg.asked)
        debt = _debt(tx, request, leg.snapshot.payment.id, content)
        subjects, line = _subjects(tx, request, debt), debt.subject if debt else None
        if conflict := next(_conflicts(tx, request, subjects, line, LIVE), None):
            raise conflict
        wanted.append(subjects)
    return wanted


def take(tx: Transaction, movement: Movement, subjects: Subjects) -> None:
    """Call it with the write of the movement. A denied one keeps its claims for an override."""
    postings.add_claims(tx, movement.id, subjects)
    for return_id in filter(ids.is_return, subjects if movement.state in LIVE else ()):
        now = movement.created_at
        controls.close_alert(tx, EventType.RETURN_UNPAID, return_id, journal.GATEWAY, now)


def taken_since(tx: Transaction, record: RequestRecord, legs: Sequence[Movement]) -> Iterator[str]:
    """Before a hold or a resend: say so if these legs, or what they claim, have been made good.

    That takes a refund that was thought unpaid, a restore, or a ledger from before claims.
    """
    own = [leg.id for leg in record.movements]
    for leg in legs:
        claimed = tx.read(claims.subjects_of(leg.id))
        line = _first_of_line(leg.id, claimed)
        yield from map(str, _conflicts(tx, record.request, (leg.id, *claimed), line, RESERVED, own))


def _by_return_id(tx: Transaction, request: RefundRequest) -> RefundRequest:
    """A caller may name a return by its RMA number."""
    rma = tx.read(returns.find(request.return_id)) if request.return_id else None
    return replace(request, return_id=rma.id) if rma else request


def _debt(tx: Transaction, request: RefundRequest, payment_id: str, content: str) -> _Debt | None:
    """What a leg stands in for."""
    earlier: Sequence[Movement | MovementSummary]
    if named := _named_request(request):
        earlier = [m for m in tx.read(movements.of_request(named)) if m.payment_id == payment_id]
    else:
        earlier = tx.read(claims.latest_unpaid(payment_id, content))
    if not earlier:
        return None
    claimed = tx.read(claims.subjects_of(earlier[0].id))
    first = _first_of_line(earlier[0].id, claimed)
    return_ids = tuple(filter(ids.is_return, claimed)) or tx.read(claims.returns_of_line(first))
    debt = _Debt(first, return_ids)
    is_another_returns = debt.return_ids and request.return_id not in (None, *debt.return_ids)
    return None if is_another_returns and not named else debt


def _line_of(tx: Transaction, movement_id: str) -> str:
    return _first_of_line(movement_id, tx.read(claims.subjects_of(movement_id)))


def _first_of_line(movement_id: str, claimed: Sequence[str]) -> str:
    return next((subject for subject in claimed if not ids.is_return(subject)), movement_id)


def _named_request(request: RefundRequest) -> str | None:
    """The request that it overrides, or converts to credit."""
    if request.override:
        return request.override.request_id
    terms = request.credit
    return terms.refund_id if terms and terms.credit_type == CreditType.REFUND_CONVERSION else None


def _subjects(tx: Transaction, request: RefundRequest, debt: _Debt | None) -> Subjects:
    own_return = (request.return_id,) if request.return_id else ()
    if debt is None:
        return own_return
    if _named_request(request):
        return tuple(dict.fromkeys((debt.subject, *own_return, *debt.return_ids)))
    # Once it has been paid as it was asked for, asking again is a repeat, or a new refund.
    if any(holder.kind is request.kind for holder in tx.read(claims.holders(debt.subject))):
        return own_return
    return (debt.subject, *(own_return or debt.return_ids))


def _conflicts(
    tx: Transaction,
    request: RefundRequest,
    subjects: Sequence[str],
    line: str | None,
    states: Collection[State],
    own: Collection[str] = (),
) -> Iterator[Conflict]:
    for subject in subjects:
        held_by = [
            holder
            for holder in tx.read(claims.holders(subject))
            if holder.state in states and holder.id not in own
        ]
        if not ids.is_return(subject):
            yield from (_made_good(request, subject, holder) for holder in held_by)
        elif others := [h for h in held_by if not (line and _is_of_same_split(tx, h, line))]:
            message = f"The return {subject} already pays for {others[0].request_id}."
            yield Conflict(message, param="returnId", code="return_already_used")


def _is_of_same_split(tx: Transaction, holder: MovementSummary, line: str) -> bool:
    """The holder was asked for as another leg of a split that had a leg in this line."""
    assert holder.request_id is not None
    record = tx.read(records.get(holder.request_id))
    legs = [leg.id for leg in record.movements]
    legs += (leg.movement_id for leg in record.request.paid_before)
    if named := _named_request(record.request):
        legs += (leg.id for leg in tx.read(movements.of_request(named)))
    return _line_of(tx, holder.id) != line and any(_line_of(tx, leg) == line for leg in legs)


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
        subject = _first_of_line(leg.id, await report(claims.subjects_of(leg.id)))
        for holder in await report(claims.holders(subject)):
            assert holder.request_id is not None
            return await report(records.get(holder.request_id))
    return None


# Claims that are not made by a new request.


def add_return(tx: Transaction, record: RequestRecord, return_id: str) -> None:
    """A return that is opened for a refund is made good by it, or by what stands in for it."""
    for leg in record.movements:
        stand_ins = tx.read(claims.holders(_line_of(tx, leg.id)))
        for movement_id in (leg.id, *(holder.id for holder in stand_ins)):
            postings.add_claims(tx, movement_id, [return_id])


def rebuild(tx: Transaction, movement: Movement) -> None:
    """Read a lost movement's claims back from its id. Lost ones come back in any order."""
    for other in tx.read(claims.possible_subjects(movement.payment_id)):
        if ids.bears_claim(movement.id, other):
            take(tx, movement, (other,))
            if rma := tx.read(returns.find(other)) if ids.is_return(other) else None:
                returns.update(tx, replace(rma, request_id=movement.request_id))
        elif ids.bears_claim(other, movement.id):
            postings.add_claims(tx, other, [movement.id])
