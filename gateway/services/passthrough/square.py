"""What passes to Square: support reads."""

from collections.abc import Awaitable, Callable

from gateway.domain.actors import Actor
from gateway.domain.errors import NotAllowed
from gateway.domain.records import ProcessorReply
from gateway.pipeline import Context
from gateway.processors.square import SquareProcessor
from gateway.services.passthrough.base import Passthrough, any_of, relayed
from gateway.services.scoped_calls import square_calls
from gateway.services.scoped_calls.gatekeeper import Gatekeeper

SQUARE_READS = (
    "GET /v2/customers",
    "GET /v2/customers/{id}",
    "POST /v2/customers/search",
    "GET /v2/disputes",
    "GET /v2/disputes/{id}",
    "GET /v2/invoices",
    "GET /v2/invoices/{id}",
    "POST /v2/invoices/search",
    "GET /v2/locations",
    "GET /v2/locations/{id}",
    "GET /v2/orders/{id}",
    "POST /v2/orders/batch-retrieve",
    "POST /v2/orders/search",
    "GET /v2/payments",
    "GET /v2/payments/{id}",
    "GET /v2/refunds",
    "GET /v2/refunds/{id}",
    "GET /v2/subscriptions/{id}",
    "POST /v2/subscriptions/search",
)
_SQUARE_READ = any_of(SQUARE_READS)


class SquarePassthrough(Passthrough):
    async def relay(
        self,
        context: Context,
        agent: Actor,
        square: SquareProcessor,
        call: str,
        read_params: Callable[[], Awaitable[str]],
        *,
        api_version: str | None,
    ) -> ProcessorReply:
        if not _SQUARE_READ.fullmatch(call):
            raise NotAllowed(
                f"The gateway does not allow {call[:120]}. It takes refunds at POST /v2/refunds, "
                "and reads of payments, orders and customers. For anything else, ask a person.",
                code="route_not_allowed",
            )
        (method, path), params = call.split(" "), await read_params()

        async def pass_on(params: str) -> ProcessorReply:
            asking = square.api.call(method, path, params, api_version=api_version)
            return await relayed("Square", asking)

        async with self._slots:
            if agent.scope is None:
                return await pass_on(params)
            keeper = Gatekeeper(context, agent.name, agent.scope, square.id, square.owners, None)
            return await square_calls.answer(keeper, call, params, pass_on)
