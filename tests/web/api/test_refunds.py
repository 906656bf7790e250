import pytest

from gateway.ledger import CommitInDoubt
from gateway.pipeline import refund
from gateway.sandbox import CommitThenError, ErrorBeforeCommit
from gateway.web.operations.refund_views import Refund
from tests.helpers.api import OPERATOR, data, error, part
from tests.helpers.deployment import AGENT, OTHER_AGENT, OVER_100
from tests.helpers.square import SquareSide

REFUSAL = ErrorBeforeCommit(400, type="invalid_request_error")
REFUNDKIT_REASONS = (
    *("product_not_received", "product_defective", "wrong_product", "duplicate_charge"),
    *("subscription_cancelled", "customer_request", "agent_error", "price_change", "sizing_issue"),
    *("item_not_as_described", "order_cancelled", "return_window_closing", "other"),
)


def ids(response):
    return [one["id"] for one in data(response)]


def test_a_refund_is_paid_and_has_every_field_of_refundkits(deployment, api, charge):
    sent = {"reason": "product_defective", "currency": "usd", "metadata": {"ticket": 7}}
    refund = data(api.refund(charge, 2999, **sent), 201)

    (at_stripe,) = deployment.stripe.refunds()
    assert (at_stripe["amount"], at_stripe["metadata"]["ticket"]) == (2999, "7")
    part(refund, externalRefundId=at_stripe["id"], transactionId=charge["id"], processor="stripe")
    part(refund, amount=2999, currency="usd", reason="product_defective", initiatedBy="api")
    part(refund, status="completed", state="succeeded", moneyMoved="yes", disputeRiskScore=0)
    part(refund, returnId=None, approvalId=None, splitFromId=None, storeCreditId=None)
    part(refund, amountInWords="twenty-nine US dollars and ninety-nine cents")
    assert refund["customerMessage"] == "Your refund of 29.99 USD has been issued."
    assert {"organizationId", "createdAt", "updatedAt"} < refund.keys()
    for known_by in (refund["id"], at_stripe["id"]):
        assert data(api.get(f"/refunds/{known_by}")) == refund


def test_all_thirteen_reasons_are_kept(deployment, api):
    for reason in REFUNDKIT_REASONS:
        charge = deployment.stripe.add_charge(1000)
        part(data(api.refund(charge, 500, reason=reason), 201), reason=reason)
    assert deployment.paid() == [500] * 13


def test_a_hold_is_pending_with_an_approval_id(deployment, api, charge):
    held = data(api.refund(charge, fullRefund=True), 202)
    part(held, status="pending", state="held", moneyMoved="no", amount=90_000, allSucceeded=False)
    assert held["approvalId"].startswith("apr_")
    assert [rule["id"] for rule in held["rules"]] == ["over-100"]
    assert "Over 100".lower() not in held["customerMessage"].lower()
    assert data(api.refund(charge, 90_000), 202)["id"] == held["id"]
    assert deployment.writes() == []


@pytest.mark.slow
def test_a_denials_message_alone_says_why_and_that_nothing_moved(deployment, unstarted_api, charge):
    deployment.start(agent={"caps": {"per_refund": "10 USD"}})
    denial = error(unstarted_api.refund(charge, 2000), 403, "refund_denied")
    assert "No money has moved" in denial["message"]
    assert "per-refund cap" in denial["message"]
    part(denial["refund"], status="failed", state="denied")

    deployment.command("freeze", AGENT)
    error(unstarted_api.refund(charge, 500), 403, "agent_frozen")
    assert deployment.writes() == []


def test_repeats_pay_once(deployment, api, charge):
    first = data(api.refund(charge, 2000, key="a", reason="customer_request"), 201)

    replay = api.refund(charge, 2000, key="a", reason="customer_request")
    assert (data(replay)["id"], replay.headers["Idempotent-Replayed"]) == (first["id"], "true")
    error(api.refund(charge, 2001, key="a"), 409, "idempotency_conflict")
    by_intent = api.refund({"id": charge["payment_intent"]}, 2000, reason="customer_request")
    duplicate = error(by_intent, 409, "duplicate_refund")
    assert (duplicate["moneyMoved"], duplicate["refund"]["id"]) == ("yes", first["id"])
    as_stripe = deployment.refund(charge, 2000, reason="requested_by_customer")
    assert as_stripe.json()["error"]["code"] == "duplicate_refund"
    assert deployment.paid() == [2000]


def test_repeating_another_agents_request_shows_its_outcome_and_no_more(api, charge):
    held = api.hold(charge, 50_000, metadata={"ticket": "private"})
    part(api.hold(charge, 50_000, by=OTHER_AGENT), id=held["id"], metadata={}, agent=None)
    error(api.post(f"/refunds/{held['id']}/cancel", by=OTHER_AGENT), 403, "role_not_allowed")


