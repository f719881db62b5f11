"""Tells whether a tool is still the one that a paused run called."""

import hashlib
import json
from typing import Any
from weakref import WeakKeyDictionary

from codetools.runs.record import Record
from codetools.tools.catalog import Catalog
from codetools.tools.tool import Tool

_WORDING = frozenset({"$comment", "description", "example", "examples", "title"})
_BY_NAME = frozenset({"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"})
_DATA = frozenset({"const", "default", "enum"})

_known: WeakKeyDictionary[Tool, str] = WeakKeyDictionary()


def fingerprint(tool: Tool) -> str:
    """Give a digest of the tool's schemas and flags. Its wording and its function's code are not part of that."""
    if tool not in _known:
        _known[tool] = _digest(tool, _unworded(tool.input_schema), _unworded(tool.output_schema))
    return _known[tool]


def changed_tool(record: Record, catalog: Catalog) -> str | None:
    """Say which of the tools that the run has called is gone or has changed, if any."""
    for name, then in dict.fromkeys((call.tool, call.fingerprint) for call in record.calls if call.fingerprint):
        if (tool := catalog.tools.get(name)) is None:
            return f"The tool {name} is gone since the run called it"
        # Journal format 1 took the wording in too.
        if then != fingerprint(tool) and then != _digest(tool, tool.description, tool.input_schema, tool.output_schema):
            return f"The tool {name} has changed since the run called it"
    return None


def _digest(tool: Tool, *parts: Any) -> str:
    facts = *parts, bool(tool.needs_approval), tool.read_only
    text = json.dumps(facts, sort_keys=True, default=lambda value: type(value).__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _unworded(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_unworded, node))
    if not isinstance(node, dict):
        return node
    return {key: _unworded_keyword(key, value) for key, value in node.items() if key not in _WORDING}


def _unworded_keyword(key: str, value: Any) -> Any:
    if key in _BY_NAME and isinstance(value, dict):
        return {name: _unworded(each) for name, each in value.items()}
    return value if key in _DATA else _unworded(value)
