"""Pausing for a person, and resuming."""

import os

import anyio
import pytest

from codetools import Limits, Tool, create_code_tools
from codetools.api.create import assemble
from codetools.execution.approval import store_only
from codetools.execution.context import Settings
from codetools.runs.stores import MemoryStore
from codetools_sandbox.host import pool
from support.effects import all_of, statuses
from support.processes import eventually, is_alive

THREE = """
import asyncio
print("first", await tools.write(n=1))
results = await asyncio.gather(*[tools.refund(order=n) for n in range(3)], return_exceptions=True)
return [str(each) for each in results]
"""
ONE = "await tools.write(n=1)\nawait tools.refund(order=1)"


@pytest.mark.anyio
async def test_decisions_may_come_a_few_at_a_time_and_the_first_stands(shop, store):
    tools = shop.tools(store=store)
    paused = await tools.execute(THREE)
    assert (paused.ok, paused.error, paused.stdout) == (False, None, "first 1\n")
    assert tools.store.runs()[0].status == "paused"
    a, b, c = (call.id for call in paused.pending)
    assert (await tools.resume(paused.run_id)).text == paused.text
    assert statuses(await tools.resume(paused.run_id, {b: True})) == ["ok", "pending", "ok", "pending"]
    assert [call.id for call in (await tools.resume(paused.run_id, {a: False})).pending] == [c]
    done = await tools.resume(paused.run_id, {a: True, b: False, c: True})
    assert done.value == ["The call was denied, and was not made.", "refunded 1", "refunded 2"]
    assert (done.stdout, shop.made) == ("first 1\n", [1, "refund 1", "refund 2"])
    assert statuses(paused) == ["ok", "pending", "pending", "pending"]


def test_a_script_may_pause_many_times(shop, store):
    tools = shop.tools(store=store)
    result = tools.execute_sync("for n in range(4):\n    await tools.write(n=n)\n    await tools.refund(order=n)")
    for n in range(4):
        assert [call.arguments for call in result.pending] == [{"order": n}]
        result = tools.resume_sync(result.run_id, all_of(result))
    assert result.ok
    assert shop.made == [each for n in range(4) for each in (n, f"refund {n}")]


@pytest.mark.parametrize("approved", [True, False])
def test_a_finished_run_gives_its_result_again(shop, store, approved):
    tools = shop.tools(store=store)
    paused = tools.execute_sync(ONE)
    first, again = (tools.resume_sync(paused.run_id, all_of(paused, each)) for each in (approved, not approved))
    assert (first.as_dict(), first.error) == (again.as_dict(), again.error)
    assert shop.made == [1, "refund 1"][: 1 + approved]


def test_wrong_ids_and_decisions_are_refused_and_change_nothing(shop, store):
    tools = shop.tools(store=store)
    paused = tools.execute_sync(ONE)
    made, waiting = (call.id for call in paused.calls)
    for run_id in "0" * 16, "", None, "a\0":
        with pytest.raises(LookupError, match="There is no run"):
            tools.resume_sync(run_id)
    with pytest.raises(LookupError, match=f"It awaits: {waiting}"):
        tools.resume_sync(paused.run_id, {made: True, waiting: True})
    for decisions in {waiting: "no"}, [waiting], True:
        with pytest.raises(TypeError, match="True or False"):
            tools.resume_sync(paused.run_id, decisions)
    assert shop.made == [1]
    assert tools.resume_sync(paused.run_id, {waiting: True}).ok


@pytest.mark.anyio
async def test_resumes_that_race_make_each_call_once(shop, store):
    tools, values = shop.tools(store=store), []
    paused = await tools.execute(THREE)

    async def resume():
        values.append((await tools.resume(paused.run_id, all_of(paused))).value)

    async with anyio.create_task_group() as group:
        for _ in range(4):
            group.start_soon(resume)
    assert values == [["refunded 0", "refunded 1", "refunded 2"]] * 4
    assert len(shop.made) == 4


@pytest.mark.parametrize("change", [{"defaults": {"note": "x"}}, {"read_only": True}, {"needs_approval": True}, None])
def test_a_changed_tool_stops_the_resume_and_leaves_the_run_paused(shop, change):
    store = MemoryStore()
    paused = shop.tools(store=store).execute_sync(ONE)
    without = create_code_tools([Tool(shop.refund, needs_approval=True)], store=store)
    refused = (shop.tools(write=change, store=store) if change else without).resume_sync(paused.run_id, all_of(paused))
    assert f"The tool write {'has changed' if change else 'is gone'}" in refused.error.message
    assert shop.made == [1]
    assert shop.tools(store=store).resume_sync(paused.run_id, all_of(paused)).ok


