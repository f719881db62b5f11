"""Each SDK's real client runs whole loops against a loopback server. Only the model is scripted."""

import asyncio
import copy
import json
import re
import subprocess
import sys

import anthropic
import jsonschema_rs
import pytest
from google import genai
from pydantic import BaseModel, TypeAdapter

from codetools import Toolkit, create_code_tools
from support.bank import ONE_PAUSE
from support.scripted_provider import SHOPPING, tool_results

ASK = {"model": "scripted", "max_tokens": 100, "messages": [{"role": "user", "content": "Go"}]}

# Such a release sends a schema in Gemini's own form: types in capitals, and whatever has no default required.
GEMINI_CONVERTS = genai.__version__.startswith("1.")


def declared(request):
    """Each tool on the wire as (name, description, schema, strict)."""
    request = json.loads(re.sub(r'"type": "[A-Z]+"', lambda match: match[0].lower(), json.dumps(request)))
    tools = [
        each for tool in request["tools"] for each in tool.get("functionDeclarations", [tool.get("function", tool)])
    ]
    keys = "parameters", "input_schema", "parameters_json_schema", "parametersJsonSchema"
    return [(t["name"], t["description"], next(t[k] for k in keys if k in t), t.get("strict")) for t in tools]


@pytest.mark.parametrize(
    ("name", "strict"),
    [
        ("openai", True),
        ("openai_responses", True),
        ("openai_agents", True),
        ("anthropic", None),
        ("gemini", None),
        ("pydantic_ai", False),
    ],
)
def test_an_example_discovers_fails_corrects_and_answers(name, strict, provider, example, capsys):
    provider.steps = SHOPPING
    names = example(f"{name}_agent")

    assert capsys.readouterr().out.endswith("Your total is 95.\n")
    assert names["shopping_cart"].cart == {"p2": 1}
    assert "await tools.addToCart(product_id=...)" in provider.heard[0]
    assert "ZeroDivisionError" in provider.heard[1]
    assert len({json.dumps(request["tools"]) for request in provider.requests}) == 1
    discover, execute = declared(provider.requests[0])
    assert (discover[0], execute[0], execute[3]) == ("discover_tools", "execute_tools", strict)
    assert "searchProducts" in execute[1]
    needs_all = strict or (name == "gemini" and GEMINI_CONVERTS)
    assert execute[2]["required"] == (["code", "retry_of", "again"] if needs_all else ["code"])
    assert execute[2]["properties"]["code"]["type"] == "string"


class Node(BaseModel):
    label: str
    children: list["Node"] = []


def awkward():
    def count(tree: Node, depth: int = 3) -> int:
        """Count a tree's children."""
        return len(tree.children)

    mail = {
        "description": "Send mail. " + "At great length. " * 100 + "The end.",
        "inputSchema": {
            "type": "object",
            "properties": {"from": {"type": "string"}, "$top": {"type": "integer"}, "cc": {"type": "array"}},
            "anyOf": [{"required": ["from"]}, {"required": ["cc"]}],
        },
        "execute": lambda arguments: arguments,
    }
    free = {"description": "Echo.", "inputSchema": {"additionalProperties": True}, "execute": lambda given: given}
    return create_code_tools({"1 mail/send": mail, "trees": Toolkit("trees", [count]), "free": free})


AWKWARD_CALLS = [
    ("_1_mail_send", {"from": "ann", "$top": 2}),
    ("_1_mail_send", {"$top": 2}),
    ("trees_count", {"tree": {"label": "a", "children": [{"label": "b"}]}, "depth": None}),
]


def check_awkward_replies(heard):
    assert json.loads(heard[0]) == {"from": "ann", "$top": 2}
    assert heard[1].startswith("Error: Invalid arguments")
    assert heard[2] == "1"


def test_openai_gets_names_schemas_and_descriptions_that_it_accepts():
    tools = awkward()
    for name, description, schema, strict in declared({"tools": tools.for_openai()}):
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        assert len(description) <= 1024
        assert schema["type"] == "object" and "anyOf" not in schema
        assert strict is name.endswith("_tools")
    mail = tools.for_openai_responses()[0]
    assert mail["parameters"]["properties"]["from"]["description"].endswith("The end.")
    assert mail["parameters"]["properties"]["cc"]["items"] == {}
    assert json.loads(tools.call_sync(mail["name"], '{"from": "ann"}')) == {"from": "ann"}
    assert "anyOf" in tools["1 mail/send"].input_schema


def test_a_long_listing_moves_into_the_code_parameter_whole():
    tools = create_code_tools({f"tool_number_{number}": lambda city, day: 1 for number in range(20)}, keep=False)
    whole, shown = tools["execute_tools"].description, tools.for_openai_responses()[1]
    assert len(shown["description"]) <= 1024 < len(whole)
    moved = shown["parameters"]["properties"]["code"]["description"]
    assert all(line in shown["description"] or line in moved for line in whole.splitlines())


