"""An outage, a rate limit or one odd object harms only what needs it."""

import itertools
import logging
from datetime import timedelta

import pytest

from gateway.domain.time import Period
from gateway.reconcile import report
from gateway.sandbox import Delay, DropConnection, ErrorBeforeCommit, RateLimit
from gateway.sandbox.square import records as square_records
from gateway.sandbox.stripe import records as stripe_records
from tests.helpers.approvers import approve
from tests.helpers.billing import bill, note_in_the_dashboard
from tests.helpers.checks import code, details, message
from tests.helpers.clock import START, eventually
from tests.helpers.console import reload, sign_in, with_people
from tests.helpers.deployment import OVER_100
from tests.helpers.metrics import scrape
from tests.helpers.square import SquareSide

ONE_A_MONTH = {"id": "one-a-month", "when": "customer.refunds_30d >= 1", "action": "deny"}
LISTING = {"method": "GET", "path": "/v1/refunds"}
EVERY_READ = {"method": "GET", "path": "*", "times": None}


def refund_outside(deployment, days_ago, **charge):
    made = int((deployment.clock() - timedelta(days=days_ago)).timestamp())
    charge = deployment.stripe.add_charge(5000, created=made, **charge)
    return deployment.stripe.add_refund(charge, 1000, created=made)


def in_ledger(gateway):
    return gateway.sql("SELECT COUNT(*) FROM movements")[0][0]


def limit_every_third_page(stripe, times):
    for fault in itertools.islice(itertools.cycle([Delay(0), Delay(0), RateLimit()]), 3 * times):
        stripe.inject(fault, **LISTING)


def pages_read(stripe):
    listed = (r for r in stripe.requests if r.path == "/v1/refunds" and "created" in r.params)
    return [request.params.get("starting_after") for request in listed]


@pytest.mark.slow
def test_catching_up_and_the_review_go_on_from_the_page_that_failed(deployment):
    for _ in range(450):
        refund_outside(deployment, 5)
    limit_every_third_page(deployment.stripe, 100)

    gateway = deployment.start(wait=False, agent={"caps": {"monthly": "1000 USD"}})
    eventually(lambda: "so far" in gateway.http.get("/readyz").text)
    eventually(lambda: gateway.runtime.context.readiness.is_complete)
    assert in_ledger(gateway) == 450

    gateway.clock.advance(hours=6)
    reviewed = [(gateway.clock().timestamp() * 1000,)]
    eventually(lambda: gateway.sql("SELECT reviewed_at FROM feeds") == reviewed)


def test_a_review_that_is_interrupted_logs_how_far_it_has_got(deployment, caplog):
    for _ in range(150):
        refund_outside(deployment, 5)
    gateway = deployment.start(processors={"stripe": {"sync_interval": "24h"}})
    caplog.set_level(logging.INFO, "gateway")
    gateway.stripe.inject(Delay(0), **LISTING)
    gateway.stripe.inject(RateLimit(), times=None, **LISTING)

    gateway.clock.advance(hours=6)

    def progress():
        lines = (line.fields for line in caplog.records if line.msg == "history_read")
        return [line["refunds"] for line in lines if line["read"] == "review"]

    assert eventually(progress)[0] == 100


def test_a_restart_goes_on_from_the_page_that_failed(deployment):
    deployment.start().stop()
    for _ in range(150):
        refund_outside(deployment, 0)
    deployment.stripe.inject(Delay(0), **LISTING)
    deployment.stripe.inject(RateLimit(), times=None, **LISTING)
    gateway = deployment.start(wait=False)
    eventually(lambda: "(100 refunds so far), which" in gateway.http.get("/readyz").text)
    gateway.stop()
    gateway.stripe.clear_faults()
    gateway.stripe.requests.clear()

    gateway.start(wait=False)
    eventually(lambda: gateway.http.get("/readyz").is_success)

    assert pages_read(gateway.stripe)[0] is not None
    assert in_ledger(gateway) == 150


@pytest.fixture
def spoil(monkeypatch):
    """Have a sandbox show some fields of one record as null. Emptying the result mends them."""
    spoilt = {}

    def spoil(record_type, record_id, *names):
        render = record_type.render

        def spoiling(record):
            return render(record) | dict.fromkeys(spoilt.get(record.id, ()))

        monkeypatch.setattr(record_type, "render", spoiling)
        spoilt[record_id] = names
        return spoilt

    return spoil


