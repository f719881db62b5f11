"""Advice for the slips that models make: typos, missing imports, and habits from JavaScript and JSON."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from codetools_sandbox.language.survey import Members

_NAMES = {
    "true": "Python writes True.",
    "false": "Python writes False.",
    **dict.fromkeys(("null", "undefined", "nil", "none"), "Python writes None."),
    "console": "This is Python: use print(...).",
    "JSON": "This is Python: import json, then use json.dumps and json.loads.",
    "Promise": "This is Python: import asyncio, then use await asyncio.gather(*calls).",
    "Math": "This is Python: import math; min, max, abs and round are built in.",
    "Object": "This is Python: use d.keys(), d.values() and d.items().",
    "Array": "This is Python: use list(...) or isinstance(x, list).",
    "Date": "This is Python: use from datetime import datetime.",
    "Error": "This is Python: raise ValueError(...), and catch ToolError or Exception.",
    "String": "This is Python: use str(...).",
    **dict.fromkeys(("Number", "parseInt", "parseFloat"), "This is Python: use int(...) or float(...)."),
    **dict.fromkeys(("fetch", "require"), "This is Python, and its only door to the outside is `tools`."),
    **dict.fromkeys(("final_answer", "finalAnswer"), "Give the answer with a top-level return."),
    **dict.fromkeys(("tool", "Tools", "functions", "api"), "Tools are called as `await tools.name(...)`."),
}

ATTRIBUTES = {
    **dict.fromkeys(("length", "size"), "This is Python: use len(x)."),
    "push": "This is Python: use x.append(item).",
    **dict.fromkeys(("forEach", "map", "filter", "reduce", "some", "every"), "This is Python: use a comprehension."),
    "includes": "This is Python: use `item in x`.",
    "join": "This is Python: use separator.join(items).",
    "slice": "This is Python: use x[start:stop].",
    "toString": "This is Python: use str(x).",
    "toFixed": 'This is Python: use f"{x:.2f}".',
    "toUpperCase": "This is Python: use x.upper().",
    "toLowerCase": "This is Python: use x.lower().",
    "trim": "This is Python: use x.strip().",
    "then": "This is Python: use `result = await ...`.",
    **dict.fromkeys(("json", "model_dump", "dict", "to_dict"), "Tool results are already plain dicts and lists."),
}

_SYNTAX = (
    (r"^\s*(const|let|var)\s+[\w\[{]", "assign with no const, let or var"),
    (r"=>", "write `lambda x: ...` or a comprehension, not =>"),
    (r"[=!]==", "compare with == and !="),
    (r"&&|\|\|", "write `and` and `or`"),
    (r"(^|;)\s*(//|/\*)", "comments start with #"),
    (r"\bfunction\b\s*\w*\s*\(", "define functions with def"),
    (r"\?\.|\?\?", "write d.get(key, default), not ?. or ??"),
    (r"`[^`]*\$\{", 'write f"{x}", not `${x}`'),
    (r"\w(\+\+|--)\s*[;)]?\s*$", "write x += 1"),
    (r"\bnew\s+[A-Z]", "call a class with no `new`"),
    (r"\)\s*\{\s*$", "blocks take a colon and indentation, not braces"),
)


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    lowered = {candidate.lower(): candidate for candidate in sorted(candidates) if len(candidate) < 100}
    close = get_close_matches(word[:100].lower(), lowered, n=1, cutoff=0.75)
    return f"Did you mean {lowered[close[0]]}?" if close else ""


def for_undefined(name: str, known: Iterable[str], members: Members) -> str:
    if name in _NAMES:
        return _NAMES[name]
    if name == "datetime":
        return "Add `import datetime`, or `from datetime import datetime`."
    if name in members:
        return f"Add `import {name}`."
    for module in ("collections", "datetime", "dataclasses", "decimal", "asyncio", "itertools", "functools", "typing"):
        if name in members[module]:
            return f"Add `from {module} import {name}`."
    return did_you_mean(name, known)


def for_syntax(source: str) -> str:
    lines = [line[:300] for line in source.split("\n")[:300]]
    habits = [advice for pattern, advice in _SYNTAX if any(re.search(pattern, line) for line in lines)]
    if habits:
        return f"Scripts are Python, not JavaScript: {'; '.join(habits)}."
    if any(line.lstrip().startswith("```") for line in lines):
        return "Send only the script: one Markdown fence around all of it at most, and no prose."
    return ""
