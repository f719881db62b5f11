"""Validation by annotations, compared with pydantic itself."""

import datetime as dt
import socket
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter, field_validator

from codetools.errors import DefinitionError
from codetools.schemas.plain import UNSURE, plain
from codetools.tools.tool import Tool
from support.calling import call, failure

PLAIN = [int, float, str, bool, Any, list[int], dict[str, float], str | None, Literal["a", "b"], Literal[1], list, dict]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "1", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["k", 1]), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(VALUES)
def test_the_shortcut_agrees_with_pydantic(value):
    for annotation in PLAIN:
        if (checked := plain(annotation).check(value)) is not UNSURE:
            assert repr(checked) == repr(TypeAdapter(annotation).validate_python(value))


class Line(BaseModel):
    price: Decimal
    count: int = Field(1, gt=0)


def order(lines: list[Line], due: dt.date, note: Annotated[str, Field(max_length=3)] = "") -> Line:
    return lines[0]


def test_arguments_arrive_as_their_annotated_types():
    assert call(Tool(order), lines=[{"price": "1.10"}], due="2027-01-31") == Line(price=Decimal("1.10"))
    assert Tool(order).output_schema["title"] == "Line"


def test_every_problem_is_listed_with_its_path():
    message = str(failure(Tool(order), lines=[{"price": 1, "count": 0}], note="long", dew=1))
    for words in ("lines[0].count: must be greater than 0", "note: ", "due: required", "did you mean 'due'"):
        assert words in message


def test_rejects_runs_no_validator_of_the_user():
    seen = []

    class Checked(BaseModel):
        a: int

        @field_validator("a")
        @classmethod
        def note(cls, value):
            seen.append(value)

    assert Tool(lambda a: a, input_schema=Checked).contract.rejects("a", 1) is None
    assert not seen
    assert "due" in Tool(order).contract.rejects("due", "soon")


def test_a_parameter_that_is_not_data_is_hidden_or_refused():
    def optional(text: str, connection: socket.socket | None = None): ...

    def required(text: str, connection: socket.socket): ...

    assert Tool(optional).contract.parameters == ("text",)
    with pytest.raises(DefinitionError, match=r"'connection'.*functools\.partial"):
        Tool(required)


@pytest.mark.parametrize("schema", [Line, {"type": "object", "required": ["price"]}])
def test_a_result_is_checked_against_the_output_schema(schema):
    tool = Tool(lambda value: value, output_schema=schema)
    assert dict(call(tool, value={"price": 2}))["price"] == 2
    assert "The tool ran, but" in str(failure(tool, value={}))
