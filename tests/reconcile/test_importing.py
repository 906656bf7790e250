"""`import-report`, and the commands that go by what it has covered."""

import hashlib
import json
from datetime import timedelta
from unittest.mock import patch

import pytest

from gateway.domain.errors import Unavailable
from gateway.domain.time import iso, system_clock
from tests.helpers.adyen import AdyenSide, refused
from tests.helpers.api import data
from tests.helpers.clock import eventually

SECOND_REFUND = {
    "id": "second-refund",
    "when": "customer.refunds_90d >= 1",
    "action": "deny",
    "message": "One refund a quarter.",
}
NOW = system_clock().replace(microsecond=0)


@pytest.fixture(autouse=True)
def _an_hour_ago(deployment):
    """The commands run on the real clock."""
    deployment.clock.set(iso(NOW - timedelta(hours=1)))


def days_ago(days):
    return (NOW - timedelta(days=days)).timestamp()


def saved(gateway, text, name="report.csv"):
    (path := gateway.directory / name).write_text(text)
    return path


def run_import(gateway, text, *options):
    done = gateway.command("import-report", saved(gateway, text), "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def stored(gateway):
    return gateway.sql("SELECT COUNT(*) FROM notebooks")[0][0]


def outside(gateway):
    rows = gateway.sql("SELECT amount, state FROM movements WHERE request_id IS NULL")
    return sorted(map(tuple, rows))


@pytest.mark.both_databases
def test_an_old_payment_can_be_refunded_once_a_report_has_told_of_it(adyen, gateway):
    payment = adyen.add_payment(5000, "EUR", created=days_ago(200))
    adyen.add_refund(payment, 3000, created=days_ago(150))
    assert "has not heard of" in str(refused(adyen.refund, payment, 1000).body)

    imported = run_import(gateway, adyen.report())

    assert imported["refunds"] == {"added": 0, "updated": 0, "too_old": 1}
    refused(adyen.refund, payment, 2001)
    adyen.refund(payment, 2000)
    assert (adyen.paid(payment), outside(gateway)) == ([3000, 2000], [])


def test_an_outside_refund_joins_its_customers_history_and_no_name_is_kept(adyen, deployment):
    gateway, pat = deployment.start(rules=[SECOND_REFUND]), adyen.add_customer("pat@shop.example")
    first, second = (adyen.add_payment(5000, customer=pat, created=days_ago(30)) for _ in "12")
    another = adyen.add_payment(5000, email="sam@shop.example", created=days_ago(30))
    adyen.add_refund(first, 700, created=days_ago(20))

    run_import(gateway, adyen.report())

    assert "One refund a quarter" in str(refused(adyen.refund, second, 100).body)
    adyen.refund(another, 100)
    assert (adyen.paid(), outside(gateway), gateway.alerts()) == (
        [700, 100],
        [(700, "succeeded")],
        [],
    )
    kept = str(gateway.sql("SELECT * FROM notebooks") + gateway.sql("SELECT * FROM journal"))
    assert "shop.example" not in kept
    assert pat["id"] not in kept


def test_refunds_whose_webhooks_never_came_are_settled(adyen, gateway):
    payment = adyen.pay(9000)
    for amount in (1000, 2000):
        adyen.refund(payment, amount)
    adyen.set_refund_status(adyen.refunds()[1], "failed")
    assert gateway.states() == ["pending", "pending"]

    imported = run_import(gateway, adyen.report())

    assert imported["refunds"] == {"added": 0, "updated": 2, "too_old": 0}
    assert (gateway.states(), gateway.reserved()) == (["succeeded", "failed"], 1000)


def test_a_reversal_that_only_cancelled_is_taken_out_of_the_history(deployment):
    with AdyenSide(deployment, password=False) as adyen:
        gateway = deployment.start()
        adyen.reverse(adyen.pay(4000, capture="manual"))
        adyen.post_events()
        gateway.pass_time(lambda: outside(gateway), seconds=1)

        run_import(gateway, adyen.report())

    assert (4000, "succeeded") not in outside(gateway)


def test_it_says_what_it_did_and_a_repeat_changes_nothing(adyen, gateway):
    adyen.add_refund(adyen.add_payment(5000, created=days_ago(9)), 700, created=days_ago(5))
    path = saved(gateway, adyen.report(zone="UTC", shopper_columns=False))

    first = gateway.command("import-report", path)
    entries = stored(gateway)
    again = gateway.command("import-report", path)

    period = f"{(NOW - timedelta(days=9)).date()}T00:00:00Z to {iso(NOW - timedelta(days=4))}"
    assert first.stdout.splitlines() == [
        f"{path}: 4 rows used, 4 new.",
        "  Skipped: 1 Received, 1 Settled, 1 Fee.",
        f"  Covers adyen from {period}.",
        "Refunds in the ledger: 1 added, 0 updated.",
    ]
    assert "lacks Shopper Reference and Shopper Email" in first.stderr
    assert "4 rows used, 0 new" in again.stdout
    assert (stored(gateway), outside(gateway)) == (entries, [(700, "succeeded")])
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
    log = gateway.command("ledger", "log").stdout
    assert log.count(f"Imported the report {digest} of adyen, for {period}") == 2
    assert gateway.command("ledger", "verify").returncode == 0


def test_nothing_is_stored_unless_every_file_is_sound_to_its_end(adyen, gateway):
    for _ in range(60):
        adyen.add_payment(5000, created=days_ago(9))
    good, cut = saved(gateway, adyen.report()), saved(gateway, adyen.report()[:-40], "cut.csv")

    done = gateway.command("import-report", good, cut)

    assert (done.returncode, stored(gateway)) == (1, 0)
    assert f"{cut}: The header has 28 cells, and line 301 has" in done.stderr


def test_an_interrupted_import_vouches_for_nothing_and_can_be_run_again(
    adyen, gateway, monkeypatch
):
    adyen.add_refund(adyen.add_payment(5000, created=days_ago(9)), 700, created=days_ago(5))
    gateway.stop()
    stated = ("--from", iso(NOW - timedelta(days=40)), "--to", "now")

    async def fail(*_):
        raise Unavailable("The ledger is busy.")

    with monkeypatch.context() as patched:
        patched.setattr("gateway.pipeline.ingest_page", fail)
        assert gateway.command("import-report", saved(gateway, adyen.report()), *stated).returncode
    assert "has not reported" in gateway.command("reconcile", "--dry-run").stdout

    assert run_import(gateway, adyen.report(), *stated)["refunds"]["added"] == 1
    assert gateway.command("reconcile", "--dry-run").returncode == 0


def test_reconcile_names_the_days_that_no_report_covers(adyen, gateway):
    for days in (31, 20, 10, 1):
        adyen.add_payment(5000, created=days_ago(days))
    early = saved(gateway, adyen.report(until=days_ago(15), zone="UTC"), "early.csv")
    late = saved(gateway, adyen.report(days_ago(15), zone="UTC"), "late.csv")

    gateway.command("import-report", late, early, "--to", "now")
    with_a_gap = gateway.command("reconcile")
    quiet = ("--from", iso(NOW - timedelta(days=19)), "--to", (NOW - timedelta(days=10)).date())
    run_import(gateway, adyen.report(until=0), *quiet)
    whole = gateway.command("reconcile")

    gap = f"{iso(NOW - timedelta(days=19))} to {(NOW - timedelta(days=10)).date()}T00:00:00Z"
    assert (with_a_gap.returncode, with_a_gap.stdout.count("unchecked")) == (1, 1)
    assert f"it has not reported its refunds from {gap}" in with_a_gap.stdout
    assert "import-report FILE --processor adyen" in with_a_gap.stdout
    assert (whole.returncode, "0 found" in whole.stdout) == (0, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--to", "2199-01-01"), "--to is in the future"),
        (("--from", "now"), "is no period"),
        (("--from", "last week"), "write a day like"),
        (("--timezone", "Mars/Olympus"), "not an IANA time zone"),
        (("--processor", "stripe"), "Give --processor as adyen"),
        (("missing.csv",), "missing.csv: It cannot be read (No such file"),
    ],
)
def test_a_bad_option_stores_nothing(adyen, gateway, options, message):
    adyen.add_payment(5000, created=days_ago(9))

    done = gateway.command("import-report", saved(gateway, adyen.report()), *options)

    assert (bool(done.returncode), stored(gateway)) == (True, 0)
    assert message in done.stderr


