"""What is left of each stored value once its personal data is erased.

Each function names what it keeps, so a field that is added later is erased until it is named.
"""

from collections.abc import Sequence
from dataclasses import replace

from gateway.domain.actions import Quote
from gateway.domain.decisions import Fact, Facts, Match
from gateway.domain.payments import HashedPayer, Payer, Payment
from gateway.domain.requests import REASON_SYNONYMS, REASONS, CreditTerms, RefundRequest
from gateway.domain.returns import Return, ReturnItem, Shipment
from gateway.domain.scopes import CustomerScope
from gateway.domain.standing import ALREADY_REFUNDED, NOT_ON_ORDER

ERASED = "[erased]"

_KNOWN_REASONS = {"", *REASONS, *REASON_SYNONYMS}
_KEPT_TEXT_FACTS = {
    *("refund.kind", "refund.currency", "payment.method", "risk.level"),
    *("payment.status", "payment.dispute_status", "agent.id", "processor.id", "processor.kind"),
    *("payment.account", "claim.kind", "order.status", "clock.weekday"),
    *("action.kind", "action.verb"),
}
_KEPT_EVENT_TEXT = {
    *("id", "type", "timestamp", "kind", "state", "status", "money_moved", "rules", "digest"),
    *("agent", "processor", "account", "payment", "processor_refund_id", "currency", "amount_text"),
    *("request", "refund", "overrides", "return", "awaited_return", "redemption"),
    *("rma_number", "rejection", "method", "credit_type", "pending_reason"),
    *("created_at", "expires_at", "decided_at", "deadline"),
    *("asked", "approved_by", "decided_by", "flagged_by", "verb", "target"),
}


def request(full: RefundRequest, payment_ids: Sequence[str]) -> RefundRequest:
    """`payment_ids` are those of its movements: the caller's own ids may be a customer's."""
    legs = (
        replace(leg, payment_refs=tuple(replace(ref, id=known) for ref in leg.payment_refs[:1]))
        for leg, known in zip(full.legs, payment_ids, strict=True)
    )
    terms = full.credit and CreditTerms(
        customer_id=ERASED,
        credit_type=full.credit.credit_type,
        expires_in_days=full.credit.expires_in_days,
        refund_id=full.credit.refund_id,
    )
    return RefundRequest(
        agent_id=full.agent_id,
        interface=full.interface,
        kind=full.kind,
        legs=tuple(legs),
        reason=full.reason if full.reason in _KNOWN_REASONS else None,
        return_id=full.return_id,
        credit=terms,
        action=full.action,
        reverse_transfer=full.reverse_transfer,
        refund_application_fee=full.refund_application_fee,
        api_version=full.api_version,
        scope=full.scope and CustomerScope(key_id=full.scope.key_id),
        override=full.override,
        paid_before=full.paid_before,
    )


def payment(full: Payment) -> Payment:
    return Payment(
        basis=full.basis,
        processor_id=full.processor_id,
        account=full.account,
        id=full.id,
        alias=full.alias if full.basis != "customer" else None,
        status=full.status,
        captured=full.captured,
        refunded=full.refunded,
        created_at=full.created_at,
        disputed=full.disputed,
        disputes=full.disputes,
        method=full.method,
        # So that a customer is not shown as a guest.
        payer=Payer(
            customer_id=full.payer.customer_id and ERASED,
            hashed=full.payer.hashed and HashedPayer(),
        ),
        refunds=tuple(replace(refund, failure_reason=None) for refund in full.refunds),
        omitted=full.omitted,
        reversals=full.reversals,
        risk_score=full.risk_score,
        quoted=full.quoted,
        quote=full.quote and _quote(full.quote),
    )


def _quote(full: Quote) -> Quote:
    return Quote(
        action=full.action,
        value=full.value,
        gives=full.gives,
        has_bound=full.has_bound,
        worth=full.worth,
    )


def facts(full: Facts) -> Facts:
    return {name: _fact(name, value) for name, value in full.items()}


def match(full: Match) -> Match:
    """A rule's error can quote the value that it failed on. Its message is the operator's."""
    quotes_order = full.id in (NOT_ON_ORDER, ALREADY_REFUNDED)
    message = "Its order did not bear out its claim." if quotes_order else full.message
    # Beside unknown facts, it is the gateway's own sentence on why.
    error = full.error if full.unknown_facts else full.error and ERASED
    return replace(full, message=message, error=error)


def event(value: object, name: str = "") -> object:
    """Of an event's JSON, which keeps its shape for whoever has yet to receive it."""
    if isinstance(value, dict):
        return {} if name == "metadata" else {key: event(v, key) for key, v in value.items()}
    if isinstance(value, list):
        return [event(item, name) for item in value]
    if isinstance(value, str) and name not in _KEPT_EVENT_TEXT:
        return value if name == "reason" and value in _KNOWN_REASONS else ERASED
    return value


def rma(full: Return) -> Return:
    items = (
        ReturnItem(sku=ERASED, quantity=item.quantity, reason=item.reason, condition=item.condition)
        for item in full.items
    )
    shipment = full.shipment and Shipment(
        carrier=full.shipment.carrier,
        shipped_at=full.shipment.shipped_at,
        received_at=full.shipment.received_at,
    )
    return Return(
        id=full.id,
        rma_number=full.rma_number,
        agent_id=full.agent_id,
        processor_id=full.processor_id,
        account=full.account,
        payment_id=full.payment_id,
        payment_alias=full.payment_alias,
        request_id=full.request_id,
        status=full.status,
        method=full.method,
        items=tuple(items),
        created_at=full.created_at,
        updated_at=full.updated_at,
        deadline=full.deadline,
        rejection=full.rejection,
        shipment=shipment,
    )


def _fact(name: str, value: Fact | None) -> Fact | None:
    if isinstance(value, dict):
        return {}
    if isinstance(value, list):
        return []
    if isinstance(value, str) and name not in _KEPT_TEXT_FACTS:
        return value if name == "refund.reason" and value in _KNOWN_REASONS else ERASED
    return value
