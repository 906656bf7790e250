"""Agents, approvers, operators and the processors' own staff. Each method is one thing they do."""

import asyncio
from contextlib import suppress

from gateway.domain.actors import Actor, Role
from gateway.domain.errors import GatewayError
from gateway.domain.money import Money
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.states import State
from gateway.domain.time import Period, from_millis
from gateway.domain.wording import summarise
from gateway.ledger import CommitInDoubt, controls, movements, records
from gateway.pipeline import approval, cancellation, recovery, refund, settle
from gateway.pipeline.override import override_denial, why_not_overridable
from gateway.reconcile import report, webhooks
from tests.system.simulation.evidence import APPROVER_LIMITS, Call, Ticket
from tests.system.simulation.merchant import AGENTS

# Few, so that different tickets often look alike.
_AMOUNTS = (20_00, 30_00, 40_00, 60_00, 80_00, 40_00, 50_00, 70_00, 120_00, 160_00, 240_00)
_HOOK_SECRET, _HOOK_URL = "whsec_simulation", "http://127.0.0.1/hooks"


class People:
    def __init__(self, world, fleet):
        self._world, self._rng, self._fleet = world, world.rng, fleet
        self._upstream, self._disk = fleet.upstream, fleet.disk
        self._tickets = {}
        self._asked = []
        self._events = []

    # Agents.

    async def rush(self):
        agent = self._rng.choice(AGENTS)
        await asyncio.gather(*(self.ask(agent) for _ in range(3)))

    async def ask(self, agent=None):
        rng, purchases = self._rng, list(self._upstream.purchases.values())
        first = rng.choice(purchases)
        others = [p for p in purchases if p is not first and p.currency == first.currency]
        if others and self._world.chance(0.25):
            legs = [(p, rng.choice(_AMOUNTS[:5])) for p in (first, rng.choice(others))]
        else:
            legs = [(first, rng.choice((*_AMOUNTS, None)))]
        ticket = Ticket(f"ticket-{len(self._tickets) + 1}", tuple(legs))
        self._tickets[ticket.name] = ticket
        await self._ask("split" if len(legs) > 1 else "new", ticket, agent or rng.choice(AGENTS))

    async def repeat(self):
        if not self._asked:
            return
        ticket, agent, key, by_other_id = self._rng.choice(self._asked[-8:] * 2 + self._asked)
        match self._rng.randrange(7):
            case 0 | 1 | 2:
                await self._ask("same key", ticket, agent, key, by_other_id)
            case 3 | 4:
                await self._ask("fresh key, either id", ticket, agent)
            case 5:
                await self._ask("fresh key, any agent", ticket, self._rng.choice(AGENTS))
            case _:
                other = self._rng.choice(list(self._tickets.values()))
                await self._ask("same key, other parameters", other, agent, key)

    async def poll(self):
        if known := self._answered():
            agent, request_id = self._rng.choice(known)

            async def work(context):
                return _told(await settle.find_outcome(context, agent, request_id))

            await self._call("poll", agent, work, request_id=request_id)

    async def cancel(self):
        if known := self._answered("held", "pending"):
            agent, request_id = self._rng.choice(known)

            async def work(context):
                record = await context.ledger.read(records.get(request_id))
                return _told(await cancellation.cancel(context, record, Actor(Role.AGENT, agent)))

            await self._call("cancel", agent, work, request_id=request_id)

    async def _ask(self, manner, ticket, agent, key=None, by_other_id=None):
        world = self._world
        if by_other_id is None:
            by_other_id = world.chance(0.4)
            key = key or (f"key-{len(self._asked)}" if world.chance(0.85) else None)
        self._asked.append((ticket, agent, key, by_other_id))
        legs = tuple(
            Leg(
                processor_id=purchase.processor,
                account=purchase.account,
                payment_refs=(
                    PaymentRef(id=purchase.other_id if by_other_id else purchase.id, param="id"),
                ),
                amount=amount,
            )
            for purchase, amount in ticket.legs
        )
        request = RefundRequest(
            agent_id=agent,
            interface="api",
            legs=legs,
            reason=ticket.name,
            metadata={"ticket": ticket.name},
            idempotency_key=key,
        )

        async def work(context):
            answer = await refund.submit(context, request)
            return _told(answer.record, answer.repeat)

        world.note("requests", manner, f"{agent} {key} {ticket}")
        call = await self._call("ask", agent, work, ticket=ticket, key=key)
        is_unclear = not call or not call.answer or call.answer["money_moved"] == "unknown"
        if is_unclear and world.chance(0.4):
            await asyncio.sleep(self._rng.choice([0, 1, 10]))
            same = (key, by_other_id) if world.chance(0.5) else ()
            await self._ask("retry at once", ticket, agent, *same)

    def _answered(self, *states):
        return [
            (call.who, call.answer["id"])
            for call in self._world.evidence.calls
            if call.kind == "ask" and call.answer and (not states or call.answer["state"] in states)
        ]

    # Approvers.

    async def decide(self):
        """Up to three of them open the same hold, and answer at about the same time."""
        if held := self._disk.read(records.awaiting_approval(4)):
            record = self._rng.choice(held)
            approvers = self._rng.choices(list(APPROVER_LIMITS), k=self._rng.randint(1, 3))
            await asyncio.gather(*(self._decide(record, approver) for approver in approvers))

    async def override(self):
        denied = self._disk.read(records.newest(3, state=State.DENIED, agent_id=None))
        if denied := [record for record in denied if not why_not_overridable(record)]:
            record, approver = self._rng.choice(denied), self._rng.choice(list(APPROVER_LIMITS))

            async def work(context):
                return _told((await override_denial(context, record, approver, "Owed.")).record)

            await self._call(
                "override", approver, work, ticket=self._tickets[record.request.reason]
            )

    async def _decide(self, record, approver):
        world, amount = self._world, None
        kind = "reject" if world.chance(0.15) else "approve"
        if kind == "approve" and not record.is_split and world.chance(0.3):
            amount = max(100, record.amount.minor * self._rng.choice([1, 2, 3]) // 400 * 100)
        decision = approval.ApproverDecision(
            approver=approver,
            seen=record.evaluation.number,
            amount=amount and Money(amount, record.amount.currency),
        )

        async def work(context):
            current = await context.ledger.read(records.get(record.id))
            result = await getattr(approval, kind)(context, current, decision)
            effect = "taken" if result.decided_now else "blocked" if result.blockers else "too late"
            world.note("rulings", f"{kind}{' less' if amount else ''}, {effect}", record.id)
            return _told(result.record)

        await asyncio.sleep(self._rng.choice([0, 0, 0.05, 2]))
        await self._call(kind, approver, work, request_id=record.id, amount=amount)

    # Operators.

    async def freeze(self):
        agent = self._rng.choice(AGENTS)
        await self._set_freeze("freeze", agent)
        await asyncio.sleep(self._rng.choice([0.2, 5, 600]))
        await self._set_freeze("unfreeze", agent)

    async def resolve(self):
        """Settle what the gateway has asked about. They look first, and are never wrong."""
        alerted = "SELECT subject FROM alerts WHERE kind LIKE '%unresolved' AND closed_at IS NULL"
        for (movement_id,) in self._disk.rows(f"{alerted} ORDER BY subject"):
            if not self._upstream.under_way[movement_id]:
                await self._resolve(self._disk.read(movements.find(movement_id)))

    async def reconcile(self, *, repair=True):
        period = Period(from_millis(0), from_millis(int(self._world.now() + 300) * 1000))
        terminal = self._fleet.terminal
        self._world.note("operators", "reconcile")
        return await terminal.spawn(report.reconcile(terminal.context, period, repair=repair))

    async def _set_freeze(self, kind, agent):
        async def work(context):
            change = getattr(controls, kind)
            await context.ledger.write(
                lambda tx: change(tx, agent, "operator:ops", context.clock())
            )

        self._world.note("operators", kind, agent)
        await self._call(kind, agent, work, self._fleet.terminal)

    async def _resolve(self, movement):
        payouts = self._world.evidence.payouts.values()
        paid_as = next((payout.id for payout in payouts if payout.tag == movement.id), None)

        async def work(context):
            record, _ = await recovery.resolve(
                context, movement.id, paid_as=paid_as, actor="operator:ops", note="Looked."
            )
            self._world.note("operators", f"resolve as {'paid' if paid_as else 'not paid'}")
            return _told(record)

        await self._call("resolve", "ops", work, self._fleet.terminal, request_id=movement.id)

    # At the processors.

    async def refund_outside(self):
        purchase = self._rng.choice(list(self._upstream.purchases.values()))
        side = self._upstream.sides[purchase.processor]
        with suppress(ValueError):  # Too little is left, or it is disputed.
            side.sandbox.add_refund(purchase.id, self._rng.choice(_AMOUNTS))
        self._upstream.watch(side, is_outside=True)

    async def dispute(self):
        purchase = self._rng.choice(list(self._upstream.purchases.values()))
        self._upstream.sides[purchase.processor].sandbox.add_dispute(purchase.id)
        self._world.note("refunds", "payment disputed", purchase.id)

    async def conclude(self):
        """A refund that the processor has accepted is completed, or fails after all."""
        payouts = self._world.evidence.payouts.values()
        if live := [payout for payout in payouts if payout.state in ("pending", "succeeded")]:
            payout = self._rng.choice(live)
            side = self._upstream.sides[self._upstream.purchases[payout.payment].processor]
            completes = payout.state == "pending" and self._world.chance(0.6)
            status = side.paid if completes else self._rng.choice(side.dead)
            side.sandbox.set_refund_status(payout.id, status)
            self._upstream.watch(side)

    async def post_webhooks(self):
        world = self._world
        for side in self._upstream.sides.values():
            self._events += ((side, event) for event in side.sandbox.take_events())
        self._rng.shuffle(self._events)
        batch, self._events = self._events[:6], self._events[6:]
        for side, event in batch:
            if world.chance(world.hazards.lost_webhook):
                world.note("webhooks", "lost")
            elif not await self._post(side, event) or world.chance(0.2):
                world.note("webhooks", "to be posted again")
                self._events.append((side, event))

    async def _post(self, side, event):
        webhook = side.sandbox.sign(event, _HOOK_SECRET, _HOOK_URL)
        headers = {name.lower(): value for name, value in webhook.headers.items()}

        async def work(context):
            read = context.processors[side.name].read_webhook
            events = await read(headers, webhook.body, _HOOK_SECRET, _HOOK_URL, context.clock())
            is_new = await webhooks.receive(context, side.name, events)
            self._world.note("webhooks", "new" if is_new else "duplicate" if events else "ignored")

        call = await self._call("webhook", side.name, work)
        return call and not call.refusal

    async def _call(self, kind, who, work, process=None, **details):
        """Run `work` in a gateway, and put what came of it in evidence. `None` if none is up."""
        world, serving = self._world, self._fleet.serving()
        if not (process or serving):
            return None
        timeout = self._rng.choice([0.02, 0.2, 3]) if not process and world.chance(0.08) else None
        process = process or self._rng.choice(serving)
        call = Call(kind, who, world.now(), **details)
        world.evidence.calls.append(call)
        task = process.spawn(work(process.context))
        await asyncio.wait([task], timeout=timeout)
        if not task.done():
            task.cancel()
            outcome = "the caller hung up"
        elif task.cancelled():
            call.ended, outcome = world.now(), "cut off by a crash"
        elif error := task.exception():
            call.ended, outcome = world.now(), type(error).__name__
            if isinstance(error, GatewayError) and not isinstance(error, CommitInDoubt):
                call.refusal = str(error)
        else:
            call.ended, call.answer = world.now(), task.result()
            outcome = _outcome(call.answer) if call.answer else "done"
        told = call.refusal or (call.answer and call.answer["message"])
        world.note("answers" if kind == "ask" else kind, outcome, f"{who} {call.key}: {told}")
        for rule in call.answer["rules"] if kind == "ask" and call.answer else ():
            world.tally["rules matched", rule] += 1
        return call


def _told(record, repeat=None):
    replies = [leg.reply.body for leg in record.movements if leg.reply]
    return summarise(record) | {"repeat": repeat, "replies": replies}


def _outcome(answer):
    return f"{answer['state']} ({answer['repeat']})" if answer["repeat"] else str(answer["state"])
