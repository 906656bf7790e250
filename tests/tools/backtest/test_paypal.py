"""The same audit of a PayPal account."""

import json

import httpx
import pytest

from gateway.sandbox import ErrorBeforeCommit, PayPalSandbox, RateLimit, SandboxServer
from gateway.tools.backtest.retries import RetryingTransport
from tests.helpers import specs
from tests.tools.backtest.conftest import DAY, ago, verdicts_of, warnings_of, write_rules

SECRET = "E" + "aSecretThatNoOutputMayEverShow-_".ljust(79, "7")


@pytest.fixture
def paypal():
    """An app that can do no more than `key_advice` asks."""
    sandbox = PayPalSandbox(SECRET, search_lag_seconds=7200)
    for scope in ("captures", "orders", "refunds", "webhooks"):
        sandbox.revoke_scope(scope)
    return sandbox


@pytest.fixture
def audit(command, paypal, monkeypatch):
    monkeypatch.setenv("PAYPAL_CLIENT_ID", paypal.client_id)
    with SandboxServer(paypal) as server:

        def run(*arguments, exits=0, secret=SECRET):
            options = ("--processor", "PayPal", "--base-url", server.url, "--format", "json")
            result = command(
                *options, "--show-ids", *arguments, exits=exits, PAYPAL_CLIENT_SECRET=secret
            )
            return result.stderr if exits else json.loads(result.stdout)

        yield run


def refund(paypal, amount, days_ago=1, *, paid=None, **capture):
    made = paypal.add_capture(amount, created=ago(paid or days_ago + 1), **capture)
    return paypal.add_refund(made, amount, created=ago(days_ago))


def test_the_default_pack(paypal, audit):
    refund(paypal, 500, 9)
    large, old = refund(paypal, 15000, 8), refund(paypal, 500, 7, paid=170)
    before, after = refund(paypal, 500, 6, paid=10), refund(paypal, 500, 3, paid=10)
    for disputed in (before, after):
        paypal.add_dispute(disputed["capture_id"], created=ago(5))
    for _ in range(50):  # So that those two are on the second page.
        paypal.add_dispute(paypal.add_capture(100, created=ago(4)), created=ago(3))
    paypal.set_refund_status(refund(paypal, 90000), "FAILED")
    refund(paypal, 700, paid=500)

    report = audit()

    assert verdicts_of(report) == {
        large["id"]: ("step_up", ["tpl-refund-amount-approval"]),
        old["id"]: ("step_up", ["tpl-refund-old-charge-approval"]),
        after["id"]: ("deny", ["tpl-refund-disputed-deny"]),
    }
    assert (report["source"], report["totals"]["usd"]) == ("paypal", "170")
    assert {"refunds_without_charge", "refunds_not_counted"} <= set(warnings_of(report))
    assert [one.path for one in paypal.requests if one.method != "GET"] == ["/v1/oauth2/token"]


@pytest.mark.parametrize("limit", [100, 3])
def test_facts_are_those_of_the_time(paypal, audit, tmp_path, limit):
    ann = paypal.add_customer("Ann@example.com", country="DE")
    capture = paypal.add_capture(10000, customer=ann, created=ago(170))
    paypal.add_refund(capture, 5000, created=ago(165), status="FAILED")
    ids = [paypal.add_refund(capture, 1000, created=ago(n))["id"] for n in (160, 150, 95, 20, 2)]
    when = (
        "payment.refunded_usd == 30 && customer.refunds_90d == 1 && payment.country == 'DE'"
        " && customer.email == 'ann@example.com' && processor.kind == 'paypal'"
    )
    rules = write_rules(tmp_path / "rules.toml", ("fourth", when))

    report = audit("--rules", rules, "--days", 30, "--max-refunds", limit)

    assert verdicts_of(report) == {ids[3]: ("step_up", ["fourth"])}


def test_reads_grow_with_pages(paypal, audit):
    for n in range(600):
        refund(paypal, 100, 1 + n / 10, email=f"{n}@example.com")
    assert audit()["wouldAllow"]["refunds"] == 600
    assert len(paypal.requests) < 30


def test_a_few_refunds_among_many_sales_are_sought_by_id(paypal, audit):
    for _ in range(2):
        refund(paypal, 100, paid=80)
    for n in range(3000):
        paypal.add_capture(100, created=ago(1) - n * DAY / 100)
    assert audit()["wouldHold"]["refunds"] == 2
    assert sum("payer_info" in one.params.get("fields", "") for one in paypal.requests) < 10


def test_max_refunds_keeps_the_newest(paypal, audit):
    newest = [refund(paypal, 20000, days)["id"] for days in (1, 2, 3)]
    report = audit("--max-refunds", 2)
    assert list(verdicts_of(report)) == [newest[1], newest[0]]
    assert "max_refunds_reached" in warnings_of(report)


def test_it_says_what_paypal_does_not_show(paypal, audit, tmp_path):
    for days_ago in (0.01, 200, 1200):
        refund(paypal, 100, days_ago)
    rules = write_rules(tmp_path / "rules.toml", ("by-card", "payment.method == 'card'"))

    report = audit("--days", 2000, "--rules", rules)

    warnings = warnings_of(report)
    assert report["totals"]["refunds"] == 1
    for words in ("goes back three years", "runs behind", "earlier ones are missing for 1 payment"):
        assert words in warnings["history_incomplete"]
    assert "payment.method" in warnings["facts_unknown"]


def test_missing_features_take_the_restrictive_branch(paypal, audit):
    refund(paypal, 100)
    paypal.revoke_scope("disputes")
    report = audit()
    assert report["wouldDeny"]["refunds"] == 1
    assert "disputes_unreadable" in warnings_of(report)

    paypal.revoke_scope("search")
    assert "Transaction search" in audit(exits=1)


def test_a_busy_paypal_is_waited_for(paypal, audit):
    refund(paypal, 100)
    paypal.inject(RateLimit(), path="/v1/oauth2/token")
    paypal.inject(ErrorBeforeCommit(500), method="GET", path="/v1/reporting/*")
    assert audit()["totals"]["refunds"] == 1


def test_credentials(audit, monkeypatch):
    assert "PayPal rejected the client id" in audit(secret="anotherAppsSecret", exits=1)
    assert "shell's history" in audit("--key-file", SECRET, secret="some-other-one", exits=2)
    assert audit()["totals"]["refunds"] == 0
    monkeypatch.delenv("PAYPAL_CLIENT_ID")
    assert "PAYPAL_CLIENT_ID" in audit(exits=2)


async def test_no_other_post_passes_for_a_request_for_a_token():
    transport = RetryingTransport(httpx.MockTransport(lambda _: httpx.Response(200)))
    for path, body in (
        ("/v2/payments/captures/A/refund", "grant_type=client_credentials"),
        ("/v1/oauth2/token", "{}"),
    ):
        request = httpx.Request("POST", f"http://127.0.0.1{path}", content=body)
        with pytest.raises(RuntimeError, match="only reads"):
            await transport.handle_async_request(request)


@pytest.mark.slow
def test_every_request_is_as_paypals_documents_describe(paypal, audit):
    documents = specs.load("paypal")
    for paid in (2, 100):
        paypal.add_dispute(refund(paypal, 100, paid=paid)["capture_id"])
    audit()
    assert any("transaction_id" in request.params for request in paypal.requests)
    assert specs.problems_in_requests(documents, paypal.requests) == []
