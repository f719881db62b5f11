"""Over generated models and every way to a tool: what is shown runs, a denial holds, and a repeat writes nothing.

Only the LLM is scripted. The truth is what the tool itself reads from its argument.
"""

import asyncio
import itertools
import json
import uuid
from typing import Annotated

import httpx
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model

from codetools import ApprovalRequired, Tool, create_code_tools
from codetools.service import create_app

ticks = itertools.count()
TEXT = st.text("abc", min_size=1, max_size=3)


@st.composite
def models(draw, depth=0):
    """A model, arguments for it, and the same arguments in another spelling."""
    fields, sent, respelt = {}, {}, {}
    for name in draw(st.lists(st.sampled_from("abcd"), min_size=1, max_size=3, unique=True)):
        alias = draw(st.sampled_from([None, "alias", "validation_alias"]))
        key, options = name.upper() if alias else name, {alias: name.upper()} if alias else {}
        kind = draw(st.sampled_from(["int", "validated", "default", "factory", "excluded", *["nested"] * (depth < 2)]))
        if kind == "nested":
            inner, one, other = draw(models(depth + 1))
            fields[name], sent[key], respelt[key] = (list[inner], Field(**options)), [one], (other,)
        elif kind == "default":
            fields[name], respelt[key] = (int, Field(7, **options)), 7
        elif kind == "factory":
            fields[name] = (str, Field(default_factory=lambda: f"key {next(ticks)}", **options))
        elif kind == "validated":
            fields[name], sent[key] = (
                (Annotated[str, AfterValidator(lambda text: text.upper() + "!")], Field(**options)),
                draw(TEXT),
            )
            respelt[key] = sent[key].upper()
        else:
            fields[name], sent[key] = (int, Field(exclude=kind == "excluded", **options)), draw(st.integers(0, 9))
            respelt[key] = str(sent[key])
    extra = draw(st.sampled_from(["allow", "ignore"]))
    if draw(st.booleans()):
        sent["more"] = draw(TEXT)
        respelt["more"] = sent["more"] if extra == "allow" else "dropped"
    model = create_model(f"Model{next(ticks)}", __config__=ConfigDict(extra=extra), **fields)
    return model, sent, dict(reversed(respelt.items()))


def as_read(value):
    if isinstance(value, BaseModel):
        fields = {
            field.alias or name: as_read(getattr(value, name)) for name, field in type(value).model_fields.items()
        }
        return fields | (value.model_extra or {})
    return list(map(as_read, value)) if isinstance(value, list) else value


# Each way makes the call, gives `decide` the arguments that a person is shown, and sends its answer twice if it can.


def script(arguments):
    return f"await tools.act(**{arguments!r})"


async def by_script(tools, arguments, decide):
    paused = await tools.execute(script(arguments))
    answers = {call.id: decide(call.arguments) for call in paused.pending}
    for _ in range(2):
        await tools.resume(paused.run_id, answers)


async def by_kept_tool(tools, arguments, decide):
    with pytest.raises(ApprovalRequired) as caught:
        await tools["act"].execute(arguments)
    [call] = caught.value.result.pending
    answer = decide(call.arguments)
    for _ in range(2):
        await tools.resume(caught.value.result.run_id, {call.id: answer})


async def by_http(tools, arguments, decide):
    transport, headers = (
        httpx.ASGITransport(create_app(tools, token="agent", operator_token="t")),
        {"Authorization": "Bearer t", "Idempotency-Key": "k"},
    )
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as client:
        body = {"tool": "act", "parameters": arguments}
        error = (await client.post("/tools/invoke", json=body)).json()["error"]
        [call] = error["pending"]
        await client.post(
            f"/runs/{error['run_id']}/resume", json={"decisions": {call["id"]: decide(call["arguments"])}}
        )
        assert (await client.post("/tools/invoke", json=body)).status_code in (200, 403)


async def by_mcp(tools, arguments, decide):
    from mcp import Client, types

    from codetools.integrations.mcp.server import build_server

    async def person(_context, question):
        boxes = question.requested_schema["properties"]
        ticked = {key: decide(json.loads(box["title"].split(" ", 2)[2])) for key, box in boxes.items()}
        return types.ElicitResult(action="accept", content=ticked)

    async with Client(build_server(tools), elicitation_callback=person) as client:
        await client.call_tool("execute_tools", {"code": script(arguments)})


