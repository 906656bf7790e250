"""Whether something is a scoped key's customer's. Every interface and route is decided here.

At a processor that is `admits`, on the payer as just read. In the ledger it is `reaches`, on the
owners that were noted when the request or return was made. What fails either is answered as what
does not exist, and by the same line of code, so that the two answers cannot differ.

Without a scope, nothing here reads anything.
"""

from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import replace

from gateway.domain.decisions import Case
from gateway.domain.errors import Conflict, InvalidRequest, NotFound
from gateway.domain.history import EarlierRefund, MovementSummary
from gateway.domain.payments import Payer, Payment
from gateway.domain.records import RequestRecord
from gateway.domain.requests import NO_PROCESSOR, Leg, RefundRequest
from gateway.domain.scopes import CustomerScope
from gateway.ledger import LedgerUnavailable, Transaction, owners, returns, scoped_keys
from gateway.ledger.owners import OwnerKey
from gateway.pipeline.context import Context
from gateway.processors.base import Unreadable
from gateway.processors.owners import TellsOwners
from gateway.support import logs, metrics

# The checks.


def admits(
    context: Context,
    agent_id: str,
    scope: CustomerScope,
    processor_id: str,
    payer: Payer | None,
    named: tuple[str, str],
) -> bool:
    """`named` is the kind and the id of what the caller named. With no `payer`, there is none."""
    if payer is None:
        return False
    if scope.owns(payer, _known_at(processor_id)):
        return True
    _note_attempt(context, agent_id, scope, *named)
    return False


async def reaches(
    context: Context, agent_id: str, scope: CustomerScope | None, kind: str, subject: str
) -> bool:
    """`subject` is the id of a request or a return that exists."""
    if scope is None or await _owned_among(context, scope, [subject]):
        return True
    _note_attempt(context, agent_id, scope, kind, subject)
    return False


async def _owned_among(context: Context, scope: CustomerScope, subjects: Sequence[str]) -> set[str]:
    owner = OwnerKey.of(context.ledger, scope.owner)
    return await context.ledger.read(owners.owned_among(owner, subjects))


def _known_at(processor_id: str) -> str | None:
    return None if processor_id == NO_PROCESSOR else processor_id


def _note_attempt(
    context: Context, agent_id: str, scope: CustomerScope, kind: str, object_id: str
) -> None:
    """For what exists, and is not the customer's. No transaction may call it."""
    attempt = scoped_keys.Attempt(
        at=context.clock(),
        agent_id=agent_id,
        key_id=scope.key_id,
        kind=kind,
        object_id=None if kind == "customer" else object_id,
    )
    metrics.OUT_OF_SCOPE.labels(agent_id).inc()
    logs.warning(
        "out_of_scope", agent=agent_id, scoped_key=scope.key_id, object=kind, id=attempt.object_id
    )

    async def write() -> None:
        with suppress(LedgerUnavailable):
            await context.ledger.write(lambda tx: scoped_keys.add_attempt(tx, attempt))

    # Not awaited: neither its time nor its failure may tell the caller that the thing exists.
    if context.in_flight.tasks < context.config.settings.server.max_in_flight:
        context.in_flight.start(write())


def own_payments(
    context: Context,
    agent_id: str,
    scope: CustomerScope,
    found: Sequence[Payment],
    *,
    sought_own: bool,
) -> list[Payment]:
    """Of a search's hits. Finding only others' is one attempt, unless it sought the customer."""
    own = [payment for payment in found if scope.owns(payment.payer, payment.processor_id)]
    if found and not own and not sought_own:
        _note_attempt(context, agent_id, scope, "payment", found[0].id)
    return own


# Whose a new request or return is.


def owner_keys(context: Context, payments: Sequence[Payment]) -> list[OwnerKey]:
    """A split of several people's payments is none of theirs."""
    each = (OwnerKey.of_payer(context.ledger, p.payer, _known_at(p.processor_id)) for p in payments)
    return sorted(set.intersection(*each), key=str)


def note_owners(
    tx: Transaction, context: Context, request_id: str, payments: Sequence[Payment]
) -> None:
    """For every request, since a scoped key also sees what its agent's own key did."""
    owners.add(tx, request_id, owner_keys(context, payments))


# The steps of a request for money.


async def check_return(context: Context, request: RefundRequest) -> None:
    """Comes first, as the steps that follow would each describe the return. Raises `NotFound`."""
    if request.scope is None or request.return_id is None:
        return
    rma = await context.ledger.read(returns.find(request.return_id))
    if not (rma and await reaches(context, request.agent_id, request.scope, "return", rma.id)):
        raise NotFound(f"No such return: '{request.return_id[:80]}'.", param="returnId")


