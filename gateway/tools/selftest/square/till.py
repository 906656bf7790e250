"""Test payments at Square. The tokens and amounts are those that its Sandbox documents."""

import json
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlencode

from gateway.tools.selftest.checks import Blocked, Skipped
from gateway.tools.selftest.till import (
    Answer,
    Buyer,
    Json,
    Refund,
    RefundState,
    Sale,
    Tender,
    Till,
    new_email,
    setting_up,
    unique,
)

Params = Mapping[str, object]

# The adapter's.
API_VERSION = "2026-11-18"
# A payment of 8801 to 8809 is disputed. This one is "not as described".
_DISPUTED_AMOUNT = 8805
_ENDED: dict[str, RefundState] = {
    "COMPLETED": "succeeded",
    "FAILED": "failed",
    "REJECTED": "failed",
}
_REFUSALS = ("INVALID_REQUEST_ERROR", "PAYMENT_METHOD_ERROR", "REFUND_ERROR")
# How the codes of errors begin.
_OF_FORM = ("MISSING_REQUIRED", "UNKNOWN_", "EXPECTED_")


class SquareTill(Till):
    api_version = API_VERSION
    label_length = 192
    # The main one, which takes the payments.
    location_id: str

    # Calls.

    async def ask(self, path: str, params: Params | None = None) -> Answer:
        query = f"?{urlencode(params)}" if params else ""
        return await self._call("GET", f"/v2/{path}{query}", {"Square-Version": API_VERSION})

    async def get(self, kind: str, object_id: str) -> Json:
        found: Json = (await self.ask(f"{kind}s/{object_id}")).accepted()[kind]
        return found

    async def listed(self, kind: str, params: Params) -> list[Json]:
        return [one async for page in self.pages(kind, params) for one in page]

    async def pages(self, kind: str, params: Params) -> AsyncIterator[list[Json]]:
        cursor: Params = {}
        while True:
            page = (await self.ask(f"{kind}s", {**params, **cursor})).accepted()
            yield page.get(f"{kind}s") or []
            if page.get("cursor") in (None, "", cursor.get("cursor")):
                return
            cursor = {"cursor": page["cursor"]}

    async def post(self, path: str, fields: Params) -> Answer:
        headers = {"Content-Type": "application/json", "Square-Version": API_VERSION}
        return await self._call("POST", f"/v2/{path}", headers, json.dumps(fields))

    async def open(self) -> None:
        location = await self.get("location", "main")
        self.location_id, self.currency = location["id"], location["currency"]

    def money(self, amount: int) -> Params:
        return {"amount": amount, "currency": self.currency}

    # Setting the scene.

    async def add_buyer(self) -> Buyer:
        email = new_email()
        with setting_up("make a customer"):
            fields = {"idempotency_key": unique(), "email_address": email}
            return Buyer((await self.post("customers", fields)).accepted()["customer"]["id"], email)

    async def sell(
        self, amount: int, tender: Tender = Tender.CARD, buyer: Buyer | None = None
    ) -> Sale:
        buyer = buyer or await self.add_buyer()
        if tender is Tender.BANK_DEBIT:
            with setting_up("take a bank payment, which only US sellers can", Skipped):
                return await self._pay(amount, buyer, {"source_id": "bnon:bank-nonce-ok"})
        if tender is Tender.DISPUTED_CARD:
            amount = _DISPUTED_AMOUNT
        # Any refund may be slow, so that tender needs nothing.
        return await self.sell_with(
            amount, buyer, {"autocomplete": tender is not Tender.AUTHORISED_ONLY}
        )

    async def sell_with(self, amount: int, buyer: Buyer, fields: Params) -> Sale:
        with setting_up("take a card payment"):
            return await self._pay(amount, buyer, {"source_id": "cnon:card-nonce-ok", **fields})

    async def _pay(self, amount: int, buyer: Buyer, fields: Params) -> Sale:
        order = unique()
        fields = {
            "idempotency_key": unique(),
            "amount_money": self.money(amount),
            "customer_id": buyer.id,
            "location_id": self.location_id,
            "note": "Refund Gateway self-test",
            "reference_id": order,
            **fields,
        }
        payment = (await self.post("payments", fields)).accepted()["payment"]
        if payment["status"] in ("FAILED", "CANCELED"):
            raise Blocked(f"The test payment {payment['id']} is {payment['status']}.")
        return Sale(payment["id"], amount, buyer, order)

    async def ask_for_refund(
        self,
        sale: Sale,
        amount: int,
        *,
        key: str | None = None,
        label: str | None = None,
        version: str | None = None,
    ) -> Answer:
        fields = {
            # As long as the gateway's.
            "idempotency_key": (key or unique()).ljust(43, "0"),
            "payment_id": sale.id,
            "amount_money": self.money(amount),
            "reason": label or "selftest",
            **({"payment_version_token": version} if version else {}),
        }
        return await self.post("refunds", fields)

    # What Square holds.

    async def payment_of(self, sale: Sale) -> Json:
        return await self.get("payment", sale.id)

    async def refunds_of(self, sale: Sale) -> list[Refund]:
        ids = (await self.payment_of(sale)).get("refund_ids") or ()
        return [_refund(await self.get("refund", refund_id)) for refund_id in ids]

    async def refunded(self, sale: Sale) -> int:
        return int((await self.payment_of(sale)).get("refunded_money", {}).get("amount", 0))

    async def dispute_of(self, sale: Sale) -> Json | None:
        for dispute in await self.listed("dispute", {"location_id": self.location_id}):
            if (dispute.get("disputed_payment") or {}).get("payment_id") == sale.id:
                return dispute
        return None

    async def is_disputed(self, sale: Sale) -> bool:
        return await self.dispute_of(sale) is not None

    async def is_settled(self, sale: Sale) -> bool:
        return bool((await self.payment_of(sale))["status"] != "PENDING")

    async def customers_with(self, email: str) -> list[str]:
        query = {"query": {"filter": {"email_address": {"exact": email}}}}
        found = (await self.post("customers/search", query)).accepted()
        return [customer["id"] for customer in found.get("customers") or ()]

    async def is_listed(self, sale: Sale) -> bool:
        since = (await self.payment_of(sale))["created_at"]
        params = {"location_id": self.location_id, "begin_time": since}
        return any(one["id"] == sale.id for one in await self.listed("payment", params))

    async def is_searchable(self, sale: Sale) -> bool:
        return bool(await self.customers_with(sale.buyer.email)) and await self.is_listed(sale)

    # Reading answers.

    def refund_in(self, answer: Answer) -> Refund:
        return _refund(answer.accepted()["refund"])

    def is_refusal(self, answer: Answer) -> bool:
        categories = {error["category"] for error in answer.body.get("errors") or ()}
        return answer.status in (400, 402, 404) and bool(categories) and categories <= {*_REFUSALS}

    def is_key_conflict(self, answer: Answer) -> bool:
        return "IDEMPOTENCY_KEY_REUSED" in codes_in(answer)

    def _is_about_form(self, body: Json) -> bool:
        errors = [error for error in body.get("errors") or () if isinstance(error, Json)]
        return any(str(error.get("code")).startswith(_OF_FORM) for error in errors)

    def _complaint(self, body: Json) -> str:
        errors = [error for error in body.get("errors") or () if isinstance(error, Json)]
        return "; ".join(f"{e.get('code')}, {e.get('detail')}".rstrip(".") for e in errors)


def codes_in(answer: Answer) -> list[str]:
    return [error["code"] for error in answer.body.get("errors") or ()]


def _refund(made: Json) -> Refund:
    state = _ENDED.get(made["status"], "pending")
    return Refund(made["id"], made["amount_money"]["amount"], state, made.get("reason") or "")
