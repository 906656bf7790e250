"""The self-test passes on a sandbox that behaves, and names the assumption when one does not."""

import json
import re
import secrets
from dataclasses import replace

import pytest

from gateway.domain.actions import ActionKind
from gateway.processors.square import api as square_api
from gateway.processors.stripe import api as stripe_api
from gateway.sandbox import ErrorBeforeCommit, RateLimit, Request, SquareSandbox
from gateway.tools.selftest.suite import suite_for

pytestmark = pytest.mark.slow
on_square = pytest.mark.parametrize("kind", ["square"])


def assert_tidy(sandbox):
    """Nothing that was made for an action is left to bill, or to be used by mistake."""

    def listed(path):
        headers = {"Authorization": f"Bearer {sandbox.api_key}"}
        return json.loads(sandbox.handle(Request("GET", f"/v1/{path}", headers)).body)["data"]

    assert listed("subscriptions") == listed("coupons") == listed("invoices?status=open") == []
    prices = listed("prices?limit=100")
    assert {sandbox.retrieve(price["product"])["active"] for price in prices} == {False}


def test_every_check_that_stripe_allows_passes_despite_lag_and_rate_limits(selftest, sandbox):
    sandbox.set_search_lag(2)
    sandbox.inject(RateLimit(), path="/v1/payment_intents", times=3)
    sandbox.inject(RateLimit(), times=2)

    run = selftest(exits=0)

    assert set(run.with_status("skipped")) == {
        "key-lifetime",
        "empty-balance",
        "connect",
        "webhooks",
    }
    assert len(run.with_status("passed")) == len(suite_for("stripe").checks) - 4
    assert (run.report["outcome"], run.report["isRealProcessor"]) == ("passed", False)
    assert run.report["apiVersion"] == stripe_api.API_VERSION
    assert "is not Stripe's own address" in run.output
    by_gateway = [one for one in sandbox.refunds() if "gateway_refund" in one["metadata"]]
    assert {(12000, "succeeded"), (3000, "succeeded"), (500, "failed")} <= {
        (one["amount"], one["status"]) for one in by_gateway
    }

    assert {one.kind for one in sandbox.actions()} == set(ActionKind)
    assert_tidy(sandbox)

    # The next throw-away ledger meets refunds whose tags it does not know.
    assert len(selftest("paid", "reconciled", exits=0).with_status("passed")) == 2


@on_square
def test_every_check_that_square_allows_passes(selftest, sandbox):
    # This sandbox would settle the debit of `unsettled` as soon as it does a refund.
    names = [check.name for check in suite_for("square").checks if check.name != "unsettled"]

    run = selftest(*names, exits=0)

    assert set(run.with_status("skipped")) == {"failed-refund-restores", "failing-late", "webhooks"}
    assert len(run.with_status("passed")) == len(names) - 3
    assert run.report["apiVersion"] == square_api.API_VERSION
    assert 12000 in [refund["amount_money"]["amount"] for refund in sandbox.refunds()]


@on_square
@pytest.mark.parametrize("sandbox", [SquareSandbox()], ids=["never settling"])
def test_what_does_not_happen_in_time_is_not_seen_and_never_passed(selftest):
    run = selftest("pending", "unsettled", wait=5, exits=3)

    assert list(run.with_status("passed")) == ["unsettled"]
    assert re.match("Waited 5 s for the refund of", run.with_status("not seen")["pending"])
    assert run.report["outcome"] == "incomplete"


@on_square
def test_a_seller_whose_currency_has_no_decimals_meets_the_same_rules(selftest, tamper):
    tamper(each_object=lambda found: "merchant_id" in found and found.update(currency="JPY"))

    run = selftest("paid", "held-then-approved", exits=0)

    assert len(run.with_status("passed")) == 2


def test_a_rate_limit_on_any_of_the_gateways_reads_is_waited_out(selftest, sandbox):
    sandbox.inject(RateLimit(), method="GET", path="/v1/disputes")  # A probe.
    sandbox.inject(RateLimit(), method="GET", path="/v1/payment_intents/*")
    sandbox.inject(RateLimit(), method="GET", path="/v1/refunds/*")

    run = selftest("permissions", "stripe-sdk", "cancelled-before-basil", exits=0)

    assert len(run.with_status("passed")) == 3


