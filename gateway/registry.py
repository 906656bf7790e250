"""Every kind of processor that the gateway knows. Nothing else lists them.

A processor has parts in several layers, so an entry names them as entry points do, and each is
imported when it is first needed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True, slots=True)
class Part:
    # A module within this package, a colon, and a name in it.
    where: str

    def load(self) -> Any:
        return resolve_name(f"gateway.{self.where}")


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessorKind:
    brand: str
    # The class of its table in the config.
    settings: Part = Part("config.processors:ProcessorSettings")
    # A `Processor`.
    adapter: Part
    # A `Surface`, for the processor's own SDK.
    surface: Part
    # The first word of the surface's paths. With `None`, they start with the API's version.
    mount: str | None
    # Python that points its SDK at `{url}`, the surface's address. `init` prints it.
    sdk_lines: tuple[str, ...] = ()
    # The versions that the paths of its API start with.
    api_versions: tuple[str, ...]
    # A `BacktestSource`, for `audit-refunds`.
    backtest: Part
    # That source reads the files that `--report` names, and needs no key.
    audits_reports: bool = False
    # A `Suite`, for `selftest`.
    selftest: Part
    # Takes a `ShopSandbox` and returns a `Stocked`, for `sandbox`.
    sandbox: Part
    # Where `audit-refunds` and `selftest` look for its key.
    key_variable: str
    # With no config, the environment variable for each other setting that it requires. A secret's
    # is written `env:NAME`, and is read only when it is needed.
    setting_variables: Mapping[str, str] = field(default_factory=dict)
    # What its customers' ids start with, if that tells them from any other processor's.
    customer_prefix: str | None = None
    # The parameters of a refund whose text it shows to the customer.
    shown_to_customer: tuple[str, ...] = ()
    # The facts that it never knows, and those that its own orders lack. `check` warns of both.
    unknown_facts: tuple[str, ...] = ()
    orders_lack: tuple[str, ...] = ()
    # Its adapter is a `HasOrders`.
    has_orders: bool = True


PROCESSORS = {
    "stripe": ProcessorKind(
        brand="Stripe",
        adapter=Part("processors.stripe:StripeProcessor"),
        surface=Part("web.proxy.stripe:StripeSurface"),
        mount=None,
        api_versions=("v1", "v2"),
        backtest=Part("processors.stripe.backtest:StripeBacktestSource"),
        selftest=Part("tools.selftest.stripe.suite:SUITE"),
        sandbox=Part("cli.sandboxes.stripe:stock"),
        key_variable="STRIPE_API_KEY",
        customer_prefix="cus_",
        orders_lack=("order.status", "order.days_since_delivery"),
    ),
    "square": ProcessorKind(
        brand="Square",
        adapter=Part("processors.square:SquareProcessor"),
        surface=Part("web.proxy.square:SquareSurface"),
        mount="square",
        sdk_lines=('Square(token=os.environ["GATEWAY_KEY"], base_url="{url}")',),
        api_versions=("v2",),
        backtest=Part("processors.square.backtest:SquareBacktestSource"),
        selftest=Part("tools.selftest.square.suite:SUITE"),
        sandbox=Part("cli.sandboxes.square:stock"),
        key_variable="SQUARE_ACCESS_TOKEN",
        unknown_facts=("payment.is_subscription",),
    ),
    "paypal": ProcessorKind(
        brand="PayPal",
        settings=Part("processors.paypal.settings:PayPalSettings"),
        adapter=Part("processors.paypal.adapter:PayPalProcessor"),
        surface=Part("web.proxy.paypal:PayPalSurface"),
        mount="paypal",
        sdk_lines=(
            'credentials = ClientCredentialsAuthCredentials("agent", os.environ["GATEWAY_KEY"])',
            "client = PaypalServersdkClient(client_credentials_auth_credentials=credentials)",
            'client.config.environments = {{Environment.SANDBOX: {{Server.DEFAULT: "{url}"}}}}',
        ),
        api_versions=("v1", "v2"),
        backtest=Part("processors.paypal.backtest:PayPalBacktestSource"),
        selftest=Part("tools.selftest.paypal.suite:SUITE"),
        sandbox=Part("cli.sandboxes.paypal:stock"),
        key_variable="PAYPAL_CLIENT_SECRET",
        setting_variables={"client_id": "PAYPAL_CLIENT_ID"},
        shown_to_customer=("note_to_payer", "invoice_id"),
        unknown_facts=("customer.age_days", "payment.is_subscription"),
        orders_lack=("order.status", "order.days_since_delivery"),
    ),
    "adyen": ProcessorKind(
        brand="Adyen",
        settings=Part("processors.adyen.settings:AdyenSettings"),
        adapter=Part("processors.adyen.adapter:AdyenProcessor"),
        surface=Part("web.proxy.adyen:AdyenSurface"),
        mount="adyen",
        sdk_lines=(
            'adyen = Adyen.Adyen(xapikey=os.environ["GATEWAY_KEY"])',
            'adyen.checkout.modifications_api.baseUrl = "{url}/v72"',
        ),
        api_versions=("v72",),
        backtest=Part("processors.adyen.backtest:AdyenBacktestSource"),
        audits_reports=True,
        selftest=Part("tools.selftest.adyen.suite:SUITE"),
        sandbox=Part("cli.sandboxes.adyen:stock"),
        key_variable="ADYEN_API_KEY",
        setting_variables={
            "merchant_account": "ADYEN_MERCHANT_ACCOUNT",
            "webhook_secret": "env:ADYEN_HMAC_KEY",
        },
        unknown_facts=(
            *("customer.age_days", "customer.email", "customer.id", "customer.metadata"),
            *("payment.country", "payment.is_subscription"),
        ),
        has_orders=False,
    ),
}
DEFAULT_KIND = "stripe"
