"""Says why a JSON value does not fit its schema.

The validator's own list of errors is complete: it has every bad item, and every branch of every `anyOf` at every depth,
which is exponential for a recursive schema. This search visits each part once for each node, and stops early.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonschema_rs as rs

from codetools.schemas.problems import MOST_SOUGHT, Path, Violation, brief, missing, shorten, unexpected
from codetools.schemas.references import Schema, possibly_in_force, resolve
from codetools.schemas.validator import Validator, item_schema


class Explainer:
    """Finds the problems of one value."""

    def __init__(self, validator: Validator) -> None:
        self._validator = validator
        self._found: dict[tuple[int, Path], list[Violation]] = {}

    def problems(self, node: Schema | bool, value: Any, path: Path) -> list[Violation]:
        """List the first problems of the value at `path`. The list is empty only if the value fits."""
        if (key := (id(node), path)) in self._found:
            return self._found[key]
        if self._validator.accepts(node, value):
            return []
        self._found[key] = [Violation(path, f"not allowed, got {brief(value)}")]  # also ends a circle of references
        if isinstance(node, dict):
            found = list(islice(self._search(node, value, path), MOST_SOUGHT)) or self._remaining(node, value, path)
            self._found[key] = list(dict.fromkeys(found))
        return self._found[key]

    def _search(self, node: Schema, value: Any, path: Path) -> Iterator[Violation]:
        for error in self._validator.own_errors(node, value):
            if isinstance(error.kind, rs.ValidationErrorKind.Required):
                yield missing((*path, error.kind.property))
            else:
                yield Violation(path, f"{_reason(error)}, got {brief(value)}")
        for each in self._also_in_force(node, value):
            yield from self.problems(each, value, path)
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                yield from self._alternatives(node[keyword], keyword == "oneOf", value, path)
        if isinstance(value, dict):
            yield from self._properties(node, value, path)
        elif isinstance(value, list) and node.keys() & {"items", "prefixItems"}:
            for index, item in enumerate(value):
                yield from self.problems(item_schema(node, index), item, (*path, index))

    def _also_in_force(self, node: Schema, value: Any) -> Iterator[Any]:
        if "$ref" in node:
            yield resolve(self._validator.root, node["$ref"])
        yield from node.get("allOf", ())
        if "if" in node:
            yield node.get("then" if self._validator.accepts(node["if"], value) else "else", True)
        if isinstance(value, dict):
            yield from (each for name, each in node.get("dependentSchemas", {}).items() if name in value)

    def _properties(self, node: Schema, value: dict[str, Any], path: Path) -> Iterator[Violation]:
        for name, each in value.items():
            if not self._validator.accepts(node.get("propertyNames", True), name):
                problem = Explainer(self._validator).problems(node["propertyNames"], name, ())[0]
                yield Violation((*path, name), f"the key {problem.reason}")
            for member in self._validator.members(node, name):
                if member is False and name not in node.get("properties", ()):
                    yield unexpected((*path, name), node.get("properties", ()))
                else:
                    yield from self.problems(member, each, (*path, name))

    def _alternatives(self, branches: list[Any], only_one: bool, value: Any, path: Path) -> Iterator[Violation]:
        if fitting := sum(self._validator.accepts(branch, value) for branch in branches):
            if only_one and fitting > 1:
                yield Violation(path, f"must fit exactly one of the alternatives, but fits several, got {brief(value)}")
            return
        problems = [self.problems(branch, value, path) for branch in branches]
        # A branch that fails only further in has the right type. Of those, the caller meant the one that got furthest.
        if meant := [found for found in problems if all(len(problem.path) > len(path) for problem in found)]:
            yield from min(meant, key=_distance)
        else:
            reasons = dict.fromkeys(found[0].reason.partition(", got ")[0] for found in problems)
            yield Violation(path, f"{', or '.join(reasons)}, got {brief(value)}")

    def _remaining(self, node: Schema, value: Any, path: Path) -> list[Violation]:
        """Name the keywords that `_search` does not look into, since one of them must be the cause."""
        if node.get("unevaluatedProperties") is False and isinstance(value, dict):
            nodes = possibly_in_force(self._validator.root, node)
            known = dict.fromkeys(name for each in nodes for name in each.get("properties", ()))
            if others := [name for name in value if name not in known and not node.get("patternProperties")]:
                return [unexpected((*path, name), known) for name in others[:MOST_SOUGHT]]
        keywords = [key for key in node if key in ("not", "contains", "unevaluatedItems", "unevaluatedProperties")]
        return [Violation(path, f"must satisfy {' and '.join(keywords) or 'its schema'}, got {brief(value)}")]


def _distance(problems: list[Violation]) -> tuple[int, int, int]:
    """Rank a branch by how soon it failed, by how many problems it has, and by how many of those are absent keys."""
    absent = sum(problem == missing(problem.path) for problem in problems)
    return -min(len(problem.path) for problem in problems), len(problems), absent


def _reason(error: rs.ValidationError) -> str:
    kind, kinds = error.kind, rs.ValidationErrorKind
    if isinstance(kind, kinds.Type):
        return f"must be {' or '.join(kind.types)}"
    if isinstance(kind, kinds.Enum):
        return shorten(f"must be one of {', '.join(map(brief, kind.options))}", 300)
    if isinstance(kind, kinds.Constant):
        return f"must be {brief(kind.expected_value)}"
    if isinstance(kind, kinds.Custom):
        return shorten(kind.message, 300)
    return f"must satisfy {kind.name}" + (f"={brief(kind.value)}" if isinstance(kind.value, int | float) else "")
