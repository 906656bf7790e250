import json
import re
import socket
import subprocess
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
import stripe

from gateway.auth import keys
from gateway.cli.sandboxes.stripe import stock
from gateway.config import load_config
from gateway.registry import PROCESSORS
from gateway.sandbox import ShopSandbox
from gateway.support.signing import Signer
from tests.helpers.deployment import AGENT, STRIPE_KEY
from tests.helpers.processes import COMMAND, GatewayProcess, run_command

CONFIG = Path("config.toml")


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def key_in(output):
    (key,) = re.findall(r"gw_(?:live|test)_\w{32}", output)
    return key


@pytest.mark.slow
def test_a_sandbox_config_serves_a_refund_through_the_stripe_sdk(cli):
    key = key_in(cli("init", "--sandbox").stdout)
    assert load_config(CONFIG).settings.rates.source == "fixed"
    with ExitStack() as stack:
        sandbox = stack.enter_context(
            subprocess.Popen(
                [*COMMAND, "sandbox", "--port", "0"], stdout=subprocess.PIPE, text=True
            )
        )
        stack.callback(sandbox.terminate)
        url = re.search(r"http://127\.0\.0\.1:\d+", sandbox.stdout.readline())[0]
        charge = next(line.split()[0] for line in sandbox.stdout if line.startswith("ch_"))
        CONFIG.write_text(CONFIG.read_text().replace("http://127.0.0.1:8410", url))
        assert load_config(CONFIG).settings.processors["stripe"].base_url == url

        gateway = GatewayProcess(CONFIG)
        stack.callback(gateway.kill)
        addresses = {"api": gateway.wait_until_ready().url}
        transport = stack.enter_context(closing(stripe.HTTPXClient(allow_sync_methods=True)))
        client = stripe.StripeClient(key, base_addresses=addresses, http_client=transport)
        refund = client.v1.refunds.create({"charge": charge, "amount": 1200})
        by_order = client.raw_request("get", "/api/v1/payments?order=1041").data["data"]

    assert (refund.status, refund.amount) == ("succeeded", 1200)
    assert [payment["transactionId"] for payment in by_order] == [charge]
    assert refund.id in cli("refunds", "list").stdout
    assert not re.search(f"{key}|sk_test_", gateway.log_path.read_text())


def test_the_sandbox_lists_something_to_take_actions_on():
    stocked = stock(ShopSandbox())
    fake, listing = stocked.fake, stocked.listing
    plan, payment, invoice, coupon = (row[0] for row in listing if "For actions" in row[-1])

    fake.in_dashboard("update_subscription", plan, discounts=[{"coupon": coupon}])
    fake.in_dashboard("cancel_payment", payment)
    fake.in_dashboard("void_invoice", invoice)

    assert [action.value for action in fake.actions()] == [600, 5400, 1900]


def test_init_stores_only_the_hash_of_the_key_it_prints(cli):
    key = key_in(cli("init").stdout)
    assert load_config(CONFIG).settings.agents[AGENT].key_sha256 == [keys.hash_key(key)]
    assert key not in CONFIG.read_text()


def test_init_writes_its_options_into_the_config(cli):
    options = ["--agent", "helper", "--currency", "eur", "--timezone", "Europe/Berlin"]
    result = cli("init", *options, "--public-url", "https://rg.example.com/", "--config", "a b/c")
    config = load_config(Path("a b/c"))
    server = config.settings.server
    assert (server.currency, server.timezone.key) == ("EUR", "Europe/Berlin")
    assert (server.url, server.port) == ("https://rg.example.com", 8400)
    assert str(config.settings.agents["helper"].caps.daily) == "2,000.00 EUR"
    assert 'host: "rg.example.com", port: 443, protocol: "https"' in result.stdout
    assert "serve --config 'a b/c'" in result.stdout


@pytest.mark.parametrize("kind", PROCESSORS)
def test_init_writes_a_sandbox_config_that_needs_nothing_more(cli, kind):
    said = cli("init", "--sandbox", "--processor", kind, "--public-url", "http://localhost:9000")

    assert "is valid" in cli("check").stdout
    assert [one.kind for one in load_config(CONFIG).settings.processors.values()] == [kind]
    if kind != "stripe":
        assert f"http://localhost:9000/{kind}" in said.stdout
        assert f"{kind} --webhook-url http://127.0.0.1:9000/hooks/{kind}`" in said.stdout


