"""On PostgreSQL a group of writes reads ahead, and each still sees what the others have done."""

import asyncio
import threading

import pytest

from gateway.ledger import LedgerUnavailable
from gateway.ledger.db.postgres.transaction import SharedTransaction
from gateway.ledger.db.sql import Query
from tests.helpers.checks import at_once, code
from tests.helpers.clock import eventually
from tests.helpers.deployment import Deployment
from tests.helpers.ledgers import COUNTER, NAMES, Store, increment, note

pytestmark = pytest.mark.postgres

EVERY_CAP = {
    "hourly": "900 USD",
    "monthly": "9000 USD",
    "open_holds": 5,
    "rolling": [{"window": "24h", "amount": "100 USD"}],
}


@pytest.fixture
def gateway(tmp_path):
    deployment = Deployment(tmp_path, "postgresql")
    deployment.add_shop()
    # Away from the turn of a minute, at which a rolling cap's statement changes.
    deployment.clock.advance(seconds=20)
    once = {"id": "once", "when": "customer.refunds_30d >= 1", "action": "deny"}
    yield deployment.start(agent={"caps": EVERY_CAP}, rules=[once])
    deployment.close()


@pytest.fixture
def waits(monkeypatch):
    """The statements that a refund's transactions waited for, besides their first and last."""
    waited, send = [], SharedTransaction.send

    def noting(group, *ending):
        if not ending and group.writes[-1].ahead:
            waited.append(group._unsent[-1].sql)
        return send(group, *ending)

    monkeypatch.setattr(SharedTransaction, "send", noting)
    return waited


def in_one_group(gateway, ask, items):
    """The writer is kept busy until every request's first transaction is waiting."""
    ledger, busy, queued = gateway.runtime.context.ledger, threading.Event(), threading.Event()

    def block(tx):
        busy.set()
        queued.wait(20)

    def take(item):
        if item is items:
            return gateway.run(ledger.write(block))
        busy.wait(20)
        if item is not None:
            return code(ask(item))
        waiting = ledger._engine.writer._queue
        eventually(lambda: sum(bool(one.ahead) for one in waiting.copy()) == len(items))
        return queued.set()

    return sorted(filter(None, at_once(take, [items, None, *items])))


def test_refunds_that_share_a_group_wait_for_nothing_and_keep_to_the_cap(gateway, waits):
    mug = {"sku": "B2", "quantity": 1, "amount": 3000}
    charges = [gateway.shop.sell(mug) for _ in range(3)]

    def claim(charge):
        return gateway.refund(charge, key=charge["id"], metadata={"gateway_items": "B2:1"})

    assert in_one_group(gateway, claim, charges) == ["paid"] * 3
    assert waits == []

    small = [gateway.stripe.add_charge(400) for _ in range(4)]
    assert in_one_group(gateway, gateway.refund, small) == ["paid"] * 2 + ["refund_denied"] * 2
    assert sum(gateway.paid()) == 9800


def test_a_customer_and_an_orders_line_are_paid_once_within_a_group(gateway):
    customer = gateway.stripe.add_customer()
    theirs = [gateway.stripe.add_charge(100, customer=customer) for _ in range(3)]
    assert in_one_group(gateway, gateway.refund, theirs) == ["paid", *["refund_denied"] * 2]

    def claim(charge):
        return gateway.refund(charge, 1200, metadata={"gateway_items": "B2:1"})

    halves = gateway.shop.sell_in_two(second_payer="bob@example.com")
    assert in_one_group(gateway, claim, halves) == ["paid", "refund_denied"]
    assert gateway.paid() == [100, 1200]


async def test_an_answer_is_dropped_by_any_write_that_has_not_said_what_it_changes(tmp_path):
    async with Store(tmp_path, "postgresql").open() as ledger:
        counts = await asyncio.gather(
            *(ledger.write(increment, lambda: [COUNTER]) for _ in range(9))
        )

    assert counts == list(range(1, 10))


async def test_a_read_or_a_statement_that_fails_fails_only_its_own_write(tmp_path):
    broken, missing = Query("SELECT * FROM no_such_table", (), list), KeyError("no row")

    unbindable = Query("SELECT 1 FROM movements WHERE payment_id = ?", ["\ud800"], bool)

    def update_nothing(tx):
        note("undone")(tx)
        tx.post("UPDATE ledger_values SET value = '' WHERE name = ?", ["none"], if_no_row=missing)

    async with Store(tmp_path, "postgresql").open() as ledger:
        results = await asyncio.gather(
            ledger.write(note("a"), lambda: [NAMES]),
            ledger.write(lambda tx: tx.read(broken), lambda: [broken]),
            ledger.write(update_nothing),
            ledger.write(lambda tx: tx.read(unbindable), lambda: [unbindable]),
            ledger.write(note("b")),
            return_exceptions=True,
        )

        assert (type(results[1]), results[2]) == (LedgerUnavailable, missing)
        assert isinstance(results[3], UnicodeError)
        assert await ledger.read(NAMES) == ["a", "b"]
