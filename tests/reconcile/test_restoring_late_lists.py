"""What an operator's restore keeps, where a processor lists its refunds late or not at all."""

from datetime import timedelta

import pytest

from gateway.domain.time import iso, system_clock
from gateway.sandbox import ErrorBeforeCommit
from tests.helpers.api import data, error
from tests.helpers.backups import back_up
from tests.helpers.paypal import PayPalSide, change_search, open_account_at

HOURS = 3600
CAP = {"caps": {"daily": "15 USD"}}


def deny(when, name="the-rule"):
    return {"id": name, "when": when, "action": "deny", "message": "No."}


def command(gateway, *arguments):
    done = gateway.command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def now_less(deployment, **span):
    """Commands run on the real clock."""
    deployment.clock.set(iso(system_clock() - timedelta(**span)))


def backup(gateway):
    command(gateway, "ledger", "backup", path := gateway.directory / "backup.db")
    return path


def restore(gateway, path):
    gateway.stop()
    said = command(gateway, "ledger", "restore", path)
    gateway.clock.set(iso(system_clock() + timedelta(seconds=2)))
    return said


def import_to_now(gateway, adyen, days=1):
    since = system_clock() - timedelta(days=days)
    (path := gateway.directory / "report.csv").write_text(adyen.report(since.timestamp()))
    command(gateway, "import-report", path, "--from", iso(since), "--to", "now")


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_pending_refund_is_not_paid_again_after_a_restore(adyen, api, deployment, is_damaged):
    now_less(deployment, minutes=2)
    gateway = deployment.start(agent=CAP)
    payment = adyen.pay(9000, refund_status="received")
    saved = backup(gateway)
    data(api.refund(payment, 1000, key="k"), 201)
    gateway.sql("UPDATE usage_buckets SET amount = amount + ?", int(is_damaged))
    restore(gateway, saved)
    import_to_now(gateway, adyen)
    gateway.start()

    api.refund(payment, 1000, key="k")

    assert adyen.paid() == [1000]


def test_cap_holds_if_the_search_shows_the_captures_invoice_id(
    paypal, api, deployment, monkeypatch
):
    def as_documented(search, merchant, request):
        page = search(merchant, request)
        for row in page["transaction_details"]:
            row["transaction_info"]["invoice_id"] = "1001"
        return page

    change_search(monkeypatch, as_documented)
    now_less(deployment, minutes=2)
    gateway = deployment.start(agent=CAP)
    saved = backup(gateway)
    data(api.refund(paypal.add_capture(5000, invoice_id="1001"), 1000), 201)
    restore(gateway, saved)
    paypal.inject(ErrorBeforeCommit(503), method="GET", path="/v2/payments/refunds/*")
    gateway.start()

    api.refund(paypal.add_capture(5000), 1000)

    assert paypal.paid() == [1000], gateway.alerts()


def test_cap_holds_when_paypal_was_added_after_the_backup(api, deployment):
    now_less(deployment, minutes=2)
    gateway = deployment.start(agent=CAP)
    saved = backup(gateway)
    with PayPalSide(deployment, search_lag_seconds=3 * HOURS) as late_paypal:
        gateway.start()
        data(api.refund(late_paypal.add_capture(5000), 1000), 201)
        restore(gateway, saved)
        gateway.start(wait=False)

        api.refund(late_paypal.add_capture(5000), 1000)

        assert late_paypal.paid() == [1000]


def test_a_dispute_is_not_forgotten_by_a_restore(adyen, api, deployment):
    now_less(deployment, minutes=2)
    gateway = deployment.start(rules=[deny("payment.disputed")])
    payment = adyen.pay(9000)
    saved = backup(gateway)
    adyen.add_dispute(payment, "NOTIFICATION_OF_CHARGEBACK")
    adyen.post_events()
    error(api.refund(payment, 1000), 403, "refund_denied")
    restore(gateway, saved)
    import_to_now(gateway, adyen)
    gateway.start()

    api.refund(payment, 1000)

    assert adyen.paid() == []


