"""Results that are JSON written as text, and the schemas that say too little for a script to be written from them."""

import json
import re
from typing import Any

from codetools.schemas.references import Schema

OPENS_LIKE_JSON = re.compile(r"\s{0,100}[\[{]")


def parsed(value: Any) -> Any:
    """Give the data in text that is a JSON object or array, and any other value as it is."""
    if isinstance(value, str) and OPENS_LIKE_JSON.match(value):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def is_text(schema: Schema | None) -> bool:
    """Tell whether a result is declared as free text, with nothing else but perhaps None."""
    options = _options(schema)
    return bool(options) and all(map(_is_free_text, options))


def may_be_text(schema: Schema | None) -> bool:
    """Tell whether a result with this schema may be JSON text."""
    return any(_is_free_text(each) or _is_anything(each) for each in _options(schema))


def is_undeclared(schema: Schema | None) -> bool:
    """Tell whether a result's schema says no more than `dict`, `list`, `Any` or `str` would."""
    return any(_is_free_text(each) or _is_bare(each) for each in _options(schema))


def _options(schema: Any) -> list[Schema]:
    """List the alternatives of a schema, other than null, with one type each."""
    if not isinstance(schema, dict):
        return [{}]
    if isinstance(kinds := schema.get("type"), list):
        return [schema | {"type": kind} for kind in kinds if kind != "null"]
    if "type" not in schema and (branches := schema.get("anyOf") or schema.get("oneOf")):
        return [option for branch in branches for option in _options(branch)]
    return [] if kinds == "null" else [schema]


def _is_free_text(node: Schema) -> bool:
    return node.get("type") == "string" and node.keys().isdisjoint(("enum", "const", "format"))


def _is_anything(node: Schema) -> bool:
    return node.keys().isdisjoint(("type", "$ref", "allOf", "enum", "const", "properties", "items"))


def _is_bare(node: Schema) -> bool:
    if node.get("properties") or not node.keys().isdisjoint(("$ref", "allOf", "anyOf", "oneOf", "prefixItems")):
        return False
    inside = {"object": "additionalProperties", "array": "items"}.get(node.get("type", ""))
    return any(map(_is_bare, _options(node.get(inside)))) if inside else _is_anything(node)
