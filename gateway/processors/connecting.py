"""Makes the adapters that a config asks for."""

import httpx

from gateway.config import Config
from gateway.config.processors import ProcessorSettings
from gateway.domain.time import Clock, system_clock
from gateway.processors.base import Processor
from gateway.processors.rate_limit import RateLimited
from gateway.registry import PROCESSORS


def make_adapter(
    name: str,
    settings: ProcessorSettings,
    api_key: str,
    transport: httpx.AsyncBaseTransport,
    clock: Clock = system_clock,
) -> Processor:
    """Raises `ValueError`, with words that follow "the key", if that cannot be used."""
    adapter: Processor = PROCESSORS[settings.kind].adapter.load()(
        name, settings, api_key, transport, clock
    )
    return adapter


def connect(
    config: Config, transport: httpx.AsyncBaseTransport, clock: Clock = system_clock
) -> dict[str, Processor]:
    """Read each processor's key and make its adapter, without calling it. Raises `FileError`."""
    proxy = config.proxy()

    def adapter(name: str) -> Processor:
        settings = config.settings.processors[name]
        paced = RateLimited(transport, settings.rate_limit) if settings.rate_limit else transport

        def with_key(api_key: str) -> Processor:
            made = make_adapter(name, settings, api_key, paced, clock)
            # An adapter allows plain HTTP to loopback, trusting that it stays on the machine.
            if made.is_live and proxy and proxy.can_read(settings.base_url or ""):
                raise ValueError(
                    "is a live key, which would go to the proxy in the clear; start base_url "
                    "with https://, or list its host in server.no_proxy"
                )
            return made

        for key, secret in settings.own_secrets():
            config.reveal(f"processors.{name}.{key}", secret, str)
        return config.reveal(f"processors.{name}.api_key", settings.api_key, with_key)

    return {name: adapter(name) for name in config.settings.processors}
