"""Adyen's surface, and all that the gateway sends to Adyen, against its OpenAPI documents."""

import pytest

from gateway.sandbox import CommitThenError
from tests.helpers import specs
from tests.helpers.adyen import ADYEN_KEY, refused
from tests.helpers.api import data
from tests.web.proxy.adyen.test_refunds import body
from tests.web.proxy.wire import send, with_id

pytestmark = pytest.mark.slow

REFUND = "/v72/payments/{paymentPspReference}/refunds"


@pytest.fixture
def documents():
    return specs.load("adyen")


def test_every_other_write_is_refused(documents, adyen, gateway):
    payment, writes = adyen.pay(5000)["id"], specs.writes(documents)
    writes.remove(("POST", REFUND))
    asked = len(adyen.requests)

    for method, path in writes:
        status, answer = send(gateway, f"{method} /adyen{with_id(path, payment)}", body(adyen))
        assert (status, answer["errorCode"]) == (403, "route_not_allowed"), path

    assert len(writes) > 25
    assert len(adyen.requests) == asked


def test_errors_differ_only_by_the_gateways_details(documents, adyen, gateway):
    payment, gateway.keys["impostor"] = adyen.pay(50000), ADYEN_KEY

    errors = [
        refused(adyen.refund, payment, 0),
        refused(adyen.refund, payment, 1, agent="impostor"),
        refused(adyen.refund, payment, 15000),
        refused(adyen.refund, adyen.add_payment(500), 1),
    ]

    assert [(one.status_code, type(one).__name__) for one in errors] == [
        (400, "AdyenAPIValidationError"),
        (401, "AdyenAPIAuthenticationError"),
        (403, "AdyenAPIInvalidPermission"),
        (422, "AdyenAPIUnprocessableEntity"),
    ]
    for one in errors:
        assert one.body.pop("gateway")["money_moved"] == "no"
        assert specs.problems_in_answer(documents, "POST", REFUND, one.status_code, one.body) == []


def test_what_is_sent_and_what_is_answered_as_paid(documents, adyen, api, deployment):
    payment = adyen.pay(5000)

    answers = [adyen.refund(payment, 1, reference="é" * 80, merchantRefundReason="FRAUD")]
    data(api.refund(payment, 2, reason="product_defective"), 201)
    adyen.inject(CommitThenError(504))
    refused(adyen.refund, payment, 3, key="k")
    adyen.post_events()
    deployment.pass_time(lambda: deployment.states() == ["succeeded"] * 3, seconds=5)
    answers.append(adyen.refund(payment, 3, key="k"))

    assert adyen.paid() == [1, 2, 3]
    assert specs.problems_in_requests(documents, adyen.requests) == []
    for answer in answers:
        assert specs.problems_in_answer(documents, "POST", REFUND, 201, answer) == []
