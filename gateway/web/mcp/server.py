"""The tools, as the SDK's server. It keeps nothing: each request brings its own caller."""

import asyncio
import json
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from gateway.domain.actions import ActionKind
from gateway.support.tomlfile import suggest
from gateway.web import tracing
from gateway.web.mcp.claim_hints import with_claims, without_claims
from gateway.web.mcp.compact import Cut
from gateway.web.mcp.input_schemas import HOW_TO_OMIT, has_optional_arguments, input_schema
from gateway.web.mcp.placeholders import without_extras, without_placeholders
from gateway.web.mcp.tools import CALLER, TOOLS, Tool, actions_of
from gateway.web.operations import language, schemas
from gateway.web.operations.action_arguments import ARGUMENTS, ProposedAction
from gateway.web.operations.failures import Error
from gateway.web.operations.operation import Call, envelope, language_of
from gateway.web.operations.schemas import Schema

INSTRUCTIONS = """\
These tools refund real payments, within the merchant's rules. Amounts are whole numbers in the \
currency's smallest unit: 1000 is 10.00 USD. Every result is {data, error}. Before you tell the \
customer anything, read `moneyMoved` (yes, no or unknown) and `message`; `customerMessage` is fit \
to pass on. In an error with no `refund`, `moneyMoved` is about that call alone, and says nothing \
of an earlier one. A refund with status `pending` is held and has not been paid, and one that is \
`processing` may yet fail. Never split a refund or change its amount to get round a hold or a \
denial, unless `message` says to. If you get no answer, repeat the same call at once: that is not \
paid twice. After the merchant's duplicate window, normally a day, the same call is a new refund, \
so look for an earlier one before you refund an old ticket."""

_DEFINITIONS = "#/$defs/"


def build_server() -> Server[Any]:
    by_name = {tool.name: tool for tool in TOOLS}

    async def list_tools(
        request: ServerRequestContext[Any], _: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        call = _caller(request)
        has_orders, granted = bool(call.context.orders), actions_of(call)
        tools = (_describe(one, one.cut_for(call), has_orders, granted) for one in _offered(call))
        # The first time, their schemas take a moment to build, which refunds should not wait for.
        return types.ListToolsResult(tools=await asyncio.to_thread(lambda: list(tools)))

    async def call_tool(
        request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tracing.follow((request.meta or {}).get("traceparent"))
        call, tool = _caller(request), by_name.get(params.name)
        if tool is None or tool.is_withheld_from(call):
            hint = suggest(params.name[:80], (one.name for one in _offered(call)))
            raise MCPError(types.INVALID_PARAMS, f"No such tool ({hint}). No money moved.")
        given = dict(call.take_language(without_extras(tool.name, params.arguments or {}).items()))
        sieve = partial(without_placeholders, has_orders=bool(call.context.orders))
        result = await tool.operation.perform(call, given, sieve)
        body = envelope(result, language_of(call))
        if cut := tool.cut_for(call):
            body = cut.envelope(body, with_language=bool(call.languages))
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        return types.CallToolResult(
            content=[types.TextContent(text=text)],
            structured_content=body,
            is_error=isinstance(result, Error),
        )

    server = Server(
        "refund-gateway",
        title="Refund Gateway",
        version=version("refund-gateway"),
        instructions=INSTRUCTIONS,
        # The SDK would search the schema, at each call, for arguments that are mirrored in headers.
        get_tool_input_schema=lambda _: None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.clear()  # It makes spans for a global provider, and the gateway sets none.
    return server


def _caller(request: ServerRequestContext[Any]) -> Call:
    assert request.request is not None
    call: Call = request.request.scope[CALLER]
    return call


def _offered(call: Call) -> list[Tool]:
    return [tool for tool in TOOLS if tool.is_offered_to(call)]


@cache
def _describe(
    tool: Tool, cut: Cut | None, has_orders: bool, granted: frozenset[ActionKind]
) -> types.Tool:
    operation = tool.operation
    arguments, description = input_schema(operation.arguments), operation.description
    arguments = (with_claims if has_orders else without_claims)(operation.arguments, arguments)
    if operation.arguments is ProposedAction:
        arguments = _preview_of(granted, arguments)
    if language.applies_to(operation.returns):
        arguments = language.offered_in(arguments)
    if cut:
        arguments = cut.input_schema(arguments)
    if has_optional_arguments(arguments):
        description += f" {HOW_TO_OMIT}"
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=" ".join(description.split()),
        input_schema=arguments,
        output_schema=_output_schema(tool, cut),
        annotations=types.ToolAnnotations(
            title=tool.title,
            read_only_hint=not operation.changes_things,
            destructive_hint=operation.changes_things and not tool.can_be_undone,
            idempotent_hint=True,
            open_world_hint=False,
        ),
    )


def _output_schema(tool: Tool, cut: Cut | None) -> Schema:
    data, definitions = schemas.of_view(tool.operation.returns, _DEFINITIONS)
    if cut:
        view = data.get("items", data)["$ref"].removeprefix(_DEFINITIONS)
        definitions[view] = cut.view_schema(definitions[view])
    # Clients check an error's structure too. It is described in full in the OpenAPI document.
    error = {"type": ["object", "null"], "required": ["code", "message", "moneyMoved"]}
    either = {"anyOf": [data, {"type": "null"}]}
    return schemas.of_envelope(either, error, is_list="items" in data) | {"$defs": definitions}


def _preview_of(granted: frozenset[ActionKind], preview: Schema) -> Schema:
    """Without the arguments of actions that its caller does not have."""
    kinds = [kind for kind in ActionKind if kind in granted]
    names = {field.alias for kind in kinds for field in ARGUMENTS[kind].model_fields.values()}
    own = {name: one for name, one in preview["properties"].items() if name in names}
    choice = preview["properties"]["kind"] | {"enum": [kind.value for kind in kinds]}
    return preview | {"properties": {"kind": choice, **own}}
