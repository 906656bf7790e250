import pytest

from tests.processors.rigs import RIGS, open_rig


@pytest.fixture(params=RIGS)
async def rig(request, tmp_path):
    async with open_rig(request.param, tmp_path) as rig:
        yield rig
