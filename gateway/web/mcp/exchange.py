"""Carries a well-formed request about tools straight to the SDK's server, and its answer back.

The SDK's HTTP transport sets up tasks and streams for each request, which slows refunds markedly.
It still takes every other request, and so words every refusal of a malformed one.
"""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Any, Self

from mcp import types
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.server.streamable_http import check_accept_headers
from mcp.shared import inbound
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp.types.methods import parse_client_request
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

_METHODS = ("tools/call", "tools/list")
_JSON = "application/json"
_TRANSPORT = TransportContext(kind="streamable-http", can_send_request=False)


@dataclass(slots=True)
class Exchange:
    """The SDK's `DispatchContext`, for a caller who can be sent nothing but the answer."""

    request_id: types.RequestId
    method: str
    params: dict[str, Any] | None
    connection: Connection
    message_metadata: ServerMessageMetadata
    transport: TransportContext = _TRANSPORT
    can_send_request: bool = False
    cancel_requested: Any = field(default_factory=asyncio.Event)

    @classmethod
    def of(cls, request: Request, body: bytes) -> Self | None:
        """`None` unless the SDK's transport would pass it to a handler as it is."""
        is_json = request.headers.get("content-type", "").partition(";")[0] == _JSON
        if request.method != "POST" or not is_json or not check_accept_headers(request)[0]:
            return None
        try:
            call = types.JSONRPCRequest.model_validate_json(body)
            if call.method not in _METHODS or not (connection := _connection(request, call)):
                return None
            parse_client_request(call.method, connection.protocol_version, call.params)
        except ValidationError:
            return None
        metadata = ServerMessageMetadata(request_context=request)
        return cls(call.id, call.method, call.params, connection, metadata)

    async def answer(self, server: Server[Any]) -> Response:
        runner = ServerRunner(server, self.connection, lifespan_state=None)
        reply: dict[str, Any] = {"jsonrpc": "2.0", "id": self.request_id}
        try:
            reply["result"] = await runner.on_request(self, self.method, self.params)
        except Exception as error:
            reply["error"] = modern_error_data(error).model_dump(mode="json", exclude_none=True)
        # It is cached on the runner, and megabytes of such cycles would wait for the collector.
        vars(runner).pop("on_request", None)
        return Response(json.dumps(reply, separators=(",", ":")), media_type=_JSON)

    async def send_raw_request(self, method: str, params: object, opts: object = None) -> Any:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: object, opts: object = None) -> None:
        pass

    async def progress(self, progress: float, total: object = None, message: object = None) -> None:
        pass


def _connection(request: Request, call: types.JSONRPCRequest) -> Connection | None:
    headers = request.headers
    version = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, types.DEFAULT_NEGOTIATED_VERSION)
    if version in HANDSHAKE_PROTOCOL_VERSIONS:
        return Connection.from_envelope(version, None, None)
    if inbound.find_duplicated_routing_header(headers.items()):
        return None
    route = inbound.classify_inbound_request(vars(call), headers=headers)
    if isinstance(route, inbound.InboundLadderRejection):
        return None
    return Connection.from_envelope(version, route.client_info, route.client_capabilities)
