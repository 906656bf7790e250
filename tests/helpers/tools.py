"""Programs that some tests need. A user's machine may lack them; CI may not."""

import os

import pytest

is_quick_tier = False


def require(found, what):
    if is_quick_tier:  # Even if it is installed, or a missing marker would go unnoticed.
        pytest.fail(f"needs {what}, so mark it `slow` or `postgres`")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found