@pytest.mark.parametrize("asynchronous", [False, True])
def test_anthropics_runners_call_awkward_tools(provider, asynchronous):
    provider.steps = [*AWKWARD_CALLS, "Done"]
    client = anthropic.AsyncAnthropic() if asynchronous else anthropic.Anthropic()
    done = client.beta.messages.tool_runner(
        tools=awkward().for_anthropic(asynchronous=asynchronous), **ASK
    ).until_done()
    assert (asyncio.run(done) if asynchronous else done).content[0].text == "Done"
    check_awkward_replies(provider.heard)
    assert [each.get("is_error", False) for each in tool_results(provider.requests[-1])] == [False, True, False]
    schema = declared(provider.requests[0])[0][2]
    assert list(schema["properties"]) == ["from", "cc"] and '"$top"' in schema["description"]


def test_anthropics_plain_call_takes_the_same_list_with_cache_control(provider):
    provider.steps = [("execute_tools", {"code": "6 * 7"})]
    tools = create_code_tools({})
    listed = copy.deepcopy(tools.for_anthropic())
    listed[-1]["cache_control"] = {"type": "ephemeral"}
    [block] = anthropic.Anthropic().messages.create(tools=listed, **ASK).content
    assert provider.requests[0]["tools"] == listed
    assert tools.call_sync(block.name, block.input) == "42"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_gemini_calls_awkward_tools(provider, asynchronous):
    provider.steps = [*AWKWARD_CALLS, ("free", {"other_arguments": {"a": 1}}), "Done"]
    client = genai.Client()
    config = {"tools": awkward().for_gemini(asynchronous=asynchronous)}
    sent = (client.aio if asynchronous else client).chats.create(model="scripted", config=config).send_message("Go")
    assert (asyncio.run(sent) if asynchronous else sent).text == "Done"
    check_awkward_replies(provider.heard)
    assert provider.heard[3] == '{"a": 1}'
    schema = declared({"tools": provider.requests[0]["tools"][:2]})[1][2]
    assert schema["required"] == ["tree"]
    assert jsonschema_rs.is_valid(schema, {"tree": {"label": "a"}}) and not jsonschema_rs.is_valid(schema, {"tree": {}})


def test_a_union_of_models_keeps_its_parameters(provider):
    class Card(BaseModel):
        number: str

    class Transfer(BaseModel):
        iban: str

    schema = TypeAdapter(Card | Transfer).json_schema()
    tools = create_code_tools({"pay": {"inputSchema": schema, "execute": lambda **given: given}})
    assert list(tools.for_openai()[0]["function"]["parameters"]["properties"]) == ["number", "iban"]
    provider.steps = [("pay", {"iban": "NO93"}), "Done"]
    client = genai.Client()
    client.chats.create(model="scripted", config={"tools": tools.for_gemini()}).send_message("Go")
    assert provider.heard == ['{"iban": "NO93"}']


def test_with_no_approval_flow_the_model_is_told_and_the_host_resumes(provider, bank):
    provider.steps = [("execute_tools", {"code": ONE_PAUSE}), ("refund", {"order": 2, "approved": True}), "Waiting"]
    tools = bank.tools()
    anthropic.Anthropic().beta.messages.tool_runner(tools=tools.for_anthropic(), **ASK).until_done()
    assert "await a person's approval" in provider.heard[0]
    assert bank.effects == ["began"]
    [paused] = tools.store.runs("paused")
    assert tools.resume_sync(paused.run_id, {f"{paused.run_id}-2": True}).value == "refunded 1"
    assert bank.effects == ["began", 1]


def python(code, seed="0"):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env={"PYTHONHASHSEED": seed})
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_exports_are_the_same_bytes_in_every_process():
    code = """
import json, codetools
def find(city: str, days: set[int], unit: str = "C", limit: int | None = None): "Find."
tools = codetools.create_code_tools({"a.b": find, "a b": find})
print(json.dumps([tools.for_openai(), tools.for_openai_responses()]))
"""
    assert python(code, "1") == python(code, "2")


def test_with_no_extra_no_sdk_is_imported_and_each_export_names_its_extra():
    code = """
import sys
SDKS = {"openai", "anthropic", "google.genai", "agents", "pydantic_ai", "langchain_core", "langgraph", "mcp"}
import codetools, codetools.cli
tools = codetools.create_code_tools({"one": lambda: 1})
assert tools.for_openai() and tools.call_sync("execute_tools", {"code": "await tools.one()"}) == "1"
assert not SDKS & sys.modules.keys()
sys.modules.update(dict.fromkeys(SDKS))  # as if they were not installed
for name in "anthropic gemini openai_agents pydantic_ai langchain".split():
    try:
        getattr(tools, f"for_{name}")()
    except ImportError as error:
        print(error)
sys.stderr = sys.stdout
assert codetools.cli.main(["mcp", "--tools", "any.json"]) == 2
"""
    named = re.findall(r"pip install '([\w-]+)>=", python(code))
    assert named == ["anthropic", "google-genai", "openai-agents", "pydantic-ai-slim", "langchain-core", "httpx2"]
