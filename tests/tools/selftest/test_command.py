"""What `selftest` refuses, where it takes its key from, and what it leaves behind."""

import json
import signal
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from gateway.cli.processor_settings import from_environment
from gateway.tools.selftest.suite import suite_for
from gateway.tools.selftest.target import Target
from tests.helpers.clock import eventually
from tests.helpers.network import PROXY_PASSWORD, Tinyproxy
from tests.helpers.processes import COMMAND, environment
from tests.tools.selftest.conftest import KEYS, VARIABLES

QUICK = ("--only", "missing-object")


def write_config(directory, address, *, key=KEYS["stripe"], server=""):
    (directory / "stripe.key").write_text(key)
    (directory / "square.key").write_text(KEYS["square"])
    (directory / "config.toml").write_text(f"""
        [server]
        {server}
        [processors.cards]
        kind = "stripe"
        api_key = "file:stripe.key"
        base_url = "{address}"
        [processors.shop]
        kind = "square"
        api_key = "file:square.key"
        [agents.bot]
        key_sha256 = ["{"0" * 64}"]
        packs = []
        caps = {{ daily = "1 USD" }}
    """)
    return ("--config", directory / "config.toml")


@pytest.mark.parametrize(
    ("kind", "key", "complaint"),
    [
        ("stripe", "sk_live_0123456789", "not a test-mode key"),
        ("stripe", "rk_live_0123456789", "not a test-mode key"),
        ("stripe", "sk_org_0123456789", "not a test-mode key"),
        ("stripe", "pk_test_0123456789", "restricted or secret key"),
        ("square", "EAAAl0123456789", "may be for production"),
        ("paypal", "EGnHDxD0123456789", "may be for production"),
        ("adyen", "AQEyhmfx0123456789", "may be for production"),
    ],
)
def test_a_key_that_may_be_live_is_refused_before_any_call(
    command, sandbox, address, monkeypatch, tmp_path, kind, key, complaint
):
    monkeypatch.setenv(VARIABLES[kind], key)

    output = command("--processor", kind, "--base-url", address, exits=2)

    assert complaint in output
    assert key not in output
    assert (sandbox.requests, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("kind", "address"),
    [
        ("square", "https://connect.squareup.com"),
        ("square", "https://connect.squareupsandbox.com.example.com"),
        ("square", None),
        ("paypal", "https://api-m.paypal.com"),
        ("paypal", None),
        ("adyen", "https://1797a841fbb37ca7-shop-checkout-live.adyenpayments.com/checkout"),
        ("stripe", "http://stripe.example.com"),
    ],
)
def test_an_address_for_production_or_in_the_clear_makes_no_target(kind, address, monkeypatch):
    monkeypatch.setenv("PAYPAL_CLIENT_ID", "client")
    monkeypatch.setenv("ADYEN_MERCHANT_ACCOUNT", "Shop")
    settings, test_address = from_environment(kind, address), suite_for(kind).test_address

    with pytest.raises(ValueError, match=r"production|unencrypted"):
        Target(settings=settings, test_address=test_address, key=KEYS[kind])


def test_a_configs_square_with_no_address_is_production(command, sandbox, address, tmp_path):
    output = command(*write_config(tmp_path, address), "--processor", "square", exits=2)

    assert "may be for production" in output
    assert sandbox.requests == []


@pytest.mark.parametrize("words", [["--key"], [], ["--only"], ["--processor"], ["--output"]])
def test_a_key_is_never_taken_as_an_argument(command, sandbox, address, words):
    output = command("--base-url", address, *words, KEYS["stripe"], exits=2)

    assert "shell's history" in output
    assert KEYS["stripe"] not in output
    assert sandbox.requests == []


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--only", "tag-kep"], "tag-kept"),
        (["--processor", "strype"], "stripe"),
        (["--processor", "square"], "SQUARE_ACCESS_TOKEN is not set"),
        (["--output", "nowhere/report.json"], "directory that exists"),
        (["now"], "only options"),
    ],
)
def test_wrong_usage_is_explained(command, sandbox, address, monkeypatch, words, complaint):
    monkeypatch.setenv("STRIPE_API_KEY", KEYS["stripe"])

    assert complaint in command("--base-url", address, *words, exits=2)
    assert sandbox.requests == []


def test_a_config_gives_the_key_and_address_and_its_ledger_is_left_alone(
    command, sandbox, address, tmp_path
):
    config = write_config(tmp_path, address)
    before = set(tmp_path.iterdir())
    assert "cards, shop" in command(*config, exits=2)

    command(*config, "--processor", "cards", "--only", "paid", exits=0)

    # Its own cap of 1 USD would have denied this.
    assert [refund["amount"] for refund in sandbox.refunds()] == [500]
    assert set(tmp_path.iterdir()) - before == {tmp_path / "selftest-report.json"}


