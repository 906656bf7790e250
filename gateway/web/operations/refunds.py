"""Asking for refunds, following them and taking them back."""

from dataclasses import replace

from pydantic import Field

from gateway import pipeline
from gateway.domain.actors import Role
from gateway.domain.errors import Conflict, NotFound
from gateway.domain.inputs import invalid
from gateway.domain.kinds import Kind
from gateway.domain.records import RequestRecord
from gateway.domain.requests import RefundRequest, Repeat
from gateway.domain.states import State
from gateway.domain.time import to_millis
from gateway.domain.wording import explain
from gateway.ledger import records, returns, store_credits
from gateway.ledger.queries import listing, lookup, search
from gateway.pipeline import Outcome
from gateway.services.review import with_earlier_states
from gateway.web.operations import failures, fields
from gateway.web.operations.arguments import Arguments
from gateway.web.operations.operation import ANYONE, Call, operation
from gateway.web.operations.refund_arguments import NewRefund, NewSplitRefund
from gateway.web.operations.refund_views import STATUS_OF, Refund, Status
from gateway.web.operations.searching import Searched


class NamedRefund(Arguments):
    refund_id: fields.Id = Field(description="The gateway's id (ref_...), or the processor's.")


class RefundFilter(Searched):
    status: fields.Keyword[Status] | None = None
    state: fields.Keyword[State] | None = None
    processor: fields.Id | None = Field(None, description="A processor's name or kind.")
    transaction_id: fields.Id | None = None
    kind: fields.Keyword[Kind] | None = Field(
        None, description="By default, refunds and credit notes."
    )
    starting_after: fields.Id | None = Field(
        None, description="The last id of the page before. New refunds do not shift such pages."
    )


async def submit(call: Call, request: RefundRequest) -> Refund:
    outcome = await pipeline.submit(call.context, request)
    record = await with_earlier_states(call.context.ledger, outcome.record)
    return paid_or_held(call, replace(outcome, record=record))


def paid_or_held(call: Call, outcome: Outcome) -> Refund:
    """Raises `Unsuccessful` for any other outcome."""
    call.is_replay = outcome.repeat is Repeat.REPLAY
    failures.require_paid_or_held(outcome, call.actor)
    return Refund.of(outcome.record, call.actor)


async def visible_record(call: Call, any_id: str) -> RequestRecord:
    """Another agent's or customer's request is answered as one that does not exist."""
    return await pipeline.find_outcome(call.context, call.agent_id, any_id, call.actor.scope)


async def _visible_refund(call: Call, refund_id: str) -> RequestRecord:
    """Shown as a refund that is `completed`, an action would be taken for money paid back."""
    record = await visible_record(call, refund_id)
    if record.request.kind is Kind.ACTION:
        message = f"{record.id} is an action, and not a refund. {explain(record)}"
        raise NotFound(f"{message} Use get_action or withdraw_action.", param="refundId")
    return record


@operation(Role.AGENT, moves_money=True)
async def create_refund(call: Call, arguments: NewRefund) -> Refund:
    """Refund a payment.

    The merchant's rules decide whether it is paid now, held for a person, or denied. Read
    `moneyMoved` and `message` in the answer: a held refund (status `pending`) has not been paid.
    A repeat is not paid twice within the merchant's duplicate window, normally a day. Later it is a
    new refund, unless it has the same idempotency key.
    """
    return await submit(call, arguments.request(call))


@operation(Role.AGENT, moves_money=True)
async def create_split_refund(call: Call, arguments: NewSplitRefund) -> Refund:
    """Refund an order that was paid with several payments.

    It is judged and approved on the total, and `splits` in the answer says how each leg went. If
    some fail, repeat the call with a new idempotency key or none: paid legs are not sent again.
    """
    return await submit(call, arguments.request(call))


@operation(*ANYONE)
async def get_refund(call: Call, arguments: NamedRefund) -> Refund:
    """See how a refund stands now, such as whether a held one has been approved and paid."""
    return await _with_links(call, await _visible_refund(call, arguments.refund_id))


@operation(*ANYONE)
async def list_refunds(call: Call, arguments: RefundFilter) -> list[Refund]:
    """List refunds, newest first. An agent sees only its own. A short page is the last."""
    if arguments.kind is Kind.ACTION:
        raise invalid("kind", "an action is no kind of refund: look one up with get_action")
    states = {
        state
        for state, status in STATUS_OF.items()
        if arguments.status in (None, status) and arguments.state in (None, state)
    }
    ledger, payment_id = call.context.ledger, arguments.transaction_id
    kinds = [arguments.kind] if arguments.kind else [Kind.REFUND, Kind.CREDIT_NOTE]
    processor_ids = _known_as(call, arguments.processor) if arguments.processor else None
    has_states = bool(arguments.status or arguments.state)
    if arguments.q or arguments.metadata:
        wanted = search.Search(
            text=arguments.q,
            metadata=arguments.metadata,
            kinds=kinds,
            agent_id=call.agent_id,
            processor_ids=processor_ids,
            owner=call.owner,
            filters=[
                listing.REQUESTED,
                *([listing.in_states(states)] if has_states else []),
                *([listing.on_payment(payment_id)] if payment_id else []),
            ],
            after=await _position_of(call, arguments.starting_after),
        )
        ids = await search.page(ledger, wanted, arguments.limit, arguments.offset)
        found = sorted(await ledger.report(lookup.requests(ids)), key=lambda r: ids.index(r.id))
    else:
        query = listing.requests(
            arguments.page(arguments.starting_after),
            kinds=kinds,
            states=states if has_states else None,
            agent_id=call.agent_id,
            owner=call.owner,
            processor_ids=processor_ids,
            payment_id=payment_id,
        )
        found = await ledger.report(query)
    return [await _with_links(call, record) for record in found]


async def _position_of(call: Call, refund_id: str | None) -> search.Position | None:
    if refund_id is None:
        return None
    try:
        record = await visible_record(call, refund_id)
    except NotFound:
        raise invalid("startingAfter", "there is no such refund") from None
    return search.Position(to_millis(record.movement.created_at), record.id)


@operation(Role.AGENT, Role.OPERATOR, changes_things=True)
async def cancel_refund(call: Call, arguments: NamedRefund) -> Refund:
    """Withdraw a held refund, or cancel one that its processor has not yet paid, if it allows."""
    record = await _visible_refund(call, arguments.refund_id)
    try:
        return Refund.of(await pipeline.cancel(call.context, record, call.actor), call.actor)
    except Conflict as refusal:
        # With the refund, or `moneyMoved: no` would read as if it had not been paid.
        record = await call.context.ledger.read(records.get(record.id))
        message = f"{refusal} {explain(record)}"
        error = failures.about(record, call.actor, "refund_not_cancellable", message)
        raise failures.Unsuccessful(error) from refusal


async def _with_links(call: Call, record: RequestRecord) -> Refund:
    """With the store credit that it issued, and any return that was opened for it afterwards."""
    ledger = call.context.ledger
    refund = Refund.of(await with_earlier_states(ledger, record), call.actor)
    links = {}
    if refund.return_id is None and (opened := await ledger.read(returns.of_request(record.id))):
        links["return_id"] = max(rma.id for rma in opened)
    if refund.kind is Kind.STORE_CREDIT and (
        credit := await ledger.read(store_credits.find(record.id))
    ):
        links["store_credit_id"] = credit.id
    return refund.model_copy(update=links)


def _known_as(call: Call, name: str) -> set[str]:
    """With the name itself, for a processor that has since left the config."""
    processors = call.context.processors.values()
    return {name} | {one.id for one in processors if name.lower() in (one.id.lower(), one.kind)}
