"""A fake Adyen beside a deployment's Stripe, and the official SDK pointed at the gateway."""

import re

import pytest

from gateway.sandbox import AdyenSandbox, SandboxServer
from tests.helpers.deployment import AGENT

ADYEN_KEY = "adyen_sandbox_theRealKeyThatNoAgentMaySee"
WEBHOOK_SECRET = "0123456789ABCDEF" * 4
WEBHOOK_PASSWORD = "theWebhookPassword"
_SANDBOX_OPTIONS = ("seed", "merchant_account", "key_lifetime_seconds")


class AdyenSide:
    """Adds `[processors.NAME]` to the config. Enter it before the gateway starts.

    An option that is not the sandbox's is a setting. Whatever it does not have itself, such as
    `add_payment` or `inject`, is the sandbox's.
    """

    def __init__(self, deployment, name="adyen", *, password=True, **options):
        self.name, self._deployment = name, deployment
        own = {option: options.pop(option) for option in _SANDBOX_OPTIONS if option in options}
        self.sandbox = AdyenSandbox(ADYEN_KEY, lambda: deployment.clock().timestamp(), **own)
        self.server = SandboxServer(self.sandbox)
        self.server.start()
        settings = {
            "kind": "adyen",
            "merchant_account": self.sandbox.merchant_account,
            "api_key": self._secret("key", ADYEN_KEY),
            "base_url": self.server.url,
            "live": False,
            "webhook_secret": self._secret("hook", WEBHOOK_SECRET),
        }
        if password:
            self.sandbox.webhook_password = WEBHOOK_PASSWORD
            settings["webhook_password"] = self._secret("password", WEBHOOK_PASSWORD)
        deployment.configure(processors={name: settings | options})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop()

    def __getattr__(self, name):
        return getattr(self.sandbox, name)

    def sdk(self, agent=AGENT):
        """The unmodified Adyen library, with a gateway key and the gateway's address."""
        return connect(f"{self._deployment.url}/adyen", self._deployment.keys[agent])

    def refund(self, payment, amount, *, agent=AGENT, key=None, headers=None, **fields):
        """Ask through the SDK, which adds no key of its own. Returns the answer, or raises."""
        money = {"value": amount, "currency": payment["currency"]}
        request = {"merchantAccount": self.merchant_account, "amount": money, **fields}
        api = self.sdk(agent).checkout.modifications_api
        return api.refund_captured_payment(
            request, payment["id"], key, header_parameters=headers or {}
        ).message

    def post_events(self):
        """Deliver the pending webhooks to the gateway, and return the statuses."""
        url = f"{self._deployment.url}/hooks/{self.name}"
        return self.server.post_events(url, WEBHOOK_SECRET)

    def pay(self, *arguments, **options):
        """Add a payment, and let the gateway hear of it."""
        payment = self.sandbox.add_payment(*arguments, **options)
        statuses = self.post_events()
        assert all(200 <= status < 300 for status in statuses), statuses
        return payment

    def paid(self, payment=None):
        """The amounts of the refunds that Adyen has paid or may yet pay, oldest first."""
        refunds = self.sandbox.refunds(payment)
        return [one["amount"] for one in refunds if one["status"] in ("received", "succeeded")]

    def writes(self):
        """Every request that reached Adyen, except the harmless one for payment methods."""
        return [one for one in self.sandbox.requests if not one.path.endswith("/paymentMethods")]

    def _secret(self, suffix, value):
        (self._deployment.directory / f"{self.name}.{suffix}").write_text(value)
        return f"file:{self.name}.{suffix}"


def connect(url, key):
    """The SDK has an address for each of its APIs. All are moved, so that none can reach Adyen."""
    import Adyen  # Slow to import, and most tests do without it.

    sdk = Adyen.Adyen(xapikey=key)
    for service in vars(sdk).values():
        for api in (service, *vars(service).values()):
            if address := getattr(api, "baseUrl", None):
                api.baseUrl = re.sub("^https://[^/]+", url, address)
    return sdk


def refused(call, *arguments, **options):
    """The error that the SDK raises, with its `errorCode` as `code` and the answer as `body`."""
    from Adyen import AdyenError

    with pytest.raises(AdyenError) as raised:
        call(*arguments, **options)
    error = raised.value
    error.code, error.body = error.error_code, error.message
    error.gateway = error.body.get("gateway")
    return error
