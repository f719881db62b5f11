"""The terms of calling one tool: which arguments it takes, how they reach its callable, and what may come back."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from inspect import Parameter
from typing import Any, NamedTuple, get_origin

from codetools.errors import DefinitionError, ToolError
from codetools.schemas import Shape
from codetools.schemas.callee import Callee
from codetools.schemas.json_text import is_text, parsed
from codetools.schemas.nulls import holds_none, without_nulls
from codetools.schemas.problems import Invalid, Violation, brief, missing, unexpected
from codetools.schemas.signature import SignatureShape, result_schema
from codetools.tools.context import CallContext

Arguments = dict[str, Any]
Deliver = Callable[[Callable[..., Any], Any], Any]  # passes a payload to a function in the way that it takes it

# `lambda params: ...` means the whole dict even where one of several properties happens to be called "params".
_NAMES_FOR_ALL_ARGUMENTS = frozenset("args arguments data input inputs kwargs parameters params payload".split())


class Prepared(NamedTuple):
    """A call whose arguments have passed, and which has not been made.

    `payload` is what the tool receives: `arguments` itself, or the model that holds them if the tool takes one.
    """

    arguments: Arguments
    payload: Any
    callee: Callee
    deliver: Deliver

    def invoke(self, context: CallContext = CallContext()) -> Any:  # noqa: B008 - it is frozen
        """Call the tool, and give its result or its awaitable."""
        return self.deliver(self.callee.with_context(context), self.payload)

    def amended(self, change: Callable[[Any], Any]) -> "Prepared":
        """Give a copy with `change` applied to the arguments, and to the model that holds them."""
        payload = change(self.payload)
        arguments = payload if self.payload is self.arguments else change(self.arguments)
        return self._replace(arguments=arguments, payload=payload)


class Contract:
    """Validates one tool's arguments and results. `enforces_result` is False for a schema that is only to be shown."""

    parses_json = False

    def __init__(
        self,
        callee: Callee,
        input_schema: Any,
        output_schema: Any,
        defaults: Mapping[str, Any],
        *,
        enveloped: bool,
        enforces_result: bool,
    ) -> None:
        self._callee = callee
        self._defaults = defaults
        self._output_schema = output_schema
        self._enveloped = enveloped
        self.declares_result_in_python = not isinstance(output_schema, Mapping)
        self._enforces_result = enforces_result
        self._shape = shape = _read_shape(callee, input_schema)
        self._result = None if output_schema is None else _read_result(output_schema)
        self._build: Callable[[Arguments], tuple[Arguments, Any]] | None = None
        self._needed: frozenset[str] = frozenset()  # optional in the schema, but not to the callable
        self._reserved: frozenset[str] = frozenset()  # the callable's keywords that are not the script's to pass
        self.is_signature = input_schema is None  # so no validator sees more than one argument
        self.is_async = callee.is_async
        self.parameters = shape.parameters
        self.accepts_extra = shape.accepts_extra
        if input_schema is not None and _takes_everything_at_once(callee, shape, input_schema):
            self._deliver = self._deliver_whole(input_schema)
        else:
            self._deliver = self._deliver_keywords(explicit=input_schema is not None)
        self._screens_names = bool(self._needed or self._reserved) or self.accepts_extra != shape.accepts_extra
        self.required = (shape.required | self._needed).difference(defaults)
        for name, value in defaults.items():
            if reason := self._rejects_as_given(name, value):
                raise DefinitionError(f"a default does not fit ({reason}); correct it or remove it")

    def parsing_json(self) -> "Contract":
        """Give a copy for a tool whose JSON text is parsed."""
        changed = copy.copy(self)
        changed.parses_json = True
        return changed

    def without_nulls(self, arguments: Arguments) -> Arguments:
        """Leave out each optional argument, at any depth, that is None where its schema has no null."""
        if type(arguments) is not dict or not holds_none(arguments):
            return arguments
        given: Arguments = without_nulls(arguments, self.input_schema)
        kept = getattr(self._shape, "keeps_nulls", None)
        return given | {kept: arguments[kept]} if kept in given else given

    def prepare(self, arguments: Arguments) -> Prepared:
        """Validate the arguments. Raises `ToolError(kind="arguments")`, which lists every problem."""
        if type(arguments) is not dict:
            if not isinstance(arguments, Mapping):
                raise ToolError(f"Invalid arguments: must be a dict, got {brief(arguments)}", kind="arguments")
            arguments = dict(arguments)
        if self._defaults:
            arguments = copy.deepcopy({k: v for k, v in self._defaults.items() if k not in arguments}) | arguments
        problems = self._screen(arguments) if self._screens_names else None
        try:
            if self._build:
                validated, payload = self._build(arguments)
            else:
                validated = payload = self._shape.validate(arguments)
            if problems:
                raise Invalid([])
        except Invalid as invalid:
            found = Invalid([*(problems or ()), *invalid.problems])
            raise ToolError(f"Invalid arguments: {found}", kind="arguments") from None
        return Prepared(validated, payload, self._callee, self._deliver)

    def rejects(self, name: str, value: Any) -> str | None:
        """Say why a call is sure to be refused with this value for this parameter, running none of the user's code."""
        given = self.without_nulls({name: value})
        return self._rejects_as_given(name, given[name]) if given else None

    def _rejects_as_given(self, name: str, value: Any) -> str | None:
        if self._refuses_name(name):
            return str(unexpected((name,), self.parameters))
        return self._shape.rejects(name, value)

    def finish(self, result: Any) -> tuple[Any, Any]:
        """Open and check a tool's reply. Gives the value for the script, and metadata for the record or None."""
        result, metadata = self.open_reply(result)
        return self.check_result(parsed(result) if self.parses_json else result), metadata

    def open_reply(self, result: Any) -> tuple[Any, Any]:
        """Give the content of a reply, and its metadata. Raises if the reply says that the tool failed."""
        return _open_envelope(result) if self._enveloped else (result, None)

    def check_result(self, result: Any) -> Any:
        """Give the result as its output schema has it. Raises `ToolError` if it does not fit."""
        if self._result and self._enforces_result:
            if self.parses_json and type(result) in (dict, list) and is_text(self.output_schema):
                return result  # it was the text that the schema asks for
            try:
                result = self._result.validate(result)
            except Invalid as invalid:
                raise ToolError(f"The tool ran, but its result does not fit its output schema: {invalid}") from None
        return result

    @cached_property
    def generated(self) -> frozenset[str]:
        """The optional parameters whose default the schema cannot state, since it is made anew for each call."""
        stated = [
            name
            for name, each in self.input_schema["properties"].items()
            if isinstance(each, dict) and "default" in each
        ]
        return frozenset(self.parameters).difference(self.required, stated)

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        schema = self._shape.schema()
        if not self._defaults and not self._needed:
            return schema
        from codetools.schemas.meaning import as_json

        properties = dict(schema["properties"])
        for name, value in self._defaults.items():
            member = properties.get(name)
            properties[name] = (member if isinstance(member, dict) else {}) | {"default": as_json(value)}
        required = [name for name in self.parameters if name in self.required]
        return schema | {"properties": properties, "required": required}

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        if self._result:
            schema: dict[str, Any] = self._result.schema()
            return schema
        return None if self._enveloped else result_schema(self._callee)

    def result_annotation(self) -> tuple[Any, bool]:
        """The type of a result that is declared in Python, and whether results are validated against it."""
        if self._output_schema is None:
            return self._callee.resolve(self._callee.returns), False
        return self._output_schema, self._enforces_result

    def annotated_result(self) -> Any:
        """The callable's return annotation, if that is what a script gets, and otherwise `Any`."""
        if self._output_schema is None and not self._enveloped:
            with contextlib.suppress(DefinitionError):
                return self._callee.resolve(self._callee.returns)
        return Any

    def _refuses_name(self, name: str) -> bool:
        return name not in self.parameters and (name in self._reserved or not self.accepts_extra)

    def _screen(self, arguments: Arguments) -> list[Violation]:
        problems = [unexpected((name,), self.parameters) for name in arguments if self._refuses_name(name)]
        return problems + [missing((name,)) for name in sorted(self._needed) if name not in arguments]

    def _deliver_whole(self, model: Any) -> Deliver:
        parameter = next(iter(self._callee.named.values()), None)
        if parameter and _is_annotated_with(self._callee, parameter, model):
            self._build = getattr(self._shape, "build", None)
        if parameter and parameter.kind is Parameter.KEYWORD_ONLY:
            return lambda function, payload: function(**{parameter.name: payload})
        return lambda function, payload: function(payload)

    def _deliver_keywords(self, *, explicit: bool) -> Deliver:
        callee = self._callee
        # An aliased field, such as "from", goes to the parameter that has the field's Python name.
        renamed = {
            name: attribute
            for name, attribute in getattr(self._shape, "attributes", {}).items()
            if name != attribute and attribute in callee.named and not (explicit and name in callee.named)
        }
        keywords = {renamed.get(name, name): name for name in self.parameters}
        fallbacks = self._match_parameters(keywords) if explicit else {}
        self.accepts_extra = self.accepts_extra and callee.var_keyword is not None
        if self.accepts_extra:
            self._reserved = frozenset(callee.bound.union(callee.named).difference(self.parameters, self._defaults))
        positional = [each for each in callee.named.values() if each.kind is Parameter.POSITIONAL_ONLY]
        if not (renamed or fallbacks or positional):
            return lambda function, arguments: function(**arguments)

        def deliver(function: Callable[..., Any], arguments: Arguments) -> Any:
            given = copy.deepcopy(fallbacks) | {renamed.get(name, name): value for name, value in arguments.items()}
            leading = [given.pop(each.name, each.default) for each in positional]
            return function(*leading, **given)

        return deliver

    def _match_parameters(self, keywords: dict[str, str]) -> Arguments:
        """Check an explicit schema against the callable, and give values for what it needs but may not be sent."""
        callee, schema = self._callee, self._shape.schema()
        untaken = [k for k in keywords if k in callee.bound or (k not in callee.named and not callee.var_keyword)]
        if untaken:
            raise DefinitionError(
                f"its schema has {', '.join(map(repr, untaken))}, which its callable does not take; "
                "add the parameter or **kwargs, or take the whole argument dict as the only parameter"
            )
        fallbacks = {}
        for keyword, parameter in callee.named.items():
            name = keywords.get(keyword)
            if parameter.default is not Parameter.empty or name in self._shape.required:
                continue
            if name is None:
                raise DefinitionError(
                    f"its callable needs {keyword!r}, which its schema lacks; "
                    "add it to the schema, give it a default, or bind it with functools.partial"
                )
            member = schema["properties"].get(name)
            if isinstance(member, dict) and "default" in member:
                fallbacks[keyword] = member["default"]  # even one that the schema rejects: it is all there is
            elif name not in getattr(self._shape, "always_filled", ()):
                self._needed |= {name}
        return fallbacks


