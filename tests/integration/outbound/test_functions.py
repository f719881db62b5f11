"""`as_functions`, read as frameworks read it."""

import asyncio
import inspect
from typing import Literal

import docstring_parser
import pydantic
import pytest

from codetools import Tool, create_code_tools


def book(city: str, nights: int = 2, view: Literal["sea", "park"] | None = None, guests: list[str] = ()) -> str:
    """Book a room.

    Args:
        city: Where to stay.
    """
    return repr([city, nights, view, list(guests)])


def test_a_function_has_plain_types_and_a_docstring():
    function, discover, execute = create_code_tools([book]).as_functions()
    assert [each.__name__ for each in (function, discover, execute)] == ["book", "discover_tools", "execute_tools"]
    assert function.__annotations__ == {
        "city": str,
        "nights": int | None,
        "view": Literal["sea", "park"] | None,
        "guests": list[str] | None,
        "return": str,
    }
    parsed = docstring_parser.parse(inspect.getdoc(function))
    assert parsed.short_description == "Book a room."
    assert [each.description for each in parsed.params[:2]] == ["Where to stay.", "Default: 2."]
    assert execute("(await tools.book('Oslo'))[:7]") == "['Oslo'"


def test_none_leaves_an_optional_argument_out():
    function = create_code_tools([book]).as_functions(asynchronous=True)[0]
    assert asyncio.run(function("Oslo", nights=None, view="sea", guests=None)) == "['Oslo', 2, 'sea', []]"


@pytest.mark.parametrize(("arguments", "words"), [({}, "city"), ({"city": "Oslo", "night": 1}, "night")])
def test_a_wrong_call_gives_text_for_the_model(arguments, words):
    text = create_code_tools([book]).as_functions()[0](**arguments)
    assert text.startswith("Error")
    assert words in text


def test_any_parameter_reaches_the_tool_under_its_own_name():
    names = ["a-b", "a_b", "from", "_id", "$top", "2fa", "self", "model_config"]
    schema = {"properties": {name: {"type": "string"} for name in names}, "required": ["from"]}
    received = []
    tool = Tool(received.append, input_schema=schema | {"additionalProperties": True})
    function = create_code_tools({"odd": tool}).as_functions()[0]
    parameters = inspect.signature(function).parameters
    model = pydantic.create_model("Odd", **{name: (each.annotation, ...) for name, each in parameters.items()})
    given = dict.fromkeys(parameters, "x") | {"other_arguments": {"more": "x"}}
    function(**model(**given).model_dump())
    assert received == [dict.fromkeys([*names, "more"], "x")]
