"""The audit beside a running gateway: on the same history they must agree."""

import csv
import io
import json
import random
from collections import Counter
from datetime import timedelta

import pytest
import tomli_w

from gateway.sandbox import SandboxServer, StripeSandbox
from tests.helpers.deployment import AGENT, OTHER_AGENT
from tests.tools.backtest.conftest import DAY, KEY, verdicts_of, warnings_of, write_rules

# Between them they name nearly every fact, so that a fact that differs changes what matches.
PROBES = {
    "large": "refund.amount_usd > 70",
    "most-of-it": "refund.fraction > 0.3 && refund.currency == 'EUR'",
    "reason": "refund.reason == 'duplicate' && payment.age_days > 25",
    "old": "payment.age_days > 60",
    "topped-up": "payment.total_refunded_usd > 120 && payment.refunded_home > 60",
    "third": "payment.refund_count >= 3",
    "young": "!customer.is_guest && customer.age_days < 40",
    "guest": "customer.is_guest && customer.refunds_30d >= 2",
    "costly": "customer.refunded_90d_usd > 260",
    "regular": "customer.refunds_90d >= 7",
    "risky": "risk.score >= 50",
    "has-disputed": "customer.past_disputes >= 1",
    "burst": "customer.total_24h_usd > 90",
    "busy-day": "agent.total_today_usd > 100",
    "off-hours": "clock.hour < 3 && clock.weekday != 'sunday'",
}
DENIALS = {"month": "customer.refunds_this_month_utc >= 3", "disputed": "payment.disputed"}
RULES = [
    {"id": name, "when": when, "action": action}
    for action, rules in (("step_up", PROBES), ("deny", DENIALS))
    for name, when in rules.items()
]
TERMS = {"return_window_days": 90, "max_refunded_per_customer_90d": "400 EUR"}
CAPS = {"per_refund": "110 USD", "daily": "150 EUR", "monthly": "900 USD", "daily_count": 4}
CAPS |= {"hourly": "100 EUR", "rolling": [{"window": "50h", "amount": "190 USD"}]}


@pytest.fixture
def audit(command, deployment, monkeypatch):
    """On the deployment's config and clock."""
    monkeypatch.setattr("gateway.cli.backtest_run.system_clock", deployment.clock)

    def run(*arguments, **variables):
        return command("--config", deployment.config_path, "--show-ids", *arguments, **variables)

    return run


def ledger_report(audit, *arguments):
    return json.loads(audit("--from-ledger", "--format", "json", *arguments).stdout)


class TwoWorlds:
    """One history, asked of a gateway in one Stripe account and simply paid in another."""

    def __init__(self, gateway, rng):
        self.gateway, self.rng = gateway, rng
        self.ungated = StripeSandbox(KEY, clock=lambda: gateway.clock().timestamp())
        self.accounts = (gateway.stripe, self.ungated)
        since = [self.now - rng.randrange(200) * DAY for _ in range(5)]
        self.payers = [
            [
                {"customer": a.add_customer(email="shared@example.com", created=t)}
                for a in self.accounts
            ]
            for t in since
        ] + [[guest] * 2 for guest in ({"email": "guest@example.com"}, {"fingerprint": "fp1"}, {})]
        self.charges, self.left = [], []
        self.last = None

    @property
    def now(self):
        return int(self.gateway.clock().timestamp())

    def step(self, number):
        """Make one refund, and return its ungated id with the gateway's decision."""
        rng = self.rng
        self.gateway.clock.advance(seconds=rng.choice((1, 600, 20_000, 90_000, 600_000)))
        if self.charges and rng.random() < 0.06:
            for account, charge in zip(self.accounts, rng.choice(self.charges), strict=True):
                account.add_dispute(charge, "warning_closed")
        index, amount = self._choose_refund()
        self.left[index] -= amount
        (gated, ungated), reason = self.charges[index], rng.choice(("duplicate", "fraudulent"))
        metadata = {"ticket": str(number)}
        refund = self.ungated.add_refund(ungated, amount, reason=reason, metadata=metadata)

        answer = self.gateway.refund(gated, amount, reason=reason, metadata=metadata).json()
        error = answer.get("error")
        request_id = error["gateway"]["id"] if error else answer["metadata"]["gateway_refund"]
        decision = self.gateway.record(request_id).evaluation.decision
        if decision.verdict == "step_up":
            self.gateway.approve(request_id)
            assert self.gateway.record(request_id).state == "succeeded"
        return refund["id"], (decision.verdict, decision.enforced_ids)

    def _choose_refund(self):
        rng = self.rng
        if not (self.last and rng.random() < 0.15 and self.left[self.last[0]] >= self.last[1]):
            unspent = [index for index, left in enumerate(self.left) if left >= 12000]
            index = rng.choice(unspent) if unspent and rng.random() < 0.6 else self._add_charge()
            self.last = index, rng.choice((500, 1000, 2500, 4000, 7500, 12000))
        return self.last

    def _add_charge(self):
        rng = self.rng
        amount, currency = rng.choice((12000, 30000)), rng.choice(("usd", "usd", "eur", "jpy"))
        created = self.now - rng.randrange(70 * DAY)
        self.charges.append(
            [
                account.add_charge(amount, currency, created=created, **payer)
                for account, payer in zip(self.accounts, rng.choice(self.payers), strict=True)
            ]
        )
        self.left.append(amount)
        return len(self.left) - 1


