"""A large account's first import takes minutes, and refunds do not wait for it."""

from datetime import timedelta

import pytest

from gateway.pipeline import readiness
from gateway.processors.stripe import refunds
from gateway.reconcile import sweep, sync
from gateway.sandbox import ErrorBeforeCommit
from tests.helpers.billing import bill, note, note_in_the_dashboard
from tests.helpers.checks import code, details, message
from tests.helpers.clock import eventually
from tests.helpers.console import reload
from tests.helpers.shop import KETTLES, MUG
from tests.helpers.square import SquareSide

ONE_A_MONTH = {"id": "one-a-month", "when": "customer.refunds_30d >= 1", "action": "step_up"}


@pytest.fixture
def finish_import(monkeypatch):
    """Until it is called, the import makes no progress."""
    real = sync._import

    async def stalled(*_):
        pass

    monkeypatch.setattr(sync, "_import", stalled)
    monkeypatch.setattr(sweep, "_ROUND_SECONDS", 0)
    monkeypatch.setattr(readiness, "_TIMEOUT_SECONDS", 0.1)
    return lambda: monkeypatch.setattr(sync, "_import", real)


def start(deployment, **changes):
    deployment.start(wait=False, **{"rules": [ONE_A_MONTH], **changes})
    eventually(lambda: deployment.runtime.context.readiness.caught_up)
    return deployment


def lose_ledger(gateway, request):
    gateway.stop()
    for file in gateway.ledger_path.parent.glob("ledger.db*"):
        file.unlink()
    request.getfixturevalue("finish_import")


def ago(deployment, **span):
    return int((deployment.clock() - timedelta(**span)).timestamp())


def customer_refunded(deployment, days_ago):
    customer = deployment.stripe.add_customer()
    charge = deployment.stripe.add_charge(
        5000, customer=customer, created=ago(deployment, days=200)
    )
    deployment.stripe.add_refund(charge, 1000, created=ago(deployment, days=days_ago))
    return customer


def customers_read(gateway):
    return [r.params["customer"] for r in gateway.stripe.requests if r.path == "/v1/charges"]


def test_a_customers_own_history_is_read_once_on_demand(deployment, finish_import):
    lately, long_ago = customer_refunded(deployment, 20), customer_refunded(deployment, 40)
    gateway = start(deployment)

    assert code(gateway.refund(gateway.stripe.add_charge(700, customer=long_ago))) == "paid"
    held = gateway.hold(gateway.stripe.add_charge(800, customer=lately))
    gateway.hold(gateway.stripe.add_charge(900, customer=lately))

    assert gateway.record(held).evaluation.decision.facts["customer.refunded_90d_usd"] == 10
    assert gateway.paid() == [1000, 1000, 700]
    assert customers_read(gateway) == [long_ago["id"], lately["id"]]
    finish_import()
    eventually(lambda: gateway.runtime.context.readiness.is_complete)
    assert gateway.sql("SELECT COUNT(*) FROM movements WHERE request_id IS NULL") == [(2,)]
    assert gateway.alerts() == []


@pytest.mark.parametrize("rules", [[ONE_A_MONTH], []], ids=["with the history", "without it"])
def test_a_credit_note_from_the_dashboard_counts_meanwhile(deployment, finish_import, rules):
    invoice = bill(deployment, 9000)
    note_in_the_dashboard(deployment, invoice, amount=6000, credit_amount=6000)
    deployment.clock.advance(days=10)
    gateway = start(deployment, rules=rules)

    assert code(gateway.refund(invoice["charge"], 4000)) == "amount_too_large"
    assert gateway.paid() == []


@pytest.mark.parametrize("payer", ["a guest", "a customer with too many charges"])
def test_a_rule_matches_where_it_cannot_be_read(deployment, finish_import, monkeypatch, payer):
    monkeypatch.setattr(refunds, "_MOST_CHARGES", 0)
    customer = None if payer == "a guest" else deployment.stripe.add_customer()
    gateway = start(deployment)

    held = gateway.refund(gateway.stripe.add_charge(700, customer=customer))

    assert (code(held), details(held)["rules"]) == ("approval_pending", ["one-a-month"])
    assert gateway.paid() == []
    finish_import()
    eventually(lambda: gateway.runtime.context.readiness.is_complete)
    assert code(gateway.refund(gateway.stripe.add_charge(800))) == "paid"


def test_a_history_that_fails_to_load_can_be_asked_for_again(deployment, finish_import):
    gateway = start(deployment)
    charge = gateway.stripe.add_charge(700, customer=gateway.stripe.add_customer())
    gateway.stripe.inject(ErrorBeforeCommit(500), method="GET", path="/v1/credit_notes")

    assert code(gateway.refund(charge, key="one")) == "gateway_unavailable"
    assert code(gateway.refund(charge, key="one")) == "paid"


def test_rules_that_need_no_history_read_none(deployment, finish_import):
    gateway = start(deployment, rules=[])

    charge = gateway.stripe.add_charge(700, customer=gateway.stripe.add_customer())

    assert (code(gateway.refund(charge)), customers_read(gateway)) == ("paid", [])


def test_it_is_ready_once_the_import_has_proved_long(deployment, finish_import, monkeypatch):
    monkeypatch.setattr(readiness, "_BRIEF_IMPORT_SECONDS", 3600)
    gateway = start(deployment)
    eventually(lambda: "importing" in gateway.http.get("/readyz").text)
    assert gateway.http.get("/readyz").status_code == 503

    monkeypatch.setattr(readiness, "_BRIEF_IMPORT_SECONDS", 0)

    probe = gateway.http.get("/readyz")
    assert (probe.status_code, "degraded: importing" in probe.text) == (200, True)