@pytest.mark.parametrize(
    ("options", "prefix", "base_url"),
    [([], "gw_test_", "https://api-m.sandbox.paypal.com"), (["--live"], "gw_live_", None)],
)
def test_init_gives_a_processor_the_address_that_fits_the_key(
    cli, monkeypatch, options, prefix, base_url
):
    monkeypatch.setenv("PAYPAL_CLIENT_ID", "AbC-123")
    monkeypatch.setenv("STRIPE_API_KEY", "rk_live_x")

    assert key_in(cli("init", "--processor", "PayPal", *options).stdout).startswith(prefix)

    paypal = load_config(CONFIG).settings.processors["paypal"]
    assert (paypal.client_id, paypal.base_url) == ("AbC-123", base_url)


def test_init_says_what_is_left_to_fill_in(cli, monkeypatch):
    monkeypatch.delenv("ADYEN_MERCHANT_ACCOUNT", raising=False)

    said = cli("init", "--processor", "adyen")

    assert "fill in merchant_account, set ADYEN_API_KEY and ADYEN_HMAC_KEY" in said.stdout
    assert "merchant_account: must be" in said.stderr
    assert "merchant_account: must be" in cli("check", exits=1).stderr


def test_init_listens_where_a_local_public_url_points(cli):
    cli("init", "--public-url", "http://localhost:9000")
    assert load_config(CONFIG).settings.server.port == 9000


@pytest.mark.parametrize(
    ("options", "stripe_key", "prefix"),
    [
        ([], "sk_test_x", "gw_test_"),
        ([], "rk_live_x", "gw_live_"),
        (["--live"], "", "gw_live_"),
        (["--sandbox"], "rk_live_x", "gw_test_"),
    ],
)
def test_init_makes_a_live_key_only_for_live_use(cli, monkeypatch, options, stripe_key, prefix):
    monkeypatch.setenv("STRIPE_API_KEY", stripe_key)
    assert key_in(cli("init", *options).stdout).startswith(prefix)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--agent", "my bot", "letters, digits"),
        ("--currency", "euro", "ISO 4217"),
        ("--timezone", "Mars", "IANA time zone"),
        ("--public-url", "example.com", "full URL"),
    ],
)
def test_a_bad_init_option_is_wrong_usage(cli, option, value, message):
    error = cli("init", option, value, exits=2).stderr
    assert option in error
    assert message in error
    assert not CONFIG.exists()


def test_init_overwrites_nothing(cli):
    CONFIG.write_text("mine")
    result = cli("init", "--sandbox", exits=1)
    assert "config.toml already exists" in result.stderr
    assert (CONFIG.read_text(), result.stdout) == ("mine", "")
    assert "cannot create config.toml" in cli("init", "--config", "config.toml/x", exits=1).stderr


def test_init_warns_when_its_rules_will_lack_a_rate(cli):
    assert "Add EUR to rates.usd_per_unit" in cli("init", "--sandbox", "--currency", "EUR").stderr


@pytest.mark.parametrize(("options", "prefix"), [([], "gw_test_"), (["--live"], "gw_live_")])
def test_a_new_key_comes_with_its_hash(cli, options, prefix):
    output = cli("keys", "new", *options).stdout
    assert key_in(output).startswith(prefix)
    assert f'key_sha256 = ["{keys.hash_key(key_in(output))}"]' in output


def test_new_secrets_are_printed_alone(cli):
    Signer.parse(cli("keys", "new", "--signing").stdout.removesuffix("\n"))
    assert re.fullmatch(r"whsec_\S{44}\n", cli("keys", "new", "--callback").stdout)


@pytest.mark.parametrize(
    "command",
    [
        "",
        "refund",
        "keys new --live --signing",
        "approvals link apr_1",
        "refunds list --state paid",
        "refunds list --limit 0",
        "freeze",
    ],
)
def test_wrong_usage_exits_2(cli, command):
    assert "Usage:" in cli(*command.split(), exits=2).output


