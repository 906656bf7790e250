"""Refunds as an agent asks for them, checked against what the upstream was asked."""

import secrets
import sys
from collections.abc import Callable

import uvloop

from benchmarks import servers
from benchmarks.load import Measurement, ask, encode, measure
from benchmarks.servers import Server


def new_charge() -> str:
    return f"ch_{secrets.token_hex(12)}"


def refund_call(charge: str) -> bytes:
    headers = {
        "Authorization": f"Bearer {servers.KEY}",
        "Content-Type": "application/x-www-form-urlencoded",
        "Idempotency-Key": secrets.token_hex(16),
    }
    return encode("POST", "/v1/refunds", headers, f"charge={charge}&amount=1000&metadata[ticket]=1")


def one_refund() -> list[bytes]:
    return [refund_call(new_charge())]


def judged(
    gateways: list[Server],
    upstream: Server,
    callers: int,
    seconds: float,
    next_refund: Callable[[], list[bytes]] = one_refund,
) -> Measurement:
    before = servers.upstream_calls(upstream)
    result = uvloop.run(measure([one.port for one in gateways], next_refund, callers, seconds))
    check_paid_once(upstream, before, result.refunds)
    return result


def pay(gateway: Server, request: bytes) -> None:
    status, body = ask(gateway.port, request)
    if status not in (200, 201):
        sys.exit(f"a refund was not paid: {body.decode()}")


def check_paid_once(upstream: Server, before: tuple[int, int], refunds: int) -> None:
    calls = [now - then for now, then in zip(servers.upstream_calls(upstream), before, strict=True)]
    if calls != [refunds] * 2:
        sys.exit(f"{refunds} refunds made {calls[0]} reads and {calls[1]} writes")
