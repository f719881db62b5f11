"""A call that its script cancels before it is made: it is never made, and it leaves nothing behind."""

import threading

import anyio
import pytest

from codetools import Limits, Tool
from support.effects import all_of, statuses

ONE_AT_A_TIME = Limits(max_concurrency=1)
GIVES_UP = """import asyncio, time
try: await asyncio.wait_for(tools.refund(order=1), 0.05)
except TimeoutError: time.sleep(0.1)
"""


@pytest.mark.parametrize("then", ["", "time.sleep(0.3)\nawait first"])
def test_the_host_hears_of_a_cancelled_task_before_the_script_yields(shop, store, then):
    cancelled = threading.Event()
    tools = shop.tools(
        Tool(lambda: cancelled.wait(30), name="hold"),
        limits=ONE_AT_A_TIME,
        store=store,
        on_event=lambda event: event.kind == "output" and cancelled.set(),
    )
    code = """import asyncio, time
first, second = asyncio.create_task(tools.hold()), asyncio.create_task(tools.write(1))
await asyncio.sleep(0.01)
second.cancel()
print("cancelled")
"""
    assert (statuses(tools.execute_sync(code + then)), shop.made) == (["ok", "error"], [])


def test_a_call_that_is_cancelled_before_it_is_sent_is_not_made(shop, store):
    code = """import asyncio
task = asyncio.create_task(tools.write(1))
await asyncio.sleep(0)
task.cancel()
await tools.write(2)"""
    assert (statuses(shop.tools(store=store).execute_sync(code)), shop.made) == (["error", "ok"], [2])


def test_its_slot_does_not_go_to_a_call_that_is_cancelled_along_with_it(shop):
    tools = shop.tools(Tool(lambda: 1, name="rare", rate="1/minute"), limits=ONE_AT_A_TIME)
    code = """import asyncio, time
await tools.rare()
both = [asyncio.create_task(tools.rare()), asyncio.create_task(tools.write(1))]
await asyncio.sleep(0.01)
for task in both:
    task.cancel()
    time.sleep(0.05)"""
    assert (statuses(tools.execute_sync(code)), shop.made) == (["ok", "error", "error"], [])


def test_the_clean_up_of_approve_runs_to_its_end(shop):
    async def approve(call):
        try:
            await anyio.sleep_forever()
        finally:
            await anyio.sleep(0.3)
            cleaned.set()

    cleaned = threading.Event()
    tools = shop.tools(Tool(lambda: cleaned.wait(5), name="cleaned"), approve=approve)
    assert tools.execute_sync(GIVES_UP + "await tools.cleaned()").value is True


def test_it_gives_its_place_back_before_the_next_call_is_counted(shop):
    async def approve(call):
        return call.arguments["order"] == 2 or await anyio.sleep_forever()

    tools = shop.tools(refund={"max_runs": 1}, approve=approve)
    assert tools.execute_sync(GIVES_UP + "await tools.refund(order=2)").value == "refunded 2"


def test_nobody_is_asked_about_it_and_a_resumed_run_does_not_make_it(shop, tmp_path):
    code = """import asyncio
async def main():
    task = asyncio.create_task(tools.refund(order=1))
    await asyncio.sleep(0.01)
    task.cancel()
asyncio.run(main())
await tools.refund(order=2)"""
    paused = shop.tools(store=tmp_path / "runs.db").execute_sync(code)
    assert [call.arguments for call in paused.pending] == [{"order": 2}]
    resumed = shop.tools(store=tmp_path / "runs.db").resume_sync(paused.run_id, all_of(paused))
    assert (resumed.value, shop.made) == ("refunded 2", ["refund 2"])


def test_a_call_that_a_refused_script_left_does_not_cancel_the_sessions_next(shop):
    start = "import asyncio\ntask = asyncio.create_task(tools.nap(0.1))\nawait asyncio.sleep(0.001)\n"
    with shop.tools(Tool(anyio.sleep, name="nap", read_only=True)).session() as session:
        assert not session.execute_sync(start + "del task\ngetattr(1, '_' + '_class__')").ok
        garbage = "for _ in range(300_000):\n    cycle = []\n    cycle.append(cycle)\n"
        assert statuses(session.execute_sync(start + garbage + "await task")) == ["ok"]


