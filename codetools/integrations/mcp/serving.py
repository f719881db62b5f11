"""Puts an MCP server on standard input and output, or on HTTP behind a token."""

import socket
from collections.abc import Iterable
from typing import Any, TextIO

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings

from codetools.integrations.bearer import bears


async def serve_stdio(server: Server[Any], stdout: TextIO) -> None:
    async with stdio_server(stdout=anyio.wrap_file(stdout)) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def http_app(server: Server[Any], token: str, hosts: Iterable[str] = ()) -> Any:
    """Give an ASGI app that serves /mcp. Host and Origin must name this machine's loopback, or one of `hosts`."""
    places = [f"{host}{port}" for host in ("127.0.0.1", "localhost", "[::1]", *hosts) for port in ("", ":*")]
    origins = [f"{scheme}://{place}" for scheme in ("http", "https") for place in places]
    security = TransportSecuritySettings(allowed_hosts=places, allowed_origins=origins)
    app = server.streamable_http_app(transport_security=security)

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        from starlette.responses import JSONResponse

        if scope["type"] != "lifespan" and not bears(scope, token):
            body = {"error": {"kind": "token", "message": "Send the header Authorization: Bearer <token>."}}
            return await JSONResponse(body, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        await app(scope, receive, send)

    return guarded


def serve_http(app: Any, listener: socket.socket) -> None:
    import uvicorn

    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
