"""`max_runs` and `run_key`."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from codetools import ApprovalRequired
from support.effects import all_of, statuses


def gathered(tool, count):
    return f"import asyncio\nawait asyncio.gather(*[tools.{tool}(n) for n in range({count})], return_exceptions=True)"


@pytest.mark.anyio
async def test_the_cap_is_exact_under_parallel_calls_and_starts_afresh_with_each_script(shop, store):
    tools = shop.tools(write={"max_runs": 3}, store=store)
    for _ in range(2):
        await tools.execute(gathered("write", 50))
    assert sorted(shop.made) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("run_key", [lambda given: given["n"] % 3, lambda given: {"rest": [given["n"] % 3]}])
def test_each_key_has_a_count_of_its_own(shop, run_key):
    shop.tools(write={"max_runs": 2, "run_key": run_key}).execute_sync(gathered("write", 50))
    assert sorted(shop.made) == list(range(6))


async def async_key(given):
    return 1


@pytest.mark.parametrize(("run_key", "said"), [(lambda given: given["x"], "raised KeyError"), (async_key, "is async")])
def test_a_broken_key_function_stops_the_call(shop, run_key, said):
    result = shop.tools(write={"max_runs": 1, "run_key": run_key}).execute_sync("await tools.write(1)")
    assert (said in result.error.message, shop.made) == (True, [])


def test_a_session_counts_across_scripts_and_kept_tools(shop):
    tools = shop.tools(write={"max_runs": 2})
    session = tools.session()
    session.execute_sync("await tools.write(1)")
    session.call_sync("write", {"n": 2})
    error = session.execute_sync("await tools.write(3)").error
    assert (error.kind, "only 2 times in one session" in error.message) == ("limit", True)
    assert tools.session().execute_sync("await tools.write(4)").ok


def test_an_agent_run_counts_across_threads_and_blocks_with_one_key(shop):
    tools = shop.tools(write={"max_runs": 7})
    with tools.agent_run("a"), ThreadPoolExecutor(4) as threads:
        for _ in range(4):
            threads.submit(copy_context().run, tools.execute_sync, gathered("write", 5))
    assert len(shop.made) == 7
    with tools.agent_run("a"):
        assert "in one agent run" in tools.call_sync("write", {"n": 1})
    with tools.agent_run("b"):
        assert tools.call_sync("write", {"n": 1}) == "8"


@pytest.mark.parametrize("where", ["same block", "new wrapper's block", "no block"])
def test_a_resumed_run_counts_each_call_once_and_a_denied_one_not_at_all(shop, store, where):
    tools = shop.tools(refund={"max_runs": 2}, store=store)
    code = "for n in range(5):\n    try: await tools.refund(n)\n    except ToolError: pass"
    with tools.agent_run("a"):
        result = tools.execute_sync(code)
    for approved in True, False, True:
        if where != "same block":
            tools = shop.tools(refund={"max_runs": 2}, store=tools.store)
        with (shop.tools() if where == "no block" else tools).agent_run("a"):
            result = tools.resume_sync(result.run_id, all_of(result, approved))
    assert statuses(result) == ["ok", "denied", "ok", "error", "error"]


@pytest.mark.parametrize("in_session", [False, True])
def test_a_retry_gets_its_recorded_results_and_no_fresh_allowance(shop, in_session):
    tools = shop.tools(write={"max_runs": 3})
    tools = tools.session() if in_session else tools
    failed = tools.execute_sync(gathered("write", 2) + "\n1 / 0")
    assert statuses(tools.execute_sync(gathered("write", 4), retry_of=failed.run_id)) == ["ok", "ok", "ok", "error"]
    assert shop.made == [0, 1, 2]


def test_a_run_that_is_resumed_outside_its_block_goes_on_counting_there(shop):
    tools = shop.tools(write={"max_runs": 2})
    with tools.agent_run("k"):
        tools.execute_sync("await tools.write(1)")
        paused = tools.execute_sync("await tools.refund(1)\nawait tools.write(2)\nawait tools.write(3)")
    assert tools.resume_sync(paused.run_id, all_of(paused)).error.kind == "limit"
    assert shop.made == [1, "refund 1", 2]


def test_a_denial_outside_the_block_gives_the_place_back(shop):
    tools = shop.tools(refund={"max_runs": 1})
    for _ in range(2):
        with tools.agent_run("k"):
            paused = tools.execute_sync("await tools.refund(1)")
        assert tools.resume_sync(paused.run_id, all_of(paused, False)).error.kind == "denied"


@pytest.mark.parametrize("how", ["cancelled", "denied elsewhere"])
def test_an_agent_run_learns_how_its_paused_run_ended(shop, store, how):
    tools = shop.tools(refund={"max_runs": 1}, store=store)
    with tools.agent_run():
        paused = tools.execute_sync("await tools.write(1)\nawait tools.refund(1)")
        if how == "cancelled":
            tools.runs.cancel(paused.run_id)
        else:
            replica = shop.tools(refund={"max_runs": 1}, store=tools.store)
            replica.resume_sync(paused.run_id, all_of(paused, False))
        assert not tools.execute_sync("await tools.write(1)").ok and shop.made == [1]
        assert tools.execute_sync("await tools.refund(2)").status == "paused"


@pytest.mark.anyio
async def test_a_kept_tools_call_that_is_cancelled_gives_its_place_in_a_session_back(shop, store):
    session = shop.tools(refund={"max_runs": 1}, store=store).session()
    with pytest.raises(ApprovalRequired) as asked:
        await session.invoke("refund", {"order": 1})
    assert (await session.execute("await tools.refund(2)")).error.kind == "limit"
    session.runs.cancel(asked.value.result.run_id)
    assert (await session.execute("await tools.refund(2)")).status == "paused"


def test_a_tools_paused_script_gives_its_place_to_that_of_its_next_attempt(shop):
    inner = []

    async def month_end() -> None:
        inner.append(await tools.execute("await tools.refund(1)"))
        raise ValueError("It awaits approval.")

    tools = shop.tools(month_end, refund={"max_runs": 1})
    with tools.agent_run():
        failed = tools.execute_sync("await tools.month_end()")
        tools.execute_sync("await tools.month_end()", retry_of=failed.run_id)
    assert [each.status for each in inner] == ["paused", "paused"]
