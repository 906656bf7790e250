"""Stateful stand-ins for processors and a shop, for the demo, the tests and the benchmarks."""

from gateway.sandbox.adyen.sandbox import AdyenSandbox
from gateway.sandbox.faults import (
    CommitThenError,
    Delay,
    DropConnection,
    ErrorBeforeCommit,
    Fault,
    RateLimit,
)
from gateway.sandbox.harness import ConnectionDropped, Exchange, Sandbox
from gateway.sandbox.messages import RecordedRequest, Request, Response
from gateway.sandbox.paypal.sandbox import PayPalSandbox
from gateway.sandbox.server import SandboxServer
from gateway.sandbox.shop import ShopSandbox
from gateway.sandbox.square.sandbox import SquareSandbox
from gateway.sandbox.stripe.actions import ActionTaken
from gateway.sandbox.stripe.sandbox import StripeSandbox
from gateway.sandbox.webhooks import Webhook

__all__ = [
    "ActionTaken",
    "AdyenSandbox",
    "CommitThenError",
    "ConnectionDropped",
    "Delay",
    "DropConnection",
    "ErrorBeforeCommit",
    "Exchange",
    "Fault",
    "PayPalSandbox",
    "RateLimit",
    "RecordedRequest",
    "Request",
    "Response",
    "Sandbox",
    "SandboxServer",
    "ShopSandbox",
    "SquareSandbox",
    "StripeSandbox",
    "Webhook",
]