async def only_own(
    context: Context, request: RefundRequest, leg: Leg, reading: Awaitable[Payment]
) -> Payment:
    """What `reading` finds for the leg, unless that is someone else's. Raises `GatewayError`."""
    if (scope := request.scope) is None:
        return await reading
    if leg.processor_id == NO_PROCESSOR:
        payment = await reading
    else:
        payment = await _read_own(context, request, scope, leg, reading)
    if request.credit and not _may_hold(context, scope, payment, request.credit.customer_id):
        holder = request.credit.customer_id
        _note_attempt(context, request.agent_id, scope, "customer", holder)
        raise NotFound(f"No such customer: '{holder[:80]}'.", param="customerId")
    return payment


async def _read_own(
    context: Context,
    request: RefundRequest,
    scope: CustomerScope,
    leg: Leg,
    reading: Awaitable[Payment],
) -> Payment:
    processor, ref = context.processors[leg.processor_id], leg.payment_refs[0]
    lookup = processor.owners if isinstance(processor, TellsOwners) else None
    kind = lookup.kind_named(request.kind, ref.id) if lookup else "payment"
    kind = request.action.acts_on if request.action else kind
    missing = NotFound(f"No such {kind}: '{ref.id[:80]}'.", param=ref.param)

    try:
        payment = await reading
    except NotFound:
        raise missing from None
    except (InvalidRequest, Unreadable):
        # These describe what was named, so only its owner may hear them.
        payer = await lookup.payer_of(kind, ref.id, leg.account) if lookup else None
        if admits(context, request.agent_id, scope, leg.processor_id, payer, (kind, ref.id)):
            raise
        raise missing from None

    payers: list[Payer | None] = [payment.payer]
    if lookup and kind in ("invoice", "subscription") and payment.basis == "payment":
        # One person's charge can pay another's invoice.
        payers.append(await lookup.payer_of(kind, ref.id, leg.account))
    for payer in payers:
        if not admits(context, request.agent_id, scope, leg.processor_id, payer, (kind, ref.id)):
            raise missing
    return payment


def _may_hold(context: Context, scope: CustomerScope, payment: Payment, holder: str) -> bool:
    """A merchant's own id for a customer cannot be checked, so a scoped key cannot use one."""
    payer = payment.payer
    is_on_record = holder == payer.customer_id or holder.lower() == payer.customer_email
    if payer.hashed:
        is_on_record = context.ledger.customer_key(holder) in payer.hashed.verified
    # With no payment, the payer is only what the caller said.
    return scope.is_named(holder) or (is_on_record and payment.processor_id != NO_PROCESSOR)


def check_still_own(request: RefundRequest, payments: Sequence[Payment]) -> None:
    """For a recheck or an override, in words fit for an approver. Raises `InvalidRequest`."""
    for payment in payments:
        if request.scope and not request.scope.owns(payment.payer, _known_at(payment.processor_id)):
            raise InvalidRequest(
                f"It was asked for with one customer's key, and {payment.id} is no longer theirs."
            )


async def own_movements(
    context: Context, request: RefundRequest, found: list[MovementSummary]
) -> list[MovementSummary]:
    """For a repeat that is sought in the ledger alone, where no payment says whose it is."""
    if request.scope is None or not found:
        return found
    own = await _owned_among(context, request.scope, [one.request_id or "" for one in found])
    return [one for one in found if one.request_id in own]


async def check_repeat(context: Context, request: RefundRequest, original: RequestRecord) -> None:
    """The payment is the customer's now. It may not have been then, or may be one of a split's."""
    if request.scope and not await _owned_among(context, request.scope, [original.id]):
        raise Conflict(
            "This repeats an earlier request that this key cannot see, so it was not made again. "
            "That one may have been paid: a person can say how it stands.",
            code="duplicate_refund",
        )


def as_seen(case: Case) -> Case:
    """Without the history that it was judged on but that may be someone else's."""
    scope, payment = case.request.scope, case.payment
    if scope is None:
        return case
    elsewhere, actions = case.history.on_other_payments, case.history.actions
    if not scope.owns_history(payment.payer):
        case, elsewhere, actions = replace(case, flags=0, past_disputes=0), (), ()
    elif scope.customer:
        # Another processor's are found by an address, and nobody has vouched for that.
        elsewhere = tuple(
            one
            for one in elsewhere
            if not isinstance(one, EarlierRefund) and one.processor_id == payment.processor_id
        )
        actions = tuple(one for one in actions if one.processor_id == payment.processor_id)
    history = replace(case.history, on_other_payments=elsewhere, actions=actions)
    return replace(case, history=history)
