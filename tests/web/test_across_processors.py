"""One shop with Stripe, PayPal and Adyen, as its agents, approvers and operators see it."""

import json
import re
from datetime import timedelta

import pytest
import stripe

from gateway.sandbox import ErrorBeforeCommit
from tests.helpers import adyen as adyen_sdk
from tests.helpers import paypal as paypal_sdk
from tests.helpers.api import APPROVER, OPERATOR, data, error, part
from tests.helpers.browsers import keep_picture
from tests.helpers.clock import eventually
from tests.helpers.console import sign_in, words
from tests.helpers.deployment import OVER_100
from tests.helpers.mcp_clients import connect, use

PAT = "pat@shop.example"
SHOPPER = "10442"
ORDER = "A-7731"
MONTHLY_LIMIT = "tpl-refund-customer-monthly-limit"
NOTE = "Sorry about the kettle. " * 10 + "Call 555-0100."
KETTLE = [{"sku": "A1", "quantity": 1, "reason": "defective"}]


@pytest.fixture
def api(deployment, paypal, adyen, unstarted_api):
    """Ask for whatever else changes the config before it."""
    deployment.start()
    return unstarted_api


@pytest.fixture
def card(deployment):
    return deployment.stripe.add_charge(90_000, email=PAT)


@pytest.fixture
def capture(paypal, deployment):
    """Old enough for PayPal's search to have it."""
    made = (deployment.clock() - timedelta(hours=4)).timestamp()
    account = paypal.add_customer(PAT, "Pat Doe")
    return paypal.add_capture(90_000, customer=account, created=made) | {"payer": account["id"]}


@pytest.fixture
def payment(api, adyen):
    return pay(adyen)


def pay(adyen, customer=SHOPPER, email=PAT, reference=ORDER):
    """Adyen acknowledges its refunds, and says no more until `conclude`."""
    known = {"customer": customer, "email": email, "reference": reference}
    return adyen.pay(90_000, refund_status="received", **known)


def conclude(api, adyen, payment, status):
    (refund,) = adyen.refunds(payment)
    adyen.set_refund_status(refund, status)
    adyen.post_events()

    def state():
        whole = data(api.get(f"/refunds/{refund['id']}"))
        return states(whole).get("adyen", whole["state"])

    eventually(lambda: state() != "pending")


def split(api, *payments, amount=2000, **fields):
    legs = [{"transactionId": one["id"], "amount": amount} for one in payments]
    return api.post("/refunds/split", splits=legs, **fields)


def states(refund):
    return {leg["processor"]: leg["state"] for leg in refund["splits"]}


def ids(listed, name="id"):
    return {one[name] for one in data(listed)}


# One customer, one limit.


@pytest.fixture
def support_pack(deployment):
    deployment.configure(agent={"packs": ["support-refunds"]})


def test_a_card_and_paypal_meet_one_monthly_limit(
    support_pack, api, deployment, paypal, card, capture
):
    deployment.sdk().refunds.create({"charge": card["id"], "amount": 2000})

    refusal = paypal_sdk.refused(paypal.refund, capture, 3000)

    assert (refusal.code, refusal.gateway["rules"]) == ("REFUND_DENIED", [MONTHLY_LIMIT])
    assert (deployment.paid(), paypal.paid()) == ([2000], [])
    paypal.refund(paypal.add_capture(5000, email="sam@shop.example"), 1000)
    assert paypal.paid() == [1000]


def test_a_card_and_adyen_meet_one_monthly_limit(support_pack, api, deployment, adyen, card):
    deployment.sdk().refunds.create({"charge": card["id"], "amount": 2000})

    refusal = adyen_sdk.refused(adyen.refund, pay(adyen, email=PAT.upper()), 3000)

    assert (refusal.code, refusal.gateway["rules"]) == ("refund_denied", [MONTHLY_LIMIT])
    adyen.refund(pay(adyen, "20001", "sam@shop.example"), 1000)
    assert (deployment.paid(), adyen.paid()) == ([2000], [1000])


