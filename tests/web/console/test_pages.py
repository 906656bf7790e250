"""Needs attention, agents, search, rules, returns and credit."""

import html
import re

import pytest

from gateway.domain.ids import new_movement_id
from gateway.domain.requests import TAG
from gateway.domain.states import NEXT_STATES
from gateway.ledger.queries import attention, lookup, statements, trends
from gateway.ledger.queries.lookup import Browse
from gateway.ledger.queries.statements import Part
from gateway.sandbox import ErrorBeforeCommit
from gateway.services.periods import ALL_TIME
from tests.helpers import lifecycle
from tests.helpers.clock import START, eventually
from tests.helpers.console import OPERATOR, reload, sign_in, words
from tests.helpers.deployment import AGENT, OTHER_AGENT, OVER_100

pytestmark = pytest.mark.both_databases


def pay(gateway, amount=1000, charge=None, **options):
    """Return the refund as the processor gave it, and the ledger's id."""
    refund = gateway.refund(charge or gateway.stripe.add_charge(amount), **options).json()
    gateway.clock.advance(seconds=1)
    return refund, refund["metadata"]["gateway_refund"]


def every_page(console, **params):
    pages = [console.get("/refunds", **params)]
    while older := re.search(r'href="(\?[^"]*after=[^"]*)"', pages[-1].text):
        assert len(pages) < 10
        pages.append(console.get(f"/refunds{html.unescape(older[1])}"))
    return [re.findall(r'/refunds/(\w+)"', page.text) for page in pages]


def test_alerts_and_expired_holds_stay_until_they_are_seen(gateway, finance):
    assert "All clear" in finance.read("/attention")
    refund, failed = pay(gateway)
    expired = gateway.hold(gateway.stripe.add_charge(20000))
    gateway.stripe.set_refund_status(refund["id"], "failed", "lost_or_stolen_card")
    gateway.stripe.add_refund(gateway.stripe.add_charge(7700))
    gateway.clock.advance(days=4)
    finance = sign_in(gateway)

    eventually(lambda: "Attention 3" in finance.read("/attention"))
    _, outside, _ = listed = finance.listed("/attention")
    assert listed == [failed, outside, expired]
    assert "Made outside the gateway" in finance.read(f"/refunds/{outside}")
    assert finance.listed(agent="*outside") == [outside]

    for kind, one in (("failed_late", failed), ("bypassed", outside), ("expired", expired)):
        finance.post("/attention", "seen", kind=f"refund.{kind}", ids=one)
    assert "All clear" in finance.read("/attention")
    assert "Its alert was marked as seen" in finance.read(f"/refunds/{failed}")


def test_only_an_operator_resolves_an_unknown_outcome_and_with_a_note(gateway):
    gateway.stripe.inject(ErrorBeforeCommit(500), times=None)
    unknown = gateway.refund(gateway.stripe.add_charge(900)).json()["error"]["gateway"]["id"]
    gateway.clock.advance(days=2)
    finance, ops = sign_in(gateway), sign_in(gateway, OPERATOR)
    eventually(lambda: "Needs an operator" in ops.read("/attention"))
    form = {"movement": unknown, "outcome": "not-paid", "note": "Not in the dashboard."}

    assert finance.post("/attention", "resolve", **form).status_code == 403
    assert finance.post("/attention", "seen", kind="refund.unresolved").status_code == 400
    assert ops.post("/attention", "resolve", **form | {"note": ""}).status_code == 400
    unproven = ops.post("/attention", "resolve", **form | {"outcome": "paid", "paid_as": "re_no"})
    assert "has no refund re_no" in words(unproven)
    assert "Not in the dashboard.</textarea>" in unproven.text
    ops.post("/attention", "resolve", **form)

    assert (gateway.states(), gateway.reserved()) == (["failed"], 0)
    assert "Resolved as not paid" in ops.read(f"/refunds/{unknown}")


def test_attention_says_when_a_later_request_has_paid(gateway):
    charge, other = gateway.stripe.add_charge(20000), gateway.stripe.add_charge(30000)
    expired, waiting = gateway.hold(charge), gateway.hold(other)
    gateway.clock.advance(days=4)
    eventually(lambda: gateway.states() == ["expired"] * 2)
    later = gateway.hold(charge)
    finance = sign_in(gateway)
    assert "Asked for again: 200.00 USD Held" in finance.read("/attention")

    gateway.approve(later)

    page = finance.read("/attention")
    assert "The customer has since been paid 200.00 USD" in page
    assert page.count("may still be waiting") == 1
    assert sorted(finance.listed("/attention")) == sorted([expired, waiting, later])


