"""What is owed is made good once: a return, or a refund that ended unpaid."""

import pytest

from gateway.domain.errors import Conflict
from gateway.sandbox import Delay, ErrorBeforeCommit
from tests.helpers.api import OPERATOR, Api, data, error, part
from tests.helpers.approvers import approve, override
from tests.helpers.checks import at_once, details
from tests.helpers.console import sign_in
from tests.helpers.deployment import OVER_100
from tests.helpers.lifecycle import inspect, issue, move, open_return
from tests.helpers.upgraded import misderived

pytestmark = pytest.mark.both_databases

GOODS_FIRST = {"id": "goods-first", "when": "!refund.awaits_return", "action": "deny"}
NO_CASH = {"id": "no-cash", "when": "refund.amount_usd > 50", "action": "deny"}
REFUSAL = ErrorBeforeCommit(400, type="invalid_request_error")


@pytest.fixture
def api(deployment):
    return Api(deployment)


def passed_return(api, charge, sku="A"):
    rma = data(api.post("/returns", transactionId=charge["id"], items=[{"sku": sku}]), 201)
    for status in ("approved", "delivered", "completed"):
        data(api.post(f"/returns/{rma['id']}", by=OPERATOR, status=status))
    return rma


def return_whose_refund_failed(gateway, api, amount):
    """Its charge, the return, and the id of the refund."""
    charge = gateway.stripe.add_charge(50000)
    rma = passed_return(api, charge)
    gateway.stripe.inject(REFUSAL)
    refused = api.refund(charge, amount, returnId=rma["id"])
    return charge, rma, refused.json()["error"]["refund"]["id"]


def split(api, rma, *legs):
    splits = [{"transactionId": charge["id"], "amount": amount} for charge, amount in legs]
    return api.post("/refunds/split", splits=splits, returnId=rma["id"])


def convert(api, refund_id, amount, **fields):
    terms = {"customerId": "shopper", "creditType": "refund_conversion"}
    return api.post("/store-credit", refundId=refund_id, amount=amount, **terms, **fields)


def credit_for(api, rma, amount):
    terms = {"customerId": "shopper", "creditType": "goodwill"}
    return api.post("/store-credit", returnId=rma.id, amount=amount, **terms)


def issued(gateway):
    rows = gateway.sql("SELECT amount FROM store_credits WHERE status <> 'revoked'")
    return sorted(amount for (amount,) in rows)


@pytest.fixture
def denial(deployment, api):
    """An 80 USD refund that a rule denied, and its charge."""
    gateway = deployment.start(rules=[NO_CASH])
    charge = gateway.stripe.add_charge(50000)
    return details(gateway.refund(charge, 8000))["id"], charge


def test_a_split_that_a_return_paid_for_cannot_be_sent_again_with_another_leg(deployment, api):
    gateway = deployment.start(rules=[GOODS_FIRST])
    first, second, strangers = (gateway.stripe.add_charge(20000) for _ in range(3))
    rma = passed_return(api, first)
    data(split(api, rma, (first, 500), (second, 500)), 201)

    again = split(api, rma, (first, 500), (second, 500), (strangers, 9000))

    error(again, 409, "return_already_used")
    assert gateway.paid() == [500, 500]


def test_a_retry_sends_the_failed_leg_of_a_returns_split_and_no_other(deployment, api):
    gateway = deployment.start(rules=[GOODS_FIRST])
    first, second, strangers = (gateway.stripe.add_charge(20000) for _ in range(3))
    rma = passed_return(api, first)
    gateway.stripe.inject(REFUSAL)
    split(api, rma, (first, 500), (second, 700))
    assert len(gateway.paid()) == 1

    legs = (first, 500), (second, 700)
    error(split(api, rma, *legs, (strangers, 9000)), 409, "return_already_used")
    data(split(api, rma, *legs), 201)

    assert sorted(gateway.paid()) == [500, 700]


def test_a_leg_that_fails_after_its_split_was_finished_can_be_sent_again(deployment, api):
    gateway = deployment.start()
    legs = [(gateway.stripe.add_charge(20000), 500) for _ in range(3)]
    rma = passed_return(api, legs[0][0])
    gateway.stripe.inject(Delay(0), times=2)
    gateway.stripe.inject(REFUSAL)
    split(api, rma, *legs)
    paid_at_first = next(charge for charge, _ in legs if gateway.paid(charge))
    data(split(api, rma, *legs), 201)
    gateway.stripe.set_refund_status(gateway.stripe.refunds(paid_at_first)[0], "failed")

    data(split(api, rma, *legs), 201)

    statuses = sorted(refund["status"] for refund in gateway.stripe.refunds())
    assert statuses == ["failed", "succeeded", "succeeded", "succeeded"]


def test_the_failed_legs_of_a_returns_split_can_be_sent_one_by_one(deployment, api):
    gateway = deployment.start()
    charges = [gateway.stripe.add_charge(20000) for _ in range(3)]
    rma = passed_return(api, charges[0])
    gateway.stripe.inject(Delay(0))
    gateway.stripe.inject(REFUSAL, times=2)
    split(api, rma, *((charge, 500) for charge in charges))

    for failed in [charge for charge in charges if not gateway.paid(charge)]:
        data(api.refund(failed, 500), 201)

    assert gateway.paid() == [500, 500, 500]