def test_an_acknowledged_refund_uses_the_limit_until_it_is_rejected(
    support_pack, api, deployment, adyen, card, payment
):
    adyen.refund(payment, 3000)
    with pytest.raises(stripe.PermissionError, match="already has a refund"):
        deployment.sdk().refunds.create({"charge": card["id"], "amount": 2000})

    conclude(api, adyen, payment, "rejected")

    deployment.sdk().refunds.create({"charge": card["id"], "amount": 2000})
    assert (deployment.paid(), adyen.paid()) == ([2000], [])


# A payer who is kept by keyed hash.


def test_an_approver_sees_the_order_and_the_history_and_no_guest(
    mailbox, api, deployment, card, payment
):
    data(api.refund(card, 2000), 201)
    held, console = api.hold(payment, 15_000)["id"], sign_in(deployment)

    page = words(deployment.http.get(deployment.link(held)))
    mail = mailbox.wait_for("finance@shop.example").text
    for text in (page, mail, console.read()):
        assert "Name not kept" in text
        assert ORDER in text
        assert "guest" not in text.lower()
    assert "1 on other payments in 90 days" in page


def test_a_payment_that_came_with_no_shopper_says_so(api, deployment, adyen):
    held = api.hold(pay(adyen, None, None), 15_000)["id"]

    assert "known only by their card" in words(deployment.http.get(deployment.link(held)))


def test_their_refunds_are_found_by_address_by_id_and_from_one_another(
    api, deployment, adyen, card, payment
):
    by_card, first, second, _ = (
        data(api.refund(one, 2000), 201)["id"]
        for one in (card, payment, pay(adyen, email=None), pay(adyen, "20001", "sam@shop.example"))
    )
    console = sign_in(deployment)

    for typed, found in ((PAT.title(), {by_card, first, second}), (SHOPPER, {first, second})):
        assert ids(api.get("/refunds", q=typed)) == set(console.listed(q=typed)) == found
    link = re.search(r'\?q=(\w+)">Their refunds', console.get(f"/refunds/{first}").text)
    assert set(console.listed(q=link[1])) == {first, second}


def test_credit_returns_and_flags_are_theirs_too(api, deployment, payment):
    deployment.start(rules=[OVER_100 | {"applies_to": ["store_credit"]}])

    def ask_for_credit(holder, amount):
        terms = {"customerId": holder, "creditType": "goodwill", "amount": amount}
        held = data(api.post("/store-credit", transactionId=payment["id"], **terms), 202)
        return words(deployment.http.get(deployment.link(held["requestId"])))

    assert "That is who paid." in ask_for_credit(SHOPPER, 15_000)
    assert "That is not the id or the address" in ask_for_credit("sam", 16_000)
    rma = data(api.post("/returns", transactionId=payment["id"], items=KETTLE), 201)
    data(api.post("/disputes/flag", transactionId=payment["id"], reason="Asks often"))

    for name in (PAT, SHOPPER):
        assert ids(api.get("/returns", customerId=name)) == {rma["id"]}
        assert ids(api.get("/returns", q=name)) == {rma["id"]}
        flags = api.get("/disputes/flags", by=OPERATOR, customerId=name)
        assert ids(flags, "transactionId") == {payment["id"]}
    assert f"order {ORDER}" in sign_in(deployment).read("/flags", q=PAT)


@pytest.mark.parametrize("by", [PAT, SHOPPER, "age"])
def test_erasure_leaves_nothing_that_leads_to_them(api, deployment, adyen, paypal, capture, by):
    payment = pay(adyen)
    adyen.refund(payment, 2000, reference="For Pat Doe")
    conclude(api, adyen, payment, "succeeded")
    adyen.set_refund_status(adyen.add_refund(payment, 500), "succeeded")
    adyen.post_events()
    paypal.refund(capture, 1000, note_to_payer="Sorry, Pat Doe")
    console = sign_in(deployment)
    eventually(lambda: len(console.listed(q=PAT)) == 3)
    (own,) = ids(api.get("/refunds", q=SHOPPER))

    if by == "age":
        deployment.clock.advance(days=91)
        console = sign_in(deployment.start(server={"retention": "90d"}))
        deployment.pass_time(lambda: not console.listed(q=PAT), minutes=1)
    else:
        erased = deployment.command("customers", "erase", by)
        assert "2 requests, 1 outside refund" in erased.stdout

    assert console.listed(q=PAT) == console.listed(q=SHOPPER) == console.listed(q=ORDER) == []
    assert "Name not kept" in console.read(f"/refunds/{own}")
    for table in ("requests", "decisions", "movements", "search_entries", "events", "journal"):
        rows = str(deployment.sql(f"SELECT * FROM {table}"))
        assert not re.search(f"(?i)pat doe|{PAT}|{capture['payer']}|{ORDER}", rows), table


