"""Serves the tools over stdio or HTTP. A caller sees only those that its permissions allow."""

import json
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from closecall.actions.registry import Caller, Permission
from closecall.mcp.tools import INSTRUCTIONS, TOOLS, Tool
from closecall.model.errors import ClosecallError, ForbiddenError, NotFoundError
from closecall.store.engine.sql import Store


def _listed(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.arguments.model_json_schema(),
        annotations=types.ToolAnnotations(
            read_only_hint=tool.effect == "reads",
            destructive_hint=tool.effect == "replaces",
            open_world_hint=tool.effect == "spends",
        ),
    )


def _call(caller: Caller, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
    try:
        if name not in TOOLS:
            raise NotFoundError(f"There is no tool called {name}.")
        if TOOLS[name].permission not in caller.permissions:
            raise ForbiddenError(
                f"You may not {TOOLS[name].permission}. That takes `closecall mcp --write`, or an editor's key."
            )
        reply = TOOLS[name].call(caller, arguments)
    except ClosecallError as error:
        message = str(error).replace(str(caller.store.path), "the database")
        return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)
    text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=reply)


def create_server(caller: Caller, may_write: bool) -> Server[Any]:
    """Build a server for one caller, who at most reads and edits. No agent labels, decides or administers."""
    most = {Permission.READ, Permission.READ_REVIEWS} | ({Permission.EDIT} if may_write else set())
    caller = replace(caller, permissions=caller.permissions & most)

    async def list_tools(*_: object) -> types.ListToolsResult:
        allowed = [tool for tool in TOOLS.values() if tool.permission in caller.permissions]
        return types.ListToolsResult(tools=list(map(_listed, allowed)))

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        return await anyio.to_thread.run_sync(_call, caller, call.name, call.arguments or {})

    server: Server[Any] = Server(
        "closecall",
        version=version("closecall"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.clear()  # It would trace each call with OpenTelemetry.
    return server


def serve_stdio(store: Store, may_write: bool) -> None:
    async def serve(server: Server[Any]) -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    with closing(Caller(store, name="agent")) as caller:
        anyio.run(serve, create_server(caller, may_write))


class HttpReply(Response):
    """Answers one request. Nothing is kept between two, so a change of a key's role holds at once."""

    def __init__(self, caller: Caller, may_write: bool) -> None:
        super().__init__()
        caller.require(Permission.READ)
        self._server = create_server(caller, may_write)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The server's access guard has checked Host and Origin already.
        checked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        manager = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, security_settings=checked
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)
