"""A processor that only reports by webhook goes through the pipeline as it is."""

import json

import pytest

from gateway.ledger.inbox import LedgerEventStore
from gateway.processors import registry
from tests.helpers.api import Api, data, error
from tests.helpers.clock import eventually
from tests.processors.told_only import Acquirer, ToldOnlyProcessor, signature

PAYMENT = {"id": "PSP1"}
AUTHORISED = {"payment": "PSP1", "amount": 9000, "currency": "USD"}


@pytest.fixture
def acquirer(deployment, monkeypatch):
    """The config takes only the kinds that ship, so the adapter borrows one."""
    acquirer = Acquirer()
    monkeypatch.setitem(
        registry._ADAPTERS, "square", lambda name, *_: ToldOnlyProcessor(name, acquirer)
    )
    (deployment.directory / "secret").write_text("s")
    table = {"kind": "square", "api_key": "file:secret", "webhook_secret": "file:secret"}
    deployment.configure(processors={"told": table})
    return acquirer


@pytest.fixture
def api(deployment, acquirer):
    api = Api(deployment)
    deployment.start()
    return api


def tell(gateway, code, about, secret="s"):
    body = json.dumps(about | {"code": code, "at": gateway.clock().isoformat()}).encode()
    headers = {"Signature": signature(body, secret)}
    return gateway.http.post("/hooks/told", content=body, headers=headers).status_code


def test_a_refund_goes_from_an_authorisation_to_a_late_failure(deployment, acquirer, api):
    assert tell(deployment, "AUTHORISATION", AUTHORISED, secret="another") == 400
    assert api.refund(PAYMENT, 6000).status_code == 404
    assert tell(deployment, "AUTHORISATION", AUTHORISED) == 200
    deployment.start()

    assert data(api.refund(PAYMENT, 6000), 201)["state"] == "pending"
    error(api.refund(PAYMENT, 6000), 409, "duplicate_refund")
    assert "30.00 USD is left" in api.refund(PAYMENT, 3001).text
    (sent,) = acquirer.refunds
    tell(deployment, "REFUND", sent)
    eventually(lambda: deployment.states() == ["succeeded"])
    assert deployment.reserved() == 6000

    deployment.clock.advance(days=9)
    tell(deployment, "REFUND_FAILED", sent)
    tell(deployment, "REFUND", sent)

    assert eventually(deployment.alerts) == ["refund.failed_late"]
    assert (deployment.states(), deployment.reserved()) == (["failed"], 0)
    data(api.refund(PAYMENT, fullRefund=True), 201)
    assert [refund["amount"] for refund in acquirer.refunds] == [6000, 9000]


def test_a_lost_answer_stays_reserved_until_a_webhook_settles_it(deployment, acquirer, api):
    tell(deployment, "AUTHORISATION", AUTHORISED)
    acquirer.loses_answers = True

    error(api.refund(PAYMENT, 6000), 503, "outcome_unknown")
    assert deployment.pass_time(deployment.alerts, seconds=10) == ["refund.unresolved"]
    (sent,) = acquirer.refunds
    tell(deployment, "REFUND", sent)

    eventually(lambda: deployment.states() == ["succeeded"])
    assert (deployment.alerts(), deployment.reserved()) == ([], 6000)


def test_a_refund_made_elsewhere_is_reported_and_counted(deployment, acquirer, api):
    tell(deployment, "AUTHORISATION", AUTHORISED)
    tell(deployment, "REFUND", AUTHORISED | {"refund": "R9", "amount": 8000})

    assert eventually(deployment.alerts) == ["refund.bypassed"]
    assert "10.00 USD is left" in api.refund(PAYMENT, 1001).text


def test_an_event_store_keeps_each_event_once_and_is_one_processors_own(gateway):
    mine, other = (LedgerEventStore(gateway.runtime.context.ledger, name) for name in "ab")
    for entry in (("p", "1", "first"), ("p", "1", "again"), ("p", "2", "next"), ("q", "1", "q")):
        gateway.run(mine.add(*entry))

    assert sorted(gateway.run(mine.about("p"))) == ["first", "next"]
    assert gateway.run(other.about("p")) == []
