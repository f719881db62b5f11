"""LangChain's real agent and LangGraph's real ToolNode, with LangChain's own scripted model."""

import asyncio
import itertools
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command

import codetools
from codetools import create_code_tools
from support.bank import BRANCHING, FORWARD, LOOP, ONE_PAUSE, PLANTED, TWO_PAUSES
from support.scripted_provider import SHOPPING

numbers = itertools.count()
GO, THREAD = {"messages": [("user", "Go")]}, {"configurable": {"thread_id": "1", "user": "ann"}}


def calling(*calls):
    return AIMessage("", tool_calls=[{"name": name, "args": given, "id": f"c{next(numbers)}"} for name, given in calls])


def heard(messages):
    return [each.content for each in messages if each.type == "tool"]


class Model(GenericFakeChatModel):
    steps: list
    bound: list = []  # noqa: RUF012 - pydantic copies it
    seen: list = []  # noqa: RUF012

    def bind_tools(self, tools, **_):
        self.bound = [convert_to_openai_tool(each)["function"] for each in tools]
        return self

    def _generate(self, messages, *arguments, **keywords):
        self.seen = messages
        step = self.steps[sum(each.type == "ai" for each in messages) % len(self.steps)]
        step = step(heard(messages)) if callable(step) else step
        self.messages = iter([step if isinstance(step, str) else calling(step)])
        return super()._generate(messages, *arguments, **keywords)


def agent(tools, *calls, **settings):
    return create_agent(Model(messages=iter([]), steps=[*calls, "Done"]), tools.for_langchain(), **settings)


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    def invoke(runnable, given, **settings):
        result = getattr(runnable, request.param)(given, THREAD, **settings)
        return asyncio.run(result) if request.param == "ainvoke" else result

    return invoke


def test_the_example_discovers_fails_corrects_and_answers(example, capsys):
    names, model = example("langchain_agent"), Model(messages=iter([]), steps=SHOPPING)
    names["main"](model)
    assert capsys.readouterr().out == "Your total is 95.\n"
    assert names["shopping_cart"].cart == {"p2": 1}
    assert [each.status for each in model.seen if each.type == "tool"] == ["success", "error", "success"]
    assert [list(each["parameters"]["properties"]) for each in model.bound] == [
        ["query", "limit"],
        ["code", "retry_of", "again"],
    ]


def test_arguments_with_langchains_own_names_arrive(run):
    def echo(config: str, runtime: str, callbacks: str, run_manager: str) -> str:
        return config + runtime + callbacks + run_manager

    tools, given = create_code_tools([echo]), {"config": "a", "runtime": "b", "callbacks": "c", "run_manager": "d"}
    assert run(tools.for_langchain()[0], given) == "abcd"
    assert heard(run(agent(tools, ("echo", given)), GO)["messages"]) == ["abcd"]


def test_its_own_tools_get_the_live_runtime_and_config(run):
    @tool
    def whoami(runtime: ToolRuntime, config: RunnableConfig) -> str:
        """The user."""
        return f"{config['configurable']['user']} said {runtime.state['messages'][0].content}"

    shopper = agent(create_code_tools([whoami]), ("execute_tools", {"code": "await tools.whoami()"}), ("whoami", {}))
    assert heard(run(shopper, GO)["messages"]) == ["ann said Go"] * 2


def test_max_runs_spans_one_message_from_the_user(bank, run):
    calls = ("execute_tools", {"code": "await tools.note('a')"}), ("note", {"text": "b"})
    shopper = agent(bank.tools(notes=1), *calls, checkpointer=InMemorySaver())
    for _ in range(2):
        assert "only 1 time in one agent run" in heard(run(shopper, GO)["messages"])[-1]
    assert bank.effects == ["a", "a"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_kept_tool_interrupts_until_the_answer_is_a_decision(bank, run, approved):
    shopper = agent(bank.tools(), ("refund", {"order": 7}), checkpointer=InMemorySaver())
    assert run(shopper, GO)["__interrupt__"][0].value["pending"][0]["arguments"] == {"order": 7}
    assert run(shopper, Command(resume="no"))["__interrupt__"]
    assert run(shopper, Command(resume=approved))["messages"][-1].content == "Done"
    assert bank.effects == [7] * approved


def test_a_script_goes_through_two_interrupts_and_restarts_and_repeats_nothing(bank, run, tmp_path):
    saver = InMemorySaver()

    def restarted():
        tools = bank.tools(store=tmp_path / "runs.db")
        return agent(tools, ("execute_tools", {"code": TWO_PAUSES}), checkpointer=saver)

    one, two = run(restarted(), GO)["__interrupt__"][0].value["pending"]
    state = run(restarted(), Command(resume={one["id"]: False, two["id"]: True}))
    assert [call["arguments"] for call in state["__interrupt__"][0].value["pending"]] == [{"order": 3}]
    assert bank.effects == ["began", 2]
    assert "refunded 3" in heard(run(restarted(), Command(resume=True))["messages"])[0]
    assert bank.effects == ["began", 2, 3]


def test_calls_that_share_a_node_with_an_interrupt_are_made_once(bank, run):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(bank.tools().for_langchain())).add_edge(START, "tools")
    node = graph.compile(InMemorySaver())
    calls = calling(("execute_tools", {"code": "await tools.note('beside')"}), ("execute_tools", {"code": ONE_PAUSE}))
    [call] = run(node, {"messages": [calls]})["__interrupt__"][0].value["pending"]
    assert run(node, Command(resume=True))["__interrupt__"]  # with two calls, a bare yes could be for either
    assert heard(run(node, Command(resume={call["id"]: True}))["messages"]) == ["noted", "refunded 1"]
    assert sorted(map(str, bank.effects)) == ["1", "began", "beside"]


