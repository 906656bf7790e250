"""The shop's endpoint, its orders, and the ways in which it fails to tell of them."""

import asyncio
import json
from math import inf

import httpx

from gateway.sandbox import Response, ShopSandbox
from tests.system.simulation.evidence import SHOP_TIMEOUT, Goods, Order

SHIPPING = "shipping"
SKUS = ("A1", "B2", "C3")
STATUSES = ("delivered", "delivered", "shipped", "unfulfilled", "cancelled")
FAULTS = ("down", "too slow", "dropped", "500", "not JSON", "another currency", "too cheap")

# Quantities, and what was paid for the line. Most do not divide, and some cost what others do.
_LINES = ((1, 40_00), (1, 59_99), (2, 40_00), (2, 79_99), (3, 100_00), (3, 62_00), (7, 130_01))


class Shop:
    def __init__(self, world):
        self._world = world
        self.sandbox = ShopSandbox(clock=None)
        self.orders = []
        # The fault that every call meets, while the shop is out.
        self.outage = None
        # By order.
        self._lines = {}

    def take_order(self, currency):
        world, rng = self._world, self._world.rng
        sold = [(sku, *rng.choice(_LINES)) for sku in SKUS[: rng.randint(2, 3)]]
        if world.chance(0.25):
            sold.append((SKUS[0], *rng.choice(_LINES)))
            world.note("orders", "with a sku on two lines")
        if world.chance(0.25):
            sold.append(("GIFT", 1, 0))
            world.note("orders", "with a free line")
        lines = [{"sku": sku, "quantity": units, "amount": paid} for sku, units, paid in sold]
        shipping, status = rng.choice([0, 4_99, 20_00]), rng.choice(STATUSES)
        made = self.sandbox.add_order(
            [], lines, status=status, currency=currency, shipping=shipping
        )
        goods = {}
        for sku, units, paid in [*sold, (SHIPPING, 1, shipping)] if shipping else sold:
            others = goods.get(sku, Goods(0, 0))
            goods[sku] = Goods(others.quantity + units, others.paid + paid)
        self.orders.append(order := Order(made["id"], goods, [(-inf, status, {})]))
        self._lines[order] = lines
        return order

    def report(self, order, status=None, refunded=()):
        """From now on. `refunded` has new figures, by sku."""
        _, old_status, old_figures = order.reports[-1]
        status, figures = status or old_status, old_figures | dict(refunded)
        order.reports.append((self._world.now(), status, figures))
        unplaced = dict(figures)
        for line in self._lines[order]:
            if line["sku"] in unplaced:
                line["refunded_amount"] = min(line["amount"], unplaced[line["sku"]])
                unplaced[line["sku"]] -= line["refunded_amount"]
        self.sandbox.change_order(
            order.id, status=status, lines=list(map(dict, self._lines[order]))
        )

    async def answer(self, request, hazards, call):
        """`call` is what the gateway is working on. `None` is a connection that was closed."""
        world, fault = self._world, self.outage
        if not fault and world.chance(hazards.shop_fault):
            fault = world.rng.choice([*FAULTS, "slow"])
        world.note("shop's answers", fault or "good")
        if fault == "down":
            raise httpx.ConnectError("refused")
        await asyncio.sleep(world.latency())
        response = self.sandbox.handle(request)
        await asyncio.sleep({"slow": SHOP_TIMEOUT / 2, "too slow": SHOP_TIMEOUT * 2}.get(fault, 0))
        payment = json.loads(request.body)["payment"]["id"]
        purchase = world.evidence.purchases.get(payment)
        if fault == "too cheap" and purchase and purchase.is_pending:
            fault = "500"  # With nothing captured, no order is too cheap to be believed.
        if fault in FAULTS:
            return _spoilt(response, fault)
        call.orders_read.add(payment)
        return response


def _spoilt(response, fault):
    line = {"sku": SKUS[0], "quantity": 1, "amount": 1}
    order = json.loads(response.body)["order"] or {"id": "1", "status": "shipped", "lines": [line]}
    return {
        "too slow": response,
        "dropped": None,
        "500": Response(500, {}, response.body),
        "not JSON": Response(200, {}, b"<html>Back soon</html>"),
        "another currency": Response.from_json(200, {"order": order | {"currency": "GBP"}}),
        "too cheap": Response.from_json(200, {"order": order | {"lines": [line]}}),
    }[fault]
