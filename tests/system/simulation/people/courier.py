"""Adyen's webhooks on their way to a gateway, and copies of them that someone has altered.

In a run without Adyen there are none, and nothing here draws a number or takes any time.
"""

import asyncio
import json
from datetime import UTC, datetime

from gateway.reconcile import webhooks
from tests.system.simulation.evidence import PAID
from tests.system.simulation.merchant import HMAC_KEY
from tests.system.simulation.people.person import Person
from tests.system.simulation.sales import EMAILS

_DAY = 86400


class Courier(Person):
    def __init__(self, fleet):
        super().__init__(fleet)
        self._side = self._upstream.sides.get("adyen")
        # Items that no gateway has accepted yet, and those that one has, with when.
        self._waiting, self._accepted = [], []

    async def deliver(self):
        """Some of what is waiting, in any order. Even a 2xx can fail to reach Adyen."""
        if waiting := self._collect():
            items = self._rng.sample(waiting, min(len(waiting), self._rng.choice([1, 2, 6])))
            await self._deliver(items, is_answer_lost=self._world.chance(0.2))

    async def announce_sales(self):
        """Most are heard of before anyone asks about them. An altered copy may come first."""
        world = self._world
        for item in list(self._collect()):
            if world.chance(0.15):
                if not world.features.webhook_password:
                    self._evidence.anonymous.add(item["pspReference"])
                copy = self._altered(item, days=-4)
                await self._post("an altered copy, first", [copy], knows_password=False)
            if world.chance(0.9):
                await self._deliver([item])

    async def deliver_all(self):
        while waiting := self._collect():
            if not await self._deliver(waiting[:10]):
                await asyncio.sleep(30)

    def decide_refunds(self):
        """Adyen gets round to each refund that it has only received."""
        for refund in self._side.sandbox.refunds() if self._side else ():
            if refund["status"] == "received":
                status = self._rng.choice(["succeeded", "succeeded", "rejected"])
                self._side.sandbox.set_refund_status(refund, status)
                self._upstream.watch(self._side)

    async def replay(self):
        """What the ledger has comes again, with another payer and date, and the same signature."""
        if kept := [item for at, item in self._accepted if not self._evidence.was_lost(at)]:
            items = [
                self._altered(item, days=self._rng.choice([-300, -4, 0]))
                for item in self._rng.sample(kept, min(len(kept), 3))
            ]
            await self._post("an altered copy", items, knows_password=self._world.chance(0.7))

    async def forge(self):
        """Among genuine items is one that says, under another's signature, that a refund failed."""
        live = {one.id for one in self._evidence.payouts.values() if one.state in PAID}
        if genuine := [item for _, item in self._accepted if item["pspReference"] in live]:
            item = self._rng.choice(genuine)
            items = [item, item, item | {"eventCode": "REFUND_FAILED"}]
            self._rng.shuffle(items)
            await self._post("a batch with a forged item", items)

    def _collect(self):
        for event in self._side.sandbox.take_events() if self._side else ():
            signed = json.loads(self._side.sandbox.sign(event, HMAC_KEY).body)
            self._waiting += (one["NotificationRequestItem"] for one in signed["notificationItems"])
        return self._waiting

    def _altered(self, item, days):
        payer = {"shopperEmail": self._rng.choice(EMAILS), "shopperReference": "someone-else"}
        date = datetime.fromisoformat(item["eventDate"]).timestamp() if days else self._world.now()
        return item | {
            "additionalData": item["additionalData"] | payer,
            "eventDate": datetime.fromtimestamp(date + days * _DAY, UTC).isoformat(),
        }

    async def _deliver(self, items, *, is_answer_lost=False):
        if not await self._post("a batch" if len(items) > 1 else "one item", items):
            return False
        evidence, now = self._evidence, self._world.now()
        for item in items:
            self._accepted.append((now, item))
            if payout := evidence.payouts.get(item["pspReference"]):
                payout.told.append(now)
            if item["eventCode"] == "AUTHORISATION" and self._world.features.webhook_password:
                evidence.vouched[item["pspReference"]].append(now)
        if not is_answer_lost:
            self._waiting = [item for item in self._waiting if item not in items]
        return True

    async def _post(self, what, items, *, knows_password=True):
        """Whether it was answered with a 2xx."""
        headers = self._side.sandbox.sign({"notificationItems": []}, HMAC_KEY).headers
        headers = {name.lower(): value for name, value in headers.items() if knows_password}
        wrapped = [{"NotificationRequestItem": item} for item in items]
        body = json.dumps({"live": "false", "notificationItems": wrapped}).encode()

        async def work(context):
            read = context.processors["adyen"].read_webhook
            events = await read(headers, body, HMAC_KEY, "", context.clock())
            await webhooks.receive(context, "adyen", events)
            return {"status": "accepted"}

        call = await self._call("webhook", "adyen", work)
        is_accepted = bool(call and call.receipt)
        about = [(item["eventCode"], item["success"], item["pspReference"]) for item in items]
        self._world.note("adyen", f"{what}, {'accepted' if is_accepted else 'not accepted'}", about)
        return is_accepted
