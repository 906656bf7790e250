"""The index through erasure, retention, a backup and the upgrade from format 1."""

from base64 import b64decode
from pathlib import Path

import pytest

from gateway.ledger import search_signatures
from gateway.ledger.db.upgrades import format_2_search
from gateway.services import privacy
from tests.compat import released
from tests.helpers import lifecycle
from tests.helpers.backups import back_up
from tests.helpers.console import sign_in
from tests.helpers.ledgers import EACH_DATABASE
from tests.search.conftest import build_signatures, found, pay, refund_outside, take_in

PERSONAL = ("zelda", "zelda@example.com", "10455", "T-77")


def leave_traces(gateway):
    """A block's worth: a refund, an outside one, a return, and somebody else's refund."""
    customer = gateway.stripe.add_customer("zelda@example.com", "Zelda Hyrule")
    charge = gateway.stripe.add_charge(9000, customer=customer, description="Order 10455")
    paid = pay(gateway, charge, 1111, metadata={"ticket": "T-77"})
    elsewhere = gateway.stripe.add_charge(2222, customer=customer, receipt_email="z@example.org")
    outside = refund_outside(gateway, elsewhere)
    rma = lifecycle.move(gateway, lifecycle.open_return(gateway, charge), "rejected")
    other = pay(gateway, gateway.stripe.add_charge(3333, name="Link Kokiri"))
    build_signatures(gateway)
    return customer, paid, outside, rma.id, other


def erase(gateway, name):
    ledger = gateway.runtime.context.ledger
    holdings = gateway.run(privacy.find(ledger, [name]))
    return gateway.run(privacy.erase(ledger, holdings, "operator", gateway.clock()))


def signature(gateway, subject):
    [(number,)] = gateway.sql("SELECT number FROM search_entries WHERE subject = ?", subject)
    slices = gateway.sql("SELECT bit, entries FROM search_slices")
    return {bit for bit, entries in slices if int.from_bytes(b64decode(entries)) >> number & 1}


@pytest.mark.both_databases
def test_erasure_leaves_nothing_of_a_customer_to_find_or_in_the_index(gateway, console):
    customer, paid, outside, rma, other = leave_traces(gateway)
    of_the_name = set(search_signatures._bits("~zel"))
    assert of_the_name <= signature(gateway, paid)

    # Only the outside refund's payment has this address.
    assert erase(gateway, "z@example.org").outside_refunds == [outside]
    assert not of_the_name <= signature(gateway, paid)

    build_signatures(gateway)
    assert not of_the_name <= signature(gateway, paid)
    for text in (*PERSONAL, "z@example.org", customer["id"]):
        assert found(console, text) == []
    personal = "SELECT subject FROM search_entries WHERE names || terms <> '  ' OR contact <> ''"
    assert gateway.sql(personal) == [(other,)]
    kept = {"11.11": paid, "22.22": outside, rma: rma, "kokiri": other}
    assert {text: found(console, text) for text in kept} == {k: [v] for k, v in kept.items()}
    assert "Not on record" in console.read(f"/refunds/{outside}")


@pytest.mark.both_databases
def test_erasing_by_id_reaches_all_that_the_address_on_its_record_would(gateway, console):
    add = gateway.stripe.add_charge
    customer = gateway.stripe.add_customer("zelda@example.com")
    pay(gateway, add(900, customer=customer, receipt_email="desk@example.net"))
    as_a_guest = {"email": "work@example.org", "receipt_email": "zelda@example.com"}
    pay(gateway, add(800, **as_a_guest))
    refund_outside(gateway, add(700, **as_a_guest | {"email": "old@example.org"}))
    anothers = pay(gateway, add(600, email="link@example.com", receipt_email="desk@example.net"))

    erase(gateway, customer["id"])

    assert found(console, "zelda@example.com") == []
    assert found(console, "desk@example.net") == [anothers]


@pytest.mark.both_databases
def test_signatures_that_were_being_built_during_an_erasure_are_not_kept(gateway, monkeypatch):
    _, paid, *_ = leave_traces(gateway)
    slices, erasures = search_signatures._slices, ["zelda@example.com"]

    def erase_meanwhile(rows):
        while erasures:
            erase(gateway, erasures.pop())
        return slices(rows)

    monkeypatch.setattr(search_signatures, "_slices", erase_meanwhile)
    gateway.run(gateway.runtime.context.ledger.write(lambda tx: search_signatures.drop(tx, 0)))
    build_signatures(gateway)

    assert not set(search_signatures._bits("~zel")) <= signature(gateway, paid)


@pytest.mark.both_databases
def test_retention_reaches_the_index_and_outside_refunds(deployment, api):
    gateway = deployment.start(server={"retention": "30d"})
    leave_traces(gateway)
    gateway.clock.advance(days=31)
    recent = pay(gateway, gateway.stripe.add_charge(900, name="Zelda Other"))

    gateway.run(privacy.erase_due(gateway.runtime.context))

    console = sign_in(gateway)
    assert [found(console, text) for text in PERSONAL] == [[recent], [], [], []]
    assert gateway.sql("SELECT subject FROM search_entries WHERE terms <> ' '") == [(recent,)]


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_restored_backup_is_searched_as_before(gateway, tmp_path):
    _, paid, outside, rma, _ = leave_traces(gateway)
    copy = tmp_path / "copy.db"
    assert gateway.command("ledger", "backup", copy).returncode == 0
    gateway.stop()

    restored = gateway.command("ledger", "restore", copy)

    assert restored.returncode == 0, restored.stderr
    assert gateway.sql("SELECT block FROM search_blocks") == [(0,)]
    assert set(found(sign_in(gateway.start()), "hyrule")) == {paid, outside, rma}


@pytest.mark.sqlite_only
def test_a_refund_that_was_rebuilt_from_the_processor_is_found(gateway):
    restore = back_up(gateway)
    charge = gateway.stripe.add_charge(900, name="Zelda Hyrule")
    paid = pay(gateway, charge, metadata={"ticket": "T-77"})

    restore()
    take_in(gateway, gateway.stripe.refunds()[0])

    assert found(sign_in(gateway), "hyrule T-77 9.00") == [paid]


@pytest.mark.parametrize("database", EACH_DATABASE)
def test_a_released_ledger_is_searched_by_all_that_it_holds(tmp_path, database, monkeypatch):
    monkeypatch.setattr(format_2_search, "_PER_INSERT", 5)
    monkeypatch.setattr(format_2_search, "_PER_READ", 7)
    with released.restored(Path(released.__file__).parent / "format_1", tmp_path, database) as shop:
        shop.start()
        gateway, ids = shop.gateway, shop.setup["ids"]
        build_signatures(gateway)
        console = sign_in(gateway)

        for text in ("example buyer", "buyer@example.com", "#1001", "T-1", "grosse"):
            assert ids["paid"] in found(console, text), text
        subjects = "SELECT COALESCE(request_id, id), amount FROM movements WHERE currency = 'USD'"
        for subject, cents in gateway.sql(subjects):
            assert len(found(console, f"{subject} {cents / 100:.2f}")) >= 1, subject
        for rma, payment in gateway.sql("SELECT id, payment_id FROM returns"):
            assert rma in found(console, payment, "/returns")
        erased = "SELECT names, terms, contact FROM search_entries WHERE subject = ?"
        assert gateway.sql(erased, ids["erased"]) == [(" ", " ", None)]
