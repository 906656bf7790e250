"""The canned Stripe account: past refunds, spread evenly over 90 days, and the lists of them.

Ids say who owns what: `ch_A` and `ch_AxB` are payments of `cus_A`. Any that is not in the past is
a new payment. A refund made during a run is listed only under its payment, if that has a past.
"""

import json
import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from gateway.sandbox import Request, StripeSandbox

# A little under, so that none passes 90 days during a run.
SPAN_SECONDS = 90 * 86400 - 3600
# Whose the past refunds are, as the payment of the nth.
SHAPES = {"many-customers": "ch_past{}", "one-customer": "ch_busyx{}", "one-payment": "ch_busy"}

Json = dict[str, Any]


def record_answers() -> tuple[bytes, bytes]:
    """Return a charge and a refund, with every id ending in `#` for a serial number to replace."""
    sandbox = StripeSandbox()
    customer = sandbox.add_customer(email="buyer-#@example.com")
    charge = sandbox.add_charge(5000, customer=customer["id"], description="Order 1")["id"]
    headers = {"authorization": f"Bearer {sandbox.api_key}"}
    form = {**headers, "content-type": "application/x-www-form-urlencoded"}
    read = Request("GET", f"/v1/charges/{charge}?expand[]=customer&expand[]=refunds", headers, b"")
    write = Request("POST", "/v1/refunds", form, f"charge={charge}&amount=1000".encode())
    charge_body, refund_body = (
        re.sub(rb'"(ch|cus|pi|re|txn)_[0-9a-f]+"', rb'"\1_#"', sandbox.handle(request).body)
        for request in (read, write)
    )
    return charge_body, refund_body


CHARGE, REFUND = record_answers()
_CHARGE, _REFUND = json.loads(CHARGE), json.loads(REFUND)


@dataclass(frozen=True, slots=True)
class Refund:
    id: str
    charge: str
    created: int
    amount: int = 1000
    metadata: dict[str, str] = field(default_factory=dict)


def owner_of(charge: str) -> str:
    return "cus_" + charge.removeprefix("ch_").partition("x")[0]


class Account:
    """Every list is kept newest first."""

    def __init__(self, count: int, shape: str) -> None:
        now = self._opened = int(time.time())
        self._refunds = [
            Refund(f"re_past{n}", SHAPES[shape].format(n), now - (n + 1) * SPAN_SECONDS // count)
            for n in range(count)
        ]
        self._by_id = {refund.id: refund for refund in self._refunds}
        self._by_charge: dict[str, list[Refund]] = defaultdict(list)
        self._by_customer: dict[str, list[str]] = defaultdict(list)
        for refund in self._refunds:
            self._by_charge[refund.charge].append(refund)
        for charge in self._by_charge:
            self._by_customer[owner_of(charge)].append(charge)

    def has_past(self, charge: str) -> bool:
        return owner_of(charge) in self._by_customer

    def get(self, url: str) -> Json | None:
        parts = urlsplit(url)
        pairs = parse_qsl(parts.query)
        query, expand = dict(pairs), [value for name, value in pairs if name.startswith("expand[")]
        match parts.path.split("/")[2:]:
            case ["refunds"]:
                charge = query.get("charge")
                listed = self._by_charge.get(charge, []) if charge else self._refunds
                after = self._by_id.get(query.get("starting_after"))
                return _page(listed, query, after, lambda one: one.created, self._refund, expand)
            case ["charges"] if customer := query.get("customer"):
                listed = self._by_customer.get(customer, [customer.replace("cus_", "ch_")])
                after = query.get("starting_after")
                return _page(listed, query, after, self._paid_at, self._charge, expand)
            case ["charges", charge]:
                return self._charge(charge, expand)
            case ["customers", customer]:
                return self._customer(customer)
            case ["credit_notes" | "events" | "invoice_payments"]:
                return {"object": "list", "data": [], "has_more": False}
        return None

    def refund(self, form: str) -> Json:
        given = dict(parse_qsl(form))
        metadata = {name[9:-1]: given[name] for name in given if name.startswith("metadata[")}
        serial, amount = len(self._by_id), int(given["amount"])
        made = Refund(f"re_new{serial}", given["charge"], int(time.time()), amount, metadata)
        self._by_id[made.id] = made
        if made.charge in self._by_charge:
            self._by_charge[made.charge].insert(0, made)
        return self._refund(made, [])

    def _paid_at(self, charge: str) -> int:
        refunds = self._by_charge.get(charge)
        return refunds[-1].created - 3600 if refunds else self._opened

    def _refund(self, refund: Refund, expand: list[str]) -> Json:
        within = _within("charge", expand)
        return _REFUND | {
            "id": refund.id,
            "created": refund.created,
            "amount": refund.amount,
            "metadata": refund.metadata,
            "charge": self._charge(refund.charge, within) if within else refund.charge,
            "customer": owner_of(refund.charge),
            "payment_intent": refund.charge.replace("ch_", "pi_"),
            "balance_transaction": refund.id.replace("re_", "txn_"),
        }

    def _charge(self, charge: str, expand: list[str]) -> Json:
        refunds, customer = self._by_charge.get(charge, []), owner_of(charge)
        amount = _CHARGE["amount"] if len(refunds) < 2 else 99_999_999
        found = _CHARGE | {
            "id": charge,
            "created": self._paid_at(charge),
            "amount": amount,
            "amount_captured": amount,
            "amount_refunded": sum(refund.amount for refund in refunds),
            "customer": self._customer(customer) if "customer" in expand else customer,
            "payment_intent": charge.replace("ch_", "pi_"),
            "balance_transaction": charge.replace("ch_", "txn_"),
        }
        del found["refunds"]
        if "refunds" in expand:
            newest = _page(refunds, {}, None, lambda one: one.created, self._refund, [])
            found["refunds"] = newest | {"total_count": len(refunds)}
        return found

    def _customer(self, customer: str) -> Json:
        email = f"buyer-{customer.removeprefix('cus_')}@example.com"
        created = self._opened - 2 * SPAN_SECONDS
        return _CHARGE["customer"] | {"id": customer, "email": email, "created": created}


def _within(name: str, expand: list[str]) -> list[str]:
    """What is to be expanded inside that field. Empty if the field itself is not."""
    return [path.partition(".")[2] for path in expand if path.partition(".")[0] == name]


def _page(
    listed: list[Any],
    query: dict[str, str],
    after: Any,
    created: Callable[[Any], int],
    render: Callable[[Any, list[str]], Json],
    expand: list[str],
) -> Json:
    def newer_than(moment: int) -> int:
        return bisect_left(listed, -moment, key=lambda one: -created(one))

    start, end = 0, len(listed)
    for bound, shift in (("lt", -1), ("lte", 0)):
        if moment := query.get(f"created[{bound}]"):
            start = max(start, newer_than(int(moment) + shift))
    for bound, shift in (("gte", -1), ("gt", 0)):
        if moment := query.get(f"created[{bound}]"):
            end = min(end, newer_than(int(moment) + shift))
    if after:
        start = max(start, listed.index(after, newer_than(created(after))) + 1)
    stop = min(end, start + min(int(query.get("limit", 10)), 100))
    data = [render(one, _within("data", expand)) for one in listed[start:stop]]
    return {"object": "list", "data": data, "has_more": stop < end}
