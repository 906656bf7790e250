"""Test payments at PayPal. Only a card can pay there without a person at a browser."""

import base64
import json
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from urllib.parse import urlencode

from gateway.domain.time import iso, system_clock
from gateway.processors.paypal.settings import PayPalSettings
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
    setting_up,
    unique,
)

Params = Mapping[str, object]

CAPTURES, REFUNDS, ORDERS = "/v2/payments/captures", "/v2/payments/refunds", "/v2/checkout/orders"
CARD_FEATURE = "Advanced Credit and Debit Card Payments"
# One of the numbers that PayPal documents for its Sandbox.
_CARD = {"number": "4012888888881881", "security_code": "123", "name": "Self Test"}
_CANNOT_MAKE = {
    Tender.DISPUTED_CARD: "a dispute",
    Tender.SLOW_TO_REFUND: "a refund that stays pending",
    Tender.BANK_DEBIT: "an eCheck",
}
_ENDED: dict[str, RefundState] = {
    "COMPLETED": "succeeded",
    "FAILED": "failed",
    "CANCELLED": "failed",
}


class PayPalTill(Till):
    api_version = "v2"
    label_length = 127
    # It lasts for hours, and so outlives a run.
    _token = ""

    # Calls.

    async def open(self) -> None:
        settings = self._target.settings
        assert isinstance(settings, PayPalSettings)
        basic = base64.b64encode(f"{settings.client_id}:{self._target.key}".encode()).decode()
        headers = {
            "Authorization": f"Basic {basic}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        grant = "grant_type=client_credentials"
        answer = await self._call("POST", "/v1/oauth2/token", headers, grant)
        self._token = answer.accepted()["access_token"]

    async def _credentials(self) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {self._token}"}

    async def ask(self, path: str, params: Params | None = None) -> Answer:
        return await self._call("GET", f"{path}?{urlencode(params)}" if params else path, {})

    async def ask_with_token(self, path: str, token: str) -> Answer:
        return await self._answer_to("GET", path, {"Authorization": f"Bearer {token}"})

    async def get(self, collection: str, object_id: str) -> Json:
        return (await self.ask(f"{collection}/{object_id}")).accepted()

    async def search_refunds(self, start: datetime, end: datetime) -> Answer:
        params = {"start_date": iso(start), "end_date": iso(end), "transaction_type": "T1107"}
        return await self.ask("/v1/reporting/transactions", params | {"page_size": "500"})

    async def _post(self, path: str, fields: Params, key: str) -> Answer:
        headers = {
            "Content-Type": "application/json",
            "PayPal-Request-Id": key,
            "Prefer": "return=representation",
        }
        return await self._answer_to("POST", path, headers, json.dumps(fields))

    def money(self, amount: int) -> Params:
        return {"value": str(Decimal(amount).scaleb(-2)), "currency_code": self.currency}

    # Setting the scene.

    async def sell(
        self, amount: int, tender: Tender = Tender.CARD, buyer: Buyer | None = None
    ) -> Sale:
        if tender is not Tender.CARD:
            raise Skipped(f"A test card cannot bring about {_CANNOT_MAKE[tender]}.")
        with setting_up("take a card payment"):
            return await self.sell_for(self.money(amount))

    async def sell_for(self, money: Params) -> Sale:
        """The sale's `order` is PayPal's own."""
        fields = {
            "intent": "CAPTURE",
            "purchase_units": [
                {"amount": money, "description": "Refund Gateway self-test", "invoice_id": unique()}
            ],
            "payment_source": {"card": _CARD | {"expiry": f"{system_clock().year + 2}-01"}},
        }
        answer = await self._post(ORDERS, fields, unique())
        if any(issue.endswith("NOT_ENABLED_FOR_CARD_PROCESSING") for issue in issues_in(answer)):
            raise Blocked(
                f'The app lacks the feature "{CARD_FEATURE}". The gateway does not need it, but '
                "the self-test pays by card."
            )
        order = self._permitted(answer).accepted()
        if order["status"] != "COMPLETED":
            raise Blocked(f"The test order {order['id']} is {order['status']}.")
        (capture,) = order["purchase_units"][0]["payments"]["captures"]
        if capture["status"] != "COMPLETED":
            why = capture.get("status_details", {}).get("reason", "no reason given")
            raise Blocked(f"The test payment {capture['id']} is {capture['status']} ({why}).")
        return Sale(capture["id"], _minor(capture), await self.add_buyer(), order["id"])

    async def ask_for_refund(
        self, sale: Sale, amount: int, *, key: str | None = None, label: str | None = None
    ) -> Answer:
        return await self.ask_to_refund(sale, self.money(amount), key=key, label=label)

    async def ask_to_refund(
        self, sale: Sale, money: Params, *, key: str | None = None, label: str | None = None
    ) -> Answer:
        """As with the gateway's, a call has the label of another only if it repeats it."""
        key = key or unique()
        fields = {"amount": money, "invoice_id": label or key}
        return self._permitted(await self._post(f"{CAPTURES}/{sale.id}/refund", fields, key))

    # What PayPal holds.

    async def listed_on_order(self, sale: Sale) -> list[Json]:
        (unit,) = (await self.get(ORDERS, sale.order))["purchase_units"]
        return list(unit["payments"].get("refunds") or ())

    async def refunds_of(self, sale: Sale) -> list[Refund]:
        return list(map(_refund, await self.listed_on_order(sale)))

    # Reading answers.

    def refund_in(self, answer: Answer) -> Refund:
        return _refund(answer.accepted())

    def is_refusal(self, answer: Answer) -> bool:
        return (answer.status, answer.body.get("name")) == (422, "UNPROCESSABLE_ENTITY")

    def _is_about_form(self, body: Json) -> bool:
        return body.get("name") == "INVALID_REQUEST"

    def _complaint(self, body: Json) -> str:
        details = [one for one in body.get("details") or () if isinstance(one, Json)]
        words = [
            *(body.get(name) for name in ("name", "error", "error_description")),
            *(one.get(name) for one in details for name in ("issue", "description")),
            None if details else body.get("message"),
        ]
        said = ", ".join(str(word).rstrip(".") for word in words if word)
        return said.replace(self._token, "[hidden]") if self._token else said


def issues_in(answer: Answer) -> list[str]:
    return [detail["issue"] for detail in answer.body.get("details") or ()]


def capture_of(refund: Json) -> str | None:
    ups = (link["href"] for link in refund.get("links") or () if link["rel"] == "up")
    return next((href.rpartition("/")[2] for href in ups), None)


def _minor(found: Json) -> int:
    return int(Decimal(found["amount"]["value"]).scaleb(2))


def _refund(made: Json) -> Refund:
    state = _ENDED.get(made["status"], "pending")
    return Refund(made["id"], _minor(made), state, made.get("invoice_id") or "")
