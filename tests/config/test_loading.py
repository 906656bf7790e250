import codecs
import re
import tomllib
from datetime import timedelta
from decimal import Decimal
from functools import reduce

import pytest
import tomli_w

from gateway.config import load_config
from gateway.domain.money import Money
from gateway.policy.caps import Scope
from gateway.support.tomlfile import MAX_FILE_BYTES, FileError
from tests.helpers.paths import ROOT

KEY_HASH = "2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae"
AGENT = "agents.support-bot"

REFERENCE = """\
[server]
host = "127.0.0.1"
port = 8400
public_url = "http://127.0.0.1:8400"
data_dir = "data"                  # ledger.db and the signing key; relative to this file
timezone = "UTC"
currency = "USD"
duplicate_window = "24h"
# database_url = "env:DATABASE_URL"   # PostgreSQL instead of SQLite
# signing_key = "file:..."            # default: made in data_dir; replicas share one

[rates]
source = "ecb"                     # or "fixed": no network
usd_per_unit = { EUR = "1.08" }

[processors.stripe]
kind = "stripe"                    # or "square", with the same keys
api_key = "env:STRIPE_API_KEY"
base_url = "https://api.stripe.com"
timeout = "30s"
# webhook_secret = "env:STRIPE_WEBHOOK_SECRET"

[agents.support-bot]
key_sha256 = ["KEY_HASH"]  # several, for rotation
packs = ["support-refunds"]        # built-in names, or paths; may be empty
caps = { per_refund = "500 USD", daily = "2000 USD" }
# processors = ["stripe"]          # default: all
# accounts = ["acct_..."]          # default: none
# allow_routes = [...]
# callback_url = "https://..."
# callback_secret = "env:..."

[approvers.finance]
email = "finance@example.com"
# key_sha256, slack_user, limit, escalate_to

[approvals]
expires_after = "72h"

# Optional: [caps], [operators.NAME], [webhooks.NAME], [email], [slack]
""".replace("KEY_HASH", KEY_HASH)


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


@pytest.fixture
def problem(load, tmp_path):
    """The message for a bad file, after the file's name."""

    def problem(content):
        with pytest.raises(FileError) as error:
            load(content)
        prefix = f"{tmp_path / 'config.toml'}: "
        assert str(error.value).startswith(prefix)
        return str(error.value).removeprefix(prefix)

    return problem


def changed(key, value):
    """The reference file with one dotted key set."""
    tables, (*parents, name) = tomllib.loads(REFERENCE), key.split(".")
    reduce(lambda table, part: table.setdefault(part, {}), parents, tables)[name] = value
    return tomli_w.dumps(tables)


def setting(config, key):
    return reduce(lambda table, part: dict(table)[part], key.split("."), config.settings)


def test_the_reference_config_loads_as_written(load, tmp_path):
    config = load(REFERENCE)
    server, policy = config.settings.server, config.policies["support-bot"]
    assert (server.url, server.data_dir) == ("http://127.0.0.1:8400", tmp_path / "data")
    assert server.duplicate_window == timedelta(hours=24)
    assert config.settings.rates.usd_per_unit == {"EUR": Decimal("1.08")}
    assert config.settings.approvals.expires_after == timedelta(hours=72)
    assert setting(config, f"{AGENT}.key_sha256") == [KEY_HASH]
    assert policy.limits(Scope.AGENT) == {
        "per_refund": Money(50_000, "USD"),
        "daily": Money(200_000, "USD"),
    }
    assert (len(policy.rules), policy.processors, policy.accounts) == (4, {"stripe"}, set())


PAYPAL = {"kind": "paypal", "api_key": "env:KEY", "client_id": "AbC"}
ADYEN = {"kind": "adyen", "api_key": "env:KEY", "webhook_secret": "env:HMAC"} | {
    "merchant_account": "Shop",
    "base_url": "https://a1-Shop-checkout-live.adyenpayments.com/checkout",
}


