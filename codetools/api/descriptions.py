"""The two meta-tools as the model sees them. The same tools always give the same bytes, so prompt caches hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from codetools.results.clip import clip_text
from codetools.schemas.json_text import may_be_text
from codetools.tools.catalog import Catalog

DISCOVER = (
    "Search the available tools, and get the Python signatures with which to call them from execute_tools. "
    "Give the whole task with each of its steps, or keywords, or several names. An empty query lists what there is."
)

_EXECUTE = """\
Run a Python script that calls tools. Chain calls, loop and filter in one script, and return only what you need.
- `result = await tools.name(arg=value)`. In parallel: `import asyncio`, then `await asyncio.gather(*calls)`.
- {results} A failed call raises ToolError.
- You get back the top-level `return` (or the last expression) and what was printed.
- Pure standard modules can be imported (json, re, math, datetime, collections...). No {missing} or eval.
- {state}
"""
_DATA = "Results are plain data: dicts, lists, scalars."
_DATA_OR_TEXT = (
    "Results are plain data, but an untyped or `str` one may be JSON text: json.loads a str that starts with { or [."
)
_PARSED = "Results are plain data; JSON is already parsed."
_ADVICE = {
    "matplotlib": " Charts are shown as in a notebook.",
    "plotly": " A plotly figure reaches the user as HTML, which you do not see.",
    "pandas": " A tool's DataFrame arrives as one. Of a returned table over 60 rows you see the head and tail.",
}
_FILES = """\
- Use io.BytesIO for files. Give the user one by returning {"type": "file", "name", "mime_type", "data": bytes}.
"""
_FOLDER = "- Read and write files by plain names. They are in memory, and those that you write go to the user.\n"
_INSTRUCTIONS = "Call these tools from Python with execute_tools, and do as much of a task in one script as you can.\n"
_MOST_CHARS = 8000

_SEALED = """\
- Text from outsiders is sealed, and shows as [sealed:...]. These results have such fields: {gives}. A script can \
keep, return or f-string a sealed value, but not compare, slice or search it. Copy a whole [sealed:...] into your \
answer and the user sees its text. A tool that is passed one gets its text, after the user's approval. \
Parameters that need no approval: {takes}.
"""
_ASK = """\
- To decide or extract, use `await tools.ask(question, about=value, answer=json_schema)`, which needs no approval. \
Booleans and enum members come back plain, and all else sealed.
"""
_REVEAL = """\
- As a last resort, `await tools.reveal(value)` gives the text, after which every write needs the user's approval.
"""

DISCOVER_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "All that you want to do, or the names of tools."},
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
        "again": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Tools to call afresh in a retry, instead of reusing their recorded results.",
        },
    },
    "required": ["code"],
    "additionalProperties": False,
}


def execute_description(
    catalog: Catalog,
    *,
    session: bool,
    seals: bool = False,
    packages: Sequence[str] = (),
    inputs: str = "",
    files: Mapping[str, int] | None = None,
) -> str:
    textual = [tool for tool in catalog.tools.values() if may_be_text(tool.output_schema)]
    results = _DATA_OR_TEXT if not all(tool.contract.parses_json for tool in textual) else _PARSED if textual else _DATA
    state = "Variables last from script to script." if session else "Each script starts afresh."
    has_files = bool(packages) or files is not None
    rules = _EXECUTE.format(results=results, state=state, missing="network" if has_files else "files, network")
    if packages:
        rules += f"- Also importable: {', '.join(packages)}.{''.join(_ADVICE.get(name, '') for name in packages)}\n"
    if has_files or inputs:
        rules += _FOLDER if has_files else _FILES
    if files:
        listed = ", ".join(f"{name!r} ({size:,} bytes)" for name, size in files.items())
        rules += f"- Uploaded files: {clip_text(listed, _MOST_CHARS // 4)}\n"
    if inputs:
        rules += f"- These variables are already set:\n{clip_text(inputs, _MOST_CHARS // 2)}\n"
    if seals and catalog.has_untrusted:
        rules += _sealing(catalog)
    return _with_listing(rules, catalog)


def _sealing(catalog: Catalog) -> str:
    """Write what a model must know of sealed values, with the tools that give them and those that take them."""
    tools = {name: tool for name, tool in catalog.tools.items() if not tool.is_for_scripts}
    gives = {name: ["all"] if tool.untrusted is True else tool.untrusted for name, tool in tools.items()}
    takes = {name: tool.takes_untrusted for name, tool in tools.items()}
    rules = _SEALED.format(gives=_with_names(gives), takes=_with_names(takes))
    return rules + _ASK * ("ask" in catalog.tools) + _REVEAL * ("reveal" in catalog.tools)


def _with_names(by_tool: Mapping[str, Any]) -> str:
    text = ", ".join(f"{tool}({', '.join(sorted(names))})" for tool, names in by_tool.items() if names)
    return clip_text(text, 600) or "none"


def server_instructions(catalog: Catalog) -> str:
    """Write an MCP server's `instructions`, which a host may show before it has loaded any tool's description."""
    return _with_listing(_INSTRUCTIONS, catalog)


def _with_listing(text: str, catalog: Catalog) -> str:
    return text + catalog.index.listing(max(_MOST_CHARS - len(text), _MOST_CHARS // 4))