@pytest.mark.parametrize(
    "differently",
    [
        "await tools.write(n=2)\nawait tools.refund(order=1)",
        "await tools.write(n=1)\nawait tools.refund(order=2)",
        "await tools.write(n=1)",
        "import asyncio\nawait tools.write(n=1)\nawait asyncio.gather(tools.refund(order=1), tools.write(n=2))",
        "import asyncio\nawait asyncio.gather(tools.write(n=1), tools.refund(order=1))",
        "import asyncio\nawait tools.write(n=1)\nasyncio.create_task(tools.refund(order=1))\nawait asyncio.sleep(0)",
    ],
)
def test_a_replay_that_diverges_stops_before_any_new_effect_and_can_be_retried(shop, tmp_path, differently):
    """The journal is given another script, which stands for whatever made the first one behave differently."""
    from codetools_sandbox import wire

    tools = shop.tools(store=tmp_path / "runs.db")
    start, *others = tools.store.read(tools.execute_sync(ONE).run_id)
    facts = wire.decode(start)
    claim = tools.store.claim("altered")
    claim.append([wire.encode((*facts[:2], differently, *facts[3:])), *others], "paused")
    claim.release()
    result = tools.resume_sync("altered", {"altered-2": True})
    assert (result.error.kind, shop.made) == ("crash", [1])
    assert "did not repeat what it did" in result.error.message
    assert tools.execute_sync("await tools.write(n=1)", retry_of="altered").calls[0].reused


def test_a_wrapper_with_an_approve_function_can_resume_a_run_that_read_the_clock(shop):
    store = MemoryStore()
    paused = shop.tools(store=store).execute_sync("import time\nawait tools.refund(order=time.time_ns())")
    assert shop.tools(store=store, approve=lambda call: False).resume_sync(paused.run_id, all_of(paused)).ok


def test_a_host_that_cannot_run_the_script_leaves_it_for_another_try(shop, store):
    tools = shop.tools(store=store)
    paused = tools.execute_sync(ONE)
    dying = pool.Pool(prelude="raise SystemExit")
    broken = assemble(shop.definitions(), Settings(store=tools.store, pool=dying))
    assert "can be resumed again" in broken.resume_sync(paused.run_id, all_of(paused)).text
    dying.close()
    assert tools.resume_sync(paused.run_id).value == "refunded 1"


@pytest.mark.anyio
async def test_a_resume_that_is_cancelled_during_its_replay_loses_nothing(shop, store):
    scopes = []
    tools = shop.tools(store=store, on_event=lambda event: scopes and scopes.pop().cancel())
    paused = await tools.execute(f"sum(range(300_000))\n{ONE}")
    with anyio.CancelScope() as scope:
        scopes.append(scope)
        await tools.resume(paused.run_id, all_of(paused))
    assert (scope.cancelled_caught, shop.made) == (True, [1])
    assert (await tools.resume(paused.run_id)).value == "refunded 1"


def test_decisions_stored_by_someone_without_tools_are_acted_on(shop, store):
    tools = shop.tools(store=store)
    paused = tools.execute_sync(ONE)
    store_only(tools.store, paused.run_id, all_of(paused))
    assert shop.made == [1]
    assert tools.resume_sync(paused.run_id).ok


def test_calls_behind_a_short_nap_join_the_batch(shop):
    code = """
    import asyncio
    async def later(n):
        await asyncio.sleep(n / 100)
        return await tools.refund(order=n)
    await asyncio.gather(*map(later, range(3)))
    """
    assert len(shop.tools().execute_sync(code).pending) == 3


@pytest.mark.parametrize(
    "waiting",
    [
        "while not task.done():\n    await asyncio.sleep(0)",
        "while not task.done():\n    await asyncio.sleep(0.001)",
        "nap = asyncio.create_task(asyncio.sleep(3600))",
        "await asyncio.wait_for(task, 100)",
    ],
)
def test_a_script_that_polls_naps_or_sets_a_timeout_still_pauses(shop, waiting):
    tools = shop.tools()
    paused = tools.execute_sync(f"import asyncio\ntask = asyncio.create_task(tools.refund(1))\n{waiting}\nawait task")
    assert tools.resume_sync(paused.run_id, all_of(paused)).value == "refunded 1"