@pytest.mark.sqlite_only
def test_a_sweep_finds_all_that_a_lost_ledger_had_sent_this_month(deployment, request):
    caps = {"monthly": "100 USD"}
    gateway = deployment.start(agent={"packs": [], "caps": caps})
    shared = gateway.stripe.add_charge(10**6)
    for number in range(700):
        # Some share a second with the gateway's own, and so may the edge of a stretch.
        gateway.clock.advance(seconds=number % 3 * 60)
        gateway.stripe.add_refund(gateway.stripe.add_charge(1) if number % 100 else shared, 1)
        if number % 70 == 29:
            assert code(gateway.refund(gateway.stripe.add_charge(1000))) == "paid"
    gateway.clock.advance(days=1)
    lose_ledger(gateway, request)
    gateway.stripe.requests.clear()

    start(gateway, agent={"packs": [], "caps": caps})

    assert (gateway.reserved(), gateway.sql("SELECT COUNT(*) FROM movements")) == (10_000, [(10,)])
    assert code(gateway.refund(gateway.stripe.add_charge(1))) == "refund_denied"
    periods = {
        r.params["created"]["gte"] for r in gateway.stripe.requests if r.path == "/v1/refunds"
    }
    assert len(periods) > 6


@pytest.mark.sqlite_only
@pytest.mark.parametrize("by", ["a restart", "a reload"])
def test_a_cap_that_is_added_meanwhile_is_swept_for_too(deployment, request, by):
    gateway = deployment.start()
    gateway.refund(gateway.stripe.add_charge(9000))
    gateway.clock.advance(days=3)
    gateway.stripe.add_refund(gateway.stripe.add_charge(1), 1)
    lose_ledger(gateway, request)
    start(gateway, rules=[])

    gateway.configure(agent={"caps": {"rolling": [{"window": "7d", "amount": "100 USD"}]}})
    (reload if by == "a reload" else start)(gateway)
    eventually(lambda: gateway.runtime.context.readiness.caught_up)

    assert code(gateway.refund(gateway.stripe.add_charge(9000))) == "refund_denied"


@pytest.mark.sqlite_only
def test_a_line_that_a_lost_ledger_paid_is_not_paid_again_meanwhile(deployment, request):
    shop, mug = deployment.add_shop(), {"gateway_items": "B2:1"}
    gateway = deployment.start()
    whole, (first, second) = shop.sell(), shop.sell_in_two()
    assert [code(gateway.refund(one, 1200, metadata=mug)) for one in (whole, first)] == ["paid"] * 2
    gateway.clock.advance(days=40)
    lose_ledger(gateway, request)
    start(gateway, rules=[])

    again = [code(gateway.refund(one, 1200, metadata=mug)) for one in (whole, second)]

    assert (again, gateway.paid()) == (["refund_denied", "approval_pending"], [1200, 1200])


@pytest.mark.sqlite_only
def test_nor_is_one_that_it_paid_by_credit_note(deployment, request):
    shop, invoice = deployment.add_shop(), bill(deployment, 10_200)
    shop.sandbox.add_order(invoice["charge"], [KETTLES, MUG], currency="USD")
    gateway, mug = deployment.start(), {"metadata[gateway_items]": "B2:1"}
    assert code(note(gateway, invoice, amount=1200, credit_amount=1200, **mug)) == "paid"
    gateway.clock.advance(days=40)
    lose_ledger(gateway, request)
    start(gateway, rules=[])

    again = gateway.refund(invoice["charge"], 1200, **mug)

    assert (code(again), gateway.paid()) == ("gateway_unavailable", [])


def test_a_reload_that_widens_no_cap_stops_no_refund(deployment, finish_import):
    gateway = start(deployment, rules=[])
    gateway.stripe.inject(ErrorBeforeCommit(500), method="GET", path="/v1/refunds", times=None)

    reload(gateway)

    assert code(gateway.refund(gateway.stripe.add_charge(700))) == "paid"


def test_a_denial_for_want_of_history_says_that_it_may_be_asked_again(deployment, finish_import):
    gateway = start(deployment, rules=[ONE_A_MONTH | {"action": "deny"}])

    said = message(gateway.refund(gateway.stripe.add_charge(700)))

    assert "earlier refunds can be read just now" in said
    assert "You may ask again later" in said


def test_the_import_of_an_added_processor_denies_nobody(deployment, request):
    gateway = deployment.start(rules=[ONE_A_MONTH | {"action": "deny"}])
    charge = gateway.stripe.add_charge(700, email="pat@shop.example")
    finish_import = request.getfixturevalue("finish_import")
    with SquareSide(deployment):
        reload(gateway)
        eventually(lambda: len(gateway.runtime.context.readiness.caught_up) == 2)

        assert code(gateway.refund(charge, key="one")) == "gateway_unavailable"
        finish_import()
        eventually(lambda: gateway.runtime.context.readiness.is_complete)
        assert code(gateway.refund(charge, key="one")) == "paid"


def test_a_recheck_meanwhile_counts_a_credit_note_once(deployment, request):
    invoice, gateway = bill(deployment, 30_000), deployment.start()
    note(gateway, invoice, amount=6000, refund_amount=2000, credit_amount=4000)
    held = gateway.hold(invoice["charge"], 24_000)
    request.getfixturevalue("finish_import")
    gateway.sql("UPDATE feeds SET imported_at = NULL")
    gateway.start(wait=False)
    eventually(lambda: gateway.runtime.context.readiness.caught_up)

    gateway.approve(held)

    assert gateway.paid() == [2000, 24_000]
