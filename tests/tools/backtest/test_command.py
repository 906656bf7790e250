"""Keys, options, retries and exit codes."""

import codecs
import os
import pty
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest

from gateway.sandbox import Delay, DropConnection, ErrorBeforeCommit, RateLimit
from gateway.tools.backtest.retries import RetryingTransport
from tests.helpers.processes import COMMAND, environment
from tests.tools.backtest.conftest import KEY, write_rules

LIVE_SECRET = "sk_live_aSecretKeyThatMovesMoney"
READS = {"method": "GET", "path": "/v1/refunds"}


@pytest.mark.parametrize(
    "arguments",
    [
        [KEY],
        ["--key", KEY],
        [f"--api-key={KEY}"],
        ["--key-file", KEY],
        ["--pack", KEY],
        ["--output", f"STRIPE_API_KEY={KEY}"],
    ],
)
def test_a_key_as_an_argument_is_refused(shop, arguments):
    assert "shell's history" in shop.run(*arguments, exits=2, key="rk_test_another").stderr
    assert shop.stripe.requests == []


@pytest.mark.parametrize("flag", ["--days", "--max-refunds", "--format", "--unheard-of"])
def test_a_misplaced_key_is_never_quoted(shop, flag):
    shop.run(flag, KEY, exits=2)
    shop.run(f"{flag}={KEY}", exits=2)
    assert shop.stripe.requests == []


def test_a_live_secret_key_needs_permission(open_shop):
    shop = open_shop(LIVE_SECRET)
    assert "--allow-secret-key" in shop.run(exits=2).stderr
    assert shop.stripe.requests == []
    shop.run("--allow-secret-key")


@pytest.mark.parametrize("key", ["rk_live_aRestrictedKey", "sk_test_aTestModeKey"])
def test_other_keys_need_none(open_shop, key):
    assert "No refunds" in open_shop(key).run().stdout


@pytest.mark.parametrize("saved", [codecs.BOM_UTF8 + f"{KEY}\r\n".encode(), KEY.encode("utf-16")])
def test_a_key_file_wins_over_the_environment(shop, tmp_path, saved):
    (tmp_path / "rk_live_audit.txt").write_bytes(saved)
    shop.run("--key-file", "rk_live_audit.txt", key="rk_test_notTheOneToUse")


def test_a_missing_or_unusable_key_is_explained(command, shop, tmp_path):
    assert "STRIPE_API_KEY" in command("--base-url", shop.server.url, exits=2).stderr
    assert "cannot read the file" in shop.run("--key-file", "nowhere", exits=2).stderr
    assert "restricted or secret key" in shop.run(key="pk_test_publishable", exits=2).stderr
    (tmp_path / ".env").write_text(f"STRIPE_API_KEY={KEY}\n")
    assert "the secret alone" in shop.run("--key-file", ".env", exits=2).stderr


def test_a_rejected_key_is_explained_and_not_retried(shop):
    assert "Stripe rejected the key" in shop.run(key="rk_test_expiredLongAgo", exits=1).stderr
    assert len(shop.stripe.requests) == 1


def test_a_key_that_cannot_read_charges_is_explained(shop):
    shop.refund(100)
    shop.stripe.set_permission("charge", "none")
    assert "restricted key that can read charges" in shop.run(exits=1).stderr


@pytest.mark.parametrize("report_format", ["text", "html"])
def test_an_empty_account_says_so(shop, report_format):
    assert "No refunds to replay in the last 90 days" in shop.run("--format", report_format).stdout


