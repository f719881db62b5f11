"""Call one tool from a plain test."""

import asyncio
from typing import Any

import pytest

from codetools.errors import ToolError
from codetools.tools.tool import Tool
from codetools.tools.toolkit import read_tools


def wrap(definition: Any) -> Tool:
    return read_tools({"it": definition})["it"]


def call(tool: Tool, /, **arguments: Any) -> Any:
    return asyncio.run(tool.execute(arguments))


def failure(tool: Tool, /, **arguments: Any) -> ToolError:
    with pytest.raises(ToolError) as caught:
        call(tool, **arguments)
    return caught.value
