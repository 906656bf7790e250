"""Test payments at Stripe. The payment methods are those of docs.stripe.com/testing."""

from collections.abc import Mapping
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
API_VERSION = "2026-12-16.endive"
# The last version under which a partial capture leaves a refund behind.
BEFORE_BASIL = "2025-02-24.acacia"

VISA = "pm_card_visa"
DEFAULT_CARD = {"payment_method": VISA, "invoice_settings[default_payment_method]": VISA}
INQUIRY_CARD = "pm_card_createDisputeInquiry"
FAILING_REFUND_CARD = "pm_card_refundFail"
_CARDS = {
    Tender.CARD: VISA,
    Tender.DISPUTED_CARD: "pm_card_createDispute",
    Tender.SLOW_TO_REFUND: "pm_card_pendingRefund",
}
# It stays unsettled for at least three minutes.
_SEPA_DEBIT = {
    "payment_method": "pm_successDelayed_at",
    "currency": "eur",
    "allowed_payment_method_types[]": "sepa_debit",
    "mandate_data[customer_acceptance][type]": "offline",
}
# Otherwise an account that accepts methods which redirect must give a `return_url`.
_NO_REDIRECTS = {
    "automatic_payment_methods[enabled]": "true",
    "automatic_payment_methods[allow_redirects]": "never",
}
_ENDED: dict[str, RefundState] = {
    "succeeded": "succeeded",
    "failed": "failed",
    "canceled": "failed",
}
# How the codes of errors begin.
_OF_FORM = ("parameter", "resource_missing")


