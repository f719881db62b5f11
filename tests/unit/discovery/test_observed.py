"""Shapes that are learned from results."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest
from pydantic import BaseModel, Field

from codetools import Tool, create_code_tools
from codetools.results import observed
from codetools.results.observed import ObservedShapes


def learned(*results):
    shapes = ObservedShapes()
    for result in results:
        shapes.learn(None, "tool", result)
    return shapes.written(None, "tool")


def search(tools):
    return tools.call_sync("discover_tools", {"query": "look"})


class User(BaseModel):
    user_name: str = Field("kim", serialization_alias="userName")
    password: str = Field("secret", exclude=True)


@dataclass
class Visit:
    user: User
    day: date


@pytest.mark.parametrize(
    ("results", "shape"),
    [
        ([{"a": 1, "b": []}, {"a": None, "b": [1.5], "c": "x"}], '{"a": int | None, "b": [float], "c"?: str}'),
        (['{"a": 1}', "Error: no such user"], 'str (JSON text of {"a": int}) | str'),
        ([json.dumps([{"a": 1, "b": "x"}] * 9000)], 'str (long JSON text, which starts as [{"a": int, "b": str}])'),
        ([Visit(User(), date.min)], '{"user": {"userName": str}, "day": date}'),
        ([{"Items": [{"Kim": 1, "Ana": 2}]}], '{"Items": [dict[str, int]]}'),
        ([{1: (1, 2)}], "dict[int, tuple[int, ...]]"),
        ([{"address1": "x", "sha256": "x", "First Name": "x"}], '{"address1": str, "sha256": str, "First Name": str}'),
        ([{"from": {"city": "x"}, "to": {"city": "x"}}], '{"from": {"city": str}, "to": {"city": str}}'),
        ([{"cards": {}}, {"cards": {"card_4417": 1}}], '{"cards": dict[str, int]}'),
        ([{name: 1} for name in ("kim", "ana", "bo", "lee", "max")], "dict[str, int]"),
        ([{name: {"age": 1} for name in ("kim", "ana", "bo")}], 'dict[str, {"age": int}]'),
    ],
)
def test_results_merge_into_a_shape(results, shape):
    assert learned(*results) == shape


@pytest.mark.parametrize(
    "key",
    [
        *("kim@example.com", "2027-01-31", "#W2378156", "4417", "u7", "ORD-12", "10.0.0.1", "/home/kim", "notes.txt"),
        *("f47ac10b-58cc-4372-a567-0e02b2c3d479", "cus_NffrFeUfNVdHib", "12 High Street", "Kim Lee", 'a"\nb'),
    ],
)
def test_a_key_that_is_data_collapses(key):
    assert learned({"by": {key: {"n": 1}}}) == '{"by": dict[str, {"n": int}]}'


def test_the_work_is_the_same_for_a_larger_result_and_the_shape_is_bounded():
    class Endless(Mapping):
        reads = 0

        def __init__(self, size):
            self.size = size

        def __len__(self):
            return self.size

        def __iter__(self):
            return (f"id_{1000 + n}" for n in range(self.size))

        def __getitem__(self, key):
            Endless.reads += 1
            return [self] * 50

    counts = []
    for size in 1000, 10**9:
        assert learned(Endless(size)).startswith("dict[str, [dict[str, ")
        counts.append(Endless.reads)
    assert counts[1] == 2 * counts[0]
    names = [a + b for a in "abcdefghij" for b in "klmnopqrst"]
    wide = [{"id": 1, a: {"id": 1} | {b: [a] for b in names[:20]}} for a in names]
    assert 100 < len(learned(*wide)) <= 1500


@pytest.mark.parametrize(
    ("annotation", "is_shown"),
    [
        *((each, True) for each in (dict, dict[str, Any], list[dict], Any, str, dict | None)),
        (User, False),
        (int, False),
    ],
)
def test_only_a_result_that_is_not_declared_is_observed(annotation, is_shown):
    def look() -> annotation:
        return {"colour": "red"}

    tools = create_code_tools([look])
    descriptions = [tools[name].description for name in ("discover_tools", "execute_tools")]
    assert "observed" not in search(tools)
    tools.call_sync("look", {})
    assert ('observed so far, not guaranteed: {"colour": str}' in search(tools)) is is_shown
    assert [tools[name].description for name in ("discover_tools", "execute_tools")] == descriptions


def test_a_shape_is_what_the_script_got_and_is_not_enforced():
    async def redact(call, context, proceed):
        return {key: value for key, value in (await proceed()).items() if key != "pin"}

    tools = create_code_tools({"look": lambda key: {key: 1, "pin": 2}}, middleware=[redact])
    tools.execute_sync("await tools.look('colour')")
    assert tools.execute_sync("(await tools.look('color')).color").value == 1
    assert '{"colour"?: int, "color"?: int}' in search(tools)


def test_a_shape_belongs_to_its_owner_even_when_the_operator_resumes():
    tools = create_code_tools({"look": Tool(lambda: {"colour": 1}, needs_approval=True)})
    run = tools.scoped("kim").execute_sync("await tools.look()")
    assert tools.resume_sync(run.run_id, {run.pending[0].id: True}).ok
    assert ["colour" in search(each) for each in (tools.scoped("kim"), tools.scoped("ana"), tools)] == [
        True,
        False,
        False,
    ]


def test_the_owners_longest_unused_are_dropped(monkeypatch):
    monkeypatch.setattr(observed, "_KEPT", 2)
    shapes = ObservedShapes()
    for owner in "abac":
        shapes.learn(owner, "tool", 1)
    assert [shapes.written(owner, "tool") for owner in "abc"] == ["int", "", "int"]
