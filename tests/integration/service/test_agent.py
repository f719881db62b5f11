"""The agent, with the official client and a scripted model on loopback."""

import json
import sys
from functools import partial

import pytest
import trio

from codetools import DefinitionError, Tool
from codetools.service import AgentConfig, ConfigError, ModelError, run_agent, run_agent_sync, selected_tools
from support.serving import ROOT, TOOLS, command, dead_url, scripted_model, stub


@pytest.fixture(autouse=True)
def no_real_endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with dead_url() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        yield


def config(url, *tools, **more):
    return AgentConfig.read({"model": "scripted", "base_url": url, "tools": list(tools), **more})


def results(result):
    return [step.text for step in result.steps if step.kind == "result"]


def test_it_answers_from_a_tool_and_tells_each_step_as_it_happens():
    told = []
    with scripted_model(("look", {})) as model:
        tools = {"look": lambda: [step.kind for step in told]}
        agent = partial(run_agent, "Go.", config(model.url, instructions="Be brief."), tools=tools, on_step=told.append)
        result = trio.run(agent)
    assert json.loads(result.answer.removeprefix("Answer: ")) == ["thought", "call"]
    assert (result.stopped, result.turns, result.steps) == ("answer", 2, told)
    messages = model.seen[1].body["messages"]
    assert [each["role"] for each in messages] == ["system", "user", "assistant", "tool"]
    assert messages[3]["tool_call_id"] == messages[2]["tool_calls"][0]["id"]


def test_an_unselected_tool_is_out_of_reach_by_every_door(service):
    calls = [
        ("record", {"text": "a"}),
        ("text_record", {"text": "a"}),
        ("execute_tools", {"code": "await tools['rec' + 'ord']('a')"}),
        ("execute_tools", {"code": "await tools.text.record('a')"}),
        ("discover_tools", {"query": "record"}),
        ("text_echo", "{not json"),
        ("execute_tools", {"code": "await tools.text.echo()"}),
    ]
    echo = {"name": "text.echo", "description": "Mine.", "source": service.url, "parameters": {"text": {"default": 7}}}
    with scripted_model(*calls) as model:
        result = run_agent_sync("Go.", config(model.url, echo), services=[service.url])
    assert all("Unknown tool" in text for text in results(result)[:4])
    assert "Write a line" not in results(result)[4] and "not valid JSON" in results(result)[5]
    assert (result.answer, service.effects()) == ("Answer: 7", [])
    offered = {each["function"]["name"]: each["function"]["description"] for each in model.seen[0].body["tools"]}
    assert list(offered) == ["text_echo", "discover_tools", "execute_tools"] and offered["text_echo"] == "Mine."


def test_max_runs_counts_across_turns_and_many_tools_are_not_listed():
    tools = {f"tool{n}": Tool(lambda: "made", max_runs=1) for n in range(21)}
    with scripted_model(("execute_tools", {"code": "await tools.tool3()"}), ("tool3", {})) as model:
        first, second = results(run_agent_sync("Go.", config(model.url), tools=tools))
    assert first == "made" and "only 1 time" in second
    assert len(model.seen[0].body["tools"]) == 2


def test_the_token_does_not_go_to_a_url_that_only_the_file_names(service):
    service.operator.put("/config", json={"model": "m", "tools": [{"name": "add"}]})
    file = service.folder / "agent.json"
    assert selected_tools(AgentConfig.load(file)).call_sync("add", {"a": 1}) == "2"
    with stub(lambda seen: (401, {})) as elsewhere:
        file.write_text(file.read_text().replace(service.url, elsewhere.url))
        with pytest.raises(DefinitionError, match=f"was not sent.*--tools {elsewhere.url}"):
            selected_tools(AgentConfig.load(file))
    assert [seen.headers["Authorization"] for seen in elsewhere.seen] == [None]


