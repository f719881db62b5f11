"""Scripts whose variables last."""

import gc
import os
import signal
import threading
import time

import anyio
import pytest

from codetools import Limits, StoreError, create_code_tools
from codetools.api.wrapper import scope_of
from codetools.runs.stores import MemoryStore
from support.effects import WatchedStore, all_of
from support.processes import eventually, is_alive


def pid_of(session):
    scope = scope_of(session)
    return scope.shared.engine().workers.cache.peek(("session", scope.session.key)).worker.pid


def test_variables_last_through_failures_and_sessions_never_see_each_other(shop):
    tools = shop.tools()
    one, two = tools.session(), tools.session()
    one.execute_sync("import math\nx = 4\ndef root(): return math.sqrt(x)")
    failures = [one.execute_sync(code).error.kind for code in ("x = 9\n1 / 0", "def (", "await tools.nope()", "")]
    assert failures == ["runtime", "syntax", "validation", "validation"]
    assert one.execute_sync("root()").value == 3
    assert not two.execute_sync("x").ok
    assert not tools.execute_sync("x").ok


@pytest.mark.parametrize("how", ["idle", "killed", "closed", "stopped"])
def test_a_session_that_has_lost_its_worker_catches_up_with_no_call_and_no_event(shop, store, how):
    events = []
    tools = shop.tools(limits=Limits(max_calls=1), store=store)
    session = tools.session(idle_seconds=0.1 if how == "idle" else 600, on_event=events.append)
    session.execute_sync("x = await tools.write(1)\nprint(x)")
    pid = pid_of(session)
    if how == "killed":
        os.kill(pid, signal.SIGKILL)
    elif how == "closed":
        session.close()
    elif how == "stopped":
        stopped = session.execute_sync("x = await tools.write(2)\nawait tools.write(3)")
        assert "variables are as they were before this script" in stopped.text
    assert eventually(lambda: not is_alive(pid))
    events.clear()
    assert session.execute_sync("x").text == "1"
    assert shop.made == ([1, 2] if how == "stopped" else [1])
    assert [event.kind for event in events] == ["script_started", "script_ended"]


def test_a_session_that_is_dropped_lets_its_process_go(shop):
    session = shop.tools().session()
    session.call_sync("execute_tools", {"code": "x = 1"})
    pid = pid_of(session)
    del session
    gc.collect()
    assert eventually(lambda: not is_alive(pid))


@pytest.mark.anyio
async def test_a_pause_keeps_the_variables_and_admits_no_other_script(shop, store):
    tools = shop.tools(store=store)
    session = tools.session()
    await session.execute("seen = []")
    paused = await session.execute("for n in range(2): seen.append(await tools.refund(n))")
    assert "awaits a person" in (await session.execute("seen.clear()")).error.message
    paused = await session.resume(paused.run_id, all_of(paused))
    assert (await tools.resume(paused.run_id, all_of(paused))).ok
    assert (await session.execute("seen")).value == ["refunded 0", "refunded 1"]


def test_a_pause_holds_no_process_and_is_resumed_elsewhere(shop, store):
    session = shop.tools(store=store).session()
    session.execute_sync("x = await tools.write(1)")
    pid = pid_of(session)
    paused = session.execute_sync("x = x, await tools.refund(1)")
    assert eventually(lambda: not is_alive(pid))
    assert shop.tools(store=session.store).resume_sync(paused.run_id, all_of(paused)).ok
    assert (session.execute_sync("x").value, shop.made) == ((1, "refunded 1"), [1, "refund 1"])


def test_a_session_is_not_blocked_by_a_paused_run_that_the_store_has_dropped(shop):
    session = shop.tools(store=MemoryStore()).session()
    session.execute_sync("await tools.refund(1)")
    session.store.prune(0, paused=True)
    assert session.execute_sync("1").value == 1


def test_a_pause_that_cannot_be_stored_fails_and_leaves_the_variables_as_they_were(shop, tmp_path):
    def refuse_pauses(status):
        if status == "paused":
            raise StoreError("The disk is full.")

    session = shop.tools(store=WatchedStore(tmp_path / "runs.db", refuse_pauses)).session()
    session.execute_sync("x = 1")
    failed = session.execute_sync("x = 2\nawait tools.refund(1)")
    assert "could not be paused: The disk is full" in failed.error.message
    assert (session.execute_sync("x").value, shop.made) == (1, [])


