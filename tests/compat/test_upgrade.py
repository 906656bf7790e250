"""The step from ledger format 1 to 2."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gateway.domain.errors import Conflict
from gateway.sandbox import ErrorBeforeCommit
from tests.compat.released import restored, tables
from tests.helpers.api import error, part
from tests.helpers.approvers import NO_BIG_ONES, approve, override
from tests.helpers.checks import details
from tests.helpers.deployment import OVER_100
from tests.helpers.ledgers import EACH_DATABASE
from tests.helpers.lifecycle import inspect, issue, open_return, refund_for
from tests.helpers.upgraded import misderived

RELEASED = Path(__file__).parent / "format_1"
CLAIMS = "SELECT subject, movement_id FROM claims ORDER BY subject, movement_id"
# It dies with every statement of the step run, and nothing committed.
KILLED_HALF_WAY = """
import asyncio, os, signal, sys
from pathlib import Path
from gateway.ledger import open_ledger
from gateway.ledger.db import migrations
fill = migrations.FILLS[2]
migrations.FILLS[2] = lambda run: (fill(run), os.kill(os.getpid(), signal.SIGKILL))
asyncio.run(open_ledger(Path(sys.argv[1]), sys.argv[2] or None).__aenter__())
"""


def released_tables():
    with closing(sqlite3.connect(":memory:")) as ledger:
        ledger.executescript((RELEASED / "ledger.sql").read_text(encoding="utf-8"))
        return [name for name, _ in tables(ledger)]


@pytest.mark.slow
@pytest.mark.parametrize("database", EACH_DATABASE)
def test_an_upgrade_that_is_killed_loses_nothing_and_is_done_again(tmp_path, database):
    with restored(RELEASED, tmp_path, database) as shop:
        store, ids = shop.gateway.store, shop.setup["ids"]

        def contents():
            return {t: sorted(store.sql(f"SELECT * FROM {t}"), key=repr) for t in released_tables()}

        before = contents()
        command = [sys.executable, "-c", KILLED_HALF_WAY, store.directory, store.url or ""]
        assert subprocess.run(command, timeout=60).returncode == -signal.SIGKILL
        assert contents() == before

        shop.start()

        assert (ids["return"], ids["waits"]) in store.sql(CLAIMS)
        assert set(before["alerts"]) <= set(store.sql("SELECT * FROM alerts"))
        charge = {"id": shop.gateway.record(ids["waits"]).movement.payment_id}
        error(shop.api.refund(charge, 100, returnId=ids["return"]), 409, "return_already_used")
        part(shop.print_json(["ledger verify"])["ledger verify"], ok=True)


@pytest.mark.both_databases
def test_claims_are_derived_as_they_would_have_been_taken_even_where_it_paid_twice(
    deployment, monkeypatch
):
    gateway = deployment.start(rules=[OVER_100, NO_BIG_ONES])
    first, second, third = (gateway.stripe.add_charge(900000) for _ in range(3))
    conversion = {"credit_type": "refund_conversion"}
    with monkeypatch.context() as as_in_format_1:
        as_in_format_1.setattr("gateway.pipeline.claims._conflicts", lambda *_: iter(()))
        denied, retry = (details(gateway.refund(first, 50000))["id"] for _ in range(2))
        for refund_id, amount in ((denied, 8000), (retry, 8500)):
            issue(gateway, amount, refund_id=refund_id, **conversion)
        override(gateway, denied)
        rma = inspect(gateway, open_return(gateway, second))
        refund_for(gateway, rma, (second, 500), (third, 500))
        refund_for(gateway, rma, (second, 500), (third, 500), (first, 900))
        held = refund_for(gateway, rma, (second, 15000))
        gateway.stripe.inject(ErrorBeforeCommit(400, type="invalid_request_error"))
        for _ in range(2):
            paid = gateway.refund(third, 700)
        open_return(gateway, refund_id=paid.headers["Gateway-Id"])
    sent = gateway.paid()

    assert gateway.run(gateway.runtime.context.ledger.write(misderived)) == []

    assert len(gateway.sql(CLAIMS)) == 11
    with pytest.raises(Conflict):
        issue(gateway, 100, refund_id=retry, **conversion)
    assert "already pays for" in approve(gateway, held.id, "owner").blockers[0]
    assert gateway.paid() == sent


@pytest.mark.both_databases
def test_claims_are_derived_from_how_things_stood_and_not_from_how_they_ended(deployment):
    gateway = deployment.start(rules=[NO_BIG_ONES])
    credited, twinned, failing = (gateway.stripe.add_charge(900000) for _ in range(3))
    # Crediting a return points it away from the denial that it was opened for.
    denied = details(gateway.refund(credited, 50000))["id"]
    issue(gateway, 8800, return_id=inspect(gateway, open_return(gateway, refund_id=denied)).id)
    first, twin = (details(gateway.refund(twinned, 50000))["id"] for _ in range(2))
    of_twin = inspect(gateway, open_return(gateway, refund_id=twin))
    override(gateway, first)
    owed = inspect(gateway, open_return(gateway, failing))
    refund_for(gateway, owed, (failing, 4000))
    gateway.clock.advance(days=3)
    gateway.refund(failing, 4000)  # For another item, while the first stands as paid.
    gateway.stripe.set_refund_status(gateway.stripe.refunds(failing)[0], "failed")
    gateway.pass_time(lambda: "failed" in gateway.states(), hours=7)

    assert gateway.run(gateway.runtime.context.ledger.write(misderived)) == []

    with pytest.raises(Conflict, match="already pays for"):
        override(gateway, denied)
    with pytest.raises(Conflict, match="already pays for"):
        issue(gateway, 8800, return_id=of_twin.id)
    refund_for(gateway, owed, (failing, 4100))
    assert (gateway.paid(credited), gateway.paid(failing)[-1]) == ([], 4100)
