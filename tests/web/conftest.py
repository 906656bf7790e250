import pytest

from tests.helpers.api import Api
from tests.helpers.browsers import browser, phone  # noqa: F401


@pytest.fixture
def unstarted_api(deployment):
    return Api(deployment)


@pytest.fixture
def api(deployment, unstarted_api):
    deployment.start()
    return unstarted_api


@pytest.fixture
def charge(deployment):
    return deployment.stripe.add_charge(90_000, email="pat@shop.example")
