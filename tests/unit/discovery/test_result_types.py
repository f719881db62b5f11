"""A signature's result type, against what a script really receives."""

import datetime as dt
import json
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated
from uuid import UUID

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, PlainSerializer, TypeAdapter

from codetools import Tool, create_code_tools


def returning(annotation, value=None):
    def give():
        return value

    give.__annotations__["return"] = annotation
    return give


def signature_of(tool):
    return create_code_tools([tool]).discover("give")[0].signature


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize(
    ("annotation", "value", "shown"),
    [
        (Decimal, Decimal("1.5"), "Decimal"),
        (UUID, UUID(int=1), "UUID"),
        (dt.date, dt.date(2026, 1, 2), "date"),
        (dt.time, dt.time(3), "time"),
        (dt.datetime | None, dt.datetime(2026, 1, 2), "datetime | None"),
        (dt.timedelta, dt.timedelta(1), "timedelta"),
        (bytes, b"x", "bytes"),
        (tuple[int, ...], (1, 2), "tuple[int, ...]"),
        (tuple[int, dt.date], (1, dt.date(2026, 1, 2)), "tuple[int, date]"),
        (set[str], {"a"}, "set[str]"),
        (frozenset[int], frozenset({1}), "frozenset[int]"),
        (dict[int, list[Decimal]], {1: [Decimal(2)]}, "dict[int, list[Decimal]]"),
        (Decimal | str, "none", "Decimal | str"),
        (Path, Path("a"), "str"),
    ],
)
def test_the_result_is_named_as_it_arrives(annotation, value, shown, explicit):
    tool = Tool(lambda: value, name="give", output_schema=annotation) if explicit else returning(annotation, value)
    assert f"-> {shown}:" in signature_of(tool)
    assert create_code_tools([tool]).execute_sync("type(await tools.give()).__name__").value in shown


@dataclass
class Line:
    price: Decimal = Decimal(1)


class Bill(BaseModel):
    lines: list[Line]
    parent: "Bill | None"
    always: Annotated[Decimal, PlainSerializer(float, return_type=float)]
    in_json: Annotated[Decimal, PlainSerializer(float, return_type=float, when_used="json")]


def test_nested_fields_follow_the_serializers_that_run():
    give = returning(Bill, Bill(lines=[Line(Decimal(1))], parent=None, always=1, in_json=1))
    script = "b = await tools.give()\n[type(v).__name__ for v in (b.lines[0].price, b.always, b.in_json)]"
    arrived = create_code_tools([give]).execute_sync(script).value
    for field, kind in zip(("price", "always", "in_json"), arrived, strict=True):
        assert f"    {field}: {kind}\n" in signature_of(give)


def test_the_exported_schema_is_plain_and_whoever_declares_with_it_is_shown_json():
    schema = Tool(returning(Line)).output_schema
    Draft202012Validator.check_schema(schema)
    pydantics = TypeAdapter(Line).json_schema(mode="serialization")["properties"]["price"]
    assert json.loads(json.dumps(schema))["properties"]["price"] | {"title": "Price"} == pydantics
    declared = Tool(lambda: None, name="give", output_schema=schema)
    remote = Tool(lambda: None, name="give").returning(schema)
    assert "price: NotRequired[str]" in signature_of(declared)
    assert "price: NotRequired[str]" in signature_of(remote)
