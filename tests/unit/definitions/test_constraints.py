"""What a schema promises holds however it is put together, and checking it takes no more work than the value."""

import dataclasses
import datetime as dt
from collections.abc import Iterable
from typing import Annotated, Literal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from codetools import Tool, ToolError, create_code_tools
from codetools.results.clip import clip_value
from codetools.results.json_form import jsonable
from codetools.schemas.meaning import as_json
from support.calling import call, failure

SMALL = {"type": "integer", "maximum": 100}
PARTS = st.fixed_dictionaries(
    {},
    optional={
        "properties": st.dictionaries(st.sampled_from("ab"), st.sampled_from([SMALL, {"minimum": 5}, True, False])),
        "required": st.lists(st.sampled_from("ab"), unique=True),
        "maxProperties": st.integers(0, 2),
        "anyOf": st.just([{"required": ["a"]}, {"required": ["c"]}]),
        "not": st.just({"required": ["b"]}),
    },
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(PARTS, PARTS, PARTS, st.dictionaries(st.sampled_from("abc"), st.sampled_from([1, 50, 1000, "x"])))
def test_a_root_reference_and_its_neighbours_all_hold(own, middle, base, arguments):
    schema = own | {"$ref": "#/$defs/middle", "$defs": {"middle": middle | {"$ref": "#/$defs/base"}, "base": base}}
    try:
        accepted = call(Tool(lambda **given: True, name="it", input_schema=schema), **arguments)
    except ToolError:
        accepted = False
    assert accepted == jsonschema.Draft202012Validator(schema).is_valid(arguments)


class Public(BaseModel):
    id: int


class Stored(Public):
    password_hash: str


@dataclasses.dataclass
class Row:
    id: int


@dataclasses.dataclass
class StoredRow(Row):
    password_hash: str


class Entry(TypedDict):
    id: int


@dataclasses.dataclass
class Page:
    user: Public
    row: Row
    entry: Entry


STORED, ROW, ENTRY, SHOWN = (
    Stored(id=1, password_hash="h"),
    StoredRow(1, "h"),
    {"id": 1, "password_hash": "h"},
    {"id": 1},
)


@pytest.mark.parametrize(
    ("declared", "result", "value"),
    [
        (Public, STORED, SHOWN),
        (Row, ROW, SHOWN),
        (Entry, ENTRY, SHOWN),
        (Iterable[Public], [STORED], [SHOWN]),
        (dict[str, list[Public | Row | None]], {"a": [STORED, ROW, None]}, {"a": [SHOWN, SHOWN, None]}),
        (Page, Page(STORED, ROW, ENTRY), {"user": SHOWN, "row": SHOWN, "entry": SHOWN}),
    ],
)
def test_an_output_schema_lets_only_its_own_fields_through(declared, result, value):
    with create_code_tools({"me": Tool(lambda: result, output_schema=declared)}) as tools:
        assert tools.execute_sync("await tools.me()").value == value


def test_a_result_of_the_declared_class_stays_an_instance():
    assert call(Tool(lambda: Public(id=1), name="me", output_schema=Public)) == Public(id=1)


def nested(leaf, depth=40):
    for _ in range(depth):
        leaf = {"args": [leaf], "op": "or"}
    return leaf


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
@pytest.mark.parametrize("closed", [{}, {"additionalProperties": False}, {"unevaluatedProperties": False}])
def test_a_recursive_choice_is_checked_converted_and_explained_at_any_depth(keyword, closed):
    def branch(op):
        members = {"args": {"type": "array", "items": {"$ref": "#/$defs/f"}}, "op": {"const": op}}
        return {"type": "object", "properties": members, "required": ["op"]} | closed

    members = {"field": {"type": "string", "pattern": "^2"}, "limit": {"default": 3}}
    leaf = {"type": "object", "properties": members, "required": ["field"]}
    schema = {
        "properties": {"f": {"$ref": "#/$defs/f"}},
        "$defs": {"f": {keyword: [branch("and"), branch("or"), leaf]}},
    }
    tool = Tool(lambda f: f, name="find", input_schema=schema)
    assert call(tool, f=nested({"field": dt.date(2027, 1, 31)})) == nested({"field": "2027-01-31", "limit": 3})
    assert f"f{'.args[0]' * 40}.field: must be string" in str(failure(tool, f=nested({"field": 1})))


class And(BaseModel):
    op: Literal["and"]
    args: list["And | Or | Public"]


class Or(BaseModel):
    op: Literal["or"]
    args: list["And | Or | Public"]


class Either(BaseModel):
    op: Literal["or"]
    args: list[Annotated["Either | Both", Field(discriminator="op")]]


class Both(Either):
    op: Literal["and"]


def test_a_recursive_union_is_refused_where_its_work_would_multiply():
    def find(f: And | Or) -> str:
        return f.op

    def tagged(f: Either) -> str:
        return f.op

    assert call(Tool(find), f=nested(SHOWN, 8)) == "or"
    assert "discriminator" in str(failure(Tool(find), f=nested(SHOWN)))
    assert call(Tool(tagged), f=nested({"op": "and", "args": []})) == "or"


@pytest.mark.parametrize("schema", [None, {"properties": {"numbers": {"items": {"type": "integer"}}}}])
def test_a_flood_of_bad_items_is_explained_by_its_first(schema):
    def total(numbers: list[int]) -> int:
        return 0

    message = str(failure(Tool(total, input_schema=schema), numbers=["x"] * 200_000))
    assert "numbers[0]: must be" in message and len(message) < 2000


def test_each_reader_keeps_its_form_of_a_value():
    value = [dt.timedelta(hours=1), b"a"]
    assert as_json(value) == ["PT3600S", "a"]
    assert jsonable(value) == [3600.0, "YQ=="]
    assert clip_value(value, 100) == """["1:00:00", "b'a'"]"""