@pytest.mark.both_databases
@pytest.mark.parametrize("odd", ["charge", "refund"])
def test_an_odd_object_is_set_aside_and_only_its_customer_fails_closed(deployment, spoil, odd):
    customer = deployment.stripe.add_customer()["id"]
    refund = refund_outside(deployment, 40, customer=customer)
    refund_outside(deployment, 41)
    if odd == "charge":
        spoilt = spoil(stripe_records.Charge, refund["charge"], "amount_captured")
    else:
        spoilt = spoil(stripe_records.Refund, refund["id"], "amount")

    gateway = with_people(deployment).start(rules=[ONE_A_MONTH])

    assert (gateway.alerts(), in_ledger(gateway)) == (["refund.unreadable"], 1)
    assert refund["id"] in sign_in(gateway).read("/attention")
    on_it = gateway.refund({"id": refund["charge"]}, 100)
    assert (code(on_it), refund["charge"] in message(on_it)) == ("gateway_unavailable", True)
    theirs = gateway.stripe.add_charge(5000, customer=customer)
    assert details(gateway.refund(theirs, 200))["rules"] == ["one-a-month"]
    assert code(gateway.refund(gateway.stripe.add_charge(300))) == "paid"

    spoilt.clear()
    gateway.clock.advance(hours=6)
    eventually(lambda: not gateway.alerts())
    assert code(gateway.refund(theirs, 200)) == "paid"


def test_the_log_names_an_odd_object_and_its_field(deployment, spoil, caplog):
    charge = refund_outside(deployment, 40)["charge"]
    spoil(stripe_records.Charge, charge, "amount_captured")

    deployment.start()

    logged = [line.fields for line in caplog.records if line.msg == "object_unreadable"]
    assert {"object": charge, "fields": "amount_captured"} in logged


def test_doctor_and_reconcile_name_an_odd_square_payment(square, deployment, spoil, cli):
    payment = square.add_payment(5000)
    refund = square.add_refund(payment["id"], 1000)
    spoil(square_records.Payment, payment["id"], "total_money")
    gateway = deployment.start()

    period = Period(START, START + timedelta(days=1))
    found = gateway.run(report.reconcile(gateway.runtime.context, period, repair=True))

    assert [(one.problem, one.refund_id) for one in found.remaining] == [
        ("unreadable", refund["id"])
    ]
    said = " ".join(cli("doctor", "--config", str(gateway.config_path)).stdout.split())
    assert f"{refund['id']} is set aside" in said
    assert f"{payment['id']} is not as the gateway expects (total_money)" in said


def test_an_odd_square_customer_stops_no_other(square, deployment, spoil):
    customer = square.add_customer()
    square.add_refund(square.add_payment(5000, customer=customer)["id"], 1000)
    spoil(square_records.Customer, customer["id"], "id")
    gateway = deployment.start()

    square.refund(square.add_payment(700), 700)

    assert (square.paid(), gateway.alerts()) == ([1000, 700], ["refund.unreadable"])


def test_odd_events_do_not_stop_catching_up(gateway, monkeypatch):
    path = f"/v1/customers/{gateway.stripe.add_customer()['id']}/balance_transactions"
    gateway.call("POST", path, data={"amount": -100, "currency": "usd"}).raise_for_status()
    render = stripe_records.Event.render
    monkeypatch.setattr(stripe_records.Event, "render", lambda one: render(one) | {"data": None})

    gateway.stop()
    gateway.start().refund(gateway.stripe.add_charge(500))

    assert gateway.paid() == [500]


