"""What Adyen's surface turns away."""

import json

import pytest

from tests.helpers.adyen import AdyenSide, refused
from tests.helpers.api import data, error
from tests.helpers.deployment import OTHER_AGENT
from tests.web.proxy.adyen.test_refunds import body
from tests.web.proxy.wire import send

RATES = {"usd_per_unit": dict.fromkeys(("CLP", "ISK", "IDR", "CVE"), "0.001")}


@pytest.mark.parametrize("currency", ["CLP", "ISK"])
def test_where_adyen_has_decimals_that_iso_lacks(adyen, unstarted_api, deployment, currency):
    deployment.start(rates=RATES)
    api, payment = unstarted_api, adyen.pay(500_000, currency)

    assert "multiple of 100" in refused(adyen.refund, payment, 100_050).body["message"]
    assert adyen.refund(payment, 100_000)["amount"]["value"] == 100_000
    error(api.refund(payment, 1000), 409, "duplicate_refund")
    data(api.refund(payment, 1), 201)
    assert data(api.refund(payment, fullRefund=True), 201)["amount"] == 3999

    assert adyen.paid() == [100_000, 100, 399_900]


@pytest.mark.parametrize("currency", ["IDR", "CVE"])
def test_where_iso_has_decimals_that_adyen_lacks(adyen, unstarted_api, deployment, currency):
    deployment.start(rates=RATES)
    api, payment = unstarted_api, adyen.pay(5000, currency)

    assert f"only whole {currency}" in api.refund(payment, 100_050).text
    data(api.refund(payment, 100_000), 201)
    assert refused(adyen.refund, payment, 1000).code == "duplicate_refund"
    adyen.refund(payment, 1)
    assert refused(adyen.refund, payment, 4000).code == "amount_too_large"
    assert data(api.refund(payment, fullRefund=True), 201)["amount"] == 399_900

    assert adyen.paid() == [1000, 1, 3999]


def test_bad_fields_are_refused_before_adyen_is_asked(adyen, gateway):
    call = f"POST /adyen/v72/payments/{adyen.pay(5000)['id']}/refunds"

    def fault(content):
        status, answer = send(gateway, call, content)
        assert (status, answer["gateway"]) == (400, {"money_moved": "no"}), content
        return answer["message"]

    for field, value in (
        *(("splits", []), ("store", "S"), ("lineItems", []), ("capturePspReference", "A")),
        *(("ammount", 5), ("amount", 5), ("amount", None), ("merchantAccount", None)),
        *(("merchantAccount", 7), ("reference", "r" * 81), ("merchantRefundReason", "Broken")),
    ):
        assert field in fault(body(adyen) | {field: value})
    for value in (0, -1, 10.5, 100.0, "100", True, None, 10**12):
        assert "amount.value" in fault(body(adyen, value))
    assert "amount.value" in fault(json.dumps(body(adyen)).replace("500", "1e2"))
    assert "made in USD" in fault(body(adyen) | {"amount": {"value": 5, "currency": "EUR"}})
    for broken in ("", "[]", "a=b"):
        assert "JSON" in fault(broken)
    assert adyen.writes() == []


def test_a_payment_that_the_gateway_has_not_heard_of_is_refused(adyen, gateway):
    unheard = refused(adyen.refund, adyen.add_payment(5000), 1000)

    assert (unheard.status_code, unheard.code, adyen.writes()) == (422, "167", [])
    assert "has not heard of the payment" in str(unheard)


def test_other_ways_to_move_money_never_reach_adyen(adyen, gateway):
    payment, sdk = adyen.pay(5000)["id"], adyen.sdk().checkout.modifications_api
    at, whose = f"/v72/payments/{payment}", {"merchantAccount": adyen.merchant_account}

    assert "names no amount" in str(refused(sdk.refund_or_cancel_payment, whose, payment))
    for call in (
        *(f"POST {at}/{verb}" for verb in ("reversals", "cancels", "captures", "amountUpdates")),
        *(f"POST /pal/servlet/Payment/v68/{verb}" for verb in ("refund", "cancelOrRefund")),
        *("POST /pal/servlet/Payout/v68/payout", "POST /btl/v4/transfers", "POST /v72/cancels"),
        *(f"{method} {at}/refunds" for method in ("GET", "PUT", "PATCH", "DELETE")),
        *(f"POST {at}{end}" for end in ("/refunds/", "//refunds", "/Refunds", "/refunds%20")),
        *(f"POST {at}{end}" for end in ("/refunds/../reversals", "%2Freversals%3F/refunds")),
        *(f"POST {at}%252F../refunds", "POST /v72/payments//refunds"),
    ):
        status, answer = send(gateway, call.replace(" ", " /adyen"), body(adyen))
        assert (status, answer["errorCode"]) == (403, "route_not_allowed"), call
    assert adyen.writes() == []


def test_the_merchant_account_chooses_among_those_open_to_the_agent(adyen, deployment):
    with AdyenSide(deployment, "second", merchant_account="Second", seed=2) as second:
        deployment.start(agent={"processors": ["adyen"]})
        own, theirs = adyen.pay(5000), second.pay(5000)

        for account in ("Second", "Nobody", adyen.merchant_account.lower()):
            denied = refused(adyen.refund, theirs, 100, merchantAccount=account)
            assert (denied.status_code, denied.code) == (403, "account_not_allowed")
        assert refused(adyen.refund, theirs, 100).code == "167"
        assert refused(second.refund, own, 100, agent=OTHER_AGENT).code == "167"
        second.refund(theirs, 200, agent=OTHER_AGENT)

        assert (adyen.writes(), second.paid()) == ([], [200])