def test_the_wait_ends_although_the_search_never_says_how_far_it_has_got(
    paypal, api, deployment, monkeypatch
):
    def change(search, merchant, request):
        page = search(merchant, request)
        del page["last_refreshed_datetime"]
        return page

    change_search(monkeypatch, change)
    now_less(deployment, minutes=2)
    gateway = deployment.start()
    restore(gateway, backup(gateway))
    gateway.clock.advance(days=5)
    gateway.start(wait=False)

    data(api.refund(paypal.add_capture(5000), 1000), 201)


def test_a_hold_that_was_approved_since_and_is_still_pending_is_found(adyen, api, deployment):
    now_less(deployment, minutes=2)
    gateway = deployment.start()
    held = api.hold(adyen.pay(50_000, refund_status="received"), 20_000)
    saved = backup(gateway)
    gateway.approve(held["id"])
    restore(gateway, saved)
    import_to_now(gateway, adyen)

    gateway.start().reject(held["id"])

    assert (adyen.paid(), gateway.reserved(), gateway.states()) == ([20_000], 20_000, ["pending"])


@pytest.mark.sqlite_only
def test_freezing_credit_after_a_snapshot_begins_the_same_wait(adyen, api, deployment):
    now_less(deployment, minutes=2)
    gateway = deployment.start(agent=CAP)
    payment = adyen.pay(9000)
    put_back = back_up(gateway)
    data(api.refund(payment, 1000, key="k"), 201)
    put_back()
    command(gateway, "credit", "freeze")
    gateway.clock.set(iso(system_clock() + timedelta(seconds=2)))
    gateway.start(wait=False)

    assert "before the ledger was restored" in api.refund(payment, 1000, key="k").text
    import_to_now(gateway, adyen)
    api.refund(payment, 1000, key="k")

    assert (gateway.start().reserved(), adyen.paid()) == (1000, [1000])


def test_a_processor_left_out_for_one_start_is_still_waited_for(api, deployment, late_paypal):
    now_less(deployment, minutes=2)
    gateway = deployment.start(agent=CAP)
    saved = backup(gateway)
    data(api.refund(late_paypal.add_capture(5000), 1000), 201)
    restore(gateway, saved)
    table = dict(gateway.settings["processors"]["paypal"])
    gateway.start(processors={"paypal": None})  # So that Stripe's refunds need not wait 3 hours.
    gateway.start(wait=False, processors={"paypal": table})

    api.refund(late_paypal.add_capture(5000), 1000)

    assert late_paypal.paid() == [1000]


def test_cap_holds_on_an_accounts_first_day(paypal, api, deployment, monkeypatch):
    now_less(deployment, minutes=2)
    open_account_at(monkeypatch, deployment.clock() - timedelta(hours=5))
    gateway = deployment.start(agent={"caps": {"rolling": [{"window": "24h", "amount": "15 USD"}]}})
    saved = backup(gateway)
    data(api.refund(paypal.add_capture(5000), 1000), 201)
    restore(gateway, saved)
    gateway.clock.advance(hours=3, minutes=5)
    gateway.start()

    api.refund(paypal.add_capture(5000), 1000)

    assert paypal.paid() == [1000]


def test_what_a_kept_report_had_counts_after_a_restore(adyen, api, deployment):
    now_less(deployment, minutes=2)
    gateway = deployment.start(rules=[deny("customer.refunds_90d >= 1")])
    then = gateway.clock().timestamp() - 60 * 24 * HOURS
    adyen.add_refund(
        adyen.add_payment(9000, email="ann@example.com", created=then), 500, created=then
    )
    adyen.take_events()
    saved = backup(gateway)
    import_to_now(gateway, adyen, days=91)
    error(api.refund(adyen.pay(9000, email="ann@example.com"), 100), 403, "refund_denied")
    restore(gateway, saved)
    import_to_now(gateway, adyen)
    gateway.start()

    api.refund(adyen.pay(9000, email="ann@example.com"), 200)

    assert adyen.paid() == [500]


def test_a_ledger_that_has_lost_its_event_store_can_be_restored(adyen, api, gateway):
    adyen.pay(9000)
    saved = backup(gateway)
    gateway.stop()
    gateway.sql("DROP TABLE notebooks")

    done = gateway.command("ledger", "restore", saved)

    assert done.returncode == 0, done.stderr
