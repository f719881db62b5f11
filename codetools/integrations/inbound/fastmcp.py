"""FastMCP's servers, tools and decorated functions."""

from typing import Any

from fastmcp import FastMCP
from fastmcp.exceptions import FastMCPError, NotFoundError

from codetools.errors import DefinitionError, ToolError
from codetools.integrations.loop import on_asyncio
from codetools.integrations.mcp.client import connect_in_process
from codetools.integrations.mcp.payload import payload, payload_schema
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit


def refusal(tool: Any) -> str | None:
    """Say why a FastMCP tool, or a function with these settings, cannot be called outside a server."""
    guarded = getattr(tool, "auth", None)
    return "it has auth checks, which need a client's token; serve it, and use load_tools" if guarded else None


def adapt(given: Any) -> Tool | Toolkit:
    if isinstance(given, FastMCP):  # as a client, so that its middleware, checks and lifespan all apply
        return connect_in_process(given.name, given._mcp_server)
    # A server of its own gives the tool its Context, dependencies and timeout.
    server = FastMCP("codetools")
    tool = server.add_tool(given)
    if reason := refusal(tool):
        raise DefinitionError(f"Tool {tool.name!r}: {reason}.")

    async def execute(_call_context: CallContext, /, **arguments: Any) -> Any:
        try:
            result = await on_asyncio(server.call_tool(tool.name, arguments))
        except NotFoundError:
            raise ToolError(f"{tool.name} is not enabled.", kind="denied") from None
        except FastMCPError as error:
            raise ToolError(str(error)) from error
        if hasattr(result, "input_required"):
            raise ToolError(f"{tool.name} asked its user for input, which a script cannot give.")
        return payload(result, tool.output_schema, _call_context.note)

    adapted = Tool(execute, name=tool.name, description=tool.description or "", input_schema=tool.parameters)
    return adapted.returning(payload_schema(tool.output_schema))
