"""Each sandbox, and how to sell through it and read what it has paid out."""

import re
from urllib.parse import urlencode

from gateway.sandbox import (
    AdyenSandbox,
    ErrorBeforeCommit,
    PayPalSandbox,
    Request,
    SquareSandbox,
    StripeSandbox,
)
from tests.system.simulation import evidence as terms
from tests.system.simulation import merchant

_TAG = re.compile(r"ref_[0-9a-f]+")
_TICKET = re.compile(r"ticket-[0-9]+")


class Side:
    can_be_read = True
    # Those of a refund that has been paid, whatever has become of it since.
    once_paid = ()

    def ways_to_die(self, payout):
        return self.dead

    def before(self, request):
        """A request is about to arrive, and no other fault has been drawn for it."""


class Stripe(Side):
    name = "stripe"
    first_statuses = ("succeeded", "succeeded", "succeeded", "pending", "requires_action", "failed")
    paid, dead = "succeeded", ("failed", "canceled")
    states = {"requires_action": "pending", "canceled": "cancelled"}  # noqa: RUF012

    def __init__(self, world, seed):
        self.sandbox = StripeSandbox(merchant.API_KEYS[self.name], world.now, seed=seed)
        self._has_invoices = world.features.invoices
        self._charges = {}
        self._world, self._releases = world, set()

    def add_customer(self, email, account):
        return self.sandbox.add_customer(email, account=account)["id"]

    def sell(self, amount, currency, account, customer, email, **details):
        """Returns the payment's ids, and whether it has yet to arrive."""
        if not self._has_invoices:
            payer = {"customer": customer, "email": email}
            return self._charge(amount, currency, account=account, **payer, **details)
        invoice = self.sandbox.add_invoice(customer, amount, currency, **details)
        intent = invoice["payments"]["data"][0]["payment"]["payment_intent"]
        self._charges[invoice["id"]] = charge = intent["latest_charge"]
        return {"id": charge, "intent": intent["id"], "invoice": invoice["id"]}

    def give_past_refunds(self, customer, account):
        """On a payment of which the gateway hears nothing else."""
        evidence, made = self._world.evidence, self._world.now() - 5 * 86400
        charge = self.sandbox.add_charge(50_00, customer=customer, account=account, created=made)
        for _ in range(evidence.frequent):
            evidence.past_refunds[self.sandbox.add_refund(charge, 1, created=made)["id"]] = customer
        self.sandbox.take_events()
        self._world.note("sales", "a customer with past refunds", customer)

    def _charge(self, amount, currency, **details):
        rng, authorised = self._world.rng, amount
        form = rng.choice(["card", "card", "card", "partly captured", "pending debit"])
        if form == "partly captured":
            # What is released looks just like a refund that somebody may ask for.
            authorised += rng.choice(merchant.AMOUNTS)
            details |= {"amount_captured": amount, "api_version": "2024-06-20"}
        elif form == "pending debit":
            details |= {"method": "sepa_debit", "status": "pending"}
        waits_for = rng.choice(["processing", "insufficient_funds"])
        charge = self.sandbox.add_charge(authorised, currency, pending_reason=waits_for, **details)
        self._releases.update(release["id"] for release in self.sandbox.refunds(charge))
        self._world.note("sales", form, charge["id"])
        ids = {"id": charge["id"], "intent": charge["payment_intent"]}
        return ids | {"is_pending": form == "pending debit"}

    def take_events(self):
        is_thin = self._world.chance(0.3)
        return self.sandbox.take_thin_events() if is_thin else self.sandbox.take_events()

    def write_credit_note(self, form, account):
        """The dashboard does what the API does."""
        headers = {
            "Authorization": f"Bearer {self.sandbox.api_key}",
            "Content-Type": "application/x-www-form-urlencoded",
        } | ({"Stripe-Account": account} if account else {})
        self.sandbox.handle(Request("POST", "/v1/credit_notes", headers, urlencode(form).encode()))

    def payouts(self):
        """The fields of each, and the status of its refund if it has one."""
        left_out = {*self._releases, *self._world.evidence.past_refunds}
        refunds = {r["id"]: r for r in self.sandbox.refunds() if r["id"] not in left_out}
        for note in self.sandbox.credit_notes() if self._has_invoices else ():
            refund = refunds.pop(note["refunds"][0]["refund"]) if note["refunds"] else None
            yield self._read(terms.CREDIT_NOTE, note, self._charges[note["invoice"]], refund)
        for refund in refunds.values():
            yield self._read(terms.REFUND, refund, refund["charge"], refund)
        for credit in self.sandbox.customer_balance_transactions() if self._has_invoices else ():
            if not credit["credit_note"]:
                yield self._read(terms.BALANCE_CREDIT, credit, credit["customer"], None)

    def _read(self, kind, made, payment, refund):
        amount = -made["amount"] if kind == terms.BALANCE_CREDIT else made["amount"]
        fields = _fields(made["id"], kind, payment, amount, made["currency"], str(made["metadata"]))
        if refund is None:
            return fields, self.paid
        return fields | {"cash": refund["amount"], "refund_id": refund["id"]}, refund["status"]


