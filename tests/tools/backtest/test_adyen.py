"""The same audit of an Adyen account, from its report."""

import json
import time

import pytest

from gateway.sandbox import AdyenSandbox
from tests.tools.backtest.conftest import DAY, ago, verdicts_of, warnings_of, write_rules


class Account:
    def __init__(self, command, directory):
        self.days_ago, self._command, self.path = 0, command, directory / "adyen.csv"
        self.sandbox = AdyenSandbox("key", lambda: time.time() - self.days_ago * DAY)

    def refund(self, amount, days_ago=1, *, paid=None, **payment):
        made = self.sandbox.add_payment(amount, created=ago(paid or days_ago + 1), **payment)
        return self.sandbox.add_refund(made, amount, created=ago(days_ago))

    def run(self, *arguments, exits=0, **report):
        self.path.write_text(self.sandbox.report(**report))
        return self._command("--report", self.path, *arguments, exits=exits)

    def audit(self, *arguments, **report):
        options = ("--processor", "adyen", "--format", "json", "--show-ids")
        return json.loads(self.run(*options, *arguments, **report).stdout)


@pytest.fixture
def account(command, tmp_path):
    return Account(command, tmp_path)


def test_the_default_pack(account):
    account.refund(500, 9)
    large, old = account.refund(15000, 8), account.refund(500, 7, paid=300)
    disputed = account.sandbox.add_payment(5000, created=ago(10))
    account.sandbox.add_refund(disputed, 500, created=ago(6))
    after = account.sandbox.add_refund(disputed, 500, created=ago(3))
    account.days_ago = 5
    account.sandbox.add_dispute(disputed)
    account.days_ago = 0
    account.sandbox.set_refund_status(account.refund(90000, 2), "failed")
    account.sandbox.add_refund(None, 700, created=ago(1))

    report = account.audit()

    assert verdicts_of(report) == {
        large["id"]: ("step_up", ["tpl-refund-amount-approval"]),
        old["id"]: ("step_up", ["tpl-refund-old-charge-approval"]),
        after["id"]: ("deny", ["tpl-refund-customer-monthly-limit", "tpl-refund-disputed-deny"]),
    }
    assert (report["source"], report["totals"]["usd"]) == ("adyen", "170")
    assert {"refunds_without_charge", "refunds_not_counted"} <= set(warnings_of(report))
    assert "init --processor adyen --pack support-refunds" in report["nextStep"]["message"]


def test_customers_are_told_apart_as_they_are_live_and_are_not_named(account, tmp_path):
    pat = account.sandbox.add_customer("pat@shop.example")
    account.refund(100, 95, customer=pat)
    second = account.refund(100, 20, customer=pat)
    as_a_guest = account.refund(100, 10, email="Pat@Shop.example")
    for someone_else in ({"email": "sam@shop.example"}, {}, {}):
        account.refund(100, 2, **someone_else)
    rules = write_rules(tmp_path / "rules.toml", ("again", "customer.refunds_90d >= 1"))

    report = account.audit("--rules", rules)
    first, again = (account.run("--rules", rules, "--format", "csv").stdout for _ in "12")

    assert set(verdicts_of(report)) == {second["id"], as_a_guest["id"]}
    assert pat["id"] in json.dumps(report)
    assert (first == again, "customer-" in first) == (True, True)
    assert not any(name in first for name in (pat["id"], "shop.example", second["id"]))


def test_it_says_what_the_report_does_not_reach(account):
    account.refund(15000, 20, paid=60)
    seen = account.refund(15000, 10)

    report = account.audit(since=ago(30), shopper_columns=False)

    said = warnings_of(report)["history_incomplete"]
    assert set(verdicts_of(report)) == {seen["id"]}
    assert said.count(" to 20") == 2
    assert "No report has the payment of 1 refund" in said
    assert "lacks Shopper Reference and Shopper Email" in said


def test_a_config_chooses_the_merchant_account(account, adyen, deployment):
    account.refund(15000)
    options = ("--config", deployment.config_path, "--agent", "support-bot")
    assert len(verdicts_of(account.audit(*options))) == 1

    deployment.configure(processors={"adyen": {"merchant_account": "Other"}})
    assert "no row of the merchant account Other" in account.run(*options, exits=1).stderr


def test_one_of_two_merchant_accounts_is_chosen_by_its_name(account, adyen, deployment, command):
    account.refund(15000)
    report, own = account.sandbox.report(), account.sandbox.merchant_account
    account.path.write_text(report + report.partition("\n")[2].replace(own, "ShopUS"))
    table = {"kind": "adyen", "merchant_account": "ShopUS", "base_url": "http://127.0.0.1:1"}
    secrets = {"api_key": "env:UNUSED", "webhook_secret": "env:UNUSED"}
    deployment.configure(processors={"us": table | secrets})
    options = ("--config", deployment.config_path, "--agent", "support-bot")

    said = command("--report", account.path, "--processor", "us", *options).stdout

    assert "Only ShopUS was read" in said


def test_wrong_usage(account, command):
    account.refund(15000)
    assert "name a file with --report" in command("--processor", "adyen", exits=2).stderr
    assert "only for --processor adyen" in account.run("--processor", "stripe", exits=2).stderr
    assert "would overwrite" in account.run("--output", account.path, exits=2).stderr
    assert "Add --timezone" in account.run(exits=1, zone="Asia/Kolkata").stderr
    assert "150" in account.run("--timezone", "Asia/Kolkata", zone="Asia/Kolkata").stdout
