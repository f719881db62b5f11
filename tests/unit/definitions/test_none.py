"""None for an optional argument whose schema has no null means that it was left out."""

import uuid

import pytest
from pydantic import BaseModel, Field

from codetools import Approve, Tool, create_code_tools

TEXT = {"type": "string"}
NULLABLE = {"type": ["string", "null"]}


def kind(tag, note):
    return {"type": "object", "properties": {"kind": {"const": tag}, "note": note}, "required": ["kind"]}


SCHEMA = {
    "properties": {
        "cursor": TEXT,
        "size": {"type": "integer", "default": 5},
        "clear": NULLABLE,
        "anything": {},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
        "choice": {"oneOf": [kind("a", NULLABLE), kind("b", TEXT)]},
        "labels": {"type": "object", "additionalProperties": TEXT},
    },
    "additionalProperties": False,
    "$defs": {"row": {"type": "object", "properties": {"id": TEXT, "note": TEXT}, "required": ["id"]}},
}
tools = create_code_tools({"echo": Tool(lambda **given: given, input_schema=SCHEMA)})


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"cursor": None, "size": None}, {}),
        ({"clear": None, "anything": None}, {"clear": None, "anything": None}),
        ({"rows": [{"id": "1", "note": None}]}, {"rows": [{"id": "1"}]}),
        ({"choice": {"kind": "a", "note": None}}, {"choice": {"kind": "a", "note": None}}),
        ({"choice": {"kind": "b", "note": None}}, {"choice": {"kind": "b"}}),
    ],
)
def test_the_tool_and_the_record_get_the_call_without_it(sent, received):
    literal = ", ".join(f"{name}={value!r}" for name, value in sent.items())
    for arguments in literal, f"**{sent!r}":
        result = tools.execute_sync(f"await tools.echo({arguments})")
        assert result.value == result.calls[0].arguments == received | {"size": 5}, result.text


@pytest.mark.parametrize("sent", [{"rows": [{"id": None}]}, {"rows": [None]}, {"labels": {"a": None}}, {"cursr": None}])
def test_none_is_still_refused_where_nothing_optional_is_named(sent):
    assert "Invalid arguments" in tools.execute_sync(f"await tools.echo(**{sent!r})").text


class Filter(BaseModel):
    status: str = "open"


def test_annotations_models_and_defaults_read_it_alike_across_a_pause():
    def find(where: Filter, shop: str, limit: int = 10):
        return where.status, shop, limit

    paused = create_code_tools([Tool(find, defaults={"shop": "Oslo"}, needs_approval=True)])
    run = paused.execute_sync("await tools.find(where={'status': None}, shop=None, limit=None)")
    assert paused.resume_sync(run.run_id, {run.pending[0].id: Approve()}).value == ("open", "Oslo", 10)


def test_a_retry_matches_a_write_whose_default_is_made_anew():
    made = []

    def pay(key: str = Field(default_factory=lambda: uuid.uuid4().hex)):
        made.append(key)

    paying = create_code_tools([pay])
    failed = paying.execute_sync("await tools.pay(key=None)\n1 / 0")
    assert paying.execute_sync("await tools.pay(key=None)", retry_of=failed.run_id).ok
    assert len(made) == 1
