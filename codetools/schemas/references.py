"""Finds the way around a JSON Schema: its references, its parts and its alternatives. Nothing is ever fetched."""

from collections.abc import Iterator, Mapping
from typing import Any

Schema = dict[str, Any]

# The keywords that hold schemas, by how they hold them.
ONE_SCHEMA = frozenset(
    "additionalProperties contains contentSchema else if items not propertyNames then unevaluatedItems "
    "unevaluatedProperties".split()
)
SCHEMA_LIST = frozenset("allOf anyOf oneOf prefixItems".split())
SCHEMA_MAP = frozenset("$defs definitions dependentSchemas patternProperties properties".split())

_LOWER_BOUNDS = frozenset("exclusiveMinimum minItems minLength minProperties minimum".split())
_UPPER_BOUNDS = frozenset("exclusiveMaximum maxItems maxLength maxProperties maximum".split())


def resolve(root: Any, reference: object) -> Any:
    """Give what a `#/...` reference points at, or None for any other reference and for one that leads nowhere."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    if "%" in reference:
        from urllib.parse import unquote  # a seventh of the time that importing codetools takes

        reference = unquote(reference)
    for step in reference.split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        try:
            root = root[int(step) if isinstance(root, list | tuple) else step]
        except (LookupError, TypeError, ValueError):
            return None
    return root


def pointer_step(name: str) -> str:
    """Write a name as one step of a reference."""
    if name.isascii() and name.isidentifier():
        return name
    from urllib.parse import quote

    return quote(name.replace("~", "~0").replace("/", "~1"), "$")


def subschemas(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """Yield each schema directly inside this one, after the steps that lead to it. `true` and `false` are left out."""
    for key, value in schema.items():
        if key in ONE_SCHEMA and isinstance(value, dict):
            yield key, value
        elif key in SCHEMA_LIST and isinstance(value, list):
            yield from ((f"{key}/{index}", each) for index, each in enumerate(value) if isinstance(each, dict))
        elif key in SCHEMA_MAP and isinstance(value, dict):
            yield from ((f"{key}/{pointer_step(name)}", each) for name, each in value.items() if isinstance(each, dict))


def all_nodes(root: Schema) -> list[tuple[str, Schema]]:
    """List the root and every schema at any depth inside it, each after the reference that points at it."""
    found = [("#", root)]
    for pointer, node in found:
        found += [(f"{pointer}/{steps}", each) for steps, each in subschemas(node)]
    return found


def always_in_force(root: Mapping[str, Any], schema: Any) -> list[Schema]:
    """List a node, and the nodes that it brings in through `$ref` and `allOf`."""
    if not isinstance(schema, dict):
        return []
    return _reached(root, schema, ("allOf",)) if "$ref" in schema or "allOf" in schema else [schema]


def possibly_in_force(root: Mapping[str, Any], schema: Schema) -> list[Schema]:
    """List the nodes of `always_in_force`, and those of every alternative and condition that a value may take."""
    return _reached(root, schema, ("allOf", "anyOf", "oneOf", "then", "else"))


def _reached(root: Mapping[str, Any], schema: Schema, keywords: tuple[str, ...]) -> list[Schema]:
    nodes, seen = [schema], {id(schema)}
    for node in nodes:
        held = [each for key in keywords for each in (node.get(key, ()) if key in SCHEMA_LIST else [node.get(key)])]
        for each in [*held, resolve(root, node.get("$ref"))]:
            if isinstance(each, dict) and id(each) not in seen:
                seen.add(id(each))
                nodes.append(each)
    return nodes


def merged(first: Schema, second: Schema) -> Schema:
    """Combine two schemas that both apply into one to show. Validation never relies on it.

    Properties, required names, bounds and choices of both are kept. For any other keyword, `second` wins.
    """
    both = first | second
    for key in first.keys() & second.keys():
        match key, first[key], second[key]:
            case "properties", dict(these), dict(those):
                shared = {name: {"allOf": [these[name], those[name]]} for name in these if name in those}
                both[key] = these | those | {name: each for name, each in shared.items() if these[name] != those[name]}
            case "items", dict(this), dict(that) if this != that:
                both[key] = {"allOf": [this, that]}
            case "required" | "allOf", list(these_items), list(those_items):
                both[key] = these_items + [each for each in those_items if each not in these_items]
            case "enum", list(these_items), list(those_items):
                both[key] = [each for each in those_items if each in these_items] or those_items
            case _, int() | float() as one, int() | float() as other if key in _LOWER_BOUNDS | _UPPER_BOUNDS:
                both[key] = (max if key in _LOWER_BOUNDS else min)(one, other)
    return both
