"""A busy payer's history, from running totals, is the one that their rows give."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from gateway.domain.actions import Action, Gift, Verb
from gateway.domain.history import Lookback, merge_history
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.payments import HashedPayer, Payer, Payment
from gateway.domain.states import NEXT_STATES, RESERVED, State
from gateway.ledger import payer_totals, postings
from gateway.ledger.admin import verification
from gateway.ledger.histories import Lookup
from tests.helpers.ledgers import EACH_DATABASE, Store
from tests.ledger.test_sqlite import sent

NOW = datetime(2026, 3, 17, 13, 7, 41, 123000, tzinfo=UTC)
NOTHING = Money(0, "USD")


def near_an_edge(rng):
    reach = rng.choice([1, 1000, 20 * 60_000, 30 * 3_600_000])
    edge = rng.choice([*Lookback.starts(NOW), NOW])
    return edge + timedelta(milliseconds=rng.randint(-reach, reach))


def any_movement(rng, number):
    amount = Money(rng.randint(1, 9999), rng.choice(["USD", "EUR"]))
    payment = rng.randrange(12)
    movement = replace(
        sent(number, 1, near_an_edge(rng)),
        amount=amount if payment > 2 else Money(amount.minor, "USD"),
        payment_id=f"ch_{payment}",
        processor_id="stripe" if payment < 9 else "square",
        payer_key=rng.choice(["payer"] * 5 + ["other"]),
        email_key=rng.choice(["address", None]),
    )
    if rng.random() < 0.15:
        action, gives = Action(next(iter(Verb)), "sub_1"), rng.choice(list(Gift))
        movement = replace(movement, kind=Kind.ACTION, action=action, gives=gives)
    return replace(movement, state=State.HELD, sent_at=None) if rng.random() < 0.3 else movement


def write_some(tx, rng, movements, count):
    for _ in range(count):
        postings._insert_movement(tx, new := any_movement(rng, len(movements)), 0)
        movements.append(new)
        before = movements[index := rng.randrange(len(movements))]
        after = replace(
            before, state=rng.choice(sorted({before.state, *NEXT_STATES[before.state]}))
        )
        if before.state not in RESERVED and after.state in RESERVED:
            less = Money(rng.randint(1, before.amount.minor), before.amount.currency)
            after = replace(after, sent_at=near_an_edge(rng), amount=less)
        postings.update_movement(tx, before, after)
        movements[index] = after


def as_rules_see_it(history):
    sums = Counter()
    for period in Lookback:
        for one in history.on_other_payments:
            if one.at >= period.start(NOW):
                key = (period, one.processor_id, one.amount.currency)
                sums.update({(*key, "count"): one.count, (*key, "minor"): one.amount.minor})
    actions = {one.id for one in history.actions}
    return +sums, actions, set(history.on_payment), history.remainder


@pytest.mark.parametrize("database", EACH_DATABASE)
async def test_totals_give_what_the_rows_do_and_stay_equal_to_them(tmp_path, database):
    def histories(tx, movements, *, is_busy):
        for payment_id, payer in (("ch_0", Payer()), ("ch_1", Payer(hashed=HashedPayer()))):
            payment = Payment(
                processor_id="stripe",
                id=payment_id,
                captured=Money(10**7, "USD"),
                refunded=NOTHING,
                created_at=NOW,
                payer=payer,
            )
            lookup = Lookup(payment, "payer", "address", NOW)
            own = [one.id for one in movements[:8] if one.payer_key == "payer"]
            assert tx.read(lookup.is_busy()) is is_busy
            related = tx.read(lookup.beside_totals(own) if is_busy else lookup.in_full())
            subtotals = tx.read(lookup.subtotals(related)) if is_busy else []
            yield merge_history(payment, related.movements, subtotals, leave_out=own)

    def compare(tx, seed):
        rng, movements = random.Random(seed), []
        write_some(tx, rng, movements, 60)
        payer_totals.start(tx, "payer")
        write_some(tx, rng, movements, 60)
        by_totals = list(histories(tx, movements, is_busy=True))
        tx.execute("DELETE FROM payer_totals")
        return by_totals, list(histories(tx, movements, is_busy=False))

    store = Store(tmp_path, database)
    async with store.open() as ledger:
        for seed in range(12 if database == "sqlite" else 3):
            by_totals, by_rows = await ledger.rehearse(lambda tx, seed=seed: compare(tx, seed))

            assert list(map(as_rules_see_it, by_totals)) == list(map(as_rules_see_it, by_rows))
            assert any(one.count > 1 for one in by_totals[0].on_other_payments)


async def test_verify_finds_totals_that_differ_from_the_rows(tmp_path):
    def write(tx):
        postings._insert_movement(tx, sent(1, 500, NOW), 0)
        payer_totals.start(tx, "payer")

    def problems():
        with store.snapshot() as snapshot:
            found = verification.verify(snapshot, None).problems
        return [one.message for one in found if one.check == "usage"]

    store = Store(tmp_path, "sqlite")
    async with store.open() as ledger:
        await ledger.write(write)
    assert problems() == []

    store.sql("UPDATE payer_totals SET amount = 1")

    assert ["the total of the payer" in message for message in problems()] == [True, True]


def test_no_read_goes_through_all_of_a_payers_rows(deployment):
    if deployment.store.url:
        pytest.skip("It reads SQLite's plans.")
    payment = Payment(processor_id="s", id="ch", captured=NOTHING, refunded=NOTHING, created_at=NOW)
    lookup, gateway = Lookup(payment, "payer", "address", NOW), deployment.start()
    in_full = lookup.in_full()

    for query in (in_full, lookup.beside_totals(["a"]), lookup.subtotals(in_full.read_rows([]))):
        plan = [row[3] for row in gateway.sql(f"EXPLAIN QUERY PLAN {query.sql}", *query.params)]

        assert not [step for step in plan if step.startswith("SCAN movements")], plan
        assert not [step for step in plan if "movements_by_payer (payer_key=?)" in step], plan
