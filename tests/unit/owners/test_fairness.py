"""One owner can neither stall another nor push their runs out of the memory store."""

import threading

import anyio
import pytest

from codetools import Tool, ToolError, create_code_tools
from codetools.runs.stores import MemoryStore
from support.effects import all_of


@pytest.mark.anyio
@pytest.mark.parametrize("held", ["workers", "threads", "approve"])
async def test_one_owner_cannot_hold_them_all(monkeypatch, held):
    monkeypatch.setattr("codetools_sandbox.host.tasks.MAX_THREADS", 4)
    released, entered = threading.Event(), []

    async def approve(call):
        entered.append(call)
        while not released.is_set():
            await anyio.sleep(0.01)
        return True

    hang = Tool(lambda: entered.append(1) or released.wait(20), name="hang", needs_approval=held == "approve")
    tools = create_code_tools(
        {"hang": hang, "quick": lambda: 2}, max_workers=32 if held == "threads" else 4, approve=approve
    )
    async with anyio.create_task_group() as group:
        for _ in range(8):
            group.start_soon(tools.scoped("bob").execute, "await tools.hang()")
        while len(entered) < (8 if held == "approve" else 3):
            await anyio.sleep(0.01)
        answered = await tools.scoped("alice").execute("await tools.quick()")
        assert (answered.value, len(entered)) == (2, 8 if held == "approve" else 3)
        released.set()
    assert len(entered) >= 8


def test_too_many_undecided_runs_refuse_that_owners_next_and_lose_nothing(shop):
    tools = shop.tools(store=MemoryStore(max_runs=2))
    bob = tools.scoped("bob")
    first, _ = (bob.execute_sync(f"await tools.refund({n})") for n in range(2))
    refused = bob.execute_sync("await tools.write(1)\nawait tools.refund(2)")
    assert "2 runs await a decision" in refused.error.message
    with pytest.raises(ToolError, match="await a decision"):
        anyio.run(bob.invoke, "refund", {"order": 3})
    assert tools.scoped("alice").execute_sync("await tools.refund(1)").status == "paused"
    assert bob.resume_sync(first.run_id, all_of(first)).ok
    assert bob.execute_sync("await tools.write(1)", retry_of=refused.run_id).ok and shop.made == [1, "refund 0"]


def test_bulky_results_go_first_and_keys_and_effects_stay(shop):
    bulk = Tool(lambda: shop.made.append("bulk") or "x" * 50_000, name="bulk")
    tools = shop.tools(bulk, store=MemoryStore(max_runs=2, max_bytes=100_000))
    failed = tools.execute_sync("await tools.write(1)\nawait tools.bulk()\n1 / 0")
    tools.execute_sync("await tools.write(2)\n'y' * 50_000", idempotency_key="k")
    for _ in range(5):
        assert tools.execute_sync("'z' * 50_000").ok
    assert "dropped its value" in tools.execute_sync("await tools.write(2)\n'y' * 50_000", idempotency_key="k").text
    retry = tools.execute_sync("assert await tools.write(1) == 1\nawait tools.bulk()", retry_of=failed.run_id)
    assert "too large to keep" in retry.text and shop.made == [1, "bulk", 2]


def test_a_full_store_refuses_the_next_script_and_drops_nothing_of_an_open_session(shop):
    bulk = Tool(lambda: "x" * 60_000, name="bulk", read_only=True)
    tools = shop.tools(bulk, store=MemoryStore(max_bytes=100_000))
    session = tools.session()
    for name in "ab":
        assert session.execute_sync(f"{name} = await tools.bulk()").ok
    assert "memory store is full" in session.execute_sync("await tools.write(1)").text and shop.made == []
    assert tools.scoped("alice").execute_sync("1").ok
    session.close()
    assert tools.execute_sync("1").ok
    assert "started afresh" in session.execute_sync("a").text