def test_an_unknown_outcome_is_neither_success_nor_failure(deployment, api, charge):
    deployment.stripe.inject(CommitThenError(504))
    deployment.stripe.inject(ErrorBeforeCommit(), times=None)
    unknown = error(api.refund(charge, 2000), 503, "outcome_unknown")
    part(unknown["refund"], status="processing", state="unknown", moneyMoved="unknown")
    assert "Money may have moved" in unknown["message"]

    deployment.stripe.clear_faults()
    part(data(api.refund(charge, 2000)), status="completed", id=unknown["refund"]["id"])
    assert deployment.paid() == [2000]


def test_a_refusal_and_an_outage_say_that_nothing_moved(deployment, api, charge):
    deployment.stripe.inject(REFUSAL)
    part(error(api.refund(charge, 2000), 422, "refund_failed"), moneyMoved="no")
    deployment.stripe.inject(ErrorBeforeCommit(), method="GET", path="*", times=None)
    outage = error(api.refund(charge, 2000), 503, "gateway_unavailable")
    assert outage["message"].endswith("This call moved no money. It may be retried.")
    assert deployment.paid() == []


def test_a_crash_after_paying_does_not_claim_that_nothing_moved(
    deployment, api, charge, monkeypatch
):
    monkeypatch.setattr(Refund, "of", lambda *_: 1 / 0)
    part(error(api.refund(charge, 2000), 503, "outcome_unknown"), moneyMoved="unknown")
    assert deployment.paid() == [2000]
    error(api.get("/refunds"), 500, "internal_error")

    async def commit_in_doubt(*_):
        raise CommitInDoubt

    monkeypatch.setattr(refund, "submit", commit_in_doubt)
    part(error(api.refund(charge, 100), 503, "outcome_unknown"), moneyMoved="unknown")


def test_what_the_payment_cannot_bear_has_its_own_code(deployment, api):
    charge = deployment.stripe.add_charge(1000, "eur")
    error(api.refund(charge, 1001), 400, "amount_too_large")
    assert "EUR" in error(api.refund(charge, 5, currency="usd"), 400, "validation_error")["message"]
    data(api.refund(charge, 1000), 201)
    error(api.refund(charge, 1), 409, "refund_already_processed")
    for unknown in ("ch_missing", "pm_123456", "x"):
        refusal = api.refund({"id": unknown}, 1)
        assert refusal.status_code in (400, 404)
        assert refusal.json()["error"]["param"] == "transactionId"


def test_amounts_are_in_iso_units_even_where_stripes_are_not(deployment, unstarted_api):
    deployment.start(rates={"usd_per_unit": {"ISK": "0.007"}})
    charge = deployment.stripe.add_charge(500_000, "isk")
    part(data(unstarted_api.refund(charge, 1200), 201), amountText="1,200 ISK")
    assert deployment.paid() == [120_000]


def test_an_invoice_resolves_to_its_payment(deployment, api):
    invoice = deployment.stripe.add_invoice(deployment.stripe.add_customer(), 5000)
    refund = data(api.refund(invoice, 1500), 201)
    assert deployment.paid(refund["transactionId"]) == [1500]


def test_holds_and_pending_refunds_can_be_cancelled_and_paid_ones_cannot(deployment, api, charge):
    held = api.hold(charge, 50_000)
    for caller in (AGENT, OPERATOR):
        part(data(api.post(f"/refunds/{held['id']}/cancel", by=caller)), status="cancelled")

    slow = deployment.stripe.add_charge(1000, refund_status="requires_action")
    pending = part(data(api.refund(slow, 1000), 201), status="processing", state="pending")
    part(data(api.post(f"/refunds/{pending['id']}/cancel")), state="cancelled")
    assert [refund["status"] for refund in deployment.stripe.refunds()] == ["canceled"]

    paid = data(api.refund(charge, 100), 201)
    error(api.post(f"/refunds/{paid['id']}/cancel"), 409, "refund_not_cancellable")


def test_lists_are_paged_and_filtered(deployment, api):
    charges, made = [deployment.stripe.add_charge(50_000) for _ in range(5)], []
    for charge, amount in zip(charges, (1, 2, 20_000, 4, 5), strict=True):
        deployment.clock.advance(seconds=1)
        made.insert(0, api.refund(charge, amount).json()["data"]["id"])
    others = data(api.refund(charges[0], 9, by=OTHER_AGENT), 201)["id"]

    assert ids(api.get("/refunds", limit=25, offset=0)) == made
    assert ids(api.get("/refunds", limit=2, offset=2)) == made[2:4]
    assert ids(api.get("/refunds", limit=2, startingAfter=made[0])) == made[1:3]
    assert ids(api.get("/refunds", status="pending")) == [made[2]]
    assert ids(api.get("/refunds", status="completed", processor="stripe", limit=1)) == made[:1]
    assert ids(api.get("/refunds", status="completed", state="held")) == []
    assert ids(api.get("/refunds", processor="square")) == []
    by_intent = api.get("/refunds", by=OPERATOR, transaction_id=charges[0]["payment_intent"])
    assert ids(by_intent) == [others, made[-1]]
    error(api.get("/refunds", limit=101), 400, "validation_error")


