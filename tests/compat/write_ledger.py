"""Writes a ledger for `test_released_ledger.py`, and records what this code says about it.

Run it once for each format, in a checkout of the release, and never again:

    python -m tests.compat.write_ledger tests/compat/format_2

Then write `postgresql.sql` beside it, as format 1 has.
"""

import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from gateway.sandbox import Delay, ErrorBeforeCommit
from tests.compat.released import open_shop, restored, schema, tables
from tests.helpers.api import APPROVER, OPERATOR, data
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT, OVER_100

ACCOUNT = "acct_connected"
BUYER = "buyer@example.com"
TICKET = {"ticket": "T-1", "note": "Größe 42"}
ITEMS = [{"sku": "boots-42", "category": "shoes", "quantity": 2, "amount": 900}, {"sku": "laces"}]
HEADERS = ("content-type", "idempotency-key", "square-version", "stripe-account", "stripe-version")


def rule(name, when, action, **more):
    return {"id": name, "when": when, "action": action, "message": f"Matched {name}.", **more}


SETUP = {
    "stripe_version": "2025-03-31.basil",
    "files": {
        "signing.txt": "gw_sign_" + "onlyForTests".ljust(43, "A"),
        "callback.txt": "whsec_" + "onlyForTests".ljust(32, "A"),
    },
    "config": {
        "server": {"signing_key": "file:signing.txt", "retention": "5d"},
        "rates": {"usd_per_unit": {"ISK": "0.007"}},
        "agents": {AGENT: {"accounts": [ACCOUNT], "callback_secret": "file:callback.txt"}},
        "approvers": {APPROVER: {"escalate_to": "owner"}},
        "rules": [
            OVER_100,
            rule(
                "over-500",
                "refund.amount_usd > 500",
                "step_up",
                approvals=2,
                approvers=[APPROVER, "owner"],
            ),
            rule("fraud", "refund.reason == 'fraudulent'", "deny"),
            # For most payments the first lacks a fact, and the second cannot be evaluated.
            rule("new-customer", "customer.age_days < 7", "step_up", mode="observe"),
            rule("tier", "payment.metadata.tier == 'low'", "deny", mode="observe"),
        ],
    },
}


class Story:
    """Does things to a shop, and keeps what it takes to do them again."""

    def __init__(self, shop):
        self.shop, self.gateway, self.api = shop, shop.gateway, shop.api
        self.steps, self.requests, self.ids, self.links = [], [], {}, {}

    def at_processor(self, call, *arguments, on="stripe", **options):
        self.note_writes()
        made = getattr(self.shop.sandboxes[on], call)(*arguments, **options)
        self._step(on, call=call, arguments=arguments, options=options, id=made["id"])
        return made["id"]

    def charge(self, amount=90_000, *currency, **options):
        return self.at_processor("add_charge", amount, *currency, **options)

    def note_writes(self, *, skip=0):
        """`skip` leaves out the first few, which a fault kept from taking effect."""
        for on, sandbox in self.shop.sandboxes.items():
            posts = [request for request in sandbox.requests if request.method == "POST"]
            sandbox.requests.clear()
            for post in posts[skip:]:
                headers = {name: post.headers[name] for name in HEADERS if name in post.headers}
                self._step(on, post=post.path, headers=headers, body=post.body.decode())

    def _step(self, on, **step):
        self.steps.append({"at": self.gateway.clock().isoformat(), "on": on, **step})

    def ask(self, key, via, to, body, *, fault=None, by_content=True, **more):
        """With `by_content`, the same request under a new key would be known for a repeat."""
        request = {"key": key, "via": via, "to": to, "body": body, "by_content": by_content, **more}
        self.requests.append(request)
        self.note_writes()
        if fault:
            self.gateway.stripe.inject(fault)
        known = set(self.gateway.sql("SELECT id FROM requests"))
        answer = self.shop.ask(request)
        assert answer["status"] != 400 or fault or key == "duplicate", answer
        for (made,) in set(self.gateway.sql("SELECT id FROM requests")) - known:
            self.ids[key] = made
        self.note_writes(skip=isinstance(fault, ErrorBeforeCommit))
        return answer["body"].get("data")

    def by_sdk(self, key, amount, charge=None, **options):
        body = {"charge": charge or self.charge(), "amount": amount}
        self.ask(key, "stripe", "refunds", body, **options)

    def by_api(self, key, amount, charge=None, *, by_content=True, **fields):
        body = {"transactionId": charge or self.charge(), "amount": amount, **fields}
        return self.ask(key, "api", "/refunds", body, by_content=by_content)

    def keep_link(self, key, approver):
        self.links[key] = urlsplit(self.gateway.link(self.ids[key], approver)).path


