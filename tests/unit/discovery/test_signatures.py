"""Signatures, checked against Python's own parser."""

import ast
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from codetools.discovery import Entry, brief, signature
from security.fuzzing import FUZZ, LONG_RUN


class Node(BaseModel):
    label: str
    children: list["Node"] = []


class Plant(BaseModel):
    tree: Node
    depth: int = Field(3, ge=1, le=9, description="Levels to grow.")
    soil: Literal["clay", "sand"] | None = None


def entry(schema, output=None, description="", **rest):
    return Entry("plant", "tools.plant", description, schema, output, **rest)


def function(source):
    return ast.parse(source).body[-1]


def test_a_model_reads_as_its_own_definition():
    source = signature(entry(Plant.model_json_schema(), {"type": "array", "items": {"type": "integer"}}))
    assert ast.unparse(function(source).args) == "tree: Node, depth: int=3, soil: Literal['clay', 'sand'] | None=None"
    assert ast.unparse(function(source).returns) == "list[int]"
    assert "children: NotRequired[list[Node]]" in source
    assert "Levels to grow." in source
    assert ">= 1" in source
    assert "<= 9" in source


def test_the_call_and_the_need_for_approval_are_shown():
    source = signature(entry(Plant.model_json_schema(), needs_approval=True))
    assert "# await tools.plant(tree=...)  (may need approval)" in source


def test_a_required_parameter_after_an_optional_one_keeps_its_place():
    schema = {"properties": {"a": {"type": "integer", "default": 1}, "b": {"type": "string"}}, "required": ["b"]}
    assert brief(entry(schema)) == "tools.plant(a: int = 1, *, b: str)"


@pytest.mark.parametrize("key", ["from", "max-results", "2fa", "__x", "ﬁle"])
def test_a_key_that_python_cannot_spell_is_passed_in_a_dict(key):
    source = signature(entry({"properties": {key: {"type": "string"}}, "required": [key]}))
    assert f'# await tools.plant(**{{"{key}": ...}})' in source
    assert function(source).args.args == []


def test_a_description_cannot_leave_its_docstring():
    source = signature(entry({}, description='"""\nimport os\n\\'))
    assert len(ast.parse(source).body) == 1
    assert ast.get_docstring(function(source)) == '"""\nimport os\n\\'


def test_references_that_multiply_give_a_small_signature():
    definitions = {f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcdef"}} for n in range(40)}
    source = signature(entry({"$defs": definitions, "$ref": "#/$defs/d0"}))
    assert len(source) < 10_000
    assert [argument.arg for argument in function(source).args.args] == list("abcdef")


TEXT = st.text(max_size=8) | st.sampled_from(['"""', "class", "\\", "a\nb", "kwargs", "None"])
JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | TEXT, lambda inner: st.lists(inner))
KINDS = st.sampled_from(["object", "array", "string", "integer", "null", "dict"])
SCHEMAS = st.recursive(
    st.booleans() | st.just({"$ref": "#"}) | st.fixed_dictionaries({"type": KINDS}),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "type": KINDS | st.lists(KINDS, max_size=2),
            "properties": st.dictionaries(TEXT, inner, max_size=3),
            "required": st.lists(TEXT, max_size=2),
            "enum": st.lists(JSON, max_size=2),
            "default": JSON,
            **dict.fromkeys(["items", "additionalProperties"], inner),
            **dict.fromkeys(["anyOf", "allOf"], st.lists(inner, max_size=2)),
            **dict.fromkeys(["title", "description", "pattern"], TEXT),
        },
    ),
    max_leaves=6,
).filter(lambda schema: isinstance(schema, dict))


@settings(FUZZ, max_examples=LONG_RUN or 60)
@given(TEXT.filter(bool), TEXT, SCHEMAS, SCHEMAS)
def test_any_definition_gives_python(name, description, schema, output):
    source = signature(Entry(name, f"tools[{name!r}]", description, schema, output))
    compile(source, "signature", "exec")
    assert isinstance(function(source), ast.AsyncFunctionDef)


@pytest.mark.parametrize(
    ("member", "fits", "clashes"),
    [
        ({"type": "boolean"}, False, "false"),
        ({"type": "integer"}, 1, "1"),
        ({"type": "string", "enum": ["open", "shut"]}, "open", "all"),
        ({"type": "array", "items": {"enum": ["a", "b"]}}, ["a"], ["c"]),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, 2, "none"),
    ],
)
def test_a_default_that_its_own_schema_refuses_is_not_offered_as_a_value(member, fits, clashes):
    def written(default):
        source = signature(entry({"type": "object", "properties": {"x": member | {"default": default}}}))
        return source, ast.literal_eval(ast.parse(source).body[-1].args.defaults[0])

    assert written(fits)[1] == fits
    source, default = written(clashes)
    assert default is ...
    assert "leave it out for" in source
