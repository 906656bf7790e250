"""Reads a request's payments from their processors, before any transaction begins.

A first judgement and every recheck share `read_to_send`, so that a recheck cannot read less.
"""

import asyncio
from dataclasses import replace
from functools import partial

from gateway.domain.errors import InvalidRequest, NotAllowed, Unavailable
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.money import Money
from gateway.domain.payments import Payer, Payment, ProcessorAccount
from gateway.domain.records import RequestRecord
from gateway.domain.requests import NO_PROCESSOR, Leg, RefundRequest
from gateway.domain.states import PAID
from gateway.ledger import movements
from gateway.pipeline import early, ingest, orders, ownership, subscriptions
from gateway.pipeline.context import Context
from gateway.pipeline.resolving import as_stored, pseudonym
from gateway.support.concurrency import gather_all

# Someone is waiting for a page, which can do with what was last known.
_PATIENCE_SECONDS = 5.0


def check_access(context: Context, agent_id: str, processor_id: str, account: str | None) -> None:
    """Comes before any read, so that an agent learns nothing of an account that is not its own."""
    if refusal := context.config.policies[agent_id].out_of_bounds(processor_id, account):
        raise NotAllowed(refusal.message, code="account_not_allowed")


def check_possible(context: Context, request: RefundRequest) -> None:
    """What can be refused without reading anything."""
    traits = KINDS[request.kind]
    _check_granted(context, request)
    most = traits.max_legs
    if not 1 <= len(request.legs) <= most:
        raise InvalidRequest(f"A {request.kind.noun} has from 1 to {most} legs.", param="splits")
    for leg in request.legs:
        check_access(context, request.agent_id, leg.processor_id, leg.account)
        if leg.amount is not None and leg.amount <= 0:
            raise InvalidRequest("Invalid amount: it must be more than zero.", param="amount")
        if leg.processor_id == NO_PROCESSOR:
            if request.claim and (request.claim.items or request.claim.sets_amount):
                message = "Say which payment's order these items are on."
                raise InvalidRequest(message, param="transactionId", code="parameter_missing")
            continue
        capabilities = context.processors[leg.processor_id].capabilities
        if request.action and Kind.ACTION not in capabilities.kinds:
            message = f"Actions are not supported on {leg.processor_id}."
            raise InvalidRequest(message, code="not_supported")
        if traits.is_sent and request.kind not in capabilities.kinds:
            message = f"A {request.kind.noun} is not supported on {leg.processor_id}."
            raise InvalidRequest(message, code="not_supported")
        if leg.account and not capabilities.has_connected_accounts:
            message = f"{leg.processor_id} has no connected accounts."
            raise InvalidRequest(message, param="account")


def _check_granted(context: Context, request: RefundRequest) -> None:
    action = request.action
    if action and action.kind not in context.config.policies[request.agent_id].actions:
        message = f"The action {action.kind} is not granted to {request.agent_id}."
        raise NotAllowed(message, code="action_not_allowed")


async def _wait_until_caught_up(context: Context, request: RefundRequest) -> None:
    """Raises `Unavailable` while the ledger may lack what the request's own accounts have paid.

    It waits for another account only if a cap spans both.
    """
    if not context.readiness.is_complete:
        own = {ProcessorAccount(leg.processor_id, leg.account) for leg in request.legs}
        shared = context.accounts_to_catch_up(request.agent_id)
        await context.readiness.wait_until_caught_up(own & context.accounts() | shared)


async def read_payments(context: Context, request: RefundRequest) -> tuple[Payment, ...]:
    """One for each leg. Raises `InvalidRequest` or `Unavailable`."""
    if len(request.legs) == 1:
        return (await _read(context, request, request.legs[0]),)
    return tuple(await gather_all(_read(context, request, leg) for leg in request.legs))


