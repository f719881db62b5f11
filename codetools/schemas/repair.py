"""Reads JSON Schema as its author meant it, and rewrites it as draft 2020-12 with plain local references."""

import re
from collections.abc import Mapping
from typing import Any

from codetools.errors import DefinitionError
from codetools.schemas.deferred import Deferred
from codetools.schemas.meaning import as_json
from codetools.schemas.problems import brief
from codetools.schemas.references import (
    ONE_SCHEMA,
    SCHEMA_LIST,
    SCHEMA_MAP,
    Schema,
    always_in_force,
    pointer_step,
    resolve,
)

_TYPES = {
    spelling: name
    for name, spellings in {
        "object": "object dict dictionary map mapping hashmap",
        "array": "array list tuple set sequence arraylist",
        "string": "string str text char date datetime time uuid",
        "number": "number float double decimal",
        "integer": "integer int long int32 int64 bigint",
        "boolean": "boolean bool",
        "null": "null none nonetype",
    }.items()
    for spelling in spellings.split()
}
_PYTHON_TYPES = (dict, list, tuple, set, str, float, int, bool, type(None))

# Keywords, by what they hold. Any other keyword is kept as it is, and constrains nothing.
_COUNT = frozenset("maxContains maxItems maxLength maxProperties minContains minItems minLength minProperties".split())
_NUMBER = frozenset("exclusiveMaximum exclusiveMinimum maximum minimum multipleOf".split())
_TEXT = frozenset("$comment contentEncoding contentMediaType description format pattern title".split())
_FLAG = frozenset("deprecated readOnly uniqueItems writeOnly".split())
_ANCHOR = frozenset("$anchor $dynamicAnchor".split())
_REFERENCE = frozenset("$ref $dynamicRef $recursiveRef".split())
KEYWORDS = ONE_SCHEMA | SCHEMA_LIST | SCHEMA_MAP | _COUNT | _NUMBER | _TEXT | _FLAG | _REFERENCE
KEYWORDS |= {"const", "default", "dependentRequired", "enum", "required", "type"}
_OF_OLDER_DRAFTS = frozenset("additionalItems dependencies exclusiveMaximum exclusiveMinimum items".split())
_DESCRIPTIVE = frozenset("$comment $defs definitions description examples title".split())
_ROOT_KEYWORDS = SCHEMA_LIST | SCHEMA_MAP | ONE_SCHEMA | {"$ref", "$schema", "required"}


def normalize(schema: Mapping[str, Any] | bool) -> Schema:
    """Give a repaired copy of `schema`. Raises `DefinitionError` for what cannot be repaired."""
    if isinstance(schema, Deferred):
        return schema.schema
    repair = Repair()
    try:
        root = repair.node(schema, "#", "")
        if isinstance(root, bool):
            return {} if root else {"not": {}}
        repair.link(root, schema)
    except RecursionError:
        raise DefinitionError("the schema contains itself; write recursion with $ref") from None
    return root


def normalize_arguments(schema: Mapping[str, Any]) -> Schema:
    """Repair the schema of a tool's arguments as `normalize` does, into an object with its `properties` at the top."""
    root = normalize({"properties": schema} if _lists_only_parameters(schema) else schema)
    for node in always_in_force(root, root):
        if "object" not in node.get("type", "object"):
            raise DefinitionError(f"the input schema has type {node['type']!r}; make it an object, and this a property")
    if "$ref" in root:
        root = _with_target_at_the_top(root)
    root["type"] = "object"
    root.setdefault("properties", {})
    return root


def _with_target_at_the_top(root: Schema) -> Schema:
    """Put the parameters that a root `$ref` leads to at the top, and keep every constraint of both schemas."""
    own = {key: value for key, value in root.items() if key != "$ref"}
    target = resolve(root, root["$ref"])
    if isinstance(target, dict) and "$ref" not in target:
        beside = own.keys() - _DESCRIPTIVE
        if beside <= {"additionalProperties", "required", "type"} and all(
            target.get(k, own[k]) == own[k] for k in beside
        ):
            return target | own
    nodes = always_in_force(root, root)
    properties: dict[str, list[Any]] = {}
    for node in nodes:
        for name, member in node.get("properties", {}).items():
            properties.setdefault(name, []).append(member)
    # The root's own member keeps its keywords where they are, since a reference may point into it.
    own["properties"] = {name: _all_of(*members) for name, members in properties.items()}
    if required := [name for node in nodes for name in node.get("required", ())]:
        own["required"] = list(dict.fromkeys(required))
    return _all_of(own, {"$ref": root["$ref"]})  # type: ignore[no-any-return]


