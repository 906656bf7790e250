"""A real gateway whose disk fills up, or whose ledger is garbled."""

import resource

import pytest

from tests.helpers.checks import code, details
from tests.helpers.clock import eventually
from tests.helpers.ledgers import garble
from tests.helpers.processes import run_command

pytestmark = pytest.mark.sqlite_only


def refund(deployment, process, amount):
    charge = deployment.stripe.add_charge(5000)
    data = {"charge": charge["id"], "amount": amount}
    return deployment.call("POST", f"{process.url}/v1/refunds", data=data)


def paid_amounts(deployment):
    query = "SELECT amount FROM movements WHERE state IN ('sending', 'unknown', 'succeeded')"
    return sorted(amount for (amount,) in deployment.sql(query))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_sends_nothing_unrecorded_and_service_resumes_with_space(deployment, spawn):
    [process] = spawn()
    assert code(refund(deployment, process, 100)) == "paid"
    size = deployment.ledger_path.with_name("ledger.db-wal").stat().st_size
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)

    # Room for a few more, so that the disk fills in the middle of one.
    resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, (size + 400_000, most))
    answers = {amount: refund(deployment, process, amount) for amount in range(101, 113)}

    refused = {
        amount for amount, answer in answers.items() if code(answer) == "gateway_unavailable"
    }
    assert 112 in refused
    assert details(answers[112])["money_moved"] == "no"
    assert not refused & set(deployment.paid())
    assert paid_amounts(deployment) == sorted(deployment.paid())
    assert "ledger_write_failed" in {line["event"] for line in process.log()}

    resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, (most, most))
    eventually(lambda: code(refund(deployment, process, 200)) == "paid")
    process.kill()
    assert paid_amounts(deployment) == sorted(deployment.paid())
    assert deployment.sql("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("table", ["usage_buckets", "decisions"])
def test_a_garbled_table_refuses_refunds(gateway, table, caplog):
    gateway.refund(gateway.stripe.add_charge(5000), 100)
    gateway.stop()
    garble(gateway.ledger_path, table)
    gateway.start()

    answer = gateway.refund(gateway.stripe.add_charge(5000), 200)

    assert (answer.status_code, code(answer)) == (503, "gateway_unavailable")
    assert gateway.paid() == paid_amounts(gateway) == [100]
    assert any("malformed" in record.fields.get("error", "") for record in caplog.records)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [lambda whole: b"\xa5" * 100 + whole[100:], lambda whole: whole[: len(whole) // 2]],
    ids=["header", "truncated"],
)
def test_a_file_too_damaged_to_open_is_named_and_left_alone(gateway, damage):
    gateway.stop()
    gateway.ledger_path.write_bytes(damaged := damage(gateway.ledger_path.read_bytes()))

    result = run_command("freeze", "support-bot", "--config", gateway.config_path)

    assert result.returncode == 1
    assert str(gateway.ledger_path) in result.stderr
    assert "restore a backup" in result.stderr
    assert gateway.ledger_path.read_bytes() == damaged
