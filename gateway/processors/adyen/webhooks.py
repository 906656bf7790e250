"""Adyen's notifications, as events.

Adyen signs eight fields of each item. Whoever has seen an item can send it with the others changed,
so unless the webhook's password vouches for them, they are used only where they can do no more
than make a rule match: to add to a shopper's history, and to make a payment older.
"""

import base64
import hmac
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from gateway.domain.errors import BadSignature, InvalidRequest
from gateway.processors.adyen.events import OF_A_REFUND, Event, Step, hashed_payer
from gateway.processors.owners import text
from gateway.processors.references import tag_in
from gateway.support import logs

_ON_SUCCESS = {
    "AUTHORISATION": Step.AUTHORISED,
    "CAPTURE": Step.CAPTURED,
    "CAPTURE_FAILED": Step.CAPTURE_FAILED,
    **dict.fromkeys(("CANCELLATION", "EXPIRE", "TECHNICAL_CANCEL"), Step.CANCELLED),
    "CANCEL_OR_REFUND": Step.REVERSED,
    "POSTPONED_REFUND": Step.REFUND_RECEIVED,
    **dict.fromkeys(("REFUND", "REFUND_WITH_DATA"), Step.REFUNDED),
    **dict.fromkeys(("REFUND_FAILED", "REFUNDED_REVERSED"), Step.REFUND_FAILED),
    "REQUEST_FOR_INFORMATION": Step.INQUIRY,
    # A chargeback that has been reversed can still be lost.
    **dict.fromkeys(
        (
            *("NOTIFICATION_OF_CHARGEBACK", "CHARGEBACK", "CHARGEBACK_REVERSED"),
            *("PREARBITRATION_OPEN", "PREARBITRATION_DECLINED", "SCHEME_ARBITRATION"),
        ),
        Step.CHARGEBACK,
    ),
    **dict.fromkeys(
        (
            *("ISSUER_RESPONSE_TIMEFRAME_EXPIRED", "PREARBITRATION_ISSUER_WITHDRAWN"),
            *("PREARBITRATION_WON", "SCHEME_ARBITRATION_WON"),
        ),
        Step.DISPUTE_WON,
    ),
    **dict.fromkeys(
        (
            *("DISPUTE_DEFENSE_PERIOD_ENDED", "SECOND_CHARGEBACK", "PREARBITRATION_ACCEPTED"),
            *("PREARBITRATION_LOST", "SCHEME_ARBITRATION_LOST"),
        ),
        Step.DISPUTE_LOST,
    ),
}
_STEPS = {(code, "true"): step for code, step in _ON_SUCCESS.items()} | {
    ("AUTHORISATION", "false"): Step.REFUSED,
    ("REFUND", "false"): Step.REFUND_REJECTED,
}
_FAILURES = (Step.REFUND_REJECTED, Step.REFUND_FAILED)
_SHOPPER_REFERENCES = (
    "shopperReference",
    "tokenization.shopperReference",
    "recurring.shopperReference",
)
_TIME = TypeAdapter[datetime](AwareDatetime)


class _Amount(BaseModel):
    value: int
    currency: str


class _Item(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    psp_reference: str
    original_reference: str | None = None
    merchant_account_code: str
    merchant_reference: str | None = None
    amount: _Amount
    event_code: str
    success: str
    # The rest is not signed.
    additional_data: dict[str, Any] | None = None
    event_date: Any = None
    payment_method: Any = None
    reason: Any = None

    def is_signed_with(self, key: bytes) -> bool:
        signed = (
            *(self.psp_reference, self.original_reference, self.merchant_account_code),
            *(self.merchant_reference, str(self.amount.value), self.amount.currency),
            *(self.event_code, self.success),
        )
        message = ":".join(field or "" for field in signed).encode()
        given = text(self.additional_data, "hmacSignature") or ""
        return hmac.compare_digest(
            base64.b64encode(hmac.digest(key, message, "sha256")), given.encode()
        )


class _Wrapper(BaseModel):
    item: _Item = Field(alias="NotificationRequestItem")


class _Batch(BaseModel):
    items: list[_Wrapper] = Field(alias="notificationItems", min_length=1)


@dataclass(frozen=True, slots=True)
class Webhooks:
    merchant_account: str
    password: str | None

    def read(
        self,
        headers: Mapping[str, str],
        body: bytes,
        hmac_key: str,
        now: datetime,
        payer_key: Callable[[str], str],
    ) -> list[Event]:
        """Raises `BadSignature` unless every item is signed."""
        if self.password and not hmac.compare_digest(_password_in(headers), self.password.encode()):
            raise BadSignature("The basic authentication does not have the webhook_password.")
        try:
            items = [one.item for one in _Batch.model_validate_json(body).items]
        except ValidationError:
            raise InvalidRequest("The body is not one of Adyen's notifications, in JSON.") from None
        if not all(item.is_signed_with(bytes.fromhex(hmac_key)) for item in items):
            raise BadSignature("An item's hmacSignature does not match the webhook_secret.")
        events = []
        # A company's webhook tells of all its merchant accounts.
        for item in (one for one in items if one.merchant_account_code == self.merchant_account):
            if step := _STEPS.get((item.event_code, item.success)):
                try:
                    events.append(self._as_event(item, step, now, payer_key))
                except ValidationError:  # Refusing it would hold up all that Adyen has to send.
                    logs.warning("webhook_item_ignored", code=item.event_code)
        return events

    def _as_event(
        self, item: _Item, step: Step, now: datetime, payer_key: Callable[[str], str]
    ) -> Event:
        is_verified, begins = self.password is not None, step in (Step.AUTHORISED, Step.REFUSED)
        unsigned = (item.additional_data or {}) | dict(item) if is_verified or begins else {}

        def said(name: str) -> str:
            return text(unsigned, name) or ""

        at = now
        with suppress(ValidationError):
            at = min(now, _TIME.validate_python(said("event_date")))
        if step is Step.REVERSED and said("modification.action") == "cancel":
            step = Step.CANCELLED
        customer = next(filter(None, map(said, _SHOPPER_REFERENCES)), "")
        return Event.model_validate(
            {
                "step": step,
                "payment": (not begins and item.original_reference) or item.psp_reference,
                "reference": item.psp_reference,
                **dict(item.amount),
                "at": at,
                "is_verified": is_verified,
                "tag": tag_in(item.merchant_reference) if step in OF_A_REFUND else None,
                "order_reference": item.merchant_reference if begins else None,
                "method": said("payment_method") if is_verified and begins else None,
                "failure_reason": said("reason") if step in _FAILURES else None,
                **hashed_payer(
                    payer_key, customer=customer, email=said("shopperEmail"), card=said("alias")
                ),
            }
        )


def _password_in(headers: Mapping[str, str]) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2]
    return b""