def _read_shape(callee: Callee, schema: Any) -> Shape:
    if schema is None:
        return SignatureShape(callee)
    if isinstance(schema, Mapping):
        from codetools.schemas.declared import DeclaredShape

        return DeclaredShape(schema)
    if not isinstance(schema, type) and get_origin(schema) is None:
        raise DefinitionError(
            f"its input schema is {brief(schema)}; give JSON Schema, a pydantic model, a TypedDict or a dataclass"
        )
    from codetools.schemas.typed import ModelShape

    return ModelShape(schema)


def _read_result(schema: Any) -> Any:
    if isinstance(schema, Mapping):
        from codetools.schemas.declared import DeclaredResult

        return DeclaredResult(schema)
    from codetools.schemas.results import TypedResult

    return TypedResult(schema)


def _takes_everything_at_once(callee: Callee, shape: Shape, model: Any) -> bool:
    if callee.var_keyword or len(callee.named) > 1:
        return False
    if not callee.named:
        return callee.var_positional
    [(name, parameter)] = callee.named.items()
    if _is_annotated_with(callee, parameter, model):
        return True
    if name not in shape.parameters:
        return name not in getattr(shape, "attributes", {}).values()
    return name in _NAMES_FOR_ALL_ARGUMENTS and (
        len(shape.parameters) > 1 or parameter.kind is Parameter.POSITIONAL_ONLY
    )


def _is_annotated_with(callee: Callee, parameter: Parameter, model: Any) -> bool:
    if isinstance(model, Mapping):
        return False
    try:
        return bool(callee.resolve(parameter.annotation) == model)
    except DefinitionError:  # a postponed annotation that names a local class
        return bool(parameter.annotation == getattr(model, "__name__", None))


def _open_envelope(reply: Any) -> tuple[Any, Any]:
    names = ("tool_name", "content", "success", "metadata", "error")
    fields = reply if isinstance(reply, Mapping) else {n: getattr(reply, n) for n in names if hasattr(reply, n)}
    if sum(name in fields for name in names[:3]) < 2:
        return reply, None
    if not fields.get("success", True):
        raise ToolError(str(fields.get("content") or fields.get("error") or "The tool reported a failure."))
    return fields.get("content"), fields.get("metadata")
