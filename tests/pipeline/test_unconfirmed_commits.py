"""A commit that the database refuses, or keeps without confirming it."""

from gateway.ledger import CommitInDoubt, LedgerUnavailable
from tests.helpers.checks import code
from tests.helpers.clock import eventually


def lose_confirmation(gateway, monkeypatch, of, *, then_reads_fail=False):
    """Of the first commit that leaves the refund in the state `of`."""
    ledger = gateway.runtime.context.ledger
    write = ledger.write

    async def unreadable(query):
        raise LedgerUnavailable

    async def unconfirmed(*work):
        result = await write(*work)
        if getattr(getattr(result, "record", result), "state", None) != of:
            return result
        monkeypatch.setattr(ledger, "write", write)
        if then_reads_fail:
            monkeypatch.setattr(ledger, "read", unreadable)
        raise CommitInDoubt

    monkeypatch.setattr(ledger, "write", unconfirmed)


def test_a_reservation_in_doubt_is_never_answered_as_nothing_sent(gateway, monkeypatch):
    charge = gateway.stripe.add_charge(5000)

    with monkeypatch.context() as outage:
        lose_confirmation(gateway, outage, "sending", then_reads_fail=True)
        answer = gateway.refund(charge, 2000)

    assert code(answer) == "outcome_unknown"
    assert gateway.pass_time(gateway.paid, seconds=5) == [2000]


def test_an_outcome_in_doubt_is_called_back(callbacks, gateway, monkeypatch):
    charge = gateway.stripe.add_charge(5000)
    lose_confirmation(gateway, monkeypatch, "succeeded")

    assert code(gateway.refund(charge, 2000)) == "outcome_unknown"

    assert [event["type"] for event in eventually(callbacks.events)] == ["refund.completed"]
    assert code(gateway.refund(charge, 2000)) == "paid"
    assert gateway.paid() == [2000]


def test_a_key_told_paid_while_nothing_could_be_written_never_pays(gateway, monkeypatch):
    charge = gateway.stripe.add_charge(5000)
    gateway.refund(charge, 2000)

    async def unwritable(*work):
        raise LedgerUnavailable

    with monkeypatch.context() as outage:
        outage.setattr(gateway.runtime.context.ledger, "write", unwritable)
        assert code(gateway.refund(charge, 2000, key="k")) == "duplicate_refund"
    eventually(lambda: gateway.sql("SELECT 1 FROM idempotency_keys"))
    gateway.clock.advance(hours=25)

    assert code(gateway.refund(charge, 2000, key="k")) == "duplicate_refund"
    assert gateway.paid() == [2000]
