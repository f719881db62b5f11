"""What is wrong with JSON that a person wrote, for every reader of it."""

import json
import re
from typing import Any

# What the character at a syntax error gives away.
_CAUSES = {"": "it ends too soon", "`": "remove the Markdown fence"}
_CAUSES |= dict.fromkeys("/#", "JSON has no comments") | dict.fromkeys("'“”", 'quotes must be the plain "')


def cause(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if error.msg.startswith("Invalid \\"):
        return "write each backslash twice, as in C:\\\\Users"
    if error.msg == "Extra data" and found == ":":
        return "put { and } around the whole"
    if found in ("}", "]") and re.search(r",\s*$", error.doc[: error.pos][-200:]):
        return "a comma comes before the closing bracket"
    return _CAUSES.get(found, error.msg)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that raises `ValueError` where the last value would silently win."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key!r:.60} appears twice in one object")
        found[key] = value
    return found
