"""Takes other libraries' tool objects as they are. Importing this package teaches `read_tools` about them.

An object is known by the module that defines its class, so no SDK is imported that the program has not imported itself.
Each SDK's module has one `adapt`, which honours every safeguard on a tool or refuses the tool with the reason.
"""

import importlib
import sys
from typing import Any

from codetools.extras import adapting
from codetools.schemas.callee import REFUSALS
from codetools.tools.tool import Tool
from codetools.tools.toolkit import ADAPTERS, Toolkit

# The SDK's module: a name in it, which tells it from a user's own `agents/tool.py`, and our adapter, which is
# named as its extra is, where it has one.
_MODULES = {
    "agents.tool": ("ToolOutputGuardrail", "openai_agents"),
    "anthropic.lib.tools._beta_builtin_memory_tool": ("BetaAbstractMemoryTool", "anthropic"),
    "anthropic.lib.tools._beta_functions": ("BetaFunctionTool", "anthropic"),
    "fastmcp.server.server": ("FastMCP", "fastmcp"),
    "fastmcp.tools.base": ("Tool", "fastmcp"),
    "fastmcp.tools.function_tool": ("FunctionTool", "fastmcp"),
    "langchain_core.tools.base": ("BaseTool", "langchain"),
    "pydantic_ai.tools": ("Tool", "pydantic_ai"),
    "pydantic_ai.toolsets.abstract": ("AbstractToolset", "pydantic_ai"),
    "smolagents.tools": ("Tool", "smolagents"),
}


def _adapt(definition: Any) -> Tool | Toolkit | None:
    # FastMCP's decorator gives the function back, with its settings attached.
    for cls in type(getattr(definition, "__fastmcp__", definition)).__mro__:
        if (entry := _MODULES.get(cls.__module__)) and hasattr(sys.modules.get(cls.__module__), entry[0]):
            with adapting(cls.__module__.partition(".")[0], entry[1].replace("_", "-")):
                adapted: Tool | Toolkit = importlib.import_module(f"{__name__}.{entry[1]}").adapt(definition)
            return adapted
    return None


def _refusal(function: Any) -> str | None:
    """Refuse a function that FastMCP's decorator guards, however it is wrapped: nothing checks it outside a server."""
    if not hasattr(function, "__fastmcp__"):
        return None
    reason: str | None = importlib.import_module(f"{__name__}.fastmcp").refusal(function.__fastmcp__)
    return reason


ADAPTERS.append(_adapt)
REFUSALS.append(_refusal)