def test_agents_counts_credit_and_denials_apart_from_refunds(gateway):
    reload(gateway, agent={"caps": {"per_refund": "50 USD", "daily_count": 10}})
    lifecycle.issue(gateway, 700)
    gateway.clock.advance(days=1)
    pay(gateway, 2000)
    lifecycle.issue(gateway, 3000)
    for _ in range(3):
        gateway.refund(gateway.stripe.add_charge(6000))

    own, other, together = sign_in(gateway).read("/agents").split("See refunds")[1:]

    for card in (own, together):
        assert "Refunds 1 20.00 USD 1 20.00 USD Credit 1 30.00 USD 2 37.00 USD Denied 3 3" in card
        assert "50.00 USD in 1 refund and 1 credit" in card
    assert "Refunds and credits today 2 of 10" in own
    assert "Denied" not in other


def test_spending_is_shown_against_hourly_and_rolling_caps(gateway):
    caps = {"hourly": "40 USD", "rolling": [{"window": "90m", "amount": "60 USD"}]}
    reload(gateway, agent={"caps": caps})
    for minutes, amount in ((1, 700), (40, 3000), (55, 2000)):
        gateway.clock.advance(minutes=minutes)
        pay(gateway, amount)

    page = words(sign_in(gateway).get("/agents"))

    assert "This hour 20.00 USD of 40.00 USD Last 90m 50.00 USD of 60.00 USD Nearly full" in page


def test_spending_is_shown_against_caps_by_local_day(gateway):
    caps = {"daily": "100 USD", "monthly": "1000 USD", "daily_count": 5}
    reload(gateway, server={"timezone": "Asia/Kathmandu"}, agent={"caps": caps})
    gateway.clock.set("2026-06-15T23:59+05:45")
    pay(gateway, 3000)
    gateway.clock.set("2026-06-16T00:01+05:45")
    pay(gateway, charge=gateway.stripe.add_charge(8000, "eur"))
    pay(gateway, 500, agent=OTHER_AGENT)

    page = sign_in(gateway).get("/agents")

    assert "Today 88.00 USD of 100.00 USD Nearly full This month 118.00 USD of 1,000" in words(page)
    assert "All agents together See refunds Today 93.00 USD" in words(page)
    bars = re.findall("<title>(1. Jun.*?)</title>", page.text)[:2]
    assert bars == ["15 Jun 2026: 30.00 USD in 1 refund", "16 Jun 2026: 88.00 USD in 1 refund"]


def test_either_role_freezes_one_agent_or_all(gateway, finance, ops):
    def statuses():
        charges = ((agent, gateway.stripe.add_charge(100)) for agent in (AGENT, OTHER_AGENT))
        return [gateway.refund(charge, agent=agent).status_code for agent, charge in charges]

    finance.post("/agents", "freeze", agent=AGENT)
    assert statuses() == [403, 200]
    assert f"{AGENT} is frozen" in ops.read("/refunds")
    ops.post("/agents", "freeze", agent="*")
    finance.post("/agents", "unfreeze", agent=AGENT)
    assert statuses() == [403, 403]
    ops.post("/agents", "unfreeze", agent="*")

    assert statuses() == [200, 200]
    assert ops.post("/agents", "freeze", agent="nobody").status_code == 400
    assert ("frozen", "approver:finance") in lifecycle.logged(gateway, "frozen")


def test_search_finds_a_refund_by_any_id_and_by_its_customer(gateway, finance):
    customer = gateway.stripe.add_customer(email="Buyer@Example.com")
    charge = gateway.stripe.add_charge(20000, customer=customer)
    gateway.approve(held := gateway.hold(charge))
    record = gateway.record(held)
    pay(gateway)
    ids = (held, record.approval.id, record.movement.processor_refund_id, charge["id"])

    for term in (*ids, charge["payment_intent"], customer["id"], " BUYER@example.com "):
        assert finance.listed(q=term) == [held]
    for term in ("%", "' OR 1=1 --", "\0", "x" * 5000):
        assert "No refunds found" in finance.read("/refunds", q=term)
    assert finance.get("/refunds/ref_nothing").status_code == 404