def test_the_key_goes_only_to_an_endpoint_that_the_caller_names(monkeypatch):
    with stub(lambda seen: (401, {"error": {"message": "No."}})) as model:
        with pytest.raises(ModelError, match=f"--base-url {model.url}"):
            run_agent_sync("Go.", config(model.url))
        with pytest.raises(ModelError, match="Check OPENAI_API_KEY"):
            run_agent_sync("Go.", config(None), base_url=model.url)
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        with pytest.raises(ModelError, match="Check OPENAI_API_KEY"):
            run_agent_sync("Go.", config(model.url))
    assert [seen.headers["Authorization"] for seen in model.seen] == ["Bearer none", *["Bearer the-key"] * 2]


@pytest.mark.parametrize("body", [b"<html>", {}, {"choices": [{}]}, {"choices": [{"message": {"tool_calls": [{}]}}]}])
def test_an_endpoint_that_is_no_model_is_a_model_error(body):
    with stub(lambda seen: (200, body)) as model, pytest.raises(ModelError, match=model.url):
        run_agent_sync("Go.", config(model.url))


def test_sources_are_found_beside_the_file_and_keep_their_safeguards(tmp_path):
    (tmp_path / "beside.py").write_text(
        "from codetools import Tool\ntools = {'a': Tool(lambda: 1, needs_approval=True)}"
    )
    config(None, {"name": "a", "source": "beside.py:tools"}).save(tmp_path / "agent.json")
    assert "await a person's approval" in selected_tools(AgentConfig.load(tmp_path / "agent.json")).call_sync("a")
    with pytest.raises(ConfigError, match=r"has no tool 'ad'.*add"):
        selected_tools(config(None, {"name": "ad", "source": TOOLS}))


def test_the_command_stops_clearly_at_max_turns(tmp_path):
    with scripted_model(*[("record", {"text": "again"})] * 5) as model:
        options = "--model", "m", "--base-url", model.url, "--tools", TOOLS, "--max-turns", "2", "--json"
        done = command(tmp_path, "agent", "Go.", *options)
    assert (done.returncode, json.loads(done.stdout)["stopped"], len(model.seen)) == (1, "max_turns", 2)
    assert "[2] record" in done.stderr and "Stopped at max_turns (2)" in done.stderr


def test_the_command_and_the_example_run_a_file_written_by_hand(service, tmp_path):
    with scripted_model(("add", {"a": 41})) as model:
        config(model.url, {"name": "add", "source": service.url}).save(tmp_path / "agent.json")
        assert (
            command(tmp_path, "agent", "Go.", "--config", "agent.json", "--tools", service.url).stdout == "Answer: 42\n"
        )
        config(model.url, {"name": "add", "source": TOOLS}).save(tmp_path / "agent.json")
        done = command(tmp_path, str(ROOT / "examples/configured_agent.py"), program=[sys.executable])
    assert done.stdout.endswith("Answer: 42\n")


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ((), 2, "Give --config"),
        (("--config", "absent.json"), 2, "cannot be read"),
        (("--model", "m", "--tools", TOOLS, "--max-turns", "0"), 2, "max_turns"),
        (("--model", "m", "--tools", TOOLS, "--base-url", "http://127.0.0.1:port/v1"), 2, "should be a URL"),
        (("--model", "m", "--tools", TOOLS), 1, "cannot be reached"),
    ],
)
def test_the_command_names_what_is_wrong(tmp_path, options, status, words):
    with dead_url() as url:
        done = command(tmp_path, "agent", "Go.", *options, OPENAI_BASE_URL=url)
    assert done.returncode == status and words in done.stderr


def test_a_pasted_key_is_trimmed_and_a_broken_one_is_never_shown(monkeypatch):
    with stub(lambda seen: (400, {})) as endpoint:
        with pytest.raises(ModelError):
            run_agent_sync("Go.", config(endpoint.url), api_key="hidden\r\n")
        with pytest.raises(ConfigError, match="a header cannot") as caught:
            run_agent_sync("Go.", config(endpoint.url), api_key="hidden\nkey")
    assert [seen.headers["Authorization"] for seen in endpoint.seen] == ["Bearer hidden"]
    assert "hidden" not in str(caught.value)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:port/v1")
    with pytest.raises(ConfigError, match="not a URL"):
        run_agent_sync("Go.", config(None))
