"""The two meta-tools as the model sees them. The same tools always give the same bytes, so prompt caches hold."""

from collections.abc import Sequence
from typing import Any

from codetools.schemas.json_text import may_be_text
from codetools.tools.catalog import Catalog

DISCOVER = (
    "Search the available tools, and get the Python signatures with which to call them from execute_tools. "
    "Give a few keywords, a sentence or a name; typos are fine. An empty query lists what there is."
)

_EXECUTE = """\
Run a Python script that calls tools. Chain calls, loop and filter in one script, and return only what you need.
- `result = await tools.name(arg=value)`. In parallel: `import asyncio`, then `await asyncio.gather(*calls)`.
- {results} A failed call raises ToolError.
- You get back the top-level `return` (or the last expression) and what was printed.
- Pure standard modules can be imported (json, re, math, datetime, collections...). No files, network or eval.
- {state}
"""
_DATA = "Results are plain data: dicts, lists, scalars."
_DATA_OR_TEXT = (
    "Results are plain data, but an untyped or `str` one may be JSON text: json.loads a str that starts with { or [."
)
_PARSED = "Results are plain data; JSON is already parsed."
_ADVICE = {
    "matplotlib": " Return a figure, alone or in a dict, to see it.",
    "pandas": " A tool's DataFrame arrives as one. Of a returned table over 60 rows you see the head and tail.",
}
_FILES = """\
- Use io.BytesIO for files. Give the user one by returning {"type": "file", "name", "mime_type", "data": bytes}.
"""
_LISTING_CHARS = 2400

DISCOVER_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What you want to do, or part of a tool's name."},
        "limit": {"type": "integer", "description": "How many tools to show; 5 if left out."},
    },
    "required": ["query"],
    "additionalProperties": False,
}

EXECUTE_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "description": "The Python script. Top-level await and return work."},
        "retry_of": {
            "type": "string",
            "description": "The id of the failed run that this script corrects, so that its calls are not repeated.",
        },
    },
    "required": ["code"],
    "additionalProperties": False,
}


def execute_description(catalog: Catalog, *, session: bool, packages: Sequence[str] = (), inputs: str = "") -> str:
    textual = [tool for tool in catalog.tools.values() if may_be_text(tool.output_schema)]
    results = _DATA_OR_TEXT if not all(tool.contract.parses_json for tool in textual) else _PARSED if textual else _DATA
    state = "Variables last from script to script." if session else "Each script starts afresh."
    rules = _EXECUTE.format(results=results, state=state)
    if packages:
        rules += f"- Also importable: {', '.join(packages)}.{''.join(_ADVICE.get(name, '') for name in packages)}\n"
    if packages or inputs:
        rules += _FILES
    if inputs:
        rules += f"- These variables are already set:\n{inputs}\n"
    if listing := catalog.index.listing(_LISTING_CHARS):
        return f"{rules}The tools (discover_tools has their details):\n{listing}"
    return f"{rules}Find tools and their signatures with discover_tools first."