@pytest.mark.parametrize("others", [0, 20])  # among so many, the call is sent before it is cancelled
def test_in_a_retry_it_leaves_the_earlier_effect_to_the_next_call(shop, store, others):
    tools = shop.tools(Tool(lambda: 1, name="read", read_only=True), store=store)
    failed = tools.execute_sync("await tools.write(1)\n1 / 0")
    code = f"""import asyncio, time
tasks = [asyncio.create_task(tools.write(1)), *[asyncio.create_task(tools.read()) for _ in range({others})]]
await asyncio.sleep(0)
time.sleep(0.05)
tasks[0].cancel()
seen = await tools.write(1)
await tools.refund(order=1)
[seen, await tools.write(1)]"""
    paused = tools.execute_sync(code, retry_of=failed.run_id)
    assert shop.made == [1]
    assert tools.resume_sync(paused.run_id, all_of(paused)).value == [1, 3]


def test_in_a_retry_that_cannot_pause_it_leaves_the_earlier_effect_too(shop):
    tools = shop.tools(refund={"needs_approval": False}, write={"max_runs": 20})
    failed = tools.execute_sync("await tools.write(1)\n1 / 0")
    code = """import asyncio, time
tasks = [asyncio.create_task(tools.write(n)) for n in range(1, 21)]
await asyncio.sleep(0)
time.sleep(0.05)
tasks[0].cancel()
await asyncio.gather(tools.write(1), *tasks[1:])"""
    assert tools.execute_sync(code, retry_of=failed.run_id).ok and shop.made == list(range(1, 21))
    assert tools.execute_sync("[await tools.write(1), await tools.write(1)]", retry_of=failed.run_id).value == [1, 21]


@pytest.mark.parametrize(("read_only", "expected"), [(True, (["error"], [])), (False, (["ok"], ["middleware"]))])
def test_the_middleware_of_a_read_is_stopped_and_that_of_a_write_is_not(shop, read_only, expected):
    async def answer_late(call, context, proceed):
        await anyio.sleep(0.3)
        shop.made.append("middleware")

    tools = shop.tools(refund={"needs_approval": False, "read_only": read_only}, middleware=[answer_late])
    assert (statuses(tools.execute_sync(GIVES_UP + "await asyncio.sleep(0.4)")), shop.made) == expected


def test_it_takes_no_place_in_a_rate(shop):
    rare = {"needs_approval": False, "rate": "1/minute"}
    tools = shop.tools(Tool(anyio.sleep, name="nap"), refund=rare, limits=Limits(max_concurrency=1, wall_seconds=5))
    start = "import asyncio\nnap = asyncio.create_task(tools.nap(0.3))\nawait asyncio.sleep(0)\n"
    assert tools.execute_sync(start + GIVES_UP + "time.sleep(0.4)\nawait tools.refund(order=2)").value == "refunded 2"


@pytest.mark.parametrize("cancelled", [[0], [1], [0, 1], [1, 0]])
def test_in_a_chain_of_retries_identical_writes_keep_their_results_in_order(shop, cancelled):
    ids = iter("abcd")
    tools = shop.tools(Tool(lambda: next(ids), name="create"), refund={"needs_approval": False})
    plain = "print(await tools.create(), await tools.create())\n1 / 0"
    cancels = f"""import asyncio, time
tasks = [asyncio.create_task(tools.create()) for _ in range(2)]
others = [asyncio.create_task(tools.write(n)) for n in range(20)]
await asyncio.sleep(0)
time.sleep(0.05)
for n in {cancelled}:
    tasks[n].cancel()
print(*[await (tools.create() if n in {cancelled} else tasks[n]) for n in range(2)])
1 / 0"""
    first = tools.execute_sync(plain)
    retries = [tools.execute_sync(code, retry_of=first.run_id) for code in (cancels, plain)]
    assert [run.stdout for run in (first, *retries)] == ["a b\n"] * 3
