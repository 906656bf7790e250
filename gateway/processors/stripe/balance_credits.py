"""Credit on a customer's balance, which Stripe takes off their next invoices."""

from datetime import UTC, datetime
from typing import Any

from gateway.domain.money import Money
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import Movement, ProcessorCall
from gateway.domain.requests import Leg, RefundRequest
from gateway.processors.stripe import objects
from gateway.processors.stripe.api import API_VERSION, Reader, tagged_call
from gateway.processors.stripe.objects import BalanceTransaction


async def read(reader: Reader, request: RefundRequest, leg: Leg) -> Payment:
    customer = objects.Customer.model_validate(await reader.named("customer", leg.payment_refs[0]))
    assert leg.currency is not None
    return standing_in(reader, customer, leg.currency)


def standing_in(reader: Reader, customer: objects.Customer, currency: str) -> Payment:
    return Payment(
        basis="customer",
        processor_id=reader.processor_id,
        account=reader.account,
        id=customer.id,
        captured=Money(0, currency),
        refunded=Money(0, currency),
        created_at=datetime.fromtimestamp(customer.created or 0, UTC),
        payer=customer.to_payer(),
    )


def prepare(request: RefundRequest, payment: Payment, amount: Money, tag: str) -> ProcessorCall:
    params = dict(request.processor_params) | {
        "amount": str(-objects.to_stripe(amount)),
        "currency": amount.currency.lower(),
    }
    version = request.api_version or API_VERSION
    return tagged_call(path_of(payment.payer.customer_id), params, request, payment, tag, version)


def where_listed(movement: Movement) -> tuple[str, dict[str, str]]:
    return path_of(movement.payment_alias), {}


async def outcome(reader: Reader, made: dict[str, Any]) -> ProcessorRefund:
    transaction = BalanceTransaction.model_validate(made)
    return transaction.as_given(-transaction.amount)


def path_of(customer_id: str | None) -> str:
    assert customer_id is not None
    return f"/v1/customers/{customer_id}/balance_transactions"
