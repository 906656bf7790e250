"""Every way in which an agent can ask for a refund, each giving its answer in the same words."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import stripe
from anyio.from_thread import start_blocking_portal

from gateway.client import Client, GatewayError
from tests.helpers import mcp_clients
from tests.helpers.deployment import AGENT


@dataclass(frozen=True)
class Ask:
    charge: dict
    # In ISO 4217 minor units, and as Stripe counts it. `None` is a full refund.
    amount: int | None
    stripe_amount: int | None
    reason: str = "requested_by_customer"
    by: str = "charge"

    @property
    def payment_id(self):
        return self.charge["id" if self.by == "charge" else self.by]


@dataclass(frozen=True)
class Told:
    # `paid`, `held`, or the error's code.
    word: str
    money_moved: str
    request_id: str | None = None
    rules: tuple[str, ...] = ()


@contextmanager
def interfaces(deployment):
    """Functions from `Ask` to `Told`, by name. They share one stdio process."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp_clients.connect(deployment, "http")) as http,
        portal.wrap_async_context_manager(mcp_clients.connect(deployment, "stdio")) as stdio,
        Client(deployment.url, deployment.keys[AGENT], max_retries=0) as python,
    ):

        def tool(client, name, arguments):
            return lambda ask: _of_envelope(
                portal.call(partial(mcp_clients.use, client, name, **arguments(ask)))
            )

        yield {
            "stripe-sdk": partial(_by_stripe_sdk, deployment.sdk(max_network_retries=0)),
            "rest": lambda ask: _of_envelope(
                deployment.call("POST", "/api/v1/refunds", json=_in_own_words(ask)).json()
            ),
            "mcp-http": tool(http, "stripe_refund", _in_stripes_words),
            "mcp-stdio": tool(stdio, "stripe_refund", _in_stripes_words),
            "mcp-refundkit": tool(http, "refundkit_process_refund", _in_own_words),
            "python": partial(_by_python, python),
        }


def _in_own_words(ask):
    how_much = {"amount": ask.amount} if ask.amount else {"fullRefund": True}
    return {"transactionId": ask.payment_id, "reason": ask.reason, **how_much}


def _in_stripes_words(ask):
    how_much = {"amount": ask.stripe_amount} if ask.amount else {"full_refund": True}
    return {ask.by: ask.payment_id, "reason": ask.reason, **how_much}


def _by_stripe_sdk(sdk, ask):
    params = {k: v for k, v in _in_stripes_words(ask).items() if k != "full_refund"}
    try:
        return Told("paid", "yes", sdk.refunds.create(params).metadata["gateway_refund"])
    except stripe.StripeError as raised:
        error = raised.json_body["error"]
    about = error["gateway"]
    word = "held" if error["code"] == "approval_pending" else error["code"]
    return Told(word, about["money_moved"], about.get("id"), tuple(about.get("rules", ())))


def _of_envelope(body):
    error = body["error"]
    refund = (error["refund"] if error else body["data"]) or {}
    word = error["code"] if error else {"pending": "held", "completed": "paid"}[refund["status"]]
    rules = tuple(rule["id"] for rule in refund.get("rules", ()))
    return Told(word, (error or refund)["moneyMoved"], refund.get("id"), rules)


def _by_python(client, ask):
    try:
        outcome = refund = client.create_refund(
            ask.payment_id, ask.amount, full_refund=ask.amount is None, reason=ask.reason
        )
        word = {(True, False): "paid", (False, True): "held"}[refund.is_paid, refund.is_held]
    except GatewayError as error:
        outcome, refund, word = error, error.refund, error.code
    rules = tuple(rule.id for rule in refund.rules) if refund else ()
    return Told(word, outcome.money_moved.value, refund and refund.id, rules)
