"""The real command, in processes of its own."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import cycle
from random import Random

import httpx

from tests.helpers.clock import eventually

COMMAND = [sys.executable, "-m", "gateway"]

# Below those that the system hands out, and each worker has its own. They are shuffled in case
# two runs share the machine.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(10_000, 32_000)[_WORKER :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))]
_PORTS = cycle(Random().sample(_OWN_PORTS, len(_OWN_PORTS)))


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if name != "STRIPE_API_KEY"}
    return inherited | variables


def run_command(*arguments, cwd=None, **variables):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
    )


def free_port():
    """No other test's server can land on it, however long it stays unbound."""
    while True:
        port = next(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class GatewayProcess:
    """`refund-gateway serve`, on the real clock."""

    def __init__(self, config_path):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.log_path = config_path.with_name(f"serve-{port}.log")
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--config", str(config_path), "--port", str(port)],
                env=environment(),
                stdout=log,
                stderr=log,
            )

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log_path.read_text()
            try:
                return httpx.get(f"{self.url}/readyz", trust_env=False, verify=False).is_success
            except httpx.TransportError:
                return False

        eventually(ready, seconds=60)
        return self

    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]

    def kill(self):
        self.process.kill()
        self.process.wait()