def test_an_audit_of_the_ledger_tells_them_apart(api, deployment, adyen, payment, monkeypatch):
    monkeypatch.setattr("gateway.cli.backtest_run.system_clock", deployment.clock)
    for one in (payment, pay(adyen), pay(adyen, "20001", "sam@shop.example")):
        data(api.refund(one, 2000), 201)

    deployment.clock.advance(minutes=1)
    done = deployment.command("audit-refunds", "--from-ledger", "--format", "json")

    assert [one["refunds"] for one in json.loads(done.stdout)["topCustomers"]] == [2, 1]


# A refund that is only acknowledged.


def test_nobody_is_told_that_it_was_paid(mailbox, api, deployment, adyen, payment):
    refund = data(api.refund(payment, 2000), 201)
    repeat = error(api.refund(payment, 2000), 409, "duplicate_refund")
    too_late = error(api.post(f"/refunds/{refund['id']}/cancel"), 409, "refund_not_cancellable")
    held = api.hold(payment, 15_000)["id"]
    mailbox.wait_for("owner@shop.example")
    page = words(deployment.approve(held)).partition("support-bot")[0]
    mail = mailbox.wait_for("owner@shop.example", 2).text
    deployment.clock.advance(days=30)
    old_link = words(deployment.http.get(deployment.link(held)))

    part(refund, state="pending", status="processing")
    assert refund["customerMessage"].endswith("has been started, and is on its way.")
    for text in (*(one["message"] for one in (refund, repeat, too_late)), page, mail, old_link):
        assert "completing it" in text
        assert not re.search("paid|refunded", text), text
    assert adyen.paid() == [2000, 15_000]


def test_a_payment_is_not_called_refunded_while_its_refund_is_pending(api, payment):
    data(api.post("/approvals/" + api.hold(payment, 90_000)["id"] + "/approve", by=APPROVER))

    refusal = api.refund(payment, 500).json()["error"]

    assert "counting what is still pending" in refusal["message"]


def test_a_rejection_reaches_the_agent_and_an_operator(callbacks, api, deployment, adyen, payment):
    refund = data(api.refund(payment, 2000), 201)

    conclude(api, adyen, payment, "rejected")

    (event,) = eventually(callbacks.events)
    assert event["type"] == "refund.failed"
    assert part(event["data"], money_moved="no")["message"].startswith("No money has moved.")
    told = data(api.get(f"/refunds/{refund['id']}"))["customerMessage"]
    assert told == "Your refund of 20.00 USD did not go through."
    page = sign_in(deployment).read("/attention")
    assert "Failed after they were accepted" in page
    assert ORDER in page


def test_one_whose_webhook_never_comes_needs_attention(api, deployment, payment):
    refund = data(api.refund(payment, 2000), 201)
    assert "All clear" in sign_in(deployment).read("/attention")

    deployment.clock.advance(days=3, minutes=1)

    console = sign_in(deployment)
    assert "Pending for days" in console.read("/attention")
    assert console.listed("/attention") == [refund["id"]]
    assert refund["id"] in deployment.command("refunds", "list", "--state", "pending").stdout
    console.post("/attention", "seen", kind="refund.processing", ids=refund["id"])
    assert "All clear" in console.read("/attention")


def test_an_operator_resolves_one_whose_rejection_was_lost(api, deployment, payment):
    refund = data(api.refund(payment, 2000), 201)
    deployment.clock.advance(hours=1)
    console, path = sign_in(deployment, OPERATOR), f"/refunds/{refund['id']}"
    assert "never paid" not in sign_in(deployment).read(path)
    form = dict(re.findall(r'name="(movement|outcome)" value="(.*?)"', console.get(path).text))

    console.post(path, "resolve", note="The Customer Area shows it rejected", **form)

    assert "The refund failed" in console.read(path)
    assert deployment.reserved() == 0