def test_a_key_file_stands_in_for_a_configs_live_key(command, sandbox, address, tmp_path):
    config = (*write_config(tmp_path, address, key="rk_live_0123456789"), "--processor", "stripe")
    (tmp_path / "test.key").write_text(KEYS["stripe"])
    assert "not a test-mode key" in command(*config, *QUICK, exits=2)

    command(*config, *QUICK, "--key-file", "test.key", exits=0)

    assert {one.headers["authorization"] for one in sandbox.requests} == {
        f"Bearer {KEYS['stripe']}"
    }


@pytest.mark.slow
def test_every_call_goes_through_the_configs_proxy_unless_exempt(
    command, sandbox, address, tmp_path
):
    def run(server):
        config = write_config(tmp_path, address, server=server)
        return command(*config, "--processor", "cards", "--only", "paid", exits=0)

    with closing(Tinyproxy(tmp_path)) as proxy:
        output = run(f'outbound_proxy = "{proxy.url}"')
        through = list(sandbox.requests)
        run(f'outbound_proxy = "{proxy.url}"\nno_proxy = ["127.0.0.1"]')

    def is_proxied(request):
        return "tinyproxy" in request.headers.get("via", "")

    assert {one.headers["user-agent"] for one in through} == {
        "refund-gateway",
        "refund-gateway-selftest",
    }
    assert all(map(is_proxied, through))
    later = [one for one in sandbox.requests[len(through) :] if one.method == "POST"]
    assert set(map(is_proxied, later)) == {False}
    assert PROXY_PASSWORD not in output


def test_a_proxy_in_the_environment_is_not_used_and_it_says_so(command, address, monkeypatch):
    monkeypatch.setenv("STRIPE_API_KEY", KEYS["stripe"])
    monkeypatch.setenv("HTTPS_PROXY", address)

    assert "calls go directly" in command("--base-url", address, *QUICK, exits=0)


@pytest.mark.parametrize("name", ["config.toml", "stripe.key", "data/ledger.db", "notes.md"])
def test_the_report_overwrites_nothing_precious(command, sandbox, address, tmp_path, name):
    config = write_config(tmp_path, address)
    (tmp_path / "data").mkdir()
    (tmp_path / "notes.md").write_text("Some notes")

    output = command(*config, "--processor", "cards", "--output", name, exits=2)

    assert "would overwrite" in output
    assert sandbox.requests == []


def test_a_rejected_key_stops_the_run(command, sandbox, address, monkeypatch, tmp_path):
    monkeypatch.setenv("STRIPE_API_KEY", "sk_test_revoked0123456789")

    output = command("--base-url", address, exits=1)

    assert "nothing was checked. Stripe rejected the key" in output
    assert "6789" not in output
    assert (len(sandbox.requests), list(tmp_path.iterdir())) == (1, [])


def test_what_a_processor_says_reaches_nobody_with_secrets_or_escapes_in_it(selftest, tamper):
    said = f"\x1b[2J {KEYS['stripe']} whsec_abc123 pi_1_secret_abc123"
    tamper(
        lambda request: replace(request, body=request.body.replace(b"pm_card_visa", b"pm_none")),
        lambda found: "message" in found and found.update(message=said),
    )

    run = selftest("tag-kept", exits=3)

    for text in (run.output, run.with_status("blocked")["tag-kept"]):
        assert r"\x1b[2J [hidden] [hidden] [hidden]" in text


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_stopping_it_reports_what_was_seen_and_removes_the_key(sandbox, address, tmp_path, stop):
    sandbox.set_search_lag(3600)
    (scratch := tmp_path / "tmp").mkdir()
    words = ["selftest", "--base-url", address, *QUICK, "--only", "search-by-email"]
    variables = environment(STRIPE_API_KEY=KEYS["stripe"], TMPDIR=str(scratch))
    with subprocess.Popen(
        [*COMMAND, *words], cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any(line.startswith("passed") for line in process.stdout)
            eventually(lambda: list(scratch.glob("*/processor.key")))
        finally:
            process.send_signal(stop)
            process.communicate(timeout=60)

    checks = json.loads((tmp_path / "selftest-report.json").read_text())["checks"]
    assert [check["status"] for check in checks] == ["passed", "not seen"]
    assert (process.returncode, list(scratch.iterdir())) == (3, [])
