"""`selftest` and `audit-refunds` on a made-up kind, which needs more than a key."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gateway.config import values
from gateway.config.processors import ProcessorSettings
from gateway.processors.square import SquareProcessor
from gateway.processors.square.backtest import SquareBacktestSource
from gateway.registry import PROCESSORS
from gateway.sandbox import SquareSandbox
from gateway.support.tomlfile import ListOf
from gateway.tools.selftest.suite import suite_for
from tests.manual import reference

# It does not have `sandbox` in it, so Square's adapter cannot tell that it is not live.
KEY = "acme_pretend_0123456789"


class AcmeSettings(ProcessorSettings):
    client_id: str
    """Whose key it is."""
    webhook_secret: ListOf[values.SecretRef]
    """It cannot do without."""


@pytest.fixture
def sandbox():
    return SquareSandbox(KEY, settle_seconds=0)


@pytest.fixture
def given(address, monkeypatch):
    """The settings that each adapter or backtest source of the kind was made with."""
    given = []

    class Noting:
        def __init__(self, name, settings, *rest):
            given.append(
                (name, settings.client_id, [one.source for one in settings.webhook_secret])
            )
            super().__init__(name, settings, *rest)

    variables = {"client_id": "ACME_CLIENT_ID", "webhook_secret": "env:ACME_HMAC_KEY"}
    parts = {
        "settings": AcmeSettings,
        "adapter": type("Adapter", (Noting, SquareProcessor), {}),
        "backtest": type("Source", (Noting, SquareBacktestSource), {}),
        "selftest": replace(suite_for("square"), fake_key_mark="pretend"),
    }
    loaded = {name: SimpleNamespace(load=lambda part=part: part) for name, part in parts.items()}
    entry = replace(
        PROCESSORS["square"],
        brand="Acme",
        key_variable="ACME_KEY",
        setting_variables=variables,
        **loaded,
    )
    monkeypatch.setitem(PROCESSORS, "acme", entry)
    for name, value in {"KEY": KEY, "CLIENT_ID": "from-env", "HMAC_KEY": "00ff00ff"}.items():
        monkeypatch.setenv(f"ACME_{name}", value)
    return given


def write_config(directory, address, kind="acme", more='client_id = "from-config"'):
    (directory / "config.toml").write_text(f"""
        [processors.shop]
        kind = "{kind}"
        api_key = "env:ACME_KEY"
        webhook_secret = "env:ACME_HMAC_KEY"
        base_url = "{address}"
        live = false
        {more}
        [agents.bot]
        key_sha256 = ["{"0" * 64}"]
        packs = []
        caps = {{ daily = "1 USD" }}
    """)
    return ("--config", "config.toml")


@pytest.fixture(params=["from-env", "from-config"])
def origin(request):
    return request.param


@pytest.fixture
def options(origin, address, tmp_path):
    if origin == "from-config":
        return write_config(tmp_path, address)
    return ("--processor", "acme", "--base-url", address)


def test_the_gateway_on_trial_gets_them(command, sandbox, given, origin, options):
    command(*options, "--only", "paid", exits=0)

    assert ("tested", origin, []) in given
    assert [refund["amount_money"]["amount"] for refund in sandbox.refunds()] == [500]


def test_an_audit_gets_them_and_reads_no_webhook_secret(
    cli, sandbox, given, origin, options, monkeypatch
):
    monkeypatch.delenv("ACME_HMAC_KEY")
    refund = sandbox.add_refund(sandbox.add_payment(900), 100)

    report = cli("audit-refunds", *options, "--usd-rates", "EUR=1", "--format=csv", "--show-ids")

    assert refund["id"] in report.stdout
    assert [client_id for _, client_id, _ in given] == [origin]


@pytest.mark.parametrize("name", ["selftest", "audit-refunds"])
def test_a_missing_one_is_named(cli, sandbox, address, given, monkeypatch, name):
    monkeypatch.delenv(variable := "ACME_CLIENT_ID")

    assert variable in cli(name, "--processor", "acme", "--base-url", address, exits=2).output
    assert sandbox.requests == []


def test_a_local_address_does_not_make_a_key_a_test_key(
    command, sandbox, address, given, monkeypatch, tmp_path
):
    monkeypatch.setenv("ACME_KEY", "acme_0123456789")
    config = write_config(tmp_path, f"{address}/vouched-for")

    for options in (("--processor", "acme"), config):
        assert "may be for production" in command(*options, "--base-url", address, exits=2)
    assert sandbox.requests == []


def test_a_configs_webhook_secret_is_not_read(command, sandbox, address, monkeypatch, tmp_path):
    monkeypatch.setenv("ACME_KEY", KEY)

    command(*write_config(tmp_path, address, "square", ""), "--only", "paid", exits=0)

    assert len(sandbox.refunds()) == 1


def test_the_reference_lists_them(given):
    own = reference.settings().partition('With `kind = "acme"`')[2].partition("###")[0]

    assert "| `client_id` | Required | Whose key it is. |" in own
    assert "| `webhook_secret` | Required | It cannot do without. |" in own
    assert "api_key" not in own
