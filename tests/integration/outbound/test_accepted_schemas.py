"""Exports hold nothing for which a provider would refuse the whole request."""

import enum
import json
import warnings

import jsonschema
import pytest
from google.genai import types

from codetools import Tool, create_code_tools

NAME = {"$ref": "#/$defs/name"}
SCHEMAS = [
    {"properties": {"a": {"type": "object", "propertyNames": NAME}}},
    {"properties": {"a": {"not": NAME}, "b": {"if": NAME, "then": NAME, "else": NAME}, "c": {"contains": NAME}}},
    {"anyOf": [{"properties": {"a": NAME}}, {"properties": {"b": {"$ref": "#/anyOf/0/properties/a"}}}]},
    {"properties": {"a b": NAME, "c": {"$ref": "#/properties/a b"}}},
    {"properties": {"a": {"type": "array", "prefixItems": [NAME], "items": False}, "b": {"items": True}}},
]


class Colour(enum.Enum):
    RED = "red"


def paint(amounts: dict[Colour, int]) -> None:
    """Paint."""


def nodes(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from nodes(each)


@pytest.fixture(scope="module")
def tools():
    defined = [each | {"$defs": {"name": {"enum": ["x"]}}} for each in SCHEMAS]
    others = {f"tool{number}": Tool(lambda **_: 0, input_schema=each) for number, each in enumerate(defined)}
    with create_code_tools(others | {"paint": paint}) as tools:
        yield tools


def test_no_reference_dangles_and_no_items_are_boolean(tools):
    schemas = [each["parameters"] for each in tools.for_openai_responses()]
    for schema in schemas + [each["input_schema"] for each in tools.for_anthropic()]:
        validator = jsonschema.Draft202012Validator(schema)
        for node in nodes(schema):
            assert not isinstance(node.get("items"), bool)
            if "$ref" in node:
                assert validator.evolve(schema={"$ref": node["$ref"]}).is_valid("x") or "Colour" in node["$ref"]


def test_gemini_declares_every_tool_without_a_reference(tools):
    for function in tools.for_gemini():
        declared = types.FunctionDeclaration.from_callable_with_api_option(callable=function, use_json_schema=True)
        assert not any("$ref" in node for node in nodes(json.loads(declared.model_dump_json())))


@pytest.mark.parametrize(("export", "most"), [("for_openai", 128), ("for_langchain", 128), ("for_gemini", 512)])
def test_more_tools_than_a_provider_takes_are_warned_of(export, most):
    def exported(count, **settings):
        return getattr(create_code_tools({f"t{n}": lambda: 0 for n in range(count)}, **settings), export)()

    with pytest.warns(UserWarning, match="keep=False"):
        exported(most - 1)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert len(exported(most - 2)) == most
        assert len(exported(most, keep=False)) == 2
