"""A fake Square beside a deployment's Stripe, and the official SDK pointed at the gateway."""

import uuid
from contextlib import ExitStack

import httpx
import pytest

from gateway.sandbox import SandboxServer, SquareSandbox
from tests.helpers.deployment import AGENT

SQUARE_TOKEN = "square_sandbox_theRealTokenThatNoAgentMaySee"
WEBHOOK_SECRET = "theSignatureKey"


class SquareSide:
    """Adds `[processors.NAME]` to the config. Enter it before the gateway starts.

    Whatever it does not have itself, such as `add_payment` or `inject`, is the sandbox's.
    """

    def __init__(self, deployment, name="square", **sandbox_options):
        self.name = name
        self.sandbox = SquareSandbox(
            SQUARE_TOKEN, clock=lambda: deployment.clock().timestamp(), **sandbox_options
        )
        self._deployment = deployment
        self._cleanup = ExitStack()
        self.server = self._cleanup.enter_context(SandboxServer(self.sandbox))
        self._http = self._cleanup.enter_context(
            httpx.Client(trust_env=False, verify=False, timeout=30)
        )
        (deployment.directory / f"{name}.key").write_text(SQUARE_TOKEN)
        (deployment.directory / f"{name}.hook").write_text(WEBHOOK_SECRET)
        settings = {
            "kind": "square",
            "api_key": f"file:{name}.key",
            "base_url": self.server.url,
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
        """The unmodified Square client, with a gateway key and the gateway's address."""
        from square import Square  # Slow to import, and most tests do without it.

        gateway = self._deployment
        return Square(
            token=gateway.keys[agent], base_url=f"{gateway.url}/square", httpx_client=self._http
        )

    def refund(self, payment, amount, *, agent=AGENT, key=None, retries=0, headers=None, **fields):
        """Ask through the SDK. Returns the refund, or raises its `ApiError`."""
        money = {"amount": amount, "currency": payment["total_money"]["currency"]}
        return (
            self.sdk(agent)
            .refunds.refund_payment(
                idempotency_key=key or str(uuid.uuid4()),
                request_options={"max_retries": retries, "additional_headers": headers or {}},
                **{"payment_id": payment["id"], "amount_money": money, **fields},
            )
            .refund
        )

    def post_events(self):
        """Deliver the pending webhooks to the gateway, and return the statuses."""
        url = f"{self._deployment.url}/hooks/{self.name}"
        return self.server.post_events(url, WEBHOOK_SECRET)

    def paid(self, payment=None):
        """The amounts of the refunds that Square holds, oldest first."""
        return [refund["amount_money"]["amount"] for refund in self.sandbox.refunds(payment)]

    def writes(self):
        """Every request for a refund that reached Square."""
        asked = ("POST", "/v2/refunds")
        return [one for one in self.sandbox.requests if (one.method, one.path) == asked]


def refused(call, *arguments, **options):
    """The error that the SDK raises, with the gateway's details as `gateway`."""
    from square.core.api_error import ApiError

    with pytest.raises(ApiError) as raised:
        call(*arguments, **options)
    error = raised.value
    error.code, error.gateway = error.errors[0].code, error.body["errors"][0].get("gateway")
    return error
