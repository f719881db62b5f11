"""Annotations, models, TypedDicts and dataclasses, validated and described by pydantic."""

import dataclasses
import sys
import types
import typing
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, get_args, get_origin

import typing_extensions
from pydantic import Field, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, SchemaError

from codetools.errors import DefinitionError
from codetools.schemas.effort import SAMPLED_ITEMS, Effort, core_nodes, sample
from codetools.schemas.iterables import unrolled
from codetools.schemas.problems import Invalid, Path, Violation, brief, missing, shorten, unexpected
from codetools.schemas.references import Schema
from codetools.schemas.repair import normalize_arguments

Mode = Literal["validation", "serialization"]

_MOST_ERRORS = 10_000  # pydantic lists its errors all at once, and holds the GIL meanwhile
_TOO_DEEP = "nested too deeply to check; nest it less, or have the host give its recursive union a discriminator"


class Describer(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title that repeats the field's name only costs tokens


class Typed:
    """Validates and describes the values of one annotation."""

    def __init__(self, annotation: Any, mode: Mode = "validation") -> None:
        self._mode = mode
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(_portable(annotation, {}))
            self._schema = self.adapter.json_schema(mode=mode, schema_generator=Describer)
        except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, NameError, TypeError) as error:
            reason = shorten(str(error).partition("\n")[0].partition(". ")[0], 200)
            raise DefinitionError(f"{annotation!r} cannot be described as data ({reason})") from None

    def schema(self) -> Schema:
        return self._schema

    def validate(self, value: Any, path: Path = ()) -> Any:
        try:
            # A result comes from the host's own tool, whose call has been made by now.
            if self._mode == "serialization" or not self._effort.is_excessive(value):
                return self._validated(value)
        except ValidationError as error:
            if error.error_count() > _MOST_ERRORS:
                raise Invalid(self._first_problems(value, path, error.error_count())) from None
            raise Invalid(_problem(each, path) for each in error.errors(include_url=False)) from None
        except Exception as error:  # the user's validator tripped over the value
            raise Invalid([Violation(path, f"{type(error).__name__}: {error}")]) from error
        raise Invalid([Violation(path, _TOO_DEEP)])

    def _validated(self, value: Any) -> Any:
        valid = self.adapter.validate_python(value)
        return unrolled(valid) if "generator" in self._kinds else valid

    def _first_problems(self, value: Any, path: Path, count: int) -> list[Violation]:
        """Count the problems, and name some from the start of each list. Those that cutting caused are left out."""
        shortened: set[int] = set()
        start, errors = sample(value, shortened), []
        try:
            self._validated(start)
        except Exception as error:
            if isinstance(error, ValidationError) and error.error_count() <= 10 * _MOST_ERRORS:
                errors = [each for each in error.errors(include_url=False) if id(each["input"]) not in shortened]
        advice = "" if errors else f"; send {SAMPLED_ITEMS} items at a time to see which"
        return [Violation(path, f"has {count:,} problems{advice}"), *(_problem(each, path) for each in errors[:10])]

    @cached_property
    def _kinds(self) -> set[str]:
        return {node["type"] for node in core_nodes(self.adapter.core_schema)}

    @cached_property
    def _effort(self) -> Effort:
        return Effort(self.adapter.core_schema)

    @cached_property
    def runs_user_code(self) -> bool:
        return _holds_code(self.adapter.core_schema)