def test_search_filters_by_agent_state_and_day(gateway):
    gateway.clock.advance(days=-1)
    _, yesterday = pay(gateway)
    gateway.clock.advance(days=1)
    _, theirs = pay(gateway, agent=OTHER_AGENT)
    held = gateway.hold(gateway.stripe.add_charge(20000))
    finance = sign_in(gateway)  # Putting the clock back can end a session.

    assert finance.listed() == [held, theirs, yesterday]
    assert finance.listed(agent=AGENT) == [held, yesterday]
    assert finance.listed(state="held") == [held]
    assert finance.listed(state="sending") == []
    assert finance.listed(state="succeeded", **{"from": "2026-06-15"}) == [theirs]
    assert finance.listed(to="2026-06-14") == [yesterday]
    assert "like 2026-03-31" in words(finance.get("/refunds", to="14/06/2026"))
    assert finance.get("/refunds", state="'").status_code == 400


def test_paging_and_bounded_scans_miss_nothing(gateway, finance, monkeypatch):
    monkeypatch.setattr("gateway.web.console.search.PAGE_SIZE", 2)
    monkeypatch.setattr("gateway.web.console.search._SCAN_ROWS", 2)
    _, rare = pay(gateway, agent=OTHER_AGENT)
    made = [pay(gateway)[1] for _ in range(3)]
    made += sorted(gateway.hold(gateway.stripe.add_charge(20000)) for _ in range(3))  # One moment.

    assert [one for page in every_page(finance) for one in page] == [*made[::-1], rare]
    assert [one for page in every_page(finance, agent=AGENT) for one in page] == made[::-1]
    assert every_page(finance, agent=OTHER_AGENT) == [[], [], [rare]]


@pytest.mark.sqlite_only
def test_no_list_walks_the_whole_ledger(gateway):
    searches = [Browse(state=state) for state in NEXT_STATES if state != "succeeded"]
    searches += [Browse(only_external=True)]
    queries = [lookup.hits(search, 25, None) for search in searches]
    queries += [statements.lines(part, ALL_TIME, None, 9) for part in (Part.SENT, Part.FAILED)]
    queries += [attention.count(START, START, 100), attention.pending(START, 21)]
    queries += [trends.denied(START), trends.credit_given(START)]

    for query in queries:
        plan = str(gateway.sql(f"EXPLAIN QUERY PLAN {query.sql}", *query.params))
        assert not re.search(r"movements_by_(time|agent)|SCAN (m|movements)'", plan), query.sql
    by_agent = lookup.hits(Browse(agent_id=AGENT), 25, None)
    plan = str(gateway.sql(f"EXPLAIN QUERY PLAN {by_agent.sql}", *by_agent.params))
    assert "B-TREE FOR ORDER BY" not in plan


def test_rules_say_what_fired_and_what_an_observed_one_would_have_done(gateway, finance):
    trial = OVER_100 | {"id": "over-50", "when": "refund.amount_usd > 50", "mode": "observe"}
    idle = OVER_100 | {"id": "idle", "when": "payment.disputed"}
    reload(gateway, rules=[OVER_100, trial, idle])
    _, paid = pay(gateway, 6000)
    held = gateway.hold(gateway.stripe.add_charge(20000))

    rules, timeline = finance.read("/rules"), finance.read(f"/refunds/{paid}")

    assert re.search("over-100 Holds .* 1 request for 200.00 USD", rules)
    assert "2 requests for 260.00 USD It would have held 1 that nothing else stopped." in rules
    assert "No matches in 30 days idle" in rules
    assert "Nothing matched" in finance.read("/rules", agent=OTHER_AGENT)
    assert finance.listed("/rules/over-50") == [held, paid]
    assert re.search("over-50 Would hold .*refund.amount_usd: 60", timeline)
    reload(gateway, rules=[OVER_100])
    assert "The policy has changed since" in finance.read(f"/refunds/{paid}")


def test_a_rule_that_first_matches_at_a_recheck_is_counted_once(gateway, finance):
    held = gateway.hold(gateway.stripe.add_charge(20000))
    reload(gateway, rules=[OVER_100, OVER_100 | {"id": "late", "action": "deny"}])

    gateway.approve(held)

    rules = finance.read("/rules")
    assert gateway.states() == ["denied"]
    assert re.search("late Denies .*? 1 request for 200.00 USD over-100 Holds .* 1 request ", rules)
    assert finance.listed("/rules/late") == [held]


def test_a_rules_link_keeps_the_agent_and_the_period(gateway):
    old = gateway.hold(gateway.stripe.add_charge(20000))
    gateway.clock.advance(days=8)
    new, theirs = (
        gateway.hold(gateway.stripe.add_charge(20000), agent=one) for one in (AGENT, OTHER_AGENT)
    )
    finance = sign_in(gateway)

    page = finance.get("/rules", agent=AGENT, days="7").text
    link = html.unescape(re.search(r'/console(/rules/over-100.*?)"', page)[1])

    assert finance.listed(link) == [new]
    assert sorted(finance.listed("/rules/over-100")) == sorted([old, new, theirs])


