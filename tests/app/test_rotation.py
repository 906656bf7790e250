"""A secret that changes under its name: a reload applies it, or is refused."""

import json

import pytest
from standardwebhooks import Webhook

from gateway.app import workers
from gateway.app.runtime import open_runtime
from gateway.auth import keys
from gateway.auth.webhook_signing import new_secret
from gateway.config import load_config
from gateway.ledger import checkpoints
from gateway.support.signing import Signer, new_signing_key
from gateway.support.tomlfile import FileError
from tests.helpers.clock import eventually
from tests.helpers.console import reload
from tests.helpers.outbox import drained

APPROVE = {"decision": "approve"}


def hold(gateway):
    return gateway.hold(gateway.stripe.add_charge(20000))


def replace_key(gateway, name="data/signing.key", key=None):
    key = key or new_signing_key()
    (gateway.directory / name).write_text(key)
    return key


def sign_something(gateway):
    gateway.refund(gateway.stripe.add_charge(100))
    runtime = gateway.runtime
    gateway.run(checkpoints.sign_now(runtime.context.ledger, runtime.signer, gateway.clock()))


def verify(cli, *options, exits=0):
    return json.loads(cli("ledger", "verify", "--json", *options, exits=exits).stdout)


def assert_every_signature_verifies(cli, *options):
    report = verify(cli, *options)
    assert report["checkpoints"]
    assert report["checkpoints_by_other_keys"] == 0


@pytest.mark.parametrize("name", ["data/signing.key", "own.key"])
def test_new_links_work_and_old_ones_stop(mailbox, deployment, name):
    if name == "own.key":
        replace_key(deployment, name)
        deployment.configure(server={"signing_key": f"file:{name}"})
    gateway = deployment.start()
    old_link = gateway.link(hold(gateway))
    drained(gateway)
    mailbox.received.clear()

    replace_key(gateway, name)
    reload(gateway)

    assert (gateway.http.post(old_link, data=APPROVE).status_code, gateway.paid()) == (404, [])
    hold(gateway)
    [mailed] = mailbox.wait_for("finance@shop.example").links
    assert (gateway.http.post(mailed, data=APPROVE).status_code, gateway.paid()) == (200, [20000])


def test_a_key_that_is_gone_or_retired_is_refused(gateway):
    path = gateway.directory / "data" / "signing.key"
    first, link = path.read_text(), gateway.link(hold(gateway))

    path.unlink()
    with pytest.raises(FileError, match=r"signing\.key"):
        reload(gateway)
    assert gateway.http.get(link).status_code == 200

    replace_key(gateway)
    reload(gateway)
    replace_key(gateway, key=first)
    with pytest.raises(FileError, match="retired"):
        reload(gateway)
    assert gateway.http.get(link).status_code == 404


@pytest.mark.both_databases
def test_a_replica_that_has_yet_to_reload_takes_no_old_link_and_mails_none(
    mailbox, gateway, cli, monkeypatch
):
    monkeypatch.setattr(workers, "_FAILURES_TO_STALL", 1)
    old_link = gateway.link(hold(gateway))
    drained(gateway)
    mailbox.received.clear()

    async def rotate_in_another_replica():
        config = load_config(gateway.config_path)
        async with open_runtime(config, clock=gateway.clock) as other:
            other.workers.stop()
            replace_key(gateway)
            await other.reload(config)

    gateway.run(rotate_in_another_replica())

    assert (gateway.http.post(old_link, data=APPROVE).status_code, gateway.paid()) == (404, [])
    hold(gateway)
    eventually(lambda: gateway.sql("SELECT 1 FROM deliveries WHERE last_error LIKE '%retired%'"))
    assert mailbox.received == []
    sign_something(gateway)
    assert_every_signature_verifies(cli)
    eventually(lambda: "`signing key`" in gateway.http.get("/readyz").text)

    reload(gateway)
    gateway.pass_time(lambda: len(mailbox.received) == 2, seconds=1)
    [mailed] = mailbox.wait_for("finance@shop.example").links
    assert gateway.http.post(mailed, data=APPROVE).status_code == 200


@pytest.mark.both_databases
def test_older_checkpoints_and_backups_verify_after_each_rotation(gateway, cli):
    for backup, apply in (
        ("first.db", reload),
        ("second.db", type(gateway).start),
        ("third.db", reload),
    ):
        sign_something(gateway)
        cli("ledger", "backup", backup)
        replace_key(gateway)
        apply(gateway)
    cli("ledger", "backup", "last.db")

    assert_every_signature_verifies(cli)
    for backup in ("first.db", "second.db", "third.db", "last.db"):
        assert_every_signature_verifies(cli, "--file", backup)

    [(oldest,)] = gateway.sql("SELECT MIN(sequence) FROM checkpoints")
    gateway.sql("UPDATE checkpoints SET signed_at = 0 WHERE sequence = ?", oldest)
    assert "false signature" in verify(cli, exits=1)["problems"][0]["message"]


