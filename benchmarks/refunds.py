"""Refunds as an agent asks for them, checked against what the upstream was asked."""

import json
import math
import secrets
import sys

import uvloop

from benchmarks import servers
from benchmarks.load import Measurement, Script, ask, encode, measure
from benchmarks.servers import Server

MCP, OLDER_MCP = "2026-07-28", "2025-11-25"


def new_charge() -> str:
    return f"ch_{secrets.token_hex(12)}"


def refund_call(charge: str, what: str = "amount=1000", key: str = servers.KEY) -> bytes:
    headers = {
        "Authorization": f"Bearer {key}",
        "Content-Type": "application/x-www-form-urlencoded",
        "Idempotency-Key": secrets.token_hex(16),
    }
    return encode("POST", "/v1/refunds", headers, f"charge={charge}&{what}&metadata[ticket]=1")


def one_refund() -> list[bytes]:
    return [refund_call(new_charge())]


def one_tool_call(version: str = MCP) -> list[bytes]:
    arguments = {
        "charge": new_charge(),
        "amount": 1000,
        "metadata": {"ticket": "1"},
        "idempotency_key": secrets.token_hex(16),
    }
    return [mcp_call("tools/call", {"name": "stripe_refund", "arguments": arguments}, version)]


def mcp_call(method: str, params: dict[str, object], version: str = MCP) -> bytes:
    """As the official Python client sends it, once it has agreed on that version."""
    headers = {
        "Accept": "application/json, text/event-stream",
        "Accept-Encoding": "gzip, deflate",
        "Connection": "keep-alive",
        "User-Agent": "python-httpx2",
        "Authorization": f"Bearer {servers.KEY}",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": version,
    }
    if version == MCP:
        headers |= {"MCP-Method": method} | ({"MCP-Name": params["name"]} if params else {})
        meta = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientInfo": {"name": "mcp", "version": "0.1.0"},
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = params | {"_meta": meta}
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return encode("POST", "/mcp", headers, json.dumps(message, separators=(",", ":")))


def judged(
    gateways: list[Server],
    upstream: Server,
    callers: int,
    seconds: float,
    *scripts: Script,
    most: float = math.inf,
) -> Measurement:
    before = servers.upstream_calls(upstream)
    ports = [one.port for one in gateways]
    result = uvloop.run(measure(ports, scripts or [one_refund], callers, seconds, most))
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
