"""Each long command says how far it is, on standard error alone."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gateway.support import progress
from tests.compat import released
from tests.helpers import processes
from tests.helpers.clock import eventually
from tests.helpers.ledgers import EACH_DATABASE

RELEASED = Path(released.__file__).parent / "format_1"
SLOW_TO_UPGRADE = """
import time
from gateway.__main__ import main
from gateway.support import progress
progress._SECONDS_PER_LINE, note = 0.01, progress.note
progress.note = lambda *place: (note(*place), time.sleep(0.3))
main()
"""


@pytest.fixture
def unhurried(monkeypatch):
    """Every step lasts until it has been told of."""
    told, note = set(), progress.note

    def note_and_wait(step, fraction=None):
        note(step, fraction)
        if progress._job.get():
            eventually(lambda: step in told, pause=0.001)

    monkeypatch.setattr(progress, "_SECONDS_PER_LINE", 0.001)
    monkeypatch.setattr(progress, "printable", lambda step: told.add(step) or step)
    monkeypatch.setattr(progress, "note", note_and_wait)


def steps(done):
    return {line.partition("] ")[2] for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("reconcile --json", {"Comparing with stripe: 1 refund"}),
        (
            "ledger verify --json",
            {"Verifying the ledger: journal, 0%", "Verifying the ledger: totals"},
        ),
        (
            "audit-refunds --from-ledger --format json",
            {"Putting the ledger in order, 0%", "Summing up"},
        ),
    ],
)
def test_progress_stays_out_of_the_data(deployment, request, command, expected):
    deployment.clock.set(datetime.now(UTC).isoformat())
    gateway = deployment.start()
    gateway.refund(gateway.stripe.add_charge(5000), 1000)
    assert gateway.command(*command.split()).stderr == ""

    request.getfixturevalue("unhurried")
    done = gateway.command(*command.split())

    assert expected <= steps(done)
    assert json.loads(done.stdout)


@pytest.mark.parametrize("database", EACH_DATABASE)
def test_any_command_tells_of_the_upgrade_that_it_sets_off(tmp_path, database, unhurried):
    with released.restored(RELEASED, tmp_path, database) as shop:
        first, second = (shop.gateway.command("refunds", "list", "--json") for _ in range(2))

    assert {"Upgrading the ledger: claims", "Upgrading the ledger: search, 0%"} <= steps(first)
    assert json.loads(first.stdout)
    assert (second.stdout, second.stderr) == (first.stdout, "")


@pytest.mark.slow
@pytest.mark.parametrize("database", EACH_DATABASE)
def test_serve_tells_of_the_upgrade_in_its_log(tmp_path, database, monkeypatch):
    monkeypatch.setattr(processes, "COMMAND", [sys.executable, "-c", SLOW_TO_UPGRADE])
    with released.restored(RELEASED, tmp_path, database) as shop:
        serve = processes.GatewayProcess(shop.gateway.config_path)
        try:
            eventually(lambda: '"serving"' in serve.log_path.read_text(), seconds=60)
        finally:
            serve.kill()

    told = {
        (one["step"], one["percent"]) for one in serve.log() if one["event"] == "ledger_upgrading"
    }
    assert {("Upgrading the ledger: claims", None), ("Upgrading the ledger: search", 0)} <= told
