"""A PayPal merchant: its records, its clock, the rules of a refund, and its events."""

import random
from collections.abc import Callable
from typing import Any

from gateway.sandbox.messages import Json
from gateway.sandbox.paypal.errors import ApiError
from gateway.sandbox.paypal.money import read_money
from gateway.sandbox.paypal.records import (
    Account,
    Capture,
    Dispute,
    Order,
    Refund,
    Transaction,
    rfc3339,
)
from gateway.sandbox.table import IndexedTable, R
from gateway.sandbox.webhooks import Outbox

_EVENT_TYPES = {
    "COMPLETED": "PAYMENT.CAPTURE.REFUNDED",
    "PENDING": "PAYMENT.REFUND.PENDING",
    "FAILED": "PAYMENT.REFUND.FAILED",
}


def get(table: IndexedTable[R], record_id: str) -> R:
    if (record := table.find(record_id)) is None:
        raise ApiError(404, "INVALID_RESOURCE_ID", f"{table.kind}_id")
    return record


class Merchant:
    def __init__(self, clock: Callable[[], float], seed: int | None, search_lag: float) -> None:
        self.clock, self.search_lag = clock, search_lag
        self.accounts = IndexedTable(Account)
        self.orders = IndexedTable(Order)
        self.captures = IndexedTable(Capture)
        self.refunds = IndexedTable(Refund)
        self.transactions = IndexedTable(Transaction)
        self.disputes = IndexedTable(Dispute, "capture_id")
        self.outbox = Outbox()
        self.blocks_duplicate_invoices = True
        self._invoice_ids: set[str] = set()
        self._random = random.Random(seed)
        self.signing_key = self.new_id()

    def new_id(self, length: int = 17) -> str:
        """Nothing in an id tells a capture from a refund or an order."""
        return "".join(self._random.choices("23456789ABCDEFGHJKLMNPQRSTUVWXYZ", k=length))

    def stamp(self, created: float | None = None, length: int = 17) -> Json:
        """A new record's id and time."""
        when = self.clock() if created is None else created
        return {"id": self.new_id(length), "created": int(when)}

    def capture(self, order: Order | None, created: float | None = None, **fields: Any) -> Capture:
        capture = Capture(**self.stamp(created), order=order, **fields)
        if order:
            order.units[-1].captures.append(capture)
            if order.id not in self.orders:
                self.orders.add(order)
        self.transactions.add(capture)
        return self.captures.add(capture)

    def refund(
        self, capture: Capture, body: Json, created: float | None = None, status: str | None = None
    ) -> Refund:
        amount, currency = capture.amount - capture.refunded, capture.currency
        if "amount" in body:
            amount, currency = read_money(body["amount"])
        if issue := self._obstacle(capture, amount, currency, body.get("invoice_id")):
            raise ApiError(422, issue)
        refund = Refund(
            **self.stamp(created),
            capture=capture,
            amount=amount,
            currency=currency,
            status=status or capture.new_refund_status,
            payer=capture.payer,
            invoice_id=body.get("invoice_id", capture.invoice_id),
            custom_id=body.get("custom_id", capture.custom_id),
            note=body.get("note_to_payer"),
            running_total=capture.refunded + amount,
        )
        if "invoice_id" in body and self.blocks_duplicate_invoices:
            self._invoice_ids.add(body["invoice_id"])
        capture.refunds.append(refund)
        self.transactions.add(refund)
        for news in dict.fromkeys(("COMPLETED", refund.status)):
            self.announce(refund, news)
        return self.refunds.add(refund)

    def announce(self, refund: Refund, status: str) -> None:
        if status in _EVENT_TYPES:
            event = {
                "id": f"WH-{self.new_id()}-{self.new_id()}",
                "event_version": "1.0",
                "create_time": rfc3339(int(self.clock())),
                "resource_type": "refund",
                "resource_version": "2.0",
                "event_type": _EVENT_TYPES[status],
                "resource": refund.render(),
            }
            self.outbox.add(event)

    def _obstacle(
        self, capture: Capture, amount: int, currency: str, invoice_id: str | None
    ) -> str | None:
        left = capture.amount - capture.refunded
        stages = {
            dispute.stage
            for dispute in self.disputes.where("capture_id", capture.id)
            if dispute.status != "RESOLVED"
            or (dispute.stage != "INQUIRY" and dispute.outcome == "RESOLVED_BUYER_FAVOUR")
        }
        issues = {
            "PENDING_CAPTURE": capture.status == "PENDING",
            "REFUND_NOT_ALLOWED": capture.status == "DECLINED",
            "REFUND_CAPTURE_CURRENCY_MISMATCH": currency != capture.currency,
            "CAPTURE_FULLY_REFUNDED": left == 0,
            "REFUND_AMOUNT_EXCEEDED": amount > left,
            "REFUND_NOT_PERMITTED_DUE_TO_CHARGEBACK": stages - {"INQUIRY"},
            "TRANSACTION_DISPUTED": stages and amount < left,
            "DUPLICATE_INVOICE_ID": invoice_id in self._invoice_ids,
        }
        return next((issue for issue, applies in issues.items() if applies), None)
