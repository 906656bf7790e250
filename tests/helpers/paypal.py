"""A fake PayPal beside a deployment's Stripe, and the official SDK pointed at the gateway."""

import json
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial

import pytest
import requests

from gateway.domain.time import iso
from gateway.sandbox import PayPalSandbox, SandboxServer
from gateway.sandbox.paypal import listing, routes
from gateway.sandbox.paypal.errors import ApiError
from gateway.sandbox.paypal.money import money
from tests.helpers.deployment import AGENT

PAYPAL_SECRET = "theRealClientSecretThatNoAgentMaySee"
WEBHOOK_ID = "8PT597110X687430L"


class PayPalSide:
    """Adds `[processors.NAME]` to the config. Enter it before the gateway starts.

    Whatever it does not have itself, such as `add_capture` or `inject`, is the sandbox's.
    """

    def __init__(self, deployment, name="paypal", **sandbox_options):
        self.name = name
        self.sandbox = PayPalSandbox(
            PAYPAL_SECRET, clock=lambda: deployment.clock().timestamp(), **sandbox_options
        )
        self._deployment = deployment
        self._cleanup = ExitStack()
        self.server = self._cleanup.enter_context(SandboxServer(self.sandbox))
        self._session = self._cleanup.enter_context(requests.Session())
        (deployment.directory / f"{name}.key").write_text(PAYPAL_SECRET)
        (deployment.directory / f"{name}.hook").write_text(WEBHOOK_ID)
        settings = {
            "kind": "paypal",
            "client_id": self.sandbox.client_id,
            "api_key": f"file:{name}.key",
            "base_url": self.server.url,
            "live": False,
            "webhook_secret": f"file:{name}.hook",
        }
        deployment.configure(processors={name: settings})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def __getattr__(self, name):
        return getattr(self.sandbox, name)

    def sdk(self, agent=AGENT):
        """The official client, with a gateway key as its secret and the gateway's address."""
        gateway = self._deployment
        url, key = f"{gateway.url}/paypal", gateway.keys[agent]
        return connect(url, self.sandbox.client_id, key, self._session)

    def refund(
        self,
        capture,
        amount=None,
        *,
        agent=AGENT,
        key=None,
        prefer="return=representation",
        **fields,
    ):
        """Ask through the SDK, in minor units or for the rest. Returns the refund, or raises."""
        if amount is not None:
            fields = {"amount": money(amount, capture["amount"]["currency_code"]), **fields}
        call = {"capture_id": capture["id"], "paypal_request_id": key, "prefer": prefer}
        return self.sdk(agent).payments.refund_captured_payment(call | {"body": fields}).body

    def post_events(self):
        """Deliver the pending webhooks to the gateway, and return the statuses."""
        return self.server.post_events(f"{self._deployment.url}/hooks/{self.name}", WEBHOOK_ID)

    def paid(self, capture=None):
        """The refunds that PayPal holds, in minor units, oldest first."""
        return [refund["minor"] for refund in self.sandbox.refunds(capture)]

    def writes(self):
        """Every request for a refund that reached PayPal."""
        asked = "POST /v2/payments/captures/*/refund"
        return [
            one for one in self.sandbox.requests if fnmatchcase(f"{one.method} {one.path}", asked)
        ]


def connect(url, client_id, secret, session):
    """The official client, which sends everything to `url` through a session of `requests`."""
    # Slow to import, and most tests do without it.
    from paypalserversdk.configuration import Environment, Server
    from paypalserversdk.http.auth.o_auth_2 import ClientCredentialsAuthCredentials
    from paypalserversdk.paypal_serversdk_client import PaypalServersdkClient

    session.trust_env = False
    client = PaypalServersdkClient(
        http_client_instance=session,
        client_credentials_auth_credentials=ClientCredentialsAuthCredentials(client_id, secret),
    )
    # The addresses are the class's. Shadowing them moves this client alone, and for good.
    client.config.environments = {Environment.SANDBOX: {Server.DEFAULT: url}}
    return client


def refused(call, *arguments, **options):
    """The error that the SDK raises, with its `status`, its `body`, its first issue or else its
    name as `code`, and the gateway's details as `gateway`."""
    from paypalserversdk.exceptions.api_exception import ApiException

    with pytest.raises(ApiException) as raised:
        call(*arguments, **options)
    error = raised.value
    error.status, error.body = error.response_code, json.loads(error.response.text)
    detail = (error.body.get("details") or [{}])[0]
    error.code = detail.get("issue") or error.body.get("name") or error.body.get("error")
    error.gateway = error.body.get("gateway") or detail.get("gateway")
    return error


def change_search(monkeypatch, change):
    """`change` takes the sandbox's own search and its arguments, and answers in its place."""
    name = "GET /v1/reporting/transactions"
    changed = routes.ROUTES[name]._replace(handle=partial(change, listing.search))
    monkeypatch.setitem(routes.ROUTES, name, changed)


def open_account_at(monkeypatch, moment):
    """The search then refuses any period that starts earlier."""

    def change(search, merchant, request):
        if request.params["start_date"] < iso(moment):
            message = "Data for the given start date is not available."
            raise ApiError(404, name="INVALID_REQUEST", message=message)
        return search(merchant, request)

    change_search(monkeypatch, change)
