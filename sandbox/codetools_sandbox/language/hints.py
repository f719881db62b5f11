"""Advice for the slips that models make: typos, missing imports, and habits from JavaScript and JSON."""

import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from keyword import kwlist

from codetools_sandbox.language.modules import MODULES
from codetools_sandbox.language.rules import words
from codetools_sandbox.language.tree_index import Members

_ALIASES = {"np": "numpy", "pd": "pandas", "plt": "matplotlib.pyplot", "px": "plotly.express", "sns": "seaborn"}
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
    **dict.fromkeys(("fetch", "require"), "This is Python, and its only way to the outside is `tools`."),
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
    **dict.fromkeys(("json", "model_dump", "dict", "to_dict"), "A tool's result is plain data, with no such method."),
}

MEMBERS = dict.fromkeys(
    ("asyncio.new_event_loop", "asyncio.set_event_loop", "asyncio.Runner"),
    "A loop is already running: write `await main()` at the top level.",
)

UNPACK = "gather takes the calls one by one: write asyncio.gather(*calls), with the star."
LIST = "Use a list, in square brackets: sum([await f(x) for x in items])."
SIGNATURE_TYPE = (
    "The types in a tool's signature are not defined in scripts, where such values are plain dicts. "
    "Leave out the annotation, and build a value as a dict."
)

# Where several modules have a name, the first of these is meant.
_LIKELIEST = """collections datetime dataclasses decimal asyncio itertools functools typing math statistics random json
    re""".split()
# Members of modules that, left undefined, are far more often a script's own variable.
_EVERYDAY = words(
    "category digit digits error index lookup member mode month name new numeric restore sample translate"
)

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


def quote_key(name: str) -> str:
    return f'Python quotes the keys of a dict: {{"{name}": ...}}.'


def for_undefined(name: str, known: Iterable[str], members: Members) -> str:
    if _ALIASES.get(name) in members:
        return f"Add `import {_ALIASES[name]} as {name}`."
    if name in _NAMES:
        return _NAMES[name]
    if name == "datetime":
        return "Add `import datetime`, or `from datetime import datetime`."
    if name in members:
        return f"Add `import {name}`."
    guess = did_you_mean(name, known)
    standard = filter(MODULES.get, (*_LIKELIEST, *members))  # some module of a package has almost any name
    home = next((module for module in standard if name in members[module]), None)
    if home is None or len(name) == 1 or name in _EVERYDAY:
        return guess
    return f"Add `from {home} import {name}`." + (f" Or: {guess}" if guess and name.islower() else "")


def for_line(line: str, message: str) -> str:
    """Return advice for the line on which the parser stopped with this message, if there is any."""
    line = line[:300]
    if keyword := re.search(rf"(?:^|[(,])\s*({'|'.join(kwlist)})\s*=(?!=)", line):
        return f'{keyword[1]} is a keyword, and cannot be a name. Pass such an argument as **{{"{keyword[1]}": ...}}.'
    nests = re.search(r"""\b[fF][rR]?(["'])(?:(?!\1).)*\{(?:(?!\1)[^{}])*\1.*\}""", line)
    if nests and sys.version_info < (3, 12) and "backslash" not in message:
        return "Before Python 3.12, an f-string cannot hold its own kind of quote. Write f\"{row['key']}\"."
    return ""


def for_syntax(source: str) -> str:
    lines = [line[:300] for line in source.split("\n")[:300]]
    habits = [advice for pattern, advice in _SYNTAX if any(re.search(pattern, line) for line in lines)]
    if habits:
        return f"Scripts are Python, not JavaScript: {'; '.join(habits)}."
    if any(line.lstrip().startswith("```") for line in lines):
        return "Send only the script: one Markdown fence around all of it at most, and no prose."
    return ""
