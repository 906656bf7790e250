"""An action whose answer is lost is found by reading its target, and is never done twice."""

import pytest

from gateway import pipeline
from gateway.domain import action_wording
from gateway.domain.errors import InvalidRequest
from gateway.domain.payments import ProcessorAccount
from gateway.sandbox import CommitThenError, DropConnection, ErrorBeforeCommit, RateLimit
from tests.helpers.actions import cancel, charge_of, held, submit, subscribe, taken
from tests.helpers.approvers import approve
from tests.helpers.backups import back_up
from tests.helpers.checks import code, details

DELETE = {"method": "DELETE", "path": "/v1/subscriptions/*"}


def one_of_each(gateway):
    """Each verb's route, target and options."""
    fake = gateway.stripe
    coupon = fake.add_coupon(percent_off=50, duration="once")
    return [
        ("cancel_now", subscribe(gateway), {"prorate": "true"}),
        ("cancel_later", subscribe(gateway), {"cancel_at_period_end": "true"}),
        ("add_discount", subscribe(gateway), {"coupon": coupon["id"]}),
        ("cancel_payment", fake.add_authorization(5000), {}),
        ("void", fake.add_invoice(fake.add_customer(), 900, status="open"), {}),
        ("accept_dispute", fake.add_dispute(fake.add_charge(4000)), {}),
    ]


def writes_to(gateway, target):
    return [one for one in gateway.writes() if target["id"] in one.path]


def until(gateway, states):
    gateway.pass_time(lambda: gateway.states() == states, seconds=3)


@pytest.mark.both_databases
def test_a_lost_answer_is_recovered_without_sending_again(gateway):
    for verb, target, options in one_of_each(gateway):
        method = "DELETE" if verb == "cancel_now" else "POST"
        gateway.stripe.inject(CommitThenError(), method=method, path=f"*{target['id']}*")

        first = submit(gateway, verb, target, **options).record
        again = submit(gateway, verb, target, **options).record

        assert (first.state, again.id, again.state) == ("unknown", first.id, "succeeded")
        assert len(writes_to(gateway, target)) == 1
    assert gateway.reserved() == sum(value for _, value in taken(gateway)) == 13700


def test_the_sdks_own_retry_gets_the_subscription(gateway):
    subscription = subscribe(gateway)
    gateway.stripe.inject(DropConnection(after_commit=True), **DELETE)

    ended = gateway.sdk(max_network_retries=1).subscriptions.cancel(subscription["id"])

    assert (ended.status, ended.customer) == ("canceled", subscription["customer"])
    assert gateway.states() == ["succeeded"]


def test_a_call_that_never_arrived_is_sent_again(gateway):
    gateway.stripe.inject(DropConnection(), **DELETE)

    assert code(cancel(gateway, subscribe(gateway), prorate="true")) == "outcome_unknown"

    until(gateway, ["succeeded"])
    assert len(taken(gateway)) == 1


@pytest.mark.parametrize("change", ["renewed", "cancelled by staff"])
def test_it_is_put_to_a_person_if_its_target_has_changed_meanwhile(gateway, change):
    subscription = subscribe(gateway, days_used=6)
    gateway.stripe.inject(DropConnection(), **DELETE)
    request_id = details(cancel(gateway, subscription, prorate="true"))["id"]
    if change == "renewed":
        gateway.stripe.renew_subscription(subscription)
    else:
        gateway.stripe.in_dashboard("cancel_subscription", subscription)

    gateway.pass_time(gateway.alerts, seconds=3)

    assert (gateway.alerts(), len(writes_to(gateway, subscription))) == (["refund.unresolved"], 1)
    context = gateway.runtime.context
    gateway.run(pipeline.resolve(context, request_id, paid_as=None, actor="operator:x", note="No"))
    assert (taken(gateway), gateway.reserved()) == ([], 0)


