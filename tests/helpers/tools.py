"""Programs that some tests need. A user's machine may lack them; CI may not."""

import os

import pytest


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found
