"""What passes to PayPal: support reads."""

from gateway.domain.actors import Actor
from gateway.domain.errors import NotAllowed
from gateway.domain.records import ProcessorReply
from gateway.pipeline import Context
from gateway.processors.paypal.adapter import PayPalProcessor
from gateway.services.passthrough.base import Passthrough, any_of, relayed
from gateway.services.scoped_calls.gatekeeper import Gatekeeper, rule_for

# For a scoped key, which is refused the rest: what each route's id names.
OWNED = {
    "GET /v2/checkout/orders/{id}": "order",
    "GET /v2/payments/captures/{id}": "capture",
    "GET /v2/payments/refunds/{id}": "refund",
}
PAYPAL_READS = (
    *OWNED,
    "GET /v1/customer/disputes",
    "GET /v1/customer/disputes/{id}",
    "GET /v1/reporting/transactions",
)
_PAYPAL_READ = any_of(PAYPAL_READS)


class PayPalPassthrough(Passthrough):
    async def relay(
        self, context: Context, agent: Actor, paypal: PayPalProcessor, call: str, query: str
    ) -> ProcessorReply:
        if not _PAYPAL_READ.fullmatch(call):
            raise NotAllowed(
                f"The gateway does not allow {call[:120]}. It takes refunds at POST "
                "/v2/payments/captures/{id}/refund, and reads of captures, refunds, orders, "
                "disputes and transactions. For anything else, ask a person.",
                code="route_not_allowed",
            )
        async with self._slots:
            if agent.scope:
                kind, (object_id,) = rule_for(call, OWNED)
                keeper = Gatekeeper(
                    context, agent.name, agent.scope, paypal.id, paypal.owners, None
                )
                await keeper.require(kind, object_id)
            return await relayed("PayPal", paypal.api.call("GET", call.split(" ")[1], query))
