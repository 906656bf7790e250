"""A deployment's REST API, called with the headers that RefundKit's SDK sends."""

from tests.helpers.deployment import AGENT

APPROVER = "finance"
OPERATOR = "ops"


class Api:
    """Gives both approvers and an operator keys, so make it before the gateway starts."""

    def __init__(self, deployment):
        self._deployment = deployment
        for role, name in (("approver", APPROVER), ("approver", "owner"), ("operator", OPERATOR)):
            deployment.add_key(role, name)

    def call(self, method, path, *, by=AGENT, headers=None, **options):
        sent = {"Content-Type": "application/json", "User-Agent": "@refundkit/sdk"}
        return self._deployment.call(
            method, f"/api/v1{path}", agent=by, headers=sent | (headers or {}), **options
        )

    def get(self, path, *, by=AGENT, **query):
        return self.call("GET", path, by=by, params=query or None)

    def post(self, path, *, by=AGENT, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.call("POST", path, by=by, headers=headers, json=body)

    def refund(self, payment, amount=None, **fields):
        return self.post("/refunds", transactionId=payment["id"], amount=amount, **fields)

    def hold(self, payment, amount, **fields):
        return data(self.refund(payment, amount, **fields), 202)


def data(response, status=200):
    assert (response.status_code, response.json()["error"]) == (status, None), response.text
    return response.json()["data"]


def error(response, status, code):
    body = response.json()
    assert body["data"] is None, response.text
    assert (response.status_code, body["error"]["code"]) == (status, code), response.text
    return body["error"]


def part(whole, **expected):
    """Assert that `whole` has these values."""
    assert {name: whole[name] for name in expected} == expected
    return whole