@pytest.mark.parametrize(
    ("table", "mistake", "message"),
    [
        (PAYPAL, {"client_id": "env:ID"}, "write the Client ID itself"),
        (PAYPAL, {"base_url": "https://api-m.paypal.com/v2"}, "leave the version, /v2, off"),
        (PAYPAL, {"kind": None}, "kind: this key is required"),
        (ADYEN, {"kind": "ayden"}, "did you mean `adyen`?"),
        (ADYEN, {"base_url": ADYEN["base_url"] + "/v72/"}, "leave the version, /v72, off"),
        (ADYEN, {"base_url": ADYEN["base_url"].removesuffix("/checkout")}, ".com/checkout"),
        (ADYEN, {"merchant_account": ["EU", "US"]}, "a [processors.NAME] of its own"),
    ],
)
def test_a_usual_mistake_in_a_processors_table_is_named(load, problem, table, mistake, message):
    mistaken = {key: value for key, value in (table | mistake).items() if value}
    assert load(changed("processors.more", table)).settings.processors["more"].kind == table["kind"]
    assert message in problem(changed("processors.more", mistaken))


def test_the_example_config_loads():
    policy = load_config(ROOT / "config.example.toml").policies["support-bot"]
    assert policy.limits(Scope.ALL_AGENTS) == {"monthly": Money(5_000_000, "USD")}


def test_the_example_configs_commented_settings_load_too(load, tmp_path):
    (tmp_path / "blocked.txt").write_text("ann@example.com")
    text = re.sub(r"(?m)^# (\w+ = |\[)", r"\1", (ROOT / "config.example.toml").read_text())
    assert load(text).policies["support-bot"].accounts == {"acct_1A2b3C"}


SAVED_AS = {
    "BOM": codecs.BOM_UTF8 + REFERENCE.encode(),
    "UTF-16": REFERENCE.encode("utf-16"),
    "CRLF": REFERENCE.replace("\n", "\r\n"),
    "CR": REFERENCE.replace("\n", "\r"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_config_reads_the_same_however_it_was_saved(load, form):
    assert load(SAVED_AS[form]).settings == load(REFERENCE).settings


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        ("server.host", "[::1]", "::1"),
        ("server.port", "9000", 9000),
        ("server.public_url", "https://refunds.example.com/", "https://refunds.example.com"),
        ("server.currency", "eur", "EUR"),
        ("server.duplicate_window", "1.5 Hours", timedelta(minutes=90)),
        ("server.duplicate_window", "30m", timedelta(minutes=30)),
        ("rates.source", "Fixed", "fixed"),
        ("rates.usd_per_unit", {"jpy": 0.0065}, {"JPY": Decimal("0.0065")}),
        ("caps.monthly", "usd 1,000.00", Money(100_000, "USD")),
        ("caps.daily_count", "1,000", 1000),
        ("caps.daily_count", 0, 0),
        ("caps.open_holds", "Unlimited", None),
        (f"{AGENT}.caps.daily", "UNLIMITED", None),
        (f"{AGENT}.key_sha256", KEY_HASH.upper(), [KEY_HASH]),
        (f"{AGENT}.allow_routes", ["post /v1/customers/:id"], ["POST /v1/customers/{id}"]),
    ],
)
def test_values_are_read_as_people_write_them(load, key, written, expected):
    assert setting(load(changed(key, written)), key) == expected


def test_a_time_zone_is_found_in_any_case(load):
    config = load(changed("server.timezone", "europe/berlin"))
    assert config.settings.server.timezone.key.lower() == "europe/berlin"


