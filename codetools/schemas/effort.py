"""Keeps the time that pydantic takes in step with the size of the value.

A union without a discriminator tries each member on the whole value. Where the members hold the union again, the work
multiplies at each level, in compiled code that nothing can interrupt. So the work is counted first.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

FREE_VISITS, VISITS_PER_PART = 10_000, 20
SAMPLED_ITEMS = 50

_CONTAINERS = (dict, list, tuple, set, frozenset)
_INNER = ("schema", "lax_schema", "python_schema")


class Effort:
    """Counts how often pydantic would visit the parts of a value, for one core schema."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        nodes = list(core_nodes(schema))
        self._definitions = {node["ref"]: node for node in nodes if isinstance(node.get("ref"), str)}
        kinds = {node["type"] for node in nodes}
        self._can_multiply = {"union", "definition-ref"} <= kinds and any(map(self._holds_itself, self._definitions))

    def is_excessive(self, value: Any) -> bool:
        if not self._can_multiply:
            return False
        visits = self._visits(self._schema, value, {})
        return visits > FREE_VISITS and visits > FREE_VISITS + VISITS_PER_PART * _size(value)

    def _holds_itself(self, name: str) -> bool:
        names = [name]
        for each in names:
            inner = {node.get("schema_ref", "") for node in core_nodes(self._definitions[each])}
            if name in inner:
                return True
            names += (inner & self._definitions.keys()).difference(names)
        return False

    def _visits(self, schema: Any, value: Any, counted: dict[tuple[int, int], int]) -> int:
        while schema and (
            inner := next((schema[key] for key in _INNER if key in schema), None)
            or self._definitions.get(schema.get("schema_ref"))
        ):
            schema = inner
        if not schema or not isinstance(value, _CONTAINERS):
            return 1
        if (key := (id(schema), id(value))) not in counted:
            counted[key] = 1
            visits = [self._visits(*each, counted) for each in _tried(schema, value)]
            counted[key] = max(visits, default=1) if schema["type"] == "tagged-union" else 1 + sum(visits)
        return counted[key]


def _tried(schema: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each schema that this node tries, with the part of the value that it is tried on."""
    if choices := schema.get("choices") or schema.get("steps"):
        for each in choices.values() if isinstance(choices, dict) else choices:
            yield each[0] if isinstance(each, tuple) else each, value
    elif not isinstance(value, dict):
        if isinstance(items := schema.get("items_schema") or schema.get("arguments_schema"), list):
            yield from ((items[min(index, len(items) - 1)], each) for index, each in enumerate(value) if items)
        elif items:
            yield from ((items, each) for each in value)
    else:
        fields = schema.get("fields", ())
        for name, field in fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields):
            yield from ((field, each) for each in _field_values(value, name, field.get("validation_alias")))
        if others := schema.get("values_schema") or schema.get("extras_schema"):
            yield from ((others, each) for each in value.values())


def _field_values(value: dict[Any, Any], name: str, alias: Any) -> Iterator[Any]:
    paths = (
        [] if not alias else [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
    )
    for path in dict.fromkeys([*map(tuple, paths), (name,)]):
        try:
            found: Any = value
            for step in path:
                found = found[step]
        except (LookupError, TypeError):
            continue
        yield found


def _size(value: Any) -> int:
    if not isinstance(value, _CONTAINERS):
        return 1
    return 1 + sum(map(_size, value.values() if isinstance(value, dict) else value))


def core_nodes(schema: Any) -> Iterator[dict[str, Any]]:
    """Yield every node of a pydantic core schema."""
    if isinstance(schema, dict):
        if is_node := isinstance(schema.get("type"), str):  # else a table of fields, whose keys are the user's names
            yield schema
        for key, each in schema.items():
            if not (is_node and key in ("default", "metadata")):
                yield from core_nodes(each)
    elif isinstance(schema, list | tuple):
        for each in schema:
            yield from core_nodes(each)


def sample(value: Any, shortened: set[int]) -> Any:
    """Give the value with each long list or dict cut to its start. `shortened` collects the ids of the copies."""
    if not isinstance(value, _CONTAINERS):
        return value
    before = list(islice(value.values() if isinstance(value, dict) else value, SAMPLED_ITEMS))
    after = [sample(each, shortened) for each in before]
    if len(after) == len(value) and all(old is new for old, new in zip(before, after, strict=True)):
        return value
    copy = dict(zip(value, after, strict=False)) if isinstance(value, dict) else after
    shortened.add(id(copy))
    return copy