def test_a_bad_rules_file_names_the_rule_and_the_fix(shop, tmp_path):
    write_rules(tmp_path / "bad.toml", ("typo", "refund.amount_us > 1"))
    errors = shop.run("--rules", "bad.toml", exits=2).stderr
    assert "bad.toml: rule `typo`" in errors
    assert "refund.amount_usd" in errors
    assert shop.stripe.requests == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--days 0", "from 1 to 3,660"),
        ("--max-refunds many", "whole number"),
        ("--format pdf", "text, json, csv, html"),
        ("--pack suport-refunds", "did you mean `support-refunds`"),
        ("--pack support-refunds --rules a.toml", "cannot be used together"),
        ("--rules missing.toml", "missing.toml"),
        ("--compare nothing", "--compare"),
        ("--usd-rates EUR", "like EUR=1.08"),
        ("--usd-rates EUR=1,08", "like EUR=1.08"),
        ("--usd-rates EURO=1.08", "ISO 4217"),
        ("--usd-rates JPY=150", "units per dollar"),
        ("--usd-rates EUR=1,eur=2", "twice"),
        ("--output missing/report.html", "no directory"),
        ("--output .", "is a directory"),
        ("--rules a.toml --output a.toml", "would overwrite"),
        ("--pack a.toml --output a.toml --format json", "would overwrite"),
        ("--output report.pdf", "there is no .pdf report"),
        ("--processor braintree", "stripe"),
        ("--demo", "cannot be used together"),
        ("--base-url 127.0.0.1", "full URL"),
        ("last-quarter", "only options"),
    ],
)
def test_wrong_usage_is_named_before_anything_is_read(shop, arguments, message):
    assert message in shop.run(*arguments.split(), exits=2).stderr
    assert shop.stripe.requests == []


@pytest.mark.parametrize(
    ("name", "start"), [("a.HTM", "<!doctype"), ("a.txt", "refund audit"), ("a", "refund audit")]
)
def test_the_extension_chooses_the_format(shop, tmp_path, name, start):
    shop.run("--output", name)
    assert (tmp_path / name).read_text().lower().startswith(start)


def test_a_dash_is_standard_output(shop, tmp_path):
    assert shop.run("--output", "-").stdout.startswith("Refund audit")
    assert not (tmp_path / "-").exists()


def test_five_failures_are_outlasted(shop):
    shop.refund(100)
    for fault in (RateLimit(), ErrorBeforeCommit(500), DropConnection()):
        shop.stripe.inject(fault, **READS)
    shop.stripe.inject(ErrorBeforeCommit(503), **READS, times=2)
    assert shop.report()["totals"]["refunds"] == 1


def test_a_sixth_ends_the_audit_and_leaves_an_earlier_report(shop, tmp_path):
    (tmp_path / "report.txt").write_text("last week's")
    shop.stripe.inject(ErrorBeforeCommit(503), **READS, times=None)
    assert "HTTP 503" in shop.run("--output", "report.txt", exits=1).stderr
    assert len(shop.stripe.requests) == 6
    assert (tmp_path / "report.txt").read_text() == "last week's"


def test_an_unreachable_processor_is_named(shop):
    shop.server.stop()
    assert "Stripe could not be read (no connection" in shop.run(exits=1).stderr


async def patiently(*retry_afters, method="GET"):
    answers = [httpx.Response(429, headers={"Retry-After": value}) for value in retry_afters]
    answers.append(httpx.Response(200))
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    reader = RetryingTransport(httpx.MockTransport(lambda _: answers.pop(0)), sleep)
    await reader.handle_async_request(httpx.Request(method, "http://127.0.0.1/"))
    return pauses


async def test_retry_after_is_honoured():
    in_a_minute = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    pauses = await patiently("7", "0", "soon", in_a_minute)
    assert pauses == [7, 0, 2, pytest.approx(55, abs=5)]
    with pytest.raises(httpx.TransportError, match="asked to wait 86,400 s"):
        await patiently("86400")


async def test_nothing_but_a_get_can_leave():
    with pytest.raises(RuntimeError, match="only reads"):
        await patiently(method="POST")


@pytest.mark.slow
def test_progress_goes_to_a_terminal_and_stays_out_of_the_report(shop):
    shop.refund(100)
    assert shop.run().stderr == ""
    shop.stripe.inject(Delay(3), **READS)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "audit-refunds", "--base-url", shop.server.url, "--format", "json"],
        env=environment(STRIPE_API_KEY=KEY, TERM="xterm"),
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert process.stdout.read().startswith(b'{\n  "auditFormat": 1')
    assert b"Reading Stripe: refunds" in shown
    assert shown.endswith(b"\x1b[2K")  # The line is erased.
