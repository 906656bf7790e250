"""What is particular to Adyen, through a running gateway."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest

from gateway.auth import keys
from gateway.domain.time import Period, iso, system_clock
from gateway.reconcile.report import reconcile
from gateway.sandbox import Delay, DropConnection, ErrorBeforeCommit
from tests.helpers.adyen import WEBHOOK_SECRET, AdyenSide
from tests.helpers.api import data, error
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT

DAYS = 86_400
ONCE_A_MONTH = {
    "id": "once",
    "when": "customer.refunds_30d >= 1",
    "action": "deny",
    "message": "No.",
}
IF_FLAGGED = ONCE_A_MONTH | {"id": "flagged", "when": "customer.flagged"}


def item(notification, number=0):
    return notification["notificationItems"][number]["NotificationRequestItem"]


def signed(adyen, *events):
    hook = adyen.sign(adyen.batch(events), WEBHOOK_SECRET)
    return json.loads(hook.body), hook.headers


def post(gateway, notification, headers):
    return gateway.http.post("/hooks/adyen", json=notification, headers=headers).status_code


def scoped_key(api, gateway, **scope):
    made = data(api.post("/scoped-keys", **scope), 201)
    gateway.keys[made["id"]] = made["key"]
    return made["id"]


@pytest.fixture
def unvouched(deployment):
    with AdyenSide(deployment, password=False) as side:
        yield side


class TestARefund:
    @pytest.mark.both_databases
    def test_goes_from_pending_to_a_late_failure(self, adyen, api, deployment):
        deployment.start()
        payment = adyen.pay(9000)
        deployment.start()

        assert data(api.refund(payment, 6000), 201)["state"] == "pending"
        error(api.refund(payment, 6000), 409, "duplicate_refund")
        assert "30.00 USD is left" in api.refund(payment, 3001).text
        (success,) = adyen.take_events()
        post(deployment, *signed(adyen, success))
        eventually(lambda: deployment.states() == ["succeeded"])

        deployment.clock.advance(days=9)
        adyen.set_refund_status(adyen.refunds()[0], "failed")
        post(deployment, *signed(adyen, *adyen.take_events(), success))

        assert eventually(deployment.alerts) == ["refund.failed_late"]
        assert (deployment.states(), deployment.reserved()) == (["failed"], 0)
        data(api.refund(payment, fullRefund=True), 201)
        assert adyen.paid() == [9000]

    def test_that_is_rejected_is_released_with_adyens_reason(self, adyen, api, gateway):
        payment = adyen.pay(9000, capture="manual")
        asked = data(api.refund(payment, 6000), 201)
        adyen.post_events()

        eventually(lambda: gateway.states() == ["failed"])
        assert "captured" in gateway.record(asked["id"]).movement.failure
        assert (gateway.reserved(), adyen.paid()) == (0, [])

    def test_whose_answer_is_lost_is_settled_by_its_webhook(self, adyen, api, gateway):
        adyen.inject(DropConnection(after_commit=True))
        adyen.inject(ErrorBeforeCommit(503), times=None)

        error(api.refund(adyen.pay(9000), 6000), 503, "outcome_unknown")
        adyen.post_events()

        eventually(lambda: gateway.states() == ["succeeded"])
        assert (adyen.paid(), gateway.reserved()) == ([6000], 6000)

    def test_with_no_webhook_either_its_key_finds_it(self, adyen, api, gateway):
        adyen.inject(DropConnection(after_commit=True))

        error(api.refund(adyen.pay(9000), 6000), 503, "outcome_unknown")

        assert gateway.pass_time(lambda: gateway.states() == ["pending"], seconds=5)
        assert (adyen.paid(), len(adyen.writes())) == ([6000], 2)

    def test_of_which_no_word_comes_is_reported_and_can_be_resolved(self, adyen, api, gateway):
        payment = adyen.pay(9000)
        asked = data(api.refund(payment, 6000), 201)
        gateway.clock.advance(hours=2)
        period = Period(gateway.clock() - timedelta(days=30), gateway.clock())

        report = gateway.run(reconcile(gateway.runtime.context, period, repair=True))
        assert [(one.problem, one.movement_id) for one in report.remaining] == [
            ("unchecked", None),
            ("unchecked", asked["id"]),
        ]

        resolved = gateway.command(
            "refunds", "resolve", asked["id"], "--not-paid", "--note", "Seen"
        )
        assert (resolved.returncode, gateway.states(), gateway.reserved()) == (0, ["failed"], 0)
        adyen.post_events()
        assert eventually(gateway.alerts) == ["refund.reopened"]
        assert gateway.reserved() == 6000

    def test_made_elsewhere_is_reported_and_counted(self, adyen, api, gateway):
        payment = adyen.add_payment(9000)
        adyen.add_refund(payment, 8000)
        adyen.post_events()

        assert eventually(gateway.alerts) == ["refund.bypassed"]
        assert "10.00 USD is left" in api.refund(payment, 1001).text


class TestAPayment:
    def test_that_has_not_been_heard_of_from_its_beginning_is_refused(self, adyen, api, gateway):
        payment = adyen.add_payment(9000, capture="manual")
        adyen.take_events()
        adyen.capture(payment)
        adyen.post_events()

        assert "has not heard of" in error(api.refund(payment, 100), 404, "not_found")["message"]
        assert adyen.writes() == []

    def test_captured_by_hand_has_only_what_was_captured(self, api, deployment):
        with AdyenSide(deployment, capture="manual") as adyen:
            deployment.start()
            payment = adyen.pay(9000, capture="manual")
            assert "Nothing has been captured" in api.refund(payment, 100).text

            adyen.capture(payment, 4000)
            adyen.post_events()

            assert data(api.refund(payment, fullRefund=True), 201)["amount"] == 4000

    @pytest.mark.parametrize("ending", ["cancel", "fail_capture", "reverse"])
    def test_that_has_been_undone_has_nothing_left(self, unvouched, api, gateway, ending):
        payment = unvouched.add_payment(
            9000, capture="manual" if ending == "cancel" else "automatic"
        )
        getattr(unvouched, ending)(payment)
        unvouched.post_events()

        assert api.refund(payment, 100).status_code in (400, 409)
        assert unvouched.writes() == []

    def test_stands_the_same_in_whatever_order_its_events_come(self, adyen, api, gateway):
        standings = set()
        for seed in range(8):
            payment = adyen.add_payment(9000, capture="manual", reference=f"order-{seed}")
            adyen.capture(payment, 8000)
            adyen.add_refund(payment, 1000)
            adyen.set_refund_status(adyen.add_refund(payment, 2000), "reversed")
            adyen.add_refund(payment, 9999)
            for event in ("NOTIFICATION_OF_CHARGEBACK", "CHARGEBACK_REVERSED", "SECOND_CHARGEBACK"):
                adyen.add_dispute(payment, event)
            events = adyen.take_events() * 2
            random.Random(seed).shuffle(events)
            assert post(gateway, *signed(adyen, *events)) == 200

            (found,) = data(api.get("/payments", order=f"order-{seed}", processor="adyen"))
            standings.add((found["amount"], found["refundableAmount"], found["disputeStatus"]))

        assert standings == {(8000, 7000, "lost")}

    def test_of_another_merchant_account_or_mode_is_not_known(self, adyen, api, gateway):
        payment = adyen.pay(9000)
        gateway.start(processors={"adyen": {"merchant_account": "Other"}})
        later = adyen.pay(9000)
        assert [api.refund(one, 100).status_code for one in (payment, later)] == [404, 404]

        gateway.keys[AGENT] = key = keys.new_key(live=True)
        gateway.start(
            processors={"adyen": {"merchant_account": adyen.merchant_account, "live": True}},
            agent={"key_sha256": [keys.hash_key(key)], "processors": ["adyen"]},
        )
        assert api.refund(payment, 100).status_code == 404


class TestAWebhook:
    @pytest.mark.parametrize("forged", [0, 1, 2])
    def test_with_any_item_forged_is_refused_whole(self, adyen, api, gateway, forged):
        payments = [adyen.add_payment(9000) for _ in range(3)]
        notification, headers = signed(adyen, *adyen.take_events())
        item(notification, forged)["amount"]["value"] = 900_000

        assert post(gateway, notification, headers) == 400
        assert [api.refund(one, 100).status_code for one in payments] == [404] * 3

    def test_needs_the_password_if_there_is_one(self, adyen, gateway):
        adyen.add_payment(9000)
        notification, headers = signed(adyen, *adyen.take_events())

        for wrong in ({}, {"Authorization": "Basic YTpi"}, {"Authorization": "Basic é".encode()}):
            assert post(gateway, notification, wrong) == 400
        assert post(gateway, notification, headers) == 200

    def test_cannot_be_cut_up_again_at_its_colons(self, adyen, api, gateway):
        payment = adyen.add_payment(9000, reference="a:b")
        notification, headers = signed(adyen, *adyen.take_events())
        item(notification).update(
            originalReference=f":{adyen.merchant_account}",
            merchantAccountCode="a",
            merchantReference="b",
        )

        assert post(gateway, notification, headers) == 200
        assert api.refund(payment, 100).status_code == 404

    @pytest.mark.parametrize("order", [1, -1])
    def test_copied_with_another_payer_and_date_loosens_nothing(
        self, unvouched, api, deployment, order
    ):
        too_old = ONCE_A_MONTH | {"id": "old", "when": "payment.age_days > 30"}
        deployment.start(rules=[ONCE_A_MONTH, too_old])
        data(api.refund(unvouched.pay(9000, email="ann@example.com"), 100), 201)
        unvouched.take_events()
        then = deployment.clock().timestamp() - 40 * DAYS
        payment = unvouched.add_payment(9000, email="ann@example.com", created=then)
        genuine, headers = signed(unvouched, *unvouched.take_events())
        altered = deepcopy(genuine)
        item(altered)["eventDate"] = deployment.clock().isoformat()
        item(altered)["additionalData"]["shopperEmail"] = "bob@example.com"

        assert [post(deployment, one, headers) for one in (genuine, altered)[::order]] == [200, 200]

        denied = error(api.refund(payment, 100), 403, "refund_denied")
        decision = deployment.record(denied["refund"]["id"]).evaluation.decision
        assert sorted(decision.enforced_ids) == ["old", "once"]

    def test_copied_without_end_is_kept_only_a_few_times(self, unvouched, gateway):
        unvouched.add_payment(9000)
        copy, headers = signed(unvouched, *unvouched.take_events())
        for number in range(30):
            item(copy)["additionalData"]["shopperEmail"] = f"{number}@example.com"
            post(gateway, copy, headers)

        assert len(gateway.sql("SELECT 1 FROM notebooks WHERE subject LIKE '% payment %'")) == 9


class TestThePayer:
    def test_is_nowhere_in_the_ledger_and_meets_customer_rules(self, unvouched, api, deployment):
        deployment.start(rules=[ONCE_A_MONTH])
        ann = unvouched.add_customer("Ann@Example.com")
        data(api.refund(unvouched.pay(9000, customer=ann, reference="ann@example.com"), 100), 201)

        error(api.refund(unvouched.pay(9000, email="ann@example.com"), 100), 403, "refund_denied")
        data(api.refund(unvouched.pay(9000, email="bob@example.com"), 100), 201)

        deployment.stop()
        kept = b"".join(file.read_bytes() for file in deployment.ledger_path.parent.glob("ledger*"))
        assert b"@example.com" not in kept.lower()
        assert ann["id"].encode() not in kept

    def test_opens_a_payment_to_a_scoped_key_if_vouched_for(self, adyen, api, gateway):
        ann = adyen.add_customer("ann@example.com")
        own, others = adyen.pay(9000, customer=ann), adyen.pay(9000, email="bob@example.com")
        by_id = scoped_key(api, gateway, customer=ann["id"], processor="adyen")
        by_email = scoped_key(api, gateway, email="Ann@example.com")

        paid = data(api.refund(own, 100, by=by_id), 201)
        data(api.get(f"/refunds/{paid['id']}", by=by_email))
        missing = api.refund({"id": "M" * 16}, 100, by=by_email).text
        assert api.refund(others, 100, by=by_email).text == missing.replace("M" * 16, others["id"])
        assert adyen.paid() == [100]

    def test_opens_nothing_on_an_unsigned_word(self, unvouched, api, gateway):
        payment = unvouched.pay(9000, email="ann@example.com")

        key = scoped_key(api, gateway, email="ann@example.com")

        assert api.refund(payment, 100, by=key).status_code == 404


@pytest.mark.parametrize("field", ["tokenization.shopperReference", "recurring.shopperReference"])
def test_shopper_is_known_by_the_documents_other_names(adyen, api, deployment, field):
    gateway = deployment.start(rules=[ONCE_A_MONTH])
    ann = adyen.add_customer()
    payments = [adyen.add_payment(9000, customer=ann) for _ in "12"]
    events = adyen.take_events()
    for event in events:
        item(event)["additionalData"] = {field: ann["id"]}
    post(gateway, *signed(adyen, *events))

    for payment in payments:
        api.refund(payment, 100)

    assert adyen.paid() == [100]


def test_a_refund_told_before_its_payment_counts_once_both_are(adyen, api, deployment):
    gateway = deployment.start(rules=[ONCE_A_MONTH])
    first = adyen.add_payment(9000, email="ann@example.com")
    adyen.add_refund(first, 500)
    authorisation, refund = adyen.take_events()
    post(gateway, *signed(adyen, refund))
    eventually(gateway.alerts)
    post(gateway, *signed(adyen, authorisation))
    eventually(lambda: not gateway.sql("SELECT 1 FROM cues WHERE due_at IS NOT NULL"))

    api.refund(adyen.pay(9000, email="ann@example.com"), 100)

    assert adyen.paid() == [500]


def test_credit_on_anns_payment_is_not_given_to_bob(adyen, api, gateway):
    def credit(payment):
        fields = {"customerId": "bob@example.com", "transactionId": payment["id"], "amount": 500}
        return api.post("/store-credit", creditType="goodwill", **fields).status_code

    by_card = gateway.stripe.add_charge(9000, email="ann@example.com")
    assert credit(by_card) == 400
    assert credit(adyen.pay(9000, email="ann@example.com")) == 400


def test_a_reversal_that_failed_leaves_the_payment_refundable(adyen, api, gateway):
    payment = adyen.pay(9000)
    adyen.set_refund_status(adyen.reverse(payment), "failed")
    adyen.post_events()
    assert adyen.paid() == []

    data(api.refund(payment, 1000), 201)


def test_an_untagged_webhook_that_overtakes_the_answer_is_counted_once(adyen, api, gateway):
    payment = adyen.pay(9000)
    adyen.inject(Delay(0.8, after_commit=True))
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(api.refund, payment, 1000)
        (event,) = eventually(adyen.take_events)
        item(event)["merchantReference"] = payment["reference"]
        post(gateway, *signed(adyen, event))
        data(asking.result(), 201)

    assert gateway.pass_time(lambda: gateway.states() == ["succeeded"], seconds=20)
    live = gateway.sql("SELECT 1 FROM movements WHERE state = 'succeeded'")
    assert (len(live), gateway.alerts()) == (1, [])


def flag(api, payment, **options):
    data(api.post("/disputes/flag", transactionId=payment["id"], reason="Fraud", **options))


def test_a_replay_that_adds_a_shopper_reference_lifts_no_flag(unvouched, api, deployment):
    gateway = deployment.start(rules=[IF_FLAGGED])
    payment = unvouched.add_payment(9000, email="ann@example.com")
    copy, headers = signed(unvouched, *unvouched.take_events())
    post(gateway, copy, headers)
    flag(api, payment)
    error(api.refund(payment, 100), 403, "refund_denied")
    item(copy)["additionalData"]["shopperReference"] = "nobody"
    post(gateway, copy, headers)

    api.refund(payment, 200)

    assert unvouched.paid() == []


def test_a_contested_payer_may_be_flagged(unvouched, api, deployment):
    gateway = deployment.start(rules=[IF_FLAGGED])
    flag(api, unvouched.pay(9000, email="ann@example.com"))
    payment = unvouched.add_payment(9000, email="ann@example.com")
    genuine, headers = signed(unvouched, *unvouched.take_events())
    item(altered := deepcopy(genuine))["additionalData"]["shopperEmail"] = "bob@example.com"
    post(gateway, altered, headers)
    post(gateway, genuine, headers)

    api.refund(payment, 200)

    assert unvouched.paid() == []


def test_a_scoped_keys_flag_counts(adyen, api, deployment):
    gateway = deployment.start(rules=[IF_FLAGGED])
    payment = adyen.pay(9000, customer=adyen.add_customer("ann@example.com"))
    gateway.keys["ann"] = data(api.post("/scoped-keys", email="ann@example.com"), 201)["key"]
    flag(api, payment, by="ann")

    api.refund(payment, 200, by="ann")

    assert adyen.paid() == []


def test_copies_do_not_crowd_out_the_earliest_date(unvouched, api, deployment):
    gateway = deployment.start(rules=[IF_FLAGGED | {"when": "payment.age_days > 30"}])
    payment = unvouched.add_payment(9000, created=gateway.clock().timestamp() - 40 * DAYS)
    genuine, headers = signed(unvouched, *unvouched.take_events())
    item(altered := deepcopy(genuine))["eventDate"] = gateway.clock().isoformat()
    for number in range(9):
        item(altered)["additionalData"]["shopperEmail"] = f"{number}@example.com"
        post(gateway, altered, headers)
    post(gateway, genuine, headers)

    api.refund(payment, 100)

    assert unvouched.paid() == []


def test_not_paid_waits_for_word_of_a_late_resend(adyen, api, deployment):
    deployment.clock.set(iso(system_clock() - timedelta(hours=2)))
    gateway = deployment.start()
    payment = adyen.pay(9000)
    adyen.inject(DropConnection())
    asked = error(api.refund(payment, 1000), 503, "outcome_unknown")["refund"]
    deployment.clock.set(iso(system_clock()))
    eventually(lambda: gateway.states() == ["pending"])  # Adyen first heard of it just now.

    gateway.command("refunds", "resolve", asked["id"], "--not-paid", "--note", "Not seen")
    api.refund(payment, 1000)

    assert adyen.paid() == [1000]
