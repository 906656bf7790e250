import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from gateway.web.api.endpoints import ENDPOINTS
from tests.helpers.api import APPROVER, OPERATOR, data
from tests.helpers.deployment import AGENT

CALLERS = {"agent": AGENT, "approver": APPROVER, "operator": OPERATOR}
# Not the checks that data is accepted or refused exactly by the schema: the API forgives "1000"
# for 1000, and refuses well-formed requests on their merits.
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
EXAMPLES = 4


@pytest.fixture
def schema(deployment, api):
    document = deployment.http.get("/api/v1/openapi.json").json()
    assert document["servers"] == [{"url": f"{deployment.url}/api"}]
    return schemathesis.openapi.from_dict(document)


@pytest.mark.slow
def test_every_route_answers_as_the_document_says(deployment, api, schema, receiver):
    schema.validate()
    real = _real_ids(deployment, api)
    succeeded = {
        endpoint.operation.name
        for endpoint in ENDPOINTS
        if _exercise(deployment, schema, endpoint, real, receiver.url)
    }
    assert len(succeeded) >= 20, "too few answers were successes to have tested their schemas"


@pytest.mark.slow
def test_answers_that_chance_would_not_reach_fit_the_document_too(deployment, api, schema, charge):
    held = api.hold(charge, 20_000)
    legs = [{"transactionId": deployment.stripe.add_charge(500)["id"], "amount": 5} for _ in "ab"]
    refund = {"transactionId": charge["id"], "amount": 5}
    statuses = []
    for path, body in (
        *[("/v1/refunds", refund)] * 2,
        ("/v1/refunds", refund | {"amount": held["amount"]}),
        ("/v1/refunds/split", {"splits": legs}),
        ("/v1/refunds/preview", refund),
    ):
        response = (
            schema[path]["POST"]
            .Case(body=body)
            .call_and_validate(
                base_url=f"{deployment.url}/api",
                headers={"Authorization": f"Bearer {deployment.keys[AGENT]}"},
                checks=CHECKS,
            )
        )
        statuses.append(response.status_code)
    assert statuses == [201, 409, 202, 201, 200]


def _exercise(deployment, schema, endpoint, real, webhook_url):
    """Return whether any call succeeded."""
    key, statuses = deployment.keys[CALLERS[endpoint.operation.roles[0]]], []

    @settings(max_examples=EXAMPLES)
    @given(case=schema[endpoint.path][endpoint.method].as_strategy(), made_up=st.booleans())
    def check(case, made_up):
        # A webhook's URL is always ours, so that nothing is ever posted elsewhere.
        known = {"url": webhook_url, **({} if made_up else real)}
        for place in (case.path_parameters, case.query, case.body):
            if isinstance(place, dict):
                place |= {name: known[name] for name in place.keys() & known.keys()}
        response = case.call_and_validate(
            base_url=f"{deployment.url}/api",
            headers={"Authorization": f"Bearer {key}"},
            checks=CHECKS,
        )
        statuses.append(response.status_code)

    check()
    return min(statuses) < 300


def _real_ids(deployment, api):
    charge = deployment.stripe.add_charge(90_000)
    held, other = api.hold(charge, 20_000), api.hold(charge, 30_000)
    rma = data(api.post("/returns", transactionId=charge["id"], items=[{"sku": "A"}]), 201)
    credit = data(api.post("/store-credit", customerId="c", amount=500, creditType="goodwill"), 201)
    return {
        "transactionId": charge["id"],
        "refundId": held["id"],
        "approvalId": other["approvalId"],
        "returnId": rma["id"],
        "creditId": credit["id"],
        "policyId": AGENT,
    }
