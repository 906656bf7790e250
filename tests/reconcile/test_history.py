"""Refunds that the ledger did not see being made: earlier ones, outside ones, and lost ones."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from gateway.config import load_config
from gateway.pipeline import holds
from gateway.reconcile import report, sync
from gateway.sandbox import Delay, ErrorBeforeCommit, SandboxServer, StripeSandbox
from tests.helpers.checks import at_once, code, details
from tests.helpers.clock import eventually
from tests.helpers.deployment import OTHER_AGENT, is_sync

pytestmark = pytest.mark.both_databases

ONE_A_MONTH = {"id": "one-a-month", "when": "customer.refunds_30d >= 1", "action": "deny"}
LISTING = {"method": "GET", "path": "/v1/refunds"}


def days_ago(deployment, days):
    return int((deployment.clock() - timedelta(days=days)).timestamp())


def refund_outside(deployment, days, **charge):
    made = days_ago(deployment, days)
    charge = deployment.stripe.add_charge(5000, created=made, **charge)
    return deployment.stripe.add_refund(charge, 1000, created=made)


def outside(deployment):
    query = "SELECT processor_refund_id FROM movements WHERE request_id IS NULL"
    return {refund_id for (refund_id,) in deployment.sql(query)}


def test_the_first_start_imports_ninety_days_into_history_and_no_cap(deployment):
    customer = deployment.stripe.add_customer()
    recent = [refund_outside(deployment, 1 + n % 89) for n in range(250)]
    recent.append(refund_outside(deployment, 10, customer=customer["id"]))
    refund_outside(deployment, 91)

    gateway = deployment.start(rules=[ONE_A_MONTH])

    assert outside(gateway) == {refund["id"] for refund in recent}
    assert (gateway.reserved(), gateway.reserved("*"), gateway.alerts()) == (0, 0, [])
    again = gateway.refund(gateway.stripe.add_charge(5000, customer=customer["id"]), 100)
    assert details(again)["rules"] == ["one-a-month"]


def test_an_import_goes_on_after_a_restart_from_the_page_that_failed(deployment):
    for n in range(150):
        refund_outside(deployment, 1 + n % 80)
    # The sweep, the sync and the first page are answered, and the second page is not.
    deployment.stripe.inject(Delay(0), times=3, **LISTING)
    deployment.stripe.inject(ErrorBeforeCommit(500), times=None, **LISTING)
    gateway = deployment.start(wait=False)

    eventually(lambda: "(100 so far)" in gateway.http.get("/readyz").text)

    gateway.stop()
    gateway.stripe.clear_faults()
    gateway.stripe.requests.clear()
    gateway.start(wait=False)
    eventually(lambda: gateway.runtime.context.readiness.is_complete)
    assert len(outside(gateway)) == 150
    # One read of refunds to catch up, and one for the page that was missing.
    assert [r.path for r in gateway.stripe.requests if is_sync(r)].count("/v1/refunds") == 2


@pytest.mark.slow
def test_polling_finds_a_refund_that_bypassed_the_gateway(gateway):
    refund = refund_outside(gateway, 0)

    gateway.clock.advance(minutes=15)

    assert eventually(lambda: outside(gateway)) == {refund["id"]}
    assert (gateway.alerts(), gateway.reserved()) == (["refund.bypassed"], 0)
    listed = json.loads(gateway.command("refunds", "list", "--outside", "--json").stdout)
    assert [(row["processor_refund_id"], row["bypassed"]) for row in listed] == [
        (refund["id"], True)
    ]
    assert "outside the gateway" in gateway.command("refunds", "show", refund["id"]).stdout


@pytest.mark.slow
def test_polling_stays_within_the_smallest_read_allowance(gateway):
    def synced_through():
        return gateway.sql("SELECT synced_through FROM feeds")[0][0]

    for _ in range(3):
        before = synced_through()
        gateway.clock.advance(minutes=14)
        gateway.run(sync.sync_due(gateway.runtime.context))
        assert synced_through() == before
        gateway.clock.advance(minutes=1)
        eventually(lambda before=before: synced_through() > before)

    assert len(gateway.stripe.requests) == 3 * 2  # Every 15 minutes is 5,760 a month, of 10,000.


def test_polling_finds_a_late_failure(callbacks, gateway):
    paid = gateway.refund(gateway.stripe.add_charge(5000), 2000).json()
    gateway.clock.advance(days=29)
    gateway.stripe.set_refund_status(paid, "failed", "expired_or_canceled_card")

    gateway.clock.advance(hours=6)

    assert [event["type"] for event in eventually(callbacks.events)] == ["refund.failed"]
    assert (gateway.states(), gateway.reserved()) == (["failed"], 0)
    assert gateway.alerts() == ["refund.failed_late"]


def test_a_copied_tag_does_not_hide_a_refund(gateway):
    charge = gateway.stripe.add_charge(5000)
    tag = gateway.refund(charge, 2000).json()["metadata"]
    copy = gateway.stripe.add_refund(charge, 2000, metadata=tag)

    gateway.clock.advance(minutes=15)

    assert eventually(lambda: outside(gateway)) == {copy["id"]}
    assert (gateway.reserved(), gateway.alerts()) == (2000, ["refund.bypassed"])


@pytest.fixture
def restore(deployment, tmp_path):
    """Takes a backup of a serving gateway now, and puts it back when called."""
    deployment.start(agent={"caps": {"daily": "250 USD"}})
    deployment.held = deployment.hold(deployment.stripe.add_charge(20000), 15000)
    copy = tmp_path / "backup.db"
    assert deployment.command("ledger", "backup", copy).returncode == 0

    def put_back(**options):
        deployment.stop()
        for file in deployment.ledger_path.parent.glob("ledger.db*"):
            file.unlink()
        shutil.copy(copy, deployment.ledger_path)
        return deployment.start(**options)

    return put_back


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_restored_gateway_counts_its_own_later_refunds_again(deployment, restore):
    charge = deployment.stripe.add_charge(9000)
    paid = deployment.refund(charge, 9000, metadata={"ticket": "7"}, reason="duplicate")
    deployment.refund(deployment.stripe.add_charge(500), agent=OTHER_AGENT)
    deployment.approve(deployment.held)
    deployment.clock.advance(hours=3)

    gateway = restore()

    assert (gateway.reserved(), gateway.reserved(OTHER_AGENT)) == (24000, 500)
    assert code(gateway.refund(gateway.stripe.add_charge(5000), 1001)) == "refund_denied"
    repeat = gateway.refund(charge, 9000, metadata={"ticket": "7"}, reason="duplicate")
    assert (code(repeat), details(repeat)["id"]) == ("duplicate_refund", paid.headers["Gateway-Id"])
    assert gateway.approve(gateway.held).status_code == 409
    assert gateway.paid() == [9000, 500, 15000]
    assert gateway.alerts() == ["refund.recovered", "refund.recovered", "refund.reopened"]
    assert gateway.command("ledger", "verify").returncode == 0


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_restored_gateway_sends_nothing_until_it_has_caught_up(deployment, restore):
    deployment.approve(deployment.held)
    deployment.stripe.inject(ErrorBeforeCommit(500), times=None, **LISTING)

    gateway = restore(wait=False)

    assert "catching up with stripe" in gateway.http.get("/readyz").text
    assert code(gateway.refund(gateway.stripe.add_charge(500))) == "gateway_unavailable"
    answers = at_once(
        lambda ask: ask(gateway.held),
        [
            gateway.approve,
            gateway.reject,
            lambda held: gateway.call("GET", f"/api/v1/refunds/{held}"),
        ],
    )
    assert [(one.status_code, "still catching up" in one.text) for one in answers] == [
        (503, True)
    ] * 3
    assert gateway.paid() == [15000]


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_restored_hold_that_was_paid_is_never_announced_as_expired(
    callbacks, deployment, restore
):
    deployment.approve(deployment.held)
    eventually(callbacks.events)
    deployment.clock.advance(days=4)
    deployment.stripe.inject(ErrorBeforeCommit(500), times=None, **LISTING)

    gateway = restore(wait=False)
    gateway.run(holds.expire_holds(gateway.runtime.context))
    gateway.stripe.clear_faults()

    eventually(lambda: gateway.states() == ["succeeded"])
    assert gateway.sql("SELECT kind FROM journal WHERE kind = 'expired'") == []


@pytest.mark.sqlite_only
def test_a_gateway_that_lost_its_whole_ledger_counts_today_before_it_sends(deployment):
    gateway = deployment.start(agent={"packs": [], "caps": {"daily": "100 USD"}})
    charge = gateway.stripe.add_charge(50000)
    gateway.refund(charge, 9000)
    gateway.clock.advance(hours=1)
    gateway.stop()
    for file in gateway.ledger_path.parent.glob("ledger.db*"):
        file.unlink()
    # The sweep and the sync are answered, and the import is not.
    gateway.stripe.inject(Delay(0), times=2, **LISTING)
    gateway.stripe.inject(ErrorBeforeCommit(500), times=None, **LISTING)

    gateway.start(wait=False)

    assert code(gateway.refund(gateway.stripe.add_charge(9000))) == "refund_denied"
    assert code(gateway.refund(charge, 9000)) == "duplicate_refund"


def test_a_reload_that_adds_an_account_is_not_made_ready_by_an_older_pass(gateway):
    before = gateway.runtime.context
    gateway.stripe.inject(ErrorBeforeCommit(500), times=None, **LISTING)
    config = load_config(gateway.configure(agent={"accounts": ["acct_1"]}).config_path)

    async def reload_during_a_pass():
        await gateway.runtime.reload(config)
        await sync.get_ready(before)
        return gateway.runtime.context.readiness.is_complete

    assert not gateway.run(reload_during_a_pass())


def reconcile(gateway, *options):
    done = gateway.command("reconcile", "--json", *options)
    found = json.loads(done.stdout)["differences"]
    return done.returncode, sorted((one["problem"], one["repaired"]) for one in found)


@pytest.fixture
def today(deployment):
    deployment.clock.set(datetime.now(UTC).isoformat())
    return deployment.start()


@pytest.mark.slow
def test_reconcile_lists_each_difference_and_repairs_what_it_can_prove(today):
    today.refund(today.stripe.add_charge(5000), 1000)
    today.stripe.set_refund_status(today.refund(today.stripe.add_charge(500)).json(), "failed")
    refund_outside(today, 3)
    differences = ["missing_from_ledger", "state_differs"]

    assert reconcile(today, "--dry-run") == (1, [(one, False) for one in differences])
    assert reconcile(today) == (0, [(one, True) for one in differences])
    assert reconcile(today) == (0, [])
    assert today.reserved() == 1000


@pytest.mark.slow
def test_reconcile_fails_on_what_it_cannot_explain(today):
    charge = today.stripe.add_charge(5000)
    twice = today.refund(charge, 1000).json()
    today.stripe.add_refund(charge, 1000, metadata=twice["metadata"])
    altered, gone = (today.refund(charge, amount).json()["id"] for amount in (200, 300))
    today.sql("UPDATE movements SET amount = 201 WHERE processor_refund_id = ?", altered)
    today.sql(
        "UPDATE movements SET processor_refund_id = 're_x' WHERE processor_refund_id = ?", gone
    )

    status, found = reconcile(today)

    assert status == 1
    assert {"amount_differs", "missing_at_processor", "paid_twice"} == {p for p, _ in found}
    assert "REMAINS" in today.command("reconcile").stdout
    assert reconcile(today, "--from", "2020-01-01", "--to", "2020-01-31") == (0, [])


def test_reconcile_reads_the_ledger_in_pages_and_misses_none(today, monkeypatch):
    monkeypatch.setattr(report, "_PER_READ", 1)
    ids = [today.refund(today.stripe.add_charge(500)).json()["id"] for _ in range(12)]
    # They were sent in pairs, a millisecond apart. One of each pair was held for a year first.
    for number, refund_id in enumerate(ids):
        earlier = """UPDATE movements SET sent_at = sent_at - ?, created_at = sent_at - ?
                     WHERE processor_refund_id = ?"""
        today.sql(earlier, number // 2, number // 2 + number % 2 * 365 * 86_400_000, refund_id)
    assert reconcile(today) == (0, [])

    for refund_id in ids:
        lost = "UPDATE movements SET processor_refund_id = ? WHERE processor_refund_id = ?"
        today.sql(lost, f"{refund_id}x", refund_id)
    found = json.loads(today.command("reconcile", "--json", "--dry-run").stdout)

    missing = [one for one in found["differences"] if one["problem"] == "missing_at_processor"]
    assert sorted(one["processor_refund_id"][:-1] for one in missing) == sorted(ids)
    assert found["compared"] == 12


@pytest.mark.slow
def test_reconcile_says_so_if_the_processor_cannot_be_read(today):
    today.stripe_server.stop()

    done = today.command("reconcile")

    assert done.returncode == 1
    assert "could not be read from Stripe" in done.stderr


def test_going_from_a_test_key_to_a_live_one_imports_afresh(gateway):
    live = StripeSandbox("rk_live_notARealKey", clock=lambda: gateway.clock().timestamp())
    made = days_ago(gateway, 30)
    earlier = live.add_refund(live.add_charge(5000, created=made), 1000, created=made)
    (gateway.directory / "stripe.key").write_text(live.api_key)

    with SandboxServer(live) as server:
        gateway.start(processors={"stripe": {"base_url": server.url}}).stop()

    assert outside(gateway) == {earlier["id"]}


def test_reconcile_reports_a_double_payment_that_a_sync_has_already_seen(today):
    charge = today.stripe.add_charge(5000)
    first = today.refund(charge, 1000).json()
    today.stripe.add_refund(charge, 1000, metadata=first["metadata"])
    today.start()

    assert reconcile(today) == (1, [("paid_twice", False)])
