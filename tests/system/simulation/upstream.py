"""The sandboxes, the unreliable network in front of them, and a watch on what they pay."""

import asyncio
import contextvars
from collections import Counter

import httpx

from gateway.sandbox import (
    CommitThenError,
    ConnectionDropped,
    Delay,
    DropConnection,
    ErrorBeforeCommit,
    RateLimit,
    Request,
)
from tests.system.simulation import merchant
from tests.system.simulation.billing import Billing
from tests.system.simulation.evidence import (
    CREDIT_NOTE,
    PROCESSOR_TIMEOUT,
    Dispatch,
    Payout,
    Purchase,
)
from tests.system.simulation.shop import Shop
from tests.system.simulation.sides import SIDES, tag_in

_PAST_TIMEOUT = PROCESSOR_TIMEOUT + 1
_PAST_LEASE = 120
_MOVE_NOTHING = ("/create_preview", "/oauth2/token", "/verify-webhook-signature")
_UNREACHABLE, _LATE, HELD = "no connection", "arrives after the timeout", "held by the processor"
FAULTS = {
    _UNREACHABLE: None,
    _LATE: None,
    HELD: ErrorBeforeCommit(400, "approval_required", "invalid_request_error"),
    "slow": Delay(2),
    "done after the timeout": Delay(_PAST_TIMEOUT),
    "done after the lease": Delay(_PAST_LEASE),
    "answered after the timeout": Delay(_PAST_TIMEOUT, after_commit=True),
    "done, then 500": CommitThenError(500),
    "done, then 504": CommitThenError(504),
    "done, then dropped": DropConnection(after_commit=True),
    "dropped": DropConnection(),
    "400": ErrorBeforeCommit(400, type="invalid_request_error"),
    "401": ErrorBeforeCommit(401, type="invalid_request_error"),
    "429": RateLimit(),
    "500": ErrorBeforeCommit(500),
}


class Upstream:
    def __init__(self, world, seed):
        self._world, names = world, world.features.processors
        self.sides = {side.name: side(world, seed) for side in SIDES if side.name in names}
        self.shop = Shop(world)
        # The account of each payment and customer.
        self._accounts = {}
        self.billing = world.features.actions and Billing(
            world, self.sides["stripe"], self._accounts
        )
        # The calls that have left a gateway, by tag and path.
        self._sends = Counter()
        # By tag, those that may yet be carried out.
        self.under_way = Counter()
        self._serving = {}
        self.reads_fail_until = 0
        # Until then, no processor can be reached.
        self.down_until = 0
        # While it lasts, every processor but the one that is spared is "down" or "hanging".
        self.outage = None

    def sell(self, name, amount, currency, *, typed_email, **terms):
        """`terms` are the purchase's. `typed_email` is the address given at the checkout."""
        side, world = self.sides[name], self._world
        sale = side.sell(
            amount,
            currency,
            terms["account"],
            customer=terms["customer"],
            email=typed_email,
            created=world.now() - terms["age_days"] * 86400,
            refund_status=world.rng.choice(side.first_statuses),
        )
        self._accounts |= dict.fromkeys((sale["id"], terms["customer"]), terms["account"])
        purchase = Purchase(name, amount=amount, currency=currency, **terms, **sale)
        world.evidence.purchases[purchase.id] = purchase
        if purchase.order:
            self.shop.sandbox.add_payment(purchase.order.id, purchase.id)

    def watch(self, side, dispatch=None, *, is_outside=False):
        """Call it after anything that can make or change a payout."""
        world, payouts = self._world, self._world.evidence.payouts
        if self.billing:
            self.billing.watch(dispatch)
        for fields, status in side.payouts():
            state = side.states.get(status, status.lower())
            if (payout := payouts.get(fields["id"])) is None:
                account = self._accounts[fields["payment"]]
                payout = payouts[fields["id"]] = Payout(
                    **fields, account=account, made=world.now(), is_outside=is_outside, state=state
                )
                payout.told = None if side.can_be_read else []
                what = f"{side.name} {_form_of(payout)}, {'outside' if is_outside else 'sent'}"
                world.note("payouts", what, (*fields.values(), state))
            elif payout.state != state:
                world.note("payouts", f"{payout.state}, then {state}", payout.id)
                payout.state = state
            if status in (side.paid, *side.once_paid):
                payout.completed = min(payout.completed, world.now())
            if status in side.dead:
                payout.cash_died = min(payout.cash_died, world.now())
                if payout.cash == payout.amount:
                    payout.died = payout.cash_died

    async def wait_until_idle(self):
        while self._serving:
            await asyncio.wait(list(self._serving))

    def dispatch(self, side, request, fault, during):
        """Once a call has left, it takes its course whatever becomes of its sender."""
        world, tag = self._world, _tag_of(request)
        if tag:
            is_first = not self._sends[tag, request.target]
            world.note("sends", "first" if is_first else "again, under the same key", tag)
            self._sends[tag, request.target] += 1
        if fault == HELD and not (tag and is_first and side.name == "stripe"):
            fault = "400"
        if fault:
            world.note("faults on writes" if tag else "faults on reads", fault, request.target)
        if fault and tag and world.chance(0.15):
            # Just when the gateway needs to look, and at times for longer than a key lasts.
            self.reads_fail_until = world.now() + world.rng.choice([15, 60, 26 * 3600])
        self.under_way[tag] += 1
        answer = world.loop.create_future()
        serving = self._serve(side, request, fault, Dispatch(tag, world.now(), during), answer)
        task = asyncio.Task(serving, context=contextvars.Context())
        self._serving[task] = None
        task.add_done_callback(self._served)
        return answer

    def _served(self, task):
        del self._serving[task]
        if not task.cancelled() and task.exception():
            self._world.complain(f"the sandbox failed: {task.exception()!r}")

    async def _serve(self, side, request, fault, dispatch, answer):
        world, sandbox = self._world, side.sandbox
        await asyncio.sleep(
            world.rng.uniform(6, _PAST_LEASE) if fault == _LATE else world.latency()
        )
        if FAULTS.get(fault):
            sandbox.inject(FAULTS[fault], method=request.method, path="*")
        else:
            side.before(request)
        exchange = sandbox.receive(request)
        if exchange.delay_seconds:
            self.watch(side, dispatch)
            await asyncio.sleep(exchange.delay_seconds)
        try:
            response = exchange.finish()
        except ConnectionDropped:
            response = None
        if _is_write(request):
            self.watch(side, dispatch)
        if not answer.done():
            answer.set_result(response)
        if fault == HELD and world.chance(0.5):
            await asyncio.sleep(world.rng.uniform(60, 3 * 3600))
            sandbox.handle(request)
            self.watch(side, dispatch)
        self.under_way[dispatch.tag] -= 1


