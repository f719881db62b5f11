"""Validation against a repaired JSON Schema, by jsonschema-rs: offline, and with patterns that cannot hang."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jsonschema_rs as rs

from codetools.errors import DefinitionError
from codetools.schemas.problems import shorten
from codetools.schemas.references import ONE_SCHEMA, SCHEMA_LIST, SCHEMA_MAP, Schema, all_nodes

_LINEAR = (rs.RegexOptions(), rs.RegexOptions(syntax="engine"))
_BACKTRACKING = rs.FancyRegexOptions(backtrack_limit=50_000)
_LONGEST_BACKTRACKED = 4096  # each step of a lookaround may scan the whole text, so the steps alone bound nothing
_APPLICATORS = ONE_SCHEMA | SCHEMA_LIST | SCHEMA_MAP | {"$ref"}


class _Pattern:
    """The `pattern` keyword: linear time where the pattern allows it, and bounded backtracking where not."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self._pattern = value
        schema = {"pattern": value.replace(r"\Z", "$")}
        for options in _LINEAR:
            try:
                self._validator, self._linear = rs.Draft202012Validator(schema, pattern_options=options), True
                return
            except ValueError:
                continue
        self._validator, self._linear = rs.Draft202012Validator(schema, pattern_options=_BACKTRACKING), False

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._linear and len(instance) > _LONGEST_BACKTRACKED:
            raise ValueError(f"is too long to check against {self._pattern} (over {_LONGEST_BACKTRACKED} characters)")
        if not self._validator.is_valid(instance):
            raise ValueError(f"must match {self._pattern}")


class Validator:
    """Checks JSON values against a schema, or against any node inside it. It says yes or no; `explain` says why."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self._compiled: dict[object, rs.Validator] = {id(root): _compile(root)}

    def accepts(self, node: Schema | bool, value: Any) -> bool:
        if isinstance(node, bool):
            return node
        if (compiled := self._compiled.get(id(node))) is None:
            # References in the node point from the root, so it is compiled as a part of the root.
            part = {"$ref": f"urn:tool{self._pointers[id(node)]}"}
            compiled = self._compiled[id(node)] = _compile(part, registry=self._registry)
        return compiled.is_valid(value)

    def own_errors(self, node: Schema, value: Any) -> Iterator[rs.ValidationError]:
        """Yield the errors of the keywords that hold no schema, whose number the schema bounds."""
        if (compiled := self._compiled.get(("own", id(node)))) is None:
            own = {key: each for key, each in node.items() if key not in _APPLICATORS}
            compiled = self._compiled["own", id(node)] = _compile(own)
        return compiled.iter_errors(value)

    def members(self, node: Schema, name: str) -> list[Any]:
        """List the schemas that this node applies to the property of this name."""
        found = [node["properties"][name]] if name in node.get("properties", ()) else []
        for pattern, member in node.get("patternProperties", {}).items():
            if pattern not in self._compiled:
                self._compiled[pattern] = _compile({"pattern": pattern})
            if self._compiled[pattern].is_valid(name):
                found.append(member)
        return found or [node.get("additionalProperties", True)]

    @cached_property
    def _pointers(self) -> dict[int, str]:
        return {id(node): pointer for pointer, node in all_nodes(self.root)}

    @cached_property
    def _registry(self) -> rs.Registry:
        return rs.Registry([("urn:tool", self.root)])


def is_pattern(pattern: str) -> bool:
    """Tell whether a pattern is written in a dialect that can be matched here."""
    try:
        _Pattern({}, pattern, [])
    except ValueError:
        return False
    return True


def item_schema(node: Schema, index: int) -> Any:
    """Give the schema that this node applies to the item at this index."""
    return node["prefixItems"][index] if index < len(node.get("prefixItems", ())) else node.get("items", True)


def _compile(schema: Schema, **options: Any) -> rs.Validator:
    options |= {"offline": True, "validate_formats": False, "keywords": {"pattern": _Pattern}}
    try:
        try:
            return rs.Draft202012Validator(schema, pattern_options=_LINEAR[0], **options)
        except rs.ValidationError:  # perhaps a lookaround in patternProperties
            return rs.Draft202012Validator(schema, pattern_options=_BACKTRACKING, **options)
    except (ValueError, rs.ReferencingError) as error:
        reason = shorten(str(error).partition("\n")[0], 300)
        raise DefinitionError(f"the schema is not valid ({reason}); correct it") from None