# What PayPal shows the customer.


def test_an_approver_reads_all_that_the_customer_will(mailbox, api, deployment, paypal, capture):
    said = {"note_to_payer": NOTE, "invoice_id": "RMA-12"}
    held = paypal_sdk.refused(paypal.refund, capture, 15_000, **said).gateway["id"]

    page = words(deployment.http.get(deployment.link(held)))
    mail = mailbox.wait_for("finance@shop.example").text
    shown = deployment.command("refunds", "show", held).stdout
    for text, heading in ((page, "The agent says"), (mail, "The agent says"), (shown, "To the")):
        assert all(one in text.partition(heading)[2] for one in said.values()), text
    assert data(api.get(f"/approvals/{held}", by=APPROVER))["shownToCustomer"] == said
    queue = sign_in(deployment).read()
    assert "Writes to the customer" in queue
    assert "Approve 150.00" not in queue


# Splits.


def test_a_split_is_paid_once_its_last_leg_is(
    api, deployment, paypal, adyen, card, capture, payment
):
    refund = data(split(api, card, capture, payment), 201)
    assert states(refund) == {"stripe": "succeeded", "paypal": "succeeded", "adyen": "pending"}
    assert "60.00 USD has been started" in refund["customerMessage"]

    conclude(api, adyen, payment, "succeeded")

    assert deployment.paid() == paypal.paid() == adyen.paid() == [2000]
    assert "60.00 USD was paid back" in sign_in(deployment).read(f"/refunds/{refund['id']}")


def test_a_held_split_names_each_processor_and_a_later_rejection_corrects_it(
    mailbox, api, deployment, paypal, adyen, capture, payment
):
    held = data(split(api, payment, capture, amount=6000, reason="fraudulent"), 202)["id"]
    mail = mailbox.wait_for("finance@shop.example").text
    assert f"({payment['id']} at adyen)" in mail
    assert f"Customer: Pat Doe, {PAT}" in mail
    assert "Stripe" not in mail
    assert paypal.paid() == adyen.paid() == []

    deployment.approve(held)
    mailbox.wait_for("finance@shop.example", 2)
    conclude(api, adyen, payment, "rejected")

    assert mailbox.wait_for("finance@shop.example", 3).subject.startswith("Paid in part")
    refund = part(data(api.get(f"/refunds/{held}")), state="partially_paid", totalRefunded=6000)
    assert states(refund) == {"adyen": "failed", "paypal": "succeeded"}
    assert "Paid only in part" in sign_in(deployment).read(f"/refunds/{held}")


def test_a_retried_split_says_how_its_earlier_leg_stands_now(
    api, deployment, paypal, adyen, capture, payment
):
    paypal.inject(ErrorBeforeCommit(422, "REFUND_NOT_ALLOWED"))
    first = error(split(api, capture, payment), 409, "refund_partially_paid")
    assert states(first["refund"]) == {"paypal": "failed", "adyen": "pending"}
    assert "was accepted only in part" in first["message"]
    assert first["customerMessage"].startswith("20.00 USD of your refund of 40.00 USD has been st")
    console = sign_in(deployment)
    assert "Accepted only in part" in console.read(f"/refunds/{first['refund']['id']}")

    retry = data(split(api, capture, payment), 201)
    assert states(retry) == {"paypal": "succeeded", "adyen": "pending"}
    assert "40.00 USD has been started" in retry["customerMessage"]
    assert paypal.paid() == adyen.paid() == [2000]

    conclude(api, adyen, payment, "rejected")

    later = part(data(api.get(f"/refunds/{retry['id']}")), totalRefunded=2000, allSucceeded=False)
    assert states(later) == {"paypal": "succeeded", "adyen": "failed"}
    assert later["customerMessage"].endswith("has been issued. The rest has not.")
    assert "has since ended unpaid" in console.read(f"/refunds/{retry['id']}")


# MCP, and scoped keys.