@pytest.mark.parametrize(
    ("key", "written", "fix"),
    [
        ("server.Port", 1, "did you mean `port`?"),
        ("server.port", 70_000, "less than or equal to 65535"),
        ("server.port", True, "must be a whole number"),
        ("server.host", "0.0.0.0:8400", "with no scheme or port"),
        ("server.public_url", "refunds.example.com", "must be a full URL"),
        ("server.data_dir", "", "write a path"),
        ("server.data_dir", "C:\temp", "single quotes"),
        ("server.timezone", "Pacific Time", "not an IANA time zone"),
        ("server.currency", "$", "not an ISO 4217 currency code"),
        ("server.duplicate_window", 24, 'like "24h"'),
        ("server.duplicate_window", "1h30m", "one number and a unit"),
        ("server.duplicate_window", "1M", "minutes or months"),
        ("approvals.expires_after", "0s", "more than zero"),
        ("approvals.expires_after", "400d", "at most 366 days"),
        ("rates.usd_per_unit.EUR", "1,08", "with a decimal point"),
        ("rates.usd_per_unit.JPY", "150", 'which would be "0.00666667"'),
        ("rates.usd_per_unit", {"EUR": "1.08", "eur": "1.10"}, "EUR is there twice"),
        ("rates.usd_per_unit", {"USD": "0.92"}, "USD is always 1"),
        ("processors", {}, "add one"),
        ("processors.stripe.api_key", "env:$STRIPE_API_KEY", "only the name of a variable"),
        ("caps.daily", 2000, 'like "100 USD"'),
        ("caps.daily", "2.000 EUR", "if the point separates thousands"),
        ("caps.daily_count", -1, "greater than or equal to 0"),
        ("caps.daily_count", "1.000", "must be a whole number"),
        (f"{AGENT}.caps.dayly", "1 USD", "did you mean `daily`?"),
        (f"{AGENT}.key_sha256", ["..."], "`refund-gateway keys new`"),
        (f"{AGENT}.packs", ["support"], "not a built-in pack"),
        (f"{AGENT}.packs", ["support-refunds"] * 2, "is in two of these packs"),
        (f"{AGENT}.processors", ["strpe"], "did you mean `stripe`?"),
        (f"{AGENT}.processors", [], "leave the key out for all"),
        (f"{AGENT}.accounts", ["*"], 'like "acct_1A2b3C"'),
        (f"{AGENT}.allow_routes", ["POST /v1/payouts"], "not a route that can be allowed"),
        (f"{AGENT}.allow_routes", ["POST /v1/customers/{id}/sources"], "not a route that can"),
        ("approvers.finance.email", "a@example.com, b@example.com", "not one email address"),
        ("approvers.Head of finance", {}, "letters, digits"),
    ],
)
def test_a_bad_value_names_its_key_and_the_fix(problem, key, written, fix):
    message = problem(changed(key, written))
    assert message.startswith(key)
    assert fix in message


@pytest.mark.parametrize(
    ("key", "written", "message"),
    [
        (f"{AGENT}.caps", {"monthly": "1 USD"}, f"{AGENT}: caps.daily is required"),
        (f"{AGENT}.callback_url", "https://example.com", "needs a callback_secret"),
        (
            "agents.twin",
            {"key_sha256": [KEY_HASH], "packs": [], "caps": {"daily": "1 USD"}},
            "agents.twin.key_sha256: support-bot has the same key",
        ),
        ("operators.ops", {"key_sha256": [KEY_HASH]}, "support-bot has the same key"),
        ("processors.carrier", {"kind": "stripe", "api_key": "env:X"}, "the gateway's own"),
        ("server.default_processor", "strpe", "did you mean `stripe`?"),
        ("approvers.finance.escalate_to", "finance", "name another approver"),
        ("approvers.finance.escalate_to", "owner", "there is no approver `owner`"),
    ],
)
def test_settings_that_disagree_are_explained(problem, key, written, message):
    assert message in problem(changed(key, written))


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        (b"timezone = UTC", "go in quotes"),
        ("timezone = \u201cUTC\u201d".encode(), "curly quotes"),
        ('timezone =\u00a0"UTC"'.encode(), "no-break"),
        (b'timezone: "UTC"', "with an equals sign"),
        (rb'signing_key = "file:C:\Users\key"', "single quotes"),
        (b"port = 1", "already in the file"),
        (b"```toml", "remove the ``` lines"),
        ("# café".encode("cp1252"), "save the file as UTF-8"),
    ],
)
def test_a_syntax_error_names_its_line_and_the_fix(problem, line, fix):
    message = problem(REFERENCE.encode().replace(b"port = 8400\n", b"port = 8400\n%s\n" % line))
    assert "line 4" in message
    assert fix in message


