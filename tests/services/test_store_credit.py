"""Store credit: judged like a refund, spent at most once, and never paid twice with cash."""

from datetime import timedelta

import pytest

from gateway.domain.errors import (
    Conflict,
    GatewayError,
    IdempotencyConflict,
    InvalidRequest,
    NotAllowed,
    NotFound,
)
from gateway.domain.money import Money
from gateway.domain.requests import Repeat
from gateway.services import store_credit
from tests.helpers.checks import at_once, code
from tests.helpers.clock import eventually
from tests.helpers.deployment import OVER_100
from tests.helpers.lifecycle import (
    BOT,
    FINANCE,
    OPS,
    OTHER_BOT,
    announced,
    call,
    inspect,
    issue,
    logged,
    open_return,
    subscribe,
)

pytestmark = pytest.mark.both_databases


def redeem(gateway, credit, amount, key, actor=OPS, **options):
    return call(
        gateway,
        store_credit.redeem,
        actor,
        credit.id,
        amount=amount,
        idempotency_key=key,
        **options,
    )


def current(gateway, credit):
    return call(gateway, store_credit.get, OPS, credit.id)


def test_credit_is_issued_spent_and_announced_with_no_call_to_the_processor(deployment, receiver):
    gateway = subscribe(deployment, receiver).start()
    credit = issue(gateway, 3000, metadata={"ticket": "7"}).credit
    assert (credit.amount, credit.status) == (Money(3000, "USD"), "active")
    assert credit == current(gateway, credit)
    assert gateway.reserved() == 3000

    part = redeem(gateway, credit, 1000, "a", reference="order-1").credit
    assert (part.status, part.remaining.minor) == ("partially_redeemed", 2000)
    assert redeem(gateway, credit, 2000, "b").credit.status == "fully_redeemed"

    spent = call(gateway, store_credit.redemptions, BOT, credit.id)
    assert {(one.amount.minor, one.reference) for one in spent} == {(1000, "order-1"), (2000, None)}
    assert logged(gateway, "credit_") == [
        ("credit_issued", "gateway"),
        *[("credit_redeemed", "operator:ops")] * 2,
    ]
    left = [event["data"]["remaining_amount"] for event in announced(gateway, "store_credit.")]
    assert sorted(left) == [0, 2000, 3000]
    assert gateway.writes() == []


def test_credit_and_cash_share_the_daily_cap(deployment):
    gateway = deployment.start(agent={"caps": {"daily": "50 USD"}})
    charge = gateway.stripe.add_charge(10_000)
    assert issue(gateway, 3000).credit
    assert code(gateway.refund(charge, 2500)) == "refund_denied"
    denied = issue(gateway, 2500, customer_id="shopper-2")
    assert (denied.outcome.record.state, denied.credit) == ("denied", None)


def test_held_credit_exists_once_approved_and_its_expiry_runs_from_then(deployment):
    gateway = deployment.start(rules=[OVER_100 | {"applies_to": ["store_credit"]}])
    held = issue(gateway, 15_000, expires_in_days=10)
    assert (held.outcome.record.state, held.credit) == ("held", None)
    gateway.clock.advance(days=1)
    gateway.approve(held.outcome.record.id)
    credit = call(gateway, store_credit.get, BOT, held.outcome.record.id)
    assert credit.expires_at == gateway.clock() + timedelta(days=10)


def test_a_repeated_issue_gives_one_credit(gateway):
    answers = at_once(lambda n: issue(gateway, idempotency_key=f"k{n % 2}"), range(8))
    assert len({issued.credit.id for issued in answers}) == 1
    assert issue(gateway).outcome.repeat is Repeat.DUPLICATE
    with pytest.raises(IdempotencyConflict):
        issue(gateway, 3001, idempotency_key="k0")
    assert gateway.reserved() == 3000


