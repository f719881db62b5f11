"""Arguments and results that are described by JSON Schema."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from codetools.errors import DefinitionError
from codetools.schemas.deferred import Deferred
from codetools.schemas.meaning import as_json
from codetools.schemas.nulls import holds_none, with_nulls, without_nulls
from codetools.schemas.problems import Invalid, Path, Violation, shorten
from codetools.schemas.references import Schema, always_in_force, possibly_in_force
from codetools.schemas.repair import normalize, normalize_arguments

if TYPE_CHECKING:
    from codetools.schemas.conform import Conformer
    from codetools.schemas.validator import Validator


class _Declared:
    def __init__(self, root: Schema | Deferred) -> None:
        self._given = root
        self._text = "" if isinstance(root, Deferred) else repr(root)
        if "'pattern" in self._text:  # the one thing that the repair cannot vouch for
            _ = self._validator

    @cached_property
    def _root(self) -> Schema:
        return self._given.schema if isinstance(self._given, Deferred) else self._given

    def schema(self) -> Schema:
        return self._root

    @cached_property
    def _validator(self) -> "Validator":
        from codetools.schemas.validator import Validator

        return Validator(self._root)

    def _conformer(self) -> "Conformer":
        from codetools.schemas.conform import Conformer

        return Conformer(self._validator, keeps_decimals=isinstance(self._given, Deferred))

    def _check(self, value: Any, node: Schema | bool, path: Path = ()) -> Any:
        from codetools.schemas.explain import Explainer

        problems: list[Violation] = []
        try:
            value = self._conformer().convert(value, [node], path, problems)
            explained = {problem.path for problem in problems}
            found = Explainer(self._validator).problems(node, as_json(value), path)
            problems += [problem for problem in found if problem.path not in explained]
        except DefinitionError:
            raise
        except RecursionError:
            problems.append(Violation(path, "nested too deeply"))
        except (ValueError, OverflowError) as error:
            problems.append(Violation(path, f"cannot be read as JSON ({shorten(str(error), 100)})"))
        if problems:
            raise Invalid(problems)
        return value


class DeclaredShape(_Declared):
    def __init__(self, schema: Mapping[str, Any]) -> None:
        root = schema.outline if isinstance(schema, Deferred) else normalize_arguments(schema)
        super().__init__(schema if isinstance(schema, Deferred) else root)
        certain = always_in_force(root, root)
        possible = possibly_in_force(root, root)
        names = [name for key in ("properties", "required") for node in possible for name in node.get(key, ())]
        self.parameters = tuple(dict.fromkeys(names))
        self.required = frozenset(name for node in certain for name in node.get("required", ()))
        self.accepts_extra = any(node.get("patternProperties") for node in possible) or not any(
            node.get("additionalProperties", node.get("unevaluatedProperties")) is False for node in certain
        )
        self._has_defaults = "'default'" in self._text
        self.keeps_nulls = schema.keeps_nulls if isinstance(schema, Deferred) else None

    def _checkable(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Leave out the nulls that are for the server to judge."""
        if self.keeps_nulls not in arguments or not holds_none(arguments):
            return arguments
        checkable: dict[str, Any] = without_nulls(arguments, self._root, in_maps=True)
        return checkable

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        checkable = self._checkable(arguments)
        checked: dict[str, Any] = self._check(checkable, self._root)
        if checkable is not arguments:
            checked = with_nulls(checked, arguments)
        if self._has_defaults:
            filled: dict[str, Any] = self._conformer().with_defaults(checked, [self._root])
            # Defaults that are valid one by one can still clash, as under oneOf or maxProperties.
            if self._validator.accepts(self._root, as_json(filled)):
                return filled
        return checked

    def rejects(self, name: str, value: Any) -> str | None:
        member = self._root["properties"].get(name, True)
        if value is None and isinstance(member, dict) and member.get("default", ...) is None:
            return None
        try:
            self._check(self._checkable({name: value}).get(name), member, (name,))
        except Invalid as invalid:
            return str(invalid)
        return None


class DeclaredResult(_Declared):
    def __init__(self, schema: Mapping[str, Any]) -> None:
        super().__init__(schema if isinstance(schema, Deferred) else normalize(schema))

    def validate(self, result: Any) -> Any:
        self._check(result, self._root)
        return result
