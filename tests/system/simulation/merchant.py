"""The merchant's config, written from the terms that the model checks and read by the gateway."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

import tomli_w

from gateway.auth import keys
from gateway.auth.webhook_signing import new_secret
from gateway.config import load_config
from gateway.domain.actions import ActionKind
from gateway.sandbox import shop
from tests.system.simulation import evidence as terms
from tests.system.simulation.evidence import Caps

AGENTS = ("support-bot", "billing-bot")
# In a run with an outage, it may use only the processor that is spared.
LONE_AGENT = AGENTS[1]
# Few, so that different requests often look alike.
AMOUNTS = (20_00, 30_00, 40_00, 60_00, 80_00, 40_00, 50_00, 70_00, 120_00, 160_00, 240_00)
ACCOUNT = "acct_seller"
API_KEYS = {
    "stripe": "sk_test_theRealKey",
    "square": "square_sandbox_theRealToken",
    "paypal": "paypal_theRealSecret",
    "adyen": "adyen_theRealKey",
}
PAYPAL_CLIENT, ADYEN_ACCOUNT = "theClient", "TheShopECOM"
HMAC_KEY, WEBHOOK_PASSWORD = "5e" * 32, "theWebhookPassword"
# Calls are handed to the sandboxes in this process. Nothing is ever connected to.
PORTS = {"stripe": 1, "square": 2, "shop": 4, "paypal": 5, "adyen": 6}

CAPS = (
    Caps(per_refund=200_00, daily=150_00, monthly=400_00, daily_count=3, all_agents_daily=250_00),
    Caps(per_refund=300_00, daily=350_00, monthly=600_00, daily_count=4, all_agents_daily=500_00),
    Caps(
        per_refund=900_00, daily=2000_00, monthly=9000_00, daily_count=50, all_agents_daily=3000_00
    ),
)
# For the last of those, under which nothing else binds.
SHORTER_CAPS = (
    {"hourly": 100_00},
    {"rolling": ((20 * 60, 100_00), (24 * 3600, 200_00))},
    {"all_agents_rolling": ((130 * 60, 130_00),)},
)


@functools.cache
def scratch_directory():
    directory = Path(tempfile.mkdtemp(prefix="gateway-simulation-"))
    atexit.register(shutil.rmtree, directory)
    return directory


@functools.cache
def config_for(
    processors,
    caps,
    *,
    has_connected_account,
    spared,
    has_shop,
    has_order_rules,
    has_actions,
    has_webhook_password,
    frequent,
):
    directory = scratch_directory()
    secrets = {"callback": new_secret(), "shop": shop.SECRET}
    secrets |= {"hmac": HMAC_KEY, "password": WEBHOOK_PASSWORD}
    for name, secret in (API_KEYS | secrets).items():
        (directory / f"{name}.key").write_text(secret)
    agent = {
        "packs": ["rules.toml"],
        "accounts": [ACCOUNT] if has_connected_account else [],
        "actions": [kind.value for kind in ActionKind] if has_actions else [],
        "callback_url": "http://127.0.0.1:3/callback",
        "callback_secret": "file:callback.key",
        "caps": {
            "per_refund": _usd(caps.per_refund),
            "daily": _usd(caps.daily),
            "monthly": _usd(caps.monthly),
            "daily_count": caps.daily_count,
            "hourly": _usd(caps.hourly),
            "rolling": _rolling(caps.rolling),
        },
    }
    settings = {
        "server": {"timezone": terms.TIMEZONE, "duplicate_window": f"{terms.DUPLICATE_WINDOW}s"},
        "rates": {
            "source": "fixed",
            "usd_per_unit": {"EUR": str(float(terms.USD_PER_UNIT["EUR"]))},
        },
        "processors": {
            name: {
                "kind": name,
                "api_key": f"file:{name}.key",
                "base_url": f"http://127.0.0.1:{PORTS[name]}",
                "timeout": f"{terms.PROCESSOR_TIMEOUT}s",
                **_own_settings(name, has_webhook_password),
            }
            for name in processors
        },
        "caps": {
            "daily": _usd(caps.all_agents_daily),
            "rolling": _rolling(caps.all_agents_rolling),
        },
        "returns": {"deadline": f"{terms.RETURNS_LAST}s"},
        "agents": {name: agent | {"key_sha256": [keys.hash_key(name)]} for name in AGENTS},
        "approvers": {
            name: {"limit": _usd(limit)} if limit else {}
            for name, limit in terms.APPROVER_LIMITS.items()
        },
        "approvals": {
            "expires_after": f"{terms.HOLDS_LAST}s",
            "escalate_after": "4h",
            "remind_before": "2h",
        },
    }
    if spared:
        settings["agents"][LONE_AGENT] |= {"processors": [spared]}
        if spared != "stripe":
            settings["agents"][LONE_AGENT] |= {"accounts": []}
    holding = [
        _rule("large", f"refund.amount_usd > {terms.NEEDS_ONE_APPROVER // 100}", "step_up"),
        _rule("very-large", f"refund.amount_usd > {terms.NEEDS_TWO_APPROVERS // 100}", "step_up")
        | {"approvals": 2},
    ]
    if has_shop:
        url = f"http://127.0.0.1:{PORTS['shop']}{shop.PATH}"
        timeout = f"{terms.SHOP_TIMEOUT}s"
        settings["orders"] = {"url": url, "secret": "file:shop.key", "timeout": timeout}
    if has_order_rules:
        for name, when in {
            "generous": f"claim.unexplained_usd > {terms.GOODWILL // 100}",
            "unfulfilled": 'order.status == "unfulfilled"',
        }.items():
            holding.append(_rule(name, f'claim.kind != "none" && {when}', "step_up"))
    rules = [
        *(rule | {"applies_to": ["refund", "store_credit"]} for rule in holding),
        _rule("frequent", f"customer.refunds_30d >= {frequent}", "step_up"),
        # Only cash is denied, which leaves credit to be offered in its place.
        _rule("old", f"payment.age_days > {terms.DENIED_AFTER_DAYS}", "deny"),
        # This one can come to deny a request while it is held.
        _rule("much-refunded", "payment.refunded_usd > 50 && refund.amount_usd > 100", "deny"),
        _rule("disputed", "payment.disputed", "deny"),
    ]
    if has_actions:
        rules += (rule | {"applies_to": ["action"]} for rule in _action_rules())
    (directory / "rules.toml").write_text(tomli_w.dumps({"id": "simulation", "rules": rules}))
    (directory / "config.toml").write_text(tomli_w.dumps(settings))
    return load_config(directory / "config.toml")


def _own_settings(kind, has_webhook_password):
    adyen = {"merchant_account": ADYEN_ACCOUNT, "webhook_secret": "file:hmac.key"}
    if has_webhook_password:
        adyen["webhook_password"] = "file:password.key"
    own = {"paypal": {"client_id": PAYPAL_CLIENT}, "adyen": adyen}.get(kind)
    return own | {"live": False} if own else {}


def _action_rules():
    above = "action.value_usd > {}".format
    return [
        _rule("dear", above(terms.NEEDS_ONE_APPROVER // 100), "step_up"),
        _rule("very-dear", above(terms.NEEDS_TWO_APPROVERS // 100), "step_up") | {"approvals": 2},
        _rule("habitual", f"customer.actions_90d >= 2 && {above(60)}", "deny"),
    ]


def _usd(cents):
    return f"{cents // 100} USD" if cents else "unlimited"


def _rolling(caps):
    return [{"window": f"{seconds // 60}m", "amount": _usd(cents)} for seconds, cents in caps]


def _rule(name, when, action):
    return {"id": name, "when": when, "action": action, "message": f"It is {name}."}
