"""Reads None as "left out" for an optional property whose schema has no null, as `cursor=None` in a paging loop is."""

from itertools import chain
from typing import Any

from codetools.schemas.references import Schema, always_in_force

_CONTAINERS = frozenset({dict, list, tuple})
_MAX_DEPTH = 200
_SCALARS = frozenset({str, int, float, bool})


def holds_none(value: Any) -> bool:
    """Tell whether there is a None at any depth. It needs no schema, and most arguments have none."""
    if type(value) is dict and _SCALARS.issuperset(map(type, value.values())):
        return False
    level = [value]
    for _ in range(_MAX_DEPTH):
        members = list(chain.from_iterable(each.values() if type(each) is dict else each for each in level))
        if type(None) in (kinds := set(map(type, members))):
            return True
        if kinds.isdisjoint(_CONTAINERS):
            break
        level = list({id(each): each for each in members if type(each) in _CONTAINERS}.values())
    return False


def without_nulls(value: Any, root: Schema, *, in_maps: bool = False) -> Any:
    """Give the value without such properties at any depth, which is the value itself if it has none.

    With `in_maps`, the members that `additionalProperties` describes count as optional properties too.
    """
    try:
        return _Reader(root, in_maps).read(value, [root])
    except RecursionError:  # validation says what is wrong with it
        return value


def with_nulls(value: Any, given: Any) -> Any:
    """Put back into a converted value each None that was left out of `given`."""
    if type(value) is list and type(given) in (list, tuple):
        return [with_nulls(each, original) for each, original in zip(value, given, strict=True)]
    if type(value) is not dict or type(given) is not dict:
        return value
    nulls = {name: None for name, each in given.items() if each is None and type(name) is str}
    return {name: with_nulls(each, given.get(name)) for name, each in value.items()} | nulls


class _Reader:
    def __init__(self, root: Schema, in_maps: bool) -> None:
        self._root = root
        self._in_maps = in_maps

    def read(self, value: Any, schemas: list[Any]) -> Any:
        if type(value) not in _CONTAINERS or not (nodes := self._in_force(schemas, value)):
            return value
        if type(value) is not dict:
            items = [self.read(each, _items(nodes, index)) for index, each in enumerate(value)]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
        kept = {
            name: self.read(each, _members(nodes, name)) if type(each) in _CONTAINERS else each
            for name, each in value.items()
            if each is not None or not self._is_left_out(nodes, name)
        }
        return value if len(kept) == len(value) and all(kept[name] is value[name] for name in kept) else kept

    def _is_left_out(self, nodes: list[Schema], name: Any) -> bool:
        if any(name in node.get("required", ()) for node in nodes):
            return False
        if self._in_maps:
            return not all(map(self._admits_null, _members(nodes, name)))
        return any(not self._admits_null(node["properties"][name]) for node in nodes if name in _properties(node))

    def _admits_null(self, schema: Any) -> bool:
        return all(
            "null" in node.get("type", "null")
            and None in node.get("enum", [None])
            and node.get("const") is None
            and all(any(map(self._admits_null, node[key])) for key in ("anyOf", "oneOf") if key in node)
            for node in always_in_force(self._root, schema)
        )

    def _in_force(self, schemas: list[Any], value: Any) -> list[Schema]:
        """List the nodes that apply to a container. Of alternatives, that is the one which it most looks like."""
        nodes = [node for schema in schemas for node in always_in_force(self._root, schema)]
        for branches in [node[key] for node in nodes for key in ("anyOf", "oneOf") if key in node]:
            options = (self._in_force([branch], value) for branch in branches)
            nodes += max(options, key=lambda option: self._likeness(option, value), default=[])
        return nodes

    def _likeness(self, nodes: list[Schema], value: Any) -> tuple[int, ...]:
        """Rank an alternative by its type, its tags and required keys, the keys that it names, and then its nulls."""
        kind = "object" if type(value) is dict else "array"
        if not all(kind in node.get("type", kind) for node in nodes):
            return (0,)
        if kind == "array":
            return (1,)
        named = [name for name in value if any(name in _properties(node) for node in nodes)]
        tags_fit = all(
            value[name] in member.get("enum", [member.get("const", value[name])])
            for name in named
            if type(value[name]) in (str, int, bool)
            for schema in _members(nodes, name)
            for member in always_in_force(self._root, schema)
        )
        is_complete = all(name in value for node in nodes for name in node.get("required", ()))
        dropped = sum(value[name] is None and self._is_left_out(nodes, name) for name in named)
        return 1, tags_fit, is_complete, len(named), -dropped


def _properties(node: Schema) -> Schema:
    return node.get("properties") or {}


def _members(nodes: list[Schema], name: Any) -> list[Any]:
    return [_properties(node).get(name, node.get("additionalProperties")) for node in nodes]


def _items(nodes: list[Schema], index: int) -> list[Any]:
    return [
        node["prefixItems"][index] if index < len(node.get("prefixItems", ())) else node.get("items") for node in nodes
    ]
