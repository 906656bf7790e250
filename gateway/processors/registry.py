"""Each kind of processor, with its adapter and its source for a backtest."""

from collections.abc import Callable

import httpx

from gateway.config import Config
from gateway.config.settings import ProcessorSettings
from gateway.processors.backtest import BacktestSource
from gateway.processors.base import Processor
from gateway.processors.rate_limit import RateLimited
from gateway.processors.square import SquareProcessor
from gateway.processors.square.backtest import SquareBacktestSource
from gateway.processors.stripe import StripeProcessor
from gateway.processors.stripe.backtest import StripeBacktestSource

SOURCES: dict[str, type[BacktestSource]] = {
    "stripe": StripeBacktestSource,
    "square": SquareBacktestSource,
}
DEFAULT_KIND = "stripe"

_Adapter = Callable[[str, ProcessorSettings, str, httpx.AsyncBaseTransport], Processor]
_ADAPTERS: dict[str, _Adapter] = {"square": SquareProcessor, "stripe": StripeProcessor}


def connect(config: Config, transport: httpx.AsyncBaseTransport) -> dict[str, Processor]:
    """Read each processor's key and make its adapter, without calling it. Raises `FileError`."""

    def adapter(name: str) -> Processor:
        settings = config.settings.processors[name]
        paced = RateLimited(transport, settings.rate_limit) if settings.rate_limit else transport
        return config.reveal(
            f"processors.{name}.api_key",
            settings.api_key,
            lambda api_key: _ADAPTERS[settings.kind](name, settings, api_key, paced),
        )

    return {name: adapter(name) for name in config.settings.processors}