def test_a_report_that_is_empty_or_from_the_future_is_refused(adyen, gateway):
    empty = gateway.command("import-report", saved(gateway, adyen.report()))
    gateway.clock.advance(hours=3)
    adyen.add_payment(5000)
    early = gateway.command("import-report", saved(gateway, adyen.report()))

    assert "give its period with --from and --to" in empty.stderr
    assert "is in the future. Check --timezone" in early.stderr
    assert stored(gateway) == 0


@pytest.mark.both_databases
def test_a_restore_waits_for_the_report_that_it_names(adyen, gateway, monkeypatch):
    monkeypatch.setattr("gateway.pipeline.backoff._LONGEST_WAIT_SECONDS", 0.05)
    monkeypatch.setattr("gateway.pipeline.readiness._TIMEOUT_SECONDS", 0.2)
    payment, backup = adyen.pay(9000), gateway.directory / "backup.db"
    gateway.command("ledger", "backup", backup)
    gateway.clock.advance(minutes=10)
    adyen.refund(payment, 4000)
    gateway.stop()

    said = gateway.command("ledger", "restore", backup).stdout
    assert "nothing is sent to it" in doctor_on(gateway, "processors.adyen")
    gateway.clock.advance(hours=2)
    gateway.start(wait=False)
    eventually(lambda: "yet to report its refunds" in gateway.http.get("/readyz").text)
    assert "yet to report its refunds" in str(refused(adyen.refund, payment, 1000).body)
    # It reaches only as far as its last booking, which is before the restore.
    assert run_import(gateway, adyen.report())["refunds"]["added"] == 1
    assert "yet to report its refunds" in str(refused(adyen.refund, payment, 1000).body)

    _, command, _, *options = said.splitlines()[-1].split()
    assert gateway.command(command, saved(gateway, adyen.report()), *options).returncode == 0
    eventually(lambda: gateway.http.get("/readyz").status_code == 200)
    adyen.refund(payment, 1000)
    assert (adyen.paid(), gateway.reserved()) == ([4000, 1000], 5000)
    assert "restored" not in doctor_on(gateway, "processors.adyen")


