import inspect
from contextlib import ExitStack, closing

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from gateway.client import AsyncClient, Client
from tests.helpers.api import Api
from tests.helpers.deployment import AGENT


class Awaited:
    """An `AsyncClient` whose calls are awaited on another thread, so that one test fits both."""

    def __init__(self, client, portal):
        self._client, self._portal = client, portal

    def __getattr__(self, name):
        method = getattr(self._client, name)
        assert inspect.iscoroutinefunction(method)
        return lambda *args, **kwargs: self._portal.call(lambda: method(*args, **kwargs))


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture
def make_client(flavour):
    """With `answer`, a function from request to response stands in for the network."""
    with ExitStack() as stack:

        def make(url, key, answer=None, **options):
            # Loopback needs no certificates, and loading them takes longer than a test.
            settings = {"transport": answer and httpx.MockTransport(answer), "verify": False}
            if flavour == "sync":
                http = stack.enter_context(closing(httpx.Client(**settings)))
                return Client(url, key, http_client=http, **options)
            portal = stack.enter_context(start_blocking_portal())
            http = stack.enter_context(
                portal.wrap_async_context_manager(httpx.AsyncClient(**settings))
            )
            return Awaited(AsyncClient(url, key, http_client=http, **options), portal)

        yield make


@pytest.fixture
def connect(deployment, make_client, monkeypatch):
    """Starts the gateway, with keys for every role."""
    monkeypatch.setattr("gateway.client._plans._FIRST_PAUSE_SECONDS", 0.01)
    Api(deployment)
    deployment.start(approvers={"finance": {"escalate_to": "owner"}})
    return lambda name=AGENT, **options: make_client(
        deployment.url, deployment.keys[name], **options
    )


@pytest.fixture
def charge(deployment):
    return deployment.stripe.add_charge(90_000, email="pat@shop.example")["id"]
