"""Code mode for LLM agents: a model searches your tools, and calls them from sandboxed Python.

Start at `create_code_tools`. docs/code-map.md shows the layers beneath it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import codetools.integrations.inbound  # noqa: F401 - teaches read_tools about other libraries' tools
from codetools.api.create import create_code_tools
from codetools.api.wrapper import CodeTools, Session
from codetools.errors import ApprovalRequired, DefinitionError, ToolError
from codetools.observability.events import Event
from codetools.results.artifacts import Artifact
from codetools.results.call import Approve, Call, Decision, Deny
from codetools.results.result import Error, Result
from codetools.runs.stores import StoreError
from codetools.tools.context import CallContext
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit
from codetools_sandbox.limits import Limits

if TYPE_CHECKING:
    from codetools.integrations.asking import openai_ask
    from codetools.toolkits.sources import load_tools

__all__ = [
    "ApprovalRequired",
    "Approve",
    "Artifact",
    "Call",
    "CallContext",
    "CodeTools",
    "Decision",
    "DefinitionError",
    "Deny",
    "Error",
    "Event",
    "Limits",
    "Result",
    "Session",
    "StoreError",
    "Tool",
    "ToolError",
    "Toolkit",
    "create_code_tools",
    "load_tools",
    "openai_ask",
]


# These are slow to import, so that waits until they are used.
_HOMES = {"load_tools": "codetools.toolkits.sources", "openai_ask": "codetools.integrations.asking"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'codetools' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
