"""Test payments at Adyen, and the webhook that Adyen would send of each."""

import base64
import hmac
import json
import secrets
from collections.abc import Mapping

from gateway.processors.adyen.settings import AdyenSettings
from gateway.tools.selftest.checks import Blocked, Skipped
from gateway.tools.selftest.till import (
    Answer,
    Buyer,
    Json,
    Refund,
    Sale,
    Tender,
    Till,
    setting_up,
    unique,
)

Params = Mapping[str, object]

# The adapter's.
API_VERSION = "v72"
# The test platform takes these in place of encrypted ones.
_CARD = {
    "type": "scheme",
    "encryptedCardNumber": "test_4111111111111111",
    "encryptedExpiryMonth": "test_03",
    "encryptedExpiryYear": "test_2030",
    "encryptedSecurityCode": "test_737",
    "holderName": "Self Test",
}
_REFUSAL_TYPES = ("configuration", "security", "validation")


class AdyenTill(Till):
    api_version = API_VERSION
    label_length = 80
    merchant_account: str

    # Calls.

    async def open(self) -> None:
        settings = self._target.settings
        assert isinstance(settings, AdyenSettings)
        self.merchant_account = settings.merchant_account
        self.webhook_secret = secrets.token_hex(32)
        answer = await self.try_post("paymentMethods", {})
        if answer.body.get("errorCode") == "901":
            raise Blocked(f"The key does not reach the merchant account {self.merchant_account}.")
        self._permitted(answer).accepted()

    async def _credentials(self) -> Mapping[str, str]:
        return {"X-API-Key": self._target.key}

    async def post(self, path: str, fields: Params, key: str | None = None) -> Answer:
        return self._permitted(await self.try_post(path, fields, key))

    async def try_post(
        self, path: str, fields: Params, key: str | None = None, *, api_key: str | None = None
    ) -> Answer:
        """A 401 or a 403 is an answer like any other."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": key or unique()}
        if api_key:
            headers["X-API-Key"] = api_key
        body = json.dumps({"merchantAccount": self.merchant_account, **fields})
        return await self._answer_to("POST", f"/{API_VERSION}/{path}", headers, body)

    def money(self, amount: int) -> Params:
        return {"currency": self.currency, "value": amount}

    # Setting the scene.

    async def sell(
        self, amount: int, tender: Tender = Tender.CARD, buyer: Buyer | None = None
    ) -> Sale:
        if tender is not Tender.CARD:
            raise Skipped("Only a webhook would tell what became of such a payment.")
        buyer, order = buyer or await self.add_buyer(), unique()
        fields = {
            "amount": self.money(amount),
            "paymentMethod": _CARD,
            "reference": order,
            "returnUrl": "https://example.com/",
            "shopperEmail": buyer.email,
            "shopperReference": buyer.id,
        }
        with setting_up("take a Visa payment"):
            payment = (await self.post("payments", fields)).accepted()
        if payment["resultCode"] != "Authorised":
            why = payment.get("refusalReason", "no reason given")
            raise Blocked(f"The test payment ended as {payment['resultCode']} ({why}).")
        return Sale(payment["pspReference"], amount, buyer, order)

    async def ask_for_refund(
        self, sale: Sale, amount: int, *, key: str | None = None, label: str | None = None
    ) -> Answer:
        fields = {"amount": self.money(amount), "reference": label or "selftest"}
        return await self.post(f"payments/{sale.id}/refunds", fields, key)

    def authorisation(self, sale: Sale) -> Params:
        """The webhook, signed with a key that only this run has."""
        signed = (
            *(sale.id, "", self.merchant_account, sale.order),
            *(str(sale.amount), self.currency, "AUTHORISATION", "true"),
        )
        digest = hmac.digest(
            bytes.fromhex(self.webhook_secret), ":".join(signed).encode(), "sha256"
        )
        item = {
            "additionalData": {
                "hmacSignature": base64.b64encode(digest).decode(),
                "shopperEmail": sale.buyer.email,
                "shopperReference": sale.buyer.id,
            },
            "amount": self.money(sale.amount),
            "eventCode": "AUTHORISATION",
            "merchantAccountCode": self.merchant_account,
            "merchantReference": sale.order,
            "pspReference": sale.id,
            "success": "true",
        }
        return {"live": "false", "notificationItems": [{"NotificationRequestItem": item}]}

    # Reading answers.

    def refund_in(self, answer: Answer) -> Refund:
        made = answer.accepted()
        amount, label = made["amount"]["value"], made.get("reference") or ""
        return Refund(made["pspReference"], amount, "pending", label)

    def is_refusal(self, answer: Answer) -> bool:
        is_documented = answer.body.get("errorType") in _REFUSAL_TYPES
        return answer.status in (400, 403, 422) and is_documented and "errorCode" in answer.body

    def _is_about_form(self, body: Json) -> bool:
        return body.get("errorCode") == "702"

    def _complaint(self, body: Json) -> str:
        words = (body.get(name) for name in ("errorType", "errorCode", "message"))
        return ", ".join(str(word).rstrip(".") for word in words if word)
