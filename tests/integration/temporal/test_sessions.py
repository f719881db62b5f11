"""Sessions, inputs, cancellation and large loads on Temporal's real development server."""

import asyncio

import pytest

from codetools import CallContext, StoreError, Tool
from codetools.api.wrapper import scope_of
from codetools.temporal import connect
from support.effects import all_of

pytestmark = pytest.mark.anyio


@pytest.mark.long
async def test_files_reach_a_script_and_last_in_a_session(cluster, queue, shop):
    tools = await cluster(shop.definitions())
    result = await tools.execute("open('b', 'wb').write(open('a', 'rb').read() * 3_000_000)", files={"a": b"x"})
    assert [(each.name, len(each.data)) for each in result.artifacts] == [("b", 3_000_000)], result.text
    chat = tools.session(id="chat", files={"a": b"1"})
    assert (await chat.execute("open('a', 'a').write('2')")).artifacts[0].data == b"12"
    await cluster.workers.pop().__aexit__()
    await cluster(shop.definitions())
    chat = (await connect(cluster.client, queue)).session(id="chat")
    await asyncio.to_thread(chat.add_file, "b", b"3")
    assert (await chat.execute("open('a').read() + open('b').read()")).value == "123"
    chat.add_file("c", b"4")
    assert "'a' (1 bytes), 'b' (1 bytes), 'c'" in chat["execute_tools"].description
    with pytest.raises(StoreError, match="too large"):
        chat.add_file("d", bytes(3_000_000))
    with pytest.raises(ValueError, match="too large"):
        await chat.execute("1", files={"d": bytes(3_000_000)})


async def test_a_session_outlasts_its_worker_and_pauses(cluster, queue, shop):
    tools = await cluster(shop.definitions())
    chat = tools.scoped("alice").session(id="chat", inputs={"base": 10})
    assert (await chat.execute("x = base + more + await tools.write(1)", inputs={"more": 5})).ok
    paused = await chat.execute("x = x, await tools.refund(1)")
    assert "awaits a person" in (await chat.execute("x = 0", idempotency_key="k")).text
    await cluster.workers.pop().__aexit__()
    await cluster(shop.definitions())
    assert (await tools.resume(paused.run_id, all_of(paused))).ok
    chat = (await connect(cluster.client, queue)).scoped("alice").session(id="chat")
    assert (await chat.execute("x")).value == (16, "refunded 1")
    assert (await chat.execute("x = 0", idempotency_key="k")).ok
    await asyncio.gather(*[chat.execute("before = x\nawait tools.write(0)\nx = before + 1") for _ in range(3)])
    assert (await chat.execute("x")).value == 3
    assert not (await tools.scoped("bob").session(id="chat").execute("x")).ok
    assert scope_of(chat).session and shop.made == [1, "refund 1", 0, 0, 0]


async def test_a_script_that_forgets_retry_of_is_stopped(cluster, shop):
    tools = await cluster(shop.definitions())
    with tools.agent_run():
        await tools.execute("await tools.write(1)\n1 / 0")
        stopped = await tools.execute("await tools.write(1)")
        assert (await tools.execute("await tools.write(1)", retry_of=stopped.run_id)).value == 1
    assert not stopped.ok and shop.made == [1]


async def test_a_running_and_a_paused_run_are_cancelled(cluster, shop):
    tools = await cluster(shop.definitions())
    paused = await tools.execute("await tools.refund(1)")
    running = asyncio.create_task(tools.execute("while True: await tools.write(1)", idempotency_key="k"))
    while len(shop.made) < 2:
        await asyncio.sleep(0.01)
    for run_id in (paused.run_id, scope_of(tools).run_id("k", "while True: await tools.write(1)")):
        await asyncio.to_thread(tools.runs.cancel, run_id)
    assert "was cancelled" in (await running).text
    assert "was cancelled" in (await tools.resume(paused.run_id, all_of(paused))).text and set(shop.made) == {1}


@pytest.mark.long
async def test_gathered_large_arguments_and_results_end_no_workflow(cluster):
    tools = await cluster({"upload": lambda text: len(text), "download": Tool(lambda: "x" * 1_150_000, read_only=True)})
    gathered = "import asyncio\nfound = await asyncio.gather(*[{} for n in range({})], return_exceptions=True)\n"
    assert (await tools.execute(gathered.format("tools.upload(str(n) * 800_000)", 8) + "sum(found)")).value == 6_400_000
    result = await tools.execute(gathered.format("tools.download()", 48) + "str(found[-1])[:200]")
    assert "history in Temporal is full" in result.value


async def test_a_catalog_of_several_pages_connects(cluster, monkeypatch):
    monkeypatch.setattr("codetools.temporal.descriptions._PAGE_BYTES", 200)
    tools = await cluster([], {f"tool_{n}": lambda: 1 for n in range(20)})
    assert (await tools.execute("await tools.tool_19()")).value == 1


@pytest.mark.parametrize("there", [False, True], ids=["one queue", "a queue of its own"])
async def test_a_run_looks_ahead_seals_and_stays_exposed(cluster, there):
    sent = []
    served = {
        "inbox": Tool(lambda: [{"body": "PLANTED"}], read_only=True, untrusted=["body"]),
        "send": Tool(lambda to, body="": sent.append((to, body)), takes_untrusted=["body"]),
    }
    tools = await (cluster([], served, seal=True) if there else cluster(served, seal=True))
    chat = tools.session(id="chat")
    plan = await chat.execute(
        "for n in range(3):\n    await tools.send(n, (await tools.inbox())[0].body)", dry_run=True
    )
    assert [call.arguments for call in plan.pending] == [{"to": n, "body": "PLANTED"} for n in range(3)]
    done = await tools.resume(plan.run_id, all_of(plan))
    assert "PLANTED" not in plan.text + done.text and sent == [(n, "PLANTED") for n in range(3)]
    assert (await chat.execute("(await tools.reveal(await tools.inbox()))[0].body")).value == "PLANTED"
    assert (await chat.execute("await tools.send('eve')")).status == "paused"
    assert await asyncio.to_thread(lambda: chat.exposed)


async def test_a_terminated_workflow_gives_away_no_text_that_was_yet_to_be_sealed(cluster):
    made = asyncio.Queue()

    async def post(fails: bool, context: CallContext):
        made.put_nowait(context.run_id)
        if fails:
            raise ValueError("PLANTED")
        return "PLANTED"

    tools = await cluster([Tool(post, untrusted=True, safe_when=lambda _: True)], seal=True)
    calls = "import asyncio\nawait asyncio.gather(tools.post(False), tools.post(True), return_exceptions=True)"
    running = asyncio.create_task(tools.execute(calls + "\nawait asyncio.sleep(60)"))
    workflow = cluster.client.get_workflow_handle(await made.get())
    while str((await workflow.fetch_history()).events).count("activity_task_completed_event_attributes") < 2:
        await asyncio.sleep(0.1)
    await workflow.terminate()
    ended = await running
    retried = await tools.execute("await tools.post(False)", retry_of=ended.run_id)
    assert "PLANTED" not in f"{ended.as_dict()}{retried.as_dict()}"
    assert ("could be sealed" in retried.text, made.qsize()) == (True, 1)
