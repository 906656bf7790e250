"""Puts a ticket to the gateway, as the interface that takes its kind of value would."""

from dataclasses import replace

from gateway import pipeline
from gateway.domain.actions import Verb
from gateway.domain.requests import Item, Leg, PaymentRef, RefundRequest
from gateway.processors.stripe.actions import request_for
from gateway.services import store_credit
from gateway.web.proxy.adyen import params as adyen_params
from gateway.web.proxy.paypal import params as paypal_params
from gateway.web.proxy.stripe import params
from tests.system.simulation import evidence as terms
from tests.system.simulation.merchant import ADYEN_ACCOUNT


async def submit(context, ticket, actor, key, named_by):
    """`named_by` is the id by which to name a payment that has one: `intent` or `invoice`."""
    if ticket.kind == terms.STORE_CREDIT:
        order = _credit_order(ticket, key, named_by)
        return (await store_credit.issue(context, actor, order, "api")).outcome
    if ticket.is_by_sdk:
        request = _sdk_refund(ticket, actor.name, key)
    elif ticket.kind == terms.REFUND:
        request = _refund(ticket, actor.name, key, named_by)
    else:
        request = _stripe_credit(ticket, actor.name, key)
    request = pipeline.with_claim(context, request, sets_amount=ticket.is_priced)
    return await pipeline.submit(context, replace(request, scope=actor.scope))


async def act(context, ticket, actor, key):
    request = request_for(
        Verb(ticket.wish.verb),
        PaymentRef(id=ticket.target.id, param="id"),
        ticket.wish.options,
        agent_id=actor.name,
        interface="api",
        processor_id=ticket.target.processor,
        account=ticket.target.account,
    )
    return await pipeline.submit(context, replace(request, idempotency_key=key, scope=actor.scope))


def _words(ticket, reason=None):
    """The fields that say what it is for."""
    claim, words = ticket.claim, {"reason": reason, "metadata": {"ticket": ticket.name}}
    if claim is None or claim.stated_in is None:
        return words
    if claim.stated_in == "reason" and ticket.kind != terms.CREDIT_NOTE:
        return words | {"reason": "order_cancelled"}
    if claim.stated_in == "items" and claim.items and ticket.kind != terms.CREDIT_NOTE:
        return words | {"items": tuple(Item(sku=sku, quantity=n) for sku, n in claim.items)}
    words["metadata"]["gateway_items"] = ",".join(f"{s}:{n}" for s, n in claim.items) or "all"
    return words


def _payment_id(purchase, named_by):
    return getattr(purchase, named_by) or purchase.id


def _refund(ticket, agent, key, named_by):
    legs = tuple(
        Leg(
            processor_id=purchase.processor,
            account=purchase.account,
            payment_refs=(PaymentRef(id=_payment_id(purchase, named_by), param="id"),),
            amount=amount,
        )
        for purchase, amount in ticket.legs
    )
    return RefundRequest(
        agent_id=agent,
        interface="api",
        legs=legs,
        return_id=ticket.return_id,
        idempotency_key=key,
        **_words(ticket, reason=ticket.name),
    )


def _sdk_refund(ticket, agent, key):
    [(purchase, amount)] = ticket.legs
    route = {"agent_id": agent, "processor_id": purchase.processor}
    if purchase.processor == "paypal":
        money = {"value": f"{amount // 100}.{amount % 100:02}", "currency_code": purchase.currency}
        body = {"amount": money, "invoice_id": ticket.name}
        return paypal_params.parse_refund(body, purchase.id, request_id=key, **route)
    money = {"value": amount, "currency": purchase.currency}
    body = {"amount": money, "merchantAccount": ADYEN_ACCOUNT, "reference": ticket.name}
    return adyen_params.parse_refund(body, purchase.id, idempotency_key=key, **route)


def _credit_order(ticket, key, named_by):
    [(purchase, amount)] = ticket.legs
    return store_credit.CreditOrder(
        customer_id=purchase.email,
        amount=amount,
        currency=purchase.currency,
        credit_type="refund_conversion" if ticket.in_place_of else "goodwill",
        expires_in_days=ticket.expires_in_days,
        payment_id=None if ticket.is_goodwill else _payment_id(purchase, named_by),
        refund_id=ticket.in_place_of,
        return_id=ticket.return_id,
        processor=purchase.processor,
        account=purchase.account,
        idempotency_key=key,
        **_words(ticket),
    )


def _stripe_credit(ticket, agent, key):
    [(purchase, amount)] = ticket.legs
    headers = params.StripeHeaders(account=purchase.account, api_version=None, idempotency_key=key)
    route = {"agent_id": agent, "processor_id": purchase.processor}
    if ticket.kind == terms.BALANCE_CREDIT:
        form = {"amount": -amount, "currency": purchase.currency}
        route["customer"], parse = purchase.customer, params.parse_balance_credit
    else:
        form, parse = credit_note_form(purchase, amount, ticket.cash), params.parse_credit_note
    form |= {f"metadata[{name}]": text for name, text in _words(ticket)["metadata"].items()}
    return parse([(name, str(value)) for name, value in form.items()], headers, **route)


def credit_note_form(purchase, amount, cash):
    shares = {"refund_amount": cash, "credit_amount": amount - cash}
    return {"invoice": purchase.invoice, "amount": amount, **shares}
