"""A real MCP server for the client's tests: `mcp_shop.py [PORT]`, on stdio without a port."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("shop", instructions="Prices are in cents.")


class Item(BaseModel):
    name: str
    cents: int


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def items(count: int = 1) -> list[Item]:
    """List items."""
    return [Item(name="pen", cents=n) for n in range(count)]


@server.tool(structured_output=False)
def say(text: str) -> str:
    return text


@server.tool()
def photo(size: int) -> Image:
    return Image(data=b"\x89" * size, format="png")


@server.tool()
def refuse() -> None:
    raise ToolError("Out of stock.")


@server.tool()
def about(ctx: Context) -> dict[str, object]:
    request = ctx.request_context.request
    return {"pid": os.getpid(), "env": dict(os.environ), "headers": dict(request.headers) if request else {}}


@server.tool()
def pay_and_die(ledger: str) -> None:
    with open(ledger, "a") as file:
        file.write("paid\n")
    os._exit(1)


@server.tool()
async def wait(marker: str) -> None:
    try:
        Path(marker).write_text("waiting")
        await anyio.sleep_forever()
    finally:
        Path(marker).write_text("cancelled")


@server.tool()
async def grow(ctx: Context) -> None:
    server.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