def older_requests(story):
    gateway = story.gateway
    erased = story.charge(email="erased@example.com")
    story.by_api("erased", 1100, erased, metadata=TICKET, items=ITEMS, by_content=False)
    gateway.clock.advance(days=2)
    story.by_sdk("expired", 11_000, by_content=False)
    gateway.clock.advance(days=4)
    gateway.start()  # Retention is looked at on starting, and then only once a minute.
    eventually(lambda: gateway.sql("SELECT 1 FROM requests WHERE erased_at IS NOT NULL"))
    eventually(lambda: "expired" in gateway.states())


def refunds(story):
    gateway, api = story.gateway, story.api
    customer = story.at_processor("add_customer", BUYER, "Example Buyer", 1_750_000_000)
    charge = story.charge(
        customer=customer, description="Order 1001", metadata={"tier": "high"}, risk_score=12
    )
    story.at_processor("add_dispute", charge, "won")
    story.at_processor(
        "set_refund_status", story.at_processor("add_refund", charge, 300), "failed", "declined"
    )
    story.at_processor("add_refund", charge, 400)
    paid = {
        "charge": charge,
        "payment_intent": gateway.stripe.retrieve(charge)["payment_intent"],
        "amount": 1200,
        "currency": "usd",
        "reason": "requested_by_customer",
        "metadata": TICKET,
        "instructions_email": BUYER,
    }
    story.ask("paid", "stripe", "refunds", paid)
    story.ask("duplicate", "stripe", "refunds", paid)
    story.by_api("items", 1300, charge, items=ITEMS, metadata=TICKET, reason="customer_request")
    data(api.post("/disputes/flag", transactionId=charge, reason="Asks often"))

    connected = {"charge": story.charge(1400, "eur", account=ACCOUNT)}
    connected |= {"reverse_transfer": True, "refund_application_fee": True}
    story.ask("connected", "stripe", "refunds", connected, account=ACCOUNT)
    story.by_sdk("pending", 150_000, story.charge(900_000, "isk", refund_status="pending"))
    refusal = ErrorBeforeCommit(400, "charge_disputed", "invalid_request_error")
    story.by_sdk("failed", 1600, fault=refusal, by_content=False)

    payment = story.at_processor("add_payment", 5000, on="square", email=BUYER, note="Order 1002")
    body = {
        "payment_id": payment,
        "amount_money": {"amount": 1700, "currency": "USD"},
        "reason": "Too small",
        "payment_version_token": story.shop.square.retrieve(payment)["version_token"],
        "team_member_id": "team-member-1",
    }
    story.ask("square", "square", "refunds", body)

    legs = [{"transactionId": story.charge(), "amount": 1800} for _ in range(2)]
    split = {"orderId": "1003", "splits": legs}
    story.ask("split", "api", "/refunds/split", split, fault=refusal, by_content=False)
    story.ask("split-again", "api", "/refunds/split", split)

    disputed = story.charge()
    story.at_processor("add_dispute", disputed)
    story.by_api("denied", 1900, disputed, reason="fraudulent", by_content=False)
    story.by_api("overridden", 2000, reason="fraudulent", by_content=False)
    data(api.post(f"/refunds/{story.ids['overridden']}/override", by=APPROVER, reason="Checked"))