def test_a_denied_split_lends_no_leg_to_a_smaller_one_that_was_paid(deployment, api):
    gateway = deployment.start(agent={"caps": {"per_refund": "50 USD"}})
    first, second, strangers = (gateway.stripe.add_charge(20000) for _ in range(3))
    rma, legs = passed_return(api, first), [(first, 500), (second, 500)]
    error(split(api, rma, *legs, (strangers, 9000)), 403, "refund_denied")
    data(split(api, rma, *legs), 201)
    deployment.start(agent={"caps": {"per_refund": "500 USD"}})

    error(split(api, rma, *legs, (strangers, 9000)), 409, "return_already_used")

    assert gateway.paid() == [500, 500]


def test_each_leg_of_a_returns_denied_split_can_be_converted_once(deployment, api):
    gateway = deployment.start(rules=[NO_CASH])
    charges = [gateway.stripe.add_charge(20000) for _ in range(2)]
    refused = split(api, passed_return(api, charges[0]), *((one, 6000) for one in charges))
    denied = refused.json()["error"]["refund"]["id"]

    for charge in charges:
        data(convert(api, denied, 6000, transactionId=charge["id"]), 201)
    error(convert(api, denied, 6500, transactionId=charges[0]["id"]), 409, "conflict")

    assert issued(gateway) == [6000, 6000]


def test_a_return_is_made_good_once_whatever_the_form_or_its_name(deployment, api):
    gateway = deployment.start()
    charge = gateway.stripe.add_charge(50000)
    rma = passed_return(api, charge)
    credit = {"customerId": "shopper", "creditType": "goodwill", "returnId": rma["id"]}
    calls = [
        lambda: api.refund(charge, 1000, returnId=rma["id"]),
        lambda: api.refund(charge, 2000, returnId=rma["rmaNumber"].lower()),
        lambda: api.post("/store-credit", amount=3000, **credit),
    ]

    answers = at_once(lambda call: call(), calls)

    assert sorted(answer.status_code for answer in answers) == [201, 409, 409]
    assert len(gateway.paid() + issued(gateway)) == 1


def test_a_return_is_owed_again_once_its_refund_has_failed(deployment, api):
    gateway = deployment.start()
    charge, rma, _ = return_whose_refund_failed(gateway, api, 1000)
    assert gateway.alerts() == ["return.unpaid"]

    data(api.refund(charge, 1000, returnId=rma["id"]), 201)

    assert (gateway.paid(), gateway.alerts()) == ([1000], [])


def test_a_retry_that_leaves_out_its_return_still_makes_it_good(deployment, api):
    gateway = deployment.start()
    charge, rma, _ = return_whose_refund_failed(gateway, api, 4000)
    data(api.refund(charge, 4000), 201)
    gateway.clock.advance(days=2)

    error(api.refund(charge, 4000, returnId=rma["id"]), 409, "return_already_used")

    assert (gateway.paid(), gateway.alerts()) == ([4000], [])


def test_a_retry_that_names_one_of_two_returns_leaves_the_other_owed(deployment, api):
    gateway = deployment.start()
    charge, named, failed = return_whose_refund_failed(gateway, api, 4000)
    other = inspect(gateway, open_return(gateway, refund_id=failed))
    data(api.refund(charge, 4000, returnId=named["id"]), 201)

    data(api.refund(charge, 2500, returnId=other.id), 201)

    assert gateway.paid() == [4000, 2500]


def test_a_failed_refund_is_not_retried_once_its_return_has_been_credited(deployment, api):
    gateway = deployment.start()
    charge = gateway.stripe.add_charge(50000)
    gateway.stripe.inject(REFUSAL)
    failed = api.refund(charge, 4000).json()["error"]["refund"]["id"]
    data(credit_for(api, inspect(gateway, open_return(gateway, refund_id=failed)), 4400), 201)

    error(api.refund(charge, 4000), 409, "return_already_used")

    assert (gateway.paid(), issued(gateway)) == ([], [4400])


@pytest.mark.parametrize("order", [list, reversed], ids=["first", "second"])
def test_a_return_that_was_opened_for_one_denial_is_for_its_twin_too(
    deployment, api, denial, order
):
    denied, charge = denial
    with_return, twin = order([denied, details(deployment.refund(charge, 8000))["id"]])
    rma = inspect(deployment, open_return(deployment, refund_id=with_return))
    data(credit_for(api, rma, 8800), 201)

    with pytest.raises(Conflict, match="already pays for"):
        override(deployment, twin)

    assert (deployment.paid(), issued(deployment)) == ([], [8800])


def test_two_equal_items_that_were_each_denied_and_returned_are_both_paid(deployment, api):
    gateway = deployment.start(rules=[GOODS_FIRST])
    charge, denials, rmas = gateway.stripe.add_charge(8000), [], []
    for _ in range(2):
        denials.append(details(gateway.refund(charge, 4000))["id"])
        rmas.append(inspect(gateway, open_return(gateway, refund_id=denials[-1])))

    override(gateway, denials[1])
    gateway.clock.advance(days=3)
    data(api.refund(charge, 4000, returnId=rmas[0].id), 201)

    assert gateway.paid() == [4000, 4000]