class Square(Side):
    name = "square"
    first_statuses = ("PENDING", "PENDING", "PENDING", "COMPLETED", "COMPLETED", "REJECTED")
    paid, dead = "COMPLETED", ("FAILED", "REJECTED")
    states = {"COMPLETED": "succeeded", "REJECTED": "failed"}  # noqa: RUF012

    def __init__(self, world, seed):
        self.sandbox = SquareSandbox(
            merchant.API_KEYS[self.name],
            world.now,
            seed=seed,
            key_lifetime_seconds=world.rng.choice([1, 3600, 86400]),
            list_lag_seconds=world.rng.choice([0, 60]),
        )

    def add_customer(self, email, account):
        return self.sandbox.add_customer(email)["id"]

    def sell(self, amount, currency, account, **details):
        return {"id": self.sandbox.add_payment(amount, currency, **details)["id"]}

    def take_events(self):
        return self.sandbox.take_events()

    def payouts(self):
        for refund in self.sandbox.refunds():
            money, words = refund["amount_money"], refund.get("reason", "")
            amount, payment = money["amount"], refund["payment_id"]
            yield _refund(refund["id"], payment, amount, money["currency"], words), refund["status"]


class PayPal(Side):
    name = "paypal"
    first_statuses = ("COMPLETED", "COMPLETED", "COMPLETED", "PENDING", "PENDING", "FAILED")
    paid, dead = "COMPLETED", ("FAILED", "CANCELLED")
    states = {"COMPLETED": "succeeded"}  # noqa: RUF012

    def __init__(self, world, seed):
        self.sandbox = PayPalSandbox(
            merchant.API_KEYS[self.name],
            world.now,
            seed=seed,
            client_id=merchant.PAYPAL_CLIENT,
            search_lag_seconds=world.rng.choice([0, 600, 3600, 3 * 3600, 3 * 3600]),
            token_lifetime_seconds=world.rng.choice([10, 600, 9 * 3600]),
        )
        if world.chance(0.5):
            self.sandbox.allow_duplicate_invoices()
        self._world = world
        # The status with which every order is answered, and until when.
        self._orders_fail = None, 0

    def add_customer(self, email, account):
        return self.sandbox.add_customer(email)["id"]

    def sell(self, amount, currency, account, customer, email, **details):
        world = self._world
        form = world.rng.choice(["wallet"] * 6 + ["eCheck"] + ["guest's card"] * 3 * (not customer))
        capture = self.sandbox.add_capture(
            amount,
            currency,
            customer=customer,
            email=None if form == "guest's card" else email,
            status="PENDING" if form == "eCheck" else "COMPLETED",
            **details,
        )
        if form == "guest's card":
            world.evidence.anonymous.add(capture["id"])
        world.note("sales", form, capture["id"])
        return {"id": capture["id"], "is_pending": form == "eCheck"}

    def take_events(self):
        return self.sandbox.take_events()

    def lose_orders(self, status, seconds):
        self._orders_fail = status, self._world.now() + seconds

    def before(self, request):
        world, (status, until) = self._world, self._orders_fail
        if world.chance(world.hazards.write_fault / 10):
            self.sandbox.revoke_tokens()
            world.note("paypal", "tokens revoked", request.target)
        if world.now() < until and request.target.startswith("/v2/checkout/orders/"):
            self.sandbox.inject(ErrorBeforeCommit(status), method="GET", path="*")
            world.note("paypal", f"an order answered with {status}")

    def payouts(self):
        for refund in self.sandbox.refunds():
            money = refund["minor"], refund["amount"]["currency_code"]
            made = _refund(refund["id"], refund["capture_id"], *money, refund.get("invoice_id", ""))
            yield made, refund["status"]


class Adyen(Side):
    name = "adyen"
    first_statuses = ("succeeded", "succeeded", "succeeded", "received", "received", "rejected")
    paid, dead = "succeeded", ("rejected", "failed", "reversed")
    states = {"received": "pending", "rejected": "failed", "reversed": "failed"}  # noqa: RUF012
    can_be_read = False
    once_paid = ("failed", "reversed")

    def __init__(self, world, seed):
        self.sandbox = AdyenSandbox(
            merchant.API_KEYS[self.name],
            world.now,
            seed=seed,
            merchant_account=merchant.ADYEN_ACCOUNT,
        )
        if world.features.webhook_password:
            self.sandbox.webhook_password = merchant.WEBHOOK_PASSWORD
        self._world = world

    def add_customer(self, email, account):
        return self.sandbox.add_customer(email)["id"]

    def sell(self, amount, currency, account, customer, email, **details):
        """For a shopper who is signed in, the shop sends the address on their account."""
        payer = {"customer": customer} if customer else {"email": email}
        payment = self.sandbox.add_payment(amount, currency, **payer, **details)
        self._world.evidence.vouched[payment["id"]] = []
        return {"id": payment["id"]}

    def take_events(self):
        """Its webhooks are never lost, so they have a courier of their own."""
        return []

    def ways_to_die(self, payout):
        return ("rejected", *self.dead) if payout.state == "pending" else self.once_paid

    def payouts(self):
        for refund in self.sandbox.refunds():
            facts = (refund[name] for name in ("id", "payment", "amount", "currency"))
            yield _refund(*facts, refund["reference"] or ""), refund["status"]


SIDES = (Stripe, Square, PayPal, Adyen)


def tag_in(text):
    return _found(_TAG, text)


def _refund(refund_id, payment, amount, currency, words):
    fields = _fields(refund_id, terms.REFUND, payment, amount, currency, words)
    return fields | {"cash": amount, "refund_id": refund_id}


def _fields(payout_id, kind, payment, amount, currency, words):
    return {
        "id": payout_id,
        "kind": kind,
        "payment": payment,
        "amount": amount,
        "currency": currency.upper(),
        "tag": tag_in(words),
        "ticket": _found(_TICKET, words),
    }


def _found(pattern, text):
    return match[0] if (match := pattern.search(text)) else None
