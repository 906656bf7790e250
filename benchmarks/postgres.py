"""A durable PostgreSQL, reached on loopback or through a relay that puts it 1 ms away."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import median

import psycopg

from benchmarks import servers
from tests.helpers.postgres import Postgres

DISTANCE_SECONDS = 0.001


class Database:
    def __init__(self, stack: ExitStack) -> None:
        self._server = stack.enter_context(closing(Postgres(durable=True)))
        self._pid = int((self._server.directory / "data/postmaster.pid").read_text().split()[0])
        with socket.create_server(("127.0.0.1", 0)) as listener:
            descriptor, pipe = listener.fileno(), subprocess.PIPE
            command = (sys.executable, "-m", "benchmarks.relay", descriptor, self._server.port)
            self._relay = stack.enter_context(
                servers.running(command, pass_fds=[descriptor], stdin=pipe, stdout=pipe, bufsize=0)
            )
            self.relay = servers.Server(listener.getsockname()[1], self._relay.pid)
        # The relay's own hops and late timers are part of the distance, so it waits that much less.
        self._delay_seconds = DISTANCE_SECONDS
        self.round_trips()
        near, far = self._time_selects()
        self._delay_seconds -= min(far - near - DISTANCE_SECONDS, DISTANCE_SECONDS / 4)
        self.round_trips()

    def new_url(self) -> str:
        """An empty schema, on loopback."""
        return self._server.new_url()

    def distant(self, url: str) -> str:
        return url.replace(f":{self._server.port}/", f":{self.relay.port}/")

    def round_trips(self) -> int:
        """Through the relay so far, on all connections."""
        self._relay.stdin.write(b"%f\n" % self._delay_seconds)
        return int(self._relay.stdout.readline())

    def cpu_seconds(self) -> float:
        """Of all the server's processes, with those that have ended."""
        ended = sum(map(int, _status(self._pid)[13:15])) / os.sysconf("SC_CLK_TCK")
        total = servers.cpu_seconds(self._pid) + ended
        for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
            with suppress(OSError):
                if int(_status(pid)[1]) == self._pid:
                    total += servers.cpu_seconds(pid)
        return total

    def describe_distance(self) -> str:
        near, far = (seconds * 1000 for seconds in self._time_selects())
        return f"SELECT 1 takes {near:.2f} ms on loopback, and {far:.2f} ms through the relay"

    def _time_selects(self) -> tuple[float, float]:
        url = self.new_url()
        return _select_seconds(url), _select_seconds(self.distant(url))


def _status(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _select_seconds(url: str) -> float:
    durations = []
    with psycopg.connect(url, autocommit=True) as connection:
        for _ in range(300):
            began = time.perf_counter()
            connection.pgconn.exec_(b"SELECT 1")
            durations.append(time.perf_counter() - began)
    return median(durations)
