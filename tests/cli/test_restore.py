"""`ledger restore`, and the other ways in which a backup comes back into service."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from gateway.domain.errors import Conflict
from gateway.domain.time import system_clock, to_millis
from gateway.ledger import LedgerError
from gateway.ledger.admin import transfer
from gateway.ledger.db import copies, sqlite_swap
from gateway.ledger.db.postgres import engine, swap
from gateway.services import store_credit
from tests.compat.released import restored
from tests.helpers.checks import code
from tests.helpers.deployment import AGENT, OTHER_AGENT
from tests.helpers.ledgers import EACH_DATABASE, Store, garble
from tests.helpers.lifecycle import OPS, call, inspect, issue, logged, open_return
from tests.helpers.postgres import run_sql, shared_server

BACKUP = Path("backup.db")


def redeem(gateway, credit, amount, key):
    return call(gateway, store_credit.redeem, OPS, credit.id, amount=amount, idempotency_key=key)


def refusal_of(gateway, credit, amount=1):
    with pytest.raises(Conflict) as refused:
        redeem(gateway, credit, amount, "refused")
    return refused.value.code


def restore(cli, *options):
    return json.loads(cli("ledger", "restore", BACKUP, "--json", *options).stdout)


def lost(report, topic):
    return [(one["kind"], one["id"], one["amount"]) for one in report["lost"][topic]]


def balances(gateway):
    """Each credit's unspent amount, and whether it is frozen."""
    rows = gateway.sql("SELECT amount - redeemed, frozen_at FROM store_credits ORDER BY amount")
    return [(unspent, frozen_at is not None) for unspent, frozen_at in rows]


def put_backup_in_place(gateway):
    for file in gateway.ledger_path.parent.glob("ledger.db*"):
        file.unlink()
    shutil.copy(BACKUP, gateway.ledger_path)


@pytest.fixture
def spent(gateway, cli):
    """Stopped, with 10 USD of a 30 USD credit spent since the backup."""
    gateway.credit = issue(gateway, 3000).credit
    cli("ledger", "backup", BACKUP)
    redeem(gateway, gateway.credit, 1000, "order-1")
    gateway.stop()
    return gateway


@pytest.mark.both_databases
def test_it_says_what_was_lost_and_puts_back_what_only_takes_away(gateway, cli):
    charge = gateway.stripe.add_charge(90_000)
    part, whole, taken, idle = (issue(gateway, n).credit for n in (3000, 3100, 3200, 3300))
    private = issue(gateway, 3400, customer_id="pat@shop.example").credit
    rejected = gateway.hold(charge, 20_000)
    cli("freeze", OTHER_AGENT)
    cli("ledger", "backup", BACKUP)
    written = BACKUP.read_bytes()
    first = redeem(gateway, part, 1000, "order-1").redemption
    second = redeem(gateway, whole, 3100, "order-2").redemption
    call(gateway, store_credit.revoke, OPS, taken.id)
    newer = issue(gateway, 500, customer_id="sam@shop.example").credit
    third = redeem(gateway, newer, 200, "order-3").redemption
    gateway.reject(rejected)
    held = gateway.hold(charge, 30_000)
    rma = inspect(gateway, open_return(gateway, gateway.stripe.add_charge(5000)))
    cli("customers", "erase", "pat@shop.example")
    cli("unfreeze", OTHER_AGENT)
    cli("freeze", AGENT)
    gateway.stop()

    report = restore(cli)

    assert (report["replaced"], report["lost_is_complete"]) == ("descendant", True)
    assert lost(report, "credits") == [("credit_issued", newer.id, 300)]
    assert lost(report, "redemptions") == [
        ("credit_redeemed", first.id, 1000),
        ("credit_redeemed", second.id, 3100),
        ("credit_redeemed", third.id, 200),
    ]
    assert lost(report, "revocations") == [("credit_revoked", taken.id, 3200)]
    assert lost(report, "freezes") == [("unfrozen", OTHER_AGENT, None), ("frozen", AGENT, None)]
    assert lost(report, "holds") == [("held", held, 30_000)]
    assert lost(report, "decisions") == [("rejected", rejected, 20_000)]
    assert lost(report, "returns")[-1] == ("return_completed", rma.id, None)
    assert lost(report, "erasures") == [("erased", private.request_id, None)]
    assert "shop.example" not in json.dumps(report)
    assert BACKUP.read_bytes() == written
    assert len(logged(gateway, "restored")) == 1
    assert sorted(gateway.sql("SELECT agent_id FROM freezes")) == [(OTHER_AGENT,), (AGENT,)]

    gateway.start()
    assert (refusal_of(gateway, idle), refusal_of(gateway, part)) == ("credit_frozen",) * 2
    assert redeem(gateway, part, 1000, "order-1").is_replay
    assert "Released 4" in cli("credit", "release", "--all").stdout
    assert refusal_of(gateway, part, 2001) == "insufficient_credit"
    assert refusal_of(gateway, whole) == "credit_fully_redeemed"
    assert refusal_of(gateway, taken) == "credit_revoked"
    assert redeem(gateway, idle, 3300, "order-3").credit.status == "fully_redeemed"
    assert gateway.reserved() == 3000 + 3100 + 3300 + 3400
    cli("ledger", "verify")


