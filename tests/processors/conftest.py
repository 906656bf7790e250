import pytest

from gateway.transport import ConnectionStack
from tests.processors.rigs import RIGS


@pytest.fixture(params=RIGS)
async def rig(request):
    async with ConnectionStack() as transport:
        with RIGS[request.param](transport) as rig:
            yield rig