@pytest.mark.both_databases
def test_restoring_a_backup_from_before_a_rotation_does_not_undo_it(gateway, cli):
    old_key, old_link = (
        (gateway.directory / "data/signing.key").read_text(),
        gateway.link(hold(gateway)),
    )
    sign_something(gateway)
    cli("ledger", "backup", "old.db")
    replace_key(gateway)
    reload(gateway)
    gateway.stop()

    for replaced in ("descendant", "restored"):
        assert (
            json.loads(cli("ledger", "restore", "old.db", "--json").stdout)["replaced"] == replaced
        )
        assert_every_signature_verifies(cli)

    replace_key(gateway, key=old_key)
    assert gateway.start().http.get(old_link).status_code == 404


def test_without_the_ledger_an_older_backup_needs_its_public_key(gateway, cli):
    sign_something(gateway)
    cli("ledger", "backup", "old.db")
    public_key, old_link = verify(cli)["public_key"], gateway.link(hold(gateway))
    replace_key(gateway)
    gateway.start(server={"previous_public_keys": public_key})
    assert gateway.http.get(old_link).status_code == 404
    gateway.stop()

    gateway.configure(server={"data_dir": "lost", "database_url": None})
    gateway.configure(server={"signing_key": "file:data/signing.key"})
    assert_every_signature_verifies(cli, "--file", "old.db")

    gateway.configure(server={"previous_public_keys": None})
    [problem] = verify(cli, "--file", "old.db", exits=1)["problems"]
    assert "server.previous_public_keys" in problem["message"]


def test_a_key_written_into_the_database_is_not_trusted(gateway, cli):
    gateway.refund(gateway.stripe.add_charge(100))
    intruder = Signer.parse(new_signing_key())
    own = f"endorsement:{gateway.runtime.signer.public_key}"
    listed = str(intruder.public_key)
    forged = json.dumps([listed, intruder.sign("key-endorsement/1", listed)])
    gateway.sql("UPDATE ledger_values SET value = ? WHERE name = ?", forged, own)
    gateway.sql("INSERT INTO ledger_values VALUES (?, ?)", f"endorsement:{listed}", forged)
    gateway.run(checkpoints.sign_now(gateway.runtime.context.ledger, intruder, gateway.clock()))

    replace_key(gateway)
    reload(gateway)
    gateway.start().stop()

    assert verify(cli)["checkpoints_by_other_keys"] == 1


@pytest.mark.postgres
@pytest.mark.parametrize("deployment", ["postgresql"], indirect=True)
def test_another_database_url_is_refused(gateway):
    (gateway.directory / "database.url").write_text(f"{gateway.store.url}&connect_timeout=9")

    with pytest.raises(FileError, match=r"server\.database_url: needs a restart"):
        reload(gateway)


def test_a_live_key_in_place_of_a_test_key_has_its_history_read(gateway):
    (gateway.directory / "stripe.key").write_text("sk_live_whichTheSandboxDoesNotKnow")

    reload(gateway)

    assert gateway.http.get("/readyz").status_code == 503


def test_every_other_secret_is_applied(mailbox, slack, callbacks, deployment):
    names = ("callback", "events", "hook", "decision", "carrier", "smtp", "slack", "stripe")

    def write_secrets():
        secrets = {name: new_secret() for name in names} | {
            "stripe": f"sk_test_{keys.new_key(live=False)}"
        }
        for name, secret in secrets.items():
            (deployment.directory / f"{name}.key").write_text(secret)
        return secrets

    def signs(key):
        return key.sign("id", deployment.clock(), "body")

    write_secrets()
    gateway = deployment.start(
        wait=False,
        processors={"stripe": {"webhook_secret": "file:hook.key"}},
        webhooks={"events": {"url": callbacks.url, "secret": "file:events.key"}},
        approvers={"finance": {"decision_secret": "file:decision.key"}},
        returns={"carrier_secret": "file:carrier.key"},
        email={"username": "gateway", "password": "file:smtp.key"},
    )

    new = write_secrets()
    reload(gateway)

    ring, endpoints = gateway.runtime.keys, gateway.runtime.endpoint_registry().endpoints
    assert [target.secret for target in endpoints.targets.values()] == [
        new["callback"],
        new["events"],
    ]
    assert ring.webhook_secrets["stripe"] == [new["hook"]]
    assert signs(ring.decision_secrets["finance"]) == signs(Webhook(new["decision"]))
    assert signs(ring.carrier_secrets[0]) == signs(Webhook(new["carrier"]))
    assert endpoints.mailer._password == new["smtp"]
    assert new["slack"] in str(vars(endpoints.slack))
    eventually(
        lambda: any(
            new["stripe"] in r.headers.get("authorization", "") for r in gateway.stripe.requests
        )
    )