@pytest.mark.both_databases
def test_the_replaced_ledger_is_kept_and_a_second_restore_forgets_no_spending(spent, cli):
    journal = spent.sql("SELECT hash FROM journal ORDER BY sequence")

    first, second = restore(cli), restore(cli)

    if spent.store.url:
        kept = spent.sql(f"SELECT hash FROM {first['kept_in']}.journal ORDER BY sequence")
    else:
        kept = Store(Path(first["kept_in"]), "sqlite").sql("SELECT hash FROM journal")
    assert kept == journal
    assert second["kept_in"] != first["kept_in"]
    assert (second["replaced"], second["lost_is_complete"]) == ("restored", False)
    assert second["put_back"] == first["put_back"]
    assert lost(second, "redemptions")[0][1:] == lost(first, "redemptions")[0][1:]
    assert balances(spent) == [(2000, True)]


@pytest.mark.both_databases
def test_with_no_ledger_left_the_operator_records_what_was_spent(spent, cli):
    if spent.store.url:
        spent.store = Store(spent.store.directory, "postgresql")
        Path("database.url").write_text(spent.store.url)
    for file in spent.ledger_path.parent.glob("ledger.db*"):
        file.unlink()

    said = cli("ledger", "restore", BACKUP).stdout

    assert "There was no ledger" in said
    assert "is unknown. Check:" in said
    assert "kept" not in said
    assert balances(spent) == [(3000, True)]
    assert spent.credit.id in cli("credit", "list", "--frozen").stdout
    for wrong, words in (("31 USD", "more than the 30.00 USD"), ("20 EUR", "is in USD")):
        assert (
            words in cli("credit", "release", spent.credit.id, "--unspent", wrong, exits=1).stderr
        )
    for _ in range(2):
        cli("credit", "release", spent.credit.id, "--unspent", "20 USD")
    assert balances(spent) == [(2000, False)]
    assert spent.sql("SELECT amount FROM redemptions") == [(1000,)]


@pytest.mark.both_databases
def test_it_refuses_a_ledger_in_use_and_a_bad_backup(gateway, cli):
    issue(gateway)
    cli("ledger", "backup", BACKUP)

    def complaint(backup):
        return cli("ledger", "restore", backup, exits=1).stderr

    assert "in use" in complaint(BACKUP)
    gateway.stop()
    assert "no backup file" in complaint("absent.db")
    assert "not a database" in complaint("config.toml")
    garble(shutil.copy(BACKUP, Path("garbled.db")), "decisions")
    assert "damaged" in cli("ledger", "restore", "garbled.db", exits=1).output
    with closing(sqlite3.connect(BACKUP, isolation_level=None)) as file:
        file.execute("UPDATE movements SET amount = 1")
    assert "does not verify" in complaint(BACKUP)
    refused = cli("ledger", "restore", BACKUP, "--json", "--lost-key", exits=1)
    assert json.loads(refused.stdout)["restored"] is False
    assert (balances(gateway), logged(gateway, "restored")) == ([(3000, False)], [])


