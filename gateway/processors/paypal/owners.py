"""Follows a capture, a refund or an order to the account or the address that paid."""

from dataclasses import dataclass

from gateway.domain.kinds import Kind
from gateway.domain.payments import Payer
from gateway.processors.base import failing_closed
from gateway.processors.owners import Json
from gateway.processors.paypal import objects, refunds
from gateway.processors.paypal.payments import Payments


@dataclass(frozen=True, slots=True)
class PayPalOwners:
    payments: Payments

    def kind_named(self, asked: Kind, object_id: str) -> str:
        return "capture"

    async def payer_of(
        self, kind: str, object_id: str, account: str | None, within: str | None = None
    ) -> Payer | None:
        api = self.payments.api
        with failing_closed(self.payments.processor_id, "PayPal", "Whose this is"):
            if kind == "order":
                found = await api.retrieve(objects.ORDERS, object_id)
                return objects.Order.model_validate(found).who_paid() if found else None
            if kind == "refund":
                if (found := await api.retrieve(objects.REFUNDS, object_id)) is None:
                    return None
                return await self._of_capture(refunds.as_remote(found).payment_id or "") or Payer()
            return await self._of_capture(object_id)

    async def _of_capture(self, capture_id: str) -> Payer | None:
        if (capture := await self.payments.capture(capture_id)) is None:
            return None
        return await self.payments.payer_of(capture) or Payer()

    # PayPal shows a merchant no customer's record.

    async def read_customer(self, customer_id: str, account: str | None) -> Json | None:
        return None

    def as_payer(self, customer: Json) -> Payer:
        return Payer()

    async def find_customers(self, email: str, account: str | None) -> list[Json]:
        return []
