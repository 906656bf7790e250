"""Finding the payment that a customer means."""

import asyncio
from typing import Literal, Self

from pydantic import Field, model_validator

from gateway import pipeline
from gateway.domain import payments
from gateway.domain.actors import Role
from gateway.domain.errors import InvalidRequest
from gateway.domain.history import merge_history
from gateway.domain.requests import RefundRequest
from gateway.domain.scopes import CustomerScope
from gateway.ledger import movements
from gateway.processors.base import PaymentSearch, Processor, SearchResult, Unreadable
from gateway.web.operations import fields
from gateway.web.operations.arguments import Arguments, BadArgument
from gateway.web.operations.operation import ANYONE, Call, Incomplete, operation
from gateway.web.operations.payment_views import Payment
from gateway.web.operations.refund_arguments import NamedPayment

_WAYS: tuple[Literal["email", "customer", "invoice", "order"], ...] = (
    "email",
    "customer",
    "invoice",
    "order",
)
# For a scoped key, in place of the processors' own words, which can describe what they found.
_MAY_BE_MORE = (
    "The search may have missed a payment of this customer's. Try their email address, an order "
    "reference or an invoice number, or ask for the payment's id."
)


class PaymentFilter(Arguments):
    synonyms = {f"{way}_id": way for way in _WAYS[1:]} | {"order_reference": "order"}

    email: fields.Name | None = None
    customer: fields.Id | None = Field(None, description="The processor's id for the customer.")
    invoice: fields.Name | None = Field(None, description="An invoice's id or number.")
    order: fields.Name | None = Field(None, description="The shop's reference for the order.")
    processor: fields.Id | None = Field(None, description="By default, all that you may use.")
    account: fields.Account = None
    limit: fields.Limit = 10

    @property
    def searches(self) -> list[PaymentSearch]:
        given = ((way, getattr(self, way)) for way in _WAYS)
        return [PaymentSearch(by=by, value=value, limit=self.limit) for by, value in given if value]

    @model_validator(mode="after")
    def _is_one_search(self) -> Self:
        if len(self.searches) != 1:
            raise BadArgument("search", f"give exactly one of {', '.join(_WAYS)}")
        return self


async def read_payment(call: Call, named: NamedPayment) -> payments.Payment:
    leg = named.leg(call)
    if call.agent_id:
        pipeline.check_access(call.context, call.agent_id, leg.processor_id, leg.account)
    request = RefundRequest(
        agent_id=call.actor.name, interface=call.interface, legs=(leg,), scope=call.actor.scope
    )
    return (await pipeline.read_payments(call.context, request))[0]


@operation(*ANYONE)
async def get_payment(call: Call, arguments: NamedPayment) -> Payment:
    """See a payment, and how much of it can still be refunded."""
    return await with_remainder(call, await read_payment(call, arguments))


@operation(Role.AGENT, Role.OPERATOR)
async def find_payments(call: Call, arguments: PaymentFilter) -> list[Payment]:
    """Find payments by one of email, customer, invoice or order reference, newest first.

    Each comes with its `transactionId`, and how much of it can still be refunded. If the
    answer has `incomplete`, there may be others: it says what to ask the customer for.
    """
    found, notice = await search_payments(call, arguments)
    views = [await with_remainder(call, payment) for payment in found]
    return Incomplete(views, notice) if notice else views


async def search_payments(
    call: Call, arguments: PaymentFilter
) -> tuple[list[payments.Payment], str]:
    """Those that the caller may see, newest first; and why there may be more, if there may."""
    (search,), scope = arguments.searches, call.actor.scope
    processors = processors_to_search(call, arguments.processor, arguments.account)
    asked = (one.find_payments(search, arguments.account) for one in processors)
    answers = await asyncio.gather(*asked, return_exceptions=True)
    # One that cannot search this way leaves a gap. One that is down is worth a retry. A hit that
    # cannot be read may be anyone's, so a scoped key is not told of it.
    leaves_gap = (InvalidRequest, Unreadable) if scope else (InvalidRequest,)
    for answer in answers:
        if isinstance(answer, BaseException) and not isinstance(answer, leaves_gap):
            raise answer
    results = [answer for answer in answers if isinstance(answer, SearchResult)]
    refusals = [answer for answer in answers if isinstance(answer, BaseException)]
    if not results and not scope:
        raise refusals[0]
    found = [payment for result in results for payment in result.payments]
    found.sort(key=lambda payment: payment.created_at, reverse=True)
    gaps = dict.fromkeys([*(gap for one in results for gap in one.gaps), *map(str, refusals)])
    if scope:
        return _only_own(call, scope, search, found, has_gaps=bool(gaps))
    return found[: search.limit], " ".join(gaps)


def _only_own(
    call: Call,
    scope: CustomerScope,
    search: PaymentSearch,
    found: list[payments.Payment],
    *,
    has_gaps: bool,
) -> tuple[list[payments.Payment], str]:
    is_by_person = search.by in ("email", "customer")
    sought_own = is_by_person and scope.is_named(search.value.strip())
    own = pipeline.own_payments(call.context, call.actor.name, scope, found, sought_own=sought_own)
    if own or sought_own:
        was_crowded_out = len(own) < search.limit <= len(found)
        return own[: search.limit], _MAY_BE_MORE if has_gaps or was_crowded_out else ""
    # It may have named another's, so the answer depends on nothing that the search came upon.
    return [], "" if is_by_person else _MAY_BE_MORE


def processors_to_search(call: Call, named: str | None, account: str | None) -> list[Processor]:
    context, scope = call.context, call.actor.scope
    if named := named or (scope.processor_id if scope else None):
        processors = [pipeline.route(context, call.agent_id, "", named)]
    else:
        processors = pipeline.processors_open_to(context, call.agent_id)
    if account:
        processors = [one for one in processors if one.capabilities.has_connected_accounts]
    if not processors:
        raise InvalidRequest("There is no processor to search that way.", param="account")
    for processor in processors if call.agent_id else ():
        pipeline.check_access(context, call.actor.name, processor.id, account)
    return processors


async def with_remainder(call: Call, payment: payments.Payment) -> Payment:
    given = await call.context.ledger.read(movements.on_payment(payment))
    return Payment.of(payment, merge_history(payment, given).remainder)
