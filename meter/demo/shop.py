"""A small MCP server, and its customers' clients, all from the official SDK."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated, Any

import httpx2
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult, ElicitResult, TextContent
from pydantic import BaseModel


class Answer(BaseModel):
    yes: bool


def _confirm() -> Elicit[Answer]:
    return Elicit("Book this table?", Answer)


def _make_server() -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    def search(query: str) -> str:
        if not query:
            raise ToolError("the query is empty")
        return f"Three results for {query}"

    @server.tool()
    def summarize(pages: int) -> CallToolResult:
        usage = {"meter": {"usage": {"output_tokens": 150 * pages}}}
        return CallToolResult(content=[TextContent(type="text", text="In short")], _meta=usage)

    @server.tool()
    def book_table(confirmed: Annotated[Answer, Resolve(_confirm)]) -> str:
        return "Booked" if confirmed.yes else "Not booked"

    @server.tool()
    def translate(text: str) -> str:
        return text[::-1]

    return server


class _QuietServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Ctrl-C is the demo's to handle


@asynccontextmanager
async def open_shop() -> AsyncIterator[str]:
    """Yields its origin. The socket listens at once, so early calls wait in its backlog."""
    app = _make_server().streamable_http_app()
    server = _QuietServer(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await running


@asynccontextmanager
async def connect(origin: str, api_key: str, *, legacy: bool = False) -> AsyncIterator[Client]:
    async def agree(context: object, params: object) -> ElicitResult:
        return ElicitResult(action="accept", content={"yes": True})

    headers = {"Authorization": f"Bearer {api_key}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        transport = streamable_http_client(f"{origin}/mcp", http_client=http)
        mode = "legacy" if legacy else "auto"
        async with Client(transport, mode=mode, elicitation_callback=agree) as client:
            yield client
