"""smolagents' `Tool`."""

from typing import Any

from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit


def adapt(tool: Any) -> Tool | Toolkit:
    if not hasattr(tool, "inputs"):  # a ToolCollection
        return Toolkit("collection", tool.tools)
    # In smolagents "nullable" also means optional.
    required = [name for name, member in tool.inputs.items() if not member.get("nullable")]
    schema = {"type": "object", "properties": tool.inputs, "required": required, "additionalProperties": False}
    # Calling the tool, and not its `forward`, runs its lazy `setup`.
    adapted = Tool(
        lambda **arguments: tool(**arguments), name=tool.name, description=tool.description, input_schema=schema
    )
    return adapted.returning(getattr(tool, "output_schema", None) or {"type": tool.output_type})
