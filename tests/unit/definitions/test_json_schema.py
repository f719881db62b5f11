"""Validation by JSON Schema, as people write it."""

import datetime as dt
import socket
from decimal import Decimal

import pytest

from codetools.errors import DefinitionError
from codetools.tools.tool import Tool
from support.calling import call, failure

INTEGER = {"type": "integer"}


def taking(member, **root):
    return Tool(lambda given: given, name="it", input_schema={"properties": {"x": member}} | root)


@pytest.mark.parametrize(
    ("member", "root", "good", "bad"),
    [
        ({"minimum": 1, "exclusiveMinimum": True}, {"$schema": "http://json-schema.org/draft-04/schema#"}, 2, 1),
        ({"exclusiveMinimum": 1}, {"$schema": "http://json-schema.org/draft-04/schema#"}, 2, 1),
        ({"items": [INTEGER], "additionalItems": False}, {}, [1], [1, 2]),
        ({"prefixItems": [INTEGER], "unevaluatedItems": False}, {}, [1], [1, 2]),
        ({"dependencies": {"a": ["b"]}}, {}, {"a": 1, "b": 1}, {"a": 1}),
        ({"if": INTEGER, "then": {"minimum": 5}}, {}, "a", 4),
        ({"$ref": "#/definitions/n"}, {"definitions": {"n": INTEGER}}, 1, "a"),
        ({"$ref": "#n"}, {"$defs": {"a": {"$anchor": "n"} | INTEGER}}, 1, "a"),
        ({"$ref": "#/components/schemas/n"}, {"components": {"schemas": {"n": INTEGER}}}, 1, "a"),
        ({"$ref": "#"}, {}, {"x": {"x": {}}}, {"x": {"x": 1}}),
        ({"type": "dict"}, {}, {}, []),
        ({"type": "float"}, {}, 1.5, "1.5"),
        ({"type": "tuple", "items": {"type": "any"}}, {}, [1, "a"], 1),
        ({"type": "string", "nullable": True}, {}, None, 1),
        ({"type": "array", "enum": ["a", "b"]}, {}, ["a"], ["c"]),
        ({"properties": {"a": {"required": True}}}, {}, {"a": 1}, {}),
        ({"pattern": "^(a+)+$"}, {}, "aa", "a" * 100 + "b"),
        ({"pattern": "^(?!b)"}, {}, "a", "b"),
    ],
)
def test_drafts_and_habits_are_read_as_meant(member, root, good, bad):
    tool = taking(member, **root)
    assert call(tool, x=good) == {"x": good}
    assert str(failure(tool, x=bad)).startswith("Invalid arguments: x")
    assert tool.contract.rejects("x", bad)
    assert tool.contract.rejects("x", good) is None


def test_defaults_are_applied_at_depth_and_never_shared():
    tool = taking({"$ref": "#/$defs/a"}, **{"$defs": {"a": {"default": {}, "properties": {"tags": {"default": []}}}}})
    call(tool)["x"]["tags"].append("changed")
    assert call(tool) == {"x": {"tags": []}}


def test_a_default_that_its_own_schema_rejects_is_left_out():
    assert call(taking({"type": "integer", "default": "none"})) == {}


@pytest.mark.parametrize(
    ("kind", "sent", "received"),
    [("string", dt.date(2027, 1, 31), "2027-01-31"), ("number", Decimal("1.5"), 1.5), ("array", (1,), [1])],
)
def test_python_values_arrive_as_the_declared_json_type(kind, sent, received):
    assert repr(call(taking({"type": kind}), x=sent)["x"]) == repr(received)


def test_a_remote_reference_is_refused_and_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(DefinitionError, match="never fetched"):
            taking({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"})
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("member", [{"$ref": "#/$defs/absent"}, {"pattern": "("}, {"minLength": -1}, {"anyOf": 3}])
def test_a_broken_schema_is_reported_at_wrap_time(member):
    with pytest.raises(DefinitionError, match="Tool 'it'"):
        taking(member)