def _all_of(first: Any, *others: Any) -> Any:
    if not others or first is False:
        return first
    first = {} if first is True else first
    return first | {"allOf": [*first.get("allOf", ()), *others]}


def _lists_only_parameters(schema: Mapping[str, Any]) -> bool:
    """Tell whether this is the short form, `{"text": "string"}` or `{"text": {"type": "string"}}`."""
    if not _ROOT_KEYWORDS.isdisjoint(schema) or isinstance(schema.get("type"), str):
        return False
    return all(isinstance(value, Mapping) or _type_name(value) or value == "any" for value in schema.values())


def _type_name(spelling: Any) -> str | None:
    if type(spelling) is str and spelling in _TYPES:
        return _TYPES[spelling]
    if spelling is None or spelling in _PYTHON_TYPES:
        spelling = getattr(spelling, "__name__", "null")
    if not isinstance(spelling, str):
        return None
    return "array" if spelling.endswith("[]") else _TYPES.get(spelling.partition("[")[0].strip().lower())


def _malformed(pointer: str, wanted: str, value: Any) -> DefinitionError:
    return DefinitionError(f"the schema has {brief(value)} at {_urls().unquote(pointer)}; write {wanted} there")


class Repair:
    """Repairs the nodes of one schema, and collects in `references` those that refer to another."""

    def __init__(self) -> None:
        self._named = {"": "#"}  # the address that an $id or an anchor gives, and the place that has it
        self.references: list[tuple[Schema, str]] = []

    def node(self, given: Any, pointer: str, base: str) -> Schema | bool:
        if isinstance(given, bool):
            return given
        if not isinstance(given, Mapping):
            if not (given is None or isinstance(given, str) or given in _PYTHON_TYPES):
                raise _malformed(pointer, 'a schema, such as {"type": "string"},', given)
            given = {"type": given}
        given = _upgrade(dict(given))
        if isinstance(identifier := given.pop("$id", None) or given.pop("id", None), str):
            address = _urls().urljoin(base, identifier).removesuffix("#")
            self._named[address] = pointer
            base = _urls().urldefrag(address).url or base
        node: Schema = {}
        further: list[Schema] = []  # a `$dynamicRef` beside a `$ref`
        for key, value in given.items():
            if key == "type":
                names = [_type_name(each) for each in (value if isinstance(value, list | tuple) else [value])]
                if value is not None and names and all(names):  # "any", or a name we do not know, allows anything
                    node[key] = list(dict.fromkeys(names)) if isinstance(value, list | tuple) else names[0]
            elif key in ("default", "const"):
                node[key] = as_json(value)
            elif value is None or key in ("$schema", "$recursiveAnchor", "$vocabulary"):
                continue
            elif key in _ANCHOR:
                self._named[f"{base}#{value}"] = pointer
            elif key in _REFERENCE:
                self.references.append((holder := {} if "$ref" in node else node, base))
                holder["$ref"] = str(value)
                further += [holder] * (holder is not node)
            else:
                node[key] = self._keyword(key, value, f"{pointer}/{key}", base)
        if further:
            node["allOf"] = [*node.get("allOf", ()), *further]
        _settle(node, given)
        return node

    def _keyword(self, key: str, value: Any, pointer: str, base: str) -> Any:
        if key in _TEXT:
            return str(value)
        if key in ONE_SCHEMA:
            return self.node(value, pointer, base)
        if key in SCHEMA_MAP:
            return self._mapping(value, pointer, base)
        if key in SCHEMA_LIST:
            return self._list(value, pointer, base)
        if key in _COUNT or key in _NUMBER:
            return _number(key, value, pointer)
        if key in _FLAG:
            return str(value).lower() == "true"
        if key in ("enum", "examples") and not isinstance(value, list | tuple | set | frozenset):
            return [as_json(value)]
        return as_json(value)

    def _mapping(self, value: Any, pointer: str, base: str) -> dict[str, Schema | bool]:
        if not isinstance(value, Mapping) and value != []:  # PHP and Lua write an empty object as []
            raise _malformed(pointer, "a mapping of names to schemas", value)
        return {str(name): self.node(value[name], f"{pointer}/{pointer_step(str(name))}", base) for name in value}

    def _list(self, value: Any, pointer: str, base: str) -> list[Schema | bool]:
        if not isinstance(value, list | tuple):
            raise _malformed(pointer, "a list of schemas", value)
        return [self.node(each, f"{pointer}/{index}", base) for index, each in enumerate(value)] or [True]

    def link(self, root: Schema, given: Any) -> None:
        """Turn every reference into a pointer from the root, so that no reader needs to know about $id."""
        moved: dict[str, str] = {}
        for node, base in self.references:  # grows while we go, when a target is moved
            reference = node["$ref"]
            address, _, fragment = reference.partition("#")
            address = _urls().urljoin(base, address) if address else base
            if address not in self._named:
                raise DefinitionError(
                    f"the schema refers to {reference!r}, and remote schemas are never fetched; copy it into $defs"
                )
            if fragment and not fragment.startswith("/"):
                pointer = self._named.get(f"{address}#{fragment}", f"#/{fragment}")
            else:
                pointer = self._named[address] + _urls().quote(_urls().unquote(fragment), "/$~")
            if not _leads_to_schema(pointer) or resolve(root, pointer) is None:
                # The target sits under a keyword that was renamed or that JSON Schema lacks, such as `components`.
                if pointer not in moved:
                    target = resolve(given, pointer)
                    if not isinstance(target, Mapping | bool):
                        raise DefinitionError(f"the schema refers to {reference!r}, which is not in it; add it")
                    definitions = root.setdefault("$defs", {})
                    name = re.sub(r"\W", "_", pointer.rpartition("/")[2])
                    while name in definitions:
                        name += "_"
                    moved[pointer] = f"#/$defs/{name}"
                    definitions[name] = self.node(target, moved[pointer], base)
                pointer = moved[pointer]
            node["$ref"] = pointer


