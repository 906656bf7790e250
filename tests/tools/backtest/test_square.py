"""The same audit of a Square account."""

import json

import pytest

from gateway.sandbox import ErrorBeforeCommit, RateLimit, SandboxServer, SquareSandbox
from tests.tools.backtest.conftest import ago, verdicts_of, warnings_of, write_rules

TOKEN = "EAAAl0aTokenThatNoOutputMayEverShow"


@pytest.fixture
def square():
    return SquareSandbox(TOKEN)


@pytest.fixture
def audit(command, square):
    with SandboxServer(square) as server:

        def run(*arguments, exits=0, token=TOKEN):
            options = ("--processor", "Square", "--base-url", server.url, "--format", "json")
            result = command(
                *options, "--show-ids", *arguments, exits=exits, SQUARE_ACCESS_TOKEN=token
            )
            return result.stderr if exits else json.loads(result.stdout)

        yield run


def refund(square, amount, days_ago=1, *, paid=None, **payment):
    made = square.add_payment(amount, "USD", created=ago(paid or days_ago + 1), **payment)
    return square.add_refund(made, amount, created=ago(days_ago))


def test_the_default_pack(square, audit):
    refund(square, 500, 9)
    large, old = refund(square, 15000, 8), refund(square, 500, 7, paid=300)
    before, after = refund(square, 500, 6, paid=10), refund(square, 500, 3, paid=10)
    for disputed in (before, after):
        square.add_dispute(disputed["payment_id"], created=ago(5))
    square.set_refund_status(refund(square, 90000), "REJECTED")
    square.add_refund(None, 700, created=ago(1))

    report = audit()

    assert verdicts_of(report) == {
        large["id"]: ("step_up", ["tpl-refund-amount-approval"]),
        old["id"]: ("step_up", ["tpl-refund-old-charge-approval"]),
        after["id"]: ("deny", ["tpl-refund-disputed-deny"]),
    }
    assert (report["source"], report["totals"]["usd"]) == ("square", "170")
    assert {"refunds_without_charge", "refunds_not_counted"} <= set(warnings_of(report))
    assert {request.method for request in square.requests} == {"GET"}


def test_facts_are_those_of_the_time(square, audit, tmp_path):
    customer = square.add_customer(created=ago(330))
    payment = square.add_payment(10000, "USD", customer=customer, created=ago(320))
    ids = [square.add_refund(payment, 1000, created=ago(n))["id"] for n in (300, 95, 20, 2)]
    when = (
        "payment.refunded_usd == 20 && customer.refunds_90d == 1 && customer.age_days < 311"
        " && processor.kind == 'square'"
    )
    report = audit("--rules", write_rules(tmp_path / "rules.toml", ("third", when)))
    assert verdicts_of(report) == {ids[2]: ("step_up", ["third"])}


def test_reads_grow_with_pages(square, audit):
    for _ in range(250):
        refund(square, 100, customer=square.add_customer())
    assert audit()["wouldAllow"]["refunds"] == 250
    assert len(square.requests) == 3 * 3 + 1


def test_a_few_refunds_among_many_payments_are_asked_for_by_id(square, audit):
    for _ in range(2):
        refund(square, 100, paid=50)
    for _ in range(1000):
        square.add_payment(100, "USD", created=ago(10))
    assert audit()["wouldHold"]["refunds"] == 2
    assert sum("payments" in request.path for request in square.requests) == 4


def test_max_refunds_keeps_the_newest(square, audit):
    newest = [refund(square, 20000, days)["id"] for days in (1, 2, 3)]
    report = audit("--max-refunds", 2)
    assert list(verdicts_of(report)) == [newest[1], newest[0]]
    assert "max_refunds_reached" in warnings_of(report)


def test_missing_scopes_take_the_restrictive_branch(square, audit):
    refund(square, 100, customer=square.add_customer())
    square.revoke_scope("CUSTOMERS_READ")
    square.revoke_scope("DISPUTES_READ")
    report = audit()
    assert report["wouldDeny"]["refunds"] == 1
    assert {"customers_unreadable", "disputes_unreadable"} <= set(warnings_of(report))

    square.revoke_scope("PAYMENTS_READ")
    assert "PAYMENTS_READ" in audit(exits=1)


def test_a_busy_square_is_waited_for(square, audit):
    refund(square, 100)
    square.inject(RateLimit(), method="GET", path="/v2/refunds")
    square.inject(ErrorBeforeCommit(500), method="GET", path="/v2/payments*")
    assert audit()["totals"]["refunds"] == 1


def test_tokens(audit):
    assert "Square rejected the token" in audit(token="EAAAl0anExpiredTokenOfLastYear", exits=1)
    assert "shell's history" in audit("--key-file", TOKEN, token="some-other-token", exits=2)
    assert audit()["totals"]["refunds"] == 0