def decisions_in(result):
    rows = csv.DictReader(io.StringIO(result.stdout))
    return {row["refund_id"]: (row["decision"], row["rules"].split()) for row in rows}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_audit_gives_the_live_verdicts(deployment, audit, seed):
    rng = random.Random(seed)
    zone = ("UTC", "Asia/Kolkata", "America/Los_Angeles", "Pacific/Auckland")[seed]
    server = {"timezone": zone, "currency": rng.choice(("USD", "EUR"))}
    pack = {"id": "test", "rules": RULES, "eligibility": TERMS}
    (deployment.directory / "rules.toml").write_text(tomli_w.dumps(pack))
    gateway = deployment.start(agent={"caps": CAPS}, server=server)
    worlds = TwoWorlds(gateway, rng)
    live = dict(worlds.step(number) for number in range(70))
    assert min(
        Counter(verdict for verdict, _ in live.values())[v] for v in ("allow", "step_up", "deny")
    )

    options = ("--agent", AGENT, "--days", 600, "--format", "csv")
    with SandboxServer(worlds.ungated) as processor:
        from_processor = audit(*options, "--base-url", processor.url, STRIPE_API_KEY=KEY)
    from_ledger = audit(*options, "--from-ledger")

    assert decisions_in(from_processor) == live
    assert list(decisions_in(from_ledger).values()) == list(live.values())


def test_the_ledger_shows_what_other_rules_would_have_changed(gateway, audit, tmp_path):
    write_rules(tmp_path / "tight.toml", ("over-20", "refund.amount_usd > 20", {"action": "deny"}))
    paid = gateway.refund(gateway.stripe.add_charge(5000)).json()["metadata"]["gateway_refund"]
    gateway.clock.advance(minutes=1)
    held = gateway.hold(gateway.stripe.add_charge(20000), agent=OTHER_AGENT)

    unchanged = ledger_report(audit)
    tighter = ledger_report(audit, "--rules", "tight.toml")
    one_agent = ledger_report(audit, "--agent", AGENT)

    assert verdicts_of(unchanged) == {held: ("step_up", ["over-100"])}
    assert unchanged["comparison"]["changes"] == []
    changes = [(c["refundId"], c["before"], c["after"]) for c in tighter["comparison"]["changes"]]
    assert changes == [(paid, "allow", "deny"), (held, "step_up", "deny")]
    assert one_agent["totals"]["usd"] == "50"
    assert gateway.paid() == [5000]


def test_what_an_order_stopped_is_not_shown_as_a_verdict_that_would_loosen(deployment, audit):
    store = deployment.add_shop()
    gateway = deployment.start(agent={"packs": ["orders"]})
    gateway.hold(store.sell(order={"status": "shipped"}))
    twins = store.sell({"sku": "A", "amount": 500}, {"sku": "B", "amount": 500})
    for sku in ("A", "B", "never-bought"):
        gateway.clock.advance(minutes=1)
        gateway.refund(twins, metadata={"gateway_items": sku})

    report = ledger_report(audit)

    assert gateway.paid() == [500, 500]
    assert report["comparison"]["changes"] == []
    assert {"rules_not_replayed", "claims_not_replayed"} <= warnings_of(report).keys()


