"""What PayPal keeps, and how it shows each record. Amounts are in ISO 4217's minor units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gateway.sandbox.messages import Json
from gateway.sandbox.paypal.money import money
from gateway.sandbox.table import Row

MERCHANT = {"email_address": "merchant@example.com", "merchant_id": "SANDBXMERCH23"}
# Each status, and its letter in the transaction search.
CAPTURE_STATUSES = {"COMPLETED": "S", "PENDING": "P", "DECLINED": "D"}
REFUND_STATUSES = {"COMPLETED": "S", "PENDING": "P", "FAILED": "D", "CANCELLED": "V"}
EXTRAS = ("tax_total", "shipping", "handling", "insurance", "shipping_discount", "discount")


def rfc3339(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def present(**fields: object) -> Json:
    """PayPal leaves out what is empty."""
    return {name: value for name, value in fields.items() if value}


def link(rel: str, path: str, method: str = "GET", origin: str = "https://paypal.invalid") -> Json:
    return {"href": origin + path, "rel": rel, "method": method}


@dataclass(slots=True, kw_only=True, eq=False)
class Account(Row):
    kind = "account"
    email: str | None
    name: str | None
    country: str | None

    def render(self, id_field: str = "id", name_field: str = "name") -> Json:
        given, _, surname = (self.name or "").partition(" ")
        name = {name_field: present(given_name=given, surname=surname)}
        return {id_field: self.id} | present(email_address=self.email, **name)


@dataclass(slots=True, eq=False)
class Unit:
    """A purchase unit. `extras` has the parts of its breakdown that are not its items'."""

    reference_id: str = "default"
    items: Sequence[Json] = ()
    extras: Mapping[str, int] = field(default_factory=dict)
    captures: list["Capture"] = field(default_factory=list)

    def render(self) -> Json:
        first, currency = self.captures[0], self.captures[0].currency
        goods, tax = (
            sum(item.get(part, 0) * item.get("quantity", 1) for item in self.items)
            for part in ("unit_amount", "tax")
        )
        parts = present(tax_total=tax) | present(**self.extras)
        extra = sum(-part if name.endswith("discount") else part for name, part in parts.items())
        if not self.items:
            goods = sum(one.amount for one in self.captures) - extra
        amount = money(goods + extra, currency)
        if self.items or parts:
            parts = {"item_total": goods, **parts}
            amount["breakdown"] = {name: money(part, currency) for name, part in parts.items()}
        items = [
            {"name": "Item", **item, "quantity": str(item.get("quantity", 1))}
            | {part: money(item[part], currency) for part in ("unit_amount", "tax") if part in item}
            for item in self.items
        ]
        return present(
            reference_id=self.reference_id,
            amount=amount,
            invoice_id=first.invoice_id,
            custom_id=first.custom_id,
            items=items,
            payments=present(
                captures=[capture.render_in_order() for capture in self.captures],
                refunds=[one.render() for capture in self.captures for one in capture.refunds],
            ),
        )


@dataclass(slots=True, kw_only=True, eq=False)
class Order(Row):
    kind = "order"
    units: list[Unit] = field(default_factory=lambda: [Unit()])
    last_digits: str = "1111"

    @property
    def first_capture(self) -> "Capture":
        return self.units[0].captures[0]

    def render(self) -> Json:
        payer = self.first_capture.payer
        card = {"card": {"last_digits": self.last_digits, "brand": "VISA", "type": "CREDIT"}}
        address = present(address=payer and present(country_code=payer.country))
        return present(
            id=self.id,
            intent="AUTHORIZE" if any(unit.captures[1:] for unit in self.units) else "CAPTURE",
            status="COMPLETED",
            payer=payer and payer.render("payer_id") | address,
            payment_source={"paypal": payer.render("account_id")} if payer else card,
            purchase_units=[unit.render() for unit in self.units],
            create_time=rfc3339(self.created),
            links=[link("self", f"/v2/checkout/orders/{self.id}")],
        )


@dataclass(slots=True, kw_only=True, eq=False)
class Transaction(Row):
    kind = "transaction"
    amount: int
    currency: str
    status: str
    payer: Account | None = None
    invoice_id: str | None = None
    custom_id: str | None = None
    updated: int = 0

    def render(self) -> Json:
        return present(
            id=self.id,
            status=self.status,
            status_details=self.status == "PENDING" and {"reason": "ECHECK"},
            amount=money(self.amount, self.currency),
            invoice_id=self.invoice_id,
            custom_id=self.custom_id,
            create_time=rfc3339(self.created),
            update_time=rfc3339(max(self.created, self.updated)),
        )


@dataclass(slots=True, kw_only=True, eq=False)
class Capture(Transaction):
    kind = "capture"
    order: Order | None = None
    new_refund_status: str = "COMPLETED"
    refunds: list["Refund"] = field(default_factory=list)

    @property
    def refunded(self) -> int:
        return sum(one.amount for one in self.refunds if one.status in ("COMPLETED", "PENDING"))

    def render_in_order(self) -> Json:
        shown, path = Transaction.render(self), f"/v2/payments/captures/{self.id}"
        if refunded := self.refunded:
            shown["status"] = "REFUNDED" if refunded == self.amount else "PARTIALLY_REFUNDED"
        up = [link("up", f"/v2/checkout/orders/{self.order.id}")] if self.order else []
        return shown | {
            "links": [link("self", path), link("refund", f"{path}/refund", "POST"), *up]
        }

    def render(self) -> Json:
        related = self.order and {"related_ids": {"order_id": self.order.id}}
        return self.render_in_order() | present(payee=dict(MERCHANT), supplementary_data=related)


@dataclass(slots=True, kw_only=True, eq=False)
class Refund(Transaction):
    kind = "refund"
    capture: Capture
    note: str | None
    running_total: int

    def render(self) -> Json:
        return Transaction.render(self) | present(
            note_to_payer=self.note,
            seller_payable_breakdown={
                "gross_amount": money(self.amount, self.currency),
                "total_refunded_amount": money(self.running_total, self.currency),
            },
            payer=dict(MERCHANT),
            links=[
                link("self", f"/v2/payments/refunds/{self.id}"),
                link("up", f"/v2/payments/captures/{self.capture.id}"),
            ],
        )


@dataclass(slots=True, kw_only=True, eq=False)
class Dispute(Row):
    kind = "dispute"
    capture_id: str
    amount: int
    currency: str
    status: str
    stage: str
    outcome: str | None

    def render_in_list(self) -> Json:
        return present(
            dispute_id=self.id,
            create_time=rfc3339(self.created),
            update_time=rfc3339(self.created),
            reason="MERCHANDISE_OR_SERVICE_NOT_RECEIVED",
            status=self.status,
            dispute_amount=money(self.amount, self.currency),
            dispute_life_cycle_stage=self.stage,
            links=[link("self", f"/v1/customer/disputes/{self.id}")],
        )

    def render(self) -> Json:
        return self.render_in_list() | present(
            disputed_transactions=[{"seller_transaction_id": self.capture_id}],
            dispute_outcome=present(outcome_code=self.outcome),
        )