@pytest.mark.sqlite_only
def test_a_lost_signing_key_must_be_owned_up_to(spent, cli):
    BACKUP.unlink()
    cli("ledger", "backup", BACKUP)
    shutil.rmtree(spent.ledger_path.parent)

    assert "--lost-key" in cli("ledger", "restore", BACKUP, exits=1).stderr
    assert restore(cli, "--lost-key")["frozen_credits"] == 1


@pytest.mark.sqlite_only
def test_a_ledger_begun_afresh_is_no_account_of_what_was_lost(spent, cli):
    for file in spent.ledger_path.parent.glob("ledger.db*"):
        file.unlink()
    cli("freeze", "--all")

    report = restore(cli)

    assert (report["replaced"], report["lost_is_complete"]) == ("diverged", False)
    assert report["put_back"]["frozen_agents"] == ["*"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("is_marked", [True, False], ids=["a backup", "a snapshot"])
def test_a_copy_that_was_put_in_place_is_no_account_of_what_was_lost(spent, cli, is_marked):
    put_backup_in_place(spent)
    if not is_marked:
        spent.sql("DELETE FROM ledger_values WHERE name = 'is_copy'")
        cli("credit", "freeze")

    report = restore(cli)

    assert (report["replaced"], report["lost_is_complete"]) == ("restored", False)


@pytest.mark.both_databases
def test_what_can_be_read_of_a_damaged_ledger_is_put_back(spent, cli):
    if spent.store.url:
        spent.sql("DROP TABLE journal, leases")
    else:
        garble(spent.ledger_path, "journal")

    report = restore(cli)

    assert (report["replaced"], report["lost_is_complete"]) == ("damaged", False)
    assert balances(spent) == [(2000, True)]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("content", [b"", b"not a ledger" * 500])
def test_a_ruined_ledger_is_kept_as_it_was_with_its_log(spent, cli, content):
    spent.ledger_path.write_bytes(content)
    Path("data/ledger.db-wal").write_bytes(b"recent commits")

    kept = Path(restore(cli)["kept_in"])

    assert (kept / "ledger.db").read_bytes() == content
    assert (kept / "ledger.db-wal").read_bytes() == b"recent commits"
    cli("ledger", "verify")


@pytest.mark.sqlite_only
def test_it_sees_a_gateway_whose_file_is_gone_and_a_program_that_takes_only_sqlites_lock(
    spent, cli
):
    assert "the ledger itself" in cli("ledger", "restore", spent.ledger_path, exits=1).stderr
    program = (
        "import sqlite3; db = sqlite3.connect('data/ledger.db');"
        "db.execute('SELECT 1 FROM journal').fetchall(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as other:
        other.stdout.readline()
        assert "in use" in cli("ledger", "restore", BACKUP, exits=1).stderr
        other.communicate(b"\n")

    spent.start().ledger_path.unlink()
    assert "in use" in cli("ledger", "restore", BACKUP, exits=1).stderr


@pytest.mark.sqlite_only
def test_nothing_opens_the_ledger_during_a_restore(spent, cli, monkeypatch):
    monkeypatch.setattr(sqlite_swap, "_WAIT_SECONDS", 0)
    with sqlite_swap.swapping(spent.ledger_path), pytest.raises(LedgerError, match="restored"):
        spent.start()


class Killed(BaseException):
    pass


@pytest.mark.sqlite_only
def test_killed_at_any_rename_it_has_done_all_or_nothing(spent, cli, monkeypatch):
    # As a crash leaves it: the newest commit is only in the log.
    with closing(sqlite3.connect(spent.ledger_path, isolation_level=None)) as live:
        live.execute("INSERT INTO freezes VALUES ('only-in-the-log', 1)")
        shutil.copytree("data", "crashed")
    rename, outcomes = Path.rename, set()

    for survives in count():
        shutil.rmtree("data")
        shutil.copytree("crashed", "data")
        renames = count()

        def dying(path, target, renames=renames, survives=survives):
            if next(renames) == survives:
                raise Killed
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", dying)
            try:
                restore(cli)
                break
            except Killed:
                pass
        cli("ledger", "verify")
        [(_, is_restored)] = balances(spent)
        outcomes.add(is_restored)
        [old] = Path("data").glob("replaced-*") if is_restored else [Path("data")]
        assert Store(old, "sqlite").sql("SELECT agent_id FROM freezes") == [("only-in-the-log",)]

    assert outcomes == {False, True}


@pytest.mark.postgres
@pytest.mark.parametrize("deployment", ["postgresql"], indirect=True)
def test_on_postgresql_a_restore_that_is_cut_short_changes_nothing(spent, cli, monkeypatch):
    load = transfer.load

    def dying(session, source):
        load(session, source)
        raise Killed

    monkeypatch.setattr(transfer, "load", dying)
    with pytest.raises(Killed):
        restore(cli)

    assert balances(spent) == [(2000, False)]
    kept = "SELECT 1 FROM pg_namespace WHERE starts_with(nspname, current_schema() || '_replaced')"
    assert spent.sql(kept) == []


@pytest.mark.postgres
@pytest.mark.parametrize("deployment", ["postgresql"], indirect=True)
def test_on_postgresql_a_gateway_without_the_lock_is_known_by_its_lease(spent, cli, monkeypatch):
    until = to_millis(system_clock() + timedelta(hours=1))
    spent.sql("DELETE FROM leases")
    spent.sql("INSERT INTO leases VALUES ('background', 'older release', ?)", until)
    monkeypatch.setattr(swap, "_LEASE_WAIT_SECONDS", 3600)

    def renew():
        spent.sql("UPDATE leases SET expires_at = expires_at + 1")
        return system_clock()

    monkeypatch.setattr(swap, "system_clock", renew)
    assert "in use" in cli("ledger", "restore", BACKUP, exits=1).stderr


@pytest.mark.parametrize("database", EACH_DATABASE)
def test_a_backup_of_the_released_format_is_restored_and_left_as_it_was(database, tmp_path, cli):
    with restored(Path(__file__).parents[1] / "compat/format_1", tmp_path, database) as shop:
        cli("ledger", "backup", BACKUP)
        with closing(sqlite3.connect(BACKUP, isolation_level=None)) as file:
            file.execute("DELETE FROM ledger_values WHERE name = 'is_copy'")  # That release's.
        written = BACKUP.read_bytes()

        report = restore(cli)

        assert (report["replaced"], BACKUP.read_bytes()) == ("descendant", written)
        assert (2000, True) in balances(shop.gateway)
        cli("ledger", "verify")


def test_a_backup_that_is_copied_into_place_by_hand_freezes_its_credit_once(spent, cli):
    put_backup_in_place(spent)

    assert refusal_of(spent.start(server={"database_url": None}), spent.credit) == "credit_frozen"
    cli("credit", "release", spent.credit.id, "--unspent", "20 USD")
    assert refusal_of(spent.start(), spent.credit, 2001) == "insufficient_credit"
    assert code(spent.refund(spent.stripe.add_charge(500))) == "paid"


@pytest.mark.postgres
@pytest.mark.parametrize("deployment", ["postgresql"], indirect=True)
def test_a_ledger_loaded_from_pg_dump_freezes_its_credit_and_a_vacuumed_one_does_not(spent, cli):
    url, programs = spent.store.url, shared_server()._programs
    spent.sql("VACUUM (FULL, FREEZE) ledger_values")
    assert "No store credit is frozen" in cli("credit", "list", "--frozen").stdout

    [(schema,)] = spent.sql("SELECT current_schema()")
    dump = subprocess.check_output([programs / "pg_dump", "--schema", schema, url])
    run_sql(url, f"DROP SCHEMA {schema} CASCADE")
    subprocess.run([programs / "psql", "-X", url], input=dump, check=True, capture_output=True)
    with engine.open_snapshot(url) as loaded:
        assert copies.is_unopened_copy(loaded)

    assert spent.credit.id in cli("credit", "list", "--frozen").stdout
    cli("credit", "release", "--all")
    assert "No store credit is frozen" in cli("credit", "list", "--frozen").stdout
