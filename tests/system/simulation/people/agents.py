"""Agents, confused as real ones are: they repeat themselves, reword, and reuse ids and keys."""

import asyncio
import itertools
from dataclasses import replace
from functools import partial

from gateway.domain.actors import Actor, Role
from gateway.domain.returns import ReturnItem, summarise_return
from gateway.ledger import records
from gateway.pipeline import cancellation, settle
from gateway.services.returns import intake
from tests.system.simulation import evidence as terms
from tests.system.simulation.evidence import Ticket
from tests.system.simulation.merchant import AGENTS, AMOUNTS, LONE_AGENT
from tests.system.simulation.people import interfaces
from tests.system.simulation.people.person import Person, told

_SMALL = AMOUNTS[:5]


class Agents(Person):
    def __init__(self, fleet, approvers, warehouse, till):
        super().__init__(fleet)
        self._approvers, self._warehouse, self._till = approvers, warehouse, till
        self._features = self._world.features
        self._purchases = list(self._evidence.purchases.values())
        self._numbers = itertools.count(1)
        self._asked = []
        # The id, the purchase and the agent of each return that they were told of.
        self._returns = []

    async def ask(self, agent=None):
        purchase = self._rng.choice(self._purchases)
        ticket = self._new_ticket(purchase, self._rng.choice(self._kinds(purchase)))
        await self._ask("new", ticket, agent or self._agent_for(purchase))

    async def rush(self):
        agent = self._rng.choice(AGENTS)
        await asyncio.gather(*(self.ask(agent) for _ in range(3)))

    async def repeat(self):
        if not self._asked:
            await self.ask()
            return
        ticket, agent, key, named_by = self._world.recent(self._asked)
        match self._rng.randrange(7):
            case 0 | 1 | 2:
                await self._ask("same key", ticket, agent, key, named_by)
            case 3 | 4:
                await self._ask("fresh key, any id", ticket, agent)
            case 5:
                await self._ask("fresh key, any agent", ticket, self._rng.choice(AGENTS))
            case _:
                other, *_ = self._rng.choice(self._asked)
                await self._ask("same key, other parameters", other, agent, key)

    async def vary(self):
        """Ask again, but not quite for the same."""
        if not self._asked:
            await self.ask()
            return
        ticket, agent, _, _ = self._world.recent(self._asked)
        variants = self._variants(ticket, agent)
        manner = self._rng.choice(list(variants))
        await self._ask(manner, variants[manner], agent)

    async def convert(self):
        """Offer credit in place of a refund, usually of one that was not paid."""
        answered = [call for call in self._answered() if call.ticket.kind == terms.REFUND]
        unpaid = [call for call in answered if call.answer["state"] not in terms.PAID]
        if not answered:
            await self.ask()
            return
        await self._convert(
            self._world.recent(unpaid if unpaid and self._world.chance(0.8) else answered)
        )

    async def _convert(self, call):
        if call.answer["state"] == "held":
            await self._cancel(call)
        purchase, amount = self._rng.choice(call.ticket.legs)
        legs = ((purchase, amount if amount and self._world.chance(0.6) else self._amount()),)
        ticket = Ticket(self._name(), terms.STORE_CREDIT, legs, in_place_of=call.answer["id"])
        await self._ask("credit in its place", ticket, call.who)

    async def open_return(self):
        """For a payment, which they then ask to refund, or for a refund already asked for."""
        rng, answered = self._rng, self._answered()
        if answered and self._world.chance(0.35):
            call = self._world.recent(answered)
            purchase, agent = rng.choice(call.ticket.legs)[0], call.who
            rma = await self._open_return(purchase, agent, call.answer["id"])
        else:
            purchase = self._world.recent(self._purchases)
            agent = self._returns[-1][2] if self._returns else self._agent_for(purchase)
            rma = await self._open_return(purchase, agent)
        if rma is None:
            return
        ask = partial(self._ask_for_return, rma, purchase, agent)
        inspect = partial(self._warehouse.inspect, rma)
        for step in rng.choice([[ask], [inspect], [ask, inspect], [ask, inspect], [inspect, ask]]):
            await step()
            await asyncio.sleep(rng.choice([0, 0.1, 2]))

    async def ask_for_return(self):
        if not self._returns:
            await self.open_return()
            return
        await self._ask_for_return(*self._world.recent(self._returns))

    async def poll(self):
        if answered := self._answered():
            call = self._rng.choice(answered)
            request_id = call.answer["id"]

            async def work(context):
                return told(await settle.find_outcome(context, call.who, request_id))

            await self._call("poll", call.who, work, subject=request_id)

    async def cancel(self):
        if answered := self._answered("held", "pending"):
            await self._cancel(self._rng.choice(answered))

    async def probe(self, agent, purchase, process):
        """Ask once for a small refund that is like no other, and wait for the answer."""
        ticket = Ticket(self._name(), terms.REFUND, ((purchase, 1_00 + AGENTS.index(agent)),))
        return await self._submit(ticket, agent, None, "id", process)

    # What they ask for.

    def _name(self):
        return f"ticket-{next(self._numbers)}"

    def _amount(self):
        return self._rng.choice(AMOUNTS)

    def _agent_for(self, purchase):
        is_barred = self._features.spared not in (None, purchase.processor)
        return self._rng.choice([one for one in AGENTS if not (is_barred and one == LONE_AGENT)])

    def _kinds(self, purchase, *, for_return=False):
        kinds = [terms.REFUND] * 3 + [terms.STORE_CREDIT] * 2 * self._features.store_credit
        if purchase.invoice and not for_return:
            kinds += [terms.CREDIT_NOTE] * 3 + [terms.BALANCE_CREDIT]
        return kinds

    def _new_ticket(self, purchase, kind, split_odds=0.25):
        rng, chance = self._rng, self._world.chance
        if kind != terms.REFUND:
            ticket = self._in_form(kind, self._name(), purchase, self._amount())
            if kind == terms.STORE_CREDIT:
                days = 1 if chance(0.2) else None
                return replace(ticket, is_goodwill=chance(0.3), expires_in_days=days)
            return ticket
        if chance(split_odds) and (other := self._another_leg(purchase)):
            return Ticket(self._name(), kind, ((purchase, rng.choice(_SMALL)), other))
        return Ticket(self._name(), kind, ((purchase, rng.choice((*AMOUNTS, None))),))

    def _in_form(self, kind, name, purchase, amount):
        cash = self._rng.choice([0, amount // 2, amount]) if kind == terms.CREDIT_NOTE else None
        return Ticket(name, kind, ((purchase, amount),), cash=cash)

    def _another_leg(self, first):
        others = [p for p in self._purchases if p is not first and p.currency == first.currency]
        return (self._rng.choice(others), self._rng.choice(_SMALL)) if others else None

    def _variants(self, ticket, agent):
        rng, (purchase, amount) = self._rng, ticket.legs[0]
        kind = rng.choice(self._kinds(purchase, for_return=bool(ticket.return_id)))
        reformed = self._in_form(kind, ticket.name, purchase, amount or self._amount())
        variants = {
            "reworded": replace(ticket, name=self._name()),
            "in another form": replace(reformed, return_id=ticket.return_id),
        }
        if ticket.kind != terms.CREDIT_NOTE:
            legs = (*ticket.legs[:-1], (ticket.legs[-1][0], rng.choice(_SMALL)))
            variants["another amount"] = replace(ticket, legs=legs)
        if ticket.kind == terms.REFUND and amount and (other := self._another_leg(purchase)):
            variants["another leg"] = replace(ticket, legs=((purchase, amount), other))
        if len(ticket.legs) > 1:
            variants["one leg"] = replace(ticket, legs=(rng.choice(ticket.legs),))
        if ticket.kind in (terms.REFUND, terms.STORE_CREDIT) and not ticket.is_goodwill:
            returns = [rma for rma, *whose in self._returns if whose == [purchase, agent]]
            if others := [rma for rma in (*returns, None) if rma != ticket.return_id]:
                variants["another return"] = replace(ticket, return_id=rng.choice(others))
        return variants

    # Their calls.

    async def _ask_for_return(self, rma, purchase, agent):
        like = [t for t, *_ in self._asked if t.return_id and t.legs[0][0] is purchase]
        if like and self._world.chance(0.5):
            # The same words and the same amount, as for the second of two shirts.
            ticket = like[-1]
            if len(ticket.legs) > 1 and self._world.chance(0.5):
                ticket = replace(ticket, legs=(ticket.legs[0], self._another_leg(purchase)))
        else:
            kind = self._rng.choice(self._kinds(purchase, for_return=True))
            ticket = self._new_ticket(purchase, kind, split_odds=0.5)
        await self._ask("for a return", replace(ticket, return_id=rma, is_goodwill=False), agent)

    async def _ask(self, manner, ticket, agent, key=None, named_by=None):
        world = self._world
        if named_by is None:
            named_by = self._rng.choice(["id", "intent", "invoice"])
            key = key or (f"key-{len(self._asked)}" if world.chance(0.85) else None)
        self._asked.append((ticket, agent, key, named_by))
        world.note("requests", manner, (agent, key, named_by, ticket))
        call = await self._submit(ticket, agent, key, named_by)
        answer = call and call.answer
        for rule in answer["rules"] if answer else ():
            world.tally["rules matched", rule] += 1
        if not answer or answer["money_moved"] == "unknown":
            if world.chance(0.1 if call and call.refusal else 0.35):
                await asyncio.sleep(self._rng.choice([0, 1, 10]))
                same = (key, named_by) if world.chance(0.5) else ()
                await self._ask("retry at once", ticket, agent, *same)
        elif not answer["repeat"] and (sequels := self._sequels(call)) and world.chance(0.5):
            await asyncio.sleep(self._rng.choice([0, 0.1, 2]))
            await self._rng.choice(sequels)()

    def _sequels(self, call):
        """What an answer is apt to lead to. By chance alone, few stories would get far."""
        ticket, state = call.ticket, call.answer["state"]
        again = partial(self._ask, "again, once refused", ticket, call.who)
        can_convert = self._features.store_credit and ticket.kind == terms.REFUND
        converted = [partial(self._convert, call)] * can_convert
        if state == "denied":
            is_by_rule = not any(rule.startswith("gateway.") for rule in call.answer["rules"])
            return [self._approvers.override, again] * is_by_rule + converted
        if state == "failed":
            return [again, *converted]
        if state == "held":
            return [self._approvers.decide] if call.answer["approval"] else []
        if state == "partially_paid":
            return [partial(self._finish_split, call)]
        return [self._till.redeem] if ticket.kind == terms.STORE_CREDIT else []

    async def _finish_split(self, call):
        """They keep the leg that was paid, and may misremember the other."""
        ticket, rng = call.ticket, self._rng
        paid = {leg["payment"] for leg in call.answer["legs"] if leg["state"] in terms.PAID}
        kept = next((leg for leg in ticket.legs if leg[0].id in paid), ticket.legs[0])
        if self._world.chance(0.6) and (other := self._another_leg(kept[0])):
            ticket = replace(ticket, legs=tuple(rng.sample([kept, other], 2)))
        await self._ask("to finish a split", ticket, call.who)

    async def _submit(self, ticket, agent, key, named_by, process=None):
        async def work(context):
            outcome = await interfaces.submit(context, ticket, agent, key, named_by)
            return told(outcome.record, outcome.repeat)

        return await self._call(
            "ask", agent, work, process, ticket=ticket, key=key, named_by=named_by
        )

    async def _open_return(self, purchase, agent, request_id=None):
        order = intake.ReturnOrder(
            items=[ReturnItem(sku=f"item-{next(self._numbers)}")],
            payment_id=purchase.id,
            refund_id=request_id,
            processor=purchase.processor,
            account=purchase.account,
        )

        async def work(context):
            opened = await intake.create(context, Actor(Role.AGENT, agent), order)
            return summarise_return(opened.rma)

        call = await self._call("open return", agent, work, subject=request_id, purchase=purchase)
        if not (call and call.receipt):
            return None
        self._world.note("returns", "for a refund" if request_id else "for a payment")
        self._returns.append((call.receipt["id"], purchase, agent))
        return call.receipt["id"]

    async def _cancel(self, asked):
        request_id, agent = asked.answer["id"], Actor(Role.AGENT, asked.who)

        async def work(context):
            record = await context.ledger.read(records.find(request_id))
            return record and told(await cancellation.cancel(context, record, agent))

        await self._call("cancel", asked.who, work, subject=request_id)

    def _answered(self, *states):
        return [
            call
            for call in self._evidence.calls
            if call.kind == "ask" and call.answer and (not states or call.answer["state"] in states)
        ]