@pytest.mark.sqlite_only
def test_check_shows_the_caps_and_creates_nothing(cli, deployment):
    deployment.configure(caps={"monthly": "9000 EUR"})
    result = cli("check")
    assert re.search(r"support-bot +unlimited +100,000.00 USD +unlimited +1 enf", result.stdout)
    assert re.search(r"\(all together\) +unlimited +unlimited +9,000.00 EUR", result.stdout)
    assert not deployment.ledger_path.parent.exists()


def test_check_warns_about_an_agent_without_keys(cli, deployment):
    deployment.configure(agent={"key_sha256": []})
    assert "warning: agents.support-bot.key_sha256 is empty" in cli("check").stderr


def test_check_finds_a_data_dir_that_cannot_be_made(cli, deployment):
    deployment.configure(server={"data_dir": "stripe.key/data"})
    assert re.search("server.data_dir: .*stripe.key is not a dir", cli("check", exits=1).stderr)


def test_check_names_a_missing_secret(cli):
    cli("init")
    assert cli("check", exits=1).stderr == (
        "error: config.toml: processors.stripe.api_key: "
        "the environment variable STRIPE_API_KEY is not set; put the secret in it\n"
    )


def test_escapes_in_a_config_come_out_inert(cli, deployment):
    deployment.configure(server={"\x1b[2J": 1})
    assert r"server.\x1b[2J: unknown key" in cli("check", exits=1).stderr


@pytest.mark.sqlite_only
def test_serve_on_a_taken_port_says_so_and_leaves_the_ledger_alone(cli, deployment, taken_port):
    error = cli("serve", "--port", taken_port, exits=1).stderr
    assert f"port {taken_port}: it is in use" in error
    assert not deployment.ledger_path.exists()


def test_a_host_with_a_port_is_wrong_usage(cli, deployment):
    assert "no scheme or port" in cli("serve", "--host", "127.0.0.1:8400", exits=2).stderr


@pytest.mark.slow
def test_the_sandbox_on_a_taken_port_says_so(taken_port):
    result = run_command("sandbox", "--port", taken_port)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"port {taken_port}: it is in use" in result.stderr


@pytest.mark.slow
def test_serve_without_its_secret_stops_with_one_line(deployment):
    deployment.configure(processors={"stripe": {"api_key": "env:STRIPE_API_KEY"}})
    gateway = GatewayProcess(deployment.config_path)
    try:
        assert gateway.process.wait(60) == 1
    finally:
        gateway.kill()
    (line,) = gateway.log_path.read_text().splitlines()
    assert "STRIPE_API_KEY is not set" in line


@pytest.mark.sqlite_only
def test_a_ledger_that_is_not_a_database_is_left_alone(cli, deployment):
    deployment.ledger_path.parent.mkdir()
    deployment.ledger_path.write_text("not a ledger")
    assert "ledger.db: cannot open the ledger" in cli("refunds", "list", exits=1).stderr
    assert deployment.ledger_path.read_text() == "not a ledger"


@pytest.mark.sqlite_only
def test_a_ledger_from_a_newer_release_is_refused(cli, deployment):
    cli("freeze", AGENT)
    deployment.sql("PRAGMA user_version = 999")
    assert "written by a newer release" in cli("unfreeze", AGENT, exits=1).stderr
    assert "written by a newer release" in cli("check", exits=1).stderr


@pytest.mark.parametrize("group", ["refunds", "approvals"])
@pytest.mark.sqlite_only
def test_a_listing_warns_that_there_is_no_ledger_and_makes_none(cli, deployment, group):
    result = cli(group, "list", "--json")
    assert json.loads(result.stdout) == []
    assert "warning: there is no ledger at" in result.stderr
    assert not deployment.ledger_path.parent.exists()


def test_a_freeze_warns_when_no_gateway_has_used_its_ledger(cli, deployment):
    assert "warning: there is no ledger at" in cli("freeze", AGENT).stderr


def test_a_freeze_stops_a_running_gateway_until_it_is_lifted(cli, gateway):
    charge = gateway.stripe.add_charge(5000)
    cli("freeze", AGENT)
    assert gateway.refund(charge, 1000).json()["error"]["code"] == "agent_frozen"
    cli("unfreeze", AGENT)
    gateway.refund(charge, 1000)
    assert gateway.paid() == [1000]


