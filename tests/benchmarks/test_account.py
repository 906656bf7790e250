"""The canned account lists as the sandbox does, so that a benchmark rewards no wrong reading."""

import json

import pytest

from benchmarks.account import Account
from gateway.sandbox import Request, StripeSandbox


def times_listed(get, query):
    times, after = [], ""
    while True:
        page = get(f"/v1/refunds?limit=7&{query}{after}")
        times.append([refund["created"] for refund in page["data"]])
        if not page["has_more"]:
            return times
        after = f"&starting_after={page['data'][-1]['id']}"


@pytest.mark.parametrize(
    "bounds",
    ["", "created[gte]={old}", "created[gt]={old}&created[lte]={new}", "created[lt]={new}"],
)
def test_pages_match_the_sandboxes(bounds):
    account, sandbox = Account(30, "many-customers"), StripeSandbox()
    times = [refund["created"] for refund in account.get("/v1/refunds?limit=100")["data"]]
    for created in reversed(times):
        sandbox.add_refund(sandbox.add_charge(5000, created=created)["id"], created=created)

    def ask_sandbox(url):
        headers = {"authorization": f"Bearer {sandbox.api_key}"}
        return json.loads(sandbox.handle(Request("GET", url, headers, b"")).body)

    query = bounds.format(old=times[24], new=times[3])
    assert times_listed(account.get, query) == times_listed(ask_sandbox, query)


def test_a_customers_payments_are_paged_and_expanded_only_as_asked():
    account, url = Account(3, "one-customer"), "/v1/charges?customer=cus_busy&limit=2"

    first = account.get(url)
    rest = account.get(
        f"{url}&starting_after=ch_busyx1&expand[]=data.refunds&expand[]=data.customer"
    )

    assert [(one["id"], one["customer"], "refunds" in one) for one in first["data"]] == [
        ("ch_busyx0", "cus_busy", False),
        ("ch_busyx1", "cus_busy", False),
    ]
    [last] = rest["data"]
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert last["customer"]["id"] == "cus_busy"
    assert [refund["id"] for refund in last["refunds"]["data"]] == ["re_past2"]