def test_no_other_action_is_taken_on_a_target_while_one_is_in_doubt(gateway):
    subscription = subscribe(gateway)
    gateway.stripe.inject(DropConnection(), path="/v1/subscriptions/*")
    submit(gateway, "cancel_later", subscription, cancel_at_period_end="true")

    with pytest.raises(InvalidRequest, match="is not known yet"):
        submit(gateway, "cancel_now", subscription)


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        (CommitThenError(), DELETE),
        (DropConnection(), DELETE),
        (RateLimit(), {}),
        (DropConnection(), {}),
        (CommitThenError(), {}),
    ],
)
def test_a_cancellation_and_its_refund_are_finished_wherever_they_broke_off(gateway, fault, where):
    gateway.stripe.inject(fault, **where)

    assert submit(gateway, "cancel_and_refund", subscribe(gateway, 2800)).record.state == "unknown"

    until(gateway, ["succeeded"])
    assert (taken(gateway), gateway.paid()) == ([("cancel_now", 0)], [2400])


def test_a_refused_delete_is_not_believed_until_the_subscription_has_been_read(gateway):
    subscription = subscribe(gateway)
    gateway.stripe.inject(ErrorBeforeCommit(404, type="invalid_request_error"), **DELETE)

    assert code(cancel(gateway, subscription, prorate="true")) != "paid"

    assert [one.method for one in gateway.stripe.requests[-2:]] == ["DELETE", "GET"]
    assert (gateway.states(), gateway.reserved()) == (["failed"], 0)


def test_a_restored_ledger_counts_the_actions_that_it_had_lost(gateway):
    waiting = subscribe(gateway, 70000, days_used=5)
    hold = held(cancel(gateway, waiting, prorate="true"))
    restore, asked = back_up(gateway), one_of_each(gateway)
    gateway.clock.advance(days=1)
    approve(gateway, hold, "finance")
    for verb, target, options in [*asked, ("cancel_and_refund", subscribe(gateway, 2800), {})]:
        submit(gateway, verb, target, **options)
    before = gateway.reserved()

    restore()

    assert (gateway.states(), gateway.reserved()) == (["succeeded"] * 8, before)
    assert code(gateway.refund(charge_of(gateway, asked[0][1]), 2800)) == "amount_too_large"


def test_a_receipt_that_a_customer_wrote_is_not_believed(gateway):
    real, forged = subscribe(gateway), subscribe(gateway)
    restore = back_up(gateway)
    receipt = cancel(gateway, real, prorate="true").json()["cancellation_details"]["comment"]
    comment = {"comment": receipt.replace(":2400:", ":9999999:")}
    gateway.stripe.in_dashboard("cancel_subscription", forged, cancellation_details=comment)

    restore()

    assert (gateway.states(), gateway.reserved()) == (["succeeded"], 2400)


def test_a_resumption_whose_answer_is_lost_is_found_by_its_invoice(gateway):
    subscription = subscribe(gateway, 2800)
    nothing = {"unused_time_from": {"type": "none"}}
    gateway.stripe.in_dashboard("pause_subscription", subscription, bill_for=nothing)
    request_id = submit(gateway, "resume", subscription).record.id
    gateway.stripe.inject(CommitThenError(), method="POST", path="*/resume")
    approve(gateway, request_id, "finance")

    gateway.pass_time(lambda: gateway.states() == ["succeeded"] or gateway.alerts(), seconds=3)

    assert (gateway.states(), gateway.alerts()) == (["succeeded"], [])


@pytest.mark.parametrize("verb", ["cancel_now", "cancel_and_refund"])
def test_a_restore_finds_a_hold_that_was_approved_after_a_renewal(gateway, verb):
    subscription = subscribe(gateway, 70000, days_used=5)
    options = {"prorate": "true"} if verb == "cancel_now" else {}
    request_id = submit(gateway, verb, subscription, **options).record.id
    restore = back_up(gateway)
    gateway.stripe.renew_subscription(subscription)
    charge = charge_of(gateway, subscription)
    for _ in range(2):
        approve(gateway, request_id, "finance")

    restore()

    assert (gateway.states(), gateway.reserved()) == (["succeeded"], 70000)
    assert code(gateway.refund(charge, 9000)) != "paid"


