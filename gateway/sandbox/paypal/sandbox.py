"""The Python side of the fake PayPal: set up a merchant's history, and see what it holds."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gateway.sandbox.arguments import Reference, id_of, require_one_of, require_positive
from gateway.sandbox.harness import Sandbox
from gateway.sandbox.messages import Json
from gateway.sandbox.paypal.api import PayPalApi
from gateway.sandbox.paypal.errors import ApiError
from gateway.sandbox.paypal.merchant import Merchant, get
from gateway.sandbox.paypal.money import money, read_money
from gateway.sandbox.paypal.records import (
    CAPTURE_STATUSES,
    EXTRAS,
    REFUND_STATUSES,
    Account,
    Dispute,
    Order,
    Refund,
    Unit,
    present,
)
from gateway.sandbox.paypal.routes import SCOPES


class PayPalSandbox(Sandbox):
    """Methods return copies, and raise `ValueError` for a state that PayPal could not be in.

    Amounts are in ISO 4217's minor units. The `secret` of `sign` is the webhook's id.
    """

    def __init__(
        self,
        api_key: str = "paypal_sandbox_secret",
        clock: Callable[[], float] = time.time,
        *,
        seed: int | None = None,
        client_id: str = "paypal_sandbox_client",
        search_lag_seconds: float = 0,
        token_lifetime_seconds: int = 32_400,
    ) -> None:
        self.api_key, self.client_id = api_key, client_id
        self._merchant = Merchant(clock, seed, search_lag_seconds)
        self._api = PayPalApi(self._merchant, f"{client_id}:{api_key}", token_lifetime_seconds)
        super().__init__(self._api)

    def revoke_scope(self, name: str) -> None:
        """Tokens that were already issued lose it too."""
        require_one_of(name, SCOPES, "scope")
        with self._lock:
            self._api.scopes.pop(name, None)

    def revoke_tokens(self) -> None:
        with self._lock:
            self._api.token_expiries.clear()

    def allow_duplicate_invoices(self) -> None:
        """As a merchant can in the account's settings. Only a request id then stops a repeat."""
        self._merchant.blocks_duplicate_invoices = False

    def add_customer(
        self, email: str | None, name: str | None = None, country: str | None = None
    ) -> Json:
        """A buyer's PayPal account."""
        with self._state() as merchant:
            account = Account(**merchant.stamp(length=13), email=email, name=name, country=country)
            return merchant.accounts.add(account).render()

    def add_capture(
        self,
        amount: int,
        currency: str = "USD",
        *,
        customer: Reference | None = None,
        email: str | None = None,
        created: float | None = None,
        status: str = "COMPLETED",
        refund_status: str = "COMPLETED",
        invoice_id: str | None = None,
        custom_id: str | None = None,
        items: Sequence[Json] | None = None,
        order: Reference | None = None,
        has_order: bool = True,
        **extras: int,
    ) -> Json:
        """Paid by `customer`, else by a new account with that `email`, else by a guest's card.

        Its refunds start as `refund_status`. An item has a `unit_amount`, and may have a `name`,
        `sku`, `quantity` and `tax` per unit. `extras` are the other parts of a breakdown, such as
        `shipping` and `discount`. The order is worth what all those come to, whatever is captured.
        `order` is an earlier order, or a capture of it, whose payer pays again: for its last
        purchase unit, or with `items` for a new one. Without `has_order` it is a subscription's.
        """
        require_positive(amount)
        require_one_of(status, CAPTURE_STATUSES)
        require_one_of(refund_status, REFUND_STATUSES)
        for name in extras:
            require_one_of(name, EXTRAS, "part of a breakdown")
        unit = Unit(items=copy.deepcopy(items or ()), extras=extras)
        if email and not customer and not order:
            customer = self.add_customer(email)
        with self._state() as merchant:
            amount, currency = read_money(money(amount, currency.upper()))
            payer, bought = get(merchant.accounts, id_of(customer)) if customer else None, None
            if order:
                earlier = merchant.captures.find(id_of(order))
                bought = (earlier and earlier.order) or get(merchant.orders, id_of(order))
                require_one_of(currency, [bought.first_capture.currency], "currency")
                payer = bought.first_capture.payer
                if items:
                    unit.reference_id = f"unit-{len(bought.units) + 1}"
                    bought.units.append(unit)
            elif has_order:
                bought = Order(**merchant.stamp(created), units=[unit])
            return merchant.capture(
                bought,
                created,
                amount=amount,
                currency=currency,
                status=status,
                payer=payer,
                invoice_id=invoice_id,
                custom_id=custom_id,
                new_refund_status=refund_status,
            ).render()

    def add_refund(
        self,
        capture: Reference,
        amount: int | None = None,
        *,
        created: float | None = None,
        invoice_id: str | None = None,
        status: str | None = None,
    ) -> Json:
        """Refund as a person would on PayPal's site: the same rules, but no request."""
        require_one_of(status or "COMPLETED", REFUND_STATUSES)
        with self._state() as merchant:
            paid = get(merchant.captures, id_of(capture))
            asked = None if amount is None else money(amount, paid.currency)
            body = present(amount=asked, invoice_id=invoice_id)
            return _for_tests(merchant.refund(paid, body, created, status))

    def set_refund_status(self, refund: Reference, status: str) -> Json:
        """`FAILED` and `CANCELLED` are final, and give the amount back to the capture."""
        require_one_of(status, REFUND_STATUSES)
        with self._state() as merchant:
            record = get(merchant.refunds, id_of(refund))
            if status != record.status:
                if record.status in ("FAILED", "CANCELLED"):
                    raise ValueError(f"A refund that is {record.status} cannot become {status}.")
                record.status, record.updated = status, int(merchant.clock())
                merchant.announce(record, status)
            return _for_tests(record)

    def add_dispute(
        self,
        capture: Reference,
        *,
        status: str = "WAITING_FOR_SELLER_RESPONSE",
        stage: str = "CHARGEBACK",
        outcome: str | None = None,
        created: float | None = None,
    ) -> Json:
        """The words are PayPal's, such as `RESOLVED`, `INQUIRY` and `RESOLVED_SELLER_FAVOUR`."""
        if outcome and status != "RESOLVED":
            raise ValueError("Only a dispute whose status is RESOLVED has an outcome.")
        with self._state() as merchant:
            paid = get(merchant.captures, id_of(capture))
            dispute = Dispute(
                id=f"PP-D-{merchant.new_id(9)}",
                created=merchant.stamp(created)["created"],
                capture_id=paid.id,
                amount=paid.amount,
                currency=paid.currency,
                status=status,
                stage=stage,
                outcome=outcome,
            )
            return merchant.disputes.add(dispute).render()

    def refunds(self, capture: Reference | None = None) -> list[Json]:
        """Oldest first. Each also has its `capture_id`, and its amount as `minor`."""
        with self._state() as merchant:
            if capture is None:
                return [_for_tests(refund) for refund in merchant.refunds.timeline]
            made = get(merchant.captures, id_of(capture)).refunds
            return [_for_tests(refund) for refund in sorted(made, key=Refund.position)]

    @contextmanager
    def _state(self) -> Iterator[Merchant]:
        with self._lock:
            try:
                yield self._merchant
            except ApiError as error:
                raise ValueError(str(error)) from error


def _for_tests(refund: Refund) -> Json:
    return refund.render() | {"capture_id": refund.capture.id, "minor": refund.amount}
