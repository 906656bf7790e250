"""The sandboxes, the unreliable network in front of them, and a watch on what they pay."""

import asyncio
import contextvars
import re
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
    SquareSandbox,
    StripeSandbox,
)
from tests.system.simulation import merchant
from tests.system.simulation.evidence import Payout, Purchase

_PAST_TIMEOUT = merchant.TIMEOUT_SECONDS + 1
_PAST_LEASE = 120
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
_TAG = re.compile(r"ref_[0-9a-f]+")
_TICKET = re.compile(r"ticket-[0-9]+")


class Stripe:
    name = "stripe"
    first_statuses = ("succeeded", "succeeded", "succeeded", "pending", "requires_action", "failed")
    paid, dead = "succeeded", ("failed", "canceled")
    states = {"requires_action": "pending", "canceled": "cancelled"}  # noqa: RUF012

    def __init__(self, world, seed):
        self.sandbox = StripeSandbox(merchant.API_KEYS[self.name], world.now, seed=seed)

    def sell(self, amount, currency, account, **details):
        charge = self.sandbox.add_charge(amount, currency, account=account, **details)
        return charge["id"], charge["payment_intent"]

    def read(self, refund):
        words = str(refund["metadata"])
        return refund["charge"], refund["amount"], refund["currency"].upper(), words


class Square:
    name = "square"
    first_statuses = ("PENDING", "PENDING", "PENDING", "COMPLETED", "COMPLETED", "REJECTED")
    paid, dead = "COMPLETED", ("FAILED", "REJECTED")
    states = {"COMPLETED": "succeeded", "REJECTED": "failed"}  # noqa: RUF012

    def __init__(self, world, seed):
        self.sandbox = SquareSandbox(
            merchant.API_KEYS[self.name],
            world.now,
            seed=seed,
            key_lifetime_seconds=world.rng.choice([1, 3600, 86400]),
            list_lag_seconds=world.rng.choice([0, 60]),
        )

    def sell(self, amount, currency, account, **details):
        payment = self.sandbox.add_payment(amount, currency, **details)
        return payment["id"], payment["id"]

    def read(self, refund):
        money = refund["amount_money"]
        return refund["payment_id"], money["amount"], money["currency"], refund.get("reason", "")


class Upstream:
    def __init__(self, world, names, seed):
        self._world = world
        self.sides = {
            side.name: side(world, seed) for side in (Stripe, Square) if side.name in names
        }
        self.purchases = {}
        # By tag: the calls that have left a gateway, and those that may yet be carried out.
        self._sends = Counter()
        self.under_way = Counter()
        self.reads_fail_until = 0

    def sell(self, name, amount, currency, *, account, age_days, email):
        side, world = self.sides[name], self._world
        ids = side.sell(
            amount,
            currency,
            account,
            email=email,
            created=world.now() - age_days * 86400,
            refund_status=world.rng.choice(side.first_statuses),
        )
        self.purchases[ids[0]] = Purchase(name, account, *ids, currency, age_days)

    def watch(self, side, *, is_outside=False):
        """Call it after anything that can make or change a refund."""
        world, payouts = self._world, self._world.evidence.payouts
        for refund in side.sandbox.refunds():
            state = side.states.get(refund["status"], refund["status"].lower())
            if (payout := payouts.get(refund["id"])) is None:
                payment, amount, currency, words = side.read(refund)
                payouts[refund["id"]] = payout = Payout(
                    id=refund["id"],
                    payment=payment,
                    account=self.purchases[payment].account,
                    amount=amount,
                    currency=currency,
                    made=world.now(),
                    is_outside=is_outside,
                    tag=_found(_TAG, words),
                    ticket=_found(_TICKET, words),
                    state=state,
                )
                world.note(
                    "refunds", f"{side.name}, {'outside' if is_outside else 'sent'}", payout.id
                )
            elif payout.state != state:
                world.note("refunds", f"{payout.state}, then {state}", payout.id)
                payout.state = state
            if refund["status"] in side.dead:
                payout.died = min(payout.died, world.now())

    def dispatch(self, side, request, fault):
        """Once a call has left, it takes its course whatever becomes of its sender."""
        world, tag = self._world, _found(_TAG, request.body.decode())
        if tag:
            is_first = not self._sends[tag]
            world.note("sends", "first" if is_first else "again, under the same key", tag)
            self._sends[tag] += 1
        if fault == HELD and not (tag and is_first and side.name == "stripe"):
            fault = "400"
        if fault:
            world.note("faults on writes" if tag else "faults on reads", fault, request.target)
        if fault and tag and world.chance(0.15):
            # Just when the gateway needs to look, and at times for longer than a key lasts.
            self.reads_fail_until = world.now() + world.rng.choice([15, 60, 26 * 3600])
        self.under_way[tag] += 1
        answer = world.loop.create_future()
        serving = self._serve(side, request, fault, tag, answer)
        world.loop.create_task(serving, context=contextvars.Context())
        return answer

    async def _serve(self, side, request, fault, tag, answer):
        world, sandbox = self._world, side.sandbox
        await asyncio.sleep(
            world.rng.uniform(6, _PAST_LEASE) if fault == _LATE else world.latency()
        )
        if FAULTS.get(fault):
            sandbox.inject(FAULTS[fault], method=request.method, path="*")
        exchange = sandbox.receive(request)
        if exchange.delay_seconds:
            self.watch(side)
            await asyncio.sleep(exchange.delay_seconds)
        try:
            response = exchange.finish()
        except ConnectionDropped:
            response = None
        if request.method == "POST":
            self.watch(side)
        if not answer.done():
            answer.set_result(response)
        if fault == HELD and world.chance(0.5):
            await asyncio.sleep(world.rng.uniform(60, 3 * 3600))
            sandbox.handle(request)
            self.watch(side)
        self.under_way[tag] -= 1


class Transport(httpx.AsyncBaseTransport):
    """One process's way to the processors."""

    def __init__(self, world, upstream, process):
        self._world, self._upstream, self._process = world, upstream, process
        self._by_port = {merchant.PORTS[name]: side for name, side in upstream.sides.items()}

    async def handle_async_request(self, request):
        world, process = self._world, self._process
        is_write = request.method == "POST"
        name, weight = ("a send", 2) if is_write else ("a read", 0.1)
        process.may_crash(f"before {name}", weight)
        odds = process.hazards.write_fault if is_write else process.hazards.read_fault
        fault = world.rng.choice(list(FAULTS)) if world.chance(odds) else None
        if odds and not is_write and world.now() < self._upstream.reads_fail_until:
            fault = _UNREACHABLE
        if fault == _UNREACHABLE:
            world.note("faults on writes" if is_write else "faults on reads", fault)
            raise httpx.ConnectError("refused")
        target, body = request.url.raw_path.decode(), await request.aread()
        call = Request(request.method, target, dict(request.headers.items()), body)
        answer = self._upstream.dispatch(self._by_port[request.url.port], call, fault)
        process.may_crash(f"during {name}", weight)
        response = await answer
        await process.step(f"after {name}", weight)
        if response is None:
            raise httpx.RemoteProtocolError("the connection was closed")
        stream = httpx.ByteStream(response.body)
        return httpx.Response(response.status, headers=dict(response.headers), stream=stream)


def _found(pattern, text):
    return match[0] if (match := pattern.search(text)) else None
