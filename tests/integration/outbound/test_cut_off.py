"""A framework that enters a call again, or cuts it off, repeats no write and hides none. Only the model is scripted."""

import asyncio
from functools import partial

import agents
import anyio
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt

from codetools import Tool, create_code_tools
from codetools.integrations.outbound import calls
from codetools.runs.stores import MemoryStore

CONFIG = {"configurable": {"thread_id": "1"}}
PAY_THEN_WAIT = {"code": "await tools.pay()\nawait tools.report()"}
both_ways = pytest.mark.parametrize("call", [("execute_tools", {"code": "await tools.pay()"}), ("pay", {})])


def desk(paid, reporting=None):
    async def report() -> None:
        if reporting:
            reporting.set()
        await asyncio.sleep(60)

    async def transfer() -> None:
        await asyncio.sleep(60)

    tools = create_code_tools([Tool(lambda: paid.append(1), name="pay"), Tool(report, read_only=True), transfer])
    tools.execute_sync("1")  # so that no timeout is spent on starting the sandbox
    return tools


def asking(*asked):
    tool_calls = [{"name": name, "args": arguments, "id": name} for name, arguments in asked]
    return {"messages": [AIMessage("", tool_calls=tool_calls)]}


def graph_of(node, saver=None, **settings):
    return StateGraph(MessagesState).add_node("tools", node, **settings).add_edge(START, "tools").compile(saver)


@both_ways
def test_another_tools_interrupt_repeats_no_write_even_in_a_new_wrapper(call):
    @tool
    async def ask_user() -> str:
        """Ask."""
        return interrupt("Anything else?")

    paid, saver = [], InMemorySaver()
    for given in asking(call, ("ask_user", {})), Command(resume="no"):
        graph = graph_of(ToolNode([*desk(paid).for_langchain(), ask_user]), saver)
        state = asyncio.run(graph.ainvoke(given, CONFIG))
    assert paid == [1]
    assert [each.status for each in state["messages"][1:]] == ["success", "success"]