@pytest.mark.anyio
async def test_scripts_sent_together_take_turns(shop):
    session = shop.tools().session()
    await session.execute("count = 0")
    async with anyio.create_task_group() as group:
        for _ in range(10):
            group.start_soon(session.execute, "before = count\nawait tools.write(1)\ncount = before + 1")
    assert (await session.execute("count")).value == 10


@pytest.mark.anyio
async def test_a_cancelled_script_leaves_the_variables_as_they_were():
    async def cancel() -> None:
        scope.cancel()
        await anyio.sleep_forever()

    session = create_code_tools([cancel]).session()
    await session.execute("x = 1")
    with anyio.CancelScope() as scope:
        await session.execute("x = 2\nawait tools.cancel()")
    assert (await session.execute("x")).value == 1


@pytest.mark.parametrize("earlier", ["", "x = 0"])
def test_closing_during_a_script_takes_effect_when_it_ends(earlier):
    session = create_code_tools({"close": lambda: session.close()}).session()
    session.execute_sync(earlier)
    assert session.execute_sync("x = 1\nawait tools.close()\nx").value == 1
    assert not scope_of(session).shared.engine().workers.cache.peek(("session", scope_of(session).session.key))
    assert session.execute_sync("x").value == 1


@pytest.mark.anyio
async def test_only_a_tool_that_the_session_is_waiting_for_is_kept_out_of_it():
    async def inner() -> str:
        return (await session.execute("1 + 1")).text

    tools = create_code_tools([inner])
    session = tools.session()
    assert (
        "cannot run a script in the session that is calling it" in (await session.execute("await tools.inner()")).text
    )
    async with anyio.create_task_group() as group:
        group.start_soon(session.execute, "import time\ntime.sleep(0.1)")
        assert (await tools.execute("await tools.inner()")).value == "2"


def test_a_retry_from_elsewhere_does_not_end_a_run_that_waits_in_a_live_session(shop, store):
    session = shop.tools(store=store).session()
    paused = session.execute_sync("x = 7\nawait tools.refund(1)\nx")
    refused = shop.tools(store=session.store).execute_sync("1", retry_of=paused.run_id)
    assert "awaits a person" in refused.error.message
    assert session.resume_sync(paused.run_id, all_of(paused)).value == 7


def test_a_pause_can_be_resumed_as_soon_as_it_is_announced(shop):
    results, threads = [], []

    def on_event(event):
        if event.kind == "script_ended" and (paused := event.result).pending:
            thread = threading.Thread(target=lambda: results.append(tools.resume_sync(paused.run_id, all_of(paused))))
            threads.append(thread)
            thread.start()
            time.sleep(0.1)

    tools = shop.tools(on_event=on_event)
    tools.session().execute_sync("await tools.refund(1)")
    threads[0].join()
    assert results[0].value == "refunded 1"


def test_an_idempotency_key_belongs_to_its_session(shop):
    tools = shop.tools()
    for name in ("alice", "bob"):
        with tools.session() as session:
            session.execute_sync(f"names = [{name!r}]")
            assert [session.execute_sync("names.pop()", idempotency_key="k").value for _ in "12"] == [name, name]


def test_a_resume_in_a_session_has_the_whole_time_limit(shop):
    session = shop.tools(limits=Limits(wall_seconds=2)).session()
    paused = session.execute_sync("import time\ntime.sleep(1.1)\nawait tools.refund(1)\ntime.sleep(1.1)")
    assert session.resume_sync(paused.run_id, all_of(paused)).ok


@pytest.mark.parametrize("seconds", [None, "60", 0])
def test_a_senseless_idle_time_is_refused(shop, seconds):
    with pytest.raises(ValueError, match="positive number"):
        shop.tools().session(idle_seconds=seconds)


@pytest.mark.parametrize(
    ("code", "inputs"),
    [("try: text = await tools.page()\nexcept ToolError: text = ''", None), ("pass", {"text": "x" * 9000})],
)
def test_a_closed_session_that_has_lost_its_data_says_so(code, inputs):
    tools = create_code_tools({"page": lambda: "x" * 9000}, store=MemoryStore(max_bytes=30_000))
    session = tools.session(id="chat")
    assert session.execute_sync(code, inputs=inputs).ok
    session.close()
    for _ in range(3):
        tools.execute_sync("await tools.page()")
    result = tools.session(id="chat").execute_sync("len(text)")
    assert not result.ok and "started afresh, because the memory store" in result.text
