"""Callers that each keep one connection busy. Bare sockets, so that they use little of the CPU."""

import asyncio
import re
import socket
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.client import HTTPResponse


@dataclass(frozen=True)
class Measurement:
    refunds: int
    per_second: float
    median_ms: float
    p99_ms: float


def encode(method: str, path: str, headers: dict[str, str], body: str = "") -> bytes:
    fields = {"Host": "127.0.0.1", "Content-Length": len(body), **headers}
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", body]).encode()


def ask(port: int, request: bytes) -> tuple[int, bytes]:
    """One request alone. Return the status and the body."""
    with socket.create_connection(("127.0.0.1", port)) as link, HTTPResponse(link) as answer:
        link.sendall(request)
        answer.begin()
        return answer.status, answer.read()


async def measure(
    ports: Sequence[int], next_refund: Callable[[], Sequence[bytes]], callers: int, seconds: float
) -> Measurement:
    """`next_refund` gives the requests that make one refund. Any answer but 200 is an error."""
    durations: list[float] = []

    async def caller(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while (began := time.perf_counter()) < start + seconds:
            for request in next_refund():
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"(?i)-length: (\d+)", head)[1]))
                if not head.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"a refund was not paid: {body.decode()}")
            durations.append(time.perf_counter() - began)
        writer.close()

    connections = [
        await asyncio.open_connection("127.0.0.1", ports[n % len(ports)]) for n in range(callers)
    ]
    start = time.perf_counter()
    await asyncio.gather(*(caller(*connection) for connection in connections))
    elapsed = time.perf_counter() - start
    percentiles = statistics.quantiles(durations, n=100)
    return Measurement(
        len(durations), len(durations) / elapsed, percentiles[49] * 1000, percentiles[98] * 1000
    )
