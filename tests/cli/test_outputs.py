"""No command writes over a file that matters, whatever name it is given for it."""

import os
from itertools import product
from pathlib import Path

import pytest

from gateway.cli import outputs
from gateway.tools.backtest.formats import FORMATS

pytestmark = pytest.mark.sqlite_only

AUDIT = ("audit-refunds", "--from-ledger")


def contents():
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.endswith("-shm")}


def test_a_report_replaces_no_file_of_the_gateways_by_any_name(gateway, cli, monkeypatch):
    cli("ledger", "backup", "backup.json")
    gateway.stop()
    Path("data/ledger.db-wal").touch()
    Path("key.txt").write_text("sk_test_namedByNoConfig\n")
    Path("pack.txt").write_text(Path("rules.toml").read_text())
    files = [*map(Path, ("data/ledger.db", "data/ledger.db-wal", "data/signing.key", "stripe.key"))]
    files += map(Path, ("config.toml", "rules.toml", "backup.json", "key.txt", "pack.txt"))
    before, root = contents(), Path.cwd()

    def refuse(path):
        result = cli("audit-refunds", "--demo", "--format", "json", "--output", path, exits=2)
        assert "would overwrite" in result.stderr

    for file in files:
        refuse(file)
    (elsewhere := root / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)  # Here there is no config to go by.
    for file, make_link in product(files, (os.symlink, os.link)):
        make_link(root / file, "link.json")
        refuse("link.json")
        Path("link.json").unlink()

    monkeypatch.chdir(root)
    assert contents() == before


def test_a_name_that_the_gateway_will_need_is_refused_before_it_exists(deployment, cli):
    cli("freeze", "--all")
    deployment.configure(processors={"stripe": {"webhook_secret": "file:hook.txt"}})
    Path("link").symlink_to("data/ledger.db-journal")

    for name in ("data/ledger.db-journal", "link", "data/signing.key", "hook.txt"):
        assert "overwrite" in cli(*AUDIT, "--format", "json", "--output", name, exits=2).stderr
        assert "overwrite" in cli("ledger", "export", "--output", name, exits=1).stderr
        assert not Path(name).exists()
    assert "a part of" in cli("ledger", "backup", "data/ledger.db-journal", exits=1).stderr


def test_a_report_replaces_an_earlier_one_of_any_format_and_name(deployment, cli):
    cli("freeze", "--all")
    Path("latest").touch()

    for name in (*FORMATS, "json"):
        cli(*AUDIT, "--format", name, "--output", "latest")

    assert "auditFormat" in Path("latest").read_text()
    assert outputs.may_replace(Path(os.devnull))