# Sandboxes that misbehave.


def forgets_keys(request):
    headers = {k: v for k, v in request.headers.items() if k.lower() != "idempotency-key"}
    body = re.sub(
        rb'(?<="idempotency_key": ")[^"]+', secrets.token_hex().encode()[:40], request.body
    )
    return replace(request, headers=headers, body=body)


def rewriting(pattern, replacement):
    def rewrite(request):
        body = re.sub(pattern, replacement, request.body.decode()).encode()
        return replace(request, target=re.sub(pattern, replacement, request.target), body=body)

    return {"request": rewrite}


def changing(marker, change):
    """Of each object that has the field `marker`."""
    return {"each_object": lambda found: marker in found and change(found)}


def keeps_failed_refunds_counted(charge):
    charge["amount_refunded"] = 500


def credits_more_than_previewed(invoice):
    if invoice["total"] < 0 and invoice["billing_reason"] != "upcoming":
        invoice["total"] -= 100


def forgets_receipts(found):
    found.update(dict.fromkeys(found.keys() & {"comment", "idempotency_key"}))


def sees_stale_tokens_as_fresh(request):
    if b"payment_version_token" not in request.body:
        return request
    fields = json.loads(request.body)
    del fields["payment_version_token"]
    return replace(request, body=json.dumps(fields).encode())


KEYED = ["idempotent-replay", "racing-calls-pay-once", "changed-parameters-refused"]
MISBEHAVIOURS = {
    "stripe forgets keys": ({"request": forgets_keys}, KEYED, "the repeated call"),
    "stripe drops metadata": (
        changing("receipt_number", lambda refund: refund.update(metadata={})),
        ["tag-kept", "paid", "found-again"],
        "the tag of 500 characters",
    ),
    "stripe pays what it can of an over-refund": (
        rewriting("amount=2001&", ""),
        ["over-refund-refused"],
        "not refused",
    ),
    "stripe lists oldest first": (
        changing("has_more", lambda page: page["data"].reverse()),
        ["listing-order"],
        "the first page",
    ),
    "stripe ignores a filter": (
        rewriting(r"&created%5Blt%5D=\d+", ""),
        ["listing-filters"],
        "created[lt]",
    ),
    "stripe ignores expansions": (
        rewriting(r"expand%5B%5D=[\w.]+&?", ""),
        ["payment-expansions", "listing-expansions"],
        "was not expanded",
    ),
    "stripe keeps a failed refund counted": (
        changing("amount_captured", keeps_failed_refunds_counted),
        ["failed-refund-restores", "failing-late"],
        "amount_refunded to be 0, but found 500",
    ),
    "stripe does not mark a release": (
        changing("reporting_category", lambda moved: moved.update(reporting_category="refund")),
        ["release-is-marked", "partly-captured-before-basil"],
        "partial_capture_reversal",
    ),
    "stripe settles a debit's charge early": (
        changing("amount_captured", lambda charge: charge.update(status="succeeded")),
        ["debit-is-pending", "unsettled"],
        "to be 'pending'",
    ),
    "stripe leaves out a field": (
        changing("amount_captured", lambda charge: charge.pop("disputed")),
        ["payment-expansions"],
        "The charge has no `disputed`",
    ),
    "stripe ignores empty discounts in a preview": (
        rewriting("&discounts=$", ""),
        ["discounts-previewed"],
        "with no discounts to be 3000, but found 2250",
    ),
    "stripe credits other than it previewed": (
        changing("billing_reason", credits_more_than_previewed),
        ["credit-as-previewed", "pause-as-previewed", "cancel-subscription"],
        "the credit given",
    ),
    "stripe forgets what a call left": (
        {"each_object": forgets_receipts},
        ["cancellation-repeated", "update-tagged", "voided-invoice-shows", "cancel-subscription"],
        "comment of 650 characters",
    ),
    "square forgets keys": ({"request": forgets_keys}, KEYED, "the repeated call"),
    "square cuts a reason short": (
        changing("destination_type", lambda refund: refund.update(reason=refund["reason"][:20])),
        ["tag-kept", "paid"],
        "the tag of 192 characters",
    ),
    "square ignores version tokens": (
        {"request": sees_stale_tokens_as_fresh},
        ["stale-version-refused"],
        "not a mismatch",
    ),
}