class Transport(httpx.AsyncBaseTransport):
    """One process's way to the processors and the shop."""

    def __init__(self, world, upstream, process):
        self._world, self._upstream, self._process = world, upstream, process
        self._by_port = {merchant.PORTS[name]: side for name, side in upstream.sides.items()}

    async def handle_async_request(self, request):
        world, process = self._world, self._process
        target, body = request.url.raw_path.decode(), await request.aread()
        call = Request(request.method, target, dict(request.headers.items()), body)
        if request.url.port == merchant.PORTS["shop"]:
            response = await self._upstream.shop.answer(call, process.hazards, process.call)
            await process.step("after a call to the shop", 0.2)
            return _as_httpx(response)
        is_write = _is_write(call)
        name, weight = ("a send", 2) if is_write else ("a read", 0.1)
        process.may_crash(f"before {name}", weight)
        side, outage = self._by_port[request.url.port], self._upstream.outage
        if outage and side.name != world.features.spared:
            world.note("outages", outage, side.name)
            if outage == "down":
                raise httpx.ConnectError("refused")
            await world.loop.create_future()
        odds = process.hazards.write_fault if is_write else process.hazards.read_fault
        fault = world.rng.choice(list(FAULTS)) if world.chance(odds) else None
        reads_fail = odds and not is_write and world.now() < self._upstream.reads_fail_until
        if reads_fail or world.now() < self._upstream.down_until:
            fault = _UNREACHABLE
        if fault == _UNREACHABLE:
            world.note("faults on writes" if is_write else "faults on reads", fault)
            raise httpx.ConnectError("refused")
        answer = self._upstream.dispatch(side, call, fault, process.call)
        process.may_crash(f"during {name}", weight)
        response = await answer
        await process.step(f"after {name}", weight)
        return _as_httpx(response)


def _is_write(request):
    return request.method != "GET" and not request.target.endswith(_MOVE_NOTHING)


def _tag_of(request):
    """An action may have it only in its idempotency key or, for a DELETE, its query."""
    places = request.body.decode(), request.target, request.headers.get("idempotency-key", "")
    return tag_in(" ".join(places)) if _is_write(request) else None


def _as_httpx(response):
    if response is None:
        raise httpx.RemoteProtocolError("the connection was closed")
    stream = httpx.ByteStream(response.body)
    return httpx.Response(response.status, headers=dict(response.headers), stream=stream)


def _form_of(payout):
    if payout.kind != CREDIT_NOTE:
        return payout.kind.replace("_", " ")
    return {0: "note for credit", payout.amount: "note for cash"}.get(payout.cash, "mixed note")