class StripeTill(Till):
    api_version = API_VERSION
    label_length = 500

    # Calls.

    async def ask(self, path: str, params: Params | None = None) -> Answer:
        query = f"?{urlencode(params, doseq=True)}" if params else ""
        return await self._call("GET", f"/v1/{path}{query}", {"Stripe-Version": API_VERSION})

    async def get(self, path: str, params: Params | None = None) -> Json:
        return (await self.ask(path, params)).accepted()

    async def listed(self, path: str, params: Params) -> list[Json]:
        return list((await self.get(path, {"limit": 100, **params}))["data"])

    async def post(
        self, path: str, params: Params, *, key: str | None = None, version: str = API_VERSION
    ) -> Answer:
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Idempotency-Key": key or unique(),
            "Stripe-Version": version,
        }
        return await self._call("POST", f"/v1/{path}", headers, urlencode(params, doseq=True))

    async def delete(self, path: str, params: Params | None = None) -> Answer:
        query = f"?{urlencode(params)}" if params else ""
        return await self._call("DELETE", f"/v1/{path}{query}", {"Stripe-Version": API_VERSION})

    async def open(self) -> None:
        await self.listed("refunds", {"limit": 1})

    # Setting the scene.

    async def add_buyer(self, params: Params | None = None) -> Buyer:
        email = new_email()
        with setting_up("make a customer"):
            made = await self.post("customers", {"email": email, **(params or {})})
            return Buyer(made.accepted()["id"], email)

    async def sell(
        self, amount: int, tender: Tender = Tender.CARD, buyer: Buyer | None = None
    ) -> Sale:
        buyer = buyer or await self.add_buyer()
        if tender is Tender.BANK_DEBIT:
            with setting_up("take a SEPA debit, which the account must have turned on", Skipped):
                return await self._confirm(amount, buyer, _SEPA_DEBIT)
        if tender is Tender.AUTHORISED_ONLY:
            return await self._charge(amount, buyer, VISA, {"capture_method": "manual"})
        return await self._charge(amount, buyer, _CARDS[tender], {})

    async def sell_on(self, card: str, amount: int) -> Sale:
        return await self._charge(amount, await self.add_buyer(), card, {})

    async def sell_in_part(self, amount: int, captured: int, version: str) -> Sale:
        """With nothing `captured`, the authorisation is cancelled."""
        buyer, manual = await self.add_buyer(), {"capture_method": "manual"}
        sale = await self._charge(amount, buyer, VISA, manual, version)
        intent = f"payment_intents/{(await self.charge_of(sale))['payment_intent']}"
        step, params = ("capture", {"amount_to_capture": captured}) if captured else ("cancel", {})
        with setting_up(f"{step} a payment"):
            (await self.post(f"{intent}/{step}", params, version=version)).accepted()
        return sale

    async def bill(self, amount: int) -> Json:
        """An open invoice, which Stripe does not collect by itself."""
        buyer = await self.add_buyer(DEFAULT_CARD)
        line = {"lines[0][amount]": amount, "lines[0][description]": "Self-test"}
        with setting_up("make an invoice"):
            draft = {"customer": buyer.id, "currency": "usd", "auto_advance": "false"}
            path = f"invoices/{(await self.post('invoices', draft)).accepted()['id']}"
            (await self.post(f"{path}/add_lines", line)).accepted()
            return (await self.post(f"{path}/finalize", {})).accepted()

    async def sell_on_invoice(self, amount: int) -> Json:
        """The invoice, paid by card."""
        invoice = await self.bill(amount)
        with setting_up("pay an invoice"):
            return (await self.post(f"invoices/{invoice['id']}/pay", {})).accepted()

    async def win_dispute(self, sale: Sale) -> None:
        evidence = {"evidence[uncategorized_text]": "winning_evidence", "submit": "true"}
        dispute = await self.dispute_of(sale)
        with setting_up("answer a dispute"):
            (await self.post(f"disputes/{dispute['id']}", evidence)).accepted()

        async def is_won() -> bool:
            return bool((await self.dispute_of(sale))["status"] == "won")

        await self.wait.until(f"the dispute of {sale.id} to be won", is_won)

    async def _charge(
        self, amount: int, buyer: Buyer, card: str, params: Params, version: str = API_VERSION
    ) -> Sale:
        with setting_up(f"take a payment on {card}"):
            params = {"payment_method": card, "currency": "usd", **_NO_REDIRECTS, **params}
            return await self._confirm(amount, buyer, params, version)

    async def _confirm(
        self, amount: int, buyer: Buyer, params: Params, version: str = API_VERSION
    ) -> Sale:
        order = unique()
        params = {
            "amount": amount,
            "customer": buyer.id,
            "description": "Refund Gateway self-test",
            "metadata[order_id]": order,
            "confirm": "true",
            **params,
        }
        intent = (await self.post("payment_intents", params, version=version)).accepted()
        if not intent["latest_charge"]:
            raise Blocked(f"The test payment {intent['id']} is `{intent['status']}`, and unpaid.")
        return Sale(intent["latest_charge"], amount, buyer, order)

    async def ask_for_refund(
        self, sale: Sale, amount: int, *, key: str | None = None, label: str | None = None
    ) -> Answer:
        params = {"charge": sale.id, "amount": amount, "metadata[selftest]": label or "selftest"}
        return await self.post("refunds", params, key=key)

    # What Stripe holds.

    async def charge_of(self, sale: Sale) -> Json:
        return await self.get(f"charges/{sale.id}")

    async def dispute_of(self, sale: Sale) -> Json:
        disputes = await self.wait.until(
            f"a dispute of {sale.id}", lambda: self.listed("disputes", {"charge": sale.id})
        )
        return disputes[0]

    async def refunds_of(self, sale: Sale) -> list[Refund]:
        return list(map(_refund, await self.listed("refunds", {"charge": sale.id})))

    async def refunded(self, sale: Sale) -> int:
        return int((await self.charge_of(sale))["amount_refunded"])

    async def is_disputed(self, sale: Sale) -> bool:
        return bool(await self.listed("disputes", {"charge": sale.id}))

    async def is_settled(self, sale: Sale) -> bool:
        """By the intent's word, since the charge's is what the gateway goes by."""
        intent = await self.get(f"payment_intents/{(await self.charge_of(sale))['payment_intent']}")
        return bool(intent["status"] != "processing")

    async def search(self, kind: str, query: str, params: Params | None = None) -> list[Json]:
        return await self.listed(f"{kind}s/search", {"query": query, **(params or {})})

    async def is_searchable(self, sale: Sale) -> bool:
        return bool(
            await self.search("customer", f'email:"{sale.buyer.email}"')
            and await self.search("charge", f'metadata["order_id"]:"{sale.order}"')
        )

    # Reading answers.

    def refund_in(self, answer: Answer) -> Refund:
        return _refund(answer.accepted())

    def is_refusal(self, answer: Answer) -> bool:
        kind = answer.body.get("error", {}).get("type")
        return answer.status in (400, 402, 404) and kind in ("invalid_request_error", "card_error")

    def is_key_conflict(self, answer: Answer) -> bool:
        return bool(answer.body.get("error", {}).get("type") == "idempotency_error")

    def _is_about_form(self, body: Json) -> bool:
        error = body.get("error")
        return isinstance(error, Json) and str(error.get("code")).startswith(_OF_FORM)

    def _complaint(self, body: Json) -> str:
        error = body.get("error")
        return str(error.get("message", "")).rstrip(".") if isinstance(error, Json) else ""


def _refund(made: Json) -> Refund:
    label = " ".join((made["metadata"] or {}).values())
    return Refund(made["id"], made["amount"], _ENDED.get(made["status"], "pending"), label)