def test_a_restore_names_each_processor_that_lists_late(adyen, paypal, gateway):
    gateway.command("ledger", "backup", backup := gateway.directory / "backup.db")
    gateway.stop()

    waits = json.loads(gateway.command("ledger", "restore", backup, "--json").stdout)["waits_for"]

    assert {one["processor"]: bool(one["run"]) for one in waits} == {"adyen": True, "paypal": False}
    assert {one["since"] for one in waits} == {iso(gateway.clock())}


def doctor_on(deployment, subject):
    # Until the gateway starts, its port is held and never answers.
    with patch("gateway.tools.doctor._SECONDS", 0.05):
        findings = json.loads(deployment.command("doctor", "--json").stdout)
    return " ".join(f"{f['status']}: {f['message']}" for f in findings if f["subject"] == subject)


@pytest.mark.both_databases
def test_doctor_says_how_much_of_the_history_is_known(adyen, deployment):
    def said():
        return doctor_on(deployment, "reports (adyen)")

    assert said().startswith("warning: No webhook or report has told of any payment")
    gateway = deployment.start()
    assert said().startswith("warning: No webhook or report has told of any payment")
    adyen.pay(5000)
    assert said().startswith("warning: No webhook or report has said who paid")
    adyen.pay(5000, email="pat@shop.example")
    assert said().startswith("warning: No report covers")
    run_import(gateway, adyen.report(), "--from", since := iso(NOW - timedelta(days=30)))
    assert f" to {since}. Rules look back 90 days" in said()
    run_import(gateway, adyen.report(), "--from", (NOW - timedelta(days=91)).date())
    assert said() == "ok: They cover the last 90 days."
    assert "warning" not in doctor_on(gateway, "processors.adyen")


def test_doctor_says_what_is_lost_without_a_webhook_password(deployment):
    with AdyenSide(deployment, password=False):
        said = doctor_on(deployment, "processors.adyen")

    assert "warning: Adyen does not sign a webhook's shopper" in said


@pytest.mark.both_databases
def test_refunds_join_the_history_of_a_payer_who_is_named_later(adyen, deployment):
    gateway, pat = deployment.start(rules=[SECOND_REFUND]), adyen.add_customer("pat@shop.example")
    first, second = (adyen.add_payment(5000, customer=pat, created=days_ago(30)) for _ in range(2))
    adyen.add_refund(first, 700, created=days_ago(20))
    run_import(gateway, adyen.report(shopper_columns=False))

    run_import(gateway, adyen.report(until=days_ago(25)))

    assert refused(adyen.refund, second, 100).gateway["rules"] == [SECOND_REFUND["id"]]


def test_a_capture_that_is_imported_at_two_times_is_one_capture(adyen, gateway):
    payment = adyen.add_payment(5000, created=days_ago(30))
    for zone in ("Asia/Shanghai", "America/Chicago"):
        run_import(gateway, adyen.report(zone="America/Chicago"), "--timezone", zone)

    assert "50.00 USD is left" in refused(adyen.refund, payment, 9000).body["message"]


def test_an_unsigned_shopper_does_not_replace_a_reports(api, deployment):
    with AdyenSide(deployment, password=False) as adyen:
        gateway = deployment.start(rules=[SECOND_REFUND | {"when": "customer.flagged"}])
        first, second = (adyen.add_payment(9000, email="ann@example.com") for _ in range(2))
        _, event = adyen.take_events()
        run_import(gateway, adyen.report())
        data(api.post("/disputes/flag", transactionId=first["id"], reason="Asks often"))
        (item,) = event["notificationItems"]
        item["NotificationRequestItem"]["additionalData"]["shopperReference"] = "anyone"
        adyen.put_back_events([event])
        adyen.post_events()

        assert refused(adyen.refund, second, 100).code == "refund_denied"
