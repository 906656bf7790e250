import asyncio
import csv
import os
import re
import subprocess
import tomllib
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import takewhile

import httpx
import pytest
import requests

from gateway.cli.sandboxes import serving
from tests.helpers import adyen, paypal
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT
from tests.helpers.processes import COMMAND


@pytest.mark.slow
def test_the_command_serves_a_square_that_the_gateway_can_refund_from(deployment, square):
    command = [*COMMAND, "sandbox", "--processor", "square", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            greeting = sandbox.stdout.readline()
            url, key = re.fullmatch(
                r"A fake Square is at (.+), with the key (.+)\.\n", greeting
            ).groups()
            payment_id = next(line.split()[0] for line in sandbox.stdout if "beans" in line)
            (deployment.directory / "square.key").write_text(key)
            deployment.start(processors={"square": {"base_url": url}})

            refund = square.refund({"id": payment_id, "total_money": {"currency": "USD"}}, 1200)
        finally:
            sandbox.terminate()

    assert (refund.status, refund.amount_money.amount) == ("COMPLETED", 1200)


@pytest.mark.slow
def test_the_command_serves_orders_from_either_source(deployment):
    deployment.clock.set(datetime.now(UTC).isoformat())  # The shop refuses an old signature.
    command = [*COMMAND, "sandbox", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            said = "".join(takewhile(lambda line: not line.startswith("Or "), sandbox.stdout))
            url, key = re.search(r"is at (.+), with the key (.+)\.", said).groups()
            charge = {"id": re.search(r"(ch_\w+) .* KETTLE", said)[1]}
            (deployment.directory / "stripe.key").write_text(key)
            (deployment.directory / "orders.key").write_text(re.search(r"whsec_\S+", said)[0])
            shop = {"url": re.search('\nurl = "(.+)"', said)[1], "secret": "file:orders.key"}
            processor = {"url": None, "secret": None, "source": "processor"}
            deployment.configure(
                processors={"stripe": {"base_url": url}}, orders={"timeout": "20s"}
            )

            refunds = [
                deployment.start(orders=source).refund(charge, metadata={"gateway_items": item})
                for source, item in ((shop, "KETTLE"), (processor, "shipping"))
            ]
        finally:
            sandbox.terminate()

    assert [refund.json()["amount"] for refund in refunds] == [4300, 500]


@pytest.mark.slow
def test_the_table_that_it_prints_works_and_its_webhooks_are_posted_until_taken(
    deployment, monkeypatch
):
    deployment.clock.set(datetime.now(UTC).isoformat())
    deployment.start()
    hook = f"{deployment.url}/hooks/square"
    command = [*COMMAND, "sandbox", "--processor", "square", "--port", "0", "--webhook-url", hook]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as sandbox:
        try:
            said = "".join(takewhile(lambda line: not line.startswith("To try "), sandbox.stdout))
            exports, _, table = said.partition("To use it, export ")[2].partition(" and add:")
            for export in exports.split():
                monkeypatch.setenv(*export.split("="))
            processors = tomllib.loads(table)["processors"]
            refund = {
                "idempotency_key": "at-the-till",
                "payment_id": re.search(r"(\w+) .* BEANS", said)[1],
                "amount_money": {"amount": 300, "currency": "USD"},
            }
            httpx.post(
                f"{processors['square']['base_url']}/v2/refunds",
                json=refund,
                headers={"Authorization": f"Bearer {os.environ['SQUARE_ACCESS_TOKEN']}"},
                trust_env=False,
            ).raise_for_status()
            assert any("webhooks get HTTP 404" in line for line in sandbox.stdout)
            received = []

            async def receive(context, name, events):
                received.extend(events)

            monkeypatch.setattr("gateway.reconcile.webhooks.receive", receive)
            deployment.start(processors=processors)

            eventually(lambda: received)
        finally:
            sandbox.terminate()

    assert sandbox.returncode == 0


@contextmanager
def following_its_advice(kind, deployment, monkeypatch):
    """Start the command, and then a gateway with the tables that it prints. Yields its words."""
    deployment.clock.set(datetime.now(UTC).isoformat())
    deployment.start()
    hook = f"{deployment.url}/hooks/{kind}"
    command = [*COMMAND, "sandbox", "--processor", kind, "--port", "0", "--webhook-url", hook]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            said = "".join(takewhile(lambda line: not line.startswith("secret ="), sandbox.stdout))
            for name, value in re.findall(r"([A-Z_]+)=(\S+)", said):
                monkeypatch.setenv(name, value)
            tables = tomllib.loads("\n".join(re.findall(r"(?m)^(?:\[|\w+ = ).*", said)))
            tables["orders"] |= {"secret": "env:ORDERS_SECRET", "timeout": "20s"}
            deployment.start(**tables)
            yield said
        finally:
            sandbox.terminate()


@pytest.mark.slow
def test_paypals_sdk_refunds_what_the_command_serves(deployment, monkeypatch):
    with (
        following_its_advice("paypal", deployment, monkeypatch) as said,
        requests.Session() as session,
    ):
        sdk = paypal.connect(f"{deployment.url}/paypal", "any", deployment.keys[AGENT], session)
        capture = re.search(r"(\w{17}) .* BEANS", said)[1]

        refund = sdk.payments.refund_captured_payment(
            {"capture_id": capture, "prefer": "return=representation", "body": {}}
        ).body

    assert (refund.status, refund.amount.value) == ("COMPLETED", "23.00")


@pytest.mark.slow
def test_adyens_payments_are_told_of_once_the_gateway_is_up_and_its_report_has_the_refund(
    deployment, monkeypatch
):
    with following_its_advice("adyen", deployment, monkeypatch) as said:
        payment, old = re.findall(r"(\w{16}) .* BEANS", said)
        api = adyen.connect(f"{deployment.url}/adyen", deployment.keys[AGENT])
        request = {"merchantAccount": "SandboxShop", "amount": {"value": 300, "currency": "USD"}}
        headers = {"Authorization": f"Bearer {deployment.keys[AGENT]}"}
        with httpx.Client(base_url=deployment.url, headers=headers, trust_env=False) as http:
            eventually(lambda: http.get(f"/api/v1/payments/{payment}").is_success)
            assert http.get(f"/api/v1/payments/{old}").status_code == 404

            api.checkout.modifications_api.refund_captured_payment(request, payment)

        key, url = re.search(r'curl -H "X-API-Key: (.+)" -o report.csv (.+)', said).groups()
        report = httpx.get(url, headers={"X-API-Key": key}, trust_env=False).text

    rows = [r for r in csv.DictReader(report.splitlines()) if r["Record Type"] == "SentForRefund"]
    assert [(row["Psp Reference"], row["Main Amount"]) for row in rows] == [
        (old, "5.00"),
        (payment, "3.00"),
    ]


async def test_a_fake_adyen_with_nowhere_to_post_says_so(capsys):
    (stop := asyncio.Event()).set()

    await serving.serve("adyen", 0, None, stop)

    said = capsys.readouterr()
    assert "--webhook-url http://127.0.0.1:8400/hooks/adyen" in said.err
    assert 'source = "processor"' not in said.out


@pytest.mark.parametrize("url", ["http://shop.invalid/hooks/stripe", "127.0.0.1/hooks/stripe"])
def test_webhooks_go_only_to_a_loopback_url(cli, url):
    assert "--webhook-url" in cli("sandbox", "--port", "0", "--webhook-url", url, exits=2).output