def _leads_to_schema(pointer: str) -> bool:
    steps = iter(pointer.split("/")[1:])
    return all(
        step in ONE_SCHEMA or ((step in SCHEMA_LIST or step in SCHEMA_MAP) and next(steps, None) is not None)
        for step in steps
    )


def _upgrade(node: Schema) -> Schema:
    """Respell the keywords of drafts 4 to 2019-09."""
    if _OF_OLDER_DRAFTS.isdisjoint(node):
        return node
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list | tuple):
        node["prefixItems"] = node.pop("items")
        node["items"] = rest
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool):
            node[exclusive] = node.pop(bound, None) if node[exclusive] else None
    if isinstance(node.get("dependencies"), Mapping):
        for name, needs in node.pop("dependencies").items():
            key = "dependentRequired" if isinstance(needs, list | tuple) else "dependentSchemas"
            node[key] = {**node.get(key, {}), name: needs}
    return node


def _settle(node: Schema, given: Schema) -> None:
    """Mend the habits that involve more than one keyword."""
    required = node.get("required")
    names = list(required) if isinstance(required, list) else [required] if isinstance(required, str) else []
    for name, child in (given.get("properties") or {}).items():
        if isinstance(child, Mapping) and child.get("required") is True:
            names.append(name)
    if names or isinstance(required, list):
        node["required"] = list(dict.fromkeys(map(str, names)))
    else:
        node.pop("required", None)
    if node.get("type") == "array" and node.get("enum") and not any(isinstance(each, list) for each in node["enum"]):
        items = node.get("items")  # no array equals a scalar, so the choices were meant for the items
        choices, items = {"enum": node.pop("enum")}, items if isinstance(items, dict) else {}
        node["items"] = _all_of(items, choices) if "enum" in items else choices | items
    if node.pop("nullable", None) is True:
        if "type" in node and "null" not in node["type"]:
            node["type"] = [*node["type"], "null"] if isinstance(node["type"], list) else [node["type"], "null"]
        if "enum" in node and None not in node["enum"]:
            node["enum"].append(None)
        if "anyOf" in node and {"type": "null"} not in node["anyOf"]:
            node["anyOf"].append({"type": "null"})


def _number(key: str, value: Any, pointer: str) -> int | float:
    try:
        number = value if type(value) in (int, float) else float(value)
        if (key in _COUNT and number < 0) or (key == "multipleOf" and number <= 0):
            raise _malformed(pointer, "a positive number", value)
        return int(number) if key in _COUNT else number
    except (TypeError, ValueError, OverflowError):
        raise _malformed(pointer, "a number in range", value) from None


def _urls() -> Any:
    """Import `urllib.parse` late: only references need it, and it is slow to import."""
    import urllib.parse

    return urllib.parse