def test_a_return_and_a_refund_that_was_denied_on_arrival_link_to_each_other(gateway, finance):
    reload(gateway, rules=[OVER_100 | {"action": "deny"}])
    charge = gateway.stripe.add_charge(20000)
    path = f"/returns/{(rma := lifecycle.open_return(gateway, charge)).id}"
    denied = lifecycle.refund_for(gateway, rma, (charge, 20000)).id
    assert "200.00 USD Denied" in finance.read(path)
    assert f'{path}">{rma.rma_number}' in finance.get(f"/refunds/{denied}").text

    gateway.clock.advance(seconds=1)
    smaller = lifecycle.refund_for(gateway, rma, (charge, 5000)).id

    assert finance.listed(path) == [smaller, denied]


def test_an_operator_takes_a_return_through_inspection_to_its_refund(gateway, finance, ops):
    charge = gateway.stripe.add_charge(20000)
    rma = lifecycle.open_return(gateway, charge)
    held = lifecycle.refund_for(gateway, rma, (charge, 20000)).id
    path = f"/returns/{rma.id}"
    assert "Waiting for its return" in words(gateway.approve(held))
    assert ops.post(path, "inspect", result="passed").status_code == 409

    ops.post(path, "update", status="approved")
    ops.post(path, "update", status="delivered", carrier="Post", tracking_number="PK 1")
    for term in (rma.rma_number, "pk1"):
        assert f"{rma.rma_number} {rma.payment_id} boots-42" in finance.read("/returns", q=term)
    assert "A pass sends 200.00 USD" in ops.read(path)
    assert (finance.post(path, "inspect", result="passed").status_code, gateway.paid()) == (403, [])
    ops.post(path, "inspect", result="passed")

    assert eventually(gateway.paid) == [20000]


def test_a_refund_that_waits_for_its_return_can_be_cancelled(gateway, finance):
    charge = gateway.stripe.add_charge(2000)
    held = lifecycle.refund_for(gateway, lifecycle.open_return(gateway, charge), (charge, 2000)).id
    assert "Cancel 20.00 USD" in finance.read(f"/refunds/{held}")

    finance.post(f"/refunds/{held}", "cancel")

    assert gateway.states() == ["cancelled"]


def test_credit_is_redeemed_once_per_form_and_only_by_an_operator(gateway, finance, ops):
    credit = lifecycle.issue(gateway, 3000).credit
    path = f"/credit/{credit.id}"
    key = re.search('"idempotency_key" value="(.*?)"', ops.get(path).text)[1]

    assert finance.post(path, "redeem", amount="1", idempotency_key="a").status_code == 403
    for _ in range(2):
        ops.post(path, "redeem", amount="$12.50", idempotency_key=key)
    assert "17.50 USD left" in finance.read("/credit", q="shopper-1")
    assert "only 17.50 USD" in words(ops.post(path, "redeem", amount="18", idempotency_key="b"))
    ops.post(path, "revoke", reason="Given twice.")

    assert "Revoked with 17.50 USD unspent" in finance.read(path)
    assert "Note: Given twice." in finance.read(f"/refunds/{credit.request_id}")


@pytest.mark.slow
def test_an_erased_customers_refund_can_still_be_shown(gateway, finance):
    gateway.approve(paid := gateway.hold(gateway.stripe.add_charge(20000, email="b@example.com")))

    assert gateway.command("customers", "erase", "b@example.com").returncode == 0

    for path in ("/refunds", f"/refunds/{paid}", "/rules/over-100"):
        assert "200.00 USD" in (page := finance.read(path))
        assert "b@example.com" not in page
    assert paid in finance.get("/export.csv").text


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_restored_refunds_verdict_is_not_known_anywhere(gateway):
    gateway.stop()
    lost = new_movement_id(AGENT, gateway.clock())
    gateway.stripe.add_refund(gateway.stripe.add_charge(5000), metadata={TAG: lost})
    gateway.start()
    eventually(gateway.states)

    page = sign_in(gateway).read(f"/refunds/{lost}")
    shown = gateway.command("refunds", "show", lost).stdout

    assert "Verdict: not known Its verdict is not known" in page
    assert "Decision: not known" in shown
    assert not re.search("allow|stood in its way|policy", page + shown)
    assert gateway.call("GET", f"/api/v1/refunds/{lost}").json()["data"]["verdict"] == "unknown"