def test_a_cancellation_is_not_denied_because_its_refund_was_found_unpaid(gateway):
    gateway.stripe.inject(DropConnection())
    request_id = submit(gateway, "cancel_and_refund", subscribe(gateway)).record.id

    context = gateway.runtime.context
    gateway.run(pipeline.resolve(context, request_id, paid_as=None, actor="operator:x", note="No"))

    assert taken(gateway) == [("cancel_now", 0)]
    assert action_wording.is_carried_out(gateway.record(request_id)) is True


@pytest.mark.sqlite_only
def test_a_restore_finds_a_cancellation_whose_refund_was_never_sent(gateway):
    subscription, restore = subscribe(gateway, 2800), back_up(gateway)
    gateway.stripe.inject(DropConnection())
    submit(gateway, "cancel_and_refund", subscription)

    restore()

    gateway.pass_time(lambda: "refund.unresolved" in gateway.alerts(), seconds=3)
    assert (gateway.states(), gateway.reserved(), gateway.paid()) == (["unknown"], 2400, [])


def settle(gateway):
    def is_settled():
        return gateway.states()[0] == "succeeded" or "refund.unresolved" in gateway.alerts()

    gateway.pass_time(is_settled, seconds=3)


def test_credit_is_not_sent_again_once_staff_have_refunded_the_same_time(gateway):
    subscription = subscribe(gateway, 2800)
    charge = charge_of(gateway, subscription)
    gateway.stripe.inject(DropConnection(), **DELETE)
    assert code(cancel(gateway, subscription, prorate="true")) == "outcome_unknown"
    refund, account = gateway.stripe.add_refund(charge, 2400), ProcessorAccount("stripe", None)
    gateway.run(pipeline.refresh_refund(gateway.runtime.context, account, refund["id"]))

    settle(gateway)

    assert (taken(gateway), gateway.paid()) == ([], [2400])


def test_a_comment_does_not_prove_that_a_live_subscription_was_cancelled(gateway):
    subscription = subscribe(gateway, 70000)
    request_id = submit(gateway, "cancel_and_refund", subscription).record.id
    comment = {"cancellation_details[comment]": f"[gateway-{request_id}:"}
    submit(gateway, "cancel_later", subscription, cancel_at_period_end="true", **comment)
    submit(gateway, "undo_cancellation", subscription)
    gateway.stripe.inject(DropConnection(), **DELETE)
    approve(gateway, request_id, "finance")

    settle(gateway)

    assert (gateway.paid(), gateway.stripe.retrieve(subscription)["status"]) == (
        [60000],
        "canceled",
    )


def test_a_restored_action_with_no_bound_is_not_said_to_have_given_nothing(gateway):
    subscription, restore = subscribe(gateway), back_up(gateway)
    nothing = {"bill_for[unused_time_from][type]": "none"}
    request_id = submit(gateway, "pause", subscription, **nothing).record.id
    approve(gateway, request_id, "finance")
    before = action_wording.given(gateway.record(request_id))

    restore()

    assert action_wording.given(gateway.record(request_id)) == before


def test_reconcile_settles_or_reports_each_cancellation_that_it_brings_back(gateway, tmp_path):
    backup, today = tmp_path / "backup.db", f"{gateway.clock():%Y-%m-%d}"
    gateway.command("ledger", "backup", backup)
    submit(gateway, "cancel_and_refund", subscribe(gateway))
    gateway.stripe.inject(DropConnection())
    submit(gateway, "cancel_and_refund", subscribe(gateway))
    gateway.stop()
    gateway.command("ledger", "restore", backup)

    done = gateway.command("reconcile", "--from", today, "--to", today)

    assert (sorted(gateway.states()), done.returncode) == (["succeeded", "unknown"], 1)


def test_one_that_failed_is_not_taken_for_a_later_one_that_was_done(gateway):
    intent = gateway.stripe.add_authorization(5000)
    gateway.stripe.inject(RateLimit(), path="*/cancel")
    failed = submit(gateway, "cancel_payment", intent).record.movement
    submit(gateway, "cancel_payment", intent)

    gateway.run(pipeline.look_up(gateway.runtime.context, failed))

    assert (gateway.states(), gateway.reserved()) == (["failed", "succeeded"], 5000)
