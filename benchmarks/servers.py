"""The processes that are measured, all on loopback and all in front of one canned upstream."""

import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.load import ask, encode
from gateway.auth import keys

KEY = keys.new_key(live=False)
GATEWAY = (sys.executable, "-m", "gateway")
DAILY_CAP = 'per_refund = "500 USD", daily = "100,000,000 USD"'
CAPS = f'{DAILY_CAP}, monthly = "900,000,000 USD"'

_CONFIG = """
[server]
{server}

[rates]
source = "fixed"

[processors.stripe]
kind = "stripe"
api_key = "file:stripe.key"
base_url = "http://127.0.0.1:{upstream}"

[agents.support-bot]
key_sha256 = ["{key_hash}"]
packs = {packs}
caps = {{ {caps} }}
rate_limit = 1_000_000

[approvers.finance]
"""
_NGINX = """
daemon off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    keepalive_requests 100000000;
    upstream canned {{ server 127.0.0.1:{upstream}; keepalive 512; }}
    server {{
        listen 127.0.0.1:{port} backlog=2048;
        location / {{
            proxy_pass http://canned;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"""


@dataclass(frozen=True)
class Server:
    port: int
    pid: int
    seconds_to_ready: float = 0.0

    def memory_mb(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)


def cpu_seconds(pid: int) -> float:
    """Of all its threads. The clock is `clock_getcpuclockid`'s, since /proc counts in 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def start_upstream(
    stack: ExitStack,
    delay_seconds: float = 0,
    *,
    page_seconds: float = 0,
    past_refunds: int = 0,
    shape: str = "many-customers",
) -> Server:
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        descriptor = listener.fileno()
        arguments = (descriptor, delay_seconds, page_seconds, past_refunds, shape)
        command = (sys.executable, "-m", "benchmarks.upstream", *arguments)
        process = stack.enter_context(running(command, pass_fds=[descriptor]))
        server = Server(listener.getsockname()[1], process.pid)
    wait_for(process, server.port, "/counts")
    return server


def write_config(
    directory: Path,
    upstream: Server,
    database_url: str | None = None,
    *,
    packs: Sequence[str] = ("support-refunds",),
    caps: str = CAPS,
    tables: str = "",
) -> Path:
    directory.mkdir(exist_ok=True)
    (directory / "stripe.key").write_text("sk_test_canned")
    if database_url:
        (directory / "database.url").write_text(database_url)
    config = directory / "config.toml"
    server = 'database_url = "file:database.url"' if database_url else ""
    agent = {"key_hash": keys.hash_key(KEY), "packs": json.dumps(packs), "caps": caps}
    config.write_text(_CONFIG.format(server=server, upstream=upstream.port, **agent) + tables)
    return config


def start_gateway(stack: ExitStack, config: Path, until: str = "/readyz") -> Server:
    port, began = free_port(), time.perf_counter()
    log = stack.enter_context(config.with_name(f"gateway-{port}.log").open("w"))
    command = (*GATEWAY, "serve", "--config", config, "--port", port)
    process = stack.enter_context(running(command, stderr=log))
    wait_for(process, port, until, log=Path(log.name))
    return Server(port, process.pid, time.perf_counter() - began)


def start_nginx(stack: ExitStack, nginx: str, directory: Path, upstream: Server) -> Server:
    port = free_port()
    config = directory / f"nginx-{port}.conf"
    config.write_text(_NGINX.format(port=port, upstream=upstream.port))
    command = (nginx, "-p", directory, "-c", config, "-e", "stderr")
    process = stack.enter_context(running(command))
    wait_for(process, port, "/counts")
    return Server(port, process.pid)


def start_mitmproxy(stack: ExitStack, mitmdump: str, directory: Path, upstream: Server) -> Server:
    """With no add-on and no output: it checks nothing and records nothing."""
    port = free_port()
    mode = f"reverse:http://127.0.0.1:{upstream.port}@127.0.0.1:{port}"
    command = (mitmdump, "--quiet", "--mode", mode, "--set", f"confdir={directory}")
    process = stack.enter_context(running(command))
    wait_for(process, port, "/counts")
    return Server(port, process.pid)


def upstream_calls(upstream: Server) -> tuple[int, int]:
    """Reads of a payment, and refunds."""
    counts = upstream_counts(upstream)
    return counts["reads"], counts["writes"]


def upstream_counts(upstream: Server) -> dict[str, int]:
    return json.loads(ask(upstream.port, encode("GET", "/counts", {}))[1])


@contextmanager
def running(command: tuple[object, ...], **options) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(
    process: subprocess.Popen, port: int, path: str, status: int = 200, log: Path | None = None
) -> None:
    with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
        while process.poll() is None:
            try:
                if client.get(f"http://127.0.0.1:{port}{path}").status_code == status:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.02)
    said = log.read_text()[-2000:] if log else ""
    sys.exit(f"{process.args[0]} stopped with {process.returncode} before it was ready\n{said}")
