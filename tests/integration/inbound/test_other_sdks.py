"""Anthropic, smolagents and FastMCP."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager

import fastmcp
import pytest
import smolagents
from anthropic import beta_async_tool, beta_tool
from fastmcp.server.middleware import Middleware

from codetools.errors import DefinitionError
from codetools.tools.toolkit import read_tools
from support.calling import call, failure, wrap


def add(a: int, b: int = 1) -> int:
    """Add numbers.

    Args:
        a: One number.
        b: Another.
    """
    return a + b


async def add_later(a: int, b: int = 1) -> int:
    """Add numbers."""
    return a + b


@pytest.mark.parametrize(
    "made", [beta_tool(add), beta_async_tool(add_later), smolagents.tool(add), fastmcp.tools.Tool.from_function(add)]
)
def test_a_tool_is_described_validated_and_run(made):
    [(name, tool)] = read_tools([made]).items()
    assert name.startswith("add")
    assert tool.description.startswith("Add numbers.")
    assert (call(tool, a=2), call(tool, a=2, b=3)) == (3, 5)
    assert failure(tool, a="x").kind == failure(tool, a=1, c=1).kind == "arguments"


def test_an_anthropic_tool_for_direct_calls_only_is_refused():
    with pytest.raises(DefinitionError, match="allowed_callers"):
        wrap(beta_tool(add, allowed_callers=["direct"]))


def test_a_function_decorated_by_fastmcp_keeps_its_settings():
    server = fastmcp.FastMCP("shop")

    @server.tool(timeout=0.01)
    async def wait(ctx: fastmcp.Context) -> None:
        await asyncio.Event().wait()

    @server.tool(auth=lambda ctx: False)
    def guarded() -> None: ...

    assert "timed out" in str(failure(wrap(wait)))
    with pytest.raises(DefinitionError, match="auth checks"):
        wrap(guarded)
    with pytest.raises(DefinitionError, match="auth checks"):
        wrap({"execute": guarded, "max_runs": 2})


def test_a_fastmcp_server_keeps_its_middleware_checks_and_lifespan():
    @asynccontextmanager
    async def lifespan(server):
        yield {"stock": 7}

    class NoAdding(Middleware):
        async def on_call_tool(self, context, call_next):
            if context.message.name == "add":
                raise fastmcp.exceptions.ToolError("No adding.")
            return await call_next(context)

    server = fastmcp.FastMCP("shop", tools=[add], middleware=[NoAdding()], lifespan=lifespan)

    @server.tool
    def stock(ctx: fastmcp.Context) -> int:
        return ctx.lifespan_context["stock"]

    @server.tool(auth=lambda ctx: False)
    def guarded() -> None: ...

    kit = read_tools(server)["shop"]
    assert set(kit.tools) == {"add", "stock"}
    assert (call(kit.tools["stock"]), str(failure(kit.tools["add"], a=1))) == (7, "No adding.")
    kit.close()


def test_no_sdk_is_imported_and_a_users_own_agents_package_is_left_alone(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/__init__.py").touch()
    (tmp_path / "agents/tool.py").write_text("class FunctionTool:\n name = 'mine'\n def execute(self): ...")
    program = """
import sys, agents.tool, codetools.integrations.inbound
from codetools.tools.toolkit import read_tools
sdks = {"anthropic", "fastmcp", "langchain_core", "mcp", "pydantic", "pydantic_ai", "smolagents"}
print(*read_tools([agents.tool.FunctionTool()]), *sdks & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split() == ["mine"]