def test_cash_and_credit_cannot_both_have_the_same_part_of_a_payment(gateway):
    charge = gateway.stripe.add_charge(5000)
    assert issue(gateway, 4000, payment_id=charge["id"]).credit.payment_id == charge["id"]
    assert code(gateway.refund(charge, 1001)) == "amount_too_large"
    assert gateway.refund(charge).json()["amount"] == 1000
    with pytest.raises(InvalidRequest, match="refunded in full"):
        issue(gateway, 1, payment_id=charge["id"])


def test_cash_and_credit_racing_for_a_payment_pay_it_once(gateway):
    charge = gateway.stripe.add_charge(5000)

    def ask(n):
        try:
            if n % 2:
                return code(gateway.refund(charge, 3000 + n)) == "paid"
            return issue(gateway, 3000 + n, payment_id=charge["id"]).credit is not None
        except InvalidRequest:
            return False

    assert sum(at_once(ask, range(8))) == 1


def test_a_refund_id_ties_credit_to_that_payment_for_its_own_agent_only(gateway):
    charge, other = gateway.stripe.add_charge(5000), gateway.stripe.add_charge(5000)
    refund_id = gateway.refund(charge, 1000).json()["id"]
    with pytest.raises(NotFound):
        issue(gateway, 500, refund_id=refund_id, actor=OTHER_BOT)
    with pytest.raises(InvalidRequest, match="another payment"):
        issue(gateway, 500, refund_id=refund_id, payment_id=other["id"])
    with pytest.raises(InvalidRequest, match=r"40\.00 USD is left"):
        issue(gateway, 4001, refund_id=refund_id)
    credit = issue(gateway, 4000, refund_id=refund_id).credit
    assert (credit.payment_id, credit.refund_id[:4]) == (charge["id"], "ref_")


def test_credit_for_a_return_waits_for_its_inspection(gateway):
    rma = open_return(gateway, gateway.stripe.add_charge(5000))
    with pytest.raises(NotFound):
        issue(gateway, return_id=rma.id, actor=OTHER_BOT)
    assert issue(gateway, return_id=rma.rma_number).credit is None
    inspect(gateway, rma)
    [credit] = eventually(lambda: call(gateway, store_credit.page, BOT))
    assert (credit.return_id, credit.payment_id) == (rma.id, rma.payment_id)


def test_racing_redemptions_never_go_below_zero(gateway):
    credit = issue(gateway, 3000).credit

    def spend(n):
        try:
            return redeem(gateway, credit, 700, f"till-{n}").redemption.amount.minor
        except Conflict as error:
            return error.code

    results = at_once(spend, range(10))
    assert (results.count(700), results.count("insufficient_credit")) == (4, 6)
    assert current(gateway, credit).remaining.minor == 200


def test_a_redemption_key_spends_once_even_after_the_credit_has_ended(gateway):
    credit, other = issue(gateway).credit, issue(gateway, customer_id="shopper-2").credit
    results = at_once(lambda _: redeem(gateway, credit, 1000, "order-1"), range(6))
    assert [result.is_replay for result in results].count(False) == 1
    call(gateway, store_credit.revoke, OPS, credit.id)
    assert redeem(gateway, credit, 1000, "order-1").redemption == results[0].redemption
    for which, amount in ((credit, 999), (other, 1000)):
        with pytest.raises(IdempotencyConflict):
            redeem(gateway, which, amount, "order-1")
    assert [current(gateway, one).redeemed.minor for one in (credit, other)] == [1000, 0]


def test_expired_credit_cannot_be_spent_before_the_worker_has_been_round(deployment, monkeypatch):
    async def never(_):
        pass

    expire_due = store_credit.expire_due
    monkeypatch.setattr(store_credit, "expire_due", never)
    gateway = deployment.start()
    credit = issue(gateway, expires_in_days=1).credit
    gateway.clock.advance(hours=23, minutes=59)
    redeem(gateway, credit, 100, "in-time")
    gateway.clock.advance(minutes=1)
    with pytest.raises(Conflict, match="is expired"):
        redeem(gateway, credit, 100, "late")
    assert current(gateway, credit).remaining.minor == 0

    for _ in range(2):
        gateway.run(expire_due(gateway.runtime.context))
    assert logged(gateway, "credit_expired") == [("credit_expired", "gateway")]
    assert gateway.reserved() == 3000