def test_several_problems_are_reported_at_once(problem):
    message = problem(REFERENCE.replace('"24h"', '"soon"').replace('"500 USD"', '"500"'))
    assert "server.duplicate_window" in message
    assert f"{AGENT}.caps.per_refund" in message


def test_input_past_the_limits_is_refused_briefly(problem):
    assert "limit of 1,048,576 bytes" in problem(REFERENCE + "#" * MAX_FILE_BYTES)
    assert "not valid TOML" in problem("a = " + "[" * 100_000)
    assert len(problem(changed("caps.daily", "9" * 500_000))) < 1100


def test_a_missing_config_points_to_init(tmp_path):
    with pytest.raises(FileError, match="no such file; `refund-gateway init` writes one"):
        load_config(tmp_path / "config.toml")


def test_a_link_to_the_config_finds_the_same_ledger_and_packs(load, tmp_path):
    (tmp_path / "own.toml").write_text('id = "own"\nrules = []')
    config = load(changed(f"{AGENT}.packs", ["own.toml"]))
    link = tmp_path / "elsewhere" / "config.toml"
    link.parent.mkdir()
    link.symlink_to(config.path)
    assert load_config(link).settings == config.settings


@pytest.mark.parametrize("prefix", ["sk_live_", "rk_test_", "gw_live_", "gw_sign_", "whsec_"])
@pytest.mark.parametrize(
    ("key", "form"),
    [
        ("processors.stripe.api_key", "{}"),
        ("processors.stripe.api_key", "env:{}"),
        ("processors.stripe.base_url", "https://{}@api.example.com"),
        (f"{AGENT}.key_sha256", "{}"),
        (f"{AGENT}.accounts", "{}"),
        (f"{AGENT}.packs", "{}"),
        ("caps.daily", "{}"),
    ],
)
def test_a_pasted_secret_is_never_quoted_back(problem, key, form, prefix):
    assert "Hush" not in problem(changed(key, form.format(prefix + "Hush123")))


@pytest.fixture
def reveal(load):
    def reveal(reference):
        config = load(changed("server.signing_key", reference))
        return config.reveal("server.signing_key", config.settings.server.signing_key, str)

    return reveal


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_secret_file_is_read_as_editors_save_it(reveal, tmp_path, encoding):
    (tmp_path / "key").write_bytes("whsec_a+b/c==\r\n".encode(encoding))
    assert reveal("file:key") == "whsec_a+b/c=="


@pytest.mark.parametrize(
    ("reference", "value", "message"),
    [
        ("env:NO_SUCH_SECRET", "", "NO_SUCH_SECRET is not set"),
        ("env:SECRET", " ", "SECRET is empty"),
        ("env:SECRET", "Hush\nHush", "the secret alone"),
        ("env:SECRET", '"Hush"', "the secret alone"),
        ("env:SECRET", "STRIPE_API_KEY=Hush", "the secret alone"),
        ("file:sk_live_Hush", "", "cannot read the file"),
    ],
)
def test_an_unusable_secret_is_explained_unseen(reveal, monkeypatch, reference, value, message):
    monkeypatch.setenv("SECRET", value)
    with pytest.raises(FileError, match=f"server.signing_key: .*{message}") as error:
        reveal(reference)
    assert "Hush" not in str(error.value)
