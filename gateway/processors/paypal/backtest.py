"""PayPal, as a backtest reads it: refunds and sales from the transaction search, and disputes."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, ClassVar
from urllib.parse import unquote

import httpx
from pydantic import BaseModel, ValidationError

from gateway.config.processors import ProcessorSettings
from gateway.domain.countries import country_code
from gateway.domain.errors import Unavailable
from gateway.domain.history import HISTORY_SPAN
from gateway.domain.money import Money
from gateway.domain.payments import Dispute, Payment
from gateway.domain.records import ProcessorReply
from gateway.domain.states import PAID
from gateway.domain.time import iso, system_clock
from gateway.processors.backtest import Disputes, Forbidden, PastRefund
from gateway.processors.base import RemoteRefund, Unreadable, each_readable, parsing
from gateway.processors.owners import text
from gateway.processors.paypal import objects, refunds
from gateway.processors.paypal.api import PayPalApi, SecretRejected
from gateway.processors.paypal.settings import PayPalSettings
from gateway.processors.paypal.transactions import Transaction, Transactions
from gateway.support.http import NoAnswer
from gateway.support.text import counted

Json = dict[str, Any]

_SECRET = re.compile(r"(?<![\w-])E[\w-]{79}(?![\w-])", re.ASCII)
_KEY_ADVICE = 'Use a REST app with the features "Transaction search" and "Customer disputes".'
_WITH_PAYER = {"fields": "transaction_info,payer_info"}
_PAGE_SIZE = 500
# Each is a little under PayPal's limit, as a read takes time.
_SEARCH_SPAN, _DISPUTES_SPAN = timedelta(days=3 * 365 - 1), timedelta(days=179)
# PayPal usually refunds for 180 days, and can allow a merchant longer.
_OLDEST_PAYMENT = timedelta(days=366)
_SECOND = timedelta(seconds=1)


class _Api(PayPalApi):
    async def call(
        self, method: str, path: str, params: str = "", *, request_id: str | None = None
    ) -> ProcessorReply:
        if (reply := await super().call(method, path, params)).status == 403:
            raise Forbidden(f"PayPal does not let this app read (HTTP 403).\n{_KEY_ADVICE}")
        return reply


class _Disputed(BaseModel):
    seller_transaction_id: str | None = None


class _Dispute(objects.Dispute):
    # A list leaves it out.
    disputed_transactions: Sequence[_Disputed] = ()


class _DisputePage(BaseModel):
    items: list[objects.Dispute] = []
    links: list[Json] = []

    @property
    def next_token(self) -> str | None:
        """The link itself is never followed."""
        hrefs = (text(link, "href") or "" for link in self.links if link.get("rel") == "next")
        token = re.search(r"[?&]next_page_token=([^&]+)", next(hrefs, ""))
        return unquote(token[1]) if token else None


class PayPalBacktestSource:
    name: ClassVar[str] = "PayPal"
    key_advice: ClassVar[str] = _KEY_ADVICE

    def __init__(
        self, name: str, settings: ProcessorSettings, key: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        assert isinstance(settings, PayPalSettings)
        self._id = name
        self._api = _Api(settings, key, transport)
        self._transactions = Transactions(self._api, system_clock)
        self._earliest = system_clock() - _SEARCH_SPAN
        # A secret's form says nothing about its app's features.
        self.key_is_overpowered = False
        self.customers_readable = True
        self.unreadable: list[Unreadable] = []
        self.blind_spots: list[str] = []

    @staticmethod
    def holds_key(text: str) -> bool:
        return _SECRET.search(text) is not None

    async def refund_pages(
        self, since: datetime, until: datetime, limit: int, show_progress: Callable[[str], None]
    ) -> AsyncIterator[list[PastRefund]]:
        with _reading():
            await self._note_reach(since, until)
            listed = await self._refunds(since, until, limit, show_progress)
            payments = await self._payments(listed, show_progress)
            # Nothing says how much of a sale has been refunded, so it has to be added up.
            horizon = listed[-1].refund.created_at + _SECOND if len(listed) == limit else since
            judged = {r.payment_id for r in listed if r.refund.created_at >= since + HISTORY_SPAN}
            paid_at = (payment.created_at for payment in payments.values() if payment.id in judged)
            older = await self._refunds(min(paid_at, default=horizon), horizon, None, show_progress)
        refunded: Counter[str | None] = Counter()
        for one in {seen.refund.id: seen for seen in (*listed, *older)}.values():
            refunded[one.payment_id] += one.amount.minor if one.refund.state in PAID else 0
        yield [
            PastRefund(
                refund=one.refund,
                payment=payments.get(one.payment_id or ""),
                refunded_today=refunded[one.payment_id],
                reason=one.reason,
                metadata={},
            )
            for one in listed
        ]

    async def disputes(self, payments: Collection[Payment]) -> Disputes:
        """A sale has no flag for it, so without the list any of them may be disputed."""
        if not (ids := {payment.id for payment in payments}):
            return Disputes({})
        earliest = system_clock() - _DISPUTES_SPAN
        since = max(earliest, min(payment.created_at for payment in payments))
        try:
            with _reading():
                found = [dispute async for dispute in self._disputes_since(since)]
        except Forbidden:
            return Disputes({}, ids)
        if older := sum(payment.created_at < earliest for payment in payments):
            self.blind_spots.append(
                "PayPal lists disputes for 180 days, so earlier ones are missing for "
                f"{counted(older, 'payment')}."
            )
        opened_at: dict[str, datetime] = {}
        undated: set[str] = set()
        standing: dict[str, list[Dispute | None]] = {}
        for dispute in found:
            for sale in ids & {one.seller_transaction_id for one in dispute.disputed_transactions}:
                standing.setdefault(sale, []).append(dispute.standing)
                if at := dispute.create_time:
                    opened_at[sale] = min(at, opened_at.get(sale, at))
                else:
                    undated.add(sale)
        dated = {sale: at for sale, at in opened_at.items() if sale not in undated}
        return Disputes(dated, undated, standing)

    async def _note_reach(self, since: datetime, until: datetime) -> None:
        if since < self._earliest:
            self.blind_spots.append(
                f"PayPal's search goes back three years, so nothing before {iso(self._earliest)} "
                "was read."
            )
        if (refreshed_at := await self._transactions.refreshed_at()) < until - _SECOND:
            self.blind_spots.append(
                f"PayPal's search runs behind, so refunds after {iso(refreshed_at)} are missing."
            )

    async def _refunds(
        self,
        since: datetime,
        until: datetime,
        limit: int | None,
        show_progress: Callable[[str], None],
    ) -> list[RemoteRefund]:
        listed: list[RemoteRefund] = []
        since, cursor = max(since, self._earliest), None
        while True:
            page = await refunds.page(self._transactions, since, until, cursor)
            listed += page.refunds
            self.unreadable += page.unreadable
            show_progress(f"{len(listed):,} {'refunds' if limit else 'earlier refunds'}")
            if not (cursor := page.cursor) or (limit and len(listed) >= limit):
                return listed[:limit]

    async def _payments(
        self, listed: Sequence[RemoteRefund], show_progress: Callable[[str], None]
    ) -> dict[str, Payment]:
        """Go through all transactions until that has cost as much as seeking the rest by id."""
        # By the id of each sale, when its oldest refund was made.
        missing = {one.payment_id: one.refund.created_at for one in listed if one.payment_id}
        payments: dict[str, Payment] = {}

        def take(rows: list[Json]) -> None:
            sales = {sale: row for row in rows if (sale := _sale_id(row)) in missing}
            read, odd = each_readable(self._as_payment, sales.values())
            payments.update({payment.id: payment for payment in read})
            self.unreadable += odd
            for sale in sales:
                del missing[sale]
            show_progress(f"{len(missing):,} payments to go")

        if not missing:
            return payments
        pages_read, reached = 0, max(missing.values()) + _SECOND
        since = max(self._earliest, min(missing.values()) - _OLDEST_PAYMENT)
        async for window in self._transactions.windows(since, reached, _WITH_PAYER, _PAGE_SIZE):
            take(window.rows)
            pages_read, reached = pages_read + 1, window.period.start
            if pages_read >= len(missing):
                break
        for sale in list(filter(objects.USUAL_ID.fullmatch, missing)):
            since = max(self._earliest, missing[sale] - _OLDEST_PAYMENT)
            until = min(reached, missing[sale] + _SECOND)
            only = _WITH_PAYER | {"transaction_id": sale}
            async for window in self._transactions.windows(since, until, only, _PAGE_SIZE):
                take(window.rows)
                if sale not in missing:
                    break
        return payments

    def _as_payment(self, row: Json) -> Payment:
        with parsing({"id": _sale_id(row)}, objects.nobody):
            sale = Transaction.model_validate(row)
            info = sale.transaction_info
            amount = info.transaction_amount.to_domain()
        references = {"invoice_id": info.invoice_id, "custom_id": info.custom_field}
        return Payment(
            processor_id=self._id,
            id=info.transaction_id,
            captured=amount,
            refunded=Money(0, amount.currency),
            created_at=sale.at,
            payer=sale.payer,
            country=country_code(text(row, "payer_info", "country_code")),
            metadata={name: value for name, value in references.items() if value},
        )

    async def _disputes_since(self, since: datetime) -> AsyncIterator[_Dispute]:
        """Each costs a call, as the list says neither whose it is nor how it ended."""
        query = {"start_time": f"{iso(since).removesuffix('Z')}.000Z", "page_size": "50"}
        while True:
            page = _DisputePage.model_validate(await self._api.get(objects.DISPUTES, query))
            for listed in page.items:
                if found := await self._api.retrieve(objects.DISPUTES, listed.dispute_id):
                    yield _Dispute.model_validate(found)
            if not (token := page.next_token):
                return
            if token == query.get("next_page_token"):
                raise ValueError("a list that never gets further")
            query["next_page_token"] = token


def _sale_id(row: Json) -> str:
    """Empty for any other row, which may bear a sale's id, as a hold on its money does."""
    info = row.get("transaction_info") or {}
    is_sale = (text(info, "transaction_event_code") or "").startswith("T00")
    return (is_sale and text(info, "transaction_id")) or ""


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except SecretRejected:
        raise Unavailable(
            "PayPal rejected the client id or its secret (HTTP 401). Check that both are of one "
            "app. A sandbox app needs --base-url https://api-m.sandbox.paypal.com."
        ) from None
    except (NoAnswer, ValueError) as error:
        # A validation error quotes the object, payer and all.
        cause = "an answer of unexpected shape" if isinstance(error, ValidationError) else error
        raise Unavailable(f"PayPal could not be read ({cause}).") from error
