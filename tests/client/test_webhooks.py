import json
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks.webhooks import Webhook

from gateway.auth.webhook_signing import new_secret
from gateway.client import Client, InvalidWebhook, verify_webhook
from tests.helpers.api import OPERATOR, Api
from tests.helpers.clock import eventually

SECRET = new_secret()
BODY = json.dumps({"id": "evt_1", "type": "new.kind", "timestamp": 0, "data": {"id": "ref_1"}})


def signed(body=BODY, secret=SECRET, minutes=0):
    at = datetime.now(UTC) + timedelta(minutes=minutes)
    return {
        "Webhook-Id": "evt_1",
        "Webhook-Timestamp": str(int(at.timestamp())),
        "Webhook-Signature": Webhook(secret).sign("evt_1", at, body),
    }


def test_what_a_gateway_sends_is_verified_whatever_form_its_secret_has(deployment, callbacks):
    Api(deployment)
    deployment.clock.set(datetime.now(UTC).isoformat())
    deployment.start()
    secrets = {callbacks.secret}
    with Client(deployment.url, deployment.keys[OPERATOR]) as operator:
        for number, secret in enumerate([None, "plain text, not base64", "a" * 32, "whsec_!" * 3]):
            url, events = f"{callbacks.url}/{number}", ["refund.completed"]
            secrets.add(operator.create_webhook(url, events=events, secret=secret).secret)
    held = deployment.hold(deployment.stripe.add_charge(20_000), metadata={"ticket": "é"})
    deployment.approve(held)
    eventually(lambda: len(callbacks.received) == 5)

    for request in callbacks.received:
        event = verify_webhook(request.body, request.headers, list(secrets))
        assert (event.type, event.data["id"]) == ("refund.completed", held)
        assert abs(event.timestamp - deployment.clock()) < timedelta(seconds=1)


def test_either_side_can_rotate_its_secret():
    old, headers = new_secret(), signed()
    both = f"{signed(secret=old)['Webhook-Signature']} {headers['Webhook-Signature']}"

    assert verify_webhook(BODY, headers, [old, SECRET]).id == "evt_1"
    assert verify_webhook(BODY, headers | {"Webhook-Signature": both}, f"{SECRET}\n").id == "evt_1"
    assert verify_webhook(BODY, headers, SECRET.removeprefix("whsec_")).id == "evt_1"


def test_anything_else_is_invalid():
    cases = [
        (BODY + " ", signed(), "No matching signature"),
        (b"\xff", signed(), "No matching signature"),
        (BODY, signed(secret=new_secret()), "No matching signature"),
        (BODY, signed() | {"Webhook-Id": "evt_2"}, "No matching signature"),
        (BODY, signed() | {"Webhook-Signature": "é"}, "No matching signature"),
        (BODY, signed() | {"Webhook-Timestamp": "nan"}, "Invalid"),
        (BODY, signed(minutes=-6), "too old"),
        (BODY, signed(minutes=6), "too new"),
        (BODY, {}, "Missing"),
        ("[]", signed("[]"), "not one of the gateway's events"),
        ("{", signed("{"), "not one of the gateway's events"),
    ]
    for body, headers, problem in cases:
        with pytest.raises(InvalidWebhook, match=problem):
            verify_webhook(body, headers, SECRET)


def test_the_receivers_own_mistakes_are_not_blamed_on_the_request():
    for secret in ("", "whsec_", [], [SECRET, ""]):
        with pytest.raises(ValueError, match="secret"):
            verify_webhook(BODY, signed(), secret)
    with pytest.raises(TypeError, match="raw bytes"):
        verify_webhook(json.loads(BODY), signed(), SECRET)
