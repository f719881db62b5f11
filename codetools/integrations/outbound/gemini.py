"""Functions for Gemini's automatic calling, whose signatures carry each parameter's JSON Schema."""

import copy
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import Any

from pydantic_core import CoreSchema, core_schema

from codetools.api.sync import run_sync
from codetools.api.wrapper import CodeTools, scope_of
from codetools.integrations.outbound.calls import Answers
from codetools.integrations.outbound.forms import Form, forms, standalone_parameters, with_others_unpacked


def export(tools: "CodeTools", asynchronous: bool) -> Iterator[Callable[..., Any]]:
    answers = Answers(scope_of(tools))
    for form in forms(tools, "Gemini"):
        yield _function(answers, form, asynchronous)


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


def _function(answers: Answers, form: Form, asynchronous: bool) -> Callable[..., Any]:
    schema = form.schema
    members = standalone_parameters(form)

    async def call_async(**arguments: Any) -> str:
        return (await answers.to(form.tool, with_others_unpacked(form, arguments))).text_alone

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
