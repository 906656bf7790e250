"""A request that goes straight to the SDK's server is answered as the SDK's transport would."""

import json

import pytest

from gateway.web.mcp.exchange import Exchange

MODERN = "2026-07-28"
TOOL = "preview_refund"
VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


def variations(version, charge):
    """Of a good call: its headers, its message, and whether it should go straight."""
    arguments = {"transactionId": charge["id"], "amount": 500}
    headers = {"MCP-Protocol-Version": version} if version else {}
    meta, is_modern = {}, version == MODERN
    if is_modern:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": TOOL}
        meta = {VERSION: version, CAPABILITIES: {}}

    def call(is_straight, head=(), envelope=(), **params):
        params = {"name": TOOL, "arguments": arguments, "_meta": meta} | params
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return headers | dict(head), message | dict(envelope), is_straight

    yield call(True)
    yield call(True, envelope={"id": "één"})
    yield call(True, _meta=meta | {"progressToken": 7})
    yield call(True, arguments=None)
    yield call(True, arguments=arguments | {"amount": "ü"})
    yield call(True, {"Mcp-Name": "nothing"}, name="nothing")
    yield call(True, {"Content-Type": "application/json; charset=utf-8"})
    yield call(True, {"Mcp-Param-Amount": "1", "Mcp-Session-Id": "stale"})
    for params, is_straight in (({"_meta": meta}, True), (None, not is_modern), ([], False)):
        listing = {"method": "tools/list", "params": params}
        yield call(is_straight, {"Mcp-Method": "tools/list"}, listing)
    yield call(not is_modern, {"Mcp-Name": "stripe_refund"})
    yield call(not is_modern, {"mcp-method": "tools/call"})  # Twice, where it is needed.
    yield call(not is_modern, _meta={})
    yield call(False, {"MCP-Protocol-Version": "2099-01-01"})
    yield call(False, {"Content-Type": "text/plain"})
    yield call(False, {"Accept": "text/html"})
    yield call(False, _meta=meta | {"progressToken": []})
    yield call(False, arguments=[])
    yield call(False, arguments=arguments | {"reason": "\ud800"})
    yield call(False, name=None)
    for envelope in ({"id": None}, {"id": True}, {"id": 1.5}, {"jsonrpc": "1.0"}, {"params": None}):
        yield call(False, envelope=envelope)


@pytest.mark.parametrize("version", [None, "2025-06-18", "2025-11-25", MODERN])
def test_both_ways_give_the_same_answer(gateway, charge, monkeypatch, version):
    find, found = Exchange.of, []

    def noting(request, body):
        found.append(find(request, body))
        return found[-1]

    def answer(headers, message, way):
        monkeypatch.setattr(Exchange, "of", way)
        headers = {"Content-Type": "application/json"} | headers
        got = gateway.call("POST", "/mcp", content=json.dumps(message), headers=headers)
        kind = got.headers.get("Content-Type")
        return got.status_code, kind, got.json() if kind == "application/json" else got.text

    for headers, message, is_straight in variations(version, charge):
        by_transport = answer(headers, message, lambda *_: None)
        assert answer(headers, message, noting) == by_transport, (headers, message)
        assert bool(found.pop()) == is_straight, (headers, message)