def test_the_second_of_two_equal_returns_is_never_told_that_it_was_paid(deployment, api):
    gateway = deployment.start()
    charge = gateway.stripe.add_charge(8000)
    first, second = (passed_return(api, charge, sku) for sku in "AB")
    data(api.refund(charge, 4000, returnId=first["id"]), 201)

    held = part(api.hold(charge, 4000, returnId=second["id"]), moneyMoved="no")

    assert gateway.paid() == [4000]
    approve(gateway, held["id"], "finance")
    assert gateway.paid() == [4000, 4000]


def test_a_denial_that_became_credit_is_neither_converted_again_nor_overridden(
    deployment, api, denial
):
    denied, _ = denial
    data(convert(api, denied, 8800), 201)

    error(convert(api, denied, 8500), 409, "conflict")
    with pytest.raises(Conflict, match="already been made good"):
        override(deployment, denied)

    assert (deployment.paid(), issued(deployment)) == ([], [8800])
    page = sign_in(deployment).read(f"/refunds/{denied}")
    assert "A later store credit takes its place" in page
    assert "Override" not in page


def test_an_overridden_denial_is_not_converted(deployment, api, denial):
    denied, _ = denial
    override(deployment, denied)

    error(convert(api, denied, 8800), 409, "conflict")

    assert (deployment.paid(), issued(deployment)) == ([8000], [])


def test_many_denials_of_one_refund_are_one_debt(deployment, api, denial):
    denied, charge = denial
    retries = [details(deployment.refund(charge, 8000))["id"] for _ in range(2)]
    data(convert(api, retries[0], 8800), 201)

    for other in (denied, retries[1]):
        error(convert(api, other, 8500), 409, "conflict")

    assert issued(deployment) == [8800]


def test_a_converted_denial_is_not_paid_when_the_rule_has_gone(deployment, api, denial):
    denied, charge = denial
    data(convert(api, denied, 8800), 201)
    deployment.clock.advance(days=3)
    deployment.start(rules=[OVER_100])

    error(api.refund(charge, 8000), 409, "conflict")
    data(api.refund(charge, 8000, metadata={"ticket": "another"}), 201)

    assert deployment.paid() == [8000]


def test_a_denial_that_was_paid_on_a_retry_is_not_converted(deployment, api, denial):
    denied, charge = denial
    deployment.start(rules=[OVER_100]).refund(charge, 8000)

    error(convert(api, denied, 8800), 409, "conflict")

    assert (deployment.paid(), issued(deployment)) == ([8000], [])


def test_a_denial_that_was_paid_under_a_replacement_return_is_not_made_good_again(
    deployment, api, denial
):
    denied, charge = denial
    move(deployment, open_return(deployment, refund_id=denied), "rejected")
    deployment.start(rules=[OVER_100])
    data(api.refund(charge, 8000, returnId=passed_return(api, charge)["id"]), 201)
    deployment.clock.advance(days=3)

    error(convert(api, denied, 8800), 409, "conflict")
    with pytest.raises(Conflict, match="already been made good"):
        override(deployment, denied)

    assert (deployment.paid(), issued(deployment)) == ([8000], [])
    assert deployment.run(deployment.runtime.context.ledger.write(misderived)) == []


def test_denied_credit_that_was_converted_is_not_issued_by_the_identical_call(deployment, api):
    gateway = deployment.start(agent={"caps": {"per_refund": "50 USD"}})
    payment_id = gateway.stripe.add_charge(50000)["id"]
    denied = issue(gateway, 8000, payment_id=payment_id).outcome.record.id
    data(convert(api, denied, 4900), 201)
    gateway.start(agent={"caps": {"per_refund": "500 USD"}})

    with pytest.raises(Conflict, match="already been made good"):
        issue(gateway, 8000, payment_id=payment_id)

    assert issued(gateway) == [4900]
    assert gateway.run(gateway.runtime.context.ledger.write(misderived)) == []


def test_revoking_unspent_credit_releases_its_claim(deployment, api, denial):
    denied, _ = denial
    credit = data(convert(api, denied, 8800), 201)
    data(api.post(f"/store-credit/{credit['id']}/revoke", by=OPERATOR))

    override(deployment, denied)

    assert (deployment.paid(), issued(deployment)) == ([8000], [])


def test_a_hold_is_not_sent_if_what_it_claims_was_paid_after_all(deployment, api):
    gateway = deployment.start()
    charge, rma, failed = return_whose_refund_failed(gateway, api, 1000)
    held = api.hold(charge, 15000, returnId=rma["id"])
    gateway.stripe.add_refund(charge, 1000, metadata={"gateway_refund": failed})
    gateway.pass_time(lambda: "refund.reopened" in gateway.alerts(), minutes=1)

    for _ in range(2):
        result = approve(gateway, held["id"], "finance")

    assert result.blockers == (f"The return {rma['id']} already pays for {failed}.",)
    assert gateway.paid() == [1000]