@pytest.mark.parametrize(
    ("kind", "how", "broken", "reason"),
    [pytest.param(name.split()[0], *case, id=name) for name, case in MISBEHAVIOURS.items()],
)
def test_a_sandbox_that_misbehaves_fails_by_name(selftest, tamper, how, broken, reason):
    tamper(**how)

    run = selftest(*broken, "uncaptured-refused", "missing-object", wait=8, exits=1)

    assert set(run.with_status("failed")) == set(broken)
    assert reason in run.with_status("failed")[broken[0]]
    assert set(run.with_status("passed")) == {"uncaptured-refused", "missing-object"}
    assert re.search(rf"^failed +{broken[0]} ", run.output, re.MULTILINE)


def test_an_object_that_the_gateway_cannot_read_is_named(selftest, sandbox, tamper):
    odd = sandbox.add_refund(sandbox.add_charge(5000), 100)["id"]
    tamper(each_object=lambda found: found.get("id") == odd and found.update(amount="much"))

    assert odd in selftest("reconciled", wait=8, exits=1).with_status("failed")["reconciled"]


# What keeps a check from being tried.


def test_a_missing_permission_blocks_only_what_needs_it_and_is_named(selftest, sandbox):
    sandbox.set_permission("credit_note", "read")

    run = selftest("paid", "permissions", "credit-note", "credit-note-as-previewed", exits=3)

    blocked = run.with_status("blocked")
    assert list(run.with_status("passed")) == ["paid"]
    assert len(blocked) == 3
    assert all("rak_credit_note_write" in reason for reason in blocked.values())
    assert "sk_test_...) has every permission" in run.output
    # Stripe's own message quotes the end of the key, and the account.
    assert not re.search("6789|acct_", run.with_status("blocked")["credit-note-as-previewed"])


def test_an_action_that_the_key_may_not_take_is_blocked_and_leaves_nothing(selftest, sandbox):
    sandbox.set_permission("dispute", "read")
    sandbox.set_permission("subscription", "read")

    run = selftest("accept-dispute", "credit-as-previewed", "void-invoice", exits=3)

    blocked = run.with_status("blocked")
    assert list(run.with_status("passed")) == ["void-invoice"]
    assert '"Disputes: Write"' in blocked["accept-dispute"]
    assert "rak_subscription_write" in blocked["credit-as-previewed"]
    assert_tidy(sandbox)


def test_a_key_that_cannot_refund_blocks_the_scenarios_at_once(selftest, sandbox):
    sandbox.set_permission("refund", "read")

    assert "Refunds: Write" in selftest("paid", exits=3).with_status("blocked")["paid"]


def test_a_test_payment_that_is_refused_disproves_nothing(selftest, sandbox):
    refusal = ErrorBeforeCommit(400, "payment_method_unactivated", "invalid_request_error")
    sandbox.inject(refusal, path="/v1/payment_intents", times=None)

    run = selftest("tag-kept", "debit-is-pending", exits=3)

    assert "Could not take a payment on pm_card_visa" in run.with_status("blocked")["tag-kept"]
    assert "SEPA" in run.with_status("skipped")["debit-is-pending"]


def test_a_call_that_was_badly_put_is_neither_skipped_nor_a_pass(selftest, sandbox):
    badly_put = ErrorBeforeCommit(400, "parameter_unknown", "invalid_request_error")
    sandbox.inject(badly_put, path="/v1/refunds", times=None)
    assert selftest("uncaptured-refused", "chargeback", exits=1).with_status("passed") == {}

    sandbox.inject(badly_put, path="/v1/payment_intents", times=None)
    assert (
        "SEPA" in selftest("debit-is-pending", exits=3).with_status("blocked")["debit-is-pending"]
    )


def test_a_run_that_checked_nothing_has_not_passed(selftest):
    assert selftest("webhooks", exits=3).report["outcome"] == "incomplete"