def test_a_rejected_hold_is_history_only_while_it_waited(deployment, audit):
    again = {"id": "again", "when": "customer.refunds_30d >= 1", "action": "deny"}
    large = {"id": "large", "when": "refund.amount_usd > 100", "action": "step_up"}
    gateway = deployment.start(rules=[again, large])
    customer = gateway.stripe.add_customer()
    held = gateway.hold(gateway.stripe.add_charge(20000, customer=customer))
    for act, status in ((lambda _: None, 403), (gateway.reject, 200)):
        gateway.clock.advance(hours=1)
        act(held)
        gateway.clock.advance(hours=1)
        charge = gateway.stripe.add_charge(100, customer=customer)
        assert gateway.refund(charge).status_code == status

    report = ledger_report(audit)

    assert [report[f"would{v}"]["refunds"] for v in ("Allow", "Hold", "Deny")] == [1, 1, 1]
    assert report["comparison"]["changes"] == []


def test_retries_of_a_denied_refund_are_paid_once_under_looser_rules(deployment, audit, tmp_path):
    gateway = deployment.start(rules=[{"id": "no", "when": "true", "action": "deny"}])
    charge = gateway.stripe.add_charge(9000)
    for amount in (1000, 1000, 9000):
        gateway.clock.advance(minutes=1)
        assert gateway.refund(charge, amount).status_code == 403

    report = ledger_report(audit, "--rules", write_rules(tmp_path / "none.toml"))

    assert report["wouldAllow"] == {"refunds": 1, "usd": "10"}
    assert "2 repeated" in warnings_of(report)["refunds_not_counted"]


def test_the_ledger_is_read_in_pages_up_to_the_limit(gateway, audit, monkeypatch):
    monkeypatch.setattr("gateway.tools.backtest.from_ledger._PAGE_SIZE", 2)
    for number in range(5):
        gateway.clock.advance(seconds=number % 2)
        gateway.refund(gateway.stripe.add_charge(100))
    assert ledger_report(audit)["totals"]["refunds"] == 5
    report = ledger_report(audit, "--max-refunds", 3)
    assert report["totals"]["refunds"] == 3
    assert "max_refunds_reached" in warnings_of(report)


def test_two_configs_can_be_compared(deployment, audit, tmp_path):
    for hours in (3, 2, 1):
        at = (deployment.clock() - timedelta(hours=hours)).timestamp()
        deployment.stripe.add_refund(deployment.stripe.add_charge(4000, created=at), created=at)
    text = deployment.config_path.read_text().replace("100,000 USD", "100 USD")
    (tmp_path / "next.toml").write_text(text)

    options = ("--agent", AGENT, "--compare", "next.toml", "--key-file", "stripe.key")
    report = json.loads(audit(*options, "--format", "json").stdout)

    (change,) = report["comparison"]["changes"]
    assert (change["after"], change["rules"]) == ("deny", ["gateway.cap.daily"])
    assert "Freezes" in warnings_of(report)["base_layer_not_evaluated"]


@pytest.mark.sqlite_only
def test_the_agent_and_the_ledger_must_exist(deployment, audit):
    assert f"--agent: {AGENT}, {OTHER_AGENT}" in audit(exits=2).stderr
    assert f"did you mean `{AGENT}`" in audit("--agent", "suport-bot", exits=2).stderr
    assert "no ledger" in audit("--from-ledger", exits=1).stderr
    assert not deployment.ledger_path.exists()


def test_a_payment_with_many_refunds_counts_each_once_in_a_replay(gateway, audit):
    amounts = range(100, 114)
    charge = gateway.stripe.add_charge(sum(amounts))
    for amount in amounts:
        gateway.clock.advance(minutes=1)
        gateway.refund(charge, amount)

    report = ledger_report(audit)

    assert gateway.paid() == list(amounts)
    assert report["totals"]["refunds"] == len(amounts)