async def _read_with_orders(context: Context, request: RefundRequest) -> tuple[Payment, ...]:
    """As `read_payments`, for a verdict. An order that cannot be read is unknown, and no error."""
    if context.orders is None:
        return await read_payments(context, request)
    read = partial(_read, context, request)
    reads = (orders.beside(context, leg, partial(read, leg)) for leg in request.legs)
    payments = tuple(await gather_all(reads))
    orders.check_on_one_order(request, payments)
    return payments


async def read_to_judge(context: Context, request: RefundRequest) -> tuple[Payment, ...]:
    """With their orders, and whatever must stand in for a first import that has not ended."""
    payments = await _read_with_orders(context, request)
    if context.readiness.is_complete:
        return payments
    return tuple(await gather_all(early.complete(context, request, one) for one in payments))


async def read_to_send(context: Context, request: RefundRequest) -> tuple[Payment, ...]:
    """The payments, once the ledger has all that counts against the caps. Raises `GatewayError`."""
    await _wait_until_caught_up(context, request)
    payments = await read_to_judge(context, request)
    await ingest.find_lost_credit(context, payments[0])
    return payments


async def reread_payments(context: Context, record: RequestRecord) -> tuple[Payment, ...]:
    """For a recheck: the first read again, and then what that leaves to the synced history.

    Raises `GatewayError`, with words fit for an approver.
    """
    request = record.request
    check_still_in_config(context, request)
    # A version that the caller read vouches for the moment of asking.
    legs = tuple(replace(leg, expected_version=None) for leg in request.legs)
    payments = await read_to_send(context, replace(request, legs=legs, scope=None))
    ownership.check_still_own(request, payments)
    for payment, movement in zip(payments, record.movements, strict=True):
        if payment.id != movement.payment_id and not request.action:
            raise InvalidRequest(f"It was asked of {movement.payment_id}, which has changed since.")
    return tuple(await gather_all(early.with_credit_notes(context, one) for one in payments))


async def reread_promptly(context: Context, record: RequestRecord) -> tuple[Payment, ...]:
    """As `reread_payments`, for a caller that can do without."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await reread_payments(context, record)
    except TimeoutError:
        raise Unavailable("The processor is slow to answer.") from None


def check_still_in_config(context: Context, request: RefundRequest) -> None:
    processors = {leg.processor_id for leg in request.legs} - {NO_PROCESSOR}
    if request.agent_id not in context.config.policies or processors - context.processors.keys():
        gone = f"The agent {request.agent_id} or its processor is no longer in the config."
        raise InvalidRequest(gone)
    _check_granted(context, request)


async def _read(context: Context, request: RefundRequest, leg: Leg) -> Payment:
    return await ownership.only_own(context, request, leg, _read_anyones(context, request, leg))


async def _read_anyones(context: Context, request: RefundRequest, leg: Leg) -> Payment:
    if request.action:
        return await _read_quote(context, request, leg, request.action.target)
    if leg.processor_id != NO_PROCESSOR:
        return as_stored(context, await subscriptions.read_payment(context, request, leg))
    if KINDS[request.kind].is_sent or not (request.credit and leg.currency):
        raise InvalidRequest("Say which payment this is for.", code="parameter_missing")
    customer, nothing = request.credit.customer_id, Money(0, leg.currency)
    emails = (customer.lower(),) if "@" in customer else ()
    payer = Payer(customer_id=None if emails else customer, emails=emails)
    return Payment(
        basis="customer",
        processor_id=NO_PROCESSOR,
        id=pseudonym(context, payer.email or customer),
        captured=nothing,
        refunded=nothing,
        created_at=context.clock(),
        payer=payer,
    )


async def _read_quote(context: Context, request: RefundRequest, leg: Leg, target: str) -> Payment:
    """The ledger is read first, so that the quote is sure to allow for all that it `follows`."""
    earlier = await context.ledger.read(movements.acting_on(leg.processor_id, leg.account, target))
    payment = await context.processors[leg.processor_id].read_payment(request, leg)
    assert payment.quote is not None
    follows = tuple(one.id for one in earlier if one.state in PAID)
    return replace(payment, quote=replace(payment.quote, follows=follows))
