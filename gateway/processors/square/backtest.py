"""Square, as a backtest reads it. A refund names its payment, and cannot bring it along."""

import re
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

import httpx
from pydantic import ValidationError

from gateway.config.processors import ProcessorSettings
from gateway.domain.errors import Unavailable
from gateway.domain.payments import Dispute, Payment
from gateway.processors.backtest import Disputes, Forbidden, PastRefund
from gateway.processors.base import Unreadable, each_readable, parsing
from gateway.processors.square import objects, tagging
from gateway.processors.square.api import SquareApi, document
from gateway.processors.square.payments import as_payment
from gateway.support.http import NoAnswer

Json = dict[str, Any]

_TOKEN = re.compile(r"(?<![A-Za-z0-9])(?:EAAA[\w-]{20}|sq0at[pb]-)")
_NEWEST_FIRST = {"sort_order": "DESC", "limit": "100"}
# Square refunds no payment that is older.
_OLDEST_PAYMENT = timedelta(days=366)
_SECOND = timedelta(seconds=1)


class _Refund(objects.Refund):
    location_id: str | None = None


def _as_refund(listed: Json) -> _Refund:
    with parsing(listed, objects.payer_in):
        refund = _Refund.model_validate(listed)
        refund.to_domain()
        return refund


class SquareBacktestSource:
    name: ClassVar[str] = "Square"
    key_advice: ClassVar[str] = (
        "Use a Square access token with PAYMENTS_READ, CUSTOMERS_READ and DISPUTES_READ."
    )

    def __init__(
        self, name: str, settings: ProcessorSettings, key: str, transport: httpx.AsyncBaseTransport
    ) -> None:
        self._id = name
        self._api = SquareApi(settings, key, transport)
        # A token's form says nothing about its scopes.
        self.key_is_overpowered = False
        self.customers_readable = True
        self.unreadable: list[Unreadable] = []

    @staticmethod
    def holds_key(text: str) -> bool:
        return _TOKEN.search(text) is not None

    async def refund_pages(
        self, since: datetime, until: datetime, limit: int, show_progress: Callable[[str], None]
    ) -> AsyncIterator[list[PastRefund]]:
        """One list after another, since a cursor that is left waiting expires."""
        with _reading():
            refunds = await self._refunds(since, until, limit, show_progress)
            payments = await self._payments(refunds, show_progress)
            customers = await self._customers(payments.values(), show_progress)
            found = [self._past(refund, payments, customers) for refund in refunds]
        yield found

    async def disputes(self, payments: Collection[Payment]) -> Disputes:
        """A payment has no flag for it, so without the list any of them may be disputed."""
        ids = {payment.id for payment in payments}
        opened_at: dict[str, datetime] = {}
        undated: set[str] = set()
        standing: dict[str, list[Dispute | None]] = {}
        if not ids:
            return Disputes({})
        try:
            with _reading():
                async for page in self._pages("dispute", {}):
                    for dispute in map(objects.Dispute.model_validate, page):
                        payment_id, at = dispute.payment_id, dispute.created_at
                        if payment_id not in ids:
                            continue
                        standing.setdefault(payment_id, []).append(dispute.standing)
                        if at:
                            opened_at[payment_id] = min(at, opened_at.get(payment_id, at))
                        else:
                            undated.add(payment_id)
        except Forbidden:
            return Disputes({}, ids)
        dated = {id_: at for id_, at in opened_at.items() if id_ not in undated}
        return Disputes(dated, undated, standing)

    async def _refunds(
        self, since: datetime, until: datetime, limit: int, show_progress: Callable[[str], None]
    ) -> list[_Refund]:
        refunds: list[_Refund] = []
        async with aclosing(self._pages("refund", _between(since, until))) as pages:
            async for page in pages:
                read, odd = each_readable(_as_refund, page)
                refunds += read
                self.unreadable += odd
                show_progress(f"{len(refunds):,} refunds")
                if len(refunds) >= limit:
                    break
        return refunds[:limit]

    async def _payments(
        self, refunds: list[_Refund], show_progress: Callable[[str], None]
    ) -> dict[str, objects.Payment]:
        # Payments are listed for one location at a time.
        by_location: dict[str | None, set[str]] = defaultdict(set)
        for refund in refunds:
            if payment_id := refund.refunded_payment:
                by_location[refund.location_id].add(payment_id)
        payments: dict[str, objects.Payment] = {}
        for location, ids in by_location.items():
            filters = _between(refunds[-1].created_at - _OLDEST_PAYMENT, refunds[0].created_at)
            filters |= {"location_id": location} if location else {}
            async for payment_id, found in self._gather("payment", ids, filters, show_progress):
                try:
                    payments[payment_id] = as_payment(found)
                except Unreadable as odd:
                    self.unreadable.append(odd)
        return payments

    async def _customers(
        self, payments: Collection[objects.Payment], show_progress: Callable[[str], None]
    ) -> dict[str | None, objects.Customer]:
        ids = {payment.customer_id for payment in payments if payment.customer_id}
        try:
            return {
                customer_id: objects.Customer.model_validate(found)
                async for customer_id, found in self._gather("customer", ids, {}, show_progress)
            }
        except Forbidden:
            self.customers_readable = False
            return {}

    async def _gather(
        self,
        kind: str,
        ids: set[str],
        filters: dict[str, str],
        show_progress: Callable[[str], None],
    ) -> AsyncIterator[tuple[str, Json]]:
        """Go through the list until it has cost as much as asking for the rest one by one would.

        That takes at most about twice the requests of whichever way is the cheaper.
        """
        missing, pages_read = set(ids), 0
        if len(missing) > 1:
            async with aclosing(self._pages(kind, filters)) as pages:
                async for page in pages:
                    for found in page:
                        if found.get("id") in missing:
                            missing.remove(found["id"])
                            yield found["id"], found
                    pages_read += 1
                    show_progress(f"{len(missing):,} {kind}s to go")
                    if pages_read >= len(missing):
                        break
        while missing:
            wanted = missing.pop()
            answer = await self._get(f"/v2/{kind}s/{quote(wanted, safe='')}", {}, may_be_gone=True)
            if kind in answer:
                yield wanted, answer[kind]
            show_progress(f"{len(missing):,} {kind}s to go")

    async def _pages(self, kind: str, filters: dict[str, str]) -> AsyncGenerator[list[Json], None]:
        cursor = None
        while True:
            listed = await self._get(
                f"/v2/{kind}s", filters | ({"cursor": cursor} if cursor else {})
            )
            page = objects.Page(items=listed.get(f"{kind}s") or [], cursor=listed.get("cursor"))
            yield page.items
            if not page.cursor:
                return
            if page.cursor == cursor:
                raise ValueError("a list that never gets further")
            cursor = page.cursor

    async def _get(self, path: str, params: dict[str, str], *, may_be_gone: bool = False) -> Json:
        reply = await self._api.call("GET", path, urlencode(params))
        if reply.status == 401:
            raise Unavailable(
                "Square rejected the token (HTTP 401). Check that it was copied whole and has not "
                "expired. A sandbox token needs --base-url https://connect.squareupsandbox.com."
            )
        if reply.status == 403:
            raise Forbidden(f"Square does not let this token read (HTTP 403).\n{self.key_advice}")
        return {} if may_be_gone and reply.status == 404 else document(reply)

    def _past(
        self,
        refund: _Refund,
        payments: dict[str, objects.Payment],
        customers: dict[str | None, objects.Customer],
    ) -> PastRefund:
        payment, refunded_today = None, 0
        if listed := payments.get(refund.refunded_payment or ""):
            today = listed.to_domain(self._id, customers.get(listed.customer_id))
            payment = replace(today, refunded=replace(today.refunded, minor=0))
            refunded_today = today.refunded.minor
        return PastRefund(
            refund=refund.to_domain(),
            payment=payment,
            refunded_today=refunded_today,
            reason=tagging.untagged(refund.reason)[0],
            metadata={},
        )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (NoAnswer, ValueError) as error:
        # A validation error quotes the object, payer and all.
        cause = "an answer of unexpected shape" if isinstance(error, ValidationError) else error
        raise Unavailable(f"Square could not be read ({cause}).") from error


def _between(first: datetime, last: datetime) -> dict[str, str]:
    # Square does not say whether `end_time` is inclusive.
    times = {"begin_time": first, "end_time": last + _SECOND}
    stamps = {
        name: at.astimezone(UTC).isoformat(timespec="milliseconds") for name, at in times.items()
    }
    return _NEWEST_FIRST | stamps
