"""`create_code_tools`, the mapping that it gives, and calls by hand."""

import asyncio
import inspect

import pytest

import codetools
from codetools import DefinitionError, Tool, ToolError, create_code_tools
from support.order_tools import shop

META = ["discover_tools", "execute_tools"]


def test_keep_chooses_what_stays_and_scripts_reach_everything():
    assert list(shop()[0]) == ["get_order", "list_orders", "get_invoice", "send_email", "echo", "git.log", *META]
    assert list(shop(keep=["echo", "git"])[0]) == ["echo", "git.log", *META]
    bare, _ = shop(keep=False)
    assert (list(bare), len(bare), "echo" in bare, bare.get("echo")) == (META, 2, False, None)
    assert bare.execute_sync("await tools.echo(1)").value == 1


def test_the_input_is_not_changed_and_the_mapping_is_read_only():
    definition = {"description": "One.", "inputSchema": {"type": "dict", "properties": {}}, "execute": lambda: 1}
    given, before = {"one": definition}, repr(definition)
    tools = create_code_tools(given)
    assert tools.call_sync("one", {}) == "1"
    assert (list(given), repr(definition)) == (["one"], before)
    with pytest.raises(TypeError):
        tools["two"] = definition


def test_a_kept_tool_reads_like_a_dict_and_is_validated():
    tool = shop()[0]["get_order"]
    assert (tool.name, tool["description"], tool["inputSchema"]["required"]) == (
        "get_order",
        "Look up one order.",
        ["order_id"],
    )
    assert asyncio.run(tool["execute"]({"order_id": "2"}))["id"] == 2
    with pytest.raises(ToolError, match="order_id"):
        asyncio.run(tool.execute({"order_id": "two"}))


def test_the_meta_tools_give_text():
    tools, _ = shop()
    assert "async def send_email" in asyncio.run(tools["discover_tools"].execute({"query": "emial", "limit": 1.0}))
    assert asyncio.run(tools["execute_tools"].execute({"code": "1 + 1", "retry_of": None})) == "2"
    assert tools.call_sync("execute_tools", '{"code": "x = 1\nx"}') == "1"
    assert "Read only." in tools.call_sync("discover_tools", {"query": "commits"})
    assert tools.discover("commits")[0].name == "git.log"
    assert tools.call_sync("git_log", "") == "1"


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("execute_tools", '{"code": "1', "not valid JSON"),
        ("execute_tools", "[1]", "must be an object"),
        ("execute_tools", {"script": "1"}, "code is missing"),
        ("execute_tools", {"code": 1}, "code must be a string"),
        ("execute_tools", {"code": "1", "approve": True}, "'approve' is not one of"),
        ("execute_tools", {"code": "1", "retry_of": "nope"}, "There is no run 'nope'"),
        ("get_ordr", {}, "get_order"),
        ("get_order", {"order_id": -1}, "there is no order -1"),
    ],
)
def test_a_bad_call_gives_text_that_names_the_cause(name, arguments, words):
    assert words in shop()[0].call_sync(name, arguments)


@pytest.mark.parametrize(
    ("script", "words"), [("", "empty"), ("```\n```", "empty"), (None, "NoneType"), (b"1", "bytes")]
)
def test_a_script_that_is_not_one_is_a_result(script, words):
    result = shop()[0].execute_sync(script)
    assert (result.error.kind, words in result.text) == ("validation", True)


@pytest.mark.parametrize(
    ("tools", "options", "words"),
    [
        ({"execute_tools": len}, {}, "meta-tool"),
        ({"a": lambda: 1}, {"keep": ["b"]}, "keep names 'b'"),
        ({"a": lambda: 1}, {"keep": "a"}, "list of names"),
        ({}, {"limits": {"cpu_seconds": 1}}, "a Limits"),
        ({}, {"approve": True}, "a function"),
        ({}, {"require_isolation": ["sandbox"]}, "seccomp"),
        ({}, {"max_workers": 0}, "positive"),
    ],
)
def test_a_bad_configuration_is_refused_at_once(tools, options, words):
    with pytest.raises(DefinitionError, match=words):
        create_code_tools(tools, **options)


def test_defaults_output_schemas_and_envelopes_apply_to_a_scripts_calls():
    def reply(ok: bool):
        return {"tool_name": "legacy", "content": "body", "success": ok, "metadata": {"ms": 1}}

    spec = {"name": "legacy", "description": "", "parameters": {"properties": {"ok": {"type": "boolean"}}}}
    tools = create_code_tools(
        [
            Tool(lambda unit: unit, name="unit", defaults={"unit": "C"}),
            Tool(lambda: "many", name="count", output_schema={"type": "integer"}),
            {"spec": spec, "execute": reply},
        ]
    )
    result = tools.execute_sync("await tools.unit(), await tools.legacy(True)")
    assert (result.value, result.calls[0].arguments, result.calls[1].metadata) == (
        ("C", "body"),
        {"unit": "C"},
        {"ms": 1},
    )
    failures = [tools.execute_sync(script) for script in ("await tools.count()", "await tools.legacy(False)")]
    assert [(each.error.kind, each.calls[0].completed) for each in failures] == [("tool", True), ("tool", False)]


def public(thing):
    return sorted(name for name in dir(thing) if not name.startswith("_"))


def test_the_public_surface():
    assert (
        sorted(codetools.__all__)
        == """ApprovalRequired Approve Artifact Call CallContext CodeTools Decision DefinitionError Deny Error
        Event Limits Result Session StoreError Tool ToolError Toolkit create_code_tools load_tools
        openai_ask""".split()
    )
    assert all(getattr(codetools, name) for name in codetools.__all__)
    assert (
        list(inspect.signature(create_code_tools).parameters)
        == """tools keep limits approve store embed on_event
        tracer_provider record_arguments require_isolation max_workers middleware load_data
        parse_json reuse_workers packages look_ahead seal ask""".split()
    )
    assert (
        public(codetools.CodeTools)
        == """agent_run as_functions call call_sync catalog close discover execute execute_sync
        for_anthropic for_bedrock for_claude_agent
        for_gemini for_langchain for_openai for_openai_agents for_openai_responses for_pydantic_ai get
        invoke isolation items keys limits render respond respond_sync resume resume_sync runs
        scoped session store values""".split()
    )
    assert (
        public(shop()[0].execute_sync("1"))
        == """already_decided artifacts as_dict calls error foreseen_all notes ok owner pending run_id status stdout
        text value""".split()
    )
    assert list(vars(codetools.Limits()).values()) == [10, 300, 60, 512, 2000, 32, 20_000, 100_000, 64]
