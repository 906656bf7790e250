"""POST /hooks/carrier, signed as a carrier's own Standard Webhooks library would."""

import json
import random
from datetime import timedelta
from itertools import count

import pytest
from standardwebhooks import Webhook

from gateway.auth.webhook_signing import new_secret
from gateway.domain.time import iso
from gateway.services.returns import lifecycle
from tests.helpers.checks import at_once
from tests.helpers.clock import eventually
from tests.helpers.lifecycle import OPS, announced, call, move, open_return, refund_for, subscribe

SECRET, OLD_SECRET = new_secret(), new_secret()
_numbers = count()


@pytest.fixture
def gateway(deployment, receiver):
    for name, secret in (("carrier.key", SECRET), ("old.key", OLD_SECRET)):
        (deployment.directory / name).write_text(secret)
    secrets = ["file:carrier.key", "file:old.key"]
    return subscribe(deployment, receiver).start(returns={"carrier_secret": secrets})


def post(gateway, body=None, *, secret=SECRET, message_id=None, age=timedelta(), **fields):
    body = json.dumps(fields) if body is None else body
    message_id, sent_at = message_id or f"msg_{next(_numbers)}", gateway.clock() - age
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, sent_at, body),
    }
    return gateway.http.post("/hooks/carrier", content=body, headers=headers)


def result(gateway, **fields):
    return post(gateway, **fields).json()["result"]


def new_return(gateway, **order):
    return open_return(gateway, gateway.stripe.add_charge(5000), **order)


def current(gateway, rma):
    return call(gateway, lifecycle.get, OPS, rma.id)


@pytest.mark.parametrize(
    ("verdict", "state", "paid"), [("passed", "succeeded", [3000]), ("failed", "cancelled", [])]
)
def test_an_inspection_settles_the_refund_though_steps_were_skipped(gateway, verdict, state, paid):
    charge = gateway.stripe.add_charge(5000)
    rma = open_return(gateway, charge)
    record = refund_for(gateway, rma, (charge, 3000))
    post(gateway, rmaNumber=rma.rma_number, status="shipped", trackingNumber="1z 999-a")
    news = {"tracking_number": "1Z999A", "status": f"inspection_{verdict}", "notes": "Seen"}
    assert result(gateway, **news, secret=OLD_SECRET) == "applied"
    eventually(lambda: gateway.record(record.id).state == state)

    for late in ("inspection_passed", "inspection_failed", "delivered"):
        assert result(gateway, rmaNumber=rma.rma_number, status=late) == "unchanged"
    assert (gateway.paid(), current(gateway, rma).inspection_notes) == (paid, "Seen")


def test_any_order_of_events_ends_the_same_and_announces_each_milestone_once(gateway):
    statuses = ["label_generated", "shipped", "in_transit", "delivered", "inspecting"]
    for seed in range(6):
        rma = new_return(gateway)
        times = {s: gateway.clock() + timedelta(hours=n) for n, s in enumerate(statuses)}
        gateway.clock.advance(days=1)
        for status in random.Random(seed).sample(statuses * 2, 10):
            label = {"labelUrl": "https://carrier.example/1"} if status == statuses[0] else {}
            at = iso(times[status])
            post(gateway, rmaNumber=rma.rma_number, status=status, occurredAt=at, **label)

        tracking = call(gateway, lifecycle.track, OPS, rma.id)
        shipment = tracking.rma.shipment
        assert (tracking.rma.status, shipment.label_url[:5]) == ("inspecting", "https")
        assert (shipment.shipped_at, shipment.received_at) == (times["shipped"], times["delivered"])
        assert [(step.status, step.at) for step in tracking.steps[1:]] == list(times.items())
        events = [e["type"] for e in announced(gateway, "return.") if e["data"]["id"] == rma.id]
        assert sorted(events) == [
            f"return.{name}" for name in ("approved", "created", "received", "shipped")
        ]


def test_a_message_counts_once_but_a_refused_one_can_be_sent_again(gateway):
    rma = move(gateway, new_return(gateway), "approved")
    news = {"message_id": "msg_a", "trackingNumber": 4711, "status": "in_transit"}
    assert post(gateway, **news).status_code == 404
    move(gateway, rma, "label_generated", tracking_number="4711")
    results = at_once(lambda _: result(gateway, **news), range(4))
    assert sorted(results) == ["applied", *["duplicate"] * 3]


def test_a_parcel_moves_all_its_returns_but_each_is_inspected_by_itself(gateway):
    both = [move(gateway, new_return(gateway), "approved", tracking_number="T1") for _ in range(2)]
    post(gateway, trackingNumber="T1", status="delivered")
    assert post(gateway, trackingNumber="T1", status="inspection_passed").status_code == 409
    assert [current(gateway, rma).status for rma in both] == ["delivered"] * 2


def test_a_message_that_is_unsigned_stale_or_malformed_changes_nothing(gateway):
    rma = new_return(gateway)
    news = {"rmaNumber": rma.rma_number, "status": "inspection_passed"}
    for response, status, words in (
        (gateway.http.post("/hooks/carrier", json=news), 400, "webhook-signature"),
        (post(gateway, **news, secret=new_secret()), 400, "does not match"),
        (post(gateway, **news, age=timedelta(minutes=6)), 400, "five minutes"),
        (post(gateway, "{"), 400, "Invalid body"),
        (post(gateway, "[]"), 400, "Invalid body"),
        (post(gateway, status="shipped"), 400, "rmaNumber or trackingNumber"),
        (post(gateway, **news | {"status": "completed"}), 400, "inspection_passed"),
        (post(gateway, **news, occurredAt="2026-06-15T12:00:00"), 400, "occurredAt"),
        (post(gateway, **news, labelUrl="ftp://carrier.example/1"), 400, "labelUrl"),
        (post(gateway, **news | {"rmaNumber": "RMA-1"}), 404, "No return"),
        (post(gateway, **news, notes="x" * 300_000), 413, "limit"),
    ):
        assert (response.status_code, words in response.text) == (status, True), response.text
    assert current(gateway, rma) == rma


def test_there_is_no_hook_without_a_secret(deployment):
    response = post(deployment.start(), status="shipped")
    assert (response.status_code, "carrier_secret" in response.text) == (404, True)
