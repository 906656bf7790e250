"""What is particular to PayPal, through a running gateway."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from gateway.domain.time import Period
from gateway.ledger import restores
from gateway.reconcile.report import reconcile
from gateway.sandbox import CommitThenError, Delay, DropConnection, ErrorBeforeCommit
from gateway.sandbox.paypal import records
from tests.helpers.api import data, error
from tests.helpers.backups import back_up
from tests.helpers.clock import eventually
from tests.helpers.paypal import change_search, open_account_at

TOKENS = "/v1/oauth2/token"
HOURS = 3600


def rule(when):
    return {"id": "the-rule", "when": when, "action": "deny", "message": "No."}


def tokens_asked_for(paypal):
    return sum(one.path == TOKENS for one in paypal.requests)


class TestTokens:
    def test_one_serves_until_it_is_refused_and_then_one_more_serves_all(
        self, paypal, api, gateway
    ):
        captures = [paypal.add_capture(5000) for _ in range(9)]
        data(api.refund(captures.pop(), 1000), 201)
        assert tokens_asked_for(paypal) == 1

        paypal.revoke_tokens()
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda one: api.refund(one, 1000).status_code, captures))

        assert (answers, tokens_asked_for(paypal), paypal.paid()) == ([201] * 8, 2, [1000] * 9)

    def test_one_that_dies_before_the_send_is_renewed_for_it(self, paypal, api, gateway):
        paypal.inject(ErrorBeforeCommit(401))

        data(api.refund(paypal.add_capture(5000), 1000), 201)

        assert paypal.paid() == [1000]
        assert len({one.headers["paypal-request-id"] for one in paypal.writes()}) == 1

    @pytest.mark.parametrize("fault", [DropConnection(), ErrorBeforeCommit(401), Delay(0.4)])
    def test_with_none_to_be_had_nothing_is_sent_or_kept_reserved(
        self, paypal, api, deployment, fault
    ):
        deployment.start(processors={"paypal": {"timeout": "0.6s"}})
        paypal.inject(ErrorBeforeCommit(401))
        paypal.inject(fault, path=TOKENS)

        error(api.refund(paypal.add_capture(5000), 1000), 503, "gateway_unavailable")

        assert (paypal.paid(), deployment.reserved()) == ([], 0)

    def test_a_proxys_401_after_paying_is_no_proof(self, paypal, api, gateway):
        paypal.inject(CommitThenError(401))

        api.refund(paypal.add_capture(5000), 1000)

        assert gateway.pass_time(lambda: gateway.states() == ["succeeded"], seconds=5)
        assert (paypal.paid(), len(paypal.writes())) == ([1000], 1)


class TestLostAnswers:
    def test_one_that_never_arrived_is_sent_again_under_its_request_id(self, paypal, api, gateway):
        paypal.inject(DropConnection())

        error(api.refund(paypal.add_capture(5000), 1000), 503, "outcome_unknown")

        assert gateway.pass_time(lambda: gateway.states() == ["succeeded"], seconds=5)
        first, second = paypal.writes()
        assert first.headers["paypal-request-id"] == second.headers["paypal-request-id"]
        assert paypal.paid() == [1000]

    def test_with_no_order_to_look_at_the_request_id_finds_it(self, paypal, api, gateway):
        capture = paypal.add_capture(5000, email="ann@example.com", has_order=False)
        paypal.inject(DropConnection(after_commit=True))

        error(api.refund(capture, 1000), 503, "outcome_unknown")

        assert gateway.pass_time(lambda: gateway.states() == ["succeeded"], seconds=5)
        assert (paypal.paid(), len(paypal.writes())) == ([1000], 2)


class TestFacts:
    @pytest.mark.parametrize(
        ("stage", "outcome", "status", "is_open"),
        [
            ("INQUIRY", None, "inquiry", True),
            ("INQUIRY", "CANCELED_BY_BUYER", "inquiry", False),
            ("CHARGEBACK", None, "open", True),
            ("CHARGEBACK", "RESOLVED_SELLER_FAVOUR", "won", False),
            ("CHARGEBACK", "RESOLVED_WITH_PAYOUT", "lost", False),
        ],
    )
    def test_a_dispute(self, paypal, api, deployment, stage, outcome, status, is_open):
        undecided = "payment.dispute_is_open" if is_open else "!payment.dispute_is_open"
        deployment.start(rules=[rule(f'payment.dispute_status == "{status}" && {undecided}')])
        disputed, plain = paypal.add_capture(5000), paypal.add_capture(5000)
        ended = {"status": "RESOLVED", "outcome": outcome} if outcome else {}
        paypal.add_dispute(disputed, stage=stage, **ended)

        error(api.refund(disputed, 1000), 403, "refund_denied")
        data(api.refund(plain, 1000), 201)

    def test_another_captures_refunds_are_not_this_ones(self, paypal, api, gateway):
        first = paypal.add_capture(5000)
        second = paypal.add_capture(3000, order=first)
        paypal.add_refund(first, 4000)

        assert data(api.refund(second, fullRefund=True), 201)["amount"] == 3000
        assert data(api.refund(first, fullRefund=True), 201)["amount"] == 1000

    def test_with_no_order_it_is_judged_only_while_nothing_is_hidden(
        self, late_paypal, api, gateway
    ):
        capture = late_paypal.add_capture(5000, email="ann@example.com", has_order=False)
        assert (
            "lags by hours"
            in error(api.refund(capture, 1000), 503, "gateway_unavailable")["message"]
        )

        gateway.clock.advance(hours=4)
        paid = data(api.refund(capture, 1000), 201)

        assert gateway.record(paid["id"]).evaluation.payment.payer.email == "ann@example.com"
        assert "how much" in error(api.refund(capture, 500), 503, "gateway_unavailable")["message"]
        assert late_paypal.paid() == [1000]

    def test_what_credit_leaves_of_a_whole_currency_is_not_rounded(self, paypal, api, deployment):
        deployment.start(rates={"usd_per_unit": {"HUF": "0.003"}})
        capture = paypal.add_capture(500_000, "HUF", email="ann@example.com")
        credit = {"customerId": "ann@example.com", "transactionId": capture["id"], "amount": 50}
        data(api.post("/store-credit", creditType="goodwill", **credit), 201)

        assert "whole HUF" in api.refund(capture, fullRefund=True).text
        data(api.refund(capture, 499_900), 201)
        assert paypal.writes()[0].params["amount"] == {"value": "4999", "currency_code": "HUF"}


class TestHistory:
    def test_earlier_refunds_are_imported_through_the_search(self, late_paypal, api, deployment):
        ann, now = late_paypal.add_customer("ann@example.com"), deployment.clock().timestamp()
        for days in (80, 45, 1):
            old = late_paypal.add_capture(5000, customer=ann, created=now - 100 * 24 * HOURS)
            late_paypal.add_refund(old, 100, created=now - days * 24 * HOURS)
        deployment.start(rules=[rule("customer.refunds_90d == 3")])

        error(api.refund(late_paypal.add_capture(5000, customer=ann), 1000), 403, "refund_denied")
        assert deployment.alerts() == []

    def test_an_outside_refund_is_found_once_the_search_has_it(self, late_paypal, gateway):
        late_paypal.add_refund(late_paypal.add_capture(5000), 100)

        assert gateway.pass_time(gateway.alerts, minutes=40) == ["refund.bypassed"]

    def test_a_webhook_is_verified_by_paypal_and_does_not_wait_for_the_search(
        self, late_paypal, gateway
    ):
        late_paypal.add_refund(late_paypal.add_capture(5000), 100)
        late_paypal.inject(ErrorBeforeCommit(500), path="*/verify-webhook-signature")
        (event,) = late_paypal.take_events()
        forged = late_paypal.sign(event, "anotherWebhook")
        assert gateway.http.post("/hooks/paypal", content=forged.body).status_code == 400
        statuses = [
            gateway.http.post(
                "/hooks/paypal", content=forged.body, headers=forged.headers
            ).status_code
            for _ in range(2)
        ]
        assert statuses == [503, 400]

        late_paypal.put_back_events([event])
        assert late_paypal.post_events() == [200]
        assert eventually(gateway.alerts) == ["refund.bypassed"]

    def test_after_a_restore_nothing_is_sent_until_the_search_has_passed_it(
        self, late_paypal, api, deployment
    ):
        deployment.start(agent={"caps": {"daily": "15 USD"}})
        restore = back_up(deployment)
        deployment.clock.advance(minutes=1)
        data(api.refund(late_paypal.add_capture(5000), 1000), 201)
        deployment.clock.advance(minutes=1)
        ledger = restore().runtime.context.ledger
        deployment.run(ledger.write(lambda tx: restores.note_loss(tx, deployment.clock())))
        deployment.start(wait=False)
        capture = late_paypal.add_capture(5000)

        assert "before the ledger was restored" in api.refund(capture, 1000).text
        deployment.clock.advance(hours=3, seconds=1)

        eventually(lambda: api.refund(capture, 1000).status_code == 403)
        assert (late_paypal.paid(), deployment.reserved()) == ([1000], 1000)

    def test_reconcile_says_how_far_the_search_has_got(self, late_paypal, api, gateway):
        data(api.refund(late_paypal.add_capture(5000), 1000), 201)
        now = gateway.clock()
        period = Period(now - timedelta(days=30), now + timedelta(minutes=5))

        report = gateway.run(reconcile(gateway.runtime.context, period, repair=False))

        assert report.differences == []
        assert list(report.unlisted_since.values()) == [now - timedelta(hours=3)]


# Where PayPal may say less than the sandbox does.


@pytest.mark.parametrize("what", ["capture", "order"])
def test_one_refused_read_does_not_stop_stripe(paypal, api, deployment, what):
    gateway = deployment.start()
    capture = paypal.add_capture(5000)
    paypal.add_refund(capture, 1000)
    order = capture["supplementary_data"]["related_ids"]["order_id"]
    path = f"*/{capture['id'] if what == 'capture' else order}"
    paypal.inject(ErrorBeforeCommit(403), method="GET", path=path, times=None)
    gateway.start(wait=False)
    charge = gateway.stripe.add_charge(5000)

    answers = [api.refund(charge, 1000) for _ in range(3)]

    assert gateway.paid() == [1000], answers[-1].text


def test_an_order_that_lists_no_refunds_does_not_stop_stripe(paypal, api, deployment, monkeypatch):
    render = records.Unit.render

    def without_refunds(self):
        shown = render(self)
        shown["payments"].pop("refunds", None)
        return shown

    monkeypatch.setattr(records.Unit, "render", without_refunds)
    paypal.add_refund(paypal.add_capture(5000), 1000)
    gateway = deployment.start(wait=False)
    charge = gateway.stripe.add_charge(5000)

    answers = [api.refund(charge, 1000) for _ in range(3)]

    assert gateway.paid() == [1000], answers[-1].text


def test_an_outside_part_refund_with_no_order_is_in_the_ledger(paypal, api, gateway):
    paypal.add_refund(paypal.add_capture(5000, email="ann@example.com", has_order=False), 1000)
    paypal.post_events()
    eventually(gateway.alerts)

    assert (gateway.alerts(), len(gateway.sql("SELECT 1 FROM movements"))) == (
        ["refund.bypassed"],
        1,
    )


def test_an_empty_search_need_not_count_its_pages(paypal, api, deployment, monkeypatch):
    def change(search, merchant, request):
        page = search(merchant, request)
        return page if page["total_items"] else {"transaction_details": [], "total_items": 0}

    change_search(monkeypatch, change)
    deployment.start(wait=False)

    data(api.refund(paypal.add_capture(5000), 1000), 201)


def test_a_new_account_has_no_data_for_old_dates(paypal, api, deployment, monkeypatch):
    open_account_at(monkeypatch, deployment.clock() - timedelta(days=10))
    deployment.start(wait=False, rules=[rule("customer.refunds_30d >= 1")])

    data(api.refund(paypal.add_capture(5000, email="ann@example.com"), 1000), 201)


def test_a_refund_with_no_links_is_still_the_gateways(paypal, api, gateway, monkeypatch):
    render = records.Refund.render

    def without(self):
        return {name: value for name, value in render(self).items() if name != "links"}

    monkeypatch.setattr(records.Refund, "render", without)
    paypal.inject(Delay(0.8, after_commit=True))
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(api.refund, paypal.add_capture(5000), 1000)
        eventually(paypal.paid)
        paypal.post_events()
        answer = asking.result()

    assert (answer.status_code, gateway.alerts()) == (201, [])


def test_anothers_capture_that_cannot_be_judged_is_answered_as_missing(late_paypal, api, gateway):
    others = late_paypal.add_capture(5000, email="ann@example.com", has_order=False)
    made = data(api.post("/scoped-keys", email="bob@example.com"), 201)
    gateway.keys["bob"] = made["key"]

    assert api.refund(others, 100, by="bob").status_code == 404


def test_a_search_that_refuses_everything_is_no_empty_history(paypal, api, deployment, monkeypatch):
    ann = paypal.add_customer("ann@example.com")
    then = deployment.clock().timestamp() - 5 * 24 * HOURS
    paypal.add_refund(paypal.add_capture(5000, customer=ann, created=then), 500, created=then)
    with monkeypatch.context() as patch:
        open_account_at(patch, deployment.clock() + timedelta(days=9))
        deployment.start(wait=False, rules=[rule("customer.refunds_30d >= 1")])
        api.refund(paypal.add_capture(5000, customer=ann), 1000)

    assert paypal.paid() == [500]


def test_an_outside_refund_told_by_webhook_reaches_its_payer(paypal, api, deployment):
    gateway = deployment.start(rules=[rule("customer.refunds_30d >= 1")])
    ann = paypal.add_customer("ann@example.com")
    capture = paypal.add_capture(5000, customer=ann)
    order = capture["supplementary_data"]["related_ids"]["order_id"]
    paypal.inject(ErrorBeforeCommit(403), method="GET", path=f"*/{order}", times=None)
    paypal.add_refund(capture, 500)
    paypal.post_events()
    eventually(gateway.alerts)

    api.refund(paypal.add_capture(5000, customer=ann), 1000)

    assert paypal.paid() == [500]


def test_a_cursor_loses_no_refund(paypal, api, gateway):
    start = gateway.clock()
    capture = paypal.add_capture(500_000, created=start.timestamp() - 70 * 24 * HOURS)
    for age in (60, 30 * 24 * HOURS - 5):
        paypal.add_refund(capture, 100, created=start.timestamp() - age)
    gateway.clock.advance(microseconds=400)
    processor, seen, cursor = gateway.runtime.context.processors["paypal"], [], None
    while True:
        page = gateway.run(processor.list_refunds(None, start - timedelta(days=45), None, cursor))
        seen, cursor = seen + list(page.refunds), page.cursor
        if not cursor:
            break

    assert len(seen) == 2
