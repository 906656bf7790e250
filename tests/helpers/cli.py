import logging

import pytest
from typer.testing import CliRunner

from gateway.cli import build_app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in this process, in the deployment's directory, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STRIPE_API_KEY", raising=False)
    # The commands would point this process's logging at streams that are about to close.
    monkeypatch.setattr("gateway.support.logs.write_to_stderr", lambda level=logging.INFO: None)

    def run(*arguments, exits=0):
        result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    return run
