import subprocess
import sys

import pytest

from gateway.sandbox import ConnectionDropped, Delay, DropConnection, Request, StripeSandbox


def refund_request(charge):
    headers = {"Authorization": "Bearer sk_test_sandbox", "Idempotency-Key": "refund-1"}
    return Request("POST", "/v1/refunds", headers, f"charge={charge}&amount=100".encode())


def test_a_caller_decides_when_a_delay_ends(sandbox, charge, clock):
    sandbox.inject(Delay(30))

    exchange = sandbox.receive(refund_request(charge))
    assert sandbox.handle(refund_request(charge)).status == 409
    clock.now += exchange.delay_seconds

    assert exchange.finish().json()["created"] == clock.now
    with pytest.raises(RuntimeError, match="already finished"):
        exchange.finish()
    assert len(sandbox.refunds()) == 1


def test_a_dropped_connection_is_raised(sandbox, charge):
    sandbox.inject(DropConnection(after_commit=True))

    with pytest.raises(ConnectionDropped):
        sandbox.handle(refund_request(charge))
    assert len(sandbox.refunds()) == 1


def test_a_seed_makes_a_run_repeatable(clock):
    def run(seed):
        sandbox = StripeSandbox(clock=clock, seed=seed)
        return sandbox.handle(refund_request(sandbox.add_charge(5000)["id"]))

    assert run(1) == run(1) != run(2)


def test_returned_objects_are_copies(sandbox, charge):
    sandbox.add_refund(charge, metadata={"by": "support"})["metadata"].clear()
    sandbox.refunds()[0]["metadata"].clear()

    assert sandbox.refunds()[0]["metadata"] == {"by": "support"}


@pytest.mark.parametrize(
    ("mistake", "explanation"),
    [
        (lambda sandbox, _: sandbox.add_charge(10.5), "minor units"),
        (lambda sandbox, _: sandbox.add_charge(1, customer="cus_missing"), "No such customer"),
        (lambda sandbox, _: sandbox.add_charge(1, amount_captured=2), "amount_captured"),
        (lambda sandbox, _: sandbox.refunds("ch_missing"), "No such charge"),
        (lambda sandbox, charge: sandbox.add_refund(charge, 5001), "greater than unrefunded"),
        (lambda sandbox, charge: sandbox.add_dispute(charge, "open"), "Unknown status"),
    ],
)
def test_an_impossible_setup_is_refused(sandbox, charge, mistake, explanation):
    with pytest.raises(ValueError, match=explanation):
        mistake(sandbox, charge)


@pytest.mark.slow
def test_the_sandbox_loads_neither_the_sdk_nor_the_gateway():
    script = "import sys, gateway.sandbox; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "stripe" not in loaded
    assert {name.split(".")[1] for name in loaded if name.startswith("gateway.")} == {"sandbox"}
