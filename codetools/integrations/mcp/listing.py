"""Reads what a server offers, page by page, so that one odd tool spoils no other."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import anyio
from mcp import Client, MCPError
from mcp.types import METHOD_NOT_FOUND

logger = logging.getLogger("codetools.mcp")

_AS_SENT = "codetools/as-sent"
_RESOURCE_SECONDS = 5


class Listing(NamedTuple):
    """`tools` holds each tool as the server sent it."""

    tools: list[dict[str, Any]]
    instructions: str
    has_resources: bool


async def keep_tools_as_sent(message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Hand the SDK an outline of each tool, with the tool inside: it refuses a whole list for one schema."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    outlines = []
    for tool in result["tools"]:
        if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
            logger.warning("An MCP server has a tool with no name, which is left out: %.200r", tool)
            continue
        schema = tool.get("inputSchema")
        # The SDK reads these to learn which arguments go in HTTP headers.
        members = schema.get("properties") if isinstance(schema, dict) and "x-mcp-header" in repr(schema) else None
        outline = {"type": "object", "properties": members if isinstance(members, dict) else {}}
        outlines.append({"name": tool["name"], "inputSchema": outline, "_meta": {_AS_SENT: tool}})
    return result | {"tools": outlines}


async def read_listing(client: Client) -> Listing:
    offered = client.server_capabilities
    tools = await all_pages(client.list_tools, "tools") if offered.tools is not None else []
    has_resources = False
    if offered.resources is not None:  # which some SDKs declare for every server
        with anyio.move_on_after(_RESOURCE_SECONDS), contextlib.suppress(MCPError, ValueError):
            has_resources = bool(
                (await client.list_resources()).resources or (await client.list_resource_templates()).resource_templates
            )
    by_name = {tool.name: tool.meta[_AS_SENT] for tool in tools}
    return Listing(list(by_name.values()), client.instructions or "", has_resources)


async def all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """Collect a field of every page. A cursor is opaque, so an empty one is followed too."""
    found: list[Any] = []
    cursor, seen = None, set[str]()
    while True:
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if cursor == "" or (cursor is None and field != "tools" and error.code == METHOD_NOT_FOUND):
                return found  # for this server it meant the end
            raise
        items = getattr(page, field)
        if cursor == "" and items == found[: len(items)]:  # or the start
            return found
        found += items
        if (cursor := page.next_cursor) is None or cursor in seen:
            return found
        seen.add(cursor)
