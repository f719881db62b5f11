"""An MCP server that says whose credentials it has: on stdio from its environment, and over HTTP from a header."""

import os

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("whoami")


@server.tool()
def whoami(context: Context) -> dict:
    """Say who is calling."""
    request = context.request_context.request
    token = request.headers["Authorization"].removeprefix("Bearer ") if request else os.environ["API_TOKEN"]
    return {"user": token.rpartition("-")[2], "token": token, "pid": os.getpid(), "length": len(token)}


@server.resource("who://me")
def me() -> str:
    return os.environ.get("API_TOKEN", "")


if __name__ == "__main__":
    server.run()
