"""The self-test on the fake PayPal and the fake Adyen, when they behave and when they do not."""

import re
import time
from dataclasses import replace

import pytest

from gateway.processors.adyen import api as adyen_api
from gateway.sandbox import ErrorBeforeCommit, PayPalSandbox
from gateway.tools.selftest.suite import suite_for
from tests.tools.selftest.conftest import KEYS

on_paypal = pytest.mark.parametrize("kind", ["paypal"])
on_adyen = pytest.mark.parametrize("kind", ["adyen"])
HOUR = 3600


@on_paypal
@pytest.mark.parametrize("sandbox", [PayPalSandbox(search_lag_seconds=2 * HOUR)], ids=["lagging"])
def test_every_check_that_paypal_allows_passes_once_the_search_has_a_refund(selftest, sandbox):
    unseen = selftest("search-gives-refunds", exits=3).with_status("not seen")
    assert "again in three hours" in unseen["search-gives-refunds"]
    earlier = time.time() - 5 * HOUR
    sandbox.add_refund(sandbox.add_capture(900, created=earlier), created=earlier, invoice_id="R1")

    run = selftest(exits=0)

    assert set(run.with_status("skipped")) == {
        *("key-lifetime", "payer-named", "unsettled", "disputed", "pending"),
        *("webhooks", "denied", "find-payments"),
    }
    assert len(run.with_status("passed")) == len(suite_for("paypal").checks) - 8
    tagged = [one for one in sandbox.refunds() if one["invoice_id"].startswith("ref_")]
    assert 12000 in [one["minor"] for one in tagged]


@on_paypal
@pytest.mark.parametrize(
    ("status", "issue"),
    [(422, "PAYEE_NOT_ENABLED_FOR_CARD_PROCESSING"), (403, "NOT_ENABLED_FOR_CARD_PROCESSING")],
)
def test_an_app_that_takes_no_cards_is_told_which_feature(selftest, sandbox, status, issue):
    sandbox.inject(ErrorBeforeCommit(status, issue), path="/v2/checkout/orders", times=None)

    run = selftest("tag-kept", "missing-object", exits=3)

    assert "Advanced Credit and Debit Card Payments" in run.with_status("blocked")["tag-kept"]
    assert list(run.with_status("passed")) == ["missing-object"]


@on_adyen
def test_every_check_that_adyen_allows_passes_and_it_says_what_it_did_not_test(selftest, sandbox):
    run = selftest(exits=0)

    assert set(run.with_status("skipped")) == {"exponents", "key-lifetime", "webhooks", "report"}
    assert len(run.with_status("passed")) == len(suite_for("adyen").checks) - 4
    assert "Adyen's own webhooks and report were not tested" in run.output
    assert run.report["apiVersion"] == adyen_api.API_VERSION
    # Asking Adyen for a refund again, to see that it has it, made no second one.
    tagged = [one["amount"] for one in sandbox.refunds() if one["reference"].startswith("ref_")]
    assert sorted(tagged) == [500, 500, 500, 500, 12000]


@on_adyen
def test_a_configs_webhook_secrets_and_manual_capture_play_no_part(
    command, sandbox, address, tmp_path
):
    (tmp_path / "adyen.key").write_text(KEYS["adyen"])
    (tmp_path / "config.toml").write_text(f"""
        [processors.cards]
        kind = "adyen"
        merchant_account = "SandboxShop"
        api_key = "file:adyen.key"
        base_url = "{address}"
        webhook_secret = "file:missing.key"
        webhook_password = "file:missing.password"
        capture = "manual"
        [agents.bot]
        key_sha256 = ["{"0" * 64}"]
        packs = []
        caps = {{ daily = "1 USD" }}
    """)

    command("--config", "config.toml", "--only", "received", exits=0)

    assert [refund["amount"] for refund in sandbox.refunds()] == [500]


@pytest.mark.parametrize(
    ("kind", "variable", "complaint"),
    [
        ("paypal", "PAYPAL_CLIENT_ID", "PayPal rejected the key"),
        ("adyen", "ADYEN_API_KEY", "Adyen rejected the key"),
        ("adyen", "ADYEN_MERCHANT_ACCOUNT", "does not reach the merchant account"),
    ],
)
def test_wrong_credentials_stop_the_run(
    command, selftest, sandbox, address, monkeypatch, kind, variable, complaint
):
    monkeypatch.setenv(variable, "another_sandbox")

    assert complaint in command("--processor", kind, "--base-url", address, exits=1)
    assert len(sandbox.requests) == 1


# Sandboxes that misbehave.


def without_header(name, path="refund"):
    def change(request):
        headers = {k: v for k, v in request.headers.items() if k.lower() != name}
        return replace(request, headers=headers) if path in request.target else request

    return {"request": change}


def rewriting(pattern, replacement):
    return {"request": lambda sent: replace(sent, body=re.sub(pattern, replacement, sent.body))}


def changing(marker, **fields):
    """Of each object that has the field `marker`. A field that is given as `None` is left out."""

    def change(found):
        for name, value in fields.items() if marker in found else ():
            found[name] = value
            if value is None:
                del found[name]

    return {"each_object": change}


# What it does, the check that must fail, and words of the reason.
MISBEHAVIOURS = {
    "paypal forgets request ids": (
        without_header("paypal-request-id"),
        "idempotent-replay",
        "DUPLICATE_INVOICE_ID",
    ),
    "paypal ignores invoice ids": (
        rewriting(rb'"invoice_id"', b'"custom_id"'),
        "reused-invoice-id-refused",
        "not called a duplicate",
    ),
    "paypal lists no refund on an order": (
        changing("captures", refunds=None),
        "refund-listed-at-once",
        "the order's refunds",
    ),
    "paypal links a refund to nothing": (
        changing("seller_payable_breakdown", links=None),
        "refund-listed-at-once",
        "the order's refunds",
    ),
    "paypal names no order": (
        changing("order_id", order_id=None),
        "capture-names-order",
        "order_id",
    ),
    "paypal words a bad token otherwise": (
        changing("error", error="expired"),
        "rejected-token",
        "worded otherwise",
    ),
    "paypal rounds forints": (rewriting(rb"300\.50", b"300"), "whole-forints", "not refused"),
    "paypal searches far behind": (
        changing("total_pages", last_refreshed_datetime="2020-01-01T00:00:00Z"),
        "search-refreshed",
        "hours behind",
    ),
    "paypal searches with the payment's invoice id": (
        changing("paypal_reference_id", invoice_id="1001"),
        "search-gives-refunds",
        "the search's invoice_id",
    ),
    "adyen forgets keys": (
        without_header("idempotency-key"),
        "idempotent-replay",
        "the repeated call",
    ),
    "adyen forgets the gateway's key": (
        without_header("idempotency-key"),
        "received",
        "under the gateway's key",
    ),
    "adyen cuts a reference": (
        changing("paymentPspReference", reference="xxx"),
        "tag-echoed",
        "the reference",
    ),
    "adyen has another status": (
        changing("paymentPspReference", status="pending"),
        "refund-received",
        "'received'",
    ),
    "adyen gives a refusal no type": (
        changing("errorCode", errorType=None),
        "invalid-refund-refused",
        "not refused as documented",
    ),
}


@pytest.mark.parametrize(("kind", "name"), [(name.split()[0], name) for name in MISBEHAVIOURS])
def test_a_broken_assumption_fails_its_check(selftest, tamper, name):
    misbehaviour, check, words = MISBEHAVIOURS[name]
    tamper(**misbehaviour)

    assert words in selftest(check, exits=1).with_status("failed")[check]
