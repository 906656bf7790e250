"""Two gateways on one ledger, with the processors' webhooks going to either."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from gateway.domain.time import iso, system_clock
from gateway.sandbox import Delay
from tests.helpers.adyen import WEBHOOK_SECRET
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT
from tests.helpers.paypal import WEBHOOK_ID

pytestmark = [pytest.mark.slow, pytest.mark.both_databases]


def test_a_cap_is_met_exactly_and_each_payment_is_refunded_once(
    adyen, paypal, api, deployment, spawn
):
    deployment.clock.set(iso(system_clock()))
    deployment.configure(agent={"caps": {"daily": "100 USD"}})
    urls = [one.url for one in spawn(2)]
    payments = [adyen.add_payment(9000, email=f"{n}@example.com") for n in range(8)]
    payments += [paypal.add_capture(9000) for _ in range(8)]
    assert set(adyen.server.post_events(f"{urls[0]}/hooks/adyen", WEBHOOK_SECRET)) == {200}
    headers, stop = {"Authorization": f"Bearer {deployment.keys[AGENT]}"}, threading.Event()
    for side in (adyen, paypal):
        side.inject(Delay(0.6, after_commit=True), path="*/refund*", times=4)

    def courier():
        turn = 0
        while not stop.wait(0.05):
            turn += 1
            adyen.server.post_events(f"{urls[turn % 2]}/hooks/adyen", WEBHOOK_SECRET)
            paypal.server.post_events(f"{urls[turn % 2]}/hooks/paypal", WEBHOOK_ID)

    def ask(job):
        body = {"transactionId": job[0]["id"], "amount": 1000}
        url = f"{job[1]}/api/v1/refunds"
        return httpx.post(
            url, json=body, headers=headers, trust_env=False, verify=False, timeout=30
        )

    mixed = [one for pair in zip(payments[:8], payments[8:], strict=True) for one in pair]
    with ThreadPoolExecutor(17) as pool:
        pool.submit(courier)
        try:
            answers = list(pool.map(ask, [(one, url) for one in mixed for url in urls]))
            eventually(lambda: "pending" not in deployment.states())
        finally:
            stop.set()

    assert {one.status_code for one in answers} <= {200, 201, 403, 409}
    assert sum(adyen.paid() + paypal.paid()) == deployment.reserved() == 10_000
    assert all(len(adyen.paid(one)) <= 1 for one in payments[:8])
    assert all(len(paypal.paid(one)) <= 1 for one in payments[8:])
    assert "refund.bypassed" not in deployment.alerts()