def holds(story):
    gateway, api = story.gateway, story.api
    story.by_sdk("reduced", 12_000)
    gateway.approve(story.ids["reduced"], reduce_to="110.00", note="Less the postage")
    story.by_sdk("rejected", 13_000)
    gateway.reject(story.ids["rejected"], note="Worn")
    story.by_api("cancelled", 14_000, by_content=False)
    data(api.post(f"/refunds/{story.ids['cancelled']}/cancel"))

    # In krónur, where Stripe's units are not ISO's.
    charge = story.charge(9_000_000, "isk", email=BUYER)
    fields = {"items": ITEMS, "metadata": TICKET, "currency": "ISK", "reason": "sizing_issue"}
    held = story.by_api("open-link", 20_000, charge, **fields)
    story.by_api("open-link-again", 20_000, charge, **fields)
    data(api.post(f"/approvals/{held['approvalId']}/escalate", by=APPROVER, reason="Unsure"))
    story.keep_link("open-link", APPROVER)
    story.by_sdk("one-vote", 60_000)
    gateway.approve(story.ids["one-vote"])
    story.keep_link("one-vote", "owner")


def credit(story):
    terms = {"customerId": BUYER, "creditType": "goodwill", "amount": 3000, "currency": "EUR"}
    untied = story.ask("untied", "api", "/store-credit", terms | {"metadata": TICKET})
    story.ids["credit"] = untied["id"]
    spend = {"amount": 1000, "reference": "order-1004"}
    redeem = f"/store-credit/{untied['id']}/redeem"
    story.ask("redemption", "api", redeem, spend, by=OPERATOR, by_content=False)
    terms = {"customerId": "shopper-1", "creditType": "refund_conversion", "amount": 3100}
    terms |= {"refundId": story.ids["cancelled"], "expiresInDays": 90}
    story.ask("tied", "api", "/store-credit", terms)

    customer = story.at_processor("add_customer", "subscriber@example.com")
    for key, status, more in (("note", "paid", {"refund_amount": 3200}), ("forgiven", "open", {})):
        invoice = story.at_processor("add_invoice", customer, 9000, status=status)
        note = {"invoice": invoice, "amount": 3200, "memo": "Unused months", **more}
        story.ask(key, "stripe", "credit_notes", note)
    balance = {"amount": -3300, "currency": "usd", "description": "For the outage"}
    story.ask("balance", "stripe", "balance_transactions", balance, ids=[customer])


def returns(story):
    item = {"sku": "boots-42", "quantity": 2, "reason": "wrong_size"}
    order = {
        "items": [item | {"name": "Boots", "condition": "opened"}],
        "method": "drop_off",
        "customerEmail": BUYER,
        "customerNotes": "They pinch",
        "metadata": TICKET,
    }
    for key in ("closed-return", "return"):
        charge, is_open = story.charge(), key == "return"
        body = order | {"transactionId": charge}
        story.ids[key] = story.ask(key, "api", "/returns", body, by_content=is_open)["id"]
        path = f"/returns/{story.ids[key]}"
        parcel = {"carrier": "Post", "trackingNumber": key, "labelUrl": "https://example.com/label"}
        for update in ({"status": "approved"}, {"status": "shipped", **parcel}):
            data(story.api.post(path, by=OPERATOR, **update))
        data(story.api.post(path, by=OPERATOR, status="delivered"))
        if is_open:
            story.by_api("waits", 4000, charge, returnId=story.ids[key])
        else:
            data(story.api.post(f"{path}/inspect", by=OPERATOR, passed=False, notes="Worn"))


