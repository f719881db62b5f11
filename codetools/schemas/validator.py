"""Validation against a repaired JSON Schema, by jsonschema-rs: offline, and with patterns that cannot hang."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonschema_rs as rs

from codetools.errors import DefinitionError
from codetools.schemas.problems import Path, Violation, brief, missing, shorten, unexpected
from codetools.schemas.repair import Schema, resolve

_LINEAR = (rs.RegexOptions(), rs.RegexOptions(syntax="engine"))
_BACKTRACKING = rs.FancyRegexOptions(backtrack_limit=50_000)
_LONGEST_BACKTRACKED = 4096  # each step of a lookaround may scan the whole text, so the steps alone bound nothing
_MOST_ERRORS = 1000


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
    """Checks JSON values against a schema, or against any node inside it."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self._compiled: dict[int, rs.Validator] = {}
        self._for(root)

    def accepts(self, node: Schema | bool, value: Any) -> bool:
        return node if isinstance(node, bool) else self._for(node).is_valid(value)

    def problems(self, node: Schema | bool, value: Any, path: Path = ()) -> list[Violation]:
        if self.accepts(node, value):
            return []
        if isinstance(node, bool):
            return [Violation(path, "not allowed")]
        errors = islice(self._for(node).iter_errors(value), _MOST_ERRORS)
        return [problem for error in errors for problem in self._explain(error, path)]

    def _for(self, node: Schema) -> rs.Validator:
        if (compiled := self._compiled.get(id(node))) is None:
            compiled = self._compiled[id(node)] = self._compile(node)
        return compiled

    def _compile(self, node: Schema) -> rs.Validator:
        options: dict[str, Any] = {"offline": True, "validate_formats": False, "keywords": {"pattern": _Pattern}}
        try:
            if node is not self.root:
                # References in the node point from the root, so it is compiled as a part of the root.
                whole = self.root | {"$defs": self.root.get("$defs", {}) | {"-part": node}}
                options["registry"] = rs.Registry([("urn:tool", whole)])
                node = {"$ref": "urn:tool#/$defs/-part"}
            try:
                return rs.Draft202012Validator(node, pattern_options=_LINEAR[0], **options)
            except rs.ValidationError:  # perhaps a lookaround in patternProperties
                return rs.Draft202012Validator(node, pattern_options=_BACKTRACKING, **options)
        except (ValueError, rs.ReferencingError) as error:
            reason = shorten(str(error).partition("\n")[0], 300)
            raise DefinitionError(f"the schema is not valid ({reason}); correct it") from None

    def _explain(self, error: rs.ValidationError, prefix: Path) -> Iterator[Violation]:
        path, kind, kinds = (*prefix, *error.instance_path), error.kind, rs.ValidationErrorKind
        if isinstance(kind, kinds.Required):
            yield missing((*path, kind.property))
        elif isinstance(kind, kinds.AdditionalProperties | kinds.UnevaluatedProperties):
            known = resolve(self.root, "/".join(["#", *map(str, error.schema_path[:-1]), "properties"]))
            yield from (unexpected((*path, name), known or ()) for name in kind.unexpected[:_MOST_ERRORS])
        elif isinstance(kind, kinds.AnyOf | kinds.OneOfNotValid):
            branches = [[found for each in errors for found in self._explain(each, prefix)] for errors in kind.context]
            # A branch that fails only further in has the right type, and is the one that the caller meant.
            if meant := [found for found in branches if all(len(problem.path) > len(path) for problem in found)]:
                yield from min(meant, key=len)
            else:
                reasons = dict.fromkeys(found[0].reason.partition(", got ")[0] for found in branches)
                yield Violation(path, f"{', or '.join(reasons)}, got {brief(error.instance)}")
        else:
            yield Violation(path, f"{_reason(error)}, got {brief(error.instance)}")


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
    if isinstance(kind, kinds.OneOfMultipleValid):
        return "must fit exactly one of the alternatives, but fits several"
    if isinstance(kind, kinds.FalseSchema):
        return "not allowed"
    return f"must satisfy {kind.name}" + (f"={brief(kind.value)}" if isinstance(kind.value, int | float) else "")
