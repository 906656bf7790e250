import re

from gateway import client
from gateway.client import Client
from tests.helpers.client import members
from tests.helpers.paths import ROOT

MANUAL = ROOT / "docs" / "reference" / "python-client.md"


def test_the_manual_names_every_method_and_error():
    errors = [name for name in client.__all__ if "_errors" in getattr(client, name).__module__]
    mentioned = set(re.findall(r"`(\w+)", MANUAL.read_text()))

    assert {*members(Client), *errors} - mentioned == set()
