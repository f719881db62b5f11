"""Functions for Gemini's automatic calling, whose signatures carry each parameter's JSON Schema."""

import copy
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import Any

from pydantic_core import CoreSchema, core_schema

from codetools.api.replies import answer
from codetools.api.sync import run_sync
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.outbound.forms import Form, forms
from codetools.schemas.references import merged, resolve, subschemas

# The SDK drops any argument that the signature does not name, so those of a free-form tool travel inside this one.
_OTHERS = "other_arguments"
_MOST_REFERENCES = 200


def export(tools: "CodeTools", asynchronous: bool) -> Iterator[Callable[..., Any]]:
    for form in forms(tools, "Gemini"):
        yield _function(tools, form, asynchronous)


class _Described(type):
    """A class that has a given JSON Schema, and of which every value is an instance, so that the SDK converts none."""

    schema: dict[str, Any]

    @classmethod
    def by(cls, schema: dict[str, Any]) -> type:
        return cls("Argument", (), {"schema": schema})

    def __instancecheck__(cls, value: object) -> bool:
        return True

    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.any_schema()

    def __get_pydantic_json_schema__(cls, *_: object) -> dict[str, Any]:
        return copy.deepcopy(cls.schema)


class _AnyName(Parameter):
    """A parameter whose name, such as `from`, need not be one that Python could write."""

    def __init__(self, name: str, kind: Any = Parameter.KEYWORD_ONLY, **details: Any) -> None:
        super().__init__("parameter", kind, **details)
        self._name = name


def _function(tools: "CodeTools", form: Form, asynchronous: bool) -> Callable[..., Any]:
    schema = form.schema
    members = {name: _inlined(member, schema, (), []) for name, member in schema["properties"].items()}
    if (
        free_form := bool(schema.get("additionalProperties") or schema.get("patternProperties"))
        and _OTHERS not in members
    ):
        members[_OTHERS] = {"type": "object", "description": "Any further arguments, by name."}

    async def call_async(**arguments: Any) -> str:
        if free_form and isinstance(arguments.get(_OTHERS), dict | None):
            arguments = (arguments.pop(_OTHERS, None) or {}) | arguments
        return (await answer(scope_of(tools), form.tool, arguments)).text

    def call(**arguments: Any) -> str:
        return run_sync(lambda: call_async(**arguments))

    function: Any = call_async if asynchronous else call
    function.__name__ = function.__qualname__ = form.name
    function.__doc__ = "\n\n".join(dict.fromkeys(filter(None, [form.description, schema.get("description")])))
    hints = function.__annotations__ = {name: _Described.by(member) for name, member in members.items()}
    required = schema.get("required", ())
    function.__signature__ = Signature(
        [
            _AnyName(
                name, annotation=hints[name], default=Parameter.empty if name in required else member.get("default")
            )
            for name, member in members.items()
        ]
    )
    return function  # type: ignore[no-any-return]


def _inlined(member: Any, root: dict[str, Any], path: tuple[str, ...], followed: list[str]) -> dict[str, Any]:
    """Write a parameter's references out, since it must stand alone. A type is open where it recurs."""
    member = copy.deepcopy(member) if isinstance(member, dict) else {}
    reference = member.pop("$ref", None)
    for key in ("$defs", "definitions", "discriminator"):  # each names definitions that will not be there
        member.pop(key, None)
    for _, each in subschemas(member):
        inlined = _inlined(each, root, path, followed)
        each.clear()
        each.update(inlined)
    if member.get("not") == {}:  # what was left open there would rule out everything
        del member["not"]
    if not reference or reference in path or len(followed) >= _MOST_REFERENCES:
        return member  # type: ignore[no-any-return]
    followed.append(reference)
    target = resolve(root, reference) if reference.startswith("#/") else None
    return merged(_inlined(target, root, (*path, reference), followed), member)