class ModelShape:
    """Arguments that are the fields of a pydantic model, a TypedDict or a dataclass."""

    def __init__(self, model: Any) -> None:
        self._typed = Typed(model)
        self._schema = normalize_arguments(self._typed.schema())
        self.parameters = tuple(self._schema["properties"])
        self.required = frozenset(self._schema.get("required", ()))
        self.accepts_extra = self._schema.get("additionalProperties", False) is not False
        self.attributes = {name: name for name in self.parameters} | _aliased_attributes(model, self.parameters)
        self.always_filled = () if typing_extensions.is_typeddict(model) else self.parameters

    def schema(self) -> Schema:
        return self._schema

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self.build(arguments)[0]

    def build(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        """Give the validated arguments, and the instance that holds them."""
        extra = {} if self.accepts_extra else dict.fromkeys(name for name in arguments if name not in self.attributes)
        problems = [unexpected((name,), self.parameters) for name in extra]
        try:
            instance = self._typed.validate({name: value for name, value in arguments.items() if name not in extra})
        except Invalid as invalid:
            problems += invalid.problems
        if problems:
            raise Invalid(problems)
        if getattr(instance, "__pydantic_root_model__", False):
            return dict(instance.root), instance
        if isinstance(instance, dict):
            names = {attribute: name for name, attribute in self.attributes.items()}
            return {names.get(key) or key: value for key, value in instance.items()}, instance
        # A dataclass does not keep its InitVar fields, and the class's attribute of that name is only the default.
        kept = {each.name for each in dataclasses.fields(instance)} if dataclasses.is_dataclass(instance) else None
        fields = {
            name: arguments[name]
            if kept is not None and field not in kept and name in arguments
            else getattr(instance, field, None)
            for name, field in self.attributes.items()
        }
        return fields | (getattr(instance, "__pydantic_extra__", None) or {}), instance

    def rejects(self, name: str, value: Any) -> str | None:
        if self._typed.runs_user_code:
            return None
        try:
            self._typed.validate({name: value})
        except Invalid as invalid:
            return str(Invalid(problem for problem in invalid.problems if problem.path[:1] == (name,))) or None
        return None


def read_field(annotation: Any, default: Any) -> tuple[Any, FieldInfo]:
    """Split a parameter that may use `Field(...)` into the type to validate and what else is said of it."""
    if default is dataclasses.MISSING:
        field = FieldInfo.from_annotation(annotation)
    else:
        field = FieldInfo.from_annotated_attribute(annotation, default)
    constraints = [*field.metadata, *([Field(discriminator=field.discriminator)] if field.discriminator else [])]
    return (Annotated[field.annotation, *constraints] if constraints else field.annotation), field


def describe_together(members: Mapping[str, Typed]) -> tuple[dict[str, Schema], Schema]:
    """Give the schema of each, and the `$defs` that they share, in which two classes of one name stay apart."""
    mode: Mode = "validation"
    inputs = [(name, mode, typed.adapter) for name, typed in members.items()]
    schemas, shared = TypeAdapter.json_schemas(inputs, schema_generator=Describer)
    return {name: schema for (name, _), schema in schemas.items()}, shared


def _problem(error: ErrorDetails, prefix: Path) -> Violation:
    path = (*prefix, *error["loc"])
    if error["type"] == "missing":
        return missing(path)
    return Violation(
        path, f"{shorten(error['msg'].replace('Input should', 'must', 1), 300)}, got {brief(error['input'])}"
    )


def _aliased_attributes(model: Any, names: tuple[str, ...]) -> dict[str, str]:
    fields = getattr(model, "__pydantic_fields__", None)
    if fields is None and isinstance(model, type):
        hints = typing.get_type_hints(model, include_extras=True)
        fields = {name: read_field(hint, getattr(model, name, dataclasses.MISSING))[1] for name, hint in hints.items()}
    found = {}
    for attribute, field in (fields or {}).items():
        alias = field.validation_alias or field.alias
        for choice in getattr(alias, "choices", [alias]):
            name = choice.path[0] if len(getattr(choice, "path", ())) == 1 else choice
            if name in names:
                found[name] = attribute
    return found


def _holds_code(node: Any) -> bool:
    """Tell whether this part of a core schema calls a validator, a factory, an initialiser or an enum's `_missing_`."""
    if isinstance(node, list | tuple):
        return any(map(_holds_code, node))
    if not isinstance(node, dict):
        return callable(node)
    if not isinstance(node.get("type"), str):  # a table of fields, whose keys are the user's names
        return any(map(_holds_code, node.values()))
    if node.get("post_init") or node.get("custom_init") or node["type"] in ("is-instance", "is-subclass"):
        return True
    inert = ("cls", "generic_origin", "metadata", "serialization", "computed_fields")
    return any(_holds_code(value) for key, value in node.items() if key not in inert)


def _portable(annotation: Any, rebuilt: dict[Any, Any]) -> Any:
    """Swap in typing_extensions' TypedDict, the only one that pydantic takes on Python 3.11."""
    if sys.version_info >= (3, 12):
        return annotation
    if typing.is_typeddict(annotation):
        if annotation not in rebuilt:
            twin = rebuilt[annotation] = types.new_class(annotation.__name__, (typing_extensions.TypedDict,))
            hints = typing.get_type_hints(annotation, include_extras=True)
            twin.__annotations__ = {name: _portable(hint, rebuilt) for name, hint in hints.items()}
            for name in ("__doc__", "__module__", "__required_keys__", "__optional_keys__", "__pydantic_config__"):
                if hasattr(annotation, name):
                    setattr(twin, name, getattr(annotation, name))
        return rebuilt[annotation]
    origin, given = get_origin(annotation), get_args(annotation)
    arguments = tuple(_portable(each, rebuilt) for each in given)
    if _identical(arguments, given):
        return annotation
    generic: Any = typing.Union if origin is types.UnionType else origin
    return generic[arguments if len(arguments) > 1 else arguments[0]]


def _identical(these: Iterable[Any], those: Iterable[Any]) -> bool:
    return all(this is that for this, that in zip(these, those, strict=True))
