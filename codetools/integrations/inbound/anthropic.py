"""The tools that Anthropic's `beta_tool` and `beta_async_tool` make."""

from typing import Any

from anthropic.lib.tools import BetaAsyncFunctionTool, BetaFunctionTool

from codetools.errors import DefinitionError
from codetools.integrations.inbound.content import from_blocks
from codetools.tools.tool import Tool


def adapt(tool: Any) -> Tool:
    remedy = "give it to the tool runner directly, beside these tools"
    if not isinstance(tool, BetaFunctionTool | BetaAsyncFunctionTool):
        raise DefinitionError(f"A {type(tool).__name__} is a built-in tool, whose schema only the API knows; {remedy}.")
    if set(tool.to_dict().get("allowed_callers", ())) == {"direct"}:
        raise DefinitionError(f"Tool {tool.name!r} has allowed_callers that rule out calls from code; {remedy}.")

    def execute(**arguments: Any) -> Any:
        return from_blocks(tool.call(arguments))

    async def execute_async(**arguments: Any) -> Any:
        calling: Any = tool.call(arguments)
        return from_blocks(await calling)

    return Tool(
        execute_async if isinstance(tool, BetaAsyncFunctionTool) else execute,
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
    )
