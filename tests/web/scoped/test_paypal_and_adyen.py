"""Each route of the two surfaces, called by a scoped key on its own, another's and nobody's."""

import pytest

from gateway.web.proxy.adyen import AdyenSurface
from gateway.web.proxy.paypal import PayPalSurface
from tests.helpers import adyen as at_adyen
from tests.helpers import paypal as at_paypal
from tests.web.scoped.conftest import ANN, BOB
from tests.web.scoped.test_every_route import REFUSED, Trial

# What each route's id is tried with.
PAYPAL = {
    "POST /v2/payments/captures/{id}/refund": ["$capture", "$orderless"],
    "GET /v2/payments/captures/{id}": ["$capture", "$orderless"],
    "GET /v2/payments/refunds/{id}": ["$refund", "$request"],
    "GET /v2/checkout/orders/{id}": ["$order"],
    "GET /v1/customer/disputes": REFUSED,
    "GET /v1/customer/disputes/{id}": REFUSED,
    "GET /v1/reporting/transactions": REFUSED,
}


def test_every_route_has_a_case():
    assert {*PAYPAL, "POST /v1/oauth2/token"} == set(PayPalSurface.routes)
    assert AdyenSurface.routes == ("POST /v72/payments/{id}/refunds",)


@pytest.mark.parametrize("by", ["email", "customer"])
def test_paypal(paypal, api, deployment, scoped, by):
    def customer(email):
        account = paypal.add_customer(email)
        capture = paypal.add_capture(5000, customer=account)
        made = api.refund(capture, 100).json()["data"]
        return {
            "customer": account["id"],
            "capture": capture["id"],
            "orderless": paypal.add_capture(900, customer=account, has_order=False)["id"],
            "order": capture["supplementary_data"]["related_ids"]["order_id"],
            "refund": made["externalRefundId"],
            "request": made["id"],
        }

    ann, bob = customer(ANN), customer(BOB)
    whose = {"email": ANN} if by == "email" else {by: ann[by], "processor": "paypal"}
    trial = Trial(scoped(**whose), ann, bob)

    for route, cases in PAYPAL.items():

        def call(object_id, route=route):
            method, path = route.format(id=object_id).split()
            return deployment.call(method, f"/paypal{path}", agent=trial.key)

        for case in cases:
            trial.run(case, call)
        if cases is REFUSED:
            assert "ROUTE_NOT_ALLOWED" in call("A").text

    assert [paypal.paid(one["capture"]) for one in (ann, bob)] == [[100, 4900], [100]]
    assert [paypal.paid(one["orderless"]) for one in (ann, bob)] == [[900], []]
    # The SDK's token is no wider than the key that it was got with.
    anothers = {"id": bob["capture"]}
    assert at_paypal.refused(paypal.refund, anothers, agent=trial.key).status == 404


@pytest.mark.parametrize("by", ["email", "customer"])
def test_adyen(adyen, api, deployment, scoped, by):
    ann, bob = (adyen.pay(5000, email=one, customer=one[:3]) for one in (ANN, BOB))
    key = scoped(email=ANN) if by == "email" else scoped(customer="ann", processor="adyen")
    adyen.refund(bob, 100, key="k")
    nobodys = bob | {"id": "Q" * 16}

    told = [
        str(at_adyen.refused(adyen.refund, one, amount, agent=key, key="k").body)
        for one, amount in ((bob, 100), (bob, 9000), (nobodys, 100))
    ]
    adyen.refund(ann, 200, agent=key, key="k")

    assert {text.replace(bob["id"], nobodys["id"]) for text in told} == {told[-1]}
    assert (adyen.paid(ann), adyen.paid(bob)) == ([200], [100])
