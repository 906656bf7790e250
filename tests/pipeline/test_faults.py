"""When the processor, the ledger or the caller fails part-way."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest.mock import AsyncMock

import pytest

from gateway import pipeline
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.ledger.db import sqlite_file
from gateway.pipeline.refund import submit
from gateway.sandbox import CommitThenError, Delay, DropConnection, ErrorBeforeCommit, RateLimit
from tests.helpers.checks import code, details
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT, STRIPE_KEY

pytestmark = pytest.mark.both_databases

COMMITS_BUT_DOES_NOT_SAY = [
    CommitThenError(504),
    CommitThenError(500),
    CommitThenError(403),  # A proxy's page, not Stripe's refusal.
    DropConnection(after_commit=True),
    Delay(3600, after_commit=True),
]
SAYS_NOTHING_CERTAIN = [
    ErrorBeforeCommit(500),
    ErrorBeforeCommit(409, "idempotency_key_in_use", "invalid_request_error"),
    ErrorBeforeCommit(400, type="idempotency_error"),
    ErrorBeforeCommit(403, "approval_required", "invalid_request_error"),
    ErrorBeforeCommit(400, type="api_error"),
    ErrorBeforeCommit(424, type="invalid_request_error"),
    DropConnection(),
]


@pytest.fixture
def short_lock_wait(monkeypatch):
    monkeypatch.setattr(sqlite_file, "BUSY_TIMEOUT_SECONDS", 0.2)


@pytest.fixture
def impatient(deployment, short_lock_wait):
    return deployment.start(processors={"stripe": {"timeout": "1500ms"}})


@contextmanager
def ledger_locked(gateway):
    with closing(sqlite3.connect(gateway.ledger_path, isolation_level=None)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("fault", COMMITS_BUT_DOES_NOT_SAY, ids=repr)
def test_a_lost_answer_is_unknown_stays_reserved_and_is_later_found(callbacks, impatient, fault):
    gateway = impatient
    gateway.stripe.inject(fault)

    answer = gateway.refund(gateway.stripe.add_charge(5000), 2000)

    assert (answer.status_code, code(answer)) == (503, "outcome_unknown")
    assert details(answer)["money_moved"] == "unknown"
    assert (gateway.states(), gateway.reserved()) == (["unknown"], 2000)
    gateway.clock.advance(seconds=2)
    [event] = eventually(callbacks.events)
    assert event["type"] == "refund.completed"
    assert event["data"]["processor_refund_id"] == gateway.stripe.refunds()[0]["id"]
    assert (gateway.states(), gateway.reserved(), len(gateway.writes())) == (["succeeded"], 2000, 1)


def test_the_sdks_own_retry_receives_the_refund_that_was_committed(gateway):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.inject(CommitThenError(504))

    refund = gateway.sdk(max_network_retries=2).refunds.create({"charge": charge["id"]})

    assert [refund.id] == [made["id"] for made in gateway.stripe.refunds()]
    assert gateway.refund(charge, key="a-fresh-key").json()["id"] == refund.id


@pytest.mark.parametrize("fault", SAYS_NOTHING_CERTAIN, ids=repr)
def test_not_finding_a_refund_is_no_proof(deployment, fault, monkeypatch):
    # The background job would resend it once the clock moves. This is about the repeat alone.
    monkeypatch.setattr(pipeline, "recover_due", AsyncMock())
    gateway = deployment.start(agent={"caps": {"daily": "30 USD"}})
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.inject(fault)
    first = gateway.refund(charge, 2000)
    gateway.clock.advance(hours=3)

    again = gateway.refund(charge, 2000, key="fresh")

    assert (code(again), details(again)) == ("outcome_unknown", details(first))
    assert code(gateway.refund(gateway.stripe.add_charge(5000), 2000)) == "refund_denied"
    assert (gateway.reserved(), len(gateway.writes())) == (2000, 1)


def test_a_look_up_goes_by_our_id_in_the_right_account(deployment):
    gateway = deployment.start(agent={"accounts": ["acct_1"]})
    charge, headers = (
        gateway.stripe.add_charge(9000, account="acct_1"),
        {"Stripe-Account": "acct_1"},
    )
    gateway.stripe.inject(DropConnection())
    request_id = details(gateway.refund(charge, 2000, headers=headers))["id"]

    gateway.stripe.add_refund(charge, 2000)
    assert code(gateway.call("GET", f"/v1/refunds/{request_id}")) == "outcome_unknown"
    ours = gateway.stripe.add_refund(charge, 2000, metadata={"gateway_refund": request_id})
    assert gateway.call("GET", f"/v1/refunds/{request_id}").json()["id"] == ours["id"]


def test_a_bug_while_sending_is_unknown_and_keeps_the_reservation(gateway, monkeypatch):
    processor = gateway.runtime.context.processors["stripe"]
    send = processor.send

    async def send_then_crash(movement):
        await send(movement)
        raise KeyError("a bug")

    monkeypatch.setattr(processor, "send", send_then_crash)

    assert code(gateway.refund(gateway.stripe.add_charge(5000))) == "outcome_unknown"
    assert (gateway.paid(), gateway.reserved()) == ([5000], 5000)


def test_a_slow_sender_cannot_undo_what_a_look_up_found(gateway):
    gateway.stripe.inject(Delay(3600, after_commit=True))

    with ThreadPoolExecutor() as pool:
        call = pool.submit(gateway.refund, gateway.stripe.add_charge(5000))
        eventually(gateway.paid)
        gateway.clock.advance(minutes=1)
        eventually(lambda: gateway.states() == ["succeeded"])
        gateway.stripe_server.stop()

        assert code(call.result()) == "paid"
    assert (gateway.states(), gateway.reserved()) == (["succeeded"], 5000)


def test_a_repeat_during_an_outage_is_not_told_that_nothing_moved(gateway):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.inject(CommitThenError(504))
    first = gateway.refund(charge, 2000)
    gateway.stripe_server.stop()

    by_intent = {"payment_intent": charge["payment_intent"], "amount": 2000}
    again = gateway.call("POST", "/v1/refunds", data=by_intent)

    assert (code(again), details(again)) == ("outcome_unknown", details(first))
    assert [code(gateway.refund(charge, other)) for other in (2001, None)] == [
        "gateway_unavailable"
    ] * 2


def test_a_key_that_was_answered_during_an_outage_never_pays(gateway):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.inject(CommitThenError(504))
    gateway.refund(charge, 2000, key="first")
    gateway.stripe.inject(ErrorBeforeCommit(500), method="GET", path="/v1/charges/*")

    during = gateway.refund(charge, 2000, key="second")
    gateway.clock.advance(hours=30)
    later = gateway.refund(charge, 2000, key="second")

    assert during.json()["id"] == later.json()["id"]
    assert gateway.paid() == [2000]


@pytest.mark.sqlite_only
def test_a_repeat_is_told_of_its_refund_while_the_ledger_is_locked(impatient):
    charge = impatient.stripe.add_charge(5000)
    impatient.refund(charge, 2000)

    with ledger_locked(impatient):
        assert code(impatient.refund(charge, 2000)) == "duplicate_refund"


def test_a_refund_that_failed_later_is_released_once_its_payment_is_read_again(
    callbacks, deployment
):
    gateway = deployment.start(agent={"caps": {"daily": "30 USD"}})
    charge = gateway.stripe.add_charge(5000)
    gateway.clock.set("2026-06-15T23:00:00Z")
    first = gateway.refund(charge, 2000)
    assert code(gateway.refund(charge, 2000, key="k")) == "duplicate_refund"
    gateway.clock.advance(hours=2)
    gateway.stripe.set_refund_status(first.json()["id"], "failed", "expired_or_canceled_card")

    assert code(gateway.refund(charge, 2000)) == "paid"

    assert (
        code(gateway.call("GET", f"/v1/refunds/{first.headers['Gateway-Id']}")) == "refund_failed"
    )
    assert [event["type"] for event in eventually(callbacks.events)] == ["refund.failed"]
    assert (gateway.states(), gateway.reserved()) == (["failed", "succeeded"], 2000)
    assert code(gateway.refund(charge, 1001)) == "refund_denied"  # Today's cap gained nothing.


def test_a_refused_connection_is_failed_and_released_and_may_be_retried(gateway, monkeypatch):
    charge = gateway.stripe.add_charge(5000)
    processor = gateway.runtime.context.processors["stripe"]
    send = processor.send

    async def send_once_stripe_is_down(movement):
        await asyncio.to_thread(gateway.stripe_server.stop)
        return await send(movement)

    with monkeypatch.context() as patch:
        patch.setattr(processor, "send", send_once_stripe_is_down)
        answer = gateway.refund(charge, 2000, key="k")

    assert (answer.status_code, code(answer)) == (503, "gateway_unavailable")
    assert (details(answer)["state"], details(answer)["money_moved"]) == ("failed", "no")
    assert (gateway.writes(), gateway.reserved()) == ([], 0)
    gateway.stripe_server.start()
    assert code(gateway.refund(charge, 2000, key="k")) == "paid"
    assert gateway.refund(charge, 2000, key="k").headers["Idempotent-Replayed"] == "true"
    assert gateway.paid() == [2000]


@pytest.mark.parametrize(
    ("fault", "status"),
    [(RateLimit(), 429), (ErrorBeforeCommit(401, type="invalid_request_error"), 503)],
)
def test_a_call_that_stripe_turned_away_is_released_and_may_be_retried(gateway, fault, status):
    charge = gateway.stripe.add_charge(5000)
    gateway.stripe.inject(fault)

    assert gateway.refund(charge, 2000, key="k").status_code == status
    assert gateway.reserved() == 0
    assert code(gateway.refund(charge, 2000, key="k")) == "paid"
    assert gateway.paid() == [2000]


def test_a_refund_that_fails_at_once_is_released(gateway):
    answer = gateway.refund(gateway.stripe.add_charge(5000, refund_status="failed"), 2000)

    assert (answer.json()["status"], answer.headers["Gateway-Money-Moved"]) == ("failed", "no")
    assert (gateway.states(), gateway.reserved()) == (["failed"], 0)


@pytest.mark.parametrize(
    "fault",
    [
        ErrorBeforeCommit(500),
        ErrorBeforeCommit(403),
        RateLimit(),
        DropConnection(),
        Delay(3600),
        CommitThenError(404),
        CommitThenError(200),
    ],
    ids=repr,
)
def test_without_facts_nothing_is_forwarded(impatient, fault):
    impatient.stripe.inject(fault, method="GET", path="*", times=None)

    answer = impatient.refund(impatient.stripe.add_charge(5000), 2000)

    assert (answer.status_code, code(answer)) == (503, "gateway_unavailable")
    assert details(answer) == {"money_moved": "no"}
    assert (impatient.writes(), impatient.states()) == ([], [])


@pytest.mark.slow
def test_no_part_of_a_rejected_stripe_key_reaches_the_agent(deployment):
    (deployment.directory / "stripe.key").write_text("sk_test_revokedKeyEndingInWXYZ")
    gateway = deployment.start(wait=False)

    for answer in (
        gateway.refund(gateway.stripe.add_charge(5000)),
        gateway.call("GET", "/v1/charges"),
    ):
        assert code(answer) == "gateway_unavailable"
        assert "WXYZ" not in answer.text


def test_a_key_quoted_in_a_stripe_error_is_scrubbed(gateway):
    answer = gateway.call("GET", f"/v1/charges/{STRIPE_KEY}")

    assert answer.status_code == 404
    assert STRIPE_KEY[8:] not in answer.text


@pytest.mark.sqlite_only
def test_without_the_ledger_nothing_is_forwarded(impatient):
    charge = impatient.stripe.add_charge(5000)

    with ledger_locked(impatient):
        answer = impatient.refund(charge, 2000)
        probes = [impatient.http.get(path).status_code for path in ("/healthz", "/readyz")]

    assert (answer.status_code, code(answer)) == (503, "gateway_unavailable")
    assert (probes, impatient.writes()) == ([200, 503], [])
    eventually(lambda: impatient.http.get("/readyz").is_success)
    assert code(impatient.refund(charge, 2000)) == "paid"


@pytest.mark.parametrize(
    ("is_disputed", "state", "paid"), [(False, "succeeded", [2000]), (True, "failed", [])]
)
@pytest.mark.sqlite_only
def test_a_result_that_cannot_be_settled_is_unknown_until_the_ledger_is_back(
    callbacks, deployment, short_lock_wait, is_disputed, state, paid
):
    gateway = deployment.start(processors={"stripe": {"timeout": "30s"}})
    charge = gateway.stripe.add_charge(5000)
    if is_disputed:
        gateway.stripe.add_dispute(charge)
    gateway.stripe.inject(Delay(2))

    with ThreadPoolExecutor() as pool:
        call = pool.submit(gateway.refund, charge, 2000)
        eventually(gateway.writes)
        with ledger_locked(gateway):
            assert code(call.result()) == "outcome_unknown"
            assert gateway.reserved() == 2000

    assert [event["data"]["state"] for event in eventually(callbacks.events)] == [state]
    assert (gateway.states(), gateway.paid(), gateway.reserved()) == ([state], paid, sum(paid))


def test_callers_that_disconnect_leak_nothing(gateway):
    gateway.stripe.inject(Delay(1), times=20)
    charges = [gateway.stripe.add_charge(5000) for _ in range(20)]
    callers = [gateway.send_raw(f"charge={charge['id']}&amount=100") for charge in charges]
    eventually(lambda: len(gateway.writes()) == 20)
    for caller in callers:
        caller.close()

    assert code(gateway.refund(gateway.stripe.add_charge(5000), 100)) == "paid"
    eventually(lambda: gateway.states() == ["succeeded"] * 21)
    assert gateway.reserved() == sum(gateway.paid()) == 2100


def test_cancelling_the_calling_task_does_not_cancel_the_send(gateway):
    ref = PaymentRef(id=gateway.stripe.add_charge(5000)["id"], param="charge")
    leg = Leg(processor_id="stripe", payment_refs=(ref,))
    request = RefundRequest(agent_id=AGENT, interface="test", legs=(leg,))

    gateway.cancel_while_sending(submit(gateway.runtime.context, request))

    assert (gateway.states(), gateway.paid()) == (["succeeded"], [5000])