def test_a_new_wrapper_that_resumes_a_node_of_parallel_calls_starts_no_script_again(bank, run, tmp_path):
    saver, order = InMemorySaver(), ["beside", "began"]

    def restarted():
        """Its threads reach their tools in the opposite order to the last one's."""
        order.reverse()
        first, begun = order[0], threading.Event()
        tools = bank.tools(store=tmp_path / "runs.db", on_event=lambda event: begun.set())

        def in_order(request, execute):
            if first not in request.tool_call["args"]["code"]:
                begun.wait(0.3)
            return execute(request)

        async def as_they_come(request, execute):
            return await execute(request)

        node = ToolNode(tools.for_langchain(), wrap_tool_call=in_order, awrap_tool_call=as_they_come)
        return StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(saver)

    calls = calling(("execute_tools", {"code": "await tools.note('beside')"}), ("execute_tools", {"code": ONE_PAUSE}))
    [call] = run(restarted(), {"messages": [calls]})["__interrupt__"][0].value["pending"]
    assert heard(run(restarted(), Command(resume={call["id"]: True}))["messages"]) == ["noted", "refunded 1"]
    assert sorted(map(str, bank.effects)) == ["1", "began", "beside"]


def test_with_no_checkpointer_the_model_gets_the_paused_text(bank, run):
    [text] = heard(run(agent(bank.tools(), ("execute_tools", {"code": ONE_PAUSE})), GO)["messages"])
    assert "await a person's approval" in text
    assert bank.effects == ["began"]


def test_a_kept_tools_interrupt_shows_its_defaults(run):
    pay = codetools.Tool(lambda to, amount: None, name="pay", needs_approval=True, defaults={"amount": 9000})
    shopper = agent(codetools.create_code_tools([pay]), ("pay", {"to": "a"}), checkpointer=InMemorySaver())
    assert run(shopper, GO)["__interrupt__"][0].value["pending"][0]["arguments"] == {"to": "a", "amount": 9000}


def asked(state):
    return state["__interrupt__"][0].value


def test_a_loop_of_200_reads_and_refunds_is_decided_in_one_step(bank, run):
    shopper = agent(bank.job(), ("execute_tools", {"code": LOOP}), checkpointer=InMemorySaver())
    question = asked(run(shopper, GO))
    assert [call.get("foreseen") for call in question["pending"]] == [None] + [True] * 199
    assert (question["foreseen_all"], bank.effects) == (True, [])
    assert "is for one call" in asked(run(shopper, Command(resume=codetools.Approve(more=5))))["error"]
    assert run(shopper, Command(resume=True))["messages"][-1].content == "Done"
    assert bank.effects == list(range(1, 201))


def test_it_says_where_looking_ahead_stopped_and_takes_a_standing_approval_as_json(bank, run):
    shopper = agent(bank.job(), ("execute_tools", {"code": BRANCHING}), checkpointer=InMemorySaver())
    question = asked(run(shopper, GO))
    assert not question["foreseen_all"] and "line 2" in question["notes"][0]
    call = question["pending"][0]["id"]
    assert "true or false" in asked(run(shopper, Command(resume={call: "no"})))["error"]
    standing = {"approved": True, "more": 9, "within": {"order": {"maximum": 50}}}
    assert asked(run(shopper, Command(resume={call: standing})))["pending"][0]["arguments"] == {"order": 99}
    assert bank.effects == [1, 2, 3]


def test_only_the_approver_reads_sealed_text_even_in_the_fault_of_an_edit(bank, run):
    shopper = agent(bank.mail(), ("execute_tools", {"code": FORWARD}), checkpointer=InMemorySaver())
    [call] = asked(run(shopper, GO))["pending"]
    assert (call["arguments"]["to"], call["untrusted"], "Sealed" in call["why"]) == (PLANTED, ["to"], True)
    wrong = {"approved": True, "arguments": {"to": "a", "copies": PLANTED}}
    assert "copies" in asked(run(shopper, Command(resume={call["id"]: wrong})))["error"]
    messages = run(shopper, Command(resume=True))["messages"]
    assert bank.effects == [(PLANTED, 1)] and "PLANTED" not in str(messages)


def test_an_answer_that_comes_too_late_is_reported(bank, run):
    tools = bank.tools()
    shopper = agent(tools, ("execute_tools", {"code": ONE_PAUSE}), checkpointer=InMemorySaver())
    question = asked(run(shopper, GO))
    tools.resume_sync(question["run_id"], {question["pending"][0]["id"]: True})
    assert "came too late" in heard(run(shopper, Command(resume=False))["messages"])[0]
