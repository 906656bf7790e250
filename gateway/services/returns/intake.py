"""Opens a return, for a payment or for a refund."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from gateway import pipeline
from gateway.domain import actors, inputs
from gateway.domain.actors import Actor, Role
from gateway.domain.errors import Conflict, IdempotencyConflict, InvalidRequest, Unavailable
from gateway.domain.events import EventType
from gateway.domain.ids import digest, new_id
from gateway.domain.orders import Order, UnknownOrder
from gateway.domain.payments import Payment
from gateway.domain.records import Movement
from gateway.domain.requests import Claim, Leg, PaymentRef, RefundRequest
from gateway.domain.returns import (
    CLOSED,
    ItemCondition,
    ItemReason,
    Return,
    ReturnItem,
    ReturnMethod,
    ReturnStatus,
    Step,
    new_rma_number,
)
from gateway.domain.scopes import namespace
from gateway.ledger import Transaction, formats, orders, owners, returns
from gateway.ledger.owners import OwnerKey
from gateway.ledger.payers import payer_keys
from gateway.pipeline import Context
from gateway.services import references
from gateway.services.returns.lifecycle import publish

MAX_ITEMS = 100
_MAX_QUANTITY = 1_000_000
_MOST_OFFERED = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class ReturnOrder:
    """What a caller asks for. It names a payment, a refund, or a split refund and one payment."""

    items: Sequence[ReturnItem]
    payment_id: str | None = None
    refund_id: str | None = None
    method: str = ReturnMethod.MAIL
    # Where to find `payment_id`.
    processor: str | None = None
    account: str | None = None
    customer_email: str | None = None
    customer_notes: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    idempotency_key: str | None = None
    # An operator's return for a payment is no agent's, unless this names one.
    agent_id: str | None = None


@dataclass(frozen=True, slots=True)
class Opened:
    rma: Return
    # It is an earlier return, which the order repeated.
    is_replay: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class _Subject:
    """The payment that the goods were bought with, and whose return it is."""

    agent_id: str | None
    request_id: str | None
    identity: tuple[str, str | None, str]
    alias: str | None
    payer_keys: tuple[str, str | None]
    owners: Sequence[OwnerKey]
    # What the payment bought. `None` if it has no order, or without `[orders]`.
    bought: Order | UnknownOrder | None
    payment: Payment


async def create(context: Context, actor: Actor, order: ReturnOrder) -> Opened:
    """Raises `GatewayError`."""
    actors.require(actor, Role.AGENT, Role.OPERATOR, to="open a return")
    order = _checked(order)
    if order.refund_id:
        subject = await _of_refund(context, actor, order.refund_id, order.payment_id)
    elif order.payment_id:
        subject = await _of_payment(context, actor, order, order.payment_id)
    else:
        message = "Say what the return is for: send transactionId or refundId."
        raise InvalidRequest(message, param="transactionId", code="parameter_missing")
    keys = _keys(context, actor, order, subject)
    return await context.ledger.write(lambda tx: _open(tx, context, actor, order, subject, keys))


def _checked(order: ReturnOrder) -> ReturnOrder:
    if not 1 <= len(order.items) <= MAX_ITEMS:
        raise inputs.invalid("items", f"a return has from 1 to {MAX_ITEMS} of them")
    email = inputs.optional_text("customerEmail", order.customer_email)
    if email and not all(email.partition("@")):
        raise inputs.invalid("customerEmail", "it must be an email address")
    notes = inputs.optional_text("customerNotes", order.customer_notes, inputs.MAX_NOTE_LENGTH)
    return replace(
        order,
        items=[_checked_item(f"items[{n}]", item) for n, item in enumerate(order.items)],
        payment_id=inputs.optional_text("transactionId", order.payment_id),
        method=inputs.choice("method", ReturnMethod, order.method),
        account=inputs.optional_text("account", order.account),
        customer_email=email,
        customer_notes=notes,
        metadata=inputs.metadata(order.metadata),
        idempotency_key=inputs.optional_text("Idempotency-Key", order.idempotency_key),
    )


def _checked_item(at: str, item: ReturnItem) -> ReturnItem:
    condition = item.condition or None
    return ReturnItem(
        sku=inputs.required_text(f"{at}.sku", item.sku),
        quantity=inputs.whole_number(f"{at}.quantity", item.quantity, 1, _MAX_QUANTITY),
        reason=inputs.choice(f"{at}.reason", ItemReason, item.reason),
        name=inputs.optional_text(f"{at}.name", item.name),
        condition=condition and inputs.choice(f"{at}.condition", ItemCondition, condition),
    )


async def _of_refund(
    context: Context, actor: Actor, refund_id: str, payment_id: str | None
) -> _Subject:
    leg, payment = await references.refund_and_payment(context, actor, refund_id, payment_id)
    # An erased refund's payment names nobody, but a scoped key has just been found to own it.
    opener = OwnerKey.of_scope(context.ledger, actor.scope)
    return _Subject(
        agent_id=leg.agent_id,
        request_id=leg.request_id,
        identity=(leg.processor_id, leg.account, leg.payment_id),
        alias=leg.payment_alias,
        payer_keys=(leg.payer_key, leg.email_key),
        owners=list({*pipeline.owner_keys(context, [payment]), *filter(None, [opener])}),
        bought=await _bought_with(context, actor, leg) if context.orders else None,
        payment=payment,
    )


async def _bought_with(
    context: Context, actor: Actor, refund: Movement
) -> Order | UnknownOrder | None:
    if refund.processor_id not in context.processors:
        return None
    payment = await _read_payment(
        context, actor, refund.processor_id, refund.account, refund.payment_id
    )
    return (await pipeline.with_order(context, payment)).order


async def _read_payment(
    context: Context, actor: Actor, processor_id: str, account: str | None, payment_id: str
) -> Payment:
    ref = PaymentRef(id=payment_id, param="transactionId")
    leg = Leg(processor_id=processor_id, account=account, payment_refs=(ref,))
    request = RefundRequest(
        agent_id=actor.name, interface="returns", legs=(leg,), scope=actor.scope
    )
    return (await pipeline.read_payments(context, request))[0]


async def _of_payment(
    context: Context, actor: Actor, order: ReturnOrder, payment_id: str
) -> _Subject:
    agent_id = actors.limited_to(actor) or order.agent_id
    if agent_id and agent_id not in context.config.policies:
        raise inputs.invalid("agent", "there is no such agent in the config")
    processor_id = pipeline.route(context, agent_id, payment_id, order.processor).id
    if agent_id:
        pipeline.check_access(context, agent_id, processor_id, order.account)
    payment = await _read_payment(context, actor, processor_id, order.account, payment_id)
    return _Subject(
        agent_id=agent_id,
        request_id=None,
        identity=payment.identity,
        alias=payment.alias,
        payer_keys=payer_keys(context.ledger, payment),
        owners=pipeline.owner_keys(context, [payment]),
        bought=(await pipeline.with_order(context, payment)).order,
        payment=payment,
    )


def _keys(context: Context, actor: Actor, order: ReturnOrder, subject: _Subject) -> returns.Keys:
    email, key = order.customer_email, order.idempotency_key
    return returns.Keys(
        payer_key=subject.payer_keys[0],
        email_key=subject.payer_keys[1],
        contact_key=email and context.ledger.customer_key(email),
        key_digest=key and digest(str(actor), key, *namespace(actor.scope)),
        owners=subject.owners,
        content_digest=formats.return_digest(
            agent_id=subject.agent_id,
            request_id=subject.request_id,
            payment=subject.identity,
            method=order.method,
            customer_email=email,
            customer_notes=order.customer_notes,
            metadata=order.metadata,
            items=order.items,
        ),
    )


def _open(
    tx: Transaction,
    context: Context,
    actor: Actor,
    order: ReturnOrder,
    subject: _Subject,
    keys: returns.Keys,
) -> Opened:
    processor_id, account, payment_id = subject.identity
    if earlier := _repeated(tx, payment_id, keys):
        if not owners.is_seen(tx, context.ledger, actor.scope, earlier.id):
            message = "The same return is already open, and this key cannot see it. Ask a person."
            raise Conflict(message, code="return_already_open")
        return Opened(earlier, is_replay=True)
    if isinstance(subject.bought, Order):
        _check_was_bought(order.items, subject.bought, tx.read(orders.returns_on(payment_id)))
    elif subject.bought and actor.role is Role.AGENT:
        # An operator has the goods in hand, and the refund is checked in any case.
        raise Unavailable(f"A return is checked against its order. {subject.bought.reason}")
    now = context.clock()
    rma = Return(
        id=new_id("ret", now),
        rma_number=_unused_rma_number(tx, context, now),
        agent_id=subject.agent_id,
        processor_id=processor_id,
        account=account,
        payment_id=payment_id,
        payment_alias=subject.alias,
        request_id=subject.request_id,
        status=ReturnStatus.REQUESTED,
        method=ReturnMethod(order.method),
        items=tuple(order.items),
        created_at=now,
        updated_at=now,
        deadline=now + context.config.settings.returns.deadline,
        customer_email=order.customer_email,
        customer_notes=order.customer_notes,
        metadata=dict(order.metadata),
    )
    if subject.request_id:
        pipeline.wait_for_return(tx, context, subject.request_id, rma)
    returns.insert(tx, rma, keys, replace(subject.payment, order=subject.bought))
    returns.add_step(tx, rma.id, Step(status=rma.status, at=now, actor=str(actor)))
    publish(tx, context, rma, "return_requested", str(actor), [EventType.RETURN_CREATED])
    return Opened(rma)


def _check_was_bought(items: Sequence[ReturnItem], bought: Order, others: Sequence[Return]) -> None:
    """Goods can come back once, whether or not they have been refunded."""
    returnable: Counter[str] = Counter()
    for line in bought.lines:
        returnable[line.sku] += line.quantity
    for other in others:
        for item in other.items if other.status is not ReturnStatus.REJECTED else ():
            returnable[item.sku] -= item.quantity
    wanted = Claim.of_items((item.sku, item.quantity) for item in items).items
    if beyond := next((one for one in wanted if one.quantity > returnable[one.sku]), None):
        left = [f"{count} of {sku}" for sku, count in returnable.items() if count > 0]
        raise InvalidRequest(
            f"The order does not have {beyond.quantity} of '{beyond.sku[:80]}' left to return. "
            f"What can be returned: {'; '.join(left[:_MOST_OFFERED]) or 'nothing'}.",
            param="items",
        )


def _repeated(tx: Transaction, payment_id: str, keys: returns.Keys) -> Return | None:
    """Agents retry with no key or a fresh one, so an identical open return is a repeat too."""
    if keys.key_digest and (bound := tx.read(returns.by_key(keys.key_digest))):
        earlier, content_digest = bound
        if content_digest != keys.content_digest:
            raise IdempotencyConflict(
                f"This idempotency key was first used with other parameters, for {earlier.id}. "
                "Use a new key for a different return."
            )
        return earlier
    alike = tx.read(returns.alike(payment_id, keys.content_digest))
    return next((earlier for earlier in alike if earlier.status not in CLOSED), None)


def _unused_rma_number(tx: Transaction, context: Context, now: datetime) -> str:
    today = now.astimezone(context.config.settings.server.timezone).date()
    while tx.read(returns.find(number := new_rma_number(today))):
        pass
    return number
