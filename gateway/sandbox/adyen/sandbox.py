"""The Python side of the fake Adyen: set up a merchant's history, and see what it holds."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from gateway.sandbox.adyen.api import AdyenApi
from gateway.sandbox.adyen.merchant import (
    DISPUTE_RECORDS,
    REFUND_STATUSES,
    Merchant,
    Modification,
    Payment,
)
from gateway.sandbox.adyen.report import ZONE, write_csv
from gateway.sandbox.arguments import Reference, id_of, require_one_of, require_positive
from gateway.sandbox.harness import Sandbox
from gateway.sandbox.messages import Json

R = TypeVar("R")


class AdyenSandbox(Sandbox):
    """Amounts are in Adyen's minor units. A state that Adyen could not be in is a `ValueError`."""

    def __init__(
        self,
        api_key: str = "adyen_sandbox_key",
        clock: Callable[[], float] = time.time,
        *,
        seed: int | None = None,
        merchant_account: str = "SandboxShop",
        key_lifetime_seconds: float = 7 * 24 * 60 * 60,
    ) -> None:
        self.api_key, self.merchant_account = api_key, merchant_account
        self._merchant = Merchant(merchant_account, clock, seed)
        self._api = AdyenApi(self._merchant, api_key, key_lifetime_seconds)
        self._emails: dict[str, str | None] = {}
        super().__init__(self._api)

    @property
    def webhook_password(self) -> str | None:
        """When set, webhooks carry Basic authentication as the user `adyen`."""
        return self._api.webhook_password

    @webhook_password.setter
    def webhook_password(self, password: str | None) -> None:
        self._api.webhook_password = password

    def revoke_role(self) -> None:
        self._api.may_refund = False

    def add_customer(self, email: str | None = None) -> Json:
        """Adyen keeps no customers: this is a `shopperReference`, and the email sent with it."""
        with self._lock:
            shopper = f"shopper-{self._merchant.new_id()}"
            self._emails[shopper] = email
            return {"id": shopper, "email": email}

    def add_payment(
        self,
        amount: int,
        currency: str = "USD",
        *,
        customer: Reference | None = None,
        email: str | None = None,
        created: float | None = None,
        reference: str | None = None,
        capture: str = "automatic",
        method: str = "visa",
        refund_status: str = "succeeded",
        refused: bool = False,
    ) -> Json:
        """Those of its refunds that can be paid go straight to `refund_status`."""
        require_positive(amount)
        require_one_of(capture, ("automatic", "manual"), "capture")
        require_one_of(refund_status, REFUND_STATUSES)
        with self._lock:
            payment = self._new_payment(amount, currency, reference, created)
            payment.method, payment.new_refund_status, payment.email = method, refund_status, email
            if customer is not None:
                payment.shopper = id_of(customer)
                payment.email = email or self._emails.get(payment.shopper)
            self._merchant.authorise(payment, captures=capture == "automatic", refused=refused)
            return _render(payment)

    def capture(self, payment: Reference, amount: int | None = None) -> Json:
        with self._lock:
            paid = self._open_payment(payment)
            amount = paid.amount if amount is None else amount
            if not 0 < amount <= paid.amount:
                raise ValueError(f"A capture is of 1 to {paid.amount}, not {amount}.")
            capture = self._merchant.modification("CAPTURE", paid, amount)
            self._merchant.capture(capture)
            return _render(capture)

    def fail_capture(self, payment: Reference) -> None:
        with self._lock:
            if (capture := _get(self._merchant.payments, payment).capture) is None:
                raise ValueError(f"{id_of(payment)} is not captured.")
            self._merchant.fail_capture(capture)

    def cancel(self, payment: Reference) -> None:
        with self._lock:
            paid = self._open_payment(payment)
            self._merchant.cancel(self._merchant.modification("CANCELLATION", paid, paid.amount))

    def reverse(self, payment: Reference) -> Json:
        """Cancel the payment or, if it is captured, refund it."""
        with self._lock:
            return _render(self._merchant.reverse(_get(self._merchant.payments, payment), None))

    def add_refund(
        self,
        payment: Reference | None,
        amount: int,
        *,
        created: float | None = None,
        reference: str | None = None,
        currency: str = "USD",
    ) -> Json:
        """Refund as a person would in the Customer Area: the same rules, but no request.

        With no payment it is an unreferenced refund in `currency`.
        """
        require_positive(amount)
        with self._lock:
            merchant = self._merchant
            if payment is None:
                # Such a refund is a transaction of its own, so it stands in for its payment.
                itself = self._new_payment(amount, currency, reference, created)
                made = merchant.modification("REFUND_WITH_DATA", itself, amount, reference, created)
                made.id = itself.id
            else:
                paid = _get(merchant.payments, payment)
                made = merchant.modification("REFUND", paid, amount, reference, created)
            merchant.refund(made)
            return _render_refund(made)

    def set_refund_status(self, refund: Reference, status: str) -> Json:
        """Only a `received` refund can be `rejected`. To fail or be reversed, it succeeds first."""
        require_one_of(status, REFUND_STATUSES)
        with self._lock:
            record = _get(self._merchant.refunds, refund)
            self._merchant.set_refund_status(record, status, self._merchant.clock())
            return _render_refund(record)

    def add_dispute(
        self, payment: Reference, event: str = "CHARGEBACK", *, has_own_reference: bool = True
    ) -> Json:
        """Without its own reference, it has the payment's and no `originalReference`."""
        require_one_of(event, DISPUTE_RECORDS, "event")
        with self._lock:
            paid = _get(self._merchant.payments, payment)
            return _render(self._merchant.dispute(paid, event, has_own_reference))

    def refunds(self, payment: Reference | None = None) -> list[Json]:
        """Every refund, or those of one payment, oldest first. Rejected ones are among them."""
        with self._lock:
            found: Iterable[Modification] = self._merchant.refunds.values()
            if payment is not None:
                found = _get(self._merchant.payments, payment).refunds
            return [_render_refund(one) for one in sorted(found, key=lambda one: one.created)]

    def report(
        self,
        since: float | None = None,
        until: float | None = None,
        *,
        zone: str = ZONE,
        shopper_columns: bool = True,
    ) -> str:
        """The payment accounting report of what was booked from `since` to just before `until`."""
        start, end = since or 0, math.inf if until is None else until
        with self._lock:
            booked = [one for one in self._merchant.booked() if start <= one.at < end]
            return write_csv(booked, zone, shopper_columns)

    @staticmethod
    def batch(events: Iterable[Json]) -> Json:
        """Join events into one request."""
        items = [item for event in events for item in event["notificationItems"]]
        return {"live": "false", "notificationItems": items}

    def _new_payment(
        self, amount: int, currency: str, reference: str | None, created: float | None
    ) -> Payment:
        psp, at = self._merchant.new_id(), self._merchant.clock() if created is None else created
        return Payment(psp, amount, currency.upper(), reference or f"order-{psp[:8]}", at)

    def _open_payment(self, payment: Reference) -> Payment:
        if not (paid := _get(self._merchant.payments, payment)).is_open:
            raise ValueError(f"{paid.id} is not waiting to be captured.")
        return paid


def _get(records: Mapping[str, R], reference: Reference) -> R:
    if id_of(reference) not in records:
        raise ValueError(f"No such object: '{id_of(reference)}'")
    return records[id_of(reference)]


def _render(record: Payment | Modification) -> Json:
    return {name: getattr(record, name) for name in ("id", "amount", "currency", "reference")}


def _render_refund(refund: Modification) -> Json:
    payment = None if refund.payment.id == refund.id else refund.payment.id
    return _render(refund) | {"payment": payment, "status": refund.status}
