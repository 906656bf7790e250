"""What happens at the processors with no call from a gateway, by their doing or by the staff's."""

from contextlib import suppress

from gateway.reconcile import webhooks
from tests.system.simulation.evidence import PAID
from tests.system.simulation.merchant import AMOUNTS
from tests.system.simulation.people.interfaces import credit_note_form
from tests.system.simulation.people.person import Person

_HOOK_SECRET, _HOOK_URL = "whsec_simulation", "http://127.0.0.1/hooks"


class Processors(Person):
    def __init__(self, fleet):
        super().__init__(fleet)
        self._purchases = list(self._evidence.purchases.values())
        self._events = []

    async def refund_by_hand(self, purchase=None):
        self.refund(*self._complaint([purchase] if purchase else self._purchases))

    def refund_part_of(self, movement):
        """The staff refund so much of its payment that the movement just no longer fits.

        If that would take more than the movement is for, they mostly leave it alone.
        """
        if purchase := self._evidence.purchases.get(movement.payment_id):
            payouts, asked = self._evidence.payouts.values(), movement.amount.minor
            paid = sum(p.cash for p in payouts if p.payment == purchase.id and p.state in PAID)
            amount = max(100, purchase.amount - paid - asked + 1000)
            if amount < asked or self._world.chance(0.1):
                self.refund(purchase, amount)

    def refund(self, purchase, amount):
        side = self._upstream.sides[purchase.processor]
        with suppress(ValueError):  # Too little is left, or it is disputed.
            side.sandbox.add_refund(purchase.id, amount)
        self._upstream.watch(side, is_outside=True)

    async def write_credit_note(self):
        if invoiced := [purchase for purchase in self._purchases if purchase.invoice]:
            purchase, amount = self._complaint(invoiced)
            form = credit_note_form(purchase, amount, self._rng.choice([0, 0, amount // 2, amount]))
            side = self._upstream.sides[purchase.processor]
            side.write_credit_note(form, purchase.account)
            self._upstream.watch(side, is_outside=True)

    async def dispute(self):
        purchase = self._rng.choice(self._purchases)
        self._upstream.sides[purchase.processor].sandbox.add_dispute(purchase.id)
        self._world.note("payouts", "payment disputed", purchase.id)

    async def conclude(self):
        """A refund that the processor has accepted is completed, or fails after all."""
        payouts = self._evidence.payouts.values()
        if live := [payout for payout in payouts if payout.cash and payout.state in PAID]:
            payout = self._rng.choice(live)
            side = self._upstream.sides[self._evidence.purchases[payout.payment].processor]
            completes = payout.state == "pending" and self._world.chance(0.6)
            status = side.paid if completes else self._rng.choice(side.ways_to_die(payout))
            side.sandbox.set_refund_status(payout.refund_id, status)
            self._upstream.watch(side)

    async def lose_paypal_orders(self):
        status, seconds = self._rng.choice([404, 500]), self._rng.choice([1, 10, 900])
        self._upstream.sides["paypal"].lose_orders(status, seconds)

    async def post_webhooks(self):
        world = self._world
        for side in self._upstream.sides.values():
            self._events += ((side, event) for event in side.take_events())
        self._rng.shuffle(self._events)
        batch, self._events = self._events[:6], self._events[6:]
        for side, event in batch:
            if world.chance(world.hazards.lost_webhook):
                world.note("webhooks", "lost")
            elif not await self._post(side, event) or world.chance(0.2):
                world.note("webhooks", "to be posted again")
                self._events.append((side, event))

    def _complaint(self, purchases):
        """Customers take to the staff what they have already taken to an agent."""
        tickets = (call.ticket for call in self._evidence.calls if call.ticket)
        asked = [leg for one in tickets for leg in one.legs if leg[1] and leg[0] in purchases]
        if asked and self._world.chance(0.5):
            return self._world.recent(asked)
        return self._rng.choice(purchases), self._rng.choice(AMOUNTS)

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
