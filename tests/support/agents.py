"""The official MCP client, made to be called without `await`."""

import json
from contextlib import contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def __call__(self, tool, **arguments):
        reply = self._portal.call(self._client.call_tool, tool, arguments)
        return reply.content[0].text if reply.is_error else json.loads(reply.content[0].text)


@contextmanager
def connected(server):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Agent(portal, client)


def over_http(url, key=None, verify=True):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    client = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60, verify=verify)
    return connected(streamable_http_client(f"{url.rstrip('/')}/mcp", http_client=client))
