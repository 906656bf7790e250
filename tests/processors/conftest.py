import pytest

from gateway.processors.transport import DirectTransport
from tests.processors.rigs import RIGS


@pytest.fixture(params=RIGS)
async def rig(request):
    async with DirectTransport() as transport:
        with RIGS[request.param](transport) as rig:
            yield rig