def test_revoking_unspent_credit_frees_the_payment_and_the_cap(gateway):
    charge = gateway.stripe.add_charge(5000)
    credit = issue(gateway, 5000, payment_id=charge["id"]).credit
    for _ in range(2):
        assert call(gateway, store_credit.revoke, OPS, credit.id, reason="Cash").status == "revoked"
    assert (gateway.states(), gateway.reserved()) == (["cancelled"], 0)
    with pytest.raises(Conflict, match="is revoked"):
        redeem(gateway, credit, 1, "k")
    assert gateway.refund(charge).json()["amount"] == 5000


def test_revoking_partly_spent_credit_leaves_it_counted(gateway):
    charge = gateway.stripe.add_charge(5000)
    credit = issue(gateway, 5000, payment_id=charge["id"]).credit
    redeem(gateway, credit, 1, "k")
    assert call(gateway, store_credit.revoke, OPS, credit.id).remaining.minor == 0
    assert code(gateway.refund(charge, 100)) == "charge_already_refunded"
    assert gateway.reserved() == 5000


def test_each_role_does_only_its_part(gateway):
    credit = issue(gateway).credit
    for actor in (BOT, FINANCE):
        with pytest.raises(NotAllowed):
            redeem(gateway, credit, 1, "k", actor)
        with pytest.raises(NotAllowed):
            call(gateway, store_credit.revoke, actor, credit.id)
    with pytest.raises(NotAllowed):
        issue(gateway, actor=OPS)
    for read in (store_credit.get, store_credit.redemptions):
        with pytest.raises(NotFound):
            call(gateway, read, OTHER_BOT, credit.id)
    assert call(gateway, store_credit.page, OTHER_BOT, customer="shopper-1") == []
    assert call(gateway, store_credit.page, FINANCE) == [credit]


def test_lists_are_filtered_paged_and_newest_first(gateway):
    made = []
    for n, customer in enumerate(["Ann@example.com", "shopper-1", "ann@example.com"]):
        gateway.clock.advance(seconds=1)
        made.append(issue(gateway, 100 + n, customer_id=customer).credit)
    redeem(gateway, made[0], 100, "k")

    def amounts(**filters):
        return [credit.amount.minor for credit in call(gateway, store_credit.page, BOT, **filters)]

    assert amounts() == [102, 101, 100]
    assert amounts(limit=1, offset=1) == [101]
    assert amounts(customer="ANN@example.com") == [102, 100]
    assert amounts(customer="ann@example.com", status="active") == [102]
    assert amounts(status="Fully redeemed") == [100]


def test_bad_input_is_named_and_changes_nothing(gateway):
    def param_of(attempt, *arguments, **options):
        with pytest.raises(GatewayError) as raised:
            attempt(gateway, *arguments, **options)
        return raised.value.param

    credit = issue(gateway).credit
    euros = gateway.stripe.add_charge(5000, currency="eur")
    for amount in (0, -1, 1.5, True, 10**30):
        assert param_of(issue, amount) == param_of(redeem, credit, amount, "k") == "amount"
    for customer in (" ", "x" * 256, "a\0", "\ud800"):
        assert param_of(issue, customer_id=customer) == "customerId"
    assert param_of(issue, credit_type="bribe") == "creditType"
    assert param_of(issue, currency="dollars") == "currency"
    assert param_of(issue, currency="usd", payment_id=euros["id"]) == "currency"
    assert param_of(issue, expires_in_days=0) == "expiresInDays"
    assert param_of(issue, metadata={"a": "x" * 501}) == "metadata[a]"
    assert param_of(redeem, credit, 1, None) == "Idempotency-Key"
    assert param_of(redeem, credit, 1, "k", currency="eur") == "currency"
    assert param_of(call, store_credit.page, OPS, limit=0) == "limit"
    assert call(gateway, store_credit.page, OPS) == [credit]
