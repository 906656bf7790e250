import gc
from contextlib import ExitStack, closing

import pytest
import uvloop
from hypothesis import HealthCheck, settings

from gateway.auth.webhook_signing import new_secret
from tests.helpers.adyen import AdyenSide
from tests.helpers.api import Api
from tests.helpers.deployment import Deployment
from tests.helpers.paypal import PayPalSide
from tests.helpers.processes import GatewayProcess
from tests.helpers.receiver import Receiver
from tests.helpers.square import SquareSide

pytest_plugins = [
    "tests.helpers.cli",
    "tests.helpers.haste",
    "tests.helpers.jitter",
    "tests.helpers.mailbox",
    "tests.helpers.slack",
    "tests.helpers.tiers",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# As `serve` does. With the default, each worker spends seconds searching its imports for garbage.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}  # The loop that `serve` runs on.


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def deployment(request, tmp_path, monkeypatch):
    """Configured but not started."""
    # Trust no authority. Loopback needs none, and loading them is half the cost of a start.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    database = getattr(request, "param", request.config.getoption("--database"))
    with closing(Deployment(tmp_path, database)) as deployment:
        yield deployment


@pytest.fixture
def gateway(deployment):
    return deployment.start()


@pytest.fixture
def api(deployment):
    """Ask for it before `gateway`."""
    return Api(deployment)


@pytest.fixture
def shop(deployment, api):
    """The source of orders of a running gateway that has no rules."""
    shop = deployment.add_shop()
    deployment.start(rules=[])
    return shop


@pytest.fixture
def spawn(deployment):
    """Start real `serve` processes on the deployment's config."""
    with ExitStack() as stack:

        def start(count=1):
            processes = [GatewayProcess(deployment.config_path) for _ in range(count)]
            for process in processes:
                stack.callback(process.kill)
            return [process.wait_until_ready() for process in processes]

        yield start


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def callbacks(deployment, receiver):
    """A receiver that is the main agent's `callback_url`. Ask for it before `gateway`."""
    receiver.secret = new_secret()
    (deployment.directory / "callback.key").write_text(receiver.secret)
    deployment.configure(
        agent={"callback_url": receiver.url, "callback_secret": "file:callback.key"}
    )
    yield receiver
    receiver.answering.set()


@pytest.fixture
def square(deployment):
    """Ask for it before `gateway`."""
    with SquareSide(deployment) as square:
        yield square


@pytest.fixture
def paypal(deployment):
    """Ask for it before `gateway`."""
    with PayPalSide(deployment) as side:
        yield side


@pytest.fixture
def late_paypal(deployment):
    """A PayPal whose search is as far behind as it may be."""
    with PayPalSide(deployment, search_lag_seconds=3 * 3600) as side:
        yield side


@pytest.fixture
def adyen(deployment):
    """Ask for it before `gateway`."""
    with AdyenSide(deployment) as side:
        yield side
