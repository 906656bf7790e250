"""The transaction search, and the list of disputes."""

from bisect import bisect_left, bisect_right
from datetime import datetime
from operator import attrgetter
from urllib.parse import urlencode

from gateway.sandbox.messages import Json, RecordedRequest
from gateway.sandbox.paypal.errors import ApiError
from gateway.sandbox.paypal.merchant import Merchant
from gateway.sandbox.paypal.money import money
from gateway.sandbox.paypal.records import (
    CAPTURE_STATUSES,
    REFUND_STATUSES,
    Refund,
    Transaction,
    link,
    present,
    rfc3339,
)

_DAY = 86_400
_MAX_RESULTS = 10_000
_LETTERS = CAPTURE_STATUSES | REFUND_STATUSES | {"PARTIALLY_REFUNDED": "S", "REFUNDED": "V"}
_created = attrgetter("created")


def search(merchant: Merchant, request: RecordedRequest) -> Json:
    query, now = request.params, merchant.clock()
    start, end = _time(query, "start_date", now - 3 * 366 * _DAY), _time(query, "end_date")
    size, page = _number(query, "page_size", 100, 500), _number(query, "page", 1)
    if not 0 <= end - start <= 31 * _DAY:
        raise ApiError(400, "INVALID_PARAMETER_VALUE", "end_date")
    refreshed = int(now - merchant.search_lag)
    if start > refreshed:
        message = "Data for the given start date is not available."
        raise ApiError(404, name="INVALID_REQUEST", message=message)
    end, timeline = min(end, refreshed), merchant.transactions.timeline
    period = slice(
        bisect_left(timeline, start, key=_created), bisect_right(timeline, end, key=_created)
    )
    found = [
        one
        for one in timeline[period]
        if query.get("transaction_id") in (None, one.id)
        and query.get("transaction_type") in (None, _event_code(one))
    ]
    if len(found) > _MAX_RESULTS:
        raise ApiError(400, name="RESULTSET_TOO_LARGE", message="Result set size is too large.")
    with_payer = not {"all", "payer_info"}.isdisjoint(query.get("fields", "").split(","))
    pages, shown = -(-len(found) // size), found[(page - 1) * size : page * size]
    return {
        "transaction_details": [_details(one, with_payer) for one in shown],
        "start_date": rfc3339(int(start)),
        "end_date": rfc3339(int(end)),
        "last_refreshed_datetime": rfc3339(refreshed),
        "page": page,
        "total_items": len(found),
        "total_pages": pages,
        "links": _links(request, page < pages, page=page + 1),
    }


def disputes(merchant: Merchant, request: RecordedRequest) -> Json:
    query, since = request.params, merchant.clock() - 180 * _DAY
    if "disputed_transaction_id" not in query:
        since = _time(query, "start_time", since) if "start_time" in query else since
        found = [one for one in merchant.disputes.timeline if one.created >= since]
    elif "start_time" in query:
        raise ApiError(400, "INVALID_PARAMETER_VALUE", "start_time")
    else:
        found = list(merchant.disputes.where("capture_id", query["disputed_transaction_id"]))
    # Newest first. A token counts from the oldest, so that a new dispute does not shift it.
    end = _number(query, "next_page_token", len(found))
    start = max(0, end - _number(query, "page_size", 10, 50))
    items = [one.render_in_list() for one in reversed(found[start:end])]
    return present(items=items, links=_links(request, start > 0, next_page_token=start))


def _event_code(transaction: Transaction) -> str:
    return "T1107" if isinstance(transaction, Refund) else "T0006"


def _details(one: Transaction, with_payer: bool) -> Json:
    shown = one.render()
    info = present(
        paypal_account_id=one.payer and one.payer.id,
        transaction_id=one.id,
        transaction_event_code=_event_code(one),
        transaction_initiation_date=shown["create_time"],
        transaction_updated_date=shown["update_time"],
        transaction_amount=shown["amount"],
        transaction_status=_LETTERS[shown["status"]],
        invoice_id=one.invoice_id,
        custom_field=one.custom_id,
    )
    if isinstance(one, Refund):
        info |= present(
            transaction_amount=money(-one.amount, one.currency),
            paypal_reference_id=one.capture.id,
            paypal_reference_id_type="TXN",
        )
    payer = one.payer.render("account_id", "payer_name") if one.payer else {"payer_name": {}}
    payer |= present(country_code=one.payer and one.payer.country)
    return present(transaction_info=info, payer_info=with_payer and payer)


def _links(request: RecordedRequest, has_more: bool, **following: int) -> list[Json]:
    origin = f"http://{request.headers.get('host', 'paypal.invalid')}"
    queries = {"self": request.params} | present(next=has_more and request.params | following)
    return [
        link(rel, f"{request.path}?{urlencode(query)}", "GET", origin)
        for rel, query in queries.items()
    ]


def _time(query: Json, name: str, earliest: float = 0) -> float:
    try:
        moment = datetime.fromisoformat(query[name])
    except KeyError:
        raise ApiError(400, "MISSING_REQUIRED_PARAMETER", name) from None
    except ValueError:
        raise ApiError(400, "INVALID_PARAMETER_SYNTAX", name) from None
    if moment.tzinfo is None or moment.timestamp() < earliest:
        raise ApiError(400, "INVALID_PARAMETER_VALUE", name)
    return moment.timestamp()


def _number(query: Json, name: str, default: int, most: int = 2**31 - 1) -> int:
    if name in query and not (query[name].isdecimal() and 1 <= int(query[name]) <= most):
        raise ApiError(400, "INVALID_PARAMETER_VALUE", name)
    return int(query.get(name, default))