def unfinished_work(story):
    """Returns the ledger as a crash in the middle of a send would leave it."""
    gateway = story.gateway
    undelivered = "SELECT attempts FROM deliveries WHERE due_at IS NOT NULL"
    eventually(lambda: not gateway.sql(undelivered))
    story.shop.receiver.status = 500
    story.by_sdk("undelivered", 15_000)
    gateway.reject(story.ids["undelivered"])
    eventually(lambda: gateway.sql(f"{undelivered} AND last_error IS NOT NULL"))
    story.note_writes()
    gateway.start()  # Stopping signs a checkpoint.
    story.by_sdk("unknown", 5000, fault=ErrorBeforeCommit(503))
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(story.by_sdk, "sending", 5100, fault=Delay(3, after_commit=True))
        eventually(gateway.writes)
        text = dump(gateway.ledger_path)
        sent.result()
    return text


def dump(path):
    def literal(value):
        return ledger.execute("SELECT quote(?)", [value]).fetchone()[0]

    with closing(sqlite3.connect(path)) as ledger:
        ledger.execute("BEGIN")
        lines = ["-- Written by write_ledger.py. Never edit it.", "BEGIN;"]
        for pragma in ("application_id", "user_version"):
            lines += [f"PRAGMA {pragma} = {n};" for (n,) in ledger.execute(f"PRAGMA {pragma}")]
        lines += [f"{statement};" for statement in schema(ledger)]
        for name, rows in tables(ledger):
            lines += [f"INSERT INTO {name} VALUES ({','.join(map(literal, r))});" for r in rows]
    return "\n".join([*lines, "COMMIT;", ""])


def write_ledger(target, directory):
    with open_shop(directory, SETUP) as shop:
        shop.gateway.start().stop()
        # Before anything is hashed under it, so that the file holds nothing like a real secret.
        shop.gateway.sql("UPDATE ledger_values SET value = ? WHERE name = 'payer_secret'", "0" * 64)
        shop.gateway.start()
        story = Story(shop)
        for chapter in (older_requests, refunds, holds, credit, returns):
            chapter(story)
        (target / "ledger.sql").write_text(unfinished_work(story), encoding="utf-8")
    now = story.gateway.clock().isoformat()
    kept = {"now": now, "ids": story.ids, "links": story.links, "processors": story.steps}
    write_json(target / "setup.json", SETUP | kept)
    return story.requests


def write_answers(target, directory, requests):
    """From the files, as the test will ask."""
    with restored(target, directory) as shop:
        lists = ["ledger verify", "refunds list", "refunds list --outside", "deliveries list"]
        shows = [f"refunds show {one}" for (one,) in shop.gateway.sql("SELECT id FROM requests")]
        commands = shop.print_json(lists + shows)
        shop.start()
        paths = [f"/{name}?limit=100" for name in ("refunds", "approvals", "store-credit")]
        paths += ["/returns", f"/store-credit/{shop.setup['ids']['credit']}/redemptions"]
        for rma in shop.view("/returns")["data"]:
            paths += [f"/returns/{rma['id']}/{part}" for part in ("tracking", "shipment")]
        views = {path: shop.view(path) for path in paths}
        write_json(target / "shown.json", {"commands": commands, "api": views})
        for request in requests:
            request["answer"] = shop.ask(request)
        for request in requests:
            if request.pop("by_content"):
                answer = shop.ask(request | {"key": f"new-{request['key']}"})
                request["answer_to_new_key"] = answer
        assert not shop.writes()
        write_json(target / "requests.json", requests)


def write_json(path, value):
    path.write_text(_lines(value, depth=2 if isinstance(value, dict) else 1) + "\n", "utf-8")


def _lines(value, depth):
    """One record to a line, to keep the files short."""
    if depth and isinstance(value, dict):
        parts = (f"{json.dumps(name)}: {_lines(part, depth - 1)}" for name, part in value.items())
        return "{\n" + ",\n".join(parts) + "\n}"
    if depth and isinstance(value, list):
        return "[\n" + ",\n".join(_lines(part, depth - 1) for part in value) + "\n]"
    return json.dumps(value, ensure_ascii=False)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir()
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        write_answers(target, Path(second), write_ledger(target, Path(first)))
