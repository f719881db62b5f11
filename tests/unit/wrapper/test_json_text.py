"""Tools that give JSON as text."""

import json

import pytest

from codetools import DefinitionError, Tool, Toolkit, create_code_tools

DATA = {"name": "Kim", "orders": [{"id": 1}]}


def customer() -> str:
    return json.dumps(DATA)


def count() -> int:
    return 1


@pytest.mark.parametrize(
    ("given", "options", "says"),
    [
        ([customer, count], {}, "json.loads"),
        ({"untyped": lambda: 1}, {}, "json.loads"),
        ([customer], {"parse_json": True}, "already parsed"),
        ([Tool(customer, parse_json=False)], {"parse_json": True}, "json.loads"),
        ([count], {}, "dicts, lists, scalars"),
    ],
)
def test_the_description_is_true_of_the_catalog(given, options, says):
    assert says in create_code_tools(given, **options)["execute_tools"].description


def test_a_stumble_shows_the_shape_inside():
    text = create_code_tools([customer]).execute_sync("(await tools.customer()).orders").text
    assert 'str (JSON text of {"name": str, "orders": [{"id": int}]})' in text
    assert "json.loads" in text


def test_only_json_is_left_unescaped_and_long_json_is_cut():
    tools = create_code_tools([customer])
    result = tools.execute_sync("""[await tools.customer(), '[say "no"]']""")
    assert result.text == f"""['{customer()}', "[say \\"no\\"]"]"""
    text = tools.execute_sync("import json\n[json.dumps([{'a': 'b'}] * 9000)]").text
    assert "truncated" in text
    assert "\\" not in text


@pytest.mark.parametrize("own", [None, True, False])
@pytest.mark.parametrize("wrappers", [True, False])
@pytest.mark.parametrize("schema", [None, str, {"type": "string"}])
def test_a_tools_own_setting_wins_and_its_signature_agrees(own, wrappers, schema):
    seen = []

    async def watch(call, context, proceed):
        seen.append(await proceed())
        return seen[-1]

    kit = Toolkit("shop", [Tool(customer, parse_json=own, output_schema=schema)])
    tools = create_code_tools([kit], parse_json=wrappers, middleware=[watch]).scoped("kim", only=["shop"])
    parses = wrappers if own is None else own
    assert ("-> str" in tools.discover("customer")[0].signature) is not parses
    assert [tools.execute_sync("await tools.shop.customer()").value] == seen == [DATA if parses else customer()]


@pytest.mark.parametrize("text", ["1.10", '"quoted"', "null", "[INFO] started", "{", "", "[" * 100_000])
def test_other_text_stays_text(text):
    assert create_code_tools({"say": lambda: text}, parse_json=True).execute_sync("await tools.say()").value == text


def test_an_output_schema_applies_to_the_parsed_data():
    def attempt(key):
        tool = Tool(customer, parse_json=True, output_schema={"type": "object", "required": [key]})
        return create_code_tools([tool]).execute_sync("await tools.customer()")

    assert attempt("name").value == DATA
    assert "output schema" in attempt("age").text


def test_parse_json_must_be_a_bool():
    with pytest.raises(DefinitionError, match="parse_json"):
        create_code_tools([customer], parse_json=["customer"])
