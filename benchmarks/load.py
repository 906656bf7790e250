"""Callers that each keep one connection busy. Bare sockets, so that they use little of the CPU."""

import asyncio
import itertools
import math
import re
import socket
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.client import HTTPResponse

# Gives the requests that make the next refund.
Script = Callable[[], Sequence[bytes]]


@dataclass(frozen=True)
class Measurement:
    refunds: int
    per_second: float
    median_ms: float


def encode(method: str, path: str, headers: dict[str, str], body: str = "") -> bytes:
    fields = {"Host": "127.0.0.1", "Content-Length": len(body), **headers}
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", body]).encode()


def ask(port: int, request: bytes, seconds: float = 60) -> tuple[int, bytes]:
    """One request alone. Return the status and the body."""
    with (
        socket.create_connection(("127.0.0.1", port), seconds) as link,
        HTTPResponse(link) as answer,
    ):
        link.sendall(request)
        answer.begin()
        return answer.status, answer.read()


async def measure(
    ports: Sequence[int],
    scripts: Sequence[Script],
    callers: int,
    seconds: float,
    most: float = math.inf,
    on_answer: Callable[[bytes, bytes], None] | None = None,
) -> Measurement:
    """The callers share out the ports and the scripts. Any answer but 200 or 201 is an error."""
    durations: list[float] = []
    turns = itertools.count()

    async def caller(
        script: Script, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        while (began := time.perf_counter()) < start + seconds and next(turns) < most:
            for request in script():
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"(?i)-length: (\d+)", head)[1]))
                if not head.startswith((b"HTTP/1.1 200", b"HTTP/1.1 201")):
                    raise RuntimeError(f"a call failed: {body.decode()}")
                if on_answer:
                    on_answer(request, body)
            durations.append(time.perf_counter() - began)
        writer.close()

    connections = [
        await asyncio.open_connection("127.0.0.1", ports[n % len(ports)]) for n in range(callers)
    ]
    start = time.perf_counter()
    await asyncio.gather(
        *(caller(script, *link) for script, link in zip(itertools.cycle(scripts), connections))
    )
    elapsed = time.perf_counter() - start
    return Measurement(
        len(durations), len(durations) / elapsed, statistics.median(durations) * 1000
    )
