"""Arguments and results that are described by a function's own annotations."""

import copy
from collections.abc import Callable
from dataclasses import MISSING
from functools import cached_property
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from codetools.errors import DefinitionError
from codetools.schemas.callee import Callee
from codetools.schemas.docstring import parameter_texts
from codetools.schemas.meaning import as_json
from codetools.schemas.plain import UNSURE, plain
from codetools.schemas.problems import Invalid, Violation, missing, unexpected
from codetools.schemas.references import Schema

if TYPE_CHECKING:
    from codetools.schemas.typed import Typed

_EXTRA = "**"


class _Member:
    """One parameter."""

    def __init__(self, name: str, annotation: Any, default: Any) -> None:
        self.name = self.keyword = name
        self.default = MISSING if default is Parameter.empty else default
        self.factory: Callable[[], Any] | None = None
        self.description: str | None = None
        self.examples: list[Any] | None = None
        if get_origin(annotation) is Annotated:
            inner, *notes = get_args(annotation)
            self.description = next((note for note in notes if isinstance(note, str)), None)
            annotation = inner if all(isinstance(note, str) for note in notes) else annotation
        if get_origin(annotation) is Annotated or type(default).__name__ == "FieldInfo":
            annotation = self._read_field(annotation)
        self._annotation = annotation
        self.plain = plain(annotation)
        self.check = self.plain.check if self.plain else lambda value: UNSURE
        if not self.plain:
            _ = self.typed  # a type that cannot work is reported at wrap time

    def _read_field(self, annotation: Any) -> Any:
        from codetools.schemas.typed import read_field

        annotation, field = read_field(annotation, self.default)
        self.name = field.validation_alias if isinstance(field.validation_alias, str) else self.name
        self.description = field.description or self.description
        self.examples = field.examples
        if field.default_factory:
            self.default, self.factory = (
                MISSING,
                lambda: field.get_default(call_default_factory=True, validated_data={}),
            )
        elif field.is_required():
            self.default = MISSING
        elif field.default is not self.default:
            self.default, self.factory = field.default, lambda: copy.deepcopy(field.default)
        return annotation

    @cached_property
    def typed(self) -> "Typed":
        from codetools.schemas.typed import Typed

        return Typed(self._annotation)

    def validate(self, name: str, value: Any) -> Any:
        checked = self.check(value)
        if checked is not UNSURE:
            return checked
        return None if value is None and self.default is None else self.typed.validate(value, (name,))


class SignatureShape:
    def __init__(self, callee: Callee) -> None:
        if not callee.has_signature:
            raise DefinitionError("its signature cannot be read; wrap it in a function, or give an input schema")
        self._docstring = callee.docstring
        members = [member for each in callee.named.values() if (member := _read_member(callee, each))]
        self._members = {member.name: member for member in members}
        self._extra = _read_member(callee, callee.var_keyword) if callee.var_keyword else None
        self._checks = {member.name: member.check for member in members}
        self.attributes = {member.name: member.keyword for member in members}
        self.parameters = tuple(self._members)
        self.required = frozenset(each.name for each in members if each.default is MISSING and not each.factory)
        self.accepts_extra = self._extra is not None

    def schema(self) -> Schema:
        members = self._members | ({_EXTRA: self._extra} if self._extra else {})
        schemas = {name: member.plain.schema for name, member in members.items() if member.plain}
        shared: Schema = {}
        if len(schemas) < len(members):
            from codetools.schemas.typed import describe_together

            typed, shared = describe_together({name: each.typed for name, each in members.items() if not each.plain})
            schemas |= typed
        texts = parameter_texts(self._docstring)
        properties = {}
        for name, member in self._members.items():
            properties[name] = dict(schemas[name])
            if description := member.description or texts.get(member.keyword):
                properties[name]["description"] = description
            if member.examples:
                properties[name]["examples"] = as_json(member.examples)
            if member.default is not MISSING and type(member.default) is not object:  # a bare object is a sentinel
                properties[name]["default"] = as_json(member.default)
        schema: Schema = {"type": "object", "properties": properties}
        if self.required:
            schema["required"] = [name for name in self.parameters if name in self.required]
        return schema | {"additionalProperties": (schemas[_EXTRA] or True) if self._extra else False} | shared

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        checks = self._checks
        validated = {}
        problems: list[Violation] = []
        for name, value in arguments.items():
            if name in checks and (checked := checks[name](value)) is not UNSURE:
                validated[name] = checked
            elif member := self._members.get(name, self._extra):
                try:
                    validated[name] = member.validate(name, value)
                except Invalid as invalid:
                    problems += invalid.problems
            else:
                problems.append(unexpected((name,), self.parameters))
        if self._extra or len(validated) < len(checks):
            for name, member in self._members.items():
                if name in arguments:
                    continue
                if name in self.required:
                    problems.append(missing((name,)))
                else:
                    validated[name] = member.factory() if member.factory else member.default
        if problems:
            raise Invalid(problems)
        return validated

    def rejects(self, name: str, value: Any) -> str | None:
        member = self._members.get(name, self._extra)
        if member and (member.plain or not member.typed.runs_user_code):
            try:
                member.validate(name, value)
            except Invalid as invalid:
                return str(invalid)
        return None


def _read_member(callee: Callee, parameter: Parameter) -> _Member | None:
    try:
        return _Member(parameter.name, callee.resolve(parameter.annotation), parameter.default)
    except DefinitionError as error:
        # Something like `client: Client | None = None` is for the host to pass, and the tool works without it.
        optional = parameter.default is not Parameter.empty and type(parameter.default).__name__ != "FieldInfo"
        if optional and "cannot be described" in str(error):
            return None
        raise DefinitionError(
            f"parameter {parameter.name!r}: {error}; annotate it with a data type that is defined at run time, "
            "bind it with functools.partial, or give an input schema"
        ) from None


def result_schema(callee: Callee) -> Schema | None:
    """Give what the return annotation says, if it says anything that can be put as JSON Schema."""
    try:
        annotation = callee.resolve(callee.returns)
        if simple := plain(annotation):
            return simple.schema or None
        from codetools.schemas.results import TypedResult

        return TypedResult(annotation).schema() or None
    except DefinitionError:
        return None