def note_on_a_failing_invoice(deployment):
    invoice = bill(deployment, 9000)
    note_in_the_dashboard(deployment, invoice, amount=1000, credit_amount=1000)
    path = f"/v1/invoices/{invoice['id']}"
    deployment.stripe.inject(ErrorBeforeCommit(500), method="GET", path=path, times=None)
    return invoice


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("gateway.pipeline.backoff._FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr("gateway.pipeline.backoff._LONGEST_WAIT_SECONDS", 0.01)


def test_notes_whose_invoices_keep_failing_are_set_aside(deployment, no_backoff):
    invoice = note_on_a_failing_invoice(deployment)
    gateway = deployment.start(rules=[ONE_A_MONTH], wait=False)
    eventually(lambda: gateway.runtime.context.readiness.failed_objects)
    note_on_a_failing_invoice(deployment)  # Its count is out of step with the first's.
    other = gateway.stripe.add_charge(500)

    eventually(lambda: code(gateway.refund(other)) == "paid")

    assert details(gateway.refund(invoice["charge"]))["rules"] == ["one-a-month"]
    assert (gateway.paid(), set(gateway.alerts())) == ([500], {"refund.unreadable"})


def test_the_review_takes_back_an_old_note_that_was_set_aside(deployment, no_backoff):
    deployment.clock.advance(days=-60)
    note_on_a_failing_invoice(deployment)
    deployment.clock.advance(days=60)
    gateway = deployment.start()
    assert gateway.alerts() == ["refund.unreadable"]
    gateway.stripe.clear_faults()

    gateway.clock.advance(hours=6)

    eventually(lambda: not gateway.alerts())
    assert in_ledger(gateway) == 1


@pytest.mark.parametrize("caps", [None, {"daily": "500 USD"}], ids=["own caps", "shared caps"])
def test_a_processor_that_is_added_while_down_stops_no_other(deployment, caps):
    gateway = deployment.start(rules=[ONE_A_MONTH], agent={"processors": ["stripe"]}, caps=caps)
    with SquareSide(deployment) as square:
        square.inject(ErrorBeforeCommit(500), **EVERY_READ)
        reload(gateway)

        assert code(gateway.refund(gateway.stripe.add_charge(100))) == "paid"
        # By their address, this customer may have had a refund at Square.
        known = gateway.stripe.add_charge(200, email="pat@shop.example")
        assert details(gateway.refund(known))["rules"] == ["one-a-month"]
        probe = gateway.http.get("/readyz")
        assert (probe.status_code, "degraded: importing" in probe.text) == (200, True)

        square.clear_faults()
        eventually(lambda: gateway.runtime.context.readiness.is_complete)
        assert code(gateway.refund(known)) == "paid"


def test_an_account_that_has_never_been_read_shows_so(square, deployment, no_backoff, caplog):
    deployment.add_key("operator", "ops")
    square.inject(ErrorBeforeCommit(500), **EVERY_READ)
    gateway = deployment.start(wait=False)

    def stalled():
        return [line.fields["worker"] for line in caplog.records if line.msg == "worker_stalled"]

    eventually(lambda: "history (square)" in stalled())
    eventually(lambda: scrape(gateway)["synced_timestamp_seconds", "", "stripe"])
    assert scrape(gateway)["synced_timestamp_seconds", "", "square"] == 0


def test_an_outage_elsewhere_does_not_end_a_hold_that_a_rule_would_pass(deployment):
    gateway = deployment.start(rules=[OVER_100, ONE_A_MONTH], agent={"processors": ["stripe"]})
    held = gateway.hold(gateway.stripe.add_charge(20000, email="pat@shop.example"))
    with SquareSide(deployment) as square:
        square.inject(ErrorBeforeCommit(500), **EVERY_READ)
        reload(gateway)

        assert approve(gateway, held, "finance").record.state == "held"

        square.clear_faults()
        eventually(lambda: gateway.runtime.context.readiness.is_complete)
        approve(gateway, held, "finance")
    assert gateway.paid() == [20000]


def test_a_hanging_processor_stalls_no_job_of_another(square, deployment):
    deployment.configure(
        processors={"square": {"timeout": "120s"}}, agent={"processors": ["stripe"]}
    )
    gateway = deployment.start()
    payment = square.add_payment(5000, refund_status="PENDING")
    square.refund(payment, 1000, agent="billing-bot")
    square.inject(Delay(120), **EVERY_READ)
    square.requests.clear()
    gateway.clock.advance(minutes=15)
    eventually(lambda: len(square.requests) >= 2)  # Its sync, and the look at its pending refund.

    gateway.stripe.inject(DropConnection())
    gateway.refund(gateway.stripe.add_charge(2000))
    refund_outside(gateway, 0)
    gateway.pass_time(
        lambda: len(gateway.paid()) == 2 and "refund.bypassed" in gateway.alerts(), minutes=1
    )

    assert "refund.bypassed" in gateway.alerts()


def test_a_hanging_processor_does_not_stall_anothers_import(square, deployment):
    for _ in range(3):
        refund_outside(deployment, 50)
    deployment.stripe.inject(RateLimit(), **LISTING)
    square.inject(Delay(120), **EVERY_READ)

    gateway = deployment.start(wait=False, processors={"square": {"timeout": "120s"}})

    eventually(lambda: in_ledger(gateway) == 3)
    eventually(lambda: "stripe" not in gateway.http.get("/readyz").text)


def test_a_start_with_one_processor_down_serves_the_agents_that_do_not_need_it(square, deployment):
    square.inject(ErrorBeforeCommit(500), **EVERY_READ)

    gateway = deployment.start(wait=False, agent={"processors": ["stripe"]})

    eventually(lambda: gateway.http.get("/readyz").is_success)
    assert code(gateway.refund(gateway.stripe.add_charge(100))) == "paid"
    eventually(lambda: "the job `history (square)` has failed" in gateway.http.get("/readyz").text)
