import pytest

from tests.helpers.console import OPERATOR, sign_in, with_people


@pytest.fixture
def gateway(deployment):
    return with_people(deployment).start()


@pytest.fixture
def finance(gateway):
    return sign_in(gateway)


@pytest.fixture
def ops(gateway):
    return sign_in(gateway, OPERATOR)