@pytest.mark.parametrize("in_session", [False, True])
def test_time_spent_paused_uses_up_no_limit_and_no_timeout(shop, in_session):
    tools = shop.tools(limits=Limits(wall_seconds=0.8))
    tools = tools.session() if in_session else tools
    paused = tools.execute_sync("import asyncio\nawait asyncio.wait_for(tools.refund(order=1), 0.8)")
    anyio.run(anyio.sleep, 0.85)
    assert tools.resume_sync(paused.run_id, all_of(paused)).ok


def test_a_recorded_clock_never_runs_backwards(shop):
    code = "import time\nseen = [time.time_ns() for _ in range(20_000)]\nreturn seen == sorted(seen)"
    assert shop.tools().execute_sync(code).value is True


def test_a_write_under_way_when_the_script_fails_is_waited_for():
    async def slow() -> None:
        await anyio.sleep(0.05)

    code = "import asyncio\nasyncio.create_task(tools.slow())\nawait asyncio.sleep(0.001)\n1 / 0"
    result = create_code_tools([slow]).execute_sync(code)
    assert (result.error.kind, statuses(result)) == ("runtime", ["ok"])


def test_a_script_that_polls_a_tool_between_naps_is_paused(shop):
    script = """
import asyncio
refund = asyncio.create_task(tools.refund(1))
while not refund.done():
    await tools.status()
    await asyncio.sleep(0.001)
refund.result()"""
    tools = shop.tools(Tool(lambda: "up", name="status", read_only=True))
    paused = tools.execute_sync(script)
    assert tools.resume_sync(paused.run_id, all_of(paused)).value == "refunded 1"


def test_a_host_with_lower_limits_leaves_the_run_paused(shop):
    store = MemoryStore()
    paused = shop.tools(store=store).execute_sync("[await tools.write(n) for n in range(5)]\nawait tools.refund(1)")
    refused = shop.tools(store=store, limits=Limits(max_calls=3)).resume_sync(paused.run_id, all_of(paused))
    assert "max_calls" in refused.text
    assert shop.tools(store=store).resume_sync(paused.run_id).value == "refunded 1"
    assert shop.made == [*range(5), "refund 1"]


def test_a_call_that_was_never_asked_about_is_refused_after_the_end_too(shop):
    tools = shop.tools()
    with pytest.raises(LookupError, match="never asked"):
        tools.resume_sync(tools.execute_sync("1").run_id, {"other-1": True})


def test_the_model_is_not_told_to_drop_the_retry_of_a_paused_run(shop):
    tools = shop.tools()
    text = tools.execute_sync(ONE, retry_of=tools.execute_sync(ONE).run_id).text
    assert ("Wait, or tell the user" in text, "leave retry_of out" in text) == (True, False)


LOOP = "import time\nreturn [(await tools.refund(n), await tools.write(n, str(time.monotonic()))) for n in range(4)]"


@pytest.mark.parametrize("meanwhile", ["nothing", "killed", "resumed elsewhere", "bad decision"])
def test_a_run_that_pauses_again_goes_on_in_its_worker_unless_that_is_out_of_date(shop, store, meanwhile):
    pids = []
    tools = shop.tools(
        store=store, on_event=lambda e: e.kind == "call_started" and pids.extend(w.pid for w in pool.busy)
    )
    result = tools.execute_sync(LOOP)
    for _ in range(2):
        result = tools.resume_sync(result.run_id, all_of(result))
    if meanwhile == "killed":
        os.kill(pids[-1], 9)
        assert eventually(lambda: not is_alive(pids[-1]))
    elif meanwhile == "resumed elsewhere":
        result = shop.tools(store=tools.store).resume_sync(result.run_id, all_of(result))
    elif meanwhile == "bad decision":
        with pytest.raises(LookupError):
            tools.resume_sync(result.run_id, {"other": True})
    while result.pending:
        result = tools.resume_sync(result.run_id, all_of(result))
    assert (result.ok, shop.made) == (True, [each for n in range(4) for each in (f"refund {n}", n)])
    assert len(set(pids)) == 1 + (meanwhile != "nothing")
    assert eventually(lambda: not any(map(is_alive, pids)))
