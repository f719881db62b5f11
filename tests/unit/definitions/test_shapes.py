"""Every way of writing a tool, and the ways that cannot work."""

import copy
import functools
import subprocess
import sys
from dataclasses import dataclass
from typing import TypedDict

import pytest
from pydantic import BaseModel, Field

from codetools.errors import DefinitionError
from codetools.extras import require
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit, read_tools
from support.calling import call, failure, wrap

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SPEC = {"name": "weather", "description": "The weather.", "parameters": SCHEMA}


class Model(BaseModel):
    city: str


class Dictionary(TypedDict):
    city: str


@dataclass
class Record:
    city: str


def weather(city: str) -> str:
    """The weather.

    Args:
        city: Where to look.
    """
    return city.upper()


async def weather_later(city: str) -> str:
    """The weather."""
    return city.upper()


def from_model(given: Model) -> str:
    return given.city.upper()


class Station:
    name, description, parameters = "weather", "The weather.", SCHEMA

    def execute(self, city: str) -> str:
        """The weather."""
        return city.upper()


class CallableStation:
    """The weather."""

    async def __call__(self, city: str) -> str:
        return city.upper()


def described(execute, **schema):
    return {"description": "The weather.", "execute": execute} | schema


SHAPES = {
    "function": weather,
    "async function": weather_later,
    "bound method": Station().execute,
    "inputSchema": described(weather, inputSchema=SCHEMA),
    "input_schema": described(weather_later, input_schema=SCHEMA),
    "short parameters": described(weather, parameters={"city": "string"}),
    "whole dict": described(lambda params: params["city"].upper(), parameters=SCHEMA),
    "lambda giving a coroutine": described(lambda city: weather_later(city), parameters=SCHEMA),
    "model as keywords": described(weather, inputSchema=Model),
    "model as instance": described(from_model, inputSchema=Model),
    "model as dict": described(lambda given: given["city"].upper(), inputSchema=Model),
    "TypedDict": described(weather, inputSchema=Dictionary),
    "dataclass": described(weather, inputSchema=Record),
    "spec": {"spec": SPEC, "execute": lambda city: {"tool_name": "w", "content": city.upper(), "success": True}},
    "OpenAI": {"type": "function", "function": SPEC, "execute": weather},
    "object": Station(),
    "callable object": CallableStation(),
    "Tool": Tool(weather),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_described_validated_and_run(shape):
    tool = wrap(SHAPES[shape])
    assert (tool.name, tool["description"]) == ("it", "The weather.")
    assert tool["inputSchema"]["properties"]["city"]["type"] == "string"
    assert call(tool, city="Oslo") == "OSLO"
    assert failure(tool, city=3).kind == "arguments"
    assert "city: required, but missing" in str(failure(tool))


def test_tools_in_a_list_carry_their_names_and_are_not_changed():
    definitions = [{"type": "function", "function": SPEC, "execute": weather}, weather_later]
    before = copy.deepcopy(definitions)
    assert list(read_tools(definitions)) == ["weather", "weather_later"]
    assert definitions == before


def test_a_docstring_describes_the_parameters():
    assert wrap(weather).input_schema["properties"]["city"]["description"] == "Where to look."


def test_an_envelope_gives_metadata_or_a_failure():
    reply = {"tool_name": "w", "content": "no such city", "success": False, "metadata": {"cost": 1}}
    tool = wrap({"spec": SPEC, "execute": lambda city: reply})
    assert str(failure(tool, city="x")) == "no such city"
    assert tool.contract.finish(reply | {"success": True}) == ("no such city", {"cost": 1})


def test_what_a_partial_binds_is_out_of_reach():
    def fetch(path: str, key: str, **options: str) -> str:
        return key

    tool = wrap(functools.partial(fetch, key="secret"))
    assert "secret" not in str(tool.input_schema)
    assert call(tool, path="a", mode="b") == "secret"
    assert failure(tool, path="a", key="mine").kind == "arguments"


def test_an_aliased_field_reaches_its_python_name():
    class Mail(BaseModel):
        sender: str = Field(alias="from")

    assert call(Tool(lambda sender: sender, input_schema=Mail), **{"from": "me"}) == "me"


def test_defaults_fill_in_and_can_be_overridden():
    tool = Tool(weather, defaults={"city": "Oslo"})
    assert (call(tool), call(tool, city="Rome")) == ("OSLO", "ROME")
    assert tool.input_schema["properties"]["city"]["default"] == "Oslo"
    assert not tool.contract.required


def test_a_tool_that_needs_approval_does_not_just_run():
    ran = []
    tool = Tool(lambda city: ran.append(city), input_schema=SCHEMA, needs_approval=lambda a: a["city"] == "Rome")
    assert failure(tool, city="Rome").kind == "denied"
    call(tool, city="Oslo")
    assert ran == ["Oslo"]


def test_a_routed_tool_stays_routed_when_renamed():
    async def route(arguments):
        return ["routed", arguments]

    assert call(wrap(Tool(weather).routed(route)), city="Oslo") == ["routed", {"city": "Oslo"}]


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ("tools.py:tools", "load_tools"),
        (weather, "put a single tool in a list"),
        ([weather, weather], "Two tools are named 'weather'"),
        ([lambda: 1], "has no name"),
        ({"a": {"description": "x"}}, "Tool 'a' has nothing to call"),
        ({"a": Station}, "pass an instance"),
        ({"a": {"execute": weather, "needs_aproval": True}}, "did you mean 'needs_approval'"),
        ({"a": {"execute": weather, "max_runs": "3"}}, "make it a whole number"),
        ({"a": {"execute": weather, "defaults": {"city": 3}}}, "a default does not fit"),
        ({"a": {"execute": lambda x, y: 1, "parameters": SCHEMA}}, "'city', which its callable does not take"),
        ({"a": {"execute": weather, "parameters": {"type": "string"}}}, "make it an object"),
    ],
)
def test_a_definition_that_cannot_work_names_the_remedy(tools, words):
    with pytest.raises(DefinitionError, match=words):
        read_tools(tools)


def test_a_toolkit_is_kept_whole_and_does_not_nest():
    kit = Toolkit("sky", [weather], guidelines="Look up.")
    assert read_tools([kit])["sky"] is kit
    with pytest.raises(DefinitionError, match="side by side"):
        Toolkit("outer", [kit])


def test_a_missing_extra_says_how_to_install_it():
    with pytest.raises(ImportError, match=r"pip install 'sqlalchemy>=2"):
        require("codetools_no_such_module", "sql")


def test_plain_functions_load_no_heavy_library():
    program = """
import sys
from codetools.tools.toolkit import read_tools
def f(a: int, b: list[str] | None = None) -> dict: "Text."
tool = read_tools([f])["f"]
tool.description, tool.input_schema, tool.output_schema, tool.contract.prepare({"a": 1, "b": ["x"]}).invoke()
print(*{"pydantic", "anyio", "jsonschema_rs"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
