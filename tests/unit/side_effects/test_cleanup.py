"""Cancellation and failing stores: the record stays true, and nothing is left behind."""

import asyncio
import contextlib
import gc
import os
import threading
import time

import anyio
import pytest

from codetools import Limits, StoreError, Tool
from codetools.runs import journal
from codetools.runs.entries import VERSION, Opened, Paused
from support.effects import WatchedStore, all_of, statuses
from support.processes import eventually


def is_free(store, run_id):
    claim = store.claim(run_id)
    return claim is not None and claim.release() is None


@pytest.mark.parametrize("error", [StoreError("The disk is full."), OSError("The disk is full.")])
def test_no_call_is_made_whose_intent_cannot_be_stored(shop, tmp_path, error):
    def fail_after_one_effect(status):
        if shop.made:
            raise error

    tools = shop.tools(store=WatchedStore(tmp_path / "runs.db", fail_after_one_effect))
    result = tools.execute_sync("for n in range(3):\n    try: await tools.write(n)\n    except ToolError: pass")
    assert (result.error.kind, shop.made) == ("crash", [0])
    assert "The disk is full" in result.text
    assert is_free(tools.store, result.run_id)


@pytest.mark.anyio
async def test_a_write_that_is_cancelled_while_its_intent_is_stored_is_made_once(shop, tmp_path):
    tools = shop.tools(store=WatchedStore(tmp_path / "runs.db", lambda status: time.sleep(0.1)))
    result = await tools.execute("import asyncio\nawait asyncio.wait_for(tools.write(1), 0.05)")
    assert (result.ok, statuses(result), shop.made) == (False, ["ok"], [1])
    assert (await tools.execute("await tools.write(1)", retry_of=result.run_id)).value == 1


def test_the_status_follows_the_journal_whichever_write_carries_its_end(shop, tmp_path):
    store = shop.tools(store=tmp_path / "runs.db").store
    entries = journal.Journal(store, "a")
    entries.add(Opened(VERSION, "1"))
    entries.add(Paused(""))
    entries.write()
    entries.close()
    assert store.runs()[0].status == "paused"


@pytest.mark.anyio
async def test_a_cancelled_run_is_stored_with_its_call_in_doubt(shop, store):
    async def cancel() -> None:
        scope.cancel()
        await anyio.sleep_forever()

    tools = shop.tools(cancel, store=store)
    with anyio.CancelScope() as scope:
        await tools.execute("await tools.write(1)\nawait tools.cancel()")
    [run] = tools.store.runs("finished")
    assert statuses(await tools.resume(run.run_id)) == ["ok", "unknown"]


def test_a_task_that_is_cancelled_over_and_over_still_stores_its_run_and_ends_its_events(shop, tmp_path):
    events = []
    tools = shop.tools(store=tmp_path / "runs.db", on_event=events.append)

    async def main():
        task = asyncio.create_task(tools.execute("import asyncio\nawait tools.write(1)\nawait asyncio.sleep(100)"))
        while not shop.made:
            await asyncio.sleep(0.001)
        while task.cancel():
            await asyncio.sleep(0)

    asyncio.run(main())
    [run] = tools.store.runs("finished")
    assert is_free(tools.store, run.run_id)
    assert events[-1].kind == "script_ended"


@pytest.mark.anyio
async def test_runs_cancelled_at_any_moment_leave_no_descriptor_thread_or_claim(shop, store):
    tools = shop.tools(store=store)

    async def lifetime(runner):
        paused = await runner.execute(
            "await tools.write(1)\nawait tools.refund(1)", idempotency_key=os.urandom(8).hex()
        )
        await runner.resume(paused.run_id, all_of(paused))

    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd")), sum(each.is_alive() for each in threading.enumerate())

    await lifetime(tools)
    await anyio.sleep(0.01)
    before = held()
    for step in range(24):
        with tools.session() if step % 2 else contextlib.nullcontext(tools) as runner, anyio.move_on_after(step / 1000):
            await lifetime(runner)
    await anyio.sleep(0.01)
    assert eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert all(is_free(tools.store, run.run_id) for run in tools.store.runs())
    assert tools.store.runs("running") == []


@pytest.mark.anyio
@pytest.mark.parametrize("then", ["", "await asyncio.sleep(0.01)"])
async def test_queued_calls_that_the_script_cancelled_are_never_started(shop, then):
    given_up = anyio.Event()

    async def slow() -> None:
        shop.made.append("slow")
        await given_up.wait()

    limits = Limits(max_concurrency=1)
    tools = shop.tools(slow, limits=limits, on_event=lambda event: event.kind == "call_ended" and given_up.set())
    code = f"""
    import asyncio
    try: await asyncio.wait_for(asyncio.gather(*[tools.slow() for _ in range(3)]), 0.05)
    except TimeoutError: pass
    {then}
    """
    assert (statuses(await tools.execute(code)), shop.made) == (["ok", "error", "error"], ["slow"])


def test_after_the_grace_a_running_write_is_in_doubt_and_a_queued_one_is_not_made(shop, monkeypatch):
    monkeypatch.setattr("codetools.execution.script._GRACE_SECONDS", 0.05)
    tools = shop.tools(Tool(anyio.sleep_forever, name="hang"), limits=Limits(max_concurrency=1))
    code = "import asyncio\nboth = asyncio.gather(tools.hang(), tools.write(1))\nawait asyncio.sleep(0.001)"
    result = tools.execute_sync(code)
    assert (result.ok, statuses(result), shop.made) == (True, ["unknown", "error"], [])
    assert "may have had their effect:\n- hang()" in result.text
    assert "were not made:\n- write(n=1" in result.text


@pytest.mark.parametrize("reuse_workers", [False, True])
def test_a_run_is_freed_without_the_cycle_collector(shop, reuse_workers):
    tools = shop.tools(reuse_workers=reuse_workers)

    async def main():
        result = await tools.execute("import asyncio\nawait asyncio.gather(tools.write(1), tools.write(2))")
        await asyncio.sleep(0.01)
        return result.run_id, statuses(result)

    gc.disable()
    try:
        run_id, outcomes = asyncio.run(main())
        journals = [each for each in gc.get_objects() if type(each) is journal.Journal and each.run_id == run_id]
    finally:
        gc.enable()
    assert (outcomes, journals) == (["ok", "ok"], [])
