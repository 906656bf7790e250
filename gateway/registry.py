"""Every kind of processor that the gateway knows. Nothing else lists them.

A processor has parts in several layers, so an entry names them as entry points do, and each is
imported when it is first needed.
"""

from dataclasses import dataclass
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
    # A `BacktestSource`, for `audit-refunds`.
    backtest: Part


PROCESSORS = {
    "stripe": ProcessorKind(
        brand="Stripe",
        adapter=Part("processors.stripe:StripeProcessor"),
        backtest=Part("processors.stripe.backtest:StripeBacktestSource"),
    ),
    "square": ProcessorKind(
        brand="Square",
        adapter=Part("processors.square:SquareProcessor"),
        backtest=Part("processors.square.backtest:SquareBacktestSource"),
    ),
    "paypal": ProcessorKind(
        brand="PayPal",
        settings=Part("processors.paypal.settings:PayPalSettings"),
        adapter=Part("processors.paypal.adapter:PayPalProcessor"),
        backtest=Part("processors.paypal.backtest:PayPalBacktestSource"),
    ),
    "adyen": ProcessorKind(
        brand="Adyen",
        settings=Part("processors.adyen.settings:AdyenSettings"),
        adapter=Part("processors.adyen.adapter:AdyenProcessor"),
        backtest=Part("processors.adyen.backtest:AdyenBacktestSource"),
    ),
}
DEFAULT_KIND = "stripe"