async def test_an_agent_finds_and_refunds_at_all_four_by_the_ids_alone(
    square, api, deployment, paypal, adyen, card, capture, payment
):
    sale = square.add_payment(5000, email=PAT)
    async with connect(deployment) as client:
        found = (await use(client, "find_payments", email=PAT))["data"]
        where = {one["transactionId"]: one["processor"] for one in found}
        assert list(map(where.get, (card["id"], capture["id"], payment["id"]))) == [
            *("stripe", "paypal", "adyen")
        ]
        for way in ({"customer": SHOPPER}, {"order": ORDER}):
            (one,) = (await use(client, "find_payments", **way))["data"]
            part(one, transactionId=payment["id"], metadata={"order_reference": ORDER})
        for one in (card, sale, capture, payment):
            named = {"transactionId": one["id"]}
            risk = await use(client, "refundkit_get_dispute_risk", **named)
            assert risk["data"]["customerId"] == one.get("payer")
            await use(client, "refundkit_process_refund", amount=1000, **named)

    assert deployment.paid() == square.paid() == paypal.paid() == adyen.paid() == [1000]


def test_orders_are_read_for_a_payment_at_any_of_them(api, deployment, capture, payment):
    shop = deployment.add_shop()
    deployment.start()
    line = {"sku": "A1", "name": "Kettle", "quantity": 2, "amount": 180_000}
    shop.add_order([capture, payment], [line], currency="USD")

    (order,) = data(api.get("/orders", email=PAT))

    assert {one["processor"] for one in order["payments"]} == {"paypal", "adyen"}


async def test_a_scoped_key_reaches_only_its_customer_at_each(
    api, deployment, paypal, adyen, card, capture, payment
):
    others = [
        pay(adyen, "20001", "sam@shop.example"),
        paypal.add_capture(5000, email="s@x.example"),
    ]
    error(api.post("/scoped-keys", customer=SHOPPER), 400, "processor_ambiguous")
    scopes = (
        ({"email": PAT}, [card, capture, payment]),
        ({"customer": capture["payer"], "processor": "paypal"}, [capture]),
        ({"customer": SHOPPER, "processor": "adyen"}, [payment]),
    )
    for amount, (whose, own) in enumerate(scopes, 1000):
        deployment.keys["chat"] = data(api.post("/scoped-keys", **whose), 201)["key"]
        search = {way: whose[way] for way in whose.keys() - {"processor"}}
        found = ids(api.get("/payments", by="chat", **search), "transactionId")
        assert found == {one["id"] for one in own}
        async with connect(deployment, by="chat") as client:
            for one in (card, capture, payment, *others):
                asked = {"transactionId": one["id"], "amount": amount}
                refusal = (await use(client, "refundkit_process_refund", **asked))["error"]
                assert (refusal and refusal["code"]) == (None if one in own else "not_found")
        assert ids(api.get("/refunds", by="chat"), "transactionId") == found

    assert (deployment.paid(), paypal.paid(), adyen.paid()) == ([1000], [1000, 1001], [1000, 1002])


# On a phone.


def test_the_pages_fit_a_phone(phone, api, deployment, paypal, adyen, card, capture, payment):
    def look(name, address=None):
        if address:
            phone.goto(address)
        keep_picture(phone, f"across-{name}", full_page=True)
        assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        return phone.locator("body").inner_text()

    noted = paypal_sdk.refused(paypal.refund, capture, 15_000, note_to_payer=NOTE).gateway["id"]
    nameless = api.hold(pay(adyen), 16_000)["id"]
    held = data(split(api, card, capture, payment, amount=6000), 202)["id"]
    assert NOTE in look("note", deployment.link(noted))
    assert "Name not kept" in look("nameless", deployment.link(nameless))
    name, _, value = sign_in(deployment).cookie.partition("=")
    phone.context.add_cookies([{"name": name, "value": value, "url": deployment.url}])
    assert ORDER in look("queue", f"{deployment.url}/console")

    look("split-held", deployment.link(held))
    phone.get_by_role("button", name="Approve").first.click()
    assert "Accepted, and pending" in look("split-pending")
    conclude(api, adyen, payment, "rejected")
    assert "Paid only in part" in look("split-rejected", f"{deployment.url}/console/refunds/{held}")
    assert "rejected them" in look("attention", f"{deployment.url}/console/attention")
