"""A host that times out and sends its script again."""

import asyncio
import threading

import httpx2
import pytest
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from codetools import Tool, create_code_tools
from codetools.integrations.mcp import resends
from codetools.integrations.mcp.server import build_server
from codetools.runs.stores import MemoryStore
from support.serving import hosted

SCRIPT = {"code": "import uuid\n[await tools.pay(n, str(uuid.uuid4())) for n in range(3)]"}


@pytest.fixture
def paying():
    made, entered, go_on = [], asyncio.Event(), asyncio.Event()

    async def pay(n: int, key: str) -> int:
        if n == 1:
            entered.set()
            await go_on.wait()
        made.append(n)
        return n

    return build_server(create_code_tools([pay])), made, entered, go_on


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
@pytest.mark.parametrize("overtakes", [True, False])
def test_the_second_request_gets_the_first_ones_run_and_a_third_is_new(paying, mode, overtakes):
    server, made, entered, go_on = paying

    async def host():
        async with Client(server, mode=mode) as client:
            first = asyncio.create_task(client.call_tool("execute_tools", SCRIPT))
            await entered.wait()
            first.cancel()
            await asyncio.sleep(0 if overtakes else 0.1)
            second = asyncio.create_task(client.call_tool("execute_tools", SCRIPT))
            await asyncio.sleep(0.1)
            go_on.set()
            reply, note = (await second).content
            assert (reply.text, "no call was repeated" in note.text, made) == ("[0, 1, 2]", True, [0, 1, 2])
            await asyncio.wait([first])
            assert len((await client.call_tool("execute_tools", SCRIPT)).content) == 1

    asyncio.run(host())
    assert made == [0, 1, 2] * 2


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_a_request_that_is_still_awaited_is_never_joined(mode):
    tickets, both = [], asyncio.Event()

    async def open_ticket() -> int:
        tickets.append(number := len(tickets) + 1)
        if number == 2:
            both.set()
        await both.wait()
        return number

    server = build_server(create_code_tools([open_ticket]))

    async def client(delay):
        async with Client(server, mode=mode) as session:
            await asyncio.sleep(delay)
            return (await session.call_tool("execute_tools", {"code": "await tools.open_ticket()"})).content[0].text

    async def hosts():
        return await asyncio.gather(client(0), client(0.4))

    assert sorted(asyncio.run(hosts())) == ["1", "2"]


def test_a_script_that_is_cancelled_and_not_sent_again_starts_no_further_call(paying):
    server, made, entered, go_on = paying

    async def host():
        async with Client(server, mode="legacy") as client:
            await client.call_tool("execute_tools", {"code": "1"})
            with pytest.raises(MCPError):
                await client.call_tool("execute_tools", SCRIPT, read_timeout_seconds=1)
            await entered.wait()
            await asyncio.sleep(0.1)
            go_on.set()
            await asyncio.sleep(0.3)

    asyncio.run(host())
    assert made == [0, 1]


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_a_timeout_after_an_approval_neither_cuts_the_call_off_nor_repeats_it(mode):
    made, entered, go_on = [], asyncio.Event(), asyncio.Event()

    async def pay() -> str:
        entered.set()
        await go_on.wait()
        made.append("pay")
        return "paid"

    async def person(_context, question):
        return types.ElicitResult(action="accept", content=dict.fromkeys(question.requested_schema["properties"], True))

    async def host():
        server = build_server(
            create_code_tools({"ship": lambda: made.append("ship"), "pay": Tool(pay, needs_approval=True)})
        )
        script = {"code": "await tools.ship()\nawait tools.pay()"}
        async with Client(server, mode=mode, elicitation_callback=person) as client:
            first = asyncio.create_task(client.call_tool("execute_tools", script))
            await entered.wait()
            first.cancel()
            second = asyncio.create_task(client.call_tool("execute_tools", script))
            await asyncio.sleep(0.5)  # the write outlasts the time for which a resend waits to hear of a cancel
            go_on.set()
            return (await second).content[0].text

    assert (asyncio.run(host()), made) == ("paid", ["ship", "pay"])


@pytest.mark.parametrize(
    ("cancel", "shipments"), [("crosses", 1), ("is overtaken", 1), ("outlasts the run", 1), ("is much later", 2)]
)
def test_a_cancel_that_crosses_the_reply_abandons_it(monkeypatch, cancel, shipments):
    made, answered, cancelled = [], asyncio.Event(), asyncio.Event()
    tools = create_code_tools({"ship": lambda: made.append("ship")})
    server = build_server(tools)
    monkeypatch.setattr(resends, "_CROSSING_SECONDS", 0 if cancel == "is much later" else 60)
    monkeypatch.setattr(resends, "_LATE_CANCEL_SECONDS", 0.5)

    async def slow_wire(context, call_next):
        result = await call_next(context)
        if context.method == "notifications/cancelled":
            cancelled.set()
        elif context.method == "tools/call" and not answered.is_set():
            answered.set()
            await cancelled.wait()
        return result

    async def host():
        server.middleware.append(slow_wire)
        async with Client(server, mode="legacy") as client:
            first = asyncio.create_task(client.call_tool("execute_tools", {"code": "await tools.ship()"}))
            await answered.wait()
            first.cancel()
            if cancel != "is overtaken":
                await cancelled.wait()
            if cancel == "outlasts the run":
                tools.store.prune(0)
            reply = await client.call_tool("execute_tools", {"code": "await tools.ship()"})
            assert reply.is_error == (cancel == "outlasts the run")

    asyncio.run(host())
    assert len(made) == shipments


def test_answered_scripts_do_not_fill_the_memory_store():
    server = build_server(create_code_tools({"pay": lambda n: "paid"}, store=MemoryStore(max_bytes=10_000)))

    async def host():
        async with Client(server) as client:
            replies = [await client.call_tool("execute_tools", {"code": f"await tools.pay({n})"}) for n in range(40)]
            return {each.content[0].text for each in replies}

    assert asyncio.run(host()) == {"paid"}


def test_over_stateless_http_a_dropped_request_is_joined_and_an_open_question_is_not():
    made, entered, go_on = [], threading.Event(), threading.Event()

    def ship() -> int:
        made.append("ship")
        entered.set()
        go_on.wait()
        return len(made)

    server = build_server(create_code_tools({"ship": ship, "pay": Tool(lambda: "paid", needs_approval=True)}))

    async def send(url, code, **settings):
        transport = streamable_http_client(f"{url}/mcp", http_client=httpx2.AsyncClient(trust_env=False))
        async with Client(transport, mode="2026-07-28", **settings) as client:
            return (await client.call_tool("execute_tools", {"code": code})).content[0].text

    async def hosts(url):
        first = asyncio.create_task(send(url, "await tools.ship()"))
        await asyncio.to_thread(entered.wait)
        first.cancel()
        await asyncio.wait([first])
        threading.Timer(0.3, go_on.set).start()
        assert await send(url, "await tools.ship()") == "1"

        script, others = "n = await tools.ship()\nawait tools.pay()\nn", []

        async def yes(_context, question):
            return types.ElicitResult(
                action="accept", content=dict.fromkeys(question.requested_schema["properties"], True)
            )

        async def slow_yes(context, question):
            others.append(await send(url, script, elicitation_callback=yes))
            return await yes(context, question)

        assert (await send(url, script, elicitation_callback=slow_yes), others) == ("2", ["3"])

    with hosted(server.streamable_http_app()) as url:
        asyncio.run(hosts(url))