@both_ways
def test_a_nodes_retry_repeats_no_write_and_a_new_run_makes_its_own(call):
    paid, faults = [], [ConnectionError()]
    exported = {each.name: each for each in desk(paid).for_langchain()}

    def node(state):
        [asked] = state["messages"][-1].tool_calls
        message = exported[asked["name"]].invoke(asked)
        if faults:
            raise faults.pop()
        return {"messages": [message]}

    graph = graph_of(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    graph.invoke(asking(call))
    assert (paid, faults) == ([1], [])
    graph.invoke(asking(call))
    assert paid == [1, 1]


def with_pydantic_ai(tools):
    pydantic_ai.Agent("openai-chat:scripted", tools=tools.for_pydantic_ai(), tool_timeout=1).run_sync("Go")


def with_openai_agents(tools):
    exported = tools.for_openai_agents()
    for each in exported:
        each.timeout_seconds = 1
    asyncio.run(agents.Runner.run(agents.Agent(name="A", model="scripted", tools=exported), "Go"))


@pytest.mark.parametrize("run", [with_pydantic_ai, with_openai_agents])
def test_after_a_timeout_the_model_is_told_of_the_writes(run, provider):
    paid = []
    provider.steps = [("execute_tools", PAY_THEN_WAIT), ("transfer", {}), "Done."]
    run(desk(paid))
    script, kept = provider.heard
    assert paid == [1]
    assert all(words in script for words in ("Timed out", "pay()", "retry_of"))
    assert "may have taken effect" in kept


def test_a_cancelled_function_that_is_called_again_reports_and_does_not_repeat():
    async def main():
        paid, reporting = [], asyncio.Event()
        execute = desk(paid, reporting).as_functions(asynchronous=True)[-1]
        first = asyncio.ensure_future(execute(**PAY_THEN_WAIT))
        await reporting.wait()
        first.cancel()
        await asyncio.wait([first])
        assert "pay()" in await execute(**PAY_THEN_WAIT)
        assert paid == [1]
        await execute("await tools.pay()")
        await execute("await tools.pay()")
        assert paid == [1, 1, 1]

    asyncio.run(main())


@pytest.mark.parametrize("name", ["transfer", "execute_tools"])
@pytest.mark.parametrize("in_langchain", [False, True])
@pytest.mark.parametrize("overtakes", [False, True])
def test_a_cancelled_write_that_is_sent_again_outside_a_graph_is_in_doubt(name, in_langchain, overtakes, monkeypatch):
    monkeypatch.setattr(calls, "_UNWINDING_SECONDS", 30)  # for a busy machine

    async def main():
        made, started = [], asyncio.Event()

        async def transfer() -> None:
            made.append(1)
            started.set()
            await asyncio.sleep(60 if len(made) == 1 else 0)

        tools = create_code_tools([transfer])
        function = {each.__name__: each for each in tools.as_functions(asynchronous=True)}[name]
        runnable = {each.name: each for each in tools.for_langchain()}[name]
        arguments = {"code": "await tools.transfer()"} if name == "execute_tools" else {}

        def send():
            return runnable.ainvoke(arguments) if in_langchain else function(**arguments)

        first = asyncio.ensure_future(send())
        await started.wait()
        first.cancel()
        if not overtakes:
            await asyncio.wait([first])
        assert "may have had" in await send()
        await asyncio.wait([first])
        assert made == [1]
        await send()
        assert made == [1, 1]

    asyncio.run(main())


def test_each_of_two_identical_cancelled_writes_is_in_doubt():
    async def main():
        made = []

        async def transfer() -> None:
            made.append(1)
            await asyncio.sleep(60 if len(made) <= 2 else 0)

        send = {each.__name__: each for each in create_code_tools([transfer]).as_functions(asynchronous=True)}
        first = asyncio.gather(send["transfer"](), send["transfer"](), return_exceptions=True)
        while len(made) < 2:
            await asyncio.sleep(0.01)
        first.cancel()
        await asyncio.wait([first])
        assert all(["may have had" in await send["transfer"]() for _ in range(2)])
        assert made == [1, 1]

    asyncio.run(main())


@both_ways
def test_answered_calls_do_not_fill_the_memory_store(call):
    name, arguments = call
    tools = create_code_tools({"pay": lambda: "paid"}, store=MemoryStore(max_bytes=10_000))
    send = {each.__name__: each for each in tools.as_functions()}[name]
    assert {send(**arguments) for _ in range(40)} == {"paid"}


def test_identical_writes_that_are_both_awaited_are_both_made():
    async def main():
        both = asyncio.Barrier(2)

        async def pay() -> int:
            return await both.wait()

        send = {each.__name__: each for each in create_code_tools([pay]).as_functions(asynchronous=True)}["pay"]
        return await asyncio.gather(send(), send())

    assert sorted(asyncio.run(main())) == ["0", "1"]


def test_a_kept_write_takes_arguments_that_are_not_data():
    tools = create_code_tools({"save": lambda rows: sum(rows)})
    save = {each.__name__: each for each in tools.as_functions()}["save"]
    assert save(rows=iter([1, 2])) == "3"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_only_a_cancelled_write_holds_back_its_repeat(backend, tmp_path, monkeypatch):
    made = []

    async def pay(seconds: float) -> None:
        made.append(seconds)
        await anyio.sleep(seconds)

    async def main():
        tools = create_code_tools([pay], store=tmp_path / "runs.db")
        send = {each.__name__: each for each in tools.as_functions(asynchronous=True)}["pay"]
        async with anyio.create_task_group() as tasks:
            for _ in range(100):
                tasks.start_soon(partial(send, seconds=0.6))
                await anyio.sleep(0.005)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(partial(send, seconds=5))
            while 5 not in made:
                await anyio.sleep(0.01)
            monkeypatch.setattr(calls, "_UNWINDING_SECONDS", 30)
            tasks.cancel_scope.cancel()
            with anyio.CancelScope(shield=True):
                assert "may have had" in await send(seconds=5)

    anyio.run(main, backend=backend)
    assert made == [0.6] * 100 + [5]


@pytest.mark.anyio
async def test_a_cancelled_kept_write_counts_in_its_stored_session(tmp_path):
    made = []

    async def pay() -> None:
        made.append(1)
        scope.cancel()
        await anyio.sleep(5)

    def chat():
        return create_code_tools([Tool(pay, max_runs=1)], store=tmp_path / "runs.db").session(id="chat")

    with anyio.CancelScope() as scope:
        await chat().call("pay", {})
    assert "only 1 time" in (await chat().execute("await tools.pay()")).text
    assert made == [1]
