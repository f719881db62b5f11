"""smolagents' `Tool`."""

import io
from typing import Any

from PIL.Image import Image
from smolagents import AgentImage  # type: ignore[import-untyped]

from codetools.integrations.inbound.content import media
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
        lambda **arguments: _plain(tool(**arguments)), name=tool.name, description=tool.description, input_schema=schema
    )
    declared = None if tool.output_type == "image" else {"type": tool.output_type}
    return adapted.returning(getattr(tool, "output_schema", None) or declared)


def _plain(result: Any) -> Any:
    """Give a Pillow image, which is what an image is in smolagents, as scripts know it."""
    if not isinstance(result, Image):
        return result
    file = io.BytesIO()
    image = result.to_raw() if isinstance(result, AgentImage) else result
    image.convert("RGBA").save(file, "PNG")
    return media("image/png", file.getvalue())