async def by_langgraph(tools, arguments, decide):
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command

    graph = (
        StateGraph(MessagesState)
        .add_node("t", ToolNode(tools.for_langchain()))
        .add_edge(START, "t")
        .compile(InMemorySaver())
    )
    thread, message = (
        {"configurable": {"thread_id": "1"}},
        AIMessage("", tool_calls=[{"name": "act", "args": arguments, "id": "c"}]),
    )
    [call] = (await graph.ainvoke({"messages": [message]}, thread))["__interrupt__"][0].value["pending"]
    paused_at, answer = (await graph.aget_state(thread)).config, {call["id"]: decide(call["arguments"])}
    for config in thread, paused_at:
        await graph.ainvoke(Command(resume=answer), config)


async def by_pydantic_ai(tools, arguments, decide):
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, _info):
        return ModelResponse([ToolCallPart("act", arguments, "c") if len(messages) == 1 else TextPart("Done")])

    agent = Agent(FunctionModel(model), tools=tools.for_pydantic_ai(), output_type=[str, DeferredToolRequests])
    paused = await agent.run("Go")
    results = DeferredToolResults(approvals={"c": decide(paused.output.metadata["c"]["pending"][0]["arguments"])})
    for _ in range(2):
        await agent.run(message_history=paused.all_messages(), deferred_tool_results=results)


async def by_openai_agents(tools, arguments, decide):
    """Its interruption has only the model's own arguments, so there is no validated value to compare."""
    from agents import Agent, RunConfig, Runner
    from agents.testing import ScriptedModel, assistant_message, function_call

    steps = [[function_call("act", arguments, call_id=uuid.uuid4().hex)], [assistant_message("Done")]]
    agent, config = (
        Agent(name="A", model=ScriptedModel(steps), tools=tools.for_openai_agents()),
        RunConfig(tracing_disabled=True),
    )
    state = (await Runner.run(agent, "Go", run_config=config)).to_state()
    [item] = state.get_interruptions()
    assert json.loads(item.arguments) == arguments
    (state.approve if decide(None) else state.reject)(item)
    await Runner.run(agent, state, run_config=config)


def acting(model, whole, got, **options):
    def by_model(value: model) -> None:
        got.append(as_read(value) if whole else {"value": as_read(value)})

    return create_code_tools([Tool(by_model, name="act", input_schema=model if whole else None, **options)])


def generated(examples):
    def decorate(test):
        limits = settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
        return seed(11)(limits(given(case=models(), whole=st.booleans(), answer=st.booleans())(test)))

    return decorate


def for_the_tool(model, arguments, whole):
    """A tool's own schema refuses the names that a nested model ignores."""
    if not whole:
        return {"value": arguments}
    return arguments if model.model_config["extra"] == "allow" else {k: v for k, v in arguments.items() if k != "more"}


@pytest.mark.parametrize(
    "way", [by_script, by_kept_tool, by_http, by_mcp, by_langgraph, by_pydantic_ai, by_openai_agents]
)
@generated(20)
def test_what_was_shown_is_made_once_and_what_was_denied_never(way, case, whole, answer):
    (model, sent, _), got, shown = case, [], []
    tools = acting(model, whole, got, needs_approval=lambda _: not shown)  # the need lapses once a person has looked
    asyncio.run(way(tools, for_the_tool(model, sent, whole), lambda arguments: shown.append(arguments) or answer))
    assert (len(shown), len(got)) == (1, answer)
    if answer and shown[0] is not None:
        assert got[0] == (by_schema_names(model, shown[0]) if whole else shown[0])


def by_schema_names(model, shown):
    """The top level is shown under the parameters' names, and a nested model under those of its dump."""
    names = {field.validation_alias: field.alias or name for name, field in model.model_fields.items()}
    return {names.get(key, key): value for key, value in shown.items()}


@generated(100)
def test_a_retry_in_another_spelling_makes_no_completed_write_again(case, whole, answer):
    (model, sent, respelt), got = case, []
    tools = acting(model, whole, got, needs_approval=answer)
    failed = tools.execute_sync(script(for_the_tool(model, sent, whole)) + "\n1 / 0")
    tools.resume_sync(failed.run_id, {call.id: True for call in failed.pending})
    retry = tools.execute_sync(script(for_the_tool(model, respelt, whole)), retry_of=failed.run_id)
    assert (retry.status, len(got)) == ("ok", 1), retry.text