@pytest.fixture
def square(deployment):
    with SquareSide(deployment) as square:
        yield square


def test_a_split_is_judged_on_its_total(deployment, square, api, charge):
    legs = [
        {"processorName": "stripe", "paymentMethodId": charge["id"], "amount": 6000},
        {"transactionId": square.add_payment(6000)["id"], "fullRefund": True},
    ]
    held = data(api.post("/refunds/split", orderId=1001, splits=legs), 202)
    part(held, amount=12_000, transactionId=None, metadata={"order_id": "1001"})
    assert [leg["processor"] for leg in held["splits"]] == ["stripe", "square"]

    deployment.approve(held["id"])
    part(data(api.get(f"/refunds/{held['id']}")), totalRefunded=12_000, allSucceeded=True)
    assert (deployment.paid(), square.paid()) == ([6000], [6000])


def test_a_partly_paid_split_is_told_leg_by_leg_and_never_pays_a_leg_twice(
    deployment, square, api, charge
):
    legs = [
        {"transactionId": square.add_payment(5000)["id"], "amount": 3000},
        {"transactionId": charge["id"], "amount": 2000},
    ]
    deployment.stripe.inject(REFUSAL, times=2)
    for _ in range(2):
        partial = error(api.post("/refunds/split", splits=legs), 409, "refund_partially_paid")
        part(partial, moneyMoved="yes")
        refund = part(partial["refund"], totalRefunded=3000, allSucceeded=False)
        assert [leg["moneyMoved"] for leg in refund["splits"]] == ["yes", "no"]
        assert "30.00 USD" in partial["customerMessage"]
    (first,) = ids(api.get("/refunds", status="partially_paid"))
    assert ids(api.get("/refunds", status="failed")) == [refund["id"]]
    assert ids(api.get("/refunds", status="completed")) == []

    rest = part(data(api.post("/refunds/split", splits=legs), 201), amount=2000, totalRefunded=5000)
    assert [leg["paidEarlierBy"] for leg in rest["splits"]] == [first, None]
    assert (deployment.paid(), square.paid()) == ([2000], [3000])


def test_payments_are_found_across_processors_with_what_is_left(deployment, square, api):
    customer = deployment.stripe.add_customer(email="pat@shop.example")
    charge = deployment.stripe.add_charge(90_000, customer=customer, metadata={"order_id": "A-1"})
    invoice = deployment.stripe.add_invoice(deployment.stripe.add_customer(), 700)
    api.hold(charge, 50_000)

    for search in ({"email": "pat@shop.example"}, {"customer": customer["id"]}, {"order": "A-1"}):
        (found,) = data(api.get("/payments", **search))
        part(found, transactionId=charge["id"], amount=90_000, refundableAmount=40_000)
    assert data(api.get(f"/payments/{charge['payment_intent']}")) == found
    assert [one["amount"] for one in data(api.get("/payments", invoice=invoice["id"]))] == [700]
    error(api.get("/payments", invoice="in_1", processor="square"), 400, "not_supported")
    error(api.get("/payments"), 400, "validation_error")
    error(api.get("/payments", email="a@b.example", account="acct_1"), 403, "account_not_allowed")

    square.inject(ErrorBeforeCommit(), method="POST", path="*", times=None)
    square.inject(ErrorBeforeCommit(), method="GET", path="*", times=None)
    error(api.get("/payments", email="pat@shop.example"), 503, "gateway_unavailable")


def test_a_preview_gives_the_verdict_and_budget_and_reserves_nothing(
    deployment, unstarted_api, charge
):
    api = unstarted_api
    deployment.start(rules=[OVER_100], agent={"caps": {"daily": "500 USD"}})
    paid = data(api.refund(charge, 2000), 201)

    def preview(amount):
        return data(api.post("/refunds/preview", transactionId=charge["id"], amount=amount))

    verdicts = [preview(amount)["verdict"] for amount in (100, 20_000, None, 2000, 99_000)]
    assert verdicts == ["allow", "step_up", "deny", "repeat", "invalid"]
    (budget,) = part(preview(2000), repeats=paid["id"], moneyMoved="no")["budgets"]
    part(budget, cap="gateway.cap.daily", used=2000, remainingText="480.00 USD")
    assert (deployment.states(), deployment.reserved()) == (["succeeded"], 2000)


def test_a_refusal_after_a_payment_does_not_read_as_unpaid(deployment, api):
    charge = deployment.stripe.add_charge(2000)
    paid = data(api.refund(charge, 2000), 201)
    too_late = error(api.post(f"/refunds/{paid['id']}/cancel"), 409, "refund_not_cancellable")
    part(too_late, moneyMoved="yes", refund=paid, customerMessage=paid["customerMessage"])
    more = error(api.refund(charge, 100), 409, "refund_already_processed")
    assert "already been refunded" in more["customerMessage"]
