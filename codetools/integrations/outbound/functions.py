"""Plain functions, for any framework that reads a signature and a Google-style docstring.

Annotations use only built-in types, which every framework knows. What they cannot say stands in the docstring.
"""

import json
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from inspect import Parameter, Signature
from itertools import starmap
from types import GenericAlias
from typing import Any, Literal

from codetools.api.sync import run_sync
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.outbound.calls import Answers
from codetools.integrations.outbound.forms import Form, forms, standalone_parameters, with_others_unpacked
from codetools.tools.catalog import identifier_form

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None), "object": dict}
# Frameworks supply these themselves, or build a pydantic model that cannot have them.
_RESERVED = frozenset({"self", "cls", "agent", "tool_context", "input_stream", "model_config"})


def export(tools: CodeTools, asynchronous: bool) -> Iterator[Callable[..., Any]]:
    answers = Answers(scope_of(tools))
    for form in forms(tools):
        yield _function(answers, form, asynchronous)


def _function(answers: Answers, form: Form, asynchronous: bool) -> Callable[..., Any]:
    members = standalone_parameters(form)
    required = form.schema.get("required", ())
    given_names = _python_names(sorted(members, key=lambda name: name not in required))
    parameters = [_parameter(name, members[given], given in required) for name, given in given_names.items()]
    signature = Signature(parameters, return_annotation=str)
    optional = {each.name for each in parameters if each.default is None}

    async def call_async(*positional: Any, **keywords: Any) -> str:
        # The gate reports a missing or unknown argument, in words for the model.
        passed = signature.bind_partial(*positional).arguments | keywords
        # Frameworks fill in every default, so None stands for an optional argument that was left out.
        arguments = {
            given_names.get(name, name): value
            for name, value in passed.items()
            if value is not None or name not in optional
        }
        return (await answers.to(form.tool, with_others_unpacked(form, arguments))).text_alone

    def call(*positional: Any, **keywords: Any) -> str:
        return run_sync(lambda: call_async(*positional, **keywords))

    function: Any = call_async if asynchronous else call
    function.__name__ = function.__qualname__ = form.name
    function.__doc__ = _docstring(form, {name: members[given] for name, given in given_names.items()})
    function.__signature__ = signature
    function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": str}
    return function  # type: ignore[no-any-return]


def _python_names(names: list[str]) -> dict[str, str]:
    """Map a name that a function can have to each parameter's own, such as `from_` to "from"."""
    chosen: dict[str, str] = {}
    for given in names:
        name = identifier_form(identifier_form(given).lstrip("_") or "argument")
        name = f"argument{name}" if name.startswith("_") else name
        while name in _RESERVED or name in chosen or (name != given and name in names):
            name += "_"
        chosen[name] = given
    return chosen


def _parameter(name: str, schema: dict[str, Any], is_required: bool) -> Parameter:
    """Write a parameter. An optional one defaults to None, so that the tool applies its own default."""
    annotation = _annotation(schema)
    if is_required:
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=_union([annotation, type(None)]), default=None)


def _annotation(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return Any
    choices = schema.get("enum")
    if choices and all(isinstance(each, str) for each in choices):
        return Literal[tuple(choices)]
    kinds = schema.get("type")
    if kinds is None:
        return _union(map(_annotation, schema.get("anyOf") or schema.get("oneOf") or [None]))
    items = GenericAlias(list, _annotation(None if "prefixItems" in schema else schema.get("items")))
    return _union(items if kind == "array" else _TYPES.get(kind, Any) for kind in _as_list(kinds))


def _as_list(kinds: str | list[str]) -> list[str]:
    return [kinds] if isinstance(kinds, str) else kinds


def _union(annotations: Iterable[Any]) -> Any:
    options = list(annotations)
    return Any if Any in options or not options else reduce(operator.or_, options)


def _docstring(form: Form, members: dict[str, dict[str, Any]]) -> str:
    arguments = "".join(f"\n    {name}: {_about(name, schema)}" for name, schema in members.items())
    parts = form.description or form.name, form.schema.get("description"), arguments and f"Args:{arguments}"
    return "\n\n".join(dict.fromkeys(filter(None, parts)))


def _about(name: str, schema: dict[str, Any]) -> str:
    """Describe a parameter on one line, with its default and whatever its annotation leaves out."""
    parts = [str(schema.get("description", ""))]
    if schema.get("default") is not None:
        parts.append(f"Default: {_json(schema['default'])}.")
    if rest := {key: value for key, value in schema.items() if not _is_said(key, value)}:
        parts.append(f"JSON Schema: {_json(rest)}")
    return " ".join(" ".join(parts).split()) or name


def _is_said(key: str, value: Any) -> bool:
    """Say whether a keyword of a schema is already in the annotation, or in the words before it."""
    if key == "enum":
        return all(isinstance(each, str) for each in value)
    if key in ("items", "anyOf"):
        parts = value if isinstance(value, list) else [value]
        return all(isinstance(part, dict) and all(starmap(_is_said, part.items())) for part in parts)
    return key in ("type", "title", "description", "default")


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