def test_a_link_is_printed_alone_and_approves(cli, gateway):
    gateway.clock.set("2100-01-15T12:00Z")  # The command reads the real clock.
    held = gateway.hold(gateway.stripe.add_charge(20_000))
    (listed,) = json.loads(cli("approvals", "list", "--json").stdout)
    approval = listed["approval"]["id"]
    assert re.search(
        rf"{approval} +{AGENT} +200.00 USD .* over-100", cli("approvals", "list").stdout
    )

    result = cli("approvals", "link", approval, "--approver", "finance")
    assert re.fullmatch(rf"{gateway.url}/approve/\S+\n", result.output)
    httpx.post(result.stdout.strip(), data={"decision": "approve"}, trust_env=False)

    assert gateway.paid() == [20_000]
    assert cli("approvals", "list").stdout == "Nothing is waiting for approval.\n"
    assert "already approved" in cli("approvals", "link", held, "--approver", "owner").stderr


def test_there_is_no_link_without_an_open_hold(cli, gateway):
    gateway.clock.set("2020-01-15T12:00Z")
    expired = gateway.hold(gateway.stripe.add_charge(20_000))
    paid = gateway.refund(gateway.stripe.add_charge(1000)).json()["id"]
    for refund_id, message in [(expired, "is over"), (paid, "never held"), ("apr_1", "no held")]:
        result = cli("approvals", "link", refund_id, "--approver", "finance", exits=1)
        assert (message in result.stderr, result.stdout) == (True, "")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("freeze suport-bot", "did you mean `support-bot`?"),
        ("refunds list --agent suport-bot", "did you mean `support-bot`?"),
        ("approvals link apr_1 --approver finanse", "did you mean `finance`?"),
        ("refunds show ref_1", "there is no refund ref_1"),
    ],
)
def test_an_unknown_name_exits_1(cli, deployment, command, message):
    assert message in cli(*command.split(), exits=1).stderr


def test_refunds_are_listed_newest_first_and_filtered(cli, gateway):
    gateway.refund(gateway.stripe.add_charge(1000))
    gateway.clock.advance(minutes=1)
    gateway.hold(gateway.stripe.add_charge(20_000), agent="billing-bot")

    def states(*options):
        return [r["state"] for r in json.loads(cli("refunds", "list", "--json", *options).stdout)]

    assert states() == ["held", "succeeded"]
    assert states("--state", "HELD") == states("--limit", 1) == ["held"]
    assert states("--agent", AGENT) == ["succeeded"]
    assert "--limit shows more" in cli("refunds", "list", "--limit", 1).stderr


def test_show_explains_the_decision_and_holds_no_secret(cli, gateway):
    held = gateway.hold(gateway.stripe.add_charge(20_000))
    text = cli("refunds", "show", held).stdout
    assert re.search(r"over-100 +step_up +Refunds over 100 USD need approval", text)
    assert re.search(r"refund.amount_usd +200\n", text)
    as_json = cli("refunds", "show", held, "--json").stdout
    assert json.loads(as_json)["decisions"][0]["facts"]["refund.amount_usd"] == 200
    assert not re.search(f"{STRIPE_KEY}|{gateway.keys[AGENT]}|/approve/", text + as_json)


def test_an_agents_escape_sequences_come_out_inert(cli, gateway):
    note = "\x1b[2J\x1b]0;title\x07\r\nstate  succeeded\x9b1m\x7f\u202e"
    held = gateway.hold(gateway.stripe.add_charge(20_000), metadata={"a\x1bb": note})
    text = cli("refunds", "show", held).stdout
    as_json = cli("refunds", "show", held, "--json").stdout
    assert r"a\x1bb  \x1b[2J\x1b]0;title\x07\r\nstate  succeeded\x9b1m\x7f\u202e" in text
    assert (text + as_json).replace("\n", "").isprintable()
    assert json.loads(as_json)["metadata"] == {"a\x1bb": note}


@pytest.mark.slow
def test_text_that_the_terminal_cannot_encode_is_spelt_out(gateway):
    held = gateway.hold(gateway.stripe.add_charge(20_000), metadata={"note": "返金"})
    result = run_command("refunds", "show", held, cwd=gateway.directory, PYTHONIOENCODING="cp1252")
    assert r"note  \u8fd4\u91d1" in result.stdout


@pytest.mark.slow
def test_the_version_is_printed():
    assert run_command("--version").stdout == f"refund-gateway {version('refund-gateway')}\n"
