"""One table of scenarios, which every interface must answer, pay and record in the same way."""

from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import permutations

import pytest

from gateway.ledger import controls
from gateway.sandbox import CommitThenError
from tests.helpers.deployment import AGENT, OVER_100, Deployment
from tests.helpers.interfaces import Ask, Told, interfaces

DAY = 86_400
RULES = [
    OVER_100,
    {"id": "no-fraud", "when": 'refund.reason == "fraudulent"', "action": "deny"},
    {"id": "risky", "when": "risk.score >= 50", "action": "step_up"},
]
TERMS = 'id = "terms"\n[eligibility]\nreturn_window_days = 30\n'


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, pytestconfig):
    """One for the whole file. Each row has a payment and a customer of its own."""
    directory = tmp_path_factory.mktemp("interfaces")
    (directory / "terms.toml").write_text(TERMS)
    with (
        pytest.MonkeyPatch.context() as patch,
        closing(Deployment(directory, pytestconfig.getoption("--database"))) as deployment,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        yield deployment.start(
            rules=RULES,
            agent={"packs": ["rules.toml", "terms.toml"], "caps": {"per_refund": "600 USD"}},
            rates={"usd_per_unit": {"ISK": "0.007"}},
        )


@pytest.fixture(scope="module")
def ways(deployment):
    with interfaces(deployment) as ways:
        yield ways


@contextmanager
def frozen(gateway, charge):
    def change(how):
        ledger = gateway.runtime.context.ledger
        gateway.run(ledger.write(lambda tx: how(tx, AGENT, "test", gateway.clock())))

    change(controls.freeze)
    try:
        yield
    finally:
        change(controls.unfreeze)


def flagged(gateway, charge):
    body = {"transactionId": charge["id"], "reason": "Third address this week"}
    return nullcontext(gateway.call("POST", "/api/v1/disputes/flag", json=body).raise_for_status())


def answer_lost(gateway, charge):
    return nullcontext(gateway.stripe.inject(CommitThenError(504)))


def look_up(gateway, request_id):
    gateway.call("GET", f"/api/v1/refunds/{request_id}").raise_for_status()


@dataclass(frozen=True)
class Scenario:
    # What is asked, in ISO 4217 minor units. `None` is a full refund.
    amount: int | None
    # The answer, and the ids that it gives as its reasons.
    word: str
    rules: tuple[str, ...] = ()
    # The ledger's first verdict and last state, and what the processor ends up having paid.
    verdict: str | None = None
    state: str | None = None
    paid: int | None = None
    charged: int = 90_000
    currency: str = "usd"
    # Stripe's units in one of ISO's.
    scale: int = 1
    age_days: int = 0
    reason: str = "requested_by_customer"
    during: object = lambda *_: nullcontext()
    then: object = lambda *_: None


PAYS = {"word": "paid", "verdict": "allow", "state": "succeeded"}
HOLDS = {"word": "held", "verdict": "step_up"}
DENIES = {"verdict": "deny", "state": "denied"}
SCENARIOS = {
    "allowed": Scenario(2000, **PAYS, paid=2000),
    "full refund": Scenario(None, **PAYS, charged=4500, paid=4500),
    "yen": Scenario(5000, **PAYS, currency="jpy", paid=5000),
    "krónur": Scenario(5000, **PAYS, currency="isk", charged=900_000, scale=100, paid=500_000),
    "yen over the threshold": Scenario(
        20_000, **HOLDS, rules=("over-100",), state="held", currency="jpy"
    ),
    "held, then approved": Scenario(
        50_000,
        **HOLDS,
        rules=("over-100",),
        then=Deployment.approve,
        state="succeeded",
        paid=50_000,
    ),
    "held, then rejected": Scenario(
        50_000, **HOLDS, rules=("over-100",), then=Deployment.reject, state="rejected"
    ),
    "full refund, held, then approved": Scenario(
        None,
        **HOLDS,
        rules=("over-100",),
        charged=30_000,
        then=Deployment.approve,
        state="succeeded",
        paid=30_000,
    ),
    "held for its risk": Scenario(2000, **HOLDS, rules=("risky",), during=flagged, state="held"),
    "denied by a rule": Scenario(
        2000, "refund_denied", ("no-fraud",), **DENIES, reason="fraudulent"
    ),
    "denied by a cap": Scenario(
        70_000, "refund_denied", ("gateway.cap.per_refund", "over-100"), **DENIES
    ),
    "past the return window": Scenario(
        2000, "refund_denied", ("eligibility.window",), **DENIES, age_days=31
    ),
    "frozen": Scenario(2000, "agent_frozen", ("gateway.frozen",), **DENIES, during=frozen),
    "over the remainder": Scenario(2001, "amount_too_large", charged=2000),
    "outcome unknown, then found": Scenario(
        2000,
        "outcome_unknown",
        during=answer_lost,
        then=look_up,
        verdict="allow",
        state="succeeded",
        paid=2000,
    ),
}
MONEY_MOVED = {"paid": "yes", "outcome_unknown": "unknown"}


def ledger_rows(gateway, request_id):
    """All but ids, and the running total, which differ from one request to the next."""
    record = gateway.record(request_id)
    decision = record.evaluation.decision
    facts = {
        k: v for k, v in decision.facts.items() if not k.startswith(("agent.total", "customer.id"))
    }
    queries = [
        "SELECT kind, agent_id, processor_id, account, wanted_the_rest, asked_amount, amount,"
        " currency, state, attempts FROM movements WHERE request_id = ?",
        "SELECT number, verdict, policy_digest, matches FROM decisions WHERE request_id = ?"
        " ORDER BY number",
        "SELECT status, decided_by, expires_at FROM approvals WHERE request_id = ?",
        "SELECT kind, actor FROM journal WHERE request_id = ? ORDER BY sequence",
    ]
    return [record.request.reason, facts, *(gateway.sql(query, request_id) for query in queries)]


def play(gateway, way, name, scenario):
    created = gateway.clock().timestamp() - scenario.age_days * DAY
    charge = gateway.stripe.add_charge(scenario.charged, scenario.currency, created=created)
    amount, reserved = scenario.amount, gateway.reserved()
    with scenario.during(gateway, charge):
        told = way(Ask(charge, amount, amount and amount * scenario.scale, scenario.reason))

    money_moved = MONEY_MOVED.get(scenario.word, "no")
    assert told == Told(scenario.word, money_moved, told.request_id, scenario.rules), name
    assert bool(gateway.paid(charge)) == (money_moved != "no"), name
    scenario.then(gateway, told.request_id)
    assert gateway.paid(charge) == ([scenario.paid] if scenario.paid else []), name
    assert gateway.reserved() - reserved == (scenario.paid or 0) // scenario.scale, name
    recorded = gateway.sql(
        "SELECT d.verdict, m.state FROM movements AS m JOIN decisions AS d"
        " ON d.request_id = m.request_id AND d.number = 1 WHERE m.payment_id = ?",
        charge["id"],
    )
    assert recorded == ([(scenario.verdict, scenario.state)] if scenario.state else []), name
    return told.request_id and ledger_rows(gateway, told.request_id)


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_every_interface_gives_the_same_verdict_and_ledger_rows(deployment, ways, scenario):
    rows = {name: play(deployment, way, name, scenario) for name, way in ways.items()}

    assert rows == dict.fromkeys(ways, rows["stripe-sdk"])


ORDERS = list(permutations(["stripe-sdk", "rest", "mcp-http", "mcp-stdio"]))


def repeat(ways, order, charge, amount):
    """The SDK makes a new key each time, and the others send none."""
    names = ["charge", "payment_intent"] * 2
    return [
        ways[way](Ask(charge, amount, amount, by=by)) for way, by in zip(order, names, strict=True)
    ]


@pytest.mark.parametrize("order", ORDERS, ids=" ".join)
@pytest.mark.slow
def test_a_repeat_through_other_interfaces_pays_once(deployment, ways, order):
    charge, reserved = deployment.stripe.add_charge(90_000), deployment.reserved()

    first, *repeats = repeat(ways, order, charge, 2000)

    assert first.word == "paid"
    assert repeats == [Told("duplicate_refund", "yes", first.request_id)] * 3
    assert (deployment.paid(charge), deployment.reserved() - reserved) == ([2000], 2000)


@pytest.mark.parametrize("order", ORDERS[::6], ids=" ".join)
@pytest.mark.slow
def test_a_repeat_through_other_interfaces_is_the_same_hold(deployment, ways, order):
    charge = deployment.stripe.add_charge(90_000)

    [held] = set(repeat(ways, order, charge, 20_000))
    deployment.approve(held.request_id)
    after = repeat(ways, order, charge, 20_000)

    assert {(told.word, told.request_id) for told in after} == {("paid", held.request_id)}
    assert (held.word, deployment.paid(charge)) == ("held", [20_000])
